//! Which elements are surely written: before a read, or by the loop as a whole.

use std::cmp::Reverse;

use itertools::Itertools;
use kernlift_ir::Type;

use crate::model::{Access, LoopId, ObjectId, Part, Trace, TracedLoop};
use crate::ranges::certain_path;
use crate::symbolic::{AtomId, Cond, Piece, Poly};

/// Where a write goes as some loops run: if `when` holds, from `start` on by each of the `steps`.
struct Walk<'r> {
    when: Cond,
    start: Poly,
    /// Each with the number of its iterations.
    steps: Vec<(Poly, &'r Poly)>,
}

/// The loops of `runs` run for the given numbers of iterations.
fn walk<'r>(
    trace: &Trace,
    offset: &Poly,
    path: &Cond,
    runs: &'r [(&TracedLoop, Poly)],
) -> Option<Walk<'r>> {
    let atoms = &trace.atoms;
    let is_fixed = |atom: AtomId| runs.iter().all(|(found, _)| !atoms.varies_in(atom, found.id));
    let is_steady = |poly: &Poly| poly.atoms().into_iter().all(is_fixed);
    let (fixed, moving): (Vec<_>, Vec<_>) =
        path.conjuncts().iter().cloned().partition(|part| part.atoms().into_iter().all(is_fixed));
    let mut when = Cond::all(fixed);
    let mut inside = trace.given.clone().and(when.clone());
    let (mut low, mut steps) = (offset.clone(), Vec::new());
    for (found, iterations) in runs {
        let (factor, rest) = low.split(found.iteration).filter(|(factor, _)| is_steady(factor))?;
        inside = inside.and(Cond::below(
            found.iteration,
            found.count.as_ref().filter(|count| is_steady(count))?,
        ));
        when = when.and(Cond::at_least(iterations, 1));
        low = rest;
        steps.extend((!factor.is_zero()).then_some((factor, iterations)));
    }
    let is_sure = is_steady(&low) && atoms.implies(&inside, &Cond::all(moving));
    is_sure.then_some(Walk { when, start: low, steps })
}

fn is_downward(step: &Poly) -> bool {
    step.terms().last().is_some_and(|(_, lead)| lead < 0)
}

/// The unbroken stretch that a write fills as the loops of `runs` run. One execution fills `width` elements.
fn filled(
    trace: &Trace,
    offset: &Poly,
    path: &Cond,
    runs: &[(&TracedLoop, Poly)],
    width: i128,
) -> Option<Piece> {
    let Walk { mut when, start: mut low, mut steps } = walk(trace, offset, path, runs)?;
    let mut size = Poly::from(width);
    while !steps.is_empty() {
        let next = steps.iter().position(|(factor, _)| *factor == size || -factor == size);
        let (factor, iterations) = steps.remove(next.unwrap_or(0));
        let is_downward = is_downward(&factor);
        when = when.and(Cond::equal(if is_downward { -&factor } else { factor.clone() }, &size));
        if is_downward {
            low = low + factor * (iterations - 1);
        }
        size = size * iterations;
    }
    Some(Piece { when, high: &low + size - 1, low })
}

/// Conditions under which a walk that may leave gaps has come to `target`. Each guesses the
/// iterations that do, by dividing the distance by the steps.
fn reached(Walk { when, start, mut steps }: Walk, target: &Poly) -> Vec<Cond> {
    const MOST_STEPS: usize = 3;
    if steps.len() > MOST_STEPS || steps.is_empty() {
        return Vec::new();
    }
    let mut distance = target - &start;
    for (step, iterations) in steps.iter_mut().filter(|(step, _)| is_downward(step)) {
        distance = distance - &*step * (*iterations - 1);
        *step = -&*step;
    }
    steps.sort_by_key(|(step, _)| {
        Reverse((step.degree(), step.terms().map(|(_, factor)| factor).max()))
    });
    let guesses = steps.iter().fold(vec![(when, distance)], |guesses, (step, iterations)| {
        let each = guesses.into_iter().flat_map(|(when, distance)| {
            let (quotient, rest) = distance.divide(step);
            let carries = match step.constant() {
                Some(1) => 0..=0,
                Some(size) => {
                    let whole = rest.constant_term().div_euclid(size);
                    whole..=whole + 1
                }
                None => -1..=1,
            };
            carries.map(move |carry| {
                let inside = Cond::between(0, &(&quotient + carry), *iterations - 1);
                (when.clone().and(inside), &rest - step * carry)
            })
        });
        each.collect()
    });
    let ways = guesses.into_iter().map(|(when, rest)| when.and(Cond::equal(rest, 0)));
    ways.filter(|way| *way != Cond::FALSE).collect()
}

fn whole_runs<'t, 'p>(
    loops: impl Iterator<Item = &'t TracedLoop<'p>>,
) -> Option<Vec<(&'t TracedLoop<'p>, Poly)>> {
    loops.map(|found| Some((found, found.count.clone()?))).collect()
}

