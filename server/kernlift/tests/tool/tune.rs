//! `kernlift tune`.

use crate::folder::{Folder, OUTPUT};

/// Stands in for a program: `fast` is quickest in groups of 64 x 4, and `even` in none. In groups of
/// 512, `fast` is not launched each time, and in groups of 8 x 8 the program fails. `tiled` gains by unrolling only in its best tiles.
const PROGRAM: &str = r#"
report() { echo "main_launch_1 $1 $2 $3 Some GPU" >> "$KERNLIFT_TUNE_REPORT"; }
case $KERNLIFT_SHAPE in 64x4) t=1000000 ;; 512x1) t=1 ;; 8x8) exit 3 ;; *) t=2000000 ;; esac
report fast plane $t
[ "$KERNLIFT_SHAPE" = 512x1 ] || report fast plane $t
report even line 3000000
report sum fixed 500000
case $KERNLIFT_SHAPE in 256x1) t=8000000 ;; 256x1u4) t=6000000 ;; *) t=9000000 ;; esac
report tiled tiles+unrolling $t
"#;

#[test]
fn the_best_shape_replaces_what_was_stored_for_that_kernel_and_device() {
    let old = "main_launch_1 even 32x1 Some GPU\r\nmain_launch_1 even 32x1 Other GPU\r\n";
    let folder = Folder::new().with("program", PROGRAM).with("shapes", old);
    let run =
        folder.run("export KERNLIFT_SHAPES=shapes; kernlift tune --runs 1 sh program").expect(0);
    let report = "\
On Some GPU:
  even: no shape is clearly faster than the default: 3.000 ms
  fast: groups of 64 x 4: 2.000 ms, against 4.000 ms by default
  sum: keeps its shape, as it has reductions or tiles: 0.500 ms
  tiled: tiles for groups of 256, unrolled 4 times: 6.000 ms, against 9.000 ms by default
";
    assert!(run.out.starts_with(report), "{}", run.out);
    assert_eq!(
        folder.read("shapes"),
        "main_launch_1 even 32x1 Other GPU\nmain_launch_1 fast 64x4 Some GPU\nmain_launch_1 tiled 256x1u4 Some GPU\n"
    );
}

#[test]
fn a_program_is_timed_and_follows_the_stored_shape() {
    let folder = Folder::with_program();
    let build = folder.extract("main.c --lines 4 --target opencl");
    let run = |command: &str| folder.run(&format!("export KERNLIFT_SHAPES=$PWD/shapes; {command}"));
    let tuned = run("kernlift tune main.c --runs 1").expect(0).out;
    let device = tuned.lines().next().unwrap().trim_start_matches("On ").trim_end_matches(':');
    assert!(tuned.contains("  scale: ") && tuned.contains(" ms"), "{tuned}");

    let plain = run(&format!("{build} && kernlift tune ./main")).expect(1);
    assert!(plain.err.contains("must be built with -DKERNLIFT_VERIFY"), "{}", plain.err);
    let header = folder.read("scale_kernel.h");
    let launcher =
        header.split([' ', '(', ',']).find(|word| word.starts_with("scale_launch_")).unwrap();
    let launch = |device: &str| {
        folder.write("shapes", format!("nonsense\n{launcher} scale 1000x1 {device}\r\n"));
        let run =
            run("KERNLIFT_MODE=device KERNLIFT_TRACE=1 POCL_MAX_PTHREAD_COUNT=2 ./main").expect(0);
        assert_eq!(run.out, OUTPUT);
        run.err
    };
    assert!(launch(device).contains("in 100 x 1 x 1 chunks"));
    assert!(!launch("another device").contains("in 100 x 1 x 1 chunks"));
}

/// The product and the sum have one source, and the sum's last digits show in which groups it has been added up.
#[test]
fn tiles_and_unrolling_change_no_result() {
    let source = "#include <stdio.h>\nfloat a[20][20], b[20][20], v[600];\nint main(void) {\n\
        float sum = 0;\nfor (int i = 0; i < 600; i++) a[i / 30][i % 20] = v[i] = 1.0f / (i + 1);\n\
        for (int i = 0; i < 20; i++) for (int j = 0; j < 20; j++)\n\
        for (int k = 0; k < 20; k++) b[i][j] += a[i][k] * a[k][j];\n\
        for (int i = 0; i < 600; i++) sum += v[i] * b[i / 30][i % 20];\n\
        printf(\"%a %a\\n\", sum, b[19][19]);\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 6-8 --target opencl");
    folder.run("cc -DKERNLIFT_VERIFY *.c -lOpenCL -lm").expect(0);
    let run = |shape: &str, runner: &str| {
        let variables = "KERNLIFT_MODE=device KERNLIFT_TRACE=1 KERNLIFT_TUNE_REPORT=report";
        folder.run(&format!("{variables} KERNLIFT_SHAPE={shape} {runner} ./a.out")).expect(0)
    };
    for (runner, launch, freedom) in
        [("", "chunks", "chunks+unrolling"), ("oclgrind", "groups of 8 x 8", "tiles+unrolling")]
    {
        let (plain, tuned) = (run("default", runner), run("64x1u2", runner));
        let trace = &tuned.err;
        assert!(tuned.out == plain.out && !trace.contains("fallback"), "{trace}");
        assert!(trace.contains(launch) && trace.matches("unroll by 2").count() == 1, "{trace}");
        let report = folder.read("report");
        assert!(
            report.contains(&format!("step_1 {freedom} ")) && report.contains("step_2 fixed "),
            "{report}"
        );
    }
}
