//! What stands at file scope.

use crate::{Comment, Expr, Stmt, Type, Variable};

/// Where a function runs, and who can call it.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// With the most threads that one of its groups has.
    Kernel(Expr),
    Device,
    /// On both sides, where they share a file.
    Portable,
    Host,
    /// On the host, for the guards of any file.
    Launcher,
    /// On the host, for any caller.
    Public,
}

/// The kinds of device for which an OpenCL function may have a form each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    Cpu,
    Gpu,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Function {
    pub comments: Vec<Comment>,
    pub role: Role,
    pub only_for: Option<Device>,
    /// Whether a kernel may change between vectors and scalars as it runs, as its results would not show that.
    pub may_race: bool,
    /// Whether a kernel must not run in vectors at all.
    pub stays_scalar: bool,
    pub result: Type,
    pub name: String,
    pub parameters: Vec<Variable>,
    pub body: Vec<Stmt>,
}

impl Function {
    pub fn new(
        role: Role,
        result: Type,
        name: impl Into<String>,
        parameters: Vec<Variable>,
        body: Vec<Stmt>,
    ) -> Function {
        let (comments, name) = (Vec::new(), name.into());
        Function {
            comments,
            role,
            only_for: None,
            may_race: false,
            stays_scalar: false,
            result,
            name,
            parameters,
            body,
        }
    }

    pub fn noted(mut self, text: impl Into<String>) -> Function {
        self.comments.push(Comment::Note(text.into()));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Macro {
    pub name: String,
    /// `None` for an object-like one.
    pub parameters: Option<Vec<String>>,
    pub body: Option<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Struct {
    pub tag: Option<String>,
    pub typedef: Option<String>,
    pub fields: Vec<Variable>,
}

/// A branch of an `#if`.
#[derive(Clone, Debug, PartialEq)]
pub struct Branch {
    /// `None` for the `#else`.
    pub test: Option<Expr>,
    pub items: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Include(String),
    SystemInclude(String),
    Define(Macro),
    Undefine(String),
    Conditional(Vec<Branch>),
    /// Stops the build.
    Error(String),
    /// Is shown during the build.
    Message(String),
    Typedef(Type, String),
    Struct(Struct),
    Variable(Variable),
    Function(Function),
    /// The head of a function alone.
    Prototype(Function),
    /// A use of one of the runtime's macros, which declares its first argument if that is a name.
    Invocation(Expr),
    Namespace(String, Vec<Item>),
    /// An OpenCL program, as the array of strings of this name.
    Program(String, Vec<Item>),
    /// A declaration in the user's own words, or in those of one compiler.
    Verbatim(String),
    Comment(Comment),
    Blank,
}

impl From<Function> for Item {
    fn from(function: Function) -> Item {
        Item::Function(function)
    }
}

impl Item {
    pub fn note(text: impl Into<String>) -> Item {
        Item::Comment(Comment::Note(text.into()))
    }

    pub fn define(name: impl Into<String>, body: Option<Expr>) -> Item {
        Item::Define(Macro { name: name.into(), parameters: None, body })
    }

    pub fn when(test: Expr, items: Vec<Item>) -> Item {
        Item::Conditional(vec![Branch { test: Some(test), items }])
    }

    pub fn either(test: Expr, yes: Vec<Item>, no: Vec<Item>) -> Item {
        Item::Conditional(vec![
            Branch { test: Some(test), items: yes },
            Branch { test: None, items: no },
        ])
    }

    /// The items between include guards.
    pub fn once(guard: &str, items: Vec<Item>) -> Item {
        let items = [vec![Item::define(guard, None)], items].concat();
        Item::when(Expr::call("defined", [guard.into()]).negation(), items)
    }
}

/// The groups of statements or items that are not empty, with `blank` between each two.
pub fn paragraphs<T: Clone>(blank: T, groups: impl IntoIterator<Item = Vec<T>>) -> Vec<T> {
    Vec::from_iter(groups.into_iter().filter(|group| !group.is_empty())).join(&blank)
}
