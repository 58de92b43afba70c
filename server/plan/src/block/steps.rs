//! Finds the loops of a block that become kernels, rewriting a nest where that helps.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;
use kernlift_analysis::syntax::settled_branch;
use kernlift_analysis::{FrameId, TracedLoop};
use kernlift_ir::{Code, Construct, ExprKind, FuncId, Program, Refusal, Span, Stmt, StmtId};
use kernlift_transform::{Counted, Sunk, sink};

use super::Programs;
use super::calls::{Callee, Calls};
use super::expansion::Expansion;
use super::sums::recurring_loops;
use crate::cost::Sizes;
use crate::spread::distributions;
use crate::waves::{is_parallel, plan_waves};
use crate::{Plan, plan};

/// The loops that cannot move, each with the reason.
type Refusals = Vec<(Span, Refusal)>;

/// A loop with a fixed number of iterations below this is left to the host.
const FEWEST_ITERATIONS: i128 = 16;

/// One launcher.
pub struct Stage<'p> {
    /// What the host runs if the launcher declines.
    pub stmt: &'p Stmt,
    pub plan: Plan<'p>,
    /// The nest in the user's order, which suits a CPU's cache, where `plan` has another.
    pub on_cpu: Option<Plan<'p>>,
}

/// A loop of the block, or of a function that it calls, that has moved.
pub struct Step<'p> {
    pub function: FuncId,
    pub stmt: &'p Stmt,
    /// The loops before it that its one kernel runs too.
    pub earlier: Vec<&'p Stmt>,
    /// Several, if the loop has been distributed or split.
    pub stages: Vec<Stage<'p>>,
    /// For several stages: the ranges and checks of the whole loop, without a kernel.
    pub separable: Option<Plan<'p>>,
    pub expansion: Option<Expansion>,
}

impl<'p> Step<'p> {
    pub(super) fn single(function: FuncId, stmt: &'p Stmt, plan: Plan<'p>) -> Step<'p> {
        Step {
            function,
            stmt,
            earlier: Vec::new(),
            stages: vec![Stage { stmt, plan, on_cpu: None }],
            separable: None,
            expansion: None,
        }
    }

    /// `whole` has the checks that allow the `stages`.
    pub(super) fn staged(
        function: FuncId,
        stmt: &'p Stmt,
        stages: Vec<Stage<'p>>,
        whole: Plan<'p>,
    ) -> Step<'p> {
        Step {
            function,
            stmt,
            earlier: Vec::new(),
            stages,
            separable: Some(whole),
            expansion: None,
        }
    }

    /// Whether it has taken the place of a loop, alone or with other code.
    fn stands_for(&self, stmt: &Stmt) -> bool {
        let replaced = self.expansion.as_ref().and_then(|expansion| expansion.replacement.as_ref());
        self.stmt.id == stmt.id || replaced.is_some_and(|(id, _)| *id == stmt.id)
    }

    pub fn loops(&self) -> impl Iterator<Item = &'p Stmt> {
        self.earlier.iter().copied().chain([self.stmt])
    }

    pub(super) fn summary(&self, is_spread: bool) -> String {
        let summary = |Stage { plan, .. }: &Stage| match plan.why_unspread().filter(|_| is_spread) {
            Some(why) => format!("{}; on one device, as {why}", plan.summary()),
            None => plan.summary(),
        };
        let remark = self.expansion.as_ref().and_then(|expansion| expansion.remark);
        let stages = self.stages.iter().map(summary).join(", and then ");
        [&*stages].into_iter().chain(remark).join("; ")
    }
}

/// Whether a loop's header shows that it has too few iterations for several passes to pay.
fn is_short(program: &Program, stmt: &Stmt) -> bool {
    let distance = Counted::of(program, stmt).and_then(|counted| {
        Some((counted.limit?.value.constant()? - counted.start?.constant()?) / counted.step)
    });
    let is_heavy = stmt.as_loop().is_some_and(|code| has_loops(program, &code.body));
    distance.is_some_and(|count| count < FEWEST_ITERATIONS * if is_heavy { 1 } else { 64 })
}

/// Whether a statement has a loop, itself or in a function that it calls.
pub fn has_loops(program: &Program, stmt: &Stmt) -> bool {
    reaches(program, stmt, |inner| inner.as_loop().is_some())
}

