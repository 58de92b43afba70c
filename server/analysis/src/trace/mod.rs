//! Runs the loop once on symbols, with calls inlined, to find every access and when it happens.
//!
//! Some facts are needed before they are found, such as that a variable is written further down.
//! The trace then notes the fact in its [`Decisions`] and starts again.

mod allocations;
mod call_trees;
mod calls;
mod expressions;
mod integers;
mod loops;
mod memory;
mod outer;
mod pragmas;
mod rare;
mod runs;
mod statements;
mod validity;
mod value;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use kernlift_ir::{Code, Expr, ExprId, Program, Refusal, Span, Stmt, StmtId, VarId};

use self::call_trees::SharedFrames;
use self::validity::Follow;
use self::value::{State, Value};
use crate::liveness::Surroundings;
use crate::model::{
    Frame, FrameId, InputId, LoopId, ObjectId, ObjectKind, Path, Purpose, Site, Slot, Step, Trace,
};
use crate::symbolic::{Atom, AtomKind, Atoms, Cond, Poly};

/// Expressions that one analysis may evaluate.
const EFFORT: usize = 2_000_000;

enum Stop {
    Refused(Refusal),
    /// A decision has changed.
    Again,
}

type Outcome<T> = Result<T, Stop>;

#[derive(Default)]
struct Decisions {
    /// Scalars from outside that the loop writes.
    scalars: BTreeSet<Path>,
    /// Structs that are used whole, or through a pointer that has to exist.
    whole: BTreeSet<Path>,
    /// Objects that the loop writes, with the member where it writes only some.
    written: BTreeSet<(ObjectId, Option<usize>)>,
    /// Expressions that feed a subscript, so that the launcher should check that they do not wrap.
    unwrapped: BTreeSet<ExprId>,
    /// Scalars that look like accumulators in one statement, but are used in other ways too.
    plain: BTreeSet<InputId>,
    /// What each loop was last seen to change.
    carried: HashMap<(FrameId, StmtId), BTreeSet<Slot>>,
    /// Threads have to look out for a rare path.
    has_flag: bool,
}

/// The states that have jumped to the end of an enclosing construct.
#[derive(Default)]
struct Jumps {
    breaks: Vec<State>,
    continues: Vec<State>,
    returns: Vec<State>,
    gotos: Vec<(String, State)>,
}

impl Jumps {
    /// The states that leave a loop otherwise than through its condition.
    fn exits(&self) -> impl Iterator<Item = &State> {
        self.breaks.iter().chain(&self.returns).chain(self.gotos.iter().map(|(_, state)| state))
    }
}

struct Tracer<'p, 's> {
    program: &'p Program,
    surroundings: &'s Surroundings<'p>,
    trace: Trace<'p>,
    decisions: Decisions,
    state: State,
    /// The variables as they are before the selected loop's first iteration.
    before_loop: BTreeMap<Slot, Value>,
    jumps: Jumps,
    frame: FrameId,
    frames: HashMap<(FrameId, ExprId), FrameId>,
    shared: SharedFrames,
    /// The labels that a `goto` may reach from here: further down in an enclosing block.
    labels_ahead: Vec<&'p str>,
    level: Option<LoopId>,
    declared: BTreeSet<(FrameId, VarId)>,
    /// The variables that are waiting for the value being traced, outermost first.
    receivers: Vec<(FrameId, VarId)>,
    /// Every slot stored to, in order.
    stores: Vec<Slot>,
    /// The structs whose members are named through a pointer, and whether every call does so.
    followed: BTreeMap<Path, bool>,
    follows: Vec<Follow>,
    /// The selected loop, and its condition before the first iteration.
    first_test: Option<(LoopId, Cond)>,
    /// Set while what is traced may be evaluated by a thread and not by the loop.
    is_speculating: bool,
    purposes: HashMap<ExprId, Purpose>,
    /// Scalars that have been traced on the presumption that they are accumulators.
    presumed: BTreeSet<InputId>,
    /// The length of the path at points that every launch reaches.
    certain_depth: usize,
    /// Set after a rare path, which may be all that keeps the loop from what follows.
    is_behind_check: bool,
    /// How many rare paths have been met that threads have to look out for.
    flags: usize,
    /// What the conditions of loops have added to paths.
    loop_tests: HashSet<Cond>,
    /// Set where a run-time check is worth it whether or not a subscript depends on the value.
    insists: bool,
    is_in_selected_condition: bool,
    /// While a loop's condition is read: what must not be negative for its counter not to wrap.
    postponed: Option<(LoopId, Vec<(Poly, &'p Expr)>)>,
    effort: usize,
}

pub fn trace<'p>(
    program: &'p Program,
    selected: &'p Stmt,
    surroundings: &Surroundings<'p>,
) -> Result<Trace<'p>, Refusal> {
    let shared = SharedFrames::of(program, selected);
    let mut tracer = Tracer { shared, ..Tracer::new(program, selected, surroundings) };
    loop {
        match tracer.run() {
            Ok(()) => return Ok(tracer.trace),
            Err(Stop::Refused(refusal)) => return Err(refusal),
            Err(Stop::Again) => {
                let Tracer {
                    trace: Trace { inputs, objects, frames: known, .. },
                    decisions,
                    frames,
                    mut shared,
                    effort,
                    ..
                } = tracer;
                shared.traced.clear();
                tracer = Tracer {
                    decisions,
                    frames,
                    shared,
                    effort,
                    ..Tracer::new(program, selected, surroundings)
                };
                tracer.trace = Trace { inputs, objects, frames: known, ..tracer.trace };
            }
        }
    }
}

