//! The work of any loop at typical sizes, by the shape of its code. It only ranks loops that nobody has timed.

use std::collections::HashMap;

use kernlift_ir::{ExprKind, FuncId, Program, Stmt};
use kernlift_transform::Header;

use super::{CALL, TYPICAL_COUNT, TYPICAL_SIZE};

/// 1 for a statement that is no loop.
fn iterations(program: &Program, stmt: &Stmt) -> f64 {
    let fixed = |header: &Header| match &header.condition.kind {
        ExprKind::Binary(_, _, limit) => Some(limit.constant()?.abs_diff(header.start.constant()?)),
        _ => None,
    };
    match Header::of(program, stmt) {
        Some(header) => fixed(&header).map_or(TYPICAL_SIZE, |count| count.max(1) as f64),
        None if stmt.as_loop().is_some() => TYPICAL_COUNT as f64,
        None => 1.0,
    }
}

fn work(program: &Program, stmt: &Stmt, callees: &mut HashMap<FuncId, f64>) -> f64 {
    let mut each = 0.0;
    for expr in stmt.expressions() {
        expr.walk(&mut |node| {
            each += match node.kind {
                ExprKind::Builtin(..) => CALL as f64,
                ExprKind::Call(callee, _) => callees.get(&callee).copied().unwrap_or_else(|| {
                    callees.insert(callee, CALL as f64);
                    let body = program.body(callee);
                    let cost = body.map_or(CALL as f64, |body| work(program, body, callees));
                    callees.insert(callee, cost);
                    cost
                }),
                _ => f64::from(node.operands().len() > 1),
            };
        });
    }
    each += stmt.children().into_iter().map(|child| work(program, child, callees)).sum::<f64>();
    (each * iterations(program, stmt)).min(f64::MAX)
}

/// The operations of `stmt` and of what it calls, in all iterations of the loops `around` it.
pub fn typical_work(program: &Program, stmt: &Stmt, around: &[&Stmt]) -> f64 {
    let times: f64 = around.iter().map(|outer| iterations(program, outer)).product();
    (times * work(program, stmt, &mut HashMap::new())).min(f64::MAX)
}
