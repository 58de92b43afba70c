//! The editor regenerates kernels when a file that they depend on is saved.

use std::fs;

use serde_json::{Value, json};

use crate::client::{Client, modern};
use crate::folder::Folder;

const MAIN: &str = r#"#include <stdio.h>
#include "helper.h"
int main(void) {
    static int y[100];
    for (int i = 0; i < 100; i++)
        y[i] = twice(i) + SHIFT;
    printf("%d\n", y[99]);
}
"#;
const HEADER: &str = "#define SHIFT 1\nint twice(int x);\n";
const HELPER: &str = "#include \"helper.h\"\nint twice(int x) { return 2 * x; }\n";
/// Gives the loop another variable, and so the guard another argument.
const WIDER: (&str, &str) = ("#define SHIFT 1", "extern int shift;\n#define SHIFT shift");

/// With the command that builds it.
fn project(main: &str, target: &str) -> (Folder, String) {
    let folder = Folder::new().with("main.c", main).with("helper.h", HEADER);
    let folder = folder.with("helper.c", format!("{HELPER}int shift = 50;\n"));
    let build = folder.extract(&format!("main.c --lines 5 --target {target}"));
    (folder, build)
}

/// Returns the server's account of what it did.
fn edit_and_save(
    client: &mut Client,
    folder: &Folder,
    name: &str,
    (old, new): (&str, &str),
) -> String {
    client.open(name, &folder.read(name));
    client.replace(name, old, new);
    let account = client.save(name);
    client.close(name);
    account
}

fn report_change(client: &mut Client, name: &str) {
    let changes = json!([{ "uri": client.uri(name), "type": 2 }]);
    client.notify("workspace/didChangeWatchedFiles", json!({ "changes": changes }));
}

#[test]
fn the_next_build_has_the_new_loop_header_or_helper() {
    for target in ["opencl", "cuda"] {
        let (folder, build) = project(MAIN, target);
        let mut client = Client::new(&folder, modern());
        for (name, change) in [
            ("main.c", ("twice(i)", "3 * twice(i)")),
            ("helper.c", ("2 * x", "4 * x")),
            ("helper.h", WIDER),
        ] {
            let account = edit_and_save(&mut client, &folder, name, change);
            assert!(account.ends_with("regenerated: [main]"), "{name}: {account}");
            folder.run("kernlift sync --check .").expect(0);
        }
        assert!(client.message().starts_with("Changed a guard in "));
        if target == "opencl" {
            let run = format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main");
            let run = folder.run(&run).expect(0);
            assert!(run.out == "1238\n" && run.err.contains("main: launch"), "{run:?}");
        }
    }
}

#[test]
fn another_java_class_counts() {
    let main = "package app;\npublic class Main {\n    static void fill(int[] y) {\n        \
                for (int i = 0; i < y.length; i++) y[i] = lib.Numbers.twice(i);\n    }\n}\n";
    let numbers = "package lib;\npublic class Numbers {\n    \
                   public static int twice(int x) { return 2 * x; }\n}\n";
    for (target, kernel) in [("opencl", "app/FillKernel.c"), ("cuda", "app/FillKernel.cu")] {
        let folder = Folder::new().with("app/Main.java", main).with("lib/Numbers.java", numbers);
        folder.extract(&format!("app/Main.java --lines 4 --target {target}"));
        let mut client = Client::in_workspace(&folder, modern());
        edit_and_save(&mut client, &folder, "lib/Numbers.java", ("2 * x", "4321 * x"));
        assert!(folder.read(kernel).contains("4321"));
        folder.run("kernlift sync --check .").expect(0);
    }
}

