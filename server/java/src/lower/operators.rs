//! Operators and conversions, with what Java defines and C does not spelled out.

use kernlift_ir::{BinaryOp, Builtin, Expr, ExprKind, IntType, MathFunction, Type, UnaryOp};

use super::expressions::as_number;
use super::{Lowerer, Outcome, Value, object_problem};
use crate::library::is_library;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

pub(super) type Number = (Primitive, Expr);

/// `>>>` counts as `>>`.
pub(super) fn operator(symbol: &str) -> BinaryOp {
    use BinaryOp::*;
    let all = [
        Add,
        Subtract,
        Multiply,
        Divide,
        Remainder,
        ShiftLeft,
        BitAnd,
        BitOr,
        BitXor,
        Less,
        LessEqual,
        Greater,
        GreaterEqual,
        Equal,
        NotEqual,
        And,
        Or,
    ];
    all.into_iter().find(|operator| operator.symbol() == symbol).unwrap_or(ShiftRight)
}

pub(super) fn unsigned(ty: &Type) -> Type {
    ty.int().map_or(ty.clone(), |int| IntType { signed: false, ..int }.into())
}

/// Whether the language itself has made a `float` of an integer, which may have changed its value.
fn is_rounded(branch: &Expr) -> bool {
    let ExprKind::Convert { operand, implicit: true } = &branch.kind else { return false };
    operand.ty.int().is_some() && operand.constant().is_none_or(|value| value.abs() > 1 << 24)
}

impl<'a> Lowerer<'a> {
    /// C's own conversion.
    pub(super) fn retype(&mut self, expr: Expr, ty: Type, implicit: bool, at: Syntax<'a>) -> Expr {
        match expr.ty.same_as(&ty) {
            true => expr,
            false => self.expr(ExprKind::Convert { operand: Box::new(expr), implicit }, ty, at),
        }
    }

    /// A conversion that the language makes by itself.
    pub(super) fn convert(
        &mut self,
        expr: Expr,
        from: Primitive,
        to: Primitive,
        at: Syntax<'a>,
    ) -> Expr {
        match (from.is_float() && !to.is_float()) || (from != to && self.skips_float(&expr)) {
            true => self.narrow((from, expr), to, at),
            false => self.retype(expr, to.ir(), true, at),
        }
    }

    /// A cast. One from a floating-point number saturates, and makes 0 of NaN.
    pub(super) fn narrow(
        &mut self,
        (from, mut expr): Number,
        to: Primitive,
        at: Syntax<'a>,
    ) -> Expr {
        if from != to && self.skips_float(&expr) {
            return self.convert_branches(expr, to, at);
        }
        if from.is_float() && !to.is_float() && !is_library(at.file) {
            let name = if to == Primitive::Long { "toLong" } else { "toInt" };
            expr = self.support(name, vec![(from, expr)], at);
        }
        self.retype(expr, to.ir(), false, at)
    }

    /// Whether this is a choice with an integer branch that javac does not round to `float` on its way
    /// to another type, as in `double d = test ? count : share`.
    fn skips_float(&self, expr: &Expr) -> bool {
        match &expr.kind {
            ExprKind::Binary(BinaryOp::Comma, _, last) => self.skips_float(last),
            ExprKind::Choice(_, yes, no) if self.open_choices.contains(&expr.id) => {
                [yes, no].into_iter().any(|branch| is_rounded(branch) || self.skips_float(branch))
            }
            _ => false,
        }
    }

    fn convert_branches(&mut self, expr: Expr, to: Primitive, at: Syntax<'a>) -> Expr {
        let mut convert = |branch: Box<Expr>| {
            Box::new(match (is_rounded(&branch), *branch) {
                (true, Expr { kind: ExprKind::Convert { operand, .. }, .. }) => {
                    self.narrow((Primitive::Long, *operand), to, at)
                }
                (_, branch) => self.narrow((Primitive::Float, branch), to, at),
            })
        };
        let kind = match expr.kind {
            ExprKind::Binary(comma, first, last) => ExprKind::Binary(comma, first, convert(last)),
            ExprKind::Choice(test, yes, no) => ExprKind::Choice(test, convert(yes), convert(no)),
            other => other,
        };
        Expr { kind, ty: to.ir(), ..expr }
    }

    pub(super) fn cast(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let Ty::Primitive(to) = self.written_type(node.part("type")) else {
            return object_problem(
                node,
                format!("{} casts an object, which a kernel cannot hold", node.excerpt()),
            );
        };
        let value = self.number(node.part("value"))?;
        Ok(Value::of(to, self.narrow(value, to, node)))
    }

    pub(super) fn unary(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let (from, operand) = self.number(node.part("operand"))?;
        let (op, primitive) = match node.part("operator").kind() {
            "!" => {
                let kind = ExprKind::Unary(UnaryOp::Not, Box::new(operand));
                return Ok(Value::of(from, self.expr(kind, Primitive::Int.ir(), node)));
            }
            "-" => (Some(UnaryOp::Negate), from.promoted()),
            "~" => (Some(UnaryOp::Complement), from.promoted()),
            _ => (None, from.promoted()),
        };
        let operand = self.convert(operand, from, primitive, node);
        let Some(op) = op else { return Ok(Value::of(primitive, operand)) };
        let mut expr = self.expr(ExprKind::Unary(op, Box::new(operand)), primitive.ir(), node);
        if let (UnaryOp::Negate, Some(value), "decimal_integer_literal") =
            (op, expr.constant(), node.part("operand").kind())
        {
            expr.kind = ExprKind::Int { value, spelling: None };
        }
        Ok(Value::of(primitive, expr))
    }

