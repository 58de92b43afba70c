//! New nodes of the IR.

use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprId, ExprKind, Initializer, IntType, Span, Stmt, StmtKind,
    Type, VarId, edit_expr,
};

pub fn node(kind: ExprKind, ty: Type, span: Span) -> Expr {
    Expr { id: ExprId::NEW, kind, ty, span, origins: Vec::new() }
}

pub fn int(value: i128, span: Span) -> Expr {
    node(ExprKind::Int { value, spelling: None }, IntType::INT.into(), span)
}

pub fn converted(value: Expr, ty: &Type) -> Expr {
    match value.ty.same_as(ty) {
        true => value,
        false => {
            let span = value.span;
            node(
                ExprKind::Convert { operand: value.into(), implicit: true },
                ty.unqualified(),
                span,
            )
        }
    }
}

pub fn copy(expr: &Expr) -> Expr {
    let mut copy = expr.clone();
    edit_expr(&mut copy, &mut |node| node.id = ExprId::NEW);
    copy
}

pub fn assignment(place: Expr, value: Expr) -> Stmt {
    let (ty, span) = (place.ty.clone(), value.span);
    Stmt::new(StmtKind::Expr(node(ExprKind::Assign(place.into(), value.into()), ty, span)), span)
}

pub fn declaration(var: VarId, value: Option<Expr>, span: Span) -> Stmt {
    let initializer = value.map(Initializer::Value);
    Stmt::new(StmtKind::Declare(vec![Declaration { var, initializer }]), span)
}

/// Both operands have one type.
pub fn binary(op: BinaryOp, left: Expr, right: Expr) -> Expr {
    let ty = if op.is_comparison() { IntType::INT.into() } else { left.ty.unqualified() };
    let span = left.span;
    node(ExprKind::Binary(op, left.into(), right.into()), ty, span)
}
