//! Operations that must do no harm, as a thread or the launcher may come to them where the loop does not.

use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{self as ir, BinaryOp, ExprKind, IntType};
use kernlift_kir::{Expr, expr, items};

use super::literals::int_literal;
use super::types::type_word;
use super::wrapping::division_word;
use crate::lowerer::Lowerer;

/// The operator of an operation or an update, its operands, and the type in which it is computed.
pub fn operation(expr: &ir::Expr) -> Option<(BinaryOp, [&ir::Expr; 2], &ir::Type)> {
    match &expr.kind {
        ExprKind::Binary(op, left, right) => Some((*op, [left, right], &expr.ty)),
        ExprKind::Update { op, target, value, working } => Some((*op, [target, value], working)),
        _ => None,
    }
}

impl Lowerer<'_> {
    /// The function for a quotient or a remainder that never traps.
    pub fn harmless_division(&mut self, op: BinaryOp, int: IntType) -> String {
        let traps = match int.signed {
            true => expr!(
                "b == 0 || (b == -1 && a < $least)",
                least = int_literal(-int.highest(), None, int)
            ),
            false => expr!("b == 0"),
        };
        let name = format!("kernlift_any_{}_{}", division_word(op), type_word(&int.into()));
        self.provide(&name, |lowerer| {
            items!(
                "/* Where this would trap, the loop does not come to it, and any result will do. */
                @portable $ty $name($ty a, $ty b) { return $traps ? 0 : a $op b; }",
                ty = lowerer.arithmetic(&int.into()),
                name,
                traps,
                op
            )
        })
    }

    /// An operation or an update, with a call of `function` in place of its operator.
    pub fn through_function(&mut self, expr: &ir::Expr, function: &str) -> Option<Expr> {
        let (_, [left, right], _) = operation(expr)?;
        if expr.target().is_some_and(|target| !is_pure(self.program, target)) {
            return None;
        }
        let left = self.expr(left);
        let result = Expr::call(function, [left.clone(), self.expr(right)]);
        Some(if expr.target().is_some() { left.assign(result) } else { result })
    }

    fn is_speculative(&self, expr: &ir::Expr) -> bool {
        self.plan.speculation.includes(self.scope.frame, expr)
    }

    /// `None` for anything but a division that could trap, and that the loop may never make.
    pub fn speculative_division(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let (op @ (BinaryOp::Divide | BinaryOp::Remainder), [_, divisor], ty) = operation(expr)?
        else {
            return None;
        };
        let may_trap = divisor.constant().is_none_or(|value| matches!(value, 0 | -1));
        let int = ty.int().filter(|_| may_trap && !self.program.language.throws())?;
        let function = self.is_speculative(expr).then(|| self.harmless_division(op, int))?;
        self.through_function(expr, &function)
    }

    /// The subscript of `place`, kept within a thread's own array if the loop may never use it.
    pub fn confined(&mut self, place: &ir::Expr, index: Expr) -> Expr {
        let length = self
            .is_speculative(place)
            .then(|| self.plan.speculative_length(self.scope.frame, place));
        let Some(length) = length.flatten() else { return index };
        let function = self.provide("kernlift_any_index", |_| {
            items!(
                "/* Where a subscript is outside its array, the loop does not come to it, and any item will do. */
                @portable long long kernlift_any_index(long long index, long long length) {
                    return index >= 0 && index < length ? index : 0;
                }"
            )
        });
        Expr::call(function, [index, length.into()])
    }
}
