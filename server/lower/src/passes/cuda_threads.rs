//! Spells out, for CUDA, how a thread finds its iteration along each axis.

use kernlift_kir::{Expr, Item, Mapping, Parallel, Stmt, Type, Variable, expr, stmts};

/// A thread's number along an axis, as a value of this type.
pub fn cuda_thread(axis: usize, ty: &Type) -> Expr {
    let size = expr!("@group_size($axis)", axis);
    let size = if *ty == Type::int() { size } else { size.cast(ty.clone()) };
    expr!("@group_id($axis) * $size + @local_id($axis)", axis, size)
}

/// Ends the thread where the body of its only iteration says `continue`.
fn return_for_continue(body: &mut [Stmt]) {
    for stmt in body.iter_mut().filter(|stmt| !stmt.is_loop()) {
        match stmt {
            Stmt::Continue => *stmt = Stmt::Return(None),
            _ => stmt.children_mut().1.into_iter().for_each(|inner| return_for_continue(inner)),
        }
    }
}

/// A nest as loops along y and z. What finds the one iteration along x goes to `opening`.
fn unnested(body: Vec<Stmt>, is_in_loop: bool, opening: &mut Vec<Stmt>) -> Vec<Stmt> {
    let parts = body.into_iter().flat_map(|stmt| {
        let Stmt::Parallel(Parallel { index, count, mapping: Mapping::Axis(axis), body }) = stmt else {
            return vec![stmt];
        };
        let (first, Variable { name, ty, .. }) = (cuda_thread(axis, &index.ty), index);
        let mut body = unnested(body, is_in_loop || axis > 0, opening);
        if axis > 0 {
            // A grid has at most 65,535 blocks along this axis.
            return stmts!(
                "for ($ty $name = $first; $name < $count; $name += @group_count($axis) * @group_size($axis)) { $body }",
                ty, name, first, count, axis, body
            );
        }
        opening.extend(stmts!("const $ty $name = $first; if ($name >= $count) return;", ty, name, first, count));
        opening.push(Stmt::Blank);
        if !is_in_loop {
            return_for_continue(&mut body);
        }
        body
    });
    parts.collect()
}

pub fn run(items: &mut [Item]) {
    let is_nest =
        |stmt: &Stmt| matches!(stmt, Stmt::Parallel(Parallel { mapping: Mapping::Axis(_), .. }));
    for kernel in super::kernels(items) {
        let Some(nest) = kernel.body.pop_if(|last| is_nest(last)) else { continue };
        let work = unnested(vec![nest], false, &mut kernel.body);
        kernel.body.extend(work);
    }
}

#[cfg(test)]
mod tests {
    use kernlift_kir::items;

    use super::super::assert_gives;
    use super::run;

    #[test]
    fn a_thread_with_one_iteration_returns_from_it() {
        assert_gives(
            |items| run(items),
            items!(
                "@kernel void k(int n) { @each (int i < n, 0) { if (i) continue; while (i) continue; } }"
            ),
            items!(
                "@kernel void k(int n) {
                    const int i = @group_id(0) * @group_size(0) + @local_id(0);
                    if (i >= n) return;
                    if (i) return;
                    while (i) continue;
                }"
            ),
        );
    }

    #[test]
    fn other_axes_become_loops() {
        assert_gives(
            |items| run(items),
            items!("@kernel void k(int n) { @each (long long i < n, 1) @each (int j < n, 0) if (i == j) continue; }"),
            items!(
                "@kernel void k(int n) {
                    const int j = @group_id(0) * @group_size(0) + @local_id(0);
                    if (j >= n) return;
                    for (long long i = @group_id(1) * (long long)@group_size(1) + @local_id(1); i < n;
                         i += @group_count(1) * @group_size(1))
                        if (i == j) continue;
                }"
            ),
        );
    }
}
