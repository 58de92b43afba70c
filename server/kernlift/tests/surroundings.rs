//! Random loops in random surroundings. Each is refused, or its build stops with a message from
//! kernlift, or it prints what the plain program does with the same flags and after the same edit.
//!
//! `KERNLIFT_RANDOM_SEED` is the first seed, `KERNLIFT_RANDOM_SURROUNDED` the number of programs, and
//! `KERNLIFT_RANDOM_OPENCL` the percentage of them that also run on OpenCL. `--nocapture` shows what
//! became of each kind of surroundings. The project of a failure is kept.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use kernlift_loopgen::{Edit, GROUP_SIZE, Surrounded, group_flags};
use kernlift_testkit::{Build, Outcome, Program, Target, execute, succeed};

#[derive(Clone, Debug, PartialEq)]
enum Fate {
    Refused(String),
    BuildStopped(String),
    FellBack(String),
    RanOnDevice,
    Failed(String),
}

struct Trial {
    case: Surrounded,
    target: Target,
    fate: Fate,
}

/// A case's files in a folder of their own.
struct Project<'a> {
    case: &'a Surrounded,
    folder: PathBuf,
}

impl<'a> Project<'a> {
    fn write(case: &'a Surrounded, parent: &Path) -> Result<Project<'a>> {
        let folder = parent.join(&case.name);
        fs::create_dir_all(folder.join(".git"))?;
        case.files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))?;
        Ok(Project { case, folder })
    }

    fn extraction(&self, target: Target) -> Command {
        let mut kernlift = Command::new(env!("CARGO_BIN_EXE_kernlift"));
        kernlift.current_dir(&self.folder).args(["extract", &self.case.file_name()]);
        kernlift.args(["--lines", &self.case.lines().iter().join("-"), "--target", target.name()]);
        kernlift.arg("--").args(&self.case.flags_at_extraction);
        kernlift
    }

    fn edit(&self) -> Result<()> {
        let Some(Edit { file, old, new }) = &self.case.edit else { return Ok(()) };
        let text = fs::read_to_string(self.folder.join(file))?;
        ensure!(text.matches(old).count() == 1, "{file} does not have `{old}` once");
        Ok(fs::write(self.folder.join(file), text.replace(old, new))?)
    }

    fn sources(&self) -> impl Iterator<Item = PathBuf> {
        let names = self.case.files.keys().filter(|name| name.ends_with(".c"));
        names.map(|name| self.folder.join(name))
    }

    fn objects(&self) -> impl Iterator<Item = PathBuf> {
        self.sources().map(|source| source.with_extension("o"))
    }

    fn compilation(&self) -> Command {
        let mut compiler = Command::new(self.case.compiler);
        compiler.current_dir(&self.folder).args(["-c", "-fPIE", "-ffp-contract=off"]);
        compiler.args(&self.case.flags_at_build).args(self.sources());
        compiler
    }

    /// Extracts, edits and compiles. Gives the fate of a case that gets no further.
    fn prepare(&self, target: Target) -> Result<Option<Fate>> {
        let Outcome { code, stderr, .. } = execute(&mut self.extraction(target))?;
        match (code, stderr.lines().next().and_then(|line| line.split_once(": "))) {
            (Some(0), _) => self.edit()?,
            (Some(1), Some((_place, reason))) => return Ok(Some(Fate::Refused(reason.to_owned()))),
            _ => bail!("extract failed:\n{stderr}"),
        }
        let Outcome { code, stderr, .. } = execute(&mut self.compilation())?;
        let errors = stderr.lines().filter(|line| line.contains("error"));
        Ok((code != Some(0)).then(|| self.stopped(&errors.collect_vec())))
    }

    /// Only a program that has changed since its extraction may fail to build.
    fn stopped(&self, errors: &[&str]) -> Fate {
        match errors.iter().find_map(|line| Some(&line[line.rfind("kernlift")?..])) {
            Some(message) if self.case.has_changed && !message.contains(".h:") => {
                Fate::BuildStopped(message.to_owned())
            }
            _ => Fate::Failed(format!("does not build:\n{}", errors.join("\n"))),
        }
    }
}

/// A build in `folder` of a program that runs these projects' cases.
fn program_of(projects: &[Project], folder: &Path) -> Result<Build> {
    let cases = projects.iter().map(|project| project.case).collect_vec();
    fs::create_dir_all(folder)?;
    fs::write(folder.join("main.c"), Surrounded::main_of(&cases))?;
    let objects = projects.iter().flat_map(Project::objects).map(PathBuf::into_os_string);
    Ok(Build::new(folder).lenient().linking(objects.chain(["-fopenmp".into()])))
}

/// The line that each case prints, by its name.
fn printed(outcome: &Outcome) -> BTreeMap<&str, &str> {
    outcome.stdout.lines().filter_map(|line| line.split_once(' ')).collect()
}

