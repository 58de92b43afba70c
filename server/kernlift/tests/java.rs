//! Extracts the selections of the Java programs in `fixtures/java`, and of random ones, and compares
//! what they print with the originals. A JVM takes long to start, so that all run in one.
//!
//! A fixture's settings are those of a C fixture: `expect`, `names`, `verdict`, `tolerance`,
//! `fallbacks`, `min-launches`, `max-moved`, `intel` and `snapshot`. `KERNLIFT_JAVA_ONLY` picks fixtures by a
//! part of their names. `KERNLIFT_RANDOM_SEED` is the first seed, `KERNLIFT_RANDOM_JAVA` the number
//! of programs, and `KERNLIFT_RANDOM_OPENCL` the percentage of them that also run on OpenCL.
//! `KERNLIFT_JAVA_INTEL` runs them all on Intel's runtime too, and not a sample.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kernlift_testkit::{
    Build, Fixture, Outcome, Program, Run, Target, build_java, intel_vendors, jni_flags,
    joined_cuda, succeed,
};

const KERNLIFT: &str = env!("CARGO_BIN_EXE_kernlift");

fn fixtures() -> Result<Vec<Fixture>> {
    let (mut all, only) = (Vec::new(), env::var("KERNLIFT_JAVA_ONLY").unwrap_or_default());
    for entry in fs::read_dir(Fixture::root().join("java"))?
        .map_ok(|entry| entry.path())
        .sorted_by_key(|path| format!("{path:?}"))
    {
        let path = entry?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if path.is_file() && name.contains(&only) {
            all.push(Fixture::parse(&fs::read_to_string(&path)?)?.named(&name));
        }
    }
    Ok(all)
}

fn class(fixture: &Fixture) -> &str {
    fixture.name.trim_end_matches(".java")
}

fn write_all(fixtures: &[Fixture], folder: &Path) -> Result<()> {
    succeed(Command::new("cp").arg("-r").arg(Fixture::root().join("java/support/.")).arg(folder))?;
    Ok(fixtures
        .iter()
        .try_for_each(|fixture| fs::write(folder.join(&fixture.name), &fixture.text))?)
}

fn with_classes<'a>(program: &'a Program, fixtures: &[&Fixture]) -> Run<'a> {
    fixtures.iter().fold(program.run(), |run, fixture| run.arg(class(fixture)))
}

fn number(fixture: &Fixture, key: &str) -> Option<f64> {
    fixture.setting(key).map(|value| value.parse().expect("it is a number"))
}

/// Returns whether it is accepted.
fn extract(fixture: &Fixture, folder: &Path, target: Target) -> Result<bool> {
    fixture.check_verdicts(Path::new(KERNLIFT), folder)?;
    let refusal = fixture.extract(Path::new(KERNLIFT), folder, target)?;
    match (&refusal, fixture.setting("expect")) {
        (Some(refusal), Some("device")) => bail!("refused: {refusal}"),
        (None, Some("refuse")) => bail!("accepted a loop that must be refused"),
        (Some(refusal), _) => fixture.check_names(refusal)?,
        (None, _) => {}
    }
    Ok(refusal.is_none())
}

fn judge(fixture: &Fixture, actual: &Outcome, expected: &Outcome) -> Result<()> {
    let (actual, expected) = (actual.of_class(class(fixture)), expected.of_class(class(fixture)));
    ensure!(!expected.stdout.is_empty(), "the original prints nothing to compare");
    actual.matches(&expected, number(fixture, "tolerance").unwrap_or(0.0))?;
    ensure!(
        !actual.stderr.contains("runs on the CPU"),
        "a launcher does not know its own loop:\n{}",
        actual.stderr
    );
    ensure!(
        !actual.stderr.contains("clBuildProgram failed"),
        "a kernel does not compile:\n{}",
        actual.stderr
    );
    Ok(())
}

