//! Index-set splitting: a loop becomes three, for the iterations before, at and after a pivot.
//!
//! These keep the order of everything, if no call changes the pivot or what the header reads.

use itertools::Itertools;
use kernlift_analysis::syntax::changed_in;
use kernlift_ir::{BinaryOp, Expr, ExprKind, Loop, Program, Stmt, VarId};

use crate::nest::{Header, with_body};

/// A loop that can be split.
pub struct Splitter<'s> {
    stmt: &'s Stmt,
    code: &'s Loop,
    header: Header<'s>,
}

/// Whether the counter goes up by one, and cannot wrap.
fn only_rises(header: &Header) -> bool {
    let is_signed = header.start.ty.int().is_some_and(|int| int.signed && int.bits >= 32);
    matches!(header.step.kind, ExprKind::Step { op: BinaryOp::Add, .. })
        && matches!(&header.condition.kind, ExprKind::Binary(op, tested, _)
            if tested.var() == Some(header.counter)
                && (*op == BinaryOp::Less || (*op == BinaryOp::LessEqual && is_signed)))
}

impl<'s> Splitter<'s> {
    pub fn of(program: &Program, stmt: &'s Stmt) -> Option<Splitter<'s>> {
        let (code, header) = (stmt.as_loop()?, Header::of(program, stmt)?);
        let is_steady = only_rises(&header)
            && header.is_unchanged_by(stmt)
            && !changed_in(&code.body).contains(&header.counter);
        is_steady.then_some(Splitter { stmt, code, header })
    }

    pub fn counter(&self) -> VarId {
        self.header.counter
    }

    /// The variables of the counter's type that the body reads, and that are not the loop's bounds.
    pub fn pivots(&self) -> Vec<&'s Expr> {
        let (changed, mut pivots) = (changed_in(self.stmt), Vec::new());
        self.code.body.walk_exprs(&mut |node| {
            let is_free = |var: VarId| {
                !changed.contains(&var) && !self.header.any(&|read| read.var() == Some(var))
            };
            if node.var().is_some_and(is_free) && node.ty.same_as(&self.header.start.ty) {
                pivots.push(node);
            }
        });
        pivots.into_iter().unique_by(|node| node.var()).collect()
    }

    pub fn split_at(&self, pivot: &Expr) -> [Stmt; 3] {
        let pivot = Expr { origins: Vec::new(), ..pivot.clone() };
        [BinaryOp::Less, BinaryOp::Equal, BinaryOp::Greater].map(|op| {
            let body = self.header.guarding(op, &pivot, self.code.body.clone());
            with_body(self.stmt, self.code, body)
        })
    }
}
