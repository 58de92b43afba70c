//! Whether two accesses can meet in different iterations of a loop, and what would rule it out.

use std::collections::HashMap;

use itertools::Itertools;

use crate::colouring;
use crate::model::{Access, LoopId, Trace};
use crate::symbolic::{AtomId, AtomKind, Atoms, Cond, Monomial, Poly};

/// A smaller constant factor is taken for a step, not for the length of a row.
const SHORTEST_ROW: i128 = 8;
/// The loop in question is taken to have at least this many iterations, and each other loop that many.
const FEW_ITERATIONS: i128 = 8;
const FEW_INNER_ITERATIONS: i128 = 2;

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Never,
    /// They cannot meet if the launcher finds this to be true.
    Unless(Cond),
    Possible,
    /// The question was too hard.
    Undecided,
}

/// One access in some iteration and another in a later one.
pub(crate) struct Encounter {
    /// Both happen.
    pub both: Cond,
    /// They meet where all of these are zero.
    pub gaps: Vec<Poly>,
    /// The number of iterations between them.
    pub distance: Poly,
}

impl Encounter {
    pub fn new(
        atoms: &mut Atoms,
        of: LoopId,
        iteration: AtomId,
        earlier: &Access,
        later: &Access,
    ) -> Encounter {
        Encounter::against(atoms, of, iteration, None, earlier, later)
    }

    fn against(
        atoms: &mut Atoms,
        of: LoopId,
        iteration: AtomId,
        wave: Option<&Wave>,
        earlier: &Access,
        later: &Access,
    ) -> Encounter {
        let twins = &mut HashMap::new();
        let distance = atoms.twin(&iteration.into(), of, twins) - iteration;
        let both = Cond::all([
            earlier.path.clone(),
            atoms.twin_cond(&later.path, of, twins),
            Cond::at_least(&distance, 1),
            wave.map_or(Cond::TRUE, |Wave { inner, skew }| {
                Cond::at_least(inner, atoms.twin(inner, of, twins) + &distance * *skew)
            }),
        ]);
        let gaps = subscript_pairs(earlier, later)
            .map(|(subscript, other)| subscript - atoms.twin(other, of, twins));
        Encounter { both, gaps: gaps.collect(), distance }
    }

    pub fn meets(&self) -> Cond {
        meeting(&self.both, &self.gaps)
    }
}

/// The subscripts that must agree for the two to meet.
pub(crate) fn subscript_pairs<'a>(
    a: &'a Access,
    b: &'a Access,
) -> impl Iterator<Item = (&'a Poly, &'a Poly)> {
    let inner = a
        .location
        .parts
        .iter()
        .zip(&b.location.parts)
        .filter_map(|(a, b)| a.index.as_ref().zip(b.index.as_ref()));
    a.location.element().into_iter().zip(b.location.element()).chain(inner)
}

fn meeting(both: &Cond, gaps: &[Poly]) -> Cond {
    Cond::all(gaps.iter().map(|gap| Cond::equal(gap, 0))).and(both.clone())
}

/// An order for a loop and those inside it: wave number `inner + skew * outer`, in iterations.
#[derive(Clone, Debug)]
pub struct Wave {
    pub inner: Poly,
    pub skew: i128,
}

/// Tests the access number `earlier` against `later` in a later iteration of `trace.loops[of]`.
pub fn carried(trace: &mut Trace, of: usize, earlier: usize, later: usize) -> Verdict {
    carried_against(trace, of, None, earlier, later)
}