fn check_trace(fixture: &Fixture, outcome: &Outcome) -> Result<()> {
    let traced = outcome.of_class(class(fixture));
    let (count, most) = (
        |event| traced.traced(event).count() as f64,
        |key| number(fixture, key).unwrap_or(f64::MAX),
    );
    let done = traced.stderr.lines().filter(|line| line.ends_with(": done")).unique().count();
    let is_good = done >= fixture.selections.len()
        && count("launch") >= number(fixture, "min-launches").unwrap_or(1.0)
        && count("fallback") == number(fixture, "fallbacks").unwrap_or(0.0)
        && traced.bytes_moved() as f64 <= most("max-moved");
    ensure!(
        is_good,
        "the trace was\n{}",
        traced.stderr.lines().filter(|line| !line.contains(": copy ")).join("\n")
    );
    Ok(())
}

/// This runtime takes the JVM's signals unless it is told not to.
fn check_on_intel(program: &Program, original: &Program, accepted: &[&Fixture]) -> Result<()> {
    let is_all = env::var_os("KERNLIFT_JAVA_INTEL").is_some();
    let sample =
        accepted.iter().copied().filter(|fixture| is_all || fixture.setting("intel").is_some());
    let sample = sample.collect_vec();
    // The classes draw their numbers from one sequence.
    let expected = &with_classes(original, &sample).output()?;
    // The JVM would load the system's C++ library first, which is too old for this build.
    let library = intel_vendors().join("../../../lib/libstdc++.so.6");
    let run = with_classes(program, &sample).on_intel().env("LD_PRELOAD", library);
    let outcome = run.output().context("on Intel's runtime")?;
    sample.iter().try_for_each(|fixture| {
        let must_run = fixture.setting("expect") == Some("device");
        judge(fixture, &outcome, expected)
            .and_then(|()| if must_run { check_trace(fixture, &outcome) } else { Ok(()) })
            .with_context(|| format!("{}, on Intel's runtime", fixture.name))
    })
}

/// Extracts and runs them all. Gives those that are accepted, and the first run.
fn try_all<'f>(
    fixtures: &'f [Fixture],
    folder: &Path,
    target: Target,
) -> Result<(Vec<&'f Fixture>, Outcome)> {
    write_all(fixtures, folder)?;
    let original = build_java(folder, None)?;
    let (mut failures, mut accepted) = (Vec::new(), Vec::new());
    for fixture in fixtures {
        match extract(fixture, folder, target) {
            Ok(is_accepted) => accepted.extend(is_accepted.then_some(fixture)),
            Err(error) => failures.push(format!("{}: {error:#}", fixture.name)),
        }
    }
    let expected = with_classes(&original, &accepted).output().context("the originals")?;
    let program = build_java(folder, Some(target)).with_context(|| failures.join("\n"))?;
    let run = with_classes(&program, &accepted);
    let other = if target == Target::Cuda { run.clone().reversed() } else { run.clone().as_gpu() };
    let runs = [
        ("on the device", run.clone()),
        ("in another order or shape", other),
        ("with little memory", run.clone().env("KERNLIFT_MEMORY", "2000")),
        ("with no device", run.without_device()),
    ];
    let mut first = None;
    for (how, run) in runs {
        let outcome = run.output().context(how)?;
        ensure!(
            !outcome.stdout.to_lowercase().contains("warning"),
            "{how}, the JVM warns:\n{}",
            outcome.stdout
        );
        for fixture in &accepted {
            let must_run = first.is_none() && fixture.setting("expect") == Some("device");
            let judged = judge(fixture, &outcome, &expected)
                .and_then(|()| if must_run { check_trace(fixture, &outcome) } else { Ok(()) });
            failures
                .extend(judged.err().map(|error| format!("{}, {how}: {error:#}", fixture.name)));
        }
        first.get_or_insert(outcome);
        ensure!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.join("\n\n"));
    }
    if target == Target::OpenCl {
        check_on_intel(&program, &original, &accepted)?;
    }
    Ok((accepted, first.context("there are runs")?))
}

