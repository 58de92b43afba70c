//! A user's project in a temporary folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub const KERNLIFT: &str = env!("CARGO_BIN_EXE_kernlift");

/// Has parallel loops on lines 4 and 10, and a dependent one on line 13.
pub const PROGRAM: &str = r#"#include <stdio.h>

static void scale(int n, float *y) {
    for (int i = 0; i < n; i++)
        y[i] = y[i] * 3;
}

int main(int argc, char **argv) {
    static float y[100];
    for (int i = 0; i < 100; i++)
        y[i] = i;
    scale(100, y);
    for (int i = 1; i < 100; i++)
        y[i] +=
            (int)y[i - 1];
    printf("%g\n", y[99]);
    return argc > 1 ? argv[1][1] - '0' : 0;
}
"#;
pub const OUTPUT: &str = "14850\n";

/// `kernlift` is the binary under test, and `nvcc` is the test kit's. Optimising the runtime would take
/// most of a test's time, so that is left to those that call `gcc`, and to the editors'. So would
/// compiling for every GPU, which is left to Make and `kernlift cc`.
const PRELUDE: &str = r#"
kernlift() { "$0" "$@"; }
nvcc() {
    for word; do shift; [ "$word" = -arch=all-major ] || set -- "$@" "$word"; done
    command "$NVCC" "$@"
}
cc() { command cc "$@" -O0; }
export NVCC_APPEND_FLAGS=-Xcompiler=-O0
"#;

pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Run {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    #[track_caller]
    pub fn expect(self, status: i32) -> Run {
        assert_eq!(self.status, status, "\n{}\n{}", self.out, self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::Builder::new().prefix("café ").tempdir().unwrap())
    }

    pub fn with_program() -> Folder {
        Folder::new().with("main.c", PROGRAM)
    }

    pub fn with(self, name: &str, bytes: impl AsRef<[u8]>) -> Folder {
        self.write(name, bytes);
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn edit(&self, name: &str, old: &str, new: &str) {
        assert!(self.read(name).contains(old));
        self.write(name, self.read(name).replacen(old, new, 1));
    }

    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = ignore::WalkBuilder::new(self.0.path()).standard_filters(false).build();
        let paths = walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
        let name = |path: &Path| path.strip_prefix(self.0.path()).unwrap().to_owned();
        paths.map(|path| (name(&path), fs::read(path).unwrap())).collect()
    }

    /// Runs a shell command in the folder.
    pub fn run(&self, command: &str) -> Run {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{PRELUDE}{command}"), KERNLIFT]).current_dir(self.0.path());
        shell.env("KERNLIFT_CACHE", env!("CARGO_TARGET_TMPDIR")).env("KERNLIFT_CHOICES", "off");
        let output = shell.env("NVCC", kernlift_testkit::nvcc().get_program()).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|b| String::from_utf8_lossy(&b).into());
        Run { status: output.status.code().unwrap(), out, err }
    }

    /// Extracts with these arguments, and returns the advised command.
    pub fn extract(&self, arguments: &str) -> String {
        let run = self.run(&format!("kernlift extract --format json {arguments}")).expect(0);
        run.json()["build"].as_str().unwrap().to_owned()
    }
}
