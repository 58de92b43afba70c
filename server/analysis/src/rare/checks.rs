//! Checks inside expressions, which become statements: `assert(ok)`, `ok || die()`, `(assert(i < n), x[i])`.

use kernlift_ir::{BinaryOp, Expr, ExprId, ExprKind, IntType, Stmt, StmtKind, UnaryOp, edit_exprs};

use super::prune::{Pruner, unnamed};
use super::reports;
use crate::syntax::is_pure;
use crate::update::operands_of;

impl Pruner<'_> {
    /// An expression whose value is not used as statements, if that lays bare a report in it.
    pub(super) fn as_statement(&mut self, expr: &Expr) -> Option<Stmt> {
        (!reports::is_active_assertion(self.program, expr)).then_some(())?;
        let stmt = |kind| Stmt::new(kind, expr.span);
        let mut bare = |part: &Expr| match self.sure_report(part) {
            Some(node) => Some(stmt(StmtKind::Expr(node))),
            None => self.as_statement(part),
        };
        let (test, when, taken) = match &expr.kind {
            ExprKind::Convert { operand, .. } => return bare(operand),
            ExprKind::Binary(BinaryOp::Comma, ..) => {
                let parts = operands_of(BinaryOp::Comma, expr);
                let found = Vec::from_iter(parts.iter().map(|part| bare(part)));
                found.iter().any(Option::is_some).then_some(())?;
                let all = found.into_iter().zip(parts).map(|(found, part)| {
                    found.unwrap_or_else(|| stmt(StmtKind::Expr(unnamed(part))))
                });
                return Some(stmt(StmtKind::Block(all.collect())));
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), test, rest) => {
                (test, *op == BinaryOp::And, bare(rest)?)
            }
            ExprKind::Choice(test, yes, no) if does_nothing(no) => (test, true, bare(yes)?),
            ExprKind::Choice(test, yes, no) if does_nothing(yes) => (test, false, bare(no)?),
            _ => return None,
        };
        let condition = if when { unnamed(test) } else { negated(unnamed(test)) };
        Some(stmt(StmtKind::If { condition, yes: Box::new(taken), no: None }))
    }

    /// Adds the nodes that each evaluation of `expr` comes to, and that give a value after a check.
    fn find_checked(&mut self, expr: &Expr, found: &mut Vec<ExprId>) {
        sure_operands(expr).into_iter().for_each(|operand| self.find_checked(operand, found));
        found.extend(self.check_and_value(expr).map(|_| expr.id));
    }

    fn check_and_value(&mut self, expr: &Expr) -> Option<(Stmt, Expr)> {
        let stmt = |kind| Stmt::new(kind, expr.span);
        match &expr.kind {
            ExprKind::Binary(BinaryOp::Comma, check, value) => {
                Some((self.as_statement(check)?, (**value).clone()))
            }
            ExprKind::Choice(test, yes, no) if !expr.ty.is_void() => {
                let (condition, node, value) = match self.sure_report(yes) {
                    Some(node) => (unnamed(test), node, no),
                    None => (negated(unnamed(test)), self.sure_report(no)?, yes),
                };
                let yes = Box::new(stmt(StmtKind::Expr(node)));
                Some((stmt(StmtKind::If { condition, yes, no: None }), (**value).clone()))
            }
            _ => None,
        }
    }

    /// Takes the checks out of the one expression of a simple statement, to stand before that.
    pub(super) fn hoist_checks(&mut self, stmt: &mut Stmt) -> Vec<Stmt> {
        let (mut found, mut checks, program) = (Vec::new(), Vec::new(), self.program);
        let ([whole], []) = (&stmt.expressions()[..], &stmt.children()[..]) else { return checks };
        // Nothing may change what a check reads before the loop would have made it.
        let has_effect = |node: &Expr| match node.kind {
            _ if node.id == whole.id => false,
            ExprKind::Call(callee, _) => program.body(callee).is_some() && !is_pure(program, node),
            _ => node.target().is_some(),
        };
        if !whole.any(&has_effect) {
            self.find_checked(whole, &mut found);
        }
        edit_exprs(stmt, &mut |node| {
            if found.contains(&node.id)
                && let Some((check, value)) = self.check_and_value(node)
            {
                checks.push(check);
                *node = value;
            }
        });
        if !checks.is_empty() {
            edit_exprs(stmt, &mut super::prune::unname);
        }
        checks
    }
}

/// Those that each evaluation of `expr` evaluates.
pub(super) fn sure_operands(expr: &Expr) -> Vec<&Expr> {
    let mut operands = expr.operands();
    if let ExprKind::Choice(..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) = expr.kind {
        operands.truncate(1);
    }
    operands
}

fn does_nothing(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Convert { operand, .. } => does_nothing(operand),
        _ => expr.constant().is_some(),
    }
}

fn negated(test: Expr) -> Expr {
    match test.kind {
        ExprKind::Unary(UnaryOp::Not, operand) => *operand,
        _ => Expr {
            id: ExprId::NEW,
            span: test.span,
            ty: IntType::INT.into(),
            origins: Vec::new(),
            kind: ExprKind::Unary(UnaryOp::Not, Box::new(test)),
        },
    }
}
