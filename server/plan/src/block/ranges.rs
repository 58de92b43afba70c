//! How a step finds ranges that depend on data, without having results come back each time.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::ObjectId;
use kernlift_ir::{ExprKind, Stmt, StmtKind};

use super::origins::{Holder, Origins};
use super::{Block, Step, reaches};
use crate::Plan;
use crate::spread::distributions;

impl Block<'_> {
    /// The steps that a loop of the host's runs as often as `step`.
    fn repeated_with(&self, step: &Step) -> Vec<&Step<'_>> {
        let runs = |stmt: &Stmt| reaches(self.program, stmt, |inner| inner.id == step.stmt.id);
        let (mut found, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut waiting = self.statements.iter().map(|&stmt| (stmt, false)).collect_vec();
        while let Some((stmt, is_repeated)) = waiting.pop() {
            if let Some(at) = self.step_at(stmt) {
                found.extend(is_repeated.then_some(at));
                continue;
            }
            let is_branch = matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Switch { .. });
            if (is_branch || !is_repeated) && !runs(stmt) {
                continue;
            }
            let (is_repeated, mut inner) =
                (is_repeated || stmt.as_loop().is_some(), stmt.children());
            for expr in stmt.expressions() {
                expr.walk(&mut |node| match node.kind {
                    ExprKind::Call(callee, _) if seen.insert((callee, is_repeated)) => {
                        inner.extend(self.program.body(callee))
                    }
                    _ => {}
                });
            }
            waiting.extend(inner.into_iter().map(|child| (child, is_repeated)));
        }
        found.into_iter().map(|at| &self.steps[at]).collect()
    }

    /// Whether each inspection of a plan is likely to need results that a kernel has just written.
    fn would_wait(&self, origins: &Origins, step: &Step, plan: &Plan) -> bool {
        let others = self.repeated_with(step);
        let holders = |test: fn(&Plan, ObjectId) -> bool| -> BTreeSet<Holder> {
            let plans = others.iter().flat_map(|other| &other.stages).map(|stage| &stage.plan);
            let all = plans.flat_map(|plan| {
                let objects = plan.buffers.keys().filter(move |&&object| test(plan, object));
                objects.flat_map(|&object| origins.behind(&plan.trace, object))
            });
            all.collect()
        };
        let written = holders(|plan, object| plan.trace.is_written(object));
        let used_in_full = holders(|plan, object| !plan.buffers[&object].is_dynamic);
        let is_among = |object, holders| !origins.behind(&plan.trace, object).is_disjoint(holders);
        let is_known = !plan.possible.is_empty()
            && plan.possible.keys().all(|&object| is_among(object, &used_in_full));
        !is_known && plan.read_by_inspection().into_iter().any(|object| is_among(object, &written))
    }

    pub(super) fn settle_ranges(&mut self, origins: &Origins) {
        for stage in self.steps.iter_mut().flat_map(|step| &mut step.stages) {
            stage.plan.find_possible();
            stage.on_cpu.iter_mut().for_each(Plan::find_possible);
        }
        // A checked kernel runs on one device.
        if !distributions(self.program, self.span).is_empty() {
            return;
        }
        for at in 0..self.steps.len() {
            let step = &self.steps[at];
            let [only] = &step.stages[..] else { continue };
            let plan = &only.plan;
            let may_check = plan.inspects_ranges() && plan.skew.is_none() && !plan.has_rows();
            if may_check
                && self.would_wait(origins, step, plan)
                && let Some(mut checked) = plan.with_checks()
            {
                checked.find_possible();
                let only = &mut self.steps[at].stages[0];
                // A CPU device has its results at hand, for an inspection that is quick.
                let inspected = std::mem::replace(&mut only.plan, checked);
                if !inspected.inspects_warily() {
                    only.on_cpu.get_or_insert(inspected);
                }
            }
        }
    }
}
