//! Java throws where it takes an object from an array at a bad index, even if it never uses the object.
//! An address is no access, so a read of the item goes with it, unless the code is sure to follow it.

use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, Initializer, Program, Stmt, StmtKind, VarId, edit_exprs,
};

use super::Lowerer;

/// The item that `(void)item, address` reads.
fn touched(expr: &Expr) -> Option<&Expr> {
    let ExprKind::Binary(BinaryOp::Comma, first, _) = &expr.kind else { return None };
    let ExprKind::Convert { operand, .. } = &first.kind else { return None };
    first.ty.is_void().then_some(operand)
}

/// Whether each evaluation of `expr` reads or sets a member behind `pointer`.
fn follows(program: &Program, expr: &Expr, pointer: VarId) -> bool {
    match &expr.kind {
        ExprKind::AddressOf(_) => false,
        ExprKind::Deref(operand) if operand.var() == Some(pointer) => true,
        ExprKind::Choice(first, ..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => {
            follows(program, first, pointer)
        }
        _ => {
            expr.operands().into_iter().any(|operand| follows(program, operand, pointer))
                || followed_arguments(program, expr)
                    .iter()
                    .any(|given| given.var() == Some(pointer))
        }
    }
}

fn followed_arguments<'e>(program: &Program, call: &'e Expr) -> Vec<&'e Expr> {
    let ExprKind::Call(function, arguments) = &call.kind else { return Vec::new() };
    let Ok(definition) = &program[*function].definition else { return Vec::new() };
    let pairs = arguments.iter().zip(&definition.parameters).filter(|&(argument, &parameter)| {
        argument.ty.pointee().is_some_and(|target| target.record().is_some())
            && is_followed(program, &definition.body.children(), parameter)
    });
    pairs.map(|(argument, _)| argument).collect()
}

/// Whether a statement may end by a jump. Within a loop, `break` and `continue` are caught.
fn may_jump(stmt: &Stmt, is_in_loop: bool) -> bool {
    match stmt.kind {
        StmtKind::Return(_) | StmtKind::Goto(_) => true,
        StmtKind::Break | StmtKind::Continue => !is_in_loop,
        _ => stmt
            .children()
            .into_iter()
            .any(|child| may_jump(child, is_in_loop || stmt.as_loop().is_some())),
    }
}

fn is_followed(program: &Program, code: &[&Stmt], pointer: VarId) -> bool {
    for &stmt in code {
        let mut is_moved = false;
        stmt.walk_exprs(&mut |node| is_moved |= node.target().and_then(Expr::var) == Some(pointer));
        let does = match &stmt.kind {
            _ if is_moved => return false,
            StmtKind::Block(_) => is_followed(program, &stmt.children(), pointer),
            StmtKind::Loop(_) => false,
            _ => stmt.expressions().into_iter().any(|expr| follows(program, expr, pointer)),
        };
        if does || may_jump(stmt, false) {
            return does;
        }
    }
    false
}

fn needless(program: &Program) -> Vec<ExprId> {
    let mut found = Vec::new();
    for definition in program.functions.iter().flat_map(|function| &function.definition) {
        definition.body.walk_exprs(&mut |node| {
            found.extend(followed_arguments(program, node).into_iter().map(|given| given.id));
        });
        definition.body.walk(&mut |block| {
            let StmtKind::Block(_) = block.kind else { return };
            let code = block.children();
            for (at, stmt) in code.iter().enumerate() {
                let StmtKind::Declare(declared) = &stmt.kind else { continue };
                for declaration in declared {
                    if let Some(Initializer::Value(value)) = &declaration.initializer
                        && touched(value).is_some()
                        && is_followed(program, &code[at + 1..], declaration.var)
                    {
                        found.push(value.id);
                    }
                }
            }
        });
    }
    found
}

impl Lowerer<'_> {
    /// Drops each such read, or narrows it to the member that nothing sets.
    pub(super) fn settle_touches(&mut self) {
        if self.heap.structs.is_empty() {
            return;
        }
        let (needless, entry) = (needless(&self.program), self.entry);
        let mut functions = std::mem::take(&mut self.program.functions);
        for definition in functions.iter_mut().flat_map(|function| &mut function.definition) {
            edit_exprs(&mut definition.body, &mut |expr| {
                if touched(expr).is_some()
                    && needless.contains(&expr.id)
                    && let ExprKind::Binary(_, _, address) = &expr.kind
                {
                    *expr = (**address).clone();
                }
            });
            edit_exprs(&mut definition.body, &mut |expr| {
                if let (true, ExprKind::Convert { operand, .. }) =
                    (expr.ty.is_void(), &mut expr.kind)
                    && let Some(record) = operand.ty.record()
                {
                    **operand = Expr {
                        span: operand.span,
                        ..self.identity((**operand).clone(), record, entry)
                    };
                }
            });
        }
        self.program.functions = functions;
    }
}
