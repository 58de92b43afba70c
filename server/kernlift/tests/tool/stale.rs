//! A plain build never runs a kernel that is behind its loop.

use kernlift_testkit::{Build, Target};

use crate::folder::{Folder, Run};

const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
#include "twice.h"
#include <far.h>
#define SQUARE(x) ((x) * (x))
static const int table[3] = {1, 2, 3};
struct pair { int a, b; };
int gain(int);
static int out[64], shift = 1;
static int shifted(int x) { return x + shift; }
static int fill(int n, struct pair *p) {
    int i, t = 0;
    for (int round = 0; round < 2; round++)
        for (i = 0; i < n; i++) { t = twice(i); out[i] = SQUARE(t) + table[i % 3] + gain(i) + p->a + far(abs(i)) + shifted(i); }
    for (i = 0; i < n; i++) out[i] += 1;
    return 0;
}
int main(void) {
    struct pair p = {1, 2};
    int size = 64, last = fill(size, &p);
    printf("%d %d\n", out[7], last);
}
"#;
const TWICE: &str =
    "#ifndef TWICE_H\n#define TWICE_H\nstatic int twice(int x) { return 2 * x; }\n#endif\n";
const COMPILE: &str = "gcc -w -fno-builtin -Iinclude main.c gain.c";

fn project() -> Folder {
    let folder = Folder::new().with("main.c", MAIN).with("twice.h", TWICE);
    let folder = folder.with("include/far.h", "static inline int far(int x) { return x; }\n");
    folder
        .with("gain.c", "int gain(int i) { return i * 5; }\n")
        .with("compile_flags.txt", "-Iinclude\n")
}

/// With its kernel compiled.
fn extracted() -> Folder {
    let folder = project();
    folder.extract("main.c --lines 14 --target opencl");
    folder.run("gcc -c fill_kernel.c").expect(0);
    folder
}

const BUILD: &str = "fill_kernel.o -lOpenCL -lm";
const TRACED: &str = "KERNLIFT_MODE=device KERNLIFT_TRACE=1";

/// Builds and runs the program, which must print what it does without kernels.
fn run(folder: &Folder) -> Run {
    let expected = folder.run(&format!("{COMPILE} -DKERNLIFT_CPU_ONLY && ./a.out")).expect(0).out;
    let run = folder.run(&format!("{COMPILE} {BUILD} && {TRACED} ./a.out")).expect(0);
    assert_eq!(run.out, expected, "{}", run.err);
    run
}

fn with_edit<T>(
    folder: &Folder,
    (file, old, new): (&str, &str, &str),
    work: impl FnOnce() -> T,
) -> T {
    let before = folder.read(file);
    folder.edit(file, old, new);
    let result = work();
    folder.write(file, before);
    result
}

#[test]
fn an_edit_to_anything_that_the_loop_uses_is_named_and_keeps_the_kernel_from_running() {
    let folder = extracted();
    let kept = "#if 0\nstatic int twice(int x) { return 2 * x; }\n#endif\nstatic int twice(int x) { return x; }";
    for (edit, name) in [
        (("main.c", "t = twice(i)", "t = 2 * twice(i)"), "the loop"),
        (("main.c", "(x) * (x)", "(x) + (x)"), "the macro SQUARE"),
        (("main.c", "{1, 2, 3}", "{1, 5, 3}"), "table"),
        (("twice.h", "2 * x", "3 * x"), "twice"),
        (("twice.h", "static int twice(int x) { return 2 * x; }", kept), "twice"),
        (("include/far.h", "return x", "return -x"), "far"),
        (("gain.c", "* 5", "* 6"), "gain"),
        (("main.c", "int gain(int);", "int gain(int);\n#define gain(i) 7"), "the macro gain"),
        (("main.c", "int gain(int);", "int gain(int);\nint abs(int x) { return 9; }"), "abs"),
        (("twice.h", "return 2", "\n#ifdef HALF\nreturn x;\n#endif\nreturn 2"), "an #if"),
        (
            (
                "main.c",
                "int gain(int);",
                "static int nil(int i) { return 0; }\nstatic int (*gain)(int) = nil;",
            ),
            "gain",
        ),
        (
            ("main.c", "    return 0;", "#define LAST VALUE\n#define VALUE t\n    return LAST;"),
            "kernel fill is stale",
        ),
        (("main.c", "return 0;", "return t;"), "kernel fill is stale"),
        (
            (
                "main.c",
                "    int i, t = 0;",
                "    int i, t = 0;\n    int shift __attribute__((unused)) = 5;",
            ),
            "shift",
        ),
    ] {
        with_edit(&folder, edit, || {
            let said = run(&folder).err;
            assert!(!said.contains("launch"), "{edit:?}: {said}");
            assert_eq!(said.matches("runs on the CPU, as").count(), 1, "{edit:?}: {said}");
            assert!(said.contains("`kernlift sync`"), "{said}");
            let said = folder.run("kernlift sync --check .").expect(1).err;
            assert!(said.contains(name), "{edit:?}: {said}");
        });
    }
}

