//! A driver neither ends a program nor changes what it sees of its process. These builds have no
//! sanitizer, which would need large stacks and much address space itself.

use crate::folder::Folder;

fn extracted() -> Folder {
    let folder = Folder::new().with("main.c", include_str!("process.c"));
    for function in ["twice", "add"] {
        folder.extract(&format!("main.c --function {function} --target opencl"));
    }
    folder.run("gcc *.c -lOpenCL -lm -pthread").expect(0);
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
    let folder = extracted();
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
