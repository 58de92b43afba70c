//! Whether a loop does enough work to pay for copying its arrays, judged at typical sizes.

use itertools::Itertools;
use kernlift_analysis::{AtomId, AtomKind, ObjectId, Poly};

use super::{TYPICAL_COUNT, TYPICAL_SIZE, Work};
use crate::{Direction, Plan};

impl Plan<'_> {
    pub(super) fn typical(&self, poly: &Poly) -> f64 {
        let terms = poly.terms().map(|(atoms, factor)| {
            atoms.iter().map(|&atom| self.typical_atom(atom)).product::<f64>() * factor as f64
        });
        terms.sum()
    }

    fn typical_atom(&self, atom: AtomId) -> f64 {
        let found = &self.trace.atoms[atom];
        let value = match &found.kind {
            AtomKind::Floor(a, b) => self.typical(a) / self.typical(b).max(1.0),
            AtomKind::Min(a, b) => self.typical(a).min(self.typical(b)),
            AtomKind::Max(a, b) | AtomKind::Select(_, a, b) => self.typical(a).max(self.typical(b)),
            AtomKind::Wrapped(_, _, value) => self.typical(value),
            AtomKind::Iteration(_) => TYPICAL_SIZE / 2.0,
            _ => TYPICAL_SIZE,
        };
        found.high.map_or(value, |high| value.min(high as f64))
    }

    fn typical_work(&self) -> f64 {
        let Work { operations, counts } = self.serial_work();
        let counts =
            counts.iter().chain([&self.levels[0].threads]).map(|count| self.typical(count));
        // A difference of two sizes comes out as nothing.
        let counts = counts.map(|count| if count < 1.0 { TYPICAL_COUNT as f64 } else { count });
        counts.product::<f64>() * operations as f64
    }

    fn typical_elements(&self, object: ObjectId) -> f64 {
        let buffer = &self.buffers[&object];
        let ends = buffer
            .pieces
            .iter()
            .chain(&buffer.possible)
            .flat_map(|piece| [&piece.low, &piece.high]);
        let known = ends.map(|end| self.typical(end)).minmax_by(f64::total_cmp).into_option();
        let elements = match known.filter(|_| !buffer.is_dynamic) {
            Some((low, high)) => high - low + 1.0,
            None => self.typical(&self.levels[0].threads),
        };
        elements * self.trace[object].table().map_or(1.0, |table| self.typical_elements(table))
    }

    /// The names of the arrays, if copying them is likely to take longer than the loop. As in the
    /// runtime's policy, a link moves about a byte while a CPU does an operation.
    pub fn costly_arrays(&self) -> Option<Vec<&str>> {
        let trace = &self.trace;
        let used =
            self.buffers.iter().filter(|(object, _)| trace.accesses_of(**object).next().is_some());
        let bytes = used.clone().map(|(&object, buffer)| {
            let size = trace.program.layout(&trace[object].element).map_or(1, |layout| layout.size);
            let is_one_way = matches!(
                buffer.direction,
                Direction::In | Direction::Overwrite { is_read: false, .. }
            );
            self.typical_elements(object) * size as f64 * if is_one_way { 1.0 } else { 2.0 }
        });
        let named = used.filter(|(object, _)| {
            trace[**object].table().is_none() && !self.holds_lengths(**object)
        });
        (bytes.sum::<f64>() > self.typical_work())
            .then(|| named.map(|(&object, _)| &*trace[object].name).unique().collect())
    }
}