#[test]
fn other_edits_leave_it_running() {
    let folder = extracted();
    for (old, new) in [
        ("t = twice(i);", "t=twice( i ) ; // Doubled.\n"),
        ("#include <stdlib.h>", "#include <time.h>\n#include <stdlib.h>\n#define OTHER 1"),
        ("return 0;", "\n#if 0\nnot C }\n#ifdef A\n#else\n}\n#endif\n#else\nreturn 0;\n#endif\n"),
        ("size = 64", "size = 32"),
        ("shift = 1", "shift = 2, more[9]"),
        ("static int fill", "static void later(int n) { }\nstatic int fill"),
        ("out[i] += 1;", "out[i] += 2;\n    for (i = 0; i < 3; i++) printf(\"%d\", out[i]);"),
        ("if (!fill_on", "if (n < 2 || !fill_on"),
    ] {
        folder.edit("main.c", old, new);
    }
    folder.write("main.c", format!("\u{feff}{}", folder.read("main.c").replace('\n', "\r\n")));
    assert!(run(&folder).err.contains("fill: done"));

    folder.edit("main.c", "n < 2 || ", "");
    folder.extract("main.c --lines $(grep -n '+= 2' main.c | cut -d: -f1) --target opencl");
    assert!(!folder.run("kernlift sync .").expect(0).out.contains("record"));
    let elsewhere = format!(
        "{COMPILE} fill_2_kernel.c {BUILD} && here=$PWD && cd / && {TRACED} \"$here/a.out\""
    );
    let said = folder.run(&elsewhere).expect(0).err;
    assert!(said.contains("fill: done") && said.contains("fill_2: done"), "{said}");
}

/// Whether the kernel ran, in a program that prints what it does without kernels.
fn launches(folder: &Folder, compile: &str, objection: &str) -> bool {
    let expected =
        folder.run(&format!("{compile} -DKERNLIFT_CPU_ONLY -lm && ./a.out")).expect(0).out;
    let run = folder.run(&format!("{compile} {BUILD} && {TRACED} ./a.out")).expect(0);
    assert_eq!(run.out, expected, "{compile}: {}", run.err);
    assert!(run.err.contains(objection), "{compile}: {}", run.err);
    run.err.contains("fill: done")
}

/// With the loop of `fill` in a file extracted, and its kernel compiled.
fn with_kernel(folder: Folder, file: &str) -> Folder {
    folder.extract(&format!("{file} --function fill --target opencl"));
    folder.run("gcc -c fill_kernel.c").expect(0);
    folder
}

