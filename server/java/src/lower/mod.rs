//! Lowers a method, and the methods that it calls, to the IR.
//!
//! A field is a static variable, named as a guard would spell it: `scale`, `this.n`, `grid.cells`.
//! A method is lowered once for each object that it is called on. An array is several variables:
//! see [`Lowerer::part_types`]. Only the block and what it calls may allocate, and have objects that no
//! guard can name, which are [`structs`].

mod assignments;
mod atomics;
mod bindings;
mod bounds;
mod calls;
mod comments;
mod compile;
mod constructors;
mod expressions;
mod fields;
mod folds;
mod initialisation;
mod lambdas;
mod lengths;
mod loops;
mod objects;
mod operators;
mod order;
mod repeats;
mod scratch;
mod short_arrays;
mod statements;
mod streams;
mod structs;
mod touches;
mod variables;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;

use kernlift_ir::limits::{METHOD_NODES, NESTING};
use kernlift_ir::{
    Bindings, Code, Definition, Expr, ExprId, ExprKind, FileId, FuncId, Function, Language,
    Program, Span, Type, Uncallable, VarId, edit_expr,
};

use self::bounds::Linear;
use self::fields::{Owner, Step};
use self::order::Effects;
use self::structs::{Facts, Heap};
use crate::classes::Classes;
use crate::footprint::Trail;
use crate::shapes::{function_body, function_name, is_loop};
use crate::syntax::{File, Syntax};
use crate::types::{Primitive, Ty};

/// A value, in the [`Lowerer::part_types`] of its type. An object is a struct or a pointer to one, or has
/// no part and is known by its owner.
#[derive(Clone)]
struct Value<'a> {
    ty: Ty<'a>,
    parts: Vec<Expr>,
    owner: Option<Owner<'a>>,
    /// If it may lead to what the selection has allocated, the code for which that lasts.
    scope: Option<Syntax<'a>>,
    may_be_null: bool,
}

impl<'a> Value<'a> {
    fn new(ty: Ty<'a>, parts: Vec<Expr>) -> Value<'a> {
        Value { ty, parts, owner: None, scope: None, may_be_null: false }
    }

    fn of(primitive: Primitive, expr: Expr) -> Value<'a> {
        Value::new(Ty::Primitive(primitive), vec![expr])
    }
}

/// Why an expression cannot be lowered. It takes the whole expression around it along.
#[derive(Clone)]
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
    /// The same, where that is a struct.
    instance: Option<Value<'a>>,
    is_constructor: bool,
    /// Whether the block calls it.
    holds_objects: bool,
    /// The objects that its parameters and variables stand for.
    objects: HashMap<Syntax<'a>, Owner<'a>>,
    /// The names that need no variables of their own.
    aliases: HashMap<Syntax<'a>, Value<'a>>,
    /// The types of the parts of those that have them from their values. The function itself stands for `this`.
    shapes: HashMap<Syntax<'a>, Vec<Type>>,
    /// The [`Value::scope`] of each such.
    scopes: HashMap<Syntax<'a>, Syntax<'a>>,
    /// The lengths of the arrays that it allocates.
    extents: HashMap<Syntax<'a>, Vec<Linear<'a>>>,
    variables: HashMap<Syntax<'a>, (Ty<'a>, Vec<VarId>)>,
    /// With the variables that a lambda or an inner class takes from around it.
    parameters: Vec<VarId>,
    /// One such variable.
    captured: Option<&'a str>,
    result: Ty<'a>,
    result_type: Type,
    /// What the current statement has to declare.
    temporaries: Vec<VarId>,
    /// How many others may still be in scope.
    lasting_temporaries: usize,
    /// The names that it has given to variables of its own making.
    names: HashSet<String>,
    /// The label before the end of a loop's body, or after a statement, once something jumps there.
    labels: HashMap<(Syntax<'a>, bool), String>,
}

