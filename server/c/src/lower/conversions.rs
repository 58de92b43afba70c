//! C's conversions, each of which becomes a node.

use kernlift_ir::{Builtin, Code, Expr, ExprKind, IntType, Origin, Type, TypeKind};

use super::constant::integer_value;
use super::{Lowerer, Outcome, fail, fail_as};
use crate::syntax::Node;

pub fn is_scalar(ty: &Type) -> bool {
    ty.is_arithmetic() || ty.pointee().is_some()
}

pub fn is_null(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Null) || integer_value(expr) == Some(0)
}

/// Whether only the truth of the value is the same under every compiler.
pub fn is_truth_only(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Builtin(Builtin::IsInfinite | Builtin::SignBit, _))
}

pub fn promoted(ty: &Type) -> Type {
    match ty.int() {
        Some(int) if int.rank < IntType::INT.rank => IntType::INT.into(),
        _ => ty.unqualified(),
    }
}

/// The type of the usual arithmetic conversions.
pub fn common_type(left: &Type, right: &Type) -> Type {
    let (left, right) = (promoted(left), promoted(right));
    let (Some(a), Some(b)) = (left.int(), right.int()) else {
        return if left.float() >= right.float() { left } else { right };
    };
    let (high, low, ty) =
        if (a.rank, !a.signed) >= (b.rank, !b.signed) { (a, b, left) } else { (b, a, right) };
    if high.signed && !high.holds(low) { IntType { signed: false, ..high }.into() } else { ty }
}

impl Lowerer<'_> {
    /// Why nothing can be done with `what`, if its type is unsupported.
    pub(super) fn unusable(&self, what: &str, ty: &Type) -> Option<String> {
        let TypeKind::Unsupported(phrase) = &*ty.kind else { return None };
        Some(format!("the type of {what} cannot go to a device: {phrase}"))
    }

    /// An expression where a value is needed, so that an array decays.
    pub(super) fn value(&mut self, node: &Node) -> Outcome<Expr> {
        let expr = self.expression(node)?;
        if let Some(viewed) = self.punned(&expr) {
            let kind = ExprKind::Builtin(Builtin::Reinterpret, vec![viewed.field]);
            return Ok(self.make(kind, expr.ty.unqualified(), expr.span));
        }
        self.decay(expr)
    }

    pub(super) fn decay(&mut self, expr: Expr) -> Outcome<Expr> {
        match &*expr.ty.kind {
            TypeKind::Array(item, _) => {
                let (ty, span) = (item.clone().pointer_to(), expr.span);
                Ok(self.make(ExprKind::Decay(Box::new(expr)), ty, span))
            }
            TypeKind::Unsupported(_) if !matches!(expr.kind, ExprKind::Call(..)) => {
                self.mismatch(&expr, "a value")
            }
            _ => Ok(expr),
        }
    }

    /// Fails because `expr` is not what is `expected`.
    pub(super) fn mismatch<T>(&self, expr: &Expr, expected: &str) -> Outcome<T> {
        if let ExprKind::Call(function, _) = expr.kind
            && let (Err(why), TypeKind::Unsupported(_)) =
                (&self.program[function].definition, &*expr.ty.kind)
            && !self.heads.contains_key(&function)
        {
            return fail_as(why.code, format!("{} {why}", self.program[function].name));
        }
        let what = self.quote(expr.span);
        match self.unusable(&what, &expr.ty) {
            Some(reason) => fail_as(Code::Type, reason),
            None => fail(format!("{what} is not {expected}")),
        }
    }

    fn value_that(
        &mut self,
        node: &Node,
        test: fn(&Type) -> bool,
        expected: &str,
    ) -> Outcome<Expr> {
        let value = self.value(node)?;
        if test(&value.ty) { Ok(value) } else { self.mismatch(&value, expected) }
    }

    pub(super) fn scalar(&mut self, node: &Node) -> Outcome<Expr> {
        self.value_that(node, is_scalar, "a number or a pointer")
    }

    pub(super) fn arithmetic(&mut self, node: &Node) -> Outcome<Expr> {
        self.value_that(node, Type::is_arithmetic, "a number")
    }

    pub(super) fn integer(&mut self, node: &Node) -> Outcome<Expr> {
        self.value_that(node, |ty| ty.int().is_some(), "an integer")
    }

    /// The value converted as by assignment, or else an unsupported expression of that type.
    pub(super) fn value_as(&mut self, node: &Node, ty: &Type) -> Expr {
        let mut value = self.or_unsupported(node, |this, node| {
            let value = this.value(node)?;
            this.convert(value, ty)
        });
        if matches!(value.kind, ExprKind::Unsupported(_)) {
            value.ty = ty.unqualified();
        }
        value
    }

    pub(super) fn promote(&mut self, value: Expr) -> Outcome<Expr> {
        let ty = promoted(&value.ty);
        self.convert(value, &ty)
    }

    pub(super) fn convert(&mut self, value: Expr, to: &Type) -> Outcome<Expr> {
        if is_truth_only(&value) && to.int() != Some(IntType::BOOL) {
            let what = self.quote(value.span);
            return fail(format!("the value of {what} depends on the compiler; compare it with 0"));
        }
        if value.ty.int() == to.int() && value.ty.same_as(to) {
            return Ok(value);
        }
        self.cast(value, to, true)
    }

    pub(super) fn cast(&mut self, value: Expr, to: &Type, implicit: bool) -> Outcome<Expr> {
        if let Some(narrowed) = self.narrowed(&value, to) {
            return Ok(narrowed);
        }
        if let Some(converted) = self.complex_cast(&value, to) {
            return converted;
        }
        let (from, span) = (&value.ty, value.span);
        if to.pointee().is_some() && is_null(&value) {
            let null = self.make(ExprKind::Null, to.unqualified(), span);
            let origins =
                value.origins.into_iter().filter(|found| !matches!(found, Origin::Constant(_)));
            return Ok(Expr { origins: origins.collect(), ..null });
        }
        let is_address = |ty: &Type| ty.pointee().is_some() || ty.int().is_some();
        let is_possible = to.is_void()
            || from.is_arithmetic() && to.is_arithmetic()
            || is_address(from) && is_address(to);
        if !is_possible {
            let what = self.quote(span);
            return fail_as(
                Code::Type,
                match &*to.kind {
                    TypeKind::Record(_) if from.same_as(to) => return Ok(value),
                    TypeKind::Unsupported(phrase) => {
                        format!(
                            "{what} is converted to a type that cannot go to a device: {phrase}"
                        )
                    }
                    _ => return self.mismatch(&value, "of a type that fits here"),
                },
            );
        }
        Ok(self.make(
            ExprKind::Convert { operand: Box::new(value), implicit },
            to.unqualified(),
            span,
        ))
    }
}
