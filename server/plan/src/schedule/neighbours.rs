//! A read as that of a neighbour: the element that belongs to an iteration some way off along each axis.

use std::cmp::Reverse;

use itertools::Itertools;
use kernlift_analysis::syntax::declared;
use kernlift_analysis::{Access, AtomId, Cond, Poly, Slot, TracedLoop};
use kernlift_ir::{Expr, LoopKind};

use super::body::{Body, contains};
use super::subscripts::{Sum, Term, strides_in};

/// The most iterations by which a step of an inner loop moves on to another neighbour.
const WIDEST_STEP: i128 = 4;
/// The most channels of an element, such as a pixel's colours.
const MOST_CHANNELS: i128 = 4;

/// The variable of an inner loop. Its value is `distance`, plus the number of the iteration along `axis` if it has one.
#[derive(Clone)]
pub struct Counter {
    pub slot: Slot,
    pub axis: Option<usize>,
    /// The atom of the loop's iteration, which stands for this in a [`Neighbour`].
    pub distance: AtomId,
    pub(super) range: [Poly; 2],
    /// The number of the loop's iteration, in those terms.
    iteration: Poly,
}

pub struct Neighbour<'p> {
    pub place: &'p Expr,
    pub counters: Vec<Counter>,
    /// How far off it is along each axis, in the counters' distances and the launcher's values.
    pub shifts: Vec<Poly>,
    /// One of the counters, if that picks among a few channels of the element.
    pub channel: Option<Channel>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Channel {
    pub slot: Slot,
    /// The atom that stands for the counter in the subscript.
    pub atom: AtomId,
    pub first: i128,
    pub count: u64,
}

impl Counter {
    fn as_channel(&self) -> Option<Channel> {
        let (first, count) =
            (self.range[0].constant()?, self.range[1].constant()? + 1 - self.range[0].constant()?);
        (self.axis.is_none() && (1..=MOST_CHANNELS).contains(&count)).then_some(Channel {
            slot: self.slot,
            atom: self.distance,
            first,
            count: count as u64,
        })
    }
}

impl Neighbour<'_> {
    /// The least and the greatest shift along an axis.
    pub(super) fn range(&self, axis: usize) -> [Poly; 2] {
        [0, 1].map(|end| {
            self.counters.iter().fold(self.shifts[axis].clone(), |shift, counter| {
                let falls = factor(&shift, counter.distance).is_some_and(|step| step < 0);
                shift.with(counter.distance, &counter.range[end ^ usize::from(falls)])
            })
        })
    }
}

fn factor(poly: &Poly, atom: AtomId) -> Option<i128> {
    poly.split(atom)?.0.constant()
}