#[test]
fn syntax_that_is_not_known_to_be_harmless_counts_as_a_change() {
    let main = "#include <stdio.h>\n#include <stdlib.h>\n#define JOIN(a, b) a##b\n#define STEP2 2\n\
        #define DEFINE(name) int name(int x) { return 9; }\n\
        #define EACH(k) for (int k = 0; k < 2; k++)\n\
        typedef int whole;\nint out[64], shift = 1, other(int);\nDEFINE(unused)\n\
        static int shifted(int x) {\n#include \"round.inc\"\nreturn x + shift * JOIN(STEP, 2); }\n\
        DEFINE(spare)\nint unrelated(void) { return 1; }\n/* file */\n\
        void fill(int n) {\n/* block */\nfor (int i = 0; i < n; i++) out[i] = shifted(i) + abs(i);\n}\n\
        int other(int x) { return -x; }\nint main(void) { fill(64); printf(\"%d\\n\", out[7]); }\n";
    let folder = Folder::new().with("main.c", main).with("round.inc", "x = 3 * x + 1;\n");
    let folder = with_kernel(folder, "main.c");
    let compile = "gcc -w -fno-builtin main.c";
    let (file, block) = ("/* file */", "/* block */");
    for (old, new) in [
        (file, "DEFINE(abs)"),
        (file, "DEFINE(JOIN(a, bs))"),
        (file, "#define MINE DEFINE(abs)\nMINE"),
        (file, "int (abs)(int x) { return 9; }"),
        (file, "int abs(x) int x; { return 9; }"),
        (file, "#pragma redefine_extname abs other"),
        (block, "whole (shift) = 5;"),
        (block, "whole (shift); shift = 5;"),
        (block, "#define LOCAL int shift = 5\nLOCAL;"),
        (block, "#define LOCAL(name) int name = 5\nLOCAL(shift);"),
        (block, "int JOIN(sh, ift) = 5;"),
        (block, "#define UNUSED __attribute__((unused))\nint shift UNUSED = 5;"),
        (block, "again: int shift = 5;"),
        (block, "EACH(shift)"),
        ("STEP2 2", "STEP2 3"),
        ("#include \"round.inc\"", "#include \"round.inc\"\n#include \"round.inc\""),
    ] {
        with_edit(&folder, ("main.c", old, new), || {
            assert!(!launches(&folder, compile, "has changed"), "{new}");
        });
    }
    for (old, new) in [
        ("return 1;", "return abs(shifted(2));"),
        (file, "#pragma GCC diagnostic ignored \"-Wall\"\nDEFINE(more)\nint (*chosen)(int) = abs;"),
        (
            block,
            "const whole twice = 2 * n; other(n); printf(\"%d\", n); EACH(k) out[k] = n; n *= 1;",
        ),
    ] {
        folder.edit("main.c", old, new);
    }
    assert!(launches(&folder, compile, ""));
}

const FILL: &str =
    "int out[64];\nvoid fill(int n) {\n    for (int i = 0; i < n; i++) out[i] = gain(i);\n}\n";
const SHOW: &str = "#include <stdio.h>\nint main(void) { fill(64); printf(\"%d\\n\", out[7]); }\n";

fn gain(factor: u8) -> String {
    format!("int gain(int i) {{ return {factor} * i; }}\n")
}

#[test]
fn a_header_with_a_namesake_needs_a_build_that_vouches() {
    let folder = Folder::new()
        .with("main.c", format!("#include \"gain.h\"\n{FILL}{SHOW}"))
        .with("compile_flags.txt", "-Ia\n")
        .with("a/gain.h", gain(2))
        .with("same/gain.h", gain(2))
        .with("unrelated/gain.h", "int volume;\n");
    let folder = with_kernel(folder, "main.c");
    assert!(launches(&folder, "gcc -Isame main.c", ""));
    folder.write("b/gain.h", gain(3));
    folder.run("kernlift undo main.c").expect(0);
    let command = folder.extract("main.c --function fill --target opencl");
    assert!(!launches(&folder, "gcc -Ib main.c", "built with b/gain.h"));
    let run = folder.run(&format!("{command} && {TRACED} ./main")).expect(0);
    assert!(run.out.ends_with("\n14\n") && run.err.contains("fill: done"), "{run:?}");
}

#[test]
fn a_loop_in_a_header_runs_only_where_its_names_mean_the_same() {
    let folder = Folder::new()
        .with("fill.h", format!("int gain(int);\n{FILL}"))
        .with("gain.c", gain(2))
        .with("main.c", format!("int gain(int), loud(int gain);\n#include \"fill.h\"\n{SHOW}"));
    let folder = with_kernel(folder, "fill.h");
    assert!(launches(&folder, "gcc -O1 main.c gain.c", ""));
    folder.edit("main.c", "int gain(int),", &format!("static {}int", gain(3)));
    assert!(!launches(&folder, "gcc -O1 main.c gain.c", "has its own gain"));
    let said = folder.run("kernlift sync --check main.c").expect(1).err;
    assert!(said.contains("main.c, which includes this file, has its own gain"), "{said}");
}

