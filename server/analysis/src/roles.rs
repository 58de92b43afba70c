//! What each scalar that outlives an iteration is for.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Code, Expr, Refusal, Span};

use crate::coverage::{is_always_written, is_covered};
use crate::explain;
use crate::liveness::Surroundings;
use crate::model::{Access, FrameId, InputId, ObjectId, ObjectKind, Purpose, Site, Slot, Trace};
use crate::syntax::is_pure;
use crate::update::{Extreme, Fold};

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Moves in equal steps, so that each thread can work out its own value.
    Induction,
    /// Only set before the first iteration.
    Preset,
    /// Each iteration sets it before it reads it. `always` if no iteration leaves it unset.
    Private {
        always: bool,
    },
    Reduction {
        fold: Fold,
        companions: Vec<InputId>,
    },
    /// Set along with a new extreme of that reduction.
    Companion(InputId),
}

#[derive(Clone, Debug)]
pub struct Scalar {
    pub object: ObjectId,
    pub role: Role,
    /// Whether what the loop leaves in it may be read afterwards.
    pub is_live: bool,
}

impl Trace<'_> {
    /// Whether a place is read only in the loop's start, and holds a scalar that the loop sets later.
    pub fn reads_start_value(&self, site: &Site) -> bool {
        let scalar = site.input.and_then(|input| self.object_of(&ObjectKind::Scalar(input)));
        let first_store =
            scalar.and_then(|object| self.accesses_of(object).find(|(_, access)| access.writes));
        let end = first_store.map_or(0, |(at, _)| at.min(self.outermost().accesses.start));
        !site.accesses.is_empty() && site.accesses.iter().all(|&at| at < end)
    }
}

fn role_of(trace: &Trace, object: ObjectId, input: InputId) -> Result<Role, Refusal> {
    let outer = trace.outermost();
    let inside =
        trace.accesses_of(object).filter(|(at, _)| outer.accesses.contains(at)).collect_vec();
    if outer.inductions.iter().any(|found| {
        found.slot == Slot::Scalar(input)
            && trace.atoms.on_host(&found.delta)
            && inside.iter().any(|(_, access)| !access.writes)
    }) {
        return Ok(Role::Induction);
    }
    let Some(&(write, _)) = inside.iter().rfind(|(_, access)| access.writes) else {
        return Ok(Role::Preset);
    };
    match inside.iter().find(|(at, access)| !access.writes && !is_covered(trace, *at, outer)) {
        None => Ok(Role::Private { always: is_always_written(trace, object) }),
        Some(_) if trace.is_promised_private(object) => Ok(Role::Private { always: false }),
        Some(&(read, _)) => reduction(trace, &inside)
            .or_else(|| sentinel_of(trace, &inside))
            .ok_or_else(|| carried_value(trace, &inside, write, read)),
    }
}

/// Each scalar from outside that the loop writes, with its role, or why it has none.
pub(crate) fn each(
    trace: &Trace,
) -> impl Iterator<Item = (ObjectId, InputId, Result<Role, Refusal>)> {
    let used = trace.object_ids().filter(|&object| trace.accesses_of(object).next().is_some());
    used.filter_map(|object| {
        let input = trace[object].scalar()?;
        Some((object, input, role_of(trace, object, input)))
    })
}

pub fn assign(
    trace: &Trace,
    surroundings: &Surroundings,
) -> Result<BTreeMap<InputId, Scalar>, Refusal> {
    check_header(trace)?;
    let mut scalars = BTreeMap::new();
    let mut companions = BTreeMap::new();
    for (object, input, role) in each(trace) {
        let role = role?;
        if let Role::Reduction { companions: along, .. } = &role {
            companions.extend(along.iter().map(|&companion| (companion, input)));
        }
        let is_live = trace.outlives(input, surroundings);
        scalars.insert(input, Scalar { object, role, is_live });
    }
    for (companion, of) in companions {
        scalars.entry(companion).and_modify(|scalar| scalar.role = Role::Companion(of));
    }
    Ok(scalars)
}

