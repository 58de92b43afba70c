//! Settings, devices, failures and the state that a process shares.

use kernlift_testkit::Target;

use crate::{assert_calls, build, expect, on_both, programs, project};

#[test]
fn arrays_move_only_in_the_directions_needed() {
    for program in programs().iter() {
        let outcome = program.run().arg("once").as_gpu().output().unwrap();
        assert_calls(&outcome, 1, &[]);
        let copies: Vec<_> = outcome.traced("copy").filter_map(|c| c.split(':').next()).collect();
        let up = ["in to the device", "total to the device", "odd to the device"];
        let down = ["total to the host", "odd to the host", "copy to the host"];
        assert_eq!(copies, [up, down].concat());
        assert_eq!(outcome.bytes_moved(), 6 * 4000);
    }
}

#[test]
fn the_mode_decides_without_starting_the_driver() {
    for program in programs().iter() {
        let run = |case, mode| program.run().arg(case).env("KERNLIFT_MODE", mode).output().unwrap();
        for (mode, reason) in [("cpu", "is cpu"), ("auto", "too little"), ("", "too little")] {
            let outcome = run("once", mode);
            assert_calls(&outcome, 0, &[reason]);
            assert_eq!(outcome.stderr.lines().count(), 1);
        }
        assert_calls(&run("much_work", "auto"), 1, &[]);
        let misspelt = run("twice", "gpu");
        assert_calls(&misspelt, 0, &["too little"; 2]);
        assert_eq!(misspelt.stderr.matches("KERNLIFT_MODE is \"gpu\"").count(), 1);
        for (shape, warnings) in [("64x4", 0), ("8u2", 0), ("default", 0), ("64x", 1), ("64x64", 1)]
        {
            let run = program.run();
            let said = run.arg("twice").env("KERNLIFT_MODE", "cpu").env("KERNLIFT_SHAPE", shape);
            assert_eq!(
                said.output().unwrap().stderr.matches("KERNLIFT_SHAPE is").count(),
                warnings
            );
        }
    }
}

#[test]
fn nothing_is_printed_without_tracing() {
    for program in programs().iter() {
        let run = program.run().arg("twice").env("KERNLIFT_TRACE", "0");
        assert_eq!(run.output().unwrap().stderr, "");
        assert_eq!(run.without_device().output().unwrap().stderr, "");
    }
}

#[test]
fn the_device_is_chosen_by_index_or_name() {
    let names = [["basic", "pthread"], ["Alpha", "Beta"]];
    for (program, [first, second]) in programs().iter().zip(names) {
        let run = program.run().arg("twice").env("POCL_DEVICES", "basic pthread");
        let run = |wanted: &str| run.clone().env("KERNLIFT_DEVICE", wanted).output().unwrap();
        for (wanted, name) in [("0", first), ("1", second), (&second.to_uppercase(), second)] {
            let outcome = run(wanted);
            let devices: Vec<_> = outcome.traced("device").collect();
            assert!(matches!(devices[..], [device] if device.contains(name)), "{devices:?}");
        }
        let outcome = run("abacus");
        assert_calls(&outcome, 0, &["KERNLIFT_DEVICE=abacus"; 2]);
        assert_eq!(outcome.stderr.matches("loops run on the CPU").count(), 1);
    }
}

#[test]
fn a_missing_device_leaves_the_work_to_the_loop() {
    for (program, reason) in programs().iter().zip(["no OpenCL device", "error 35"]) {
        let outcome = program.run().arg("twice").without_device().output().unwrap();
        assert_calls(&outcome, 0, &[reason; 2]);
    }
}

