//! Several loops in one step.

use serde_json::json;

use crate::folder::{Folder, OUTPUT, PROGRAM};

#[test]
fn each_loop_gets_what_an_extraction_of_its_own_gives() {
    let expected = Folder::with_program();
    expected.extract("main.c --lines 4 --target opencl");
    let build = expected.extract("main.c --lines 13 --target opencl");

    let folder = Folder::with_program();
    let command = "kernlift extract main.c --lines 1-18 --each --target opencl --format json";
    let run = folder.run(command).expect(0);
    assert!(folder.files() == expected.files(), "{}", folder.read("main.c"));
    assert!(run.err.starts_with("main.c:13: ") && run.err.contains("y[i - 1]"), "{}", run.err);
    let moved = json!([{ "line": 4, "kernel": "scale_kernel.c" }, { "line": 10, "kernel": "main_kernel.c" }]);
    assert_eq!([&run.json()["extracted"], &run.json()["build"]], [&moved, &json!(build)]);
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main"));
    assert!(run.err.contains("scale: launch") && run.err.contains("main: launch"), "{}", run.err);
    assert_eq!(run.out, OUTPUT);
}

#[test]
fn a_function_gives_up_the_loops_inside_one_that_cannot_move() {
    let source = "void f(int n, int *a, int *b) {\n  for (int t = 0; t < 9; t++) {\n    \
                  for (int i = 1; i < n; i++) a[i] = b[i - 1];\n    \
                  for (int i = 1; i < n; i++) b[i] = a[i - 1];\n  }\n}\n";
    let folder = Folder::new().with("f.c", source);
    folder.extract("f.c --function f --target cuda");
    let after = folder.read("f.c");
    assert!(
        after.contains("if (!f_on_device(") && after.contains("if (!f_2_on_device("),
        "{after}"
    );
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn with_no_loop_to_move_nothing_changes() {
    let folder = Folder::with_program();
    for (arguments, status, cause) in [
        ("--function mian", 2, "defines no function mian"),
        ("--lines 12-15 --each", 1, "y[i - 1]"),
        ("--lines 1-2 --each", 1, "no loop here"),
    ] {
        let run = folder.run(&format!("kernlift extract main.c --target cuda {arguments}"));
        assert!(run.status == status && run.err.contains(cause), "{run:?}");
        assert!(folder.files().len() == 1 && folder.read("main.c") == PROGRAM);
    }
}

/// The file is read once, so each kernel is made without the guards of the others in sight.
#[test]
fn loops_that_call_each_other_or_share_a_line_all_move() {
    let source = "#include <stdio.h>\n\
        static int sum(int n) {\n  int s = 0;\n  for (int i = 0; i < n; i++) s += i;\n  return s;\n}\n\
        int main(void) {\n  static int a[200], b[200];\n  \
        for (int i = 0; i < 200; i++) a[i] = sum(i);for (int i = 0; i < 200; i++) b[i] = a[i] + 1;\n  \
        printf(\"%d\\n\", b[6]);\n}\n";
    let folder = Folder::new().with("main.c", source);
    let build = folder.extract("main.c --lines 1-11 --each --target opencl");
    folder.run("kernlift sync --check .").expect(0);
    assert_eq!(folder.read("main.c").matches("_on_device(").count(), 3);
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main"));
    assert!(run.out == "16\n" && run.err.matches(": done").count() == 2, "{run:?}");
}
