//! What a block says of its host code, and what it does where a static variable cannot be shared.

use crate::folder::Folder;

const MAIN: &str = r#"#include <stdio.h>
void save(double *values);
int relax(double *u);
static double u[512];
int main(void) {
    int sweeps = 0;
    for (int t = 0; t < 4; t++) {
        sweeps = relax(u);
        for (int i = 1; i < 512; i++) u[i] += u[i - 1] / 2;
        if (t == 1) save(u);
    }
    sweeps += relax(u);
    printf("%d %g\n", sweeps, u[9]);
}
"#;

const RELAX: &str = "static double gain = 0.5;
int relax(double *u) {
    static int sweeps;
    for (int i = 0; i < 512; i++) u[i] = gain * u[i] + i;
    return ++sweeps;
}
";

fn project() -> Folder {
    let folder = Folder::new().with("main.c", MAIN).with("relax.c", RELAX);
    folder
        .run("echo 'void save(double *values) { values[0]++; }' | gcc -c -x c - -o save.o")
        .expect(0);
    folder
}

#[test]
fn extract_and_scan_name_what_stays_on_the_host() {
    let folder = project();
    let scanned = folder.run("kernlift scan main.c --format json").expect(0).json();
    let report = folder.run("kernlift extract main.c --lines 7 --target opencl").expect(0).out;
    assert!(!report.contains("data stays on the device"), "{report}");
    for (at, wanted) in [
        "line 9, in main: the host runs this loop: u[i] reads u[i - 1]",
        "line 10, in main: all data leaves the device for save, as save is not defined",
    ]
    .into_iter()
    .enumerate()
    {
        assert!(report.contains(wanted), "{report}");
        assert!(scanned[0]["shortfalls"][at].as_str().unwrap().starts_with(wanted), "{scanned}");
    }
    assert!(report.contains("#pragma kernlift host_only(save)"), "{report}");
}

#[test]
fn a_static_variable_is_shared_or_its_function_stays_on_the_host() {
    let folder = project();
    let expected = folder.run("gcc main.c relax.c save.o -o plain && ./plain").expect(0).out;
    folder.extract("main.c --lines 7 --target opencl");
    folder.run("gcc -c main_kernel.c").expect(0);
    for (compiler, launches) in
        [("gcc", true), ("gcc -O2", true), ("clang -O2", true), ("gcc -O2 -Wl,-x", false)]
    {
        let run = folder.run(&format!(
            "{compiler} main.c relax.c save.o main_kernel.o -lOpenCL -lm -o program && \
             KERNLIFT_MODE=device KERNLIFT_TRACE=summary ./program"
        ));
        let run = run.expect(0);
        assert_eq!(run.out, expected, "{compiler}");
        let row = run.err.lines().find(|row| row.ends_with("relax.c:4: relax_step_1"));
        let counts = row.map(|row| row.split_whitespace().skip(1).take(2).collect::<Vec<_>>());
        assert_eq!(counts, launches.then(|| vec!["4", "2048"]), "{compiler}\n{}", run.err);
    }
}

#[test]
fn a_block_that_has_its_own_static_variable_notices_a_new_call() {
    let source = "#include <stdio.h>\nstatic double u[512];\nstatic int sweep(void) {\n\
        static int count;\nfor (int i = 0; i < 512; i++) u[i] += i;\nreturn ++count;\n}\n\
        int main(void) {\nint last = 0;\nfor (int t = 0; t < 4; t++) last = sweep();\n\
        printf(\"%d\\n\", last);\nreturn 0;\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 10 --target opencl");
    let run = "gcc -s main.c main_kernel.o -lOpenCL -lm -o program && \
               KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program";
    let first = folder.run(&format!("gcc -c main_kernel.c && {run}")).expect(0);
    assert!(first.out == "4\n" && first.err.contains(": done"), "{}", first.err);
    folder.run(r"sed -i 's/^return 0;/return sweep() - 5;/' main.c").expect(0);
    assert_eq!(folder.run(run).expect(0).out, "4\n");
}

#[test]
fn a_programs_own_function_is_not_taken_for_its_namesake_in_posix() {
    let source = MAIN.replace("save", "unlink");
    let folder = project().with("main.c", source);
    let report = folder.run("kernlift extract main.c --lines 7 --target opencl").expect(0).out;
    assert!(report.contains("all data leaves the device for unlink"), "{report}");
}

