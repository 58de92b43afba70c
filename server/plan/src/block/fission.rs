//! Whether a parallel loop around several others should be a kernel for each, with more threads.

use itertools::Itertools;
use kernlift_analysis::syntax::statements;
use kernlift_ir::{FuncId, Stmt};
use kernlift_transform::fission;

use super::steps::{Finder, Stage, Step};
use crate::Plan;
use crate::cost::Sizes;
use crate::threads::AXES;

/// Several kernels have to be this many times quicker, as they use a CPU's cache less well.
const LEAST_GAIN: f64 = 2.0;

impl<'p> Finder<'p> {
    /// `whole` is the plan of the loop as it is written.
    pub fn split_up(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        whole: &Plan<'p>,
    ) -> Option<Step<'p>> {
        let body = statements(&whole.traced(whole.levels.last()?).stmt.as_loop()?.body);
        let inner =
            body.iter().filter(|part| part.as_loop().is_some()).map(|part| part.id).collect_vec();
        let is_plain = whole.shares_nothing()
            && !whole.sharing.is_asserted
            && !whole.trace.has_flag()
            && whole.buffers.values().all(|buffer| !buffer.is_dynamic)
            && whole.levels.iter().all(|level| whole.traced(level).inductions.len() == 1);
        (is_plain && !inner.is_empty() && whole.levels.len() < AXES).then_some(())?;
        let nests =
            fission(self.program, stmt, whole.levels.len() - 1).filter(|all| all.len() > 1)?;
        let sizes = Sizes::of(&whole.trace);
        if sizes.fills_device(whole)
            || !inner.into_iter().all(|id| self.keeps_to_itself(function, id))
        {
            return None;
        }
        let stages = nests.into_iter().map(|nest| {
            let plan = self.independent(function, stmt, nest.clone())?;
            let plan = self.widened(function, stmt, &plan).unwrap_or(plan);
            Some(Stage { stmt: self.replaced(function, stmt, nest).1, plan, on_cpu: None })
        });
        let stages = stages.collect::<Option<Vec<_>>>()?;
        let time: f64 = stages.iter().map(|stage| sizes.time(&stage.plan)).sum();
        let separable =
            (LEAST_GAIN * time < sizes.time(whole)).then(|| self.as_written(function, stmt))??;
        Some(Step::staged(function, stmt, stages, separable))
    }
}
