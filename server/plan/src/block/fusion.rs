//! Whether neighbouring steps may share a kernel, and gain by it.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{InputId, ObjectId, ObjectKind, Path, Role};
use kernlift_ir::{Program, Stmt, StmtKind};
use kernlift_transform::{Header, fuse, may_follow};

use super::origins::{Holder, Origins};
use super::steps::in_entry;
use super::{Block, Stage, Step};
use crate::cost::is_worth_fusing;
use crate::spread::distributions;
use crate::{Grounds, Plan, plan};

/// Each further loop has all of them analysed again.
const MOST_LOOPS: usize = 8;

impl Plan<'_> {
    /// Whether formulas give all that it touches, and its threads share nothing but reductions.
    fn is_simple(&self) -> bool {
        let sharing = &self.sharing;
        self.skew.is_none()
            && self.inspection.is_none()
            && self.in_place.is_empty()
            && self.private_arrays.is_empty()
            && !self.may_stray()
            && !self.is_contended()
            && sharing.conflict_checked.is_empty()
            && sharing.scratch.is_empty()
            && sharing.overlaid.is_empty()
            && sharing.temporaries.is_empty()
            && self.grounds() != Grounds::Asserted
    }

    fn path(&self, input: InputId) -> &Path {
        &self.trace[input].path
    }

    /// Whether each run of the loop, or each iteration, sets a scalar before it reads it.
    fn starts_afresh(&self, path: &Path) -> bool {
        let header = Header::of(self.trace.program, self.trace.selected);
        let is_counter = header.is_some_and(|header| header.counter == path.root);
        self.scalars.iter().any(|(&input, scalar)| {
            self.path(input) == path && (is_counter || matches!(scalar.role, Role::Private { .. }))
        })
    }

    /// The scalars that it writes and that `other` uses, in part or whole.
    fn written_for(&self, other: &Plan) -> impl Iterator<Item = InputId> {
        let meets = |a: &Path, b: &Path| {
            a.root == b.root && a.steps.iter().zip(&b.steps).all(|(a, b)| a == b)
        };
        self.scalars.keys().copied().filter(move |&input| {
            other.trace.inputs.iter().any(|used| meets(&used.path, self.path(input)))
        })
    }

    /// Whether no scalar carries a value between this loop and a `later` one.
    fn is_apart_from(&self, later: &Plan) -> bool {
        let is_reused = |path: &Path| {
            !path.is_indirect() && self.starts_afresh(path) && later.starts_afresh(path)
        };
        self.written_for(later).all(|at| is_reused(self.path(at)) && !self.scalars[&at].is_live)
            && later.written_for(self).all(|at| is_reused(later.path(at)))
    }

    /// The pointer or the array from outside behind each of its arrays.
    fn arrays(&self) -> impl Iterator<Item = (ObjectId, &Path)> + Clone {
        let objects = self.buffers.keys().copied();
        objects.filter_map(|object| Some((object, self.path(self.trace[object].input()?))))
    }
}

impl<'p> Step<'p> {
    /// Its plan, if that is all there is to it.
    fn simple_plan(&self, program: &Program) -> Option<&Plan<'p>> {
        let [Stage { plan, on_cpu: None, .. }] = &self.stages[..] else { return None };
        let is_always_wanted =
            program.directives_on(self.stmt).all(|directive| directive.conditions.is_empty());
        (self.expansion.is_none() && is_always_wanted && plan.is_simple()).then_some(plan)
    }
}

impl<'p> Block<'p> {
    /// Whether two arrays that only the fused launcher compares may well be the same, so that it would decline.
    fn may_overlap(&self, origins: &Origins, parts: [&Plan; 2], fused: &Plan) -> bool {
        let trace = &fused.trace;
        let written = self.plans().flat_map(|plan| {
            let objects = plan.buffers.keys().filter(|&&object| plan.trace.is_written(object));
            objects.flat_map(|&object| origins.behind(&plan.trace, object))
        });
        let written: BTreeSet<Holder> = written.collect();
        let definition = self.program[self.program.entry].definition.iter();
        let given = definition.flat_map(|found| &found.parameters);
        let given: BTreeSet<Holder> = given
            .filter(|&&var| self.program[var].ty.pointee().is_some())
            .map(|&var| Holder::Variable(var))
            .collect();
        let has = |part: &Plan, path: &Path| part.arrays().any(|(_, known)| known == path);
        fused.arrays().tuple_combinations().any(|((a, a_path), (b, b_path))| {
            let is_new = !parts.iter().any(|part| has(part, a_path) && has(part, b_path));
            let is_declared =
                |object: ObjectId| matches!(trace[object].kind, ObjectKind::Declared(_));
            let behind = [a, b].map(|object| origins.behind(trace, object));
            // A caller may have its input overwritten with the result.
            let is_given = |all: &BTreeSet<Holder>| {
                !all.is_disjoint(&given) || all.iter().any(|it| matches!(it, Holder::Member(..)))
            };
            let is_in_and_out =
                behind.iter().all(is_given) && behind.iter().any(|all| all.is_disjoint(&written));
            is_new
                && (trace.is_written(a) || trace.is_written(b))
                && !(is_declared(a) && is_declared(b))
                && (is_in_and_out || !behind[0].is_disjoint(&behind[1]))
        })
    }

