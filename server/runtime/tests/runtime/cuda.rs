//! CUDA devices that cannot run a kernel, or stop doing so.

use kernlift_testkit::Outcome;

use crate::{assert_calls, programs};

/// One test has all the cases, so that the programs are built once.
#[test]
fn a_device_that_fails_is_passed_over_or_given_up() {
    let [_, cuda] = &*programs();
    let run = |case: &str, variables: &[(&str, &str)]| {
        let run = cuda.run().arg(case);
        variables.iter().fold(run, |run, (name, value)| run.env(name, value)).output().unwrap()
    };
    let uploads = |outcome: &Outcome| {
        outcome.traced("copy").filter(|copy| copy.contains("to the device")).count()
    };

    for obstacle in ["TESTKIT_NO_CODE", "TESTKIT_BUSY"] {
        let outcome = run("five_calls", &[(obstacle, "0")]);
        assert_calls(&outcome, 5, &[]);
        assert!(outcome.traced("device").eq(["Host GPU Beta"]), "{}", outcome.stderr);
    }
    let outcome = run("five_calls", &[("TESTKIT_BUSY", "01")]);
    assert_calls(&outcome, 0, &["error 46"; 5]);

    // Each device is asked once, and nothing travels.
    for (wanted, devices) in [("", 2), ("Beta", 1)] {
        let outcome = run("five_calls", &[("TESTKIT_NO_CODE", "01"), ("KERNLIFT_DEVICE", wanted)]);
        assert_calls(&outcome, 0, &["-arch=all-major"; 5]);
        let questions = outcome.stderr.matches("testkit: no code").count();
        assert_eq!([questions, uploads(&outcome)], [devices, 0]);
    }

    for (variable, error, tries) in [
        ("TESTKIT_LAUNCH_ERROR", "209", 1),
        ("TESTKIT_LAUNCH_ERROR", "2", 3),
        ("TESTKIT_KERNEL_ERROR", "700", 1),
    ] {
        let outcome = run("five_calls", &[(variable, error)]);
        assert_calls(&outcome, 0, &[format!("error {error} ").as_str(); 5]);
        assert_eq!(uploads(&outcome), tries, "{}", outcome.stderr);
    }

    assert_eq!(run("long_step", &[]).traced("split").count(), 0);
    let outcome = run("long_step", &[("TESTKIT_WATCHDOG", "1024")]);
    assert_calls(&outcome, 3, &[]);
    assert!(outcome.traced("split").eq(["into 8 parts"]), "{}", outcome.stderr);
    assert_calls(&run("long_indivisible_step", &[("TESTKIT_WATCHDOG", "4096")]), 3, &[]);
    let outcome = run("long_indivisible_step", &[("TESTKIT_WATCHDOG", "1024")]);
    assert_calls(&outcome, 1, &["error 702"; 2]);

    let outcome = run("five_calls", &[("KERNLIFT_SHAPE", "1024x1")]);
    assert!(outcome.traced("launch").all(|launch| launch.ends_with("of 128 x 1 x 1")));
}
