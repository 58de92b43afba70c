//! Floating-point operations that decide an address, and so must round alike on both sides.

use itertools::Itertools;
use kernlift_analysis::Slice;
use kernlift_ir::{BinaryOp, Builtin, Expr, ExprKind, FloatType};
use kernlift_plan::Offload;

use super::speculation::operation;
use super::{Printer, Side, Use};
use crate::text::{Code, Lines};
use crate::{Options, Target};

impl Options {
    /// OpenCL can only be told for a whole program to round each operation as it is written.
    pub(crate) fn for_plan(self, plan: &Offload, target: Target) -> Options {
        match target == Target::OpenCl && plan.is_steered_by_floats() {
            true => Options { fused_multiply_add: false, fast_math: false, ..self },
            false => self,
        }
    }
}

fn is_constant(expr: &Expr) -> bool {
    !expr.any(&|node| matches!(node.kind, ExprKind::Var(_) | ExprKind::Call(..)))
}

impl Printer<'_> {
    /// `None` for an expression that the compiler may treat as it likes, or that it cannot get wrong.
    pub(super) fn rounded_as_written(&mut self, expr: &Expr) -> Option<Code> {
        let steering = self.plan.steering.as_ref().filter(|_| !self.is_opencl())?;
        if !steering.float_operations.contains(&(self.frame, expr.id)) || is_constant(expr) {
            return None;
        }
        if let ExprKind::Builtin(Builtin::Math(function, FloatType::Single), operands) = &expr.kind
        {
            return (function.name == "sqrt")
                .then(|| Code::call("kernlift_fsqrt", [self.expr(&operands[0]).argument()]));
        }
        let (op, _, ty) = operation(expr)?;
        let word = match op {
            BinaryOp::Multiply => "mul",
            BinaryOp::Divide => "div",
            // nvcc changes a sum only to fuse it with a product.
            _ if self.side == Side::Device => return None,
            BinaryOp::Add => "add",
            BinaryOp::Subtract => "sub",
            _ => return None,
        };
        let prefix = if ty.float()? == FloatType::Single { 'f' } else { 'd' };
        self.through_function(expr, &format!("kernlift_{prefix}{word}"))
    }

    /// In an inspection, a value after the test that a device with fast math does not take it for 0.
    pub(super) fn unflushed(&mut self, expr: &Expr, value: Code) -> Code {
        let may_flush = self.options.fast_math
            && expr.ty.float() == Some(FloatType::Single)
            && self
                .plan
                .steering
                .as_ref()
                .is_some_and(|all| all.floats.contains(&(self.frame, expr.id)));
        let first = self.slice().filter(|_| may_flush).and_then(|slice| slice.touched.first());
        let Some(&at) = first.filter(|_| !is_constant(expr)) else { return value };
        let tracker = self.hand_on(Use::Tracker(self.trace.accesses[at].location.object));
        Code::call("kernlift_unflushed", [tracker, value.argument()])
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
    pub(super) fn precision_checks(&mut self) -> Lines {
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
        due.map(|(_, what)| format!("{};", self.runtime(&format!("require_{what}"), []).text))
            .collect()
    }
}
