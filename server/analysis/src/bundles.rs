//! Accesses to neighbouring elements, tested as one. Code that spells out a small matrix has hundreds.

use itertools::Itertools;

use crate::dependence::{Verdict, carried};
use crate::model::{Access, ObjectId, Trace};
use crate::symbolic::{Cond, Poly};

/// With fewer accesses than this, or fewer for each bundle, testing them in pairs is quick enough.
const FEWEST_ACCESSES: usize = 16;
const FEWEST_EACH: usize = 2;

impl<'p> Trace<'p> {
    /// For each run of accesses that differ only in going to the next element, the first and how many follow.
    fn bundles(&self, of: usize, object: ObjectId) -> Option<Vec<(usize, i128)>> {
        let all = self.contenders(of, object);
        let shift = |access: &Access| access.location.offset.constant_term();
        let groups = all.iter().into_group_map_by(|(_, access)| {
            let location = &access.location;
            (
                &location.rows,
                &location.offset - shift(access),
                &location.parts,
                &access.path,
                access.writes,
            )
        });
        let mut runs = Vec::<(usize, i128)>::new();
        for group in groups.into_values().sorted_by_key(|group| group[0].0) {
            let mut last = None;
            for (at, access) in group.into_iter().sorted_by_key(|(_, access)| shift(access)) {
                match (runs.last_mut(), last.replace(shift(access))) {
                    (Some((_, more)), Some(before)) if shift(access) - before <= 1 => {
                        *more += shift(access) - before
                    }
                    _ => runs.push((*at, 0)),
                }
            }
        }
        (all.len() >= FEWEST_ACCESSES.max(FEWEST_EACH * runs.len())).then_some(runs)
    }

    /// An access as if it stood in a loop over the `more` elements after its own.
    fn bundle(&mut self, (first, more): (usize, i128)) -> Access<'p> {
        let mut access = self.accesses[first].clone();
        if more > 0 {
            let around = self.atoms.new_loop(access.innermost);
            let step = Poly::from(self.atoms.iteration(around));
            access.path = access.path.and(Cond::between(0, &step, more));
            access.location.offset = access.location.offset + step;
        }
        access
    }

    /// Whether an array's accesses form bundles that no two iterations of a loop share. Adds the
    /// checks that this takes, unless one is of a kind that may well fail.
    pub fn is_apart_in_bundles(&mut self, of: usize, object: ObjectId) -> bool {
        let Some(runs) = self.bundles(of, object) else { return false };
        let (real, before) = (self.accesses.len(), self.checkpoint());
        let bundles = runs.into_iter().map(|run| self.bundle(run)).collect_vec();
        self.accesses.extend(bundles);
        let added = real..self.accesses.len();
        let is_apart = added.clone().cartesian_product(added).all(|(a, b)| {
            if !(self.accesses[a].writes || self.accesses[b].writes) {
                return true;
            }
            match carried(self, of, a, b) {
                Verdict::Unless(check)
                    if !check.conjuncts().iter().any(|part| matches!(part, Cond::Any(_))) =>
                {
                    self.require(
                        &check,
                        &format!("no two iterations share an element of {}", self[object].name),
                    );
                    true
                }
                verdict => verdict == Verdict::Never,
            }
        });
        self.accesses.truncate(real);
        if !is_apart {
            self.roll_back(&before);
        }
        is_apart
    }
}
