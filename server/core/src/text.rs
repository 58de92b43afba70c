//! The layout of a source: its lines, and what on them is code, comment or directive.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A word, a literal or one byte of punctuation.
    Code,
    Comment,
    /// From the `#` to the end of its last line.
    Directive,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub kind: Kind,
    pub start: usize,
    pub end: usize,
}

pub(crate) struct Definition<'t> {
    pub name: &'t [u8],
    pub is_static: bool,
}

pub struct Text {
    bytes: Arc<[u8]>,
    line_starts: Vec<usize>,
    pieces: Vec<Piece>,
    /// Those of `pieces` that are directives.
    directives: Vec<Piece>,
}

impl Text {
    pub fn new(bytes: Arc<[u8]>) -> Text {
        let breaks = (1..=bytes.len()).filter(|&at| bytes[at - 1] == b'\n');
        let line_starts = std::iter::once(after_bom(&bytes)).chain(breaks).collect();
        let pieces = pieces(&bytes);
        let directives =
            pieces.iter().filter(|piece| piece.kind == Kind::Directive).copied().collect();
        Text { line_starts, pieces, directives, bytes }
    }

    pub fn bytes(&self) -> &Arc<[u8]> {
        &self.bytes
    }

    /// The line that holds `offset`, counted from 1.
    pub fn line(&self, offset: usize) -> usize {
        self.line_starts.partition_point(|&start| start <= offset).max(1)
    }

    pub fn line_count(&self) -> usize {
        self.line_starts.partition_point(|&start| start < self.bytes.len())
    }

    /// The lines `first..=last`, counted from 1, without the last one's ending.
    pub fn lines(&self, first: usize, last: usize) -> Range<usize> {
        let start = |line: usize| self.line_starts.get(line).copied().unwrap_or(self.bytes.len());
        let whole = &self.bytes[..start(last)];
        let content = whole.strip_suffix(b"\r\n").or(whole.strip_suffix(b"\n")).unwrap_or(whole);
        start(first - 1)..content.len().max(start(first - 1))
    }

    /// `range`, widened to whole lines.
    pub(crate) fn lines_around(&self, range: Range<usize>) -> Range<usize> {
        self.lines(self.line(range.start), self.line(range.end))
    }

    /// The blanks with which the line of `offset` begins.
    pub(crate) fn indentation(&self, offset: usize) -> &str {
        let line = &self.bytes[self.lines_around(offset..offset)];
        let width = line.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
        str::from_utf8(&line[..width]).unwrap_or_default()
    }

