//! Where the user's counter is only a copy of a thread's index, gives the index that name.

use kernlift_kir::{Expr, Item, Mapping, Parallel, Stmt, Variable};

/// The index that a statement declares.
fn index(stmt: &Stmt) -> Option<&Variable> {
    let numbers_thread =
        |node: &Expr| matches!(node, Expr::Intrinsic(intrinsic, _) if intrinsic.takes_axis());
    match stmt {
        Stmt::Parallel(Parallel { index, .. }) => Some(index),
        Stmt::Declare(variable) if variable.ty.is_const && stmt.any_expr(&numbers_thread) => {
            Some(variable)
        }
        _ => None,
    }
}

/// The counter that a statement declares as a copy of this index.
fn copy_of<'s>(stmt: &'s Stmt, index: &Variable) -> Option<&'s str> {
    match stmt {
        Stmt::Declare(Variable { name, ty, value: Some(Expr::Name(source)), .. }) => {
            (*source == index.name && ty.kind == index.ty.kind).then_some(name)
        }
        _ => None,
    }
}

fn all_of(stmt: &Stmt) -> Vec<&Stmt> {
    [stmt].into_iter().chain(stmt.children().1.into_iter().flatten().flat_map(all_of)).collect()
}

/// An index, and a counter that never is anything but a copy of it.
fn mergeable(kernel: &Stmt, parameters: &[Variable]) -> Option<(Variable, String)> {
    let all = all_of(kernel);
    all.iter().filter_map(|stmt| index(stmt)).find_map(|index| {
        let counter = all.iter().find_map(|stmt| copy_of(stmt, index))?;
        let is_other =
            |stmt: &&Stmt| stmt.declared().contains(&counter) && copy_of(stmt, index).is_none();
        let is_changed =
            |node: &Expr| node.exposed().is_some_and(|place| place.name() == Some(counter));
        let is_taken = all.iter().any(is_other)
            || parameters.iter().any(|parameter| parameter.name == counter);
        (!is_taken && !kernel.any_expr(&is_changed)).then(|| (index.clone(), counter.to_owned()))
    })
}

fn rename(stmt: &mut Stmt, index: &Variable, counter: &str) {
    let declared = match stmt {
        Stmt::Declare(variable) => vec![&mut variable.name],
        Stmt::Parallel(Parallel {
            index,
            mapping: Mapping::Strided { rows: Some((row, _)), .. },
            ..
        }) => {
            vec![&mut index.name, row]
        }
        Stmt::Parallel(Parallel { index, .. }) => vec![&mut index.name],
        _ => Vec::new(),
    };
    declared
        .into_iter()
        .filter(|name| **name == index.name)
        .for_each(|name| *name = counter.to_owned());
    for body in stmt.children_mut().1 {
        body.retain(|inner| copy_of(inner, index) != Some(counter));
        body.iter_mut().for_each(|inner| rename(inner, index, counter));
    }
}

pub fn run(items: &mut [Item]) {
    if super::has_storing_macro(items) {
        return;
    }
    for kernel in super::kernels(items) {
        let mut whole = Stmt::Block(std::mem::take(&mut kernel.body));
        while let Some((index, counter)) = mergeable(&whole, &kernel.parameters) {
            rename(&mut whole, &index, &counter);
            whole.rewrite_exprs(&mut |node| {
                if node.name() == Some(&index.name) {
                    *node = counter.clone().into();
                }
            });
        }
        kernel.body = std::mem::take(whole.children_mut().1[0]);
    }
}

#[cfg(test)]
mod tests {
    use kernlift_kir::{Expr, Item, Macro, expr, items};

    use super::super::assert_gives;
    use super::run;

    #[test]
    fn the_copies_go() {
        assert_gives(
            |items| run(items),
            items!(
                "@kernel void k(@global int *x, int n) {
                    const int j_index = @global_id(1);
                    @each (int i_index < n, 0) { int i = i_index; if (j_index < n) { int j = j_index; x[i] = j; } }
                }"
            ),
            items!(
                "@kernel void k(@global int *x, int n) {
                    const int j = @global_id(1);
                    @each (int i < n, 0) if (j < n) x[i] = j;
                }"
            ),
        );
    }

    #[test]
    fn a_counter_that_is_more_than_a_copy_stays() {
        let file = items!(
            "@kernel void changed(int n) { @each (int at < n, 0) { int i = at; i++; } }
             @kernel void wider(int n) { @each (int at < n, 0) { long long i = at; } }
             @kernel void hides(int i) { @each (int at < i, 0) { int i = at; } }
             @kernel void twice(int n) { @each (int at < n, 0) { int i = at; { int i = at + 1; } } }"
        );
        assert_gives(|items| run(items), file.clone(), file);

        let body = Some(expr!("$x++", x = Expr::Parameter("x".into())));
        let mut file =
            items!("@kernel void k(int n) { @each (int at < n, 0) { int i = at; BUMP(i); } }");
        file.insert(
            0,
            Item::Define(Macro { name: "BUMP".into(), parameters: Some(vec!["x".into()]), body }),
        );
        assert_gives(|items| run(items), file.clone(), file);
    }
}
