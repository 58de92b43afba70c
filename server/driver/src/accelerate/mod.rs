//! Profiles a program, and finds the extractions that leave it right and make it faster. It changes no file
//! of the user's: [`Acceleration::apply`] does.

mod edition;
mod outputs;
mod planning;
mod race;
mod report;
mod result;
mod search;
mod summary;
mod trial;

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use kernlift_core::{Forecast, Target, seconds_to_copy};

use crate::doctor::{self, State as Readiness};
use crate::isolate::catching;
use crate::profile::{Counts, Detail, Recording, Region};
use crate::program::{Build, Files, Program, Purpose, Sandbox, Watch};
use crate::settings::Settings;
use crate::verify::Tolerance;
use crate::workspace::take_turn;
use edition::{Added, Edition};
use outputs::Agreement;
use planning::Objection;
use race::WORTHWHILE;
pub use result::{Acceleration, Edit, Kept, Left, Split};
use search::{Candidate, Promise, Search, Setback, State};
use trial::{Bench, Failure, Trial, fail};

/// A statement with a smaller share neither begins nor ends a stretch, and such a loop is not reported.
const NOTABLE: f64 = 0.02;

#[derive(Clone)]
pub struct Goal {
    pub target: Target,
    /// Whether to choose by the cost model of a typical GPU, and not by the clock.
    pub for_gpu: bool,
    pub tolerance: Tolerance,
    pub settings: Settings,
}

impl Goal {
    pub fn new(target: Target) -> Goal {
        Goal {
            target,
            for_gpu: false,
            tolerance: Tolerance::default(),
            settings: Settings::default(),
        }
    }
}

/// What this machine can do for a goal.
struct Machine {
    /// The target whose kernels run here. For a GPU that is elsewhere, it may be the other one.
    runs: Option<Target>,
    builds_goal: bool,
}

impl Machine {
    fn examine(goal: &Goal, watch: &Watch) -> Result<Machine> {
        watch.begin("Looking for a device")?;
        let findings = doctor::examine(goal.target)?;
        watch.check()?;
        if findings.state == Readiness::Ready {
            return Ok(Machine { runs: Some(goal.target), builds_goal: true });
        }
        if !goal.for_gpu {
            bail!(
                "no kernel of this target runs here ({}); `kernlift doctor` says what to install, and \
                 `--for gpu` needs no device",
                findings.problem.unwrap_or_default()
            );
        }
        let has_opencl = goal.target == Target::Cuda
            && doctor::examine(Target::OpenCl)?.state == Readiness::Ready;
        let builds_goal = matches!(findings.state, Readiness::NoDevice | Readiness::CannotRun);
        Ok(Machine { runs: has_opencl.then_some(Target::OpenCl), builds_goal })
    }
}

/// An extraction that has passed its trial.
struct Success {
    candidate: usize,
    added: Added,
    /// The part of the original's time that it saves.
    gain: f64,
    kernel_seconds: f64,
    copy_seconds: f64,
}

/// The best edition so far, and what is known of it.
#[derive(Default)]
struct Best {
    edition: Edition,
    /// The same extractions for the target that runs here, if that is another.
    twin: Edition,
    build: Option<Build>,
    successes: Vec<Success>,
    bytes: f64,
    agreement: Agreement,
    /// Whether that is of runs in which the clocks stood still.
    has_frozen_clocks: bool,
    is_inexact: bool,
    is_cut_short: bool,
    /// The seconds of its runs before `auto` had settled.
    first_runs: Vec<f64>,
}

impl Best {
    /// The part of the original's time that is left.
    fn remainder(&self) -> f64 {
        1.0 - self.successes.iter().fold(0.0, |sum, success| sum + success.gain)
    }
}

struct Job<'a> {
    goal: &'a Goal,
    machine: Machine,
    bench: Bench<'a>,
    counts: Option<Counts>,
    /// The candidates' code, and what has been found out about some.
    regions: Vec<Region>,
    forecasts: BTreeMap<usize, Forecast>,
    objections: BTreeMap<usize, Objection>,
    search: Search,
    best: Best,
}

