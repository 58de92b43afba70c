//! Fusion: two nests that count alike become one, in which each iteration runs both bodies.
//!
//! That means the same as one after the other if its iterations are independent, and if no scalar
//! leads from the first nest into the second.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{changed_in, continues, declared, early_exit, statements};
use kernlift_ir::{
    Expr, ExprKind, Initializer, Program, Span, Stmt, StmtKind, Storage, VarId, edit_exprs,
};

use crate::nest::{Header, with_body};

/// The variables and functions that a statement names.
fn names<'p>(program: &'p Program, stmt: &Stmt) -> BTreeSet<&'p str> {
    let mut found: BTreeSet<_> = declared(stmt).iter().map(|&var| &*program[var].name).collect();
    stmt.walk_exprs(&mut |node| match node.kind {
        ExprKind::Var(var) => drop(found.insert(&program[var].name)),
        ExprKind::Call(callee, _) => drop(found.insert(&program[callee].name)),
        _ => {}
    });
    found
}

/// Whether only code that names a variable can reach it.
fn is_out_of_reach(program: &Program, var: VarId) -> bool {
    program[var].storage != Storage::Static
        && program[var].ty.is_arithmetic()
        && !program.escapes.iter().any(|escapes| escapes.variables.contains_key(&var))
}

/// Whether `nest` may as well run after `stmt`, which sets numbers of its own to constants.
pub fn may_follow(program: &Program, nest: &Stmt, stmt: &Stmt) -> bool {
    let is_constant = |value: &Expr| value.number().is_some() || value.constant().is_some();
    let sets_constants = match &stmt.kind {
        StmtKind::Empty => true,
        StmtKind::Declare(all) => all.iter().all(|one| match &one.initializer {
            Some(Initializer::Value(value)) => is_constant(value),
            other => other.is_none(),
        }),
        StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) => {
            target.var().is_some() && is_constant(value)
        }
        _ => false,
    };
    sets_constants
        && changed_in(stmt).into_iter().all(|var| is_out_of_reach(program, var))
        && names(program, stmt).is_disjoint(&names(program, nest))
}

/// The statements of two bodies. Each keeps its braces if it declares a name that the other has.
fn both(program: &Program, first: &Stmt, second: &Stmt) -> Vec<Stmt> {
    let opened = |body: &Stmt, other: &Stmt| {
        let (parts, taken) = (statements(body), names(program, other));
        let own = parts.iter().filter(|part| matches!(part.kind, StmtKind::Declare(_)));
        match own.flat_map(|part| declared(part)).any(|var| taken.contains(&*program[var].name)) {
            true => vec![body.clone()],
            false => parts.into_iter().cloned().collect(),
        }
    };
    [opened(first, second), opened(second, first)].concat()
}

/// One nest for two, each of which has `depth` loops with nothing between them.
pub fn fuse(program: &Program, first: &Stmt, second: &Stmt, depth: usize) -> Option<Stmt> {
    let (header, other) = (Header::of(program, first)?, Header::of(program, second)?);
    let (code, other_code) = (first.as_loop()?, second.as_loop()?);
    // The second start is no longer worked out after the first nest has run.
    let may_change = |node: &Expr| match node.kind {
        ExprKind::Var(var) => {
            program[var].constant.is_none()
                && (!is_out_of_reach(program, var) || changed_in(&code.body).contains(&var))
        }
        ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Call(..) => true,
        _ => false,
    };
    let is_counted = |body: &Stmt, counter: VarId| {
        early_exit(body).is_none() && !changed_in(body).contains(&counter)
    };
    let may_fuse = header.is_like(&other, program)
        && (other.counter == header.counter || declared(second).contains(&other.counter))
        && !other.start.any(&may_change)
        && is_counted(&code.body, header.counter)
        && is_counted(&other_code.body, other.counter)
        && !continues(&code.body);
    may_fuse.then_some(())?;
    let mut later = other_code.body.clone();
    edit_exprs(&mut later, &mut |node| {
        if node.var() == Some(other.counter) {
            node.kind = ExprKind::Var(header.counter);
        }
    });
    // With a span of its own, no directive of either loop is on it.
    let span = Span { end: second.span.end, ..first.span };
    let body = match (&statements(&code.body)[..], &statements(&later)[..]) {
        _ if depth == 1 => Stmt::new(StmtKind::Block(both(program, &code.body, &later)), span),
        ([inner], [other_inner]) => fuse(program, inner, other_inner, depth - 1)?,
        _ => return None,
    };
    Some(Stmt { span, ..with_body(first, code, body) })
}
