//! Launching a loop in parts: when its arrays do not fit the device, or lie on several.

use itertools::Itertools;
use kernlift_analysis::{FROM, Piece, Poly, TO};
use kernlift_ir::Distribution;

use crate::spread::distributions;
use crate::{Direction, Offload, Plan};

impl Plan<'_> {
    /// Whether the launcher can run the iterations of [`Plan::cut_level`] a few at a time.
    pub fn is_divisible(&self) -> bool {
        self.spread.is_some() || self.buffers.values().any(|buffer| !buffer.of_part.is_empty())
    }

    pub fn cut_level(&self) -> usize {
        self.spread.as_ref().map_or(0, |spread| spread.level)
    }

    pub(crate) fn why_indivisible(&self) -> Option<&'static str> {
        let reasons = [
            (self.skew.is_some(), "it runs in waves"),
            (self.trace.runs().is_some(), "its iterations hand a value on"),
            (!self.checked.is_empty(), "its ranges are found while it runs"),
            (self.has_rows(), "it has rows behind pointers"),
            (
                self.buffers.values().any(|buffer| buffer.direction == Direction::Scratch),
                "its iterations need copies of an array",
            ),
        ];
        reasons.into_iter().find_map(|(holds, reason)| holds.then_some(reason))
    }

    /// Bounds on a `value` of the offsets of `accesses` in one part.
    pub(crate) fn bounds_of_part(
        &mut self,
        accesses: &[usize],
        value: impl Fn(&Poly) -> Poly,
    ) -> Option<Vec<Piece>> {
        let before = self.trace.checkpoint();
        let cut = self.levels[self.cut_level()].traced;
        let pieces = self.trace.bounds_within(accesses, Some(cut), value);
        // A further check could only make the launcher decline work that fits.
        let is_free = !self.trace.has_checks_since(&before);
        self.trace.roll_back(&before);
        pieces.filter(|_| is_free)
    }

    /// Whether some of these bounds differ from part to part, at both ends.
    pub(crate) fn narrows(&mut self, pieces: &[Piece]) -> bool {
        let ends = [FROM, TO].map(|name| self.trace.atoms.named(name));
        pieces.iter().any(|piece| {
            let used = piece.low.atoms().into_iter().chain(piece.high.atoms());
            let used = self.trace.atoms.closure(used, |_| true);
            ends.iter().flat_map(Poly::atom).all(|end| used.contains(&end))
        })
    }

    fn complete(&mut self, clauses: &[&Distribution]) {
        self.find_parts(clauses);
        self.trace.settle_operations();
    }

    fn find_parts(&mut self, clauses: &[&Distribution]) {
        if self.why_indivisible().is_some() {
            return;
        }
        self.plan_spread(clauses);
        for object in self.buffers.keys().copied().collect_vec() {
            let accesses = self.trace.accesses_of(object).map(|(at, _)| at).collect_vec();
            let pieces = match self.spread {
                Some(_) => self.bounds_of_share(&accesses),
                None => self.bounds_of_part(&accesses, Poly::clone),
            };
            if let Some(pieces) = pieces.filter(|pieces| self.narrows(pieces)) {
                self.buffers.entry(object).and_modify(|buffer| buffer.of_part = pieces);
            }
            self.refine_spread(object, &accesses);
        }
    }
}

impl Offload<'_> {
    /// Works out what only generated code needs, and no verdict depends on.
    pub fn complete(&mut self) {
        match self {
            Offload::Loop(plan) => {
                plan.find_possible();
                if !plan.may_go_unmeasured() {
                    plan.possible.clear();
                }
                plan.complete(&[]);
            }
            Offload::Block(block) => {
                block.fuse_steps();
                let clauses = distributions(block.program, block.span);
                for stage in block.steps.iter_mut().flat_map(|step| &mut step.stages) {
                    let plans = [&mut stage.plan].into_iter().chain(&mut stage.on_cpu);
                    plans.for_each(|plan| plan.complete(&clauses));
                }
            }
        }
    }
}