impl<'a> Frame<'a> {
    fn new(id: FuncId, node: Syntax<'a>, result: Ty<'a>, result_type: Type) -> Frame<'a> {
        Frame {
            id,
            node,
            receiver: None,
            instance: None,
            is_constructor: false,
            holds_objects: false,
            objects: HashMap::new(),
            aliases: HashMap::new(),
            shapes: HashMap::new(),
            scopes: HashMap::new(),
            extents: HashMap::new(),
            variables: HashMap::new(),
            parameters: Vec::new(),
            captured: None,
            result,
            result_type,
            temporaries: Vec::new(),
            lasting_temporaries: 0,
            names: HashSet::new(),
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
    /// The calls of methods that a subclass may override, on objects whose class is known.
    exact_calls: HashSet<Syntax<'a>>,
    /// By the source of a stream, the type of its elements.
    elements: HashMap<Syntax<'a>, Ty<'a>>,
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
    /// By method, and the objects and arrays that it works on.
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
    heap: Heap<'a>,
    expressions: u32,
}

pub fn span(file: FileId, range: Range<usize>) -> Span {
    Span { file, start: range.start as u32, end: range.end as u32 }
}

pub fn lower<'a>(classes: Classes<'a>, entry: Syntax<'a>, block: Option<Span>) -> (Program, Trail) {
    let mut lowerer = attempt(classes, entry, block, Facts::new());
    while !lowerer.heap.found.is_subset(&lowerer.heap.assumed) {
        lowerer = attempt(classes, entry, block, &lowerer.heap.assumed | &lowerer.heap.found);
    }
    lowerer.settle_touches();
    let objects = lowerer.finish_structs();
    lowerer.trail.listing = compile::compile(&lowerer);
    let Lowerer { mut program, trail, files, lengths, expressions, .. } = lowerer;
    program.files = files.iter().map(|file| file.source.clone()).collect();
    let package = classes.main.package();
    program.language = Language::Java(Box::new(Bindings { package, lengths, objects }));
    lengths::drop_unused(&mut program);
    program.finish(expressions);
    (program, trail)
}

/// Lowers the entry on these assumptions.
fn attempt<'a>(
    classes: Classes<'a>,
    entry: Syntax<'a>,
    block: Option<Span>,
    assumed: Facts<'a>,
) -> Lowerer<'a> {
    let mut lowerer = Lowerer {
        classes,
        program: Program::empty(8),
        trail: Trail::default(),
        files: vec![classes.main],
        entry,
        block,
        frame: Frame::new(FuncId(0), entry, Ty::Unknown, Ty::Unknown.ir()),
        open: vec![entry],
        functions: HashMap::new(),
        effects: HashMap::new(),
        fields: HashMap::new(),
        lengths: BTreeMap::new(),
        constants: HashMap::new(),
        folds_locals: false,
        open_choices: HashSet::new(),
        resolved: Resolved::default(),
        heap: Heap { assumed, ..Heap::default() },
        expressions: 0,
    };
    if entry.kind() == "method_declaration" && !entry.has_error() {
        lowerer.frame.result = lowerer.declared_type(entry);
    }
    lowerer.frame.result_type = lowerer.part_types(&lowerer.frame.result.clone()).remove(0);
    lowerer.add_function(entry, lowerer.frame.result_type.clone());
    lowerer.define();
    lowerer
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

    /// Whether the code at `at` lies in the block, or in what that calls.
    fn holds_objects(&self, at: Syntax<'a>) -> bool {
        let is_inside = |block: Span| {
            std::ptr::eq(at.file, self.classes.main)
                && block.contains(span(FileId::MAIN, at.range()))
        };
        if self.frame.node == self.entry {
            self.block.is_some_and(is_inside)
        } else {
            self.frame.holds_objects
        }
    }

    /// The same, but for the block's own statements outside its loops, which may yet be left out of it.
    fn may_allocate(&self, at: Syntax<'a>) -> bool {
        let mut around = at.ancestors().take_while(|&ancestor| self.holds_objects(ancestor));
        around.any(|node| {
            self.frame.node != self.entry || is_loop(node) || node.kind() == "lambda_expression"
        })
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

    fn copied(&mut self, value: &Value<'a>, at: Syntax<'a>) -> Value<'a> {
        let span = self.span(at);
        let parts = value.parts.iter().map(|part| {
            let mut copy = self.copy(part);
            edit_expr(&mut copy, &mut |node| node.span = span);
            copy
        });
        Value { parts: parts.collect(), ..value.clone() }
    }

    /// Adds a function that has no code yet.
    fn add_function(&mut self, node: Syntax<'a>, result: Type) -> FuncId {
        let function = Function {
            name: function_name(node),
            result,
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
        let body = function_body(node)
            .or(self.frame.is_constructor.then_some(node))
            .filter(|_| !node.has_error());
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
                let body = if self.frame.is_constructor {
                    self.constructor_body()
                } else {
                    self.function_body(body)
                };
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
        if function_body(node).is_some() {
            self.trail.tokens[at] = node.file.tokens(node.range());
        }
    }
}
