//! A translation unit after preprocessing: its tokens, and side tables that say where they came from.

use std::ops::Range;
use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{FileId, SourceFile, Span};
use rustc_hash::FxHashMap;

use crate::inputs::Inputs;

pub type Text = Arc<str>;

/// Indices into [`Stream::tokens`]. A position is the index of the token that follows it.
pub type Tokens = Range<usize>;

/// What `headers/assert.h` puts before the text of a test.
pub const QUOTED_TEST: &str = "\"__test\"";

pub fn contains(outer: &Tokens, inner: &Tokens) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Name,
    Number,
    Character,
    String,
    Punctuator,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub text: Text,
    pub kind: TokenKind,
    pub span: Span,
}

/// A use of a macro that is not inside another one.
#[derive(Clone, Debug)]
pub struct Invocation {
    pub span: Span,
    pub tokens: Tokens,
    /// Its tokens before expansion.
    pub written: Vec<Text>,
    /// How many [`Stream::events`] came before it.
    pub time: usize,
}

#[derive(Clone, Debug)]
pub enum MarkKind {
    Object(Text),
    /// `uses` is the number of marks after this one that lie inside it.
    Function {
        name: Text,
        parameters: Vec<Text>,
        uses: usize,
    },
    /// `back` is how many marks earlier its `Function` stands.
    Argument {
        index: usize,
        back: usize,
    },
}

/// Tokens that are exactly what a macro or an argument expanded to. Outer marks come first.
#[derive(Clone, Debug)]
pub struct Mark {
    pub kind: MarkKind,
    pub tokens: Tokens,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Macro {
    pub parameters: Option<Vec<Text>>,
    pub body: Vec<Text>,
    /// What follows `#define`.
    pub spelling: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provider {
    /// The compiler, or a standard header.
    Library,
    CommandLine,
    Project,
}

/// A `#define` or an `#undef`.
#[derive(Clone, Debug)]
pub struct MacroEvent {
    pub definition: Option<Macro>,
    /// It lies in a branch that was not taken.
    pub skipped: bool,
    pub provider: Provider,
    pub position: usize,
    /// The line of the main file that was being read, by its offset.
    pub main_offset: Option<u32>,
    /// The conditionals around it.
    pub conditionals: Vec<usize>,
}

/// A name in the condition of an `#if`.
#[derive(Clone, Debug)]
pub struct Test {
    pub name: Text,
    /// More matters than whether it is defined.
    pub by_value: bool,
    pub time: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    #[default]
    Choice,
    IncludeGuard,
    /// `#ifndef X`, `#define X ...`, `#endif`.
    Default,
}

/// Everything from an `#if` to its `#endif`.
#[derive(Clone, Debug, Default)]
pub struct Conditional {
    pub role: Role,
    pub tests: Vec<Test>,
    pub outcomes: Vec<Outcome>,
    pub tokens: Tokens,
    pub directives: Vec<Span>,
    /// The code in the branches that were not taken.
    pub skipped: Vec<Text>,
    pub doubt: Option<Doubt>,
}

/// A condition that was evaluated.
#[derive(Clone, Debug, Hash)]
pub struct Outcome {
    pub condition: String,
    pub holds: bool,
    pub time: usize,
}

/// Why the branch that a compiler takes is not known.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// Words that follow "which".
    pub reason: String,
    pub help: &'static str,
}

#[derive(Clone, Debug)]
pub struct Pragma {
    pub words: Vec<Text>,
    pub span: Span,
    pub position: usize,
    /// It lies in a branch that other flags would take.
    pub skipped: bool,
    /// For a directive or an assertion, what follows its first word, expanded. These tokens lie after the code.
    pub tokens: Tokens,
}

/// An `#include` in the main file.
#[derive(Clone, Debug)]
pub struct Include {
    pub span: Span,
    pub tokens: Tokens,
    pub conditional: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Stream {
    pub files: Vec<SourceFile>,
    pub providers: Vec<Provider>,
    pub tokens: Vec<Token>,
    /// Where the code ends, and the tokens of pragmas begin.
    pub code_end: usize,
    /// For each bracket the index of its partner, and for other tokens their own.
    pub partners: Vec<usize>,
    pub invocations: Vec<Invocation>,
    pub marks: Vec<Mark>,
    pub marks_by_tokens: FxHashMap<Tokens, Vec<usize>>,
    pub events: Vec<MacroEvent>,
    /// The indices of the events for each name.
    pub history: FxHashMap<Text, Vec<usize>>,
    /// The bodies of the macros that were looked up in the machine's own headers.
    pub learnt: FxHashMap<Text, String>,
    pub conditionals: Vec<Conditional>,
    pub pragmas: Vec<Pragma>,
    pub includes: Vec<Include>,
    /// The comments in the branches that were taken, sorted.
    pub comments: Vec<Span>,
    /// The headers that were not found, with their quotes or angle brackets.
    pub unread: Vec<String>,
    /// The headers that are not the project's, each with how many events came before it.
    pub system_headers: Vec<(Text, usize)>,
    /// The directives of the main file, skipped or not.
    pub directives: Vec<Span>,
    pub inputs: Inputs,
}

impl Stream {
    /// Empty past the end.
    pub fn text(&self, at: usize) -> &str {
        self.tokens.get(at).map_or("", |token| &token.text)
    }

