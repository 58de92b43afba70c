//! Sums that no directive marks, and for which a time loop would fetch its arrays in every step.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::settled_branch;
use kernlift_ir::{Directive, ExprKind, FuncId, Program, Span, Stmt, StmtId, StmtKind};

use super::reaches;

struct Search<'p> {
    program: &'p Program,
    span: Span,
    seen: BTreeSet<(FuncId, bool)>,
    found: BTreeSet<StmtId>,
}

impl Search<'_> {
    fn statement(&mut self, stmt: &Stmt, recurs: bool) {
        let program = self.program;
        if let Some(branch) = settled_branch(stmt) {
            return branch.into_iter().for_each(|branch| self.statement(branch, recurs));
        }
        let is_marked = |inner: &Stmt| program.directives_on(inner).any(Directive::asks_for_kernel);
        let inside = match stmt.kind {
            StmtKind::Loop(_) => {
                self.found.extend(recurs.then_some(stmt.id));
                recurs || reaches(program, stmt, is_marked)
            }
            StmtKind::If { .. } | StmtKind::Switch { .. } => false,
            _ => recurs,
        };
        let in_expressions = recurs || inside;
        for expr in stmt.expressions() {
            expr.walk(&mut |node| {
                if let ExprKind::Call(callee, _) = node.kind
                    && let Some(body) = program.body(callee)
                    && self.seen.insert((callee, in_expressions))
                {
                    self.statement(body, in_expressions);
                }
            });
        }
        stmt.children().into_iter().for_each(|child| self.statement(child, inside));
    }

    fn around(&mut self, stmt: &Stmt) {
        match self.span.contains(stmt.span) {
            true => self.statement(stmt, false),
            false => stmt.children().into_iter().for_each(|child| self.around(child)),
        }
    }
}

/// The loops that run in each iteration of a loop around marked ones, within the block at `span`.
pub(super) fn recurring_loops(program: &Program, span: Span) -> BTreeSet<StmtId> {
    let mut search = Search { program, span, seen: BTreeSet::new(), found: BTreeSet::new() };
    program.body(program.entry).into_iter().for_each(|body| search.around(body));
    search.found
}