#[test]
fn a_read_of_errno_in_a_file_that_leads_to_the_loop_is_seen() {
    let fill = FILL.replace("gain(i)", "log(i + 0.0) > 1");
    let folder = Folder::new()
        .with("fill.c", format!("#include <math.h>\n{fill}"))
        .with("step.c", "void fill(int);\nvoid step(int n) { fill(n); }\n")
        .with("test.c", "void fill(int);\nint main(void) { fill(1); }\n")
        .with(
            "main.c",
            format!(
                "#include <errno.h>\n#include <fenv.h>\nextern int out[];\nvoid step(int);\n{}",
                SHOW.replace("fill", "step")
            ),
        );
    let folder = with_kernel(folder, "fill.c");
    let compile = "gcc main.c step.c fill.c";
    folder.edit("test.c", "fill(1);", "fill(1); perror(0);");
    assert!(launches(&folder, compile, ""));
    for read in ["errno", "fetestexcept(FE_DIVBYZERO)"] {
        with_edit(&folder, ("main.c", "out[7]", read), || {
            assert!(!launches(&folder, compile, "flags in main.c has changed"));
        });
    }
}

#[test]
fn an_edited_copy_is_not_taken_for_the_original() {
    let folder = Folder::new().with("main.c", format!("static {}{FILL}{SHOW}", gain(2)));
    let folder = with_kernel(folder, "main.c");
    let dated = |second: u8, file: &str| format!("touch -d '2020-02-29 12:00:0{second}' {file}");
    folder.run(&dated(0, "main.c")).expect(0);
    for compiler in ["TZ=NPT-5:45 gcc", "clang", "SOURCE_DATE_EPOCH=9 gcc"] {
        assert!(launches(&folder, &format!("{compiler} -Wdate-time -Werror main.c"), ""));
    }
    let moved = Folder::new();
    folder.run(&format!("cp -pr . '{}'", moved.path("").display())).expect(0);
    assert!(moved.run(&format!("{TRACED} ./a.out")).err.contains("fill: done"));

    folder.run(&format!("cp -r '{}' copy", moved.path("").display())).expect(0);
    folder.edit("copy/main.c", "2 * i", "3 * i");
    for (second, objection) in [(1, "another copy or version"), (0, "copy/main.c")] {
        let build =
            format!("(cd copy && {} && gcc main.c {BUILD} -o ../a.out)", dated(second, "main.c"));
        let run = folder.run(&format!("{build} && {TRACED} ./a.out")).expect(0);
        assert!(run.out == "21\n" && run.err.contains(objection), "{run:?}");
    }
}

#[test]
fn the_guard_of_a_block_tells_its_origin_under_clang_too() {
    let folder = project();
    folder.extract("main.c --lines 13-15 --target opencl");
    folder.run("clang -fsyntax-only -Wdate-time -Werror -Iinclude main.c").expect(0);
}

#[test]
fn a_definition_that_comes_into_the_project_later_is_seen() {
    let with_header = |factor| format!("#include <gain.h>\n{}", gain(factor));
    let folder = Folder::new()
        .with("main.c", format!("#include <gain.h>\n{FILL}{SHOW}"))
        .with("compile_flags.txt", "-I.\n")
        .with("gain.h", "int gain(int);\n")
        .with("gain.c", with_header(2))
        .with(".gitignore", "old\n")
        .with("old/gain.c", with_header(1));
    let folder = with_kernel(folder, "main.c");
    folder.write("same/gain.c", with_header(2));
    assert!(launches(&folder, "gcc -I. -s main.c gain.c", ""));
    folder.write("loud.c", with_header(3));
    assert!(launches(&folder, "gcc -I. main.c gain.c", ""));
    for flag in ["-s", "-flto"] {
        assert!(!launches(
            &folder,
            &format!("gcc -I. {flag} main.c loud.c"),
            "loud.c defines gain too"
        ));
    }
    folder.write("new/gain.c", with_header(4));
    assert!(!launches(&folder, "gcc -I. main.c new/gain.c", "new/gain.c defines gain too"));
}

