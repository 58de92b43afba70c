//! Unit tests of the library's parts. They are C, in one program that needs no device.

use std::path::Path;
use std::process::Command;

use kernlift_testkit::succeed;

#[test]
fn each_part_works_alone() {
    let (here, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
    let program = scratch.path().join("parts");
    let mut gcc = Command::new("gcc");
    gcc.args(["-std=c99", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"]);
    gcc.args(["-fno-sanitize-recover=all", "-o"]).arg(&program);
    succeed(gcc.arg(here.join("tests/parts/parts.c")).args(["-lOpenCL", "-lm", "-pthread"]))
        .unwrap();
    let mut run = Command::new(program);
    run.env("ASAN_OPTIONS", "detect_leaks=0").env("KERNLIFT_CHOICES", scratch.path().join("a/b"));
    let outcome = succeed(run.env_remove("KERNLIFT_MODE").env_remove("KERNLIFT_TRACE")).unwrap();
    assert!(outcome.stdout.lines().count() > 1, "no test has run");
}
