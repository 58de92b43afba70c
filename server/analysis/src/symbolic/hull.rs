//! The least and greatest value of a polynomial, as formulas that the launcher can evaluate.

use std::collections::BTreeSet;
use std::ops::Range;

use itertools::Itertools;

use super::{AtomId, AtomKind, Atoms, Cond, Poly};

/// More cases than this make neither a quick analysis nor a readable launcher.
const MOST_CASES: usize = 96;
/// The prover's effort for one hull.
pub(super) const EFFORT: usize = 100_000;
/// A type's range bounds a subscript usefully only when it is about this small.
const SMALL_RANGE: i128 = 1 << 16;
/// A remainder is followed through each of these quotients, if it can have no other.
const QUOTIENTS: Range<i128> = -2..4;

/// Where `when` holds, the values reach from `low` to `high`, both included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub when: Cond,
    pub low: Poly,
    pub high: Poly,
}

#[derive(Clone, Debug)]
pub struct Hull {
    pub pieces: Vec<Piece>,
    /// Whether both ends of every piece are really reached. Otherwise they are only bounds.
    pub exact: bool,
    /// The signs of strides, which the pieces take for granted.
    pub assumes: Vec<Cond>,
}

impl Piece {
    pub fn holds(&self, value: &Poly) -> Cond {
        self.when.clone().and(Cond::between(&self.low, value, &self.high))
    }
}

struct Projection<'a> {
    atoms: &'a mut Atoms,
    given: Cond,
    hull: Hull,
    cases: usize,
    /// The effort at which to give up.
    deadline: usize,
    is_one_dimensional: bool,
    /// Whether remainders are taken apart.
    unwraps: bool,
}

impl Atoms {
    /// Bounds `value` over all that `path` allows, where the launcher has established `given`.
    pub fn hull(&mut self, given: &Cond, path: &Cond, value: &Poly) -> Option<Hull> {
        let involved =
            self.closure(value.atoms(), |atom| !atom.on_host && atom.definition != Cond::TRUE);
        let regular = path.relaxed(|atom| involved.contains(&atom) || self.is_regular(atom));
        let plain = path.relaxed(|atom| {
            let found = &self[atom];
            involved.contains(&atom)
                || found.on_host
                || matches!(found.kind, AtomKind::Iteration(_))
        });
        let is_regular = value.atoms().into_iter().all(|atom| self.is_regular(atom));
        let graded = |hull: Hull, when: &Cond| Hull {
            exact: hull.exact && is_regular && when == path,
            ..hull
        };
        let by_parts = (is_regular && self.has_many_cases(&regular, value))
            .then(|| self.hull_by_parts(given, &regular, value))
            .flatten();
        if by_parts.as_ref().is_some_and(|hull| hull.exact) {
            return by_parts.map(|hull| graded(hull, &regular));
        }
        let deadline = self.deadline(EFFORT);
        let whole = [regular, plain].into_iter().dedup().find_map(|when| {
            let mut hull = self.projected(given, when.clone(), value, deadline, false)?;
            let given = Cond::all([given.clone()].into_iter().chain(hull.assumes.iter().cloned()));
            hull.pieces = self.merged(&given, hull.pieces);
            Some(graded(hull, &when))
        });
        whole.or(by_parts)
    }

    /// A piece for each case of `value`, unless that takes until the `deadline`.
    pub(super) fn projected(
        &mut self,
        given: &Cond,
        when: Cond,
        value: &Poly,
        deadline: usize,
        unwraps: bool,
    ) -> Option<Hull> {
        let is_one_dimensional =
            value.atoms().into_iter().filter(|&atom| !self[atom].on_host).count() == 1;
        let mut projection = Projection {
            atoms: self,
            given: given.clone(),
            hull: Hull { pieces: Vec::new(), exact: true, assumes: Vec::new() },
            cases: 0,
            deadline,
            is_one_dimensional,
            unwraps,
        };
        projection.unfold(Piece { when, low: value.clone(), high: value.clone() })?;
        Some(projection.hull)
    }

