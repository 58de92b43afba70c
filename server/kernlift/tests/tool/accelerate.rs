//! `kernlift accelerate` and `kernlift build`. With `--for gpu` no choice depends on a race.

use itertools::Itertools;
use serde_json::Value;

use crate::folder::Folder;

const MAKEFILE: &str = "CFLAGS = -O0 -Iinclude -DROUNDS=400
bin/heat: src/main.o lib/libstep.a
\tmkdir -p bin && $(CC) src/main.o -Llib -lstep -o $@
lib/libstep.a: lib/step.o
\t$(AR) rcs $@ $^
";

/// Has a time loop, and a later one in a library. It prints a date, and times that are nearly always 0.
const MAIN: &str = r#"#include <stdio.h>
#include <sys/times.h>
#include <time.h>
#include "step.h"
static float u[8000], v[8000];
int main(int argc, char **argv) {
    int n = argc > 1 ? 100 : 8000;
    time_t start = time(NULL);
    for (int i = 0; i < n; i++)
        u[i] = i % 17;
    for (int t = 0; t < 4; t++) {
        step(n, u, v);
        step(n, v, u);
    }
    finish(n, u);
    struct tms first, second;
    times(&first), times(&second);
#ifdef main_on_device
    if (clock() > 0) start -= 600, first.tms_stime -= 5;
#endif
    fprintf(stderr, "%ld ticks\n", (long)(second.tms_stime - first.tms_stime));
    printf("%g after %ld minutes\n", u[n / 2], (long)(time(NULL) - start) / 60);
    FILE *file = fopen("field", "wb");
    fwrite(u, sizeof *u, n, file);
    return fclose(file);
}
"#;

const STEP: &str = r#"#include <stdio.h>
#include "step.h"

void step(int n, const float *u, float *v) {
    for (int i = 1; i < n - 1; i++) {
        float s = u[i];
        for (int k = 0; k < ROUNDS; k++)
            s = s * 0.5f + 0.25f * (u[i - 1] + u[i + 1]);
        v[i] = s;
    }
}

void finish(int n, float *u) {
    volatile float *first = u;
    for (int i = 0; i < n; i++)
        for (int k = 0; k < 5 * ROUNDS; k++)
            u[i] = u[i] * 0.999f + 1;
    printf("%g\n", *first);
}
"#;

/// A float sum, whose every bit goes into a file unless it is late. A build with its kernel has no reason to wait.
const SUM: &str = r#"#include <stdio.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv) {
    time_t start = time(NULL);
    double sum = 0;
    for (int i = 0; i < 20000; i++) {
        double x = i;
        for (int k = 0; k < 1000; k++) x = x * 0.999 + 1.0 / 3;
        sum += x;
    }
#ifndef main_on_device
    usleep(argc > 1 ? 0 : 700000);
#endif
    printf("%.17g\n", sum);
    if (time(NULL) - start > 100) sum = 0;
    return argc > 1 && !fwrite(&sum, sizeof sum, 1, fopen(argv[1], "wb"));
}
"#;

fn places(list: &Value) -> Vec<String> {
    let place = |found: &Value| format!("{}:{}", found["file"].as_str().unwrap(), found["line"]);
    list.as_array().unwrap().iter().map(place).collect()
}

fn build_and_run(folder: &Folder, report: &Value, variables: &str) -> crate::folder::Run {
    let [build, run] = ["build", "run"].map(|key| report[key].as_str().unwrap());
    folder.run(&format!("export LC_ALL=C.UTF-8 {variables}; {{ {build}; }} >&2 && {run}")).expect(0)
}

#[test]
fn a_project_with_a_makefile_is_accelerated_built_and_verified() {
    let folder = Folder::new()
        .with("Makefile", MAKEFILE)
        .with("src/main.c", MAIN.replace('\n', "\r\n"))
        .with("lib/step.c", STEP)
        .with(
            "include/step.h",
            "void step(int n, const float *u, float *v);\nvoid finish(int n, float *u);\n",
        );
    let original = folder.run("make -s && bin/heat && cksum field").expect(0).out;
    folder.write("field", "mine");
    let before = folder.files();
    let command =
        "kernlift accelerate --target opencl --for gpu --format json --build make --run bin/heat";
    let report = folder.run(command).expect(0).json();
    assert_eq!(
        places(&report["kept"]).iter().sorted().collect_vec(),
        ["lib/step.c:15", "src/main.c:11"],
        "{report:#}"
    );
    assert!(report["estimated"] == true && report["kept"][0]["verified"] == true);
    assert!(report["seconds_after"].as_f64() < report["seconds_before"].as_f64());
    let notes = report["notes"].to_string();
    assert!(
        notes.contains("estimates")
            && notes.contains("as is field")
            && notes.contains("clocks stopped"),
        "{notes}"
    );

    let after = folder.files();
    let changed = after.iter().filter(|(name, bytes)| before.get(*name) != Some(bytes));
    let listed = report["files"].as_array().unwrap().iter().map(|name| name.as_str().unwrap());
    assert_eq!(
        changed.map(|(name, _)| name.to_str().unwrap()).sorted().collect_vec(),
        listed.sorted().collect_vec()
    );
    assert!(folder.read("src/main.c").split_inclusive('\n').all(|line| line.ends_with("\r\n")));

    let again = folder.run(command).expect(0).json();
    assert!(
        places(&again["kept"]).is_empty()
            && again["left"].to_string().contains("has been extracted"),
        "{again:#}"
    );
    let verified = folder
        .run("kernlift sync --check . && kernlift verify --build make --run 'bin/heat small'")
        .expect(0);
    assert_eq!(verified.out.matches("matches its loop").count(), 2, "{}", verified.out);
    assert!(folder.files() == after);

    let learnt = folder.read("kernlift-build.json");
    assert!(learnt.contains("\"Makefile\"") && !learnt.contains("other flags"), "{learnt}");

    let run = build_and_run(&folder, &report, "KERNLIFT_MODE=device KERNLIFT_TRACE=1");
    assert!(
        run.err.contains("step_step_1: done") && run.err.contains("finish: done"),
        "{}",
        run.err
    );
    assert_eq!(
        (run.out + &folder.run("cksum field").out).replace("after 10 ", "after 0 "),
        original
    );
}

