//! Numbers and initialisers.

use std::mem::take;

use kernlift_ir::{self as ir, BinaryOp, ExprKind, FloatType, Initializer, IntType};
use kernlift_kir::{Expr, Prefix, TypeKind};
use kernlift_plan::Space;

use crate::lowerer::Lowerer;

/// `value` in a form that reads back exactly.
pub fn float_literal(value: f64, spelling: Option<&str>, ty: FloatType) -> Expr {
    let special = |constant: Expr| match ty {
        FloatType::Single => constant,
        FloatType::Double => constant.cast(TypeKind::Float(ty).into()),
    };
    match spelling {
        _ if value.is_nan() => special("NAN".into()),
        _ if value == f64::INFINITY => special("INFINITY".into()),
        _ if value.is_infinite() => special(Expr::from("INFINITY").prefixed(Prefix::Negate)),
        Some(spelling) => Expr::float(spelling, ty),
        None if ty == FloatType::Single => Expr::float(&format!("{:?}", value as f32), ty),
        None => Expr::float(&format!("{value:?}"), ty),
    }
}

pub fn int_literal(value: i128, spelling: Option<&str>, ty: IntType) -> Expr {
    match spelling {
        // The lowest value is the negation of one that its type cannot hold.
        _ if ty.bits >= 32 && ty.signed && value == ty.lowest() => {
            Expr::int(&(value + 1).to_string(), ty).binary(BinaryOp::Subtract, 1)
        }
        Some(spelling) if !spelling.ends_with('\'') || ty == IntType::INT => {
            Expr::int(spelling, ty)
        }
        _ => Expr::int(&value.to_string(), ty),
    }
}

pub fn zero(ty: &ir::Type) -> Expr {
    if ty.record().is_some() || ty.array().is_some() { Expr::Zeros } else { 0.into() }
}

fn narrows(value: &ir::Expr) -> bool {
    let is_small = |found: i128| (0..128).contains(&found);
    value.ty.is_arithmetic()
        && !value.as_written().ty.same_as(&value.ty)
        && !value.as_written().constant().is_some_and(is_small)
}

impl Lowerer<'_> {
    /// An array's length, by the user's name for it where that is a constant of ours.
    pub fn length(&mut self, count: u64, written: Option<&ir::Expr>) -> Expr {
        let Some(written) = written.filter(|written| written.constant() == Some(count.into()))
        else {
            return count.into();
        };
        let captures = take(&mut self.scope.captures);
        let length = self.expr(written);
        self.scope.captures = captures;
        length
    }

    pub fn initializer(&mut self, initializer: &Initializer, ty: &ir::Type) -> Expr {
        match initializer {
            Initializer::Value(value) => self.expr(value),
            Initializer::List(items) => self.list(items, ty),
        }
    }

    fn list(&mut self, items: &[Option<Initializer>], ty: &ir::Type) -> Expr {
        let is_zero = |value: &ir::Expr| {
            value.as_written().constant() == Some(0) && value.as_written().origins.is_empty()
        };
        if items.len() <= 1 && items.iter().flatten().flat_map(Initializer::values).all(is_zero) {
            return zero(ty);
        }
        let fields = ty.record().map_or(&[][..], |record| &self.program[record].fields);
        let parts = (0..items.len().max(fields.len())).map(|at| {
            let field = fields.get(at).map(|field| &field.ty);
            let ty = field.or(ty.array().map(|(item, _)| item)).unwrap_or(ty);
            match items.get(at).and_then(Option::as_ref) {
                // C++ allows no narrowing between braces.
                Some(Initializer::Value(value)) if self.is_cuda() && narrows(value) => {
                    self.exactly(value)
                }
                Some(item) => self.initializer(item, ty),
                None => zero(ty),
            }
        });
        Expr::List(parts.collect())
    }

    /// A compound literal.
    pub fn compound(&mut self, initializer: &Initializer, ty: &ir::Type) -> Expr {
        let (name, values) =
            (self.unqualified(ty, Space::Global), self.initializer(initializer, ty));
        match (initializer, values) {
            (Initializer::List(_), values) if ty.record().is_some() => {
                Expr::Compound(name, values.into())
            }
            (_, Expr::List(values)) => values.into_iter().next().unwrap_or(0.into()).cast(name),
            (_, value) => value.cast(name),
        }
    }

    /// An expression whose type is spelled out, for where the target would not convert as C does.
    pub fn exactly(&mut self, expr: &ir::Expr) -> Expr {
        if let Some(synced) = self.synced(expr, Self::exactly) {
            return synced;
        }
        let ExprKind::Convert { operand, implicit: true } = &expr.kind else {
            return self.expr(expr);
        };
        match (&operand.kind, expr.ty.float()) {
            (ExprKind::Int { value, .. }, Some(float))
                if operand.origins.is_empty() && value.abs() < 1 << 24 =>
            {
                self.note_type(&expr.ty);
                float_literal(*value as f64, None, float)
            }
            _ => self.conversion(expr, operand, true),
        }
    }
}
