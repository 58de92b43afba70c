//! Where the `#include` and the guard go.

use kernlift_ir::{FileId, Span};

use crate::directive::Written;
use crate::stream::{Invocation, Pragma, Stream, Tokens, comments_in};
use crate::{BOM, Parsed};

/// The start of the first line after `offset` that does not begin in a comment.
fn next_line(bytes: &[u8], mut offset: usize) -> usize {
    while let Some(&byte) = bytes.get(offset) {
        offset = match byte {
            b'\n' => return offset + 1,
            b'\r' if bytes.get(offset + 1) != Some(&b'\n') => return offset + 1,
            b'/' => comment_end(bytes, offset),
            _ => offset + 1,
        };
    }
    bytes.len()
}

fn comment_end(bytes: &[u8], start: usize) -> usize {
    let rest = Span { file: FileId::MAIN, start: start as u32, end: bytes.len() as u32 };
    comments_in(bytes, rest).next().map_or(bytes.len(), |comment| comment.end as usize)
}

pub fn include_offset(unit: &Parsed, function: Span) -> usize {
    let bytes = unit.bytes(FileId::MAIN);
    let in_item = |at| unit.outline.items.iter().any(|item| item.start < at && at < item.end);
    let last = unit.includes.iter().rfind(|include| {
        include.span.end <= function.start && !include.conditional && !in_item(include.tokens.end)
    });
    if let Some(include) = last {
        return next_line(bytes, include.span.end as usize);
    }
    // The leading comment ends at the first line that is blank or holds code.
    let mut offset = if bytes.starts_with(BOM) { BOM.len() } else { 0 };
    let is_comment = |line: &[u8]| matches!(line.trim_ascii_start(), [b'/', b'*' | b'/', ..]);
    loop {
        let end = next_line(bytes, offset);
        let line = &bytes[offset..end];
        let start = end - line.trim_ascii_start().len();
        if !is_comment(line) || !bytes[comment_end(bytes, start)..end].trim_ascii().is_empty() {
            return offset;
        }
        offset = end;
    }
}

/// The words of a pragma that name its construct: `parallel` and `for`, but no clause's arguments.
fn construct(pragma: &Pragma) -> Vec<&str> {
    pragma.words.iter().map(|word| &**word).take_while(|&word| word != "(").collect()
}

/// Whether a pragma has to stand directly before its statement.
fn belongs_to_statement(stream: &Stream, pragma: &Pragma) -> bool {
    if let Some(written) = Written::read(stream, pragma) {
        return written.governs_statement();
    }
    match construct(pragma)[..] {
        ["GCC", word, ..] => matches!(word, "ivdep" | "unroll" | "novector"),
        ["clang", "loop", ..] => true,
        [word, ..] => matches!(
            word,
            "kernlift"
                | "unroll"
                | "nounroll"
                | "unroll_and_jam"
                | "ivdep"
                | "simd"
                | "vector"
                | "novector"
                | "loop_count"
        ),
        [] => false,
    }
}

/// Whether a macro that expands to nothing here is a pragma under other flags.
pub fn stands_for_pragma(stream: &Stream, invocation: &Invocation) -> bool {
    let events = stream.events_for(&invocation.written[0], invocation.time);
    let mut words = events.flat_map(|event| &event.definition).flat_map(|found| &found.body);
    invocation.tokens.is_empty() && words.any(|word| word.to_lowercase().contains("pragma"))
}

pub fn guard_start(stream: &Stream, tokens: Tokens) -> usize {
    let at = tokens.start;
    let begin = stream.span(tokens).start;
    let pragmas =
        stream.pragmas_at(at).iter().filter(|pragma| belongs_to_statement(stream, pragma));
    let macros = stream.invocations[stream.invocations_near(&(at..at))].iter().filter(|found| {
        found.tokens == (at..at)
            && !stream.pragmas_at(at).iter().any(|pragma| found.span.contains(pragma.span))
            && stands_for_pragma(stream, found)
    });
    let spans = pragmas.map(|pragma| pragma.span).chain(macros.map(|found| found.span));
    let first = spans.filter(|span| span.file == FileId::MAIN).fold(begin, |a, b| a.min(b.start));
    let wrappers = stream.conditionals.iter().filter(|found| found.tokens == (at..at));
    let starts = wrappers.filter_map(|found| {
        let (open, close) = (found.directives.first()?, found.directives.last()?);
        (open.file == FileId::MAIN && first < close.start).then_some(open.start)
    });
    starts.fold(first, u32::min) as usize
}
