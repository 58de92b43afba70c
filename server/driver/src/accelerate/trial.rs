//! Builds an edition, and finds out whether it is right and whether it is faster.

use std::ffi::OsStr;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use itertools::Itertools;

use super::edition::Added;
use super::outputs::{self, Agreement, Leeway};
use super::race::{Race, WORTHWHILE};
use super::search::Setback;
use super::summary::Summary;
use crate::profile::Recording;
use crate::program::{
    Build, Conditions, Files, Outputs, Purpose, Run, Sandbox, Stream, Watch, Way,
};
use crate::tune::timings;
use crate::verify::{self, Kernel, Tolerance};

/// For the numbers in the output of a program that has inexact kernels. The first is `verify`'s for floats.
const LEEWAY: Leeway = Leeway { relative: 1e-4, absolute: 1e-12 };
/// `auto` needs a run to have the kernels built, one to try them, and then has its choice.
const LEARNING_RUNS: usize = 4;
/// The seconds that a driver may take to compile.
const COMPILING: f64 = 300.0;
/// The runtime's reasons have this in them if they are only `auto`'s.
const OVERRIDE: &str = "KERNLIFT_MODE=device";

type Variable<'a> = (&'a str, &'a OsStr);

/// The error with which a trial ends that has gone against its edition.
#[derive(Debug)]
pub struct Failure {
    pub setback: Setback,
    pub reason: String,
}

impl std::fmt::Display for Failure {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str(&self.reason)
    }
}

impl std::error::Error for Failure {}

pub fn fail<T>(setback: Setback, reason: String) -> Result<T> {
    Err(Failure { setback, reason }.into())
}

fn differ<T>(is_exact: bool, difference: String) -> Result<T> {
    let hint = "it reorders a sum or calls math functions; --tolerance and --absolute-tolerance set the limits";
    match is_exact {
        true => fail(Setback::Faulty, difference),
        false => fail(Setback::Inexact, format!("{difference} ({hint})")),
    }
}

/// What all trials share.
pub struct Bench<'a> {
    pub sandbox: &'a Sandbox,
    pub recording: &'a Recording,
    pub original: &'a Build,
    pub tolerance: Tolerance,
    pub watch: &'a Watch<'a>,
    /// Of runs of the original.
    references: Vec<Outputs>,
    is_disturbed: bool,
    /// The same with clocks that stand still, once that has been tried.
    frozen: Option<Vec<Outputs>>,
    /// The original's, in races.
    pub seconds: Vec<f64>,
}

/// One edition on the bench.
pub struct Trial<'t> {
    pub files: &'t Files,
    /// Its last extraction, and where that is.
    pub added: &'t Added,
    pub place: &'t str,
    outputs: Vec<Outputs>,
    /// Of its run with all that can be on the device there.
    pub summary: Option<Summary>,
    /// By its plan, and once it has been verified, by all the program's kernels.
    pub is_exact: bool,
    /// Whether `verify` has seen only the first calls.
    pub is_cut_short: bool,
}

impl<'t> Trial<'t> {
    pub fn new(files: &'t Files, added: &'t Added, place: &'t str, is_exact: bool) -> Trial<'t> {
        Trial {
            files,
            added,
            place,
            outputs: Vec::new(),
            summary: None,
            is_exact,
            is_cut_short: false,
        }
    }
}

fn on_device() -> Variable<'static> {
    ("KERNLIFT_MODE", "device".as_ref())
}

fn summed_up() -> Variable<'static> {
    ("KERNLIFT_TRACE", "summary".as_ref())
}

