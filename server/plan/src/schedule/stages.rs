//! An iteration cut at its inner loops, so that several iterations can go through those together.

use std::collections::BTreeMap;

use kernlift_analysis::syntax::{continues, early_exit};
use kernlift_analysis::{Slot, is_covered};
use kernlift_ir::{ExprKind, LoopKind, Stmt, StmtKind, Type};

use super::body::{Body, Slots, start_of};
use super::{SharedRead, Step};
use crate::Space;

/// On a CPU, a thread's stack holds these variables for each of up to 1,024 lanes.
const MOST_CARRIED_BYTES: u64 = 512;

/// Loops are given by their index in the trace.
pub enum Stage<'p> {
    /// What each iteration does on its own.
    Apart(Vec<Step<'p>>),
    /// A loop whose counter is the same in all of them.
    Lockstep { traced: usize, counter: Slot, reads: Vec<SharedRead<'p>>, body: Vec<Stage<'p>> },
}

pub struct Staged<'p> {
    pub stages: Vec<Stage<'p>>,
    /// The variables that live from one stage to another.
    pub carried: Slots,
    /// How many levels lie outside the stages. Each stage sets the variables of the others anew.
    pub depth: usize,
    /// The variables that are declared outside the stages, once for all iterations.
    pub common: Slots,
}

/// Adds a step to the last stage, or to a new one after a loop.
pub(super) fn push<'p>(stages: &mut Vec<Stage<'p>>, step: Step<'p>) {
    match stages.last_mut() {
        Some(Stage::Apart(steps)) => steps.push(step),
        _ => stages.push(Stage::Apart(vec![step])),
    }
}

