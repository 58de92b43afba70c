//! `kernlift cc`, by building the project in `fixtures/project`, which knows nothing of it.

use kernlift_testkit::Fixture;

use crate::folder::{Folder, KERNLIFT, OUTPUT, PROGRAM};

fn project() -> Folder {
    let folder = Folder::new();
    folder.run(&format!("cp -r '{}'/. .", Fixture::root().join("project").display())).expect(0);
    folder
}

fn wrapper(target: &str) -> String {
    format!("CC='{KERNLIFT} cc --target {target} gcc'")
}

/// Checks a program against the serial one, and gives its trace.
fn traced(folder: &Folder, program: &str) -> String {
    let expected = folder
        .run("gcc -Iinclude -DRATE=2 app/*.c physics/*.c numerics/*.c -o serial && ./serial")
        .expect(0)
        .out;
    let run = folder
        .run(&format!("CUDA_VISIBLE_DEVICES= KERNLIFT_MODE=device KERNLIFT_TRACE=1 {program}"))
        .expect(0);
    assert_eq!(run.out, expected, "{}", run.err);
    run.err
}

#[test]
fn make_builds_it_and_no_kernel_goes_stale() {
    let folder = project();
    let make = format!("make -j2 {}", wrapper("opencl"));
    assert_eq!(folder.run(&make).expect(0).err, "");
    let trace = traced(&folder, "./program");
    assert_eq!(
        [trace.matches("main_step_1: done").count(), trace.matches("diffuse_step_1: done").count()],
        [1, 5],
        "{trace}"
    );
    let rules = folder.read("physics/diffuse.d");
    assert!(
        rules.starts_with("physics/diffuse.o: physics/diffuse.c")
            && rules.contains("physics/rates.h"),
        "{rules}"
    );
    folder.run(&format!("{make} -q")).expect(0);

    // The kernel has a copy of this function. A build that misses that falls back on the loop.
    folder.edit("numerics/limiter.c", "4 ? 4", "3 ? 3");
    folder.run(&format!("{make} -o physics/diffuse.o -o app/main.o")).expect(0);
    let trace = traced(&folder, "./program");
    let says_why = trace.contains("fallback: the program is linked with another version");
    assert!(says_why && !trace.contains("diffuse_step_1: done"), "{trace}");
    folder.run(&make).expect(0);
    assert!(traced(&folder, "./program").contains("diffuse_step_1: done"));
}

#[test]
fn cmake_builds_it() {
    let folder = project();
    folder
        .run(&format!("{} cmake -S . -B build && cmake --build build -j2", wrapper("opencl")))
        .expect(0);
    let trace = traced(&folder, "build/program");
    // Only CMake knows RATE, so the block of `main` has read another `diffuse` than the program has.
    assert!(trace.contains("main_2: done") && trace.contains("diffuse_step_2: done"), "{trace}");
}

#[test]
fn one_command_compiles_and_links_for_cuda() {
    let folder = project();
    let files = "-Iinclude -DRATE=2 app/main.c physics/diffuse.c numerics/limiter.c";
    folder.edit("app/main.c", "#pragma acc parallel loop", "//");
    folder.run(&format!("kernlift cc --target cuda gcc {files} -o program")).expect(0);
    assert!(traced(&folder, "./program").contains("diffuse_step_1: fallback: cuda"));
}

#[test]
fn messages_point_at_the_users_lines() {
    let text = PROGRAM.replace(
        "    for (int i = 0; i < n",
        "#pragma omp parallel for\n    for (int i = 0; i < n",
    );
    let folder = Folder::new().with("src/main.c", &text);
    let compile = |flags: &str, status| {
        folder
            .run(&format!("kernlift cc --target opencl gcc -c src/main.c {flags}"))
            .expect(status)
            .err
    };
    folder.edit("src/main.c", "return argc", "return missing + argc");
    assert!(compile("", 1).contains("src/main.c:18:12: error: "));

    folder.write("src/main.c", text.replace("y[i] * 3", "y[i - 1]"));
    assert!(compile("", 1).starts_with("src/main.c:4: `#pragma omp parallel for` is wrong"));
    assert_eq!(folder.files().len(), 1);
    assert_eq!(compile("-DKERNLIFT_CPU_ONLY", 0), "");

    let as_cpp = folder.run("kernlift cc --target opencl g++ -c src/main.c").expect(0);
    assert!(as_cpp.err.contains("left on the CPU: this compiler reads it as C++"), "{as_cpp:?}");

    folder.write("src/main.c", text.replace("parallel for", "taskloop"));
    assert!(compile("", 0).starts_with("src/main.c:4: `#pragma omp taskloop` is left on the CPU"));
}

#[test]
fn it_follows_a_launcher_links_statically_and_can_pass_over_a_wrong_directive() {
    let wrong = "#pragma omp parallel for\n    for (int i = 1";
    let folder = Folder::new().with("main.c", PROGRAM.replace("    for (int i = 1", wrong));
    let run = folder
        .run("kernlift cc --target opencl --keep-going env A=1 gcc -static main.c && ./a.out");
    assert!(run.out == OUTPUT && run.err.contains("is wrong"), "{run:?}");
}

