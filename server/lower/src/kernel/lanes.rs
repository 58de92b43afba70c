//! The kernel for a CPU, where a strip of neighbouring iterations goes through inner loops together.

use itertools::Itertools;
use kernlift_kir::{For, Mapping, Stmt, Variable, expr};
use kernlift_plan::schedule::{SharedRead, Stage, Staged};

use super::Need;
use super::stages::Ahead;
use crate::lowerer::Lowerer;

/// A strip's variables should take no more bytes than this, to stay in the nearest cache.
const STRIP_BYTES: u64 = 16384;
const WIDEST: u64 = 1024;

impl Lowerer<'_> {
    pub fn in_lanes(&mut self, staged: &Staged) -> Vec<Stmt> {
        let lane = self.names.made("lane");
        let ahead = self.begin_stages(staged, Some(lane));
        let size: u64 = ahead
            .iter()
            .flat_map(|ahead| self.program.layout(&ahead.ty))
            .map(|layout| layout.size)
            .sum();
        let width = 1u64 << (STRIP_BYTES / size.max(1)).clamp(16, WIDEST).ilog2();
        self.kernel.needs.insert(Need::Strips);
        let vectors = ahead
            .into_iter()
            .map(|Ahead { variable, .. }| Variable::new(variable.ty.array(width), variable.name));
        let body =
            vectors.map(Stmt::Declare).chain(self.lane_stages(staged, &staged.stages)).collect();
        let body = self.end_stages(staged, body);

        // Strips lie outermost, so that what they read stays in the cache from row to row.
        let strips = expr!(
            "KERNLIFT_EACH_STRIP($width, $count)",
            width,
            count = self.count_name(staged.depth)
        );
        let others =
            self.outermost_first().into_iter().filter(|&level| level != staged.depth).collect_vec();
        vec![Stmt::Governed(strips, self.across_axes(&others, body))]
    }

    fn each_lane(
        &mut self,
        staged: &Staged,
        lower: impl FnOnce(&mut Self) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let (mapping, body) = (Mapping::Lanes(self.names.made("lane")), self.stage(staged, lower));
        if body.is_empty() { body } else { vec![self.parallel(staged.depth, mapping, body)] }
    }

    fn lane_stages(&mut self, staged: &Staged, stages: &[Stage]) -> Vec<Stmt> {
        let mut all = Vec::new();
        for stage in stages {
            let (code, notes) = self.loop_of(stage).unzip();
            all.extend(notes.into_iter().flatten());
            all.extend(match (stage, code) {
                (Stage::Apart(steps), _) => self.each_lane(staged, |lowerer| lowerer.run(steps)),
                (Stage::Lockstep { reads, body, .. }, Some(code)) => {
                    let (_, start) = self.for_start(code);
                    let [test, step] = [&code.condition, &code.step]
                        .map(|part| part.as_ref().map(|part| self.expr(part)));
                    let loads = reads.iter().map(|read| self.load_once(read)).collect();
                    let body = [loads, self.lane_stages(staged, body)].concat();
                    vec![Stmt::For(For { start, test, step, body })]
                }
                _ => unreachable!("a traced loop is a loop"),
            });
        }
        all
    }

    /// Loads what all lanes read in one round of a loop.
    fn load_once(&mut self, read: &SharedRead) -> Stmt {
        let name = self.name_for(read.object, read.uses[0], "now");
        let ty = self.temporary(&read.uses[0].ty, "").ty.with_const(true);
        let load = Variable::new(ty, &name).with_value(self.in_memory(read.uses[0]));
        self.replace_uses(&read.uses, &name.into());
        load.into()
    }
}