/// The same, but with a `wave` only where that does not put `later` into a later wave.
pub fn carried_against(
    trace: &mut Trace,
    of: usize,
    wave: Option<&Wave>,
    earlier: usize,
    later: usize,
) -> Verdict {
    let (earlier, later, of) = (&trace.accesses[earlier], &trace.accesses[later], &trace.loops[of]);
    if !earlier.location.may_meet(&later.location) {
        return Verdict::Never;
    }
    let encounter = Encounter::against(&mut trace.atoms, of.id, of.iteration, wave, earlier, later);
    let meets = encounter.meets().and(trace.given.clone());
    if !trace.atoms.is_possible(&meets) {
        return Verdict::Never;
    }
    let otherwise =
        if trace.atoms.is_seen_possible(&meets) { Verdict::Possible } else { Verdict::Undecided };
    if wave.is_none()
        && let Some(check) =
            colouring::check(&mut trace.atoms, &trace.given, &encounter, of.count.as_ref())
    {
        return Verdict::Unless(check);
    }
    // A check that only passes while the loops or the arrays are nearly empty is no way out.
    let least =
        |id: Option<LoopId>| if id == Some(of.id) { FEW_ITERATIONS } else { FEW_INNER_ITERATIONS };
    let early = encounter.gaps.iter().flat_map(Poly::atoms).map(|atom| {
        let found = &trace.atoms[atom];
        matches!(found.kind, AtomKind::Iteration(_)).then(|| Cond::below(atom, least(found.level)))
    });
    if let Some(early) = early.collect::<Option<Vec<_>>>()
        && trace.atoms.is_seen_possible(&Cond::all(early).and(meets))
    {
        return otherwise;
    }
    let mut typical = trace.given.clone().and(encounter.both.clone());
    let counts =
        trace.loops.iter().filter_map(|found| Some((found.count.clone()?, least(Some(found.id)))));
    let data =
        encounter.gaps.iter().flat_map(Poly::atoms).filter(|&atom| !trace.atoms.is_regular(atom));
    for (size, least) in counts
        .filter(|(count, _)| trace.atoms.on_host(count))
        .chain(data.map(|atom| (atom.into(), 8)))
    {
        let busy = typical.clone().and(Cond::at_least(size, least));
        if trace.atoms.is_possible(&busy) {
            typical = busy;
        }
    }
    let mut search = Separation {
        atoms: &mut trace.atoms,
        given: &trace.given,
        both: &encounter.both,
        typical,
        is_nest: trace.loops.len() > 1,
        tries: 8,
    };
    search.check(&Cond::TRUE, &encounter.gaps).map_or(otherwise, Verdict::Unless)
}

/// Whether the two are shown to meet. That no check was found to keep them apart proves nothing, as
/// the search for one is limited, and most pairs can meet once a subscript overruns its row.
pub(crate) fn is_bound_to_meet(trace: &mut Trace, of: usize, earlier: usize, later: usize) -> bool {
    let (a, b, outer) = (&trace.accesses[earlier], &trace.accesses[later], &trace.loops[of]);
    let Encounter { both, gaps, .. } =
        Encounter::new(&mut trace.atoms, outer.id, outer.iteration, a, b);
    let atoms = &trace.atoms;
    // A gap is zero for all the launcher's values if the factor of each product of them is.
    let factors = gaps.iter().flat_map(|gap| {
        let terms = gap.terms().map(|(monomial, factor)| {
            let (fixed, varying): (Monomial, Monomial) =
                monomial.iter().copied().partition(|&atom| atoms[atom].on_host);
            (fixed, (varying, factor))
        });
        let groups = terms.into_group_map().into_iter().sorted();
        groups.map(|(_, terms)| Poly::from_terms(terms))
    });
    let used = atoms.closure(gaps.iter().flat_map(Poly::atoms), |atom| !atom.on_host);
    let early = used.into_iter().filter_map(|atom| {
        let AtomKind::Iteration(id) = atoms[atom].kind else { return None };
        let count =
            trace.loops.iter().find(|found| found.id == id).and_then(|found| found.count.as_ref());
        let limit = if id == outer.id { FEW_ITERATIONS } else { FEW_INNER_ITERATIONS };
        count.and_then(Poly::constant).is_none().then(|| Cond::below(atom, limit))
    });
    let witness = meeting(&both, &factors.collect_vec()).and(Cond::all(early));
    if a.location.may_meet(&b.location) && atoms.is_seen_possible(&witness.and(trace.given.clone()))
    {
        return true;
    }
    // Without rows, the search for a check leaves nothing out unless it runs short of effort.
    let is_flat = gaps.iter().all(|gap| {
        gap.terms().all(|(monomial, factor)| {
            monomial.is_empty() || (monomial.len() == 1 && factor.abs() == 1)
        })
    });
    let shortfalls = atoms.shortfalls();
    is_flat
        && carried(trace, of, earlier, later) == Verdict::Possible
        && trace.atoms.shortfalls() == shortfalls
}