/// The kernel replaces the selected loop's header, which may therefore only count.
fn check_header(trace: &Trace) -> Result<(), Refusal> {
    let outer = trace.outermost();
    let counts = |slot: &Slot| {
        outer
            .inductions
            .iter()
            .any(|found| found.slot == *slot && trace.atoms.on_host(&found.delta))
    };
    let mut stores: Vec<&Expr> = Vec::new();
    outer.stmt.expressions().into_iter().for_each(|step| step.walk(&mut |node| stores.push(node)));
    for node in stores {
        let is_call = trace.site(FrameId::ROOT, node).is_some_and(|site| site.callee.is_some());
        let slots =
            node.target().map(|target| trace.site(FrameId::ROOT, target).map(|site| &site.slots));
        if (is_call && !is_pure(trace.program, node))
            || slots.is_some_and(|slots| {
                !slots.is_some_and(|slots| !slots.is_empty() && slots.iter().all(counts))
            })
        {
            let reason = format!(
                "{} in the loop's header does not move in equal steps",
                trace.program.excerpt(node.span)
            );
            return Err(Refusal::new(Code::CarriedValue, node.span, reason)
                .help("compute the value from the counter in the loop's body"));
        }
    }
    if let Some(Slot::Local(_, var)) =
        outer.written.iter().find(|slot| matches!(slot, Slot::Local(..)) && !counts(slot))
    {
        let var = &trace.program[*var];
        let reason = format!("{} keeps its value from one iteration to the next", var.name);
        return Err(Refusal::new(Code::CarriedValue, var.span, reason)
            .help(format!("declare {} in the loop's body, or before the loop", var.name)));
    }
    let is_shared = |access: &&Access| {
        trace[access.location.object].scalar().is_none() && trace.is_written(access.location.object)
    };
    match trace.accesses[..outer.accesses.start].iter().find(is_shared) {
        Some(access) => {
            let reason = format!(
                "the loop's header uses {}, and the loop writes that array",
                explain::spelled(trace, access)
            );
            Err(Refusal::new(Code::UnknownTripCount, access.expr.span, reason)
                .help("move that part of the header before the loop"))
        }
        None => Ok(()),
    }
}

/// The reduction that these accesses, which are all there are to one scalar, amount to.
fn reduction(trace: &Trace, accesses: &[(usize, &Access)]) -> Option<Role> {
    let update_of = |access: &Access| {
        if let Purpose::Accumulator(at) = access.purpose { Some((access.frame, at)) } else { None }
    };
    let updates: BTreeSet<(FrameId, usize)> =
        accesses.iter().map(|(_, access)| update_of(access)).collect::<Option<_>>()?;
    let fold = updates.iter().map(|(_, at)| trace.updates[*at].fold).all_equal_value().ok()?;
    let scalar_at = |frame: FrameId, place: &Expr| {
        let Slot::Scalar(input) = *trace.site(frame, place)?.slots.iter().exactly_one().ok()?
        else {
            return None;
        };
        let object = trace.object_of(&ObjectKind::Scalar(input))?;
        let is_own = |access: &Access| matches!(access.purpose, Purpose::Companion(at) if updates.contains(&(access.frame, at)));
        let mut inside =
            trace.accesses_of(object).filter(|(at, _)| trace.outermost().accesses.contains(at));
        inside.all(|(_, access)| is_own(access)).then_some(input)
    };
    let scalars_of = |&(frame, at): &(FrameId, usize)| -> Option<BTreeSet<InputId>> {
        let places = trace.updates[at].companions.iter();
        places.map(|place| scalar_at(frame, place)).collect()
    };
    let companions = updates.iter().map(scalars_of).all_equal_value().ok()??;
    let is_special =
        |at: usize| trace.updates[at].sentinel.is_some() || !trace.updates[at].ties.is_empty();
    if updates.len() > 1 && updates.iter().any(|&(_, at)| is_special(at)) {
        return None;
    }
    // A thread watches the range of each product on its own.
    let has_several_targets = |(_, access): &(usize, &Access)| {
        let site = trace.site(access.frame, access.expr);
        access.expr.ty.float().is_some() && site.is_some_and(|site| site.slots.len() > 1)
    };
    if fold == Fold::Operator(BinaryOp::Multiply) && accesses.iter().any(has_several_targets) {
        return None;
    }
    if let Fold::Position { .. } = fold {
        let &(frame, at) = updates.iter().exactly_one().ok()?;
        let update = &trace.updates[at];
        // The best one's value must be the same whenever it is looked up.
        let changes = |node: &Expr| {
            let is_position = update.occurrences.iter().any(|place| place.id == node.id);
            trace.site(frame, node).is_some_and(|site| {
                let is_written = |&at: &usize| trace.is_written(trace.accesses[at].location.object);
                let reaches_out = |callee| {
                    trace.accesses.iter().any(|access| {
                        access.frame >= callee
                            && trace.is_written(access.location.object)
                            && access.frame != FrameId::ROOT
                    })
                };
                !is_position
                    && (!site.slots.is_empty()
                        || site.accesses.iter().any(is_written)
                        || site.callee.is_some_and(reaches_out))
            })
        };
        let is_steady = frame == FrameId::ROOT && !update.keys?[1].any(&changes);
        return is_steady.then(|| Role::Reduction { fold, companions: Vec::new() });
    }
    // These two need a flag beside each store, which only the kernel's own code can reach.
    let is_flagged =
        !companions.is_empty() || matches!(fold, Fold::Extreme(Extreme { takes_nan: true, .. }));
    let is_direct = updates.iter().all(|(frame, _)| *frame == FrameId::ROOT);
    (is_direct || !is_flagged)
        .then(|| Role::Reduction { fold, companions: companions.into_iter().collect() })
}

