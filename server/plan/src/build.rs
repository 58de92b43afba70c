//! New nodes of the IR.

use std::iter::once;

use kernlift_ir::{
    BinaryOp, Code, Declaration, Expr, ExprId, ExprKind, FuncId, Function, Initializer, IntType,
    Program, Prototype, Span, Stmt, StmtKind, Storage, Type, Uncallable, Var, VarId, edit_expr,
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

/// An automatic variable, with a name that the program does not have yet.
pub fn new_variable(program: &mut Program, wanted: &str, ty: Type, span: Span) -> VarId {
    let mut names = once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
    let name =
        names.find(|name| program.vars.iter().all(|var| var.name != *name)).unwrap_or_default();
    program.vars.push(Var {
        name,
        ty,
        storage: Storage::Automatic,
        constant: None,
        scope: None,
        span,
    });
    VarId(program.vars.len() as u32 - 1)
}

/// A call of a function of the runtime or of the C library.
pub fn call(
    program: &mut Program,
    name: &str,
    result: Type,
    arguments: Vec<Expr>,
    span: Span,
) -> Expr {
    let functions = &mut program.functions;
    let is_it = |found: &Function| found.name == name && found.definition.is_err();
    let at = functions.iter().position(is_it).unwrap_or(functions.len());
    if at == functions.len() {
        let parameters = arguments.iter().map(|argument| argument.ty.unqualified()).collect();
        functions.push(Function {
            name: name.to_owned(),
            result: result.clone(),
            definition: Err(Uncallable::new(Code::HostFunction, "runs only on the host")),
            prototype: Some(Prototype { parameters, is_variadic: false }),
            span,
        });
        program.escapes.push(Default::default());
    }
    node(ExprKind::Call(FuncId(at as u32), arguments), result, span)
}
