//! Finds the declaration of a local variable or a parameter.

use crate::shapes::{is_loop, parameters};
use crate::syntax::Syntax;

fn declarators(statement: Syntax) -> impl Iterator<Item = Syntax> {
    statement.fields("declarator").filter(move |_| statement.kind() == "local_variable_declaration")
}

/// What `scope` itself declares that code in its part `child` can see.
fn visible<'a>(scope: Syntax<'a>, child: Syntax<'a>) -> Vec<Syntax<'a>> {
    let before = scope.children().take_while(|sibling| *sibling != child);
    match scope.kind() {
        "block" | "constructor_body" | "switch_block_statement_group" | "for_statement" => {
            before.flat_map(declarators).collect()
        }
        "switch_block" => before.flat_map(Syntax::children).flat_map(declarators).collect(),
        "local_variable_declaration" => declarators(scope)
            .filter(|declarator| declarator.range().start <= child.range().start)
            .collect(),
        "enhanced_for_statement" if child.role() == Some("body") => vec![scope],
        "method_declaration"
        | "constructor_declaration"
        | "compact_constructor_declaration"
        | "lambda_expression" => parameters(scope),
        "catch_clause" => Vec::from_iter(scope.child("catch_formal_parameter")),
        "try_with_resources_statement" if child.role() == Some("body") => {
            scope.field("resources").into_iter().flat_map(Syntax::children).collect()
        }
        _ => Vec::new(),
    }
}

/// The declaration of `name` in the scope that `child` is a part of.
pub fn in_parent<'a>(child: Syntax<'a>, name: &str) -> Option<Syntax<'a>> {
    visible(child.parent()?, child).into_iter().find(|declarator| declarator.name() == name)
}

/// The code that holds all uses of a variable.
fn scope(declarator: Syntax) -> Syntax {
    let is_list = |node: &Syntax| {
        node.kind().ends_with("_parameters") || node.kind() == "switch_block_statement_group"
    };
    let mut around = declarator.declaration().ancestors().skip(1);
    let found = around
        .find(|node| !is_list(node))
        .filter(|_| declarator.kind() != "enhanced_for_statement");
    found.unwrap_or(declarator)
}

/// Whether some code assigns a variable of this name.
pub fn is_set_in(code: Syntax, name: &str) -> bool {
    code.descendants().any(|node| {
        matches!(node.kind(), "assignment_expression" | "update_expression")
            && node
                .children()
                .next()
                .is_some_and(|place| place.without_parentheses().text() == name)
    })
}

pub fn is_reassigned(declarator: Syntax) -> bool {
    is_set_in(scope(declarator), declarator.name())
}

/// Whether `place`, such as `p.x`, is set while only its variable leads to a new object.
pub fn is_unshared(place: Syntax) -> bool {
    let found = || {
        let (object, store) =
            (place.field("object").filter(|it| it.kind() == "identifier")?, place.parent()?);
        let declarator = place.ancestors().find_map(|scope| in_parent(scope, object.text()))?;
        let inner = || place.ancestors().take_while(|ancestor| !ancestor.contains(declarator));
        let is_whole = |node: &Syntax| {
            node.kind() == "identifier"
                && node.text() == object.text()
                && !matches!(node.role(), Some("name" | "field"))
                && node.parent().is_some_and(|parent| parent.kind() != "field_access")
        };
        let end = inner().filter(|&node| is_loop(node)).last().unwrap_or(store).range().end;
        let is_plain = declarator.field("value")?.kind() == "object_creation_expression"
            && store.kind() != "parenthesized_expression"
            && inner().all(|node| node.kind() != "lambda_expression")
            && !is_reassigned(declarator)
            && !is_loop(scope(declarator));
        Some(
            is_plain
                && scope(declarator)
                    .descendants()
                    .filter(is_whole)
                    .all(|usage| usage.range().start >= end),
        )
    };
    found() == Some(true)
}

/// Whether a variable is compared with `null`, or given it.
pub fn meets_null(declarator: Syntax) -> bool {
    let is_holder = |node: &Syntax| {
        matches!(node.kind(), "binary_expression" | "assignment_expression" | "variable_declarator")
    };
    let nulls = scope(declarator).descendants().filter(|node| node.kind() == "null_literal");
    let mut operands =
        nulls.filter_map(|null| null.ancestors().find(is_holder)).flat_map(Syntax::children);
    operands.any(|operand| operand.without_parentheses().text() == declarator.name())
}

/// Whether a pattern in a member of a class binds this name.
pub fn is_bound_by_pattern(member: Syntax, name: &str) -> bool {
    let binds = |node: Syntax| {
        let kinds = ["instanceof_expression", "type_pattern", "record_pattern_component"];
        node.kind() == "identifier"
            && node.text() == name
            && node.role() != Some("left")
            && node.parent().is_some_and(|parent| kinds.contains(&parent.kind()))
    };
    ["instanceof", "case"].iter().any(|word| member.text().contains(word))
        && member.descendants().any(binds)
}
