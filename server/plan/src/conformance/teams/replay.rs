//! Builds the serial program: answers the first thread's questions, and adds the followers' loops.

use std::collections::BTreeMap;

use itertools::Itertools;
use kernlift_analysis::syntax::is_place;
use kernlift_ir::{
    BinaryOp, Dialect, Directive, Expr, ExprId, ExprKind, Initializer, IntType, Length, Loop,
    LoopKind, Ownership, Program, Promise, Span, Stmt, StmtId, StmtKind, Type, TypeKind, Var,
    VarId, edit_exprs, edit_stmt,
};

use super::Objection;
use super::followers::Followers;
use super::survey::{Part, Scope, Survey};
use super::variables::{Constant, cleared};
use crate::build::{
    assignment, binary, call, converted, copy, declaration, int, new_variable, node,
};

/// The runtime's function that gives the size of a team, from what a clause asks for or else from 0.
const TEAM_SIZE: &str = "kernlift_team_size";
/// The most that it gives.
const MOST_THREADS: u64 = 1024;

pub struct Rewriter<'a, 'p> {
    pub survey: &'a Survey<'p>,
    followers: &'a Followers<'a, 'p>,
    pub program: Program,
    /// The variable with the team's size, for each scope that needs one.
    pub sizes: BTreeMap<StmtId, VarId>,
    /// The followers' arrays.
    arrays: BTreeMap<(StmtId, VarId), VarId>,
}

impl Rewriter<'_, '_> {
    /// A call of one of the runtime's functions.
    pub fn call(&mut self, name: &str, result: Type, arguments: Vec<Expr>, span: Span) -> Expr {
        call(&mut self.program, name, result, arguments, span)
    }

    /// Changes the statement of a scope's function that has the `id`.
    pub fn edit(&mut self, scope: StmtId, id: StmtId, mut change: impl FnMut(&mut Stmt)) {
        let function = &mut self.program.functions[self.survey.scopes[&scope].function.0 as usize];
        for definition in function.definition.iter_mut() {
            edit_stmt(&mut definition.body, &mut |stmt| {
                if stmt.id == id {
                    change(stmt)
                }
            });
        }
    }

    pub fn new_variable(&mut self, wanted: &str, ty: Type, span: Span) -> VarId {
        new_variable(&mut self.program, wanted, ty, span)
    }

    pub fn variable(&self, var: VarId, span: Span) -> Expr {
        node(ExprKind::Var(var), self.program[var].ty.clone(), span)
    }

    /// The copy of `var` that belongs to the thread with this number.
    pub fn item(&self, scope: StmtId, var: VarId, thread: Expr) -> Option<Expr> {
        let (span, ty) = (thread.span, self.program[var].ty.unqualified());
        let array = self.variable(*self.arrays.get(&(scope, var))?, span);
        let first = node(ExprKind::Decay(array.into()), ty.clone().pointer_to(), span);
        Some(node(ExprKind::Index(first.into(), thread.into()), ty, span))
    }

    /// A loop over the threads from `first` on, which stays on the host. Its `span` is empty.
    pub fn for_threads(
        &mut self,
        scope: StmtId,
        first: i128,
        span: Span,
        body: impl FnOnce(&mut Self, VarId) -> Vec<Stmt>,
    ) -> Stmt {
        let ty = Type::from(IntType::INT);
        let thread = self.new_variable("thread", ty.clone(), span);
        let [counter, size] = [thread, self.sizes[&scope]].map(|var| self.variable(var, span));
        let step =
            ExprKind::Step { op: BinaryOp::Add, target: counter.clone().into(), prefix: false };
        let code = Loop {
            kind: LoopKind::For,
            init: Some(declaration(thread, Some(int(first, span)), span)),
            condition: Some(binary(BinaryOp::Less, counter, size)),
            step: Some(node(step, ty, span)),
            body: Stmt::new(StmtKind::Block(body(self, thread)), span),
            assertions: Vec::new(),
        };
        let in_order = Directive::bare(Dialect::Llc, "omp parallel", span, span);
        self.program.directives.push(Directive { promise: Promise::Sequential, ..in_order });
        Stmt::new(StmtKind::Loop(code.into()), span)
    }

