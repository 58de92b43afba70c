//! `kernlift sync`.

use crate::folder::{Folder, PROGRAM};

fn extracted() -> (Folder, String) {
    let folder = Folder::with_program();
    let build = folder.extract("main.c --lines 4 --target opencl");
    (folder, build)
}

/// A check, then a sync, both of which fail and change nothing. Returns what the second said.
fn refusal(folder: &Folder) -> String {
    let before = folder.files();
    folder.run("kernlift sync --check .").expect(1);
    let said = folder.run("kernlift sync .").expect(1).err;
    assert!(folder.files() == before);
    said
}

#[test]
fn a_real_edit_is_stale_until_it_is_synced_and_reformatting_is_not() {
    let (folder, build) = extracted();
    folder.edit("main.c", "y[i] = y[i] * 3;", "y[i]=y[ i ]\n\t* 3; // Triple.");
    folder.edit("main.c", "static void", "\n\nint unrelated;\nstatic void");
    folder.run("kernlift sync --check .").expect(0);

    folder.edit("main.c", "* 3;", "* by;");
    folder.edit("main.c", "float *y) {", "float *y) {\n    float by = n / 25;");
    let before = folder.files();
    let said = folder.run("kernlift sync --check main.c").expect(1).err;
    assert!(said.starts_with("main.c:9: the kernel scale is stale"), "{said}");
    assert!(folder.files() == before);

    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    let run = folder.run(&format!("{build} && KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main"));
    assert_eq!(run.out, "19800\n", "{}", run.err);
    assert!(run.err.contains("launch"), "{}", run.err);
}

#[test]
fn a_header_and_the_code_after_the_loop_count() {
    let source = "#include \"k.h\"\nint f(int *v) {\n    int i, t = 0;\n    \
                  for (i = 0; i < 9; i++) { t = twice(i); v[i] = t; }\n    return 0;\n}\n";
    let header = "static int twice(int x) { return 2 * x; }\n";
    let folder = Folder::new().with("f.c", source).with("k.h", header);
    folder.extract("f.c --lines 4 --target cuda");
    for (file, old, new) in [("k.h", "2 * x", "3 * x"), ("f.c", "return 0", "return t")] {
        folder.edit(file, old, new);
        folder.run("kernlift sync --check f.c").expect(1);
        folder.run("kernlift sync f.c && kernlift sync --check f.c").expect(0);
    }
}

#[test]
fn edits_by_hand_are_kept_without_force() {
    let (folder, _) = extracted();
    folder.write("scale_kernel.c", folder.read("scale_kernel.c") + "/* Tuned. */\n");
    folder.run("kernlift sync .").expect(0);
    folder.run("kernlift sync --target cuda .").expect(1);
    folder.edit("main.c", "* 3", "* 4");
    assert!(refusal(&folder).contains("by hand in scale_kernel.c; --force"));
    assert!(folder.read("scale_kernel.c").contains("Tuned"));
    folder.run("kernlift sync --force .").expect(0);
    assert!(!folder.read("scale_kernel.c").contains("Tuned"));
}

#[test]
fn what_cannot_be_regenerated_is_reported_with_its_reason() {
    for (file, old, new, reason) in [
        ("main.c", "y[i] * 3", "y[i + 1] * 3", "y[i + 1]"),
        ("scale_kernel.c", "format 2", "format 99", "a later release"),
    ] {
        let (folder, _) = extracted();
        folder.edit(file, old, new);
        assert!(refusal(&folder).contains(reason), "{reason}");
        folder.run("kernlift sync --force .").expect(1);
    }
}

#[test]
fn files_that_nothing_uses_are_reported() {
    let (folder, _) = extracted();
    assert_eq!(folder.run("kernlift sync .").expect(0).err, "");
    folder.write("main.c", PROGRAM);
    let said = folder.run("kernlift sync .").expect(0).err;
    assert!(said.contains("scale_kernel.h: this generated file is an orphan"), "{said}");
    let said = folder.run("rm scale_kernel.* && kernlift sync .").expect(0).err;
    assert!(said.contains("opencl.h: this generated file is an orphan"), "{said}");
}

#[test]
fn a_formatter_makes_no_edit_and_no_second_runtime() {
    let kernel =
        "kernel void add(int n, global int *y) { int i = get_global_id(0); if (i < n) y[i] += 1; }";
    let narrow = "{BasedOnStyle: GNU, ColumnLimit: 50}";
    for (style, target, header) in [("LLVM", "opencl", "*"), (narrow, "cuda", "guard.h")] {
        let folder = Folder::with_program().with("add.cl", kernel);
        folder.extract(&format!("main.c --lines 4 --target {target}"));
        folder.run("kernlift call add.cl --into main.c").expect(0);
        folder
            .run(&format!("clang-format -i --style='{style}' *.c* *.h kernlift_runtime/{header}"))
            .expect(0);
        let (formatted, said) = (folder.files(), folder.run("kernlift sync .").expect(0));
        assert!(folder.files() == formatted, "{said:?}");
        folder.edit("main.c", "* 3", "* 4");
        folder.edit("add.cl", "+= 1", "+= 2");
        assert!(folder.run("kernlift sync .").expect(0).out.contains("2 regenerated"));
        assert!(folder.files().keys().eq(formatted.keys()));
    }
}

