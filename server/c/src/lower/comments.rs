//! The comments that belong to a statement or a function.

use kernlift_ir::{Comments, Span};

use crate::stream::Stream;

/// Whether the position lies between two tokens of one invocation.
fn is_in_macro(stream: &Stream, position: usize) -> bool {
    stream.invocation(position).is_some_and(|invocation| invocation.tokens.start < position)
}

fn text(stream: &Stream, comment: Span) -> String {
    let bytes = &stream.bytes(comment.file)[comment.range()];
    let latin = |_| bytes.iter().map(|&byte| char::from(byte)).collect();
    String::from_utf8(bytes.into()).unwrap_or_else(latin).replace("\r\n", "\n").replace('\r', "\n")
}

/// The line breaks in the white space that ends at `at`.
fn breaks_before(stream: &Stream, at: Span) -> usize {
    let before = &stream.bytes(at.file)[..at.start as usize];
    before[before.trim_ascii_end().len()..].iter().filter(|&&byte| byte == b'\n').count()
}

/// The comments before the token at `at`, but for those that end an earlier line of code.
fn leading(stream: &Stream, at: usize) -> Vec<Span> {
    let token = stream.written(at);
    let previous = at.checked_sub(1).map(|previous| stream.written(previous));
    let floor = previous.filter(|span| span.file == token.file).map_or(0, |span| span.end);
    let earlier = &stream.comments[..stream.comments.partition_point(|&comment| comment < token)];
    let in_gap =
        earlier.iter().rev().take_while(|found| found.file == token.file && found.start >= floor);
    let starts_line = |comment: &Span| {
        let before = &stream.bytes(token.file)[..comment.start as usize];
        breaks_before(stream, *comment) > 0 || before.trim_ascii() == b"" || before == crate::BOM
    };
    let mut found: Vec<Span> = in_gap.copied().filter(starts_line).collect();
    found.reverse();
    found
}

/// The comment that follows the token at `at` on its line.
fn trailing(stream: &Stream, at: usize) -> Option<String> {
    let token = stream.written(at);
    let next = *stream.comments.get(
        stream
            .comments
            .partition_point(|found| *found < Span { start: token.end, end: 0, ..token }),
    )?;
    let gap = stream.bytes(token.file).get(token.end as usize..next.start as usize)?;
    let is_beside = next.file == token.file && gap.iter().all(|byte| b" \t".contains(byte));
    (is_beside && !is_in_macro(stream, at + 1)).then(|| text(stream, next))
}

/// The comments of a statement that begins at `first`, and whose header or text ends with `last`.
pub fn around(stream: &Stream, first: usize, last: usize) -> Comments {
    let hangs = |brace: usize| {
        stream.text(brace) == "{"
            && stream.before(brace) == ")"
            && breaks_before(stream, stream.written(brace)) == 0
    };
    let beside = match () {
        _ if hangs(last) => None,
        _ if hangs(last + 1) => trailing(stream, last + 1),
        _ => trailing(stream, last),
    };
    if is_in_macro(stream, first) {
        return Comments { beside, ..Comments::default() };
    }
    let before = leading(stream, first);
    let start = before.first().copied().unwrap_or(stream.written(first));
    Comments {
        blank_line_before: breaks_before(stream, start) > 1,
        before: before.into_iter().map(|comment| text(stream, comment)).collect(),
        beside,
    }
}

/// The comments directly above the token at `at`, with no blank line or directive between.
pub fn above(stream: &Stream, at: usize) -> Vec<String> {
    let mut next = stream.written(at);
    let adjacent = leading(stream, at).into_iter().rev().take_while(|&comment| {
        let gap = &stream.bytes(comment.file)[comment.end as usize..next.start as usize];
        let touches = gap.trim_ascii().is_empty() && breaks_before(stream, next) < 2;
        next = comment;
        touches
    });
    let mut found: Vec<String> = adjacent.map(|comment| text(stream, comment)).collect();
    found.reverse();
    found
}
