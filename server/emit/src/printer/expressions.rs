//! Expressions, with C's meaning in every dialect.

use kernlift_ir::{BinaryOp, Builtin, Expr, ExprKind, FloatType, IntType, Rank, Type, UnaryOp};

use super::literals::float_literal;
use super::{Printer, Side};
use crate::text::{Binding, Code};

pub(super) fn binding(op: BinaryOp) -> Binding {
    match op {
        BinaryOp::Add | BinaryOp::Subtract => Binding::Sum,
        BinaryOp::Multiply | BinaryOp::Divide | BinaryOp::Remainder => Binding::Product,
        BinaryOp::ShiftLeft | BinaryOp::ShiftRight => Binding::Shift,
        BinaryOp::BitAnd => Binding::BitAnd,
        BinaryOp::BitOr => Binding::BitOr,
        BinaryOp::BitXor => Binding::BitXor,
        BinaryOp::Equal | BinaryOp::NotEqual => Binding::Equality,
        BinaryOp::Less | BinaryOp::LessEqual | BinaryOp::Greater | BinaryOp::GreaterEqual => {
            Binding::Order
        }
        BinaryOp::And => Binding::And,
        BinaryOp::Or => Binding::Or,
        BinaryOp::Comma => Binding::Comma,
    }
}

pub(super) fn apply(op: BinaryOp, left: &Code, right: &Code) -> Code {
    left.infix(op.symbol(), binding(op), right)
}

fn is_bool(ty: &Type) -> bool {
    ty.int().is_some_and(|int| int.rank == Rank::Bool)
}

fn is_truth_value(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Binary(op, ..) => {
            op.is_comparison() || matches!(op, BinaryOp::And | BinaryOp::Or)
        }
        ExprKind::Unary(op, _) => *op == UnaryOp::Not,
        _ => is_bool(&expr.ty) || matches!(expr.constant(), Some(0 | 1)),
    }
}

