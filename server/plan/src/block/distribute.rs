//! Whether a nest may become one nest for each array that it writes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::syntax::{changed_in, statements};
use kernlift_analysis::{FrameId, InputId, ObjectId, Scalar, Verdict, carried, survey};
use kernlift_ir::{ExprId, FuncId, Stmt};
use kernlift_transform::{assignments, distribute};

use super::steps::{Finder, Stage, Step};
use crate::Plan;

fn ids(stmt: &Stmt) -> BTreeSet<ExprId> {
    let mut found = BTreeSet::new();
    stmt.walk_exprs(&mut |node| found.extend([node.id]));
    found
}

impl Plan<'_> {
    /// The expressions of the assignments to each array, in the order in which the arrays are first
    /// written. `None` unless each assignment writes one array, and nothing else.
    fn groups(&self, assignments: &[&Stmt]) -> Option<Vec<BTreeSet<ExprId>>> {
        let (trace, mut order) = (&self.trace, Vec::new());
        let mut groups: BTreeMap<ObjectId, BTreeSet<ExprId>> = BTreeMap::new();
        for exprs in assignments.iter().map(|stmt| ids(stmt)) {
            let writes = trace
                .accesses
                .iter()
                .filter(|found| found.writes && exprs.contains(&found.expr.id));
            let object = writes.map(|found| found.location.object).all_equal_value().ok()?;
            trace[object].scalar().is_none().then_some(())?;
            order.push(object);
            groups.entry(object).or_default().extend(exprs);
        }
        order.into_iter().unique().map(|object| groups.remove(&object)).collect()
    }

    /// Whether the groups can run one after the other. Adds the checks that this takes.
    fn is_separable(&mut self, groups: &[BTreeSet<ExprId>]) -> bool {
        let (trace, outer) = (&mut self.trace, self.levels[0].traced);
        let Some(code) = trace.selected.as_loop() else { return false };
        let parts = statements(&code.body).into_iter().map(ids).collect_vec();
        let shared = (0..trace.accesses.len()).filter(|&at| {
            let object = trace.accesses[at].location.object;
            trace[object].scalar().is_none() && trace.is_written(object)
        });
        let placed = shared.map(|at| {
            let access =
                Some(&trace.accesses[at]).filter(|access| access.frame == FrameId::ROOT)?;
            let find = |sets: &[BTreeSet<ExprId>]| {
                sets.iter().position(|set| set.contains(&access.expr.id))
            };
            Some((at, find(groups)?, find(&parts)?))
        });
        let Some(placed) = placed.collect::<Option<Vec<_>>>() else { return false };
        placed.iter().cartesian_product(&placed).all(|(&(first, a, above), &(second, b, below))| {
            let (access, other) = (&trace.accesses[first], &trace.accesses[second]);
            if a >= b
                || !(access.writes || other.writes)
                || !access.location.may_meet(&other.location)
            {
                return true;
            }
            let purpose = format!("{} can be finished first", trace[access.location.object].name);
            let verdict = if above < below {
                carried(trace, outer, second, first)
            } else {
                Verdict::Possible
            };
            if let Verdict::Unless(check) = &verdict {
                trace.require(check, &purpose);
            }
            matches!(verdict, Verdict::Never | Verdict::Unless(_))
        })
    }
}

impl<'p> Finder<'p> {
    /// The loop as several stages, if each of them is parallel, as written or inside out.
    pub fn distributed(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<Step<'p>> {
        let all = assignments(self.program, stmt).filter(|all| all.len() > 1)?;
        let (view, seen) = self.seen(function, stmt.id);
        let (mut whole, surroundings) = Plan::new(survey(view, seen).ok()?);
        let groups = whole.groups(&all).filter(|groups| groups.len() > 1)?;
        let counters = changed_in(stmt);
        let is_counter = |(&input, scalar): (&InputId, &Scalar)| {
            let path = &whole.trace[input].path;
            path.steps.is_empty() && counters.contains(&path.root) && !scalar.is_live
        };
        if !(whole.scalars.iter().all(is_counter) && whole.is_separable(&groups)) {
            return None;
        }
        // The stages before one that is taken back could not be.
        let whole = whole.placed(&surroundings).ok().filter(|whole| !whole.trace.has_flag())?;
        let has_formulas =
            |object| !whole.buffers[object].is_dynamic && whole.trace[*object].table().is_none();
        whole.buffers.keys().all(has_formulas).then_some(())?;
        let stages = groups.iter().map(|group| {
            let kept = all.iter().filter(|assignment| ids(assignment).is_subset(group));
            let part = distribute(stmt, &kept.map(|assignment| assignment.id).collect())?;
            let plan = (self.independent(function, stmt, part.clone()))
                .or_else(|| self.turned_inside_out(function, stmt, &part))?;
            Some(Stage { stmt: self.replaced(function, stmt, part).1, plan, on_cpu: None })
        });
        Some(Step::staged(function, stmt, stages.collect::<Option<_>>()?, whole))
    }
}