/// Looks for a condition on the launcher's values that keeps two accesses apart.
struct Separation<'a> {
    atoms: &'a mut Atoms,
    given: &'a Cond,
    both: &'a Cond,
    typical: Cond,
    /// Whether a large constant factor may be the length of a row.
    is_nest: bool,
    /// How many more splits by a stride may be tried.
    tries: usize,
}

impl Separation<'_> {
    fn is_plausible(&self, check: &Cond) -> bool {
        self.atoms.is_seen_possible(&self.typical.clone().and(check.clone()))
    }

    /// The strides by which a gap may be split, each with the whole rows and the rest.
    fn splits(&self, gap: &Poly) -> Vec<(Poly, (Poly, Poly))> {
        let symbolic =
            self.atoms.strides(gap).into_iter().map(|stride| (stride.clone(), gap.divide(&stride)));
        let lengths = |on_host: bool| {
            let terms = gap.terms().filter(
                move |(atoms, _)| matches!(atoms[..], [atom] if self.atoms[atom].on_host == on_host),
            );
            let factors = terms.map(|(_, factor)| factor.abs());
            factors
                .filter(|&length| self.is_nest && length >= SHORTEST_ROW)
                .sorted()
                .dedup()
                .take(2)
        };
        // A row may also be picked by a variable that the loop leaves alone.
        let fixed = lengths(false).chain(lengths(true).take(1)).unique().map(|length| {
            let nearest = gap
                .terms()
                .map(|(atoms, factor)| (atoms.clone(), (factor + length / 2).div_euclid(length)));
            let rows = Poly::from_terms(nearest);
            (length.into(), (rows.clone(), gap - rows * length))
        });
        symbolic.chain(fixed).collect()
    }

    /// Extends the check `so_far` until the gaps cannot all be zero.
    fn check(&mut self, so_far: &Cond, gaps: &[Poly]) -> Option<Cond> {
        let given = self.given.clone().and(so_far.clone());
        if !self.atoms.is_possible(&meeting(self.both, gaps).and(given.clone())) {
            return Some(so_far.clone());
        }
        self.tries = self.tries.checked_sub(1)?;
        for (at, gap) in gaps.iter().enumerate() {
            for (stride, (rows, rest)) in self.splits(gap) {
                let Some(fits) = self.within_row(&given, &rest, &stride) else { continue };
                let (check, gaps) = (
                    so_far.clone().and(fits),
                    [&gaps[..at], &[rows, rest], &gaps[at + 1..]].concat(),
                );
                if let Some(found) =
                    self.is_plausible(&check).then(|| self.check(&check, &gaps)).flatten()
                {
                    return Some(found);
                }
            }
        }
        gaps.iter().find_map(|gap| {
            let sides =
                [gap - 1, -gap - 1].map(|side| self.atoms.never_negative(&given, self.both, &side));
            let sides = sides
                .into_iter()
                .flatten()
                .filter(|side| self.is_plausible(&so_far.clone().and(side.clone())));
            Some(Cond::any(sides))
                .filter(|either| *either != Cond::FALSE)
                .map(|either| so_far.clone().and(either))
        })
    }

    /// A check that `rest` is less than one `stride` either way, so that the two count apart.
    fn within_row(&mut self, given: &Cond, rest: &Poly, stride: &Poly) -> Option<Cond> {
        if !self.atoms.on_host(stride) {
            return None;
        }
        if rest.is_zero() {
            return Some(Cond::equal(stride, 0).negated());
        }
        let upward = self.atoms.never_negative(given, self.both, &(stride - rest - 1))?;
        Some(upward.and(self.atoms.never_negative(given, self.both, &(stride + rest - 1))?))
    }
}
