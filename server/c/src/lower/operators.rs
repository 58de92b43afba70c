//! Operators.

use kernlift_ir::{BinaryOp, Expr, ExprKind, IntType, Span, Type, TypeKind, UnaryOp};

use super::conversions::{common_type, is_null, is_scalar, is_truth_only, promoted};
use super::views::{Gives, Viewed};
use super::{Lowerer, Outcome, fail};
use crate::syntax::{Node, binary_operator};

fn is_shift(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight)
}

fn is_additive(op: BinaryOp) -> bool {
    matches!(op, BinaryOp::Add | BinaryOp::Subtract)
}

fn is_place(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Member(base, _) => is_place(base),
        kind => matches!(
            kind,
            ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Literal(_)
        ),
    }
}

impl Lowerer<'_> {
    /// The operator that follows `left`, without the `=` of an assignment.
    fn operator_after(&self, left: &Node, suffix: &str) -> Option<BinaryOp> {
        let parsed = self.parsed();
        Some(binary_operator(parsed.text(left.tokens.end).strip_suffix(suffix)?)?.0)
    }

    pub(super) fn binary(&mut self, left: &Node, right: &Node, span: Span) -> Outcome<Expr> {
        let Some(op) = self.operator_after(left, "") else {
            return fail(self.syntax_error(left.tokens.start..right.tokens.end));
        };
        let mut lower = |node| match self.value(node)? {
            value if op == BinaryOp::Comma || is_scalar(&value.ty) => Ok(value),
            value if self.is_extended(&value) || self.is_complex(&value) => Ok(value),
            value => self.mismatch(&value, "a number or a pointer"),
        };
        let (left, right) = (lower(left)?, lower(right)?);
        if let Some(result) = self.extended_operation(op, [&left, &right], span) {
            return Ok(result);
        }
        if let Some(value) = [&left, &right].into_iter().find(|value| self.is_extended(value)) {
            return self.mismatch(value, "a number");
        }
        if op != BinaryOp::Comma && (self.is_complex(&left) || self.is_complex(&right)) {
            return self.complex_operation(op, left, right, span);
        }
        self.combine(op, left, right, span)
    }

    pub(super) fn combine(
        &mut self,
        op: BinaryOp,
        mut left: Expr,
        mut right: Expr,
        span: Span,
    ) -> Outcome<Expr> {
        let int = Type::from(IntType::INT);
        if op == BinaryOp::Add && right.ty.pointee().is_some() {
            std::mem::swap(&mut left, &mut right);
        }
        let has_pointer = left.ty.pointee().is_some() || right.ty.pointee().is_some();
        let ty = match op {
            BinaryOp::Comma => right.ty.unqualified(),
            BinaryOp::And | BinaryOp::Or => int,
            BinaryOp::Equal | BinaryOp::NotEqual
                if is_truth_only(&left) && is_null(&right) && right.ty.int() == int.int() =>
            {
                int
            }
            _ if has_pointer
                && (op.is_comparison() || op == BinaryOp::Subtract && right.ty.int().is_none()) =>
            {
                let ty = self.common_pointer(&left, &right)?;
                (left, right) = (self.convert(left, &ty)?, self.convert(right, &ty)?);
                if op.is_comparison() {
                    int
                } else {
                    self.check_stride(&left)?;
                    self.parsed().flags.pointer_sized(true).into()
                }
            }
            _ => {
                let working;
                (working, right) = self.working_type(op, &left, right)?;
                if !has_pointer {
                    left = self.convert(left, &working)?;
                }
                if op.is_comparison() { int } else { working }
            }
        };
        Ok(self.make(ExprKind::Binary(op, Box::new(left), Box::new(right)), ty, span))
    }

    /// The type that `left op right` is computed in, and the right operand converted for it.
    fn working_type(&mut self, op: BinaryOp, left: &Expr, right: Expr) -> Outcome<(Type, Expr)> {
        if left.ty.pointee().is_some() && is_additive(op) {
            self.check_stride(left)?;
            return match right.ty.int() {
                Some(_) => Ok((left.ty.unqualified(), right)),
                None => self.mismatch(&right, "an integer"),
            };
        }
        let needs_integers = (BinaryOp::Remainder..=BinaryOp::BitXor).contains(&op);
        for operand in [left, &right] {
            if !operand.ty.is_arithmetic() || needs_integers && operand.ty.int().is_none() {
                return self
                    .mismatch(operand, if needs_integers { "an integer" } else { "a number" });
            }
        }
        if is_shift(op) {
            return Ok((promoted(&left.ty), self.promote(right)?));
        }
        let working = common_type(&left.ty, &right.ty);
        let right = self.convert(right, &working)?;
        Ok((working, right))
    }

    fn check_stride(&self, pointer: &Expr) -> Outcome<()> {
        match pointer.ty.pointee().is_some_and(Type::is_void) {
            true => fail(format!("{} points to void, which has no size", self.quote(pointer.span))),
            false => Ok(()),
        }
    }

    fn common_pointer(&self, left: &Expr, right: &Expr) -> Outcome<Type> {
        Ok(match (left.ty.pointee(), right.ty.pointee()) {
            (Some(_), _) if is_null(right) => left.ty.unqualified(),
            (_, Some(_)) if is_null(left) => right.ty.unqualified(),
            (Some(a), Some(b)) if b.is_void() || b.is_const && !a.is_void() => {
                right.ty.unqualified()
            }
            (Some(_), Some(_)) => left.ty.unqualified(),
            (None, _) => return self.mismatch(left, "a pointer"),
            (_, None) => return self.mismatch(right, "a pointer"),
        })
    }

    /// The member of which `target` is the value, if that is no field of its own.
    fn viewed(&mut self, target: &Expr) -> Option<Viewed> {
        let member = self.frame.viewed.take().filter(|(id, _)| *id == target.id);
        member.map(|(_, viewed)| viewed).or_else(|| self.punned(target))
    }

    /// Makes `place` one that may be evaluated again, and gives what has to be evaluated first.
    pub(super) fn through_pointer(&mut self, place: &mut Expr, span: Span) -> Outcome<Expr> {
        let ty = place.ty.clone().pointer_to();
        let address = self.make(ExprKind::AddressOf(place.clone().into()), ty, span);
        let (var, store) = self.kept("place", address);
        self.targets.insert(var);
        let pointer = self.variable_at(var, span);
        *place = self.dereference(pointer, span)?;
        Ok(store)
    }

    fn target(&mut self, target: Expr) -> Outcome<Box<Expr>> {
        if is_place(&target) && (is_scalar(&target.ty) || target.ty.record().is_some()) {
            return Ok(Box::new(target));
        }
        self.mismatch(&target, "something that can be assigned")
    }

    pub(super) fn assignment(&mut self, left: &Node, right: &Node, span: Span) -> Outcome<Expr> {
        let target = self.expression(left)?;
        if let Some(viewed) = self.viewed(&target) {
            let is_used = self.frame.unused != (left.tokens.start..right.tokens.end);
            let gives = if is_used { Gives::New } else { Gives::Nothing };
            let (op, value) = (self.operator_after(left, "="), self.value(right)?);
            return self.store_member(viewed, gives, span, |this, old| match op {
                Some(op) => this.combine(op, old, value, span),
                None => Ok(value),
            });
        }
        let target = self.target(target)?;
        let ty = target.ty.unqualified();
        let kind = match self.operator_after(left, "=") {
            None => ExprKind::Assign(target, Box::new(self.value_as(right, &ty))),
            Some(op) => {
                let value = self.value(right)?;
                if self.is_complex(&target) || self.is_complex(&value) {
                    return self.complex_update(op, *target, value, span);
                }
                let (working, value) = self.working_type(op, &target, value)?;
                ExprKind::Update { op, target, value: Box::new(value), working }
            }
        };
        Ok(self.make(kind, ty, span))
    }

    /// `target op= value` as an assignment. A target that may not be evaluated twice goes through a pointer.
    fn complex_update(
        &mut self,
        op: BinaryOp,
        mut target: Expr,
        value: Expr,
        span: Span,
    ) -> Outcome<Expr> {
        let ty = target.ty.clone();
        let first = (!self.may_repeat(&target))
            .then(|| self.through_pointer(&mut target, span))
            .transpose()?;
        let old = self.duplicate(&target);
        let new = self.complex_operation(op, old, value, span)?;
        let new = self.convert(new, &ty)?;
        let store = self.assign(target, new, span);
        match first {
            Some(first) => self.combine(BinaryOp::Comma, first, store, span),
            None => Ok(store),
        }
    }

    /// `target = value`, for a value of the target's type.
    pub(super) fn assign(&mut self, target: Expr, value: Expr, span: Span) -> Expr {
        let ty = target.ty.unqualified();
        self.make(ExprKind::Assign(Box::new(target), Box::new(value)), ty, span)
    }

    pub(super) fn step(
        &mut self,
        symbol: &str,
        operand: &Node,
        prefix: bool,
        span: Span,
    ) -> Outcome<Expr> {
        let op = if symbol == "++" { BinaryOp::Add } else { BinaryOp::Subtract };
        let target = self.expression(operand)?;
        if let Some(viewed) = self.viewed(&target) {
            let (start, end) = (operand.tokens.start, operand.tokens.end);
            let (tokens, gives) =
                if prefix { (start - 1..end, Gives::New) } else { (start..end + 1, Gives::Old) };
            let gives = if self.frame.unused == tokens { Gives::Nothing } else { gives };
            return self.store_member(viewed, gives, span, |this, old| {
                let one = this.int(1, IntType::INT.into(), span);
                this.combine(op, old, one, span)
            });
        }
        let target = self.target(target)?;
        if !is_scalar(&target.ty) {
            return self.mismatch(&target, "a number or a pointer");
        }
        self.check_stride(&target)?;
        let ty = target.ty.unqualified();
        Ok(self.make(ExprKind::Step { op, target, prefix }, ty, span))
    }

    pub(super) fn prefix(&mut self, operator: usize, operand: &Node, span: Span) -> Outcome<Expr> {
        let (op, value) = match self.parsed().text(operator) {
            symbol @ ("++" | "--") => return self.step(symbol, operand, true, span),
            "&" => return self.address(operand, span),
            "*" => return self.value(operand).and_then(|pointer| self.dereference(pointer, span)),
            "+" => return self.plus(operand, span),
            "!" => (UnaryOp::Not, self.scalar(operand)?),
            "~" => (UnaryOp::Complement, self.integer(operand)?),
            _ => {
                let value = self.value(operand)?;
                match self.program.complex_part(&value.ty) {
                    Some(float) => return self.complex_negation(value, float, span),
                    None if value.ty.is_arithmetic() => (UnaryOp::Negate, value),
                    None => return self.mismatch(&value, "a number"),
                }
            }
        };
        let (ty, value) = match op {
            UnaryOp::Not => (IntType::INT.into(), value),
            _ => (promoted(&value.ty), self.promote(value)?),
        };
        Ok(self.make(ExprKind::Unary(op, Box::new(value)), ty, span))
    }

    fn address(&mut self, operand: &Node, span: Span) -> Outcome<Expr> {
        let place = self.expression(operand)?;
        if matches!(place.kind, ExprKind::Call(id, _) if matches!(self.program.stand_in(id), Some(kernlift_ir::StandIn::Address(_))))
        {
            return Ok(place);
        }
        if !is_place(&place) {
            return self.mismatch(&place, "something that has an address");
        }
        let ty = place.ty.clone().pointer_to();
        Ok(self.make(ExprKind::AddressOf(Box::new(place)), ty, span))
    }

    /// `+x` is `x`, with any promotion spelled out.
    fn plus(&mut self, operand: &Node, span: Span) -> Outcome<Expr> {
        let value = self.arithmetic(operand)?;
        let ty = promoted(&value.ty);
        if ty.int() == value.ty.int() {
            Ok(value)
        } else {
            Ok(Expr { span, ..self.cast(value, &ty, false)? })
        }
    }

    pub(super) fn choice(
        &mut self,
        condition: &Node,
        yes: &Node,
        no: &Node,
        span: Span,
    ) -> Outcome<Expr> {
        let condition = self.scalar(condition)?;
        let yes = self.value(yes)?;
        let no = self.value(no)?;
        self.choose(condition, yes, no, span)
    }

    pub(super) fn choose(
        &mut self,
        condition: Expr,
        yes: Expr,
        no: Expr,
        span: Span,
    ) -> Outcome<Expr> {
        let ty = match (&yes.ty, &no.ty) {
            _ if self.is_complex(&yes) || self.is_complex(&no) => {
                self.complex_type(self.common_part([&yes, &no]), span)
            }
            (a, b) if a.is_arithmetic() && b.is_arithmetic() => common_type(a, b),
            (a, b) if a.is_void() || b.is_void() => TypeKind::Void.into(),
            (a, _) if a.record().is_some() => a.unqualified(),
            _ => self.common_pointer(&yes, &no)?,
        };
        let [condition, yes, no] =
            [condition, self.convert(yes, &ty)?, self.convert(no, &ty)?].map(Box::new);
        Ok(self.make(ExprKind::Choice(condition, yes, no), ty, span))
    }
}
