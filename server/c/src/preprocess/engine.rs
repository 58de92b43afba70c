//! Lexing and macro expansion. This is the only module that knows the `rucc` crates.
//!
//! The expander does not tell which tokens an argument became. So each macro is also expanded once
//! with placeholders for arguments, and that template is laid over the real expansion.

use std::sync::Arc;

use kernlift_ir::limits::{MACRO_DEPTH, MACRO_TOKENS, UNIT_TOKENS};
use kernlift_ir::{FileId, Span};
use rucc_base::{Interner, Symbol};
use rucc_diag::SourceMap;
use rucc_lex::{Options, PpToken, PpTokenKind, Punct, TokenFlags};
use rucc_pp::{Condition, Expander, MacroDef, MacroTable, Tok};
use rustc_hash::FxHashMap;

use super::growth::{Excess, Forecast};
use crate::stream::{Macro, Mark, MarkKind, QUOTED_TEST, Text, Token, TokenKind, Tokens};

/// The expander recurses into arguments, so deeper nests are left as they are written.
const DEEPEST_NEST: usize = 100;

/// How deep in arguments, and up to what length, expansions are still marked.
const DEEPEST_MARK: usize = 8;
const LONGEST_MARK: usize = 2000;

/// The tokens that may be read and expanded in all. A header is read again whenever it is included,
/// and an argument is expanded again for its marks.
const MOST_WORK: usize = 10 * UNIT_TOKENS;

pub fn too_long() -> String {
    format!(
        "with its headers and macros, the file is longer than the limit of {UNIT_TOKENS} tokens"
    )
}

/// A token as it stands in a file.
#[derive(Clone, Debug)]
pub struct Raw {
    pub token: Token,
    lexed: PpToken,
}

impl Raw {
    pub fn text(&self) -> &str {
        &self.token.text
    }

    pub fn starts_line(&self) -> bool {
        self.lexed.flags.has(TokenFlags::START_OF_LINE)
    }
}

pub fn span_of(raw: &[Raw]) -> Span {
    Span { end: raw[raw.len() - 1].token.span.end, ..raw[0].token.span }
}

/// The tokens with the spaces between them reduced to one.
pub fn spell(raw: &[Raw]) -> String {
    let spaced = |raw: &Raw| raw.lexed.flags.has(TokenFlags::LEADING_SPACE);
    let text: String =
        raw.iter().flat_map(|r| [if spaced(r) { " " } else { "" }, r.text()]).collect();
    text.trim_start().into()
}

/// The position after the parenthesis that closes the one at `open`.
pub fn close(raw: &[Raw], open: usize) -> Option<usize> {
    let mut depth = 0;
    let last = raw[open..].iter().position(|token| {
        depth += nesting(token);
        depth == 0
    });
    last.map(|last| open + last + 1)
}

pub fn nesting(raw: &Raw) -> isize {
    isize::from(raw.text() == "(") - isize::from(raw.text() == ")")
}

/// A token that is no macro, or all that one invocation expands to.
pub struct Piece {
    /// For an invocation, which of the input tokens it is.
    pub written: Option<Tokens>,
    pub tokens: Tokens,
}

#[derive(Default)]
pub struct Expansion {
    pub tokens: Vec<Token>,
    pub marks: Vec<Mark>,
    pub pieces: Vec<Piece>,
}

/// A macro's expansion with placeholders, and where object-like macros lie in it.
struct Template {
    tokens: Vec<Tok>,
    objects: Vec<(Text, Tokens)>,
}

#[derive(Default)]
pub struct Engine {
    interner: Interner,
    table: MacroTable,
    expander: Expander,
    sources: SourceMap,
    options: Options,
    texts: FxHashMap<Symbol, Text>,
    punctuators: FxHashMap<Punct, Text>,
    templates: FxHashMap<Symbol, Arc<Template>>,
    /// Every byte that is lexed has a position of its own, which identifies its token.
    lexed: u32,
    checkpoint: Option<Checkpoint>,
    work: usize,
    /// The limit that has been passed. Nothing is expanded from then on.
    pub excess: Option<String>,
}

/// The library's tables cannot be copied, so the way back is to undo what has changed in them.
struct Checkpoint {
    lexed: u32,
    work: usize,
    /// What each macro was that has been defined or undefined since.
    macros: FxHashMap<Symbol, Option<MacroDef>>,
}

impl Engine {
    pub fn new(digit_separators: bool) -> Engine {
        let mut engine = Engine { interner: Interner::new(), ..Engine::default() };
        engine.options.digit_separators = digit_separators;
        engine
    }

    pub fn set_checkpoint(&mut self) {
        let (lexed, work) = (self.lexed, self.work);
        self.checkpoint = Some(Checkpoint { lexed, work, macros: FxHashMap::default() });
    }

