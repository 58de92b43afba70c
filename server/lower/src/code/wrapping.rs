//! Arithmetic for a language whose integers wrap and whose divisions throw, and for the parts of a
//! sum or a product, which may overflow where the whole does not.

use kernlift_ir::{self as ir, BinaryOp, ExprKind, IntType, UnaryOp};
use kernlift_kir::{Expr, Prefix, Type, expr, items};

use super::expressions::opposite;
use super::literals::int_literal;
use super::types::type_word;
use crate::lowerer::{Lowerer, Use};

pub fn unsigned(int: IntType) -> Type {
    IntType { signed: false, ..int }.into()
}

/// An operand of `+`, `-` or `*` that makes the result wrap.
pub fn wrapping(operand: Expr, ty: &ir::Type) -> Expr {
    ty.int().filter(|int| int.bits >= 32).map(unsigned).into_iter().fold(operand, Expr::cast)
}

pub fn division_word(op: BinaryOp) -> &'static str {
    if op == BinaryOp::Divide { "quotient" } else { "remainder" }
}

/// A quotient or a remainder on the host, which leaves the launcher if the divisor is 0.
pub fn host_division(op: BinaryOp, operands: [Expr; 2]) -> Expr {
    Expr::call(format!("kernlift_java_{}", division_word(op)), operands)
}

