//! Blocks: host code around several kernels, whose data stays on the device.
//!
//! Generated code holds a copy of the block. Each loop in it that can move is a step, with a
//! launcher of its own and the loop behind it for when that declines. The rest runs on the host,
//! and tells the runtime which memory it touches.

mod calls;
mod distribute;
mod interchange;
mod library;
mod pivot;
mod steps;
mod touches;
mod variables;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use kernlift_analysis::syntax::has;
use kernlift_ir::{
    Code, Distribution, ExprId, FuncId, Program, Refusal, Span, Stmt, StmtKind, VarId,
};

pub use self::calls::{Callee, is_text, stream_name};
pub use self::library::{Argument, LibraryFunction};
use self::steps::Finder;
pub use self::steps::{Stage, Step, has_loops, reaches};
pub use self::touches::{Sync, Touch};
pub use self::variables::Passing;
use crate::spread::distributions;
use crate::{Estimate, Grounds, Plan};

/// Owns the rewritten programs that plans refer to.
#[derive(Default)]
pub struct Programs(typed_arena::Arena<Program>);

pub struct Block<'p> {
    pub program: &'p Program,
    pub statements: Vec<&'p Stmt>,
    pub span: Span,
    pub steps: Vec<Step<'p>>,
    /// How the host reaches each function that it calls.
    pub callees: BTreeMap<FuncId, Callee>,
    /// The copied functions that may launch a kernel.
    launching: BTreeSet<FuncId>,
    /// The places in host code that may be on the device.
    pub touches: HashMap<ExprId, Touch>,
    /// The whole expressions that run only once the host has current data.
    pub syncs: HashMap<ExprId, Sync>,
    /// The variables from outside.
    pub variables: BTreeMap<VarId, Passing>,
    /// The arrays that are spread over several devices, of those that can be named at its start.
    pub distributions: Vec<&'p Distribution>,
    /// The jumps that leave the block.
    pub exits: Vec<&'p Stmt>,
    /// The work of each step, unless that of one cannot be told beforehand.
    pub estimates: Option<Vec<Estimate>>,
    /// For a block that is one loop around its steps: why that loop stays on the host.
    pub hindrance: Option<Refusal>,
    /// Why loops cannot be kernels as they are written, by their spans.
    pub refusals: Vec<(Span, Refusal)>,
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
    let mut finder = Finder::new(programs, program, span, is_directed);
    if let [only] = statements[..]
        && let [only] = kernlift_analysis::syntax::statements(only)[..]
        && only.as_loop().is_some()
    {
        if let Some(plan) = finder.lone_loop(only) {
            return Ok(Offload::Loop(Box::new(plan)));
        }
    } else {
        statements.iter().for_each(|stmt| finder.search(program.entry, stmt));
    }
    let (steps, callees, refusals) = finder.finish();
    let first_refusal = refusals.first().map(|(_, refusal)| refusal.clone());
    let no_steps = || {
        let reason = "the selection holds no loop that is worth a kernel";
        first_refusal.clone().unwrap_or_else(|| Refusal::new(Code::Selection, span, reason))
    };
    if steps.is_empty() {
        return Err(no_steps());
    }
    let is_around = |only: &Stmt| only.as_loop().is_some() && steps[0].stmt.id != only.id;
    let mut block = Block {
        hindrance: first_refusal
            .clone()
            .filter(|_| matches!(statements[..], [only] if is_around(only))),
        program,
        exits: statements.iter().flat_map(|stmt| exits(stmt, &statements, true, true)).collect(),
        statements,
        span,
        steps,
        callees,
        launching: BTreeSet::new(),
        touches: HashMap::new(),
        syncs: HashMap::new(),
        variables: BTreeMap::new(),
        estimates: None,
        distributions: Vec::new(),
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
    block.check_host_code()?;
    block.mark_touches()?;
    if block.steps.is_empty() {
        return Err(no_steps());
    }
    block.pass_variables()?;
    block.estimates = block.estimate();
    Ok(Offload::Block(Box::new(block)))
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

/// How many of a block's loops its summary names.
const MOST_LISTED: usize = 4;

impl<'p> Block<'p> {
    /// The step that stands for a statement of the host's code, by its position in `steps`.
    pub fn step_at(&self, stmt: &Stmt) -> Option<usize> {
        self.steps.iter().position(|step| step.stmt.id == stmt.id)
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

    /// Every plan with a kernel.
    pub fn plans(&self) -> impl Iterator<Item = &Plan<'p>> {
        let stages = self.steps.iter().flat_map(|step| &step.stages);
        stages.flat_map(|stage| [&stage.plan].into_iter().chain(&stage.on_cpu))
    }

    fn summary_of(&self, step: &Step) -> String {
        step.summary(!distributions(self.program, self.span).is_empty())
    }

    /// Its step, if that is all there is to it.
    fn lone_step(&self) -> Option<&Step<'p>> {
        let only = self.steps.iter().exactly_one().ok();
        only.filter(|only| only.stmt.span == self.span && only.stages.len() == 1)
    }

    fn summary(&self) -> String {
        if let Some(only) = self.lone_step() {
            return self.summary_of(only);
        }
        let places = self.steps.iter().map(|step| self.program.place(step.stmt.span));
        let mut places = places.unique().collect_vec();
        if places.len() > MOST_LISTED + 1 {
            let more = places.drain(MOST_LISTED..).count();
            places.push(format!("{more} more loops"));
        }
        let last = places.pop().unwrap_or_default();
        let others = if places.is_empty() { String::new() } else { places.join(", ") + " and " };
        format!("data stays on the device between the launches for {others}{last}")
    }
}

impl Offload<'_> {
    pub fn grounds(&self) -> Grounds {
        match self {
            Offload::Loop(plan) => plan.grounds(),
            Offload::Block(block) => {
                let checks = block.steps.iter().flat_map(|step| &step.separable);
                block.plans().chain(checks).map(Plan::grounds).max().unwrap_or(Grounds::Proved)
            }
        }
    }

    /// Each loop that has become kernels, with one line on them.
    pub fn kernels(&self) -> Vec<(Span, String)> {
        match self {
            Offload::Loop(plan) => vec![(plan.trace.selected.span, plan.summary())],
            Offload::Block(block) => {
                block.steps.iter().map(|step| (step.stmt.span, block.summary_of(step))).collect()
            }
        }
    }

    /// A short line for each step that the [summary](Offload::summary) only names.
    pub fn steps(&self) -> Vec<String> {
        let Offload::Block(block) = self else { return Vec::new() };
        let steps = block.steps.iter().filter(|_| block.lone_step().is_none());
        let line = |step: &Step| {
            let mut stages = step.stages.iter().map(|stage| stage.plan.outline());
            format!("{}: {}", block.program.place(step.stmt.span), stages.join(", and then "))
        };
        steps.map(line).unique().collect()
    }

    /// One line on what runs in parallel, and why it can.
    pub fn summary(&self) -> String {
        match self {
            Offload::Loop(plan) => plan.summary(),
            Offload::Block(block) => block.summary(),
        }
    }
}
