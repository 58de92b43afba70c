//! Random loops with a known result and known dependences, extracted and run on the test devices.
//!
//! `KERNLIFT_RANDOM_SEED` is the first seed, `KERNLIFT_RANDOM_COUNT` the number of loops,
//! `KERNLIFT_RANDOM_BLOCKS` that of blocks, `KERNLIFT_RANDOM_BRANCHING` that of loops for a CPU's vectors,
//! `KERNLIFT_RANDOM_TYPED` that of loops over the rarer types, `KERNLIFT_RANDOM_PASSES` that of scans, searches and scratch memory,
//! and `KERNLIFT_RANDOM_OPENCL` the percentage of them that also run on OpenCL. `--nocapture` shows how
//! many were accepted. Some have their arrays distributed.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kernlift_loopgen::{Case, Transcript, Truth, batch_main, run_batch};
use kernlift_testkit::{Build, Outcome, Program, Run, Target, execute, succeed};

/// Compiling the runtime takes far longer than compiling a kernel, so loops share a program.
const BATCH_SIZE: usize = 75;

type Make = fn(u64) -> Case;

#[derive(Clone, Debug, PartialEq)]
enum Fate {
    Refused(String),
    FellBack(String),
    RanOnDevice,
    Failed(String),
}

struct Trial {
    seed: u64,
    truth: Truth,
    target: Target,
    fate: Fate,
}

/// Cases that are gathered in one folder and run as one program.
struct Batch<'a> {
    folder: &'a Path,
    target: Target,
    /// The cases that have been neither refused nor found wrong.
    live: Vec<&'a Case>,
    fates: BTreeMap<u64, Fate>,
    /// What each case does: by the interpreter, or else by its first run.
    expected: BTreeMap<u64, Transcript>,
}

/// Returns the reason for a refusal.
fn extract(case: &Case, folder: &Path, target: Target) -> Result<Option<String>> {
    let kernlift = |command: &str| {
        let mut kernlift = Command::new(env!("CARGO_BIN_EXE_kernlift"));
        kernlift.current_dir(folder).args([command, &case.file_name()]);
        kernlift
    };
    fs::write(folder.join(case.file_name()), &case.source)?;
    if case.truth == Truth::Dependent {
        let scan = succeed(kernlift("scan").args(["--format", "json"]))?;
        let loops: Vec<serde_json::Value> = serde_json::from_str(&scan.stdout)?;
        let selected = loops.iter().find(|found| found["line"] == case.lines()[0]);
        let verdict = &selected.context("scan does not list the loop")?["verdict"];
        ensure!(verdict != "parallel", "a loop with a dependence is called parallel");
    }
    let mut extract = kernlift("extract");
    extract.args(["--lines", &case.lines().iter().join("-"), "--target", target.name()]);
    let Outcome { code, stderr, .. } = execute(&mut extract)?;
    let reason = stderr.lines().next().and_then(|line| line.split_once(": "));
    match (code, reason) {
        (Some(0), _) => Ok(None),
        (Some(1), Some((_place, reason))) => Ok(Some(reason.to_owned())),
        _ => bail!("extract failed:\n{stderr}"),
    }
}

