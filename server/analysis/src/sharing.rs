//! How the iterations can share each array that the loop writes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::limits::PAIRS;
use kernlift_ir::{Assertion, Code, Construct, Dialect, Promise, Rank, Refusal};

use crate::coverage::{is_covered, last_iteration_decides};
use crate::dependence::{Verdict, carried, is_bound_to_meet};
use crate::explain;
use crate::liveness::Surroundings;
use crate::model::{Access, FrameId, ObjectId, Purpose, Trace};
use crate::symbolic::{AtomId, AtomKind, Cond, Piece, Poly};
use crate::update::Fold;

/// What it takes, beyond the trace's checks, for the iterations not to disturb each other.
#[derive(Clone, Debug, Default)]
pub struct Sharing {
    /// Arrays that each iteration fills before it reads them, and that nothing reads afterwards.
    pub temporaries: BTreeSet<ObjectId>,
    /// The same, but that what the last iteration leaves in them counts.
    pub scratch: BTreeSet<ObjectId>,
    /// The same, but that the iterations write different parts, so that each byte ends as the last to write it leaves it.
    pub overlaid: BTreeSet<ObjectId>,
    /// The reads of those of which threads check that their own iteration has written the element.
    pub unproved_reads: BTreeSet<usize>,
    /// Those with such reads that nothing reads afterwards.
    pub discarded: BTreeSet<ObjectId>,
    /// Those of the first two of which the iterations also read elements that none writes: those outside these
    /// pieces. Each copy starts as the array is.
    pub partly_written: BTreeMap<ObjectId, Vec<Piece>>,
    /// Updates, by their index in the trace, that have to be atomic in a frame.
    pub atomic: BTreeSet<(FrameId, usize)>,
    /// Accesses of which the launcher has to find that no two iterations share an element.
    pub conflict_checked: BTreeSet<usize>,
    /// A dependence that the launcher's checks rule out only for special values.
    pub doubt: Option<Refusal>,
    /// Whether a pragma has settled anything.
    pub is_asserted: bool,
}

impl Sharing {
    /// Spares the launcher the accesses that a directive vouches for. Says whether there were any.
    pub fn believe_promises(&mut self, trace: &Trace) -> bool {
        let (outer, before) = (trace.loops.len() - 1, self.conflict_checked.len());
        let is_promised =
            |at: usize| trace.is_promised_apart(outer, trace.accesses[at].location.object);
        self.conflict_checked.retain(|&at| !is_promised(at));
        self.is_asserted |= self.conflict_checked.len() < before;
        self.conflict_checked.len() < before
    }

    /// Whether the check for conflicts only passes for data that keep two accesses from happening,
    /// which meet wherever both do.
    pub fn is_bound_to_conflict(&self, trace: &mut Trace) -> bool {
        let (outer, checked) = (trace.loops.len() - 1, &self.conflict_checked);
        if checked.iter().any(|&at| trace.is_stored_again(&trace.accesses[at])) {
            return true;
        }
        let is_regular = |at: &&usize| {
            let mut atoms =
                trace.accesses[**at].location.subscripts().into_iter().flat_map(Poly::atoms);
            atoms.all(|atom| trace.atoms.is_regular(atom))
        };
        let regular = checked.iter().filter(is_regular).copied().collect_vec();
        let objects = regular.iter().map(|&at| trace.accesses[at].location.object).unique();
        let pairs = objects.flat_map(|object| trace.pairs(outer, object));
        let pairs = pairs.filter(|(a, b)| regular.contains(a) && regular.contains(b)).collect_vec();
        pairs.into_iter().any(|(earlier, later)| is_bound_to_meet(trace, outer, earlier, later))
    }

    pub fn is_atomic(&self, access: &Access) -> bool {
        matches!(access.purpose, Purpose::Accumulator(at) if self.atomic.contains(&(access.frame, at)))
    }
}