    /// `value` with an unknown for the remainder that goes with a quotient, and the limits of that.
    fn with_any_remainder(&mut self, value: &Poly, quotient: AtomId) -> Option<(Poly, Cond)> {
        let AtomKind::Floor(dividend, divisor) = self[quotient].kind.clone() else { return None };
        let (scale, rest) = value.split(quotient)?.0.divide(&-&divisor);
        (rest.is_zero() && !scale.is_zero()).then_some(())?;
        let remainder = Poly::from(self.unknown(self[quotient].level, None));
        let value = value + scale * (&remainder - (dividend - &divisor * quotient));
        Some((value, Cond::between(0, &remainder, divisor - 1)))
    }

    /// The same for each remainder by one of the launcher's values.
    pub fn without_remainders(&mut self, value: &Poly) -> (Poly, Cond) {
        let (mut loose, mut limits) = (value.clone(), Cond::TRUE);
        for atom in value.atoms().into_iter().rev() {
            let wraps =
                matches!(&self[atom].kind, AtomKind::Floor(_, by) if by.constant().is_none());
            let found =
                (wraps && !self[atom].on_host).then(|| self.with_any_remainder(&loose, atom));
            if let Some((value, limit)) = found.flatten() {
                (loose, limits) = (value, limits.and(limit));
            }
        }
        (loose, limits)
    }

    /// A subscript with an unknown for its column, if that stays within a row, and the part of its path about the rest.
    pub fn in_whole_rows(
        &mut self,
        given: &Cond,
        path: &Cond,
        value: &Poly,
    ) -> Option<(Poly, Cond)> {
        let context =
            given.clone().and(path.relaxed(|atom| value.mentions(atom) || self.is_regular(atom)));
        let (stride, (rows, _)) = self
            .strides(value)
            .into_iter()
            .map(|stride| (stride.clone(), value.divide(&stride)))
            .find(|(stride, (_, column))| {
                self.on_host(stride)
                    && self.implies(&context, &Cond::between(0, column, stride - 1))
            })?;
        let column = Poly::from(self.unknown(None, None));
        let path = path.relaxed(|atom| rows.mentions(atom) || self[atom].on_host);
        Some((rows * &stride + &column, path.and(Cond::between(0, &column, stride - 1))))
    }

    /// Bounds on sums and products of values of small types, such as bytes.
    pub fn by_types(&self, value: &Poly) -> Option<Piece> {
        let size = |atom: &AtomId| Some(self[*atom].low?.abs().max(self[*atom].high?.abs()));
        let most = value.terms().try_fold(0i128, |sum, (atoms, factor)| {
            atoms
                .iter()
                .try_fold(factor.abs(), |term, atom| term.checked_mul(size(atom)?))?
                .checked_add(sum)
        })?;
        (most <= SMALL_RANGE).then(|| Piece {
            when: Cond::TRUE,
            low: (-most).into(),
            high: most.into(),
        })
    }

    /// Fewer pieces with the same overall least and greatest value.
    pub fn merged(&self, given: &Cond, pieces: Vec<Piece>) -> Vec<Piece> {
        let (mut kept, deadline) = (Vec::<Piece>::new(), self.deadline(EFFORT));
        for mut piece in pieces.into_iter().unique() {
            while self.is_before(deadline)
                && let Some((at, union)) = kept
                    .iter()
                    .enumerate()
                    .find_map(|(at, old)| Some((at, self.union(given, old, &piece)?)))
            {
                kept.remove(at);
                piece = union;
            }
            kept.push(piece);
        }
        kept
    }

    fn union(&self, given: &Cond, a: &Piece, b: &Piece) -> Option<Piece> {
        let under = |piece: &Piece| given.clone().and(piece.when.clone());
        if a.when == b.when {
            let low = self.ordered(&under(a), &a.low, &b.low)?.0;
            let high = self.ordered(&under(a), &a.high, &b.high)?.1;
            return Some(Piece { when: a.when.clone(), low, high });
        }
        let swallows = |(outer, inner): &(&Piece, &Piece)| {
            self.implies(&under(inner), &outer.holds(&inner.low).and(outer.holds(&inner.high)))
        };
        [(a, b), (b, a)].into_iter().find(swallows).map(|(outer, _)| outer.clone())
    }

