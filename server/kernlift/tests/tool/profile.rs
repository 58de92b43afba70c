//! `kernlift profile`. Samples are of CPU time, so shares do not depend on the machine's load.

use serde_json::Value;

use crate::folder::Folder;

/// Its time is in a thread, in a tiny loop of a header that is inlined. It reads its size, and writes and removes
/// files in the project, beside it, and by an absolute path.
const PROGRAM: &str = r#"#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include "churn.h"
static unsigned n, results[1000];

static void *work(void *nothing) {
	for (unsigned i = 0; i < 1000; i++) /* é */
		results[i] = churn(i, n);
	return nothing;
}

int main(int argc, char **argv) {
	unsigned rounds = 0, more = 0;
	FILE *input = fopen("../data/rounds", "r");
	if (!input || fscanf(input, "%u", &rounds) != 1 || scanf("%u", &n) != 1) return 1;
	while (rounds--) {
		pthread_t thread;
		pthread_create(&thread, NULL, work, NULL);
		pthread_join(thread, NULL);
	}
	fclose(fopen("result", "w"));
	if (chdir("../data") || remove("old") || rename("rounds", "moved")) return 1;
	FILE *log = fopen(argv[2], "a");
	fprintf(log, " %u", results[9]);
	if (fscanf(freopen(argv[2], "r", log), "%u %u", &rounds, &more) != 2 || rounds != 7) return 1;
	return 3;
}
"#;
const HEADER: &str = "static inline unsigned churn(unsigned x, unsigned n) {
    for (unsigned k = 0; k < n; k++) x = x * x + k;
    return x;
}
";

/// The file, line, calls and verdict of the loops with most of the time.
fn hot(loops: &Value) -> Vec<String> {
    let hot = loops.as_array().unwrap().iter().filter(|found| found["share"].as_f64() > Some(0.6));
    let row =
        |found: &Value| ["file", "line", "calls", "verdict"].map(|key| found[key].to_string());
    hot.map(|found| row(found).join(" ").replace('"', "")).collect()
}

#[test]
fn loops_are_ranked_with_what_they_call_and_no_file_changes() {
    let folder = Folder::new()
        .with("code/main.c", format!("\u{feff}{}", PROGRAM.replace('\n', "\r\n")))
        .with("code/churn.h", HEADER)
        .with("code/result", "mine")
        .with("data/rounds", "3")
        .with("data/old", "")
        .with("log", "7");
    let before = folder.files();
    let command = r#"log=$PWD/log; cd code; echo 60000 |
        kernlift profile main.c --format json --args --format "$log" -- -pthread"#;
    let run = folder.run(command).expect(0);
    let loops = run.json();
    let ranked = ["main.c 17 1 unsupported", "main.c 8 3 parallel", "churn.h 2 3000 dependent"];
    assert_eq!(hot(&loops), ranked);
    assert_eq!(loops[2]["function"], "churn");
    assert!(loops[2]["advice"].is_string() && loops[0]["seconds"].as_f64() > Some(0.0));
    assert!(run.err.contains("ends with status 3"), "{}", run.err);
    assert!(folder.files() == before);
}

#[test]
fn a_cmake_project_is_built_in_a_copy_even_if_it_has_been_configured() {
    let main =
        "#include \"churn.h\"\nint main(int n, char **words) { return !churn(n, 200000000); }";
    let lists = "cmake_minimum_required(VERSION 3.18)\nproject(p C)\nadd_executable(p src/main.c)\n\
        target_include_directories(p PRIVATE include)\ntarget_compile_options(p PRIVATE -O2)";
    let folder = Folder::new()
        .with("CMakeLists.txt", lists)
        .with("src/main.c", main)
        .with("include/churn.h", HEADER);
    folder.run("cmake -B build && cmake --build build").expect(0);
    let before = folder.files();
    let run = folder.run("kernlift profile --build 'cmake --build build' --run 'build/p || true'");
    assert!(run.out.contains(" 1  include/churn.h:2, in churn\n"), "{run:?}");
    assert!(folder.files() == before);
}

#[test]
fn java_is_sampled_too() {
    let source = "package lab;
public class Main {
    static int churn(int x) {
        for (int k = 0; k < 300000; k++) x = x * x + k;
        return x;
    }
    public static void main(String[] words) {
        int[] results = new int[1000];
        for (int i = 0; i < results.length; i++)
            results[i] = churn(i);
        System.out.println(results[9]);
    }
}";
    let folder = Folder::new().with("src/lab/Main.java", source);
    let run = folder.run("export LC_ALL=C.UTF-8; kernlift profile --format json src/lab/Main.java");
    let ranked = ["src/lab/Main.java 9 1 parallel", "src/lab/Main.java 4 1000 dependent"];
    assert_eq!(hot(&run.expect(0).json()), ranked);
    assert_eq!(folder.files().len(), 1);
}

#[test]
fn a_program_that_cannot_be_built_or_fails_is_an_error() {
    let folder = Folder::new()
        .with("broken.c", "int main(void) { return missing; }")
        .with("failing.c", "int main(void) { __builtin_printf(\"no\"); return 4; }");
    let said = |words: &str| folder.run(&format!("kernlift profile {words}")).expect(2).err;
    assert!(said("broken.c").contains("could not be built:\nbroken.c"));
    assert!(said("failing.c").contains("the program failed (exit status: 4)"));
    assert!(said("absent.c").contains("cannot read absent.c"));
    assert!(said("--build make").contains("--run"));
}

#[test]
fn a_run_with_an_environment_of_its_own_changes_no_file_either() {
    let writer = "#include <stdio.h>\nint main(void) { return fputs(\"new\", fopen(\"../result\", \"w\")) < 0; }\n";
    let folder = Folder::new().with("result", "mine").with("work/write.c", writer);
    let run = "LD_PRELOAD=libm.so.6 ./write && env -i ./write && cp ../result ../copy && grep -q new ../copy";
    let before = folder.files();
    folder
        .run(&format!("cd work && kernlift profile --build 'cc write.c -o write' --run '{run}'"))
        .expect(0);
    assert!(folder.files() == before);
}

#[test]
fn one_source_stands_for_its_program_once_the_build_is_known() {
    let folder = Folder::new()
        .with("Makefile", "sim: main.c lib/work.c\n\tcc -Iinclude $^ -o $@\n")
        .with("include/work.h", "int work(void);\n")
        .with("main.c", "#include \"work.h\"\nint main(void) { return work(); }\n")
        .with("lib/work.c", "int work(void) { return 0; }\n");
    let failed = folder.run("kernlift profile main.c").expect(2);
    assert!(failed.err.contains("Makefile says how to build it"), "{}", failed.err);
    folder.run("kernlift learn-build && kernlift profile main.c").expect(0);
}
