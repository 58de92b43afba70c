//! What has to hold before a pointer from outside is followed.

use itertools::Itertools;
use kernlift_analysis::{EntryTest, InputId, Path};
use kernlift_ir::BinaryOp;
use kernlift_kir::{Expr, Stmt, Type, expr};

use crate::lowerer::{Lowerer, Use};

/// A test as C, where `place` spells an input.
pub fn entry_test(test: &EntryTest, mut place: impl FnMut(&Path) -> Expr) -> Expr {
    let (op, constant) = match test.constant {
        ..0 => (BinaryOp::Greater, test.constant + 1),
        constant => (BinaryOp::GreaterEqual, constant),
    };
    let [left, right] = [1, -1].map(|sign| {
        let terms = test.terms.iter().filter(|(factor, _)| factor * sign > 0);
        let terms =
            terms.map(|(factor, path)| match (factor.abs(), place(path).cast(Type::wide())) {
                (1, value) => value,
                (factor, value) => Expr::from(factor).times(value),
            });
        let number = (constant * sign > 0).then(|| constant.abs().into());
        terms.chain(number).reduce(Expr::plus).unwrap_or(0.into())
    });
    left.binary(op, right)
}

impl Lowerer<'_> {
    /// The size of a scalar whose address the launcher gets.
    pub fn size_at(&mut self, input: InputId) -> Expr {
        match self.trace[input].ty.is_arithmetic() {
            true => expr!("sizeof *$address", address = self.input_part(input, "at")),
            false => expr!("sizeof(void *)"),
        }
    }

    /// The launcher's look at the scalars among `uses` that the loop may never get to.
    pub fn existence_checks(&mut self, uses: &[Use]) -> Vec<Stmt> {
        let inputs = uses.iter().filter_map(|&used| self.input_of(used));
        let is_open =
            |input: &InputId| self.trace.may_not_exist(*input) && self.is_by_address(*input);
        let inputs =
            inputs.chain(self.plan.scalars.keys().copied()).unique().filter(is_open).collect_vec();
        let checks = inputs.into_iter().map(|input| {
            let arguments = [
                Expr::text(&self.trace[input].name),
                self.input_part(input, "at").into(),
                self.size_at(input),
            ];
            let exists = self.runtime("exists", arguments);
            self.go_on_if(exists)
        });
        checks.collect()
    }
}
