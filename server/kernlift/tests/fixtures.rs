//! Extracts the selections of every program in `fixtures/`, for each back end, and compares the
//! result with the original program. One without a selection is translated. A program's first lines are settings:
//!
//! | setting | meaning |
//! | --- | --- |
//! | `expect` | `device`: kernels must run; `refuse`: must be refused; `either`: refused, or right |
//! | `outcome` | for `either`, which it is today, so that a change shows: `refused`, or `accepted` with a number of `fallbacks` |
//! | `names` | a refusal's first line has one of these words, which bars separate |
//! | `verdict` | what `scan` says of the first loop of each selection |
//! | `tolerance` | relative; without it the output must be identical |
//! | `flags`, `with` | compiler flags, and further sources from `fixtures/support` |
//! | `rebuild-with` | flags for a second build, which must be right or fail naming kernlift |
//! | `fallbacks` | how many calls leave the work to the loop |
//! | `min-items`, `min-launches` | threads in a GPU's widest launch, and the number of launches |
//! | `max-launches`, `max-moved`, `max-builds` | launches, bytes between host and device, and OpenCL program builds |
//! | `min-recalls` | how often a step reuses what an inspection found |
//! | `memory` | with this many bytes on the device, every loop still runs there, in parts |
//! | `faults` | `yes`: when any device call fails, the program is right, or stops and names kernlift |
//! | `oclgrind` | `no`: too slow for the race detector, so PoCL poses as a GPU in its place; `gpu`: it lacks the vector instructions of the form for a CPU, which PoCL runs |
//! | `intel` | `yes`: it also runs on Intel's OpenCL runtime |
//! | `generates` | words that the generated OpenCL must have, to show that a schedule is used |
//! | `traces` | words with which some line of the trace starts, for OpenCL on a CPU device |
//! | `left` | how many directives a translation leaves on the CPU; without it, none |
//! | `devices` | it also runs on two and three devices, which all get work and move at most this many bytes of arrays |
//! | `by-hand` | the kernels of this name in `algorithms/by_hand` give the same result, as does OpenMP |
//! | `snapshot` | `yes`: the edited source and the generated files are kept as snapshots |
//!
//! Code is always generated and looked at. It is built and run only if that has not passed already with the
//! same files and tools; otherwise the test shows as ignored. `KERNLIFT_RUN_ALL=1` runs them all.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use anyhow::{Context, Result, bail, ensure};
use ignore::WalkBuilder;
use itertools::Itertools;
use kernlift_testkit::{Build, Fixture, Inputs, Outcome, Program, Run, Target};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use tempfile::TempDir;

const KERNLIFT: &str = env!("CARGO_BIN_EXE_kernlift");

const SETTINGS: &str = "expect outcome names verdict tolerance flags with rebuild-with fallbacks \
                        min-items min-launches max-launches max-moved max-builds min-recalls memory faults oclgrind \
                        intel generates traces left devices by-hand snapshot";

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for path in files(&Fixture::root()) {
        let is_other = ["support", "project", "released", "algorithms/by_hand"]
            .iter()
            .any(|folder| path.starts_with(folder));
        if is_other || path.extension().is_none_or(|found| found != "c") {
            continue;
        }
        let original = Arc::<OnceLock<_>>::default();
        for target in Target::ALL {
            let stem = path.with_extension("").display().to_string().replace('/', "::");
            let (name, path) = (format!("{stem}::{}", target.name()), Fixture::root().join(&path));
            let original = original.clone();
            trials.push(Trial::ignorable_test(format!("fixture::{name}"), move || {
                completion(Case::new(name, &path, target).and_then(|case| case.judge(&original)))
            }));
        }
    }
    assert!(!trials.is_empty(), "there are no fixtures");
    let arguments = Arguments::from_args();
    let conclusion = libtest_mimic::run(&arguments, trials);
    let mut kernels = std::mem::take(&mut *FOR_NVCC.lock().unwrap());
    let Some(runtime) = kernels.remove(RUNTIME) else { return conclusion.exit_code() };
    // Two batches keep two cores busy.
    let batches = kernels.into_iter().into_group_map_by(|(namespace, _)| namespace.len() % 2);
    let trials = batches.into_iter().map(|(number, kernels)| {
        let (name, runtime) = (format!("nvcc::batch_{number}"), runtime.clone());
        let kernels: String = kernels.into_iter().map(|(_, text)| text).collect();
        Trial::ignorable_test(name.clone(), move || {
            completion(check_with_nvcc(&name, &runtime, &kernels))
        })
    });
    let compiled = libtest_mimic::run(&Arguments { filter: None, ..arguments }, trials.collect());
    if conclusion.has_failed() { conclusion.exit_code() } else { compiled.exit_code() }
}