    /// The line ending that is in use around `offset`.
    pub(crate) fn newline(&self, offset: usize) -> &'static str {
        let next = self.line_starts[self.line(offset).min(self.line_starts.len() - 1)];
        if self.bytes[..next].ends_with(b"\r\n") { "\r\n" } else { "\n" }
    }

    /// Whether a backslash joins the line of `offset` to the one before.
    pub(crate) fn is_continuation(&self, offset: usize) -> bool {
        let line = self.line(offset);
        line > 1 && self.bytes[self.lines(line - 1, line - 1)].trim_ascii_end().ends_with(b"\\")
    }

    /// The pieces that share a byte with `range`.
    pub(crate) fn pieces(&self, range: Range<usize>) -> &[Piece] {
        let rest = &self.pieces[self.pieces.partition_point(|piece| piece.end <= range.start)..];
        &rest[..rest.partition_point(|piece| piece.start < range.end)]
    }

    pub(crate) fn code(&self, range: Range<usize>) -> impl DoubleEndedIterator<Item = &Piece> {
        self.pieces(range).iter().filter(|piece| piece.kind == Kind::Code)
    }

    pub(crate) fn spelling(&self, piece: &Piece) -> &[u8] {
        &self.bytes[piece.start..piece.end]
    }

    /// Where the keyword `for` stands in `range`.
    pub fn for_keywords(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        self.code(range).filter(|piece| self.spelling(piece) == b"for").map(|piece| piece.start)
    }

    /// Whether the lines of `range` look like a loop, for a file that could not be parsed.
    pub fn has_for_keyword(&self, range: Range<usize>) -> bool {
        self.for_keywords(self.lines_around(range)).next().is_some()
    }

    /// The names in the file's `#include` lines.
    pub fn includes(&self) -> impl Iterator<Item = &str> {
        self.include_lines().map(|(_, name)| name)
    }

    pub(crate) fn include_lines(&self) -> impl Iterator<Item = (&Piece, &str)> {
        self.directives.iter().filter_map(|piece| {
            let name = self.spelling(piece)[1..].trim_ascii_start().strip_prefix(b"include")?;
            let (b'"' | b'<', name) = name.trim_ascii_start().split_first()? else { return None };
            let name = name.split(|byte| matches!(byte, b'"' | b'>')).next()?;
            Some((piece, str::from_utf8(name).ok()?))
        })
    }

    /// The words of a directive after its `#`.
    fn words_of(&self, directive: &Piece) -> Vec<Range<usize>> {
        let start = directive.start + 1;
        let inside = pieces(&self.bytes[start..directive.end]).into_iter();
        let code = inside.filter(|piece| piece.kind == Kind::Code);
        code.map(|piece| start + piece.start..start + piece.end).collect()
    }

    fn begins_with(&self, words: &[Range<usize>], wanted: [&str; 2]) -> bool {
        words.iter().take(2).map(|word| &self.bytes[word.clone()]).eq(wanted.map(str::as_bytes))
    }

    /// Where `name` stands in a `#pragma kernlift`.
    pub(crate) fn words_in_pragmas(&self, name: &str) -> impl Iterator<Item = Range<usize>> {
        let all = self.directives.iter().map(|directive| self.words_of(directive));
        let ours = all.filter(|words| self.begins_with(words, ["pragma", "kernlift"]));
        ours.flatten().filter(|word| self.bytes[word.clone()] == *name.as_bytes())
    }

    /// Whether `name` is a macro of the file, or a word of its code.
    pub(crate) fn may_declare(&self, name: &str) -> bool {
        let defines = |directive| self.begins_with(&self.words_of(directive), ["define", name]);
        self.directives.iter().any(defines)
            || self.code(0..self.bytes.len()).any(|piece| self.spelling(piece) == name.as_bytes())
    }

    /// Whether the file has a definition of `main`, and not just a prototype or a call.
    pub(crate) fn defines_main(&self) -> bool {
        let words: Vec<_> = self.code(0..self.bytes.len()).map(|p| self.spelling(p)).collect();
        (0..words.len()).any(|at| {
            let [b"main", b"(", rest @ ..] = &words[at..] else { return false };
            let after = rest.iter().skip_while(|word| **word != b")").nth(1);
            after.is_some_and(|word| *word == b"{" || is_word(word[0]))
        })
    }

    /// The functions that the file seems to define, whatever `#if` says.
    pub(crate) fn definitions(&self) -> impl Iterator<Item = Definition<'_>> {
        let (mut depth, mut heading) = (0usize, Vec::new());
        self.code(0..self.bytes.len()).filter_map(move |piece| {
            let word = self.spelling(piece);
            let was_outside = depth == 0;
            depth = (depth + usize::from(word == b"{")).saturating_sub(usize::from(word == b"}"));
            if !was_outside || !matches!(word, b"{" | b";") {
                heading.extend(was_outside.then_some(word));
                return None;
            }
            let words = std::mem::take(&mut heading);
            (word == b"{" && *words.last()? == b")").then_some(())?;
            let name = words[words.iter().position(|word| *word == b"(")?.checked_sub(1)?];
            Some(Definition { name, is_static: words.contains(&&b"static"[..]) })
        })
    }

    /// The words that stand before a bracket, as a function's name does.
    pub(crate) fn called_names(&self) -> impl Iterator<Item = &[u8]> {
        let words = self.code(0..self.bytes.len()).map(|piece| self.spelling(piece));
        words.tuple_windows().filter(|(_, next)| *next == b"(").map(|(name, _)| name)
    }
}

pub(crate) fn after_bom(bytes: &[u8]) -> usize {
    if bytes.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 }
}

