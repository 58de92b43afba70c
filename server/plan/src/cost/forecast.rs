//! How long a selection would take on a typical GPU, from the counts and times of a run on the CPU.

use std::collections::BTreeMap;
use std::path::Path;

use kernlift_analysis::{Access, TracedLoop};
use kernlift_ir::{Program, Span};

use super::TYPICAL_COUNT;
use crate::{Direction, Loss, Offload, Plan};

/// The seconds of a launch, and of a copy or a wait for a result, however small.
const LAUNCH: f64 = 5e-6;
const WAIT: f64 = 10e-6;
const BYTES_PER_SECOND: f64 = 12e9;
/// This many threads do what one core does, and a whole GPU what that many cores do.
const THREADS_FOR_A_CORE: f64 = 32.0;
const CORES: f64 = 30.0;
/// What an iteration of a loop on the host is taken to fetch and send back.
const BYTES_PER_ITERATION: f64 = 16.0;

/// What one loop did in a run, while the selection was running.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    pub calls: f64,
    pub iterations: Option<f64>,
    pub seconds: f64,
}

/// A run of the program. Places are files with offsets.
pub trait Measurements {
    /// Of the loop that begins there.
    fn of_loop(&self, file: &Path, start: usize) -> Option<Measured>;
    /// How often the code there ran.
    fn times(&self, file: &Path, offset: usize) -> Option<f64>;
}

/// In seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Forecast {
    /// What the kernels' loops take on the CPU.
    pub replaced: f64,
    pub kernels: f64,
    pub copies: f64,
}

/// The seconds in which so many bytes cross a typical link to a GPU.
pub fn seconds_to_copy(bytes: f64) -> f64 {
    bytes / BYTES_PER_SECOND
}

fn measured(run: &dyn Measurements, program: &Program, span: Span) -> Option<Measured> {
    run.of_loop(&program[span.file].path, span.start as usize)
}

impl Plan<'_> {
    fn mean_count(&self, traced: &TracedLoop, run: &dyn Measurements) -> f64 {
        let found = measured(run, self.trace.program, traced.stmt.span);
        let mean = found.and_then(|found| Some(found.iterations? / found.calls.max(1.0)));
        let known = || traced.count.as_ref().map(|count| self.typical(count));
        mean.or_else(known).unwrap_or(TYPICAL_COUNT as f64).max(1.0)
    }

    /// The launches of one call, and the threads of each.
    fn measured_launches(&self, run: &dyn Measurements) -> (f64, f64) {
        let counts = self.levels.iter().map(|level| self.mean_count(self.traced(level), run));
        let launches = if self.skew.is_some() { counts.clone().sum() } else { 1.0 };
        (launches, counts.product::<f64>() / launches)
    }

    /// An element for each iteration of the loops that an access follows. One that data decide
    /// follows the threads.
    fn measured_elements(&self, access: &Access, run: &dyn Measurements) -> f64 {
        let (trace, location) = (&self.trace, &access.location);
        let is_row = trace[location.object].table().is_some();
        let mut counts = Vec::new();
        for traced in trace.loops_around(access) {
            let is_level = self.levels.iter().any(|level| self.traced(level).id == traced.id);
            let is_indirect =
                is_row || !location.offset.atoms().iter().all(|&atom| trace.atoms.is_regular(atom));
            if location.offset.mentions(traced.iteration) || (is_indirect && is_level) {
                counts.push(self.mean_count(traced, run));
            }
        }
        counts.iter().product()
    }

    /// Each array's name and size, and whether it travels both ways.
    fn measured_arrays(&self, run: &dyn Measurements) -> impl Iterator<Item = (&str, f64, bool)> {
        self.buffers.iter().map(move |(&object, buffer)| {
            let trace = &self.trace;
            let size = trace.program.layout(&trace[object].element).map_or(1, |layout| layout.size);
            let accesses = trace.accesses.iter().filter(|access| access.location.object == object);
            let elements = accesses.map(|access| self.measured_elements(access, run));
            let is_one_way = matches!(
                buffer.direction,
                Direction::In | Direction::Overwrite { is_read: false, .. }
            );
            (&*trace[object].name, elements.fold(0.0, f64::max) * size as f64, !is_one_way)
        })
    }
}

impl Offload<'_> {
    /// For a selection that ran so many `times`.
    pub fn forecast(&self, times: f64, run: &dyn Measurements) -> Forecast {
        let (program, steps, shortfalls): (_, Vec<(Span, Vec<&Plan>)>, &[_]) = match self {
            Offload::Loop(plan) => {
                (plan.trace.program, vec![(plan.trace.selected.span, vec![plan])], &[])
            }
            Offload::Block(block) => {
                let steps = block.steps.iter().map(|step| {
                    (step.stmt.span, step.stages.iter().map(|stage| &stage.plan).collect())
                });
                (block.program, steps.collect(), &block.shortfalls)
            }
        };
        let (mut forecast, mut arrays) = (Forecast::default(), BTreeMap::new());
        let mut most_calls = times;
        for (span, plans) in &steps {
            let found = measured(run, program, *span).filter(|found| found.calls > 0.0);
            let Some(Measured { calls, seconds, .. }) = found else { continue };
            forecast.replaced += seconds;
            most_calls = most_calls.max(calls);
            for plan in plans {
                let (launches, threads) = plan.measured_launches(run);
                let speed = (threads / THREADS_FOR_A_CORE).min(CORES);
                forecast.kernels +=
                    calls * launches * LAUNCH + seconds / plans.len() as f64 / speed;
                forecast.copies += if plan.combined.is_empty() { 0.0 } else { calls * WAIT };
                for (name, size, returns) in plan.measured_arrays(run) {
                    let known = arrays.entry(name).or_insert((0.0, false));
                    *known = (size.max(known.0), returns || known.1);
                }
            }
        }
        let bytes: f64 =
            arrays.values().map(|&(size, returns)| if returns { 2.0 * size } else { size }).sum();
        let latency = WAIT * arrays.len() as f64;
        forecast.copies += times * (latency + seconds_to_copy(bytes));
        for shortfall in shortfalls {
            let (file, offset) =
                (&program[shortfall.span.file].path, shortfall.span.start as usize);
            forecast.copies += match (shortfall.loss, run.of_loop(file, offset)) {
                (Loss::Loop, Some(Measured { calls, iterations: Some(iterations), .. })) => {
                    let touched = (iterations * BYTES_PER_ITERATION).min(calls * bytes);
                    calls * WAIT + seconds_to_copy(touched)
                }
                _ => {
                    let evictions = run.times(file, offset).unwrap_or(most_calls).min(most_calls);
                    evictions * (latency + seconds_to_copy(bytes))
                }
            };
        }
        forecast
    }
}
