//! Where a run has spent its time, by the statements of its sources.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use itertools::Itertools;
use kernlift_core::{Outline, Project, Source, is_generated};

use super::samples::{self, Place};
use crate::program::{Build, Conditions, Files, Run, Sandbox, Watch, Way};

/// Some of a recording's stacks, by their numbers.
pub type Coverage = BTreeSet<usize>;

/// Statements in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub file: PathBuf,
    pub range: Range<usize>,
    /// The number of its function in the file, and its name.
    pub function: (usize, String),
    pub lines: (usize, usize),
    pub is_loop: bool,
    /// The stacks that pass through it.
    pub coverage: Coverage,
    /// How many calls lie around it, at the least.
    pub depth: usize,
}

/// A stack's way through one file.
struct Frame {
    stack: usize,
    depth: usize,
    range: Range<usize>,
}

pub struct Recording {
    pub run: Run,
    /// Of the CPU time, for each stack.
    shares: Vec<f64>,
    /// What a share of 1 stands for: the run's time, less what it has spent waiting.
    pub busy_seconds: f64,
    frames: BTreeMap<PathBuf, Vec<Frame>>,
    /// Of the functions that have been met.
    outlines: Vec<(PathBuf, usize, Outline)>,
    /// Those with any share, the largest first, and each before those in it.
    pub loops: Vec<Region>,
    /// What has run behind the guards of earlier extractions.
    pub extracted: Coverage,
    pub notes: Vec<String>,
}

/// With fewer seconds of samples, shares are too rough to choose by.
const SHORT: f64 = 0.2;

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

/// The byte that a place stands for, or else its line.
fn bytes_of(place: &Place, source: &Source) -> Range<usize> {
    let line = source.text().lines(place.line.max(1), place.line.max(1));
    let at = (line.start + place.column).wrapping_sub(1);
    if place.column > 0 && line.contains(&at) { at..at + 1 } else { line }
}

impl Recording {
    /// Runs the program with all its loops on the CPU.
    pub fn take(sandbox: &Sandbox, build: &Build, watch: &Watch) -> Result<Recording> {
        watch.begin("Running it, and taking samples")?;
        let variables = [("KERNLIFT_MODE", "cpu".as_ref())];
        let run = sandbox.run(
            build,
            Conditions { way: Way::Sampled, variables: &variables, limit: None },
            watch,
        )?;
        let samples = samples::of(sandbox)?;
        let seconds: f64 = samples.values().sum();
        let has_places = samples.keys().any(|stack| !stack.is_empty());
        let mut notes = Vec::new();
        match run.status.and_then(|status| status.code()) {
            Some(0) => {}
            // A shell reports a signal in this way.
            Some(code) if has_places && !(129..=159).contains(&code) => {
                notes.push(format!("The program ends with status {code}."))
            }
            _ => bail!("the program failed {}", run.ending()),
        }
        if !has_places && run.seconds > SHORT {
            notes.push(
                "No sample fell in the project's code. The program has to be one that the build has \
                 made, and must not be stripped."
                    .to_owned(),
            );
        } else if seconds < SHORT {
            notes.push(
                "The run is too short to tell much: give it an input that takes a second or more."
                    .to_owned(),
            );
        }
        let mut recording = Recording {
            shares: samples.values().map(|own| own / seconds).collect(),
            busy_seconds: run.seconds.min(seconds),
            run,
            frames: BTreeMap::new(),
            outlines: Vec::new(),
            loops: Vec::new(),
            extracted: Coverage::new(),
            notes,
        };
        watch.begin("Reading the code that has run")?;
        let places = samples.keys().enumerate().flat_map(|(stack, places)| {
            places
                .iter()
                .rev()
                .enumerate()
                .map(move |(depth, place)| (&place.file, (stack, depth, place)))
        });
        let project = sandbox.project(&Files::new());
        for (file, places) in places.into_group_map().into_iter().sorted() {
            watch.check()?;
            recording.add_file(file, &places, &project);
        }
        let mut loops = std::mem::take(&mut recording.loops);
        recording.rank(&mut loops);
        Ok(Recording { loops, ..recording })
    }

