//! Chooses the pieces of a unit that a manifest lists: those that the kernel has copied, and all
//! that the runtime's `source_pieces.h` would take for intruders otherwise.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use kernlift_generate::manifest::{Line, MACRO};

use super::Reading;
use super::declarations::{Declaration, name_of};
use super::names::{BODIES, Names, Wanted, is_one_of, is_pasted};
use super::statements::Walk;
use super::tokens::{Kind, Role, Token, Unit, mix, tokenize};

const AROUND: &str = "the code around the loop";
/// A pragma at file scope that begins with one of these leaves other code its meaning.
const HARMLESS: &str = "once message warning region endregion mark omp acc llc kernlift";

/// A guard, which need not have been written yet.
pub(super) struct Guard<'a> {
    /// The name of its macro, and the arguments.
    pub call: &'a [u8],
    pub code: Range<usize>,
    /// The names whose every use in the loop's function matters.
    pub followed: &'a [&'a str],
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
    names: &'u Names,
    /// The names in the listed pieces.
    named: HashSet<u32>,
    /// Whether those may paste others.
    pastes: bool,
    marked_directives: BTreeSet<usize>,
    pieces: Vec<Piece>,
}

impl Listing<'_> {
    fn mark(&mut self, tokens: &[Token]) {
        for token in tokens {
            if token.kind == Kind::Word {
                self.named.insert(token.hash);
                self.pastes |= self.names.pasting.contains(&token.hash);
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

    /// Lists the loop and what matters of its function, and takes that from the `copied` positions.
    fn function(
        &mut self,
        guard: &Guard,
        holder: Option<&Declaration>,
        in_loop: &Wanted,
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
        let arguments = unit.fold(2, &tokenize(guard.call, 0)[1..]);
        self.list(unit.fold(arguments, tokens), guard.code.start, "the loop");
        self.mark(tokens);
        take(guard.code.clone());
        let function = holder.and_then(|found| found.function_around(unit, guard.code.start));
        let Some((open, Range { start: body, end })) = function else { return };
        let parameters = unit.fold(0, &unit.code[open..body]);
        if take(open..body) || was_listed(parameters) {
            self.list(parameters, open, "the function's parameters");
            self.mark(&unit.code[open..body]);
        }
        // A `goto` could lead to any use of a followed name.
        let jump = (!guard.followed.is_empty()).then_some(&"goto");
        let followed = guard.followed.iter().chain(jump).map(|name| name.as_bytes());
        let followed = self.names.wanted(unit, followed, None);
        let mut walk = Walk {
            unit,
            names: self.names,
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
                    if is_copied { name_of(unit, statement.code.clone()) } else { AROUND.into() };
                self.list(statement.hash, statement.code.end - 1, name);
                self.mark(if statement.is_declaration { &unit.code[statement.code] } else { &[] });
            }
        }
    }

    /// Whether a directive could change what the listed pieces mean.
    fn matters(&self, index: usize, in_loop: &Wanted) -> bool {
        let directive = &self.unit.directives[index];
        match (directive.role, &directive.words[..]) {
            (Role::Macro, [_, name, ..]) => {
                let is_named = |hash| self.named.contains(&hash);
                is_one_of(name, &self.named)
                    || (self.pastes && is_pasted(self.unit.bytes_of(name), is_named))
            }
            (Role::Setting, [keyword, rest @ ..]) if keyword.is_among("pragma") => {
                let is_harmless = rest.first().is_none_or(|first| first.is_among(HARMLESS))
                    || rest.get(1).is_some_and(|second| second.is_among("diagnostic"));
                let is_doubtful =
                    |word: &Token| word.is_among("variant") || is_one_of(word, &in_loop.names);
                !is_harmless || rest.iter().any(is_doubtful)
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
    Reading { unit, names, declarations, .. }: &Reading,
    guard: Option<&Guard>,
    calls: &[String],
    mut copied: BTreeSet<usize>,
    was_listed: &dyn Fn(u32) -> bool,
) -> Vec<Line> {
    let (named, marked_directives, pieces) = Default::default();
    let mut listing = Listing { unit, names, named, pastes: false, marked_directives, pieces };
    let mut in_loop = Wanted::default();
    if let Some(guard) = guard {
        let is_word = |token: &&Token| token.kind == Kind::Word;
        let variables = guard.code.clone().filter(|&at| !is_member(&unit.code, at));
        let variables = variables.map(|at| &unit.code[at]).filter(is_word);
        let call = tokenize(guard.call, 0);
        let arguments =
            call[1..].iter().filter(is_word).map(|word| &guard.call[word.start..word.end]);
        let words = variables.map(|word| unit.bytes_of(word)).chain(arguments);
        in_loop = names.wanted(unit, words, Some("["));
        let holder = declarations.iter().find(|found| found.code.contains(&guard.code.start));
        listing.function(guard, holder, &in_loop, &mut copied, was_listed);
    }

    let called = calls.iter().map(String::as_bytes).chain([&b"_Pragma"[..]]);
    let called = names.wanted(unit, called, Some(BODIES));
    for found in declarations {
        if was_listed(found.hash) || copied.range(found.code.clone()).next().is_some() {
            listing.mark(found.tokens(unit));
            listing.list(found.hash, found.code.start, found.name(unit));
        } else if found.may_redefine(unit, names, &called) {
            let head: Vec<Token> = found.head(unit).copied().collect();
            listing.mark(&head);
            listing.list(unit.fold(3, &head), found.code.start, found.name(unit));
        }
    }
    let mut directives = BTreeSet::new();
    loop {
        let before = directives.len();
        for index in (0..unit.directives.len()).rev() {
            if listing.matters(index, &in_loop) && directives.insert(index) {
                listing.mark_directive(index);
            }
        }
        if directives.len() == before {
            break;
        }
    }

    // A key says how many listed directives come before its piece.
    let (mut lines, mut positions) = (Vec::new(), Vec::new());
    for directive in directives.into_iter().map(|index| &unit.directives[index]) {
        let key = mix(directive.hash, positions.len() as u32);
        positions.push(directive.position);
        let name = match directive.role {
            Role::Macro => format!("{MACRO}{}", unit.spelling(&directive.words[1])),
            _ => format!("a #{}", unit.spelling(&directive.words[0])),
        };
        lines.push(Line::Piece { key, name });
    }
    lines.extend(listing.pieces.into_iter().map(|Piece { hash, position, name }| {
        let before = positions.partition_point(|&directive| directive <= position);
        Line::Piece { key: mix(hash, before as u32), name }
    }));
    lines
}
