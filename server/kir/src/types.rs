//! Types, with the memory that their values lie in.

use crate::{Expr, FloatType, IntType, Variable};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum AddressSpace {
    /// A thread's own memory, or the host's.
    #[default]
    Private,
    Global,
    /// That of a work group.
    Local,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TypeKind {
    Void,
    Int(IntType),
    Float(FloatType),
    /// A typedef, or a macro that stands for a type.
    Named(String),
    /// By its tag.
    Struct(String),
    /// One without a tag.
    Union(Vec<Variable>),
    Pointer {
        target: Box<Type>,
        is_restrict: bool,
    },
    Array(Box<Type>, Option<Box<Expr>>),
    Function {
        result: Box<Type>,
        parameters: Vec<Type>,
        is_variadic: bool,
    },
}

/// The qualifiers of an array stand on its element.
#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: TypeKind,
    pub is_const: bool,
    pub space: AddressSpace,
}

impl From<TypeKind> for Type {
    fn from(kind: TypeKind) -> Type {
        Type { kind, is_const: false, space: AddressSpace::Private }
    }
}

impl From<IntType> for Type {
    fn from(int: IntType) -> Type {
        TypeKind::Int(int).into()
    }
}

impl Type {
    pub fn void() -> Type {
        TypeKind::Void.into()
    }

    pub fn int() -> Type {
        IntType::INT.into()
    }

    /// The type of counts and of thread numbers.
    pub fn wide() -> Type {
        IntType::LONG_LONG.into()
    }

    pub fn named(name: impl Into<String>) -> Type {
        TypeKind::Named(name.into()).into()
    }

    pub fn pointer(self) -> Type {
        TypeKind::Pointer { target: self.into(), is_restrict: false }.into()
    }

    pub fn array(self, length: impl Into<Expr>) -> Type {
        TypeKind::Array(self.into(), Some(Box::new(length.into()))).into()
    }

    pub fn target(&self) -> Option<&Type> {
        if let TypeKind::Pointer { target, .. } = &self.kind { Some(target) } else { None }
    }

    /// This type without its array dimensions.
    pub fn element(&self) -> &Type {
        if let TypeKind::Array(item, _) = &self.kind { item.element() } else { self }
    }

    fn element_mut(&mut self) -> &mut Type {
        match self {
            Type { kind: TypeKind::Array(item, _), .. } => item.element_mut(),
            other => other,
        }
    }

    pub fn with_const(mut self, is_const: bool) -> Type {
        self.element_mut().is_const = is_const;
        self
    }

    pub fn in_space(mut self, space: AddressSpace) -> Type {
        self.element_mut().space = space;
        self
    }

    /// Whether its text has this identifier.
    pub fn has_word(&self, word: &str) -> bool {
        match &self.kind {
            TypeKind::Void | TypeKind::Int(_) | TypeKind::Float(_) => false,
            TypeKind::Named(name) | TypeKind::Struct(name) => name == word,
            TypeKind::Union(fields) => {
                fields.iter().any(|field| field.name == word || field.ty.has_word(word))
            }
            TypeKind::Pointer { target, .. } => target.has_word(word),
            TypeKind::Array(item, length) => {
                item.has_word(word) || length.iter().any(|length| length.has_word(word))
            }
            TypeKind::Function { result, parameters, .. } => {
                parameters.iter().chain([&**result]).any(|ty| ty.has_word(word))
            }
        }
    }
}
