//! Lowers a method, and the methods that it calls, to the IR.
//!
//! A field is a static variable, named as a guard would spell it: `scale`, `this.n`, `grid.cells`.
//! A method is lowered once for each object that it is called on. An array is several variables:
//! see [`Ty::parts`].

mod assignments;
mod calls;
mod comments;
mod compile;
mod expressions;
mod fields;
mod initialisation;
mod lengths;
mod loops;
mod operators;
mod order;
mod statements;
mod variables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use kernlift_ir::limits::{METHOD_NODES, NESTING};
use kernlift_ir::{
    Bindings, Code, Definition, Expr, ExprId, ExprKind, FileId, FuncId, Function, Language,
    Program, Span, Type, TypeKind, Uncallable, VarId, edit_expr,
};

use self::fields::{Owner, Step};
use self::order::Effects;
use crate::classes::Classes;
use crate::footprint::Trail;
use crate::shapes::{function_body, function_name};
use crate::syntax::{File, Syntax};
use crate::types::{Primitive, Ty};

/// A value, in the [`Ty::parts`] of its type. An object has none, and is known by its owner.
#[derive(Clone)]
struct Value<'a> {
    ty: Ty<'a>,
    parts: Vec<Expr>,
    owner: Option<Owner<'a>>,
}

impl<'a> Value<'a> {
    fn of(primitive: Primitive, expr: Expr) -> Value<'a> {
        Value { ty: Ty::Primitive(primitive), parts: vec![expr], owner: None }
    }
}

/// Why an expression cannot be lowered. It takes the whole expression around it along.
struct Problem<'a> {
    at: Syntax<'a>,
    reason: String,
    code: Code,
}

type Outcome<'a, T> = Result<T, Problem<'a>>;

fn problem<T>(at: Syntax<'_>, reason: impl Into<String>) -> Outcome<'_, T> {
    Err(Problem::new(at, reason))
}

/// A value is an object, where a number or an array is needed.
fn object_problem<T>(at: Syntax<'_>, reason: impl Into<String>) -> Outcome<'_, T> {
    Err(Problem { code: Code::Type, ..Problem::new(at, reason) })
}

impl<'a> Problem<'a> {
    fn new(at: Syntax<'a>, reason: impl Into<String>) -> Problem<'a> {
        Problem { at, reason: reason.into(), code: Code::Construct }
    }
}

/// The state of lowering one function.
struct Frame<'a> {
    id: FuncId,
    node: Syntax<'a>,
    /// The object that a method is called on.
    receiver: Option<Owner<'a>>,
    /// The objects that its parameters stand for.
    objects: HashMap<Syntax<'a>, Owner<'a>>,
    variables: HashMap<Syntax<'a>, (Ty<'a>, Vec<VarId>)>,
    /// With the variables that a lambda or an inner class takes from around it.
    parameters: Vec<VarId>,
    /// One such variable.
    captured: Option<&'a str>,
    result: Ty<'a>,
    /// What the current statement has to declare.
    temporaries: Vec<VarId>,
    /// The label before the end of a loop's body, or after a statement, once something jumps there.
    labels: HashMap<(Syntax<'a>, bool), String>,
}

impl<'a> Frame<'a> {
    fn new(id: FuncId, node: Syntax<'a>, result: Ty<'a>) -> Frame<'a> {
        Frame {
            id,
            node,
            receiver: None,
            objects: HashMap::new(),
            variables: HashMap::new(),
            parameters: Vec::new(),
            captured: None,
            result,
            temporaries: Vec::new(),
            labels: HashMap::new(),
        }
    }
}

/// What lowering has found out that compiling needs too.
#[derive(Default)]
struct Resolved<'a> {
    /// Of expressions and of local variables' declarators.
    types: HashMap<Syntax<'a>, Ty<'a>>,
    /// By call: the method or a record's component, and the class in which it was looked for.
    callees: HashMap<Syntax<'a>, (Syntax<'a>, Syntax<'a>)>,
    /// The functions and the getters whose code may be in a kernel.
    bodies: HashSet<Syntax<'a>>,
    /// How a guard gets to each field.
    paths: BTreeMap<VarId, Vec<Step<'a>>>,
}

