//! The lowered code that a selection runs.

use std::collections::HashSet;

use kernlift_ir::{ExprKind, Program, Span, Stmt};

/// The outermost statements within `span`.
pub fn selected(program: &Program, span: Span) -> Vec<&Stmt> {
    let (mut statements, mut around) = (Vec::new(), Vec::from_iter(program.body(program.entry)));
    while let Some(stmt) = around.pop() {
        let extent = stmt.span;
        // A statement's parts lie within it, unless some come from another file.
        let is_apart =
            extent.file == span.file && (extent.end <= span.start || span.end <= extent.start);
        match span.contains(extent) {
            true => statements.push(stmt),
            false if is_apart => {}
            false => around.extend(stmt.children()),
        }
    }
    statements
}

/// The selected statements, and the bodies of the functions that they reach.
pub fn reached(program: &Program, span: Span) -> Vec<&Stmt> {
    let mut statements = selected(program, span);
    let (mut called, mut next) = (HashSet::new(), 0);
    while let Some(stmt) = statements.get(next).copied() {
        stmt.walk_exprs(&mut |expr| match expr.kind {
            ExprKind::Call(callee, _) if called.insert(callee) => {
                statements.extend(program.body(callee))
            }
            _ => {}
        });
        next += 1;
    }
    statements
}
