//! Whether a nest may have its loops in another order, and gains by it.

use kernlift_analysis::{FrameId, Role, TracedLoop, survey};
use kernlift_ir::{FuncId, Stmt, StmtId, StmtKind};
use kernlift_transform::{Interchange, interchanges_at};

use super::steps::Finder;
use crate::cost::Sizes;
use crate::threads::{AXES, FEWEST_THREADS};
use crate::{Plan, plan};

/// A loop with a fixed count below this gives its axis up to one that suits memory better.
const FEW_ITERATIONS: i128 = 16;

fn has_fewer_than(traced: &TracedLoop, limit: i128) -> bool {
    traced.count.as_ref().and_then(|count| count.constant()).is_some_and(|count| count < limit)
}

impl Plan<'_> {
    /// Whether a short loop has an axis, while the one along which memory lies has none left.
    fn lacks_best_axis(&self) -> bool {
        let levels = || self.levels.iter().map(|level| self.traced(level));
        let best = levels().map(|traced| self.contiguity(traced)).max();
        let is_better = |inner: &TracedLoop| {
            inner.frame == FrameId::ROOT
                && !has_fewer_than(inner, FEW_ITERATIONS)
                && Some(self.contiguity(inner)) > best
        };
        self.levels.len() == AXES
            && levels().any(|traced| has_fewer_than(traced, FEW_ITERATIONS))
            && self.trace.loops.iter().any(is_better)
    }
}

impl<'p> Finder<'p> {
    /// Whether all the scalars that a loop writes are each iteration's own.
    pub fn keeps_to_itself(&mut self, function: FuncId, id: StmtId) -> bool {
        let (view, stmt) = self.seen(function, id);
        survey(view, stmt).is_ok_and(|found| {
            let counters = found.scalars.values().filter(|scalar| scalar.role == Role::Induction);
            counters.count() <= usize::from(matches!(stmt.children()[0].kind, StmtKind::Expr(_)))
                && found.scalars.values().all(|scalar| {
                    !scalar.is_live && matches!(scalar.role, Role::Induction | Role::Private { .. })
                })
        })
    }

    /// The plan of `new` in the place of `original`, if its threads share nothing that they write.
    pub fn independent(&self, function: FuncId, original: &Stmt, new: Stmt) -> Option<Plan<'p>> {
        let (view, stmt) = self.replaced(function, original, new);
        plan(view, stmt).ok().filter(Plan::shares_nothing)
    }

    /// The plan of `nest` with another loop as the level at `depth`. `nest` is what has become of `original`.
    fn hoisted(
        &mut self,
        function: FuncId,
        original: &Stmt,
        nest: &Stmt,
        depth: usize,
        is_wanted: impl Fn(StmtId) -> bool,
    ) -> Option<Plan<'p>> {
        interchanges_at(self.program, nest, depth).find_map(|Interchange { nest, fused }| {
            let is_apart =
                fused.iter().all(|&id| is_wanted(id) && self.keeps_to_itself(function, id));
            let plan = is_apart.then(|| self.independent(function, original, nest))??;
            // What is repeated between the loops would have moved a second variable on.
            (plan.traced(plan.levels.get(depth)?).inductions.len() == 1).then_some(plan)
        })
    }

    /// The same for the nest of a plan, and a loop that does not have fewer iterations than `least`.
    fn rehoisted(
        &mut self,
        function: FuncId,
        original: &Stmt,
        plan: &Plan,
        depth: usize,
        least: i128,
    ) -> Option<Plan<'p>> {
        let is_long = |id: StmtId| {
            !plan
                .trace
                .loops
                .iter()
                .any(|found| found.stmt.id == id && has_fewer_than(found, least))
        };
        let found = self.hoisted(function, original, plan.trace.selected, depth, is_long);
        found.filter(|found| found.checked.len() <= plan.checked.len())
    }

    /// Puts an inner loop around `nest`, which is `original` or a part of it.
    pub fn turned_inside_out(
        &mut self,
        function: FuncId,
        original: &Stmt,
        nest: &Stmt,
    ) -> Option<Plan<'p>> {
        self.hoisted(function, original, nest, 0, |_| true)
    }

    /// Gives a parallel loop further dimensions from the loops in its body, until it fills a device.
    pub fn widened(&mut self, function: FuncId, stmt: &Stmt, plan: &Plan) -> Option<Plan<'p>> {
        let depth = plan.levels.len();
        if depth == AXES {
            return plan
                .lacks_best_axis()
                .then(|| self.without_short_levels(function, stmt, plan))?;
        }
        if depth > 1 && Sizes::of(&plan.trace).fills_device(plan) {
            return None;
        }
        let wider = self.rehoisted(function, stmt, plan, depth, FEWEST_THREADS)?;
        self.widened(function, stmt, &wider).or(Some(wider))
    }

    /// Moves the short loops of a nest below the others.
    fn without_short_levels(
        &mut self,
        function: FuncId,
        stmt: &Stmt,
        plan: &Plan,
    ) -> Option<Plan<'p>> {
        let mut best: Option<Plan<'p>> = None;
        for depth in 0..AXES {
            let current = best.as_ref().unwrap_or(plan);
            let level = current.levels.get(depth).map(|level| current.traced(level));
            if level.is_none_or(|traced| has_fewer_than(traced, FEW_ITERATIONS)) {
                best = Some(self.rehoisted(function, stmt, current, depth, FEW_ITERATIONS)?);
            }
        }
        best
    }
}
