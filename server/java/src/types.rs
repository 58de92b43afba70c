//! Java's types, and what stands for them in the IR.

use kernlift_ir::{FloatType, IntType, Rank, Type, TypeCause, TypeKind};

use crate::syntax::Syntax;

/// Each number converts to those after it, but that nothing becomes a `char`, nor that a `short`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Primitive {
    Boolean,
    Byte,
    Short,
    Char,
    Int,
    Long,
    Float,
    Double,
}

impl Primitive {
    pub fn named(name: &str) -> Option<Primitive> {
        use Primitive::*;
        let names = ["boolean", "byte", "short", "char", "int", "long", "float", "double"];
        let all = [Boolean, Byte, Short, Char, Int, Long, Float, Double];
        names.iter().position(|listed| *listed == name).map(|at| all[at])
    }

    pub fn is_float(self) -> bool {
        self >= Primitive::Float
    }

    pub fn promoted(self) -> Primitive {
        self.max(Primitive::Int)
    }

    pub fn widens_to(self, other: Primitive) -> bool {
        self == other || (self != Primitive::Boolean && self < other && other != Primitive::Char)
    }

    pub fn ir(self) -> Type {
        let int = |rank, bits, signed| IntType { rank, bits, signed }.into();
        match self {
            Primitive::Boolean => IntType::BOOL.into(),
            Primitive::Byte => int(Rank::Char, 8, true),
            Primitive::Short => int(Rank::Short, 16, true),
            Primitive::Char => int(Rank::Short, 16, false),
            Primitive::Int => IntType::INT.into(),
            Primitive::Long => IntType::LONG_LONG.into(),
            Primitive::Float => TypeKind::Float(FloatType::Single).into(),
            Primitive::Double => TypeKind::Float(FloatType::Double).into(),
        }
    }
}

/// Generated code follows no more tables of rows than this.
const MOST_DIMENSIONS: usize = 4;

#[derive(Clone, PartialEq)]
pub enum Ty<'a> {
    Void,
    Primitive(Primitive),
    /// With its number of dimensions.
    Array(Primitive, usize),
    /// By its name, and its declaration if the project has one.
    Object(String, Option<Syntax<'a>>),
    Unknown,
}

impl<'a> Ty<'a> {
    pub fn with_dimensions(self, more: usize) -> Ty<'a> {
        match self {
            _ if more == 0 => self,
            Ty::Primitive(item) => Ty::Array(item, 0).with_dimensions(more),
            Ty::Array(item, depth) if depth + more <= MOST_DIMENSIONS => {
                Ty::Array(item, depth + more)
            }
            Ty::Array(..) => {
                Ty::Object(format!("array of over {MOST_DIMENSIONS} dimensions"), None)
            }
            Ty::Object(name, _) => Ty::Object(name + &"[]".repeat(more), None),
            Ty::Void | Ty::Unknown => Ty::Unknown,
        }
    }

    /// The type of an array's items.
    pub fn item(&self) -> Option<Ty<'a>> {
        let &Ty::Array(item, dimensions) = self else { return None };
        Some(Ty::Primitive(item).with_dimensions(dimensions - 1))
    }

    /// An array is a pointer, followed by its length, the table of its rows' lengths, and so on.
    pub fn parts(&self) -> Vec<Type> {
        let pointer = |item: Primitive, depth| (0..depth).fold(item.ir(), |ty, _| ty.pointer_to());
        let unsupported = |what: String| vec![TypeCause::Other.named(what)];
        match self {
            Ty::Void => vec![TypeKind::Void.into()],
            Ty::Primitive(primitive) => vec![primitive.ir()],
            &Ty::Array(item, dimensions) => {
                let lengths = (0..dimensions).map(|depth| pointer(Primitive::Int, depth));
                [pointer(item, dimensions)].into_iter().chain(lengths).collect()
            }
            Ty::Object(name, _) => unsupported(format!("{name}, an object")),
            Ty::Unknown => unsupported("one that is not written out".to_owned()),
        }
    }

    /// Whether an argument of this type fits a parameter. Any object is taken to fit any class.
    pub fn fits(&self, parameter: &Ty<'a>) -> bool {
        match (self, parameter) {
            (Ty::Primitive(primitive), Ty::Primitive(other)) => primitive.widens_to(*other),
            (Ty::Object(..), Ty::Object(..)) => true,
            _ => self == parameter,
        }
    }
}
