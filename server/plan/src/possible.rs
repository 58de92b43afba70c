//! Ways to do without an inspection: formulas for all that the accesses could touch, and checks in the kernel.
//!
//! A range that holds more than the loop touches cannot be copied, unless a block has used it. But a CPU device works
//! in the program's own memory, and needs ranges only to rule out overlaps.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{AtomKind, ObjectId, Piece, Poly};

use crate::{Buffer, Direction, Pass, Plan};

impl<'p> Plan<'p> {
    /// Whether an inspection finds its ranges, and nothing else.
    pub(crate) fn inspects_ranges(&self) -> bool {
        self.inspection.is_some()
            && self.checked.is_empty()
            && self.sharing.conflict_checked.is_empty()
    }

    pub fn open_stores(&self) -> impl Iterator<Item = ObjectId> {
        let open = self.buffers.iter().filter(|(_, buffer)| buffer.is_dynamic);
        open.map(|(&object, _)| object).filter(|&object| self.trace.is_written(object))
    }

    /// Whether threads touch only what the loop does, and nothing has to copy an array whose range depends on data.
    pub fn may_go_unmeasured(&self) -> bool {
        self.may_be_loose(|_| true)
    }

    /// The same, if only some of those ranges are loose.
    pub fn may_be_loose(&self, is_loose: impl Fn(ObjectId) -> bool) -> bool {
        let trace = &self.trace;
        let is_taken_back = !self.monitors.all.is_empty()
            || self.combined.iter().any(|&input| self.may_be_unordered(input));
        // An atomic update of a byte touches the whole word around it.
        let spills = |object: ObjectId| {
            trace.accesses_of(object).any(|(_, access)| {
                self.sharing.is_atomic(access)
                    && trace.program.layout(&access.expr.ty).is_none_or(|layout| layout.size < 4)
            })
        };
        !(trace.has_flag() || trace.program.language.throws() || self.has_rows())
            && self.buffers.values().all(|buffer| !buffer.may_not_exist)
            && !self.has_open_work_area()
            && self
                .open_stores()
                .all(|object| !is_loose(object) || !(is_taken_back || spills(object)))
    }

    fn has_open_work_area(&self) -> bool {
        let mut areas = self.buffers.values().filter(|it| it.direction == Direction::Scratch);
        areas.any(|buffer| buffer.is_dynamic || buffer.is_checked)
    }

    pub(crate) fn find_spans(&mut self) {
        let (trace, checked) = (&mut self.trace, &self.sharing.conflict_checked);
        let is_plain = !(trace.has_flag() || trace.program.language.throws())
            && self.checked.is_empty()
            && self.buffers.values().all(|buffer| !buffer.may_not_exist);
        let inspection = self.inspection.as_ref().filter(|_| is_plain && self.skew.is_none());
        self.spans =
            inspection.and_then(|found| trace.spans(&found.slice.touched)).filter(|spans| {
                // An iteration's own elements have to be one stretch, which the next one's can follow.
                checked.iter().all(|&at| {
                    let moves = |end: &Poly| {
                        trace
                            .atoms
                            .closure(end.atoms(), |_| true)
                            .into_iter()
                            .any(|atom| matches!(trace.atoms[atom].kind, AtomKind::Named(_)))
                    };
                    spans.pieces[&trace.accesses[at].location.object]
                        .iter()
                        .all(|piece| moves(&piece.low) && moves(&piece.high))
                })
            });
    }

    pub(crate) fn find_possible(&mut self) {
        if self.has_open_work_area() {
            return;
        }
        if self.inspects_ranges() && self.inspection.iter().all(|it| matches!(it.pass, Pass::All)) {
            self.find_spans();
        }
        let touched = match &self.inspection {
            Some(inspection) if self.inspects_ranges() => inspection.slice.touched.clone(),
            _ if self.has_rows() => BTreeSet::new(),
            _ => self.checked.clone(),
        };
        let (trace, buffers) = (&mut self.trace, &self.buffers);
        let groups =
            touched.into_iter().into_group_map_by(|&at| trace.accesses[at].location.object);
        let open = groups.into_iter().filter(|(object, _)| buffers[object].is_dynamic).sorted();
        let found = open.map(|(object, all)| {
            // A group's own copy of a histogram starts where the range does.
            let is_histogram = all.iter().any(|&at| self.sharing.is_atomic(&trace.accesses[at]));
            let pieces = trace.possible(&all);
            let is_near = |piece: &Piece| piece.low.constant().is_none_or(|low| low >= 0);
            (object, pieces.filter(|all| !is_histogram || all.iter().all(is_near)))
        });
        let found = found.collect_vec();
        // A checked kernel needs no bounds on what it only reads.
        let is_enough = found.iter().all(|(object, pieces)| {
            pieces.is_some() || !(self.checked.is_empty() || trace.is_written(*object))
        });
        let bounded = found.into_iter().filter_map(|(object, pieces)| Some((object, pieces?)));
        self.possible = bounded.filter(|_| is_enough).collect();
    }

    /// Whether a CPU device can run the kernel with no range for what it only reads, if the launch can be taken back.
    pub fn may_roam(&self) -> bool {
        !self.checked.is_empty() && self.may_go_unmeasured() && self.open_stores().next().is_none()
    }

    /// The same while rounds find the range of what it writes.
    pub fn may_roam_in_rounds(&self) -> bool {
        let is_only_read =
            |(&object, buffer): (_, &Buffer)| buffer.is_checked && !self.trace.is_written(object);
        self.open_stores().next().is_some()
            && self.may_be_loose(|_| false)
            && self.buffers.iter().any(is_only_read)
    }

    /// The plan of a loop that stands alone, for which no block recalls an inspection that takes longer than the loop.
    pub(crate) fn without_slow_inspection(mut self) -> Plan<'p> {
        let is_slow = self.inspects_ranges()
            && self.inspects_warily()
            && self.skew.is_none()
            && self.inspection.as_ref().is_some_and(|found| matches!(found.pass, Pass::All));
        if is_slow {
            self.find_spans();
        }
        let is_slow = is_slow && !self.spans.as_ref().is_some_and(|spans| spans.loose.is_empty());
        // The range of a store may take a second round.
        let is_better = is_slow
            && self.may_be_loose(|_| false)
            && (self.open_stores().next().is_none() || self.is_outweighed_by_inspection());
        let Some(mut checked) = is_better.then(|| self.with_checks()).flatten() else {
            return self;
        };
        checked.inspection.iter_mut().for_each(|found| found.pass = Pass::Sample);
        checked
    }
}
