//! Removes the text that an extraction inserted.

use std::ops::Range;
use std::path::Path;

use itertools::Itertools;

use crate::additions::Additions;
use crate::change::Replacement;
use crate::project::file_name;
use crate::text::{Kind, Piece};
use crate::{Source, Text};

fn is_blank(text: &Text, range: Range<usize>) -> bool {
    text.bytes()[range].trim_ascii().is_empty()
}

fn line_start(text: &Text, line: usize) -> usize {
    text.lines(line, line).start
}

/// The lines of `range` with their ending, if they hold nothing else.
fn own_lines(text: &Text, range: Range<usize>) -> Option<Range<usize>> {
    let lines = text.lines_around(range.clone());
    let is_alone = is_blank(text, lines.start..range.start) && is_blank(text, range.end..lines.end);
    is_alone.then(|| lines.start..line_start(text, text.line(range.end) + 1))
}

/// Removes all of `range` but its comments and directives.
fn remove_code(text: &Text, range: Range<usize>) -> Vec<Replacement> {
    let pieces = text.pieces(range.clone());
    let ends = pieces.iter().skip(1).map(|next| match next.kind {
        Kind::Directive => line_start(text, text.line(next.start)) - text.newline(next.start).len(),
        _ => next.start,
    });
    let code =
        pieces.iter().zip(ends.chain([range.end])).filter(|(piece, _)| piece.kind == Kind::Code);
    let joined =
        code.map(|(piece, end)| piece.start..end.max(piece.end)).coalesce(|left, right| {
            if left.end == right.start { Ok(left.start..right.end) } else { Err((left, right)) }
        });
    joined.map(|range| Replacement::new(range, "")).collect()
}

/// Puts `new` in place of `range`, whose comments then follow it.
pub(crate) fn replace_code(text: &Text, range: Range<usize>, new: &str) -> Vec<Replacement> {
    let mut edits = remove_code(text, range.clone());
    match edits.first_mut() {
        Some(first) if is_blank(text, range.start..first.range.start) => {
            *first = Replacement::new(range.start..first.range.end, new)
        }
        _ if new.is_empty() => {}
        _ => edits.insert(0, Replacement::new(range.start..range.start, new)),
    }
    edits
}

/// Removes the `if` that is `statement`, with any `else`. The braces of `body` go too if they hold just the loop at `inner`,
/// and so do the `spare` ones around the `if`, where `added` says that they are the extraction's.
pub(crate) fn unguard(
    text: &Text,
    statement: Range<usize>,
    body: Range<usize>,
    inner: Option<usize>,
    spare: Option<Range<usize>>,
    added: Additions,
) -> Vec<Replacement> {
    let (start, otherwise) = (statement.start, body.end..statement.end);
    let condition =
        [remove_code(text, start..body.start), replace_code(text, otherwise.clone(), "")].concat();
    let ([open, first, .., last, close], Some(inner)) = (text.pieces(body.clone()), inner) else {
        return condition;
    };
    let mut in_guard = text.pieces(start..body.start).iter().chain(text.pieces(otherwise));
    let has_comment = in_guard.any(|piece| piece.kind != Kind::Code);
    if has_comment || text.spelling(open) != b"{" || text.spelling(close) != b"}" {
        return condition;
    }
    let spare = spare.filter(|_| added.braces);
    let joins = |braces: &Range<usize>| {
        added.line_break && first.kind == Kind::Code && is_blank(text, braces.start + 1..start)
    };
    let joined = spare.clone().filter(joins).map(|braces| braces.start);
    let opening = match joined {
        Some(brace) => brace..first.start,
        None => own_lines(text, start..open.end)
            .unwrap_or(start..if first.kind == Kind::Directive { open.end } else { first.start }),
    };
    let brace = spare.as_ref().filter(|_| joined.is_none()).map(|braces| {
        let brace = braces.start..braces.start + 1;
        let blanks = text.bytes()[..brace.start].iter().rev().take_while(|b| b" \t".contains(b));
        own_lines(text, brace.clone()).unwrap_or(brace.start - blanks.count()..brace.end)
    });
    let closing =
        closing(text, last, close.start..spare.map_or(statement.end, |braces| braces.end));

    let (outer, deeper) = (text.indentation(joined.unwrap_or(start)), text.indentation(inner));
    let step = deeper.strip_prefix(outer).or(deeper.strip_suffix(outer)).unwrap_or_default();
    // A comment that begins on the loop's last line was not indented with it.
    let end = text.code(open.end..close.start).next_back().map_or(close.start, |piece| piece.end);
    let last_line = text.line(if text.line(last.start) == text.line(end) { end } else { last.end });
    let steps = (text.line(open.start) + 1..=last_line).filter_map(|line| {
        let range = text.lines(line, line);
        let is_kept = is_blank(text, range.clone())
            || text.is_continuation(range.start)
            || text.pieces(range.clone()).iter().any(|piece| piece.kind == Kind::Directive);
        let blanks = text.indentation(range.start);
        let at = range.start
            + if step.starts_with('\t') { blanks.find(step) } else { blanks.rfind(step) }?;
        let is_inside = opening.end <= at && at + step.len() <= closing.start;
        (is_inside && !is_kept && !step.is_empty()).then_some(at..at + step.len())
    });
    let removed = steps.chain([opening.clone(), closing.clone()]).chain(brace);
    removed.map(|range| Replacement::new(range, "")).collect()
}

/// The closing `braces`, and the line break between them and the `last` piece before them.
fn closing(text: &Text, last: &Piece, braces: Range<usize>) -> Range<usize> {
    if own_lines(text, braces.clone()).is_some() {
        let above = text.line(braces.start) - 1;
        return text.lines(above, above).end..text.lines_around(braces).end;
    }
    let takes_its_line = last.kind == Kind::Directive || text.spelling(last).starts_with(b"//");
    (if takes_its_line { braces.start } else { last.end })..braces.end
}

/// Removes the `#include` of `header`, and a blank line that came with it or would be one too many.
pub(crate) fn uninclude(source: &Source, header: &Path, added: Additions) -> Option<Replacement> {
    let (text, header) = (&source.text, file_name(header));
    let (piece, _) = text.include_lines().find(|(_, name)| Path::new(name).ends_with(&header))?;
    let (first, last) = (text.line(piece.start), text.line(piece.end));
    let marks = text.spelling(piece).iter().positions(|byte| b"\"<>".contains(byte));
    let after_name = piece.start + marks.take(2).last()? + 1;
    let comment = text.bytes()[after_name..piece.end].trim_ascii_start();
    if !comment.is_empty() || !is_blank(text, line_start(text, first)..piece.start) {
        return Some(Replacement::new(piece.start..piece.end - comment.len(), ""));
    }
    let is_empty = |line: usize| line > 0 && is_blank(text, text.lines(line, line));
    let is_last_user = added.blank_line && !Additions::above(source, piece.start).blank_line;
    let takes_blank = is_empty(last + 1) && (is_last_user || is_empty(first - 1));
    let end = line_start(text, last + 1 + usize::from(takes_blank));
    Some(Replacement::new(line_start(text, first)..end, ""))
}
