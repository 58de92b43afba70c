//! Whether javac lets a guard read a local variable: definite assignment, as chapter 16 of the
//! language's specification defines it.

use crate::shapes::{is_class_body, is_loop, jump_target};
use crate::syntax::Syntax;

/// Whether the variable that `declarator` declares is definitely assigned before `statement`.
pub fn is_assigned(declarator: Syntax, statement: Syntax) -> bool {
    let is_plain = declarator.declaration().kind() == "local_variable_declaration"
        && declarator.field("value").is_none();
    let Some(scope) = declarator.ancestors().find(|ancestor| ancestor.contains(statement)) else {
        return true;
    };
    let mut flow = Flow { declarator, wanted: statement, before: true, jumps: Vec::new() };
    flow.after(scope, false);
    !is_plain || flow.before
}

/// Whether the header of a `for` loop sets a variable before anything reads it.
pub fn is_set_first(name: &str, statement: Syntax) -> bool {
    let inits = statement.fields("init").flat_map(Syntax::descendants);
    let mut uses = inits.filter(|node| node.kind() == "identifier" && node.text() == name);
    let store = uses.next().and_then(Syntax::parent).filter(|parent| parent.role() == Some("init"));
    store.is_some_and(|store| is_store(store, name) && uses.all(|usage| !store.contains(usage)))
}

fn is_store(node: Syntax, name: &str) -> bool {
    node.kind() == "assignment_expression"
        && node.child("=").is_some()
        && node.part("left").text() == name
}

/// Each method is told whether the variable is assigned before some code, and says whether it is
/// afterwards. Where no run gets, it counts as assigned.
struct Flow<'a> {
    declarator: Syntax<'a>,
    wanted: Syntax<'a>,
    before: bool,
    /// The `break` and `continue` statements that are reached without a value.
    jumps: Vec<Syntax<'a>>,
}

impl<'a> Flow<'a> {
    fn all(&mut self, nodes: impl Iterator<Item = Syntax<'a>>, is_set: bool) -> bool {
        nodes.fold(is_set, |is_set, node| self.after(node, is_set))
    }

    fn at_jumps(&self, kind: &str, target: Syntax<'a>) -> bool {
        !self.jumps.iter().any(|&jump| jump.kind() == kind && jump_target(jump) == Some(target))
    }

    /// After a test, where it is true and where it is false.
    fn test(&mut self, node: Option<Syntax<'a>>, is_set: bool) -> [bool; 2] {
        let Some(node) = node.map(Syntax::without_parentheses) else { return [is_set, true] };
        match node.field("operator").unwrap_or(node).kind() {
            "true" => [is_set, true],
            "false" => [true, is_set],
            "!" => {
                let [yes, no] = self.test(node.field("operand"), is_set);
                [no, yes]
            }
            operator @ ("&&" | "||") => {
                let (left, goes_on) =
                    (self.test(node.field("left"), is_set), usize::from(operator == "||"));
                let mut right = self.test(node.field("right"), left[goes_on]);
                right[1 - goes_on] &= left[1 - goes_on];
                right
            }
            _ => [self.after(node, is_set); 2],
        }
    }

    fn after(&mut self, node: Syntax<'a>, is_set: bool) -> bool {
        if node == self.wanted {
            self.before = is_set;
        }
        let is_set = match node.kind() {
            _ if node == self.declarator => false,
            _ if is_store(node, self.declarator.name()) => true,
            _ if is_class_body(node) || node.kind() == "lambda_expression" => {
                self.all(node.children(), is_set);
                is_set
            }
            "break_statement" | "continue_statement" => {
                self.jumps.extend((!is_set).then_some(node));
                true
            }
            "return_statement" | "throw_statement" | "yield_statement" => true,
            "assert_statement" => is_set,
            "binary_expression" if node.child("&&").or(node.child("||")).is_some() => {
                self.test(Some(node), is_set) == [true; 2]
            }
            "if_statement" | "ternary_expression" => {
                let [yes, no] = self.test(node.field("condition"), is_set);
                self.all(node.fields("consequence"), yes) & self.all(node.fields("alternative"), no)
            }
            _ if is_loop(node) => self.after_loop(node, is_set),
            "switch_expression" => self.after_switch(node, is_set),
            "try_statement" | "try_with_resources_statement" => {
                let mut at_end =
                    self.all(node.fields("resources").chain(node.fields("body")), is_set);
                for clause in node.children() {
                    match clause.kind() {
                        "catch_clause" => at_end &= self.after(clause, is_set),
                        "finally_clause" => at_end |= self.after(clause, is_set),
                        _ => {}
                    }
                }
                at_end
            }
            _ => self.all(node.children(), is_set),
        };
        is_set && self.at_jumps("break_statement", node)
    }

    fn after_loop(&mut self, node: Syntax<'a>, is_set: bool) -> bool {
        let is_set = self.all(node.fields("init").chain(node.fields("value")), is_set);
        let body = node.part("body");
        if node.kind() == "do_statement" {
            let at_test = self.after(body, is_set) && self.at_jumps("continue_statement", node);
            return self.test(node.field("condition"), at_test)[1];
        }
        let [runs, ends] = self.test(node.field("condition"), is_set);
        self.after(body, runs);
        if node.kind() == "enhanced_for_statement" { is_set } else { ends }
    }

    fn after_switch(&mut self, node: Syntax<'a>, is_set: bool) -> bool {
        let (is_set, cases) = (self.after(node.part("condition"), is_set), node.part("body"));
        let is_default =
            |case: Syntax| case.children().any(|label| label.child("default").is_some());
        let mut at_end = is_set || cases.children().any(is_default);
        let last = cases.children().last();
        for case in cases.children() {
            at_end &=
                self.after(case, is_set) || (case.kind() != "switch_rule" && Some(case) != last);
        }
        at_end
    }
}