fn run_plainly(projects: &[Project], folder: &Path) -> Result<Outcome> {
    let plain = projects.iter().map(|project| {
        let plain = Project::write(project.case, &folder.join("plain"))?;
        plain.edit()?;
        succeed(&mut plain.compilation()).map(|_| plain)
    });
    let plain: Vec<_> = plain.try_collect()?;
    program_of(&plain, &folder.join("plain program"))?.on_cpu()?.run().output()
}

/// Builds all the kernels as one file, which is far quicker. Projects that stop the build are removed.
fn build(
    live: &mut Vec<Project>,
    fates: &mut BTreeMap<u64, Fate>,
    target: Target,
    folder: &Path,
) -> Result<Option<Program>> {
    let extension = if target == Target::Cuda { "cu" } else { "c" };
    while let Some(first) = live.first() {
        let mut kernels = String::new();
        for Project { case, folder } in &*live {
            let path = folder.join(format!("{}_kernel.{extension}", case.name));
            kernels += &format!("#line 1 {path:?}\n{}", fs::read_to_string(&path)?);
        }
        let folders = live.iter().map(|project| format!("-I{}", project.folder.display()));
        let build = program_of(live, folder)?.flags(folders);
        fs::write(folder.join("kernels").with_extension(extension), kernels)?;
        let flags = group_flags(first.case.seed).iter().copied();
        let error = match build.flags(flags).on_device(target) {
            Ok(program) => return Ok(Some(program)),
            Err(error) => error,
        };
        let (message, before) = (error.to_string(), live.len());
        live.retain(|project| {
            let is_ours = |line: &&str| {
                ["error: ", "undefined reference"].iter().any(|sign| line.contains(sign))
                    && [".", "_"]
                        .iter()
                        .any(|end| line.contains(&(project.case.name.clone() + end)))
            };
            let errors = message.lines().skip(1).filter(is_ours).collect_vec();
            if !errors.is_empty() {
                fates.insert(project.case.seed, project.stopped(&errors));
            }
            errors.is_empty()
        });
        if live.len() == before {
            return Err(error);
        }
    }
    Ok(None)
}

fn judge(name: &str, actual: &Outcome, expected: &Outcome) -> Fate {
    let mut reports = actual.stderr.split("case ");
    let stderr = reports.find_map(|report| report.strip_prefix(name)?.strip_prefix('\n'));
    let traced =
        Outcome { code: None, stdout: String::new(), stderr: stderr.unwrap_or("").to_owned() };
    let [actual, expected] = [actual, expected].map(|outcome| printed(outcome).remove(name));
    if expected.is_none_or(|line| line.starts_with("ended")) {
        Fate::Failed(format!("the plain program {}", expected.unwrap_or("printed nothing")))
    } else if actual != expected {
        let trace =
            traced.stderr.lines().filter(|line| !line.contains(": copy ")).take(12).join("\n");
        Fate::Failed(format!("wrong result: {}\n{trace}", actual.unwrap_or("nothing")))
    } else if traced.traced("done").count() > 0 && traced.traced("launch").count() > 0 {
        Fate::RanOnDevice
    } else {
        Fate::FellBack(
            traced.traced("fallback").next().unwrap_or("nothing was launched").to_owned(),
        )
    }
}

/// The seeds are of one group.
fn try_group(seeds: &[u64], target: Target) -> Result<Vec<Trial>> {
    let cases = seeds.iter().map(|&seed| Surrounded::new(seed)).collect_vec();
    let scratch = tempfile::tempdir()?;
    let (mut live, mut fates) = (Vec::new(), BTreeMap::new());
    for case in &cases {
        let project = Project::write(case, scratch.path())?;
        match project.prepare(target) {
            Ok(None) => live.push(project),
            Ok(Some(fate)) => _ = fates.insert(case.seed, fate),
            Err(error) => _ = fates.insert(case.seed, Fate::Failed(format!("{error:#}"))),
        }
    }
    if let Some(program) = build(&mut live, &mut fates, target, &scratch.path().join("program"))? {
        let expected = run_plainly(&live, scratch.path())?;
        let run = if target == Target::Cuda { program.run().reversed() } else { program.run() };
        let is_gpu = (seeds[0] / GROUP_SIZE).is_multiple_of(2);
        let actual = if is_gpu { run.as_gpu() } else { run }.output()?;
        for Project { case, .. } in &live {
            fates.insert(case.seed, judge(&case.name, &actual, &expected));
        }
    }
    let trial =
        |case: &Surrounded| Trial { case: case.clone(), target, fate: fates[&case.seed].clone() };
    Ok(cases.iter().map(trial).collect())
}

