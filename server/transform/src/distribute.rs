//! Distribution: a nest becomes several, each with some of its assignments.
//!
//! These mean the same, one after the other, if no assignment depends on one of a later nest.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::syntax::{changed_in, statements};
use kernlift_ir::{Program, Stmt, StmtId, StmtKind};

use crate::nest::{Header, sequence, with_body};

/// The assignments of a nest that has nothing but these and counting loops.
pub fn assignments<'s>(program: &Program, stmt: &'s Stmt) -> Option<Vec<&'s Stmt>> {
    let Some(code) = stmt.as_loop() else {
        let is_store = matches!(&stmt.kind, StmtKind::Expr(expr) if expr.target().is_some());
        return is_store.then(|| vec![stmt]);
    };
    Header::of(program, stmt).filter(|header| !changed_in(&code.body).contains(&header.counter))?;
    let inner = statements(&code.body).into_iter().map(|part| assignments(program, part));
    Some(inner.collect::<Option<Vec<_>>>()?.concat())
}

/// Such a nest with only the assignments that are `kept`. `None` if that leaves nothing.
pub fn distribute(nest: &Stmt, kept: &BTreeSet<StmtId>) -> Option<Stmt> {
    let Some(code) = nest.as_loop() else { return kept.contains(&nest.id).then(|| nest.clone()) };
    let parts =
        statements(&code.body).into_iter().filter_map(|part| distribute(part, kept)).collect_vec();
    (!parts.is_empty()).then(|| with_body(nest, code, sequence(&code.body, parts)))
}
