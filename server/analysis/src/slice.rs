//! The part of an iteration that decides where some accesses go, for the launcher to run alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use kernlift_ir::{BinaryOp, Builtin, Expr, ExprId, ExprKind, Stmt, StmtId, StmtKind};

use crate::dependence::{Encounter, subscript_pairs};
use crate::explain;
use crate::model::{FrameId, ObjectId, PointsTo, Slot, Trace};
use crate::symbolic::Cond;
use crate::syntax::{is_place, settled_branch};

#[derive(Clone, Debug, Default)]
pub struct Slice {
    /// The accesses whose addresses it reports.
    pub touched: BTreeSet<usize>,
    /// The accesses that it reads from the user's memory.
    pub reads: BTreeSet<usize>,
    slots: BTreeSet<Slot>,
    /// The temporaries that it has to fill.
    objects: BTreeSet<ObjectId>,
    statements: HashSet<(FrameId, StmtId)>,
    /// Expressions with anything in them that has to run.
    active: HashSet<(FrameId, ExprId)>,
    /// Expressions that have to run as they are.
    whole: HashSet<(FrameId, ExprId)>,
    /// It calls a math function whose result may differ on a device.
    pub is_approximate: bool,
    /// It does floating-point work in an inner loop, and so may cost as much as the loop itself.
    pub is_costly: bool,
    /// The floating-point values that it needs.
    pub floats: HashSet<(FrameId, ExprId)>,
    /// Its expressions that take such a value.
    pub float_operations: HashSet<(FrameId, ExprId)>,
    /// It converts such a value to an integer.
    pub truncates: bool,
    /// The rare paths that it looks out for.
    pub checks: HashSet<(FrameId, ExprId)>,
    /// It goes on where the loop would throw.
    skips_throws: bool,
}

impl Slice {
    /// `Err` gives the reason why the accesses cannot be found without running the loop.
    /// `temporaries` are the arrays that the launcher can keep a copy of. `accumulators` keep their
    /// first value, as they do for each thread, which therefore touches nothing that the slice does not.
    pub fn of(
        trace: &mut Trace,
        touched: BTreeSet<usize>,
        temporaries: &BTreeSet<ObjectId>,
        accumulators: &BTreeSet<Slot>,
    ) -> Result<Slice, String> {
        let start = Slice { touched, ..Slice::default() };
        let found = Slice::with(trace, start.clone(), HashSet::new(), temporaries, accumulators);
        let mut slice = match found {
            // The kernel reports an exception itself, and each counted loop ends without one.
            Err(why) if trace.program.language.throws() => {
                let start = Slice { skips_throws: true, ..start };
                let slice = Slice::with(trace, start, HashSet::new(), temporaries, accumulators);
                let open = || trace.loops.iter().filter(|inner| inner.count.is_none());
                slice
                    .ok()
                    .filter(|it| !open().any(|inner| it.keeps(inner.frame, inner.stmt)))
                    .ok_or(why)?
            }
            found => found?,
        };
        // It makes the checks that need nothing further, such as that of an index.
        let flagged = trace.rare_paths.iter().filter(|(_, path)| path.is_flagged);
        for check in Vec::from_iter(flagged.map(|(&check, _)| check)) {
            let checks = slice.checks.iter().copied().chain([check]).collect();
            let start = Slice { touched: slice.touched.clone(), ..Slice::default() };
            let wider = Slice::with(trace, start, checks, temporaries, accumulators);
            slice = wider
                .ok()
                .filter(|wider| wider.demands(trace) == slice.demands(trace))
                .unwrap_or(slice);
        }
        Ok(slice)
    }

    fn demands(&self, trace: &Trace) -> (BTreeSet<ObjectId>, bool, bool) {
        let read = self.reads.iter().map(|&at| trace.accesses[at].location.object);
        (read.collect(), self.is_approximate, self.is_costly)
    }

    fn with(
        trace: &mut Trace,
        start: Slice,
        checks: HashSet<(FrameId, ExprId)>,
        temporaries: &BTreeSet<ObjectId>,
        accumulators: &BTreeSet<Slot>,
    ) -> Result<Slice, String> {
        let Slicer { slice, reads, obstacle, .. } =
            Slicer::run(trace, start, &checks, temporaries, accumulators);
        let stale = reads.iter().copied().find(|&read| follows_a_write(trace, read));
        let stale = stale.map(|read| {
            format!(
                "it depends on {}, which the loop has just written",
                explain::spelled(trace, &trace.accesses[read])
            )
        });
        obstacle.or(stale).map_or(Ok(Slice { reads, checks, ..slice }), Err)
    }

