//! The types of kernel IR as OpenCL computes with them.

use kernlift_kir::{
    Expr, FloatType, Function, IntType, Item, Macro, Rank, Type, TypeKind, Variable,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Int { bits: u8, is_signed: bool },
    Float(FloatType),
}

impl Number {
    pub const INT: Number = Number::Int { bits: 32, is_signed: true };
    pub const LONG: Number = Number::Int { bits: 64, is_signed: true };
    pub const FLOAT: Number = Number::Float(FloatType::Single);
    pub const DOUBLE: Number = Number::Float(FloatType::Double);

    pub fn of(int: IntType) -> Number {
        Number::Int { bits: int.bits, is_signed: int.signed }
    }

    /// The type of a constant that OpenCL defines.
    pub fn of_constant(name: &str) -> Option<Number> {
        match name {
            "M_PI" | "M_E" | "M_SQRT2" | "DBL_MAX" | "DBL_EPSILON" => Some(Number::DOUBLE),
            "FLT_MAX" | "FLT_EPSILON" | "INFINITY" | "NAN" => Some(Number::FLOAT),
            "INT_MAX" | "INT_MIN" => Some(Number::INT),
            _ => None,
        }
    }

    pub fn bits(self) -> u8 {
        match self {
            Number::Int { bits, .. } => bits,
            Number::Float(FloatType::Single) => 32,
            Number::Float(FloatType::Double) => 64,
        }
    }

    /// The least value of a subscript's type.
    pub fn least(self) -> Expr {
        match self {
            Number::INT => "INT_MIN".into(),
            Number::LONG => "LONG_MIN".into(),
            _ => 0.into(),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Number::Float(_))
    }

    /// Whether a subscript of this type cannot wrap round within an array.
    pub fn never_wraps(self) -> bool {
        matches!(self, Number::INT | Number::Int { bits: 64, .. })
    }

    pub fn scalar(self) -> Type {
        match self {
            Number::Int { bits, is_signed } => {
                let rank = [Rank::Char, Rank::Short, Rank::Int, Rank::LongLong];
                IntType { rank: rank[(bits / 8).ilog2() as usize], bits, signed: is_signed }.into()
            }
            Number::Float(float) => TypeKind::Float(float).into(),
        }
    }

    /// Such as `float16`.
    pub fn vector_name(self, width: u32) -> String {
        match self {
            Number::Int { bits, is_signed } => {
                let name = ["char", "short", "int", "long"][(bits / 8).ilog2() as usize];
                format!("{}{name}{width}", if is_signed { "" } else { "u" })
            }
            Number::Float(FloatType::Single) => format!("float{width}"),
            Number::Float(FloatType::Double) => format!("double{width}"),
        }
    }

    pub fn promoted(self) -> Number {
        if self.bits() < 32 { Number::INT } else { self }
    }

    /// C's usual arithmetic conversions.
    pub fn common(self, other: Number) -> Number {
        let order = |number: &Number| {
            let is_unsigned = matches!(number, Number::Int { is_signed: false, .. });
            (number.is_float(), number.bits(), is_unsigned)
        };
        std::cmp::max_by_key(self.promoted(), other.promoted(), order)
    }
}

/// What stands at file scope.
#[derive(Clone, Copy)]
pub struct File<'a>(pub &'a [Item]);

impl<'a> File<'a> {
    pub fn names(self) -> impl Iterator<Item = &'a String> {
        self.0.iter().filter_map(|item| match item {
            Item::Define(Macro { name, .. })
            | Item::Typedef(_, name)
            | Item::Variable(Variable { name, .. })
            | Item::Function(Function { name, .. }) => Some(name),
            Item::Struct(found) => found.typedef.as_ref(),
            _ => None,
        })
    }

    pub fn definition(self, name: &str) -> Option<&'a Macro> {
        self.0.iter().find_map(|item| match item {
            Item::Define(found) if found.name == name => Some(found),
            _ => None,
        })
    }

    /// One that has the same form on every device.
    pub fn function(self, name: &str) -> Option<&'a Function> {
        self.0.iter().find_map(|item| match item {
            Item::Function(found) if found.name == name && found.only_for.is_none() => Some(found),
            _ => None,
        })
    }

    pub fn number(self, ty: &Type) -> Option<Number> {
        match &ty.kind {
            TypeKind::Int(int) => Some(Number::of(*int)),
            TypeKind::Float(float) => Some(Number::Float(*float)),
            TypeKind::Named(alias) => self.0.iter().find_map(|item| match item {
                Item::Typedef(ty, name)
                | Item::Define(Macro { name, body: Some(Expr::Type(ty)), .. })
                    if name == alias =>
                {
                    self.number(ty)
                }
                _ => None,
            }),
            _ => None,
        }
    }

    pub fn fields(self, ty: &Type) -> Option<&'a [Variable]> {
        self.0.iter().find_map(|item| {
            let Item::Struct(found) = item else { return None };
            let (known, wanted) = match &ty.kind {
                TypeKind::Named(name) => (&found.typedef, name),
                TypeKind::Struct(tag) => (&found.tag, tag),
                _ => return None,
            };
            (known.as_ref() == Some(wanted)).then_some(&found.fields[..])
        })
    }

    /// The value of decimal literals, macros and operators, if no step is negative or leaves an `int`.
    pub fn constant(self, expr: &Expr) -> Option<i128> {
        match expr {
            Expr::Int { digits, .. } if digits == "0" || !digits.starts_with('0') => {
                digits.parse().ok()
            }
            Expr::Name(name) => self.constant(self.definition(name)?.body.as_ref()?),
            Expr::Grouped(inner) => self.constant(inner),
            Expr::Binary(op, left, right) => op
                .apply(self.constant(left)?, self.constant(right)?)
                .filter(|value| (0..=i32::MAX.into()).contains(value)),
            _ => None,
        }
    }

    /// Whether two types differ in their names and qualifiers at most.
    pub fn is_same(self, first: &Type, second: &Type) -> bool {
        match (&first.kind, &second.kind) {
            (TypeKind::Array(a, a_length), TypeKind::Array(b, b_length)) => {
                a_length == b_length && self.is_same(a, b)
            }
            (a, b) => {
                a == b || self.number(first).is_some_and(|found| self.number(second) == Some(found))
            }
        }
    }
}
