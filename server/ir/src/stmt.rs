//! Statements.

use crate::{Expr, Initializer, Runs, Section, Span, Unsupported, VarId};

/// The user's comments around a statement, each with its delimiters and with `\n` line ends.
#[derive(Clone, Debug, Default)]
pub struct Comments {
    pub blank_line_before: bool,
    pub before: Vec<String>,
    /// On the line where a simple statement, or the header of a compound one, ends.
    pub beside: Option<String>,
}

/// Unique among the statements of one program. A statement keeps it in a copy of the program, and
/// through each transformation that leaves it in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StmtId(pub u32);

impl StmtId {
    /// For a statement that [`crate::Program::number`] has yet to see.
    pub const NEW: StmtId = StmtId(u32::MAX);
}

#[derive(Clone, Debug)]
pub struct Stmt {
    pub id: StmtId,
    pub kind: StmtKind,
    pub span: Span,
    pub comments: Comments,
}

#[derive(Clone, Debug)]
pub struct Declaration {
    pub var: VarId,
    pub initializer: Option<Initializer>,
}

/// What the user vouches for in a pragma before a loop, or kernlift for a loop that it has written.
#[derive(Clone, Debug)]
pub enum Assertion {
    Independent(Span),
    /// It is all that the loop may touch, and all of it exists.
    Extent(Box<Section>),
    /// This one of the program's directives governs the loop, directly or through `collapse`.
    Directed(usize),
    /// A `#pragma kernlift` that could not be read, with the reason.
    Malformed(String, Span),
    Runs(Box<Runs>),
    /// The loop works ahead of the user's, on values that the user's may never have. With `is_reached`,
    /// that is sure to come to each iteration.
    Ahead {
        is_reached: bool,
    },
}

/// What the user vouches for in a pragma before any statement of a block.
#[derive(Clone, Debug)]
pub enum BlockAssertion {
    /// The function of this name touches nothing that the block's kernels use.
    HostOnly(String),
    /// Nothing reads what the block leaves in it.
    Scratch(Box<Section>),
    Malformed(String, Span),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    For,
    While,
    DoWhile,
}

#[derive(Clone, Debug)]
pub struct Loop {
    pub kind: LoopKind,
    /// A `Declare` or an `Expr`.
    pub init: Option<Stmt>,
    pub condition: Option<Expr>,
    pub step: Option<Expr>,
    pub body: Stmt,
    pub assertions: Vec<Assertion>,
}

/// Labels and the statements up to the next label. Control falls through to the next case.
#[derive(Clone, Debug)]
pub struct SwitchCase {
    /// Integer constants of the selector's type, with `None` for `default`.
    pub labels: Vec<Option<Expr>>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug)]
pub enum StmtKind {
    /// Also what remains of a typedef, a prototype or a static variable's declaration.
    Empty,
    Expr(Expr),
    /// Automatic variables only.
    Declare(Vec<Declaration>),
    Block(Vec<Stmt>),
    If {
        condition: Expr,
        yes: Box<Stmt>,
        no: Option<Box<Stmt>>,
    },
    Loop(Box<Loop>),
    /// The selector has been promoted.
    Switch {
        selector: Expr,
        cases: Vec<SwitchCase>,
    },
    Break,
    Continue,
    /// The value has the function's result type.
    Return(Option<Expr>),
    Goto(String),
    Labeled(String, Box<Stmt>),
    /// The guard that an earlier extraction left, by its launcher's name, and the code in it.
    Extracted(String, Box<Stmt>),
    Unsupported(Unsupported),
}

impl Stmt {
    pub fn new(kind: StmtKind, span: Span) -> Stmt {
        Stmt { id: StmtId::NEW, kind, span, comments: Comments::default() }
    }

    /// This statement, or the one in it that has the `id`.
    pub fn find(&self, id: StmtId) -> Option<&Stmt> {
        if self.id == id {
            return Some(self);
        }
        self.children().into_iter().find_map(|child| child.find(id))
    }

    pub fn as_loop(&self) -> Option<&Loop> {
        if let StmtKind::Loop(found) = &self.kind { Some(found) } else { None }
    }

    /// The statements directly inside this one.
    pub fn children(&self) -> Vec<&Stmt> {
        match &self.kind {
            StmtKind::Block(body) => body.iter().collect(),
            StmtKind::If { yes, no, .. } => {
                [Some(&**yes), no.as_deref()].into_iter().flatten().collect()
            }
            StmtKind::Loop(found) => found.init.iter().chain([&found.body]).collect(),
            StmtKind::Switch { cases, .. } => cases.iter().flat_map(|case| &case.body).collect(),
            StmtKind::Labeled(_, body) | StmtKind::Extracted(_, body) => vec![body],
            _ => Vec::new(),
        }
    }

    /// The expressions directly inside this statement.
    pub fn expressions(&self) -> Vec<&Expr> {
        match &self.kind {
            StmtKind::Expr(expr)
            | StmtKind::Return(Some(expr))
            | StmtKind::If { condition: expr, .. }
            | StmtKind::Switch { selector: expr, .. } => vec![expr],
            StmtKind::Declare(declarations) => declarations
                .iter()
                .flat_map(|declaration| &declaration.initializer)
                .flat_map(Initializer::values)
                .collect(),
            StmtKind::Loop(found) => found.condition.iter().chain(&found.step).collect(),
            _ => Vec::new(),
        }
    }

    /// Visits this statement, then all that it contains.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Stmt)) {
        visit(self);
        for child in self.children() {
            child.walk(visit);
        }
    }

    /// Visits every expression at any depth.
    pub fn walk_exprs<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.walk(&mut |stmt| stmt.expressions().into_iter().for_each(|expr| expr.walk(visit)));
    }
}