    /// Returns to the checkpoint. What has been lexed since must not be used again.
    pub fn roll_back(&mut self) {
        let Some(checkpoint) = &mut self.checkpoint else { return };
        (self.lexed, self.work) = (checkpoint.lexed, checkpoint.work);
        for (name, definition) in checkpoint.macros.drain() {
            self.table.undef(name);
            if let Some(definition) = definition {
                self.table.define(definition, &self.interner);
            }
        }
        self.expander = Expander::default();
        self.templates.clear();
    }

    fn prepare_change(&mut self, name: Symbol) {
        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.macros.entry(name).or_insert_with(|| self.table.lookup(name).cloned());
        }
        self.templates.clear();
    }

    pub fn lex(&mut self, bytes: &[u8], file: FileId) -> Vec<Raw> {
        let text = bytes.strip_prefix(crate::BOM).unwrap_or(bytes);
        let (base, skipped) = (self.lexed, (bytes.len() - text.len()) as u32);
        self.lexed += bytes.len() as u32 + 1;
        let (mut tokens, _) =
            rucc_lex::tokenize(text, base + skipped, self.options, &mut self.interner);
        tokens.retain(|lexed| !lexed.is_eof());
        let raw = tokens.into_iter().map(|lexed| {
            let span = Span { file, start: lexed.span.lo - base, end: lexed.span.hi - base };
            Raw { token: self.token(Tok::new(lexed), span), lexed }
        });
        raw.collect()
    }

    /// Bytes that are not UTF-8 become octal escapes, which mean the same in a literal.
    fn text(&mut self, symbol: Symbol) -> Text {
        let decode = || {
            let mut text = String::new();
            for chunk in self.interner.resolve_bytes(symbol).utf8_chunks() {
                text.push_str(chunk.valid());
                text.extend(chunk.invalid().iter().map(|byte| format!("\\{byte:o}")));
            }
            text.into()
        };
        self.texts.entry(symbol).or_insert_with(decode).clone()
    }

    fn token(&mut self, tok: Tok, span: Span) -> Token {
        let text = match (tok.punct(), tok.value) {
            (Some(punct), _) => {
                self.punctuators.entry(punct).or_insert_with(|| punct.as_str().into()).clone()
            }
            (_, Some(symbol)) => self.text(symbol),
            _ => "".into(),
        };
        let kind = match tok.kind {
            PpTokenKind::Ident => TokenKind::Name,
            PpTokenKind::Number => TokenKind::Number,
            PpTokenKind::CharConst => TokenKind::Character,
            PpTokenKind::StringLit => TokenKind::String,
            _ => TokenKind::Punctuator,
        };
        Token { text, kind, span }
    }

    /// Takes what follows `#define`.
    pub fn define(&mut self, line: &[Raw]) -> Option<Macro> {
        let lexed: Vec<PpToken> = line.iter().map(|raw| raw.lexed).collect();
        let definition = rucc_pp::parse_define(&lexed, &mut self.interner).0?;
        let names = definition.params.iter().chain(&definition.variadic);
        let parameters = definition.function_like.then(|| names.map(|&s| self.text(s)).collect());
        let body = &line[line.len().saturating_sub(definition.body.len())..];
        let body = body.iter().map(|raw| raw.token.text.clone()).collect();
        self.prepare_change(definition.name);
        self.table.define(definition, &self.interner);
        Some(Macro { parameters, body, spelling: spell(line) })
    }

    pub fn undefine(&mut self, name: &str) {
        let name = self.interner.intern(name);
        self.prepare_change(name);
        self.table.undef(name);
    }

    fn definition(&self, raw: &Raw) -> Option<&MacroDef> {
        self.table.lookup(Tok::new(raw.lexed).ident()?)
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.interner.find(name).is_some_and(|symbol| self.table.is_defined(symbol))
    }

    /// Where an invocation begins whose arguments do not end in `raw`.
    pub fn unfinished(&self, raw: &[Raw]) -> Option<usize> {
        (1..raw.len()).find_map(|at| {
            let invoked = self.definition(&raw[at - 1]).is_some_and(|found| found.function_like);
            (invoked && raw[at].text() == "(" && close(raw, at).is_none()).then_some(at - 1)
        })
    }

    /// Counts tokens that are about to be worked on.
    pub fn spend(&mut self, tokens: usize) {
        self.work += tokens;
        if tokens > UNIT_TOKENS || self.work > MOST_WORK {
            self.excess.get_or_insert_with(too_long);
        }
    }

    fn forecast(&mut self, tokens: &[Tok]) {
        match Forecast::of(&self.table, tokens) {
            Ok(work) => self.spend(work),
            Err((name, excess)) => {
                let name = self.token(name, Span::default()).text;
                self.excess = Some(match excess {
                    Excess::Length => {
                        format!("the macro {name} grows beyond the limit of {MACRO_TOKENS} tokens")
                    }
                    Excess::Depth => {
                        format!("the macro {name} leads through more than {MACRO_DEPTH} others")
                    }
                })
            }
        }
    }

    fn run(&mut self, tokens: Vec<Tok>, condition: bool) -> Vec<Tok> {
        if self.excess.is_some() {
            return tokens;
        }
        let mut depths = tokens.iter().scan(0usize, |depth, tok| {
            *depth += usize::from(tok.is(Punct::LParen));
            *depth = depth.saturating_sub(usize::from(tok.is(Punct::RParen)));
            Some((*depth, tok.ident()))
        });
        let invokes = |name| self.table.lookup(name).is_some_and(|found| found.function_like);
        let deep = |(depth, name): (usize, Option<Symbol>)| {
            depth > DEEPEST_NEST && name.is_some_and(invokes)
        };
        if let Some(at) = depths.position(deep) {
            let is_end = |tok: &Tok| tok.is(Punct::Semi);
            let start = tokens[..at].iter().rposition(is_end).map_or(0, |end| end + 1);
            let end = tokens[at..].iter().position(is_end).map_or(tokens.len(), |end| at + end);
            let mut output = self.run(tokens[..start].to_vec(), condition);
            output.extend(&tokens[start..end]);
            output.extend(self.run(tokens[end..].to_vec(), condition));
            return output;
        }
        self.forecast(&tokens);
        if self.excess.is_some() {
            return tokens;
        }
        let Engine { expander, table, interner, sources, .. } = self;
        if condition {
            let condition = Condition { defined: interner.intern("defined"), report: false };
            expander.expand_condition(tokens, table, interner, sources, condition)
        } else {
            expander.expand_toks(tokens, table, interner, sources)
        }
    }

    /// Expands all but the operands of `defined`.
    pub fn expand_condition(&mut self, raw: &[Raw]) -> Vec<Token> {
        let output = self.run(raw.iter().map(|raw| Tok::new(raw.lexed)).collect(), true);
        output.into_iter().map(|tok| self.token(tok, Span::default())).collect()
    }

    pub fn expand(&mut self, raw: &[Raw]) -> Expansion {
        self.expand_at_depth(raw, 0)
    }

    fn expand_at_depth(&mut self, raw: &[Raw], depth: usize) -> Expansion {
        let output = self.run(raw.iter().map(|raw| Tok::new(raw.lexed)).collect(), false);
        let mut result = Expansion::default();
        let mut at = 0;
        while let Some(first) = raw.get(at) {
            let start = result.tokens.len();
            let rest = &output[start..];
            if rest.first().is_some_and(|t| t.expansion.is_dummy() && t.span == first.lexed.span) {
                result.tokens.push(first.token.clone());
                result.pieces.push(Piece { written: None, tokens: start..start + 1 });
                at += 1;
                continue;
            }
            let count = rest.iter().take_while(|tok| tok.expansion == first.lexed.span).count();
            let next = rest.get(count).map_or(u32::MAX, |tok| tok.report_span().lo);
            let mut end = at + 1;
            while raw
                .get(end)
                .is_some_and(|r| r.lexed.span.lo < next && self.definition(r).is_none())
            {
                // A macro may have opened the parenthesis that this one closes.
                let is_closer = raw[end].text() == ")";
                end = if is_closer { end + 1 } else { close(raw, end).unwrap_or(raw.len()) };
            }
            self.invocation(&raw[at..end], &rest[..count], depth, &mut result);
            result.pieces.push(Piece { written: Some(at..end), tokens: start..start + count });
            at = end;
        }
        result
    }

    /// Appends the tokens that `written` expanded to, with their spans and marks.
    fn invocation(&mut self, written: &[Raw], output: &[Tok], depth: usize, to: &mut Expansion) {
        let start = to.tokens.len();
        let span = span_of(written);
        for &tok in output {
            let found = written.binary_search_by_key(&tok.span.lo, |raw| raw.lexed.span.lo).ok();
            let found = found.filter(|&index| written[index].lexed.span == tok.span);
            to.tokens.push(self.token(tok, found.map_or(span, |index| written[index].token.span)));
        }
        if depth < DEEPEST_MARK && (1..LONGEST_MARK).contains(&output.len()) {
            let marks = self.overlay(written, &mut to.tokens[start..], depth);
            to.marks.extend(marks.into_iter().flatten().map(|mark| moved(mark, start)));
        }
    }

    /// The marks of one invocation, or `None` where pasting or rescanning hides its shape.
    fn overlay(
        &mut self,
        written: &[Raw],
        tokens: &mut [Token],
        depth: usize,
    ) -> Option<Vec<Mark>> {
        let definition = self.definition(&written[0]).filter(|found| !found.is_variadic())?.clone();
        let template = self.template(&definition);
        let mut arguments = Vec::new();
        if definition.arity() > 0 {
            let mut level = 0;
            let lists = written.get(2..written.len() - 1)?.split(|raw| {
                level += nesting(raw);
                level == 0 && raw.text() == ","
            });
            arguments.extend(lists.map(|list| self.expand_at_depth(list, depth + 1)));
        }
        let placeholders = self.placeholders(definition.arity());
        let mut marks = Vec::new();
        let mut positions = vec![0];
        let mut at = 0;
        for &tok in &template.tokens {
            if let Some(index) = placeholders.iter().position(|&name| tok.ident() == Some(name)) {
                let argument = arguments.get(index)?;
                let range = at..at + argument.tokens.len();
                for (token, original) in
                    tokens.get_mut(range.clone())?.iter_mut().zip(&argument.tokens)
                {
                    token.span = (token.text == original.text).then_some(original.span)?;
                }
                let kind = MarkKind::Argument { index, back: marks.len() + 1 };
                marks.push(Mark { kind, tokens: range.clone() });
                marks.extend(argument.marks.iter().map(|mark| moved(mark.clone(), at)));
                at = range.end;
            } else {
                let is_quoted_test = at > 0 && &*tokens.get(at - 1)?.text == QUOTED_TEST;
                let is_alike = tokens.get(at)?.text == self.token(tok, Span::default()).text;
                (is_alike || is_quoted_test).then_some(())?;
                at += 1;
            }
            positions.push(at);
        }
        let name = written[0].token.text.clone();
        let kind = if definition.function_like {
            let parameters = definition.params.iter().map(|&symbol| self.text(symbol)).collect();
            MarkKind::Function { name, parameters, uses: marks.len() }
        } else {
            MarkKind::Object(name)
        };
        marks.insert(0, Mark { kind, tokens: 0..at });
        marks.extend(template.objects.iter().map(|(name, range)| Mark {
            kind: MarkKind::Object(name.clone()),
            tokens: positions[range.start]..positions[range.end],
        }));
        (at == tokens.len()).then_some(marks)
    }

    fn placeholders(&mut self, count: usize) -> Vec<Symbol> {
        (0..count).map(|index| self.interner.intern(&format!("__argument_{index}"))).collect()
    }

    /// Expands a macro by itself, with placeholders for any arguments.
    fn probe(&mut self, definition: &MacroDef) -> Vec<Tok> {
        let tok = |kind, value| {
            let span = rucc_diag::Span::empty_at(0);
            Tok::new(PpToken { kind, value, span, flags: TokenFlags::EMPTY })
        };
        let punct = |punct| tok(PpTokenKind::Punct(punct), None);
        let name = |symbol| tok(PpTokenKind::Ident, Some(symbol));
        let mut call = vec![name(definition.name)];
        if definition.function_like {
            let names = self.placeholders(definition.arity()).into_iter().map(name);
            call.push(punct(Punct::LParen));
            call.extend(itertools::intersperse(names, punct(Punct::Comma)));
            call.push(punct(Punct::RParen));
        }
        self.run(call, false)
    }

    fn template(&mut self, definition: &MacroDef) -> Arc<Template> {
        if let Some(known) = self.templates.get(&definition.name) {
            return known.clone();
        }
        let tokens = self.probe(definition);
        let mut objects = Vec::new();
        let mut reached = vec![definition.name];
        let mut next = 0;
        while let Some(inner) = reached.get(next).and_then(|&s| self.table.lookup(s)).cloned() {
            for name in inner.body.iter().filter_map(|&lexed| Tok::new(lexed).ident()) {
                let is_macro = self.table.is_defined(name) && inner.param_index(name).is_none();
                if is_macro && !reached.contains(&name) {
                    reached.push(name);
                }
            }
            if next > 0 && !inner.function_like {
                let expansion = self.probe(&inner);
                for (at, window) in tokens.windows(expansion.len().max(1)).enumerate() {
                    if window.iter().map(|tok| tok.span).eq(expansion.iter().map(|tok| tok.span)) {
                        objects.push((self.text(inner.name), at..at + expansion.len()));
                    }
                }
            }
            next += 1;
        }
        let template = Arc::new(Template { tokens, objects });
        self.templates.insert(definition.name, template.clone());
        template
    }
}

fn moved(mark: Mark, by: usize) -> Mark {
    Mark { tokens: mark.tokens.start + by..mark.tokens.end + by, ..mark }
}
