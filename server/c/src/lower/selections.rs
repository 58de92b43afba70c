//! `best = better(best, next)` on a struct becomes an `if` that sets each member, by which an extreme is known.

use std::collections::BTreeMap;

use kernlift_ir::{
    Declaration, Expr, ExprKind, Initializer, IntType, Stmt, StmtKind, Storage, UnaryOp, VarId,
    edit_expr,
};

use super::Lowerer;
use super::rewrite::{forget_macros, is_repeatable, spelled_out};

/// `if (test) best = candidate;`
pub(super) struct Selection {
    best: Expr,
    candidate: Expr,
    test: Expr,
    /// The parameter that stands for the candidate in the test, if one does.
    parameter: Option<VarId>,
}

fn parts(stmt: &Stmt) -> &[Stmt] {
    if let StmtKind::Block(parts) = &stmt.kind { parts } else { std::slice::from_ref(stmt) }
}

fn names(expr: &Expr, var: VarId) -> bool {
    expr.any(&|node| node.var() == Some(var))
}

fn truth(value: bool, like: &Expr) -> Expr {
    let kind = ExprKind::Int { value: value.into(), spelling: None };
    Expr { kind, ty: IntType::INT.into(), origins: Vec::new(), ..like.clone() }
}

fn either(test: &Expr, yes: Expr, no: Expr) -> Expr {
    let kind = match (yes.constant(), no.constant()) {
        (Some(1), Some(0)) => return test.clone(),
        (Some(0), Some(1)) => ExprKind::Unary(UnaryOp::Not, test.clone().into()),
        _ => ExprKind::Choice(test.clone().into(), yes.into(), no.into()),
    };
    Expr { kind, ..truth(true, test) }
}

/// What `leaf` makes of the value that some statements return, as one expression.
fn returned(body: &[Stmt], leaf: &impl Fn(&Expr) -> Option<Expr>) -> Option<Expr> {
    let (first, rest) = body.split_first()?;
    match &first.kind {
        StmtKind::Return(value) => leaf(value.as_ref()?),
        StmtKind::If { condition, yes, no } => {
            let no = returned(no.as_deref().map_or(rest, parts), leaf)?;
            Some(either(condition, returned(parts(yes), leaf)?, no))
        }
        _ => None,
    }
}

/// The test under which a choice between two variables is not for `kept`.
fn drops(value: &Expr, kept: VarId, other: VarId) -> Option<Expr> {
    match &value.kind {
        ExprKind::Choice(test, yes, no) => {
            Some(either(test, drops(yes, kept, other)?, drops(no, kept, other)?))
        }
        ExprKind::Var(var) if [kept, other].contains(var) => Some(truth(*var == other, value)),
        _ => None,
    }
}

