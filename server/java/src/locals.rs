//! Finds the declaration of a local variable or a parameter.

use crate::shapes::parameters;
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
        "method_declaration" | "constructor_declaration" | "lambda_expression" => parameters(scope),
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
