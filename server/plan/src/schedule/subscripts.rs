//! A subscript as a formula in the numbers of iterations, which a thread can work out for any of them.

use std::collections::BTreeMap;

use kernlift_analysis::{AtomId, AtomKind, Atoms, Cond, Poly};

/// Choices that nest deeper than this are no rule for a border.
const DEEPEST: usize = 4;

/// A polynomial in iterations and the launcher's values, plus terms with factors that are the launcher's.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sum {
    pub plain: Poly,
    pub terms: BTreeMap<Term, Poly>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Term {
    Choice(Test, Sum, Sum),
    /// C's `%`, by a positive divisor.
    Remainder(Sum, Poly),
    /// The same, but never negative.
    Modulo(Sum, Poly),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Test {
    NonNegative(Sum),
    Zero(Sum),
    All(Vec<Test>),
    Any(Vec<Test>),
}

impl Test {
    fn sums(&self) -> Vec<&Sum> {
        match self {
            Test::NonNegative(sum) | Test::Zero(sum) => vec![sum],
            Test::All(parts) | Test::Any(parts) => parts.iter().flat_map(Test::sums).collect(),
        }
    }
}

impl Term {
    /// The polynomials in it at any depth, each with whether it is only tested.
    pub fn polys(&self) -> Vec<(bool, &Poly)> {
        match self {
            Term::Remainder(sum, _) | Term::Modulo(sum, _) => sum.polys(),
            Term::Choice(test, yes, no) => {
                let tested = test.sums().into_iter().flat_map(Sum::polys);
                [yes.polys(), no.polys(), tested.map(|(_, poly)| (true, poly)).collect()].concat()
            }
        }
    }
}

impl Sum {
    /// `poly` after a change of variables. `None` if data have a say in it, or it is no such sum.
    pub(super) fn of(atoms: &Atoms, poly: &Poly, change: &dyn Fn(&Poly) -> Poly) -> Option<Sum> {
        Builder { atoms, change }.sum(poly, DEEPEST)
    }

    pub(super) fn polys(&self) -> Vec<(bool, &Poly)> {
        [(false, &self.plain)].into_iter().chain(self.terms.keys().flat_map(Term::polys)).collect()
    }
}

struct Builder<'a> {
    atoms: &'a Atoms,
    change: &'a dyn Fn(&Poly) -> Poly,
}

impl Builder<'_> {
    fn sum(&self, poly: &Poly, depth: usize) -> Option<Sum> {
        let is_term = |atom: &AtomId| {
            !self.atoms[*atom].on_host && !matches!(self.atoms[*atom].kind, AtomKind::Iteration(_))
        };
        let (mut plain, mut terms) = ((self.change)(poly), BTreeMap::<Term, Poly>::new());
        while let Some(atom) = plain.atoms().into_iter().rfind(is_term) {
            let depth = depth.checked_sub(1)?;
            let (mut factor, rest) = plain.split(atom).filter(|(by, _)| self.atoms.on_host(by))?;
            plain = rest;
            let term = match self.quotient(atom) {
                Some((dividend, divisor, is_floored)) => {
                    let (scale, left) = factor.divide(&-divisor);
                    (left.is_zero() && self.atoms.on_host(divisor)).then_some(())?;
                    (plain, factor) = (plain - &scale * (self.change)(dividend), scale);
                    self.remainder(self.sum(dividend, depth)?, divisor, is_floored)
                }
                None => {
                    let (cond, yes, no) = self.atoms[atom].kind.choice()?;
                    Term::Choice(
                        self.test(&cond, depth)?,
                        self.sum(yes, depth)?,
                        self.sum(no, depth)?,
                    )
                }
            };
            let known = terms.entry(term).or_default();
            *known = &*known + factor;
        }
        Some(Sum { plain, terms })
    }

    /// The dividend and the divisor of a quotient, and whether it is rounded down rather than towards zero.
    fn quotient(&self, atom: AtomId) -> Option<(&Poly, &Poly, bool)> {
        let floor = |poly: &Poly| match &self.atoms[poly.atom()?].kind {
            AtomKind::Floor(dividend, divisor) => Some((dividend, divisor)),
            _ => None,
        };
        let AtomKind::Select(sign, down, up) = &self.atoms[atom].kind else {
            return floor(&atom.into()).map(|(dividend, divisor)| (dividend, divisor, true));
        };
        let (dividend, divisor) = floor(down)?;
        (floor(&-up)? == (&-dividend, divisor) && *sign == Cond::at_least(dividend, 0))
            .then_some((dividend, divisor, false))
    }

    /// Leaves out the divisor that a program adds to keep a dividend positive, so that `i - 1` and `i + 1` wrap alike.
    fn remainder(&self, mut dividend: Sum, divisor: &Poly, is_floored: bool) -> Term {
        if !is_floored {
            return Term::Remainder(dividend, divisor.clone());
        }
        dividend.plain = &dividend.plain - strides_in(&dividend.plain, divisor) * divisor;
        Term::Modulo(dividend, divisor.clone())
    }

    fn test(&self, cond: &Cond, depth: usize) -> Option<Test> {
        let each = |parts: &[Cond]| -> Option<Vec<Test>> {
            parts.iter().map(|part| self.test(part, depth)).collect()
        };
        Some(match cond {
            Cond::NonNegative(poly) => Test::NonNegative(self.sum(poly, depth)?),
            Cond::Zero(poly) => Test::Zero(self.sum(poly, depth)?),
            Cond::All(parts) => Test::All(each(parts)?),
            Cond::Any(parts) => Test::Any(each(parts)?),
        })
    }
}

/// How many times a polynomial holds a stride. Its constant term is rounded to the nearest multiple.
pub(super) fn strides_in(poly: &Poly, stride: &Poly) -> Poly {
    let (whole, rest) = poly.divide(stride);
    let rounded = stride.constant().filter(|&size| size != 0).map_or(0, |size| {
        (2 * rest.constant_term() * size.signum() + size.abs()).div_euclid(2 * size.abs())
    });
    whole + rounded
}
