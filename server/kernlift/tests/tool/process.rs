//! A driver neither ends a program nor changes what it sees of its process. These builds have no
//! sanitizer, which would need large stacks and much address space itself.

use crate::folder::Folder;

fn extracted(flags: &str) -> Folder {
    let folder = Folder::new().with("main.c", include_str!("process.c"));
    for function in ["twice", "add"] {
        folder.extract(&format!("main.c --function {function} --target opencl"));
    }
    folder.run(&format!("gcc -c {flags} *.c && gcc *.o -lOpenCL -lm -pthread")).expect(0);
    folder
}

/// The program gives the right result. Returns how many loops ran on the device, and the trace.
#[track_caller]
fn run(folder: &Folder, setup: &str, scene: &str) -> (usize, String) {
    let variables = "KERNLIFT_MODE=device KERNLIFT_TRACE=1 POCL_CACHE_DIR=\"$PWD/cache\"";
    let run = folder
        .run(&format!("export {variables}; timeout 300 sh -c '{setup}; exec ./a.out {scene}'"));
    let run = run.expect(0);
    assert_eq!(run.out, "6\n", "{}", run.err);
    (run.err.matches(": done").count(), run.err)
}

#[test]
fn the_program_goes_on_in_any_surroundings() {
    let folder = extracted("");
    // Only a kernel that is not in the cache makes PoCL compile and run a linker.
    for scene in ["small_stack", "signals", "drawing"] {
        folder.run("rm -rf cache").expect(0);
        assert_eq!(run(&folder, ":", scene).0, 2, "{scene}");
    }
    for (setup, scene, launched, reason) in [
        (":", "main_exits", 2, ""),
        (":", "waiting", 1, "another thread waits for any child"),
        (":", "at_exit", 1, "the program is exiting"),
        (":", "later_limit", 1, "now has a limit on the size of files"),
        ("ulimit -f 100000", "plain", 2, ""),
        ("ulimit -f 4", "plain", 0, "a limit on the size of files"),
        ("ulimit -v 400000", "plain", 0, "little address space"),
        ("unset PATH", "plain", 0, "no ld on the path"),
        ("ln -s /bin/false ld; PATH=$PWD:$PATH", "plain", 0, "no ld on the path that works"),
        ("POCL_CACHE_DIR=/proc", "plain", 0, "fallback"),
    ] {
        let (done, trace) = run(&folder, setup, scene);
        assert!(done == launched && trace.contains(reason), "{setup}, {scene}:\n{trace}");
    }
}

/// With so low a limit, one loop's time is worth a child, and two are not worth the driver.
#[test]
fn kernels_are_built_in_the_background_unseen_and_for_later_runs() {
    let folder = extracted("-DKERNLIFT_MIN_WORK=100 -DKERNLIFT_NICENESS=0");
    let auto = "export KERNLIFT_MODE=auto KERNLIFT_CHOICES=$PWD/notes";
    // A child would keep the file's lock, or end with a signal to the program that follows.
    let starts_build = |scene| {
        run(&folder, &format!("{auto} KERNLIFT_CHOICES=off"), scene).1.contains("start a build")
    };
    assert!(!starts_build("mapping"));
    let (done, trace) = run(&folder, auto, "background");
    assert!(done == 0 && trace.contains("start a build") && !trace.contains(": device"), "{trace}");
    folder.run("timeout 100 sh -c 'until [ -f notes/choices ]; do sleep 0.1; done'").expect(0);
    let compiled = || folder.run("find cache -name '*.so' | sort").out;
    let before = compiled();
    assert!(!run(&folder, auto, "background").1.contains("start a build"));
    assert_eq!((run(&folder, ":", "plain").0, compiled()), (2, before));
    folder.write(
        "again.c",
        "#include <unistd.h>\nvoid again(char **words) { execvp(*words, words); }\n",
    );
    folder.run("gcc *.o again.c -lOpenCL -lm -pthread").expect(0);
    assert!(!starts_build("background"));
}

