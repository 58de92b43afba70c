//! Rows that a step reads and rows that it writes, and that may be the same, as in `update(u, r, r)`.

use itertools::Itertools;
use kernlift_analysis::{Access, ObjectId, ObjectKind, Trace};

use super::Block;
use super::origins::Origins;
use crate::{Direction, Plan};

/// Whether two objects are the same if the pointers from outside are.
fn is_reached_alike(trace: &Trace, a: ObjectId, b: ObjectId) -> bool {
    trace[a].element.unqualified().same_as(&trace[b].element.unqualified())
        && match (&trace[a].kind, &trace[b].kind) {
            (
                ObjectKind::Rows { table: a, fields },
                ObjectKind::Rows { table: b, fields: others },
            ) => fields == others && is_reached_alike(trace, *a, *b),
            (ObjectKind::Pointee(_), ObjectKind::Pointee(_)) => true,
            _ => false,
        }
}

impl Plan<'_> {
    /// Whether a thread comes to an access's element once.
    fn visits_once(&self, access: &Access) -> bool {
        let is_level = |id| self.levels.iter().any(|level| self.traced(level).id == id);
        let serial = self.trace.loops_around(access).filter(|around| !is_level(around.id));
        serial.at_most_one().is_ok_and(|only| {
            only.is_none_or(|only| {
                access.location.offset.split(only.iteration).is_some_and(|(step, rest)| {
                    step.constant().is_some_and(|step| step != 0)
                        && self.trace.atoms.is_fixed_in(&rest, only.id)
                })
            })
        })
    }

    /// Whether each element of `read` is read only by the thread that then sets it in `written`.
    fn reads_before_it_sets(&self, read: ObjectId, written: ObjectId) -> bool {
        let all = || self.trace.accesses_of(read).chain(self.trace.accesses_of(written));
        let stores = || all().filter(|(_, access)| access.writes).map(|(at, _)| at);
        self.buffers[&read].direction == Direction::In
            && self.buffers[&written].direction == Direction::Update
            && all()
                .map(|(_, access)| (access.location.element(), &access.path, access.innermost))
                .all_equal()
            && all().all(|(_, access)| self.visits_once(access))
            && self.trace.accesses_of(read).next().is_some()
            && self.trace.accesses_of(read).all(|(at, _)| stores().all(|store| at < store))
    }

    fn find_in_place(&mut self, origins: &Origins) {
        let trace = &self.trace;
        let is_plain = self.inspection.is_none()
            && self.checked.is_empty()
            && self.skew.is_none()
            && self.monitors.all.is_empty()
            && !self.is_contended()
            && !trace.has_flag();
        let rows = self
            .buffers
            .keys()
            .copied()
            .filter(|&object| is_plain && trace[object].table().is_some());
        let pairs = rows.clone().cartesian_product(rows).filter(|&(read, written)| {
            is_reached_alike(trace, read, written)
                && self.reads_before_it_sets(read, written)
                && !origins.behind(trace, read).is_disjoint(&origins.behind(trace, written))
        });
        self.in_place = pairs.collect();
    }
}

impl Block<'_> {
    pub(super) fn allow_in_place(&mut self, origins: &Origins) {
        for stage in self.steps.iter_mut().flat_map(|step| &mut step.stages) {
            stage.plan.find_in_place(origins);
            stage.on_cpu.iter_mut().for_each(|plan| plan.find_in_place(origins));
        }
    }
}
