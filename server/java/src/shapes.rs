//! Code that is recognised by its shape: functions, loops and guards.

use itertools::Itertools;

use crate::stream::{Stream, arguments};
use crate::syntax::Syntax;

pub fn is_class_body(node: Syntax) -> bool {
    matches!(node.kind(), "class_body" | "interface_body" | "enum_body")
}

/// The block of a method, a constructor, an initializer, or a lambda that is no loop's body.
pub fn function_body(node: Syntax) -> Option<Syntax> {
    match node.kind() {
        "method_declaration" | "constructor_declaration" | "compact_constructor_declaration" => {
            node.field("body")
        }
        "static_initializer" => node.child("block"),
        "lambda_expression" if !Stream::runs(node) => {
            node.field("body").filter(|body| body.kind() == "block")
        }
        "block" => node
            .parent()
            .filter(|parent| is_class_body(*parent) || parent.kind() == "enum_body_declarations")
            .map(|_| node),
        _ => None,
    }
}

/// A lambda is named after the method or the field that it stands in.
pub fn function_name(function: Syntax) -> String {
    let is_named = |ancestor: &Syntax| {
        ancestor.kind().ends_with("_declaration") && ancestor.field("name").is_some()
            || ancestor.declaration().kind() == "field_declaration"
                && ancestor.field("name").is_some()
    };
    function.ancestors().find(is_named).map_or("loop", Syntax::name).to_owned()
}

/// What declares each parameter of a function.
pub fn parameters(function: Syntax) -> Vec<Syntax> {
    let is_compact = function.kind() == "compact_constructor_declaration";
    let declaring = function.ancestors().nth(if is_compact { 2 } else { 0 });
    let Some(list) = declaring.and_then(|found| found.field("parameters")) else {
        return Vec::new();
    };
    if list.kind() == "identifier" {
        return vec![list];
    }
    let declared = list.children().filter(|child| child.kind() != "receiver_parameter");
    declared.map(|parameter| parameter.child("variable_declarator").unwrap_or(parameter)).collect()
}

/// The `this(...)` or `super(...)` with which a constructor begins.
pub fn delegation(constructor: Syntax) -> Option<Syntax> {
    constructor.field("body")?.child("explicit_constructor_invocation")
}

/// `if (!SaxpyKernel.onDevice(x, y)) { loop } else { sum = SaxpyKernel.newSum(); }`
pub struct Guard<'a> {
    pub class: &'a str,
    /// What the `!` applies to.
    pub call: Syntax<'a>,
    pub body: Syntax<'a>,
}

impl<'a> Guard<'a> {
    pub fn of(statement: Syntax<'a>) -> Option<Guard<'a>> {
        let test = statement.field("condition").filter(|_| statement.kind() == "if_statement")?;
        let test = test.without_parentheses();
        let call = test.field("operand").filter(|_| test.text().starts_with('!'))?;
        let mut last = call.without_parentheses();
        if last.kind() == "binary_expression" {
            let mut others = last.field("left")?.descendants();
            let is_for_null = |node: Syntax| match node.kind() {
                "binary_expression" => node.child("&&").or(node.child("null_literal")).is_some(),
                "method_invocation" => arguments(node).is_empty(),
                kind => !matches!(kind, "==" | "||"),
            };
            last = last.child("&&").and(last.field("right")).filter(|_| others.all(is_for_null))?;
        }
        let class = last.field("object")?.text();
        let takes_result = |statement: Syntax| {
            let is_asked = statement.field("condition").is_some_and(|test| {
                test.without_parentheses().field("object").is_some_and(|name| name.text() == class)
            });
            let is_plain = is_asked && statement.field("alternative").is_none();
            let statement =
                statement.field("consequence").filter(|_| is_plain).unwrap_or(statement);
            let statement = statement
                .children()
                .exactly_one()
                .ok()
                .filter(|_| statement.kind() == "block")
                .unwrap_or(statement);
            let value =
                statement.children().exactly_one().ok().and_then(|store| store.field("right"));
            value.and_then(|value| value.field("object")).is_some_and(|name| name.text() == class)
        };
        let otherwise = statement.field("alternative");
        let is_guard = last.kind() == "method_invocation"
            && last.name() == "onDevice"
            && class.ends_with("Kernel")
            && otherwise.is_none_or(|otherwise| {
                otherwise.kind() == "block" && otherwise.children().all(takes_result)
            });
        is_guard.then_some(Guard { class, call, body: statement.field("consequence")? })
    }
}

pub fn is_loop(node: Syntax) -> bool {
    matches!(
        node.kind(),
        "for_statement" | "enhanced_for_statement" | "while_statement" | "do_statement"
    )
}

/// The statement that a `break` or a `continue` names or lies in, without its labels.
pub fn jump_target(jump: Syntax) -> Option<Syntax> {
    let Some(label) = jump.child("identifier") else {
        let breaks = jump.kind() == "break_statement";
        return jump.ancestors().find(|&ancestor| {
            is_loop(ancestor) || (breaks && ancestor.kind() == "switch_expression")
        });
    };
    let has_label = |ancestor: &Syntax| {
        ancestor.kind() == "labeled_statement"
            && ancestor.children().next().map(Syntax::text) == Some(label.text())
    };
    jump.ancestors().find(has_label).map(unlabeled)
}

pub fn unlabeled(statement: Syntax) -> Syntax {
    match (statement.kind(), statement.all_children().last()) {
        ("labeled_statement", Some(inner)) => unlabeled(inner),
        _ => statement,
    }
}
