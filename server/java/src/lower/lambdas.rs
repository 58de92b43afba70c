//! Lambdas and method references that give a value, and functions for the statements that an expression needs.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::{Definition, Expr, ExprKind, Stmt, StmtKind, Storage, Type, VarId, edit_exprs};

use super::statements::declarations;
use super::streams::changed_parameter;
use super::{Lowerer, Outcome, Problem, Value, problem};
use crate::locals::is_reassigned;
use crate::shapes::parameters;
use crate::syntax::Syntax;
use crate::types::Ty;

/// The variables that a statement takes from around it, in the order in which they were declared.
fn free_variables(body: &Stmt) -> BTreeSet<VarId> {
    let mut found = BTreeSet::new();
    body.walk_exprs(&mut |node| found.extend(node.var()));
    body.walk(&mut |stmt| {
        if let StmtKind::Declare(all) = &stmt.kind {
            all.iter().for_each(|declaration| _ = found.remove(&declaration.var));
        }
    });
    found
}

impl<'a> Lowerer<'a> {
    /// What a lambda or a method reference gives for these arguments, which may be evaluated repeatedly.
    pub(super) fn apply(
        &mut self,
        function: Syntax<'a>,
        arguments: Vec<Value<'a>>,
        result: &Ty<'a>,
    ) -> Outcome<'a, Expr> {
        if function.kind() == "method_reference" {
            let value = self.call_reference(function, arguments)?;
            return Ok(self.stored(value, result, function)?.remove(0));
        }
        for (parameter, argument) in parameters(function).into_iter().zip(arguments) {
            if is_reassigned(parameter) {
                return problem(function, changed_parameter(parameter.name()));
            }
            self.resolved.types.insert(parameter, argument.ty.clone());
            self.frame.aliases.insert(parameter, argument);
        }
        self.lambda_value(function, result)
    }

    /// The value of a lambda whose parameters have been given theirs.
    pub(super) fn lambda_value(
        &mut self,
        lambda: Syntax<'a>,
        result: &Ty<'a>,
    ) -> Outcome<'a, Expr> {
        self.resolved.types.insert(lambda, result.clone());
        let body = lambda.part("body");
        if body.kind() != "block" {
            let value = self.value(body)?;
            return Ok(self.stored(value, result, body)?.remove(0));
        }
        let outer = std::mem::replace(&mut self.frame.result, result.clone());
        let outer_type = std::mem::replace(&mut self.frame.result_type, result.ir());
        let call =
            self.outlined("lambda", result.ir(), body, |lowerer| Ok(lowerer.returning(body)));
        (self.frame.result, self.frame.result_type) = (outer, outer_type);
        call
    }

    /// The call of a new function, whose statements use the variables of this one but set none.
    pub(super) fn outlined(
        &mut self,
        word: &str,
        result: Type,
        at: Syntax<'a>,
        statements: impl FnOnce(&mut Self) -> Outcome<'a, Vec<Stmt>>,
    ) -> Outcome<'a, Expr> {
        let outer = std::mem::take(&mut self.frame.temporaries);
        self.frame.lasting_temporaries += outer.len();
        let code = statements(self);
        let temporaries =
            declarations(std::mem::replace(&mut self.frame.temporaries, outer), Vec::new());
        let mut code = code?;
        if !temporaries.is_empty() {
            code.insert(0, self.stmt(StmtKind::Declare(temporaries), at));
        }
        let mut body = self.stmt(StmtKind::Block(code), at);
        // A variable that such code names has to count as used here.
        let mut unsupported = None;
        body.walk(&mut |stmt| {
            if let StmtKind::Unsupported(found) = &stmt.kind {
                unsupported.get_or_insert(found.clone());
            }
        });
        body.walk_exprs(&mut |node| {
            if let ExprKind::Unsupported(found) = &node.kind {
                unsupported.get_or_insert((**found).clone());
            }
        });
        if let Some(found) = unsupported {
            return Err(Problem { code: found.code, ..Problem::new(at, found.reason) });
        }
        let free = free_variables(&body)
            .into_iter()
            .filter(|&var| self.program[var].storage != Storage::Static);
        let (mut renamed, mut arguments) = (BTreeMap::new(), Vec::new());
        for var in free.collect_vec() {
            let argument = self.handed_on(var, at);
            let parameter =
                self.add_variable(self.program[var].name.clone(), argument.ty.clone(), at);
            self.lengths.extend(self.lengths.get(&var).copied().map(|known| (parameter, known)));
            if self.heap.objects.allocated.contains(&var) {
                self.heap.objects.allocated.insert(parameter);
            }
            renamed.insert(var, parameter);
            arguments.push(argument);
        }
        edit_exprs(&mut body, &mut |node| match &node.kind {
            ExprKind::Var(var) if renamed.contains_key(var) => {
                let read = Expr { span: node.span, ..self.read(renamed[var], at) };
                match node.ty.record().is_some() && read.ty.pointee().is_some() {
                    true => node.kind = ExprKind::Deref(Box::new(read)),
                    false => *node = read,
                }
            }
            ExprKind::Decay(array) if array.ty.pointee().is_some() => *node = (**array).clone(),
            _ => {}
        });
        let id = self.add_function(at, result.clone());
        self.effects.insert(id, self.effects_outside(&body));
        let function = &mut self.program.functions[id.0 as usize];
        function.name = format!("{}_{word}", function.name);
        function.definition = Ok(Definition {
            parameters: renamed.into_values().collect(),
            body,
            comments: Vec::new(),
        });
        Ok(self.expr(ExprKind::Call(id, arguments), result, at))
    }

    /// A variable's value, or a pointer to what it has allocated.
    fn handed_on(&mut self, var: VarId, at: Syntax<'a>) -> Expr {
        let read = self.read(var, at);
        let ty = read.ty.clone();
        match (ty.array(), ty.record()) {
            (Some((item, _)), _) => {
                self.expr(ExprKind::Decay(Box::new(read)), item.clone().pointer_to(), at)
            }
            (_, Some(record)) if self.is_in_place(record) => {
                self.expr(ExprKind::AddressOf(Box::new(read)), ty.pointer_to(), at)
            }
            _ => read,
        }
    }
}
