//! What is true of a loop: accesses, ranges, dependences and variable roles.
//!
//! Whatever is not known counts against the loop: a value that cannot be followed is an unknown
//! that may be anything, and only a proof, a run-time check or the user's word clears a pair of
//! accesses.

mod bundles;
mod colouring;
mod coverage;
mod cursors;
mod dependence;
mod device_view;
mod directive_check;
mod explain;
mod liveness;
mod model;
mod overflow;
mod promise;
mod ranges;
mod rankings;
mod rare;
mod reliance;
mod roles;
mod sharing;
mod slice;
mod spans;
mod speculation;
mod stacks;
mod symbolic;
pub mod syntax;
mod trace;
mod update;
mod work_areas;

use std::collections::BTreeMap;

use kernlift_ir::{Program, Refusal, Stmt};

pub use coverage::{is_covered, overwrites};
pub use cursors::RUNS_ARE_COUNTED;
pub use dependence::{Verdict, Wave, carried, carried_against};
pub use directive_check::{FalsePromise, false_promises};
pub use liveness::{Surroundings, reads_first};
pub use model::*;
pub use ranges::{FROM, ROWS, Range, TO};
pub use rare::{RareBranch, RarePath, rare_node};
pub use reliance::{Reliance, reliance};
pub use roles::{Role, Scalar};
pub use sharing::Sharing;
pub use slice::Slice;
pub use spans::{LOADED, Spans};
pub use speculation::Speculation;
pub use symbolic::{Atom, AtomId, AtomKind, Atoms, Cond, INPUT_LIMIT, Monomial, Piece, Poly};
pub use trace::trace;
pub use update::{Extreme, Fold, Single, Update, of_expr, of_if, operands_of};

pub struct Analysis<'p> {
    pub trace: Trace<'p>,
    pub surroundings: Surroundings<'p>,
    /// The scalars from outside that the loop writes.
    pub scalars: BTreeMap<InputId, Scalar>,
    pub sharing: Sharing,
}

/// Finds out why the iterations of `selected` can run in any order, or why they cannot.
pub fn analyse<'p>(program: &'p Program, selected: &'p Stmt) -> Result<Analysis<'p>, Refusal> {
    let mut found = survey(program, selected)?;
    found.sharing = sharing::resolve(&mut found.trace, &found.surroundings)?;
    Ok(found)
}

/// The same for threads that check their reads of a work area. `None` unless that is what it takes.
pub fn analyse_warily<'p>(program: &'p Program, selected: &'p Stmt) -> Option<Analysis<'p>> {
    let mut found =
        survey_in(program, selected, Surroundings::of(program, selected).wary()).ok()?;
    found.sharing = sharing::resolve(&mut found.trace, &found.surroundings).ok()?;
    (!found.sharing.unproved_reads.is_empty()).then_some(found)
}

/// The same, but without asking whether the iterations share elements of arrays.
pub fn survey<'p>(program: &'p Program, selected: &'p Stmt) -> Result<Analysis<'p>, Refusal> {
    survey_in(program, selected, Surroundings::of(program, selected))
}

fn survey_in<'p>(
    program: &'p Program,
    selected: &'p Stmt,
    surroundings: Surroundings<'p>,
) -> Result<Analysis<'p>, Refusal> {
    let mut trace = rare::trace_common_case(program, selected, &surroundings)?;
    trace.settle_runs();
    let scalars = roles::assign(&trace, &surroundings)?;
    Ok(Analysis { trace, surroundings, scalars, sharing: Sharing::default() })
}

/// The trace of a loop that need not be parallel, and the role of each scalar from outside that it
/// writes. One without a role carries its value from one iteration to the next.
pub fn explore<'p>(
    program: &'p Program,
    selected: &'p Stmt,
) -> Option<(Trace<'p>, BTreeMap<InputId, Option<Role>>)> {
    let trace = rare::trace_common_case(program, selected, &Surroundings::of(program, selected));
    let trace = trace.ok()?;
    let roles = roles::each(&trace).map(|(_, input, role)| (input, role.ok())).collect();
    Some((trace, roles))
}