    /// `cond` without the parts that `given` and its other parts make needless.
    pub fn simplified(&self, given: &Cond, cond: &Cond) -> Cond {
        let mut parts = cond.conjuncts().to_vec();
        for at in (0..parts.len()).rev() {
            let part = parts.remove(at);
            let rest = Cond::all(parts.iter().cloned()).and(given.clone());
            if !self.implies(&rest, &part) {
                parts.insert(
                    at,
                    match part {
                        Cond::Any(ways) => Cond::any(
                            ways.into_iter()
                                .filter(|way| self.is_possible(&rest.clone().and(way.clone()))),
                        ),
                        other => other,
                    },
                );
            }
        }
        Cond::all(parts)
    }

    /// A condition on the launcher's values under which `value >= 0` wherever `path` holds.
    pub fn never_negative(&mut self, given: &Cond, path: &Cond, value: &Poly) -> Option<Cond> {
        let Hull { pieces, assumes, .. } = self.hull(given, path, value)?;
        let holds = pieces.iter().map(|piece| Cond::at_least(&piece.low, 0));
        let check = Cond::all(assumes.into_iter().chain(holds));
        self.is_possible(&Cond::all([given.clone(), path.clone(), check.clone()])).then_some(check)
    }
}

/// The bounds that a piece's condition puts on one atom, and the rest of that condition.
struct Bounds {
    lower: Vec<Poly>,
    upper: Vec<Poly>,
    rest: Vec<Cond>,
    exact: bool,
}