/// Whether a statement passes a test, or one in it or in a function that it calls.
pub fn reaches(program: &Program, stmt: &Stmt, test: impl Fn(&Stmt) -> bool) -> bool {
    let (mut waiting, mut seen, mut found) = (vec![stmt], BTreeSet::new(), false);
    while let Some(next) = waiting.pop() {
        next.walk(&mut |inner| found |= test(inner));
        next.walk_exprs(&mut |node| {
            if let ExprKind::Call(function, _) = node.kind
                && seen.insert(function)
            {
                waiting
                    .extend(program[function].definition.iter().map(|definition| &definition.body));
            }
        });
    }
    found
}

pub(super) struct Finder<'p> {
    pub programs: &'p Programs,
    pub program: &'p Program,
    /// With the variables and functions that expansions have needed.
    pub extended: &'p Program,
    pub span: Span,
    calls: Calls<'p>,
    /// The program as the loops of each function see it.
    views: HashMap<FuncId, &'p Program>,
    searched: BTreeSet<FuncId>,
    pub steps: Vec<Step<'p>>,
    /// Why each loop that has been tried is no step.
    refusals: Refusals,
    /// Whether directives say which loops to move. The others move only if no bit changes.
    pub is_directed: bool,
}

pub(super) fn in_entry(program: &Program, id: StmtId) -> (&Program, &Stmt) {
    let found = program.body(program.entry).and_then(|body| body.find(id));
    (program, found.expect("the statement is in that function"))
}

impl Plan<'_> {
    /// Whether threads have to take turns at some elements.
    pub(crate) fn is_contended(&self) -> bool {
        !self.sharing.atomic.is_empty()
    }

    /// Whether threads share nothing that they write, and leave no scalar behind.
    pub(super) fn shares_nothing(&self) -> bool {
        let sharing = &self.sharing;
        !self.is_contended()
            && sharing.conflict_checked.is_empty()
            && sharing.doubt.is_none()
            && sharing.scratch.is_empty()
            && sharing.overlaid.is_empty()
            && sharing.temporaries.is_empty()
            && !self.scalars.keys().any(|&input| self.is_result(input))
    }

    fn is_tiny(&self) -> bool {
        let counts = self.trace.loops.iter().map(|found| found.count.as_ref()?.constant());
        let total = counts.into_iter().try_fold(1i128, |all, count| all.checked_mul(count?));
        total.is_some_and(|total| total < FEWEST_ITERATIONS)
    }
}

