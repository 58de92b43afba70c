//! Floating-point arithmetic that decides where an access goes.
//!
//! The kernel trusts the range that the launcher has found, or that the array is declared with. One
//! fused operation on either side would take it outside, so that these must round as they are written.

use std::collections::BTreeSet;

use kernlift_analysis::Slice;

use crate::{Offload, Plan};

impl Plan<'_> {
    /// `bounded` are the accesses that depend on data, and for which an array's extent is copied.
    pub(crate) fn find_steering(&self, bounded: &[usize]) -> Option<Slice> {
        if !self.checked.is_empty() {
            // The launcher would take a subscript beyond the array's end for one that it had missed.
            let slice = Slice::behind(&self.trace, self.checked.clone(), &self.accumulators());
            return Some(slice).filter(|slice| slice.truncates);
        }
        let behind = |bounded: Vec<usize>| {
            let inspected = self.inspection.iter().flat_map(|found| &found.slice.touched);
            let touched: BTreeSet<usize> = inspected.copied().chain(bounded).collect();
            let slice = Slice::behind(&self.trace, touched, &self.accumulators());
            Some(slice).filter(|slice| !slice.floats.is_empty())
        };
        let may_leave = |&at: &usize| {
            let extent = &self.buffers[&self.trace.accesses[at].location.object].extent;
            !extent.as_ref().is_some_and(|extent| self.trace.is_confined(at, extent))
        };
        if self.inspection.is_none() && bounded.is_empty() {
            return None;
        }
        // Most loops have no such arithmetic, and need no proofs.
        behind(bounded.to_vec())?;
        behind(bounded.iter().copied().filter(may_leave).collect())
    }
}

impl Offload<'_> {
    pub fn is_steered_by_floats(&self) -> bool {
        match self {
            Offload::Loop(plan) => plan.steering.is_some(),
            Offload::Block(block) => block.plans().any(|plan| plan.steering.is_some()),
        }
    }
}
