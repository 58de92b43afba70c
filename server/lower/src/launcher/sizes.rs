//! The launcher's tests that no formula overflows a `long long`, where the types leave that open.

use std::collections::BTreeMap;
use std::mem::take;

use itertools::Itertools;
use kernlift_analysis::{AtomId, AtomKind, INPUT_LIMIT, LOADED, Monomial, Poly, ROWS};
use kernlift_ir::{BinaryOp, FloatType};
use kernlift_kir::{Expr, expr};

use super::formulas::LARGEST_CONSTANT;
use crate::lowerer::Lowerer;

/// A little less than the largest `long long`, and than what is left of it beside a constant.
const LARGEST_SUM: f64 = 9e18;
const LARGEST_TERM: f64 = 4e18;

#[derive(Default)]
pub struct Sizes {
    /// The formulas lowered so far that may not fit a `long long`.
    unbounded: Vec<Poly>,
    /// The largest magnitudes of their atoms, as far as they have been worked out.
    bounds: BTreeMap<AtomId, f64>,
}

fn number(digits: String) -> Expr {
    Expr::float(&digits, FloatType::Double)
}

fn is_small(term: Expr) -> Expr {
    expr!("$term <= KERNLIFT_LARGEST_TERM", term)
}

impl Lowerer<'_> {
    /// What the launcher's own variables stay below: the rows of a table, or the iterations.
    fn named_limit(&self, name: &str) -> Vec<Poly> {
        let counts =
            [0, self.plan.cut_level()].map(|level| self.plan.levels[level].threads.clone());
        if [&ROWS[..], &LOADED, &kernlift_plan::LONGEST, &kernlift_plan::LONGEST_ROWS]
            .concat()
            .contains(&name)
        {
            vec![i128::from(i32::MAX).into()]
        } else {
            counts.into_iter().dedup().collect()
        }
    }

    /// Values whose magnitudes add up to at least that of an atom. `None` for one that is given.
    fn constituents(&self, atom: AtomId) -> Option<Vec<Poly>> {
        Some(match &self.trace.atoms[atom].kind {
            AtomKind::Named(name) => self.named_limit(name),
            AtomKind::Operation(BinaryOp::ShiftLeft, ..) => vec![(1i128 << 32).into()],
            AtomKind::Floor(a, _)
            | AtomKind::Operation(
                BinaryOp::Divide | BinaryOp::Remainder | BinaryOp::ShiftRight,
                a,
                _,
            ) => vec![a.clone()],
            AtomKind::Min(a, b)
            | AtomKind::Max(a, b)
            | AtomKind::Select(_, a, b)
            | AtomKind::Operation(_, a, b) => vec![a.clone(), b.clone()],
            _ => return None,
        })
    }

    /// The most that a formula's terms can add up to.
    fn bound(&mut self, poly: &Poly) -> f64 {
        let terms = poly.terms().map(|(atoms, factor)| {
            atoms.iter().map(|&atom| self.atom_bound(atom)).product::<f64>() * factor.abs() as f64
        });
        terms.sum()
    }

    fn atom_bound(&mut self, atom: AtomId) -> f64 {
        if let Some(&known) = self.launcher.sizes.bounds.get(&atom) {
            return known;
        }
        let found = &self.trace.atoms[atom];
        let declared = found.low.zip(found.high).map(|(low, high)| high.max(-low) as f64);
        let bound = match self.constituents(atom) {
            Some(parts) => {
                let each = parts.iter().map(|part| self.bound(part)).collect_vec();
                let is_choice = found.kind.choice().is_some();
                let bound = if is_choice { each[0].max(each[1]) } else { each.iter().sum() };
                declared.map_or(bound, |declared| declared.min(bound))
            }
            None => declared.unwrap_or(INPUT_LIMIT as f64),
        };
        self.launcher.sizes.bounds.insert(atom, bound.max(1.0));
        bound.max(1.0)
    }

    /// Notes a formula that is being lowered.
    pub fn note_size(&mut self, poly: &Poly) {
        let fits = match poly.constant() {
            Some(value) => value.abs() <= i64::MAX.into(),
            None => self.bound(poly) < LARGEST_SUM,
        };
        if !fits && !self.launcher.sizes.unbounded.contains(poly) {
            self.launcher.sizes.unbounded.push(poly.clone());
        }
    }

    /// A bound on a formula's magnitude in those of its atoms, without the launcher's own variables.
    fn without_variables(&self, poly: &Poly) -> Poly {
        let atoms = &self.trace.atoms;
        let is_named = |atom: AtomId| matches!(atoms[atom].kind, AtomKind::Named(_));
        let positive = poly.terms().map(|(atoms, factor)| (atoms.clone(), factor.abs()));
        Poly::from_terms(positive).substitute(&mut |atom| {
            let has_variable = atoms.closure([atom], |_| true).into_iter().any(is_named);
            let parts = self.constituents(atom).filter(|_| has_variable)?;
            parts.iter().map(|part| self.without_variables(part)).reduce(|a, b| a + b)
        })
    }

    /// Tests that the formulas lowered since the last call are exact.
    pub fn size_checks(&mut self) -> Vec<Expr> {
        let mut weights = BTreeMap::<Monomial, f64>::new();
        for poly in take(&mut self.launcher.sizes.unbounded) {
            if poly.constant_term().abs() > LARGEST_CONSTANT {
                return vec![is_small(number(format!("{}.0", poly.constant_term().abs())))];
            }
            let poly = self.without_variables(&(&poly - poly.constant_term()));
            for (atoms, factor) in poly.terms() {
                let weight = weights.entry(atoms.clone()).or_default();
                *weight = weight.max(factor as f64 * poly.terms().count() as f64);
            }
        }
        weights.retain(|atoms, weight| {
            *weight * self.bound(&Poly::from_terms([(atoms.clone(), 1)])) > LARGEST_TERM
        });
        let is_implied = |(atoms, weight): &(&Monomial, &f64)| {
            let divides = |other: &Monomial| {
                let counts = other.iter().counts();
                atoms.iter().counts().iter().all(|(atom, count)| counts.get(atom) >= Some(count))
            };
            weights
                .iter()
                .any(|(other, larger)| other != *atoms && larger >= *weight && divides(other))
        };
        let tests = weights.iter().filter(|entry| !is_implied(entry)).map(|(atoms, weight)| {
            let sizes = atoms
                .iter()
                .map(|&atom| Expr::call("kernlift_factor_size", [self.formula(&atom.into())]));
            is_small(sizes.fold(number(format!("{weight:?}")), Expr::times))
        });
        let tests = tests.collect();
        self.launcher.sizes.unbounded.clear();
        tests
    }
}
