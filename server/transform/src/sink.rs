//! Code sinking: the stores before a nest's inner loop move into that loop's first iteration.
//!
//! This keeps the order of everything, if the inner loop is never empty.

use itertools::Itertools;
use kernlift_analysis::syntax::statements;
use kernlift_ir::{BinaryOp, ExprKind, Program, Stmt, StmtId, StmtKind};

use crate::nest::{Header, sequence, with_body};

pub struct Sunk {
    pub nest: Stmt,
    /// The loop that has gained the stores.
    pub inner: StmtId,
}

fn is_store(stmt: &&Stmt) -> bool {
    matches!(&stmt.kind, StmtKind::Expr(expr)
        if expr.target().is_some_and(|place| matches!(place.kind, ExprKind::Index(..))))
}

pub fn sink(program: &Program, nest: &Stmt) -> Option<Sunk> {
    let code = nest.as_loop()?;
    let mut before = statements(&code.body);
    let inner = before.pop()?;
    let header = Header::of(program, inner).filter(|header| header.is_unchanged_by(&code.body))?;
    let stores = before.split_off(before.iter().position(is_store)?);
    let (counter, mut is_hidden) = (&program[header.counter].name, false);
    for store in &stores {
        store.walk_exprs(&mut |node| {
            is_hidden |= node.var().is_some_and(|var| program[var].name == *counter);
        });
    }
    if is_hidden || !stores.iter().all(is_store) {
        return None;
    }
    let copied = |parts: Vec<&Stmt>| parts.into_iter().cloned().collect_vec();
    let (row, border) = (inner.as_loop()?, sequence(&code.body, copied(stores)));
    let first = header.guarding(BinaryOp::Equal, header.start, border);
    let row = with_body(inner, row, sequence(&row.body, vec![first, row.body.clone()]));
    let body = sequence(&code.body, [copied(before), vec![row]].concat());
    Some(Sunk { nest: with_body(nest, code, body), inner: inner.id })
}