impl Trace<'_> {
    /// Whether nothing that tells the iterations apart has a say in where a store goes.
    pub(crate) fn is_stored_again(&self, store: &Access) -> bool {
        let (atoms, outer) = (&self.atoms, self.outermost());
        let subscripts = store.location.subscripts().into_iter().flat_map(Poly::atoms);
        let used = atoms.closure(subscripts, |_| true);
        let bounds =
            self.loops_around(store).flat_map(|around| around.count.iter().flat_map(Poly::atoms));
        let mut is_counter_named = false;
        for code in outer.stmt.as_loop().into_iter() {
            code.body.walk_exprs(&mut |node| {
                let mut slots =
                    self.site(FrameId::ROOT, node).into_iter().flat_map(|site| &site.slots);
                is_counter_named |=
                    slots.any(|slot| outer.inductions.iter().any(|found| found.slot == *slot));
            });
        }
        let is_unknown = |atom: &AtomId| atoms[*atom].kind == AtomKind::Unknown;
        let may_move = used.contains(&outer.iteration)
            || atoms.closure(bounds, |_| true).contains(&outer.iteration)
            || (is_counter_named && used.iter().any(is_unknown));
        store.writes && !may_move
    }

    /// Has the launcher check that a switch keeps one of two accesses from happening, if the loop still stores something then.
    fn switch_off(&mut self, earlier: usize, later: usize) -> bool {
        let sizes = self.loops.iter().flat_map(|found| found.count.iter().flat_map(Poly::atoms));
        let sizes = self.atoms.closure(sizes, |_| true);
        let is_switch = |test: &&Cond| {
            test.polys().into_iter().all(|poly| self.atoms.on_host(poly))
                && test.atoms().is_disjoint(&sizes)
        };
        let tests = [earlier, later].into_iter().flat_map(|at| self.accesses[at].path.conjuncts());
        let is_off = Cond::all(tests.filter(is_switch).cloned()).negated();
        let is_left = |access: &Access| {
            let context = Cond::all([self.given.clone(), is_off.clone(), access.path.clone()]);
            access.writes
                && self[access.location.object].scalar().is_none()
                && self.atoms.is_possible(&context)
        };
        let has_work = is_off != Cond::FALSE && self.accesses.iter().any(is_left);
        if has_work {
            let name = &self[self.accesses[earlier].location.object].name;
            self.require(&is_off, &format!("no two iterations share an element of {name}"));
        }
        has_work
    }

    /// The distinct accesses to `object` in a loop, unless each iteration plainly has a stretch of its own.
    pub(crate) fn contenders(&self, of: usize, object: ObjectId) -> Vec<(usize, &Access<'_>)> {
        let inside =
            self.accesses_of(object).filter(|(at, _)| self.loops[of].accesses.contains(at));
        let is_update = |access: &Access| {
            (access.purpose != Purpose::Plain).then_some((access.frame, access.expr.id))
        };
        let distinct = inside
            .unique_by(|(_, access)| {
                (&access.location, &access.path, access.writes, is_update(access))
            })
            .collect_vec();
        let traced = &self.loops[of];
        let places = distinct.iter().map(|(_, access)| {
            let offset =
                Some(&access.location.offset).filter(|_| access.location.rows.is_empty())?;
            let (stride, rest) = offset.split(traced.iteration)?;
            let shift = self.atoms.is_fixed_in(&rest, traced.id).then(|| rest.constant_term())?;
            Some(((stride.constant()?, rest - shift), shift))
        });
        let is_apart = places.collect::<Option<Vec<_>>>().is_some_and(|places| {
            let shifts = places.iter().map(|place| place.1).minmax().into_option();
            let common = places.iter().map(|place| &place.0).all_equal_value().ok();
            common.zip(shifts).is_some_and(|((stride, _), (low, high))| high - low < stride.abs())
        });
        if is_apart { Vec::new() } else { distinct }
    }

    fn check_size(&self, of: usize, object: ObjectId) -> Result<(), Refusal> {
        /// This many tests on the way to an access cost as much as the rest of a comparison.
        const TESTS: usize = 25;
        let all = self.contenders(of, object);
        let weight: usize = all.iter().map(|(_, access)| TESTS + access.path.polys().len()).sum();
        if all.iter().filter(|(_, access)| access.writes).count() * weight <= PAIRS * TESTS {
            return Ok(());
        }
        let (name, count) = (&self[object].name, all.len());
        let reason = format!("the loop is too large to analyse: it uses {name} in {count} ways");
        Err(Refusal::new(Code::TooLarge, self.selected.span, reason)
            .help("split it into several loops"))
    }

    /// The ordered pairs of accesses to `object` that may meet in a loop, of which at least one writes.
    pub fn pairs(&self, of: usize, object: ObjectId) -> Vec<(usize, usize)> {
        let distinct = self.contenders(of, object);
        let pairs = distinct
            .iter()
            .cartesian_product(&distinct)
            .filter(|((_, a), (_, b))| a.writes || b.writes);
        // A value that flows from one iteration to another is the clearest reason to give.
        pairs
            .sorted_by_key(|((_, a), (_, b))| (!a.writes || b.writes, a.writes))
            .map(|((a, _), (b, _))| (*a, *b))
            .collect()
    }

    /// Refuses an access that the launcher cannot inspect, with the pragma that would lift that.
    pub fn cannot_inspect(&self, access: usize, why: &str) -> Refusal {
        let access = &self.accesses[access];
        let reason = format!(
            "two iterations may use the same element at {}, which cannot be checked before the loop because {why}",
            explain::spelled(self, access)
        );
        self.with_calls(
            access.frame,
            unless_independent(Refusal::new(Code::UnknownOverlap, access.expr.span, reason)),
        )
    }
}