impl<'a> Printer<'a> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Code {
        let code = self.synced(expr, Self::expr).unwrap_or_else(|| self.named(expr, 0));
        let code = self.unflushed(expr, code);
        self.monitored(expr, code)
    }

    /// An expression whose value is not used.
    pub(super) fn unused(&mut self, expr: &Expr) -> Code {
        match &expr.kind {
            ExprKind::Step { .. } => self.wrapped_store(expr, false),
            ExprKind::Binary(op @ BinaryOp::Comma, first, second)
                if self.program.language.wraps() =>
            {
                Some(apply(*op, &self.unused(first), &self.unused(second)))
            }
            _ => None,
        }
        .unwrap_or_else(|| self.expr(expr))
    }

    /// An expression in the place of a test.
    pub(super) fn test(&mut self, expr: &Expr) -> Code {
        let code = self.expr(expr);
        if code.binding == Binding::Assign { Code::atom(code.at(Binding::Choice)) } else { code }
    }

    pub(super) fn node(&mut self, expr: &Expr) -> Code {
        if let Some(assertion) = self.assertion(expr) {
            return assertion;
        }
        let special = (self.wrapped_operation(expr))
            .or_else(|| self.speculative_division(expr))
            .or_else(|| self.rounded_as_written(expr))
            .or_else(|| self.in_order_of_factors(expr));
        if let Some(special) = special {
            return special;
        }
        // A pointer in a member names its struct before that is defined.
        let record = expr.ty.pointee().unwrap_or(&expr.ty).element().record();
        if let Some(record) =
            record.filter(|&own| self.host_code.is_some() && self.program[own].layout.is_ok())
        {
            self.record_name(record);
        }
        if expr.ty.float().is_some() {
            self.arithmetic_name(&expr.ty);
        }
        if let ExprKind::Binary(BinaryOp::Divide, left, right) = &expr.kind
            && let Some(quotient) = self.float_quotient(left, right)
        {
            return quotient;
        }
        match &expr.kind {
            ExprKind::Int { value, spelling } => {
                self.int_literal(*value, spelling.as_deref(), expr.ty.int().unwrap_or(IntType::INT))
            }
            ExprKind::Float { value, spelling } => float_literal(
                *value,
                spelling.as_deref(),
                expr.ty.float().unwrap_or(FloatType::Double),
            ),
            ExprKind::Null => Code::atom(if self.is_cpp() { "nullptr" } else { "0" }),
            ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                self.read(expr)
            }
            ExprKind::AddressOf(place) => self.address_of(expr, place),
            ExprKind::Decay(array) => self.expr(array),
            ExprKind::Convert { operand, implicit } => self.conversion(expr, operand, !implicit),
            ExprKind::Unary(op, operand) => self.expr(operand).prefixed(match op {
                UnaryOp::Negate => "-",
                UnaryOp::Not => "!",
                UnaryOp::Complement => "~",
            }),
            ExprKind::Binary(op @ (BinaryOp::Add | BinaryOp::Subtract), left, right)
                if left.ty.pointee().is_some() =>
            {
                let (start, other) = (self.expr(left), self.expr(right));
                match (right.ty.pointee(), self.row_length(&left.ty)) {
                    (Some(_), Some(length)) => {
                        apply(BinaryOp::Divide, &apply(*op, &start, &other), &length)
                    }
                    (Some(_), None) => apply(*op, &start, &other),
                    (None, _) => apply(*op, &start, &self.scaled(other, &left.ty)),
                }
            }
            ExprKind::Binary(op @ BinaryOp::Or, left, right) if self.spared_key(left).is_some() => {
                let either = apply(*op, &self.expr(left), &self.expr(right));
                self.spared_key(left).map_or(either.clone(), |key| {
                    apply(BinaryOp::Comma, &self.expr(key).cast("void"), &either)
                })
            }
            ExprKind::Binary(op, left, right) if op.is_comparison() => {
                apply(*op, &self.compared(left), &self.compared(right))
            }
            ExprKind::Binary(op, left, right) => apply(*op, &self.expr(left), &self.expr(right)),
            ExprKind::Choice(test, yes, no) => {
                self.test(test).choice(&self.compared(yes), &self.compared(no))
            }
            ExprKind::Assign(..) | ExprKind::Update { .. } | ExprKind::Step { .. } => {
                let (flags, store) = (self.flags_before(expr), self.store(expr));
                flags
                    .into_iter()
                    .rev()
                    .fold(store, |rest, flag| apply(BinaryOp::Comma, &flag, &rest))
            }
            ExprKind::Call(_, arguments) if self.host_code.is_some() => {
                self.host_call(expr, arguments)
            }
            ExprKind::Call(_, arguments) => self.call(expr, arguments),
            ExprKind::Builtin(builtin, arguments) => self.builtin(*builtin, arguments, &expr.ty),
            ExprKind::Literal(initializer) => self.compound(initializer, &expr.ty),
            ExprKind::Unsupported(found) => {
                unreachable!("the trace refuses this: {}", found.reason)
            }
        }
    }

    /// An operand whose change of sign is spelled out, as compilers warn of a silent one.
    fn compared(&mut self, operand: &Expr) -> Code {
        let (from, to) = (operand.as_written().ty.int(), operand.ty.int());
        let changes_sign = from.zip(to).is_some_and(|(from, to)| from.signed && !to.signed);
        let is_evident = operand.as_written().constant().is_some_and(|value| value >= 0);
        if changes_sign && !is_evident { self.exactly(operand) } else { self.expr(operand) }
    }

    pub(super) fn conversion(&mut self, expr: &Expr, operand: &Expr, is_explicit: bool) -> Code {
        let code = self.expr(operand);
        if is_bool(&expr.ty) && self.is_opencl() {
            // A bool is a uchar there.
            return if is_truth_value(operand) {
                code
            } else {
                apply(BinaryOp::NotEqual, &code, &Code::atom("0"))
            };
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
        let space = self.plan.space(self.site(expr).into_iter().flat_map(|site| &site.homes));
        code.cast(&self.type_name(&expr.ty, space))
    }

    /// An assignment or an update, without the flags that note it.
    pub(super) fn store(&mut self, expr: &Expr) -> Code {
        if let Some(wrapped) = self.wrapped_store(expr, true) {
            return wrapped;
        }
        match &expr.kind {
            ExprKind::Assign(target, value) => {
                let store = self.expr(target).assigned("=", &self.expr(value));
                self.slot_assignment(target, value)
                    .map_or(store.clone(), |slot| apply(BinaryOp::Comma, &slot, &store))
            }
            ExprKind::Update { op, target, value, working } => {
                let mut value = self.expr(value);
                if *op == BinaryOp::Divide {
                    value = self.divisor(value, &target.ty, working);
                }
                self.update(*op, target, value)
            }
            ExprKind::Step { op, target, prefix } if self.row_length(&target.ty).is_some() => {
                let stepped = self.update(*op, target, Code::atom("1"));
                let back = if *op == BinaryOp::Add { BinaryOp::Subtract } else { BinaryOp::Add };
                match self.row_length(&target.ty) {
                    Some(length) if !prefix => apply(back, &stepped, &length),
                    _ => stepped,
                }
            }
            ExprKind::Step { op, target, prefix } => {
                let (operator, place) = (op.symbol().repeat(2), self.expr(target));
                if *prefix {
                    place.prefixed(&operator)
                } else {
                    Code::atom(format!("{}{operator}", place.at(Binding::Postfix)))
                }
            }
            _ => self.expr(expr),
        }
    }

    fn update(&mut self, op: BinaryOp, target: &Expr, value: Code) -> Code {
        let place = self.expr(target);
        if is_bool(&target.ty) {
            return place.assigned(
                "=",
                &apply(BinaryOp::NotEqual, &apply(op, &place, &value), &Code::atom("0")),
            );
        }
        place.assigned(&format!("{}=", op.symbol()), &self.scaled(value, &target.ty))
    }

    fn builtin(&mut self, builtin: Builtin, arguments: &[Expr], ty: &Type) -> Code {
        let operands: Vec<String> =
            arguments.iter().map(|argument| self.exactly(argument).argument()).collect();
        let is_wide =
            arguments.first().and_then(|own| own.ty.int()).is_some_and(|int| int.bits == 64);
        let long = if is_wide { "ll" } else { "" };
        let bits = |printer: &mut Self, opencl: &str, cuda: &str, host: &str| match printer.side {
            Side::Host => format!("__builtin_{host}{long}"),
            Side::Device if printer.is_opencl() => format!("(int){opencl}"),
            Side::Device => format!("__{cuda}{long}"),
        };
        let name = match builtin {
            Builtin::Math(function, FloatType::Single) if !self.is_opencl() => {
                format!("{}f", function.name)
            }
            Builtin::Math(function, _) if function.name == "sqrt" => {
                self.rounding_macro("KERNLIFT_SQRT", ty).unwrap_or(function.name).to_owned()
            }
            Builtin::Math(function, _) => function.name.to_owned(),
            // OpenCL's abs gives an unsigned result.
            Builtin::Abs if self.is_opencl() => {
                return Code::call("abs", operands).cast(&self.arithmetic_name(ty));
            }
            Builtin::Abs => format!("{long}abs"),
            Builtin::Popcount => bits(self, "popcount", "popc", "popcount"),
            Builtin::LeadingZeros => bits(self, "clz", "clz", "clz"),
            Builtin::TrailingZeros if self.side == Side::Device => self.trailing_zeros(),
            Builtin::TrailingZeros => format!("__builtin_ctz{long}"),
            Builtin::Extreme { is_max } => self.extreme(is_max, ty),
            Builtin::Throw => return self.throw(),
            Builtin::IsNan => "isnan".to_owned(),
            Builtin::IsInfinite => "isinf".to_owned(),
            Builtin::IsFinite => "isfinite".to_owned(),
            Builtin::SignBit => "signbit".to_owned(),
        };
        let call = Code::call(&name, operands);
        if name.starts_with('(') { Code::new(Binding::Prefix, call.text) } else { call }
    }
}
