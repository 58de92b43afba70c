//! Expressions, with C's meaning in every dialect.

use kernlift_ir::{self as ir, BinaryOp, Builtin, ExprKind, FloatType, IntType, Rank, UnaryOp};
use kernlift_kir::{Expr, Function, Intrinsic, Prefix, Role, Type, Variable, items, stmts};

use super::literals::{float_literal, int_literal};
use super::macros::as_macro_argument;
use crate::lowerer::Lowerer;

fn is_bool(ty: &ir::Type) -> bool {
    ty.int().is_some_and(|int| int.rank == Rank::Bool)
}

fn is_truth_value(expr: &ir::Expr) -> bool {
    match &expr.kind {
        ExprKind::Binary(op, ..) => {
            op.is_comparison() || matches!(op, BinaryOp::And | BinaryOp::Or)
        }
        ExprKind::Unary(op, _) => *op == UnaryOp::Not,
        _ => is_bool(&expr.ty) || matches!(expr.constant(), Some(0 | 1)),
    }
}

/// `Subtract` for `Add`, and the other way round.
pub fn opposite(op: BinaryOp) -> BinaryOp {
    if op == BinaryOp::Add { BinaryOp::Subtract } else { BinaryOp::Add }
}

impl Lowerer<'_> {
    pub fn expr(&mut self, expr: &ir::Expr) -> Expr {
        let code = self.synced(expr, Self::expr).unwrap_or_else(|| self.named(expr, 0));
        let code = self.unflushed(expr, code);
        self.monitored(expr, code)
    }

    /// An expression whose value is not used.
    pub fn unused(&mut self, expr: &ir::Expr) -> Expr {
        match &expr.kind {
            ExprKind::Step { .. } => self.wrapped_store(expr, false),
            ExprKind::Binary(BinaryOp::Comma, first, second) if self.program.language.wraps() => {
                Some(self.unused(first).then(self.unused(second)))
            }
            _ => None,
        }
        .unwrap_or_else(|| self.expr(expr))
    }

    /// An expression without the names that stand behind it.
    pub fn node(&mut self, expr: &ir::Expr) -> Expr {
        let special = (self.assertion(expr))
            .or_else(|| self.atomic_capture(expr))
            .or_else(|| self.wrapped_operation(expr))
            .or_else(|| self.speculative_division(expr))
            .or_else(|| self.rounded_as_written(expr))
            .or_else(|| self.in_order_of_factors(expr));
        if let Some(special) = special {
            return special;
        }
        // A pointer in a member names its struct before that is defined.
        let record = expr.ty.pointee().unwrap_or(&expr.ty).element().record();
        if let Some(record) = record.filter(|_| self.host_code.is_some())
            && self.program[record].layout.is_ok()
        {
            self.record_type(record);
        }
        self.note_type(&expr.ty);
        match &expr.kind {
            ExprKind::Int { value, spelling } => {
                let ty = expr.ty.int().unwrap_or(IntType::INT);
                int_literal(*value, spelling.as_deref(), ty)
            }
            ExprKind::Float { value, spelling } => float_literal(
                *value,
                spelling.as_deref(),
                expr.ty.float().unwrap_or(FloatType::Double),
            ),
            ExprKind::Null => Expr::Null,
            ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                self.read(expr)
            }
            ExprKind::AddressOf(place) => self.address_of(expr, place),
            ExprKind::Decay(array) => self.expr(array),
            ExprKind::Convert { operand, implicit } => self.conversion(expr, operand, !implicit),
            ExprKind::Unary(op, operand) => self.expr(operand).prefixed(match op {
                UnaryOp::Negate => Prefix::Negate,
                UnaryOp::Not => Prefix::Not,
                UnaryOp::Complement => Prefix::Complement,
            }),
            ExprKind::Binary(op, left, right) => self.binary(*op, left, right),
            ExprKind::Choice(test, yes, no) => {
                self.expr(test).choice(self.compared(yes), self.compared(no))
            }
            ExprKind::Assign(..) | ExprKind::Update { .. } | ExprKind::Step { .. } => {
                let (flags, store) = (self.flags_before(expr), self.store(expr));
                flags.into_iter().rev().fold(store, |rest, flag| flag.then(rest))
            }
            ExprKind::Call(id, arguments) if self.host_code.is_some() => {
                self.host_call(expr, *id, arguments)
            }
            ExprKind::Call(_, arguments) => self.call(expr, arguments),
            ExprKind::Builtin(builtin, arguments) => {
                match expr.exact_power().zip(expr.ty.float()) {
                    Some((value, float)) => float_literal(value, None, float),
                    None => self.builtin(*builtin, arguments, &expr.ty),
                }
            }
            ExprKind::Literal(initializer) => self.compound(initializer, &expr.ty),
            ExprKind::Unsupported(_) => unreachable!("the trace refuses what is unsupported"),
        }
    }

    fn binary(&mut self, op: BinaryOp, left: &ir::Expr, right: &ir::Expr) -> Expr {
        if self.host_code.is_none() && self.trace.are_apart(self.scope.frame, [left, right]) {
            return 0.into();
        }
        if op.is_comparison() {
            return self.compared(left).binary(op, self.compared(right));
        }
        let (first, second) = (self.expr(left), self.expr(right));
        match op {
            BinaryOp::Divide => self.quotient(first, second, &left.ty),
            BinaryOp::Add | BinaryOp::Subtract if right.ty.pointee().is_some() => {
                let distance = first.binary(op, second);
                let length = self.row_length(&left.ty);
                length
                    .into_iter()
                    .fold(distance, |all, length| all.binary(BinaryOp::Divide, length))
            }
            BinaryOp::Add | BinaryOp::Subtract => first.binary(op, self.scaled(second, &left.ty)),
            BinaryOp::Or => match self.spared_key(left) {
                Some(key) => self.expr(key).cast(Type::void()).then(first.or(second)),
                None => first.or(second),
            },
            _ => first.binary(op, second),
        }
    }

    /// An operand whose change of sign is spelled out, as compilers warn of a silent one.
    fn compared(&mut self, operand: &ir::Expr) -> Expr {
        let (from, to) = (operand.as_written().ty.int(), operand.ty.int());
        let changes_sign = from.zip(to).is_some_and(|(from, to)| from.signed && !to.signed);
        let is_evident = operand.as_written().constant().is_some_and(|value| value >= 0);
        if changes_sign && !is_evident { self.exactly(operand) } else { self.expr(operand) }
    }

    pub fn conversion(&mut self, expr: &ir::Expr, operand: &ir::Expr, is_explicit: bool) -> Expr {
        let code = self.expr(operand);
        if is_bool(&expr.ty) && self.is_opencl() {
            // A bool is a uchar there.
            return if is_truth_value(operand) { code } else { code.binary(BinaryOp::NotEqual, 0) };
        }
        let changes_target =
            expr.ty.pointee().zip(operand.ty.pointee()).is_some_and(|(to, from)| {
                !to.same_as(from)
                    || to.element().int() != from.element().int()
                    || (from.element().is_const && !to.element().is_const)
            });
        if expr.ty.record().is_some() || !(is_explicit || changes_target) {
            return code;
        }
        code.cast(self.type_of(expr))
    }

    /// An assignment or an update, without the flags that note it.
    pub fn store(&mut self, expr: &ir::Expr) -> Expr {
        if let Some(wrapped) = self.wrapped_store(expr, true).or_else(|| self.marked_store(expr)) {
            return wrapped;
        }
        match &expr.kind {
            ExprKind::Assign(target, value) => {
                let store = self.expr(target).assign(self.expr(value));
                self.entry_assignment(target, value)
                    .into_iter()
                    .fold(store, |store, entry| entry.then(store))
            }
            ExprKind::Update { op, target, value, working } => {
                let mut value = self.expr(value);
                if *op == BinaryOp::Divide {
                    value = self.divisor(value, &target.ty, working);
                }
                self.update(*op, target, value)
            }
            &ExprKind::Step { op, ref target, prefix } => match self.row_length(&target.ty) {
                Some(_) if prefix => self.update(op, target, 1.into()),
                Some(length) => self.update(op, target, 1.into()).binary(opposite(op), length),
                None => Expr::Step { op, target: self.expr(target).into(), is_prefix: prefix },
            },
            _ => self.expr(expr),
        }
    }

    fn update(&mut self, op: BinaryOp, target: &ir::Expr, value: Expr) -> Expr {
        let place = self.expr(target);
        match is_bool(&target.ty) {
            true => place.clone().assign(place.binary(op, value).binary(BinaryOp::NotEqual, 0)),
            false => place.update(op, self.scaled(value, &target.ty)),
        }
    }

    /// A count of bits, by the host's name for it or else by the intrinsics for 32 and 64 bits.
    fn bit_count(
        &self,
        host: &str,
        device: [Intrinsic; 2],
        is_wide: bool,
        bits: Vec<Expr>,
    ) -> Expr {
        if !self.is_on_device() {
            return Expr::call(
                format!("__builtin_{host}{}", if is_wide { "ll" } else { "" }),
                bits,
            );
        }
        let count = device[usize::from(is_wide)].of(bits);
        if self.is_opencl() { count.cast(Type::int()) } else { count }
    }

    /// The function for [`Builtin::Reinterpret`].
    fn reinterpreter(&mut self, from: &ir::Type, to: &ir::Type) -> String {
        let word = |ty: &ir::Type| match (ty.int(), ty.float()) {
            (Some(int), _) => format!("{}int{}", if int.signed { "" } else { "u" }, int.bits),
            (_, Some(ir::FloatType::Single)) => "float".to_owned(),
            _ => "double".to_owned(),
        };
        let (role, side) =
            if self.is_on_device() { (Role::Device, "") } else { (Role::Host, "_on_host") };
        let name = format!("kernlift_{}_as_{}{side}", word(from), word(to));
        let [from, to] =
            [from, to].map(|ty| self.arithmetic(&ir::Type { alias: None, ..ty.unqualified() }));
        self.provide(&name, |_| {
            let body = stmts!(
                "union { $from given; $to wanted; } bits; bits.given = value; return bits.wanted;",
                from,
                to
            );
            vec![Function::new(role, to, &name, vec![Variable::new(from, "value")], body).into()]
        })
    }

    fn builtin(&mut self, builtin: Builtin, arguments: &[ir::Expr], ty: &ir::Type) -> Expr {
        let operands = Vec::from_iter(arguments.iter().map(|argument| self.exactly(argument)));
        let is_wide =
            arguments.first().and_then(|first| first.ty.int()).is_some_and(|int| int.bits == 64);
        let counts = [Intrinsic::Popcount32, Intrinsic::Popcount64];
        let name = match builtin {
            Builtin::Math(function, float) => {
                let exact =
                    (function.name == "sqrt").then(|| self.rounding_macro("KERNLIFT_SQRT", ty));
                return match exact.flatten() {
                    Some(name) => Expr::call(name, operands.into_iter().map(as_macro_argument)),
                    None => Expr::Math(function.name, float, operands),
                };
            }
            Builtin::Abs => {
                let size = [Intrinsic::Abs32, Intrinsic::Abs64][usize::from(is_wide)].of(operands);
                // OpenCL's is unsigned.
                return if self.is_opencl() { size.cast(self.arithmetic(ty)) } else { size };
            }
            Builtin::Popcount => return self.bit_count("popcount", counts, is_wide, operands),
            Builtin::LeadingZeros => {
                let zeros = [Intrinsic::LeadingZeros32, Intrinsic::LeadingZeros64];
                return self.bit_count("clz", zeros, is_wide, operands);
            }
            Builtin::TrailingZeros if !self.is_on_device() => {
                return self.bit_count("ctz", counts, is_wide, operands);
            }
            Builtin::TrailingZeros => self.provide("kernlift_trailing_zeros", |_| {
                items!(
                    "@device int kernlift_trailing_zeros(unsigned long long bits) {
                        return (int)@popcount64((bits & (~bits + 1)) - 1);
                    }"
                )
            }),
            Builtin::Extreme { is_max } => self.extreme(is_max, ty),
            Builtin::Reinterpret => self.reinterpreter(&arguments[0].ty, ty),
            Builtin::Throw | Builtin::Rare { .. } => return self.throw(),
            Builtin::IsNan => "isnan".to_owned(),
            Builtin::IsInfinite => "isinf".to_owned(),
            Builtin::IsFinite => "isfinite".to_owned(),
            Builtin::SignBit => "signbit".to_owned(),
        };
        Expr::call(name, operands)
    }
}
