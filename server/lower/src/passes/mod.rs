//! The passes over kernel IR, in the order in which they run.

mod cuda_threads;
mod device_forms;
mod merged_indices;
mod redundant_stores;
mod short_loops;
mod sines;
mod vectors;

use kernlift_kir::{Expr, Function, Item, Macro, Role};
use kernlift_runtime::Target;

pub use self::cuda_threads::cuda_thread;
use crate::reserved::is_reserved_at_file_scope;

type Pass = fn(&mut Vec<Item>);

pub fn run(items: &mut Vec<Item>, target: Target) {
    let passes: [(&str, Pass, bool); 7] = [
        ("device_forms", device_forms::run, target == Target::OpenCl),
        ("redundant_stores", |items| redundant_stores::run(items), true),
        ("merged_indices", |items| merged_indices::run(items), true),
        ("vectors", vectors::run, target == Target::OpenCl),
        ("sines", |items| sines::run(items), target == Target::Cuda),
        ("short_loops", |items| short_loops::run(items), target == Target::OpenCl),
        ("cuda_threads", |items| cuda_threads::run(items), target == Target::Cuda),
    ];
    check(items, "lowering");
    for (name, pass, _) in passes.into_iter().filter(|(.., applies)| *applies) {
        pass(items);
        check(items, name);
    }
}

/// In tests and debug builds, stops at a fault that the `stage` has left.
pub fn check(items: &[Item], stage: &str) {
    debug_assert_eq!(
        kernlift_kir::verify(items, &is_reserved_at_file_scope),
        Ok(()),
        "after {stage}"
    );
}

/// Whether a use of one of the file's macros may change a variable, which the code does not show.
fn has_storing_macro(items: &[Item]) -> bool {
    let stores =
        |node: &Expr| node.exposed().is_some_and(|place| root(place).operands().is_empty());
    items.iter().any(
        |item| matches!(item, Item::Define(Macro { body: Some(body), .. }) if body.any(&stores)),
    )
}

/// The whole of which a place is a member, or else itself.
fn root(place: &Expr) -> &Expr {
    if let Expr::Member(base, _) = place { root(base) } else { place }
}

fn kernels(items: &mut [Item]) -> impl Iterator<Item = &mut Function> {
    items.iter_mut().filter_map(|item| match item {
        Item::Function(function @ Function { role: Role::Kernel(_), .. }) => Some(function),
        _ => None,
    })
}

/// Asserts that a pass turns one file into another, whatever their layout.
#[cfg(test)]
fn assert_gives(pass: Pass, mut file: Vec<Item>, expected: Vec<Item>) {
    pass(&mut file);
    check(&file, "the pass");
    let dump = |items: &[Item]| {
        kernlift_emit::file(items, &kernlift_emit::Dialect::KIR).replace("\n\n", "\n")
    };
    assert_eq!(dump(&file), dump(&expected));
}
