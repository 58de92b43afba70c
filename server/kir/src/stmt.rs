//! Statements. Each body is a scope, and the printer chooses its braces.

use crate::{Expr, Type};

#[derive(Clone, Debug, PartialEq)]
pub enum Comment {
    /// A sentence of the generator's, without delimiters.
    Note(String),
    /// Lines of the generator's that keep their breaks.
    Lines(Vec<String>),
    /// The user's, with its delimiters.
    User(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    #[default]
    Automatic,
    Static,
    ThreadLocal,
    /// One for a whole work group.
    Shared,
    /// Defined elsewhere, or at address 0.
    Weak,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// Empty for a parameter of a prototype.
    pub name: String,
    pub ty: Type,
    pub value: Option<Expr>,
    pub storage: Storage,
}

impl Variable {
    pub fn new(ty: Type, name: impl Into<String>) -> Variable {
        Variable { name: name.into(), ty, value: None, storage: Storage::Automatic }
    }

    pub fn with_value(self, value: impl Into<Expr>) -> Variable {
        Variable { value: Some(value.into()), ..self }
    }
}

/// How a kernel's threads find their iterations. `shapes.h` of the runtime describes each way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Axes,
    Runs,
    Shares,
    Tiles,
    Bands,
    /// Those with this many consecutive iterations for each thread, along x and y or along x.
    AxesOf([u64; 2]),
    SharesOf(u64),
    /// With this many iterations for each thread along each side.
    Squares(u64),
    /// With this many iterations for each group along each axis.
    Boxes([u64; 3]),
}

