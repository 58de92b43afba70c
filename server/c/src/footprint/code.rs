//! The lowered code that a selection runs.

use std::collections::HashSet;

use kernlift_ir::{ExprKind, FuncId, Program, Span, Stmt};

/// The selected statements, and the bodies of the functions that they reach.
pub fn reached(program: &Program, selected: Span) -> Vec<&Stmt> {
    let body = |function: FuncId| program[function].definition.iter().map(|found| &found.body);
    let (mut statements, mut around) = (Vec::new(), Vec::from_iter(body(program.entry)));
    while let Some(stmt) = around.pop() {
        match selected.contains(stmt.span) {
            true => statements.push(stmt),
            false => around.extend(stmt.children()),
        }
    }
    let (mut called, mut next) = (HashSet::new(), 0);
    while let Some(stmt) = statements.get(next).copied() {
        stmt.walk_exprs(&mut |expr| match expr.kind {
            ExprKind::Call(callee, _) if called.insert(callee) => statements.extend(body(callee)),
            _ => {}
        });
        next += 1;
    }
    statements
}
