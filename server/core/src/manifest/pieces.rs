//! Chooses the pieces of a unit that a manifest lists: those that the kernel has copied, and all
//! that `runtime/source_pieces.h` would take for intruders otherwise.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use kernlift_emit::manifest::{Line, MACRO};

use super::statements::Walk;
use super::tokens::{Kind, Role, Token, Unit, hash_text, mix};

const AROUND: &str = "the code around the loop";
/// A pragma with one of these words changes what the code after it means.
const MEANINGFUL: &str =
    "pack STDC scalar_storage_order ms_struct optimize fp float_control pop_macro";

const RENAMING: &str = "asm __asm __asm__ alias ifunc";

/// A guard, which need not have been written yet.
pub(super) struct Guard {
    /// With their parentheses.
    pub arguments: Vec<Token>,
    pub code: Range<usize>,
    pub followed: HashSet<u32>,
}

/// A declaration or a function at file scope.
pub(crate) struct Declaration {
    code: Range<usize>,
    hash: u32,
    /// For a function, where its parameters and its body begin.
    function: Option<(usize, usize)>,
    /// It matters wherever one of these is called.
    defined: Vec<u32>,
}

impl Declaration {
    pub(super) fn position(&self) -> usize {
        self.code.start
    }

    /// Whether it is a function, and does not have this name in its head.
    pub(super) fn is_function_without(&self, name: &str, unit: &Unit) -> bool {
        self.function.is_some_and(|(_, body)| {
            !unit.code[self.code.start..body].iter().any(|token| token.is_among(name))
        })
    }
}

pub(super) fn declarations(unit: &Unit) -> Vec<Declaration> {
    let (code, mut found, mut first) = (&unit.code, Vec::new(), 0);
    while first < code.len() {
        let (mut last, mut open, mut has_value) = (first, first, false);
        let (end, is_function) = loop {
            let end = unit.past(last..code.len());
            open = if code[last].sign == b'(' { last } else { open };
            has_value |= code[last].sign == b'=';
            let is_function = code[last].sign == b'{'
                && !has_value
                && (last == first || code[last - 1].sign == b')');
            if is_function || end == code.len() || code[last].is_sign(";}") {
                break (end, is_function);
            }
            last = end;
        };
        let (hash, function) =
            (unit.fold(1, &code[first..end]), is_function.then_some((open, last)));
        let defined = match is_function {
            true => code[first..open].last().map(|name| name.hash).into_iter().collect(),
            false => redefined(&code[first..end]),
        };
        found.push(Declaration { code: first..end, hash, function, defined });
        first = end;
    }
    found
}

/// Adds the macros that lead to one of the `names`.
fn with_macros(mut names: HashSet<u32>, unit: &Unit) -> HashSet<u32> {
    let mut count = 0;
    while count < names.len() {
        count = names.len();
        for directive in unit.directives.iter().filter(|directive| directive.role == Role::Macro) {
            if directive.words[2..]
                .iter()
                .any(|word| word.kind == Kind::Word && names.contains(&word.hash))
            {
                names.insert(directive.words[1].hash);
            }
        }
    }
    names
}

/// The names that a declaration gives a meaning other than a prototype would.
fn redefined(tokens: &[Token]) -> Vec<u32> {
    let is_renamed = tokens.iter().any(|token| token.is_among(RENAMING));
    let names = tokens.windows(3).filter(|near| {
        let is_object = near[1].depth == 0 && near[2].is_sign("=;,");
        near[1].kind == Kind::Word
            && (is_renamed || is_object || (near[0].sign, near[2].sign) == (b'*', b')'))
    });
    names.map(|near| near[1].hash).collect()
}

fn is_member(tokens: &[Token], at: usize) -> bool {
    at > 0 && tokens[at - 1].is_among(". ->")
}

struct Piece {
    hash: u32,
    position: usize,
    name: String,
}