impl<'p> Finder<'p> {
    pub fn new(
        programs: &'p Programs,
        program: &'p Program,
        span: Span,
        is_directed: bool,
    ) -> Finder<'p> {
        Finder {
            programs,
            program,
            extended: program,
            span,
            calls: Calls::new(program, span),
            views: HashMap::new(),
            searched: BTreeSet::new(),
            steps: Vec::new(),
            refusals: Vec::new(),
            is_directed,
        }
    }

    pub fn finish(self) -> (Vec<Step<'p>>, BTreeMap<FuncId, Callee>, Refusals) {
        (self.steps, self.calls.into_known(), self.refusals)
    }

    fn view(&self, function: FuncId) -> Program {
        Program { entry: function, viewpoint: Some(self.span), ..self.program.clone() }
    }

    /// A statement of `function` in a program that has that function for its entry.
    pub fn seen(&mut self, function: FuncId, id: StmtId) -> (&'p Program, &'p Stmt) {
        if !self.views.contains_key(&function) {
            self.views.insert(function, self.programs.0.alloc(self.view(function)));
        }
        in_entry(self.views[&function], id)
    }

    /// `new` in a program in which it has taken the place of `old`, a statement of `function`.
    pub fn replaced(&self, function: FuncId, old: &Stmt, new: Stmt) -> (&'p Program, &'p Stmt) {
        let mut view = self.view(function);
        let id = view.replace(function, old.id, new);
        in_entry(self.programs.0.alloc(view), id)
    }

    /// The plan of a loop that is selected alone, if one launcher does all. Else finds its steps.
    pub fn lone_loop(&mut self, stmt: &'p Stmt) -> Option<Plan<'p>> {
        let entry = self.program.entry;
        let is_spread = !distributions(self.program, self.span).is_empty();
        if is_spread || (self.is_directed && !self.is_marked(stmt)) {
            self.search(entry, stmt);
            return None;
        }
        let direct = plan(self.program, stmt).inspect_err(|refusal| {
            self.refusals.push((stmt.span, refusal.clone()));
        });
        if direct.as_ref().is_err_and(|refusal| refusal.code == Code::UnknownOverlap)
            && let Some(plan) = self.in_doubt(stmt)
        {
            return Some(plan);
        }
        let chosen = self.choose(entry, stmt, (self.program, stmt), direct.ok());
        chosen.or_else(|| self.steps.is_empty().then(|| self.in_doubt(stmt))?)
    }

    fn in_doubt(&self, stmt: &'p Stmt) -> Option<Plan<'p>> {
        match self.refusal_of(stmt)?.code {
            Code::Dependence => crate::plan_in_doubt(self.program, stmt),
            Code::UnknownOverlap => crate::plan_warily(self.program, stmt),
            _ => None,
        }
    }

    /// Whether a loop that has been refused as it is written runs in passes, or for special values.
    pub fn moves_in_spite_of(&mut self, stmt: &'p Stmt, refusal: &Refusal) -> bool {
        self.refusals.push((stmt.span, refusal.clone()));
        let has_passes =
            |finder: &Self| finder.steps.iter().any(|step| step.stmt.span == stmt.span);
        (self.in_passes(self.program.entry, stmt) && has_passes(self))
            || self.in_doubt(stmt).is_some()
    }

    pub fn as_written(&mut self, function: FuncId, stmt: &Stmt) -> Option<Plan<'p>> {
        let (view, seen) = self.seen(function, stmt.id);
        let planned = plan(view, seen);
        planned.map_err(|refusal| self.refusals.push((stmt.span, refusal))).ok()
    }

    pub fn search(&mut self, function: FuncId, stmt: &'p Stmt) {
        if stmt.as_loop().is_none() {
            return self.search_inside(function, stmt);
        }
        let known = self.steps.len();
        self.search_loop(function, stmt);
        let is_unasked = |step: &Step| {
            let is_welcome = step.stages.iter().all(|stage| self.needs_no_leave(stmt, &stage.plan));
            step.stmt.id == stmt.id && self.is_directed && !self.is_marked(stmt) && !is_welcome
        };
        if self.steps.get(known).is_some_and(is_unasked) {
            self.steps.truncate(known);
            self.search_inside(function, stmt);
        }
    }

    /// Whether a kernel changes no bit but those of a time loop's sums. If there are marked loops in
    /// it, it has threads for one, or for a whole plane of loops around them.
    fn needs_no_leave(&self, stmt: &Stmt, plan: &Plan) -> bool {
        let recurs = || recurring_loops(self.program, self.span).contains(&stmt.id);
        let mut marked = plan.trace.loops.iter().filter(|inner| self.is_marked(inner.stmt));
        let needs_no_team = |inner: &TracedLoop| {
            let alone =
                (inner.frame == FrameId::ROOT).then(|| crate::plan(plan.trace.program, inner.stmt));
            matches!(alone, Some(Ok(alone)) if alone.depends_on_team().is_none())
        };
        (plan.is_exact() || (plan.only_rounds_sums() && recurs()))
            && (plan.levels.iter().any(|level| self.is_marked(plan.traced(level).stmt))
                || marked.all(|inner| plan.levels.len() > 1 && needs_no_team(inner)))
    }

    /// Whether a directive asks for this loop to run in parallel.
    pub fn is_marked(&self, stmt: &Stmt) -> bool {
        let mut around = self.program.directives_around(stmt.span);
        around.any(|directive| {
            directive.asks_for_kernel()
                && (directive.target == stmt.span || directive.is(Construct::Search))
        })
    }

    fn search_loop(&mut self, function: FuncId, stmt: &'p Stmt) {
        let direct = self.as_written(function, stmt);
        if direct.as_ref().is_some_and(Plan::is_tiny) {
            return;
        }
        let seen = self.seen(function, stmt.id);
        if let Some(plan) = self.choose(function, stmt, seen, direct) {
            self.steps.push(Step::single(function, stmt, plan));
        }
    }

    /// Looks for steps in a loop, and keeps them if they pass a test, which is told where they begin.
    pub fn try_inside(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        are_better: impl FnOnce(&Self, usize) -> bool,
    ) -> bool {
        let (steps, refusals, searched) =
            (self.steps.len(), self.refusals.len(), self.searched.clone());
        self.search_nest(function, stmt);
        let is_kept = are_better(self, steps);
        if !is_kept {
            self.steps.truncate(steps);
            self.refusals.truncate(refusals);
            self.searched = searched;
        }
        is_kept
    }

    /// Goes on with a loop that has no plan as it is written.
    pub fn search_nest(&mut self, function: FuncId, stmt: &'p Stmt) {
        match self.bordered_waves(function, stmt) {
            Some(step) => self.steps.push(step),
            None => self.search_inside(function, stmt),
        }
        if !self.has_steps(stmt) {
            self.expand(function, stmt);
        }
    }

    fn has_steps(&self, stmt: &Stmt) -> bool {
        reaches(self.program, stmt, |inner| self.steps.iter().any(|step| step.stands_for(inner)))
    }

    /// Adds the steps of a scan or a search, unless the loops in it are better. Says whether there are any now.
    pub fn in_passes(&mut self, function: FuncId, stmt: &'p Stmt) -> bool {
        let (known, code) = (self.steps.len(), self.refusal_of(stmt).map(|refusal| refusal.code));
        let is_wanted = !self.is_directed || self.is_marked(stmt);
        let found =
            match code.filter(|_| is_wanted && distributions(self.program, self.span).is_empty()) {
                Some(Code::CarriedValue) => {
                    self.with_settled_values(function, stmt).or_else(|| self.scan(function, stmt))
                }
                Some(Code::Dependence) => self.scan(function, stmt),
                Some(Code::HostFunction) => self
                    .with_settled_values(function, stmt)
                    .or_else(|| self.first_hit(function, stmt)),
                Some(Code::EarlyExit | Code::UnknownTripCount) => self.first_hit(function, stmt),
                _ => None,
            };
        if found.is_none() {
            return false;
        }
        let steps = self.steps.split_off(known);
        let plan = &steps[steps.len() - 1].stages[0].plan;
        let is_short = stmt.span != self.span && is_short(self.program, stmt);
        let is_narrow = Sizes::of(&plan.trace).is_narrow(plan) && !self.is_marked(stmt);
        let is_beaten =
            |finder: &mut Self| finder.try_inside(function, stmt, |it, _| it.has_steps(stmt));
        if !(is_short || (is_narrow && is_beaten(self))) {
            self.steps.extend(steps);
        }
        self.steps.len() > known
    }

    fn refusal_of(&self, stmt: &Stmt) -> Option<&Refusal> {
        self.refusals.iter().rfind(|(span, _)| *span == stmt.span).map(|(_, refusal)| refusal)
    }

    /// Waves for a nest that sets a row's border before its inner loop, as an edit distance does.
    fn bordered_waves(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<Step<'p>> {
        let Sunk { nest, inner } = sink(self.program, stmt)?;
        let (view, inner) = self.seen(function, inner);
        (!is_parallel(view, inner)).then_some(())?;
        let (view, nest) = self.replaced(function, stmt, nest);
        // The launcher checks that rows of one length are not empty, and so have a first iteration.
        let plan = plan_waves(view, nest).filter(|plan| !plan.levels[1].is_ragged)?;
        Some(Step::single(function, stmt, plan))
    }

    fn search_inside(&mut self, function: FuncId, stmt: &'p Stmt) {
        if let Some(branch) = settled_branch(stmt) {
            return branch.into_iter().for_each(|branch| self.search(function, branch));
        }
        let mut called = Vec::new();
        for expr in stmt.expressions() {
            expr.walk(&mut |node| {
                called.extend(if let ExprKind::Call(callee, _) = node.kind {
                    Some(callee)
                } else {
                    None
                })
            });
        }
        for callee in called {
            if self.calls.reach(callee) == Ok(Callee::Copied) && self.searched.insert(callee) {
                self.program.body(callee).into_iter().for_each(|body| self.search(callee, body));
            }
        }
        stmt.children().into_iter().for_each(|child| self.search(function, child));
    }
}