impl Batch<'_> {
    /// Extracts a case as a project of its own, which is quicker too, and takes over its files.
    fn extract(&self, case: &Case) -> Result<Option<String>> {
        let project = tempfile::tempdir()?;
        let refusal = extract(case, project.path(), self.target)?;
        for entry in fs::read_dir(project.path())? {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            if !self.folder.join(&name).exists() {
                fs::rename(path, self.folder.join(name))?;
            }
        }
        Ok(refusal)
    }

    /// Builds the live cases with their kernels in few files, less those that do not compile.
    fn build(&mut self) -> Result<Program> {
        let extension = if self.target == Target::Cuda { "cu" } else { "c" };
        loop {
            let sources = tempfile::tempdir()?;
            let mut files = BTreeMap::<_, String>::new();
            for case in &self.live {
                let name = format!("{}_kernel.{extension}", case.name);
                let text = fs::read_to_string(self.folder.join(&name))?;
                // In C, no namespace keeps the types and helpers of two such cases apart.
                let is_apart = self.target == Target::OpenCl && case.expected.is_none();
                let file = files.entry(if is_apart { &*case.name } else { "kernels" });
                *file.or_default() += &format!("#line 1 {name:?}\n{text}");
            }
            for (stem, text) in files {
                fs::write(sources.path().join(format!("{stem}_all.{extension}")), text)?;
            }
            fs::write(sources.path().join("main.c"), batch_main(&self.live))?;
            let build = Build::new(sources.path()).flags([format!("-I{}", self.folder.display())]);
            // The cases are fresh, and a program would doubt sources that one file includes.
            let build = build.flags(["-DKERNLIFT_SYNCED"]);
            // gcc finds more to warn about when it optimises, but that is slow for C++.
            let build = build.flags((self.target == Target::OpenCl).then_some("-O1"));
            // A branching loop has idle parameters and tests, which compilers warn of.
            let is_branching = |case: &&Case| case.expected.is_none() && case.truth != Truth::Block;
            let build = build.flags(self.live.iter().any(is_branching).then_some("-w"));
            let error = match build.on_device(self.target) {
                Ok(program) => return Ok(program),
                Err(error) => error,
            };

            let (message, before) = (error.to_string(), self.live.len());
            self.live.retain(|case| {
                let files = [case.file_name(), format!("{}_kernel", case.name)];
                let errors = message.lines().filter(|line| line.contains("error: "));
                let messages =
                    errors.filter(|line| files.iter().any(|file| line.contains(file))).join("\n");
                if !messages.is_empty() {
                    self.fates
                        .insert(case.seed, Fate::Failed(format!("does not compile:\n{messages}")));
                }
                messages.is_empty()
            });
            if self.live.len() == before {
                return Err(error);
            }
        }
    }

    fn run(&mut self, how: &str, run: &Run) -> Result<()> {
        let transcripts = run_batch(self.live.len(), |argument| {
            let Outcome { code, stdout, stderr } = run.clone().arg(argument).outcome()?;
            anyhow::Ok(Transcript { stdout, stderr, status: code.or(Some(-1)) })
        })?;
        for (case, mut actual) in self.live.iter().zip(transcripts) {
            // oclgrind counts its compiler's warnings aloud.
            let (trace, own): (Vec<_>, Vec<_>) =
                actual.stderr.split_inclusive('\n').partition(|line| {
                    line.starts_with("kernlift: ") || line.ends_with(" generated.\n")
                });
            let trace = trace.concat();
            actual.stderr = own.concat();
            let first = case.expected.as_ref().unwrap_or(&actual);
            let expected = self.expected.entry(case.seed).or_insert(first.clone());
            let fate = judge(case, &actual, expected, trace)
                .unwrap_or_else(|error| Fate::Failed(format!("{how}: {error}")));
            if !matches!(self.fates.get(&case.seed), Some(Fate::Failed(_))) {
                self.fates.insert(case.seed, fate);
            }
        }
        Ok(())
    }
}

/// The last few lines of a text.
fn tail(text: &str) -> String {
    text.lines().tail(30).join("\n")
}

fn judge(case: &Case, actual: &Transcript, expected: &Transcript, trace: String) -> Result<Fate> {
    let report = actual.stderr.lines().skip_while(|line| !line.contains("Sanitizer"));
    let crash = report.take(12).join("\n");
    ensure!(case.has_reported(actual), "the program stopped:\n{crash}\n{}", tail(&trace));
    let streams = [(&actual.stderr, &expected.stderr), (&actual.stdout, &expected.stdout)];
    for (actual, expected) in streams {
        let mut pairs = actual.lines().zip_longest(expected.lines()).map(|pair| pair.or("", ""));
        if let Some((actual, expected)) = pairs.find(|(actual, expected)| actual != expected) {
            bail!("wrong result\n  expected: {expected}\n    actual: {actual}\n{}", tail(&trace));
        }
    }
    ensure!(actual == expected, "exit status {:?}, not {:?}", actual.status, expected.status);

    let whole = format!("kernlift: {}:", case.name);
    let traced = Outcome { code: None, stdout: String::new(), stderr: trace };
    if traced.traced("done").count() > 0 && traced.traced("launch").count() > 0 {
        // Inner loops and waves are another matter.
        let is_one_launch = traced.stderr.matches(&format!("{whole} launch")).count() == 1
            && traced.stderr.contains(&format!("{whole} done"));
        ensure!(
            case.truth != Truth::Dependent || !is_one_launch,
            "a loop with a dependence ran in one launch"
        );
        return Ok(Fate::RanOnDevice);
    }
    Ok(Fate::FellBack(
        traced.traced("fallback").next().unwrap_or("nothing was launched").to_owned(),
    ))
}

