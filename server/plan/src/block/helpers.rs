//! Helpers are inlined in a kernel, where a GPU's schedules then reach the reads and the loops in them.

use std::collections::BTreeSet;
use std::iter::successors;

use kernlift_analysis::FrameId;
use kernlift_ir::FuncId;
use kernlift_transform::inline;

use super::Programs;
use super::steps::in_entry;
use crate::{Plan, plan};

/// Fewer reads than this, outside any inner loop, fill no tile.
const FEWEST_READS: usize = 4;

impl<'p> Plan<'p> {
    /// The functions of which the kernel has the code.
    pub fn helpers(&self) -> impl Iterator<Item = FuncId> {
        self.trace.frames[1..]
            .iter()
            .map(|frame| frame.function)
            .chain(self.inlined.iter().copied())
    }

    /// Whether it is of a kind that may have tiles.
    fn is_plain(&self) -> bool {
        self.skew.is_none() && !self.may_stray() && self.trace.runs().is_none()
    }

    /// The functions on the way to the reads that a tile might serve.
    fn reading_helpers(&self) -> BTreeSet<FuncId> {
        let trace = &self.trace;
        let reads = trace.accesses.iter().filter(|access| {
            access.frame != FrameId::ROOT
                && !access.writes
                && self.is_in_one_piece(access.location.object)
        });
        let has_use = reads.clone().count() >= FEWEST_READS
            || reads.clone().any(|access| self.inner_loops_around(access).next().is_some());
        let frames = reads.flat_map(|access| {
            successors(Some(access.frame), |&frame| Some(trace[frame].caller?.0))
        });
        frames
            .filter(|&frame| has_use && frame != FrameId::ROOT)
            .map(|frame| trace[frame].function)
            .collect()
    }

    /// Puts the plan with its helpers inlined in the place of this one, if more of its reads come from tiles.
    pub(super) fn inline_helpers(&mut self, programs: &'p Programs) {
        let (wanted, old) = (self.reading_helpers(), self.trace.selected);
        if wanted.is_empty() || !self.is_plain() || !self.trace.program.language.has_addresses() {
            return;
        }
        let mut program = self.trace.program.clone();
        let Some(nest) = inline(&mut program, old, &wanted) else { return };
        let id = program.replace(program.entry, old.id, nest);
        let (program, nest) = in_entry(programs.keep(program), id);
        let is_better = |new: &Plan| {
            new.is_plain()
                && new.levels.len() == self.levels.len()
                && new.grounds() == self.grounds()
                && new.is_exact() == self.is_exact()
                && new.schedule().shared_reads() > self.schedule().shared_reads()
        };
        if let Some(new) = plan(program, nest).ok().filter(is_better) {
            *self = Plan { inlined: wanted, ..new };
        }
    }
}
