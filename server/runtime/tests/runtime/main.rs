//! Drives the C runtime through the hand-written launchers in `programs/`, on both back ends.

mod calls;
mod cuda;
mod data;
mod headers;
mod library;
mod tables;
mod verify;

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};

use kernlift_testkit::{Build, Outcome, Program, Target};
use tempfile::TempDir;

/// A folder with the runtime, `main.c`, and the given programs as each target's sources. Each
/// target has a subfolder, with a runtime of its own.
fn project(targets: &[Target], programs: &[&str]) -> TempDir {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources = package.join("tests/runtime/programs");
    let copy = |from: &Path, to: &Path| assert!(fs::copy(from, to).unwrap() > 0);
    let root = tempfile::tempdir().unwrap();
    for name in ["main.c", "cases.h"] {
        copy(&sources.join(name), &root.path().join(name));
    }
    for &target in targets {
        let folder = root.path().join(target.name());
        fs::create_dir_all(folder.join("kernlift_runtime")).unwrap();
        let header = kernlift_runtime::file(&format!("{}.h", target.name()));
        for file in [header, kernlift_runtime::file(kernlift_runtime::GUARD)] {
            fs::write(folder.join("kernlift_runtime").join(file.name), file.text).unwrap();
        }
        // Only sources have their launches rewritten, so the dialect is pasted into them.
        let dialect = fs::read_to_string(sources.join("dialect.h")).unwrap();
        let dialect = dialect.replace("\"cases.h\"", "\"../cases.h\"");
        for name in programs {
            let text = fs::read_to_string(sources.join(name).with_extension("c")).unwrap();
            let extension = if target == Target::Cuda { "cu" } else { "c" };
            let path = folder.join(name).with_extension(extension);
            fs::write(path, text.replace("#include \"dialect.h\"", &dialect)).unwrap();
        }
    }
    root
}

/// The dialect gives every array the same parameters, and a kernel may not need them all.
fn build(project: &TempDir) -> Build {
    Build::new(project.path()).flags(["-Wno-unused-parameter"])
}

const PROGRAMS: [&str; 7] = ["calls", "flawed", "indirect", "lengthy", "ranges", "rows", "tables"];

/// The program with all cases but those of verification, for each of `Target::ALL`. Tests that run
/// at the same time share it, and the last of them removes it.
fn programs() -> Arc<[Program; 2]> {
    static SHARED: Mutex<Weak<[Program; 2]>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let programs = shared.upgrade().unwrap_or_else(|| {
        let built = |target| build(&project(&[target], &PROGRAMS)).on_device(target).unwrap();
        Arc::new(Target::ALL.map(built))
    });
    *shared = Arc::downgrade(&programs);
    programs
}

/// Runs a case on each back end.
fn on_both(case: &str) -> [Outcome; 2] {
    programs().each_ref().map(|program| program.run().arg(case).output().unwrap())
}

/// A run kept the device's results `done` times, and fell back for reasons that contain these.
#[track_caller]
fn assert_calls(outcome: &Outcome, done: usize, reasons: &[&str]) {
    let fallbacks: Vec<_> = outcome.traced("fallback").collect();
    let as_expected = outcome.traced("done").count() == done
        && fallbacks.len() == reasons.len()
        && fallbacks.iter().zip(reasons).all(|(fallback, reason)| fallback.contains(reason));
    assert!(as_expected, "wanted {done} done and {reasons:?}, but got:\n{}", outcome.stderr);
}

/// Runs a case on each back end, with the results that [`assert_calls`] describes.
#[track_caller]
fn expect(case: &str, done: usize, reasons: &[&str]) {
    for outcome in on_both(case) {
        assert_calls(&outcome, done, reasons);
    }
}
