//! Runs the user's program over launch shapes, and stores the best for the device.

mod store;
pub(crate) mod timings;

use std::fs;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::Subject;
pub use store::path as shapes_path;
pub use timings::{Freedom, Kernel};
use timings::{Timing, Timings};

/// What `KERNLIFT_SHAPE` is set to for the runtime's own choice.
const DEFAULT: &str = "default";
/// A shape is kept if it takes at most this share of the default's time. Less is likely noise.
const WORTHWHILE: f64 = 0.95;

/// The times of one run, or what went wrong in it.
fn time(subject: &Subject, shape: &str) -> Result<Result<Timings, String>> {
    let (mut program, report) = subject.reporting("KERNLIFT_TUNE_REPORT")?;
    program
        .env("KERNLIFT_SHAPE", shape)
        .env("KERNLIFT_TRACE", "0")
        .env_remove("KERNLIFT_VERIFY_REPORT");
    let name = program.get_program().display().to_string();
    let ended =
        program.stdout(Stdio::null()).output().with_context(|| format!("cannot run {name}"))?;
    if !ended.status.success() {
        let said = String::from_utf8_lossy(&ended.stderr);
        return Ok(Err(format!("the program failed ({})\n{said}", ended.status)
            .trim_end()
            .to_owned()));
    }
    Ok(Ok(timings::read(&String::from_utf8_lossy(&fs::read(report)?))?))
}

/// What the runs say of one kernel, with times in seconds.
pub struct Verdict {
    pub kernel: Kernel,
    pub freedom: Freedom,
    pub default: f64,
    pub better: Option<(&'static str, f64)>,
}

impl Verdict {
    /// A run in which the kernel was not launched as often as in the `first` does not count.
    fn of(kernel: Kernel, first: Timing, runs: &[(&str, Timings)]) -> Verdict {
        let best = |shape: &str| {
            let timings =
                runs.iter().filter(|run| run.0 == shape).filter_map(|run| run.1.get(&kernel));
            let complete = timings.filter(|timing| timing.launches == first.launches);
            complete.map(|timing| timing.seconds).fold(f64::INFINITY, f64::min)
        };
        let default = best(DEFAULT).min(first.seconds);
        let others = first.freedom.shapes().iter().map(|&shape| (shape, best(shape)));
        let fastest = others.min_by(|a, b| a.1.total_cmp(&b.1));
        let better = fastest.filter(|(_, seconds)| *seconds < WORTHWHILE * default);
        Verdict { kernel, freedom: first.freedom, default, better }
    }
}

/// Runs each shape for so many `rounds`, and keeps the choices in the file at `path`. `progress`
/// hears of each run, and of how many there are. The inner error is why nothing could be timed.
pub fn tune(
    subject: &Subject,
    rounds: usize,
    path: &Path,
    mut progress: impl FnMut(usize, usize),
) -> Result<Result<Vec<Verdict>, String>> {
    let first = time(subject, DEFAULT)?.and_then(|first| match first.is_empty() {
        false => Ok(first),
        true if subject.is_built_here => Err("no kernel ran on a device; `kernlift verify` says why".to_owned()),
        true => Err("no kernel reported a time; the program must be built with -DKERNLIFT_VERIFY, and find a device".to_owned()),
    });
    let first = match first {
        Ok(first) => first,
        Err(reason) => return Ok(Err(reason)),
    };
    let shapes = first.values().flat_map(|timing| timing.freedom.shapes()).copied();
    let shapes = [DEFAULT].into_iter().chain(shapes).unique().collect_vec();
    // The shapes take turns, so that any other load falls on all of them alike.
    let mut runs = Vec::new();
    for (done, (_, &shape)) in (0..rounds).cartesian_product(&shapes).enumerate() {
        progress(done + 1, rounds * shapes.len());
        runs.extend(time(subject, shape)?.map(|timings| (shape, timings)));
    }
    let verdicts = first.into_iter().map(|(kernel, timing)| Verdict::of(kernel, timing, &runs));
    let verdicts = verdicts.collect_vec();
    let chosen =
        verdicts.iter().map(|verdict| (&verdict.kernel, verdict.better.map(|(shape, _)| shape)));
    store::update(path, &chosen.collect_vec())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Ok(verdicts))
}
