//! A function, with everything that it refers to.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::sync::Arc;

use crate::{
    Directive, Escapes, FileId, FloatType, Initializer, Language, LastIds, Layout, Length, Record,
    RecordId, SourceFile, Span, Stmt, Symbols, Type, TypeKind, Uncallable, Variants,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VarId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FuncId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Storage {
    /// A local variable or a parameter.
    Automatic,
    /// The same, but its address cannot be taken.
    Register,
    /// At file scope, or static in a function. All declarations of one object are one variable.
    Static,
}

#[derive(Clone, Debug)]
pub struct Var {
    pub name: String,
    /// A parameter that was declared as an array is a pointer.
    pub ty: Type,
    pub storage: Storage,
    /// The value of a static variable that is `const`, where its definition was read.
    pub constant: Option<Initializer>,
    /// The part of the file being edited in which its name is declared, shadowed or not.
    pub scope: Option<Span>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub parameters: Vec<VarId>,
    /// A block.
    pub body: Stmt,
    /// The comments directly above the function.
    pub comments: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Prototype {
    pub parameters: Vec<Type>,
    pub is_variadic: bool,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub result: Type,
    pub definition: Result<Definition, Uncallable>,
    /// Where it is known, the host can call the function without its code.
    pub prototype: Option<Prototype>,
    pub span: Span,
}

/// A function that is defined in the file being edited.
#[derive(Clone, Debug)]
pub struct FunctionSite {
    pub name: String,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub language: Language,
    pub files: Vec<SourceFile>,
    pub vars: Vec<Var>,
    pub records: Vec<Record>,
    pub functions: Vec<Function>,
    /// Those of all the functions, each after the ones around it.
    pub directives: Vec<Directive>,
    /// The function that holds the loops in question.
    pub entry: FuncId,
    /// The aliases of types that are macros, and so may also be defined by a compiler flag.
    pub type_macros: BTreeSet<Arc<str>>,
    /// In bytes.
    pub pointer_size: u64,
    /// Set for the loops of a block. Generated code declares the automatic variables around them,
    /// and gets the static ones from a guard that stands here.
    pub viewpoint: Option<Span>,
    pub symbols: Symbols,
    /// Each with the statement that it stands before.
    pub block_assertions: Vec<(Span, crate::BlockAssertion)>,
    pub last_ids: LastIds,
    /// One for each function, once the program is [finished](Program::finish).
    pub escapes: Vec<Escapes>,
    /// The functions that are declared not to return.
    pub never_return: BTreeSet<FuncId>,
    /// Of the functions that take a test or a level, and then any arguments. No call of one can be lowered as it is.
    pub variadic_definitions: BTreeMap<FuncId, Definition>,
    /// For a loop with rare paths, this program without them.
    pub variants: Variants,
}

impl Program {
    /// A message in which each variable that the front end has made up is spelled as the user would.
    pub fn in_users_names(&self, message: &str) -> String {
        let mut lengths = Vec::from_iter(self.bindings().into_iter().flat_map(|all| &all.lengths));
        // One name may begin another.
        lengths.sort_by_key(|(length, _)| std::cmp::Reverse(self[**length].name.len()));
        lengths.into_iter().fold(message.to_owned(), |message, (&length, &(array, depth))| {
            let spelled = format!("{}{}.length", self[array].name, "[]".repeat(depth));
            message.replace(&self[length].name, &spelled)
        })
    }

    /// A C program for a front end to fill, beginning with its entry.
    pub fn empty(pointer_size: u64) -> Program {
        Program {
            language: Language::C,
            files: Vec::new(),
            vars: Vec::new(),
            records: Vec::new(),
            functions: Vec::new(),
            directives: Vec::new(),
            entry: FuncId(0),
            type_macros: BTreeSet::new(),
            pointer_size,
            viewpoint: None,
            symbols: Symbols::default(),
            block_assertions: Vec::new(),
            last_ids: LastIds::default(),
            escapes: Vec::new(),
            never_return: BTreeSet::new(),
            variadic_definitions: BTreeMap::new(),
            variants: Variants::default(),
        }
    }

    /// The user's own words at `span`.
    pub fn excerpt(&self, span: Span) -> String {
        self[span.file].excerpt(span)
    }

    /// "line 9", or "line 9 of vec.h" outside the file being edited.
    pub fn place(&self, span: Span) -> String {
        let file = &self[span.file];
        let line = file.line(span.start);
        match file.path.file_name() {
            Some(name) if span.file != FileId::MAIN => format!("line {line} of {}", name.display()),
            _ => format!("line {line}"),
        }
    }

    /// Whether a variable is one that a rewriting has added, and that the user knows nothing of.
    pub fn is_made_up(&self, var: VarId) -> bool {
        self[var].scope.is_none() && self[var].span.range().is_empty()
    }

    /// Whether a loop at `at` can hand `var` to its launcher.
    pub fn is_visible(&self, var: VarId, at: Span) -> bool {
        if let Some(address) = self.symbols.function_addresses.get(&var) {
            let hides = |other: &Var| {
                other.name == self[address.function].name
                    && other.scope.is_some_and(|scope| scope.contains(at))
            };
            return self.viewpoint.is_some() || address.is_declared && !self.vars.iter().any(hides);
        }
        match self.viewpoint {
            Some(block) => {
                self[var].storage != Storage::Static || self.route_to(var, block).is_some()
            }
            None => self.has_name_at(var, at),
        }
    }

    /// Whether the name of `var`, written at `at`, would mean that variable.
    pub fn has_name_at(&self, var: VarId, at: Span) -> bool {
        // Java's front end names each variable as the guard has to.
        if self.bindings().is_some() {
            return true;
        }
        let start = |var: &Var| var.scope.filter(|scope| scope.contains(at)).map(|s| s.start);
        let declared_at = start(&self[var]);
        declared_at.is_some()
            && self.vars.iter().all(|v| v.name != self[var].name || start(v) <= declared_at)
    }

    /// For a complex type, that of its parts.
    pub fn complex_part(&self, ty: &Type) -> Option<FloatType> {
        Some(&self[ty.record()?]).filter(|record| record.is_complex)?.fields[0].ty.float()
    }

    /// Whether a type has members that generated code holds as other types, and so would pass in other registers.
    pub fn has_overlay(&self, ty: &Type) -> bool {
        let fields = ty.element().record().into_iter().flat_map(|record| &self[record].fields);
        fields.into_iter().any(|field| {
            field.shared.as_ref().is_some_and(|shared| shared.is_overlay)
                || self.has_overlay(&field.ty)
        })
    }

    /// `None` for a type whose size is unknown or varies.
    pub fn layout(&self, ty: &Type) -> Option<Layout> {
        let scalar = |size: u64| Some(Layout { size, align: size });
        match &*ty.kind {
            TypeKind::Int(int) => scalar(u64::from(int.bits / 8)),
            TypeKind::Float(FloatType::Single) => scalar(4),
            TypeKind::Float(FloatType::Double) => scalar(8),
            TypeKind::Pointer(_) => scalar(self.pointer_size),
            TypeKind::Array(item, Length::Fixed { count, .. }) => {
                let Layout { size, align } = self.layout(item)?;
                Some(Layout { size: size.checked_mul(*count)?, align })
            }
            TypeKind::Record(record) => self[*record].layout.as_ref().ok().copied(),
            TypeKind::Array(..) | TypeKind::Void | TypeKind::Unsupported(_) => None,
        }
    }
}

macro_rules! index_by {
    ($($id:ty => $table:ident: $item:ty),*) => {$(
        impl Index<$id> for Program {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.0 as usize]
            }
        }
    )*};
}

index_by!(
    FileId => files: SourceFile,
    VarId => vars: Var,
    RecordId => records: Record,
    FuncId => functions: Function
);
