//! The kernel for a CPU, where a strip of neighbouring iterations goes through inner loops together.

use std::collections::BTreeSet;
use std::ptr::from_ref;

use itertools::Itertools;
use kernlift_analysis::Slot;
use kernlift_analysis::syntax::early_exit;
use kernlift_ir::{BinaryOp, IntType, Loop, Type};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Stage, Staged};

use super::Printer;
use super::expressions::apply;
use super::shapes::nested;
use crate::names::Key;
use crate::text::{Code, Lines, block, do_once};

/// A strip's variables should take no more bytes than this, to stay in the nearest cache.
const ROOM: u64 = 16384;
const WIDEST: u64 = 1024;
/// A loop that ends at different times is as slow as its slowest lane.
const WIDEST_MASKED: u64 = 64;

impl Printer<'_> {
    pub(super) fn in_lanes(&mut self, staged: &Staged) -> Lines {
        let lane = Code::atom(self.names.made("lane"));
        let ahead = self.begin_stages(staged, Some(lane));
        let size: u64 =
            ahead.iter().flat_map(|(_, ty, _)| self.program.layout(ty)).map(|own| own.size).sum();
        let is_masked = staged.stages.iter().any(|stage| matches!(stage, Stage::Masked { .. }));
        let width = (ROOM / size.max(1)).clamp(16, if is_masked { WIDEST_MASKED } else { WIDEST });
        let width = 1 << width.ilog2();
        self.needs.extend((!is_masked).then_some("KERNLIFT_IN_STRIPS"));
        let mut lines = Vec::new();
        for (name, ty, space) in ahead {
            lines.push(format!("{};", self.declaration(&ty, &format!("{name}[{width}]"), space)));
        }
        lines.extend(self.lane_stages(staged, &staged.stages, width));

        // Strips lie outermost, so that what they read stays in the cache from row to row.
        let strips = format!("KERNLIFT_EACH_STRIP({width}, {})", self.count_name(staged.depth));
        let others =
            self.outermost_first().into_iter().filter(|&at| at != staged.depth).collect_vec();
        let heads =
            [strips].into_iter().chain(others.into_iter().map(|at| self.each(at))).collect();
        nested(heads, self.end_stages(staged, lines))
    }

    fn each_lane(&mut self, staged: &Staged, print: impl FnOnce(&mut Self) -> Lines) -> Lines {
        let (ty, index) = (self.index_type(staged.depth), self.index_name(staged.depth));
        let head = format!("KERNLIFT_EACH_LANE({ty}, {index}, {})", self.names.made("lane"));
        let lines = self.stage(staged, print);
        if lines.is_empty() { lines } else { block(&head, lines) }
    }

    fn lane_stages(&mut self, staged: &Staged, stages: &[Stage], width: u64) -> Lines {
        let mut lines = Vec::new();
        for stage in stages {
            let (code, notes) = self
                .loop_of(stage)
                .map(|(stmt, notes)| (stmt.as_loop(), notes))
                .unwrap_or_default();
            lines.extend(notes);
            lines.extend(match (stage, code) {
                (Stage::Apart(steps), _) => self.each_lane(staged, |printer| printer.run(steps)),
                (Stage::Lockstep { reads, body, .. }, Some(code)) => {
                    let start =
                        code.init.as_ref().map(|init| self.for_start(init).1).unwrap_or_default();
                    let [test, step] = [&code.condition, &code.step]
                        .map(|own| own.iter().map(|own| self.test(own).text).join(""));
                    let mut inner = Vec::new();
                    for read in reads {
                        let name = self.name_for(read.object, read.uses[0], "now");
                        let declared =
                            self.declaration(&read.uses[0].ty.unqualified(), &name, Space::Private);
                        inner.push(format!(
                            "const {declared} = {};",
                            self.in_memory(read.uses[0]).argument()
                        ));
                        self.staging.stand_ins.extend(
                            read.uses.iter().map(|&own| (from_ref(own), Code::atom(&name))),
                        );
                    }
                    inner.extend(self.lane_stages(staged, body, width));
                    block(&format!("for ({start}; {test}; {step})"), inner)
                }
                (Stage::Masked { traced, changed }, Some(code)) => {
                    self.masked(staged, (*traced, code), changed, width)
                }
                _ => unreachable!("a traced loop is a loop"),
            });
        }
        lines
    }

    /// Repeats a loop's body in each lane where it has not ended, until it has in all.
    fn masked(
        &mut self,
        staged: &Staged,
        (traced, code): (usize, &Loop),
        changed: &BTreeSet<Slot>,
        width: u64,
    ) -> Lines {
        let going = self.names.made("lanes_going");
        let breaks = early_exit(&code.body).is_some();
        let stop =
            breaks.then(|| self.names.fresh(Key::Made(format!("{traced} stop")), "has_left"));
        let mut variables = Vec::from_iter(stop.clone().map(|name| (name, IntType::INT.into())));
        for &slot in changed.intersection(&staged.carried) {
            let ty = self.trace.slot_type(slot).unqualified();
            variables.extend(ty.is_arithmetic().then(|| (self.slot_identifier(slot), ty)));
        }
        let round = self.each_lane(staged, |printer| {
            printer.on_copies(&variables, |printer| printer.round(code, &going, stop.clone()))
        });
        let repeated = block(
            &format!("for (int {going} = 1; {going} > 0;)"),
            [vec![format!("{going} = 0;")], round].concat(),
        );
        stop.map(|name| format!("int {name}[{width}] = {{0}};"))
            .into_iter()
            .chain(repeated)
            .collect()
    }

    /// One iteration of a masked loop, for a lane that has not set the flag `stop`.
    fn round(&mut self, code: &Loop, going: &str, stop: Option<String>) -> Lines {
        self.staging.stop = stop.map(|name| self.in_lane(name));
        let mut tests = Vec::from_iter(self.staging.stop.as_ref().map(|stop| stop.prefixed("!")));
        tests.extend(code.condition.as_ref().map(|test| self.test(test)));
        let test = tests.into_iter().reduce(|a, b| apply(BinaryOp::And, &a, &b));
        let mut body = vec![format!("{going}++;")];
        body.extend(self.contents(&code.body).lines);
        body.extend(code.step.iter().flat_map(|step| self.effect(step).lines));
        let lines = block(&format!("if ({})", test.map_or("1".into(), |own| own.text)), body);
        if self.staging.stop.take().is_some() { do_once(lines) } else { lines }
    }

    /// What `print` gives, on copies of a lane's `variables` that are stored whether it changes them
    /// or not. A vector store under a mask is several times slower on AMD's processors.
    fn on_copies(
        &mut self,
        variables: &[(String, Type)],
        print: impl FnOnce(&mut Self) -> Lines,
    ) -> Lines {
        let (mut loads, mut stores) = (Vec::new(), Vec::new());
        for (name, ty) in variables {
            let wanted = format!("{}_now", name.trim_end_matches('_'));
            let copy = self.names.fresh(Key::Made(format!("{name} copy")), &wanted);
            let own = self.in_lane(name.clone()).text;
            loads.push(format!("{} = {own};", self.declaration(ty, &copy, Space::Private)));
            stores.push(format!("{own} = {copy};"));
            self.staging.copies.insert(name.clone(), copy);
        }
        let lines = print(self);
        self.staging.copies.clear();
        [loads, lines, stores].concat()
    }
}
