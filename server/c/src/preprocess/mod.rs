//! The preprocessor's directives. Besides tokens, it records all that other flags could change.

mod condition;
mod conditionals;
mod engine;
mod growth;
mod headers;
mod machine;
mod preamble;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_ir::{FileId, IntType, SourceFile, Span};

use crate::stream::{
    Include, Invocation, Macro, MacroEvent, Pragma, Provider, Role, Stream, Text, Token, TokenKind,
    comments_in,
};
use crate::{Flags, Sources, directive, literal};
use conditionals::Open;
use engine::{Engine, Raw, nesting, span_of, spell};
use headers::Header;
use kernlift_ir::limits::{INCLUDE_DEPTH, UNIT_TOKENS};
use machine::Learnt;
pub use machine::places;
pub use preamble::{Preamble, resume};

const MOST_INCLUDES: usize = 20_000;

/// Code is expanded in pieces of about so many tokens, as that takes several times their memory.
const PIECE: usize = 4096;

/// The tokens of a file. As a shared slice they would have to be copied, and they take much memory.
type Lexed = Arc<Vec<Raw>>;

pub fn preprocess(path: &Path, flags: &Flags, sources: &dyn Sources) -> Result<Stream, String> {
    corrected(read_unit(path, flags, sources, Learnt::new())?, flags, sources)
}

fn read_unit(
    path: &Path,
    flags: &Flags,
    sources: &dyn Sources,
    learnt: Learnt,
) -> Result<Stream, String> {
    let bytes = read_main(path, sources)?;
    let (reader, main, start) = Reader::start(path, bytes, flags, sources, learnt)?;
    Ok(reader.finish(&main, start)?.0)
}

/// The unit once more, if the machine's headers define a name that it tests.
fn corrected(stream: Stream, flags: &Flags, sources: &dyn Sources) -> Result<Stream, String> {
    let learnt = machine::learn(&stream, sources);
    match learnt.is_empty() {
        true => Ok(stream),
        false => read_unit(&stream.files[0].path, flags, sources, learnt),
    }
}

fn read_main(path: &Path, sources: &dyn Sources) -> Result<Arc<[u8]>, String> {
    sources.read(path).ok_or_else(|| format!("cannot read {}", path.display()))
}

/// Expands `text` under `definitions` alone.
fn replay<'a>(definitions: impl Iterator<Item = &'a str>, text: &str) -> Vec<Token> {
    let mut engine = Engine::new(false);
    for definition in definitions {
        let line = engine.lex(definition.as_bytes(), FileId::MAIN);
        engine.define(&line);
    }
    let raw = engine.lex(text.as_bytes(), FileId::MAIN);
    engine.expand_condition(&raw)
}

/// What a condition becomes under these macros.
pub fn expansion_under(macros: &[&Macro], text: &str) -> Vec<Token> {
    replay(macros.iter().map(|found| found.spelling.as_str()), text)
}

/// The value that `#if` gives `text` under these macros, if they leave no name in it.
pub fn value_under(macros: &[&Macro], text: &str, plain_char: IntType) -> Option<i128> {
    let tokens = expansion_under(macros, text);
    let is_numeric = tokens.iter().all(|token| token.kind != TokenKind::Name);
    condition::evaluate(&tokens, plain_char, &mut |_| false).filter(|_| is_numeric)
}

/// What `#` makes of the expansion of `text` under these macros.
pub fn spelling_under(macros: &[&Macro], text: &str) -> Option<String> {
    let quoting = ["__quote(...) #__VA_ARGS__", "__spell(...) __quote(__VA_ARGS__)"];
    let definitions = macros.iter().map(|found| found.spelling.as_str()).chain(quoting);
    let tokens = replay(definitions, &format!("__spell({text})"));
    String::from_utf8(literal::bytes(&tokens.first()?.text)?).ok()
}

struct Reader<'a> {
    sources: &'a dyn Sources,
    flags: &'a Flags,
    engine: Engine,
    stream: Stream,
    notes: Notes,
    open: Vec<Open>,
    depth: usize,
}

/// What the rest of a unit needs to know of the lines so far, besides their macros and tokens.
#[derive(Clone, Default)]
struct Notes {
    files: HashMap<PathBuf, Lexed>,
    /// The files that have said `#pragma once`.
    once: HashSet<FileId>,
    /// What `#pragma push_macro` has saved.
    pushed: Vec<(Text, Option<Macro>)>,
    pragma_tokens: Vec<Token>,
    includes: usize,
    main_offset: Option<u32>,
    learnt: Learnt,
    /// Whether a macro leaves a parenthesis open, so that the text does not show where arguments end.
    has_open_macro: bool,
}

