//! Reads that a GPU fetches by the formulas of their subscripts, wherever those lie within the range that was copied.
//! So the loop may skip them, reach them through its own variables, or go through a few items in a short loop.

use itertools::Itertools;
use kernlift_analysis::syntax::is_pure;
use kernlift_analysis::{Access, AtomId, FrameId, Location, ObjectId, Poly, Slot, TracedLoop};
use kernlift_ir::Expr;

use super::body::{Body, contains};
use crate::Plan;

/// A loop with up to this many iterations goes through the items of one value, such as its coordinates.
const MOST_ITEMS: i128 = 8;

pub struct Fetch<'p> {
    pub location: Location,
    /// The iteration of a short loop, on which the location depends, and their number.
    pub items: Option<(AtomId, u64)>,
    /// Every occurrence, with the counter of its short loop and the start of that.
    pub uses: Vec<(&'p Expr, Option<(Slot, i128)>)>,
}

impl Fetch<'_> {
    pub(super) fn bytes(&self, plan: &Plan) -> u64 {
        plan.size_of(&self.uses[0].0.ty) * self.items.map_or(1, |(_, count)| count)
    }

    fn is_like(&self, other: &Fetch) -> bool {
        let subscripts = other.location.subscripts().into_iter().map(|poly| {
            let both = other.items.zip(self.items);
            both.map_or(poly.clone(), |((theirs, _), (own, _))| poly.with(theirs, &own.into()))
        });
        self.location.may_meet(&other.location)
            && self.location.parts.len() == other.location.parts.len()
            && self.items.map(|items| items.1) == other.items.map(|items| items.1)
            && self.uses[0].0.ty.same_as(&other.uses[0].0.ty)
            && subscripts.eq(self.location.subscripts().into_iter().cloned())
    }
}

impl Plan<'_> {
    /// Whether all of an array's range lies on the device, in one piece.
    pub(crate) fn is_in_one_piece(&self, object: ObjectId) -> bool {
        let (trace, found) = (&self.trace, &self.trace[object]);
        found.table().is_none()
            && trace.object_ids().all(|rows| trace[rows].table() != Some(object))
            && found.input().is_some_and(|input| trace[input].ty.record().is_none())
            && self.buffers.get(&object).is_some_and(|buffer| !buffer.may_not_exist)
            && self.spread.is_none()
    }
}

impl<'p> Body<'_, 'p> {
    /// Whether a read of the body does nothing else, and its location says all about it.
    pub(super) fn is_fetchable(&self, access: &Access) -> bool {
        let (program, location) = (self.trace.program, &access.location);
        let found =
            location.parts.iter().try_fold(&self.trace[location.object].element, |_, part| {
                let ty = &program[part.record].fields[part.field].ty;
                if part.index.is_some() { ty.array().map(|(item, _)| item) } else { Some(ty) }
            });
        access.frame == FrameId::ROOT
            && self.plan.is_in_one_piece(location.object)
            && self.is_constant(access)
            && found.is_some_and(|ty| ty.same_as(&access.expr.ty) && self.is_plain_data(ty))
            && self.sole_access(access.expr).is_some()
            && contains(self.stmt, access.expr)
            && is_pure(program, access.expr)
    }

    /// The reads in a loop's body that depend on the iteration `of`, and otherwise only on that of a short loop.
    pub(super) fn fetches(
        &self,
        inner: &TracedLoop,
        of: AtomId,
        taken: &[&Expr],
    ) -> Vec<Fetch<'p>> {
        let overlaps = |place: &Expr| {
            let holds = |whole: &Expr, part: &Expr| whole.any(&|node| node.id == part.id);
            taken.iter().any(|other| holds(other, place) || holds(place, other))
        };
        let reads = self.trace.accesses[inner.accesses.clone()].iter().filter(|access| {
            inner.stmt.as_loop().is_some_and(|code| contains(&code.body, access.expr))
                && self.is_fetchable(access)
                && !overlaps(access.expr)
        });
        let mut found = Vec::<Fetch>::new();
        for new in reads.filter_map(|access| self.fetch(access, inner, of)) {
            match found.iter_mut().find(|old| old.is_like(&new)) {
                Some(old) => old.uses.extend(new.uses),
                None => found.push(new),
            }
        }
        found
    }

    fn fetch(&self, access: &Access<'p>, inner: &TracedLoop, of: AtomId) -> Option<Fetch<'p>> {
        let (atoms, location) = (&self.trace.atoms, access.location.clone());
        let used = location.subscripts().into_iter().flat_map(Poly::atoms).unique().collect_vec();
        let others = used.iter().filter(|&&atom| atom != of && !atoms[atom].on_host);
        let other = others.at_most_one().ok().filter(|_| used.contains(&of))?;
        let Some(&other) = other else {
            return Some(Fetch { location, items: None, uses: vec![(access.expr, None)] });
        };
        let mut within = self.trace.loops_around(access).take_while(|around| around.id != inner.id);
        let short = within.find(|around| around.iteration == other)?;
        let count =
            short.count.as_ref()?.constant().filter(|count| (1..=MOST_ITEMS).contains(count))?;
        let (counter, start, _) =
            self.counter_at(short, access.expr).filter(|found| found.2 == 1)?;
        let uses = vec![(access.expr, Some((counter, start.constant()?)))];
        Some(Fetch { location, items: Some((other, count as u64)), uses })
    }
}