impl<'p, 's> Tracer<'p, 's> {
    fn new(program: &'p Program, selected: &'p Stmt, surroundings: &'s Surroundings<'p>) -> Self {
        let trace = Trace {
            program,
            selected,
            atoms: Atoms::default(),
            inputs: Vec::new(),
            objects: Vec::new(),
            frames: vec![Frame { function: program.entry, caller: None }],
            accesses: Vec::new(),
            inner_subscripts: Vec::new(),
            updates: Vec::new(),
            loops: Vec::new(),
            sites: HashMap::new(),
            pointers: BTreeMap::new(),
            pointer_fields: BTreeMap::new(),
            extents: BTreeMap::new(),
            allocations: BTreeMap::new(),
            advances: Vec::new(),
            cursor_ends: Vec::new(),
            followed_cursors: BTreeSet::new(),
            apart: BTreeSet::new(),
            filled: BTreeSet::new(),
            limited_tables: BTreeMap::new(),
            checks: Vec::new(),
            header_checks: 0,
            given: Cond::TRUE,
            operations: Vec::new(),
            plain: HashSet::new(),
            may_throw: false,
            is_wary: surroundings.is_wary,
            rare_paths: BTreeMap::new(),
            entry_tests: Vec::new(),
            doubtful: BTreeSet::new(),
        };
        Tracer {
            program,
            surroundings,
            trace,
            decisions: Decisions { has_flag: surroundings.is_wary, ..Decisions::default() },
            state: State::default(),
            before_loop: BTreeMap::new(),
            jumps: Jumps::default(),
            frame: FrameId::ROOT,
            frames: HashMap::new(),
            shared: SharedFrames::default(),
            labels_ahead: Vec::new(),
            level: None,
            declared: BTreeSet::new(),
            receivers: Vec::new(),
            stores: Vec::new(),
            followed: BTreeMap::new(),
            follows: Vec::new(),
            first_test: None,
            is_speculating: false,
            purposes: HashMap::new(),
            presumed: BTreeSet::new(),
            certain_depth: 0,
            is_behind_check: false,
            flags: 0,
            loop_tests: HashSet::new(),
            insists: false,
            is_in_selected_condition: false,
            postponed: None,
            effort: EFFORT,
        }
    }

    fn run(&mut self) -> Outcome<()> {
        self.enter_scalars()?;
        self.statement(self.trace.selected)?;
        if self.promote_lone_targets()
            | self.insist_on_subscripts()
            | self.drop_presumptions()
            | self.keep_optional_structs()
        {
            return Err(Stop::Again);
        }
        self.settle_pointers()?;
        for (at, access) in self.trace.accesses.iter().enumerate() {
            self.trace.sites.entry((access.frame, access.expr.id)).or_default().accesses.push(at);
        }
        Ok(())
    }

    /// The guard reads the members that it passes, which it may not do through a pointer that is only
    /// valid when some flag is set. Such a struct is copied, and only if the loop would touch it.
    fn keep_optional_structs(&mut self) -> bool {
        let is_copyable = |path: &Path| self.program.layout(path.ty(self.program)).is_some();
        let optional =
            self.followed.iter().filter(|(path, is_always)| !**is_always && is_copyable(path));
        let before = self.decisions.whole.len();
        self.decisions.whole.extend(optional.map(|(path, _)| path.clone()));
        self.decisions.whole.len() > before
    }

    fn drop_presumptions(&mut self) -> bool {
        let inside = &self.trace.accesses[self.trace.outermost().accesses.clone()];
        let plain =
            inside.iter().filter(|access| !matches!(access.purpose, Purpose::Accumulator(_)));
        let wrong = plain
            .filter_map(|access| self.trace[access.location.object].scalar())
            .filter(|input| self.presumed.contains(input));
        let before = self.decisions.plain.len();
        self.decisions.plain.extend(wrong);
        self.decisions.plain.len() > before
    }

