//! Decides whether a condition can hold. Every "no" is a proof; a "yes" may be a "don't know".
//!
//! Alternatives are searched depth first. Each product of atoms is a variable of its own to the
//! linear solver, tied to the others by two kinds of lemma: one splits an equation by a stride,
//! which is what delinearises `i * n + j`, and one multiplies inequalities.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_solver::{Answer, Constraint, Relation, is_satisfiable_within};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use super::poly::{Monomial, without};
use super::{AtomId, Atoms, Cond, Poly};

/// Effort is counted in rows that the linear solver visits, so that it is the same on every
/// machine. These are the limits for one question, and for all about one loop.
const QUESTION: usize = 20_000;
const LOOP: usize = 1_500_000;

/// The answers so far, and the effort that they took.
#[derive(Clone, Debug, Default)]
pub(super) struct Memory {
    answers: FxHashMap<Cond, bool>,
    spent: usize,
    /// How many questions were given up on.
    undecided: usize,
    /// How often a search that asks many has been cut short.
    overdue: usize,
}

struct Search<'a> {
    atoms: &'a Atoms,
    effort: usize,
    /// Whether the solver has left a system open, as it does where its numbers overflow.
    has_given_up: bool,
}

impl Atoms {
    pub fn is_possible(&self, cond: &Cond) -> bool {
        if let Some(&known) = self.memory.borrow().answers.get(cond) {
            return known;
        }
        let effort = QUESTION.min(LOOP.saturating_sub(self.memory.borrow().spent));
        if effort == 0 {
            self.memory.borrow_mut().undecided += 1;
            return *cond != Cond::FALSE;
        }
        let defined = self.closure(cond.atoms(), |atom| atom.definition != Cond::TRUE);
        let definitions = defined.into_iter().map(|atom| self[atom].definition.clone());
        let mut search = Search { atoms: self, effort, has_given_up: false };
        let answer =
            search.explore(Vec::new(), definitions.chain([cond.clone()]).collect(), Vec::new());
        let mut memory = self.memory.borrow_mut();
        memory.spent += effort - search.effort;
        if answer && (search.effort == 0 || search.has_given_up) {
            memory.undecided += 1;
        } else {
            memory.answers.insert(cond.clone(), answer);
        }
        answer
    }

    /// Leaves enough for a few more searches, whatever the earlier ones have taken.
    pub(crate) fn renew_effort(&mut self) {
        let spent = &mut self.memory.get_mut().spent;
        *spent = (*spent).min(LOOP - 10 * QUESTION);
    }

    /// A point in the future, after `effort` more.
    pub(super) fn deadline(&self, effort: usize) -> usize {
        LOOP.min(self.memory.borrow().spent + effort)
    }

    pub(super) fn is_before(&self, deadline: usize) -> bool {
        let mut memory = self.memory.borrow_mut();
        let is_before = memory.spent < deadline;
        memory.overdue += usize::from(!is_before);
        is_before
    }

    /// A count that rises whenever an answer is weaker for want of effort.
    pub fn shortfalls(&self) -> usize {
        let memory = self.memory.borrow();
        memory.undecided + memory.overdue
    }

    /// Whether `cond` can hold, and that is not just for want of effort.
    pub fn is_seen_possible(&self, cond: &Cond) -> bool {
        let undecided = self.memory.borrow().undecided;
        self.is_possible(cond) && self.memory.borrow().undecided == undecided
    }

    pub fn implies(&self, given: &Cond, goal: &Cond) -> bool {
        goal.conjuncts().iter().all(|part| {
            given.conjuncts().contains(part)
                || !self.is_possible(&self.with_relevant(part.negated(), given))
        })
    }

