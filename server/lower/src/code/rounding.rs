//! Floating-point operations that decide an address, and so must round alike on both sides.

use itertools::Itertools;
use kernlift_analysis::Slice;
use kernlift_ir::{self as ir, BinaryOp, Builtin, ExprKind, FloatType};
use kernlift_kir::{Expr, Stmt};

use super::speculation::operation;
use crate::lowerer::{Lowerer, Use};

fn is_constant(expr: &ir::Expr) -> bool {
    !expr.any(&|node| matches!(node.kind, ExprKind::Var(_) | ExprKind::Call(..)))
}

impl Lowerer<'_> {
    /// `None` for an expression that the compiler may treat as it likes, or that it cannot get wrong.
    pub fn rounded_as_written(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let steering = self.plan.steering.as_ref().filter(|_| !self.is_opencl())?;
        if !steering.float_operations.contains(&(self.scope.frame, expr.id)) || is_constant(expr) {
            return None;
        }
        if let ExprKind::Builtin(Builtin::Math(function, FloatType::Single), operands) = &expr.kind
        {
            return (function.name == "sqrt")
                .then(|| Expr::call("kernlift_fsqrt", [self.expr(&operands[0])]));
        }
        let (op, _, ty) = operation(expr)?;
        let word = match op {
            BinaryOp::Multiply => "mul",
            BinaryOp::Divide => "div",
            // nvcc changes a sum only to fuse it with a product.
            _ if self.is_on_device() => return None,
            BinaryOp::Add => "add",
            BinaryOp::Subtract => "sub",
            _ => return None,
        };
        let prefix = if ty.float()? == FloatType::Single { 'f' } else { 'd' };
        self.through_function(expr, &format!("kernlift_{prefix}{word}"))
    }

    /// In an inspection, a value after the test that a device with fast math does not take it for 0.
    pub fn unflushed(&mut self, expr: &ir::Expr, value: Expr) -> Expr {
        let may_flush = self.options.fast_math
            && expr.ty.float() == Some(FloatType::Single)
            && self
                .plan
                .steering
                .as_ref()
                .is_some_and(|all| all.floats.contains(&(self.scope.frame, expr.id)));
        let first = self.slice().filter(|_| may_flush).and_then(|slice| slice.touched.first());
        let Some(&at) = first.filter(|_| !is_constant(expr)) else { return value };
        let tracker = self.hand_on(Use::Tracker(self.trace.accesses[at].location.object));
        Expr::call("kernlift_unflushed", [tracker, value])
    }

    /// The operators of the arithmetic that decides addresses, if any of it ends as an integer.
    fn subscript_arithmetic(&self, steering: &Slice) -> Option<Vec<BinaryOp>> {
        let mut operators = Vec::new();
        for frame in self.trace.frame_ids() {
            self.trace.code(frame).walk_exprs(&mut |node| {
                if steering.float_operations.contains(&(frame, node.id)) && !is_constant(node) {
                    let rounded = operation(node).filter(|(_, _, ty)| ty.float().is_some());
                    operators.extend(rounded.map(|(op, ..)| op));
                }
            });
        }
        steering.truncates.then_some(operators)
    }

    /// What has to hold of the host's build for the inspection, and the loop itself, to find the
    /// kernel's subscripts. A program may be valid only with the rounding that it is built with.
    pub fn precision_checks(&mut self) -> Vec<Stmt> {
        let Some(steering) = &self.plan.steering else { return Vec::new() };
        let is_built_alike = self.program.language.has_preprocessor();
        let operators =
            self.subscript_arithmetic(steering).filter(|_| is_built_alike).unwrap_or_default();
        let has = |op: BinaryOp| operators.contains(&op);
        let inspects = self.plan.inspection.iter().any(|found| !found.slice.floats.is_empty());
        let checks = [
            (inspects || !operators.is_empty(), "no_excess_precision"),
            (
                has(BinaryOp::Multiply) && (has(BinaryOp::Add) || has(BinaryOp::Subtract)),
                "no_fusing",
            ),
            (
                has(BinaryOp::Divide) || operators.len() > 2 || !operators.iter().all_unique(),
                "no_regrouping",
            ),
        ];
        let due = checks.into_iter().filter(|(is_due, _)| *is_due);
        due.map(|(_, what)| self.runtime(&format!("require_{what}"), []).into()).collect()
    }
}