#[test]
fn a_device_that_lacks_a_feature_is_not_used() {
    let [opencl, _] = &*programs();
    for (case, variable, value, reason) in [
        ("once", "TESTKIT_PLAIN", "", "double precision"),
        ("once", "TESTKIT_FLOAT_CONFIG", "190", "denormals"),
        ("once", "TESTKIT_FLOAT_CONFIG", "63", "float division"),
        ("once", "TESTKIT_OLD", "", "older than OpenCL 1.2"),
        ("reduction", "TESTKIT_GROUP_LIMIT", "100", "groups of 128"),
    ] {
        let outcome = opencl.run().arg(case).env(variable, value).output().unwrap();
        assert_calls(&outcome, 0, &[reason]);
    }
    let run = opencl.run().arg("twice").as_gpu().env("TESTKIT_PLAIN", "").output().unwrap();
    assert_eq!(run.bytes_moved(), 0);
    let relaxed = opencl.run().arg("shared_inputs").env("TESTKIT_FLOAT_CONFIG", "6");
    assert_calls(&relaxed.output().unwrap(), 3, &[]);
    for flaw in ["TESTKIT_OLD", "TESTKIT_PLAIN", "TESTKIT_REFUSING"] {
        let run = opencl.run().arg("once").as_gpu().env("POCL_DEVICES", "basic pthread");
        let outcome = run.env(flaw, "basic").output().unwrap();
        assert_calls(&outcome, 1, &[]);
        assert!(outcome.traced("device").next().unwrap().contains("pthread"));
    }
    let small = opencl.run().arg("once").env("TESTKIT_GROUP_LIMIT", "100").output().unwrap();
    assert!(small.traced("launch").eq(["1000 x 1 x 1 threads in groups of 64 x 1 x 1"]));
}

#[test]
fn a_failed_build_is_remembered() {
    let outcome = programs()[0].run().arg("broken_kernel").output().unwrap();
    assert_calls(&outcome, 0, &["clBuildProgram"; 2]);
    assert_eq!(outcome.traced("build").count(), 1);
    assert!(outcome.stderr.contains("undeclared"), "{}", outcome.stderr);
}

/// The cases check that the host is untouched after a fallback.
#[test]
fn any_device_call_may_fail() {
    for program in programs().iter() {
        for case in ["once", "widening"] {
            let outcomes =
                (1..).map(|call| program.run().arg(case).as_gpu().failing_call(call).output());
            let failures = outcomes.map(Result::unwrap).take_while(|o| o.failed_call().is_some());
            assert!(failures.inspect(|outcome| assert_calls(outcome, 0, &[""])).count() > 10);
        }
    }
}

#[test]
fn a_passing_failure_does_not_spoil_the_next_call() {
    for (program, name) in programs().iter().zip(["clEnqueueNDRangeKernel", "cudaMemcpy"]) {
        let run = |call| program.run().arg("twice").as_gpu().failing_call(call).output().unwrap();
        let outcome =
            (1..).map(run).find(|outcome| outcome.failed_call().unwrap() == name).unwrap();
        assert_calls(&outcome, 1, &["failed with error"]);
    }
}

#[test]
fn checks_fail_before_and_after_the_launch() {
    expect("failed_checks", 0, &["`n != 13`", "`n != 17`", "no iterations"]);
}

#[test]
fn another_rounding_mode_stays_on_the_cpu() {
    expect("rounding_upward", 0, &["rounding mode"]);
}

#[test]
fn threads_share_one_context_and_one_build() {
    for (outcome, builds) in on_both("threads").iter().zip([1, 0]) {
        assert_calls(outcome, 80, &[]);
        assert_eq!(outcome.traced("device").count(), 1);
        assert_eq!(outcome.traced("build").count(), builds);
    }
}

#[test]
fn a_thread_is_cancelled_only_after_its_call() {
    expect("cancelled", 2, &[]);
}

#[test]
fn inputs_that_overlap_share_a_buffer_or_are_copied() {
    let [opencl, _] = on_both("shared_inputs");
    assert!(opencl.traced("copy").eq(["b to the device: 40 bytes"]), "{}", opencl.stderr);
}

#[test]
fn a_forked_child_stays_on_the_cpu() {
    expect("forking", 2, &["forked"]);
}

#[test]
fn the_program_keeps_its_signal_handlers() {
    for outcome in on_both("signals") {
        assert_eq!(outcome.stdout, "the kernel divided by zero\nSIGUSR1\nSIGFPE\n");
    }
}

#[test]
fn files_of_both_targets_link_with_one_context_each() {
    let project = project(&Target::ALL, &["calls"]);
    for source in ["opencl/calls.c", "cuda/calls.cu"].map(|name| project.path().join(name)) {
        let name = format!("more_{}", source.file_name().unwrap().display());
        std::fs::copy(&source, source.with_file_name(name)).unwrap();
    }
    let program = build(&project).plain().on_devices(&Target::ALL).unwrap();
    let outcome = program.run().arg("once").output().unwrap();
    assert_calls(&outcome, 4, &[]);
    assert_eq!(outcome.traced("device").count(), 2);
}