    /// `cond` and the parts of `given` that can bear on it.
    fn with_relevant(&self, cond: Cond, given: &Cond) -> Cond {
        let reach = |part: &Cond| self.closure(part.atoms(), |atom| atom.definition != Cond::TRUE);
        let (mut involved, mut parts) = (reach(&cond), vec![cond]);
        let mut others = given.conjuncts().iter().map(|part| (part, reach(part))).collect_vec();
        while let Some(at) = others.iter().position(|(_, atoms)| {
            atoms.is_empty() || involved.is_empty() || !atoms.is_disjoint(&involved)
        }) {
            let (part, atoms) = others.remove(at);
            parts.push(part.clone());
            involved.extend(atoms);
        }
        Cond::all(parts)
    }

    /// The symbolic factors of the varying atoms in `poly`: the `n` of `i * n + j`. Where one of
    /// them divides the rest, it alone is given.
    pub fn strides(&self, poly: &Poly) -> Vec<Poly> {
        let level = |atom: &AtomId| (self[*atom].level, !self[*atom].on_host);
        let strides = (poly.atoms().into_iter())
            .filter_map(|atom| Some((atom, poly.split(atom)?.0)))
            .filter(|(atom, factor)| {
                factor.degree() > 0 && factor.atoms().iter().all(|other| level(other) < level(atom))
            })
            .map(|(_, factor)| match factor.terms().max_by_key(|(atoms, _)| atoms.len()) {
                Some((_, lead)) if lead < 0 => -&factor,
                _ => factor.clone(),
            })
            .unique()
            .collect_vec();
        let divides_all = |stride: &&Poly| strides.iter().all(|s| s.divide(stride).1.is_zero());
        strides.iter().find(divides_all).map(|stride| vec![stride.clone()]).unwrap_or(strides)
    }
}

/// From `stride * quotient + rest == 0`: either both parts are zero, or `rest` spans a whole stride.
fn stride_lemma(poly: &Poly, stride: &Poly) -> Cond {
    let (quotient, rest) = poly.divide(stride);
    let spans = |excess: Poly| {
        let upward = Cond::at_least(stride, 0).and(Cond::at_least(&excess, stride));
        upward.or(Cond::below(stride, 0).and(Cond::at_least(stride, &excess)))
    };
    Cond::any([
        Cond::equal(&quotient, 0).and(Cond::equal(&rest, 0)),
        Cond::at_least(&quotient, 1).and(spans(-&rest)),
        Cond::below(&quotient, 0).and(spans(rest)),
    ])
}

