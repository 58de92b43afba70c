//! Sums up a search: what moves, what stays and why, and what the evidence is.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Prospect, Sources, Target, Verdict};

use super::outputs::{Agreement, describe};
use super::planning::Objection;
use super::race::median;
use super::search::State;
use super::{Acceleration, Edit, Job, Kept, Left, NOTABLE, Split, Success};
use crate::learn::{self, Learnt};
use crate::profile::{self, Counts, Coverage, Profile, Region};
use crate::program::{Files, Form};
use crate::workspace::overriding_database;

/// How many files a sentence names.
const MOST_NAMED: usize = 3;

fn listed(names: &[&str]) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let rest = (more > 0).then(|| format!("{more} more"));
    let all = names.iter().take(MOST_NAMED).map(|name| name.to_string()).chain(rest).collect_vec();
    match &all[..] {
        [others @ .., last] if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => all.concat(),
    }
}

impl Job<'_> {
    pub(super) fn report(&self) -> Result<Acceleration> {
        let (sandbox, recording) = (self.bench.sandbox, self.bench.recording);
        self.bench.watch.begin("Summing up")?;
        let project = sandbox.project(&Files::new());
        let before = match &self.bench.seconds[..] {
            [] => recording.run.seconds,
            times => median(times),
        };
        // A forecast speaks only of the time in which the program computes.
        let scale = if self.goal.for_gpu { recording.busy_seconds } else { before };
        let after = before - scale * (1.0 - self.best.remainder());
        let edit = |(path, after): (&PathBuf, &Arc<[u8]>)| Edit {
            path: path.clone(),
            before: project.read(path),
            after: after.clone(),
        };
        let (mut files, mut notes) = (self.best.edition.files.clone(), self.notes());
        notes.extend(self.add_list(&mut files)?);
        let (build, run) =
            (!files.is_empty()).then(|| sandbox.instructions(&files)).transpose()?.unzip();
        let loops =
            profile::entries(recording, &Counts::default(), NOTABLE, &project, self.bench.watch)?;
        Ok(Acceleration {
            kept: self
                .best
                .successes
                .iter()
                .map(|success| self.kept(success, scale, after))
                .collect(),
            left: self.left(&loops, scale),
            seconds_before: before,
            seconds_after: after,
            build,
            run,
            estimated: self.goal.for_gpu,
            notes,
            edits: files.iter().map(edit).sorted_by_key(|edit| edit.before.is_some()).collect(),
            profile: Profile {
                seconds: recording.run.seconds,
                loops,
                notes: recording.notes.clone(),
            },
        })
    }

    /// Gives the project a list of its sources and flags, if it needs one and has none. Says so.
    fn add_list(&self, files: &mut Files) -> Result<Option<String>> {
        let Some(learnt) = self.bench.sandbox.missing_list(files) else { return Ok(None) };
        let has_own = Learnt::saved(&learnt.folder)?.is_some()
            || overriding_database(&learnt.folder).is_some();
        if has_own || !files.keys().all(|path| path.starts_with(&learnt.folder)) {
            let note = "`kernlift sync` and the editor lack this build's flags; see `kernlift learn-build`.";
            return Ok(Some(note.to_owned()));
        }
        files.insert(learnt.folder.join(learn::FILE), learnt.text()?.into_bytes().into());
        Ok(Some(format!(
            "{} tells `kernlift sync` and the editor the sources and their flags.",
            learn::FILE
        )))
    }

    /// A share of 1 stands for `scale` seconds, and the program takes `most` afterwards.
    fn kept(&self, success: &Success, scale: f64, most: f64) -> Kept {
        let Success { candidate, added, gain, kernel_seconds, copy_seconds } = success;
        let (region, share) = (&self.regions[*candidate], self.search.candidates[*candidate].share);
        let after = Split::fitted(*kernel_seconds, *copy_seconds, (share - gain) * scale, most);
        Kept {
            file: region.file.clone(),
            line: region.lines.0,
            last_line: region.lines.1,
            function: region.function.1.clone(),
            kernel: added.kernel.clone(),
            summary: added.summary.clone(),
            share,
            seconds_before: share * scale,
            seconds_after: after.total(),
            after,
            verified: self.machine.runs.is_some(),
        }
    }

    /// Why a loop stays that has been neither refused nor tried.
    fn untried(&self, number: usize, entry: &profile::Entry) -> Objection {
        let candidate = &self.search.candidates[number];
        let is_refused =
            [Verdict::Dependent, Verdict::Unsupported].map(Verdict::name).contains(&entry.verdict);
        let reason = match (&candidate.state, self.forecasts.get(&number)) {
            _ if is_refused || entry.verdict == Prospect::Extracted.name() => {
                return (entry.reason.clone(), entry.advice.clone());
            }
            (State::Planned(promise), Some(forecast)) if promise.worth < self.search.least => {
                format!(
                    "on a GPU, its kernels would take {:.3} s and their copies {:.3} s, in place of {:.3} s",
                    forecast.kernels, forecast.copies, forecast.replaced
                )
            }
            (State::Planned(promise), _) if self.search.is_foregone(promise) => {
                "about the same kernels have failed in a wider block".to_owned()
            }
            (State::Planned(promise), _) if promise.worth < self.search.least => {
                return (
                    "too little of its time is in loops that can move".to_owned(),
                    entry.advice.clone(),
                );
            }
            _ if !candidate.coverage.is_disjoint(&self.search.taken) => {
                "it also runs within what has been extracted".to_owned()
            }
            _ if candidate.share < self.search.least => {
                "it takes too little of the time to pay".to_owned()
            }
            _ => "it was not tried, as so many others had failed".to_owned(),
        };
        (reason, None)
    }

    /// Each failed trial, and the outermost loops that account for the rest of the time on the CPU.
    fn left(&self, entries: &[profile::Entry], scale: f64) -> Vec<Left> {
        let recording = self.bench.recording;
        let moved = self.search.candidates.iter().filter_map(|candidate| match &candidate.state {
            State::Kept(promise) => Some(&promise.moved),
            _ => None,
        });
        let moved: Coverage = moved.flatten().copied().collect();
        let (mut left, mut told) = (Vec::new(), Vec::<(&Coverage, bool)>::new());
        for (number, (region, candidate)) in
            self.regions.iter().zip(&self.search.candidates).enumerate()
        {
            let is_same = |entry: &&profile::Entry| {
                region.is_loop
                    && entry.file == region.file
                    && (entry.line, entry.last_line) == region.lines
            };
            let is_told = |only_final: bool| {
                told.iter().any(|(around, is_final)| {
                    region.coverage.is_subset(around) && (*is_final || !only_final)
                })
            };
            let has_moved =
                recording.share(region.coverage.intersection(&moved)) > candidate.share / 2.0;
            let (objection, is_final) = match (&candidate.state, entries.iter().find(is_same)) {
                (State::Failed(..), _) => (self.objections[&number].clone(), true),
                (State::Kept(_), _) | (_, None) => continue,
                _ if has_moved || is_told(true) => continue,
                // A refusal around it need not be what keeps a loop on the CPU.
                (State::Refused, _) => (self.objections[&number].clone(), false),
                (_, Some(entry)) => {
                    (self.untried(number, entry), entry.verdict != Prospect::Block.name())
                }
            };
            let is_repeated =
                left.iter().any(|earlier: &Left| earlier.reason == objection.0) && is_told(false);
            told.push((&region.coverage, is_final));
            if !is_repeated {
                left.push(Left::new(region, candidate.share, scale, objection));
            }
        }
        left
    }

    fn notes(&self) -> Vec<String> {
        let (best, sandbox) = (&self.best, self.bench.sandbox);
        let mut notes = self.bench.recording.notes.clone();
        if best.successes.is_empty() {
            return notes;
        }
        if self.goal.for_gpu {
            notes.push(
                "The times afterwards are estimates for a typical GPU, and were not measured. Starting its \
                 driver takes about 0.3 s more, so `auto` leaves a short run on the CPU."
                    .to_owned(),
            );
        }
        if !self.machine.builds_goal {
            notes.push(
                "The kernels could not be compiled here; `kernlift doctor` says why.".to_owned(),
            );
        }
        match self.machine.runs {
            None => notes.push(
                "No kernel could be run here, so run `kernlift verify` where there is a device."
                    .to_owned(),
            ),
            Some(target) => notes.extend(self.evidence(target)),
        }
        if let [slow @ .., _] = &best.first_runs[..]
            && !slow.is_empty()
        {
            let times = slow.iter().map(|seconds| format!("{seconds:.2} s")).join(", ");
            notes.push(format!("`auto` learns from a new build's first runs, which took {times}."));
        }
        if let Ok(mode) = std::env::var("KERNLIFT_MODE")
            && !self.goal.for_gpu
        {
            notes.push(format!("The times are those with KERNLIFT_MODE={mode}."));
        }
        if !sandbox.is_java && matches!(sandbox.program.form, Form::Commands { .. }) {
            notes.push(
                "The project's build alone does not compile the kernels: run it through `kernlift build`, or \
                 add the rules of `kernlift build-rules`."
                    .to_owned(),
            );
        }
        notes
    }

    /// What has been compared, for kernels of the target that `runs` here.
    fn evidence(&self, runs: Target) -> Vec<String> {
        let (best, mut written) = (&self.best, self.bench.written());
        written.retain(|name| !best.agreement.uncompared.iter().any(|it| describe(it) == *name));
        let form = if runs == self.goal.target { "" } else { ", in its OpenCL form," };
        let calls = if best.is_cut_short { "its first calls" } else { "every call" };
        let files = if written.is_empty() {
            String::new()
        } else {
            format!(", as are {}", listed(&written))
        };
        let files = if written.len() == 1 { files.replacen("are", "is", 1) } else { files };
        let mut notes = vec![format!(
            "Each kernel{form} agrees with its loop in {calls}. The exit status and the output are the original's{files}."
        )];
        let Agreement { set_aside, uncompared, .. } = &best.agreement;
        if best.has_frozen_clocks {
            notes.push(
                "The output varies from run to run, so it was also compared with the program's clocks stopped."
                    .to_owned(),
            );
        }
        if !uncompared.is_empty() {
            let names = listed(&uncompared.iter().map(describe).collect_vec());
            notes.push(format!(
                "Not compared, as the size or the presence varies in runs of the original too: {names}."
            ));
        }
        if !set_aside.is_empty() {
            let names = listed(&set_aside.keys().map(describe).collect_vec());
            let count: usize = set_aside.values().sum();
            notes.push(format!("Set aside, as runs of the original differ there too: {count} of the values in {names}."));
        }
        if let Some(leeway) = self.bench.leeway(!best.is_inexact) {
            let cause = match best.is_inexact {
                true => "Reordered sums and math functions change last digits",
                false => "The original may fuse operations, which changes last digits",
            };
            let found = match best.agreement.tolerated {
                0 => "None did".to_owned(),
                count => {
                    format!("{count} did, by at most {:.1e} of their size", best.agreement.largest)
                }
            };
            notes.push(format!(
                "{cause}, so numbers in text might differ by {:e} of their size, by {:e}, or by one in their last decimal. {found}.",
                leeway.relative, leeway.absolute
            ));
        }
        notes
    }
}

impl Left {
    fn new(region: &Region, share: f64, scale: f64, (reason, advice): Objection) -> Left {
        Left {
            file: region.file.clone(),
            line: region.lines.0,
            last_line: region.lines.1,
            function: region.function.1.clone(),
            share,
            seconds: share * scale,
            reason,
            advice,
        }
    }
}