struct Listing<'u> {
    unit: &'u Unit,
    /// The names in the listed pieces, and those that they call.
    named: HashSet<u32>,
    called: HashSet<u32>,
    marked_directives: BTreeSet<usize>,
    pieces: Vec<Piece>,
}

impl Listing<'_> {
    fn mark(&mut self, tokens: &[Token]) {
        for (at, token) in tokens.iter().enumerate() {
            if token.kind == Kind::Word {
                let is_called = tokens.get(at + 1).is_some_and(|next| next.sign == b'(');
                self.named.insert(token.hash);
                self.called.extend((is_called && !is_member(tokens, at)).then_some(token.hash));
            }
            [token.condition, token.pragma]
                .into_iter()
                .flatten()
                .for_each(|index| self.mark_directive(index));
        }
    }

    fn mark_directive(&mut self, index: usize) {
        let mut waiting = vec![index];
        while let Some(index) = waiting.pop() {
            if self.marked_directives.insert(index) {
                let directive = &self.unit.directives[index];
                self.mark(&directive.words);
                waiting.extend(directive.previous.into_iter().chain(directive.condition));
            }
        }
    }

    fn list(&mut self, hash: u32, position: usize, name: impl Into<String>) {
        self.pieces.push(Piece { hash, position, name: name.into() });
    }

    /// The first name that a declaration declares, or else its tag.
    fn name_of(&self, code: Range<usize>) -> String {
        let tokens = &self.unit.code[code];
        let outer = tokens.windows(2).filter(|pair| pair[0].depth == tokens[0].depth);
        let mut names =
            outer.filter(|pair| pair[0].kind == Kind::Word && !pair[0].is_among("__attribute__"));
        let name = names.find(|pair| pair[1].is_sign("=,;[(")).map(|pair| &pair[0]);
        match (name, tokens) {
            (Some(name), _) => self.unit.spelling(name),
            (None, [keyword, tag, ..]) if tag.kind == Kind::Word => {
                format!("{} {}", self.unit.spelling(keyword), self.unit.spelling(tag))
            }
            _ => "a declaration".to_owned(),
        }
    }

    /// Lists the loop and what matters of its function, and takes that from the `copied` positions.
    fn function(
        &mut self,
        guard: &Guard,
        holder: Option<&Declaration>,
        in_loop: &HashSet<u32>,
        copied: &mut BTreeSet<usize>,
        was_listed: &dyn Fn(u32) -> bool,
    ) {
        let unit = self.unit;
        let mut take = |code: Range<usize>| {
            let count = copied.len();
            copied.retain(|at| !code.contains(at));
            copied.len() < count
        };
        let tokens = &unit.code[guard.code.clone()];
        self.list(unit.fold(unit.fold(2, &guard.arguments), tokens), guard.code.start, "the loop");
        self.mark(tokens);
        take(guard.code.clone());
        let Some((Some((open, body)), end)) = holder.map(|found| (found.function, found.code.end))
        else {
            return;
        };
        let parameters = unit.fold(0, &unit.code[open..body]);
        if take(open..body) || was_listed(parameters) {
            self.list(parameters, open, "the function's parameters");
            self.mark(&unit.code[open..body]);
        }
        let followed = with_macros(guard.followed.clone(), unit);
        let mut walk = Walk {
            unit,
            guarded: guard.code.clone(),
            in_loop,
            followed: &followed,
            statements: Vec::new(),
            surroundings: None,
            addresses: 0,
            ordinal: 0,
            resets: 0,
        };
        walk.function(open, body..end);
        walk.surroundings.into_iter().for_each(|hash| self.list(hash, guard.code.start, AROUND));
        for statement in walk.statements {
            let is_copied = take(statement.code.clone()) || was_listed(statement.hash);
            if is_copied || statement.is_followed {
                let name =
                    if is_copied { self.name_of(statement.code.clone()) } else { AROUND.into() };
                self.list(statement.hash, statement.code.end - 1, name);
                self.mark(if statement.is_declaration { &unit.code[statement.code] } else { &[] });
            }
        }
    }

    /// Whether a directive could change what the listed pieces mean.
    fn matters(&self, index: usize, in_loop: &HashSet<u32>) -> bool {
        let directive = &self.unit.directives[index];
        match (directive.role, &directive.words[..]) {
            (Role::Macro, [_, name, ..]) => {
                name.kind == Kind::Word && self.named.contains(&name.hash)
            }
            (Role::Setting, [keyword, rest @ ..]) if keyword.is_among("pragma") => {
                rest.iter().any(|word| word.is_among(MEANINGFUL) || in_loop.contains(&word.hash))
            }
            (Role::Setting, [_, rest @ ..]) => {
                rest[0].kind == Kind::Word || rest.iter().any(|word| word.is_among("tgmath"))
            }
            _ => false,
        }
    }
}