    /// What a follower evaluates in the place of one node, whose operands have been seen to.
    fn as_follower(&self, found: &Expr, scope: StmtId, thread: VarId) -> Option<Expr> {
        let span = found.span;
        let constant = |var: VarId, ty: &Type| match self.followers.constants.get(&var)? {
            _ if ty.pointee().is_some() => Some(node(ExprKind::Null, ty.clone(), span)),
            _ if !ty.is_arithmetic() => None,
            Constant::Zero => Some(converted(int(0, span), ty)),
            Constant::Other(value) => Some(converted(copy(value), ty)),
        };
        let is_constant = |var: &VarId| self.followers.constants.contains_key(var);
        match (found.target(), found.root_variable()) {
            _ if self.survey.numbers.contains(&found.id) => Some(self.variable(thread, span)),
            _ if cleared(&self.program, found).filter(is_constant).is_some() => Some(int(0, span)),
            // The place has become its value.
            (Some(place), _) if !is_place(place) => Some(place.clone()),
            (_, Some(var)) if is_constant(&var) => constant(var, &found.ty),
            _ => self.item(scope, found.var()?, self.variable(thread, span)),
        }
    }

    fn repetition(&self, part: &Part, thread: VarId) -> Vec<Stmt> {
        let span = part.stmt.span;
        let mut copies = match &part.stmt.kind {
            StmtKind::Declare(all) => (all.iter())
                .filter(|one| !self.followers.constants.contains_key(&one.var))
                .filter_map(|one| {
                    let place = self.variable(one.var, span);
                    let value = match one.initializer.clone()? {
                        Initializer::Value(value) => value,
                        list => node(ExprKind::Literal(list.into()), place.ty.unqualified(), span),
                    };
                    Some(assignment(place, value))
                })
                .collect(),
            _ => vec![Stmt { comments: Default::default(), ..part.stmt.clone() }],
        };
        for copy in &mut copies {
            edit_exprs(copy, &mut |found| {
                self.answer_size(found);
                if let Some(new) = self.as_follower(found, part.scope, thread) {
                    *found = new;
                }
                found.origins.clear();
            });
            edit_exprs(copy, &mut |found| found.id = ExprId::NEW);
            edit_stmt(copy, &mut |stmt| stmt.id = StmtId::NEW);
        }
        copies
    }

    fn answer_size(&self, found: &mut Expr) {
        if let Some(scope) = self.survey.sizes.get(&found.id) {
            *found = self.variable(self.sizes[scope], found.span);
        }
    }

    /// What stands first in a scope.
    fn opening(&mut self, id: StmtId, scope: &Scope) -> Vec<Stmt> {
        let (span, ty) =
            (Span { end: scope.stmt.span.start, ..scope.stmt.span }, Type::from(IntType::INT));
        let region = Some(scope.team.directive).filter(|_| scope.is_region());
        let asked = region.and_then(|directive| directive.threads.as_ref());
        let asked = asked.map_or(int(0, span), |asked| converted(copy(asked), &ty));
        let mut size = self.call(TEAM_SIZE, ty.clone(), vec![asked], span);
        for (_, test) in region
            .iter()
            .flat_map(|directive| &directive.conditions)
            .filter(|(name, _)| *name == "if")
        {
            size = node(
                ExprKind::Choice(copy(test).into(), size.into(), int(1, span).into()),
                ty.clone(),
                span,
            );
        }
        let mut opening = vec![declaration(self.sizes[&id], Some(size), span)];
        let arrays = self
            .arrays
            .iter()
            .filter(|((scope, _), _)| *scope == id)
            .map(|((_, var), array)| (*var, *array))
            .collect_vec();
        opening.extend(arrays.iter().map(|&(_, array)| declaration(array, None, span)));
        for (var, _) in arrays {
            let mut clauses = region.iter().flat_map(|directive| directive.ownerships(var));
            if clauses.any(|how| matches!(how, Ownership::First | Ownership::CopiedIn)) {
                opening.push(self.for_threads(id, 1, span, |this, thread| {
                    let place = this.item(id, var, this.variable(thread, span));
                    Vec::from_iter(place.map(|place| assignment(place, this.variable(var, span))))
                }));
            }
        }
        opening
    }
}

