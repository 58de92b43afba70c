//! Types, with the names that the user gave them.

use std::sync::Arc;

use crate::{Expr, Span};

/// How an integer type is spelled. Its width is [`IntType::bits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rank {
    /// Holds 0 or 1, and a conversion to it tests for zero.
    Bool,
    /// `char` with no `signed` or `unsigned`, whose sign depends on the platform.
    PlainChar,
    Char,
    Short,
    Int,
    Long,
    LongLong,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IntType {
    pub rank: Rank,
    pub bits: u8,
    pub signed: bool,
}

impl IntType {
    pub const BOOL: IntType = IntType { rank: Rank::Bool, bits: 8, signed: false };
    pub const INT: IntType = IntType { rank: Rank::Int, bits: 32, signed: true };
    pub const LONG_LONG: IntType = IntType { rank: Rank::LongLong, bits: 64, signed: true };

    pub fn lowest(self) -> i128 {
        if self.signed { -(1 << (self.bits - 1)) } else { 0 }
    }

    pub fn highest(self) -> i128 {
        match self.rank {
            Rank::Bool => 1,
            _ => (1 << (self.bits - u8::from(self.signed))) - 1,
        }
    }

    /// Whether every value of `other` is also one of this type.
    pub fn holds(self, other: IntType) -> bool {
        self.lowest() <= other.lowest() && other.highest() <= self.highest()
    }