/// Conditions under which `write`, running through `runs`, has filled what `target` touches.
fn covers(
    trace: &Trace,
    write: &Access,
    runs: &[(&TracedLoop, Poly)],
    target: &Access,
    has_gaps: bool,
) -> Vec<Cond> {
    let (ours, theirs) = (&write.location, &target.location);
    let is_steady =
        |poly: &&Poly| runs.iter().all(|(found, _)| trace.atoms.is_fixed_in(poly, found.id));
    let others = ours.rows.iter().chain(ours.parts.iter().flat_map(|part| &part.index));
    if ours.rows != theirs.rows
        || !theirs.parts.starts_with(&ours.parts)
        || !others.into_iter().all(|poly| is_steady(&poly))
    {
        return Vec::new();
    }
    let stretch = filled(trace, &ours.offset, &write.path, runs, 1);
    let scattered = has_gaps.then(|| walk(trace, &ours.offset, &write.path, runs)).flatten();
    let ways = stretch.map(|stretch| stretch.holds(&theirs.offset)).into_iter();
    ways.chain(scattered.into_iter().flat_map(|walk| reached(walk, &theirs.offset))).collect()
}

fn is_implied(trace: &Trace, target: &Access, ways: Vec<Cond>) -> bool {
    let length = trace.declared_length(target.location.object);
    let exists = length.map_or(Cond::TRUE, |length| {
        Cond::between(0, &target.location.offset, i128::from(length) - 1)
    });
    let context = Cond::all([trace.given.clone(), target.path.clone(), exists]);
    let is_evident =
        |way: &Cond| way.conjuncts().iter().all(|part| context.conjuncts().contains(part));
    ways.iter().any(is_evident) || trace.atoms.implies(&context, &Cond::any(ways))
}

/// Whether the same iteration of `scope` has surely written what the access number `read` reads.
pub fn is_covered(trace: &Trace, read: usize, scope: &TracedLoop) -> bool {
    is_covered_unless(trace, read, scope, &Cond::FALSE)
}

/// The same, but for the elements for which `excused` holds.
pub(crate) fn is_covered_unless(
    trace: &Trace,
    read: usize,
    scope: &TracedLoop,
    excused: &Cond,
) -> bool {
    let access = &trace.accesses[read];
    let target = Access { path: access.path.clone().and(excused.negated()), ..access.clone() };
    is_part_covered(trace, read, &target, &access.expr.ty, scope)
}

/// The conditions under which a write has come before the access number `read`, which is `target`.
fn ways_to_cover(
    trace: &Trace,
    read: usize,
    target: &Access,
    scope: &TracedLoop,
    has_gaps: bool,
) -> Vec<Cond> {
    let is_around = |found: LoopId| trace.atoms.is_within(target.innermost, found);
    let mut ways = Vec::new();
    for (at, write) in trace
        .accesses_of(target.location.object)
        .filter(|(at, found)| found.writes && scope.accesses.contains(at))
    {
        let Some(mut runs) =
            whole_runs(trace.loops_around(write).filter(|found| !is_around(found.id)))
        else {
            continue;
        };
        if at < read {
            ways.extend(covers(trace, write, &runs, target, has_gaps));
        }
        if let Some(shared) = trace
            .loops_around(write)
            .find(|found| is_around(found.id))
            .filter(|found| found.id != scope.id)
        {
            runs.push((shared, shared.iteration.into()));
            ways.extend(covers(trace, write, &runs, target, has_gaps));
        }
    }
    ways
}

/// Whether a part of type `ty` of what is read is covered. A struct may be written member by member.
fn is_part_covered(
    trace: &Trace,
    read: usize,
    target: &Access,
    ty: &Type,
    scope: &TracedLoop,
) -> bool {
    let is_covered =
        |has_gaps| is_implied(trace, target, ways_to_cover(trace, read, target, scope, has_gaps));
    is_covered(false)
        || (is_work_area(trace, target.location.object) && is_covered(true))
        || Some(trace.ways_by_counts(read, target, scope))
            .is_some_and(|ways| !ways.is_empty() && is_implied(trace, target, ways))
        || ty.record().is_some_and(|record| {
            trace.program[record].fields.iter().enumerate().all(|(field, member)| {
                let mut part = target.clone();
                part.location.parts.push(Part { record, field, index: None });
                is_part_covered(trace, read, &part, &member.ty, scope)
            })
        })
}

/// Whether an array is written in inner loops, and no place in it moves with the selected one.
pub(crate) fn is_work_area(trace: &Trace, object: ObjectId) -> bool {
    let outer = trace.outermost();
    let stays = |access: &Access| {
        !access.location.subscripts().iter().any(|poly| poly.mentions(outer.iteration))
    };
    let is_filled = |access: &Access| access.writes && access.innermost != Some(outer.id);
    trace[object].scalar().is_none()
        && trace.accesses_of(object).all(|(_, access)| stays(access))
        && trace.accesses_of(object).any(|(_, access)| is_filled(access))
}

