//! Java's types, and what stands for them in the IR.

use kernlift_ir::{FloatType, IntType, Rank, Type, TypeCause, TypeKind};

use crate::classes::Classes;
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
    /// An array of objects of the project, with their class.
    Objects(Syntax<'a>, usize),
    /// One of the library's atomic classes, or with `true` an array of such objects.
    Atomic(Syntax<'a>, bool),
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
            Ty::Object(_, Some(class)) => Ty::Objects(class, 0).with_dimensions(more),
            Ty::Objects(class, depth) if depth + more <= MOST_DIMENSIONS => {
                Ty::Objects(class, depth + more)
            }
            Ty::Atomic(class, false) if more == 1 && !class.name().ends_with("Array") => {
                Ty::Atomic(class, true)
            }
            Ty::Atomic(class, _) => Ty::Object(format!("array of {}", class.name()), None),
            Ty::Array(..) | Ty::Objects(..) => {
                Ty::Object(format!("array of over {MOST_DIMENSIONS} dimensions"), None)
            }
            Ty::Object(name, _) => Ty::Object(name + &"[]".repeat(more), None),
            Ty::Void | Ty::Unknown => Ty::Unknown,
        }
    }

    /// The type of an array's items.
    pub fn item(&self) -> Option<Ty<'a>> {
        Some(match *self {
            Ty::Array(item, dimensions) => Ty::Primitive(item).with_dimensions(dimensions - 1),
            Ty::Objects(class, dimensions) => Ty::of_class(class).with_dimensions(dimensions - 1),
            Ty::Atomic(class, true) => Ty::Atomic(class, false),
            _ => return None,
        })
    }

    pub fn of_class(class: Syntax<'a>) -> Ty<'a> {
        Ty::Object(class.name().to_owned(), Some(class))
    }

    /// Whether only code that may hold objects has values of this type.
    pub fn leads_to_objects(&self) -> bool {
        matches!(self, Ty::Objects(..) | Ty::Atomic(..))
    }

    /// For a number, or for what no code can use.
    pub fn ir(&self) -> Type {
        match self {
            Ty::Void => TypeKind::Void.into(),
            Ty::Primitive(primitive) => primitive.ir(),
            Ty::Object(name, _) => TypeCause::Other.named(format!("{name}, an object")),
            _ => TypeCause::Other.named("one that is not written out"),
        }
    }

    /// Whether an argument of this type fits a parameter. An object is taken to fit a class without a source.
    pub fn fits(&self, parameter: &Ty<'a>, classes: Classes<'a>) -> bool {
        match (self, parameter) {
            (Ty::Primitive(primitive), Ty::Primitive(other)) => primitive.widens_to(*other),
            (&Ty::Object(_, Some(class)), &Ty::Object(_, Some(other))) => {
                classes.lineage(class).contains(&Ok(other))
            }
            (Ty::Object(..), Ty::Object(..))
            | (Ty::Objects(..) | Ty::Atomic(..), Ty::Object(_, None)) => true,
            _ => self == parameter,
        }
    }
}
