//! Changing code in place.

use crate::{Expr, ExprKind, Initializer, Stmt, StmtKind};

impl Initializer {
    pub fn values_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Initializer::Value(value) => vec![value],
            Initializer::List(items) => {
                items.iter_mut().flatten().flat_map(Self::values_mut).collect()
            }
        }
    }
}

impl Expr {
    pub fn operands_mut(&mut self) -> Vec<&mut Expr> {
        match &mut self.kind {
            ExprKind::Int { .. }
            | ExprKind::Float { .. }
            | ExprKind::Null
            | ExprKind::Var(_)
            | ExprKind::Unsupported(_) => Vec::new(),
            ExprKind::Deref(operand)
            | ExprKind::Member(operand, _)
            | ExprKind::AddressOf(operand)
            | ExprKind::Decay(operand)
            | ExprKind::Convert { operand, .. }
            | ExprKind::Unary(_, operand)
            | ExprKind::Step { target: operand, .. } => vec![operand],
            ExprKind::Index(left, right)
            | ExprKind::Binary(_, left, right)
            | ExprKind::Assign(left, right)
            | ExprKind::Update { target: left, value: right, .. } => vec![left, right],
            ExprKind::Choice(condition, yes, no) => vec![condition, yes, no],
            ExprKind::Call(_, arguments) | ExprKind::Builtin(_, arguments) => {
                arguments.iter_mut().collect()
            }
            ExprKind::Literal(initializer) => initializer.values_mut(),
        }
    }
}

impl Stmt {
    pub fn expressions_mut(&mut self) -> Vec<&mut Expr> {
        match &mut self.kind {
            StmtKind::Expr(expr)
            | StmtKind::Return(Some(expr))
            | StmtKind::If { condition: expr, .. }
            | StmtKind::Switch { selector: expr, .. } => vec![expr],
            StmtKind::Declare(found) => {
                let initializers = found.iter_mut().flat_map(|one| &mut one.initializer);
                initializers.flat_map(Initializer::values_mut).collect()
            }
            StmtKind::Loop(found) => found.condition.iter_mut().chain(&mut found.step).collect(),
            _ => Vec::new(),
        }
    }
}

/// Visits all that an expression contains, then the expression.
pub fn edit_expr(expr: &mut Expr, edit: &mut impl FnMut(&mut Expr)) {
    expr.operands_mut().into_iter().for_each(|operand| edit_expr(operand, edit));
    edit(expr);
}

/// Visits all that a statement contains, then the statement.
pub fn edit_stmt(stmt: &mut Stmt, edit: &mut impl FnMut(&mut Stmt)) {
    let children: Vec<&mut Stmt> = match &mut stmt.kind {
        StmtKind::Block(body) => body.iter_mut().collect(),
        StmtKind::If { yes, no, .. } => [yes].into_iter().chain(no).map(Box::as_mut).collect(),
        StmtKind::Loop(found) => found.init.iter_mut().chain([&mut found.body]).collect(),
        StmtKind::Switch { cases, .. } => {
            cases.iter_mut().flat_map(|case| &mut case.body).collect()
        }
        StmtKind::Labeled(_, body) | StmtKind::Extracted(_, body) => vec![body],
        _ => Vec::new(),
    };
    children.into_iter().for_each(|child| edit_stmt(child, edit));
    edit(stmt);
}

/// Visits every expression in a statement, at any depth.
pub fn edit_exprs(stmt: &mut Stmt, edit: &mut impl FnMut(&mut Expr)) {
    edit_stmt(stmt, &mut |stmt| {
        stmt.expressions_mut().into_iter().for_each(|expr| edit_expr(expr, edit));
    });
}