fn unless_independent(refusal: Refusal) -> Refusal {
    refusal.lifted_by(
        "independent".to_owned(),
        "if you know that no iteration touches what another one writes",
    )
}

pub fn resolve(trace: &mut Trace, surroundings: &Surroundings) -> Result<Sharing, Refusal> {
    let outer = trace.loops.len() - 1;
    let mut assertions = trace.selected.as_loop().into_iter().flat_map(|code| &code.assertions);
    let is_asserted = assertions.any(|found| matches!(found, Assertion::Independent(_)));
    // Only a directive makes it likely that an inspection of the tests on the data would pass.
    let is_marked = trace.program.directives_on(trace.selected).any(|on| {
        on.promise == Promise::Independent
            || (on.dialect == Dialect::OpenMp && on.is(Construct::Loop))
    });
    let mut sharing = Sharing::default();
    for object in
        trace.object_ids().filter(|&object| trace[object].scalar().is_none()).collect_vec()
    {
        if trace[object].is_allocated() {
            sharing.temporaries.extend(trace.allocations.contains_key(&object).then_some(object));
            continue;
        }
        if trace.apart.contains(&object) || trace.is_apart_in_bundles(outer, object) {
            continue;
        }
        let before = trace.checkpoint();
        trace.check_size(outer, object)?;
        if !is_filled_before_use(trace, object)
            && sharing.copy_partly_written(trace, surroundings, object)
        {
            continue;
        }
        let is_doubtful = !is_marked && !is_asserted && may_be_filled_unseen(trace, object);
        let (mut open, mut undecided) = (Vec::new(), BTreeSet::new());
        for (earlier, later) in trace.pairs(outer, object) {
            // One hard question means an inspection, which answers the others too.
            let verdict = if undecided.is_empty() {
                carried(trace, outer, earlier, later)
            } else {
                Verdict::Undecided
            };
            match verdict {
                Verdict::Never => {}
                Verdict::Unless(check) => trace.require(
                    &check,
                    &format!("no two iterations share an element of {}", trace[object].name),
                ),
                Verdict::Possible if !is_doubtful && is_beyond_help(trace, earlier, later) => {
                    let refusal = dependence(trace, earlier, later);
                    if !trace.switch_off(earlier, later) {
                        return Err(refusal);
                    }
                    sharing.doubt.get_or_insert(refusal);
                }
                Verdict::Possible => open.push((earlier, later)),
                Verdict::Undecided => {
                    open.push((earlier, later));
                    undecided.insert((earlier, later));
                }
            }
        }
        if open.is_empty() {
            continue;
        }
        if is_filled_before_use(trace, object) {
            let is_dead = trace.is_dead(object, surroundings);
            if is_dead || last_iteration_decides(trace, object) {
                // A copy for each iteration makes the checks that were just added needless.
                if trace.has_checks_since(&before) {
                    trace.roll_back(&before);
                    if !is_filled_before_use(trace, object)
                        || !(is_dead || last_iteration_decides(trace, object))
                    {
                        return Err(explain::conflict(trace, open[0].0, open[0].1));
                    }
                }
                sharing.is_asserted |=
                    trace.is_promised_private(object) && !is_covered_throughout(trace, object);
                if is_dead { &mut sharing.temporaries } else { &mut sharing.scratch }
                    .insert(object);
                continue;
            }
            if may_overlay(trace, object) && !is_asserted && !is_marked {
                sharing.overlaid.insert(object);
                continue;
            }
        }
        let involved = open
            .iter()
            .flat_map(|&(a, b)| [a, b])
            .unique()
            .map(|at| &trace.accesses[at])
            .collect_vec();
        if let Some(updates) = atomic_updates(trace, &involved) {
            sharing.is_asserted |= updates.iter().any(|&(_, at)| trace.updates[at].is_captured);
            sharing.atomic.extend(updates);
            continue;
        }
        let worst = open
            .iter()
            .map(|&(a, b)| match undecided.contains(&(a, b)) {
                true => (Evidence::Open, a, b),
                false => (evidence(trace, &trace.accesses[a], &trace.accesses[b]), a, b),
            })
            .min_by_key(|found| found.0);
        match worst {
            Some((_, a, b)) if is_doubtful => {
                trace.roll_back(&before);
                let reads = unproved_reads(trace, object);
                sharing.unproved_reads.extend(reads.ok_or_else(|| stale_work_area(trace, a, b))?);
                sharing.overlaid.insert(object);
                sharing.discarded.extend(trace.is_dead(object, surroundings).then_some(object));
            }
            Some((Evidence::Certain, a, b)) => {
                return Err(dependence(trace, a, b));
            }
            _ if is_asserted => sharing.is_asserted = true,
            Some((_, a, b)) if !is_marked && trace.starts_alike(object) => {
                return Err(stale_work_area(trace, a, b));
            }
            _ => {
                let is_like = |access: &Access| {
                    involved.iter().any(|other| {
                        other.location == access.location && other.writes == access.writes
                    })
                };
                sharing.conflict_checked.extend(
                    trace
                        .accesses_of(object)
                        .filter(|(_, access)| is_like(access))
                        .map(|(at, _)| at),
                );
                if let Some((Evidence::Guarded, a, b)) = worst.filter(|_| !is_marked) {
                    let refusal = unless_independent(explain::conflict(trace, a, b));
                    // Two stores to one place are too likely.
                    if [a, b].into_iter().any(|at| trace.is_stored_again(&trace.accesses[at])) {
                        return Err(refusal);
                    }
                    sharing.doubt.get_or_insert(refusal);
                }
            }
        }
    }
    Ok(sharing)
}