fn check_snapshots(fixtures: &[Fixture], folder: &Path, target: Target) -> Result<()> {
    for fixture in fixtures.iter().filter(|fixture| fixture.setting("snapshot") == Some("yes")) {
        let source = fs::read_to_string(folder.join(&fixture.name))?;
        let mut text = format!("==> {} <==\n{}\n", fixture.name, source.trim_start());
        let classes = source
            .split(|sign: char| !sign.is_alphanumeric())
            .filter(|word| word.ends_with("Kernel"));
        for (class, end) in classes.unique().cartesian_product(["java", "c", "cu"]) {
            let name = format!("{class}.{end}");
            text.extend(
                fs::read_to_string(folder.join(&name))
                    .map(|text| format!("==> {name} <==\n{text}\n")),
            );
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("java-{}-{}", class(fixture), target.name()), text);
        });
    }
    Ok(())
}

#[test]
fn fixtures_match_the_jvm_on_opencl() -> Result<()> {
    let (fixtures, folder) = (fixtures()?, tempfile::tempdir()?);
    try_all(&fixtures, folder.path(), Target::OpenCl)?;
    check_snapshots(&fixtures, folder.path(), Target::OpenCl)
}

#[test]
fn fixtures_match_the_jvm_on_cuda() -> Result<()> {
    let (fixtures, folder, joined) = (fixtures()?, tempfile::tempdir()?, tempfile::tempdir()?);
    try_all(&fixtures, folder.path(), Target::Cuda)?;
    fs::write(joined.path().join("all.cu"), joined_cuda(folder.path())?)?;
    Build::new(joined.path())
        .flags(jni_flags()?)
        .flags([format!("-I{}", folder.path().display())])
        .check_with_nvcc()?;
    check_snapshots(&fixtures, folder.path(), Target::Cuda)
}

#[test]
fn random_programs_match_the_jvm() -> Result<()> {
    const BATCH_SIZE: usize = 100;
    let setting =
        |name: &str, default: u64| env::var(name).map_or(Ok(default), |text| text.parse());
    let (first, share) =
        (setting("KERNLIFT_RANDOM_SEED", 0)?, setting("KERNLIFT_RANDOM_OPENCL", 10)?);
    let seeds = first..first + setting("KERNLIFT_RANDOM_JAVA", 20)?;
    for (target, share) in [(Target::Cuda, 100), (Target::OpenCl, share)] {
        let (mut count, mut accepted, mut ran) = (0, 0, 0);
        for batch in &seeds.clone().filter(|seed| seed * 37 % 100 < share).chunks(BATCH_SIZE) {
            let made = batch.map(kernlift_loopgen::java_fixture);
            let fixtures: Vec<_> = made
                .map(|(name, text)| anyhow::Ok(Fixture::parse(&text)?.named(&name)))
                .try_collect()?;
            let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
            let (passed, outcome) = match try_all(&fixtures, folder.path(), target) {
                Ok(tried) => tried,
                Err(error) => {
                    return Err(
                        error.context(format!("the programs are in {}", folder.keep().display()))
                    );
                }
            };
            ran += passed
                .iter()
                .filter(|fixture| outcome.of_class(class(fixture)).traced("done").count() > 0)
                .count();
            (count, accepted) = (count + fixtures.len(), accepted + passed.len());
        }
        println!(
            "{}: {count} programs, {accepted} accepted and right, {ran} of them on the device",
            target.name()
        );
        ensure!(count < 4 || 2 * ran >= count, "most did not run on {}", target.name());
    }
    Ok(())
}

#[test]
fn finding_a_row_takes_no_longer_among_many() -> Result<()> {
    let (folder, server) = (tempfile::tempdir()?, Fixture::root().join("../server"));
    let program = folder.path().join("rows");
    let mut gcc = Command::new("gcc");
    gcc.args(jni_flags()?).arg("-I").arg(server.join("runtime/include")).arg("-o").arg(&program);
    succeed(gcc.arg(server.join("testkit/native/java_rows.c")).args(["-lOpenCL", "-lm"]))?;
    let said = succeed(&mut Command::new(program))?.stdout;
    let (arrays, steps): (usize, usize) =
        said.split_whitespace().flat_map(str::parse).collect_tuple().context("no counts")?;
    ensure!(arrays == 100_001 && steps < 2 * arrays, "{steps} steps to find {arrays} arrays");
    Ok(())
}
