//! Reads a source and its headers as tokens, with no macro expanded and every branch of an `#if`
//! taken but `#if 0`. The runtime's `source_tokens.h` does the same in the built program, and the two must agree.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_ir::SourceFile;
use path_clean::PathClean;

use crate::Project;
use crate::project::folder_of;
use crate::text::{after_bom, is_word, splice_length};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Kind {
    #[default]
    Word,
    Literal,
    Sign,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Token {
    pub kind: Kind,
    pub hash: u32,
    /// Its character if it is a sign of one, and else 0.
    pub sign: u8,
    pub file: usize,
    pub start: usize,
    pub end: usize,
    begins_line: bool,
    pub has_lower_case: bool,
    /// The brackets around it.
    pub depth: usize,
    /// The innermost `#if` around it, and the pragma before it.
    pub condition: Option<usize>,
    pub pragma: Option<usize>,
}

impl Token {
    /// Whether it is one of the `choices`, which have spaces between them.
    pub fn is_among(&self, choices: &str) -> bool {
        let mut choices = choices.as_bytes().split(|&byte| byte == b' ');
        choices
            .any(|choice| choice.len() == self.end - self.start && hash_text(choice) == self.hash)
    }

    pub fn is_sign(&self, signs: &str) -> bool {
        self.sign != 0 && signs.as_bytes().contains(&self.sign)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Condition,
    /// A pragma or an include in a function, which goes with the next token.
    Pragma,
    Macro,
    /// One at file scope.
    Setting,
}

pub(super) struct Directive {
    pub role: Role,
    /// Those after the `#`.
    pub words: Vec<Token>,
    /// That of the code that follows it.
    pub position: usize,
    depth: usize,
    pub condition: Option<usize>,
    /// The branch or the pragma before it.
    pub previous: Option<usize>,
    pub hash: u32,
}

#[derive(Default)]
pub(crate) struct Unit {
    pub(super) files: Vec<SourceFile>,
    pub(super) code: Vec<Token>,
    pub(super) directives: Vec<Directive>,
    /// For each file, where its tokens start and their positions in `code`.
    positions: Vec<Vec<(usize, usize)>>,
    /// The index of the file with these bytes.
    known: HashMap<Arc<[u8]>, usize>,
    folders: Vec<PathBuf>,
    /// The headers that were found in one of those, each with its name in the `#include`.
    pub(super) searched: Vec<(SourceFile, PathBuf)>,
    depth: usize,
    condition: Option<usize>,
    pragma: Option<usize>,
    /// The `#if` lines from an `#if 0` on that are still open.
    unread_depth: usize,
    /// That of the guard whose braces are being left out.
    guard_depth: Option<usize>,
}

pub(super) fn mix(hash: u32, value: u32) -> u32 {
    let hash = (hash ^ value).wrapping_mul(2654435761).wrapping_add(1);
    hash ^ hash >> 15
}

pub(super) fn hash_text(text: &[u8]) -> u32 {
    text.iter().filter(|&&byte| byte != b'\r').fold(1, |hash, &byte| mix(hash, byte.into()))
}

/// The length up to the end of the line, or through the closing `quote`.
fn length_until(bytes: &[u8], quote: Option<u8>) -> usize {
    let mut at = 1;
    loop {
        at += match &bytes[at..] {
            [] | [b'\n', ..] => return at,
            [byte, ..] if Some(*byte) == quote => return at + 1,
            rest @ [b'\\', _, ..] if quote.is_some() => splice_length(rest).max(2),
            rest => splice_length(rest).max(1),
        };
    }
}

pub(super) fn tokenize(bytes: &[u8], file: usize) -> Vec<Token> {
    let (mut tokens, mut start, mut begins_line) = (Vec::new(), after_bom(bytes), true);
    while start < bytes.len() {
        let rest = &bytes[start..];
        let (kind, length) = match rest {
            [..=b' ', ..] => (None, 1),
            [b'\\', ..] if splice_length(rest) > 0 => (None, splice_length(rest)),
            [b'/', b'/', ..] => (None, length_until(rest, None)),
            [b'/', b'*', inside @ ..] => {
                let close = inside.windows(2).position(|pair| pair == b"*/");
                (None, close.map_or(rest.len(), |close| close + 4))
            }
            [quote @ (b'"' | b'\''), ..] => (Some(Kind::Literal), length_until(rest, Some(*quote))),
            [first, ..] if is_word(*first) => {
                (Some(Kind::Word), rest.iter().take_while(|&&byte| is_word(byte)).count())
            }
            [b'+', b'+', ..] | [b'-', b'-' | b'>', ..] | [b'&', b'&', ..] | [b'=', b'=', ..] => {
                (Some(Kind::Sign), 2)
            }
            _ => (Some(Kind::Sign), 1),
        };
        let end = start + length;
        if let Some(kind) = kind {
            let sign = if (kind, length) == (Kind::Sign, 1) { rest[0] } else { 0 };
            let hash = hash_text(&rest[..length]);
            tokens.push(Token {
                kind,
                hash,
                sign,
                file,
                start,
                end,
                begins_line,
                has_lower_case: rest[..length].iter().any(u8::is_ascii_lowercase),
                ..Token::default()
            });
        }
        begins_line = kind.is_none() && (begins_line || rest[0] == b'\n');
        start = end;
    }
    tokens
}

/// The index after the parenthesis that closes the one at `open`.
fn past_parentheses(tokens: &[Token], open: usize) -> usize {
    let mut depth = 0;
    let close = tokens[open..].iter().position(|token| {
        depth += i32::from(token.sign == b'(') - i32::from(token.sign == b')');
        depth <= 0
    });
    close.map_or(tokens.len(), |close| open + close + 1)
}

fn contains(bytes: &[u8], text: &[u8]) -> bool {
    memchr::memmem::find(bytes, text).is_some()
}

/// Whether a header is one that kernlift wrote.
pub(super) fn is_passed_over(header: &[u8]) -> bool {
    contains(header, b"/* Generated by kernlift")
}

impl Unit {
    /// The `headers` are read first, as if by `-include`.
    pub(super) fn read(
        source: &SourceFile,
        headers: &[&SourceFile],
        folders: &[PathBuf],
        project: &dyn Project,
    ) -> Unit {
        let mut unit = Unit { folders: folders.to_vec(), ..Unit::default() };
        headers.iter().for_each(|&header| unit.add(header.clone(), true, project));
        unit.add(source.clone(), false, project);
        unit
    }

    pub(super) fn has(&self, file: &SourceFile) -> bool {
        self.known.contains_key(&file.bytes)
    }

    /// Where each token of a file starts, and its position in the code.
    pub(super) fn positions_in(&self, file: &SourceFile) -> &[(usize, usize)] {
        self.known.get(&file.bytes).map_or(&[], |&index| &self.positions[index])
    }

    pub(super) fn bytes_of(&self, token: &Token) -> &[u8] {
        &self.files[token.file].bytes[token.start..token.end]
    }

    pub(super) fn spelling(&self, token: &Token) -> String {
        String::from_utf8_lossy(self.bytes_of(token)).into_owned()
    }

    pub(super) fn hash_of(&self, directive: Option<usize>) -> u32 {
        directive.map_or(0, |index| self.directives[index].hash)
    }

    pub(super) fn fold(&self, hash: u32, tokens: &[Token]) -> u32 {
        tokens.iter().fold(hash, |hash, token| {
            mix(
                mix(mix(hash, token.hash), self.hash_of(token.condition)),
                self.hash_of(token.pragma),
            )
        })
    }

    /// The position after the first token of `range`, or after the brackets that it opens.
    pub(super) fn past(&self, range: Range<usize>) -> usize {
        let first = &self.code[range.start];
        if !first.is_sign("([{") {
            return range.start + 1;
        }
        let closes =
            |&at: &usize| self.code[at].depth <= first.depth && self.code[at].is_sign(")]}");
        (range.start + 1..range.end).find(closes).map_or(range.end, |close| close + 1)
    }

    fn add(&mut self, file: SourceFile, is_header: bool, project: &dyn Project) {
        if self.has(&file) || (is_header && is_passed_over(&file.bytes)) {
            return;
        }
        let (bytes, index) = (file.bytes.clone(), self.files.len());
        self.known.insert(bytes.clone(), index);
        self.files.push(file);
        self.positions.push(Vec::new());
        let tokens = tokenize(&bytes, index);
        let has_include_guard = is_header
            && matches!(&tokens[..], [_, test, tested, _, define, defined, ..]
                if test.is_among("ifndef") && define.is_among("define") && tested.hash == defined.hash);
        let mut at = 0;
        while let [first, rest @ ..] = &tokens[at..] {
            at += if first.sign == b'#' && first.begins_line {
                let count = rest.iter().take_while(|token| !token.begins_line).count();
                self.take_directive(&rest[..count], has_include_guard && at == 0, project);
                count + 1
            } else if self.unread_depth > 0 {
                1
            } else {
                self.take_guard(&tokens[at..], &bytes).unwrap_or_else(|| self.take_code(*first))
            };
        }
    }

    /// An include guard is no condition, so that the order of includes does not count.
    fn take_directive(&mut self, words: &[Token], is_include_guard: bool, project: &dyn Project) {
        let Some(name) = words.first() else { return };
        let is_branch = name.is_among("elif else elifdef elifndef");
        if self.unread_depth > 0 {
            self.unread_depth += usize::from(name.is_among("if ifdef ifndef"));
            self.unread_depth -=
                usize::from(name.is_among("endif") || (is_branch && self.unread_depth == 1));
            if self.unread_depth > 0 {
                return;
            }
        }
        self.unread_depth =
            matches!(words, [_, test] if name.is_among("if") && test.is_among("0")).into();
        let open = self.condition.map(|index| &self.directives[index]);
        let open = open.map(|directive| (directive.condition, directive.depth));
        let is_include = name.is_among("include include_next") && words.len() > 1;
        let (mut condition, mut previous) = (self.condition, None);
        let role = match open {
            Some((outer, _)) if name.is_among("endif") => return self.condition = outer,
            Some((outer, depth)) if is_branch => {
                (previous, condition, self.depth) = (self.condition, outer, depth);
                Role::Condition
            }
            _ if name.is_among("if ifdef ifndef") => Role::Condition,
            _ if name.is_among("define undef") && words.len() > 1 => Role::Macro,
            _ if (is_include || name.is_among("pragma")) && self.depth > 0 => {
                previous = self.pragma;
                Role::Pragma
            }
            _ if is_include || name.is_among("pragma") => Role::Setting,
            _ => return,
        };
        let (mut hash, mut kept) = (self.hash_of(condition), Vec::new());
        if !is_include_guard {
            let has_parameters = matches!(words, [_, defined, open, ..] if open.sign == b'(' && open.start == defined.end);
            hash = mix(
                mix(hash, self.hash_of(previous)),
                (role == Role::Macro && has_parameters).into(),
            );
            kept = words.to_vec();
            // A translation puts this word before llc's `omp target`.
            if name.is_among("pragma") && words.get(1).is_some_and(|word| word.is_among("llc")) {
                kept.remove(1);
            }
            hash = kept.iter().fold(hash, |hash, word| mix(hash, word.hash));
        }
        let (position, depth) = (self.code.len(), self.depth);
        match role {
            Role::Condition => self.condition = Some(self.directives.len()),
            Role::Pragma => self.pragma = Some(self.directives.len()),
            Role::Macro | Role::Setting => {}
        }
        self.directives.push(Directive {
            role,
            words: kept,
            position,
            depth,
            condition,
            previous,
            hash,
        });
        if is_include && let Some(header) = self.find_header(&words[1], project) {
            self.add(header, true, project);
        }
    }

    fn find_header(&mut self, name: &Token, project: &dyn Project) -> Option<SourceFile> {
        let includer = &self.files[name.file];
        let (close, beside) = match (name.kind, name.sign) {
            (Kind::Literal, _) => (b'"', Some(folder_of(&includer.path))),
            (_, b'<') => (b'>', None),
            _ => return None,
        };
        let written = includer.bytes[name.start + 1..]
            .split(|&byte| byte == close || byte == b'\n')
            .next()?;
        let written = Path::new(str::from_utf8(written).ok()?);
        let read = |folder: &Path| {
            let path = folder.join(written).clean();
            Some(SourceFile { bytes: project.read(&path)?, path })
        };
        if let Some(header) = beside.and_then(read) {
            return Some(header);
        }
        let header = self.folders.iter().find_map(|folder| read(folder))?;
        self.searched.push((header.clone(), written.to_owned()));
        Some(header)
    }

    /// Leaves out a guard that begins with `tokens`, so that an extraction is no edit. Gives how
    /// many tokens that took.
    fn take_guard(&mut self, tokens: &[Token], text: &[u8]) -> Option<usize> {
        let [keyword, open, not, name, _, _, ..] = tokens else { return None };
        if self.guard_depth.is_some()
            || open.sign != b'('
            || not.sign != b'!'
            || !keyword.is_among("if")
        {
            return None;
        }
        let stem = text[name.start..name.end].strip_suffix(b"_on_device")?;
        let end = past_parentheses(tokens, 1);
        if past_parentheses(tokens, 4) != end - 1 || !contains(text, &[stem, b"_kernel.h"].concat())
        {
            return None;
        }
        let is_braced = tokens.get(end).is_some_and(|token| token.sign == b'{');
        self.guard_depth = is_braced.then_some(self.depth);
        Some(end + usize::from(is_braced))
    }

    fn take_code(&mut self, mut token: Token) -> usize {
        if token.sign == b'}' && self.guard_depth.take_if(|depth| *depth == self.depth).is_some() {
            return 1;
        }
        // `extern "C" {`
        if token.sign == b'{'
            && self.depth == 0
            && self.code.last().is_some_and(|last| last.kind == Kind::Literal)
        {
            token.sign = b';';
        }
        self.depth = self.depth.saturating_sub(token.is_sign(")]}").into());
        (token.depth, token.condition, token.pragma) =
            (self.depth, self.condition, self.pragma.take());
        self.depth += usize::from(token.is_sign("([{"));
        self.positions[token.file].push((token.start, self.code.len()));
        self.code.push(token);
        1
    }
}