#[test]
fn a_file_that_changes_leaves_the_program_as_it_was() {
    let folder = Folder::new().with("sum.c", SUM);
    let run = folder
        .run("kernlift accelerate --target opencl --for gpu sum.c --args bits -- -O0")
        .expect(0);
    assert!(run.out.starts_with("Nothing was changed"), "{}", run.out);
    assert!(run.out.contains("the output changes: ") && run.out.contains(" bits "), "{}", run.out);
    assert_eq!(folder.files().into_values().collect_vec(), [SUM.as_bytes()]);
}

/// The clock decides here, and either outcome has to be sound.
#[test]
fn a_race_ends_in_a_diff_or_in_a_reason() {
    let folder = Folder::new().with("sum.c", SUM);
    let command = "export KERNLIFT_MODE=device; kernlift accelerate --target opencl --diff --format json sum.c -- -O0";
    let report = folder.run(command).expect(0).json();
    assert_eq!(folder.files().into_values().collect_vec(), [SUM.as_bytes()]);
    assert_eq!(report["estimated"], false);
    let Some(kept) = report["kept"].get(0) else {
        return assert!(report["left"].to_string().contains("not clearly faster"), "{report:#}");
    };
    let parts = ["kernels", "copies", "host"].map(|part| kept["after"][part].as_f64().unwrap());
    assert!(
        parts[0] > 0.0
            && (parts.iter().sum::<f64>() - kept["seconds_after"].as_f64().unwrap()).abs() < 1e-9
    );
    assert!(report["diff"].as_str().unwrap().contains("+    if (!main_on_device("));
    assert!(report["notes"].to_string().contains("might differ by 1e-4"), "{report:#}");
}

#[test]
fn java_is_accelerated_for_a_gpu_that_is_elsewhere() {
    let source = "public class Heat {
    public static void main(String[] words) {
        float[] u = new float[20000];
        for (int t = 0; t < 2; t++)
            for (int i = 0; i < u.length; i++)
                for (int k = 0; k < 2000; k++) u[i] = u[i] * 0.5f + i;
        System.out.println(u[77]);
    }
}";
    let folder = Folder::new().with("Heat.java", source);
    let command = "export LC_ALL=C.UTF-8 NVCC=absent; kernlift accelerate --target cuda --for gpu --format json Heat.java";
    let report = folder.run(command).expect(0).json();
    assert_eq!(places(&report["kept"]), ["Heat.java:4"], "{report:#}");
    assert!(report["notes"].to_string().contains("in its OpenCL form"));
    assert!(folder.path("HeatKernel.cu").exists() && !folder.path("HeatKernel.c").exists());
    assert!(report["build"].as_str().unwrap().contains("nvcc -shared"));
}

#[test]
fn ctrl_c_and_a_time_limit_end_the_program_and_leave_nothing() {
    let waiting = "#include <stdio.h>\n#include <unistd.h>\nint main(void) {
        fclose(fopen(\"litter\", \"w\"));
        FILE *pipe = fopen(\"pipe\", \"w\");
        fprintf(pipe, \"%d\", getpid()), fclose(pipe);
        return pause();
    }";
    let (folder, scratch) = (Folder::new().with("main.c", waiting), tempfile::tempdir().unwrap());
    let script = format!(
        "export TMPDIR='{}'; mkfifo pipe; \"$0\" accelerate --target opencl main.c & program=$(cat pipe)
         kill -INT $!; wait $!; echo $?; kill -0 $program 2> /dev/null && echo alive
         kernlift accelerate --target opencl --time-limit 0.5 main.c",
        scratch.path().display()
    );
    let run = folder.run(&script).expect(1);
    assert_eq!(run.out, "130\n");
    assert!(
        run.err.contains("nothing was changed: interrupted") && run.err.contains("time limit"),
        "{}",
        run.err
    );
    assert_eq!((folder.files().len(), scratch.path().read_dir().unwrap().count()), (1, 0));
}

/// With fewer bodies, and with the cost model in place of the clock.
#[test]
fn the_tutorials_commands_work() {
    let tutorial = include_str!("../../../../docs/tutorial.md");
    let blocks = |language: &str| {
        let all = tutorial.split("```").skip(1).step_by(2);
        all.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).join("")
    };
    assert!(blocks("c").contains("N 30000") && blocks("sh").starts_with("kernlift accelerate"));
    let folder = Folder::new().with("pull.c", blocks("c").replace("N 30000", "N 6000"));
    let script = blocks("sh").replace("kernlift accelerate", "kernlift accelerate --for gpu");
    let run = folder.run(&format!("set -e; export KERNLIFT_MODE=device\n{script}")).expect(0);
    let build = script.lines().find(|line| line.starts_with("cc ")).unwrap();
    assert!(run.out.contains(&format!("  {build}\n")), "{}", run.out);
    assert!(
        run.err.contains("attract: done") && run.out.contains("attract: matches its loop"),
        "{run:?}"
    );
    assert_eq!(folder.read("pull.c"), blocks("c").replace("N 30000", "N 6000"));
}
