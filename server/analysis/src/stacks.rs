//! Arrays that an iteration fills from one end as far as a count says, as in `kept[count++] = x`.
//!
//! The count starts as a constant, and rises only by one and along with a store at its old value. So
//! all elements from that constant up to any value that it has had are written.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Access, Advance, Slot, Trace, TracedLoop};
use crate::symbolic::{Cond, Poly};

impl Advance {
    fn step(&self) -> Option<i128> {
        (self.after.as_ref()? - self.before.as_ref()?).constant()
    }
}

impl Trace<'_> {
    /// How far from the count the stores lie that go with a `push`, and fill what `target` reads.
    fn pushed_at(&self, push: &Advance, target: &Access) -> BTreeSet<i128> {
        let (object, context) = (target.location.object, self.given.clone().and(push.path.clone()));
        let shifts = self.accesses_of(object).filter_map(|(at, store)| {
            let shift = (&store.location.offset - push.before.as_ref()?).constant()?;
            let is_read_first = self
                .accesses_of(object)
                .any(|(other, access)| !access.writes && (push.position..at).contains(&other));
            let is_paired = store.writes
                && store.innermost == push.innermost
                && store.location.subscripts().len() == 1
                && target.location.parts.starts_with(&store.location.parts)
                && !is_read_first
                && self.atoms.implies(&context, &store.path);
            is_paired.then_some(shift)
        });
        shifts.collect()
    }

    /// A condition under which `count` shows that the access number `read` finds what `scope` has written.
    fn below_count(
        &self,
        count: Slot,
        read: usize,
        target: &Access,
        scope: &TracedLoop,
    ) -> Option<Cond> {
        let is_inside =
            |it: &&Advance| it.slot == count && self.atoms.is_within(it.innermost, scope.id);
        let all = self.advances.iter().filter(is_inside).collect_vec();
        let (first, start) = all
            .iter()
            .enumerate()
            .find_map(|(at, it)| Some((at, it.after.as_ref()?.constant()?)))?;
        let (reset, later) = (all[first], &all[first + 1..]);
        // In a loop around the start, an earlier store would come after it too.
        let is_first =
            all[..first].iter().all(|it| it.place.is_none()) || reset.innermost == Some(scope.id);
        (is_first
            && reset.position <= read
            && self.atoms.is_within(target.innermost, reset.innermost?))
        .then_some(())?;
        let mut shifts = Vec::new();
        for store in later.iter().filter(|it| it.place.is_some()) {
            match store.step() {
                Some(1) => shifts.push(self.pushed_at(store, target)),
                Some(..=0) => {}
                _ => (store.after.as_ref()?.constant()? == start).then_some(())?,
            }
        }
        let shift = shifts.into_iter().reduce(|all, some| &all & &some)?.pop_first()?;
        let index: Poly = &target.location.offset - shift;
        let values = later.iter().filter(|it| it.position <= read).filter_map(|it| {
            let is_reached = if it.place.is_some() { it.path.clone() } else { Cond::TRUE };
            Some(Cond::below(&index, it.after.as_ref()?).and(is_reached))
        });
        Some(Cond::all([reset.path.clone(), Cond::at_least(&index, start), Cond::any(values)]))
    }

    /// Such conditions for all counts.
    pub(crate) fn ways_by_counts(
        &self,
        read: usize,
        target: &Access,
        scope: &TracedLoop,
    ) -> Vec<Cond> {
        if target.location.subscripts().len() > 1 || self[target.location.object].scalar().is_some()
        {
            return Vec::new();
        }
        let counts =
            self.advances.iter().filter(|it| it.step() == Some(1)).map(|it| it.slot).unique();
        counts.filter_map(|count| self.below_count(count, read, target, scope)).collect()
    }
}
