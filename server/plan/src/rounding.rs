//! Floating-point arithmetic that decides where an access goes.
//!
//! The kernel trusts the range that the launcher has found, or that the array is declared with. One
//! fused operation on either side would take it outside, so that these must round as they are written.

use std::collections::{BTreeSet, HashSet};

use kernlift_analysis::{FrameId, InnerSubscript, Slice};
use kernlift_ir::ExprId;

use crate::{Offload, Plan};

impl Plan<'_> {
    /// The places in local arrays and in members that another rounding may take out of their array.
    fn steered_places(&self) -> HashSet<(FrameId, ExprId)> {
        let steered = |subscripts: &[InnerSubscript]| {
            let places: HashSet<_> =
                subscripts.iter().map(|inner| (inner.frame, inner.place.id)).collect();
            let truncates = !places.is_empty()
                && Slice::behind(&self.trace, BTreeSet::new(), &places, &self.accumulators())
                    .truncates;
            truncates.then_some(places)
        };
        let mut subscripts = self.inner_subscripts();
        let loose = steered(&subscripts).and_then(|_| {
            subscripts.retain(|subscript| self.may_leave(subscript));
            steered(&subscripts)
        });
        loose.unwrap_or_default()
    }

    /// `bounded` are the accesses that depend on data, and for which an array's extent is copied.
    pub(crate) fn find_steering(&self, bounded: &[usize]) -> Option<Slice> {
        let places = self.steered_places();
        let slice = |touched| Slice::behind(&self.trace, touched, &places, &self.accumulators());
        if !self.checked.is_empty() {
            // The launcher would take a subscript beyond the array's end for one that it had missed.
            return Some(slice(self.checked.clone())).filter(|slice| slice.truncates);
        }
        let behind = |bounded: Vec<usize>| {
            let inspected = self.inspection.iter().flat_map(|found| &found.slice.touched);
            Some(slice(inspected.copied().chain(bounded).collect()))
                .filter(|slice| !slice.floats.is_empty())
        };
        let may_leave = |&at: &usize| {
            let extent = &self.buffers[&self.trace.accesses[at].location.object].extent;
            !extent.as_ref().is_some_and(|extent| self.trace.is_confined(at, extent))
        };
        if self.inspection.is_none() && bounded.is_empty() && places.is_empty() {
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