/// The CUDA kernels by their namespace, and their runtime by its path. nvcc takes far longer to
/// start than to compile a kernel, so it gets them all at once.
static FOR_NVCC: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
const RUNTIME: &str = "kernlift_runtime/cuda.h";

fn check_with_nvcc(name: &str, runtime: &str, kernels: &str) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    fs::create_dir(folder.path().join("kernlift_runtime"))?;
    fs::write(folder.path().join(RUNTIME), runtime)?;
    fs::write(folder.path().join("all.cu"), kernels)?;
    let build = Build::new(folder.path()).flags(["-DKERNLIFT_LINKED"]);
    inputs().with_folder(folder.path())?.unless_passed(name, || build.check_with_nvcc())
}

/// What every result depends on, besides its own files.
fn inputs() -> Inputs {
    static SHARED: LazyLock<Inputs> = LazyLock::new(|| {
        let inputs = Inputs::of_tools().with(include_str!("fixtures.rs"));
        let folders =
            ["algorithms/by_hand", "../bench/tuned"].map(|name| Fixture::root().join(name));
        folders.iter().fold(inputs, |inputs, folder| inputs.with_folder(folder).unwrap())
    });
    SHARED.clone()
}

fn completion(has_run: Result<bool>) -> Result<Completion, Failed> {
    Ok(match has_run.map_err(|error| format!("{error:#}"))? {
        true => Completion::Completed,
        false => Completion::ignored_with("it has passed with the same code and tools"),
    })
}

/// The files in and below a folder, relative to it.
fn files(folder: &Path) -> Vec<PathBuf> {
    let walk = WalkBuilder::new(folder).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    let paths = walk.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    paths.map(|path| path.strip_prefix(folder).unwrap().to_owned()).collect()
}

/// One fixture for one back end, in a folder of its own.
struct Case {
    name: String,
    fixture: Fixture,
    target: Target,
    folder: TempDir,
}

impl Case {
    fn new(name: String, path: &Path, target: Target) -> Result<Case> {
        let fixture = Fixture::parse(&fs::read_to_string(path)?)?;
        for key in fixture.settings.keys() {
            ensure!(SETTINGS.split(' ').any(|known| known == key), "unknown setting `{key}`");
        }
        let folder = tempfile::tempdir()?;
        fixture.write(folder.path())?;
        Ok(Case { name, fixture, target, folder })
    }

    /// Gives false if its programs have not been run again. The targets share the `original` output.
    fn judge(self, original: &OnceLock<Result<Outcome, String>>) -> Result<bool> {
        let expect = self.fixture.setting("expect").unwrap_or_default();
        ensure!(["device", "refuse", "either"].contains(&expect), "`expect` is missing or unknown");
        let expect = match (expect, self.fixture.setting("outcome")) {
            ("either", Some("refused")) => "refuse",
            ("either", Some("accepted")) if self.fixture.setting("fallbacks").is_some() => "device",
            ("either", _) | (_, Some(_)) => bail!("`either`, and nothing else, needs an `outcome`"),
            _ => expect,
        };
        let before = self.contents()?;
        let verdicts = self.fixture.check_verdicts(Path::new(KERNLIFT), self.folder.path());

        let refusal = self.generate()?;
        match (&refusal, expect) {
            (Some(refusal), "device") => bail!("refused: {refusal}"),
            (Some(refusal), _) => self.check_refusal(refusal, &before)?,
            (None, "refuse") => bail!("accepted a loop that must be refused"),
            (None, _) => self.keep_for_nvcc()?,
        }
        let inputs = inputs().with(format!("{:?}{}", self.fixture.settings, self.fixture.text));
        let has_run = inputs.with_folder(self.folder.path())?.unless_passed(&self.name, || {
            let expected =
                original.get_or_init(|| self.original(&[]).map_err(|error| format!("{error:#}")));
            let expected = expected.clone().map_err(anyhow::Error::msg).context("the original")?;
            ensure!(!expected.stdout.is_empty(), "the original prints nothing to compare");
            self.check_by_hand(&expected)?;
            if refusal.is_none() {
                self.check_programs(&expected)?;
                self.check_rebuild()?;
            }
            Ok(())
        })?;
        if refusal.is_none() {
            self.check_words()?;
            self.check_snapshot(&before)?;
        }
        verdicts.map(|()| has_run || refusal.is_some())
    }