impl<'p> Body<'_, 'p> {
    /// The numbers of the levels' iterations, by their axes.
    pub(super) fn iterations(&self) -> Vec<AtomId> {
        (0..self.plan.levels.len()).map(|axis| self.iteration_along(axis)).collect()
    }

    /// A read as a neighbour, and the subscript of the element that belongs to an iteration.
    pub(super) fn neighbour(&self, access: &Access<'p>) -> Option<(Neighbour<'p>, Sum)> {
        let (atoms, iterations) = (&self.trace.atoms, self.iterations());
        let used = atoms.closure(access.location.offset.atoms(), |atom| !atom.on_host);
        let loops = self.plan.inner_loops_around(access).filter(|it| used.contains(&it.iteration));
        let counters: Vec<_> = loops.map(|it| self.distance(it, access)).collect::<Option<_>>()?;
        let subscript = |shifts: &[Poly]| {
            Sum::of(atoms, &access.location.offset, &|poly| {
                let poly = (counters.iter()).fold(poly.clone(), |poly, counter| {
                    poly.with(counter.distance, &counter.iteration)
                });
                let shifted = iterations.iter().zip(shifts);
                shifted.fold(poly, |poly, (&own, shift)| poly.with(own, &(Poly::from(own) - shift)))
            })
        };
        let is_shift = |shift: &Poly| {
            let is_step = |counter: &Counter| {
                factor(shift, counter.distance).is_some_and(|step| step.abs() <= WIDEST_STEP)
            };
            counters.iter().all(is_step) && !iterations.iter().any(|&own| shift.mentions(own))
        };

        // A rule for the border, such as a clamp, shows the shift in its operand.
        let unshifted = subscript(&[])?;
        let operands = unshifted.terms.keys().flat_map(Term::polys).collect_vec();
        let in_rule = |&own: &AtomId| {
            let found = operands.iter().filter_map(|&(is_tested, poly)| {
                let sign = factor(poly, own).filter(|sign| sign.abs() == 1)?;
                Some((is_tested, sign < 0, poly * sign - own)).filter(|found| is_shift(&found.2))
            });
            found.min_by_key(|(is_tested, is_mirrored, shift)| {
                (*is_tested, *is_mirrored, shift.atoms().len())
            })
        };
        let ruled = iterations.iter().map(|own| in_rule(own).map(|found| found.2)).collect_vec();
        let mut shifts = ruled.iter().map(|shift| shift.clone().unwrap_or_default()).collect_vec();

        // The other axes share out the rest by their strides, the longest first.
        let plain = subscript(&shifts)?.plain;
        let mut rest =
            iterations.iter().fold(plain.clone(), |rest, &own| rest.with(own, &0.into()));
        let strides = ruled.iter().positions(Option::is_none).map(|axis| {
            let (stride, _) = plain.split(iterations[axis])?;
            (!stride.is_zero() && atoms.on_host(&stride)).then_some((axis, stride))
        });
        let mut strides: Vec<_> = strides.collect::<Option<_>>()?;
        strides.sort_by_key(|(_, stride)| {
            Reverse((stride.degree(), stride.largest_factor(), stride.constant_term().abs()))
        });
        for (axis, stride) in strides {
            shifts[axis] = strides_in(&rest, &stride);
            rest = rest - &shifts[axis] * stride;
        }

        // Whatever the shifts are, the subscript is right if no counter but a channel's is left in it.
        let source = subscript(&shifts).filter(|_| shifts.iter().all(is_shift))?;
        let is_open = |atom: &AtomId| !atoms[*atom].on_host && !iterations.contains(atom);
        let counter = |atom: AtomId| counters.iter().find(|counter| counter.distance == atom);
        let left = source.polys().into_iter().flat_map(|(_, poly)| poly.atoms()).filter(is_open);
        let channel = match left.unique().at_most_one().ok()? {
            Some(atom) => Some(counter(atom)?.as_channel()?),
            None => None,
        };
        let is_known =
            shifts.iter().flat_map(Poly::atoms).filter(is_open).all(|atom| counter(atom).is_some());
        is_known.then_some((Neighbour { place: access.expr, counters, shifts, channel }, source))
    }

    /// A variable that goes up or down by one, and at `place` has the value with which the loop's iteration began.
    /// Gives its start and its step too.
    pub(super) fn counter_at(
        &self,
        inner: &TracedLoop,
        place: &Expr,
    ) -> Option<(Slot, Poly, i128)> {
        let code = inner.stmt.as_loop().filter(|code| code.kind == LoopKind::For)?;
        let changed = &self.changed(&code.body) | &self.changed_by(code.condition.as_ref()?);
        let program = self.trace.program;
        let found = inner.inductions.iter().find_map(|found| {
            let name = match found.slot {
                Slot::Local(_, var) => &program[var].name,
                Slot::Scalar(input) => &self.trace[input].name,
                Slot::Result(_) => return None,
            };
            let is_hidden = declared(&code.body).into_iter().any(|var| program[var].name == *name);
            let step = found.delta.constant().filter(|step| step.abs() == 1)?;
            (self.trace.slot_type(found.slot).int()?.bits >= 32
                && !is_hidden
                && !changed.contains(&found.slot))
            .then(|| (found.slot, found.start.clone(), step))
        });
        found.filter(|_| contains(&code.body, place))
    }

    /// The counter of a loop, if the launcher knows how far it goes: from zero, or from an iteration along an axis.
    fn distance(&self, inner: &TracedLoop, access: &Access) -> Option<Counter> {
        let (atoms, (slot, start, step)) =
            (&self.trace.atoms, self.counter_at(inner, access.expr)?);
        let used = atoms.closure(start.atoms(), |atom| !atom.on_host);
        let axis = self.iterations().iter().position(|own| used.contains(own));
        let origin = axis.map(|axis| Poly::from(self.iteration_along(axis))).unwrap_or_default();
        let (first, distance) = (&start - origin, inner.iteration);
        let last = &first + (inner.count.as_ref()? - 1) * step;
        let (value, context) = (&first + Poly::from(distance) * step, self.within(Some(inner)));
        let bound = |end: &Poly, side: i128| match atoms.on_host(end) {
            true => Some(end.clone()),
            false => self.cases(end).into_iter().find(|case| {
                let holds = Cond::at_least((case - &value) * side, 0);
                atoms.on_host(case)
                    && atoms.implies(&context.clone().and(access.path.clone()), &holds)
            }),
        };
        let (low, high) = if step > 0 { (&first, &last) } else { (&last, &first) };
        let range = [bound(low, -1)?, bound(high, 1)?];
        Some(Counter {
            slot,
            axis,
            distance,
            range,
            iteration: (Poly::from(distance) - &first) * step,
        })
    }

    /// What a polynomial may come to, by the first few choices in it.
    fn cases(&self, poly: &Poly) -> Vec<Poly> {
        const CHOICES: usize = 4;
        let atoms = &self.trace.atoms;
        let split = |poly: &Poly| {
            let mut open = poly.atoms().into_iter().rev().filter(|&atom| !atoms[atom].on_host);
            let cases = open.find_map(|atom| {
                atoms[atom]
                    .kind
                    .choice()
                    .map(|(_, yes, no)| vec![poly.with(atom, yes), poly.with(atom, no)])
            });
            cases.unwrap_or_else(|| vec![poly.clone()])
        };
        (0..CHOICES).fold(vec![poly.clone()], |cases, _| cases.iter().flat_map(split).collect())
    }
}