pub fn accelerate(program: &Program, goal: &Goal, watch: &Watch) -> Result<Acceleration> {
    let (sandbox, original) = Sandbox::open(program, Purpose::Timing, watch)?;
    // What a killed command has left half done must not be built upon.
    sandbox.sources.iter().try_for_each(|source| take_turn(source).map(drop))?;
    let machine = Machine::examine(goal, watch)?;
    let recording = Recording::take(&sandbox, &original, watch)?;
    let mut counts = None;
    if goal.for_gpu {
        match Counts::take(&sandbox, &original, &recording, Detail::All, watch)? {
            Ok(taken) => counts = Some(taken),
            Err(why) => bail!("the cost model needs the counts of the loops, but {why}"),
        }
    }
    let mut regions = recording.stretches(NOTABLE, &sandbox.project(&Files::new()));
    regions.extend(recording.loops.iter().cloned());
    recording.rank(&mut regions);
    let candidate = |region: &Region| Candidate {
        is_loop: region.is_loop,
        share: recording.share(&region.coverage),
        coverage: region.coverage.clone(),
        state: State::Unplanned,
    };
    let candidates = regions.iter().map(candidate).collect();
    let mut job = Job {
        goal,
        machine,
        bench: Bench::new(&sandbox, &recording, &original, goal.tolerance, watch),
        counts,
        regions,
        forecasts: BTreeMap::new(),
        objections: BTreeMap::new(),
        search: Search { candidates, taken: recording.extracted.clone(), least: 1.0 - WORTHWHILE },
        best: Best::default(),
    };
    job.run()?;
    let acceleration = job.report()?;
    watch.check()?;
    Ok(acceleration)
}

fn place(region: &Region, sandbox: &Sandbox) -> String {
    match region.lines {
        (first, last) if first == last => format!("{}:{first}", sandbox.name(&region.file)),
        (first, last) => format!("{}:{first}-{last}", sandbox.name(&region.file)),
    }
}

