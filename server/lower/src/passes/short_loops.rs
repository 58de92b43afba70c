//! For a CPU: asks for short loops to be unrolled, as over `x`, `y` and `z`. PoCL does not, and then keeps their arrays in memory.

use kernlift_kir::{BinaryOp, Device, Expr, For, Function, Item, Mapping, Stmt, Variable};

use super::vectors::File;

/// The most copies of a statement.
const MOST_COPIES: i128 = 9;

/// The rounds of `for (int k = first; k < end; k++)`, with constants for both.
fn rounds(file: File, code: &For) -> Option<i128> {
    let ([Stmt::Declare(Variable { name, value, .. })], Some(Expr::Binary(op, counter, end))) =
        (&code.start[..], &code.test)
    else {
        return None;
    };
    let is_counter = |place: &Expr| place.name() == Some(name);
    let is_set = |node: &Expr| node.exposed().is_some_and(is_counter);
    let counts = matches!(op, BinaryOp::Less | BinaryOp::LessEqual)
        && is_counter(counter)
        && matches!(&code.step, Some(Expr::Step { op: BinaryOp::Add, target, .. }) if is_counter(target))
        && !code.body.iter().any(|stmt| stmt.any_expr(&is_set));
    let span = file.constant(end)? - file.constant(value.as_ref()?)?;
    counts.then_some(span + i128::from(*op == BinaryOp::LessEqual))
}

/// Gives how many copies of a statement there then are, if no loop is left.
fn unroll(file: File, stmt: &mut Stmt) -> Option<i128> {
    let is_settled = match stmt {
        Stmt::Parallel(code) => matches!(code.mapping, Mapping::Vectors { .. }),
        _ => matches!(stmt, Stmt::Unrolled(None, _)),
    };
    if is_settled {
        return None;
    }
    let inner = stmt.children_mut().1.into_iter().flatten().map(|inner| unroll(file, inner));
    let copies =
        Vec::from_iter(inner).into_iter().try_fold(1, |most, copies| Some(copies?.max(most)))?;
    let Stmt::For(code) = &*stmt else { return (!stmt.is_loop()).then_some(copies) };
    let copies =
        Some(copies * rounds(file, code)?).filter(|all| (2..=MOST_COPIES).contains(all))?;
    *stmt = Stmt::Unrolled(None, vec![stmt.clone()]);
    Some(copies)
}

pub fn run(items: &mut [Item]) {
    let before = items.to_vec();
    for item in items {
        if let Item::Function(Function { body, only_for: None | Some(Device::Cpu), .. }) = item {
            body.iter_mut().for_each(|stmt| _ = unroll(File(&before), stmt));
        }
    }
}

#[test]
fn a_nest_is_unrolled_from_inside_while_it_is_short() {
    let mut file = kernlift_kir::items!(
        "@device void f(int *a, int n) {
            for (int i = 0; i < 4; i++) for (int j = 0; j < 3; j++) for (int k = 0; k <= 1; k++) a[i] += j * k;
            for (int i = 0; i < 3; i++) for (int j = 0; j < n; j++) a[i] += j;
            for (int i = 0; i < 3; i++) i += a[i];
        }"
    );
    run(&mut file);
    let text = kernlift_emit::file(&file, &kernlift_emit::Dialect::KIR);
    let marked = text.lines().zip(text.lines().skip(1)).filter(|(line, _)| line.contains("UNROLL"));
    let loops = Vec::from_iter(marked.map(|(_, line)| line.trim().trim_end_matches(" {")));
    assert_eq!(loops, ["for (int j = 0; j < 3; j++)", "for (int k = 0; k <= 1; k++)"]);
}
