//! For a CPU: a strip of neighbouring iterations goes through inner loops together, which turns a walk
//! down columns into one along rows.

use kernlift_analysis::syntax::statements;
use kernlift_analysis::{Access, AtomKind, Location, Poly};
use kernlift_ir::Stmt;

use super::body::{Body, Slots};
use super::stages::push;
use super::{Replaced, Stage, Staged, Step};
use crate::Plan;

/// Fewer iterations than this do not fill a vector.
const FEWEST_LANES: i128 = 16;

impl Plan<'_> {
    /// For each access by which a long inner loop walks down columns, whether all levels move it.
    fn column_walks(&self) -> Vec<bool> {
        let levels = Vec::from_iter(self.levels.iter().map(|level| self.traced(level).iteration));
        let long = self.trace.loops.iter().filter(|inner| {
            let count = inner.count.as_ref().and_then(Poly::constant);
            !levels.contains(&inner.iteration) && count.is_none_or(|count| count >= FEWEST_LANES)
        });
        let walks = long.flat_map(|inner| {
            self.trace.accesses[inner.accesses.clone()].iter().filter_map(|access| {
                let Location { rows, offset, .. } = &access.location;
                let atoms = rows.iter().chain([offset]).flat_map(Poly::atoms);
                let used = self.trace.atoms.closure(atoms, |_| true);
                let step = offset.split(inner.iteration).and_then(|(step, _)| step.constant());
                let is_along_row = step.is_some_and(|step| (1..=4).contains(&step.abs()));
                (!is_along_row && used.contains(&inner.iteration))
                    .then(|| levels.iter().all(|level| used.contains(level)))
            })
        });
        walks.collect()
    }

    /// Whether each iteration walks down a column of its own. Only a wide strip reads those along rows.
    fn has_own_columns(&self) -> bool {
        self.column_walks().contains(&true)
    }

    /// Whether iterations walk down the same columns, as in a matrix product, so that those can be packed.
    pub(crate) fn shares_columns(&self) -> bool {
        let walks = self.column_walks();
        !walks.is_empty() && !walks.contains(&true)
    }
}

impl<'p> Body<'_, 'p> {
    fn lane_level(&self) -> usize {
        self.plan.levels.iter().position(|level| level.axis == 0).unwrap_or_default()
    }

    pub(super) fn lanes(&self, replaced: &[Replaced<'p>]) -> Option<Staged<'p>> {
        let depth = self.lane_level();
        let fixed = self.head(depth);
        let is_few =
            self.plan.levels[depth].threads.constant().is_some_and(|count| count < FEWEST_LANES);
        if is_few
            || !self.plan.has_own_columns()
            || self.heads[depth..].iter().any(|head| !head.is_disjoint(&fixed))
        {
            return None;
        }
        let mut stages = Vec::new();
        for step in self.steps(replaced) {
            self.add_stage(&mut stages, step, &fixed, replaced);
        }
        self.staged(stages, depth, false)
    }

    fn add_stage(
        &self,
        stages: &mut Vec<Stage<'p>>,
        step: Step<'p>,
        fixed: &Slots,
        replaced: &[Replaced],
    ) {
        match step.statement().and_then(|stmt| self.in_lockstep(stmt, fixed, replaced)) {
            Some(stage) => stages.push(stage),
            None => push(stages, step),
        }
    }

    fn in_lockstep(
        &self,
        stmt: &'p Stmt,
        fixed: &Slots,
        replaced: &[Replaced],
    ) -> Option<Stage<'p>> {
        let (traced, counter) = self.lockstep(stmt, fixed)?;
        let (inner, code) = (&self.trace.loops[traced], stmt.as_loop()?);
        // With a ragged level, the loop runs even where no lane has an iteration.
        let is_ragged = self.plan.levels[self.lane_level()..].iter().any(|level| level.is_ragged);
        let mut header =
            stmt.expressions().into_iter().chain(code.init.iter().flat_map(Stmt::expressions));
        if is_ragged && !header.all(|expr| self.is_harmless(expr)) {
            return None;
        }
        let (mut body, with_counter) = (Vec::new(), fixed | &Slots::from([counter]));
        for child in statements(&code.body) {
            self.add_stage(&mut body, Step::Run(child), &with_counter, replaced);
        }
        let mut reads = Vec::new();
        if body.iter().all(|stage| matches!(stage, Stage::Apart(_))) {
            let has_loop = self.trace.has_inner_loop(inner.id);
            let is_replaced = |access: &Access| {
                replaced
                    .iter()
                    .flat_map(|replaced| &replaced.uses)
                    .any(|&occurrence| occurrence.id == access.expr.id)
            };
            let accesses = &self.trace.accesses[inner.accesses.clone()];
            if has_loop
                || !accesses.iter().all(|access| is_replaced(access) || self.is_near(access))
            {
                return None;
            }
            // A compiler moves the others out of the loop over the lanes by itself.
            if !is_ragged {
                let context = self.within(Some(inner));
                let is_wanted = |access: &Access| {
                    !is_replaced(access) && !self.surely_happens(access, &context)
                };
                reads = self.shared_reads((traced, counter), fixed, is_wanted);
            }
        }
        (!Self::skips_stages(&body)).then_some(Stage::Lockstep { traced, counter, reads, body })
    }

    /// Whether neighbouring lanes touch the same element, or ones close together.
    fn is_near(&self, access: &Access) -> bool {
        let (atoms, location) = (&self.trace.atoms, &access.location);
        let lane = self.plan.traced(&self.plan.levels[self.lane_level()]).iteration;
        let is_common = |poly: &Poly| {
            let used = atoms.closure(poly.atoms(), |_| true);
            used.into_iter().all(|atom| atom != lane && atoms[atom].kind != AtomKind::Unknown)
        };
        location.rows.iter().all(is_common)
            && location.offset.split(lane).is_some_and(|(step, rest)| {
                step.constant().is_some_and(|step| step.abs() <= 4) && is_common(&rest)
            })
    }
}
