//! What a block says when a check in one of its loops fails.

use crate::folder::Folder;

const PROGRAM: &str = r#"#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#define CHECK(test) if (!(test)) fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, __func__)
static double u[99];
static void grow(void) {
#pragma omp parallel for
    for (int i = 0; i < 99; i++) {
        CHECK(u[i] != 97 * 3);
        assert(u[i]   < 97 * 5);
        u[i] += i;
    }
}
int main(void) {
#pragma omp target data map(u)
    for (int t = 0; t < 9; t++) grow();
}
"#;

/// Compares the program's messages with those of its source alone, and says whether a step has run.
fn launches_and_fails_alike(folder: &Folder, build: &str) -> bool {
    let plain = folder.run("cc -DKERNLIFT_CPU_ONLY main.c -o program && ./program; exit $?");
    let run = folder.run(&format!(
        "{build} -o program && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program; exit $?"
    ));
    assert!(plain.err.contains("grow: Assertion `u[i] < 97 * 5' failed"), "{}", plain.err);
    let [expected, actual] = [&plain, &run]
        .map(|run| Vec::from_iter(run.err.lines().filter(|line| line.contains("main.c:"))));
    assert_eq!((run.status, actual), (plain.status, expected), "{}", run.err);
    run.err.contains("step_1: done")
}

#[test]
fn a_failed_check_names_its_own_line_also_after_that_has_moved() {
    let (folder, build) = (Folder::new().with("main.c", PROGRAM), "cc *.c -lOpenCL -lm");
    assert!(launches_and_fails_alike(&folder, "kernlift cc --target opencl gcc main.c"));
    folder.edit("main.c", "#pragma omp target data map(u)\n", "");
    folder.extract("main.c --lines 15-15 --target opencl");
    assert!(launches_and_fails_alike(&folder, build));
    folder.edit("main.c", "static double", "/* The state. */\nstatic double");
    assert!(!launches_and_fails_alike(&folder, build));
    folder.run("kernlift sync --check main.c").expect(1);
    folder.run("kernlift sync main.c").expect(0);
    assert!(launches_and_fails_alike(&folder, build));
}

#[test]
fn an_assertion_is_quoted_as_the_compiler_would_in_a_macro_and_in_any_layout() {
    let source = r#"#include <assert.h>
#include <stdlib.h>
#define LIMIT 20
#define WITHIN(x, low) do { assert(low<=x); assert((x) < LIMIT); } while (0)
#define HOLDS(test) assert(test)
static double u[99];
int main(int argc, char **argv) {
    const int which = atoi(argv[argc - 1]);
    for (int t = 0; t < 9; t++) {
        for (int i = 0; i < 99; i++) u[i] += i;
        if (which == 0) WITHIN(u[9] + LIMIT - 20, 0);
        if (which == 1) WITHIN(u[ 1 ],2*t);
        if (which == 2) HOLDS(t  !=  LIMIT/4);
        if (which == 3) assert (	t/* ) */<LIMIT-17||
            "a  \"b\\"[0] == '"' // last
        );
    }
}
"#;
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 9-17 --target opencl");
    folder.run("mkdir plain && cc -DKERNLIFT_CPU_ONLY main.c -o plain/a.out").expect(0);
    folder.run("cc *.c -lOpenCL -lm").expect(0);
    for which in 0..4 {
        let [plain, run] = ["plain", "."].map(|place| {
            folder.run(&format!(
                "KERNLIFT_MODE=device KERNLIFT_TRACE=1 {place}/a.out {which}; exit $?"
            ))
        });
        let message = plain.err.lines().find(|line| line.contains("Assertion `")).unwrap();
        assert!(
            run.err.contains("step_1: done") && run.err.contains(message),
            "{message}\n{}",
            run.err
        );
    }
    // The layout of a test is no part of what a kernel is made from.
    folder.edit("main.c", "low<=x", "low <= x");
    folder.run("kernlift sync --check main.c").expect(0);
}

#[test]
fn an_assertion_of_another_file_is_found_after_a_comment_has_moved_it() {
    let main = "void grow(double *u);\nstatic double u[99];\n\
                int main(void) {\nfor (int t = 0; t < 9; t++) grow(u);\n}\n";
    let grow = "#include <assert.h>\nvoid grow(double *u) {\nassert(u); /* assert */\n\
                for (int i = 0; i < 99; i++) u[i] += i;\nassert(u[9] < 20);\n}\n";
    let folder = Folder::new().with("app/main.c", main).with("lib/grow.c", grow);
    let entry =
        |file| format!(r#"{{"directory": ".", "file": "{file}", "command": "cc -c {file}"}}"#);
    let database = format!("[{}, {}]", entry("app/main.c"), entry("lib/grow.c"));
    let folder = folder.with("compile_commands.json", database);
    folder.extract("app/main.c --lines 4 --target opencl");
    folder.edit("lib/grow.c", "for (", "/* Two more\n lines. */\nfor (");
    let run = folder.run(
        "cc app/*.c lib/grow.c -lOpenCL -lm && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./a.out; exit $?",
    );
    let message = "a.out: lib/grow.c:7: grow: Assertion `u[9] < 20' failed";
    assert!(run.err.contains("step_1: done") && run.err.contains(message), "{}", run.err);
    // A build that vouches for its sources does not look at them.
    assert!(
        folder
            .run("kernlift sync --check app/main.c")
            .expect(1)
            .err
            .contains("an assert has moved")
    );
}
