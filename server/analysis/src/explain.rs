//! Dependences in the user's words.

use kernlift_ir::{Code, Refusal};

use crate::dependence::Encounter;
use crate::model::{Access, Trace};
use crate::symbolic::Cond;

/// The access as it was written, with its object's name where an alias or a macro hides that.
pub fn spelled(trace: &Trace, access: &Access) -> String {
    let (text, name) =
        (trace.program.excerpt(trace.span_of(access)), &trace[access.location.object].name);
    let root = name.split('[').next().unwrap_or(name);
    if text.contains(root) { text } else { format!("{text} (in {name})") }
}

/// Why the access number `earlier` and, in a later iteration, `later` keep their order.
pub fn conflict(trace: &mut Trace, earlier: usize, later: usize) -> Refusal {
    let (first, second, outer) =
        (&trace.accesses[earlier], &trace.accesses[later], &trace.loops[trace.loops.len() - 1]);
    let encounter = Encounter::new(&mut trace.atoms, outer.id, outer.iteration, first, second);
    let is_previous = trace.atoms.implies(
        &encounter.meets().and(trace.given.clone()),
        &Cond::at_least(1, &encounter.distance),
    );
    let iteration = if is_previous { "the previous iteration" } else { "an earlier iteration" };
    let (before, after) = (spelled(trace, first), spelled(trace, second));
    let (there, here) =
        (trace.program.place(trace.span_of(first)), trace.program.place(trace.span_of(second)));
    let located = if here == there { after.clone() } else { format!("{after} ({here})") };
    let reason = match (first.writes, second.writes) {
        (true, false) if here == there && before != after => {
            format!("{before} reads {after}, which {iteration} wrote ({there})")
        }
        (true, false) if before == after => {
            format!("{located} reads what {iteration} left in it ({there})")
        }
        (true, false) => format!("{located} reads what {iteration} wrote to {before} ({there})"),
        (false, _) => format!("{located} overwrites what {iteration} reads as {before} ({there})"),
        (true, true) if before == after => {
            format!("{located} is written by more than one iteration ({there})")
        }
        (true, true) => {
            format!("{located} overwrites what {iteration} wrote to {before} ({there})")
        }
    };
    let verb = if first.writes { "writes" } else { "reads" };
    let refusal = Refusal::new(Code::Dependence, trace.span_of(second), reason)
        .note(trace.span_of(first), format!("{iteration} {verb} it here"));
    trace.with_calls(second.frame, refusal)
}
