//! Tests that only keep a message from being repeated, as `shown++ < 10` does. Threads cannot keep
//! such a count, so the rare path begins before it.

use std::collections::BTreeSet;

use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, Program, Span, Stmt, StmtKind, Storage, UnaryOp, VarId,
};

use super::{is_fatal, rare_node};
use crate::syntax::{changed_in, declared, has, same_expr};
use crate::update::operands_of;

pub(super) struct Quotas<'p> {
    program: &'p Program,
    at: Span,
    /// The variables around the loop that it never starts afresh.
    lasting: BTreeSet<VarId>,
}

fn is_same(first: &Expr, second: &Expr) -> bool {
    match (&first.kind, &second.kind) {
        (ExprKind::Member(left, one), ExprKind::Member(right, other)) => {
            one == other && left.ty.record() == right.ty.record()
        }
        _ => first.var().is_some() && first.var() == second.var(),
    }
}

/// What has to be small for a test to hold. One that has to be large is a limit, and no quota.
fn kept_low(test: &Expr) -> Option<&Expr> {
    match &test.as_written().kind {
        ExprKind::Binary(BinaryOp::Less | BinaryOp::LessEqual, count, _)
        | ExprKind::Binary(BinaryOp::Greater | BinaryOp::GreaterEqual, _, count) => Some(count),
        ExprKind::Binary(BinaryOp::Equal, count, bound) => {
            matches!(bound.constant(), Some(0 | 1)).then_some(count)
        }
        ExprKind::Unary(UnaryOp::Not, count) if !matches!(count.kind, ExprKind::Binary(..)) => {
            Some(count)
        }
        _ => None,
    }
}

/// Whether evaluating `whole` is sure to evaluate the like of `part`.
fn evaluates(whole: &Expr, part: &Expr) -> bool {
    let sure = match &whole.kind {
        ExprKind::Choice(first, ..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => {
            vec![&**first]
        }
        ExprKind::AddressOf(_) => Vec::new(),
        _ => whole.operands(),
    };
    same_expr(whole, part) || sure.into_iter().any(|operand| evaluates(operand, part))
}

/// Whether a test may trap where the statements beside it do not.
fn needs_its_guard(test: &Expr, siblings: &[Stmt]) -> bool {
    let changed = BTreeSet::from_iter(siblings.iter().flat_map(changed_in));
    let is_jump = |stmt: &Stmt| {
        matches!(
            stmt.kind,
            StmtKind::Break | StmtKind::Continue | StmtKind::Goto(_) | StmtKind::Return(_)
        )
    };
    let is_made_anyway = |part: &Expr| {
        let sure = siblings.iter().take_while(|stmt| !has(stmt, is_jump));
        let sure =
            sure.filter(|stmt| matches!(stmt.kind, StmtKind::Expr(_) | StmtKind::Declare(_)));
        !part.any(&|node| node.var().is_some_and(|var| changed.contains(&var)))
            && sure.flat_map(Stmt::expressions).any(|whole| evaluates(whole, part))
    };
    test.any(&|node| {
        let may_trap = match &node.kind {
            ExprKind::Binary(BinaryOp::Divide | BinaryOp::Remainder, _, divisor) => {
                node.ty.int().is_some() && divisor.constant().is_none_or(|value| value <= 0)
            }
            kind => matches!(kind, ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Call(..)),
        };
        may_trap && !is_made_anyway(node)
    })
}

impl<'p> Quotas<'p> {
    pub fn of(program: &'p Program, selected: &Stmt) -> Quotas<'p> {
        let (mut named, mut fresh) = (BTreeSet::new(), BTreeSet::from_iter(declared(selected)));
        selected.walk_exprs(&mut |node| {
            named.extend(node.var());
            if let ExprKind::Assign(target, _) = &node.kind {
                fresh.extend(target.root_variable());
            }
        });
        Quotas { program, at: selected.span, lasting: &named - &fresh }
    }

    fn is_static(&self, var: VarId) -> bool {
        self.program[var].storage == Storage::Static && self.program[var].constant.is_none()
    }

    fn is_quota(&self, test: &Expr, siblings: &[Stmt]) -> bool {
        let is_count = |place: &Expr| {
            let changes = |node: &Expr| node.target().is_some_and(|other| is_same(place, other));
            let mut others = siblings.iter().flat_map(Stmt::expressions);
            let lasts = |var| self.is_static(var) || self.lasting.contains(&var);
            place.root_variable().is_none_or(lasts)
                && (test.any(&changes) || others.any(|expr| expr.any(&changes)))
        };
        let is_hidden = |var| self.is_static(var) && !self.program.is_visible(var, self.at);
        let reads_data = |node: &Expr| {
            node.ty.float().is_some()
                || matches!(node.kind, ExprKind::Index(..) | ExprKind::Call(..))
        };
        (kept_low(test).is_some_and(|count| count.any(&is_count))
            || test.any(&|node| node.var().is_some_and(is_hidden)))
            && !test.any(&reads_data)
    }

    /// Takes such tests out of an `if` around a message. Its `siblings` may do the counting.
    pub fn lift(&self, stmt: &mut Stmt, siblings: &[Stmt]) {
        let StmtKind::If { condition, yes, no: None } = &mut stmt.kind else { return };
        let Some(node) = rare_node(yes).filter(|node| !is_fatal(node)) else { return };
        let tests = operands_of(BinaryOp::And, condition);
        let is_quota = |test: &Expr| self.is_quota(test, siblings);
        if !tests.iter().any(|test| is_quota(test)) {
            return;
        }
        let counts = |test: &Expr| is_quota(test) && test.any(&|node| node.target().is_some());
        let tests = Vec::from_iter(tests.into_iter().take_while(|test| !counts(test)));
        let mut unguarded = tests.iter().skip_while(|test| !is_quota(test));
        if unguarded.any(|test| !is_quota(test) && needs_its_guard(test, siblings)) {
            return;
        }
        let kept = tests.into_iter().filter(|test| !is_quota(test));
        let both = |left, right| Expr {
            id: ExprId::NEW,
            kind: ExprKind::Binary(BinaryOp::And, Box::new(left), Box::new(right)),
            ty: condition.ty.clone(),
            span: condition.span,
            origins: Vec::new(),
        };
        match kept.map(super::prune::unnamed).reduce(both) {
            Some(rest) => *condition = rest,
            None => stmt.kind = StmtKind::Expr(node.clone()),
        }
    }
}
