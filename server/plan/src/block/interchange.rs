//! Whether a nest may have its loops in another order, and gains by it.

use kernlift_analysis::{Role, survey};
use kernlift_ir::{FuncId, Stmt, StmtId, StmtKind};
use kernlift_transform::{Interchange, interchanges, interchanges_within};

use super::steps::Finder;
use crate::{Plan, plan};

impl<'p> Finder<'p> {
    /// Whether all the scalars that a loop writes are each iteration's own.
    fn keeps_to_itself(&mut self, function: FuncId, id: StmtId) -> bool {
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

    /// Puts an inner loop around `nest`, which is `original` or a part of it.
    pub fn turned_inside_out(
        &mut self,
        function: FuncId,
        original: &Stmt,
        nest: &Stmt,
    ) -> Option<Plan<'p>> {
        interchanges(self.program, nest).find_map(|Interchange { nest, fused }| {
            let plan = self.independent(function, original, nest)?;
            fused.into_iter().all(|id| self.keeps_to_itself(function, id)).then_some(plan)
        })
    }

    /// Gives a parallel loop a second dimension, from the loops in its body.
    pub fn widened(&mut self, function: FuncId, stmt: &Stmt, direct: &Plan) -> Option<Plan<'p>> {
        (direct.levels.len() == 1).then_some(())?;
        interchanges_within(self.program, stmt).find_map(|Interchange { nest, fused }| {
            let plan = self.independent(function, stmt, nest)?;
            let is_better = plan.levels.len() > 1 && plan.checked.len() <= direct.checked.len();
            (is_better && fused.into_iter().all(|id| self.keeps_to_itself(function, id)))
                .then_some(plan)
        })
    }
}
