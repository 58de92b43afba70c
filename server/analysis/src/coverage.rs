//! Which elements are surely written: before a read, or by the loop as a whole.

use itertools::Itertools;
use kernlift_ir::Type;

use crate::model::{Access, LoopId, ObjectId, Part, Trace, TracedLoop};
use crate::ranges::certain_path;
use crate::symbolic::{AtomId, Cond, Piece, Poly};

/// The unbroken stretch that a write fills as the loops of `runs` run, each for the given number of
/// iterations. One execution fills `width` elements.
fn filled(
    trace: &Trace,
    offset: &Poly,
    path: &Cond,
    runs: &[(&TracedLoop, Poly)],
    width: i128,
) -> Option<Piece> {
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
    if !is_steady(&low) || !atoms.implies(&inside, &Cond::all(moving)) {
        return None;
    }
    let mut size = Poly::from(width);
    while !steps.is_empty() {
        let next = steps.iter().position(|(factor, _)| *factor == size || -factor == size);
        let (factor, iterations) = steps.remove(next.unwrap_or(0));
        let is_downward = factor.terms().last().is_some_and(|(_, lead)| lead < 0);
        when = when.and(Cond::equal(if is_downward { -&factor } else { factor.clone() }, &size));
        if is_downward {
            low = low + factor * (iterations - 1);
        }
        size = size * iterations;
    }
    Some(Piece { when, high: &low + size - 1, low })
}

fn whole_runs<'t, 'p>(
    loops: impl Iterator<Item = &'t TracedLoop<'p>>,
) -> Option<Vec<(&'t TracedLoop<'p>, Poly)>> {
    loops.map(|found| Some((found, found.count.clone()?))).collect()
}

/// The condition that `write`, running through `runs`, has filled what `target` touches.
fn covers(
    trace: &Trace,
    write: &Access,
    runs: &[(&TracedLoop, Poly)],
    target: &Access,
) -> Option<Cond> {
    let (ours, theirs) = (&write.location, &target.location);
    let is_steady =
        |poly: &&Poly| runs.iter().all(|(found, _)| trace.atoms.is_fixed_in(poly, found.id));
    let others = ours.rows.iter().chain(ours.parts.iter().flat_map(|part| &part.index));
    if ours.rows != theirs.rows
        || !theirs.parts.starts_with(&ours.parts)
        || !others.into_iter().all(|poly| is_steady(&poly))
    {
        return None;
    }
    Some(filled(trace, &ours.offset, &write.path, runs, 1)?.holds(&theirs.offset))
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
    is_part_covered(trace, read, &trace.accesses[read], &trace.accesses[read].expr.ty, scope)
}

/// The same for a part of type `ty` of what is read. A struct may be written member by member.
fn is_part_covered(
    trace: &Trace,
    read: usize,
    target: &Access,
    ty: &Type,
    scope: &TracedLoop,
) -> bool {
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
            ways.extend(covers(trace, write, &runs, target));
        }
        if let Some(shared) = trace
            .loops_around(write)
            .find(|found| is_around(found.id))
            .filter(|found| found.id != scope.id)
        {
            runs.push((shared, shared.iteration.into()));
            ways.extend(covers(trace, write, &runs, target));
        }
    }
    is_implied(trace, target, ways)
        || ty.record().is_some_and(|record| {
            trace.program[record].fields.iter().enumerate().all(|(field, member)| {
                let mut part = target.clone();
                part.location.parts.push(Part { record, field, index: None });
                is_part_covered(trace, read, &part, &member.ty, scope)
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
    })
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
