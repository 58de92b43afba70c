//! Rewrites scalar code so that its vector form needs fewer masks.

use itertools::Itertools;
use kernlift_kir::{BinaryOp, Case, Expr, For, Macro, Stmt, Type, Variable};

use super::checks::is_check;
use super::types::File;

/// The variable that a function's `return` statements set.
pub const RESULT: &str = "kernlift_result";

/// The body of a loop, or of a function with this type of `result`, in which `return` then has no value.
pub fn tidied(file: File, body: &[Stmt], result: Option<&Type>) -> Vec<Stmt> {
    let mut body = body.to_vec();
    body.iter_mut().for_each(|stmt| stmt.rewrite_exprs(&mut |node| expand(file, node)));
    body.iter_mut().for_each(replace_switches);
    let mut body = nested_by_jumps(&body);
    drop_last_jumps(&mut body, &result.map_or(Stmt::Continue, |_| Stmt::Return(None)));
    if let Some(ty) = result.filter(|ty| file.number(ty).is_some()) {
        body.iter_mut().for_each(|stmt| choose_values(stmt, ty));
    }
    narrow_declarations(&mut body);
    body
}

/// Replaces a macro that is more than a constant.
fn expand(file: File, node: &mut Expr) {
    let (name, arguments) = match &*node {
        Expr::Call(name, arguments) => (name, &arguments[..]),
        Expr::Name(name) => (name, &[][..]),
        _ => return,
    };
    let Some(Macro { parameters, body: Some(body), .. }) = file.definition(name) else { return };
    if is_check(file, name) {
        return;
    }
    let mut expansion = body.clone();
    expansion.rewrite(&mut |inner| match inner {
        Expr::Parameter(name) => {
            let at = parameters.iter().flatten().position(|known| known == name);
            *inner = at.map_or(Expr::Null, |at| arguments[at].clone());
        }
        _ => expand(file, inner),
    });
    let is_variable = |name: &str| file.definition(name).is_none();
    if parameters.is_some() || expansion.any(&|inner| inner.name().is_some_and(is_variable)) {
        *node = expansion;
    }
}

fn replace_switches(stmt: &mut Stmt) {
    stmt.children_mut().1.into_iter().flatten().for_each(replace_switches);
    if let Stmt::Switch(selector, cases) = stmt
        && let Some(branches) = as_branches(selector, cases)
    {
        *stmt = Stmt::Block(branches);
    }
}

/// A `switch` of which no case falls through, or breaks before its end.
fn as_branches(selector: &Expr, cases: &[Case]) -> Option<Vec<Stmt>> {
    fn ends(body: &[Stmt]) -> bool {
        body.iter()
            .rfind(|stmt| stmt.is_code())
            .is_some_and(|last| last.is_jump() || matches!(last, Stmt::Block(inner) if ends(inner)))
    }
    fn breaks(stmt: &Stmt) -> bool {
        *stmt == Stmt::Break
            || (!stmt.is_loop() && stmt.children().1.into_iter().flatten().any(breaks))
    }
    let has_effects =
        selector.any(&|node| node.exposed().is_some() || matches!(node, Expr::Call(..)));
    if has_effects || !cases.split_last()?.1.iter().all(|case| ends(&case.body)) {
        return None;
    }
    let default_first = cases.iter().sorted_by_key(|case| !case.labels.contains(&None));
    default_first.into_iter().try_fold(Vec::new(), |no, Case { labels, body }| {
        let mut yes = body.clone();
        drop_last_jumps(&mut yes, &Stmt::Break);
        if yes.iter().any(|stmt| breaks(stmt) || matches!(stmt, Stmt::Declare(_))) {
            return None;
        }
        let tests = labels
            .iter()
            .map(|label| Some(selector.clone().binary(BinaryOp::Equal, label.clone()?)));
        Some(match tests.collect::<Option<Vec<_>>>() {
            Some(tests) => vec![Stmt::If { test: tests.into_iter().reduce(Expr::or)?, yes, no }],
            None => yes,
        })
    })
}