/// How many parentheses are open after `raw`, if `open` were before it.
fn depth_after(open: usize, raw: &[Raw]) -> usize {
    raw.iter().fold(open, |depth, token| depth.saturating_add_signed(nesting(token)))
}

fn texts(raw: &[Raw]) -> Vec<Text> {
    raw.iter().map(|raw| raw.token.text.clone()).collect()
}

fn lines(raw: &[Raw]) -> impl Iterator<Item = &[Raw]> {
    raw.chunk_by(|_, next| !next.starts_line())
}

impl<'a> Reader<'a> {
    /// Reads the preamble. Also gives the main file's tokens, and how many of them that was.
    fn start(
        path: &Path,
        bytes: Arc<[u8]>,
        flags: &'a Flags,
        sources: &'a dyn Sources,
        learnt: Learnt,
    ) -> Result<(Reader<'a>, Lexed, usize), String> {
        let mut reader = Reader {
            sources,
            flags,
            engine: Engine::new(flags.version() > 201_710),
            stream: Stream::default(),
            notes: Notes { learnt, ..Notes::default() },
            open: Vec::new(),
            depth: 0,
        };
        let main = reader.load(path.into(), bytes, Provider::Project)?;
        reader.read_text(
            "<compiler>",
            &(flags.predefined() + headers::COMPILER),
            Provider::Library,
        )?;
        reader.read_text(
            "<command line>",
            &flags.directives.join(" /**/\n"),
            Provider::CommandLine,
        )?;
        for forced in &flags.forced {
            let written = format!("\"{}\"", forced.display());
            reader.include(&written, &flags.directory.join("-"), false)?;
        }
        let length = preamble::length(&main);
        reader.read_lines(&main[..length], 0)?;
        Ok((reader, main, length))
    }

    fn load(&mut self, path: PathBuf, bytes: Arc<[u8]>, by: Provider) -> Result<Lexed, String> {
        if let Some(known) = self.notes.files.get(&path) {
            return Ok(known.clone());
        }
        SourceFile { path: path.clone(), bytes: bytes.clone() }.check()?;
        let raw: Lexed = self.engine.lex(&bytes, FileId(self.stream.files.len() as u32)).into();
        self.notes.files.insert(path.clone(), raw.clone());
        self.stream.files.push(SourceFile { path, bytes });
        self.stream.providers.push(by);
        Ok(raw)
    }

    fn read_text(&mut self, name: &str, text: &str, provider: Provider) -> Result<(), String> {
        let raw = self.load(name.into(), text.as_bytes().into(), provider)?;
        self.read(&raw)
    }

    fn read(&mut self, raw: &[Raw]) -> Result<(), String> {
        match raw.first() {
            Some(first) if self.notes.once.contains(&first.token.span.file) => Ok(()),
            _ => self.read_lines(raw, 0),
        }
    }

    /// `previous_end` is where the token before `raw` ends.
    fn read_lines(&mut self, raw: &[Raw], mut previous_end: u32) -> Result<(), String> {
        let is_whole = previous_end == 0;
        self.engine.spend(raw.len());
        let outer = self.open.len();
        let (mut pending, mut depth) = (Vec::new(), 0);
        let lines: Vec<&[Raw]> = lines(raw).collect();
        for (index, &line) in lines.iter().enumerate() {
            self.check_limits()?;
            let is_directive = line[0].text() == "#";
            if self.is_active() {
                self.note_comments(if is_directive { &line[..1] } else { line }, previous_end);
            }
            let span = span_of(line);
            previous_end = span.end;
            if span.file == FileId::MAIN {
                self.notes.main_offset = Some(span.start);
                self.stream.directives.extend(is_directive.then_some(span));
            }
            if !is_directive {
                if !self.is_active() {
                    self.skip(line);
                    continue;
                }
                pending.extend_from_slice(line);
                depth = depth_after(depth, line);
                let is_complete = depth == 0 && line[line.len() - 1].text() == ";";
                if pending.len() > PIECE && is_complete && !self.notes.has_open_macro {
                    self.emit(&std::mem::take(&mut pending));
                }
                continue;
            }
            let waiting =
                pending.split_off(self.engine.unfinished(&pending).unwrap_or(pending.len()));
            self.emit(&std::mem::replace(&mut pending, waiting));
            let line = &line[1..];
            match line.first().map_or("", Raw::text) {
                "if" | "ifdef" | "ifndef" => {
                    self.open_conditional(
                        line,
                        conditionals::role(&lines[index..], is_whole && index == 0),
                        span,
                    );
                }
                "elif" | "elifdef" | "elifndef" | "else" if self.open.len() > outer => {
                    self.branch(line, span);
                }
                "endif" if self.open.len() > outer => self.close_conditional(span),
                "define" | "undef" if line.len() > 1 => {
                    self.define(&line[1..], line[0].text() == "define")
                }
                "pragma" if line.len() > 1 => self.pragma(&line[1..], span),
                "include" | "include_next" if line.len() > 1 => self.include_line(line, span)?,
                // Its bytes are unknown, so the code around it must not parse.
                "embed" if self.is_active() => {
                    self.stream.tokens.push(Token { text: "#".into(), ..line[0].token.clone() });
                }
                _ => {}
            }
        }
        self.emit(&pending);
        while self.open.len() > outer {
            self.close_conditional(raw[raw.len() - 1].token.span);
        }
        self.check_limits()
    }

