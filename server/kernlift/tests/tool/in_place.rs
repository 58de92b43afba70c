//! On PoCL, kernels work in the program's own memory, and what launchers remember of it never outlasts a change.

use itertools::Itertools;

use crate::folder::Folder;

#[test]
fn rows_indices_and_queued_steps_follow_the_host() {
    let folder = Folder::new().with("main.c", include_str!("in_place.c"));
    let original = folder.run("gcc -O1 main.c -o plain && ./plain").expect(0);
    for selection in ["--lines 21-28", "--function gather", "--function smooth"] {
        folder.extract(&format!("main.c {selection} --target opencl"));
    }
    folder.run("gcc -fsanitize=address *.c -lOpenCL -lm -pthread").expect(0);
    let settings = "ASAN_OPTIONS=detect_leaks=0 KERNLIFT_MODE=device KERNLIFT_TRACE=1";
    let run = folder.run(&format!("env -u POCL_AFFINITY {settings} ./a.out")).expect(0);
    assert_eq!(run.out, original.out);

    let events = |kernel: &str| {
        let lines = run.err.lines().filter_map(|line| line.strip_prefix(kernel)?.split(' ').next());
        lines.filter(|word| ["recall", "done", "fallback:"].contains(word)).join(" ")
    };
    // The first call starts the driver, the fourth has another size, and the sixth and the eighth other rows.
    assert_eq!(
        events("kernlift: smooth: "),
        "done done recall done done recall done done recall done fallback: fallback:"
    );
    assert_eq!(events("kernlift: gather: "), "done fallback:");
    assert_eq!(run.err.matches("steps_step_1: done").count(), 150);
    assert!(!run.err.contains("[][] to the"), "{}", run.err);

    // The program's thread and the runtime's keep their cores, and each of the driver's has one.
    let cores = |trace: &str| -> Vec<usize> {
        trace.lines().filter_map(|line| line.strip_prefix("cores: ")?.parse().ok()).collect()
    };
    let all = cores(&original.err)[0];
    assert_eq!(cores(&run.err), [vec![all; 2], vec![1; all]].concat());
}
