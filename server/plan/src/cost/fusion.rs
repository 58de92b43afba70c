//! Whether one kernel is quicker than two. It saves a launch, and a pass over each array that both use.

use crate::Plan;

/// A CPU's prefetcher follows no more streams than this, and a GPU's thread would run out of registers.
const MOST_ARRAYS: usize = 16;

/// Whether `fused` keeps all that its `parts` gain from their schedules, and copies no more.
pub(crate) fn is_worth_fusing(parts: [&Plan; 2], fused: &Plan) -> bool {
    let (before, after) = (parts.map(Plan::schedule), fused.schedule());
    let backups = |plan: &Plan| plan.arrays_to_back_up().len();
    fused.buffers.len() <= MOST_ARRAYS
        && backups(fused) <= parts.map(backups).iter().sum()
        && after.shared_reads() >= before.iter().map(|schedule| schedule.shared_reads()).sum()
        && (after.lanes.is_some() || before.iter().all(|schedule| schedule.lanes.is_none()))
}
