//! A kernel runs only in the program, and under the compiler and flags, that it was made for.

use crate::folder::{Folder, PROGRAM};

/// Prints `u[3]` after a loop with this body.
fn program(head: &str, body: &str) -> String {
    format!(
        "{head}\n#include <math.h>\n#include <stdio.h>\nstatic double u[64];\nint main(void) {{\n    \
         for (int i = 0; i < 64; i++) {{\n{body}\n    }}\n    printf(\"%g\\n\", u[3]);\n}}\n"
    )
}

/// Extracts the loop and compiles its kernel, once for all the builds that follow.
fn extract(folder: &Folder, flags: &str) {
    folder.extract(&format!("main.c --function main --target opencl -- {flags}"));
    folder.run("gcc -c main_kernel.c").expect(0);
}

/// What the program prints, whether its kernel ran, and what else it said.
fn outcome(folder: &Folder, compiler: &str) -> (String, bool, String) {
    let run = folder.run(&format!(
        "{compiler} main.c main_kernel.o -lOpenCL -lm -o program && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program"
    ));
    let run = run.expect(0);
    (run.out.trim().to_owned(), run.err.contains("main: done"), run.err)
}

#[test]
fn another_compiler_or_flag_leaves_the_work_to_the_loop() {
    let body = "enum sign { PLUS } sign = PLUS; char low = (char)(i + 200);\n\
        u[i] = (i + low < 0) + 10 * (sign - 1 < 0) + 100 * (0.1 == 0.1f) + 1000 * ('A' != 65);\n\
        #if defined(__GLIBC__) && !defined(__clang__)\nu[i] += 0.5;\n#endif\nassert((u[i] += 0.25));";
    let folder = Folder::new().with("main.c", program("#include <assert.h>", body));
    extract(&folder, "-DNDEBUG");
    for (compiler, expected, launches) in [
        ("gcc -DNDEBUG", "1.5", true),
        ("gcc -DNDEBUG -O2 -ffast-math -std=c99", "1.5", true),
        ("gcc", "1.75", false),
        ("clang -DNDEBUG", "1", false),
        ("gcc -DNDEBUG -funsigned-char", "0.5", false),
        ("gcc -DNDEBUG -fshort-enums", "11.5", false),
        ("gcc -DNDEBUG -fsingle-precision-constant", "101.5", false),
        ("gcc -DNDEBUG -fwrapv", "1.5", false),
        ("gcc -DNDEBUG -mfpmath=387", "1.5", false),
    ] {
        let (printed, launched, said) = outcome(&folder, compiler);
        assert_eq!((printed.as_str(), launched), (expected, launches), "{compiler}\n{said}");
    }
}

#[test]
fn a_default_for_a_macro_of_the_system_does_not_stop_the_build() {
    let head = "#include <limits.h>\n#ifndef NAME_MAX\n#define NAME_MAX 14\n#endif";
    let folder = Folder::new().with("main.c", program(head, "u[i] = NAME_MAX;"));
    extract(&folder, "");
    assert_eq!(outcome(&folder, "gcc").0, "255");
    assert!(matches!(outcome(&folder, "gcc -std=c99"), (printed, true, _) if printed == "14"));
}

#[test]
fn a_kernel_runs_only_with_the_definitions_that_it_holds() {
    let folder = Folder::new()
        .with("main.c", program("int gain(int);", "u[i] = gain(i) + round(i - 5.5);"))
        .with("stub.c", "int gain(int i) { return 10; }\n")
        .with("lib/gain.c", "int gain(int i) { return 20 * i; }\n")
        .with("lib/compat.c", "double round(double x) { return 100; }\n");
    extract(&folder, "");
    for (others, expected, objection) in [
        ("stub.c", "7", None),
        ("lib/gain.c", "57", Some("gain from stub.c, but the program has another")),
        ("-s lib/gain.c", "57", Some("runs on the CPU")),
        ("stub.c lib/compat.c", "110", Some("compat.c may replace the library's round")),
    ] {
        let (printed, launched, said) = outcome(&folder, &format!("gcc -fno-builtin {others}"));
        assert_eq!(
            (printed.as_str(), launched),
            (expected, objection.is_none()),
            "{others}\n{said}"
        );
        assert!(said.contains(objection.unwrap_or_default()), "{said}");
    }

    folder.write("lib/stub.c", "int gain(int i) { return 30; }\n");
    let refusal = folder.run("kernlift sync --check main.c").expect(1).err;
    assert!(refusal.contains("lib/stub.c"), "{refusal}");
}