    /// The result of converting `value` to this type.
    pub fn wrap(self, value: i128) -> i128 {
        match self.rank {
            Rank::Bool => i128::from(value != 0),
            _ => value.wrapping_sub(self.lowest()).rem_euclid(1 << self.bits) + self.lowest(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FloatType {
    Single,
    Double,
}

impl FloatType {
    /// The value of a literal such as `0x1.8p3`, given without its prefix and suffix.
    pub fn hexadecimal(self, body: &str) -> Option<f64> {
        let (mantissa, exponent) = body.split_once(['p', 'P'])?;
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
        let exponent = i32::from(exponent.parse::<i16>().ok()?) - 4 * fraction.len() as i32;
        // Two steps, since the whole power of two can be out of range where the result is not.
        let scale =
            |value: f64| value * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
        Some(match self {
            FloatType::Single => f64::from(scale((mantissa as f32).into()) as f32),
            FloatType::Double => scale(mantissa as f64),
        })
    }
}

#[derive(Clone, Debug)]
pub enum Length {
    /// `written` is the user's expression, where there is one, so that `[COLS]` keeps its name.
    Fixed { count: u64, written: Option<Expr> },
    /// Evaluated when the declaration is reached.
    Variable(Expr),
    /// `extern float table[]`, or a flexible member.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum TypeKind {
    Void,
    /// An enumeration is the integer type that the compiler stores it in.
    Int(IntType),
    Float(FloatType),
    Pointer(Type),
    Array(Type, Length),
    Record(RecordId),
    Unsupported(UnsupportedType),
}

#[derive(Clone, Debug)]
pub struct Type {
    pub kind: Arc<TypeKind>,
    /// The qualifiers of an array stand on its element.
    pub is_const: bool,
    /// Also set for atomic types.
    pub is_volatile: bool,
    /// The typedef or macro through which the user named this type: `real_t`, `REAL`, `size_t`.
    pub alias: Option<Arc<str>>,
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Type {
        Type { kind: Arc::new(kind), is_const: false, is_volatile: false, alias: None }
    }
}

impl From<IntType> for Type {
    fn from(int: IntType) -> Type {
        TypeKind::Int(int).into()
    }
}

/// No typedef can have this name.
const FUNCTION_ADDRESS: &str = "function address";

impl Type {
    /// The integer in which a kernel holds the host's pointer to a function.
    pub fn function_address(pointer_size: u64) -> Type {
        let rank = if pointer_size == 8 { Rank::LongLong } else { Rank::Int };
        let int = IntType { rank, bits: 8 * pointer_size as u8, signed: false };
        Type { alias: Some(FUNCTION_ADDRESS.into()), ..int.into() }
    }

    pub fn is_function_address(&self) -> bool {
        self.alias.as_deref() == Some(FUNCTION_ADDRESS)
    }

    pub fn is_function_pointer(&self) -> bool {
        self.pointee().is_some_and(|target| {
            matches!(&*target.kind, TypeKind::Unsupported(what) if what.cause == TypeCause::Function)
        })
    }

    pub fn pointer_to(self) -> Type {
        TypeKind::Pointer(self).into()
    }

    pub fn unqualified(&self) -> Type {
        Type { is_const: false, is_volatile: false, ..self.clone() }
    }

    pub fn int(&self) -> Option<IntType> {
        if let TypeKind::Int(int) = *self.kind { Some(int) } else { None }
    }

    pub fn float(&self) -> Option<FloatType> {
        if let TypeKind::Float(float) = *self.kind { Some(float) } else { None }
    }

    pub fn record(&self) -> Option<RecordId> {
        if let TypeKind::Record(record) = *self.kind { Some(record) } else { None }
    }

    pub fn pointee(&self) -> Option<&Type> {
        if let TypeKind::Pointer(pointee) = &*self.kind { Some(pointee) } else { None }
    }

    pub fn array(&self) -> Option<(&Type, &Length)> {
        if let TypeKind::Array(item, length) = &*self.kind { Some((item, length)) } else { None }
    }

    pub fn is_void(&self) -> bool {
        matches!(*self.kind, TypeKind::Void)
    }

    /// Whether it is the C library's `FILE`.
    pub fn is_stream(&self) -> bool {
        matches!(&*self.kind, TypeKind::Unsupported(what) if what.phrase == "FILE")
    }

    pub fn is_arithmetic(&self) -> bool {
        matches!(*self.kind, TypeKind::Int(_) | TypeKind::Float(_))
    }

    /// This type without its array dimensions.
    pub fn element(&self) -> &Type {
        self.array().map_or(self, |(item, _)| item.element())
    }

    /// How many [`Type::element`]s this type holds, where every dimension is fixed.
    pub fn element_count(&self) -> Option<u64> {
        match self.array() {
            None => Some(1),
            Some((item, Length::Fixed { count, .. })) => count.checked_mul(item.element_count()?),
            Some(_) => None,
        }
    }

    /// Whether both are represented alike, whatever their names and qualifiers.
    pub fn same_as(&self, other: &Type) -> bool {
        match (&*self.kind, &*other.kind) {
            (TypeKind::Void, TypeKind::Void) => true,
            (TypeKind::Int(a), TypeKind::Int(b)) => a.holds(*b) && b.holds(*a),
            (TypeKind::Float(a), TypeKind::Float(b)) => a == b,
            (TypeKind::Pointer(a), TypeKind::Pointer(b)) => a.same_as(b),
            (TypeKind::Array(a, _), TypeKind::Array(b, _)) => {
                a.same_as(b) && self.element_count() == other.element_count()
            }
            (TypeKind::Record(a), TypeKind::Record(b)) => a == b,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RecordId(pub u32);

/// Size and alignment in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub size: u64,
    pub align: u64,
}

#[derive(Clone, Debug)]
pub struct Field {
    /// Empty for an anonymous member, for an array that pads, and for a shared one that is no member itself.
    pub name: String,
    pub ty: Type,
    /// In bytes. Meaningful only where the record has a layout.
    pub offset: u64,
    pub shared: Option<Box<Shared>>,
}

/// What is known of a field that holds bit-fields, a union's members, or the bytes of a packed member.
#[derive(Clone, Debug, Default)]
pub struct Shared {
    /// What generated code calls it, if it has no name.
    pub label: String,
    pub has_bits: bool,
    /// Whether some member is read from it and written to it in pieces.
    pub is_overlay: bool,
    /// The member by which the user's loops know it.
    pub known_as: Option<String>,
    /// The member as which verification compares it.
    pub compared_as: Option<Field>,
}

impl Field {
    pub fn new(name: impl Into<String>, ty: Type, offset: u64) -> Field {
        Field { name: name.into(), ty, offset, shared: None }
    }

    pub fn is_padding(&self) -> bool {
        self.name.is_empty() && self.ty.array().is_some() && self.shared.is_none()
    }

    pub fn holds_bits(&self) -> bool {
        self.shared.as_ref().is_some_and(|shared| shared.has_bits)
    }

    /// Whether it holds members, and the user's code has no name for it.
    pub fn is_made_up(&self) -> bool {
        self.name.is_empty() && self.shared.is_some()
    }

    /// Its name in messages.
    pub fn users_name(&self) -> &str {
        self.shared.as_ref().and_then(|shared| shared.known_as.as_deref()).unwrap_or(&self.name)
    }
}

/// A struct, or a union as a struct of one field.
#[derive(Clone, Debug)]
pub struct Record {
    pub tag: Option<String>,
    /// The first typedef that names it.
    pub typedef: Option<String>,
    pub fields: Vec<Field>,
    /// Its natural layout, or why it has none that a device could share, as a clause such as
    /// "it is packed" or "its member lock has an unknown type". Its other fields remain usable.
    pub layout: Result<Layout, String>,
    /// Whether it stands for a complex number, whose two fields the user's code cannot name.
    pub is_complex: bool,
    /// Whether the user's is aligned more than its fields ask for. Generated code only has its padding.
    pub has_own_alignment: bool,
    pub span: Span,
}

/// A type that no device has, or that is not known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnsupportedType {
    pub cause: TypeCause,
    /// A noun phrase such as "long double" or "FILE, from a header that was not read".
    pub phrase: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TypeCause {
    Function,
    /// A type of the library whose members are its own business. The phrase is its name.
    Opaque,
    Undeclared,
    Other,
}

impl TypeCause {
    pub fn named(self, phrase: impl Into<String>) -> Type {
        TypeKind::Unsupported(UnsupportedType { cause: self, phrase: phrase.into() }).into()
    }
}

impl std::fmt::Display for UnsupportedType {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.phrase)
    }
}