/// Whether the expression of an access can lead to no other array or variable.
fn goes_only_there(trace: &Trace, access: &Access) -> bool {
    let is_there = |&at: &usize| trace.accesses[at].location.object == access.location.object;
    let site = trace.site(access.frame, access.expr);
    site.is_some_and(|site| site.slots.is_empty() && site.accesses.iter().all(is_there))
}

/// Whether each iteration may well fill a work area before it reads it, by subscripts that are not
/// modelled. Where they all are, a read that is not proved fresh is most likely stale.
fn may_be_filled_unseen(trace: &Trace, object: ObjectId) -> bool {
    let is_quotient = |atom: &AtomId| {
        matches!(trace.atoms[*atom].kind, AtomKind::Floor(..)) && !trace.atoms[*atom].on_host
    };
    let is_open = |access: &Access| {
        let used = trace.atoms.closure(access.location.offset.atoms(), |atom| !atom.on_host);
        used.iter().any(is_quotient)
            || (access.writes && trace.loops_around(access).any(|around| around.count.is_none()))
            || evidence(trace, access, access) == Evidence::Open
    };
    trace.accesses_of(object).next().is_some_and(|(_, first)| first.writes)
        && trace.accesses_of(object).any(|(_, access)| is_open(access))
        && trace.starts_alike(object)
}