/// Makes what follows `if (...) { ...; jump; }` its `else`.
fn nested_by_jumps(body: &[Stmt]) -> Vec<Stmt> {
    let mut all = Vec::new();
    for (at, stmt) in body.iter().enumerate().filter(|(_, stmt)| stmt.is_code()) {
        match stmt {
            Stmt::Return(Some(value)) => {
                all.extend([Expr::from(RESULT).assign(value.clone()).into(), Stmt::Return(None)]);
            }
            Stmt::If { test, yes, no }
                if no.is_empty()
                    && matches!(yes.last(), Some(Stmt::Continue | Stmt::Return(_))) =>
            {
                let (yes, no) = (nested_by_jumps(yes), nested_by_jumps(&body[at + 1..]));
                all.push(Stmt::If { test: test.clone(), yes, no });
                break;
            }
            _ => {
                let (mut stmt, is_loop) = (stmt.clone(), stmt.is_loop());
                for inner in stmt.children_mut().1 {
                    *inner = nested_by_jumps(inner);
                    if is_loop {
                        drop_last_jumps(inner, &Stmt::Continue);
                    }
                }
                all.push(stmt);
            }
        }
        if stmt.is_jump() {
            break;
        }
    }
    all
}

fn drop_last_jumps(body: &mut Vec<Stmt>, jump: &Stmt) {
    body.pop_if(|last| last == jump);
    if let Some(last @ (Stmt::If { .. } | Stmt::Block(_))) = body.last_mut() {
        last.children_mut().1.into_iter().for_each(|inner| drop_last_jumps(inner, jump));
    }
}

/// Makes `if (a) result = b; else result = c;` one assignment.
fn choose_values(stmt: &mut Stmt, ty: &Type) {
    stmt.children_mut().1.into_iter().flatten().for_each(|inner| choose_values(inner, ty));
    let result = |body: &[Stmt]| match body {
        [Stmt::Expr(Expr::Assign(None, target, value))] if target.name() == Some(RESULT) => {
            Some((**value).clone().cast(ty.clone()))
        }
        _ => None,
    };
    if let Stmt::If { test, yes, no } = stmt
        && let (Some(yes), Some(no)) = (result(yes), result(no))
    {
        *stmt = Expr::from(RESULT).assign(test.clone().choice(yes, no)).into();
    }
}

/// Moves a declaration without a value to the assignments that its variable's uses follow.
fn narrow_declarations(body: &mut Vec<Stmt>) {
    for at in (0..body.len()).rev() {
        body[at].children_mut().1.into_iter().for_each(narrow_declarations);
        let Stmt::Declare(variable @ Variable { value: None, .. }) = body[at].clone() else {
            continue;
        };
        let (name, mut rest) = (&*variable.name, body[at + 1..].to_vec());
        let is_lent = |node: &Expr| {
            matches!(node, Expr::Prefix(..)) && node.exposed().is_some_and(|it| it.mentions(name))
        };
        let is_plain = *variable.ty.element() == variable.ty
            && !rest.iter().any(|stmt| {
                stmt.any_expr(&is_lent) || stmt.any(&|inner| inner.declared().contains(&name))
            });
        if is_plain && !rest.is_empty() && declare_in(&mut rest, &variable) {
            body.splice(at.., rest);
        }
    }
}

/// Whether each use in `body` could be put after a declaration in it.
fn declare_in(body: &mut [Stmt], variable: &Variable) -> bool {
    let name = &*variable.name;
    for stmt in body.iter_mut().filter(|stmt| stmt.mentions(name)) {
        match stmt {
            Stmt::Expr(Expr::Assign(None, target, value))
                if target.name() == Some(name) && !value.mentions(name) =>
            {
                *stmt = variable.clone().with_value((**value).clone()).into();
                return true;
            }
            Stmt::For(For { start, .. }) if start.iter().any(|part| part.mentions(name)) => {
                if !declare_in(start, variable) {
                    return false;
                }
            }
            _ => {
                let (exprs, bodies) = stmt.children_mut();
                if exprs.iter().any(|expr| expr.mentions(name))
                    || !bodies.into_iter().all(|inner| declare_in(inner, variable))
                {
                    return false;
                }
            }
        }
    }
    true
}

#[test]
fn jumps_become_branches_and_declarations_move_inwards() {
    use kernlift_kir::stmts;
    let body = stmts!(
        "int j; float t; float kept; if (a) continue;
         for (j = 0; j < n; j++) { if (j) f(kept); t = g(j); kept = t; }"
    );
    let expected = stmts!(
        "float kept; if (a) {} else
         for (int j = 0; j < n; j++) { if (j) f(kept); float t = g(j); kept = t; }"
    );
    assert_eq!(tidied(File(&[]), &body, None), expected);
}