    /// What the program prints as it was written, with some further flags.
    fn original(&self, flags: &[&str]) -> Result<Outcome> {
        let folder = tempfile::tempdir()?;
        self.fixture.write(folder.path())?;
        let build = Build::new(folder.path()).flags(self.fixture.words("flags"));
        build.flags(flags.iter().copied()).on_cpu()?.run().output()
    }

    /// Gives a refusal's message.
    fn generate(&self) -> Result<Option<String>> {
        let (kernlift, folder) = (Path::new(KERNLIFT), self.folder.path());
        if !self.fixture.selections.is_empty() {
            return self.fixture.extract(kernlift, folder, self.target);
        }
        let report = match self.fixture.translate(kernlift, folder, self.target)? {
            Ok(report) => report,
            Err(refusal) => return Ok(Some(refusal)),
        };
        let rows = report["directives"].as_array().context("there is no report")?;
        let left = rows.iter().filter(|row| row["status"] == "cpu").count();
        ensure!(
            left as f64 == self.number("left")?.unwrap_or(0.0),
            "{left} are left on the CPU: {:#}",
            report["directives"]
        );
        Ok(None)
    }

    fn check_by_hand(&self, expected: &Outcome) -> Result<()> {
        let Some(name) = self.fixture.setting("by-hand") else { return Ok(()) };
        let file = format!("{name}.{}", if self.target == Target::Cuda { "cu" } else { "c" });
        let (folder, header) = (tempfile::tempdir()?, format!("{}.h", self.target.name()));
        self.fixture.write(folder.path())?;
        if self.target == Target::Cuda {
            let threaded = Build::new(folder.path()).flags(["-fopenmp"]).on_cpu()?;
            self.compare("with OpenMP", threaded.run().output(), expected)?;
        }
        fs::copy(Fixture::root().join("algorithms/by_hand").join(&file), folder.path().join(file))?;
        fs::copy(Fixture::root().join("../bench/tuned").join(&header), folder.path().join(header))?;
        let program = Build::new(folder.path()).on_device(self.target)?;
        let run = if self.target == Target::Cuda {
            program.run()
        } else {
            program.run().under_oclgrind()
        };
        self.compare("with the kernel by hand", run.output(), expected).map(drop)
    }

    fn check_devices(&self, program: &Program, expected: &Outcome) -> Result<()> {
        let Some(most) = self.number("devices")? else { return Ok(()) };
        for count in 1..=3 {
            let how = format!("on {count} devices");
            let run = program.run().on_devices(count);
            let outcome = self.compare(&how, run.output(), expected)?;
            let of_arrays = outcome.traced("copy").filter(|line| !line.starts_with("partial"));
            let moved: f64 =
                of_arrays.flat_map(|line| line.rsplit(' ').nth(1)?.parse::<f64>().ok()).sum();
            let used: BTreeSet<_> =
                outcome.traced("share").flat_map(|line| line.rsplit(' ').next()).collect();
            ensure!(
                used.len().max(1) == count
                    && outcome.traced("fallback").count() == 0
                    && moved <= most,
                "{how}, {moved} bytes moved, and the trace was\n{}",
                outcome.stderr
            );
        }
        let listed = match self.target {
            Target::Cuda => program.run().on_devices(3).env("KERNLIFT_DEVICE", "gamma, 0"),
            Target::OpenCl => program.run().under_oclgrind().env("KERNLIFT_DEVICE", "0,0"),
        };
        let outcome = self.compare("on a list of devices", listed.output(), expected)?;
        ensure!(
            outcome.traced("device").count() == 2,
            "on a list, the trace was\n{}",
            outcome.stderr
        );
        Ok(())
    }

    fn build(&self) -> Build {
        Build::new(self.folder.path()).flags(self.fixture.words("flags"))
    }

    fn contents(&self) -> Result<BTreeMap<PathBuf, String>> {
        let read =
            |path: PathBuf| Ok((path.clone(), fs::read_to_string(self.folder.path().join(path))?));
        files(self.folder.path()).into_iter().map(read).collect()
    }

    fn number(&self, key: &str) -> Result<Option<f64>> {
        self.fixture.setting(key).map(str::parse).transpose().with_context(|| format!("`{key}`"))
    }

    fn compare(&self, how: &str, actual: Result<Outcome>, expected: &Outcome) -> Result<Outcome> {
        let tolerance = self.number("tolerance")?.unwrap_or(0.0);
        let compared =
            actual.and_then(|actual| actual.matches(expected, tolerance).map(|()| actual));
        compared.with_context(|| how.to_owned())
    }

