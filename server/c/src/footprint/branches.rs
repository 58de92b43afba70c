//! The conditionals whose other branches would change the used code.

use std::collections::HashSet;

use kernlift_ir::{Expr, Program, Span, Storage};

use super::{Used, code};
use crate::stream::{Conditional, Invocation, Text, Tokens};
use crate::syntax::Meaning;
use crate::syntax::declaration::{Keyword, keyword};
use crate::trail::MAIN;
use crate::{Lowered, Parsed};

/// The indices of those conditionals in `unit`.
pub fn deciding(lowered: &Lowered, selected: Span, used: &Used, unit: usize) -> Vec<usize> {
    let (program, parsed) = (&lowered.program, &lowered.trail.units[unit].parsed);
    let assigned = assigned_outside(program, selected);
    let repeated = outermost_loop(lowered, selected);
    let words = || used.in_unit(unit).cloned().flatten();
    let names: HashSet<&str> = words().map(|at| parsed.text(at)).collect();
    let called: HashSet<&str> =
        words().filter(|&at| parsed.text(at) == "(").map(|at| parsed.before(at)).collect();
    let decides = |conditional: &Conditional| {
        let Conditional { tokens, skipped, directives, .. } = conditional;
        let in_entry = unit == MAIN && program[program.entry].span.contains(directives[0]);
        let follows = directives[0].start > selected.start;
        let may_follow = follows || repeated.is_some_and(|around| around.contains(directives[0]));
        let hides = |name: &str| {
            let is_library =
                called.contains(name) && parsed.outline.meaning(name) == Meaning::Undeclared;
            is_library || in_entry && !follows && names.contains(name)
        };
        (!tokens.is_empty() || !skipped.is_empty()) && used.touches(unit, tokens)
            || used.in_unit(unit).any(|range| borders(conditional, range))
            || declared(parsed, skipped).any(hides)
            || in_entry && may_follow && assigned.iter().any(|name| reads(skipped, name))
    };
    (0..parsed.conditionals.len()).filter(|&index| decides(&parsed.conditionals[index])).collect()
}

/// The outermost loop around the selection.
fn outermost_loop(lowered: &Lowered, selected: Span) -> Option<Span> {
    let loops =
        lowered.trail.statements.iter().filter(|found| found.is_loop).map(|found| found.span);
    loops.rev().find(|span| span.contains(selected) && *span != selected)
}

/// The uses of macros that, under other flags, may read a variable which the selection has assigned.
pub fn hiding_reads<'a>(
    lowered: &'a Lowered,
    selected: Span,
    tokens: &Tokens,
) -> Vec<&'a Invocation> {
    let (main, assigned) = (lowered.trail.main(), assigned_outside(&lowered.program, selected));
    let Some(function) = main.function_at(tokens.start) else { return Vec::new() };
    let repeated = outermost_loop(lowered, selected);
    let hides = |invocation: &Invocation, name: &str| {
        let definitions = main
            .events_for(&invocation.written[0], invocation.time)
            .flat_map(|event| &event.definition);
        let mut words = invocation.written.iter().chain(definitions.flat_map(|found| &found.body));
        // A later loop has given its counter a new value.
        let is_recounted = || {
            let mut later = lowered
                .trail
                .statements
                .iter()
                .filter(|found| found.is_loop && tokens.end <= found.tokens.start);
            later.any(|found| {
                let header = main.inside(found.tokens.start + 1);
                found.span.contains(invocation.span)
                    && header
                        .into_iter()
                        .any(|at| main.text(at) == name && main.text(at + 1) == "=")
            })
        };
        words.any(|word| &**word == name)
            && invocation.tokens.clone().all(|at| main.text(at) != name)
            && !is_recounted()
    };
    let near = main.invocations[main.invocations_near(&function.extent())].iter();
    let later = near.filter(|found| {
        !selected.contains(found.span)
            && (selected.end <= found.span.start
                || repeated.is_some_and(|around| around.contains(found.span)))
    });
    later.filter(|found| assigned.iter().any(|name| hides(found, name))).collect()
}

/// Whether skipped code would become part of `own` by standing directly before or after it.
fn borders(conditional: &Conditional, code: &Tokens) -> bool {
    let (Some(first), Some(last)) = (conditional.skipped.first(), conditional.skipped.last())
    else {
        return false;
    };
    let is_finished = matches!(&**last, ";" | "{" | "}" | ">") || last.starts_with('"');
    let continues = matches!(&**first, "else" | "[" | "+" | "-" | "*" | "/");
    !is_finished && code.start == conditional.tokens.end
        || continues && code.end == conditional.tokens.start
}

/// The names that skipped code declares outside any brackets.
fn declared<'a>(parsed: &'a Parsed, skipped: &'a [Text]) -> impl Iterator<Item = &'a str> {
    let (mut depth, mut after_type) = (0, false);
    skipped.iter().map(|word| &**word).filter(move |&word| {
        depth += i32::from(matches!(word, "(" | "{")) - i32::from(matches!(word, ")" | "}"));
        let is_type =
            keyword(word) == Some(Keyword::Type) || parsed.outline.meaning(word) == Meaning::Type;
        let is_name =
            word.starts_with(|first: char| first.is_alphabetic()) && keyword(word).is_none();
        let declares = depth == 0 && after_type && is_name;
        after_type = is_type || after_type && word == "*";
        declares
    })
}

/// Whether skipped code uses a value of the variable that it has not stored itself.
fn reads(skipped: &[Text], name: &str) -> bool {
    let first = skipped.iter().position(|word| &**word == name);
    first.is_some_and(|at| skipped.get(at + 1).is_none_or(|next| &**next != "="))
}

/// The local variables that the statement assigns but does not declare. Whether their values are
/// needed afterwards decides what a launcher hands back.
fn assigned_outside(program: &Program, selected: Span) -> Vec<&str> {
    let mut names = Vec::new();
    for stmt in code::selected(program, selected) {
        stmt.walk_exprs(&mut |expr| {
            let target = expr.target().and_then(Expr::var).map(|var| &program[var]);
            let outer =
                target.filter(|var| var.storage != Storage::Static && !selected.contains(var.span));
            names.extend(outer.map(|var| var.name.as_str()));
        });
    }
    names
}