/// The reads of a work area that may find what another iteration has left, if threads can check those.
fn unproved_reads(trace: &Trace, object: ObjectId) -> Option<Vec<usize>> {
    (trace.is_wary && may_overlay(trace, object)).then_some(())?;
    let reads = trace.accesses_of(object).filter(|(_, access)| !access.writes);
    let open = reads.filter(|&(at, _)| !is_covered(trace, at, trace.outermost()));
    open.map(|(at, access)| goes_only_there(trace, access).then_some(at)).collect()
}

/// Whether an array is a work area whose stores a kernel can keep track of.
fn may_overlay(trace: &Trace, object: ObjectId) -> bool {
    trace.program.language.has_addresses()
        && trace.starts_alike(object)
        && trace
            .accesses_of(object)
            .all(|(_, access)| !access.writes || goes_only_there(trace, access))
}

/// Refuses a work area at which two accesses of different iterations meet.
fn stale_work_area(trace: &mut Trace, earlier: usize, later: usize) -> Refusal {
    let object = trace.accesses[earlier].location.object;
    let is_open = |(at, access): &(usize, &Access)| {
        !access.writes && !is_covered(trace, *at, trace.outermost())
    };
    let Some(read) = trace.accesses_of(object).find(is_open).map(|(_, read)| read.clone()) else {
        return explain::conflict(trace, earlier, later).help(advice(trace, object));
    };
    let (name, place) = (&trace[object].name, explain::spelled(trace, &read));
    let reason = format!(
        "all iterations use {name} as a work area, and {place} may read what an earlier one has left there"
    );
    let refusal = Refusal::new(Code::UnknownOverlap, read.expr.span, reason);
    trace.with_calls(
        read.frame,
        refusal.help(format!("if it never does, declare or allocate {name} in the loop's body")),
    )
}

/// Refuses two accesses that nothing has been found to keep apart.
fn dependence(trace: &mut Trace, earlier: usize, later: usize) -> Refusal {
    let (object, outer) = (trace.accesses[earlier].location.object, trace.loops.len() - 1);
    if trace.atoms.shortfalls() > 0 && !is_bound_to_meet(trace, outer, earlier, later) {
        let reason = format!(
            "the loop is too large to analyse: it could not be settled whether two iterations share an element of {}",
            trace[object].name
        );
        return Refusal::new(Code::TooLarge, trace.selected.span, reason)
            .help("split it into several loops");
    }
    explain::conflict(trace, earlier, later).help(advice(trace, object))
}

/// Whether two accesses that may meet are a dependence, whatever the other pairs turn out to be.
fn is_beyond_help(trace: &Trace, earlier: usize, later: usize) -> bool {
    let (a, b) = (&trace.accesses[earlier], &trace.accesses[later]);
    evidence(trace, a, b) == Evidence::Certain
        && atomic_updates(trace, &[a, b]).is_none()
        && !is_filled_before_use(trace, a.location.object)
}

/// Whether each iteration is seen to write all that it reads of an object.
pub(crate) fn is_covered_throughout(trace: &Trace, object: ObjectId) -> bool {
    let outer = trace.outermost();
    trace.accesses_of(object).all(|(at, access)| access.writes || is_covered(trace, at, outer))
}

/// Whether an array is neither rows behind pointers, nor a table of those.
pub(crate) fn is_plain(trace: &Trace, object: ObjectId) -> bool {
    let is_table = trace.objects.iter().enumerate().any(|(at, rows)| {
        rows.table() == Some(object) && trace.accesses_of(ObjectId(at)).next().is_some()
    });
    trace[object].table().is_none() && !is_table
}

fn is_filled_before_use(trace: &Trace, object: ObjectId) -> bool {
    is_plain(trace, object)
        && (trace.is_promised_private(object) || is_covered_throughout(trace, object))
}