/// Each directive lacks a `private` or a `reduction`.
const RACES: &str = r#"#include <stdio.h>
static int y[40000];
int main(void) {
    int t, j;
    long a = 0, b = 0, c = 0, d = 0;
#pragma omp parallel for // t
    for (int i = 0; i < 40000; i++) { t = i % 7; y[i] = t * t; }
#pragma omp parallel num_threads(3)
    {
#pragma omp for private(j) nowait
        for (int i = 0; i < 40000; i++) for (j = 0; j < 9; j++) a += y[i];
    }
#pragma omp parallel for num_threads(3)
    for (int i = 0; i < 40000; i++) b += y[i];
#pragma omp target teams distribute parallel for
    for (int i = 0; i < 40000; i++) c += y[i];
#pragma acc parallel loop
    for (int i = 0; i < 40000; i++) d += y[i];
    printf("%d %ld %ld %ld %ld\n", t, a, b, c, d);
}
"#;

#[test]
fn a_missing_clause_is_a_warning_and_the_loop_means_what_the_serial_one_does() {
    let folder = Folder::new().with("main.c", RACES);
    let expected = folder.run("gcc main.c -o serial && ./serial").expect(0).out;
    let flags = "-fopenmp -fopenacc -foffload=disable";
    let built = folder.run(&format!("kernlift cc --target opencl gcc {flags} main.c")).expect(0);
    assert_eq!(built.err.matches(": warning: `#pragma").count(), 5, "{}", built.err);
    // Two of the five loops share a kernel.
    for (mode, launches) in [("device", 4), ("cpu", 0)] {
        let run = folder.run(&format!("KERNLIFT_MODE={mode} KERNLIFT_TRACE=1 ./a.out")).expect(0);
        let done = run.err.lines().filter(|line| line.contains("_step_") && line.contains("done"));
        assert_eq!((&run.out, done.count()), (&expected, launches), "{}", run.err);
    }
}

#[test]
fn a_time_loop_finds_its_marked_loops_beside_another_version_of_them() {
    let step = |by: u32| {
        format!(
            "#include \"step{by}.h\"\nvoid step(int n, int *y) {{\n#pragma omp parallel for\n\
             for (int i = 0; i < n; i++) y[i] += {by};\n}}\n"
        )
    };
    let main = "#include <stdio.h>\n#include \"step2.h\"\nint y[500];\nint main(void) {\n\
                for (int t = 0; t < 4; t++) step(500, y);\nprintf(\"%d\\n\", y[9]);\n}\n";
    let mut folder = Folder::new().with("main.c", main);
    for by in [1, 2] {
        folder = folder.with(&format!("step{by}.c"), step(by));
        folder = folder.with(&format!("step{by}.h"), "void step(int n, int *y);\n");
    }
    folder.run("kernlift cc --target opencl gcc -c main.c step1.c step2.c").expect(0);
    for (by, result, is_block) in [(2, "8\n", true), (1, "4\n", false)] {
        let link = format!("kernlift cc --target opencl gcc main.o step{by}.o");
        let run = folder.run(&format!("{link} && KERNLIFT_MODE=device ./a.out"));
        let trace = folder.run("KERNLIFT_MODE=cpu KERNLIFT_TRACE=1 ./a.out").err;
        let is_stale = trace.contains("main: fallback: the program is linked with another version");
        assert_eq!((&*run.out, is_stale), (result, !is_block), "{trace}");
        assert!(trace.contains("main: fallback"), "{trace}");
    }
}

/// Shows the names that the compiler gives to its own file and to a header.
const NAMES: &str = r#"#include <stdio.h>
#include "where.h"
int main(void) {
    static int y[9];
#pragma omp parallel for
    for (int i = 0; i < 9; i++) y[i] = i * BY;
    printf("%s %s %s %s %d\n", __BASE_FILE__, __FILE__, header, __TIMESTAMP__, y[8]);
}
"#;

#[test]
fn a_build_sees_the_compilers_own_names_and_side_files() {
    let folder = Folder::new().with("src/main.c", NAMES);
    folder.write("src/where.h", "static const char *header = __FILE__;\n");
    let flags = "-g3 -gsplit-dwarf --coverage -ffile-prefix-map=src=top -Xpreprocessor -DBY=3 \
                 -Wp,-MT,all,-MMD,out/main.d,-MP src/main.c -o out/program";
    let [plain, wrapped] = ["gcc", "kernlift cc --target opencl gcc"].map(|compiler| {
        let script = format!(
            "rm -rf out && mkdir out && touch -d 2001-01-01 src/main.c && {compiler} {flags} && \
             KERNLIFT_TRACE=1 out/program && ls out && cat out/main.d"
        );
        folder.run(&script).expect(0)
    });
    assert_eq!(wrapped.out, plain.out);
    assert!(wrapped.err.contains("main: fallback: too little work"), "{}", wrapped.err);
}

#[test]
fn objects_are_reproducible_and_name_no_temporary_folder() {
    let folder = Folder::new().with("main.c", NAMES).with("where.h", "const char *header;\n");
    for (target, second) in [("opencl", "b"), ("cuda", "a")] {
        let script = format!(
            "for name in a {second}; do rm -f old.o; mv main.o old.o; \
             TMPDIR=$SCRATCH/$name NVCC=\"$NVCC -arch=sm_80\" \
             kernlift cc --target {target} gcc -g3 -DBY=3 -c main.c || exit; done; cmp main.o old.o"
        );
        let scratch = tempfile::tempdir().unwrap();
        let path = scratch.path().display();
        folder.run(&format!("SCRATCH='{path}'; mkdir '{path}/a' '{path}/b'; {script}")).expect(0);
        folder.run(&format!("grep -qF '{path}' main.o")).expect(1);
    }
}