impl Shape {
    pub fn constant(self) -> Expr {
        Expr::from(match self {
            Shape::Axes => "KERNLIFT_BY_AXES",
            Shape::Runs => "KERNLIFT_BY_RUNS",
            Shape::Shares => "KERNLIFT_BY_SHARES",
            Shape::Tiles => "KERNLIFT_BY_TILES",
            Shape::AxesOf(points) => {
                return Expr::call("KERNLIFT_BY_AXES_OF", points.map(Expr::from));
            }
            Shape::SharesOf(points) => return Expr::call("KERNLIFT_BY_SHARES_OF", [points.into()]),
            Shape::Boxes(sides) => {
                return Expr::call("KERNLIFT_BY_BOXES_OF", sides.map(Expr::from));
            }
            Shape::Bands => "KERNLIFT_BY_BANDS",
            Shape::Squares(1) => "KERNLIFT_BY_SQUARES",
            Shape::Squares(side) => return Expr::call("KERNLIFT_BY_SQUARES_OF", [side.into()]),
        })
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Mapping {
    /// The threads along an axis take an iteration each, or on a CPU a chunk.
    Axis(usize),
    /// All threads take several iterations. For a nest, `rows` has the index and the count of its
    /// outer loops, numbered as one.
    Strided { shape: Shape, rows: Option<(String, Expr)> },
    /// The iterations of a strip are the lanes of vectors, which this variable numbers.
    Lanes(String),
    /// On a CPU, the first of each so many iterations in a chunk along an axis. The last may be fewer.
    Rows { axis: usize, size: u32 },
    /// On a CPU, the first iteration of each whole vector in a chunk along x, or else each iteration
    /// that is left after those. `rows` is as for `Strided`.
    Vectors { width: u32, is_rest: bool, rows: Option<(String, Expr)> },
}

/// A loop from 0 to `count`, of which a thread runs its own iterations.
#[derive(Clone, Debug, PartialEq)]
pub struct Parallel {
    pub index: Variable,
    pub count: Expr,
    pub mapping: Mapping,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct For {
    /// Expressions, or else declarations of one type.
    pub start: Vec<Stmt>,
    pub test: Option<Expr>,
    pub step: Option<Expr>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Case {
    /// `None` for `default`.
    pub labels: Vec<Option<Expr>>,
    pub body: Vec<Stmt>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stmt {
    Expr(Expr),
    Declare(Variable),
    Block(Vec<Stmt>),
    If {
        test: Expr,
        yes: Vec<Stmt>,
        no: Vec<Stmt>,
    },
    For(For),
    While(Expr, Vec<Stmt>),
    DoWhile(Vec<Stmt>, Expr),
    Parallel(Parallel),
    /// A body under the head of a loop that one of the runtime's macros writes.
    Governed(Expr, Vec<Stmt>),
    /// One loop, and how many of its rounds the device's compiler is to put in a row, if not all.
    Unrolled(Option<u32>, Vec<Stmt>),
    Switch(Expr, Vec<Case>),
    Break,
    Continue,
    Return(Option<Expr>),
    Goto(String),
    Label(String),
    /// CUDA's own way to start a kernel.
    Launch {
        kernel: String,
        configuration: Vec<Expr>,
        arguments: Vec<Expr>,
    },
    Comment(Comment),
    /// The user's comment on the first line of the next statement.
    Beside(String),
    Blank,
}

impl From<Expr> for Stmt {
    fn from(expr: Expr) -> Stmt {
        Stmt::Expr(expr)
    }
}

impl From<Variable> for Stmt {
    fn from(variable: Variable) -> Stmt {
        Stmt::Declare(variable)
    }
}

/// One list of children, for both kinds of reference.
macro_rules! children {
    ($stmt:expr, $iter:ident $(, $mutable:tt)?) => {
        match $stmt {
            Stmt::Expr(expr) => (vec![expr], vec![]),
            Stmt::Declare(Variable { value, .. }) | Stmt::Return(value) => {
                (value.$iter().collect(), vec![])
            }
            Stmt::Block(body) | Stmt::Unrolled(_, body) => (vec![], vec![body]),
            Stmt::If { test, yes, no } => (vec![test], vec![yes, no]),
            Stmt::For(For { start, test, step, body }) => {
                (test.$iter().chain(step).collect(), vec![start, body])
            }
            Stmt::While(head, body) | Stmt::DoWhile(body, head) | Stmt::Governed(head, body) => {
                (vec![head], vec![body])
            }
            Stmt::Parallel(Parallel { count, mapping, body, .. }) => match mapping {
                Mapping::Strided { rows: Some((_, rows)), .. }
                | Mapping::Vectors { rows: Some((_, rows)), .. } => (vec![rows, count], vec![body]),
                _ => (vec![count], vec![body]),
            },
            Stmt::Switch(selector, cases) => {
                (vec![selector], cases.$iter().map(|case| &$($mutable)? case.body).collect())
            }
            Stmt::Launch { configuration, arguments, .. } => {
                (configuration.$iter().chain(arguments).collect(), vec![])
            }
            Stmt::Break
            | Stmt::Continue
            | Stmt::Goto(_)
            | Stmt::Label(_)
            | Stmt::Comment(_)
            | Stmt::Beside(_)
            | Stmt::Blank => (vec![], vec![]),
        }
    };
}

impl Stmt {
    pub fn when(test: Expr, yes: Vec<Stmt>) -> Stmt {
        Stmt::If { test, yes, no: Vec::new() }
    }

    /// A body that a `break` or a `continue` in it leaves.
    pub fn once(body: Vec<Stmt>) -> Stmt {
        Stmt::DoWhile(body, 0.into())
    }

    pub fn note(text: impl Into<String>) -> Stmt {
        Stmt::Comment(Comment::Note(text.into()))
    }

    /// Whether it is more than a comment or a blank line.
    pub fn is_code(&self) -> bool {
        !matches!(self, Stmt::Comment(_) | Stmt::Beside(_) | Stmt::Blank)
    }

    pub fn is_jump(&self) -> bool {
        matches!(self, Stmt::Break | Stmt::Continue | Stmt::Return(_) | Stmt::Goto(_))
    }

    pub fn is_loop(&self) -> bool {
        use Stmt::{DoWhile, For, Governed, Parallel, While};
        matches!(self, For(_) | While(..) | DoWhile(..) | Parallel(_) | Governed(..))
    }

    /// The variables that this very statement declares.
    pub fn declared(&self) -> Vec<&str> {
        match self {
            Stmt::Declare(variable) => vec![&variable.name],
            Stmt::Parallel(Parallel { index, mapping, .. }) => match mapping {
                Mapping::Strided { rows: Some((other, _)), .. }
                | Mapping::Vectors { rows: Some((other, _)), .. }
                | Mapping::Lanes(other) => {
                    vec![&index.name, other]
                }
                _ => vec![&index.name],
            },
            _ => Vec::new(),
        }
    }

    /// The expressions and the bodies directly in it.
    pub fn children(&self) -> (Vec<&Expr>, Vec<&Vec<Stmt>>) {
        children!(self, iter)
    }

    pub fn children_mut(&mut self) -> (Vec<&mut Expr>, Vec<&mut Vec<Stmt>>) {
        children!(self, iter_mut, mut)
    }

    /// Whether this statement, or one in it, passes the test.
    pub fn any(&self, test: &impl Fn(&Stmt) -> bool) -> bool {
        test(self) || self.children().1.into_iter().flatten().any(|inner| inner.any(test))
    }

    pub fn any_expr(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        self.any(&|stmt| stmt.children().0.into_iter().any(|expr| expr.any(test)))
    }

    pub fn mentions(&self, variable: &str) -> bool {
        self.any_expr(&|node| node.name() == Some(variable))
    }

    /// Visits each node of each expression in it.
    pub fn rewrite_exprs(&mut self, change: &mut impl FnMut(&mut Expr)) {
        let (exprs, bodies) = self.children_mut();
        exprs.into_iter().for_each(|expr| expr.rewrite(change));
        bodies.into_iter().flatten().for_each(|inner| inner.rewrite_exprs(change));
    }
}
