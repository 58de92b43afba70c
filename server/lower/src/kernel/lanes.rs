//! The kernel for a CPU, where a strip of neighbouring iterations goes through inner loops together.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::Slot;
use kernlift_analysis::syntax::early_exit;
use kernlift_ir::{self as ir, IntType, Loop};
use kernlift_kir::{Expr, For, Mapping, Stmt, Variable, expr, stmts};
use kernlift_plan::schedule::{SharedRead, Stage, Staged};

use super::Need;
use super::stages::Ahead;
use crate::lowerer::Lowerer;
use crate::names::Key;

/// A strip's variables should take no more bytes than this, to stay in the nearest cache.
const STRIP_BYTES: u64 = 16384;
const WIDEST: u64 = 1024;
/// A loop that ends at different times is as slow as its slowest lane.
const WIDEST_MASKED: u64 = 64;

impl Lowerer<'_> {
    pub fn in_lanes(&mut self, staged: &Staged) -> Vec<Stmt> {
        let lane = self.names.made("lane");
        let ahead = self.begin_stages(staged, Some(lane));
        let size: u64 = ahead
            .iter()
            .flat_map(|ahead| self.program.layout(&ahead.ty))
            .map(|layout| layout.size)
            .sum();
        let is_masked = staged.stages.iter().any(|stage| matches!(stage, Stage::Masked { .. }));
        let width =
            (STRIP_BYTES / size.max(1)).clamp(16, if is_masked { WIDEST_MASKED } else { WIDEST });
        let width = 1u64 << width.ilog2();
        self.kernel.needs.extend((!is_masked).then_some(Need::Strips));
        let vectors = ahead
            .into_iter()
            .map(|Ahead { variable, .. }| Variable::new(variable.ty.array(width), variable.name));
        let body = vectors
            .map(Stmt::Declare)
            .chain(self.lane_stages(staged, &staged.stages, width))
            .collect();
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

    fn lane_stages(&mut self, staged: &Staged, stages: &[Stage], width: u64) -> Vec<Stmt> {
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
                    let body = [loads, self.lane_stages(staged, body, width)].concat();
                    vec![Stmt::For(For { start, test, step, body })]
                }
                (Stage::Masked { traced, changed }, Some(code)) => {
                    self.masked(staged, (*traced, code), changed, width)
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

    /// Repeats a loop's body in each lane where it has not ended, until it has in all.
    fn masked(
        &mut self,
        staged: &Staged,
        (traced, code): (usize, &Loop),
        changed: &BTreeSet<Slot>,
        width: u64,
    ) -> Vec<Stmt> {
        let going = self.names.made("lanes_going");
        let stop = early_exit(&code.body)
            .map(|_| self.names.fresh(Key::Made(format!("{traced} stop")), "has_left"));
        let mut variables = Vec::from_iter(stop.clone().map(|name| (name, IntType::INT.into())));
        for &slot in changed.intersection(&staged.carried) {
            let ty = self.trace.slot_type(slot).unqualified();
            variables.extend(ty.is_arithmetic().then(|| (self.variable_name(slot), ty)));
        }
        let round = self.each_lane(staged, |lowerer| {
            lowerer.on_copies(&variables, |lowerer| lowerer.round(code, &going, stop.clone()))
        });
        let flags =
            stop.map(|stop| stmts!("int $stop[$width] = {0};", stop, width)).unwrap_or_default();
        stmts!(
            "$flags for (int $going = 1; $going > 0;) { $going = 0; $round }",
            flags,
            going,
            round
        )
    }

    /// One iteration of a masked loop, for a lane that has not set the flag `stop`.
    fn round(&mut self, code: &Loop, going: &str, stop: Option<String>) -> Stmt {
        self.kernel.staging.stop = stop.map(|name| self.in_lane(name));
        let goes_on = self.kernel.staging.stop.clone().map(Expr::negation);
        let test = Expr::all(
            goes_on.into_iter().chain(code.condition.as_ref().map(|test| self.expr(test))),
        );
        let mut body = [stmts!("$going++;", going), self.contents(&code.body)].concat();
        body.extend(code.step.iter().flat_map(|step| self.effect(step)));
        let round = Stmt::when(test.unwrap_or(1.into()), body);
        if self.kernel.staging.stop.take().is_some() { Stmt::once(vec![round]) } else { round }
    }

    /// What `lower` gives, on copies of a lane's `variables` that are stored whether it changes them
    /// or not. A vector store under a mask is several times slower on AMD's processors.
    fn on_copies(
        &mut self,
        variables: &[(String, ir::Type)],
        lower: impl FnOnce(&mut Self) -> Stmt,
    ) -> Vec<Stmt> {
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for (name, ty) in variables {
            let wanted = format!("{}_now", name.trim_end_matches('_'));
            let (copy, place) = (
                self.names.fresh(Key::Made(format!("{name} copy")), &wanted),
                self.in_lane(name.clone()),
            );
            loads.push(self.temporary(ty, &copy).with_value(place.clone()).into());
            stores.push(place.assign(&copy).into());
            self.kernel.staging.copies.insert(name.clone(), copy);
        }
        let work = lower(self);
        self.kernel.staging.copies.clear();
        [loads, vec![work], stores].concat()
    }
}