/// `copied` are the positions of the tokens that the kernel has a copy of. Where they are not known,
/// `was_listed` tells the pieces that hold them by their hashes.
pub(super) fn list(
    unit: &Unit,
    declarations: &[Declaration],
    guard: Option<&Guard>,
    mut copied: BTreeSet<usize>,
    was_listed: &dyn Fn(u32) -> bool,
) -> Vec<Line> {
    let (named, called, marked_directives) = Default::default();
    let mut listing = Listing { unit, named, called, marked_directives, pieces: Vec::new() };
    let mut in_loop = HashSet::new();
    if let Some(guard) = guard {
        let variables = guard.code.clone().filter(|&at| !is_member(&unit.code, at));
        let tokens = variables.map(|at| &unit.code[at]).chain(&guard.arguments);
        in_loop.extend(tokens.filter(|token| token.kind == Kind::Word).map(|token| token.hash));
        let holder = declarations.iter().find(|found| found.code.contains(&guard.code.start));
        listing.function(guard, holder, &in_loop, &mut copied, was_listed);
    }

    let (mut directives, mut listed) = (BTreeSet::new(), BTreeSet::new());
    loop {
        let before = directives.len() + listed.len();
        for (index, found) in declarations.iter().enumerate() {
            let is_called = found.defined.iter().any(|name| listing.called.contains(name));
            if (is_called
                || was_listed(found.hash)
                || copied.range(found.code.clone()).next().is_some())
                && listed.insert(index)
            {
                listing.mark(&unit.code[found.code.clone()]);
            }
        }
        for index in (0..unit.directives.len()).rev() {
            if listing.matters(index, &in_loop) && directives.insert(index) {
                listing.mark_directive(index);
            }
        }
        if directives.len() + listed.len() == before {
            break;
        }
    }
    for found in listed.into_iter().map(|index| &declarations[index]) {
        listing.list(found.hash, found.code.start, listing.name_of(found.code.clone()));
    }

    // A key says how many listed macros come before its piece.
    let (mut lines, mut macros) = (Vec::new(), Vec::new());
    for directive in directives.into_iter().map(|index| &unit.directives[index]) {
        let key = mix(directive.hash, macros.len() as u32);
        let name = match directive.role {
            Role::Macro => {
                macros.push(directive.position);
                format!("{MACRO}{}", unit.spelling(&directive.words[1]))
            }
            _ => format!("a #{}", unit.spelling(&directive.words[0])),
        };
        lines.push(Line::Piece { key, name });
    }
    lines.extend(listing.pieces.into_iter().map(|Piece { hash, position, name }| {
        let before = macros.partition_point(|&macro_position| macro_position <= position);
        Line::Piece { key: mix(hash, before as u32), name }
    }));
    lines
}

/// The names whose every use in the loop's function matters. A `goto` could lead to any such use.
pub(super) fn followed(names: &[&str]) -> HashSet<u32> {
    let jump = (!names.is_empty()).then_some(&"goto");
    names.iter().chain(jump).map(|name| hash_text(name.as_bytes())).collect()
}
