//! The hull of a subscript whose parts follow different counters, as in `wrap(y + dy) * n + wrap(x + dx)`.
//! The cases of the parts then add up, where those of the whole would multiply.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::hull::{EFFORT, Hull};
use super::{AtomId, AtomKind, Atoms, Cond, Piece, Poly};

/// A subscript with no more choices than this, and no remainder, is as well taken whole.
const FEW_CHOICES: usize = 3;
/// The most alternatives of a path that tie parts together, and the most pieces for one of them.
const MOST_CASES: usize = 16;

type Counters = BTreeSet<AtomId>;

impl Atoms {
    /// Whether a subscript, or the row that its path names, wraps around or has many cases.
    pub(super) fn has_many_cases(&self, path: &Cond, value: &Poly) -> bool {
        let equations = path.conjuncts().iter().filter(|part| matches!(part, Cond::Zero(_)));
        let atoms = self
            .closure(equations.flat_map(Cond::atoms).chain(value.atoms()), |atom| !atom.on_host);
        let kinds = atoms.iter().filter(|&&atom| !self[atom].on_host).map(|&atom| &self[atom].kind);
        let wraps =
            |kind: &AtomKind| matches!(kind, AtomKind::Floor(_, by) if by.constant().is_none());
        kinds.clone().any(wraps) || kinds.filter_map(AtomKind::choice).count() > FEW_CHOICES
    }

    /// Like [`Atoms::hull`], for a path and a value that are regular.
    pub(super) fn hull_by_parts(
        &mut self,
        given: &Cond,
        path: &Cond,
        value: &Poly,
    ) -> Option<Hull> {
        let (ties, plain): (Vec<_>, Vec<_>) = path.conjuncts().iter().cloned().partition(|part| {
            matches!(part, Cond::Any(_)) && !self.counters(part.atoms()).is_empty()
        });
        let mut paths = vec![Cond::all(plain)];
        for tie in ties {
            let Cond::Any(ways) = tie else { continue };
            let cases = paths.into_iter().cartesian_product(ways).map(|(path, way)| path.and(way));
            paths =
                cases.filter(|path| self.is_possible(&given.clone().and(path.clone()))).collect();
            (paths.len() <= MOST_CASES).then_some(())?;
        }
        let mut hull = Hull { pieces: Vec::new(), exact: true, assumes: Vec::new() };
        let deadline = self.deadline(EFFORT);
        for path in paths {
            self.add_sum(&mut hull, given, &path, value, deadline)?;
        }
        let given = Cond::all(hull.assumes.iter().cloned()).and(given.clone());
        hull.pieces = self.as_one(&given, hull.pieces);
        Some(hull)
    }

    /// The iteration numbers that some atoms follow from.
    fn counters(&self, atoms: impl IntoIterator<Item = AtomId>) -> Counters {
        let mut all = self.closure(atoms, |atom| !atom.on_host);
        all.retain(|&atom| matches!(self[atom].kind, AtomKind::Iteration(_)));
        all
    }