impl Lowerer<'_> {
    /// The type of an operation for which C's operator may not do.
    fn open_type(&self, expr: &ir::Expr, ty: &ir::Type) -> Option<IntType> {
        let int = ty.int().filter(|int| int.signed && int.bits >= 32)?;
        let is_reordered = self.is_reordered(expr);
        if is_reordered || !self.program.language.wraps() {
            return is_reordered.then_some(int);
        }
        let is_settled = match &expr.kind {
            ExprKind::Binary(op, left, right) => match (op, left.constant(), right.constant()) {
                (BinaryOp::Divide | BinaryOp::Remainder, _, Some(divisor)) => {
                    !matches!(divisor, 0 | -1)
                }
                (BinaryOp::ShiftLeft, Some(..0), _) => false,
                // Compilers warn of constants that overflow, even in code that never runs.
                (_, Some(a), Some(b)) => {
                    return op
                        .apply(a, b)
                        .is_none_or(|result| int.wrap(result) != result)
                        .then_some(int);
                }
                _ => false,
            },
            ExprKind::Unary(_, operand) => {
                operand.constant().is_some_and(|value| value != int.lowest())
            }
            _ => false,
        };
        // The launcher evaluates some expressions before its checks.
        let divides =
            matches!(expr.kind, ExprKind::Binary(BinaryOp::Divide | BinaryOp::Remainder, ..));
        let is_proved = self.trace.plain.contains(&(self.scope.frame, expr.id))
            && (self.is_on_device() || !divides);
        (!is_settled && !is_proved).then_some(int)
    }

    /// An operand that is an operation which may wrap, unless a macro's name has to be kept.
    fn inner_unsigned(&mut self, operand: &ir::Expr) -> Option<Expr> {
        operand.origins.is_empty().then(|| self.in_unsigned(operand)).flatten()
    }

    fn forced_unsigned(&mut self, operand: &ir::Expr, ty: &ir::Type) -> Expr {
        self.inner_unsigned(operand).unwrap_or_else(|| wrapping(self.expr(operand), ty))
    }

    /// An operation that may wrap, in the unsigned type of its width.
    fn in_unsigned(&mut self, expr: &ir::Expr) -> Option<Expr> {
        self.open_type(expr, &expr.ty)?;
        Some(match &expr.kind {
            ExprKind::Unary(UnaryOp::Negate, operand) => {
                self.forced_unsigned(operand, &expr.ty).prefixed(Prefix::Negate)
            }
            ExprKind::Binary(op @ BinaryOp::ShiftLeft, left, right) => {
                self.forced_unsigned(left, &expr.ty).binary(*op, self.expr(right))
            }
            ExprKind::Binary(
                op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply),
                left,
                right,
            ) => {
                let left = self.forced_unsigned(left, &expr.ty);
                // Compilers warn of a negative constant that changes its sign unasked.
                let right = match right.constant() {
                    Some(..0) => self.forced_unsigned(right, &expr.ty),
                    _ => self.inner_unsigned(right).unwrap_or_else(|| self.expr(right)),
                };
                left.binary(*op, right)
            }
            _ => return None,
        })
    }

    /// `None` for an expression that C's operator can stand for.
    pub fn wrapped_operation(&mut self, expr: &ir::Expr) -> Option<Expr> {
        if let ExprKind::Binary(op @ (BinaryOp::Divide | BinaryOp::Remainder), left, right) =
            &expr.kind
        {
            let int = self.open_type(expr, &expr.ty)?;
            let operands = [self.expr(left), self.expr(right)];
            return Some(self.tested_division(*op, int, operands));
        }
        Some(self.in_unsigned(expr)?.cast(self.arithmetic(&expr.ty)))
    }

    /// The same for an update or a step. With `is_used`, its value matters.
    pub fn wrapped_store(&mut self, store: &ir::Expr, is_used: bool) -> Option<Expr> {
        match &store.kind {
            ExprKind::Update {
                op: op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply),
                target,
                value,
                working,
            } => {
                self.open_type(store, working)?;
                let value = self.forced_unsigned(value, working);
                Some(self.expr(target).update(*op, value))
            }
            ExprKind::Step { op, target, prefix } => {
                let int = self.open_type(store, &target.ty)?;
                let one = int_literal(1, None, IntType { signed: false, ..int });
                let stepped = self.expr(target).update(*op, one.clone());
                Some(match *prefix || !is_used {
                    true => stepped,
                    false => stepped.binary(opposite(*op), one).cast(self.arithmetic(&target.ty)),
                })
            }
            _ => None,
        }
    }

    fn tested_division(&mut self, op: BinaryOp, int: IntType, operands: [Expr; 2]) -> Expr {
        let ty = Type::from(int);
        if !self.is_on_device() {
            let result = host_division(op, operands);
            return if int.bits == 64 { result } else { result.cast(ty) };
        }
        let by_minus_one = match op {
            BinaryOp::Divide => expr!("($ty)-($unsigned)a", ty, unsigned = unsigned(int)),
            _ => 0.into(),
        };
        let name = format!("kernlift_{}_{}", division_word(op), type_word(&int.into()));
        let flags = self.throw_flags();
        self.provide(&name, |_| {
            items!(
                "@device $ty $name($ty a, $ty b, int *missed, @global int *thrown) {
                    return b == 0 ? kernlift_throw(missed, thrown) : b == -1 ? $by_minus_one : a $op b;
                }",
                ty, name, by_minus_one, op
            )
        });
        Expr::call(name, operands.into_iter().chain(flags))
    }

    /// The function by which a thread says that the loop has to run.
    fn raiser(&mut self) -> String {
        if !self.program.language.throws() {
            return self.provide("kernlift_raise", |_| {
                items!(
                    "/* Tells the launcher that the loop comes to a rare path. It then drops all results, and the loop runs. */
                    @device void kernlift_raise(int *missed, @global int *flag) {
                        if (!*missed) @atomic_max(flag, 1);
                        *missed = 1;
                    }"
                )
            });
        }
        self.provide("kernlift_throw", |_| {
            items!(
                "/* Tells the launcher that the original would throw here. The thread then works on nonsense. */
                @device int kernlift_throw(int *missed, @global int *thrown) {
                    if (!*missed) @atomic_max(thrown, 1);
                    *missed = 1;
                    return 0;
                }"
            )
        })
    }

    pub fn throw_flags(&mut self) -> [Expr; 2] {
        self.raiser();
        [Use::Missed, Use::Thrown].map(|used| self.hand_on(used))
    }

    pub fn throw(&mut self) -> Expr {
        match self.is_on_device() {
            true => Expr::call(self.raiser(), self.throw_flags()),
            false => Expr::call("kernlift_java_throw", []),
        }
    }

    /// The function for [`ir::Builtin::Extreme`].
    pub fn extreme(&mut self, is_max: bool, ty: &ir::Type) -> String {
        let (word, beats, zero) =
            if is_max { ("max", BinaryOp::Greater, "b") } else { ("min", BinaryOp::Less, "a") };
        let (name, ty) = (format!("kernlift_{word}_{}", type_word(ty)), self.arithmetic(ty));
        self.provide(&name, |_| {
            items!(
                "/* A NaN wins, and -0 is less than 0. */
                @portable $ty $name($ty a, $ty b) {
                    return a != a || a $beats b || (a == b && signbit($zero)) ? a : b;
                }",
                ty,
                name,
                beats,
                zero
            )
        })
    }
}
