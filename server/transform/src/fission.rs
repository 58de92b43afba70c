//! Fission: a loop around several others becomes one nest for each, and for each store between them.
//!
//! These mean the same, one after the other, if the outer iterations are independent, and if no
//! scalar leads from one of the inner loops into what follows it.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{changed_in, continues, early_exit, is_pure, statements};
use kernlift_ir::{Expr, ExprKind, Program, Stmt, StmtKind};

use crate::nest::{Header, only_sets, sequence, with_body};

/// Whether a statement sets variables to what no store can change.
fn is_setting(program: &Program, stmt: &Stmt) -> bool {
    let reads = |node: &Expr| {
        matches!(
            node.kind,
            ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) | ExprKind::Call(..)
        )
    };
    only_sets(program, stmt) && !stmt.expressions().into_iter().any(|expr| expr.any(&reads))
}

fn is_store(program: &Program, stmt: &Stmt) -> bool {
    matches!(&stmt.kind, StmtKind::Expr(expr)
        if expr.target().is_some_and(|place| matches!(place.kind, ExprKind::Index(..)))
            && expr.operands().into_iter().all(|operand| is_pure(program, operand)))
}

/// `last` after those of the `settings` that it needs.
fn after_settings(settings: &[&Stmt], last: Stmt) -> Vec<Stmt> {
    let (mut named, mut kept) = (BTreeSet::new(), vec![last]);
    for &setting in settings.iter().rev() {
        kept[0].walk_exprs(&mut |node| named.extend(node.var()));
        let mut setting = setting.clone();
        let is_needed = match &mut setting.kind {
            StmtKind::Declare(all) => {
                for one in all.iter().rev() {
                    let values = one.initializer.iter().filter(|_| named.contains(&one.var));
                    for value in values.flat_map(|given| given.values()).collect::<Vec<_>>() {
                        value.walk(&mut |node| named.extend(node.var()));
                    }
                }
                all.retain(|one| named.contains(&one.var));
                !all.is_empty()
            }
            _ => !changed_in(&setting).is_disjoint(&named),
        };
        if is_needed {
            kept.insert(0, setting);
        }
    }
    kept
}

/// The nests for the statements in the body of the loop at a `depth` of `nest`. Each loop down to
/// that one ends the body of the one before.
pub fn fission(program: &Program, nest: &Stmt, depth: usize) -> Option<Vec<Stmt>> {
    let (header, code) = (Header::of(program, nest)?, nest.as_loop()?);
    let has_jumps = early_exit(&code.body).is_some() || continues(&code.body);
    if has_jumps || changed_in(&code.body).contains(&header.counter) {
        return None;
    }
    let (mut settings, mut nests) = (Vec::new(), Vec::new());
    for stmt in statements(&code.body) {
        let parts = match stmt.as_loop() {
            _ if is_setting(program, stmt) => {
                settings.push(stmt);
                continue;
            }
            Some(_) if depth > 0 => fission(program, stmt, depth - 1)?,
            Some(_) => vec![stmt.clone()],
            None => is_store(program, stmt).then(|| vec![stmt.clone()])?,
        };
        let bodies =
            parts.into_iter().map(|part| sequence(&code.body, after_settings(&settings, part)));
        nests.extend(bodies.map(|body| with_body(nest, code, body)));
    }
    Some(nests)
}
