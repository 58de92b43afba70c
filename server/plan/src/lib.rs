//! What to do with a loop: threads, transfers and checks.
//!
//! A plan is plain data. Whatever can refuse a loop does so here or earlier, so that every plan can
//! be printed for every target.

mod arenas;
mod block;
mod buffers;
mod build;
mod conformance;
mod cost;
mod describe;
mod enclosing;
mod locals;
mod longest;
mod monitors;
mod parts;
mod pointers;
mod possible;
mod rare;
mod rounding;
mod scalars;
pub mod schedule;
mod spread;
mod strays;
mod threads;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::{
    Analysis, InputId, ObjectId, Piece, Scalar, Sharing, Slice, Spans, Speculation, Surroundings,
    Trace, analyse,
};
use kernlift_ir::{FuncId, Program, Refusal, Stmt};

pub use block::{
    Argument, Block, Callee, Effects, LibraryFunction, Loss, Offload, Passing, Programs, Shortfall,
    Stage, Step, Symbol, Sync, Touch, has_loops, is_text, moves_as_a_whole, offload, reaches,
    stream_name,
};
pub use buffers::{Buffer, Direction, Inspection, Pass};
pub use conformance::{Terms, conforming};
pub use cost::{
    Amount, Estimate, Forecast, Measured, Measurements, Work, seconds_to_copy, typical_work,
};
pub use kernlift_analysis::{FalsePromise, Reliance, false_promises, reliance};
pub use longest::LONGEST_ROWS;
pub use monitors::{Hazard, Monitor, Monitors};
pub use pointers::Space;
pub use rare::Precautions;
pub use spread::{Owner, Spread};
pub use threads::{LONGEST, Level};

/// On what grounds a loop may run in parallel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grounds {
    Proved,
    /// If the launcher's checks pass.
    Checked,
    /// The user vouches for it with a pragma.
    Asserted,
}

pub struct Plan<'p> {
    pub trace: Trace<'p>,
    pub scalars: BTreeMap<InputId, Scalar>,
    pub sharing: Sharing,
    /// The loops whose iterations become threads, outermost first.
    pub levels: Vec<Level<'p>>,
    pub buffers: BTreeMap<ObjectId, Buffer>,
    /// Arrays from outside of which each thread declares its own.
    pub private_arrays: BTreeSet<ObjectId>,
    /// What the iterations allocate in sizes that only the kernel finds.
    open_allocations: BTreeSet<ObjectId>,
    /// The tables of lengths whose greatest, in [`LONGEST_ROWS`], bounds an allocation.
    pub measured: Vec<ObjectId>,
    pub inspection: Option<Inspection>,
    /// The accesses that the kernel tests against the range that was copied.
    pub checked: BTreeSet<usize>,
    /// Whether it does so even where an inspection would do.
    finds_own_ranges: bool,
    /// All that the accesses which are inspected or checked could touch, whatever the data.
    pub possible: BTreeMap<ObjectId, Vec<Piece>>,
    /// The same for one iteration at a time, as far as they are inspected.
    pub spans: Option<Spans>,
    /// Rows that it reads, each with rows that it writes and that may be the very same.
    pub in_place: Vec<(ObjectId, ObjectId)>,
    /// Scalars that a pointer may lead to, so that they take part in the overlap check, and those
    /// that may not exist. The launcher gets their addresses.
    pub watched: BTreeSet<InputId>,
    /// Scalars of which the threads' values are combined, in the order of the iterations.
    pub combined: Vec<InputId>,
    /// Those among them of which each store is noted, as an iteration may leave them alone.
    pub flagged: BTreeSet<InputId>,
    pub speculation: Speculation,
    pub monitors: Monitors,
    pub precautions: Precautions,
    /// If floating-point values decide where an access goes, all that has a say in that.
    pub steering: Option<Slice>,
    /// If set, the levels run in waves: iteration `(a, b)` in number `b + skew * a`.
    pub skew: Option<i128>,
    /// With three levels, iteration `(a, b, c)` is in number `c + middle_skew * b + skew * a`.
    pub middle_skew: i128,
    /// If set, the iterations may run on several devices.
    pub spread: Option<Spread>,
    /// The helpers whose code has taken the place of their calls.
    inlined: BTreeSet<FuncId>,
}

/// Plans `selected`, a loop in the program's entry function.
pub fn plan<'p>(program: &'p Program, selected: &'p Stmt) -> Result<Plan<'p>, Refusal> {
    let mut analysis = analyse(program, selected)?;
    analysis.sharing.doubt.take().map_or_else(|| Plan::of(analysis), Err)
}

/// The plan of a loop that is parallel only for special values. Any other way to run it is better.
fn plan_in_doubt<'p>(program: &'p Program, selected: &'p Stmt) -> Option<Plan<'p>> {
    let analysis = analyse(program, selected).ok().filter(|found| found.sharing.doubt.is_some())?;
    Plan::of(analysis).ok()
}

/// The plan of a loop whose threads check that they read only what they have put in a work area.
fn plan_warily<'p>(program: &'p Program, selected: &'p Stmt) -> Option<Plan<'p>> {
    Plan::of(kernlift_analysis::analyse_warily(program, selected)?).ok()
}

impl<'p> Plan<'p> {
    fn of(analysis: Analysis<'p>) -> Result<Plan<'p>, Refusal> {
        let (mut plan, surroundings) = Plan::new(analysis);
        plan.map_threads();
        plan.placed(&surroundings)
    }

    /// The same loop with a checked kernel, so that a block need not inspect it again and again.
    fn with_checks(&self) -> Option<Plan<'p>> {
        let (mut plan, surroundings) =
            Plan::new(analyse(self.trace.program, self.trace.selected).ok()?);
        plan.finds_own_ranges = true;
        plan.inlined = self.inlined.clone();
        plan.map_threads();
        plan.placed(&surroundings).ok().filter(|plan| !plan.checked.is_empty())
    }

    /// A plan with a thread for each iteration of the selected loop, and nothing placed yet.
    fn new(analysis: Analysis<'p>) -> (Plan<'p>, Surroundings<'p>) {
        let Analysis { trace, surroundings, scalars, sharing } = analysis;
        let outermost = Level {
            traced: trace.loops.len() - 1,
            threads: trace.outermost().count.clone().unwrap_or_default(),
            axis: 0,
            is_ragged: false,
            lengths: None,
            prefix: Vec::new(),
        };
        let plan = Plan {
            speculation: Speculation::of(&trace, &scalars),
            monitors: Monitors::default(),
            precautions: Precautions::default(),
            steering: None,
            trace,
            scalars,
            sharing,
            levels: vec![outermost],
            buffers: BTreeMap::new(),
            private_arrays: BTreeSet::new(),
            open_allocations: BTreeSet::new(),
            measured: Vec::new(),
            inspection: None,
            checked: BTreeSet::new(),
            possible: BTreeMap::new(),
            spans: None,
            finds_own_ranges: false,
            in_place: Vec::new(),
            watched: BTreeSet::new(),
            combined: Vec::new(),
            flagged: BTreeSet::new(),
            skew: None,
            middle_skew: 0,
            spread: None,
            inlined: BTreeSet::new(),
        };
        (plan, surroundings)
    }

    fn placed(mut self, surroundings: &Surroundings) -> Result<Plan<'p>, Refusal> {
        self.place_arrays()?;
        self.check_pointers()?;
        self.place_scalars(surroundings)?;
        self.check_locals()?;
        self.take_precautions()?;
        self.confine_strays()?;
        self.place_monitors();
        if !self.sharing.conflict_checked.is_empty() {
            self.find_spans();
        }
        Ok(self)
    }
}