struct Lowerer<'a> {
    classes: Classes<'a>,
    program: Program,
    trail: Trail,
    files: Vec<&'a File>,
    entry: Syntax<'a>,
    block: Option<Span>,
    frame: Frame<'a>,
    /// The methods and the constants that are being lowered.
    open: Vec<Syntax<'a>>,
    /// By method, and the names of the objects that it works on.
    functions: HashMap<(Syntax<'a>, Vec<String>), FuncId>,
    effects: HashMap<FuncId, Effects>,
    /// By declarator and name.
    fields: HashMap<(Syntax<'a>, String), Vec<VarId>>,
    lengths: BTreeMap<VarId, (VarId, usize)>,
    /// The values of the constants that have been met.
    constants: HashMap<Syntax<'a>, Option<Expr>>,
    /// Whether a final local variable stands for its constant value.
    folds_locals: bool,
    /// The choices of type `float` whose branches javac converts straight to the type that is wanted.
    open_choices: HashSet<ExprId>,
    resolved: Resolved<'a>,
    expressions: u32,
}

pub fn span(file: FileId, range: Range<usize>) -> Span {
    Span { file, start: range.start as u32, end: range.end as u32 }
}

pub fn lower<'a>(classes: Classes<'a>, entry: Syntax<'a>, block: Option<Span>) -> (Program, Trail) {
    let mut lowerer = Lowerer {
        classes,
        program: Program::empty(8),
        trail: Trail::default(),
        files: vec![classes.main],
        entry,
        block,
        frame: Frame::new(FuncId(0), entry, Ty::Unknown),
        open: vec![entry],
        functions: HashMap::new(),
        effects: HashMap::new(),
        fields: HashMap::new(),
        lengths: BTreeMap::new(),
        constants: HashMap::new(),
        folds_locals: false,
        open_choices: HashSet::new(),
        resolved: Resolved::default(),
        expressions: 0,
    };
    if entry.kind() == "method_declaration" && !entry.has_error() {
        lowerer.frame.result = lowerer.declared_type(entry);
    }
    lowerer.add_function(entry, &lowerer.frame.result.clone());
    lowerer.define();
    lowerer.trail.listing = compile::compile(&lowerer);
    let Lowerer { mut program, trail, files, lengths, expressions, .. } = lowerer;
    program.files = files.iter().map(|file| file.source.clone()).collect();
    program.language = Language::Java(Bindings { package: classes.main.package(), lengths });
    lengths::drop_unused(&mut program);
    program.finish(expressions);
    (program, trail)
}

impl<'a> Lowerer<'a> {
    fn span(&mut self, node: Syntax<'a>) -> Span {
        let known = self.files.iter().position(|&known| std::ptr::eq(known, node.file));
        let at = known.unwrap_or_else(|| {
            self.files.push(node.file);
            self.files.len() - 1
        });
        span(FileId(at as u32), node.range())
    }

    fn next_id(&mut self) -> ExprId {
        self.expressions += 1;
        ExprId(self.expressions)
    }

    fn expr(&mut self, kind: ExprKind, ty: Type, at: Syntax<'a>) -> Expr {
        Expr { id: self.next_id(), kind, ty, span: self.span(at), origins: Vec::new() }
    }

    fn int(&mut self, value: i128, at: Syntax<'a>) -> Expr {
        self.expr(ExprKind::Int { value, spelling: None }, Primitive::Int.ir(), at)
    }

    /// A further use of an expression that changes nothing.
    fn copy(&mut self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        edit_expr(&mut copy, &mut |node| node.id = self.next_id());
        copy
    }

    /// Adds a function that has no code yet.
    fn add_function(&mut self, node: Syntax<'a>, result: &Ty<'a>) -> FuncId {
        let function = Function {
            name: function_name(node),
            result: result.parts().into_iter().next().unwrap_or(TypeKind::Void.into()),
            definition: Err(Uncallable::new(Code::Selection, "lies outside the selection")),
            prototype: None,
            span: self.span(node),
        };
        self.program.functions.push(function);
        self.trail.tokens.push(String::new());
        FuncId(self.program.functions.len() as u32 - 1)
    }

    /// Of the methods and the constants that are being lowered, one within the other.
    fn is_too_deep(&self) -> bool {
        self.open.iter().map(|node| node.height()).sum::<usize>() > NESTING + 10
    }

    /// Gives the current frame's function its code.
    fn define(&mut self) {
        let (at, node) = (self.frame.id.0 as usize, self.frame.node);
        let body = function_body(node).filter(|_| !node.has_error());
        self.program.functions[at].definition = match body {
            None => Err(Uncallable::new(Code::Construct, "has a syntax error")),
            Some(_) if self.is_too_deep() => {
                Err(Uncallable::new(Code::TooLarge, "is nested too deeply to analyse"))
            }
            Some(_) if node.descendants().nth(METHOD_NODES).is_some() => {
                Err(Uncallable::new(Code::TooLarge, "is too large to analyse"))
            }
            Some(body) => {
                self.resolved.bodies.insert(node);
                self.declare_parameters();
                let body = self.function_body(body);
                let parameters = std::mem::take(&mut self.frame.parameters);
                match self.frame.captured.filter(|_| node != self.entry) {
                    Some(name) => Err(Uncallable::new(
                        Code::HiddenName,
                        format!("uses {name} from outside its class; pass it"),
                    )),
                    None => Ok(Definition { parameters, body, comments: comments::above(node) }),
                }
            }
        };
        self.trail.tokens[at] = node.file.tokens(node.range());
    }
}
