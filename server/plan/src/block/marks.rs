//! Walks the host's part of a block, and says what each expression needs of the device's data.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use kernlift_analysis::syntax::{has, is_place, settled_branch};
use kernlift_ir::{
    Code, Expr, ExprId, ExprKind, FuncId, Refusal, Span, StandIn, Stmt, StmtId, StmtKind, Storage,
    VarId,
};

use super::calls::Calls;
use super::effects::{Effects, Summaries, Unbounded};
use super::report::{Loss, Shortfall};
use super::touches::operands;
use super::{Argument, Block, Callee, Sync, Touch, has_loops};

/// What the host's code tells the runtime.
#[derive(Default)]
pub struct Marks {
    /// The places that may be on the device.
    pub touches: HashMap<ExprId, Touch>,
    /// The arrays that it declares, and that may be there too.
    pub local_arrays: BTreeSet<VarId>,
    /// The whole expressions that run only once the host has current data.
    pub syncs: HashMap<ExprId, Sync>,
    /// The other calls of functions that have no copy, with the uses of their arguments resolved.
    pub calls: HashMap<ExprId, Effects>,
    /// What to blame for the data that travels from a statement on, or from a whole expression on.
    pub statement_causes: HashMap<StmtId, String>,
    pub expression_causes: HashMap<ExprId, String>,
}

impl Block<'_> {
    /// Fills in `marks` and `shortfalls`, and drops the steps that the host never gets to launch.
    pub(super) fn mark(&mut self) -> Result<(), Refusal> {
        self.find_launching();
        let mut marker = Marker {
            block: self,
            summaries: Summaries::new(self.program, self.span),
            marks: Marks { local_arrays: self.local_arrays(), ..Marks::default() },
            shortfalls: Vec::new(),
            function: self.program.entry,
            cause: None,
            is_in_host_loop: false,
            is_blamed: false,
            reached: BTreeSet::new(),
            seen: BTreeSet::new(),
        };
        self.statements.iter().try_for_each(|stmt| marker.statement(stmt))?;
        let Marker { marks, shortfalls, reached, .. } = marker;
        (self.marks, self.shortfalls) = (marks, shortfalls);
        let mut positions = 0..;
        self.steps.retain(|_| positions.next().is_some_and(|at| reached.contains(&at)));
        Ok(())
    }
}

/// What is more likely to move data is greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspect {
    Member,
    Element,
    Everything,
}

struct Marker<'b, 'p> {
    block: &'b Block<'p>,
    summaries: Summaries<'p>,
    marks: Marks,
    shortfalls: Vec<Shortfall>,
    function: FuncId,
    /// The first thing that may move data since the last cause was recorded, of the most suspect kind.
    cause: Option<(Suspect, String)>,
    is_in_host_loop: bool,
    /// A statement around this one is going to be given the cause.
    is_blamed: bool,
    reached: BTreeSet<usize>,
    seen: BTreeSet<FuncId>,
}

impl Marker<'_, '_> {
    fn fall_short(&mut self, loss: Loss, span: Span, what: String) {
        self.shortfalls.push(Shortfall { loss, span, function: self.function, what });
    }