#[test]
fn a_program_that_cannot_see_what_it_was_built_from_stays_on_the_cpu() {
    let folder = extracted();
    let edited = with_edit(&folder, ("gain.c", "* 5", "* 6"), || run(&folder).out);
    let after_revert = folder.run(&format!("{TRACED} ./a.out")).expect(0);
    assert_eq!(after_revert.out, edited);
    assert!(after_revert.err.contains("gain.c is newer than the program"), "{after_revert:?}");

    let away = Folder::new();
    let output = format!("-o '{}'", away.path("moved").display());
    folder.run(&format!("{COMPILE} {BUILD} {output}")).expect(0);
    let said = away.run("KERNLIFT_MODE=device ./moved").expect(0).err;
    assert!(said.lines().count() == 1 && said.contains("-DKERNLIFT_SYNCED"), "{said}");
    assert_eq!(away.run("./moved").expect(0).err, "", "no device was about to be used");
    folder.run(&format!("{COMPILE} -DKERNLIFT_SYNCED fill_kernel.c -lOpenCL {output}")).expect(0);
    assert!(away.run(&format!("{TRACED} ./moved")).err.contains("fill: done"));
}

#[test]
fn loops_and_blocks_of_both_targets_give_the_new_result() {
    for (target, lines) in
        Target::ALL.into_iter().zip(["13-15", "14"]).chain([(Target::Cuda, "13-15")])
    {
        let folder = project();
        folder.extract(&format!("main.c --lines {lines} --target {}", target.name()));
        let build = Build::new(&folder.path("")).flags(["-Iinclude"]).lenient();
        for launches in [true, false] {
            let outcome = build.on_device(target).unwrap().run().output().unwrap();
            outcome.matches(&build.on_cpu().unwrap().run().output().unwrap(), 0.0).unwrap();
            assert_eq!(outcome.traced("done").count() > 0, launches, "{}", outcome.stderr);
            folder.edit("twice.h", "* x", "* x + 1");
        }
    }
}

#[test]
fn a_pasted_guard_never_runs_the_other_loop_and_sync_gives_it_a_kernel() {
    let folder = Folder::with_program();
    folder.extract("main.c --lines 4 --target opencl");
    let source = folder.read("main.c");
    let function = &source[source.find("static void").unwrap()..source.find("int main").unwrap()];
    let pasted = function.replace("void scale", "void halve").replace("* 3", "/ 2");
    folder.edit("main.c", "int main", &format!("{pasted}int main"));
    folder.edit("main.c", "scale(100, y);", "scale(100, y), halve(100, y), other(100, y);");
    let other = function.replace("static void scale", "void other").replace("* 3", "* 4");
    folder.write("other.c", format!("#include \"scale_kernel.h\"\n{other}"));
    let run = || folder.run(&format!("gcc -w *.c -lOpenCL -lm && {TRACED} ./a.out")).expect(0);
    assert_eq!(run().out, "29700\n");

    assert!(folder.run("kernlift sync --check .").expect(1).err.contains("calls it too"));
    assert!(
        folder.run("kernlift sync --check main.c").expect(1).err.contains("other.c:3: this loop")
    );
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    let run = run();
    assert_eq!((run.out.as_str(), run.err.matches(": done").count()), ("29700\n", 3), "{run:?}");
}