impl<'a> Bench<'a> {
    pub fn new(
        sandbox: &'a Sandbox,
        recording: &'a Recording,
        original: &'a Build,
        tolerance: Tolerance,
        watch: &'a Watch<'a>,
    ) -> Bench<'a> {
        // A JVM says that it has been given the sampler.
        let references = Vec::from_iter((!sandbox.is_java).then(|| recording.run.outputs.clone()));
        Bench {
            sandbox,
            recording,
            original,
            tolerance,
            watch,
            references,
            is_disturbed: false,
            frozen: None,
            seconds: Vec::new(),
        }
    }

    pub fn build(&self, trial: &Trial, purpose: Purpose) -> Result<Build> {
        self.watch.begin(&format!("Building with {}", trial.place))?;
        self.sandbox.build(self.original, trial.files, purpose, self.watch)?.or_else(|said| {
            let line =
                said.lines().find(|line| line.contains("error") || line.contains("undefined"));
            fail(
                Setback::Faulty,
                format!("the program does not build with it: {}", line.unwrap_or(&said)),
            )
        })
    }

    fn run(&self, build: &Build, variables: &[Variable], limit: Option<Duration>) -> Result<Run> {
        self.sandbox.run(build, Conditions { way: Way::Plain, variables, limit }, self.watch)
    }

    /// A run whose outputs are to be compared with those of the original's usual runs.
    fn run_changed(
        &self,
        trial: &mut Trial,
        build: &Build,
        variables: &[Variable],
        may_compile: bool,
    ) -> Result<(f64, Option<Summary>)> {
        let (run, summary) = self.run_alike(build, Way::Plain, variables, may_compile)?;
        trial.outputs.push(run.outputs);
        Ok((run.seconds, summary))
    }

    /// A run that has to end as the original does.
    fn run_alike(
        &self,
        build: &Build,
        way: Way,
        variables: &[Variable],
        may_compile: bool,
    ) -> Result<(Run, Option<Summary>)> {
        let limit = self.recording.limit(5.0, if may_compile { COMPILING } else { 10.0 });
        let mut run = self.sandbox.run(build, Conditions { way, variables, limit }, self.watch)?;
        if run.status.is_none() {
            return fail(
                Setback::NoFaster,
                format!("with it, the program had not ended after {:.0} s", run.seconds),
            );
        }
        let (summary, errors) = Summary::take(&run.errors());
        run.outputs.insert(Stream::Errors, Some(self.sandbox.keep(&errors)?));
        if run.status != self.recording.run.status {
            return fail(
                Setback::Faulty,
                format!("with it, the program ends otherwise {}", run.ending().lines().join(": ")),
            );
        }
        Ok((run, summary))
    }

    /// Runs all that can be on the device there, whatever `auto` would do.
    pub fn run_on_device(&self, trial: &mut Trial, build: &Build) -> Result<()> {
        self.watch.begin(&format!("Running {} on the device", trial.place))?;
        (_, trial.summary) = self.run_changed(trial, build, &[on_device(), summed_up()], true)?;
        match trial.summary.as_ref().and_then(|summary| summary.objection(trial.added)) {
            Some(why) => fail(Setback::Faulty, format!("none of its kernels ran: {why}")),
            None => Ok(()),
        }
    }

    /// Runs it as the user will, until `auto` has taken to the device. Gives the runs' seconds.
    pub fn teach(&self, trial: &mut Trial, build: &Build) -> Result<Vec<f64>> {
        let (mut times, mut objection, mut with_launches) = (Vec::new(), None, 0);
        while times.len() < LEARNING_RUNS {
            self.watch.begin(&format!(
                "Letting auto weigh {}, run {}",
                trial.place,
                times.len() + 1
            ))?;
            let (seconds, summary) =
                self.run_changed(trial, build, &[summed_up()], with_launches == 0)?;
            times.push(seconds);
            objection =
                summary.and_then(|summary| summary.objection(trial.added).map(str::to_owned));
            with_launches += usize::from(objection.is_none());
            if with_launches > 1
                || (with_launches > 0 && seconds < WORTHWHILE * self.recording.busy_seconds)
            {
                break;
            }
        }
        match objection {
            Some(why) if !why.contains(OVERRIDE) => {
                fail(Setback::Faulty, format!("none of its kernels ran: {why}"))
            }
            Some(why) => fail(
                if with_launches > 0 { Setback::NoFaster } else { Setback::Unused },
                format!("with this input, auto leaves it on the CPU: {why}"),
            ),
            None => Ok(times),
        }
    }

    /// The same for the original, if it has kernels of its own.
    pub fn teach_original(&self) -> Result<()> {
        for _ in (1..LEARNING_RUNS).filter(|_| self.original.has_kernels) {
            self.watch.begin("Letting auto weigh the kernels that the program has")?;
            self.run(self.original, &[], None)?;
        }
        Ok(())
    }

    /// Against the `best` build so far, which is the original if there is none.
    pub fn race(&mut self, trial: &mut Trial, build: &Build, best: Option<&Build>) -> Result<Race> {
        let mut race = Race::default();
        loop {
            self.watch.begin(&format!("Timing {}, pair {}", trial.place, race.before.len() + 1))?;
            // Which comes first changes too, as the load may rise or fall.
            for is_changed in [race.before.len() % 2 == 1, race.before.len() % 2 == 0] {
                if is_changed {
                    race.after.push(self.run_changed(trial, build, &[], false)?.0);
                    continue;
                }
                let run = self.run(best.unwrap_or(self.original), &[], None)?;
                race.before.push(run.seconds);
                self.seconds.extend(best.is_none().then_some(run.seconds));
                if best.is_none() && !self.original.has_kernels {
                    self.references.push(run.outputs);
                }
            }
            let [before, after] =
                [&race.before, &race.after].map(|times| super::race::median(times));
            match race.verdict() {
                None => {}
                Some(true) => return Ok(race),
                Some(false) => {
                    let reason = format!(
                        "it is not clearly faster: {after:.2} s with it, and {before:.2} s without"
                    );
                    return fail(Setback::NoFaster, reason);
                }
            }
        }
    }

    /// The records of a run in which each kernel is compared with its loop, and whether it has ended.
    fn verified(&self, build: &Build, limit: Option<Duration>) -> Result<(Vec<Kernel>, bool)> {
        let (report, tolerances) = (self.sandbox.record("verified"), self.tolerance.variables());
        let mut variables = vec![on_device(), ("KERNLIFT_VERIFY_REPORT", report.as_os_str())];
        variables.extend(tolerances.iter().map(|(name, value)| (*name, value.as_ref())));
        let run = self.run(build, &variables, limit)?;
        let records = fs::read(&report).unwrap_or_default();
        Ok((verify::sum_up(io::Cursor::new(records))?.0, run.status.is_some()))
    }

    /// That takes far longer than a run, so it may end once each kernel has been seen.
    pub fn verify(&self, trial: &mut Trial, build: &Build) -> Result<()> {
        self.watch
            .begin(&format!("Checking the kernels of {} against their loops", trial.place))?;
        let launchers = trial.summary.as_ref().map(|summary| summary.launchers(trial.added));
        let (mut kernels, mut has_ended) = (Vec::new(), false);
        let is_unseen = |kernels: &[Kernel]| {
            let is_seen = |name: &&str| {
                kernels.iter().any(|seen| seen.kernel == *name && seen.device_calls > 0)
            };
            !launchers.as_ref().is_some_and(|all| all.iter().all(is_seen))
        };
        for limit in [self.recording.limit(2.0, 3.0), self.recording.limit(50.0, COMPILING)] {
            (kernels, has_ended) = self.verified(build, limit)?;
            if has_ended || !is_unseen(&kernels) {
                break;
            }
        }
        if let Some((kernel, first)) =
            kernels.iter().find_map(|kernel| Some((kernel, kernel.total.first.as_ref()?)))
        {
            let values = format!(
                "{} is {} on the device and {} in the loop",
                first.element, first.device, first.r#loop
            );
            return differ(kernel.total.exact, format!("a kernel differs from its loop: {values}"));
        }
        kernels.retain(|kernel| kernel.device_calls > 0);
        if !kernels.iter().any(|kernel| trial.added.has_launcher(&kernel.kernel))
            || (!has_ended && is_unseen(&kernels))
        {
            return fail(
                Setback::Faulty,
                "its kernels could not be checked against their loops".to_owned(),
            );
        }
        (trial.is_exact, trial.is_cut_short) =
            (kernels.iter().all(|kernel| kernel.total.exact), !has_ended);
        Ok(())
    }

    pub fn leeway(&self, is_exact: bool) -> Option<Leeway> {
        (!is_exact || self.sandbox.may_fuse).then_some(Leeway {
            relative: self.tolerance.relative.unwrap_or(LEEWAY.relative),
            absolute: self.tolerance.absolute.unwrap_or(LEEWAY.absolute),
        })
    }

    /// Nothing if the original ends otherwise in this way.
    fn reference(&self, way: Way) -> Result<Option<Outputs>> {
        self.watch.begin("Running the original again, to see what varies")?;
        let variables = [("KERNLIFT_MODE", "cpu".as_ref())];
        let conditions =
            Conditions { way, variables: &variables, limit: self.recording.limit(5.0, 10.0) };
        let run = self.sandbox.run(self.original, conditions, self.watch)?;
        // A program may not bear other clocks.
        Ok((run.status == self.recording.run.status).then_some(run.outputs))
    }

    fn add_reference(&mut self, way: Way) -> Result<()> {
        self.reference(way).map(|outputs| self.references.extend(outputs))
    }

    /// Compares the outputs of its runs so far with the original's.
    pub fn compare(&mut self, trial: &Trial, leeway: Option<Leeway>) -> Result<Agreement> {
        if self.references.is_empty() {
            self.add_reference(Way::Plain)?;
        }
        if self.references.is_empty() {
            return fail(Setback::Faulty, "the original does not end alike in each run".to_owned());
        }
        let mut compared = outputs::compare(&self.references, &trial.outputs, leeway)?;
        // A time with few digits, or a date, may have been the same in all runs so far.
        if compared.is_err() && (!self.is_disturbed || self.sandbox.is_java) {
            self.is_disturbed = true;
            self.add_reference(Way::Disturbed)?;
            self.add_reference(Way::Plain)?;
            compared = outputs::compare(&self.references, &trial.outputs, leeway)?;
        }
        compared.or_else(|difference| {
            differ(trial.is_exact, format!("the output changes: {difference}"))
        })
    }

    /// A result may depend on a clock too, by a seed or a limit on time, and is then set aside with the times. So
    /// this compares runs in which the clocks stand still, unless the program does not bear that.
    pub fn compare_frozen(&mut self, trial: &Trial, build: &Build) -> Result<Option<Agreement>> {
        let (way, leeway) = (Way::Frozen { is_held_up: false }, self.leeway(trial.is_exact));
        if self.frozen.is_none() && !self.sandbox.is_java {
            self.frozen = Some(Vec::from_iter(self.reference(way)?));
        }
        let mut references = self.frozen.clone().unwrap_or_default();
        if references.is_empty() {
            return Ok(None);
        }
        self.watch.begin(&format!("Running {} with the clocks stopped", trial.place))?;
        let changed = [self.run_alike(build, way, &[on_device()], true)?.0.outputs];
        let mut compared = outputs::compare(&references, &changed, leeway)?;
        if compared.is_err() && references.len() == 1 {
            references.extend(self.reference(Way::Frozen { is_held_up: true })?);
            references.extend(self.reference(way)?);
            compared = outputs::compare(&references, &changed, leeway)?;
            self.frozen = Some(references);
        }
        compared.map(Some).or_else(|difference| {
            let reason = format!("with the clocks stopped, the output changes: {difference}");
            differ(trial.is_exact, reason)
        })
    }

    /// The files that the original writes.
    pub fn written(&self) -> Vec<&str> {
        let streams = self.references.iter().take(1).flat_map(Outputs::keys);
        streams.filter(|stream| matches!(stream, Stream::File(_))).map(outputs::describe).collect()
    }

    /// The seconds in the kernels of the last extraction, from a run that waits for each.
    pub fn time_kernels(&self, trial: &Trial, build: &Build) -> Result<f64> {
        self.watch.begin(&format!("Timing the kernels of {}", trial.place))?;
        let report = self.sandbox.record("timed");
        self.run(
            build,
            &[("KERNLIFT_TUNE_REPORT", report.as_os_str())],
            self.recording.limit(10.0, COMPILING),
        )?;
        let timings =
            timings::read(&String::from_utf8_lossy(&fs::read(report).unwrap_or_default()))?;
        let own = timings.iter().filter(|(kernel, _)| trial.added.has_launcher(&kernel.name));
        Ok(own.fold(0.0, |sum, (_, timing)| sum + timing.seconds))
    }
}