    fn blame(&mut self, suspect: Suspect, what: impl FnOnce() -> String) {
        if self.cause.as_ref().is_none_or(|(known, _)| suspect > *known) {
            self.cause = Some((suspect, what()));
        }
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<(), Refusal> {
        let block = self.block;
        if let Some(at) = block.step_at(stmt) {
            if self.reached.insert(at)
                && block.steps[at].stages.iter().any(|stage| block.needs_results(&stage.plan))
            {
                let what = "all results come back before each launch, as its ranges depend on them";
                self.fall_short(Loss::Data, stmt.span, what.to_owned());
            }
            return Ok(());
        }
        if let Some(branch) = settled_branch(stmt) {
            return branch.map_or(Ok(()), |branch| self.statement(branch));
        }
        let outer = (self.is_in_host_loop, self.is_blamed);
        let is_idle = self.is_in_host_loop || !block.has_launches(stmt);
        let repeats = stmt.as_loop().is_some_and(|code| {
            code.condition.as_ref().is_none_or(|condition| condition.constant() != Some(0))
        });
        if is_idle && repeats && !self.is_in_host_loop {
            self.is_in_host_loop = true;
            // A loop that kernlift has made up has no text.
            let is_moved = block.steps.iter().any(|step| step.stmt.span.contains(stmt.span));
            if !stmt.span.range().is_empty() && !is_moved {
                self.host_loop(stmt);
            }
        }
        let is_simple =
            matches!(stmt.kind, StmtKind::Expr(_) | StmtKind::Declare(_) | StmtKind::Return(_));
        let takes_blame = !self.is_blamed && is_idle && (is_simple || stmt.as_loop().is_some());
        self.is_blamed |= takes_blame;
        stmt.expressions().into_iter().try_for_each(|expr| self.whole(stmt, expr))?;
        for child in stmt.children() {
            match stmt.as_loop().and_then(|code| code.init.as_ref()) {
                // No statement can stand before this one.
                Some(init) if init.id == child.id && block.step_at(init).is_none() => {
                    init.expressions().into_iter().try_for_each(|expr| self.whole(init, expr))?
                }
                _ => self.statement(child)?,
            }
        }
        if takes_blame && let Some((_, cause)) = self.cause.take() {
            self.marks.statement_causes.insert(stmt.id, cause);
        }
        (self.is_in_host_loop, self.is_blamed) = outer;
        Ok(())
    }

    fn host_loop(&mut self, stmt: &Stmt) {
        let refusals = self.block.refusals.iter();
        // Any other is too short for a launch, or has no directive that lets it be reordered.
        let refusal = refusals.into_iter().find(|(span, _)| *span == stmt.span);
        let why = match refusal {
            Some((_, refusal)) => refusal.reason.clone(),
            None if self.block.is_directed => {
                "no directive marks it, or it is too short for a launch".to_owned()
            }
            None => "it is too short for a launch".to_owned(),
        };
        self.fall_short(Loss::Loop, stmt.span, format!("the host runs this loop: {why}"));
    }

    fn whole(&mut self, stmt: &Stmt, expr: &Expr) -> Result<(), Refusal> {
        let (block, program) = (self.block, self.block.program);
        self.report_calls(expr);
        if let Some((call, Unbounded { sync, why }, is_unlikely)) = self.sync(expr) {
            self.marks.syncs.insert(expr.id, sync);
            let name = &program[call].name;
            let what = match sync {
                Sync::Fetch => format!("all results come back for {name}"),
                Sync::Release => format!("all data leaves the device for {name}"),
            };
            if !is_unlikely {
                self.fall_short(Loss::Data, expr.span, format!("{what}, as {why}"));
            }
            self.blame(Suspect::Everything, || what);
        } else {
            self.expr(expr, Some(Touch::Read))?;
            // The printer evaluates the value of a whole statement's store first.
            let is_whole = |node: &Expr| {
                node.id == expr.id
                    && matches!(stmt.kind, StmtKind::Expr(_))
                    && node.target().is_some_and(|place| !block.launches(place))
            };
            let is_marked = |node: &Expr| {
                node.target().is_some_and(|place| self.marks.touches.contains_key(&place.id))
            };
            if expr.any(&|node| is_marked(node) && !is_whole(node)) && block.launches(expr) {
                let reason = format!(
                    "{} both stores to an array and runs a loop",
                    program.excerpt(expr.span)
                );
                return Err(Refusal::new(Code::Construct, expr.span, reason)
                    .help("make two statements of it"));
            }
        }
        if !self.is_blamed
            && let Some((_, cause)) = self.cause.take()
        {
            self.marks.expression_causes.insert(expr.id, cause);
        }
        Ok(())
    }

    /// Reports the functions whose loops stay on the host because they have no copy.
    fn report_calls(&mut self, whole: &Expr) {
        let (block, program) = (self.block, self.block.program);
        whole.walk(&mut |node| {
            let ExprKind::Call(callee, _) = node.kind else { return };
            if block.callees[&callee] == Callee::Opaque
                && program.body(callee).is_some_and(|body| has_loops(program, body))
                && let Some(why) = Calls::knowing(block).why_uncopied(callee)
            {
                let (name, place) = (&program[callee].name, program.place(why.span));
                let what = format!("the host runs the loops of {name}: {} ({place})", why.reason);
                self.fall_short(Loss::Loop, node.span, what);
            }
        });
    }

    /// What a call does, unless it is that of a copy.
    fn effects(&mut self, callee: FuncId, arguments: &[Expr]) -> Option<Effects> {
        let (block, program) = (self.block, self.block.program);
        (block.callees[&callee] != Callee::Copied).then_some(())?;
        let mut effects = self.summaries.of_call(callee, arguments);
        let library = block.library_function(callee);
        if library.is_some_and(|function| function.is_wrapped) {
            effects.parameters.clear();
            effects.streams.retain(|_| library.is_some_and(|function| function.callback.is_some()));
        }
        if library.is_some_and(|function| function.callback.is_none())
            && std::mem::take(&mut effects.may_exit)
        {
            effects.unbounded = Some(Unbounded { sync: Sync::Release, why: String::new() });
        }
        for (&at, how) in &mut effects.parameters {
            *how = how.of(program, &arguments[at]);
        }
        effects.parameters.retain(|_, how| *how != Argument::Value);
        Some(effects)
    }

    /// What a whole expression needs, if it hands memory to code that does not say what it touches:
    /// the function, why, and whether that only ends the program or follows a pointer that no one has been seen to set.
    fn sync(&mut self, whole: &Expr) -> Option<(FuncId, Unbounded, bool)> {
        let (block, program) = (self.block, self.block.program);
        let (mut needed, mut has_effects) = (Vec::new(), false);
        whole.walk(&mut |node| {
            has_effects |= node
                .target()
                .is_some_and(|place| place.var().is_none() || place.ty.record().is_some());
            let ExprKind::Call(callee, arguments) = &node.kind else { return };
            let Some(effects) = self.effects(*callee, arguments) else {
                has_effects = true;
                return;
            };
            let is_marked = effects.may_exit
                || effects.may_abort
                || !(effects.parameters.is_empty()
                    && effects.statics.is_empty()
                    && effects.streams.is_empty());
            let is_late = is_marked && (block.launches(node) || block.launches_beside(whole, node));
            let late = is_late.then(|| Unbounded {
                sync: Sync::Release,
                why: "a loop runs in the same expression".to_owned(),
            });
            let loose = effects.parameters.iter().filter_map(|(&at, how)| {
                let (sync, verb) = match how {
                    Argument::Read => (Sync::Fetch, "reads"),
                    Argument::Written => (Sync::Release, "may change"),
                    _ => return None,
                };
                let why =
                    format!("it {verb} an unknown part of {}", program.excerpt(arguments[at].span));
                Some(Unbounded { sync, why })
            });
            let all = loose.chain(effects.unbounded.clone()).chain(late).collect_vec();
            let is_unlikely = matches!(&*program[*callee].name, "exit" | "abort")
                || program.stand_in(*callee) == Some(&StandIn::IndirectCall)
                    && program.body(self.function).is_some_and(|body| {
                        has(body, |stmt| matches!(stmt.kind, StmtKind::If { .. }))
                    });
            needed.extend(all.into_iter().map(|found| (*callee, found, is_unlikely)));
            self.marks.calls.insert(node.id, effects);
        });
        let (callee, mut found, is_unlikely) =
            needed.into_iter().rev().max_by_key(|(_, found, _)| found.sync)?;
        if has_effects {
            found.sync = Sync::Release;
        }
        Some((callee, found, is_unlikely))
    }

    /// `touch` is what happens to `expr` if it is a place.
    fn expr(&mut self, expr: &Expr, touch: Option<Touch>) -> Result<(), Refusal> {
        let (block, program) = (self.block, self.block.program);
        if let Some(touch) = touch.filter(|_| is_place(expr) && expr.ty.array().is_none()) {
            let is_own = |var: VarId| {
                let found = &program[var];
                let is_outer = found.storage == Storage::Static || block.is_from_outside(var);
                !(is_outer || self.marks.local_arrays.contains(&var))
                    || found.constant.is_some()
                    || block.stays_on_host(var)
                    || (expr.var().is_some() && expr.ty.record().is_none())
            };
            let owner =
                if let ExprKind::Member(base, _) = &expr.kind { base.ty.record() } else { None };
            let root = expr.root_variable();
            let is_fetched = expr.operands().first().and_then(|it| it.var()).is_some_and(|var| {
                block
                    .steps
                    .iter()
                    .flat_map(|step| &step.expansion)
                    .any(|it| it.tables.contains(&var))
            });
            if !root.is_some_and(is_own)
                && !is_fetched
                && block.needs_mark(&expr.ty, owner, touch, root.is_none())
            {
                self.marks.touches.insert(expr.id, touch);
                let verb = if touch == Touch::Write { "sets" } else { "reads" };
                let is_element = expr.any(&|node| matches!(node.kind, ExprKind::Index(..)));
                let suspect = if is_element { Suspect::Element } else { Suspect::Member };
                let text = match root.or(expr.operands().first().and_then(|it| it.var())) {
                    Some(var) if expr.span.range().is_empty() => program[var].name.clone(),
                    _ => program.excerpt(expr.span),
                };
                self.blame(suspect, || format!("the host {verb} {text}"));
            }
        }
        if let ExprKind::Call(function, arguments) = &expr.kind {
            if let Some(effects) = self.marks.calls.get(&expr.id) {
                let is_wrapped =
                    block.library_function(*function).is_some_and(|found| found.is_wrapped);
                let is_given_memory = arguments.iter().any(|given| {
                    Argument::Read.of(program, given) != Argument::Value
                        && given.var().is_none_or(|var| super::stream_name(program, var).is_none())
                });
                if !effects.statics.is_empty()
                    || !effects.parameters.is_empty() && is_given_memory
                    || is_wrapped && is_given_memory
                {
                    self.blame(Suspect::Element, || {
                        format!("the host calls {}", program[*function].name)
                    });
                }
            } else if let Some(body) =
                program.body(*function).filter(|_| self.seen.insert(*function))
            {
                let is_blamed = std::mem::replace(&mut self.is_blamed, false);
                let outer = (
                    std::mem::replace(&mut self.function, *function),
                    self.cause.take(),
                    is_blamed,
                    self.is_in_host_loop,
                );
                self.is_in_host_loop &= !block.has_launches(body);
                self.statement(body)?;
                (self.function, self.cause, self.is_blamed, self.is_in_host_loop) = outer;
            }
        }
        operands(expr).into_iter().try_for_each(|(operand, touch)| self.expr(operand, touch))
    }
}