    pub fn before(&self, at: usize) -> &str {
        self.text(at.wrapping_sub(1))
    }

    pub fn is(&self, at: usize, kind: TokenKind) -> bool {
        self.tokens.get(at).is_some_and(|token| token.kind == kind)
    }

    pub fn spell(&self, tokens: Tokens) -> String {
        tokens.map(|at| self.text(at)).join(" ")
    }

    /// Whether the two literals begin here that the library's `assert` passes on: a mark, and its test as `#` quotes it.
    pub fn quotes_test(&self, at: usize) -> bool {
        self.text(at) == QUOTED_TEST && self.text(at.wrapping_sub(2)) == "assert"
    }

    /// Whether this is one of those. They have the source's spacing, and no part in what the code does.
    pub fn is_quote(&self, at: usize) -> bool {
        self.quotes_test(at) || self.quotes_test(at.wrapping_sub(1))
    }

    pub fn spell_without_quotes(&self, tokens: Tokens) -> String {
        tokens.filter(|&at| !self.is_quote(at)).map(|at| self.text(at)).join(" ")
    }

    pub fn bytes(&self, file: FileId) -> &[u8] {
        &self.files[file.0 as usize].bytes
    }

    pub fn is_library(&self, at: usize) -> bool {
        self.providers[self.tokens[at].span.file.0 as usize] == Provider::Library
    }

    pub fn is_built_in(&self, conditional: &Conditional) -> bool {
        self.providers[conditional.directives[0].file.0 as usize] == Provider::Library
    }

    /// The position after this token, or after the brackets that it opens.
    pub fn skip(&self, at: usize) -> usize {
        self.partners.get(at).map_or(at, |&partner| partner.max(at)) + 1
    }

    /// What the bracket at `open` encloses.
    pub fn inside(&self, open: usize) -> Tokens {
        open + 1..(self.skip(open) - 1).max(open + 1)
    }

    /// The tokens that lie in no brackets, and the brackets that open among them.
    pub fn outer(&self, tokens: Tokens) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(tokens.start), |&at| Some(self.skip(at)))
            .take_while(move |&at| at < tokens.end)
    }

    pub fn find(&self, tokens: Tokens, text: &str) -> Option<usize> {
        self.outer(tokens).find(|&at| self.text(at) == text)
    }

    /// The first colon that ends no `?`.
    pub fn find_colon(&self, tokens: Tokens) -> Option<usize> {
        let mut open = 0;
        self.outer(tokens).find(|&at| {
            open += i32::from(self.text(at) == "?") - i32::from(self.text(at) == ":");
            open < 0
        })
    }

    pub fn split(&self, tokens: Tokens, separator: &str) -> Vec<Tokens> {
        let cuts = self.outer(tokens.clone()).filter(|&at| self.text(at) == separator);
        let mut start = tokens.start;
        cuts.chain([tokens.end]).map(|end| std::mem::replace(&mut start, end + 1)..end).collect()
    }

    /// The invocation that produced the token at `at`.
    pub fn invocation(&self, at: usize) -> Option<&Invocation> {
        let index = self.invocations.partition_point(|found| found.tokens.end <= at);
        self.invocations.get(index).filter(|found| found.tokens.contains(&at))
    }

    /// The indices of the invocations that overlap `tokens` or border on them.
    pub fn invocations_near(&self, tokens: &Tokens) -> Range<usize> {
        let all = &self.invocations;
        all.partition_point(|found| found.tokens.end < tokens.start)
            ..all.partition_point(|found| found.tokens.start <= tokens.end)
    }

    /// Takes the last tokens back, and keeps the side tables in order.
    pub fn truncate(&mut self, end: usize) {
        self.tokens.truncate(end);
        for found in self.invocations.iter_mut().rev().take_while(|found| found.tokens.end > end) {
            found.tokens = found.tokens.start.min(end)..end;
        }
        while let Some(mark) = self.marks.pop_if(|mark| mark.tokens.start > end) {
            self.marks_by_tokens.remove(&mark.tokens);
        }
    }

    /// The token at `at`, or the whole invocation that it comes from.
    pub fn written(&self, at: usize) -> Span {
        self.invocation(at).map_or(self.tokens[at].span, |found| found.span)
    }

    pub fn span(&self, tokens: Tokens) -> Span {
        let Some(last) = tokens.clone().next_back() else {
            let previous = self.tokens.get(tokens.start.saturating_sub(1));
            return previous.map_or(Span::default(), |t| Span { start: t.span.end, ..t.span });
        };
        let cover = |a: Span, b: Span| match a.file == b.file {
            true => Span { start: a.start.min(b.start), end: a.end.max(b.end), ..a },
            false => a,
        };
        match self.invocation(tokens.start) {
            Some(found) if found.tokens.contains(&last) && found.tokens != tokens => {
                let spans = self.tokens[tokens].iter().map(|token| token.span);
                spans.reduce(cover).unwrap_or(found.span)
            }
            _ => cover(self.written(tokens.start), self.written(last)),
        }
    }

