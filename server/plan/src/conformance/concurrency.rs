//! `atomic`, `critical` and `reduction` also hold against threads that the loop has not started.
//! Generated code works on copies, so it only runs while the program has no such thread.

use std::cell::Cell;

use kernlift_analysis::Surroundings;
use kernlift_analysis::syntax::is_place;
use kernlift_ir::{
    Code, Construct, Dialect, Directive, Expr, ExprKind, FuncId, Ownership, Program, Refusal, Stmt,
    StmtKind, Storage,
};

use crate::{Block, Callee, LibraryFunction, Plan, reaches};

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

/// A directive in a function, or in what that calls, that starts work which no region waits for.
fn deferred(program: &Program, function: FuncId) -> Option<&Directive> {
    let body = program.body(function)?;
    program.directives.iter().filter(|directive| directive.is_deferred).find(|directive| {
        !program
            .directives_around(directive.target)
            .any(|outer| outer.combines("parallel") && !outer.is_deferred)
            && reaches(program, body, |stmt| stmt.span == directive.target)
    })
}

fn may_start_thread(program: &Program, function: FuncId) -> bool {
    let is_unknown = |function: FuncId| {
        let name = &*program[function].name;
        program.body(function).is_none()
            && LibraryFunction::named(name).is_none()
            && !name.starts_with("omp_")
    };
    let acts = |node: &Expr| match node.kind {
        ExprKind::Call(callee, _) => is_unknown(callee),
        _ => matches!(node.kind, ExprKind::Unsupported(_)),
    };
    let is_unread = |stmt: &Stmt| {
        matches!(stmt.kind, StmtKind::Unsupported(_))
            || stmt.expressions().iter().any(|expr| expr.any(&acts))
    };
    is_unknown(function)
        || program.body(function).is_some_and(|body| reaches(program, body, is_unread))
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

    /// A block looks for other threads and waits for tasks once, at its start. `original` has the code
    /// of all the functions that it calls as they are.
    pub(super) fn outrun_by_callee<'o>(
        &self,
        original: &'o Program,
    ) -> Option<(&'o Directive, Refusal)>
    where
        'p: 'o,
    {
        let opaque = self.callees.iter().filter(|(_, how)| **how == Callee::Opaque);
        let synchronising = self.synchronises();
        opaque.into_iter().find_map(|(&function, _)| {
            let (directive, what) = match deferred(original, function) {
                Some(directive) => (directive, "may return before the end of"),
                None => (
                    synchronising.filter(|_| may_start_thread(original, function))?,
                    "may start a thread that uses the data of",
                ),
            };
            let name = &original[function].name;
            let reason = format!("the block calls {name}, which {what} {}", directive.quoted());
            Some((directive, Refusal::new(Code::Directive, directive.span, reason)))
        })
    }
}