#[test]
fn an_open_guard_changes_on_the_disk_and_in_the_editor() {
    let (folder, _) = project(&format!("\u{feff}{}", MAIN.replace('\n', " // é\r\n")), "opencl");
    let mut client = Client::new(&folder, modern());
    client.open("main.c", folder.read("main.c").trim_start_matches('\u{feff}'));
    let modified = || fs::metadata(folder.path("main.c")).unwrap().modified().unwrap();
    let saved = modified();
    edit_and_save(&mut client, &folder, "helper.h", WIDER);
    while !client.text("main.c").contains("shift") {
        client.attend();
    }
    assert_eq!(format!("\u{feff}{}", client.text("main.c")), folder.read("main.c"));
    assert_eq!(modified(), saved);
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn an_unsaved_guard_waits_for_its_own_save() {
    let (folder, _) = project(MAIN, "opencl");
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &folder.read("main.c"));
    client.replace("main.c", "y[99]", "y[98]");
    let before = ["main.c", "main_kernel.c"].map(|name| folder.read(name));
    edit_and_save(&mut client, &folder, "helper.h", WIDER);
    assert_eq!(["main.c", "main_kernel.c"].map(|name| folder.read(name)), before);
    client.save("main.c");
    assert!(folder.read("main.c").contains("y[98]"));
    folder.run("kernlift sync --check .").expect(0);
}

#[test]
fn edits_by_hand_stay_whether_or_not_they_are_saved() {
    for is_saved in [true, false] {
        let (folder, _) = project(MAIN, "opencl");
        let mut client = Client::new(&folder, modern());
        client.open("main_kernel.c", &folder.read("main_kernel.c"));
        client.replace("main_kernel.c", "2 * x", "x + x");
        if is_saved {
            client.save("main_kernel.c");
        }
        let kernel = folder.read("main_kernel.c");
        edit_and_save(&mut client, &folder, "helper.h", ("SHIFT 1", "SHIFT 2"));
        assert_eq!(folder.read("main_kernel.c"), kernel);
        assert!(!is_saved || client.message().ends_with("edits by hand in main_kernel.c"));
    }
}

#[test]
fn a_helper_may_move_to_another_file() {
    let (folder, _) = project(MAIN, "opencl");
    let mut client = Client::new(&folder, modern());
    client.open("main.c", &folder.read("main.c"));
    client.save("main.c");
    edit_and_save(&mut client, &folder, "helper.h", ("SHIFT 1", "SHIFT 2"));
    edit_and_save(&mut client, &folder, "helper.c", ("twice", "other"));
    client.open("moved.c", &HELPER.replace("2 * x", "4321 * x"));
    client.save("moved.c");
    assert!(folder.read("main_kernel.c").contains("4321"));
}

#[test]
fn a_save_by_another_program_counts_unless_git_is_at_work() {
    let (folder, _) = project(MAIN, "opencl");
    let mut client = Client::new(&folder, modern());
    let kernel = folder.read("main_kernel.c");
    folder.write(".git/rebase-merge/head-name", "");
    folder.edit("helper.c", "2 * x", "4321 * x");
    report_change(&mut client, "helper.c");
    assert_eq!(client.request("shutdown", Value::Null), Ok(Value::Null));
    assert_eq!(folder.read("main_kernel.c"), kernel);

    fs::remove_dir_all(folder.path(".git/rebase-merge")).unwrap();
    let mut client = Client::new(&folder, modern());
    report_change(&mut client, "helper.c");
    assert_eq!(client.request("shutdown", Value::Null), Ok(Value::Null));
    assert!(folder.read("main_kernel.c").contains("4321"));
}

#[test]
fn a_save_in_a_large_project_reads_only_what_depends_on_it() {
    let (folder, _) = project(MAIN, "opencl");
    let plain = "void f(int *y) {\n for (int i = 0; i < 9; i++) y[i] = i;\n}\n";
    (0..1000).for_each(|at| folder.write(&format!("lib/{}/f{at}.c", at % 10), plain));
    folder.extract("lib/0/f0.c --lines 2 --target opencl");
    let mut client = Client::in_workspace(&folder, modern());
    edit_and_save(&mut client, &folder, "helper.h", ("SHIFT 1", "SHIFT 2"));
    let account = edit_and_save(&mut client, &folder, "helper.h", ("SHIFT 2", "SHIFT 3"));
    // The source, and its kernel from the save before.
    assert_eq!(account, "sources read: 2, checked: 1; regenerated: [main]");
}
