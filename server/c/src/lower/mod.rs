//! Lowering to the IR. What file scope declares is lowered when it is first referred to.

mod accessors;
mod calls;
mod comments;
mod complex;
mod constant;
mod conversions;
mod declarations;
mod declared_reductions;
mod directives;
mod effects;
mod expressions;
mod extended;
mod extensions;
mod functions;
mod globals;
mod initializers;
mod layouts;
mod lengths;
mod library;
mod linkage;
mod loggers;
mod math_pointers;
mod memberwise;
mod memory;
mod memory_forms;
mod operators;
mod order;
mod origins;
mod overlay_values;
mod overlays;
mod pointers;
mod primaries;
mod puns;
mod records;
mod recursion;
mod replacements;
mod rewrite;
mod scopes;
mod selections;
mod signs;
mod statements;
mod statics;
mod symbols;
mod texts;
mod types;
mod views;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use kernlift_ir::{
    Code, Expr, ExprId, ExprKind, FuncId, Program, Span, Stmt, StmtKind, Type, Uncallable, VarId,
};

use crate::stream::{Text, Tokens};
use crate::syntax::outline::Global;
use crate::syntax::{Form, Node};
use crate::trail::{EntityId, Extent, MAIN, Trail, UnitTrail};
use crate::{Parsed, Sources, Unit, locked};
pub use calls::is_builtin;
pub use library::Failing;
use scopes::{Named, Scope};

/// How deep statements, expressions and the declarations that they refer to may nest together.
const DEEPEST: usize = kernlift_ir::limits::NESTING + 10;
const TOO_DEEP: &str = "this code is nested too deeply to analyse";

/// Why something cannot be lowered.
struct Failure {
    code: Code,
    reason: String,
    /// The smallest expression that failed.
    tokens: Option<Tokens>,
}

type Outcome<T> = Result<T, Failure>;

fn fail<T>(reason: impl Into<String>) -> Outcome<T> {
    fail_as(Code::Construct, reason)
}

fn fail_as<T>(code: Code, reason: impl Into<String>) -> Outcome<T> {
    Err(Failure { code, reason: reason.into(), tokens: None })
}

fn bare_statement(span: Span, kind: StmtKind) -> Stmt {
    Stmt::new(kind, span)
}

/// What has to stand before the statement that is being lowered.
#[derive(Default)]
struct Prelude {
    /// The variables of its statement expressions.
    temporaries: Vec<VarId>,
    /// The variables that the lengths of its array types read.
    lengths: Vec<Expr>,
}

/// Where lowering stands. At file scope it has no scopes.
#[derive(Default)]
struct Frame {
    unit: usize,
    scopes: Vec<Scope>,
    function: Option<FuncId>,
    result: Option<Type>,
    is_entry: bool,
    /// A loop of the entry function can reach this code.
    in_loop: bool,
    prelude: Prelude,
    /// The variables that have been renamed for a prelude.
    hoisted: HashSet<VarId>,
    /// The loops that stand for `memset` and `memcpy` in this nest or helper, by element type.
    loop_helpers: Vec<(FuncId, Type)>,
    /// The tokens of the last expression to make a statement.
    unused: Tokens,
    /// Within `({ ... })`, whose last statement has a value.
    is_in_expression: bool,
    /// The last expression to give the value of a bit-field or of a union's member, which may be a target.
    viewed: Option<(ExprId, views::Viewed)>,
    /// The pointers that keep the type of what they lead to, each with the type that it is declared with.
    puns: HashMap<VarId, Type>,
}

/// What has been lowered of one unit's file scope.
#[derive(Default)]
struct FileScope {
    names: HashMap<Text, Named>,
    /// Structs and enumerations by their tag, or else by their position.
    tags: HashMap<Text, (Type, EntityId)>,
    /// By the position of their name.
    functions: HashMap<usize, FuncId>,
    undefined: HashMap<Text, FuncId>,
    /// The marks of the invocations that became an `Origin::Macro`.
    kept_macros: HashSet<usize>,
}

struct Lowerer<'a> {
    root: &'a Unit,
    sources: &'a dyn Sources,
    program: Program,
    trail: Trail,
    frame: Frame,
    files: Vec<FileScope>,
    /// The variables that all units share.
    externals: HashMap<Text, Named>,
    records: Vec<records::State>,
    heads: HashMap<FuncId, functions::Head>,
    /// Functions whose bodies are yet to be lowered.
    wanted: Vec<FuncId>,
    /// Where each name that was looked for in other units is defined.
    searches: HashMap<Text, Result<(usize, Global), Uncallable>>,
    /// Typedefs with an alignment of their own.
    aligned: HashSet<Text>,
    constants: BTreeMap<VarId, lengths::Constant>,
    /// The expressions that only show that a length reads a variable.
    length_reads: HashSet<ExprId>,
    /// Those at file scope and in callees, as against strings and what the entry declares.
    named_statics: HashSet<kernlift_ir::VarId>,
    /// The string literals, each with whether the guard can write one with the same address.
    texts: BTreeMap<VarId, bool>,
    /// The unit of replacements for library functions, and the call that it takes its spans from.
    stand_in: Option<(usize, Span)>,
    signatures: Vec<pointers::Signature>,
    /// The pointers that are set to an assignment's target before a comma, which the user has not written.
    targets: HashSet<VarId>,
    /// The functions to which a pointer may lead, once a call has asked.
    pointed_to: Option<Vec<FuncId>>,
    math_wrappers: HashMap<Text, FuncId>,
    /// The accessors, by all that their code depends on.
    accessors: HashMap<String, FuncId>,
    block: Option<Span>,
    expressions: u32,
    depth: usize,
}