fn try_cases(cases: &[&Case], target: Target) -> Result<Vec<Trial>> {
    let folder = tempfile::tempdir()?;
    let (live, fates, expected) = Default::default();
    let mut batch = Batch { folder: folder.path(), target, live, fates, expected };
    for case in cases {
        match batch.extract(case) {
            Ok(None) => batch.live.push(case),
            Ok(Some(reason)) => _ = batch.fates.insert(case.seed, Fate::Refused(reason)),
            Err(error) => _ = batch.fates.insert(case.seed, Fate::Failed(format!("{error:#}"))),
        }
    }
    if !batch.live.is_empty() {
        let program = batch.build()?;
        batch.run("as the original loop", &program.run().env("KERNLIFT_MODE", "cpu"))?;
        // PoCL takes seconds to compile the kernels of a block.
        let is_simulated = target == Target::OpenCl && cases[0].truth == Truth::Block;
        let run =
            if is_simulated { program.run().under_oclgrind().as_cpu() } else { program.run() };
        batch.run("with little memory", &run.clone().env("KERNLIFT_MEMORY", "400"))?;
        batch.run("forwards", &run)?;
        if target == Target::Cuda {
            batch.run("in reverse", &run.reversed().on_devices(3))?;
        } else {
            batch.run("as a GPU", &run.as_gpu())?;
        }
    }
    let trial = |case: &&Case| {
        let fate = batch.fates[&case.seed].clone();
        Trial { seed: case.seed, truth: case.truth, target, fate }
    };
    Ok(cases.iter().map(trial).collect())
}

fn try_seeds(seeds: &[u64], make: Make, opencl_percent: u64) -> Result<Vec<Trial>> {
    // Neighbouring seeds go together, as one has a dependence and the other has none.
    let on_opencl = seeds.iter().copied().filter(|seed| seed / 2 * 37 % 100 < opencl_percent);
    let on_opencl = on_opencl.collect_vec();
    let batches = Mutex::new(itertools::chain(
        on_opencl.chunks(BATCH_SIZE).map(|seeds| (seeds, Target::OpenCl)),
        seeds.chunks(BATCH_SIZE).map(|seeds| (seeds, Target::Cuda)),
    ));
    let work = || -> Result<Vec<Trial>> {
        let jobs = std::iter::from_fn(|| batches.lock().unwrap().next());
        let trials = jobs.map(|(seeds, target)| {
            let cases = seeds.iter().map(|&seed| make(seed)).collect_vec();
            try_cases(&cases.iter().collect_vec(), target)
        });
        trials.flatten_ok().collect()
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let workers = (0..cores).map(|_| scope.spawn(work)).collect_vec();
        workers.into_iter().map(|worker| worker.join().unwrap()).flatten_ok().collect()
    })
}

/// A reason without its numbers and subscripts, so that like ones are counted together.
fn kind_of(reason: &str) -> String {
    let mut depth = 0;
    let outside_brackets = reason.chars().filter(|&letter| {
        depth += i32::from(letter == '[') - i32::from(letter == ']');
        depth == 0 && letter != ']'
    });
    let kept = outside_brackets.filter(|letter| !letter.is_ascii_digit() && *letter != '_');
    kept.collect::<String>().replace("job->", "")
}

fn print_commonest<'a>(title: &str, reasons: impl Iterator<Item = (&'a String, u64)>) {
    let groups = reasons.map(|(reason, seed)| (kind_of(reason), seed)).into_group_map();
    let ranked = groups.iter().sorted_by_key(|(kind, seeds)| (usize::MAX - seeds.len(), *kind));
    for (kind, seeds) in ranked.take(8) {
        println!("  {title} {} times, as with seed {}: {kind}", seeds.len(), seeds[0]);
    }
}