#[test]
fn a_time_loop_is_no_step_although_its_callee_was_met_before() {
    let source = "static void spread(int n, double *u, const int *to) {\n\
        for (int i = 0; i < n; i++) u[to[i]] = i;\n}\n\
        void f(int n, double *u, const int *to) {\nspread(n, u, to);\n\
        for (int t = 0; t < n; t++) spread(n, u, to);\n}\n";
    let folder = Folder::new().with("f.c", source);
    let report = folder.run("kernlift extract f.c --lines 5-6 --target cuda").expect(0).out;
    assert!(report.lines().next().unwrap().ends_with("the launches for line 2"), "{report}");
}

#[test]
fn a_callee_may_use_openmp_without_its_header() {
    let source = "#include <stdio.h>\nstatic double u[512];\nstatic void sweep(void) {\n\
        printf(\"%d\\n\", omp_get_num_threads());\nfor (int i = 0; i < 512; i++) u[i] += i;\n}\n\
        int main(void) {\nfor (int t = 0; t < 2; t++) sweep();\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 8 --target opencl");
    let run = folder.run(
        "gcc -std=gnu99 -Wno-implicit-function-declaration *.c -lgomp -lOpenCL -lm -o program && \
         KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program",
    );
    assert!(run.out == "1\n1\n" && run.err.contains("sweep_step_1: done"), "{run:?}");
}

#[test]
fn a_string_has_the_address_that_the_original_gives_it() {
    let source = "#include <stdio.h>\nconst char *relax(double *u, int t);\n\
        static double u[512];\nstatic const char *state(void) { return \"at rest\"; }\n\
        int main(void) {\nconst char *phase = 0, *last = 0;\n\
        for (int t = 0; t < 2; t++) phase = relax(u, t), last = state();\n\
        printf(\"%d %d\\n\", phase == relax(u, 1), last == state());\n}\n";
    let relax = "const char *relax(double *u, int t) {\n\
        for (int i = 0; i < 512; i++) u[i] += i;\nreturn t ? \"cooling\" : \"warming\";\n}\n";
    let folder = Folder::new().with("main.c", source).with("relax.c", relax);
    folder.extract("main.c --lines 7 --target opencl");
    folder
        .run("gcc -c main_kernel.c && echo 'const char twin[] = \"cooling\";' > twin.h")
        .expect(0);
    for (more, launches) in [("", true), ("-O2", true), ("-x c twin.h -x none", false)] {
        let run = folder.run(&format!(
            "gcc {more} main.c relax.c main_kernel.o -lOpenCL -lm -o program && \
             KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program"
        ));
        assert!(run.out == "1 1\n" && run.err.contains(": done") == launches, "{more}: {run:?}");
    }
}

#[test]
fn a_program_with_its_own_system_call_starts_no_driver() {
    let source = "#include <stdio.h>\ndouble u[512];\n\
        void stat(void) { for (int i = 0; i < 512; i++) u[i] += i; }\n\
        int main(void) {\nfor (int t = 0; t < 2; t++) stat();\nprintf(\"%g\\n\", u[9]);\n}\n";
    let folder = Folder::new().with("main.c", source);
    folder.extract("main.c --lines 5 --target opencl");
    folder.run("gcc -c main_kernel.c").expect(0);
    for flag in ["", "-s", "-fvisibility=hidden"] {
        let run = folder.run(&format!(
            "gcc {flag} main.c main_kernel.o -lOpenCL -lm -o program && \
             KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./program"
        ));
        let says_why = run.err.contains("fallback: the program has its own stat,");
        assert!(run.out == "18\n" && says_why, "{flag}: {run:?}");
    }
}

#[test]
fn a_definition_is_found_although_a_macro_gives_it_its_name() {
    let save = "#include \"save.h\"\nvoid save(double *values) { values[0]++; }\n";
    let folder = project().with("save.h", "#define save save_\n").with("save.c", save);
    let folder = folder.with("main.c", format!("#include \"save.h\"\n{MAIN}"));
    let report = folder.run("kernlift extract main.c --lines 8 --target opencl").expect(0).out;
    assert!(report.contains("data stays on the device"), "{report}");
}