    fn check_limits(&self) -> Result<(), String> {
        match &self.engine.excess {
            Some(excess) => Err(excess.clone()),
            None if self.stream.tokens.len() > UNIT_TOKENS => Err(engine::too_long()),
            None => Ok(()),
        }
    }

    fn note_comments(&mut self, line: &[Raw], mut previous_end: u32) {
        for raw in line {
            let span = raw.token.span;
            let gap = Span { start: previous_end, end: span.start, ..span };
            if gap.end > gap.start + 1 {
                let Stream { files, comments, .. } = &mut self.stream;
                comments.extend(comments_in(&files[span.file.0 as usize].bytes, gap));
            }
            previous_end = span.end;
        }
    }

    fn skip(&mut self, line: &[Raw]) {
        if let Some(conditional) = self.deciding().filter(|found| found.role != Role::IncludeGuard)
        {
            conditional.skipped.extend(texts(line));
        }
    }

    fn emit(&mut self, raw: &[Raw]) {
        if raw.is_empty() {
            return;
        }
        let expansion = self.engine.expand(raw);
        let mut marks = expansion.marks.into_iter().peekable();
        for piece in expansion.pieces {
            let start = self.stream.tokens.len();
            for token in &expansion.tokens[piece.tokens.clone()] {
                self.stream.tokens.push(token.clone());
                self.take_pragma_operator();
            }
            let Some(written) = piece.written.map(|written| &raw[written]) else { continue };
            let end = self.stream.tokens.len();
            let tokens = start.min(end)..end;
            while let Some(mut mark) = marks.next_if(|mark| mark.tokens.end <= piece.tokens.end) {
                if tokens.len() == piece.tokens.len() {
                    let place = |at: usize| at - piece.tokens.start + start;
                    mark.tokens = place(mark.tokens.start)..place(mark.tokens.end);
                    let index = self.stream.marks.len();
                    self.stream.marks_by_tokens.entry(mark.tokens.clone()).or_default().push(index);
                    self.stream.marks.push(mark);
                }
            }
            let (span, time) = (span_of(written), self.stream.events.len());
            self.stream.invocations.push(Invocation {
                span,
                tokens,
                written: texts(written),
                time,
            });
        }
    }

    /// Turns a `_Pragma("...")` at the end of the tokens into a pragma.
    fn take_pragma_operator(&mut self) {
        let [.., name, _, string, last] = &self.stream.tokens[..] else { return };
        if &*name.text != "_Pragma" || string.kind != TokenKind::String {
            return;
        }
        let span = Span { end: last.span.end, ..name.span };
        let text = literal::bytes(&string.text).unwrap_or_default();
        self.stream.truncate(self.stream.tokens.len() - 4);
        let mut line = self.engine.lex(&text, span.file);
        line.iter_mut().for_each(|raw| raw.token.span = span);
        if !line.is_empty() {
            self.pragma(&line, span);
        }
    }

    fn define(&mut self, line: &[Raw], defines: bool) {
        let name = &line[0].token.text;
        let skipped = !self.is_active();
        let definition = if skipped {
            let body = texts(&line[1..]);
            defines.then(|| Macro { parameters: None, body, spelling: String::new() })
        } else {
            self.notes.has_open_macro |= depth_after(0, line) > 0;
            self.engine.undefine(name);
            if defines { self.engine.define(line) } else { None }
        };
        self.stream.history.entry(name.clone()).or_default().push(self.stream.events.len());
        self.stream.events.push(MacroEvent {
            definition,
            skipped,
            provider: self.stream.providers[line[0].token.span.file.0 as usize],
            position: self.stream.tokens.len(),
            main_offset: self.notes.main_offset,
            conditionals: self.open.iter().filter_map(|open| open.index).collect(),
        });
    }

