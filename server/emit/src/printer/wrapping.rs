//! Arithmetic for a language whose integers wrap and whose divisions throw, and for the parts of a
//! sum or a product, which may overflow where the whole does not.

use kernlift_ir::{BinaryOp, Expr, ExprKind, IntType, Type, UnaryOp};

use super::expressions::apply;
use super::{Printer, Side, Use};
use crate::names::identifier;
use crate::text::Code;

const THROW: &str = "\
/* Tells the launcher that the original would throw here. The thread then works on nonsense. */
LINKAGE int kernlift_throw(int *missed, GLOBAL int *thrown) {
    if (!*missed)
        ATOMIC_MAX(thrown, 1);
    *missed = 1;
    return 0;
}";

const DIVISION: &str = "\
LINKAGE TYPE NAME(TYPE a, TYPE b, int *missed, GLOBAL int *thrown) {
    return b == 0 ? kernlift_throw(missed, thrown) : b == -1 ? OPPOSITE : a OPERATOR b;
}";

const EXTREME: &str = "\
/* A NaN wins, and -0 is less than 0. */
LINKAGE TYPE NAME(TYPE a, TYPE b) {
    return a != a || a OPERATOR b || (a == b && signbit(ZERO)) ? a : b;
}";

impl<'a> Printer<'a> {
    /// The type of an operation for which C's operator may not do.
    fn open_type(&self, expr: &Expr, ty: &Type) -> Option<IntType> {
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
                    return op.apply(a, b).is_none_or(|own| int.wrap(own) != own).then_some(int);
                }
                _ => false,
            },
            ExprKind::Unary(_, operand) => {
                operand.constant().is_some_and(|own| own != int.lowest())
            }
            _ => false,
        };
        // The launcher evaluates some expressions before its checks.
        let divides =
            matches!(expr.kind, ExprKind::Binary(BinaryOp::Divide | BinaryOp::Remainder, ..));
        let is_proved = self.trace.plain.contains(&(self.frame, expr.id))
            && !(divides && self.side == Side::Host);
        (!is_settled && !is_proved).then_some(int)
    }

    pub(super) fn unsigned_name(&mut self, int: IntType) -> String {
        self.arithmetic_name(&IntType { signed: false, ..int }.into())
    }

    /// An operand of `+`, `-` or `*` that makes the result wrap.
    pub(super) fn wrapping(&mut self, operand: Code, ty: &Type) -> Code {
        match ty.int().filter(|int| int.bits >= 32) {
            Some(int) => operand.cast(&self.unsigned_name(int)),
            None => operand,
        }
    }

    /// An operation that may wrap, in the unsigned type of its width.
    fn unsigned(&mut self, expr: &Expr) -> Option<Code> {
        self.open_type(expr, &expr.ty)?;
        let inner = |this: &mut Self, own: &Expr| {
            own.origins.is_empty().then(|| this.unsigned(own)).flatten()
        };
        let forced = |this: &mut Self, own: &Expr| {
            inner(this, own).unwrap_or_else(|| {
                let code = this.expr(own);
                this.wrapping(code, &expr.ty)
            })
        };
        match &expr.kind {
            ExprKind::Unary(UnaryOp::Negate, operand) => Some(forced(self, operand).prefixed("-")),
            ExprKind::Binary(op @ BinaryOp::ShiftLeft, left, right) => {
                Some(apply(*op, &forced(self, left), &self.expr(right)))
            }
            ExprKind::Binary(
                op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply),
                left,
                right,
            ) => {
                let left = forced(self, left);
                // Compilers warn of a negative constant that changes its sign unasked.
                let right = match right.constant() {
                    Some(..0) => forced(self, right),
                    _ => inner(self, right).unwrap_or_else(|| self.expr(right)),
                };
                Some(apply(*op, &left, &right))
            }
            _ => None,
        }
    }

    /// `None` for an expression that C's operator can stand for.
    pub(super) fn wrapped_operation(&mut self, expr: &Expr) -> Option<Code> {
        if let ExprKind::Binary(op @ (BinaryOp::Divide | BinaryOp::Remainder), left, right) =
            &expr.kind
        {
            let int = self.open_type(expr, &expr.ty)?;
            let operands = [self.expr(left), self.expr(right)];
            return Some(self.tested_division(*op, int, operands));
        }
        Some(self.unsigned(expr)?.cast(&self.arithmetic_name(&expr.ty)))
    }

    /// The same for an update or a step. With `is_used`, its value matters.
    pub(super) fn wrapped_store(&mut self, store: &Expr, is_used: bool) -> Option<Code> {
        match &store.kind {
            ExprKind::Update {
                op: op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply),
                target,
                value,
                working,
            } => {
                self.open_type(store, working)?;
                let own = value.origins.is_empty().then(|| self.unsigned(value)).flatten();
                let value = own.unwrap_or_else(|| {
                    let code = self.expr(value);
                    self.wrapping(code, working)
                });
                Some(self.expr(target).assigned(&format!("{}=", op.symbol()), &value))
            }
            ExprKind::Step { op, target, prefix } => {
                let int = self.open_type(store, &target.ty)?;
                let one = self.int_literal(1, None, IntType { signed: false, ..int });
                let stepped = self.expr(target).assigned(&format!("{}=", op.symbol()), &one);
                let back = if *op == BinaryOp::Add { BinaryOp::Subtract } else { BinaryOp::Add };
                Some(match *prefix || !is_used {
                    true => stepped,
                    false => apply(back, &stepped, &one).cast(&self.arithmetic_name(&target.ty)),
                })
            }
            _ => None,
        }
    }

    /// A quotient or a remainder on the host, which leaves the launcher if the divisor is 0.
    pub(super) fn host_division(op: BinaryOp, operands: [Code; 2]) -> Code {
        let word = if op == BinaryOp::Divide { "quotient" } else { "remainder" };
        Code::call(&format!("kernlift_java_{word}"), operands.map(|own| own.argument()))
    }

    fn tested_division(&mut self, op: BinaryOp, int: IntType, operands: [Code; 2]) -> Code {
        let ty = self.arithmetic_name(&int.into());
        if self.side == Side::Host {
            let result = Self::host_division(op, operands);
            return if int.bits == 64 { result } else { result.cast(&ty) };
        }
        let (word, opposite) = match op {
            BinaryOp::Divide => ("quotient", format!("({ty})-({})a", self.unsigned_name(int))),
            _ => ("remainder", "0".to_owned()),
        };
        let (name, flags) = (format!("kernlift_{word}_{}", identifier(&ty)), self.throw_flags());
        let text =
            DIVISION.replace("NAME", &name).replace("TYPE", &ty).replace("OPPOSITE", &opposite);
        self.provide(&name, self.spelled(&text.replace("OPERATOR", op.symbol())));
        Code::call(&name, operands.map(|own| own.argument()).into_iter().chain(flags))
    }

    fn throw_flags(&mut self) -> [String; 2] {
        self.provide("kernlift_throw", self.spelled(THROW));
        [Use::Missed, Use::Thrown].map(|used| self.hand_on(used))
    }

    pub(super) fn thrown_parameter(&mut self) -> String {
        format!(
            "{}int *{}",
            if self.is_opencl() { "__global " } else { "" },
            self.names.made("thrown")
        )
    }

    pub(super) fn throw(&mut self) -> Code {
        match self.side {
            Side::Device => Code::call("kernlift_throw", self.throw_flags()),
            Side::Host => Code::call("kernlift_java_throw", []),
        }
    }

    /// The function for [`kernlift_ir::Builtin::Extreme`].
    pub(super) fn extreme(&mut self, is_max: bool, ty: &Type) -> String {
        let (ty, (word, operator, zero)) =
            (self.arithmetic_name(ty), if is_max { ("max", ">", "b") } else { ("min", "<", "a") });
        let name = format!("kernlift_{word}_{ty}");
        let linkage = if self.is_cpp() { "static inline __host__ __device__" } else { "static" };
        let words = [
            ("LINKAGE", linkage),
            ("NAME", &name),
            ("TYPE", &ty),
            ("OPERATOR", operator),
            ("ZERO", zero),
        ];
        let text =
            words.into_iter().fold(EXTREME.to_owned(), |text, (word, own)| text.replace(word, own));
        self.provide(&name, self.spelled(&text))
    }
}
