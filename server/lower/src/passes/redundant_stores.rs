//! Drops the store of a zero to a variable that has just been declared with one.

use std::collections::BTreeSet;

use kernlift_kir::{Expr, Item, Stmt, Storage, Variable};

fn is_zero(value: &Expr) -> bool {
    matches!(value, Expr::Int { digits, .. } | Expr::Float { digits, .. } if digits.trim_matches(['0', '.']).is_empty())
}

/// Whether a statement changes no variable. A call may be that of a macro which does.
fn is_inert(stmt: &Stmt) -> bool {
    let has_effect = |node: &Expr| node.exposed().is_some() || matches!(node, Expr::Call(..));
    !stmt.children().0.into_iter().any(|expr| expr.any(&has_effect))
}

/// Whether a statement can go. `zeros` are the variables that are known to be zero before it.
fn is_redundant(stmt: &mut Stmt, zeros: &mut BTreeSet<String>) -> bool {
    let is_inert = is_inert(stmt);
    match stmt {
        Stmt::Expr(Expr::Assign(None, target, value))
            if is_zero(value) && target.name().is_some_and(|name| zeros.contains(name)) =>
        {
            return true;
        }
        Stmt::Declare(Variable { name, value, storage: Storage::Automatic, .. }) if is_inert => {
            zeros.remove(name);
            zeros.extend(value.iter().filter(|value| is_zero(value)).map(|_| name.clone()));
        }
        Stmt::If { yes, no, .. } if is_inert && no.is_empty() && yes.iter().any(Stmt::is_code) => {
            simplify(yes, zeros.clone());
            if !yes.iter().any(Stmt::is_code) {
                return true;
            }
            zeros.clear();
        }
        other if other.is_code() => {
            zeros.clear();
            other.children_mut().1.into_iter().for_each(|inner| simplify(inner, BTreeSet::new()));
        }
        _ => {}
    }
    false
}

fn simplify(body: &mut Vec<Stmt>, mut zeros: BTreeSet<String>) {
    for mut stmt in std::mem::take(body) {
        match is_redundant(&mut stmt, &mut zeros) {
            true => drop(body.pop_if(|remark| matches!(remark, Stmt::Beside(_)))),
            false => body.push(stmt),
        }
    }
}

pub fn run(items: &mut [Item]) {
    super::kernels(items).for_each(|kernel| simplify(&mut kernel.body, BTreeSet::new()));
}

#[cfg(test)]
mod tests {
    use kernlift_kir::items;

    use super::super::assert_gives;
    use super::run;

    #[test]
    fn a_second_zero_goes_with_the_test_around_it() {
        assert_gives(
            |items| run(items),
            items!(
                "@kernel void k(int in) { float a = 0; int b = 0; if (in) a = 0.0f; if (in) { b = 0; a = 1; } }"
            ),
            items!("@kernel void k(int in) { float a = 0; int b = 0; if (in) a = 1; }"),
        );
    }

    #[test]
    fn one_that_may_matter_stays() {
        let file = items!(
            "@kernel void k(int n) {
                float a = 0; a = -0.0f;
                float b = 0; int c = b++; b = 0;
                float d = 0; while (n) { d = 0; d++; }
                float e = 0; if (n) e = 1; e = 0;
                float f = 0; int g = BUMP(); f = 0;
                float h = 0; if (n) { float h = 1; h = 0; }
            }"
        );
        assert_gives(|items| run(items), file.clone(), file);
    }
}