#[test]
fn a_wrapper_fails_in_a_program_that_was_built_after_its_kernel_changed() {
    let kernel = "kernel void add(global int *y) { y[get_global_id(0)] += 1; }";
    let main = "#include <stdio.h>\n#include \"add_call.h\"\n\
                int main(void) { int y = 1; puts(add_call(&y) ? add_call_error() : y == 2 ? \"2\" : \"3\"); }";
    let folder = Folder::new().with("add.cl", kernel).with("main.c", main);
    folder.run("kernlift call add.cl --into main.c --threads 1").expect(0);
    let said = |before: &str| folder.run(&format!("{before} && ./a.out")).expect(0).out;
    let build = "gcc main.c add_call.c -lOpenCL -lm";
    assert_eq!(said(build), "2\n");
    folder.edit("add.cl", "+= 1", "+= 2");
    assert_eq!(said("true"), "2\n", "the program is from before the edit");
    assert!(said(build).contains("add has changed; run `kernlift sync`"));
    assert_eq!(said(&format!("kernlift sync . >/dev/null && {build} && rm add.cl")), "3\n");
}

#[test]
fn a_caller_that_begins_to_read_errno_sees_what_the_loop_leaves() {
    let main = "#include <errno.h>\n#include <math.h>\n#include <stdio.h>\ndouble y[99];\n\
                void roots(void) {\n    for (int i = 0; i < 99; i++) y[i] = sqrt(i - 1.0);\n}\n\
                int main(void) { roots(); printf(\"%d\\n\", 0); }\n";
    let folder = Folder::new().with("main.c", main);
    folder.extract("main.c --lines 6 --target cuda");
    let build = Build::new(&folder.path(""));
    let run = || build.on_device(Target::Cuda).unwrap().run().output().unwrap();
    assert_eq!(run().traced("done").count(), 1);
    folder.edit("main.c", ", 0)", ", errno == EDOM)");
    let after = run();
    assert!(after.stdout == "1\n" && after.stderr.contains("use of errno"), "{after:?}");
}

#[test]
fn what_replaces_a_math_function_later_is_seen() {
    let main = "#include <math.h>\n#include <stdio.h>\ndouble y[99];\nint main(void) {\n    \
                for (int i = 0; i < 99; i++) y[i] = round(i - 2.5);\n    printf(\"%g\\n\", y[0]);\n}\n";
    let folder = Folder::new().with("main.c", main);
    folder.extract("main.c --lines 5 --target opencl");
    folder.write("own.c", "#include <math.h>\ndouble round(double x) { return floor(x + 0.5); }\n");
    folder.run("gcc -c main_kernel.c").expect(0);
    for (more, result, launches) in [
        ("", "-3\n", true),
        ("own.c", "-2\n", false),
        ("-s own.c", "-2\n", false),
        ("-Dround=rint", "-2\n", false),
    ] {
        let run = folder
            .run(&format!("gcc main.c {more} main_kernel.o -lOpenCL -lm && {TRACED} ./a.out"))
            .expect(0);
        assert_eq!(
            (run.out.as_str(), run.err.contains("main: done")),
            (result, launches),
            "{run:?}"
        );
    }
}

#[test]
fn a_check_that_passes_has_seen_every_guard() {
    let function =
        "static void fill(int *y) {\n    for (int i = 0; i < 99; i++) y[i] = 2 * i;\n}\n";
    let check = |folder: &Folder, status| {
        folder.run("kernlift sync --check main.c -- -I.").expect(status).err
    };

    let folder = Folder::new().with("fill.h", function).with("main.c", "#include \"fill.h\"\n");
    folder.extract("fill.h --lines 2 --target opencl");
    check(&folder, 0);
    folder.edit("fill.h", "2 * i", "3 * i");
    assert!(check(&folder, 1).contains("the loop has changed"));

    let folder = Folder::new().with("main.c", format!("#ifdef FEATURE\n{function}#endif\n"));
    folder.extract("main.c --lines 3 --target opencl -- -DFEATURE");
    check(&folder, 0);
    folder.edit("main.c", "2 * i", "3 * i");
    assert!(check(&folder, 1).contains("the flags that switch it on"));

    let folder = Folder::new().with("main.c", function);
    folder.extract("main.c --lines 2 --target opencl");
    folder.write("sub/pasted.c", folder.read("main.c").replace("2 * i", "3 * i"));
    assert!(check(&folder, 1).contains("pasted.c"));
    folder.run("kernlift sync . -- -I.").expect(0);
    check(&folder, 0);
    assert!(folder.read("fill_kernel.c").contains("2 * i"));
}