    fn check_refusal(&self, refusal: &str, before: &BTreeMap<PathBuf, String>) -> Result<()> {
        self.fixture.check_names(refusal)?;
        // With several selections, an earlier extraction may have changed the folder.
        let unchanged = self.fixture.selections.len() > 1 || self.contents()? == *before;
        ensure!(unchanged, "refused, but changed the folder");
        Ok(())
    }

    /// PoCL takes ten times as long as oclgrind over a small program.
    fn is_for_pocl(&self) -> bool {
        let is_set = |key| self.fixture.setting(key).is_some();
        self.name.starts_with("examples::")
            || ["oclgrind", "faults", "snapshot"].into_iter().any(is_set)
    }

    fn check_programs(&self, expected: &Outcome) -> Result<()> {
        let build = self.build();
        let program = build.on_device(self.target)?;
        let run = match self.target == Target::Cuda || self.is_for_pocl() {
            true => program.run(),
            false => program.run().under_oclgrind().as_cpu(),
        };
        let on_device = self.compare("on the device", run.output(), expected)?;
        let traced = self.check_trace(&on_device, self.target == Target::Cuda);
        traced.with_context(|| format!("the trace was\n{}", on_device.stderr))?;
        for word in self.fixture.words("traces").iter().filter(|_| self.target == Target::OpenCl) {
            ensure!(on_device.traced(word).count() > 0, "no `{word}` in\n{}", on_device.stderr);
        }
        self.check_faults(&program, expected)?;
        self.check_devices(&program, expected)?;
        self.check_parts(run, &on_device, expected)?;
        self.compare("with no device", program.run().without_device().output(), expected)?;
        match self.target {
            Target::OpenCl => {
                let (how, run) = match self.fixture.setting("oclgrind") {
                    Some("no") => ("as a GPU", program.run().as_gpu()),
                    _ => ("under oclgrind", program.run().under_oclgrind()),
                };
                let as_gpu = self.compare(how, run.output(), expected)?;
                let traced = self.check_trace(&as_gpu, true);
                traced.with_context(|| format!("{how}, the trace was\n{}", as_gpu.stderr))?;
                if self.fixture.setting("intel") == Some("yes") {
                    let how = "on Intel's runtime";
                    let on_intel =
                        self.compare(how, program.run().on_intel().output(), expected)?;
                    let traced = self.check_trace(&on_intel, false);
                    traced.with_context(|| format!("{how}, the trace was\n{}", on_intel.stderr))?;
                }
                self.compare("built CPU-only", build.on_cpu()?.run().output(), expected)?;
                build.check_syntax("clang")
            }
            Target::Cuda => self
                .compare("in reverse order", program.run().reversed().output(), expected)
                .map(drop),
        }
    }

    fn keep_for_nvcc(&self) -> Result<()> {
        let mut kept = FOR_NVCC.lock().unwrap();
        for (path, text) in self.contents()? {
            if path == Path::new(RUNTIME) {
                kept.insert(RUNTIME.to_owned(), text);
            } else if path.extension().is_some_and(|found| found == "cu") {
                let namespace = text.lines().find(|line| line.starts_with("namespace "));
                let macros = text
                    .lines()
                    .filter_map(|line| line.strip_prefix("#define ")?.split([' ', '(']).next());
                let ends: String = macros.map(|name| format!("#undef {name}\n")).collect();
                let place = format!("{}/{}", self.name, path.display());
                kept.insert(
                    namespace.context("no namespace")?.to_owned(),
                    format!("#line 1 {place:?}\n{text}{ends}"),
                );
            }
        }
        Ok(())
    }

    /// With too little memory for its arrays, a loop is split or left to the CPU.
    fn check_parts(&self, run: Run, roomy: &Outcome, expected: &Outcome) -> Result<()> {
        let memory = self
            .number("memory")?
            .map_or((roomy.largest_copy() / 2).max(1000), |bytes| bytes as u64);
        let run = run.env("KERNLIFT_MEMORY", memory.to_string());
        let outcome = self.compare("with little memory", run.output(), expected)?;
        if self.fixture.setting("memory").is_some() {
            self.compare("as a GPU with little memory", run.as_gpu().output(), expected)?;
            let is_split =
                outcome.traced("split").count() > 0 && outcome.traced("fallback").count() == 0;
            ensure!(is_split, "with little memory, the trace was\n{}", outcome.stderr);
        }
        Ok(())
    }