/// The exact step changes sides with the made-up clock. The sum's last digits show where it has run.
#[test]
fn no_clock_changes_what_a_program_prints() {
    let source = "#include <stdio.h>\n#include <stdlib.h>\nfloat x[1000];\n\
        double tick(void) { static double now = 1; return now += rand() % 9 ? 1e-4 : 0.03; }\n\
        int main(int argc, char **argv) {\n    srand(argc > 1 ? atoi(argv[1]) : 0);\n\
        for (int t = 0; t < 200; t++) {\n    float sum = 0;\n\
        for (int i = 0; i < 1000; i++) x[i] = x[i] * 0.9f + 1.0f / (i + t + 1);\n\
        for (int i = 0; i < 1000; i++) sum += x[i];\n    printf(\"%a\\n\", sum);\n}\n}\n";
    let folder = Folder::new().with("main.c", source).with("tick.h", "double tick(void);\n");
    folder.extract("main.c --lines 7-12 --target opencl");
    let flags = "-DKERNLIFT_MIN_WORK=400 '-DKERNLIFT_CLOCK=tick()' -include tick.h";
    folder.run(&format!("gcc -c {flags} main_kernel.c && gcc main.c *.o -lOpenCL -lm")).expect(0);
    let run = |mode: &str, seed: u32| {
        folder.run(&format!("KERNLIFT_MODE={mode} KERNLIFT_TRACE=1 ./a.out {seed}")).expect(0)
    };
    let first = run("auto", 1);
    assert!(first.out != run("cpu", 1).out);
    // How often a launcher looks at the clock varies, so two seeds may happen to choose alike.
    let chooses_otherwise = |seed| {
        let other = run("auto", seed);
        assert!(other.out == first.out);
        other.err.matches("step_1: done").count() != first.err.matches("step_1: done").count()
    };
    assert!((2..40).any(chooses_otherwise), "{}", first.err);
}

#[test]
fn a_kernel_that_may_make_a_number_of_a_nans_sign_is_not_left_to_the_clock() {
    for (value, exactness) in [
        ("copysignf(1, -x[i] / x[i])", "KERNLIFT_INEXACT"),
        ("!signbit(-x[i] / x[i])", "KERNLIFT_INEXACT"),
        ("isnan(-x[i] / x[i])", "KERNLIFT_EXACT"),
    ] {
        let source = format!(
            "#include <math.h>\nvoid f(float *x) {{\nfor (int i = 0; i < 99; i++) x[i] = {value};\n}}\n"
        );
        let folder = Folder::new().with("main.c", source);
        folder.extract("main.c --lines 3 --target opencl");
        assert!(folder.read("f_kernel.c").contains(exactness), "{value}");
    }
}

#[test]
fn auto_keeps_a_loop_of_float_atomics_off_a_cpu_device() {
    let source = "#include <stdio.h>\nfloat sums[4][64], *rows[] = {sums[0], sums[1], sums[2], sums[3]};\n\
                  int kind[5000];\nint main(void) {\n    for (int i = 0; i < 5000; i++) kind[i] = i % 4;\n    \
                  for (int i = 0; i < 5000; i++) { int x = i; for (int k = 0; k < 999; k++) x = x * 5 % 13; \
                  for (int j = 0; j < 64; j++) rows[kind[i]][j] += x; }\n    \
                  printf(\"%g\\n\", sums[1][2]);\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 6 --target opencl");
    folder.run("gcc -DKERNLIFT_MIN_WORK=1 main.c main_kernel.c -lOpenCL -lm").expect(0);
    let [auto, device] = ["auto", "device"].map(|mode| {
        folder.run(&format!("KERNLIFT_MODE={mode} KERNLIFT_TRACE=1 ./a.out")).expect(0)
    });
    assert!(
        auto.err.contains("atomic updates of floats") && !auto.err.contains("launch "),
        "{auto:?}"
    );
    assert!(device.err.contains(": done") && device.out == auto.out, "{device:?}");
}

#[test]
fn a_fast_math_program_launches_kernels_that_were_compiled_without_that_flag() {
    let source = "#include <stdio.h>\nfloat x[100];\nint main(void) {\n    x[3] = 1e-30f;\n    \
                  for (int i = 0; i < 100; i++) x[i] *= 1e-10f;\n    printf(\"%d\\n\", *(char *)&x[3]);\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 5 --target opencl");
    let build = "gcc -c main_kernel.c && gcc -ffast-math main.c main_kernel.o -lOpenCL -lm";
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./a.out"));
    assert!(run.out == "0\n" && run.err.contains(": done"), "{run:?}");
}
