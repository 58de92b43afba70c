//! `atomic`, `critical` and `reduction` also hold against threads that the loop has not started.
//! Generated code works on copies, so it only runs while the program has no such thread.

use std::cell::Cell;

use kernlift_analysis::Surroundings;
use kernlift_analysis::syntax::is_place;
use kernlift_ir::{
    Construct, Dialect, Directive, Expr, ExprKind, Ownership, Program, Stmt, Storage,
};

use crate::{Block, Plan, reaches};

/// Whether a statement uses memory that another caller of its function may reach too.
fn uses_shared_memory(program: &Program, directive: &Directive, stmt: &Stmt) -> bool {
    let is_shared = |place: &Expr| {
        place.root_variable().is_none_or(|var| {
            let around = Surroundings::anywhere(program, stmt);
            !program[var].ty.is_const && around.is_none_or(|around| around.is_exposed(var))
        })
    };
    let updated = stmt.expressions().into_iter().find_map(|expr| match &expr.kind {
        ExprKind::Update { target, .. } | ExprKind::Step { target, .. } => Some(target),
        _ => None,
    });
    if let Some(place) = updated.filter(|_| directive.is(Construct::Atomic)) {
        return is_shared(place);
    }
    let mut found = false;
    stmt.walk_exprs(&mut |node| {
        found =
            found || matches!(node.kind, ExprKind::Call(..)) || (is_place(node) && is_shared(node));
    });
    found
}

/// Whether the result of a reduction is added to a variable that all callers have in common.
fn reduces_into_shared_memory(program: &Program, directive: &Directive) -> bool {
    directive.owned.iter().any(|(var, how)| {
        matches!(how, Ownership::Reduction(_))
            && (program[*var].storage == Storage::Static || program[*var].ty.pointee().is_some())
    })
}

/// A directive in `code`, or in what that calls, by which it takes turns with other threads.
pub fn synchronising<'p>(program: &'p Program, code: &Stmt) -> Option<&'p Directive> {
    let found = Cell::new(None);
    if !program.directives.is_empty() {
        reaches(program, code, |stmt| {
            let obeyed = program.directives_on(stmt).filter(|on| on.dialect.feature().is_some());
            found.set(found.get().or_else(|| {
                obeyed.into_iter().find(|on| match on.is(Construct::Exclusive) {
                    true => uses_shared_memory(program, on, stmt),
                    false => reduces_into_shared_memory(program, on),
                })
            }));
            found.get().is_some()
        });
    }
    found.get()
}

impl<'p> Plan<'p> {
    /// A directive for whose sake the loop may only move while no other thread runs the program.
    pub fn synchronises(&self) -> Option<&'p Directive> {
        synchronising(self.trace.program, self.trace.selected)
    }

    /// Whether it believes a promise that means nothing once OpenMP has only one thread for it.
    pub fn needs_team(&self) -> bool {
        self.trace.believed(&self.sharing).contains(&Dialect::OpenMp)
    }
}

impl<'p> Block<'p> {
    /// See [`Plan::synchronises`].
    pub fn synchronises(&self) -> Option<&'p Directive> {
        self.statements.iter().find_map(|stmt| synchronising(self.program, stmt))
    }
}