    fn add_file(&mut self, file: &Path, places: &[(usize, usize, &Place)], project: &dyn Project) {
        let is_users = project.read(file).is_some_and(|bytes| !is_generated(&bytes));
        let Some(Ok(source)) = is_users.then(|| Source::open(file, project)) else { return };
        let frame = |&(stack, depth, place): &(_, _, _)| Frame {
            stack,
            depth,
            range: bytes_of(place, &source),
        };
        self.frames.insert(file.to_owned(), places.iter().map(frame).collect());
        for function in 0..source.function_count() {
            if self.coverage(file, &source.function_range(function)).is_empty() {
                continue;
            }
            let outline = source.outline(function);
            for site in &outline.loops {
                let coverage = self.coverage(file, &(site.lead..site.range.end));
                // The loop of a stream is also found from its lambda.
                let is_known =
                    self.loops.iter().any(|known| known.file == file && known.range == site.range);
                if !coverage.is_empty() && !is_known {
                    let region = self.region(&source, file, function, site.range.clone());
                    self.loops.push(Region { coverage, is_loop: true, ..region });
                }
            }
            let guarded =
                outline.guards.iter().flat_map(|guard| self.coverage(file, guard)).collect_vec();
            self.extracted.extend(guarded);
            self.outlines.push((file.to_owned(), function, outline));
        }
    }

    fn frames_in(&self, file: &Path, range: &Range<usize>) -> impl Iterator<Item = &Frame> {
        self.frames
            .get(file)
            .into_iter()
            .flatten()
            .filter(move |frame| overlap(&frame.range, range))
    }

    fn coverage(&self, file: &Path, range: &Range<usize>) -> Coverage {
        self.frames_in(file, range).map(|frame| frame.stack).collect()
    }

    fn region(&self, source: &Source, file: &Path, function: usize, range: Range<usize>) -> Region {
        Region {
            file: file.to_owned(),
            function: (function, source.function_name(function).to_owned()),
            lines: (source.text().line(range.start), source.text().line(range.end - 1)),
            is_loop: false,
            coverage: self.coverage(file, &range),
            depth: self.frames_in(file, &range).map(|frame| frame.depth).min().unwrap_or(0),
            range,
        }
    }

    pub fn share<'c>(&self, stacks: impl IntoIterator<Item = &'c usize>) -> f64 {
        stacks.into_iter().fold(0.0, |sum, &stack| sum + self.shares[stack]).min(1.0)
    }

    pub fn rank(&self, regions: &mut [Region]) {
        regions.sort_by(|a, b| {
            let place = |region: &Region| (region.depth, std::cmp::Reverse(region.range.len()));
            self.share(&b.coverage)
                .total_cmp(&self.share(&a.coverage))
                .then(place(a).cmp(&place(b)))
        });
    }

    /// The stretches of neighbouring statements that begin and end with one whose share is at least `least`.
    /// Of a long sequence, only the widest.
    pub fn stretches(&self, least: f64, project: &dyn Project) -> Vec<Region> {
        const LONG: usize = 5;
        let mut found = Vec::new();
        for (file, outlines) in &self.outlines.iter().chunk_by(|(file, ..)| file) {
            let Ok(source) = Source::open(file, project) else { continue };
            for (_, function, outline) in outlines {
                for sequence in &outline.sequences {
                    let hot = sequence
                        .iter()
                        .filter(|range| self.share(&self.coverage(file, range)) >= least);
                    let hot = hot.collect_vec();
                    for ((first, start), (last, end)) in hot.iter().enumerate().tuple_combinations()
                    {
                        if hot.len() <= LONG || last - first + 2 >= hot.len() {
                            found.push(self.region(&source, file, *function, start.start..end.end));
                        }
                    }
                }
            }
        }
        found
    }

    pub fn loop_at(&self, file: &Path, start: usize) -> Option<&Region> {
        self.loops.iter().find(|found| found.file == file && found.range.start == start)
    }

    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.frames.keys()
    }

    /// For a run that may take so many `times` as long, and so many seconds `more`.
    pub fn limit(&self, times: f64, more: f64) -> Option<Duration> {
        Some(Duration::from_secs_f64(times * self.run.seconds + more))
    }
}