    /// Treats `*total` as a variable, where the loop writes it and touches nothing beside it.
    fn promote_lone_targets(&mut self) -> bool {
        let before = self.decisions.scalars.len();
        for (at, object) in self.trace.objects.iter().enumerate() {
            let ObjectKind::Pointee(input) = object.kind else { continue };
            let path = &self.trace[input].path;
            if self.trace[input]
                .ty
                .pointee()
                .is_some_and(|target| target.is_arithmetic() && target.same_as(&object.element))
                && !self.decisions.scalars.contains(path)
                && self.trace.is_written(ObjectId(at))
                && self
                    .trace
                    .accesses_of(ObjectId(at))
                    .all(|(_, access)| access.location.offset.is_zero())
            {
                self.decisions.scalars.insert(path.then(Step::Deref));
            }
        }
        self.decisions.scalars.len() > before
    }

    /// Finds the expressions that would make a subscript or its guard regular if they did not wrap.
    fn insist_on_subscripts(&mut self) -> bool {
        let (atoms, before) = (&self.trace.atoms, self.decisions.unwrapped.len());
        for access in
            self.trace.accesses.iter().filter(|a| self.trace[a.location.object].scalar().is_none())
        {
            let subscripts =
                access.location.subscripts().into_iter().flat_map(Poly::atoms).collect();
            for (roots, steepest) in [(subscripts, 1 << 20), (access.path.atoms(), 64)] {
                let through = |atom: &Atom| {
                    atom.level.is_none()
                        || atom.kind.choice().is_some()
                        || matches!(atom.kind, AtomKind::Wrapped(..))
                };
                for atom in atoms.closure(roots, through) {
                    if let AtomKind::Wrapped(expr, _, poly) = &atoms[atom].kind
                        && poly.largest_factor() <= steepest
                    {
                        self.decisions.unwrapped.insert(*expr);
                    }
                }
            }
        }
        self.decisions.unwrapped.len() > before
    }

    /// The length of a local array, of which the launcher checks that it does not wrap.
    fn array_length(&mut self, length: &'p Expr) -> Outcome<Poly> {
        let (poly, before) = (self.exact(length)?, self.decisions.unwrapped.len());
        for atom in self.trace.atoms.closure(poly.atoms(), |_| true) {
            if let AtomKind::Wrapped(expr, ..) = &self.trace.atoms[atom].kind
                && self.program.language.wraps()
            {
                self.decisions.unwrapped.insert(*expr);
            }
        }
        if self.decisions.unwrapped.len() > before { Err(Stop::Again) } else { Ok(poly) }
    }

    fn too_large<T>(&self, why: &str) -> Outcome<T> {
        let reason = format!("the loop, with what it calls, is too large to analyse: {why}");
        let refusal = Refusal::new(Code::TooLarge, self.trace.selected.span, reason);
        Err(Stop::Refused(refusal.help("split it into several loops, or select an inner one")))
    }

    fn site(&mut self, expr: &Expr) -> &mut Site {
        self.trace.sites.entry((self.frame, expr.id)).or_default()
    }

    fn text(&self, expr: &Expr) -> String {
        self.program.excerpt(expr.span)
    }

    fn stop(&self, refusal: Refusal) -> Stop {
        Stop::Refused(self.trace.with_calls(self.frame, refusal))
    }

    fn refuse<T>(&self, code: Code, span: Span, reason: String) -> Outcome<T> {
        Err(self.stop(Refusal::new(code, span, reason)))
    }

    fn refuse_with<T>(
        &self,
        code: Code,
        span: Span,
        reason: String,
        help: impl Into<String>,
    ) -> Outcome<T> {
        Err(self.stop(Refusal::new(code, span, reason).help(help)))
    }

    /// All that holds at this point.
    fn context(&self) -> Cond {
        self.trace.given.clone().and(self.state.condition())
    }

    /// Whether every launch reaches this point, so that the launcher may do what the loop does here.
    fn is_certain(&self) -> bool {
        self.state.path.len() <= self.certain_depth && !self.is_speculating && !self.is_behind_check
    }

    fn unknown_condition(&mut self) -> Cond {
        self.trace.atoms.unknown_condition(self.level)
    }

    /// Runs `branch` where `cond` holds and where it does not, and joins the two.
    fn fork<T>(
        &mut self,
        cond: &Cond,
        mut branch: impl FnMut(&mut Self, bool) -> Outcome<T>,
    ) -> Outcome<(T, T)> {
        let other = self.state.clone().assuming(cond.negated());
        self.state = std::mem::take(&mut self.state).assuming(cond.clone());
        let yes = branch(self, true)?;
        let first = std::mem::replace(&mut self.state, other);
        let no = branch(self, false)?;
        self.rejoin(vec![first]);
        Ok((yes, no))
    }

    /// Joins states that left earlier, in that order, with the present one.
    fn rejoin(&mut self, earlier: Vec<State>) {
        for state in earlier.into_iter().rev() {
            self.state = state.join(std::mem::take(&mut self.state), &mut self.trace.atoms);
        }
    }
}