/// Puts a statement after the one with the `id`, in the same braces.
fn append(body: &mut Stmt, id: StmtId, after: Stmt) {
    let mut after = Some(after);
    edit_stmt(body, &mut |stmt| {
        if let StmtKind::Block(all) = &mut stmt.kind
            && let Some(at) = all.iter().position(|inner| inner.id == id)
        {
            all.splice(at + 1..at + 1, after.take());
        }
    });
    edit_stmt(body, &mut |stmt| {
        if let Some(after) = after.take_if(|_| stmt.id == id) {
            *stmt = Stmt::new(StmtKind::Block(vec![stmt.clone(), after]), stmt.span);
        }
    });
}

pub fn rewrite(survey: &Survey, followers: &Followers) -> Result<Option<Program>, Objection> {
    let scopes =
        survey.scopes.iter().filter(|(id, it)| followers.needs_size(**id, it)).collect_vec();
    if let Some((_, scope)) = scopes.iter().find(|(_, scope)| !scope.knows_size) {
        return Err(scope
            .team
            .object("ask how many they are, which generated code cannot tell there"));
    }
    if scopes.is_empty() && survey.numbers.is_empty() {
        return Ok(None);
    }
    let (program, ty) = (survey.program.clone(), Type::from(IntType::INT));
    let (sizes, arrays) = Default::default();
    let mut rewriter = Rewriter { survey, followers, program, sizes, arrays };
    for &(&id, scope) in &scopes {
        let size = rewriter.new_variable("team_size", ty.clone(), scope.stmt.span);
        rewriter.sizes.insert(id, size);
        for &(_, var) in followers.stored.iter().filter(|(scope, _)| *scope == id) {
            let length = Length::Fixed { count: MOST_THREADS, written: None };
            let Var { name, ty, .. } = &survey.program[var];
            let ty = TypeKind::Array(ty.unqualified(), length).into();
            let array = rewriter.new_variable(&format!("{name}_of"), ty, scope.stmt.span);
            rewriter.arrays.insert((id, var), array);
        }
    }
    for &(&id, scope) in &scopes {
        let opening = rewriter.opening(id, scope);
        rewriter.edit(id, id, |stmt| match &mut stmt.kind {
            StmtKind::Block(all) if !followers.repeated.contains_key(&id) => {
                all.splice(0..0, opening.clone());
            }
            _ => {
                let all = opening.iter().chain([&*stmt]).cloned().collect();
                *stmt = Stmt::new(StmtKind::Block(all), stmt.span);
            }
        });
    }
    for (&id, part) in &followers.repeated {
        let span = Span { start: part.stmt.span.end, ..part.stmt.span };
        let repeated =
            rewriter.for_threads(part.scope, 1, span, |this, thread| this.repetition(part, thread));
        let function = survey.scopes[&part.scope].function;
        for definition in rewriter.program.functions[function.0 as usize].definition.iter_mut() {
            append(&mut definition.body, id, repeated.clone());
        }
    }
    followers.divided.values().for_each(|divided| rewriter.divide(divided));
    let mut functions = std::mem::take(&mut rewriter.program.functions);
    for definition in functions.iter_mut().flat_map(|function| &mut function.definition) {
        edit_exprs(&mut definition.body, &mut |found| {
            rewriter.answer_size(found);
            if survey.numbers.contains(&found.id) {
                *found = int(0, found.span);
            }
        });
    }
    let mut program = Program { functions, ..rewriter.program };
    program.finish(program.last_ids.expression);
    Ok(Some(program))
}
