//! The times that one run of a program reports for its kernels.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use itertools::Itertools;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel {
    /// The generated function, whose name ends in a fingerprint of the loop.
    pub launcher: String,
    pub name: String,
    pub device: String,
}

/// What can be chosen about a kernel's launches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    #[default]
    Fixed,
    /// On a CPU, the chunks for each core.
    Chunks,
    /// On a GPU, the threads in a group, along one axis or two.
    Line,
    Plane,
}

impl Freedom {
    pub fn shapes(self) -> &'static [&'static str] {
        match self {
            Freedom::Fixed => &[],
            Freedom::Chunks => &["1x1", "2x1", "4x1", "32x1", "128x1"],
            Freedom::Line => &["32x1", "64x1", "128x1", "256x1", "512x1"],
            Freedom::Plane => &[
                "8x8", "16x16", "32x2", "32x4", "32x8", "32x16", "64x4", "128x1", "256x1", "512x1",
            ],
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub freedom: Freedom,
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
        timing.freedom = timing.freedom.max(match &*freedom {
            "chunks" => Freedom::Chunks,
            "line" => Freedom::Line,
            "plane" => Freedom::Plane,
            _ => Freedom::Fixed,
        });
        timing.launches += 1;
        timing.seconds += nanoseconds.parse::<u64>().with_context(unreadable)? as f64 * 1e-9;
    }
    Ok(timings)
}