impl Job<'_> {
    fn run(&mut self) -> Result<()> {
        let Bench { sandbox, recording, watch, .. } = self.bench;
        let (project, mut is_first) = (sandbox.project(&Files::new()), true);
        while !self.search.is_exhausted() {
            let next = self.search.next(|number| {
                let region = &self.regions[number];
                watch.begin(&format!("Analysing {}", place(region, sandbox)))?;
                let is_around = |success: &Success| {
                    let Region { file, range, .. } = &self.regions[success.candidate];
                    *file == region.file && range.contains(&region.range.start)
                };
                let planned = if sandbox.generated.contains(&region.file) {
                    Err(("the build writes this file".to_owned(), None))
                } else {
                    let planned = planning::plan(region, recording, self.counts.as_ref(), &project);
                    match self.best.successes.iter().any(is_around) {
                        true => planned
                            .and(Err(("the block around it runs it on the host".to_owned(), None))),
                        false => planned,
                    }
                };
                let planned =
                    planned.map_err(|objection| self.objections.insert(number, objection));
                anyhow::Ok(planned.ok().map(|(promise, forecast)| {
                    self.forecasts.extend(forecast.map(|forecast| (number, forecast)));
                    promise
                }))
            })?;
            let Some((number, promise)) = next else { break };
            if std::mem::take(&mut is_first) && !self.goal.for_gpu {
                self.bench.teach_original()?;
            }
            match self.attempt(number, &promise).map_err(anyhow::Error::downcast) {
                Ok(()) => {
                    self.search.keep(number, promise);
                    self.search.least = (1.0 - WORTHWHILE) * self.best.remainder();
                }
                Err(Ok(Failure { setback, reason })) => {
                    self.objections.insert(number, (reason, None));
                    self.search.candidates[number].state = State::Failed(promise, setback);
                }
                Err(Err(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn extract(&self, from: &Edition, number: usize, target: Target) -> Result<(Edition, Added)> {
        match catching(|| {
            from.with(&self.regions[number], target, &self.goal.settings, self.bench.sandbox)
        }) {
            Ok(extracted) => extracted?.or_else(|reason| fail(Setback::Faulty, reason)),
            Err(fault) => fail(Setback::Faulty, fault.to_string()),
        }
    }

    /// Makes a candidate part of the best edition, or ends in a [`Failure`].
    fn attempt(&mut self, number: usize, promise: &Promise) -> Result<()> {
        let place = place(&self.regions[number], self.bench.sandbox);
        self.bench.watch.begin(&format!("Extracting {place}"))?;
        let (edition, added) = self.extract(&self.best.edition, number, self.goal.target)?;
        let mut trial = Trial::new(&edition.files, &added, &place, promise.inexact.is_empty());
        let (gain, kernel_seconds, copy_seconds) = match self.forecasts.get(&number).copied() {
            Some(Forecast { kernels, copies, .. }) => {
                self.check_elsewhere(&mut trial, number)?;
                (promise.worth, kernels, copies)
            }
            None => self.measure(&mut trial)?,
        };
        self.best.successes.push(Success {
            candidate: number,
            added,
            gain,
            kernel_seconds,
            copy_seconds,
        });
        self.best.edition = edition;
        Ok(())
    }

    /// Verifies the kernels, and compares the outputs so far. Nothing may fail the trial after that.
    fn check(&mut self, trial: &mut Trial, build: &Build) -> Result<()> {
        self.bench.verify(trial, build)?;
        let agreement = self.bench.compare(trial, self.bench.leeway(trial.is_exact))?;
        let frozen = match agreement.set_aside.is_empty() && agreement.uncompared.is_empty() {
            true => None,
            false => self.bench.compare_frozen(trial, build)?,
        };
        self.best.has_frozen_clocks = frozen.is_some();
        self.best.agreement = frozen.unwrap_or(agreement);
        self.best.is_inexact = !trial.is_exact;
        self.best.is_cut_short |= trial.is_cut_short;
        Ok(())
    }

    /// Gives the gain, and the seconds in kernels and in copies.
    fn measure(&mut self, trial: &mut Trial) -> Result<(f64, f64, f64)> {
        let build = self.bench.build(trial, Purpose::Timing)?;
        let first_runs = self.bench.teach(trial, &build)?;
        // What is plainly wrong need not be timed.
        self.bench.compare(trial, self.bench.leeway(false))?;
        let race = self.bench.race(trial, &build, self.best.build.as_ref())?;
        self.bench.run_on_device(trial, &build)?;
        let verifying = self.bench.build(trial, Purpose::Verifying)?;
        self.check(trial, &verifying)?;
        let kernel_seconds = self.bench.time_kernels(trial, &verifying)?;
        let bytes = trial.summary.as_ref().map_or(self.best.bytes, |summary| summary.bytes);
        let copy_seconds = seconds_to_copy((bytes - self.best.bytes).max(0.0));
        (self.best.build, self.best.bytes, self.best.first_runs) = (Some(build), bytes, first_runs);
        Ok((self.best.remainder() * (1.0 - race.ratio()), kernel_seconds, copy_seconds))
    }

    /// Does what this machine can to show that an edition is right.
    fn check_elsewhere(&mut self, trial: &mut Trial, number: usize) -> Result<()> {
        if self.machine.builds_goal && self.machine.runs != Some(self.goal.target) {
            self.bench.build(trial, Purpose::Timing)?;
        }
        let check = |job: &mut Job, trial: &mut Trial| {
            let build = job.bench.build(trial, Purpose::Verifying)?;
            job.bench.run_on_device(trial, &build)?;
            job.check(trial, &build)
        };
        match self.machine.runs {
            None => {}
            Some(target) if target == self.goal.target => check(self, trial)?,
            Some(target) => {
                let (twin, added) = self.extract(&self.best.twin, number, target)?;
                check(self, &mut Trial::new(&twin.files, &added, trial.place, trial.is_exact))?;
                self.best.twin = twin;
            }
        }
        Ok(())
    }
}
