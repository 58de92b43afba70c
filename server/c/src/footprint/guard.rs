//! What keeps a guard from being put around a statement.

use kernlift_ir::{Code, FileId, Refusal, Span};

use super::Used;
use crate::Lowered;
use crate::placement::guard_start;
use crate::stream::Tokens;
use crate::trail::Trail;

pub fn check(
    lowered: &Lowered,
    selected: Span,
    tokens: &Tokens,
    used: &Used,
) -> Result<(), Refusal> {
    let trail = &lowered.trail;
    if trail.main().is_cpp() {
        return Err(crate::cpp_refusal(selected));
    }
    check_text(trail, selected, tokens)?;
    if let Some((_, reason)) = trail.conflicts.iter().find(|found| used.entities.contains(&found.0))
    {
        return Err(Refusal::new(Code::Type, selected, reason));
    }
    check_arrays(trail, selected, tokens, used)
}

/// A guard asserts the size of an array from outside, which takes a constant expression.
fn check_arrays(
    trail: &Trail,
    selected: Span,
    tokens: &Tokens,
    used: &Used,
) -> Result<(), Refusal> {
    let mut outside = trail.fixed_arrays.iter().filter(|(_, array)| !tokens.contains(&array.start));
    let Some((_, declarator)) = outside.find(|(entity, _)| used.entities.contains(entity)) else {
        return Ok(());
    };
    let name = trail.main().declared_name(declarator.clone()).unwrap_or(declarator.start);
    let reason = format!(
        "{} is a temporary of the enclosing loop, and its length is a variable",
        trail.main().text(name)
    );
    Err(Refusal::new(Code::LocalArray, selected, reason)
        .help("extract the enclosing loop, or give the length with an enum or a macro"))
}

fn check_text(trail: &Trail, selected: Span, tokens: &Tokens) -> Result<(), Refusal> {
    let stream = trail.main();
    let refuse = |reason: String| Refusal::new(Code::Selection, selected, reason);
    let (first, last) = (tokens.start, tokens.end - 1);
    if [first, last].iter().any(|&at| stream.tokens[at].span.file != FileId::MAIN) {
        return Err(refuse("the loop begins or ends in another file".into()));
    }
    let loops = trail.statements.iter().filter(|found| found.is_loop && found.span == selected);
    let is_ambiguous = loops.count() > 1;
    let cut = [
        stream.invocation(first).filter(|found| found.tokens.start < first || is_ambiguous),
        stream.invocation(last).filter(|found| found.tokens.end > tokens.end),
    ];
    if let Some(invocation) = cut.into_iter().flatten().next() {
        let name = &invocation.written[0];
        return Err(refuse(format!(
            "the macro {name} holds more than this loop, so no guard fits around it"
        ))
        .help(format!("write the loop out instead of using {name}")));
    }
    let guarded = Span { start: guard_start(stream, tokens.clone()) as u32, ..selected };
    for conditional in &stream.conditionals {
        let (inside, outside): (Vec<Span>, Vec<Span>) =
            conditional.directives.iter().partition(|&&line| guarded.contains(line));
        if let (Some(&line), false) = (inside.first(), outside.is_empty()) {
            return Err(refuse("an #if is partly inside the loop and partly outside it".into())
                .note(line, "this directive is inside")
                .help("move the whole #if into the loop, or the whole loop into the #if"));
        }
    }
    Ok(())
}
