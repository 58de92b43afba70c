//! Runs the user's program over launch shapes, tiles and unrollings, and stores the best for the device.

mod shape;
mod store;
pub(crate) mod timings;

use std::fs::{self, File};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::Subject;
use crate::program::{Watch, process};
pub use shape::{Freedom, Shape};
pub use store::path as shapes_path;
use timings::Timings;
pub use timings::{Kernel, Timing};

/// A shape is kept if it takes at most this share of the time of the best so far. Less is likely noise.
const WORTHWHILE: f64 = 0.95;

/// The times of one run, or what went wrong in it.
fn time(subject: &Subject, shape: Shape, watch: &Watch) -> Result<Result<Timings, String>> {
    let (mut program, report) = subject.reporting("KERNLIFT_TUNE_REPORT")?;
    program
        .env("KERNLIFT_SHAPE", shape.to_string())
        .env("KERNLIFT_TRACE", "0")
        .env_remove("KERNLIFT_VERIFY_REPORT");
    let errors = report.with_extension("errors");
    program.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&errors)?);
    let status = process::status(&mut program, watch)?;
    if !status.success() {
        let said = String::from_utf8_lossy(&fs::read(errors)?).into_owned();
        return Ok(Err(format!("the program failed ({status})\n{said}").trim_end().to_owned()));
    }
    Ok(Ok(timings::read(&String::from_utf8_lossy(&fs::read(report)?))?))
}

/// What the runs say of one kernel, with times in seconds.
pub struct Verdict {
    pub kernel: Kernel,
    /// That of the first run.
    pub timing: Timing,
    pub default: f64,
    pub better: Option<(Shape, f64)>,
}

/// The shapes that are worth trying for a kernel, after what has been found so far.
type Search = fn(&Verdict) -> Vec<Shape>;

/// The best size is found first, and then how far to unroll at that size.
const SEARCHES: [Search; 2] = [
    |verdict| verdict.timing.freedom.shapes(),
    |verdict| if verdict.timing.may_unroll { verdict.shape().unrollings() } else { Vec::new() },
];

impl Verdict {
    fn shape(&self) -> Shape {
        self.better.map(|(shape, _)| shape).unwrap_or_default()
    }

    /// Takes the fastest of the `tried` shapes if it is clearly better. A run in which the kernel was not launched
    /// as often as in the first does not count.
    fn weigh(&mut self, tried: Vec<Shape>, runs: &[(Shape, Timings)]) {
        let best = |shape: Shape| {
            let timings =
                runs.iter().filter(|run| run.0 == shape).filter_map(|run| run.1.get(&self.kernel));
            let complete = timings.filter(|timing| timing.launches == self.timing.launches);
            complete.map(|timing| timing.seconds).fold(f64::INFINITY, f64::min)
        };
        let default = best(Shape::default()).min(self.default);
        let so_far = best(self.shape()).min(default);
        let others = tried.into_iter().map(|shape| (shape, best(shape)));
        let fastest = others.min_by(|a, b| a.1.total_cmp(&b.1));
        let kept = Some((self.shape(), so_far)).filter(|_| so_far < WORTHWHILE * default);
        self.better = fastest.filter(|(_, seconds)| *seconds < WORTHWHILE * so_far).or(kept);
        self.default = default;
    }
}

/// Runs each shape for so many `rounds`, and keeps the choices in the file at `path`. `progress`
/// hears of each run, and of how many there are. The inner error is why nothing could be timed.
pub fn tune(
    subject: &Subject,
    rounds: usize,
    path: &Path,
    watch: &Watch,
    mut progress: impl FnMut(usize, usize),
) -> Result<Result<Vec<Verdict>, String>> {
    let first = time(subject, Shape::default(), watch)?.and_then(|first| match first.is_empty() {
        false => Ok(first),
        true if subject.is_built_here => Err("no kernel ran on a device; `kernlift verify` says why".to_owned()),
        true => Err("no kernel reported a time; the program must be built with -DKERNLIFT_VERIFY, and find a device".to_owned()),
    });
    let first = match first {
        Ok(first) => first,
        Err(reason) => return Ok(Err(reason)),
    };
    let verdict = |(kernel, timing): (Kernel, Timing)| Verdict {
        kernel,
        timing,
        default: timing.seconds,
        better: None,
    };
    let mut verdicts = first.into_iter().map(verdict).collect_vec();
    let (mut runs, mut done) = (Vec::new(), 0);
    for search in SEARCHES {
        // The shape to beat takes turns with the others, so that any other load falls on all of them alike.
        let open = verdicts.iter().filter(|verdict| done == 0 || !search(verdict).is_empty());
        let shapes = open.flat_map(|verdict| [vec![verdict.shape()], search(verdict)].concat());
        let turns = (0..rounds).cartesian_product(shapes.unique().collect_vec()).collect_vec();
        let count = done + turns.len();
        for (_, shape) in turns {
            done += 1;
            progress(done, count);
            runs.extend(time(subject, shape, watch)?.map(|timings| (shape, timings)));
        }
        verdicts.iter_mut().for_each(|verdict| verdict.weigh(search(verdict), &runs));
    }
    let chosen =
        verdicts.iter().map(|verdict| (&verdict.kernel, verdict.better.map(|(shape, _)| shape)));
    store::update(path, &chosen.collect_vec())
        .with_context(|| format!("cannot write {}", path.display()))?;
    Ok(Ok(verdicts))
}
