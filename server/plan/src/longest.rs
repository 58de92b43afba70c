//! Bounds an allocation that is as long as a row of a Java array, by the longest of those rows.

use kernlift_analysis::{AtomId, AtomKind, Cond, ObjectId, Poly};

use crate::Plan;

/// The launcher's variables for the longest row of each of [`Plan::measured`].
pub const LONGEST_ROWS: [&str; 4] = ["longest_row", "longest_row2", "longest_row3", "longest_row4"];

impl Plan<'_> {
    /// Replaces the size of an allocation by one that no iteration exceeds, where only lengths of rows vary in it.
    pub(crate) fn bound_by_longest_rows(&mut self, object: ObjectId) {
        let (elements, known) =
            (self.trace.allocations[&object].elements.clone(), self.measured.len());
        match self.upper_bound(&elements) {
            Some(bound) => {
                self.trace.allocations.entry(object).and_modify(|it| it.elements = bound);
            }
            None => self.measured.truncate(known),
        }
    }

    fn upper_bound(&mut self, value: &Poly) -> Option<Poly> {
        let mut sum = Poly::from(0);
        for (monomial, factor) in value.terms() {
            let atoms = &self.trace.atoms;
            let is_regular = monomial.iter().all(|&atom| atoms.is_regular(atom));
            let is_positive =
                |&atom: &AtomId| atoms.implies(&Cond::TRUE, &Cond::at_least(Poly::from(atom), 0));
            if !is_regular
                && (factor < 0 || (monomial.len() > 1 && !monomial.iter().all(is_positive)))
            {
                return None;
            }
            let mut term = Poly::from(factor);
            for &atom in monomial {
                term = term * self.greatest(atom)?;
            }
            sum = sum + term;
        }
        Some(sum)
    }

    fn greatest(&mut self, atom: AtomId) -> Option<Poly> {
        match self.trace.atoms[atom].kind.clone() {
            _ if self.trace.atoms.is_regular(atom) => Some(atom.into()),
            AtomKind::Load(location) if self.holds_lengths(location.object) => {
                if !self.measured.contains(&location.object) {
                    self.measured.push(location.object);
                }
                let at = self.measured.iter().position(|&table| table == location.object)?;
                Some(self.trace.atoms.named(LONGEST_ROWS.get(at)?))
            }
            // Unless it wraps from below, that only makes it smaller.
            AtomKind::Wrapped(_, ty, value) => {
                let fits =
                    self.trace.atoms.implies(&Cond::TRUE, &Cond::at_least(&value, ty.lowest()));
                fits.then(|| self.upper_bound(&value))?
            }
            kind => {
                let (_, first, second) = kind.choice()?;
                let (first, second) = (self.upper_bound(first)?, self.upper_bound(second)?);
                Some(self.trace.atoms.max(&Cond::TRUE, first, second))
            }
        }
    }
}
