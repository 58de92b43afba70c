//! Where a thread's number may go. It must not mark the iterations of a loop that the first thread runs alone.

use std::collections::BTreeSet;

use kernlift_ir::{
    Allotment, Construct, Expr, ExprKind, FuncId, Initializer, Stmt, StmtId, StmtKind, VarId,
};

use super::Objection;
use super::followers::Followers;
use super::survey::{Survey, callee, nodes, reached};

/// What is computed from a thread's number.
pub struct Numbered<'s, 'p> {
    survey: &'s Survey<'p>,
    variables: BTreeSet<VarId>,
    functions: BTreeSet<FuncId>,
}

impl<'s, 'p> Numbered<'s, 'p> {
    pub fn of(survey: &'s Survey<'p>) -> Numbered<'s, 'p> {
        let mut numbered =
            Numbered { survey, variables: BTreeSet::new(), functions: BTreeSet::new() };
        let mut known = usize::MAX;
        while !survey.numbers.is_empty()
            && std::mem::replace(&mut known, numbered.size()) != numbered.size()
        {
            survey.inside.iter().for_each(|stmt| numbered.follow(stmt));
        }
        numbered
    }

    fn size(&self) -> usize {
        self.variables.len() + self.functions.len()
    }

    fn follow(&mut self, stmt: &Stmt) {
        let (program, mut given) = (self.survey.program, Vec::new());
        match &stmt.kind {
            StmtKind::Declare(all) => given.extend(all.iter().flat_map(|one| {
                one.initializer.iter().flat_map(Initializer::values).map(|value| (one.var, value))
            })),
            StmtKind::Return(Some(value)) if self.has(value) => {
                let scopes =
                    self.survey.scopes.values().filter(|scope| scope.stmt.span.contains(stmt.span));
                self.functions.extend(scopes.map(|scope| scope.function));
            }
            _ => {}
        }
        for node in nodes(stmt) {
            let parameters =
                callee(node).into_iter().flat_map(|function| &program[function].definition);
            given.extend(
                parameters.flat_map(|found| found.parameters.iter().copied().zip(node.operands())),
            );
            given.extend(node.target().and_then(Expr::var).zip(node.operands().get(1).copied()));
        }
        let reached: Vec<_> = given
            .into_iter()
            .filter(|(_, value)| {
                self.has(value)
                    || (value.ty.pointee().is_some() && value.any(&|node| self.is_one(node)))
            })
            .collect();
        self.variables.extend(reached.into_iter().map(|(var, _)| var));
    }

    fn is_one(&self, node: &Expr) -> bool {
        self.survey.numbers.contains(&node.id)
            || node.var().is_some_and(|var| self.variables.contains(&var))
            || callee(node).is_some_and(|function| self.functions.contains(&function))
    }

    pub fn is_used_in(&self, stmt: &Stmt) -> bool {
        let code = reached(self.survey.program, stmt);
        code.into_iter().flat_map(nodes).any(|node| self.is_one(node))
    }

    pub fn is_asked_by_callee(&self, stmt: &Stmt) -> bool {
        let mut code = reached(self.survey.program, stmt).into_iter().flat_map(nodes);
        code.any(|node| self.survey.numbers.contains(&node.id) && !stmt.span.contains(node.span))
    }

    /// The loops of a statement that every thread runs, in which each may have work of its own.
    pub fn shared_by_hand(&self, stmt: &'p Stmt) -> Vec<&'p Stmt> {
        let mut found = reached(self.survey.program, stmt);
        found.retain(|inner| {
            let is_numbered =
                |part: &Stmt| nodes(part).into_iter().any(|node| self.is_number(node));
            inner.as_loop().is_some_and(|code| {
                !stmt.span.contains(inner.span) || code.init.iter().chain([*inner]).any(is_numbered)
            })
        });
        found
    }

    /// Whether a value is computed from the number, other than by picking an element with it.
    fn has(&self, expr: &Expr) -> bool {
        let is_element = matches!(expr.kind, ExprKind::Index(..) | ExprKind::Deref(_));
        !is_element
            && (self.is_one(expr) || expr.operands().into_iter().any(|operand| self.has(operand)))
    }

    fn is_number(&self, expr: &Expr) -> bool {
        expr.ty.is_arithmetic() && self.has(expr)
    }

    /// Whether a statement stores the number, or decides by it.
    fn shows_in(&self, stmt: &Stmt, is_own: impl Fn(VarId) -> bool) -> bool {
        let stores = |node: &Expr| match &node.kind {
            ExprKind::Assign(place, value) => {
                self.is_number(value) && !place.var().is_some_and(&is_own)
            }
            ExprKind::Update { value, .. } | ExprKind::Choice(value, ..) => self.is_number(value),
            _ => false,
        };
        let decides =
            matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Loop(_) | StmtKind::Switch { .. });
        nodes(stmt).into_iter().any(stores)
            || (decides && stmt.expressions().into_iter().any(|expr| self.is_number(expr)))
    }
}

pub fn check(numbered: &Numbered, followers: &Followers) -> Result<(), Objection> {
    let (survey, program) = (numbered.survey, numbered.survey.program);
    let is_undivided =
        |id: StmtId| followers.telling.contains_key(&id) && !followers.divided.contains_key(&id);
    for part in survey.parts.iter().filter(|part| is_undivided(part.stmt.id)) {
        let Some(directive) = survey.directive(part.stmt, Construct::Loop) else { continue };
        let code = reached(program, part.stmt);
        let is_own = |var: VarId| {
            let mut around = program.directives_around(part.stmt.span);
            let scope = survey.scopes[&part.scope].stmt.span;
            around.any(|outer| outer.discards(var))
                || scope.contains(program[var].span)
                || code.iter().any(|stmt| stmt.span.contains(program[var].span))
        };
        // Without a schedule, a program still gets the even shares that its compiler makes.
        if directive.allotment.is_fixed()
            || (directive.allotment == Allotment::Unstated && numbered.is_used_in(part.stmt))
            || followers.split.contains(&part.stmt.id)
            || code.iter().any(|stmt| numbered.shows_in(stmt, is_own))
        {
            return Err(survey.shows_iterations(part));
        }
    }
    Ok(())
}