/// Whether all iterations of `scope`, and of the loops around it, write the same elements of `object`.
pub(crate) fn is_written_alike(trace: &Trace, object: ObjectId, scope: &TracedLoop) -> bool {
    let atoms = &trace.atoms;
    let around = trace.loops.iter().filter(|outer| atoms.is_within(Some(scope.id), outer.id));
    let around = around.collect_vec();
    let runs = around.iter().map(|outer| {
        let count = outer.count.as_ref().filter(|count| atoms.on_host(count))?;
        Some(Cond::below(outer.iteration, count))
    });
    let Some(runs) = runs.collect::<Option<Vec<_>>>() else { return false };
    let given = trace.given.clone().and(Cond::all(runs));
    trace.accesses_of(object).filter(|(_, access)| access.writes).all(|(_, write)| {
        let subscripts = write.location.subscripts().into_iter().flat_map(Poly::atoms);
        let used = subscripts.chain(atoms.simplified(&given, &write.path).atoms());
        atoms.closure(used, |atom| !atom.on_host).into_iter().all(|atom| {
            atoms.is_regular(atom) && around.iter().all(|outer| outer.iteration != atom)
        })
    })
}

/// Whether every iteration surely writes all that any iteration writes of `object`, so that the
/// last one alone decides what it holds afterwards.
pub(crate) fn last_iteration_decides(trace: &Trace, object: ObjectId) -> bool {
    let stretches = steady_writes(trace, object);
    let mut writes = trace
        .accesses_of(object)
        .filter(|(at, found)| found.writes && trace.outermost().accesses.contains(at));
    writes.all(|(_, write)| {
        let fitting = stretches.iter().filter(|(_, parts)| write.location.parts.starts_with(parts));
        is_implied(
            trace,
            write,
            fitting.map(|(piece, _)| piece.holds(&write.location.offset)).collect(),
        )
    }) || is_written_alike(trace, object, trace.outermost())
}

/// Whether every iteration of every launch writes a scalar.
pub(crate) fn is_always_written(trace: &Trace, scalar: ObjectId) -> bool {
    trace.atoms.implies(
        &trace.given,
        &Cond::any(steady_writes(trace, scalar).into_iter().map(|(piece, _)| piece.when)),
    )
}

/// The stretches of `object` that all iterations write alike, each with the member that is written.
fn steady_writes<'t>(trace: &'t Trace, object: ObjectId) -> Vec<(Piece, &'t Vec<Part>)> {
    let outer = trace.outermost();
    let writes = trace
        .accesses_of(object)
        .filter(|(at, found)| found.writes && outer.accesses.contains(at))
        .collect_vec();
    let runs = Cond::below(outer.iteration, outer.count.clone().unwrap_or_default());
    let mut stretches = Vec::new();
    for (_, write) in &writes {
        let path = certain_path(trace, write, writes.iter().map(|(_, other)| *other))
            .unwrap_or(write.path.clone());
        let path = trace.atoms.simplified(&trace.given.clone().and(runs.clone()), &path);
        let runs = whole_runs(trace.loops_around(write).filter(|found| found.id != outer.id));
        let piece = runs.and_then(|runs| filled(trace, &write.location.offset, &path, &runs, 1));
        let is_steady = |piece: &Piece| {
            piece
                .when
                .polys()
                .into_iter()
                .chain([&piece.low, &piece.high])
                .all(|poly| trace.atoms.is_fixed_in(poly, outer.id))
        };
        let is_plain = write.location.subscripts().len() == 1;
        stretches.extend(
            piece
                .filter(|piece| is_plain && is_steady(piece))
                .map(|piece| (piece, &write.location.parts)),
        );
    }
    stretches
}

/// A condition on the launcher's values under which the loop writes every byte of `range`.
pub fn overwrites(trace: &Trace, object: ObjectId, range: &[Piece]) -> Option<Cond> {
    /// With more writes than this, the array is copied to the device rather than reasoned about.
    const MOST_WRITES: usize = 128;
    if trace.accesses_of(object).filter(|(_, found)| found.writes).nth(MOST_WRITES).is_some() {
        return None;
    }
    let writes = trace
        .accesses_of(object)
        .map(|(_, found)| found)
        .filter(|found| found.writes && found.location.parts.is_empty())
        .collect_vec();
    let certain = writes
        .iter()
        .filter_map(|write| Some((*write, certain_path(trace, write, writes.iter().copied())?)))
        .collect_vec();
    certain.iter().find_map(|(write, path)| {
        let is_written = |step: &i128| {
            certain.iter().any(|(other, other_path)| {
                other_path == path && other.location.offset == &write.location.offset + *step
            })
        };
        let width = (1..).find(|step| !is_written(step))?;
        let piece = filled(
            trace,
            &write.location.offset,
            path,
            &whole_runs(trace.loops_around(write))?,
            width,
        )?;
        let context = trace.given.clone().and(piece.when.clone());
        let is_inside = |part: &Piece| {
            let inside =
                Cond::at_least(&part.low, &piece.low).and(Cond::at_least(&piece.high, &part.high));
            trace.atoms.implies(&context.clone().and(part.when.clone()), &inside)
        };
        let is_usable = piece.when.polys().into_iter().all(|poly| trace.atoms.on_host(poly))
            && trace.atoms.is_possible(&context);
        (is_usable && range.iter().all(is_inside))
            .then(|| trace.atoms.simplified(&trace.given, &piece.when))
    })
}