impl<'p> Body<'_, 'p> {
    pub(super) fn may_be_staged(&self) -> bool {
        !self.plan.has_partials()
            && self.changed(self.stmt).is_disjoint(&self.head(self.heads.len()))
    }

    /// Whether a value is made of numbers alone.
    pub(super) fn is_plain_data(&self, ty: &Type) -> bool {
        ty.is_arithmetic()
            || ty.record().is_some_and(|record| {
                let found = &self.trace.program[record];
                found.layout.is_ok()
                    && found.fields.iter().all(|field| self.is_plain_data(field.ty.element()))
            })
    }

    /// The counter of `for (k = start; test; step)`, if these three depend only on it and on `fixed`.
    fn counter(&self, stmt: &Stmt, fixed: &Slots) -> Option<Slot> {
        let code = stmt.as_loop().filter(|code| code.kind == LoopKind::For)?;
        let (init, test, step) =
            (code.init.as_ref()?, code.condition.as_ref()?, code.step.as_ref()?);
        let counter = self.slot(step.target()?)?;
        let start = start_of(init)?;
        let only_counter = Slots::from([counter]);
        let with_counter = fixed | &only_counter;
        let is_uniform = self.depends_only_on(start, fixed)
            && step
                .operands()
                .into_iter()
                .chain([test])
                .all(|part| self.depends_only_on(part, &with_counter));
        (is_uniform
            && self.trace.slot_type(counter).int().is_some()
            && self.changed(init) == only_counter
            && !self.changed(&code.body).contains(&counter)
            && early_exit(&code.body).is_none())
        .then_some(counter)
    }

    /// Whether a variable is only named within loops that start by setting it.
    fn is_confined(&self, counter: Slot, stmt: &Stmt) -> bool {
        let sets_it = |init: &Stmt| match &init.kind {
            StmtKind::Declare(_) => self.changed(init).contains(&counter),
            StmtKind::Expr(expr) => matches!(&expr.kind, ExprKind::Assign(target, value)
                if self.slot(target) == Some(counter) && !self.named_by(value).contains(&counter)),
            _ => false,
        };
        stmt.as_loop().and_then(|code| code.init.as_ref()).is_some_and(sets_it)
            || (stmt.expressions().into_iter().all(|expr| !self.named_by(expr).contains(&counter))
                && !matches!(stmt.kind, StmtKind::Declare(_) if self.changed(stmt).contains(&counter))
                && stmt.children().into_iter().all(|child| self.is_confined(counter, child)))
    }

    /// A loop and its counter, if it runs alike in all iterations that agree on `fixed`.
    pub(super) fn lockstep(&self, stmt: &Stmt, fixed: &Slots) -> Option<(usize, Slot)> {
        let counter =
            self.counter(stmt, fixed).filter(|&slot| self.is_confined(slot, self.stmt))?;
        Some((self.traced(stmt)?, counter))
    }

    /// Whether a `continue` would leave out a later stage.
    pub(super) fn skips_stages(stages: &[Stage]) -> bool {
        stages.iter().rev().skip(1).any(|stage| match stage {
            Stage::Apart(steps) => {
                steps.iter().any(|step| matches!(step, Step::Run(stmt) if continues(stmt)))
            }
            _ => false,
        })
    }

    /// Finds the variables that outlive a stage. `None` if there is no loop, or if one cannot be carried.
    pub(super) fn staged(
        &self,
        stages: Vec<Stage<'p>>,
        depth: usize,
        may_carry_arrays: bool,
    ) -> Option<Staged<'p>> {
        let (mut named, mut common) = (BTreeMap::new(), self.head(depth));
        self.count_stages(&stages, None, &mut named, &mut common);
        let head = self.head(self.heads.len());
        let carried: Slots = named
            .into_iter()
            .filter(|(slot, count)| *count > 1 && !head.contains(slot) && !common.contains(slot))
            .map(|(slot, _)| slot)
            .collect();
        let can_be_carried = |&slot: &Slot| {
            let ty = self.trace.slot_type(slot);
            let is_array =
                self.trace.pointers.get(&slot).is_some_and(|points_to| !points_to.is_empty())
                    && self.plan.slot_space(slot) == Space::Global;
            self.is_plain_data(if may_carry_arrays { ty.element() } else { ty })
                || (ty.pointee().is_some_and(|item| item.pointee().is_none()) && is_array)
        };
        let has_loop = stages.iter().any(|stage| !matches!(stage, Stage::Apart(_)));
        let size: u64 =
            carried.iter().map(|&slot| self.plan.size_of(self.trace.slot_type(slot))).sum();
        (has_loop
            && size <= MOST_CARRIED_BYTES
            && !Self::skips_stages(&stages)
            && carried.iter().all(can_be_carried))
        .then_some(Staged { stages, carried, depth, common })
    }

    /// Counts the stages that name each variable. One that runs again counts twice for what it may leave to itself.
    fn count_stages(
        &self,
        stages: &[Stage],
        around: Option<usize>,
        named: &mut BTreeMap<Slot, usize>,
        counters: &mut Slots,
    ) {
        for stage in stages {
            let slots: Slots = match stage {
                Stage::Lockstep { traced, counter, body, .. } => {
                    counters.insert(*counter);
                    self.count_stages(body, Some(*traced), named, counters);
                    continue;
                }
                Stage::Apart(steps) => {
                    let run = steps.iter().filter_map(|step| step.statement());
                    run.flat_map(|stmt| self.named(stmt)).collect()
                }
            };
            for slot in slots {
                let lingers = around.is_some_and(|traced| self.may_linger(slot, traced));
                *named.entry(slot).or_default() += 1 + usize::from(lingers);
            }
        }
    }

    /// Whether an iteration of a loop may read what an earlier one left in a variable from outside the selection.
    fn may_linger(&self, slot: Slot, traced: usize) -> bool {
        let (Slot::Scalar(input), inner) = (slot, &self.trace.loops[traced]) else { return false };
        self.trace.accesses_of(self.plan.scalars[&input].object).any(|(at, access)| {
            inner.accesses.contains(&at) && !access.writes && !is_covered(self.trace, at, inner)
        })
    }
}
