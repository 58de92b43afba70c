//! The generator's claims, checked by a C compiler.

use std::fs;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use kernlift_loopgen::{Case, Transcript, Truth, batch_main, run_batch};

/// Builds `main` with warnings and sanitizers as errors.
fn build(folder: &Path, main: &str) {
    fs::write(folder.join("main.c"), main).unwrap();
    let mut compile = Command::new("gcc");
    compile.args(["-Wall", "-Wextra", "-Werror", "-Wno-unknown-pragmas"]);
    compile.args(["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]);
    let output = compile.args(["main.c", "-o", "program"]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn run(folder: &Path, argument: String) -> std::io::Result<Transcript> {
    let mut program = Command::new(folder.join("program"));
    let output = program.arg(argument).env("ASAN_OPTIONS", "detect_leaks=0").output()?;
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Ok(Transcript { stdout, stderr, status: Some(output.status.code().unwrap_or(-1).into()) })
}

fn transcripts(cases: &[Case]) -> Vec<Transcript> {
    let folder = tempfile::tempdir().unwrap();
    for case in cases {
        fs::write(folder.path().join(case.file_name()), &case.source).unwrap();
    }
    build(folder.path(), &batch_main(&cases.iter().collect_vec()));
    run_batch(cases.len(), |argument| run(folder.path(), argument)).unwrap()
}

#[test]
fn compiled_loops_print_what_the_interpreter_expects() {
    let cases = (0..200).map(Case::new).collect_vec();
    for (case, transcript) in cases.iter().zip(transcripts(&cases)) {
        assert_eq!(Some(transcript), case.expected);
    }
}

#[test]
fn blocks_stay_within_their_arrays_and_some_end_the_program() {
    let cases = (0..80).map(Case::block).collect_vec();
    let all = transcripts(&cases);
    for (case, transcript) in cases.iter().zip(&all) {
        assert!(case.has_reported(transcript), "{}: {}", case.name, transcript.stderr);
    }
    let ended = all.iter().filter(|transcript| transcript.status.is_some()).count();
    assert!((1..cases.len() / 3).contains(&ended), "{ended} have ended the program");
}

#[test]
fn a_fixture_stands_alone() {
    let (folder, case) = (tempfile::tempdir().unwrap(), Case::new(7));
    build(folder.path(), &case.fixture());
    let expected = case.expected.map(|expected| Transcript { status: Some(0), ..expected });
    assert_eq!(run(folder.path(), String::new()).ok(), expected);
}

#[test]
fn a_seed_decides_the_loop_and_its_kind() {
    for seed in 0..40 {
        let case = Case::new(seed);
        assert_eq!(case, Case::new(seed));
        assert_eq!(case.truth == Truth::Independent, seed % 2 == 0);
        assert!(case.source.lines().nth(case.lines()[0] - 1).unwrap().starts_with("    for ("));
    }
}
