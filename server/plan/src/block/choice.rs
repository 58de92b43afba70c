//! Which way to run a nest: as it is written, rewritten, in waves, or with steps inside it.

use kernlift_analysis::{Role, survey};
use kernlift_ir::{FuncId, Program, Stmt};

use super::steps::{Finder, Step};
use crate::Plan;
use crate::cost::Sizes;
use crate::spread::distributions;
use crate::waves::waves;

impl Plan<'_> {
    /// Whether all that the loop does lies on its rare paths.
    fn only_reports(&self) -> bool {
        let is_counter = |input| self.scalars[input].role == Role::Induction;
        self.trace.has_flag()
            && self.buffers.keys().all(|&object| !self.trace.is_written(object))
            && self.scalars.keys().all(|input| is_counter(input) || !self.is_result(*input))
    }
}

impl<'p> Finder<'p> {
    /// Gives the plan of a loop that one launcher runs as it stands, or else adds its steps. `direct`
    /// is its plan without waves, which was made from `seen`.
    pub fn choose(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        (view, seen): (&'p Program, &'p Stmt),
        mut direct: Option<Plan<'p>>,
    ) -> Option<Plan<'p>> {
        // A hit that is reported is no rare path, if the loop is there for nothing else.
        let is_wanted = !self.is_directed || self.is_marked(stmt);
        if is_wanted
            && direct.as_ref().is_some_and(Plan::only_reports)
            && self.first_hit(function, stmt).is_some()
        {
            return None;
        }
        let futile = direct.take_if(Plan::is_futile);
        if let Some(mut step) = self.rewritten(function, stmt, direct.as_ref()) {
            let follows = step.stages.iter().all(|stage| self.follows_data(&stage.plan));
            let has_follower = |finder: &Self, first: usize| {
                let mut inner = finder.steps[first..].iter().flat_map(|step| &step.stages);
                inner.any(|stage| finder.follows_data(&stage.plan))
            };
            if !follows && direct.is_none() && self.try_inside(function, stmt, has_follower) {
                return None;
            }
            if let [only] = &mut step.stages[..] {
                if self.is_quicker_inside(function, stmt, &only.plan) {
                    return None;
                }
                let suits_cpu = |plan: &Plan| {
                    !plan.is_contended()
                        && !Sizes::of(&plan.trace).is_narrow(plan)
                        && !only.plan.shares_columns()
                };
                only.on_cpu =
                    direct.filter(suits_cpu).and_then(|_| self.as_written(function, stmt));
            }
            self.steps.push(step);
            return None;
        }
        match (direct, futile) {
            (Some(plan), _) => (!self.is_quicker_inside(function, stmt, &plan)).then_some(plan),
            (None, futile) => waves(view, seen).or_else(|| match futile {
                Some(plan) => {
                    // A callee's steps may have been found at an earlier call.
                    let is_inside = |step: &Step| {
                        plan.trace.loops.iter().any(|inner| inner.stmt.id == step.stmt.id)
                    };
                    let has_steps = |finder: &Self, first| {
                        finder.steps.len() > first || finder.steps.iter().any(is_inside)
                    };
                    (!self.try_inside(function, stmt, has_steps)).then_some(plan)
                }
                None => {
                    if !self.in_passes(function, stmt) {
                        self.search_nest(function, stmt);
                    }
                    None
                }
            }),
        }
    }

    /// A better step than `direct`, the plan of the loop as it is written, if there is one.
    fn rewritten(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        direct: Option<&Plan<'p>>,
    ) -> Option<Step<'p>> {
        let single = |plan| Step::single(function, stmt, plan);
        if let Some(step) = self.split_at_pivot(function, stmt, direct) {
            return Some(step);
        }
        if let Some(direct) = direct.filter(|plan| !plan.is_contended()) {
            // A loop that is selected alone stays one kernel.
            let may_split =
                stmt.span != self.span && distributions(self.program, self.span).is_empty();
            let wider = self.widened(function, stmt, direct).map(single);
            return wider.or_else(|| may_split.then(|| self.split_up(function, stmt, direct))?);
        }
        match self.turned_inside_out(function, stmt, stmt) {
            Some(plan) => Some(single(self.widened(function, stmt, &plan).unwrap_or(plan))),
            None => self.distributed(function, stmt),
        }
    }

    /// Whether a kernel can be cut in the way that the block's arrays are distributed, if any are.
    fn follows_data(&self, plan: &Plan) -> bool {
        let clauses = distributions(self.program, self.span);
        clauses.is_empty() || (plan.why_unspread().is_none() && !plan.owners(&clauses).is_empty())
    }

    /// Adds the steps inside a loop, if its own plan has few threads or a check for conflicts, and they take less time.
    fn is_quicker_inside(&mut self, function: FuncId, stmt: &'p Stmt, plan: &Plan) -> bool {
        let is_asked_for = (self.is_directed && self.is_marked(stmt))
            || !distributions(self.program, self.span).is_empty();
        let has_choice = !is_asked_for && plan.trace.loops.len() > plan.levels.len();
        let is_doubtful = |sizes: &Sizes| {
            sizes.is_narrow(plan)
                || sizes.is_crowded(plan)
                || !plan.sharing.conflict_checked.is_empty()
        };
        let Some(sizes) = has_choice.then(|| Sizes::of(&plan.trace)).filter(is_doubtful) else {
            return false;
        };
        let (view, seen) = self.seen(function, stmt.id);
        let Ok(written) = survey(view, seen).map(|found| found.trace) else { return false };
        let time = if sizes.is_crowded(plan) { f64::INFINITY } else { sizes.time(plan) };
        let sizes = Sizes::of(&written);
        self.try_inside(function, stmt, |finder, _| {
            let has_step =
                |step: &Step| written.loops.iter().any(|inner| inner.stmt.id == step.stmt.id);
            finder.steps.iter().any(has_step) && sizes.time_around(&written, &finder.steps) < time
        })
    }
}
