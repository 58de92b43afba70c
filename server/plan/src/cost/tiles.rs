//! What a step of an inner loop takes on a GPU, with one kind of tile or another, and when runs pay. Times are in
//! operations of one warp.

use std::collections::HashMap;

use kernlift_analysis::{Poly, TracedLoop};
use kernlift_ir::Stmt;

use super::mapping::{MANY_THREADS, SMALL_COUNTS};
use super::{Sizes, TYPICAL_COUNT, TYPICAL_SIZE, operations};
use crate::Plan;

/// A read from shared memory, one that goes there first, and one of which each thread has a sector of its own.
const SHARED_READ: f64 = 4.0;
const STAGED_READ: f64 = 20.0;
const SCATTERED_READ: f64 = 128.0;
const BARRIER: f64 = 30.0;
/// The threads of a group, for each that has an iteration in a band.
const THREADS_IN_BAND: f64 = 4.0;
/// The bytes that each of a device's threads has to have under way to cover its memory's latency.
const BUSY_BYTES: u64 = 8;
/// An iteration of more operations than this hides the time of its loads.
const LIGHT_WORK: f64 = 200.0;
/// More registers and more code have to save this share of the time.
const LEAST_GAIN: f64 = 0.1;

/// A read that the cache serves, whose warp straddles two of its lines; and a clamp or a wrap in its subscript.
const CACHED_READ: f64 = 8.0;
const BORDER_RULE: f64 = 4.0;
/// The threads of a group, unless `block-size` says otherwise.
pub(crate) const USUAL_GROUP: u64 = 128;

/// The reads that one tile with a halo would serve.
pub(crate) struct Stencil {
    /// For each, the steps of the inner loops that move it.
    pub reads: Vec<Vec<Poly>>,
    /// The clamps or wraps in their subscript.
    pub rules: usize,
    pub channels: u64,
    /// Along each axis, a group's iterations and the width of the halo.
    pub axes: Vec<(u64, Poly)>,
}

impl Plan<'_> {
    /// Whether a launch has threads enough, and none idle in every group, if a group has a box with these sides.
    pub(crate) fn fills_boxes(&self, sides: [u64; 3]) -> bool {
        let (counts, points) =
            (self.large_counts(), (sides.iter().product::<u64>() / USUAL_GROUP) as f64);
        let is_open = self.levels.iter().any(|level| level.threads.constant().is_none());
        self.levels.iter().zip(&counts).all(|(level, &count)| count >= sides[level.axis] as f64)
            && (is_open || counts.iter().product::<f64>() >= MANY_THREADS * points)
    }

    /// The time that a tile with a halo saves in each iteration.
    pub(crate) fn halo_gain(&self, Stencil { reads, rules, channels, axes }: &Stencil) -> f64 {
        let typical = |count: &Poly| count.constant().unwrap_or(TYPICAL_COUNT) as f64;
        let reads: f64 = reads.iter().map(|steps| steps.iter().map(typical).product::<f64>()).sum();
        let fetches: f64 =
            axes.iter().map(|(side, width)| 1.0 + typical(width) / *side as f64).product();
        let rules = BORDER_RULE * *rules as f64;
        reads * (CACHED_READ + rules - SHARED_READ)
            - fetches * *channels as f64 * (STAGED_READ + rules)
    }

    fn operations_in(&self, stmt: &Stmt) -> f64 {
        operations(self.trace.program, stmt, &mut HashMap::new()) as f64
    }

    /// The iterations along each level. A launch at a small size is short in any case, so a count
    /// that nothing bounds is taken to be large.
    fn large_counts(&self) -> Vec<f64> {
        let sizes = Sizes::of(&self.trace);
        let counts = self.levels.iter().map(|level| match sizes.count(self.traced(level)) {
            count if level.threads.constant().is_some() || count <= SMALL_COUNTS[2] as f64 => count,
            count => count.max(TYPICAL_SIZE),
        });
        counts.collect()
    }

    /// Whether a loop's steps make up for copying what it reads to shared memory first.
    pub(crate) fn is_long(&self, inner: &TracedLoop) -> bool {
        let count = inner.count.as_ref().and_then(Poly::constant).unwrap_or(TYPICAL_COUNT);
        count as f64 * SHARED_READ > STAGED_READ + BARRIER
    }

    pub(crate) fn keeps_memory_busy(&self, bytes: u64) -> bool {
        bytes >= BUSY_BYTES
    }

    /// Whether loads take much of the time of `body`, and there are threads enough with `length` iterations for each.
    pub(crate) fn runs_pay(&self, body: &Stmt, length: u64) -> bool {
        self.operations_in(body) <= LIGHT_WORK
            && self.large_counts().iter().product::<f64>() >= MANY_THREADS * length as f64
    }

    /// Whether it pays that a group fetches the rows that `reads` walk along, while few of its threads run `body`.
    pub(crate) fn band_pays(&self, body: &Stmt, reads: usize) -> bool {
        let (work, threads) = (self.operations_in(body), self.large_counts()[0]);
        let idle = (threads * THREADS_IN_BAND / MANY_THREADS).clamp(1.0, THREADS_IN_BAND);
        work * idle + STAGED_READ * (reads as f64) < work + SCATTERED_READ * reads as f64
    }

    /// How many iterations along each side of a square a thread should have, if it may have `most`.
    /// A value from a tile then serves as many of them.
    pub(crate) fn register_tile(&self, body: &Stmt, reads: usize, most: u64) -> u64 {
        let (work, iterations) =
            (self.operations_in(body), self.large_counts().iter().product::<f64>());
        let time = |side: u64| {
            let threads = iterations / (side * side) as f64;
            (work + SHARED_READ * reads as f64 / side as f64) / threads.min(MANY_THREADS)
        };
        let mut side = 1;
        while side < most && time(2 * side) < (1.0 - LEAST_GAIN) * time(side) {
            side *= 2;
        }
        side
    }
}