    pub(super) fn binary_expression(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let (symbol, sides) =
            (node.part("operator").kind(), [node.part("left"), node.part("right")]);
        let is_null = |side: &Syntax| side.without_parentheses().kind() == "null_literal";
        let (primitive, expr) = match sides.iter().position(is_null) {
            // A launcher declines where an array is null, so that this test has a known result.
            Some(at) => match self.value(sides[1 - at])? {
                array if array.ty.item().is_some() => {
                    let length = self.length(array, sides[1 - at])?.parts.remove(0);
                    let op = if symbol == "==" { BinaryOp::Less } else { BinaryOp::GreaterEqual };
                    let zero = self.int(0, sides[at]);
                    self.binary(op, (Primitive::Int, length), (Primitive::Int, zero), node)
                }
                object => {
                    let is_null = self.null_test(object, node)?;
                    self.equality(symbol, is_null, node)
                }
            },
            None => {
                let (left, right) = (self.value(sides[0])?, self.value(sides[1])?);
                match (&left.ty, symbol) {
                    (Ty::Object(_, Some(_)), "==" | "!=") => {
                        let is_same = self.same_object([left, right], node)?;
                        self.equality(symbol, is_same, node)
                    }
                    _ => self.operation(
                        symbol,
                        as_number(left, sides[0])?,
                        as_number(right, sides[1])?,
                        node,
                    ),
                }
            }
        };
        Ok(Value::of(primitive, expr))
    }

    /// The result of `==` or `!=`, given that of `==`.
    fn equality(&mut self, symbol: &str, mut test: Expr, at: Syntax<'a>) -> Number {
        match &mut test.kind {
            _ if symbol == "==" => {}
            ExprKind::Binary(op @ BinaryOp::Equal, ..) => *op = BinaryOp::NotEqual,
            ExprKind::Binary(op @ BinaryOp::Less, ..) => *op = BinaryOp::GreaterEqual,
            _ => {
                test = self.expr(
                    ExprKind::Unary(UnaryOp::Not, Box::new(test)),
                    Primitive::Int.ir(),
                    at,
                )
            }
        }
        (Primitive::Boolean, test)
    }

    pub(super) fn operation(
        &mut self,
        symbol: &str,
        left: Number,
        right: Number,
        at: Syntax<'a>,
    ) -> Number {
        if symbol != ">>>" {
            return self.binary(operator(symbol), left, right, at);
        }
        let primitive = left.0.promoted();
        let bits = self.retype(left.1, unsigned(&primitive.ir()), false, at);
        let distance = self.distance(right, primitive, at);
        let shifted = self.combine(BinaryOp::ShiftRight, bits, distance, at);
        (primitive, self.retype(shifted, primitive.ir(), false, at))
    }

    /// The distance of a shift, of which only the lowest bits count.
    pub(super) fn distance(
        &mut self,
        (from, distance): Number,
        shifted: Primitive,
        at: Syntax<'a>,
    ) -> Expr {
        let mask = if shifted == Primitive::Long { 63 } else { 31 };
        let distance = self.retype(distance, Primitive::Int.ir(), from != Primitive::Long, at);
        if distance.constant().is_some_and(|bits| (0..=mask).contains(&bits)) {
            return distance;
        }
        let mask = self.int(mask, at);
        self.combine(BinaryOp::BitAnd, distance, mask, at)
    }

    pub(super) fn binary(
        &mut self,
        op: BinaryOp,
        left: Number,
        right: Number,
        at: Syntax<'a>,
    ) -> Number {
        let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        let working = if is_shift { left.0 } else { left.0.max(right.0) }.promoted();
        let is_truth = op.is_comparison() || left.0 == Primitive::Boolean;
        if matches!(op, BinaryOp::And | BinaryOp::Or) {
            let kind = ExprKind::Binary(op, Box::new(left.1), Box::new(right.1));
            return (Primitive::Boolean, self.expr(kind, working.ir(), at));
        }
        let left = self.convert(left.1, left.0, working, at);
        let right = match is_shift {
            true => self.distance(right, working, at),
            false => self.convert(right.1, right.0, working, at),
        };
        (if is_truth { Primitive::Boolean } else { working }, self.combine(op, left, right, at))
    }

    /// An operator on operands that have been converted.
    fn combine(&mut self, op: BinaryOp, mut left: Expr, mut right: Expr, at: Syntax<'a>) -> Expr {
        let first = self.ordered(vec![&mut left, &mut right], at);
        let ty = if op.is_comparison() { Primitive::Int.ir() } else { left.ty.clone() };
        let kind = match (op, ty.float().zip(MathFunction::named("fmod"))) {
            (BinaryOp::Remainder, Some((float, function))) => {
                ExprKind::Builtin(Builtin::Math(function, float), vec![left, right])
            }
            _ => ExprKind::Binary(op, Box::new(left), Box::new(right)),
        };
        let expr = self.expr(kind, ty, at);
        self.after(first, expr, at)
    }
}
