//! What a candidate promises: the time in the loops that would move, or what the cost model makes of that.

use std::path::Path;

use kernlift_core::{Forecast, Measured, Measurements, Project, Source};

use super::search::Promise;
use crate::isolate::catching;
use crate::profile::{Counts, Coverage, Recording, Region};

/// Why something stays, and what would change that.
pub type Objection = (String, Option<String>);

/// The part of a run that lies in one region.
struct Within<'a> {
    region: &'a Region,
    recording: &'a Recording,
    counts: &'a Counts,
}

impl Measurements for Within<'_> {
    fn of_loop(&self, file: &Path, start: usize) -> Option<Measured> {
        let all = self.recording.loop_at(file, start).map(|found| &found.coverage);
        let (own, whole) = all.map_or((0.0, 0.0), |all| {
            (
                self.recording.share(all.intersection(&self.region.coverage)),
                self.recording.share(all),
            )
        });
        // A function may have other callers.
        let part = if whole > 0.0 { own / whole } else { 1.0 };
        Some(Measured {
            calls: part * self.counts.calls(file, start)? as f64,
            iterations: self.counts.iterations(file, start).map(|count| part * count as f64),
            seconds: own * self.recording.busy_seconds,
        })
    }

    fn times(&self, file: &Path, offset: usize) -> Option<f64> {
        self.counts.around(file, offset).map(|times| times as f64)
    }
}

impl Within<'_> {
    /// How often the region has run. Outside all that is counted, that is as often as its least frequent loop.
    fn calls(&self) -> f64 {
        let Region { file, range, coverage, .. } = self.region;
        let inner = self.recording.loops.iter().filter(|found| found.coverage.is_subset(coverage));
        let fewest =
            || inner.filter_map(|found| self.counts.calls(&found.file, found.range.start)).min();
        self.counts.around(file, range.start).or_else(fewest).unwrap_or(1) as f64
    }
}

/// With `counts`, it is for a typical GPU, and has a forecast.
pub fn plan(
    region: &Region,
    recording: &Recording,
    counts: Option<&Counts>,
    project: &dyn Project,
) -> Result<(Promise, Option<Forecast>), Objection> {
    let source = Source::open(&region.file, project).map_err(|cause| (cause, None))?;
    let within = counts.map(|counts| Within { region, recording, counts });
    let run = within.as_ref().map(|within| (within.calls(), within as &dyn Measurements));
    let planned =
        catching(|| source.select(region.range.clone())?.map(|it| it.anatomy(run)).transpose());
    let anatomy = match planned.map_err(|fault| (fault.to_string(), None))? {
        Ok(Some(anatomy)) => anatomy,
        Ok(None) => return Err(("it holds no loop that can be selected".to_owned(), None)),
        Err(refused) => return Err((refused.refusal.reason, refused.refusal.help)),
    };
    let kernels =
        anatomy.kernels.iter().filter_map(|(file, start)| recording.loop_at(file, *start));
    let moved: Coverage = kernels
        .flat_map(|kernel| kernel.coverage.intersection(&region.coverage))
        .copied()
        .collect();
    let worth = match anatomy.forecast {
        Some(Forecast { replaced, kernels, copies }) => {
            (replaced - kernels - copies) / recording.busy_seconds
        }
        None => recording.share(&moved),
    };
    Ok((
        Promise { worth, moved, inexact: anatomy.inexact, has_shortfalls: anatomy.has_shortfalls },
        anatomy.forecast,
    ))
}
