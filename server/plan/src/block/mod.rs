//! Blocks: host code around several kernels, whose data stays on the device.
//!
//! Generated code holds a copy of the block. Each loop in it that can move is a step, with a
//! launcher of its own and the loop behind it for when that declines. The rest runs on the host,
//! and tells the runtime which memory it touches.

mod assertions;
mod calls;
mod choice;
mod distribute;
mod draft;
mod effects;
mod expansion;
mod fission;
mod fusion;
mod helpers;
mod in_place;
mod interchange;
mod library;
mod local_arrays;
mod located;
mod marks;
mod origins;
mod pivot;
mod ranges;
mod reach;
mod recurrences;
mod report;
mod scans;
mod searches;
mod settled;
mod shadow;
mod steps;
mod sums;
mod touches;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::syntax::has;
use kernlift_ir::{
    Code, Distribution, FuncId, Program, Refusal, Section, Span, Stmt, StmtKind, VarId,
};

pub use self::calls::{Callee, is_text, stream_name};
pub use self::effects::Effects;
pub use self::library::{Argument, LibraryFunction};
pub use self::located::Symbol;
use self::marks::Marks;
pub use self::report::{Loss, Shortfall};
use self::steps::Finder;
pub use self::steps::{Stage, Step, has_loops, reaches};
pub use self::touches::{Sync, Touch};
pub use self::variables::Passing;
use crate::{Estimate, Grounds, Plan};

/// Owns the rewritten programs that plans refer to.
#[derive(Default)]
pub struct Programs(typed_arena::Arena<Program>);

impl Programs {
    pub(crate) fn keep(&self, program: Program) -> &Program {
        self.0.alloc(program)
    }
}

pub struct Block<'p> {
    programs: &'p Programs,
    pub program: &'p Program,
    pub statements: Vec<&'p Stmt>,
    pub span: Span,
    pub steps: Vec<Step<'p>>,
    /// How the host reaches each function that it calls.
    pub callees: BTreeMap<FuncId, Callee>,
    /// The copied functions that may launch a kernel.
    launching: BTreeSet<FuncId>,
    pub marks: Marks,
    pub shortfalls: Vec<Shortfall>,
    /// The variables from outside.
    pub variables: BTreeMap<VarId, Passing>,
    located: BTreeMap<FuncId, BTreeSet<Symbol>>,
    /// The arrays that are spread over several devices, of those that can be named at its start.
    pub distributions: Vec<&'p Distribution>,
    /// What need not come back, of what can be named at its end.
    pub scratch: Vec<&'p Section>,
    /// The jumps that leave the block.
    pub exits: Vec<&'p Stmt>,
    /// The work of each step, unless that of one cannot be told beforehand.
    pub estimates: Option<Vec<Estimate>>,
    /// For a block that is one loop around its steps: why that loop stays on the host.
    pub hindrance: Option<Refusal>,
    /// Why loops cannot be kernels as they are written, by their spans.
    pub refusals: Vec<(Span, Refusal)>,
    is_directed: bool,
    /// What the extraction adds to the source: offsets, and numbers of lines.
    added_lines: Vec<(usize, usize)>,
}

/// What becomes of a selection.
pub enum Offload<'p> {
    Loop(Box<Plan<'p>>),
    Block(Box<Block<'p>>),
}

/// Plans `statements`, which follow each other in the program's entry function. With `is_directed`,
/// a loop that no directive marks moves only if its results stay the same, bit for bit.
pub fn offload<'p>(
    programs: &'p Programs,
    program: &'p Program,
    statements: Vec<&'p Stmt>,
    is_directed: bool,
) -> Result<Offload<'p>, Refusal> {
    let span = Span { end: statements[statements.len() - 1].span.end, ..statements[0].span };
    let (program, statements) = match reach::narrowed(program, &statements, span) {
        Some(narrowed) => {
            let narrowed = &*programs.0.alloc(narrowed);
            (narrowed, find_again(program, narrowed, &statements))
        }
        None => (program, statements),
    };
    let mut finder = Finder::new(programs, program, span, is_directed);
    if let [only] = statements[..]
        && let [only] = kernlift_analysis::syntax::statements(only)[..]
        && only.as_loop().is_some()
    {
        if let Some(plan) = finder.lone_loop(only) {
            let mut plan = plan.without_slow_inspection();
            plan.inline_helpers(programs);
            return Ok(Offload::Loop(Box::new(plan)));
        }
    } else {
        statements.iter().for_each(|stmt| finder.search(program.entry, stmt));
    }
    let (program, statements) = match finder.with_expansions() {
        Some(expanded) => {
            let expanded = programs.keep(expanded);
            (expanded, find_again(program, expanded, &statements))
        }
        None => (program, statements),
    };
    let (mut steps, callees, refusals) = finder.finish();
    let stages = steps.iter_mut().flat_map(|step| &mut step.stages);
    stages.for_each(|stage| stage.plan.inline_helpers(programs));
    let first_refusal =
        refusals.iter().find(|(at, _)| !at.range().is_empty()).map(|(_, refusal)| refusal.clone());
    let no_steps = || {
        let reason = "the selection holds no loop that is worth a kernel";
        first_refusal.clone().unwrap_or_else(|| Refusal::new(Code::Selection, span, reason))
    };
    if steps.is_empty() {
        return Err(no_steps());
    }
    let is_around = |only: &Stmt| only.as_loop().is_some() && steps[0].stmt.span != only.span;
    let mut block = Block {
        hindrance: first_refusal
            .clone()
            .filter(|_| matches!(statements[..], [only] if is_around(only))),
        programs,
        program,
        exits: statements.iter().flat_map(|stmt| exits(stmt, &statements, true, true)).collect(),
        statements,
        span,
        steps,
        callees,
        launching: BTreeSet::new(),
        marks: Marks::default(),
        shortfalls: Vec::new(),
        is_directed,
        added_lines: Vec::new(),
        variables: BTreeMap::new(),
        located: BTreeMap::new(),
        estimates: None,
        distributions: Vec::new(),
        scratch: Vec::new(),
        refusals,
    };
    if let Some(exit) = block.exits.first().filter(|_| !program.language.has_preprocessor()) {
        let reason =
            format!("{} leaves the selection", program.excerpt(exit.span).trim_end_matches(';'));
        let help = "select the whole of what it leaves, or only code without it";
        return Err(block
            .hindrance
            .unwrap_or(Refusal::new(Code::EarlyExit, exit.span, reason).help(help)));
    }
    let origins = origins::Origins::of(&block);
    block.settle_ranges(&origins);
    block.allow_in_place(&origins);
    block.check_host_code()?;
    block.mark()?;
    if block.steps.is_empty() {
        return Err(no_steps());
    }
    block.pass_variables()?;
    block.locate();
    block.estimates = block.estimate();
    Ok(Offload::Block(Box::new(block)))
}