/// The role of a scalar that only a reduction's own test reads: for its first candidate, or for a tie.
fn sentinel_of(trace: &Trace, accesses: &[(usize, &Access)]) -> Option<Role> {
    let (_, first) = accesses.first()?;
    let (Purpose::Companion(at), input) = (first.purpose, trace[first.location.object].scalar()?)
    else {
        return None;
    };
    let best = trace.accesses
        [*trace.site(first.frame, trace.updates[at].occurrences[0])?.accesses.first()?]
    .location
    .object;
    let inside = trace
        .accesses_of(best)
        .filter(|(at, _)| trace.outermost().accesses.contains(at))
        .collect_vec();
    let Role::Reduction { companions, .. } = reduction(trace, &inside)? else { return None };
    companions.contains(&input).then_some(Role::Companion(trace[best].scalar()?))
}

/// Refuses a scalar whose value one iteration hands to the next.
pub(crate) fn carried_value(
    trace: &Trace,
    accesses: &[(usize, &Access)],
    write: usize,
    read: usize,
) -> Refusal {
    let is_plain = |at: usize, access: &Access| {
        !access.writes
            && access.purpose == Purpose::Plain
            && !is_covered(trace, at, trace.outermost())
    };
    let read = accesses
        .iter()
        .find(|(at, access)| is_plain(*at, access))
        .map_or(&trace.accesses[read], |(_, access)| access);
    let write = &trace.accesses[write];
    let name = &trace[read.location.object].name;
    let place = |span: Span| trace.program.place(span);
    let reason = format!(
        "{name} is read at {} with the value that an earlier iteration left in it ({})",
        place(read.expr.span),
        place(write.expr.span)
    );
    let help = match write.purpose {
        Purpose::Accumulator(at) if read.purpose == Purpose::Plain => {
            format!(
                "{name} could be a {} if the loop did nothing else with it",
                trace.updates[at].fold.noun()
            )
        }
        _ => format!("set {name} at the start of each iteration, or compute it from the counter"),
    };
    let refusal = Refusal::new(Code::CarriedValue, read.expr.span, reason)
        .note(write.expr.span, "an earlier iteration writes it here");
    trace.with_calls(read.frame, refusal.help(help))
}