    /// All that has a say in some accesses, and in the subscripts of some `places`, whether the
    /// launcher could run it or not.
    pub fn behind(
        trace: &Trace,
        touched: BTreeSet<usize>,
        places: &HashSet<(FrameId, ExprId)>,
        accumulators: &BTreeSet<Slot>,
    ) -> Slice {
        let written = trace.object_ids().filter(|&object| trace.is_written(object)).collect();
        Slicer::run(trace, Slice { touched, ..Slice::default() }, places, &written, accumulators)
            .slice
    }

    fn size(&self) -> usize {
        self.slots.len()
            + self.objects.len()
            + self.statements.len()
            + self.active.len()
            + self.whole.len()
    }

    pub fn of_all_floats(trace: &Trace) -> Slice {
        let mut slice = Slice::default();
        for frame in trace.frame_ids() {
            trace.code(frame).walk_exprs(&mut |node| {
                slice.float_operations.extend(node.ty.float().map(|_| (frame, node.id)));
            });
        }
        slice
    }

    pub fn needs(&self, slot: Slot) -> bool {
        self.slots.contains(&slot)
    }

    pub fn keeps(&self, frame: FrameId, stmt: &Stmt) -> bool {
        self.statements.contains(&(frame, stmt.id))
    }

    pub fn is_active(&self, frame: FrameId, expr: &Expr) -> bool {
        self.active.contains(&(frame, expr.id))
    }

    pub fn is_whole(&self, frame: FrameId, expr: &Expr) -> bool {
        self.whole.contains(&(frame, expr.id))
    }
}

/// Whether the same iteration of the selected loop may have written what the access reads.
fn follows_a_write(trace: &mut Trace, read: usize) -> bool {
    let Trace { accesses, loops, atoms, given, .. } = trace;
    let target = &accesses[read];
    accesses
        .iter()
        .enumerate()
        .filter(|(_, write)| write.writes && write.location.may_meet(&target.location))
        .any(|(at, write)| {
            let meets = Cond::all(subscript_pairs(write, target).map(|(a, b)| Cond::equal(a, b)));
            let mut ways = vec![Cond::all([
                (at < read).into(),
                meets,
                write.path.clone(),
                target.path.clone(),
            ])];
            for inner in loops[..loops.len() - 1]
                .iter()
                .filter(|inner| inner.accesses.contains(&at) && inner.accesses.contains(&read))
            {
                ways.push(Encounter::new(atoms, inner.id, inner.iteration, write, target).meets());
            }
            ways.into_iter().any(|way| atoms.is_possible(&way.and(given.clone())))
        })
}

/// Whether anything that is kept would be skipped by each kind of jump from this point.
#[derive(Clone, Copy, Default)]
struct Exits {
    by_continue: bool,
    by_break: bool,
    by_return: bool,
}

struct Slicer<'a, 'p> {
    trace: &'a Trace<'p>,
    places: &'a HashSet<(FrameId, ExprId)>,
    temporaries: &'a BTreeSet<ObjectId>,
    accumulators: &'a BTreeSet<Slot>,
    slice: Slice,
    frame: FrameId,
    /// The number of inner loops around this point.
    depth: usize,
    /// The reads of shared memory that the slice performs.
    reads: BTreeSet<usize>,
    obstacle: Option<String>,
    /// For each frame that this round has been through, whether anything in it runs.
    visited: HashMap<FrameId, bool>,
}

impl<'a, 'p> Slicer<'a, 'p> {
    fn run(
        trace: &'a Trace<'p>,
        start: Slice,
        places: &'a HashSet<(FrameId, ExprId)>,
        temporaries: &'a BTreeSet<ObjectId>,
        accumulators: &'a BTreeSet<Slot>,
    ) -> Self {
        let mut slicer = Slicer {
            trace,
            places,
            temporaries,
            accumulators,
            slice: start,
            frame: FrameId::ROOT,
            depth: 0,
            reads: BTreeSet::new(),
            obstacle: None,
            visited: HashMap::new(),
        };
        let code = trace.selected.as_loop().expect("only loops are traced");
        loop {
            let before = slicer.slice.size();
            slicer.visited.clear();
            slicer.statement(&code.body, Exits::default());
            slicer.sequence(code.init.iter().collect(), Exits::default());
            if slicer.slice.size() == before {
                return slicer;
            }
        }
    }

