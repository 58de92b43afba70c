//! What a kernel's floating-point arithmetic asks of the device, and of the thread that launches it.

use kernlift_ir::{BinaryOp, Expr, ExprKind, FloatType, StmtKind, Type};

use super::Printer;
use crate::text::Code;

/// Whether `float` holds a constant as it is, and not as a denormal.
fn is_plain_constant(expr: &Expr) -> bool {
    match expr.kind {
        ExprKind::Float { value, .. } => {
            f64::from(value as f32) == value && !(value as f32).is_subnormal()
        }
        _ => expr.constant().is_some_and(|value| value.abs() <= 1 << 24),
    }
}

/// The values that an expression rounds, tests or converts, as opposed to those that it passes on.
fn computed(expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Binary(BinaryOp::Comma, ..) => Vec::new(),
        ExprKind::Convert { operand, .. } if is_plain_constant(operand) => Vec::new(),
        ExprKind::Choice(test, ..) => vec![test],
        ExprKind::Convert { .. }
        | ExprKind::Unary(..)
        | ExprKind::Binary(..)
        | ExprKind::Update { .. }
        | ExprKind::Step { .. }
        | ExprKind::Builtin(..) => [vec![expr], expr.operands()].concat(),
        _ => Vec::new(),
    }
}

impl Printer<'_> {
    /// The floating-point types that the loop and its helpers do more with than copy.
    fn computing_types(&self) -> Vec<FloatType> {
        let helpers = self.trace.frames[1..].iter().map(|frame| &self.program[frame.function]);
        let bodies = helpers.flat_map(|helper| &helper.definition).map(|helper| &helper.body);
        let mut values = Vec::new();
        for body in bodies.chain([self.trace.selected]) {
            body.walk_exprs(&mut |expr| values.extend(computed(expr)));
            body.walk(&mut |stmt| match &stmt.kind {
                StmtKind::If { condition, .. } => values.push(condition),
                StmtKind::Loop(inner) => values.extend(&inner.condition),
                _ => {}
            });
        }
        values.iter().flat_map(|value| value.ty.float()).collect()
    }

    /// The runtime's name for how the kernel's results compare with the loop's.
    pub(super) fn exactness(&self) -> &'static str {
        if self.computing_types().is_empty() && self.plan.is_exact() {
            "KERNLIFT_INTEGRAL"
        } else if self.options.fast_math {
            "KERNLIFT_RELAXED"
        } else if self.plan.is_exact() && self.options.is_exact() {
            "KERNLIFT_EXACT"
        } else {
            "KERNLIFT_INEXACT"
        }
    }

    /// Completes the needs of a kernel that has been printed.
    pub(super) fn add_float_needs(&mut self) {
        if self.options.fast_math {
            self.needs.insert("KERNLIFT_FAST_MATH");
        } else if self.computing_types().contains(&FloatType::Single) {
            self.needs.insert("KERNLIFT_NEEDS_FLOAT");
        }
    }

    /// Whether OpenCL's own division or square root in this type could be off.
    fn may_round_loosely(&self, ty: &Type) -> bool {
        self.is_opencl() && !self.options.fast_math && ty.float() == Some(FloatType::Single)
    }

    /// One of the runtime's macros, if it has to stand for a division or square root in this type.
    pub(super) fn rounding_macro(&mut self, name: &'static str, ty: &Type) -> Option<&'static str> {
        self.may_round_loosely(ty).then(|| {
            self.needs.insert("KERNLIFT_NEEDS_DIVISION_MACROS");
            name
        })
    }

    pub(super) fn float_quotient(&mut self, left: &Expr, right: &Expr) -> Option<Code> {
        let name = self.rounding_macro("KERNLIFT_DIVIDE", &left.ty)?;
        Some(Code::call(name, [left, right].map(|operand| self.expr(operand).argument())))
    }

    /// The right side of `target /= value`.
    pub(super) fn divisor(&mut self, value: Code, target: &Type, working: &Type) -> Code {
        if target.float().is_none() && self.may_round_loosely(working) {
            // Nothing would round a double's quotient to a float before it is cut to an integer.
            self.needs.insert("KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION");
            return value;
        }
        match self.rounding_macro("KERNLIFT_DIVISOR", working) {
            Some(name) => Code::call(name, [value.argument()]),
            None => value,
        }
    }
}