/// The updates that these accesses belong to, if they all fold in the same way.
fn atomic_updates(trace: &Trace, accesses: &[&Access]) -> Option<Vec<(FrameId, usize)>> {
    let update_of = |access: &&Access| {
        let Purpose::Accumulator(at) = access.purpose else { return None };
        let is_shared = trace.site(access.frame, access.expr)?.slots.is_empty();
        let is_bool = access.expr.ty.int().is_some_and(|int| int.rank == Rank::Bool);
        (is_shared && !is_bool && trace.updates[at].single.is_some()).then_some((access.frame, at))
    };
    let updates: Vec<_> = accesses.iter().map(update_of).collect::<Option<_>>()?;
    let kind = |&(_, at): &(FrameId, usize)| match trace.updates[at].fold {
        Fold::Extreme(extreme) => Fold::Library { is_max: extreme.is_max() },
        other => other,
    };
    // Updates of different members never meet, so that only those of one member have to agree.
    let agree =
        accesses.iter().zip(&updates).tuple_combinations().all(|((a, update), (b, other))| {
            !a.location.may_meet(&b.location) || kind(update) == kind(other)
        });
    agree.then_some(updates)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Evidence {
    /// The two meet, whatever the data.
    Certain,
    /// The two meet unless a test on the data keeps one from happening.
    Guarded,
    /// Where they go depends on data, or on arithmetic that is not modelled.
    Open,
}

pub(crate) fn evidence(trace: &Trace, a: &Access, b: &Access) -> Evidence {
    let (atoms, outer) = (&trace.atoms, trace.outermost().id);
    let subscripts = [a.location.subscripts(), b.location.subscripts()].concat();
    let used = atoms.closure(subscripts.iter().flat_map(|poly| poly.atoms()), |atom| !atom.on_host);
    let is_linear = |poly: &Poly| {
        poly.terms()
            .all(|(monomial, _)| monomial.iter().filter(|&&atom| !atoms[atom].on_host).count() <= 1)
    };
    let is_modelled = |&atom: &AtomId| match &atoms[atom].kind {
        AtomKind::Floor(dividend, divisor) if !atoms[atom].on_host => {
            is_linear(dividend) && divisor.constant().is_some() && atoms.is_regular(atom)
        }
        _ => atoms.is_regular(atom),
    };
    let paths = [a.path.conjuncts(), b.path.conjuncts()].concat();
    let irregular = paths
        .iter()
        .filter(|part| !part.atoms().into_iter().all(|atom| atoms.is_regular(atom)))
        .collect_vec();
    let bounds_a_subscript = |part: &&Cond| {
        part.atoms().iter().any(|atom| used.contains(atom) && atoms[*atom].level > Some(outer))
    };
    let is_one_place =
        a.location == b.location && subscripts.iter().all(|poly| atoms.is_fixed_in(poly, outer));
    let is_exact = subscripts.iter().all(|poly| is_linear(poly))
        && used.iter().all(is_modelled)
        && !irregular.iter().any(bounds_a_subscript);
    match (is_one_place || is_exact, irregular.is_empty()) {
        (true, true) => Evidence::Certain,
        (true, false) => Evidence::Guarded,
        (false, _) => Evidence::Open,
    }
}

fn advice(trace: &Trace, object: ObjectId) -> String {
    let (name, outer) = (&trace[object].name, trace.outermost());
    let moves = |access: &Access| {
        access.location.subscripts().iter().any(|poly| poly.mentions(outer.iteration))
    };
    let has_inner =
        trace.loops.iter().any(|inner| inner.id != outer.id && inner.frame == FrameId::ROOT);
    let way_out = match trace.accesses_of(object).any(|(_, access)| moves(access)) {
        true => {
            "if each result should come from the old values, write the results to a second array"
                .to_owned()
        }
        false => format!("if {name} is only a work area, declare it in the loop's body"),
    };
    if has_inner { format!("select an inner loop instead; or, {way_out}") } else { way_out }
}
