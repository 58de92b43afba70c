//! For a GPU without tiles: a group copies into shared memory an array that its inner loops only read,
//! if that turns out to be small enough. The pointer then leads there, in helper functions too.

use itertools::Itertools;
use kernlift_analysis::{Access, Cond, ObjectId, Poly, TracedLoop};

use crate::Plan;

/// The bytes of a table's copy, and of the copy of a group's rows. A group has room for one of each.
const TABLE_BYTES: u64 = 4096;
const ROWS_BYTES: u64 = 17408;
/// Threads whose rows are shorter than this share their sectors anyway.
const SHORTEST_ROW: i128 = 4;

pub struct GroupCopy {
    pub object: ObjectId,
    /// The elements that it has room for.
    pub length: u64,
    /// If iteration `i` reads only row `i`, the length of those. Otherwise it is a table for all.
    pub row: Option<Poly>,
}

impl<'p> Plan<'p> {
    /// Rows are only for a kernel that has `a_thread_each` for its iterations.
    pub(super) fn group_copies(&self, a_thread_each: bool) -> Vec<GroupCopy> {
        let trace = &self.trace;
        let is_plain = |&object: &ObjectId| {
            self.is_in_one_piece(object)
                && !trace.is_written(object)
                && (1..=TABLE_BYTES / 16).contains(&self.size_of(&trace[object].element))
        };
        let objects = self.buffers.keys().copied().filter(is_plain).collect_vec();
        let copy = |object: ObjectId, bytes: u64, row| GroupCopy {
            object,
            length: bytes / self.size_of(&trace[object].element),
            row,
        };
        let table = objects.iter().find(|&&object| {
            trace.accesses_of(object).any(|(_, access)| self.is_read_by_all(access))
        });
        let rows = objects
            .iter()
            .filter(|_| a_thread_each)
            .find_map(|&object| Some(copy(object, ROWS_BYTES, Some(self.reread_row(object)?))));
        table.map(|&object| copy(object, TABLE_BYTES, None)).into_iter().chain(rows).collect()
    }

    pub(crate) fn inner_loops_around<'a>(
        &'a self,
        access: &'a Access<'p>,
    ) -> impl Iterator<Item = &'a TracedLoop<'p>> {
        self.trace
            .loops_around(access)
            .filter(|around| self.levels.iter().all(|level| self.traced(level).id != around.id))
    }

    /// Whether every iteration goes through the same elements.
    fn is_read_by_all(&self, access: &Access<'p>) -> bool {
        let steps = self.inner_loops_around(access).map(|inner| inner.iteration).collect_vec();
        let (atoms, used) = (&self.trace.atoms, access.location.offset.atoms());
        used.iter().all(|atom| atoms[*atom].on_host || steps.contains(atom))
            && self
                .inner_loops_around(access)
                .any(|inner| used.contains(&inner.iteration) && self.is_long(inner))
    }

    /// The length of an array's rows, if each iteration keeps to its own, and goes through it again and again.
    fn reread_row(&self, object: ObjectId) -> Option<Poly> {
        let (trace, [level]) = (&self.trace, &self.levels[..]) else { return None };
        let (iteration, accesses) = (
            self.traced(level).iteration,
            trace.accesses_of(object).map(|(_, access)| access).collect_vec(),
        );
        let row = accesses.first()?.location.offset.split(iteration)?.0;
        let is_reread = |access: &&Access<'p>| {
            let (moving, fixed): (Vec<_>, Vec<_>) = self
                .inner_loops_around(access)
                .partition(|inner| access.location.offset.mentions(inner.iteration));
            !moving.is_empty() && fixed.iter().any(|inner| self.is_long(inner))
        };
        let is_inside = |access: &&Access| {
            let within = &access.location.offset - &row * &Poly::from(iteration);
            trace.atoms.implies(
                &trace.given.clone().and(access.path.clone()),
                &Cond::between(0, &within, &row - 1),
            )
        };
        (!self.has_partials()
            && trace[object].element.is_arithmetic()
            && trace.atoms.on_host(&row)
            && row.constant().is_none_or(|length| length >= SHORTEST_ROW)
            && accesses.iter().any(is_reread)
            && accesses.iter().all(is_inside))
        .then_some(row)
    }
}