fn print_summary(trials: &[Trial]) {
    let truths = trials.iter().map(|trial| trial.truth).sorted().dedup().collect_vec();
    for (target, truth) in itertools::iproduct!(Target::ALL, truths) {
        let group = || trials.iter().filter(|trial| trial.target == target && trial.truth == truth);
        let count = |wanted: fn(&Fate) -> bool| group().filter(|trial| wanted(&trial.fate)).count();
        println!(
            "{}, {truth:?}: {} loops, {} accepted and right, {} of them on the device",
            target.name(),
            group().count(),
            count(|fate| matches!(fate, Fate::FellBack(_) | Fate::RanOnDevice)),
            count(|fate| *fate == Fate::RanOnDevice),
        );
        if matches!(truth, Truth::Independent | Truth::Block) {
            print_commonest(
                "refused",
                group().filter_map(|trial| match &trial.fate {
                    Fate::Refused(reason) => Some((reason, trial.seed)),
                    _ => None,
                }),
            );
            print_commonest(
                "fell back",
                group().filter_map(|trial| match &trial.fate {
                    Fate::FellBack(reason) => Some((reason, trial.seed)),
                    _ => None,
                }),
            );
        }
    }
}

/// Writes the loop of each failed trial as a fixture, and describes the failures.
fn save_failures(trials: &[Trial], make: Make) -> Result<Vec<String>> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("random");
    fs::create_dir_all(&folder)?;
    let mut failures = Vec::new();
    for Trial { seed, target, fate, .. } in trials {
        if let Fate::Failed(why) = fate {
            let case = make(*seed);
            let path = folder.join(case.file_name());
            fs::write(&path, case.fixture())?;
            failures.push(format!("seed {seed} on {} ({}): {why}", target.name(), path.display()));
        }
    }
    Ok(failures)
}

fn setting(name: &str, default: u64) -> Result<u64> {
    let parsed = env::var(name).map_or(Ok(default), |text| text.parse());
    parsed.with_context(|| format!("{name} must be a whole number"))
}

#[test]
fn accepted_loops_match_the_original() -> Result<()> {
    let make = |seed| if seed % 8 == 6 { Case::new(seed).distributed() } else { Case::new(seed) };
    check(make, setting("KERNLIFT_RANDOM_COUNT", 75)?, 10, Truth::Independent)
}

#[test]
fn scans_searches_and_scratch_match_the_original() -> Result<()> {
    check(Case::passes, setting("KERNLIFT_RANDOM_PASSES", 16)?, 10, Truth::Block)
}

#[test]
fn accepted_blocks_match_the_original() -> Result<()> {
    check(Case::block, setting("KERNLIFT_RANDOM_BLOCKS", 15)?, 10, Truth::Block)
}

#[test]
fn branching_loops_match_the_original_in_vectors() -> Result<()> {
    let count = setting("KERNLIFT_RANDOM_BRANCHING", 8)?;
    check(Case::branching, count, 100, Truth::Independent)
}

#[test]
fn loops_over_rare_types_match_the_original() -> Result<()> {
    check(Case::typed, setting("KERNLIFT_RANDOM_TYPED", 6)?, 10, Truth::Independent)
}

/// Most of the cases that are `movable` have to run on the device.
fn check(make: Make, count: u64, opencl_percent: u64, movable: Truth) -> Result<()> {
    let first = setting("KERNLIFT_RANDOM_SEED", 0)?;
    let seeds = (first..first + count).collect_vec();
    let mut trials = try_seeds(&seeds, make, setting("KERNLIFT_RANDOM_OPENCL", opencl_percent)?)?;
    trials.sort_by_key(|trial| trial.seed);
    print_summary(&trials);

    let failures = save_failures(&trials, make)?;
    ensure!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.join("\n\n"));
    // Refusing everything, or having no device, must not pass.
    for target in Target::ALL {
        let independent =
            trials.iter().filter(|trial| trial.target == target && trial.truth == movable);
        let (ran, others): (Vec<_>, Vec<_>) =
            independent.partition(|trial| trial.fate == Fate::RanOnDevice);
        ensure!(
            others.len() <= ran.len().max(4),
            "most independent loops did not run on {}",
            target.name()
        );
    }
    Ok(())
}