    /// Adds the pieces of `value` as the sum of its independent parts.
    fn add_sum(
        &mut self,
        hull: &mut Hull,
        given: &Cond,
        path: &Cond,
        value: &Poly,
        deadline: usize,
    ) -> Option<()> {
        let terms = value.terms().map(|(atoms, factor)| {
            (self.counters(atoms.iter().copied()), Poly::from_terms([(atoms.clone(), factor)]))
        });
        let tests = path.conjuncts().iter().map(|test| (self.counters(test.atoms()), test.clone()));
        let (terms, tests) = (terms.collect_vec(), tests.collect_vec());
        let mut parts = Vec::<Counters>::new();
        for tied in terms.iter().map(|term| &term.0).chain(tests.iter().map(|test| &test.0)) {
            let joined = parts.extract_if(.., |part| !part.is_disjoint(tied)).flatten();
            let joined: Counters = joined.chain(tied.iter().copied()).collect();
            parts.extend((!joined.is_empty()).then_some(joined));
        }
        let within = |part: &Counters| {
            let belongs = |own: &Counters| own.is_empty() == part.is_empty() && own.is_subset(part);
            let terms = terms.iter().filter(|term| belongs(&term.0));
            let tests = tests.iter().filter(|test| belongs(&test.0)).map(|test| test.1.clone());
            (terms.fold(Poly::from(0), |sum, term| sum + &term.1), Cond::all(tests))
        };
        let (fixed, when) = within(&Counters::new());
        when.polys().into_iter().chain([&fixed]).all(|poly| self.on_host(poly)).then_some(())?;
        let mut sums = vec![Piece { when, low: fixed.clone(), high: fixed }];
        for (value, when) in parts.iter().map(within) {
            let context = given.clone().and(path.clone());
            let (stride, steps) = self.without_stride(&context, value);
            let sign = Cond::at_least(&stride, 0);
            hull.assumes.extend((!self.implies(&context, &sign)).then_some(sign));
            let found = self.projected(given, when, &steps, deadline, true)?;
            hull.exact &= found.exact;
            let given = Cond::all(found.assumes.iter().cloned()).and(given.clone());
            hull.assumes.extend(found.assumes);
            let pieces = self.as_one(&given, found.pieces);
            let pairs = sums.iter().cartesian_product(&pieces).map(|(sum, piece)| Piece {
                when: sum.when.clone().and(piece.when.clone()),
                low: &sum.low + &piece.low * &stride,
                high: &sum.high + &piece.high * &stride,
            });
            sums = pairs.collect();
            (sums.len() <= MOST_CASES).then_some(())?;
        }
        sums.retain(|sum| self.is_possible(&given.clone().and(sum.when.clone())));
        hull.pieces.extend(sums);
        Some(())
    }

    /// Writes `value` as a product, of which the first factor is the launcher's, and is taken not to be negative.
    fn without_stride(&self, context: &Cond, value: Poly) -> (Poly, Poly) {
        let varying = value.atoms().into_iter().filter(|&atom| !self[atom].on_host);
        let found = varying.filter_map(|atom| value.split(atom)).find_map(|(stride, _)| {
            let is_likely = stride.degree() > 0 && stride.terms().last()?.1 > 0;
            (is_likely && self.on_host(&stride)).then_some(())?;
            let (steps, rest) = value.divide(&stride);
            (rest.is_zero() && self.is_possible(&Cond::at_least(&stride, 1).and(context.clone())))
                .then_some((stride, steps))
        });
        found.unwrap_or((1.into(), value))
    }

    /// One piece in place of several, if they have the same ends together wherever any of them holds.
    fn as_one(&self, given: &Cond, pieces: Vec<Piece>) -> Vec<Piece> {
        let under = |when: &Cond| given.clone().and(when.clone());
        let any = Cond::any(pieces.iter().map(|piece| piece.when.clone()));
        let end = |of: fn(&Piece) -> &Poly, sign: i128| {
            pieces.iter().map(of).unique().find(|&end| {
                let reached =
                    pieces.iter().map(|piece| piece.when.clone().and(Cond::equal(of(piece), end)));
                let is_within = |piece| Cond::at_least((end - of(piece)) * sign, 0);
                pieces.iter().all(|piece| self.implies(&under(&piece.when), &is_within(piece)))
                    && self.implies(&under(&any), &Cond::any(reached))
            })
        };
        let Some((low, high)) = end(|piece| &piece.low, -1).zip(end(|piece| &piece.high, 1)) else {
            return self.merged(given, pieces);
        };
        let tests = pieces.iter().flat_map(|piece| piece.when.conjuncts()).unique();
        let common = Cond::all(
            tests
                .filter(|test| pieces.iter().all(|piece| self.implies(&under(&piece.when), test)))
                .cloned(),
        );
        let when = if self.implies(&under(&common), &any) { common } else { any };
        vec![Piece { when: self.simplified(given, &when), low: low.clone(), high: high.clone() }]
    }
}
