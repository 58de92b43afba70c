//! What a kernel's floating-point arithmetic asks of the device, and of the thread that launches it.

use kernlift_ir::{self as ir, BinaryOp, Builtin, ExprKind, FloatType, StmtKind};
use kernlift_kir::Expr;

use super::macros::as_macro_argument;
use crate::kernel::Need;
use crate::lowerer::Lowerer;

/// Whether `float` holds a constant as it is, and not as a denormal.
fn is_plain_constant(expr: &ir::Expr) -> bool {
    match expr.kind {
        ExprKind::Float { value, .. } => {
            f64::from(value as f32) == value && !(value as f32).is_subnormal()
        }
        _ => expr.constant().is_some_and(|value| value.abs() <= 1 << 24),
    }
}

/// The values that an expression rounds, tests or converts, as opposed to those that it passes on.
fn computed(expr: &ir::Expr) -> Vec<&ir::Expr> {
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

/// Whether an expression makes a number of the sign or the payload of a NaN, which compilers and devices choose freely.
fn looks_into_nans(expr: &ir::Expr) -> bool {
    let ExprKind::Builtin(builtin, arguments) = &expr.kind else { return false };
    let reads_bits = match builtin {
        Builtin::Math(function, _) => function.name == "copysign",
        _ => matches!(builtin, Builtin::SignBit | Builtin::Reinterpret),
    };
    reads_bits && arguments.last().is_some_and(|read| read.ty.float().is_some())
}

impl Lowerer<'_> {
    /// The loop and its helpers.
    fn bodies(&self) -> impl Iterator<Item = &ir::Stmt> {
        let helpers = self.trace.frames[1..].iter().map(|frame| &self.program[frame.function]);
        let bodies = helpers.flat_map(|helper| &helper.definition).map(|helper| &helper.body);
        bodies.chain([self.trace.selected])
    }

    /// The floating-point types that they do more with than copy.
    fn computing_types(&self) -> Vec<FloatType> {
        let mut values = Vec::new();
        for body in self.bodies() {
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
    pub fn exactness(&self) -> &'static str {
        let mut shows_nans = false;
        self.bodies()
            .for_each(|body| body.walk_exprs(&mut |expr| shows_nans |= looks_into_nans(expr)));
        if self.computing_types().is_empty() && self.plan.is_exact() {
            "KERNLIFT_INTEGRAL"
        } else if self.options.fast_math {
            "KERNLIFT_RELAXED"
        } else if self.plan.is_exact() && self.options.is_exact() && !shows_nans {
            "KERNLIFT_EXACT"
        } else {
            "KERNLIFT_INEXACT"
        }
    }

    /// Whether they are the same, bit for bit.
    pub fn is_exact(&self) -> bool {
        matches!(self.exactness(), "KERNLIFT_INTEGRAL" | "KERNLIFT_EXACT")
    }

    /// Completes the needs of a kernel that has been lowered.
    pub fn add_float_needs(&mut self) {
        if self.options.fast_math {
            self.kernel.needs.insert(Need::FastMath);
        } else if self.computing_types().contains(&FloatType::Single) {
            self.kernel.needs.insert(Need::Float);
        }
    }

    /// Whether OpenCL's own division or square root in this type could be off.
    fn may_round_loosely(&self, ty: &ir::Type) -> bool {
        self.is_opencl() && !self.options.fast_math && ty.float() == Some(FloatType::Single)
    }

    /// One of the runtime's macros, if it has to stand for a division or square root in this type.
    pub fn rounding_macro(&mut self, name: &'static str, ty: &ir::Type) -> Option<&'static str> {
        self.may_round_loosely(ty).then(|| {
            self.kernel.needs.insert(Need::DivisionMacros);
            name
        })
    }

    pub fn quotient(&mut self, dividend: Expr, divisor: Expr, ty: &ir::Type) -> Expr {
        match self.rounding_macro("KERNLIFT_DIVIDE", ty) {
            Some(name) => Expr::call(name, [dividend, divisor].map(as_macro_argument)),
            None => dividend.binary(BinaryOp::Divide, divisor),
        }
    }

    /// The right side of `target /= value`.
    pub fn divisor(&mut self, value: Expr, target: &ir::Type, working: &ir::Type) -> Expr {
        if target.float().is_none() && self.may_round_loosely(working) {
            // Nothing would round a double's quotient to a float before it is cut to an integer.
            self.kernel.needs.insert(Need::ExactFloatDivision);
            return value;
        }
        match self.rounding_macro("KERNLIFT_DIVISOR", working) {
            Some(name) => Expr::call(name, [as_macro_argument(value)]),
            None => value,
        }
    }
}