    /// The plan of one kernel for two steps, in the place of the second.
    fn fused(&self, origins: &Origins, first: &Step<'p>, second: &Step<'p>) -> Option<Plan<'p>> {
        let (program, function) = (self.program, first.function);
        let parts = [first.simple_plan(program)?, second.simple_plan(program)?];
        let axes = |plan: &Plan| plan.levels.iter().map(|level| level.axis).collect_vec();
        (axes(parts[0]) == axes(parts[1]) && parts[0].is_apart_from(parts[1])).then_some(())?;
        let depth = parts[0].levels.len();
        let mut loops = first.loops().chain([second.stmt]).cloned();
        let start = loops.next()?;
        let nest = loops.try_fold(start, |nest, next| fuse(program, &nest, &next, depth))?;

        let mut view = Program { entry: function, viewpoint: Some(self.span), ..program.clone() };
        for moved in first.loops() {
            view.replace(function, moved.id, Stmt::new(StmtKind::Empty, moved.span));
        }
        let id = view.replace(function, second.stmt.id, nest);
        let (view, nest) = in_entry(self.programs.keep(view), id);
        let mut fused = plan(view, nest).ok()?;
        fused.inline_helpers(self.programs);
        let checks = |plans: &[&Plan]| {
            plans.iter().flat_map(|plan| plan.conditions()).map(|it| it.purpose.clone()).counts()
        };
        let known = checks(&parts);
        let is_as_sure = checks(&[&fused]).iter().all(|(why, count)| known.get(why) >= Some(count))
            && !self.may_overlap(origins, parts, &fused)
            && (self.needs_results(parts[0]) || !self.needs_results(&fused));
        // The clauses that make a scalar private are not on the new loop.
        let results = |plan: &Plan| {
            let inputs = plan.scalars.keys().filter(|&&input| plan.is_result(input));
            inputs.map(|&input| plan.path(input).clone()).collect::<BTreeSet<_>>()
        };
        let is_wanted = fused.is_simple()
            && results(&fused).is_subset(&(&results(parts[0]) | &results(parts[1])))
            && axes(&fused) == axes(parts[0])
            && is_as_sure
            && is_worth_fusing(parts, &fused);
        is_wanted.then_some(fused)
    }

    /// Fuses the steps among statements that follow each other.
    fn fuse_among(&mut self, origins: &Origins, row: &[&'p Stmt]) {
        let mut last: Option<usize> = None;
        for &stmt in row {
            let Some(at) = self.step_at(stmt) else {
                let mut earlier = last.into_iter().flat_map(|at| self.steps[at].loops());
                if !earlier.all(|nest| may_follow(self.program, nest, stmt)) {
                    last = None;
                }
                continue;
            };
            let first = last.filter(|&first| self.steps[first].loops().count() < MOST_LOOPS);
            let fused = first.and_then(|first| {
                Some((first, self.fused(origins, &self.steps[first], &self.steps[at])?))
            });
            if let Some((first, plan)) = fused {
                let earlier = self.steps[first].loops().collect();
                self.steps[at] =
                    Step { earlier, ..Step::single(self.steps[at].function, stmt, plan) };
                self.steps.remove(first);
            }
            last = self.step_at(stmt);
        }
    }

    pub(crate) fn fuse_steps(&mut self) {
        // Each kernel follows the distribution of its own arrays.
        if !distributions(self.program, self.span).is_empty() {
            return;
        }
        let (origins, mut rows) = (Origins::of(self), vec![self.statements.clone()]);
        let mut waiting = self.code().map(|(_, stmt)| stmt).collect_vec();
        while let Some(stmt) = waiting.pop() {
            if let StmtKind::Block(body) = &stmt.kind {
                rows.push(body.iter().collect());
            }
            waiting.extend(stmt.children().into_iter().filter(|_| self.step_at(stmt).is_none()));
        }
        rows.iter().for_each(|row| self.fuse_among(&origins, row));
    }
}