impl Projection<'_> {
    fn may_go_on(&self) -> bool {
        self.cases <= MOST_CASES && self.atoms.is_before(self.deadline)
    }

    fn context(&self, piece: &Piece) -> Cond {
        self.given.clone().and(piece.when.clone())
    }

    fn free_atoms(&self, piece: &Piece) -> BTreeSet<AtomId> {
        let atoms = [piece.when.atoms(), piece.low.atoms(), piece.high.atoms()];
        atoms.into_iter().flatten().filter(|&atom| !self.atoms[atom].on_host).collect()
    }

    /// Splits on choices and alternatives until only inequalities are left.
    fn unfold(&mut self, piece: Piece) -> Option<()> {
        if !self.atoms.is_possible(&self.context(&piece)) {
            return Some(());
        }
        let free = self.free_atoms(&piece);
        if let Some(cases) = self.unwrapped(&piece, &free) {
            return cases.into_iter().try_for_each(|case| self.fork(case));
        }
        let definitions =
            free.iter().map(|&atom| (atom, &self.atoms[atom].kind)).filter_map(|atom| {
                let (quotient, AtomKind::Floor(dividend, divisor)) = atom else { return None };
                Some(Cond::between(0, &(dividend - divisor * quotient), divisor - 1))
            });
        let when = Cond::all([piece.when.clone()].into_iter().chain(definitions));
        // A quotient is replaced by its definition, which no later choice may then change.
        if when != piece.when && !free.iter().any(|&atom| self.atoms[atom].kind.choice().is_some())
        {
            let is_plain =
                |atom: AtomId| self.atoms[atom].on_host || self.atoms[atom].kind.choice().is_none();
            return when
                .atoms()
                .into_iter()
                .all(is_plain)
                .then(|| self.unfold(Piece { when, ..piece }))?;
        }
        for &atom in free.iter().rev() {
            let kind = self.atoms[atom].kind.clone();
            let Some((cond, yes, no)) = kind.choice() else { continue };
            return [(cond.clone(), yes), (cond.negated(), no)].into_iter().try_for_each(
                |(cond, value)| {
                    let (low, high) = (piece.low.with(atom, value), piece.high.with(atom, value));
                    self.fork(Piece { when: piece.when.with(atom, value).and(cond), low, high })
                },
            );
        }
        let parts = piece.when.conjuncts();
        let is_fork =
            |part: &Cond| matches!(part, Cond::Any(_)) && !part.atoms().is_disjoint(&free);
        if let Some(at) = parts.iter().position(is_fork)
            && let Cond::Any(ways) = &parts[at]
        {
            return ways.iter().try_for_each(|way| {
                let when =
                    Cond::all([&parts[..at], &parts[at + 1..], std::slice::from_ref(way)].concat());
                self.fork(Piece { when, ..piece.clone() })
            });
        }
        let ranges = free.iter().map(|&atom| match (self.atoms[atom].low, self.atoms[atom].high) {
            (Some(low), Some(high)) if high - low < SMALL_RANGE => {
                Cond::between(low, &atom.into(), high)
            }
            (Some(0), _) => Cond::at_least(atom, 0),
            _ => Cond::TRUE,
        });
        let inequalities = parts.iter().map(|part| match part {
            Cond::Zero(poly) if !self.atoms.on_host(poly) => Cond::between(0, poly, 0),
            other => other.clone(),
        });
        self.eliminate(Piece { when: Cond::all(inequalities.chain(ranges)), ..piece.clone() })
    }

    /// The cases of a remainder by one of the launcher's values, once no choice is left: one for each of a few
    /// quotients, or else a bound.
    fn unwrapped(&mut self, piece: &Piece, free: &BTreeSet<AtomId>) -> Option<Vec<Piece>> {
        let kinds = free.iter().map(|&atom| (atom, self.atoms[atom].kind.clone()));
        (self.unwraps && kinds.clone().all(|(_, kind)| kind.choice().is_none())).then_some(())?;
        let (quotient, dividend, divisor) = kinds.rev().find_map(|(atom, kind)| match kind {
            AtomKind::Floor(dividend, by) if by.constant().is_none() => Some((atom, dividend, by)),
            _ => None,
        })?;
        let within =
            |Range { start, end }| Cond::between(&divisor * start, &dividend, &divisor * end - 1);
        if self.atoms.implies(&self.context(piece), &within(QUOTIENTS)) {
            let case = |value: i128| Piece {
                when: piece.when.with(quotient, &value.into()).and(within(value..value + 1)),
                low: piece.low.with(quotient, &value.into()),
                high: piece.high.with(quotient, &value.into()),
            };
            return Some(QUOTIENTS.map(case).collect());
        }
        (piece.low == piece.high).then_some(())?;
        let (value, limits) = self.atoms.with_any_remainder(&piece.low, quotient)?;
        let when = piece.when.relaxed(|atom| atom != quotient);
        self.hull.exact = false;
        Some(vec![Piece { when: when.and(limits), low: value.clone(), high: value }])
    }

    fn fork(&mut self, piece: Piece) -> Option<()> {
        self.cases += 1;
        self.may_go_on().then(|| self.unfold(piece))?
    }

    fn eliminate(&mut self, piece: Piece) -> Option<()> {
        if !self.atoms.is_possible(&self.context(&piece)) {
            return Some(());
        }
        let free = self.free_atoms(&piece);
        let Some(&innermost) = free.last() else {
            let when = self.atoms.simplified(&self.given, &piece.when);
            self.hull.pieces.push(Piece { when, ..piece });
            return Some(());
        };
        let clean =
            free.iter().rev().map(|&atom| (atom, self.bounds(&piece, atom))).find(|(_, b)| b.exact);
        let (atom, bounds) = clean.unwrap_or_else(|| (innermost, self.bounds(&piece, innermost)));
        // A lone stride, such as BLAS's increment, may well be negative.
        if let Some((factor, _)) = piece.low.split(atom).filter(|_| self.is_one_dimensional)
            && self.atoms.on_host(&factor)
            && self.atoms.ordered(&self.context(&piece), &0.into(), &factor).is_none()
        {
            return [Cond::at_least(&factor, 0), Cond::below(&factor, 0)].into_iter().try_for_each(
                |sign| {
                    self.eliminate(Piece { when: piece.when.clone().and(sign), ..piece.clone() })
                },
            );
        }
        self.hull.exact &= bounds.exact;
        let pairs = bounds.lower.iter().cartesian_product(&bounds.upper);
        let when =
            Cond::all(bounds.rest.into_iter().chain(pairs.map(|(l, u)| Cond::at_least(u, l))));
        let context = self.given.clone().and(when.clone());
        let mut ends = Vec::new();
        for (value, is_high) in [(&piece.low, false), (&piece.high, true)] {
            let (factor, _) = value.split(atom)?;
            ends.push(if factor.is_zero() {
                vec![(Cond::TRUE, value.clone())]
            } else {
                let from_above = self.rises(&context, &factor)? == is_high;
                let candidates = if from_above { &bounds.upper } else { &bounds.lower };
                let tightest = self.tightest(&context, candidates, from_above)?;
                tightest.into_iter().map(|(cond, bound)| (cond, value.with(atom, &bound))).collect()
            });
        }
        self.cases += ends[0].len() * ends[1].len() - 1;
        for ((first, low), (second, high)) in ends[0].iter().cartesian_product(&ends[1]) {
            let when = Cond::all([when.clone(), first.clone(), second.clone()]);
            let piece = Piece { when, low: low.clone(), high: high.clone() };
            self.may_go_on().then(|| self.eliminate(piece))??;
        }
        Some(())
    }

    fn bounds(&mut self, piece: &Piece, atom: AtomId) -> Bounds {
        let mut bounds =
            Bounds { lower: Vec::new(), upper: Vec::new(), rest: Vec::new(), exact: true };
        for part in piece.when.conjuncts() {
            match part {
                Cond::NonNegative(poly) if poly.mentions(atom) => match self.solved(poly, atom) {
                    Some((bound, true)) => bounds.upper.push(bound),
                    Some((bound, false)) => bounds.lower.push(bound),
                    None => bounds.exact = false,
                },
                other => bounds.rest.push(other.clone()),
            }
        }
        bounds
    }

    /// Solves `poly >= 0` for `atom`, giving a bound and whether it is an upper one.
    fn solved(&mut self, poly: &Poly, atom: AtomId) -> Option<(Poly, bool)> {
        let (factor, rest) = poly.split(atom)?;
        // The launcher divides by the factor, so its sign must hold outside this piece too.
        let is_upper = [true, false].into_iter().find(|&is_upper| {
            let size = if is_upper { -&factor } else { factor.clone() };
            self.atoms.implies(&self.given, &Cond::at_least(size, 1))
        })?;
        let quotient = self.atoms.floor(rest.clone(), if is_upper { -&factor } else { factor });
        let is_usable = |found: AtomId| self.atoms[found].on_host || rest.mentions(found);
        let bound = if is_upper { quotient } else { -&quotient };
        bound.atoms().into_iter().all(is_usable).then_some((bound, is_upper))
    }

    /// Whether a value with this factor grows with its atom. An open sign is assumed to be that of
    /// the leading term, as strides are rarely negative.
    fn rises(&mut self, context: &Cond, factor: &Poly) -> Option<bool> {
        if let Some((low, _)) = self.atoms.ordered(context, &0.into(), factor) {
            return Some(low.is_zero());
        }
        let rises = factor.terms().last()?.1 > 0;
        let sign = Cond::at_least(if rises { factor.clone() } else { -factor }, 0);
        self.atoms.on_host(factor).then(|| {
            self.given = self.given.clone().and(sign.clone());
            self.hull.assumes.push(sign);
            rises
        })
    }

    /// Each candidate that can be the binding one, with the condition under which it is.
    fn tightest(
        &mut self,
        context: &Cond,
        candidates: &[Poly],
        upper: bool,
    ) -> Option<Vec<(Cond, Poly)>> {
        let binds =
            |a: &Poly, b: &Poly| if upper { Cond::at_least(b, a) } else { Cond::at_least(a, b) };
        let mut kept: Vec<Poly> = Vec::new();
        for candidate in candidates {
            if !kept.iter().any(|old| self.atoms.implies(context, &binds(old, candidate))) {
                kept.retain(|old| !self.atoms.implies(context, &binds(candidate, old)));
                kept.push(candidate.clone());
            }
        }
        let (fixed, mut kept): (Vec<_>, Vec<_>) =
            kept.into_iter().partition(|b| self.atoms.on_host(b));
        let pick = if upper { Atoms::min } else { Atoms::max };
        kept.extend(fixed.into_iter().reduce(|a, b| pick(self.atoms, context, a, b)));
        let case =
            |bound: &Poly| (Cond::all(kept.iter().map(|other| binds(bound, other))), bound.clone());
        (!kept.is_empty()).then(|| kept.iter().map(case).collect())
    }
}