#[test]
fn a_file_that_goes_with_its_header_needs_no_symbols() {
    let folder = Folder::new()
        .with("main.c", program("#include \"gain.h\"", "u[i] = gain(i);"))
        .with("gain.h", "int gain(int);\n")
        .with("gain.c", "#include \"gain.h\"\nint gain(int i) { return 2 * i; }\n");
    extract(&folder, "");
    assert!(matches!(outcome(&folder, "gcc -s gain.c"), (printed, true, _) if printed == "6"));
}

#[test]
fn a_read_of_errno_that_is_added_later_sees_the_loop() {
    let folder =
        Folder::new().with("main.c", program("#include <errno.h>", "u[i] = sqrt(i - 2.0);"));
    extract(&folder, "");
    assert!(matches!(outcome(&folder, "gcc"), (printed, true, _) if printed == "1"));
    folder.edit("main.c", "    printf", "    if (errno == EDOM) printf(\"-\");\n    printf");
    assert_eq!(outcome(&folder, "gcc").0, "-1");
    assert!(folder.run("kernlift sync main.c").expect(1).err.contains("may set errno"));
}

#[test]
fn cpp_is_refused_but_may_call_a_hand_written_kernel() {
    let database =
        r#"[{"directory": ".", "file": "listed.c", "arguments": ["g++", "-c", "listed.c"]}]"#;
    let folder = Folder::with_program()
        .with("main.cpp", PROGRAM)
        .with("main.C", PROGRAM)
        .with("listed/listed.c", PROGRAM)
        .with("listed/compile_commands.json", database)
        .with("fill.cl", "__kernel void fill(int n, __global float *y) { int i = get_global_id(0); if (i < n) y[i] = 1; }");
    let before = folder.files();
    for (command, status) in [
        ("extract main.cpp --lines 4 --target opencl", 1),
        ("extract main.C --function scale --target cuda", 1),
        ("extract main.c --lines 13 --target opencl -- -x c++", 1),
        ("extract listed/listed.c --lines 4 --target opencl", 1),
        ("scan main.cpp", 2),
    ] {
        let said = folder.run(&format!("kernlift {command}")).expect(status).err;
        assert!(said.contains("compiled as C++"), "{command}: {said}");
    }
    assert_eq!(folder.files(), before);
    folder.run("kernlift call fill.cl fill").expect(0);
    folder.write("main.cpp", format!("#include \"fill_call.h\"\n{PROGRAM}"));
    let rules = folder.run("kernlift build-rules --for make main.cpp").expect(0).out;
    assert!(rules.contains("fill_call"), "{rules}");
}

#[test]
fn a_block_needs_the_char_of_its_source() {
    let main = "#include <stdio.h>\nint u[99];\nint main(void) {\n    for (int t = 200; t < 202; t++) {\n        \
                u[0] = (char)t;\n        for (int i = 1; i < 99; i++) u[i] += i;\n    }\n    printf(\"%d\\n\", u[0]);\n}\n";
    let folder = Folder::new().with("main.c", main);
    folder.extract("main.c --lines 4-7 --target opencl -- -funsigned-char");
    let build = "gcc -funsigned-char -c main.c && gcc main.o main_kernel.c -lOpenCL -lm";
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device ./a.out")).expect(0);
    assert_eq!(run.out, "201\n");
}
