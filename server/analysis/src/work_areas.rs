//! Arrays of which each iteration can have a copy, although it writes only a part, or is an inner one.

use itertools::Itertools;

use crate::coverage::{is_covered_unless, is_work_area, is_written_alike};
use crate::liveness::Surroundings;
use crate::model::{
    Access, Advance, Allocation, Location, ObjectId, ObjectKind, Purpose, Slot, Trace, TracedLoop,
};
use crate::sharing::{Sharing, is_plain};
use crate::symbolic::{Cond, Piece};

impl Trace<'_> {
    /// Whether nothing reads what the loop leaves in an array.
    pub fn is_dead(&self, object: ObjectId, surroundings: &Surroundings) -> bool {
        matches!(self[object].kind, ObjectKind::Declared(input) if !self.outlives(input, surroundings))
    }

    /// Whether an array is read, and filled in inner loops from a place that is the same in all iterations.
    pub(crate) fn starts_alike(&self, object: ObjectId) -> bool {
        let outer = self.outermost();
        let is_restarted = |slot: Slot| {
            let mut own =
                self.advances.iter().filter(|it| it.slot == slot && it.innermost.is_some());
            own.any(|it| it.after.as_ref().is_some_and(|start| self.atoms.on_host(start)))
        };
        let starts_alike = |store: &Access| {
            let (offset, inner) =
                (&store.location.offset, self.loops_around(store).filter(|it| it.id != outer.id));
            let first =
                inner.fold(offset.clone(), |offset, it| offset.with(it.iteration, &0.into()));
            let is_counted = |it: &Advance| {
                let is_at_count =
                    it.before.as_ref().is_some_and(|count| self.atoms.on_host(&(offset - count)));
                is_at_count && is_restarted(it.slot)
            };
            self.atoms.on_host(&first)
                || self.advances.iter().any(is_counted)
                || self.is_stored_again(store)
        };
        is_plain(self, object)
            && is_work_area(self, object)
            && self
                .accesses_of(object)
                .any(|(_, access)| !access.writes && access.purpose == Purpose::Plain)
            && self.accesses_of(object).any(|(_, access)| access.writes && starts_alike(access))
    }

    /// Bounds on the last element of what any iteration allocates in one place, if formulas give them.
    pub fn allocated_range(&mut self, object: ObjectId) -> Option<Vec<Piece>> {
        let Allocation { at: expr, frame, elements, path, innermost } =
            self.allocations[&object].clone();
        let is_regular = elements.atoms().into_iter().all(|atom| self.atoms.is_regular(atom));
        let location =
            Location { offset: is_regular.then(|| elements - 1)?, ..Location::start_of(object) };
        let purpose = Purpose::Plain;
        self.accesses.push(Access {
            location,
            writes: true,
            path,
            innermost,
            frame,
            expr,
            purpose,
        });
        let pieces = self.bounds(&[self.accesses.len() - 1], false);
        self.accesses.pop();
        pieces
    }

    /// Whether each iteration of `scope` writes all that it reads of an array, or all of that which
    /// lies `within` some pieces.
    fn fills(&self, object: ObjectId, scope: &TracedLoop, within: Option<&Vec<Piece>>) -> bool {
        is_plain(self, object)
            && self.accesses_of(object).all(|(at, access)| {
                let is_outside = within.map_or(Cond::FALSE, |pieces| {
                    Cond::any(pieces.iter().map(|piece| piece.holds(&access.location.offset)))
                        .negated()
                });
                scope.accesses.contains(&at)
                    && (access.writes || is_covered_unless(self, at, scope, &is_outside))
            })
    }
}

impl Sharing {
    /// Whether each iteration has its own copy of an array.
    pub fn is_copied(&self, object: ObjectId) -> bool {
        [&self.temporaries, &self.scratch, &self.overlaid].iter().any(|all| all.contains(&object))
    }

    /// Whether each iteration of an `inner` loop can have its own too.
    pub fn may_copy_for(&self, trace: &Trace, object: ObjectId, inner: &TracedLoop) -> bool {
        if let Some(allocation) = trace.allocations.get(&object) {
            return trace.atoms.is_within(allocation.innermost, inner.id);
        }
        trace.fills(object, inner, self.partly_written.get(&object))
            && (!self.scratch.contains(&object) || is_written_alike(trace, object, inner))
    }

    /// Gives each iteration a copy of an array, if what it reads there is its own or is never written.
    pub(crate) fn copy_partly_written(
        &mut self,
        trace: &mut Trace,
        surroundings: &Surroundings,
        object: ObjectId,
    ) -> bool {
        let is_dead = trace.is_dead(object, surroundings);
        let is_regular =
            trace.accesses_of(object).all(|(_, access)| !trace.depends_on_data(access));
        let is_filled_first =
            trace.accesses_of(object).next().is_some_and(|(_, first)| first.writes);
        if !(is_regular
            && is_filled_first
            && is_work_area(trace, object)
            && is_written_alike(trace, object, trace.outermost()))
        {
            return false;
        }
        let before = trace.checkpoint();
        let writes = trace.accesses_of(object).filter(|(_, access)| access.writes);
        let written = trace.bounds(&writes.map(|(at, _)| at).collect_vec(), false);
        let Some(written) = written.filter(|all| trace.fills(object, trace.outermost(), Some(all)))
        else {
            trace.roll_back(&before);
            return false;
        };
        self.partly_written.insert(object, written);
        if is_dead { &mut self.temporaries } else { &mut self.scratch }.insert(object)
    }
}
