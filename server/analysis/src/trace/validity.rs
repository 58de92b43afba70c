//! When the guard and the launcher may follow a pointer from outside.
//!
//! The guard passes `p->x` as a value, but `p` need only be valid if the loop gets as far as that.

use std::collections::BTreeMap;

use itertools::Itertools;
use kernlift_ir::{Code, Span};

use super::{Outcome, Tracer};
use crate::model::{Access, EntryTest, Input, InputId, Location, Path, Purpose};
use crate::symbolic::{AtomKind, Cond, Poly};

/// With larger numbers, a guard's test might overflow.
const LARGEST_NUMBER: i128 = 1 << 31;

/// One place at which the loop follows a pointer.
pub(super) struct Follow {
    target: Path,
    /// Where this holds, the loop does so in a first iteration, or before it.
    when: Cond,
    /// Whether what it finds there is needed before the launcher can look at the memory.
    is_needed_early: bool,
    is_behind_check: bool,
    at: Span,
}

impl Tracer<'_, '_> {
    /// A condition as it is in the first iteration of each loop.
    fn at_first(&self, cond: &Cond) -> Cond {
        let is_iteration = |atom| matches!(self.trace.atoms[atom].kind, AtomKind::Iteration(_));
        cond.map(&mut |poly| {
            Some(poly.substitute(&mut |atom| is_iteration(atom).then(Poly::default)))
        })
    }

    /// Whether the loop has no array to write and nothing to add up unless `when` holds.
    fn is_idle_unless(&self, when: &Cond) -> bool {
        let is_work = |access: &&Access| {
            let is_array = self.trace[access.location.object].scalar().is_none();
            access.writes && (is_array || access.purpose != Purpose::Plain)
        };
        self.trace.accesses.iter().filter(is_work).all(|access| {
            let path = self.at_first(&access.path);
            when.conjuncts().iter().all(|test| path.conjuncts().contains(test))
        })
    }

    /// Notes that the loop uses `path` here.
    pub(super) fn follow(&mut self, path: &Path, at: Span) {
        let Some(target) = path.pointee().filter(|_| self.program.language.has_addresses()) else {
            return;
        };
        let when = self.at_first(&self.state.condition()).and((!self.is_speculating).into());
        let is_outermost =
            self.level.is_none() || self.level == self.first_test.as_ref().map(|(id, _)| *id);
        let is_needed_early = self.insists && is_outermost;
        let is_behind_check = self.is_behind_check;
        self.follows.push(Follow { target, when, is_needed_early, is_behind_check, at });
    }

    /// Whether an input is there as soon as the loop has an iteration.
    pub(super) fn surely_exists(&self, input: InputId) -> bool {
        !self.trace[input].path.is_indirect() || self.is_certain()
    }

    /// Whether a subscript may come from memory that this iteration has just changed through
    /// another name. The launcher's formulas are evaluated before it knows what overlaps.
    pub(super) fn may_be_misled(&self, location: &Location) -> bool {
        let trace = &self.trace;
        let is_reachable = |input: InputId| {
            let path = &trace[input].path;
            path.is_indirect() || self.surroundings.is_exposed(path.root)
        };
        let atoms = location.subscripts().into_iter().flat_map(Poly::atoms);
        let mut used = trace.atoms.closure(atoms, |_| true).into_iter();
        let mut stores = trace.accesses.iter().filter(|access| access.writes);
        location.subscripts().into_iter().all(|poly| trace.atoms.on_host(poly))
            && used.any(|atom| match trace.atoms[atom].kind {
                AtomKind::Input(input) => is_reachable(input),
                AtomKind::Load(_) => true,
                _ => false,
            })
            && stores.any(|access| trace[access.location.object].scalar().is_none_or(is_reachable))
    }

    /// The tests that the guard can make for `when`, which may only read what is always there.
    fn entry_tests(&self, when: &Cond, always: &[&Path]) -> Option<Vec<EntryTest>> {
        let test = |part: &Cond| {
            let Cond::NonNegative(poly) = part else { return None };
            let term = |(atoms, factor): (&_, i128)| {
                let atom = Poly::from_terms([(Clone::clone(atoms), 1)]).atom()?;
                let AtomKind::Input(input) = self.trace.atoms[atom].kind else { return None };
                let Input { path, is_embedded, .. } = &self.trace[input];
                let is_there = path.pointee().is_none_or(|target| always.contains(&&target));
                (is_there && !is_embedded).then(|| (factor, path.clone()))
            };
            let constant = poly.constant_term();
            let terms = (poly - constant).terms().map(term).collect::<Option<_>>()?;
            let is_first = |(_, test): &(_, Cond)| test.conjuncts().contains(part);
            let is_first_test = self.first_test.iter().any(is_first);
            (poly.largest_factor().max(constant.abs()) <= LARGEST_NUMBER).then_some(EntryTest {
                terms,
                constant,
                is_first_test,
            })
        };
        when.conjuncts().iter().filter(|part| !self.holds_by_type(part)).map(test).collect()
    }

