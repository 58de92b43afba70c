//! The values of arithmetic constant expressions.

use kernlift_ir::{BinaryOp, Expr, ExprKind, FloatType, IntType, Rank, Type, TypeKind, UnaryOp};

#[derive(Clone, Copy, PartialEq)]
enum Number {
    Int(i128),
    Float(f64),
}

impl Number {
    fn is_true(self) -> bool {
        self != Number::Int(0) && self != Number::Float(0.0)
    }

    fn converted(self, ty: &Type) -> Option<Number> {
        Some(match (self, &*ty.kind) {
            (_, &TypeKind::Int(IntType::BOOL)) => self.is_true().into(),
            (Number::Int(value), TypeKind::Int(int)) => Number::Int(int.wrap(value)),
            (Number::Float(value), TypeKind::Int(int)) => {
                let whole = value as i128;
                (value.is_finite() && int.wrap(whole) == whole).then_some(Number::Int(whole))?
            }
            (Number::Int(value), TypeKind::Float(FloatType::Single)) => {
                Number::Float((value as f32).into())
            }
            (Number::Float(value), TypeKind::Float(FloatType::Single)) => {
                Number::Float((value as f32).into())
            }
            (Number::Int(value), TypeKind::Float(_)) => Number::Float(value as f64),
            (Number::Float(_), TypeKind::Float(_)) => self,
            _ => return None,
        })
    }

    /// Floats are computed as doubles and then rounded, which gives the same for these operations.
    fn apply(self, op: BinaryOp, right: Number) -> Option<Number> {
        Some(match (op, self, right) {
            (BinaryOp::Comma, ..) => return None,
            (BinaryOp::And, ..) => (self.is_true() && right.is_true()).into(),
            (BinaryOp::Or, ..) => (self.is_true() || right.is_true()).into(),
            (_, Number::Int(a), Number::Int(b)) => Number::Int(op.apply(a, b)?),
            (BinaryOp::Add, Number::Float(a), Number::Float(b)) => Number::Float(a + b),
            (BinaryOp::Subtract, Number::Float(a), Number::Float(b)) => Number::Float(a - b),
            (BinaryOp::Multiply, Number::Float(a), Number::Float(b)) => Number::Float(a * b),
            (BinaryOp::Divide, Number::Float(a), Number::Float(b)) => Number::Float(a / b),
            (_, Number::Float(a), Number::Float(b)) => {
                Number::Int(op.apply(a.partial_cmp(&b)? as i128, 0)?)
            }
            _ => return None,
        })
    }
}

impl From<bool> for Number {
    fn from(holds: bool) -> Number {
        Number::Int(holds.into())
    }
}

fn evaluate(expr: &Expr) -> Option<Number> {
    let number = match &expr.kind {
        ExprKind::Int { value, .. } => Number::Int(*value),
        ExprKind::Float { value, .. } => Number::Float(*value),
        ExprKind::Convert { operand, .. } => evaluate(operand)?,
        ExprKind::Unary(op, operand) => match (op, evaluate(operand)?) {
            (UnaryOp::Not, number) => (!number.is_true()).into(),
            (UnaryOp::Complement, Number::Int(value)) => Number::Int(!value),
            (_, Number::Int(value)) => Number::Int(-value),
            (_, Number::Float(value)) => Number::Float(-value),
        },
        ExprKind::Binary(op, left, right) => evaluate(left)?.apply(*op, evaluate(right)?)?,
        ExprKind::Choice(condition, yes, no) => {
            let (yes, no) = (evaluate(yes)?, evaluate(no)?);
            if evaluate(condition)?.is_true() { yes } else { no }
        }
        _ => return None,
    };
    number.converted(&expr.ty)
}

pub fn integer_value(expr: &Expr) -> Option<i128> {
    if let Number::Int(value) = evaluate(expr)? { Some(value) } else { None }
}

/// The bits of a constant, unless it is a NaN, whose bits a compiler chooses.
pub fn constant_bits(expr: &Expr) -> Option<u64> {
    match (evaluate(expr)?, expr.ty.float()) {
        (Number::Int(value), _) => Some(value as u64),
        (Number::Float(value), _) if value.is_nan() => None,
        (Number::Float(value), Some(FloatType::Single)) => Some((value as f32).to_bits().into()),
        (Number::Float(value), _) => Some(value.to_bits()),
    }
}

/// A C literal for the value of a finite constant.
pub fn as_literal(expr: &Expr) -> Option<String> {
    Some(match (evaluate(expr)?, expr.ty.int()) {
        (Number::Int(value), Some(int)) => {
            let sign = if int.signed || int.rank < Rank::Int { "" } else { "U" };
            let size = match int.rank {
                Rank::Long => "L",
                Rank::LongLong => "LL",
                _ => "",
            };
            match int.signed && int.rank >= Rank::Int && value == int.lowest() {
                true => format!("({}{size} - 1)", value + 1),
                false => format!("{value}{sign}{size}"),
            }
        }
        (Number::Float(value), _) if value.is_finite() => match expr.ty.float()? {
            FloatType::Single => format!("{:?}f", value as f32),
            FloatType::Double => format!("{value:?}"),
        },
        _ => return None,
    })
}
