//! For a GPU: what the threads of a group all read in an inner loop goes through shared memory, a
//! tile at a time, with each thread fetching one value.

use kernlift_analysis::syntax::statements;
use kernlift_ir::Stmt;

use super::body::{Body, Slots};
use super::stages::push;
use super::{Replaced, SharedRead, Stage, Staged, Step};

/// A loop with a fixed count below this does not fill a tile.
const FEWEST_STEPS: i128 = 16;
/// The shared memory for each thread, in bytes.
const SHARED_BYTES: u64 = 64;

impl<'p> Body<'_, 'p> {
    pub(super) fn tiles(&self, replaced: &[Replaced<'p>]) -> Option<Staged<'p>> {
        // Threads beyond the last iteration help to fetch, and work out their counters too.
        let is_regular = self.plan.levels.iter().all(|level| {
            let init = self.plan.traced(level).stmt.as_loop().and_then(|code| code.init.as_ref());
            let mut before = level.prefix.iter().copied().chain(init).flat_map(Stmt::expressions);
            !level.is_ragged
                && level.threads.constant().is_none_or(|count| count >= FEWEST_STEPS)
                && before.all(|expr| self.is_harmless(expr))
        });
        if !is_regular || self.plan.levels.len() > 2 {
            return None;
        }
        let (mut stages, mut bytes_left) = (Vec::new(), SHARED_BYTES);
        for step in self.steps(replaced) {
            match step.statement().and_then(|stmt| self.tiled(stmt, &mut bytes_left)) {
                Some(stage) => stages.push(stage),
                None => push(&mut stages, step),
            }
        }
        self.staged(stages, self.heads.len())
    }

    fn tiled(&self, stmt: &'p Stmt, bytes_left: &mut u64) -> Option<Stage<'p>> {
        let (traced, counter) = self.lockstep(stmt, &Slots::new())?;
        let (inner, atoms) = (&self.trace.loops[traced], &self.trace.atoms);
        let induction = inner.inductions.iter().find(|found| found.slot == counter)?;
        let count = inner.count.as_ref().filter(|count| atoms.on_host(count))?;
        if count.constant().is_some_and(|count| count < FEWEST_STEPS)
            || !atoms.on_host(&induction.start)
            || induction.delta.constant().is_none()
        {
            return None;
        }
        let mut reads: Vec<SharedRead> = Vec::new();
        for (axis, fixed) in self.along_axes() {
            for read in self.shared_reads((traced, counter), &fixed, |_| true) {
                let size = self.trace.program.layout(&read.uses[0].ty)?.size;
                let overlaps = |other: &SharedRead| {
                    let holds = |outer: &SharedRead, inner: &SharedRead| {
                        outer.uses.iter().any(|whole| {
                            whole.any(&|node| inner.uses.iter().any(|&part| part.id == node.id))
                        })
                    };
                    holds(other, &read) || holds(&read, other)
                };
                if size <= *bytes_left && !reads.iter().any(overlaps) {
                    *bytes_left -= size;
                    reads.push(SharedRead { axis, ..read });
                }
            }
        }
        let body = vec![Stage::Apart(
            statements(&stmt.as_loop()?.body).into_iter().map(Step::Run).collect(),
        )];
        (!reads.is_empty()).then_some(Stage::Lockstep { traced, counter, reads, body })
    }

    /// The variables that differ along only one axis. With one level, a shared read may use none.
    fn along_axes(&self) -> Vec<(Option<usize>, Slots)> {
        let [outer, inner] = &self.plan.levels[..] else { return vec![(None, Slots::new())] };
        let before: Slots = inner.prefix.iter().flat_map(|stmt| self.changed(stmt)).collect();
        let traced = self.plan.traced(inner);
        let counters: Slots = traced.inductions.iter().map(|found| found.slot).collect();
        let mut of_inner = counters.clone();
        let init = traced.stmt.as_loop().and_then(|code| code.init.as_ref());
        of_inner.extend(init.iter().flat_map(|init| self.changed(init)));
        // A counter that starts from the outer one differs along both axes.
        let is_free = init.is_some_and(|init| self.named(init) == counters && counters.len() == 1)
            && counters.is_disjoint(&(&self.heads[0] | &before))
            && traced.inductions.iter().all(|found| self.trace.atoms.on_host(&found.start));
        let along_outer = (Some(outer.axis), &(&self.heads[0] | &before) - &of_inner);
        [along_outer].into_iter().chain(is_free.then_some((Some(inner.axis), counters))).collect()
    }
}
