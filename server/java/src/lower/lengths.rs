//! Drops the variables for the lengths of arrays that nothing asks for.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_ir::{
    BinaryOp, Expr, ExprKind, Initializer, Program, Stmt, StmtKind, VarId, edit_exprs, edit_stmt,
};

/// The variables that each length is set from, and under `None` those that are used for good.
struct Flows<'p> {
    program: &'p Program,
    sources: BTreeMap<Option<VarId>, Vec<VarId>>,
}

impl Flows<'_> {
    /// Notes `expr`, whose value goes to `target`.
    fn expr(&mut self, expr: &Expr, target: Option<VarId>) {
        let target = target.filter(|&var| self.program.length_of(var).is_some());
        match &expr.kind {
            ExprKind::Var(var) => self.sources.entry(target).or_default().push(*var),
            ExprKind::Assign(place, value) if place.var().is_some() => {
                self.expr(value, place.var())
            }
            ExprKind::Call(function, arguments) => {
                let parameters = self.program[*function]
                    .definition
                    .iter()
                    .flat_map(|definition| &definition.parameters);
                let mut parameters = parameters.copied();
                arguments.iter().for_each(|argument| self.expr(argument, parameters.next()));
            }
            _ => expr.operands().into_iter().for_each(|operand| self.expr(operand, target)),
        }
    }

    fn statement(&mut self, stmt: &Stmt) {
        let StmtKind::Declare(all) = &stmt.kind else {
            return stmt.expressions().into_iter().for_each(|expr| self.expr(expr, None));
        };
        for declaration in all {
            declaration
                .initializer
                .iter()
                .flat_map(Initializer::values)
                .for_each(|value| self.expr(value, Some(declaration.var)));
        }
    }
}

fn needed(program: &Program) -> BTreeSet<VarId> {
    let mut flows = Flows { program, sources: BTreeMap::new() };
    for definition in program.functions.iter().flat_map(|function| &function.definition) {
        definition.body.walk(&mut |stmt| flows.statement(stmt));
    }
    let (mut found, mut waiting) = (BTreeSet::new(), vec![None]);
    while let Some(next) = waiting.pop() {
        let sources = flows.sources.remove(&next).unwrap_or_default();
        waiting.extend(sources.into_iter().filter(|&source| found.insert(source)).map(Some));
    }
    found
}

pub fn drop_unused(program: &mut Program) {
    let needed = needed(program);
    let all = (0..program.vars.len() as u32).map(VarId);
    let unused: BTreeSet<_> =
        all.filter(|var| program.length_of(*var).is_some() && !needed.contains(var)).collect();
    let parameters: Vec<Vec<VarId>> = (program.functions.iter())
        .map(|function| {
            function
                .definition
                .iter()
                .flat_map(|definition| definition.parameters.clone())
                .collect()
        })
        .collect();
    let is_idle =
        |expr: &Expr| expr.target().and_then(Expr::var).is_some_and(|var| unused.contains(&var));
    for definition in program.functions.iter_mut().flat_map(|function| &mut function.definition) {
        definition.parameters.retain(|var| !unused.contains(var));
        edit_stmt(&mut definition.body, &mut |stmt| {
            if let StmtKind::Declare(all) = &mut stmt.kind {
                all.retain(|declaration| !unused.contains(&declaration.var));
            }
        });
        edit_exprs(&mut definition.body, &mut |expr| match &mut expr.kind {
            ExprKind::Call(function, arguments) => {
                let mut parameters = parameters[function.0 as usize].iter();
                arguments.retain(|_| parameters.next().is_none_or(|var| !unused.contains(var)));
            }
            ExprKind::Binary(BinaryOp::Comma, idle, kept)
            | ExprKind::Binary(BinaryOp::Comma, kept, idle)
                if is_idle(idle) =>
            {
                *expr = (**kept).clone();
            }
            _ => {}
        });
    }
}