    fn pragma(&mut self, line: &[Raw], span: Span) {
        let skipped = !self.is_active();
        let start = self.notes.pragma_tokens.len();
        let quoted: Text = line.get(2).map_or("", |raw| raw.text().trim_matches('"')).into();
        match line[0].text() {
            _ if skipped => {
                let deciding = self.deciding();
                if deciding.is_none_or(|found| found.tests.is_empty() || found.role != Role::Choice)
                {
                    return;
                }
            }
            "once" => drop(self.notes.once.insert(span.file)),
            "push_macro" => {
                let found = self.stream.macro_at(&quoted, self.stream.events.len());
                self.notes.pushed.push((quoted, found.map(|(_, definition)| definition.clone())));
            }
            "pop_macro" => {
                if let Some(index) = self.notes.pushed.iter().rposition(|saved| saved.0 == quoted) {
                    let saved = self.notes.pushed.remove(index).1;
                    let text = saved.as_ref().map_or(&*quoted, |found| &found.spelling);
                    let line = self.engine.lex(text.as_bytes(), span.file);
                    if !line.is_empty() {
                        self.define(&line, saved.is_some());
                    }
                }
            }
            first if directive::dialect(first).is_some() => {
                self.notes.pragma_tokens.extend(self.engine.expand(&line[1..]).tokens)
            }
            _ => {}
        }
        let (position, tokens) = (self.stream.tokens.len(), start..self.notes.pragma_tokens.len());
        self.stream.pragmas.push(Pragma { words: texts(line), span, position, skipped, tokens });
    }

    fn include_line(&mut self, line: &[Raw], span: Span) -> Result<(), String> {
        if !self.is_active() {
            self.skip(line);
            return Ok(());
        }
        let written = match line[1].text() {
            "<" => spell(&line[1..]).split_inclusive('>').take(1).collect(),
            quoted if quoted.starts_with('"') => quoted.to_owned(),
            _ => self.engine.expand(&line[1..]).tokens.iter().map(|token| &*token.text).collect(),
        };
        let start = self.stream.tokens.len();
        let from = self.stream.files[span.file.0 as usize].path.clone();
        if !written.is_empty() {
            self.include(&written, &from, line[0].text() == "include_next")?;
        }
        if span.file == FileId::MAIN {
            let tokens = start..self.stream.tokens.len();
            self.stream.includes.push(Include { span, tokens, conditional: !self.open.is_empty() });
        }
        Ok(())
    }

    fn include(&mut self, written: &str, from: &Path, next: bool) -> Result<(), String> {
        self.notes.includes += 1;
        if self.depth == INCLUDE_DEPTH || self.notes.includes > MOST_INCLUDES {
            return Err(format!(
                "{} includes {written} without end, or more than {INCLUDE_DEPTH} files deep",
                from.display()
            ));
        }
        self.depth += 1;
        let header = self.find_header(written, from, next);
        if !matches!(header, Some(Header::Project(..))) {
            self.read_text("<common>", headers::COMMON, Provider::Library)?;
            self.note_system_header(written)?;
        }
        match header {
            Some(Header::Standard(text)) => self.read_text(written, text, Provider::Library)?,
            Some(Header::Project(path, bytes)) => {
                if !kernlift_ir::is_generated(&bytes) {
                    let raw = self.load(path, bytes, Provider::Project)?;
                    self.read(&raw)?;
                }
            }
            None if written.ends_with("_kernel.h\"") => {}
            None if self.stream.unread.iter().any(|known| known == written) => {}
            None => self.stream.unread.push(written.into()),
        }
        self.depth -= 1;
        Ok(())
    }

    /// Reads the main file from its token `start` on.
    fn finish(mut self, main: &[Raw], start: usize) -> Result<(Stream, Engine), String> {
        self.stream.tokens.reserve(main.len() + main.len() / 4);
        self.read_lines(&main[start..], preamble::end(main, start))?;
        let mut stream = self.stream;
        let end = stream.tokens.len();
        stream.code_end = end;
        stream.tokens.extend(self.notes.pragma_tokens);
        for pragma in &mut stream.pragmas {
            pragma.tokens = pragma.tokens.start + end..pragma.tokens.end + end;
        }
        stream.comments.sort();
        stream.comments.dedup();
        stream.pair_brackets();
        Ok((stream, self.engine))
    }
}