fn try_seeds(seeds: &[u64], opencl_percent: u64) -> Result<Vec<Trial>> {
    let groups = seeds.chunk_by(|a, b| a / GROUP_SIZE == b / GROUP_SIZE).flat_map(|group| {
        let on_opencl = group.iter().copied().filter(|seed| seed * 37 % 100 < opencl_percent);
        [(group.to_vec(), Target::Cuda), (on_opencl.collect(), Target::OpenCl)]
    });
    let groups = Mutex::new(groups.filter(|(seeds, _)| !seeds.is_empty()));
    let work = || -> Result<Vec<Trial>> {
        let jobs = std::iter::from_fn(|| groups.lock().unwrap().next());
        let trials = jobs.map(|(seeds, target)| {
            try_group(&seeds, target).with_context(|| format!("from seed {} on", seeds[0]))
        });
        trials.flatten_ok().collect()
    };
    let cores = thread::available_parallelism()?.get();
    thread::scope(|scope| {
        let workers = (0..cores).map(|_| scope.spawn(work)).collect_vec();
        workers.into_iter().map(|worker| worker.join().unwrap()).flatten_ok().collect()
    })
}

fn print_summary(trials: &[Trial]) {
    let mut rows = BTreeMap::<_, [usize; 5]>::new();
    let mut reasons = BTreeMap::<_, Vec<u64>>::new();
    for Trial { case, fate, .. } in trials {
        let (column, reason) = match fate {
            Fate::RanOnDevice => (0, None),
            Fate::FellBack(reason) => (1, Some(reason)),
            Fate::Refused(reason) => (2, Some(reason)),
            Fate::BuildStopped(_) => (3, None),
            Fate::Failed(_) => (4, None),
        };
        let totals =
            ["ALL"].into_iter().chain(case.should_launch.then_some("ALL that should launch"));
        for kind in totals.chain(case.kinds.iter().copied()) {
            rows.entry(kind).or_default()[column] += 1;
        }
        if let Some(reason) = reason {
            let kind = reason.replace(|letter: char| letter.is_ascii_digit(), "");
            reasons.entry((case.should_launch, kind)).or_default().push(case.seed);
        }
    }
    println!("{:40}  launched fell back   refused   stopped    FAILED", "");
    for (kind, counts) in rows {
        println!("{kind:40}{}", counts.map(|count| format!("{count:10}")).concat());
    }
    for (should_launch, title) in [(true, "should launch"), (false, "others")] {
        let chosen = reasons.iter().filter(|(key, _)| key.0 == should_launch);
        for ((_, reason), seeds) in chosen.sorted_by_key(|(_, seeds)| Reverse(seeds.len())).take(12)
        {
            println!("{} {title}, as seed {}: {reason}", seeds.len(), seeds[0]);
        }
    }
}

/// Writes the project of a failed trial with the steps that repeat it, and describes the failure.
fn save_failure(Trial { case, target, .. }: &Trial, why: &str) -> Result<String> {
    let project =
        Project::write(case, &Path::new(env!("CARGO_TARGET_TMPDIR")).join("surroundings"))?;
    fs::write(project.folder.join("main.c.txt"), Surrounded::main_of(&[case]))?;
    let steps = format!(
        "{:?}\n{:?}\n{:?}\n",
        project.extraction(*target),
        case.edit,
        project.compilation()
    );
    fs::write(project.folder.join("steps.txt"), steps)?;
    let (kinds, folder) = (case.kinds.join(", "), project.folder.display());
    Ok(format!("seed {} on {} ({folder}), with {kinds}: {why}", case.seed, target.name()))
}

fn setting(name: &str, default: u64) -> Result<u64> {
    let parsed = env::var(name).map_or(Ok(default), |text| text.parse());
    parsed.with_context(|| format!("{name} must be a whole number"))
}

#[test]
fn no_surroundings_give_a_wrong_result() -> Result<()> {
    let first = setting("KERNLIFT_RANDOM_SEED", 0)?;
    let seeds = (first..first + setting("KERNLIFT_RANDOM_SURROUNDED", GROUP_SIZE)?).collect_vec();
    let mut trials = try_seeds(&seeds, setting("KERNLIFT_RANDOM_OPENCL", 4)?)?;
    trials.sort_by_key(|trial| trial.case.seed);
    print_summary(&trials);

    let failures = trials.iter().filter_map(|trial| match &trial.fate {
        Fate::Failed(why) => Some(save_failure(trial, why)),
        _ => None,
    });
    let failures: Vec<_> = failures.try_collect()?;
    ensure!(failures.is_empty(), "{} failed:\n\n{}", failures.len(), failures.join("\n\n"));
    // Declining everything must not pass.
    for target in Target::ALL {
        let wanted =
            trials.iter().filter(|trial| trial.target == target && trial.case.should_launch);
        let (ran, others): (Vec<_>, Vec<_>) =
            wanted.partition(|trial| trial.fate == Fate::RanOnDevice);
        ensure!(others.len() <= (ran.len() / 2).max(3), "too few loops ran on {}", target.name());
    }
    Ok(())
}