/// Whether the iterations of a loop in the entry become threads, although it has this `refusal` as it is written.
pub fn moves_as_a_whole(program: &Program, stmt: &Stmt, refusal: &Refusal) -> bool {
    let programs = Programs::default();
    Finder::new(&programs, program, stmt.span, false).moves_in_spite_of(stmt, refusal)
}

/// The same statements of the entry in a `new` program, each with what has been put around it.
pub(crate) fn find_again<'p>(
    old: &Program,
    new: &'p Program,
    statements: &[&Stmt],
) -> Vec<&'p Stmt> {
    let found = statements.iter().map(|wanted| {
        let mut outermost = None;
        for body in new.body(new.entry).into_iter() {
            body.walk(&mut |stmt| {
                let is_new = stmt.id.0 > old.last_ids.statement;
                let is_it = stmt.id == wanted.id || (is_new && stmt.find(wanted.id).is_some());
                outermost = outermost.or(is_it.then_some(stmt));
            });
        }
        outermost.expect("no statement is removed")
    });
    found.collect()
}

fn exits<'p>(stmt: &'p Stmt, all: &[&Stmt], breaks: bool, continues: bool) -> Vec<&'p Stmt> {
    let leaves = match &stmt.kind {
        StmtKind::Return(_) => true,
        StmtKind::Break => breaks,
        StmtKind::Continue => continues,
        StmtKind::Goto(label) => !all.iter().any(|top| has_label(top, label)),
        _ => false,
    };
    let is_loop = stmt.as_loop().is_some();
    let breaks = breaks && !is_loop && !matches!(stmt.kind, StmtKind::Switch { .. });
    let inner = stmt.children().into_iter();
    let inner = inner.flat_map(|child| exits(child, all, breaks, continues && !is_loop));
    leaves.then_some(stmt).into_iter().chain(inner).collect()
}

fn has_label(stmt: &Stmt, label: &str) -> bool {
    has(stmt, |inner| matches!(&inner.kind, StmtKind::Labeled(name, _) if name == label))
}

impl<'p> Block<'p> {
    /// The step that stands for a statement of the host's code, by its position in `steps`.
    pub fn step_at(&self, stmt: &Stmt) -> Option<usize> {
        self.steps.iter().position(|step| step.loops().any(|own| own.id == stmt.id))
    }

    /// The block's own statements and the bodies of the functions that it has copies of.
    pub(crate) fn code(&self) -> impl Iterator<Item = (FuncId, &'p Stmt)> {
        let (program, statements) = (self.program, self.statements.iter());
        let copied = self.callees.iter().filter(|(_, how)| **how == Callee::Copied);
        let bodies = copied.filter_map(move |(&function, _)| {
            Some((function, &program[function].definition.as_ref().ok()?.body))
        });
        statements.map(move |&stmt| (program.entry, stmt)).chain(bodies)
    }

    pub fn copied_bodies(&self) -> impl Iterator<Item = &'p Stmt> {
        self.code().skip(self.statements.len()).map(|(_, body)| body)
    }

    /// Every plan with a kernel.
    pub fn plans(&self) -> impl Iterator<Item = &Plan<'p>> {
        let stages = self.steps.iter().flat_map(|step| &step.stages);
        stages.flat_map(|stage| [&stage.plan].into_iter().chain(&stage.on_cpu))
    }
}

impl Offload<'_> {
    pub fn grounds(&self) -> Grounds {
        match self {
            Offload::Loop(plan) => plan.grounds(),
            Offload::Block(block) => {
                let checks = block.steps.iter().flat_map(|step| &step.separable);
                let asserted = block.has_assertions().then_some(Grounds::Asserted);
                let all = block.plans().chain(checks).map(Plan::grounds).chain(asserted);
                all.max().unwrap_or(Grounds::Proved)
            }
        }
    }
}