#[test]
fn what_another_release_would_generate_is_not_stale() {
    let (folder, _) = extracted();
    let kernel = folder.read("scale_kernel.c");
    let other = kernlift_generate::with_replaced(&kernel, "KERNLIFT_RUN", "KERNLIFT_GO");
    assert!(other != kernel && !kernlift_generate::Stamp::read(&other).unwrap().is_edited);
    folder.write("scale_kernel.c", other);
    folder.edit("kernlift_runtime/opencl.h", "KERNLIFT_RUN", "KERNLIFT_GO");
    folder.edit("main.c", "printf(", "puts(\"\"), printf(");
    let before = folder.files();
    assert!(folder.run("kernlift sync .").expect(0).out.contains("1 up to date"));
    assert!(folder.files() == before);
}

#[test]
fn a_switch_gives_what_an_extraction_would() {
    let (folder, _) = extracted();
    folder.run("kernlift sync --target cuda .").expect(0);
    let expected = Folder::with_program();
    expected.extract("main.c --lines 4 --target cuda");
    assert!(folder.files() == expected.files(), "{:?}", folder.files().keys());
}

#[test]
fn a_file_that_cannot_be_read_is_an_error() {
    let run = Folder::new().with("main.c", PROGRAM).run("kernlift sync main.c gone.c").expect(2);
    assert!(run.err.contains("cannot read gone.c"));
}

#[test]
fn a_licence_above_the_stamp_is_checked_and_kept() {
    const LICENCE: &str = "// Copyright.\n/* SPDX-License-Identifier: MIT */\n\n";
    let (folder, build) = extracted();
    let files = ["scale_kernel.h", "scale_kernel.c", "kernlift_runtime/guard.h"];
    for file in files {
        folder.write(file, LICENCE.to_owned() + &folder.read(file));
    }
    let count = folder.files().len();
    assert!(folder.run("kernlift sync --check .").expect(0).out.contains("1 up to date"));
    folder.edit("main.c", "* 3", "* 4");
    folder.run("kernlift sync --check .").expect(1);
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    assert!(files.iter().all(|file| folder.read(file).starts_with(LICENCE)));
    assert_eq!(folder.files().len(), count);
    assert_eq!(folder.run(&format!("{build} && KERNLIFT_MODE=device ./main")).out, "19800\n");
    assert!(folder.run("kernlift sync --target cuda .").expect(1).err.contains("by hand"));
}

#[test]
fn a_kernel_that_can_run_unchecked_fails_the_check() {
    for (file, old, new, cause) in [
        ("main.c", "if (!scale", "if (n < 10 || !scale", "its guard must read"),
        ("scale_kernel.h", "Generated by kernlift", "Mine", "kernlift's stamp"),
    ] {
        let (folder, _) = extracted();
        folder.edit(file, old, new);
        assert!(refusal(&folder).contains(cause), "{cause}");
    }
    let (folder, _) = extracted();
    folder.write("main.c", format!("#if 0\n{}#endif\n", folder.read("main.c")));
    assert!(folder.run("kernlift sync --check .").expect(0).err.contains("switched off"));
}

#[test]
fn deleted_files_come_back_by_the_advice() {
    let (folder, _) = extracted();
    let before = folder.files();
    for (lost, advice, flags) in [
        ("kernlift_runtime", "guard.h is missing; run `kernlift sync`", ""),
        ("scale_kernel.c", "run `kernlift sync --target", "--target opencl"),
    ] {
        let said = folder.run(&format!("rm -r {lost} && kernlift sync --check .")).expect(1).err;
        assert!(said.contains(advice), "{said}");
        folder.run(&format!("kernlift sync {flags} .")).expect(0);
        assert!(folder.files() == before);
    }
}

#[test]
fn comments_among_the_arguments_outlast_new_ones() {
    let (folder, build) = extracted();
    folder.edit("main.c", "on_device(n,", "on_device(n, /* count */ // data\n");
    folder.edit("main.c", "* 3;", "* by;");
    folder.edit("main.c", "float *y) {", "float *y) {\n    float by = n / 25;");
    folder.run("kernlift sync . && kernlift sync --check .").expect(0);
    assert!(folder.read("main.c").contains("/* count */ // data\n"));
    assert_eq!(folder.run(&format!("{build} && KERNLIFT_MODE=device ./main")).out, "19800\n");
}
