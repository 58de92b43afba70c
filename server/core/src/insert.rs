//! The text that goes into the user's file, in that file's style. Nothing is ever removed.

use std::cmp::Reverse;
use std::ops::Range;

use itertools::Itertools;

use crate::Text;
use crate::text::{Kind, after_bom};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Insertion {
    pub offset: usize,
    pub text: String,
}

/// `bytes` with `insertions`, which are in order.
pub fn apply(bytes: &[u8], insertions: &[Insertion]) -> Vec<u8> {
    let (mut result, mut copied) = (Vec::new(), 0);
    for Insertion { offset, text } in insertions {
        result.extend(&bytes[copied..*offset]);
        result.extend(text.as_bytes());
        copied = *offset;
    }
    result.extend(&bytes[copied..]);
    result
}

/// Sorts insertions and joins those at one offset, whose order editors do not all respect.
pub(crate) fn merged(insertions: impl Iterator<Item = Insertion>) -> Vec<Insertion> {
    let joined = |a: Insertion, b: Insertion| match a.offset == b.offset {
        true => Ok(Insertion { offset: a.offset, text: a.text + &b.text }),
        false => Err((a, b)),
    };
    insertions.sorted_by_key(|insertion| insertion.offset).coalesce(joined).collect()
}

pub(crate) fn include(text: &Text, offset: usize, header: &str) -> Insertion {
    let offset = offset.max(after_bom(text.bytes()));
    let newline = text.newline(offset);
    let next_line = text.pieces(text.lines_around(offset..offset)).first();
    let gap = if next_line.is_some_and(|p| p.kind != Kind::Directive) { newline } else { "" };
    Insertion { offset, text: format!("#include \"{header}\"{newline}{gap}") }
}

/// `if (!call) { ... }` around a statement.
pub(crate) struct Guard<'a> {
    pub call: &'a str,
    /// The statements of its `else`, which it has only if there are any.
    pub stores: &'a [String],
    /// Where the statement's pragmas begin, or else the statement.
    pub start: usize,
    pub statement: Range<usize>,
    pub function: Range<usize>,
    /// The start of the `if` or loop whose whole body the statement is. The guard then needs
    /// braces of its own, or it would capture an `else`.
    pub unbraced_parent: Option<usize>,
}

impl Guard<'_> {
    fn first_piece(&self, text: &Text) -> usize {
        text.pieces(self.start..self.statement.end).first().map_or(self.start, |p| p.start)
    }

    /// Whether only comments stand before the statement on its line.
    pub fn begins_line(&self, text: &Text) -> bool {
        let start = self.first_piece(text);
        let line_start = text.lines_around(start..start).start;
        !text.is_continuation(start)
            && (text.pieces(line_start..start).iter())
                .all(|piece| piece.kind == Kind::Comment && piece.start >= line_start)
    }

    pub fn insertions(&self, text: &Text) -> Vec<Insertion> {
        self.wrapped(text, &format!("if (!{}) {{", self.call))
    }

    /// Puts the statement between `opening` and a closing brace.
    pub fn wrapped(&self, text: &Text, opening: &str) -> Vec<Insertion> {
        let statement = &self.statement;
        let (start, begins_line) = (self.first_piece(text), self.begins_line(text));
        let line_start = text.lines_around(start..start).start;
        let newline = text.newline(start);
        let unit = unit_in(text, self.function.clone());
        let present = text.indentation(statement.start);
        let outer = self.unbraced_parent.map(|parent| text.indentation(parent));

        let mut insertions = Vec::new();
        let mut insert = |offset, text| insertions.push(Insertion { offset, text });
        let opening = format!("{opening}{newline}");
        let (mut indentation, mut deeper) = (present.to_owned(), unit.to_owned());
        if begins_line {
            if let Some(outer) = outer {
                let before = text.pieces(0..start).iter().rfind(|p| p.kind != Kind::Comment);
                match before.filter(|piece| piece.kind == Kind::Code) {
                    Some(header) => insert(header.end, " {".to_owned()),
                    None => insert(line_start, format!("{outer}{{{newline}")),
                }
            }
            insert(line_start, format!("{present}{opening}"));
        } else {
            if outer.is_some() {
                indentation += unit;
                deeper += unit;
                insert(start, format!("{{{newline}{indentation}"));
            }
            insert(start, format!("{opening}{indentation}{unit}"));
        }

        for line in text.line(start) + usize::from(!begins_line)..=text.line(statement.end) {
            let range = text.lines(line, line);
            let is_kept = text.bytes()[range.clone()].trim_ascii().is_empty()
                || text.is_continuation(range.start)
                || text.pieces(range.clone()).iter().any(|piece| piece.kind == Kind::Directive);
            if !is_kept {
                // Tabs go before any spaces that align, and spaces after any tabs.
                let skip = if unit == "\t" { 0 } else { text.indentation(range.start).len() };
                insert(range.start + skip, deeper.clone());
            }
        }

        let end = after_trailing_comment(text, statement.end);
        insert(end, format!("{newline}{indentation}}}"));
        insert(end, otherwise(self.stores, &format!("{newline}{indentation}"), unit));
        if let Some(outer) = outer {
            insert(end, format!("{newline}{outer}}}"));
        }
        insertions
    }
}

/// What follows the closing brace of a guard whose lines begin with `margin`.
pub(crate) fn otherwise(stores: &[String], margin: &str, unit: &str) -> String {
    let lines = stores.iter().map(|store| format!("{margin}{unit}{store}")).join("");
    if stores.is_empty() { lines } else { format!(" else {{{lines}{margin}}}") }
}

/// One step of indentation: that of a function, or else that of its file.
pub(crate) fn unit_in(text: &Text, function: Range<usize>) -> &str {
    indentation_unit(text, function)
        .or_else(|| indentation_unit(text, 0..text.bytes().len()))
        .unwrap_or("    ")
}

/// The end of the line, or of a comment that begins on it, unless code follows `offset` there.
fn after_trailing_comment(text: &Text, offset: usize) -> usize {
    let line_end = text.lines_around(offset..offset).end;
    let rest = text.pieces(offset..line_end);
    if rest.iter().any(|piece| piece.kind != Kind::Comment) {
        return offset;
    }
    let end = rest.last().map_or(offset, |comment| comment.end);
    let is_last = end <= line_end && text.bytes()[end..line_end].trim_ascii().is_empty();
    if is_last { line_end } else { end }
}

/// The commonest step by which a line that follows `{` or `)` is indented further.
pub(crate) fn indentation_unit(text: &Text, range: Range<usize>) -> Option<&str> {
    let steps = text.code(range).tuple_windows().filter_map(|(last, next)| {
        matches!(text.spelling(last), b"{" | b")").then_some(())?;
        let step = text.indentation(next.start).strip_prefix(text.indentation(last.start))?;
        (!step.is_empty()).then_some(if step.contains('\t') { "\t" } else { step })
    });
    let commonest = steps.counts().into_iter().max_by_key(|&(step, count)| (count, Reverse(step)));
    commonest.map(|(step, _)| step)
}
