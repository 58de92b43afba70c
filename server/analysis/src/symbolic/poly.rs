//! Polynomials with integer coefficients.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::{Add, Mul, Neg, Sub};
use std::rc::Rc;

use rustc_hash::FxBuildHasher;
use smallvec::{SmallVec, smallvec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AtomId(pub(super) u32);

/// A sorted product of atoms. The empty one is the constant term.
pub type Monomial = SmallVec<[AtomId; 4]>;

/// The prover copies, compares and hashes these far more often than it makes them.
#[derive(Clone, Debug, Eq)]
pub struct Poly {
    /// Sorted, each monomial once, and no factor zero.
    terms: Rc<[(Monomial, i128)]>,
    hash: u64,
}

/// The trace keeps coefficients far below this, and a wrapped one would prove falsehoods.
const OVERFLOW: &str = "a symbolic coefficient exceeds 127 bits";

impl Hash for Poly {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

impl PartialEq for Poly {
    fn eq(&self, other: &Poly) -> bool {
        self.hash == other.hash
            && (Rc::ptr_eq(&self.terms, &other.terms) || self.terms == other.terms)
    }
}

impl Ord for Poly {
    fn cmp(&self, other: &Poly) -> Ordering {
        self.terms.cmp(&other.terms)
    }
}

impl PartialOrd for Poly {
    fn partial_cmp(&self, other: &Poly) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Default for Poly {
    fn default() -> Poly {
        Poly::from_terms([])
    }
}

impl From<i128> for Poly {
    fn from(value: i128) -> Poly {
        Poly::from_terms([(Monomial::new(), value)])
    }
}

impl From<AtomId> for Poly {
    fn from(atom: AtomId) -> Poly {
        Poly::from_terms([(smallvec![atom], 1)])
    }
}

impl Poly {
    pub fn from_terms(terms: impl IntoIterator<Item = (Monomial, i128)>) -> Poly {
        let mut terms: SmallVec<[_; 8]> = terms.into_iter().collect();
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|later, earlier| {
            let is_alike = later.0 == earlier.0;
            if is_alike {
                earlier.1 = earlier.1.checked_add(later.1).expect(OVERFLOW);
            }
            is_alike
        });
        terms.retain(|(_, factor)| *factor != 0);
        Poly { hash: FxBuildHasher.hash_one(&terms), terms: terms.drain(..).collect() }
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Monomial, i128)> {
        self.terms.iter().map(|(monomial, factor)| (monomial, *factor))
    }

    fn owned_terms(&self) -> impl Iterator<Item = (Monomial, i128)> {
        self.terms().map(|(monomial, factor)| (Monomial::from_slice(monomial), factor))
    }

    pub fn is_zero(&self) -> bool {
        self.terms.is_empty()
    }

    pub fn constant(&self) -> Option<i128> {
        (self.degree() == 0).then(|| self.constant_term())
    }

    pub fn constant_term(&self) -> i128 {
        self.terms().next().filter(|(monomial, _)| monomial.is_empty()).map_or(0, |term| term.1)
    }

    /// The atom that this polynomial consists of.
    pub fn atom(&self) -> Option<AtomId> {
        match &self.terms[..] {
            [(monomial, 1)] if monomial.len() == 1 => Some(monomial[0]),
            _ => None,
        }
    }

    pub fn degree(&self) -> usize {
        self.terms().map(|(monomial, _)| monomial.len()).max().unwrap_or(0)
    }

    /// The largest magnitude among the coefficients, the constant term aside.
    pub fn largest_factor(&self) -> i128 {
        self.terms().filter(|(m, _)| !m.is_empty()).map(|(_, f)| f.abs()).max().unwrap_or(0)
    }

    pub fn atoms(&self) -> BTreeSet<AtomId> {
        self.each_atom().collect()
    }

    /// With repetitions.
    pub(super) fn each_atom(&self) -> impl Iterator<Item = AtomId> {
        self.terms().flat_map(|(monomial, _)| monomial).copied()
    }

    pub fn mentions(&self, atom: AtomId) -> bool {
        self.each_atom().any(|found| found == atom)
    }

    /// Writes this as `factor * atom + rest`, unless `atom` occurs squared.
    pub fn split(&self, atom: AtomId) -> Option<(Poly, Poly)> {
        let factor = Poly::from_terms(
            self.terms()
                .filter_map(|(monomial, factor)| Some((without(monomial, &[atom])?, factor))),
        );
        let rest = Poly::from_terms(self.owned_terms().filter(|term| !term.0.contains(&atom)));
        (!factor.mentions(atom)).then_some((factor, rest))
    }

    /// Gives `(quotient, rest)` with `self == quotient * divisor + rest`.
    pub fn divide(&self, divisor: &Poly) -> (Poly, Poly) {
        let order = |(monomial, _): &(Monomial, i128)| (monomial.len(), monomial.clone());
        let (mut quotient, mut rest) = (Poly::default(), self.clone());
        let Some((lead, lead_factor)) = divisor.owned_terms().max_by_key(order) else {
            return (quotient, rest);
        };
        let reduced = |(monomial, factor): (Monomial, i128)| {
            let monomial = without(&monomial, &lead).filter(|_| factor % lead_factor == 0)?;
            Some((monomial, factor / lead_factor))
        };
        while let Some(term) = rest.owned_terms().filter_map(reduced).max_by_key(order) {
            let term = Poly::from_terms([term]);
            rest = rest - &term * divisor;
            quotient = quotient + term;
        }
        (quotient, rest)
    }

    /// Replaces each atom for which `value` gives a polynomial.
    pub fn substitute(&self, value: &mut impl FnMut(AtomId) -> Option<Poly>) -> Poly {
        let mut terms = Vec::new();
        for (monomial, factor) in self.terms() {
            let (mut kept, mut values) = (Monomial::new(), Vec::new());
            for &atom in monomial {
                match value(atom) {
                    Some(found) => values.push(found),
                    None => kept.push(atom),
                }
            }
            match values.into_iter().reduce(Mul::mul) {
                Some(times) => terms.extend(scaled(&times, &kept, factor)),
                None => terms.push((kept, factor)),
            }
        }
        Poly::from_terms(terms)
    }

    pub fn with(&self, atom: AtomId, value: &Poly) -> Poly {
        self.substitute(&mut |found| (found == atom).then(|| value.clone()))
    }
}

/// `monomial` divided by `part`.
pub(super) fn without(monomial: &Monomial, part: &[AtomId]) -> Option<Monomial> {
    let mut rest = monomial.clone();
    for atom in part {
        rest.remove(rest.iter().position(|found| found == atom)?);
    }
    Some(rest)
}

fn sum(left: &Poly, right: &Poly) -> Poly {
    Poly::from_terms(left.owned_terms().chain(right.owned_terms()))
}

fn difference(left: &Poly, right: &Poly) -> Poly {
    if right.is_zero() {
        return left.clone();
    }
    Poly::from_terms(left.owned_terms().chain(right.owned_terms().map(|(m, f)| (m, -f))))
}

fn scaled(poly: &Poly, by: &Monomial, factor: i128) -> impl Iterator<Item = (Monomial, i128)> {
    poly.owned_terms().map(move |(mut monomial, coefficient)| {
        monomial.extend_from_slice(by);
        monomial.sort_unstable();
        (monomial, coefficient.checked_mul(factor).expect(OVERFLOW))
    })
}

fn product(left: &Poly, right: &Poly) -> Poly {
    Poly::from_terms(left.terms().flat_map(|(monomial, factor)| scaled(right, monomial, factor)))
}

macro_rules! operator {
    ($name:ident, $method:ident, $function:ident) => {
        operator!($name, $method, $function, Poly);
        operator!($name, $method, $function, &Poly);
    };
    ($name:ident, $method:ident, $function:ident, $left:ty) => {
        impl<Right: Into<Poly>> $name<Right> for $left {
            type Output = Poly;

            fn $method(self, right: Right) -> Poly {
                $function(&self, &right.into())
            }
        }
    };
}

operator!(Add, add, sum);
operator!(Sub, sub, difference);
operator!(Mul, mul, product);

impl From<&Poly> for Poly {
    fn from(poly: &Poly) -> Poly {
        poly.clone()
    }
}

impl Neg for &Poly {
    type Output = Poly;

    fn neg(self) -> Poly {
        difference(&Poly::default(), self)
    }
}
