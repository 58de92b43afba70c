//! Arithmetic with `long double` literals, which only a block's host code can hold.
//!
//! It grows into one call of a stand-in, whose type is unsupported until the value is converted.

use kernlift_ir::{BinaryOp, Expr, ExprKind, Extended, Span, StandIn, Type};

use super::Lowerer;
use super::types::unsupported_type;

const WHY: &str = "is a long double, which no device has";

/// The value of a literal such as `0.5L`, which even a `float` holds. No two numbers of 15 digits give one `double`.
fn exact_in_float(form: &Extended) -> Option<f64> {
    let Extended::Literal(text) = form else { return None };
    let digits = text.trim_end_matches(['l', 'L']);
    let value: f64 =
        digits.parse().ok().filter(|_| digits.len() <= 15 && !digits.contains(['e', 'E']))?;
    (value < 8192.0 && (value * 1024.0).fract() == 0.0).then_some(value)
}

impl Lowerer<'_> {
    fn extended(&mut self, form: Extended, given: Vec<Expr>, ty: Type, span: Span) -> Expr {
        let name = self.quote(span);
        let function = self.stand_in(StandIn::Extended(form), &name, ty.clone(), WHY, span);
        self.make(ExprKind::Call(function, given), ty, span)
    }

    pub(super) fn extended_literal(&mut self, text: &str, span: Span) -> Expr {
        let form = Extended::Literal(text.to_owned());
        self.extended(form, Vec::new(), unsupported_type("long double"), span)
    }

    fn as_extended(&self, value: &Expr) -> Option<(Extended, Vec<Expr>)> {
        let ExprKind::Call(function, given) = &value.kind else { return None };
        match self.program.stand_in(*function)? {
            StandIn::Extended(form) if !value.ty.is_arithmetic() => {
                Some((form.clone(), given.clone()))
            }
            _ => None,
        }
    }

    pub(super) fn is_extended(&self, value: &Expr) -> bool {
        self.as_extended(value).is_some()
    }

    /// `None` unless one operand is such a value, and the other a number.
    pub(super) fn extended_operation(
        &mut self,
        op: BinaryOp,
        operands: [&Expr; 2],
        span: Span,
    ) -> Option<Expr> {
        use BinaryOp::{Add, Divide, Multiply, Subtract};
        let is_known = matches!(op, Add | Subtract | Multiply | Divide);
        (is_known && operands.iter().any(|value| self.is_extended(value))).then_some(())?;
        let [left, right] = operands.map(|value| {
            let number =
                || value.ty.is_arithmetic().then(|| (Extended::Operand, vec![value.clone()]));
            self.as_extended(value).or_else(number)
        });
        let (left, right) = (left?, right?);
        let form = Extended::Operation(op, Box::new([left.0, right.0]));
        Some(self.extended(form, [left.1, right.1].concat(), unsupported_type("long double"), span))
    }

    pub(super) fn narrowed(&mut self, value: &Expr, to: &Type) -> Option<Expr> {
        let (form, given) = self.as_extended(value).filter(|_| to.is_arithmetic())?;
        if let Some(number) = exact_in_float(&form).filter(|_| to.float().is_some()) {
            let kind = ExprKind::Float { value: number, spelling: Some(format!("{number:?}")) };
            return Some(self.make(kind, to.unqualified(), value.span));
        }
        Some(self.extended(form, given, to.unqualified(), value.span))
    }
}
