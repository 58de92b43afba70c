//! Whether a loop should be split at a pivot: where all iterations read what the pivot's iteration
//! writes, as in Floyd-Warshall.

use itertools::Itertools;
use kernlift_analysis::syntax::changed_in;
use kernlift_analysis::{AtomKind, InputId, Poly, Slot, analyse, survey};
use kernlift_ir::{FuncId, Stmt, VarId};
use kernlift_transform::Splitter;

use super::steps::{Finder, Stage, Step};
use crate::Plan;

impl Plan<'_> {
    /// Whether the iterations read an element that the one writes in which `counter` equals `pivot`.
    fn turns_on(&self, counter: VarId, pivot: VarId) -> bool {
        let (trace, outer) = (&self.trace, self.trace.outermost());
        let is = |input: InputId, var: VarId| {
            trace[input].path.root == var && trace[input].path.steps.is_empty()
        };
        let Some(induction) = outer.inductions.iter().find(|found| match found.slot {
            Slot::Local(_, var) => var == counter,
            Slot::Scalar(input) => is(input, counter),
            Slot::Result(_) => false,
        }) else {
            return false;
        };
        let (writes, reads): (Vec<_>, Vec<_>) =
            trace.accesses.iter().partition(|access| access.writes);
        writes.iter().cartesian_product(&reads).any(|(write, read)| {
            let (written, wanted) = (write.location.element(), read.location.element());
            let mut values = wanted.iter().flat_map(|poly| poly.atoms());
            let value = values.find(
                |&atom| matches!(trace.atoms[atom].kind, AtomKind::Input(input) if is(input, pivot)),
            );
            write.location.object == read.location.object
                && written != wanted
                && value.is_some_and(|value| {
                    let at = Poly::from(value) - &induction.start;
                    written.iter().zip(&wanted).all(|(a, b)| a.with(outer.iteration, &at) == **b)
                        && trace.atoms.is_possible(&write.path.with(outer.iteration, &at))
                })
        })
    }
}

impl<'p> Finder<'p> {
    /// The iterations before, at and after a pivot as three stages. `direct`, the plan of the loop as
    /// written, would only run with the pivot outside the loop's range.
    pub fn split_at_pivot(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        direct: Option<&Plan>,
    ) -> Option<Step<'p>> {
        direct.is_none_or(|plan| plan.conditions().next().is_some()).then_some(())?;
        let (splitter, changed) = (Splitter::of(self.program, stmt)?, changed_in(stmt));
        let pivots = Some(splitter.pivots()).filter(|pivots| !pivots.is_empty())?;
        let (view, seen) = self.seen(function, stmt.id);
        let (whole, surroundings) = Plan::new(survey(view, seen).ok()?);
        let pivot = (pivots.into_iter())
            .find(|node| node.var().is_some_and(|var| whole.turns_on(splitter.counter(), var)))?;
        // What a called function changes is not among `changed`.
        let is_own = whole.scalars.iter().all(|(&input, scalar)| {
            let path = &whole.trace[input].path;
            path.steps.is_empty() && changed.contains(&path.root) && !scalar.is_live
        });
        let whole = whole
            .placed(&surroundings)
            .ok()
            .filter(|whole| is_own && whole.inspection.is_none() && whole.checked.is_empty())
            .filter(|whole| !whole.trace.has_flag())?;
        let stages = splitter.split_at(pivot).map(|part| {
            let (view, stmt) = self.replaced(function, stmt, part);
            // A further level would need the pivot to lie outside the inner loop's range.
            let (plan, surroundings) = Plan::new(analyse(view, stmt).ok()?);
            let plan = plan.placed(&surroundings).ok().filter(Plan::shares_nothing)?;
            Some(Stage { stmt, plan, on_cpu: None })
        });
        let stages = stages.into_iter().collect::<Option<_>>()?;
        Some(Step::staged(function, stmt, stages, whole))
    }
}
