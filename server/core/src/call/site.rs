//! Where in a function the call of a wrapper goes.

use std::ops::Range;

use itertools::Itertools;
use kernlift_call::JAVA_METHOD;

use super::Wrapping;
use crate::insert::{self, indentation_unit};
use crate::text::Kind;
use crate::{Insertion, Source};

/// A place in a function's body.
pub struct Site<'s> {
    source: &'s Source<'s>,
    function: usize,
    offset: usize,
}

impl<'s> Site<'s> {
    pub fn at(source: &'s Source<'s>, offset: usize) -> Option<Site<'s>> {
        let (text, functions) = (&source.text, source.unit.functions());
        let function = functions.iter().position(|site| site.span.range().contains(&offset))?;
        let mut before = text.code(functions[function].span.start as usize..offset);
        let around = text.pieces(offset..offset).first();
        let is_code = around.is_none_or(|piece| piece.kind == Kind::Code);
        (is_code && before.any(|piece| text.spelling(piece) == b"{")).then_some(Site {
            source,
            function,
            offset,
        })
    }

    pub fn offset(&self) -> usize {
        self.offset
    }

    pub fn has_included(&self, header: &str) -> bool {
        self.source.text.includes().any(|included| included.rsplit('/').next() == Some(header))
    }

    fn span(&self) -> Range<usize> {
        self.source.unit.functions()[self.function].span.range()
    }

    /// Whether a statement here would be one more of a block, and change no other's meaning.
    pub fn is_between_statements(&self) -> bool {
        let text = &self.source.text;
        let words = |range| text.code(range).map(|piece| text.spelling(piece)).collect_vec();
        let (before, after) =
            (words(self.span().start..self.offset), words(self.offset..self.span().end));
        // For each open bracket, whether it is a block's and whether that is the body of a `do`.
        let (mut open, mut begins, mut awaits_while) = (Vec::new(), false, false);
        let mut last: &[u8] = b")";
        for word in before {
            let in_block = open.last().is_none_or(|(is_block, _)| *is_block);
            (begins, awaits_while) = match word {
                b"{" | b"(" | b"[" => {
                    let follows = begins
                        || matches!(last, b")" | b"else" | b"do" | b":" | b";")
                        || self.opens_java_block(last);
                    let is_block = word == b"{" && in_block && follows;
                    open.push((is_block, last == b"do"));
                    (is_block, false)
                }
                b"}" | b")" | b"]" => open.pop().unwrap_or_default(),
                _ => (word == b";" && in_block, false),
            };
            last = word;
        }
        let continues = matches!(after.first(), Some(&(b"else" | b";" | b"," | b")")));
        begins && !awaits_while && !continues && !text.is_continuation(self.offset)
    }

    fn opens_java_block(&self, word: &[u8]) -> bool {
        self.source.uses_jni() && word != b"]" && word != b"=" && word != b","
    }

    /// Whether the file has declared this name, in any header but a wrapper's.
    pub fn declares(&self, name: &str) -> bool {
        self.source.unit.preprocessed().is_some_and(|code| kernlift_call::declares(&code, name))
    }

    /// Those of `names` that the file has nowhere.
    pub fn unknown<'n>(&self, names: &'n [String]) -> Vec<&'n String> {
        names.iter().filter(|name| !self.source.unit.mentions(name)).collect()
    }

    fn include(&self, lines: &[String]) -> Vec<Insertion> {
        let text = &self.source.text;
        let is_lacking = |line: &&String| !self.has_included(&line[1..line.len() - 1]);
        let Some(offset) = self.source.unit.include_offset(self.function) else {
            return Vec::new();
        };
        let Insertion { offset, text: blank } = insert::include(text, offset, "");
        let newline = text.newline(offset);
        let lines =
            lines.iter().filter(is_lacking).map(|line| format!("#include {line}")).join(newline);
        let insertion = Insertion { offset, text: blank.replace("#include \"\"", &lines) };
        Vec::from_iter((!lines.is_empty()).then_some(insertion))
    }

    /// The `#include` lines that [`Site::statement`] needs and the file lacks.
    pub fn includes(&self, wrapping: &Wrapping) -> Vec<Insertion> {
        self.include(&["<stdio.h>".into(), "<stdlib.h>".into(), format!("\"{}.h\"", wrapping.name)])
    }

    /// The lines of a call that checks its status, without the indentation that they share.
    pub fn statement(&self, wrapping: &Wrapping, arguments: &str) -> Vec<String> {
        let (name, unit) = (&wrapping.name, self.unit());
        if self.source.uses_jni() {
            return vec![format!("{name}.{JAVA_METHOD}({arguments});")];
        }
        vec![
            format!("if ({name}({arguments}) != 0) {{"),
            format!("{unit}fprintf(stderr, \"{name}: %s\\n\", {name}_error());"),
            format!("{unit}exit(EXIT_FAILURE);"),
            "}".to_owned(),
        ]
    }

    fn unit(&self) -> &str {
        indentation_unit(&self.source.text, self.span()).unwrap_or("    ")
    }

    /// Inserts the statement and its includes, for a site at the start of a line.
    pub fn insertions(&self, wrapping: &Wrapping, arguments: &str) -> Vec<Insertion> {
        let text = &self.source.text;
        let next = text.code(self.offset..self.span().end).next();
        let mut indentation =
            text.indentation(next.map_or(self.offset, |piece| piece.start)).to_owned();
        if matches!(next.map(|piece| text.spelling(piece)), Some(b"}" | b"case" | b"default")) {
            indentation += self.unit();
        }
        let newline = text.newline(self.offset);
        let lines = self.statement(wrapping, arguments).into_iter();
        let lines = lines.map(|line| format!("{indentation}{line}{newline}"));
        let call = Insertion { offset: self.offset, text: lines.collect() };
        insert::merged(self.includes(wrapping).into_iter().chain([call]))
    }

    /// The calls on this line: the name of each function, and its site.
    pub fn calls(&self) -> Vec<(String, Site<'s>)> {
        let text = &self.source.text;
        let pieces = text.code(text.lines_around(self.offset..self.offset)).tuple_windows();
        let names = pieces.filter(|(_, next)| text.spelling(next) == b"(").map(|(name, _)| {
            let spelling = String::from_utf8_lossy(text.spelling(name)).into_owned();
            (spelling, Site { offset: name.start, ..*self })
        });
        names.collect()
    }

    /// For a site from [`Site::calls`]: makes the call one of the wrapper, with placeholders for the
    /// arguments that it lacks. `None` if it has too many, or if the wrapper has another name.
    pub fn completion(&self, wrapping: &Wrapping) -> Option<Vec<Insertion>> {
        let text = &self.source.text;
        let mut pieces = text.code(self.offset..self.span().end);
        let (name, open) = pieces.next_tuple()?;
        let suffix = wrapping.name.strip_prefix(str::from_utf8(text.spelling(name)).ok()?)?;
        let (mut depth, mut commas, mut end) = (0, 0, open.end);
        for piece in pieces {
            match text.spelling(piece) {
                b")" if depth == 0 => break,
                b"(" | b"[" | b"{" => depth += 1,
                b")" | b"]" | b"}" => depth -= 1,
                b"," if depth == 0 => commas += 1,
                b";" => return None,
                _ => {}
            }
            end = piece.end;
        }
        let given = commas + usize::from(end != open.end);
        let lacking = wrapping.parameters.get(given..)?.iter().enumerate();
        let lacking = lacking
            .map(|(at, name)| if given + at == 0 { name.clone() } else { format!(", {name}") });
        let additions = [(name.end, suffix.to_owned()), (end, lacking.collect())].into_iter();
        let additions = additions
            .filter(|(_, text)| !text.is_empty())
            .map(|(offset, text)| Insertion { offset, text });
        Some(insert::merged(
            self.include(&[format!("\"{}.h\"", wrapping.name)]).into_iter().chain(additions),
        ))
    }
}
