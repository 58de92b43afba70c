//! Finds the macros of a file that would replace something other than their own uses.

use std::collections::BTreeSet;

use crate::{Expr, Item, Stmt};

/// The items, with those inside them.
fn flattened(items: &[Item]) -> Vec<&Item> {
    let inner = items.iter().flat_map(|item| match item {
        Item::Conditional(branches) => {
            branches.iter().flat_map(|branch| flattened(&branch.items)).collect()
        }
        Item::Namespace(_, items) | Item::Program(_, items) => flattened(items),
        _ => vec![item],
    });
    inner.collect()
}

/// Whether `name` is that of a variable, a member or a label in `item`.
fn has_other_use(item: &Item, name: &str) -> bool {
    let is_member = |expr: &Expr| matches!(expr, Expr::Member(_, member) if member == name);
    let declares = |stmt: &Stmt| {
        stmt.declared().contains(&name) || matches!(stmt, Stmt::Label(label) if label == name)
    };
    match item {
        Item::Struct(record) => record.fields.iter().any(|field| field.name == name),
        Item::Function(function) | Item::Prototype(function) => {
            function.parameters.iter().any(|parameter| parameter.name == name)
                || function.body.iter().any(|stmt| stmt.any(&declares) || stmt.any_expr(&is_member))
        }
        _ => false,
    }
}

/// The macros that have the name of a variable, a member or a label of the file, or one that `is_foreign`.
pub fn capturing_macros(items: &[Item], is_foreign: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let items = flattened(items);
    let macros = items.iter().filter_map(|item| match item {
        Item::Define(definition) => Some(&definition.name),
        _ => None,
    });
    let captures =
        |name: &&String| is_foreign(name) || items.iter().any(|item| has_other_use(item, name));
    macros.filter(captures).cloned().collect()
}