impl Search<'_> {
    /// Counts work that the solver does not see. Says whether any effort is left.
    fn spend(&mut self, rows: usize) -> bool {
        self.effort = self.effort.saturating_sub(rows);
        self.effort > 0
    }

    fn explore(
        &mut self,
        mut facts: Vec<Cond>,
        mut pending: Vec<Cond>,
        mut forks: Vec<Vec<Cond>>,
    ) -> bool {
        while let Some(cond) = pending.pop() {
            match cond {
                Cond::All(parts) => pending.extend(parts),
                Cond::Any(parts) if parts.is_empty() => return false,
                Cond::Any(parts) => forks.push(parts),
                _ if facts.contains(&cond) => {}
                _ => {
                    if let Cond::Zero(poly) = &cond
                        && poly.degree() > 1
                    {
                        pending
                            .extend(self.atoms.strides(poly).iter().map(|s| stride_lemma(poly, s)));
                    }
                    facts.push(cond);
                }
            }
        }
        if !self.is_linearly_possible(&facts) {
            return false;
        }
        forks.retain(|parts| !parts.iter().any(|part| facts.contains(part)));
        if !self.spend(8 * forks.len()) {
            return true;
        }
        // Forks about what the facts already constrain are the likeliest to end in a contradiction.
        let known: BTreeSet<AtomId> = facts.iter().flat_map(Cond::atoms).collect();
        let strangers = |parts: &Vec<Cond>| {
            let atoms = parts.iter().flat_map(Cond::atoms).unique().collect_vec();
            let new = atoms.iter().filter(|atom| !known.contains(atom)).count();
            (new == atoms.len(), new)
        };
        match forks.iter().position_min_by_key(|parts| strangers(parts)) {
            Some(best) => (forks.remove(best).into_iter()).any(|part| {
                self.effort == 0 || self.explore(facts.clone(), vec![part], forks.clone())
            }),
            None => {
                let products = self.products(&facts);
                products.is_empty() || self.is_linearly_possible(&[facts, products].concat())
            }
        }
    }

    /// Each fact times each factor of known sign, where that speaks of products already in play.
    fn products(&mut self, facts: &[Cond]) -> Vec<Cond> {
        let polys = facts.iter().flat_map(Cond::polys);
        let present: BTreeSet<&Monomial> =
            polys.flat_map(|poly| poly.terms().map(|(m, _)| m)).filter(|m| m.len() > 1).collect();
        let mut least = BTreeMap::new();
        for &atom in present.iter().copied().flatten().unique() {
            let holds = |&bound: &i128| {
                !self.is_linearly_possible(&[facts, &[Cond::below(atom, bound)]].concat())
            };
            least.extend([1, 0].into_iter().find(holds).map(|bound| (atom, bound)));
        }
        let mut factors = BTreeMap::new();
        for monomial in &present {
            for &atom in *monomial {
                for factor in without(monomial, &[atom]).into_iter().chain([smallvec![atom]]) {
                    let bound = factor.iter().map(|atom| least.get(atom)).product::<Option<i128>>();
                    factors.extend(bound.map(|bound| (factor, bound)));
                }
            }
        }
        let signs = least.iter().map(|(&atom, &bound)| Cond::at_least(atom, bound));
        let facts = facts.iter().cloned().chain(signs).collect_vec();
        if !self.spend(4 * factors.len() * facts.len()) {
            return Vec::new();
        }
        let mut lemmas = Vec::new();
        for (factor, bound) in factors {
            let excess = Poly::from_terms([(factor, 1)]) - bound;
            lemmas.push(Cond::at_least(&excess, 0));
            for fact in facts.iter().filter(|fact| fact.polys().iter().all(|p| is_modest(p))) {
                let lemma = fact.map(&mut |poly| Some(poly * &excess));
                let terms = lemma.polys().into_iter().flat_map(Poly::terms);
                let (old, new): (Vec<_>, Vec<_>) =
                    terms.filter(|(m, _)| m.len() > 1).partition(|(m, _)| present.contains(m));
                if !old.is_empty() && new.len() <= 1 {
                    lemmas.push(lemma);
                }
            }
        }
        lemmas.into_iter().unique().collect()
    }

    fn is_linearly_possible(&mut self, facts: &[Cond]) -> bool {
        if !self.spend(3 * facts.len()) {
            return true;
        }

        let mut columns = BTreeMap::<&Monomial, usize>::new();
        let mut constraints = Vec::new();
        for fact in facts {
            let (poly, relation) = match fact {
                Cond::NonNegative(poly) => (poly, Relation::NonNegative),
                Cond::Zero(poly) => (poly, Relation::Zero),
                _ if *fact == Cond::FALSE => return false,
                _ => continue,
            };
            let terms = poly.terms().filter(|(m, _)| !m.is_empty()).map(|(monomial, factor)| {
                let next = columns.len();
                (*columns.entry(monomial).or_insert(next), factor)
            });
            constraints.push(Constraint {
                terms: terms.collect(),
                constant: poly.constant_term(),
                relation,
            });
        }
        for (monomial, column) in columns {
            let [atom] = monomial[..] else { continue };
            let atom = &self.atoms[atom];
            for (sign, bound) in [(1, atom.low), (-1, atom.high)] {
                constraints.extend(bound.map(|bound| Constraint {
                    terms: vec![(column, sign)],
                    constant: -sign * bound,
                    relation: Relation::NonNegative,
                }));
            }
        }
        let answer = is_satisfiable_within(&constraints, &mut self.effort);
        self.has_given_up |= answer == Answer::Unknown;
        answer != Answer::No
    }
}

fn is_modest(poly: &Poly) -> bool {
    poly.constant_term().abs() < 1 << 30
}
