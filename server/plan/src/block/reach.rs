//! Takes out of a program what a block's copy could only use if it had copies that it cannot have.

use kernlift_ir::{ExprKind, FuncId, Program, Route, Span, StandIn, Stmt, StmtId, StmtKind, VarId};

use super::calls::{Callee, Calls};
use crate::conformance::synchronising;

/// A static variable cannot be kept by the copy if the user's own function may run too, or if the
/// block may decline one time and not the next.
fn unkept(program: &Program, statements: &[&Stmt], span: Span) -> Option<VarId> {
    let mut calls = Calls::new(program, span);
    let mut kept = program.symbols.local_statics.keys().copied();
    kept.find(|&var| {
        program.route_to(var, span) == Some(Route::Kept)
            && (statements.iter().any(|stmt| synchronising(program, stmt).is_some())
                || program.keepers(var, span).into_iter().flatten().any(|function| {
                    calls.reach(function) != Ok(Callee::Copied) || calls.looks_up(function)
                }))
    })
}

/// A dispatcher's test for a function that cannot be called by its name.
fn dead_end(program: &Program, span: Span) -> Option<(FuncId, StmtId)> {
    let all = program.symbols.stand_ins.iter().filter(|(_, what)| **what == StandIn::Dispatcher);
    let mut tests = all.flat_map(|(&function, _)| {
        let tests = program.body(function).into_iter().flat_map(Stmt::children);
        tests
            .filter(|stmt| matches!(stmt.kind, StmtKind::If { .. }))
            .map(move |test| (function, test))
    });
    let (function, test) = tests.find(|(_, test)| {
        let (mut calls, mut fails) = (Calls::new(program, span), false);
        test.walk_exprs(&mut |node| {
            fails |= matches!(node.kind, ExprKind::Call(callee, _) if calls.reach(callee).is_err());
        });
        fails
    })?;
    Some((function, test.id))
}

/// `None` if there is nothing to take out.
pub(super) fn narrowed(program: &Program, statements: &[&Stmt], span: Span) -> Option<Program> {
    let mut narrowed = None::<Program>;
    loop {
        let now = narrowed.as_ref().unwrap_or(program);
        if let Some((function, test)) = dead_end(now, span) {
            let edited = narrowed.get_or_insert_with(|| program.clone());
            edited.replace(function, test, Stmt::new(StmtKind::Empty, span));
        } else if let Some(var) = unkept(now, statements, span) {
            narrowed.get_or_insert_with(|| program.clone()).symbols.local_statics.remove(&var);
        } else {
            return narrowed;
        }
    }
}
