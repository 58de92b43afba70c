//! The unknowns of the polynomials: what each stands for, where it varies, and what is known of it.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Index;

use kernlift_ir::{BinaryOp, ExprId, IntType};

use super::prover::Memory;
use super::{AtomId, Cond, Poly};
use crate::model::{InputId, Location, LoopId};

/// The launcher checks that the 64-bit values in its formulas stay within this magnitude, so that
/// `long long` arithmetic on them is exact.
pub const INPUT_LIMIT: i128 = 1 << 60;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum AtomKind {
    /// An integer input's value before the loop.
    Input(InputId),
    /// 1 if a pointer input is not null, else 0.
    IsSet(InputId),
    /// The first pointer input minus the second, in elements.
    Distance(InputId, InputId),
    /// An integer in memory that the loop never writes.
    Load(Box<Location>),
    /// A variable of the launcher.
    Named(&'static str),
    /// How many iterations of a loop came before this one.
    Iteration(LoopId),
    /// The quotient rounded down. The divisor is known or checked to be positive.
    Floor(Poly, Poly),
    Min(Poly, Poly),
    Max(Poly, Poly),
    Select(Cond, Poly, Poly),
    /// An operation that is not modelled, but that gives the same result for the same operands.
    Operation(BinaryOp, Poly, Poly),
    /// A value that would be this polynomial if the expression could be shown not to wrap.
    Wrapped(ExprId, IntType, Poly),
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Atom {
    pub kind: AtomKind,
    /// The innermost loop in whose iterations it may differ.
    pub level: Option<LoopId>,
    /// Whether the launcher can compute it.
    pub on_host: bool,
    pub low: Option<i128>,
    pub high: Option<i128>,
    /// Holds whatever the other atoms are, so that assuming it never rules out an execution.
    pub definition: Cond,
}

#[derive(Clone, Debug, Default)]
pub struct Atoms {
    atoms: Vec<Atom>,
    interned: HashMap<AtomKind, AtomId>,
    /// Each loop's parent. A parent's id is below its children's.
    parents: Vec<Option<LoopId>>,
    pub(super) memory: RefCell<Memory>,
}

impl Index<AtomId> for Atoms {
    type Output = Atom;

    fn index(&self, id: AtomId) -> &Atom {
        &self.atoms[id.0 as usize]
    }
}

impl AtomKind {
    pub fn operands(&self) -> BTreeSet<AtomId> {
        self.polys().into_iter().flat_map(Poly::atoms).collect()
    }

    fn polys(&self) -> Vec<&Poly> {
        match self {
            AtomKind::Load(location) => location.subscripts(),
            AtomKind::Floor(a, b)
            | AtomKind::Min(a, b)
            | AtomKind::Max(a, b)
            | AtomKind::Operation(_, a, b) => vec![a, b],
            AtomKind::Select(cond, a, b) => [cond.polys(), vec![a, b]].concat(),
            AtomKind::Wrapped(_, _, poly) => vec![poly],
            _ => Vec::new(),
        }
    }

    /// The condition and the two values of an atom that picks one of them.
    pub fn choice(&self) -> Option<(Cond, &Poly, &Poly)> {
        match self {
            AtomKind::Min(a, b) => Some((Cond::at_least(b, a), a, b)),
            AtomKind::Max(a, b) => Some((Cond::at_least(a, b), a, b)),
            AtomKind::Select(cond, a, b) => Some((cond.clone(), a, b)),
            _ => None,
        }
    }

    fn definition(&self, value: &Poly) -> Cond {
        if let Some((cond, yes, no)) = self.choice() {
            return cond
                .clone()
                .and(Cond::equal(value, yes))
                .or(cond.negated().and(Cond::equal(value, no)));
        }
        if let AtomKind::Operation(BinaryOp::Divide, dividend, divisor) = self
            && let Some(divisor @ 1..) = divisor.constant()
        {
            let rest = dividend - value * divisor;
            let upward = Cond::at_least(dividend, 0).and(Cond::between(0, &rest, divisor - 1));
            return upward.or(Cond::below(dividend, 0).and(Cond::between(1 - divisor, &rest, 0)));
        }
        let AtomKind::Floor(dividend, divisor) = self else { return Cond::TRUE };
        let remainder = Cond::between(0, &(dividend - divisor * value), divisor - 1);
        let sign = match divisor.constant() {
            Some(_) => Cond::TRUE,
            None => Cond::below(dividend, 0).or(Cond::at_least(value, 0)),
        };
        Cond::below(divisor, 1).or(remainder.and(sign))
    }
}

impl Atoms {
    pub fn new_loop(&mut self, parent: Option<LoopId>) -> LoopId {
        self.parents.push(parent);
        LoopId(self.parents.len() - 1)
    }

    /// Whether `inner` is `outer` or lies inside it.
    pub fn is_within(&self, inner: Option<LoopId>, outer: LoopId) -> bool {
        std::iter::successors(inner, |found| self.parents[found.0]).any(|found| found == outer)
    }

    pub fn varies_in(&self, atom: AtomId, outer: LoopId) -> bool {
        self.is_within(self[atom].level, outer)
    }

    pub fn is_fixed_in(&self, poly: &Poly, outer: LoopId) -> bool {
        poly.each_atom().all(|atom| !self.varies_in(atom, outer))
    }

    pub fn on_host(&self, poly: &Poly) -> bool {
        poly.each_atom().all(|atom| self[atom].on_host)
    }

    fn push(&mut self, atom: Atom) -> AtomId {
        self.atoms.push(atom);
        AtomId(self.atoms.len() as u32 - 1)
    }

    /// A value about which nothing is known but its range.
    pub fn unknown(&mut self, level: Option<LoopId>, range: Option<(i128, i128)>) -> AtomId {
        let (low, high) = range.unzip();
        let (kind, definition) = (AtomKind::Unknown, Cond::TRUE);
        self.push(Atom { kind, level, on_host: false, low, high, definition })
    }

    pub fn unknown_condition(&mut self, level: Option<LoopId>) -> Cond {
        Cond::at_least(self.unknown(level, None), 1)
    }

    pub fn iteration(&mut self, of: LoopId) -> AtomId {
        let (kind, definition) = (AtomKind::Iteration(of), Cond::TRUE);
        self.push(Atom {
            kind,
            level: Some(of),
            on_host: false,
            low: Some(0),
            high: None,
            definition,
        })
    }

    /// The one atom for `kind`, whose value follows from its operands. With `computable`, the
    /// launcher may work it out wherever it knows those.
    pub fn derived(&mut self, kind: AtomKind, ty: Option<IntType>, computable: bool) -> AtomId {
        if let Some(&known) = self.interned.get(&kind) {
            return known;
        }
        let operands = kind.operands();
        let level = operands.iter().map(|&atom| self[atom].level).max().flatten();
        // The launcher computes in `long long`.
        let fits = kind.polys().iter().all(|poly| poly.constant_term().abs() <= i64::MAX.into());
        let on_host = computable && fits && operands.iter().all(|&atom| self[atom].on_host);
        let limit = if on_host { INPUT_LIMIT } else { i128::MAX };
        let (low, high) = ty.map(|ty| (ty.lowest().max(-limit), ty.highest().min(limit))).unzip();
        let definition = kind.definition(&AtomId(self.atoms.len() as u32).into());
        let id = self.push(Atom { kind: kind.clone(), level, on_host, low, high, definition });
        self.interned.insert(kind, id);
        id
    }

    /// Records a range that holds for every value of the atom's operands.
    pub fn limit(&mut self, atom: AtomId, low: i128, high: i128) {
        let atom = &mut self.atoms[atom.0 as usize];
        (atom.low, atom.high) = (Some(low), Some(high));
    }

    pub fn named(&mut self, name: &'static str) -> Poly {
        self.derived(AtomKind::Named(name), None, true).into()
    }

    pub fn find_named(&self, name: &'static str) -> Option<Poly> {
        self.interned.get(&AtomKind::Named(name)).map(|&atom| atom.into())
    }

    pub fn floor(&mut self, dividend: Poly, divisor: Poly) -> Poly {
        let (quotient, rest) = dividend.divide(&divisor);
        match (rest.constant(), divisor.constant()) {
            (Some(0), _) => quotient,
            (Some(rest), Some(divisor)) => quotient + rest.div_euclid(divisor),
            _ => self.derived(AtomKind::Floor(dividend, divisor), None, true).into(),
        }
    }

    pub fn select(&mut self, cond: Cond, yes: Poly, no: Poly) -> Poly {
        match cond {
            _ if yes == no || cond == Cond::TRUE => yes,
            _ if cond == Cond::FALSE => no,
            _ => self.derived(AtomKind::Select(cond, yes, no), None, true).into(),
        }
    }

    pub fn min(&mut self, given: &Cond, a: Poly, b: Poly) -> Poly {
        match self.ordered(given, &a, &b) {
            Some((low, _)) => low,
            None => self.derived(AtomKind::Min(a, b), None, true).into(),
        }
    }

    pub fn max(&mut self, given: &Cond, a: Poly, b: Poly) -> Poly {
        match self.ordered(given, &a, &b) {
            Some((_, high)) => high,
            None => self.derived(AtomKind::Max(a, b), None, true).into(),
        }
    }

    /// The two in ascending order, where `given` settles it.
    pub fn ordered(&self, given: &Cond, a: &Poly, b: &Poly) -> Option<(Poly, Poly)> {
        let ascends =
            |(low, high): &(&Poly, &Poly)| self.implies(given, &Cond::at_least(*high, *low));
        [(a, b), (b, a)].into_iter().find(ascends).map(|(low, high)| (low.clone(), high.clone()))
    }

    /// `roots` and, transitively, the operands of those that pass `descend`.
    pub fn closure(
        &self,
        roots: impl IntoIterator<Item = AtomId>,
        descend: impl Fn(&Atom) -> bool,
    ) -> BTreeSet<AtomId> {
        let (mut found, mut pending) = (BTreeSet::new(), Vec::from_iter(roots));
        while let Some(atom) = pending.pop() {
            if found.insert(atom) && descend(&self[atom]) {
                pending.extend(self[atom].kind.operands());
            }
        }
        found
    }

    /// Whether the atom follows from iteration numbers and the launcher's values by arithmetic
    /// that is modelled.
    pub fn is_regular(&self, atom: AtomId) -> bool {
        self.closure([atom], |found| !found.on_host).into_iter().all(|found| {
            let Atom { kind, on_host, .. } = &self[found];
            *on_host
                || kind.choice().is_some()
                || matches!(kind, AtomKind::Iteration(_) | AtomKind::Floor(..))
        })
    }

    /// `poly` as it is in another iteration of `of`. `twins` keeps one copy of each atom.
    pub fn twin(&mut self, poly: &Poly, of: LoopId, twins: &mut HashMap<AtomId, AtomId>) -> Poly {
        poly.substitute(&mut |atom| {
            self.varies_in(atom, of).then(|| self.twin_atom(atom, of, twins).into())
        })
    }

    pub fn twin_cond(
        &mut self,
        cond: &Cond,
        of: LoopId,
        twins: &mut HashMap<AtomId, AtomId>,
    ) -> Cond {
        cond.map(&mut |poly| Some(self.twin(poly, of, twins)))
    }

    fn twin_atom(
        &mut self,
        atom: AtomId,
        of: LoopId,
        twins: &mut HashMap<AtomId, AtomId>,
    ) -> AtomId {
        if let Some(&twin) = twins.get(&atom) {
            return twin;
        }
        let original = self[atom].clone();
        let kind = match &original.kind {
            AtomKind::Floor(a, b) => {
                AtomKind::Floor(self.twin(a, of, twins), self.twin(b, of, twins))
            }
            AtomKind::Iteration(inner) => AtomKind::Iteration(*inner),
            other => match other.choice() {
                Some((cond, a, b)) => AtomKind::Select(
                    self.twin_cond(&cond, of, twins),
                    self.twin(a, of, twins),
                    self.twin(b, of, twins),
                ),
                None => AtomKind::Unknown,
            },
        };
        let definition = kind.definition(&AtomId(self.atoms.len() as u32).into());
        let twin = self.push(Atom { kind, definition, ..original });
        twins.insert(atom, twin);
        twin
    }
}