    /// Whether a test of one input is true of every value of its type, which compilers warn of.
    fn holds_by_type(&self, test: &Cond) -> bool {
        let holds = || {
            let Cond::NonNegative(poly) = test else { return None };
            let atom = poly.atoms().into_iter().exactly_one().ok()?;
            let AtomKind::Input(input) = self.trace.atoms[atom].kind else { return None };
            let int = self.trace[input].ty.int()?;
            let (constant, value) = (poly.constant_term(), Poly::from(atom));
            let least = [(value.clone(), int.lowest()), (&value * -1, -int.highest())];
            least
                .into_iter()
                .find(|(term, _)| *term == poly - constant)
                .map(|(_, least)| least + constant >= 0)
        };
        holds().unwrap_or(false)
    }

    /// Decides for each pointer how it is known to be valid: by a test in the guard that the loop
    /// will follow it, or else by the launcher's look at the memory.
    pub(super) fn settle_pointers(&mut self) -> Outcome<()> {
        let follows = std::mem::take(&mut self.follows);
        let always = follows.iter().filter(|follow| follow.when == Cond::TRUE);
        let always = always.map(|follow| &follow.target).unique().collect_vec();
        let by_target: BTreeMap<_, _> =
            follows.iter().into_group_map_by(|follow| &follow.target).into_iter().collect();
        for (&target, group) in &by_target {
            let leads_on = |other: &&Path| {
                *other != target
                    && other.root == target.root
                    && other.steps.starts_with(&target.steps)
            };
            let is_needed_early =
                group.iter().any(|follow| follow.is_needed_early) || by_target.keys().any(leads_on);
            if !is_needed_early && group.iter().all(|follow| follow.is_behind_check) {
                self.trace.doubtful.insert(target.clone());
                continue;
            }
            if always.contains(&target) {
                continue;
            }
            let ways = group.iter().map(|follow| &follow.when).unique();
            let ways = ways.filter_map(|when| Some((when, self.entry_tests(when, &always)?)));
            let further =
                |tests: &[EntryTest]| tests.iter().filter(|test| !test.is_first_test).count();
            match ways.min_by_key(|(_, tests)| further(tests)) {
                // A further test turns launches away, which had better be those with nothing to do.
                Some((when, tests))
                    if is_needed_early || further(&tests) == 0 || self.is_idle_unless(when) =>
                {
                    self.trace.entry_tests.extend(tests);
                }
                _ if !is_needed_early => drop(self.trace.doubtful.insert(target.clone())),
                _ => return self.copy_instead(target, group[0].at),
            }
        }
        self.trace.entry_tests = self.trace.entry_tests.iter().unique().cloned().collect();
        self.add_pointers();
        Ok(())
    }

    /// Has a struct copied like an array, which happens only if the loop touches it.
    fn copy_instead(&mut self, target: &Path, at: Span) -> Outcome<()> {
        let ty = target.ty(self.program);
        let is_copyable = ty.record().is_some() && self.program.layout(ty).is_some();
        if is_copyable && !self.decisions.whole.contains(target) {
            return Err(self.keep_whole(target));
        }
        let pointer = target.pointers().pop().unwrap_or_else(|| target.clone());
        let name = pointer.spelled(self.program, &self.program[pointer.root].name);
        self.refuse_with(
            Code::Pointer,
            at,
            format!("{name} need not be valid, as the loop may never follow it, and the launcher would have to"),
            format!("copy what the loop uses of {name} into variables before the loop"),
        )
    }

    /// Makes inputs of the pointers on the way to other inputs, as a store may change those too.
    fn add_pointers(&mut self) {
        let used = self.trace.input_ids().filter(|&input| self.trace.is_used(input));
        let pointers = used.flat_map(|input| self.trace[input].path.pointers()).collect_vec();
        for path in pointers.into_iter().filter(|_| self.program.language.has_addresses()) {
            if self.trace.inputs.iter().all(|input| input.path != path) {
                self.trace.inputs.push(Input {
                    ty: path.ty(self.program).clone(),
                    name: path.spelled(self.program, &self.program[path.root].name),
                    is_embedded: false,
                    first_use: self.trace.selected.span,
                    path,
                });
            }
        }
    }
}