    /// Marks what has to run of `stmt`, and says whether anything does.
    fn statement(&mut self, stmt: &'p Stmt, exits: Exits) -> bool {
        let is_kept = match &stmt.kind {
            StmtKind::Expr(expr) => self.effects(expr),
            StmtKind::Declare(declarations) => {
                declarations.iter().fold(false, |kept, declaration| {
                    let is_needed = self.slice.needs(Slot::Local(self.frame, declaration.var));
                    let values =
                        declaration.initializer.iter().flat_map(|initializer| initializer.values());
                    values
                        .fold(kept || is_needed, |kept, value| self.use_if(is_needed, value) | kept)
                })
            }
            StmtKind::If { condition, .. } if settled_branch(stmt).is_none() => {
                let is_kept = stmt
                    .children()
                    .into_iter()
                    .fold(false, |kept, child| self.statement(child, exits) | kept);
                self.use_if(is_kept, condition)
            }
            StmtKind::If { .. } => {
                settled_branch(stmt).flatten().is_some_and(|branch| self.statement(branch, exits))
            }
            StmtKind::Switch { selector, .. } => {
                let is_kept = self.sequence(stmt.children(), Exits { by_break: false, ..exits });
                self.use_if(is_kept, selector)
            }
            StmtKind::Loop(code) => {
                self.depth += 1;
                let was_kept = self.slice.keeps(self.frame, &code.body)
                    || stmt.expressions().iter().any(|part| self.slice.is_active(self.frame, part));
                let inside = Exits {
                    by_continue: false,
                    by_break: was_kept,
                    by_return: exits.by_return || was_kept,
                };
                let runs = self.statement(&code.body, inside)
                    | code.step.iter().any(|step| self.effects(step));
                let runs = code.condition.as_ref().map_or(runs, |test| self.effects(test) | runs);
                if runs {
                    code.condition.iter().for_each(|test| self.value(test));
                    self.slice.statements.insert((self.frame, code.body.id));
                }
                self.depth -= 1;
                code.init.iter().any(|init| self.statement(init, exits)) | runs
            }
            StmtKind::Goto(_) => true,
            StmtKind::Labeled(_, body) => self.statement(body, exits) | true,
            StmtKind::Break => exits.by_break,
            StmtKind::Continue => exits.by_continue,
            StmtKind::Return(value) => {
                let is_needed = self.slice.needs(Slot::Result(self.frame));
                value.iter().any(|value| self.use_if(is_needed, value)) || exits.by_return
            }
            _ => self.sequence(stmt.children(), exits),
        };
        if is_kept {
            self.slice.statements.insert((self.frame, stmt.id));
        }
        is_kept
    }

    fn sequence(&mut self, body: Vec<&'p Stmt>, mut exits: Exits) -> bool {
        let mut is_kept = false;
        for stmt in body.into_iter().rev() {
            if self.statement(stmt, exits) {
                (is_kept, exits) =
                    (true, Exits { by_continue: true, by_break: true, by_return: true });
            }
        }
        is_kept
    }

    fn use_if(&mut self, is_needed: bool, expr: &'p Expr) -> bool {
        if is_needed {
            self.value(expr);
        }
        is_needed || self.effects(expr)
    }

    fn accesses(&self, place: &Expr) -> Vec<usize> {
        self.trace.site(self.frame, place).map(|site| site.accesses.clone()).unwrap_or_default()
    }