impl Lowerer<'_> {
    /// For a call with `best` and another struct: what `leaf` makes of the function's result, in terms of
    /// `best` and of the other parameter. Then that parameter, and its argument.
    fn opened(
        &self,
        call: &Expr,
        best: &Expr,
        leaf: impl Fn(&Expr, [VarId; 2]) -> Option<Expr>,
    ) -> Option<(Expr, VarId, Expr)> {
        let ExprKind::Call(function, arguments) = &call.kind else { return None };
        let definition = self.program[*function].definition.as_ref().ok()?;
        let own = arguments.iter().position(|argument| argument.var() == best.var())?;
        let (both @ [_, _], [_, _]) = (&definition.parameters[..], &arguments[..]) else {
            return None;
        };
        let (argument, [own, other]) = (&arguments[1 - own], [both[own], both[1 - own]]);
        let mut test = returned(parts(&definition.body), &|value| leaf(value, [own, other]))?;
        (!test.any(&|node| node.var().is_some_and(|var| !both.contains(&var)))).then_some(())?;
        edit_expr(&mut test, &mut |node| {
            node.span = call.span;
            if node.var() == Some(own) {
                *node = best.clone();
            }
        });
        argument.ty.same_as(&best.ty).then(|| (test, other, argument.clone()))
    }

    /// `body` is that of the statement's function.
    pub(super) fn selection(&self, stmt: &Stmt, body: &Stmt) -> Option<Selection> {
        let (guard, store) = match &stmt.kind {
            StmtKind::If { condition, yes, no: None } => (Some(condition), parts(yes)),
            _ => (None, std::slice::from_ref(stmt)),
        };
        let [Stmt { kind: StmtKind::Expr(Expr { kind: ExprKind::Assign(best, value), .. }), .. }] =
            store
        else {
            return None;
        };
        let (var, record) = (best.var()?, &self.program[best.ty.record()?]);
        let is_plain =
            record.fields.iter().all(|field| field.ty.is_arithmetic() && !field.name.is_empty());
        (is_plain && !record.is_complex && !best.ty.is_volatile).then_some(())?;
        let (test, parameter, candidate) = match (guard, &value.kind) {
            (Some(test @ Expr { kind: ExprKind::Call(..), .. }), _) => {
                let (test, other, given) =
                    self.opened(test, best, |value, _| Some(spelled_out(value.clone())))?;
                super::order::is_same(&given, value).then_some((test, Some(other), given))?
            }
            (Some(test), _) => (test.clone(), None, (**value).clone()),
            (None, ExprKind::Choice(test, yes, no)) => {
                let (is_first, other) =
                    if no.var() == Some(var) { (true, yes) } else { (false, no) };
                [yes, no].iter().any(|side| side.var() == Some(var)).then_some(())?;
                (
                    either(test, truth(is_first, test), truth(!is_first, test)),
                    None,
                    (**other).clone(),
                )
            }
            (None, _) => {
                let (test, other, given) =
                    self.opened(value, best, |value, [own, other]| drops(value, own, other))?;
                (test, Some(other), given)
            }
        };
        // Each member is read after those before it have been stored.
        let mut is_lent = self.program[var].storage == Storage::Static;
        body.walk_exprs(&mut |node| is_lent |= node.lent_variables().contains(&var));
        let is_apart = match &candidate.kind {
            _ if parameter.is_some() && guard.is_none() => true,
            ExprKind::Literal(list) => {
                let is_whole = matches!(&**list, Initializer::List(all) if all.iter().flatten().count() == record.fields.len());
                is_whole && !is_lent && list.values().into_iter().all(is_repeatable)
            }
            _ => is_repeatable(&candidate) && (candidate.var().is_some() || !is_lent),
        };
        (is_apart && is_repeatable(&test) && names(&test, var) && !names(&candidate, var))
            .then(|| Selection { best: (**best).clone(), candidate, test, parameter })
    }

    pub(super) fn selected_by_members(&mut self, selection: Selection) -> StmtKind {
        let Selection { best, mut candidate, mut test, parameter } = selection;
        let (span, mut code) = (best.span, Vec::new());
        edit_expr(&mut candidate, &mut forget_macros);
        if parameter.is_some() && candidate.var().is_none() {
            let var = self.temporary("candidate", candidate.ty.unqualified(), span);
            let initializer = Some(Initializer::Value(candidate));
            code.push(StmtKind::Declare(vec![Declaration { var, initializer }]));
            candidate = self.variable_at(var, span);
        }
        let values = BTreeMap::from_iter(parameter.map(|var| (var, &candidate)));
        edit_expr(&mut test, &mut |node| {
            if let Some(&value) = node.var().and_then(|var| values.get(&var)) {
                *node = value.clone();
            }
            forget_macros(node);
        });
        let fields = best.ty.record().map(|record| self.program[record].fields.clone());
        let mut stores = Vec::new();
        for (at, field) in fields.into_iter().flatten().enumerate() {
            let mut member = |of: &Expr| {
                self.make(ExprKind::Member(of.clone().into(), at), field.ty.unqualified(), span)
            };
            let value = match &candidate.kind {
                ExprKind::Literal(list) => list.values()[at].clone(),
                _ => member(&candidate),
            };
            let place = member(&best);
            let mut store = self.assign(place, value, span);
            edit_expr(&mut store, &mut forget_macros);
            stores.push(Stmt::new(StmtKind::Expr(self.duplicate(&store)), span));
        }
        let yes = Stmt::new(StmtKind::Block(stores), span).into();
        let choice = StmtKind::If { condition: self.duplicate(&test), yes, no: None };
        match code.is_empty() {
            true => choice,
            false => StmtKind::Block(
                code.into_iter().chain([choice]).map(|it| Stmt::new(it, span)).collect(),
            ),
        }
    }
}
