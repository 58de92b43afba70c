//! The kernel of a scan, whose threads each hand some values on through a run of iterations.

use kernlift_analysis::{FrameId, Slot};
use kernlift_ir::{self as ir, Runs, StmtId};
use kernlift_kir::{Expr, Stmt, Type, Variable, expr, stmts};

use crate::lowerer::{Lowerer, Use};

impl Lowerer<'_> {
    /// How many runs `count` iterations make.
    pub fn runs_in(&self, count: Expr) -> Expr {
        match self.trace.long_runs() {
            Some(&Runs { length, .. }) => {
                expr!("($count + $rest) / $length", count, rest = length - 1, length)
            }
            None => count,
        }
    }

    /// Whether a statement of the body stands before or after the loop over a run.
    pub fn is_around_run(&self, stmt: &ir::Stmt) -> bool {
        let mut runs = self.trace.long_runs().into_iter().filter(|_| self.is_on_device());
        runs.any(|runs| runs.opening.contains(&stmt.id) || runs.closing.contains(&stmt.id))
    }

    /// Declares the number of an iteration's run, where no loop over the runs has.
    pub fn run_number(&mut self) -> Vec<Stmt> {
        let is_named = |runs: &&Runs| {
            self.scope.mentioned.contains(&Slot::Local(FrameId::ROOT, runs.number))
                && (runs.length == 1 || !self.is_on_device())
        };
        let Some(runs) = self.trace.runs().filter(is_named) else { return Vec::new() };
        self.scope.uses.extend((!self.is_on_device()).then_some(Use::Iteration));
        let mut number = Expr::from(self.index_name(0));
        if runs.length > 1 {
            number = number.binary(ir::BinaryOp::Divide, runs.length);
        }
        let name = self.local_name(runs.number);
        vec![Variable::new(Type::wide().with_const(true), name).with_value(number).into()]
    }

    fn parts_of_body(&mut self, parts: &[StmtId]) -> Vec<Stmt> {
        let selected = self.trace.selected;
        parts.iter().flat_map(|&id| selected.find(id)).flat_map(|part| self.bare(part)).collect()
    }

    pub fn whole_run(&mut self, runs: &Runs) -> Vec<Stmt> {
        let body = self.whole_iteration(|_| Vec::new());
        let [opening, closing] = [&runs.opening, &runs.closing].map(|it| self.parts_of_body(it));
        // The arrays among these have been declared in the iteration.
        let mut own =
            self.private_scalars(|lowerer, input| !lowerer.plan.combined.contains(&input));
        if !self.is_strided() && self.scope.uses.remove(&Use::Missed) {
            own.extend(stmts!("int $missed = 0;", missed = self.names.made("missed")));
        }
        let Variable { name: index, ty, .. } = self.index(0);
        let first = Expr::from(self.local_name(runs.number)).times(runs.length);
        let each = stmts!(
            "const $ty $end = ($ty)min($first + $length, $count);
            for ($ty $index = ($ty)($first); $index < $end; $index++) { $body }",
            end = self.level_part(0, "end"),
            count = self.count_name(0),
            length = runs.length,
            ty,
            first,
            index,
            body
        );
        [own, opening, self.with_way_out(each), closing].concat()
    }
}