    fn check_faults(&self, program: &Program, expected: &Outcome) -> Result<()> {
        if self.fixture.setting("faults") != Some("yes") {
            return Ok(());
        }
        // OpenCL's first calls start the driver, which the runtime's own tests cover.
        let first = if self.target == Target::OpenCl { 14 } else { 1 };
        for number in
            std::iter::successors(Some(first), |number| Some(number + 1 + (number - first) / 4))
        {
            let outcome = program.run().as_gpu().failing_call(number).outcome()?;
            let Some(call) = outcome.failed_call().map(str::to_owned) else { break };
            let how = format!("when call {number}, {call}, fails");
            if outcome.code == Some(1) {
                ensure!(
                    outcome.stderr.contains("too late for the CPU to take over"),
                    "{how}:\n{}",
                    outcome.stderr
                );
                let count = outcome.stdout.matches('\n').count();
                let [actual, expected] = [&outcome, expected].map(|whole| Outcome {
                    code: Some(0),
                    stdout: whole.stdout.split_inclusive('\n').take(count).collect(),
                    stderr: String::new(),
                });
                self.compare(&how, Ok(actual), &expected)?;
            } else {
                ensure!(outcome.code == Some(0), "{how}:\n{}", outcome.stderr);
                self.compare(&how, Ok(outcome), expected)?;
            }
        }
        Ok(())
    }

    fn check_trace(&self, outcome: &Outcome, is_gpu: bool) -> Result<()> {
        let count = |event| outcome.traced(event).count() as f64;
        let threads = |launch: &str| {
            let counts = launch.split(" threads").next().unwrap_or_default().split(" x ");
            counts.map(|count| count.parse().unwrap_or(0.0)).product()
        };
        if self.fixture.setting("expect") == Some("device") {
            ensure!(count("launch") > 0.0, "no kernel was launched");
            let done = outcome.stderr.lines().filter(|line| line.ends_with(": done"));
            let kernels = done.collect::<BTreeSet<_>>().len();
            ensure!(
                kernels >= self.fixture.selections.len(),
                "only {kernels} kernels ever kept their results"
            );
        }
        ensure!(!outcome.stderr.contains("clBuildProgram failed"), "a kernel does not compile");
        for (key, actual) in [
            ("fallbacks", count("fallback")),
            ("min-items", outcome.traced("launch").map(threads).fold(0.0, f64::max)),
            ("min-launches", count("launch")),
            ("max-launches", count("launch")),
            ("max-moved", outcome.bytes_moved() as f64),
            ("max-builds", count("build")),
            ("min-recalls", count("recall")),
        ] {
            let Some(wanted) = self.number(key)? else { continue };
            let holds = match key.split_once('-') {
                Some((_, "items")) if !is_gpu => true,
                Some(("min", _)) => actual >= wanted,
                Some(_) => actual <= wanted,
                None => actual == wanted,
            };
            ensure!(holds, "wanted `{key}: {wanted}`, but found {actual}");
        }
        Ok(())
    }

    fn check_rebuild(&self) -> Result<()> {
        let flags = self.fixture.words("rebuild-with");
        if flags.is_empty() {
            return Ok(());
        }
        let expected = self.original(&flags)?;
        match self.build().flags(flags).on_device(self.target) {
            Ok(program) => self.compare("rebuilt", program.run().output(), &expected).map(drop),
            Err(error) => {
                let pinned = |line: &str| {
                    line.split_once("error: ")
                        .is_some_and(|(_, message)| message.contains("kernlift:"))
                };
                if error.to_string().lines().any(pinned) { Ok(()) } else { Err(error) }
            }
        }
    }

    fn check_words(&self) -> Result<()> {
        for word in self.fixture.words("generates").iter().filter(|_| self.target == Target::OpenCl)
        {
            let has_it = |(path, text): (PathBuf, String)| {
                !path.starts_with("kernlift_runtime") && text.contains(word)
            };
            ensure!(self.contents()?.into_iter().any(has_it), "no generated file has `{word}`");
        }
        Ok(())
    }

    fn check_snapshot(&self, before: &BTreeMap<PathBuf, String>) -> Result<()> {
        if self.fixture.setting("snapshot") != Some("yes") {
            return Ok(());
        }
        let mut text = String::new();
        for (path, contents) in self.contents()? {
            if before.get(&path) != Some(&contents) && !path.starts_with("kernlift_runtime") {
                text += &format!("==> {} <==\n{}\n", path.display(), contents.trim_start());
            }
        }
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(self.name.replace("::", "-"), text);
        });
        Ok(())
    }
}