pub(crate) fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn pieces(bytes: &[u8]) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::new();
    let (mut at, mut first_on_line, mut in_directive) = (after_bom(bytes), true, false);
    while at < bytes.len() {
        let (start, rest) = (at, &bytes[at..]);
        let splice = splice_length(rest);
        if splice > 0 || rest[0].is_ascii_whitespace() {
            if rest[0] == b'\n' {
                (first_on_line, in_directive) = (true, false);
            }
            at += splice.max(1);
            continue;
        }
        let (kind, length) = match rest {
            [b'/', b'/', ..] => (Kind::Comment, length_until(rest, None)),
            [b'/', b'*', inside @ ..] => {
                let close = inside.windows(2).position(|pair| pair == b"*/");
                (Kind::Comment, close.map_or(rest.len(), |close| close + 4))
            }
            [b'#', ..] if first_on_line => (Kind::Directive, 1),
            // Java's text block.
            [b'"', b'"', b'"', inside @ ..] if matches!(inside, [b'\r' | b'\n', ..]) => {
                let close = inside
                    .windows(4)
                    .position(|window| window[0] != b'\\' && window[1..] == *b"\"\"\"");
                (Kind::Code, close.map_or(rest.len(), |close| close + 7))
            }
            [quote @ (b'"' | b'\''), ..] => (Kind::Code, length_until(rest, Some(*quote))),
            _ => (Kind::Code, rest.iter().take_while(|&&byte| is_word(byte)).count().max(1)),
        };
        at += length;
        match pieces.last_mut() {
            Some(directive) if in_directive => directive.end = at,
            _ => pieces.push(Piece { kind, start, end: at }),
        }
        first_on_line &= kind == Kind::Comment;
        in_directive |= kind == Kind::Directive;
    }
    pieces
}

/// The length of a backslash and the line ending after it, or 0.
pub(crate) fn splice_length(rest: &[u8]) -> usize {
    match rest {
        [b'\\', b'\n', ..] => 2,
        [b'\\', b'\r', b'\n', ..] => 3,
        _ => 0,
    }
}

/// The length up to the end of the logical line, or through the closing quote.
fn length_until(bytes: &[u8], quote: Option<u8>) -> usize {
    let mut at = 1;
    loop {
        at += match &bytes[at..] {
            [] | [b'\n', ..] | [b'\r', b'\n', ..] => return at,
            [byte, ..] if Some(*byte) == quote => return at + 1,
            rest @ [b'\\', _, ..] if quote.is_some() => splice_length(rest).max(2),
            rest => splice_length(rest).max(1),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(source: &str) -> Text {
        Text::new(source.as_bytes().into())
    }

    #[test]
    fn comments_literals_and_directives_hide_what_they_hold() {
        let source =
            "/* for */ # define A \\\r\n for /*\n for */\r\n\"\\\" for\" '\"' // \\\nfor\nfor";
        let found: Vec<_> = text(source).for_keywords(0..source.len()).collect();
        assert_eq!(found, [source.len() - 3]);
    }

    #[test]
    fn includes_are_listed() {
        let text = text("\u{feff}#include \"a b.h\"\n # include <c.h> // x\n// #include \"d.h\"\n");
        assert_eq!(text.includes().collect::<Vec<_>>(), ["a b.h", "c.h"]);
    }

    #[test]
    fn only_a_definition_counts_as_main() {
        assert!(text("int\nmain (int c, char **v)\n{}").defines_main());
        assert!(text("main(c, v) int c; char **v; {}").defines_main());
        assert!(!text("int main(void); /* int main() {} */ int f() { main(); }").defines_main());
    }

    #[test]
    fn lines_leave_out_the_mark_and_the_ending() {
        let text = text("\u{feff}ab\r\n\ncd");
        assert_eq!([text.lines(1, 1), text.lines(2, 2), text.lines(2, 9)], [3..5, 7..7, 7..10]);
        assert_eq!((text.line_count(), text.newline(0), text.newline(9)), (3, "\r\n", "\n"));
    }
}
