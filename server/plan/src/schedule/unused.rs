//! The variables that only served subscripts, once those reads come from a tile.

use std::collections::BTreeSet;

use kernlift_analysis::Slot;
use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{Expr, Initializer, Stmt, StmtId, StmtKind};

use super::body::{Body, Slots};

#[derive(Clone, Default)]
pub struct Unused {
    pub variables: Slots,
    /// Those that do nothing but set them.
    pub statements: BTreeSet<StmtId>,
}

struct Search<'a, 'p> {
    body: &'a Body<'a, 'p>,
    replaced: &'a [&'a Expr],
    live: Slots,
    unused: Unused,
}

impl Body<'_, '_> {
    /// What is of no use once the places that are `replaced` name only the `counters`.
    pub(super) fn unused_without(&self, replaced: &[&Expr], counters: Slots) -> Unused {
        let mut live = counters;
        live.extend(self.plan.combined.iter().copied().map(Slot::Scalar));
        let mut search = Search { body: self, replaced, live, unused: Unused::default() };
        loop {
            let known = search.live.len();
            search.statement(self.trace.selected);
            if search.live.len() == known {
                return search.unused;
            }
            search.unused = Unused::default();
        }
    }
}

impl Search<'_, '_> {
    fn expression(&mut self, expr: &Expr) {
        if self.replaced.iter().all(|place| place.id != expr.id) {
            self.live.extend(self.body.slot(expr));
            expr.operands().into_iter().for_each(|operand| self.expression(operand));
        }
    }

    fn is_pure(&self, expr: &Expr) -> bool {
        is_pure(self.body.trace.program, expr)
    }

    /// Whether it changes nothing but variables that are not known to be needed.
    fn is_idle(&self, stmt: &Stmt) -> bool {
        match &stmt.kind {
            StmtKind::Expr(expr) => {
                let target = expr.target().and_then(|place| self.body.slot(place));
                target.is_some_and(|slot| !self.live.contains(&slot))
                    && expr.operands().into_iter().all(|operand| self.is_pure(operand))
            }
            StmtKind::If { .. } | StmtKind::Block(_) => {
                stmt.expressions().into_iter().all(|test| self.is_pure(test))
                    && stmt.children().into_iter().all(|child| self.is_idle(child))
            }
            _ => false,
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            _ if self.is_idle(stmt) => {
                stmt.walk(&mut |inner| self.unused.statements.extend([inner.id]));
                self.unused.variables.extend(self.body.changed(stmt).difference(&self.live));
            }
            StmtKind::Declare(all) => {
                for one in all {
                    let values =
                        Vec::from_iter(one.initializer.iter().flat_map(Initializer::values));
                    let slot = self.body.local(one.var).filter(|slot| !self.live.contains(slot));
                    match slot.filter(|_| values.iter().all(|value| self.is_pure(value))) {
                        Some(slot) => self.unused.variables.extend([slot]),
                        None => {
                            self.live.extend(slot);
                            values.into_iter().for_each(|value| self.expression(value));
                        }
                    }
                }
            }
            _ => {
                let start = stmt.as_loop().and_then(|code| code.init.as_ref());
                self.live.extend(start.into_iter().flat_map(|start| self.body.changed(start)));
                stmt.expressions().into_iter().for_each(|expr| self.expression(expr));
                stmt.children().into_iter().for_each(|child| self.statement(child));
            }
        }
    }
}