/// The statements within `block` count as being in a loop.
pub fn lower(
    root: &Unit,
    entry: &Global,
    block: Option<Span>,
    sources: &dyn Sources,
) -> (Program, Trail) {
    let mut lowerer = Lowerer {
        root,
        sources,
        program: Program::empty(root.main.flags.pointer_size()),
        trail: Trail::default(),
        frame: Frame::default(),
        files: Vec::new(),
        externals: HashMap::new(),
        records: Vec::new(),
        heads: HashMap::new(),
        wanted: Vec::new(),
        searches: HashMap::new(),
        aligned: HashSet::new(),
        constants: BTreeMap::new(),
        named_statics: HashSet::new(),
        texts: BTreeMap::new(),
        length_reads: HashSet::new(),
        stand_in: None,
        signatures: Vec::new(),
        targets: HashSet::new(),
        pointed_to: None,
        math_wrappers: HashMap::new(),
        accessors: HashMap::new(),
        block,
        expressions: 0,
        depth: 0,
    };
    lowerer.unit_of(&root.main);
    let entry = lowerer.defined_function(MAIN, entry);
    lowerer.want(entry);
    while let Some(function) = lowerer.wanted.pop() {
        lowerer.function_body(function);
    }
    lowerer.complete_records();
    lowerer.resolve_overlays();
    signs::check_comparisons(&mut lowerer.program);
    lowerer.find_calls();
    lowerer.find_lent_constants();
    lowerer.find_lent_texts();
    lowerer.drop_ambiguous_variables();
    lowerer.complete_directives();
    order::reject_conflicts(&mut lowerer.program, &lowerer.targets);
    lowerer.remove_recursion();
    lowerer.split_struct_updates();
    lowerer.program.finish(lowerer.expressions);
    lowerer.trail.functions = lowerer.files[MAIN].functions.keys().copied().collect();
    (lowerer.program, lowerer.trail)
}

impl Lowerer<'_> {
    fn unit_of(&mut self, parsed: &Arc<Parsed>) -> usize {
        let known = self.trail.units.iter().position(|unit| Arc::ptr_eq(&unit.parsed, parsed));
        known.unwrap_or_else(|| {
            self.trail.units.push(UnitTrail {
                parsed: parsed.clone(),
                first_file: self.program.files.len() as u32,
                references: BTreeMap::new(),
                candidates: BTreeMap::new(),
                ignored: Vec::new(),
                locals: Vec::new(),
            });
            self.program.files.extend(parsed.files.iter().cloned());
            self.files.push(FileScope::default());
            self.files.len() - 1
        })
    }

    fn parsed(&self) -> Arc<Parsed> {
        self.trail.units[self.frame.unit].parsed.clone()
    }

    fn unit(&mut self) -> &mut UnitTrail {
        &mut self.trail.units[self.frame.unit]
    }

    fn file(&mut self) -> &mut FileScope {
        &mut self.files[self.frame.unit]
    }

    fn span(&self, tokens: Tokens) -> Span {
        if let Some((_, call)) = self.stand_in.filter(|&(unit, _)| unit == self.frame.unit) {
            return call;
        }
        let unit = &self.trail.units[self.frame.unit];
        unit.rebase(unit.parsed.span(tokens))
    }

    /// The user's words at `span`, cut to a length that suits a message.
    fn quote(&self, span: Span) -> String {
        let text = self.program.excerpt(span);
        match text.char_indices().nth(48) {
            Some((cut, _)) => format!("{}...", &text[..cut]),
            None => text,
        }
    }

    fn in_frame<T>(&mut self, frame: Frame, work: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.frame, frame);
        let result = work(self);
        self.frame = outer;
        result
    }

    fn at_file_scope<T>(&mut self, unit: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.in_frame(Frame { unit, ..Frame::default() }, work)
    }

    /// Runs a recursive step. `cost` is its share of the stack, in levels of an expression.
    fn nested<T>(&mut self, cost: usize, work: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        if self.depth >= DEEPEST {
            return fail(TOO_DEEP);
        }
        self.depth += cost;
        let result = work(self);
        self.depth -= cost;
        result
    }

    fn parse(&mut self, tokens: Tokens, form: Form) -> Node {
        let parsed = self.parsed();
        let scopes = &self.frame.scopes;
        locked(&self.root.cache.parser)
            .parse(&parsed, tokens, form, &|name| scopes::meaning(scopes, &parsed, name))
    }

    fn entity(&mut self, parts: impl IntoIterator<Item = Tokens>) -> EntityId {
        self.trail.entities.push(Vec::new());
        let entity = EntityId(self.trail.entities.len() - 1);
        parts.into_iter().for_each(|tokens| self.extend_entity(entity, tokens));
        entity
    }

    fn extend_entity(&mut self, entity: EntityId, tokens: Tokens) {
        self.trail.entities[entity.0].push(Extent { unit: self.frame.unit, tokens });
    }

    fn next_id(&mut self) -> ExprId {
        self.expressions += 1;
        ExprId(self.expressions)
    }

    fn make(&mut self, kind: ExprKind, ty: Type, span: Span) -> Expr {
        Expr { id: self.next_id(), kind, ty, span, origins: Vec::new() }
    }
}
