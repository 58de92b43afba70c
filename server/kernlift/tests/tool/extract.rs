//! `kernlift extract`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::folder::{Folder, OUTPUT, PROGRAM};

const SCALE: &str = "main.c --lines 4-5 --target opencl";

#[test]
fn the_advice_builds_a_program_that_uses_both_kernels() {
    let folder = Folder::with_program();
    folder.extract("main.c --lines 10 --target opencl");
    let report = folder.run("kernlift extract main.c --lines 4-6 --target opencl").expect(0).out;
    assert!(
        report.contains("changed main.c\n  created scale_kernel.h\n  created scale_kernel.c\n\n")
    );
    let commands: Vec<_> = report.lines().filter(|line| line.starts_with("  cc ")).collect();

    let run = "KERNLIFT_MODE=device KERNLIFT_TRACE=1 ./main";
    let device = folder.run(&format!("{} && {run}", commands[0])).expect(0);
    assert_eq!(device.out, OUTPUT);
    assert!(device.err.contains("scale") && device.err.contains("main"), "{}", device.err);
    let cpu = folder.run(&format!("{} && {run}", commands[1])).expect(0);
    assert_eq!((&*cpu.out, &*cpu.err), (OUTPUT, ""));
}

#[test]
fn a_block_is_reported_with_a_short_line_for_each_step() {
    // Loops of different lengths share no kernel.
    let steps: String =
        (0..9).map(|at| format!("for (int i = 0; i < n + {at}; i++) u[i] += v[i];\n")).collect();
    let source = format!(
        "void f(int n, int *u, int *v) {{\nfor (int t = 0; t < 9; t++) {{\n{steps}v[t] = u[t + 1]; }}\n}}\n"
    );
    let folder = Folder::new().with("f.c", source);
    let report = folder.run("kernlift extract f.c --lines 2-12 --target cuda").expect(0).out;
    let lines: Vec<_> = report.lines().collect();
    assert!(lines[0].ends_with("for line 3, line 4, line 5, line 6 and 5 more loops"), "{report}");
    assert_eq!(lines[9], "  line 11: a thread for each i; checked at run time");
}

#[test]
fn the_advice_for_cuda_keeps_awkward_names_and_macros() {
    let folder = Folder::new().with("$a b.c", PROGRAM.replace(r#""%g\n""#, "FORMAT"));
    let flags = r#"-std=c99 -iquote 'c, $d' '-DFORMAT="$HOME, `id` \"%g\"\n"'"#;
    let build = folder.extract(&format!("'$a b.c' --lines 4 --target cuda -- {flags}"));
    assert!(build.starts_with("nvcc --fmad=false "));
    assert_eq!(
        folder.run(&format!("{build} && './_a b'")).expect(0).out,
        "$HOME, `id` \"14850\"\n"
    );
}

#[test]
fn json_lists_exactly_the_files_that_changed() {
    let folder = Folder::new().with("src/a b.c", PROGRAM);
    let run = folder.run("kernlift extract 'src/a b.c' --lines 4 --target cuda --format json");
    let mut listed: Vec<std::path::PathBuf> =
        serde_json::from_value(run.expect(0).json()["files"].clone()).unwrap();
    listed.sort();
    assert_eq!(listed, folder.files().into_keys().collect::<Vec<_>>());
}

#[test]
fn a_diff_changes_nothing_and_applies_as_a_patch() {
    let (shown, done) = (Folder::with_program(), Folder::with_program());
    shown.run(&format!("kernlift extract {SCALE} --diff > change.patch")).expect(0);
    assert_eq!((shown.files().len(), shown.read("main.c")), (2, PROGRAM.to_owned()));
    shown.run("git apply -p0 change.patch && rm change.patch").expect(0);
    done.extract(SCALE);
    assert!(shown.files() == done.files());
}

#[test]
fn a_refusal_gives_its_reason_first_and_changes_nothing() {
    let folder = Folder::with_program();
    let run = folder.run("kernlift extract main.c --lines 13-15 --target cuda").expect(1);
    let (first, excerpts) = run.err.split_once('\n').unwrap();
    assert!(first.starts_with("main.c:1") && first.contains("y[i - 1]"), "{first}");
    assert!(excerpts.contains("14 |") && excerpts.contains("15 |"), "{excerpts}");

    let run = folder.run("kernlift extract main.c --lines 16 --target cuda").expect(1);
    assert_eq!(run.err, "main.c:16: no loop begins in the selected lines\n");
    let run = folder.run("kernlift extract main.c --lines 10-14 --target cuda").expect(1);
    assert!(run.err.starts_with("main.c:10: the selection holds parts of several statements"));
    assert_eq!((folder.files().len(), folder.read("main.c")), (1, PROGRAM.to_owned()));
}

#[test]
fn bad_usage_and_unreadable_files_exit_with_2() {
    let wide: Vec<u8> =
        format!("\u{feff}{PROGRAM}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let folder = Folder::with_program().with("wide.c", wide);
    for (arguments, message) in [
        ("main.c --lines 5-4", "range such as"),
        ("main.c --lines 0", "range such as"),
        ("main.c --lines 99", "main.c has no line 99"),
        ("missing.c --lines 4", "cannot read missing.c"),
        ("wide.c --lines 4", "UTF-16"),
    ] {
        let run = folder.run(&format!("kernlift extract {arguments} --target cuda")).expect(2);
        assert!(run.err.contains(message), "{}", run.err);
    }
}

#[test]
fn latin_1_bytes_survive_an_extraction_and_a_refusal() {
    let latin = |text: &str| -> Vec<u8> {
        text.replace("];\n", "]; /* é */\n")
            .replace("3;", "3; /* ß */")
            .chars()
            .map(|c| c as u8)
            .collect()
    };
    let (clean, folder) = (Folder::with_program(), Folder::new().with("main.c", latin(PROGRAM)));
    let run = folder.run("kernlift extract main.c --lines 13 --target cuda").expect(1);
    assert!(run.err.contains("y[i - 1]; /* ? */"), "{}", run.err);
    clean.extract(SCALE);
    folder.extract(SCALE);
    assert_eq!(fs::read(folder.path("main.c")).unwrap(), latin(&clean.read("main.c")));
}

#[test]
fn a_link_stays_a_link_and_permissions_survive() {
    let folder = Folder::new().with("real/source.c", PROGRAM);
    let mode = |name| fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777;
    let usual = mode("real/source.c");
    fs::set_permissions(folder.path("real/source.c"), fs::Permissions::from_mode(0o751)).unwrap();
    symlink("real/source.c", folder.path("main.c")).unwrap();
    let build = folder.extract(SCALE);
    assert!(folder.path("main.c").is_symlink());
    assert!(folder.read("real/source.c").contains("scale_on_device"));
    assert_eq!((mode("real/source.c"), mode("scale_kernel.c")), (0o751, usual));
    assert_eq!(folder.run(&format!("{build} && ./main")).expect(0).out, OUTPUT);
}

#[test]
fn a_read_only_source_leaves_the_folder_as_it_was() {
    let folder = Folder::with_program();
    let run = folder.run(&format!("chmod 444 main.c && kernlift extract {SCALE}")).expect(2);
    assert!(run.err.contains("cannot change"), "{}", run.err);
    assert_eq!(folder.run("ls -A").out, "main.c\n");
}
