//! The times that one run of a program reports for its kernels.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::Freedom;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel {
    /// The generated function, whose name ends in a fingerprint of the loop.
    pub launcher: String,
    pub name: String,
    pub device: String,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub freedom: Freedom,
    pub may_unroll: bool,
    pub launches: usize,
    pub seconds: f64,
}

pub type Timings = BTreeMap<Kernel, Timing>;

/// Sums a report, which has a line for each launch.
pub fn read(report: &str) -> Result<Timings> {
    let mut timings = Timings::new();
    for line in report.lines() {
        let unreadable = || format!("the program reported an unreadable time: {line:?}");
        let (launcher, name, freedom, nanoseconds, device) =
            line.splitn(5, ' ').map(str::to_owned).collect_tuple().with_context(unreadable)?;
        let timing = timings.entry(Kernel { launcher, name, device }).or_default();
        let of_launches = freedom.strip_suffix("+unrolling");
        timing.may_unroll |= of_launches.is_some();
        timing.freedom = timing.freedom.max(match of_launches.unwrap_or(&freedom) {
            "chunks" => Freedom::Chunks,
            "line" => Freedom::Line,
            "plane" => Freedom::Plane,
            "tiles" => Freedom::Tiles,
            _ => Freedom::Fixed,
        });
        timing.launches += 1;
        timing.seconds += nanoseconds.parse::<u64>().with_context(unreadable)? as f64 * 1e-9;
    }
    Ok(timings)
}