    /// Where the token at `at`, or the `#include` that brought it, begins in the main file.
    pub fn main_offset(&self, at: usize) -> u32 {
        match self.tokens[at].span {
            Span { file: FileId::MAIN, start, .. } => start,
            _ => self.includes.iter().find(|i| i.tokens.contains(&at)).map_or(0, |i| i.span.start),
        }
    }

    pub fn marks_on(&self, tokens: &Tokens) -> &[usize] {
        self.marks_by_tokens.get(tokens).map_or(&[], Vec::as_slice)
    }

    /// The marks of the invocation that has these tokens.
    pub fn marks_in(&self, invocation: &Tokens) -> &[Mark] {
        let index = |at| self.marks.partition_point(|mark| mark.tokens.start < at);
        &self.marks[index(invocation.start)..index(invocation.end)]
    }

    pub fn pragmas_in(&self, positions: Tokens) -> &[Pragma] {
        let index = |at| self.pragmas.partition_point(|pragma| pragma.position < at);
        &self.pragmas[index(positions.start)..index(positions.end)]
    }

    pub fn pragmas_at(&self, position: usize) -> &[Pragma] {
        self.pragmas_in(position..position + 1)
    }

    /// How many events came before the token at `at`.
    pub fn time_at(&self, at: usize) -> usize {
        self.events.partition_point(|event| event.position <= at)
    }

    /// The events for `name` among the first `time`, skipped or not.
    pub fn events_for(&self, name: &str, time: usize) -> impl Iterator<Item = &MacroEvent> {
        let indices = self.history.get(name).into_iter().flatten();
        indices.take_while(move |&&index| index < time).map(|&index| &self.events[index])
    }

    /// The `#define` of `name` that is in force after `time` events.
    pub fn macro_at(&self, name: &str, time: usize) -> Option<(&MacroEvent, &Macro)> {
        let event = self.events_for(name, time).filter(|event| !event.skipped).last()?;
        Some((event, event.definition.as_ref()?))
    }

    /// Words that follow "is not declared" or "is not defined".
    pub fn nowhere(&self) -> String {
        let missing = match self.unread.as_slice() {
            [] => return "in any file that was read".into(),
            [header] => format!("{header} was"),
            headers => format!("{} were", headers.iter().take(3).join(", ")),
        };
        let cure = "run `kernlift learn-build`, or add -I to compile_flags.txt";
        format!("in any file that was read ({missing} not found: {cure})")
    }

    /// Pairs the brackets. Where braces do not balance, one that starts a line closes them all.
    pub fn pair_brackets(&mut self) {
        let count = |text| self.tokens.iter().filter(|token| &*token.text == text).count();
        let balanced = count("{") == count("}");
        let mut partners: Vec<usize> = (0..self.tokens.len()).collect();
        let mut open: Vec<usize> = Vec::new();
        for (at, token) in self.tokens.iter().enumerate() {
            if at == self.code_end {
                open.clear();
            }
            let is_brace = |&opener: &usize| self.text(opener) == "{";
            let found = match &*token.text {
                "(" | "[" | "{" => {
                    open.push(at);
                    continue;
                }
                "}" => {
                    let before = &self.bytes(token.span.file)[..token.span.start as usize];
                    match (balanced, before.ends_with(b"\n")) {
                        (false, true) => open.iter().position(is_brace),
                        _ => open.iter().rposition(is_brace),
                    }
                }
                closer @ (")" | "]") => {
                    let opener = if closer == ")" { "(" } else { "[" };
                    open.len().checked_sub(1).filter(|&top| self.text(open[top]) == opener)
                }
                _ => continue,
            };
            if let Some(depth) = found {
                partners.swap(open[depth], at);
                open.truncate(depth);
            }
        }
        self.partners = partners;
    }
}

/// The comments in `gap`, which holds nothing else but white space.
pub fn comments_in(bytes: &[u8], gap: Span) -> impl Iterator<Item = Span> {
    let (mut at, end) = (gap.start as usize, gap.end as usize);
    std::iter::from_fn(move || {
        let start = at + bytes[at..end].iter().position(|&byte| byte == b'/')?;
        at = if bytes[start..].starts_with(b"/*") {
            (start + 4..end).find(|&to| bytes[..to].ends_with(b"*/")).unwrap_or(end)
        } else {
            let ends_line = |&to: &usize| {
                matches!(bytes[to], b'\r' | b'\n') && !bytes[..to].trim_ascii_end().ends_with(b"\\")
            };
            (start..end).find(ends_line).unwrap_or(end)
        };
        Some(Span { start: start as u32, end: at as u32, ..gap })
    })
}
