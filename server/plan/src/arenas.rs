//! Work areas of which each thread has a slice in one buffer, however many iterations it runs.

use itertools::Itertools;
use kernlift_analysis::{Cond, FrameId, ObjectId, Piece};
use kernlift_ir::Expr;

use crate::{Buffer, Direction, Plan};

impl Plan<'_> {
    /// Whether a kernel has as many threads as its arenas have slices, each with several iterations.
    pub fn has_arenas(&self) -> bool {
        self.skew.is_none() && self.buffers.values().any(|it| it.direction == Direction::Scratch)
    }

    /// Plans the slices for what the iterations allocate in one place. Gives the accesses that the
    /// data steer, and whether only the kernel can find how much that is.
    pub(crate) fn place_allocation(&mut self, object: ObjectId) -> (Vec<usize>, bool) {
        self.bound_by_longest_rows(object);
        let largest = self.trace.allocated_range(object);
        let (trace, is_open) = (&self.trace, largest.is_none());
        let steered =
            trace.accesses_of(object).filter(|(_, it)| is_open || trace.depends_on_data(it));
        let first = Piece { when: Cond::TRUE, low: 0.into(), high: 0.into() };
        let pieces = largest.into_iter().flatten().map(|piece| Piece { low: 0.into(), ..piece });
        let mut pieces = pieces.collect_vec();
        // Where a bad subscript throws, a thread goes on with the first element.
        let needs_first =
            trace.program.language.throws() || pieces.iter().all(|piece| piece.when != Cond::TRUE);
        pieces.extend(needs_first.then_some(first));
        let buffer = Buffer {
            direction: Direction::Scratch,
            pieces,
            possible: Vec::new(),
            extent: None,
            of_part: Vec::new(),
            is_dynamic: false,
            is_checked: false,
            may_not_exist: false,
        };
        let steered = steered.map(|(at, _)| at).collect();
        self.buffers.insert(object, buffer);
        (steered, is_open)
    }

    /// The work area that this very node reads, if the thread has to check that it has written the element.
    pub fn unproved_read(&self, frame: FrameId, node: &Expr) -> Option<ObjectId> {
        let mut accesses = self.trace.site(frame, node)?.accesses.iter();
        let at = accesses.find(|at| self.sharing.unproved_reads.contains(at))?;
        Some(self.trace.accesses[*at].location.object)
    }

    pub fn is_read_unproved(&self, object: ObjectId) -> bool {
        self.sharing
            .unproved_reads
            .iter()
            .any(|&at| self.trace.accesses[at].location.object == object)
    }

    /// Whether the precautions for a rare path keep an access to a checked work area within its declared length.
    pub(crate) fn is_held_in_slice(&self, at: usize) -> bool {
        let object = self.trace.accesses[at].location.object;
        self.is_read_unproved(object) && self.trace.declared_length(object).is_some()
    }

    /// Whether the kernel tests each allocation against its slice.
    pub fn checks_size(&self, object: ObjectId) -> bool {
        self.open_allocations.contains(&object) && self.buffers[&object].is_checked
    }
}
