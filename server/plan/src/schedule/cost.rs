//! How much a device can save on a loop, for `auto`. In doubt this errs on the side of the CPU.

use itertools::Itertools;
use kernlift_analysis::{Slot, TracedLoop, is_covered};
use kernlift_ir::ExprKind;

use crate::balance::operations;
use crate::{Pass, Plan};

/// How many times quicker a loop is that the user's compiler vectorises.
const LANES: i128 = 8;
/// The operations that the launcher takes to inspect one access, and to check it for conflicts.
const TOUCH: i128 = 50;
const CLAIM: i128 = 150;

impl Plan<'_> {
    /// The operations of one of a loop's iterations on the CPU, less those that the launcher spends on it.
    pub fn saving(&self, inner: &TracedLoop) -> i128 {
        let thorough = self
            .inspection
            .iter()
            .filter(|own| matches!(own.pass, Pass::All) && self.skim().is_none());
        let touched = thorough.flat_map(|own| own.slice.touched.range(inner.accesses.clone()));
        let spent: i128 =
            touched.map(|at| if self.sharing.claimed.contains(at) { CLAIM } else { TOUCH }).sum();
        let lanes = self.lanes_in(inner);
        ((operations(inner.stmt) + lanes - 1) / lanes - spent).max(0)
    }

    /// How many times quicker the deepest loops may be than their operations suggest.
    pub(crate) fn host_lanes(&self) -> i128 {
        let loops = &self.trace.loops;
        let depth = |inner: &TracedLoop| {
            loops.iter().filter(|own| self.trace.atoms.is_within(Some(inner.id), own.id)).count()
        };
        let deepest = loops.iter().max_set_by_key(|inner| depth(inner));
        deepest.into_iter().map(|inner| self.lanes_in(inner)).min().unwrap_or(1)
    }

    fn lanes_in(&self, inner: &TracedLoop) -> i128 {
        let trace = &self.trace;
        let has_loop = trace.has_inner_loop(inner.id);
        let mut calls_library = false;
        inner.stmt.walk_exprs(&mut |node| {
            calls_library |=
                matches!(node.kind, ExprKind::Builtin(builtin, _) if !builtin.is_exact());
        });
        // A compiler may not reorder a sum of floats.
        let is_sum = |slot: &Slot| {
            matches!(slot, Slot::Local(..)) && trace.slot_type(*slot).float().is_some()
        };
        let is_in_step = |at: usize| {
            let access = &trace.accesses[at];
            let is_float = access.expr.ty.float().is_some();
            if let Some(input) = trace[access.location.object].cell() {
                let is_changed = inner.written.contains(&Slot::Cell(input));
                return access.writes || !is_float || !is_changed || is_covered(trace, at, inner);
            }
            access.location.offset.split(inner.iteration).is_some_and(|(step, rest)| {
                step.constant().is_some_and(|step| {
                    step.abs() <= 4 && !(step == 0 && access.writes && is_float)
                }) && rest.atoms().into_iter().all(|atom| trace.atoms.is_regular(atom))
            })
        };
        let may_vectorise = inner.count.is_some()
            && !has_loop
            && !calls_library
            && !inner.written.iter().any(is_sum)
            && inner.accesses.clone().all(is_in_step);
        if may_vectorise { LANES } else { 1 }
    }
}