    /// Marks what has to run of an expression whose value is not needed.
    fn effects(&mut self, expr: &'p Expr) -> bool {
        let stores = expr
            .target()
            .and_then(|target| self.trace.site(self.frame, target))
            .is_some_and(|site| {
                let is_needed = |&at: &usize| {
                    self.slice.objects.contains(&self.trace.accesses[at].location.object)
                };
                site.slots.difference(self.accumulators).any(|&slot| self.slice.needs(slot))
                    || site.accesses.iter().any(is_needed)
            });
        let is_active = match &expr.kind {
            _ if stores => {
                self.slice.whole.insert((self.frame, expr.id));
                self.value(expr);
                true
            }
            _ if self.accesses(expr).iter().any(|at| self.slice.touched.contains(at)) => {
                self.address(expr);
                true
            }
            _ if self.places.contains(&(self.frame, expr.id)) => {
                self.subscripts(expr);
                true
            }
            // It may be all that ends a loop.
            ExprKind::Builtin(Builtin::Throw, _) if !self.slice.skips_throws => {
                self.slice.whole.insert((self.frame, expr.id));
                true
            }
            ExprKind::Call(..) if self.callee(expr) => {
                self.slice.whole.insert((self.frame, expr.id));
                self.arguments(expr);
                true
            }
            ExprKind::Choice(test, ..)
            | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, test, _) => {
                let is_active = expr.operands()[1..]
                    .iter()
                    .fold(false, |active, branch| self.effects(branch) | active);
                self.use_if(is_active, test)
            }
            _ => expr
                .operands()
                .into_iter()
                .fold(false, |active, operand| self.effects(operand) | active),
        };
        if is_active {
            self.slice.active.insert((self.frame, expr.id));
        }
        is_active
    }

    /// Marks the body of the function that `call` calls, and says whether anything in it runs.
    fn callee(&mut self, call: &Expr) -> bool {
        let Some(frame) = self.trace.site(self.frame, call).and_then(|site| site.callee) else {
            return false;
        };
        let Ok(definition) = &self.trace.program[self.trace[frame].function].definition else {
            return false;
        };
        if let Some(&is_kept) = self.visited.get(&frame) {
            return is_kept;
        }
        let caller = std::mem::replace(&mut self.frame, frame);
        let is_kept = self.statement(&definition.body, Exits::default());
        self.frame = caller;
        self.visited.insert(frame, is_kept);
        is_kept
    }

    fn arguments(&mut self, call: &'p Expr) {
        let Some(frame) = self.trace.site(self.frame, call).and_then(|site| site.callee) else {
            return;
        };
        let Ok(definition) = &self.trace.program[self.trace[frame].function].definition else {
            return;
        };
        for (&parameter, argument) in definition.parameters.iter().zip(call.operands()) {
            let slot = Slot::Local(frame, parameter);
            if self.slice.needs(slot) || self.effects(argument) {
                self.slice.slots.insert(slot);
                self.value(argument);
            }
        }
    }

    /// Marks all that the value of `expr` needs.
    fn value(&mut self, expr: &'p Expr) {
        let site = self.trace.site(self.frame, expr);
        if site.is_some_and(|site| site.points_to.contains(&PointsTo::Scalarised)) {
            return;
        }
        let is_work = expr.ty.float().is_some()
            && matches!(
                expr.kind,
                ExprKind::Binary(..) | ExprKind::Update { .. } | ExprKind::Builtin(..)
            );
        self.slice.is_costly |= is_work && self.depth > 0;
        let key = (self.frame, expr.id);
        self.slice.floats.extend(expr.ty.float().map(|_| key));
        let has_float = expr.operands().iter().any(|operand| operand.ty.float().is_some());
        self.slice.float_operations.extend(has_float.then_some(key));
        self.slice.truncates |= has_float
            && expr.ty.int().is_some()
            && expr.constant().is_none()
            && matches!(expr.kind, ExprKind::Convert { .. });
        match &expr.kind {
            _ if site.is_some_and(|site| self.trace.reads_start_value(site)) => {}
            ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                self.slice.slots.extend(site.iter().flat_map(|site| &site.slots));
                self.accesses(expr).into_iter().for_each(|at| self.performs(at));
                self.address(expr);
            }
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => self.address(place),
            ExprKind::Call(..) => {
                self.slice.slots.extend(
                    site.and_then(|site| site.callee)
                        .filter(|_| !expr.ty.is_void())
                        .map(Slot::Result),
                );
                self.callee(expr);
                self.arguments(expr);
            }
            kind => {
                self.slice.is_approximate |=
                    matches!(kind, ExprKind::Builtin(builtin, _) if !builtin.is_exact());
                expr.operands().into_iter().for_each(|operand| self.value(operand));
                if let Some(target) = expr.target() {
                    self.slice.floats.remove(&(self.frame, target.id));
                }
            }
        }
    }

    fn performs(&mut self, at: usize) {
        let access = &self.trace.accesses[at];
        match access.location.object {
            object if self.trace[object].scalar().is_some() => {}
            object if self.temporaries.contains(&object) => drop(self.slice.objects.insert(object)),
            _ if access.writes => {
                self.obstacle = Some(format!(
                    "it depends on an expression that also writes {}",
                    explain::spelled(self.trace, access)
                ));
            }
            _ => drop(self.reads.insert(at)),
        }
    }

    /// The same as `address`, but without the variable that `place` is a part of.
    fn subscripts(&mut self, place: &'p Expr) {
        for operand in place.operands() {
            match &operand.kind {
                ExprKind::Decay(array) => self.subscripts(array),
                _ if matches!(place.kind, ExprKind::Member(..)) => self.subscripts(operand),
                _ => self.value(operand),
            }
        }
    }

    /// Marks all that finding `place` needs.
    fn address(&mut self, place: &'p Expr) {
        match (self.trace.site(self.frame, place).and_then(|site| site.input), &place.kind) {
            (Some(input), _) => drop(self.slice.slots.insert(Slot::Scalar(input))),
            (_, ExprKind::Var(var)) => drop(self.slice.slots.insert(Slot::Local(self.frame, *var))),
            (_, ExprKind::Member(base, _)) if is_place(base) => self.address(base),
            _ => place.operands().into_iter().for_each(|operand| self.value(operand)),
        }
    }
}
