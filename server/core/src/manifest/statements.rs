//! Cuts the function that holds a loop into statements, as `runtime/source_pieces.h` does.

use std::collections::HashSet;
use std::ops::Range;

use super::tokens::{Kind, Token, Unit, mix};

/// A statement that begins with one of these is a declaration, whatever follows.
const DECLARING: &str = "struct union enum __attribute__ _Alignas alignas _Atomic typeof __typeof__ \
                         char short int long float double";

/// What leads to a statement: the heads of those around it.
#[derive(Clone, Copy, Default)]
struct Approach {
    path: u32,
    pragmas: u32,
    declared: u32,
    is_followed: bool,
    /// Followed names that those loops have set anew, so that their uses are harmless.
    counters: [u32; 4],
    counter_count: usize,
}

pub(super) struct Statement {
    pub hash: u32,
    pub code: Range<usize>,
    pub is_declaration: bool,
    /// Whether it names a variable whose every use matters.
    pub is_followed: bool,
}

pub(super) struct Walk<'a> {
    pub unit: &'a Unit,
    /// What the guard holds.
    pub guarded: Range<usize>,
    /// The names in that, and in the guard's arguments.
    pub in_loop: &'a HashSet<u32>,
    pub followed: &'a HashSet<u32>,
    /// The declarations, and the statements that are followed.
    pub statements: Vec<Statement>,
    /// Of the pragmas around the loop, and of how its names are declared and given out.
    pub surroundings: Option<u32>,
    pub addresses: u32,
    pub ordinal: u32,
    /// Of the loops so far that set a followed name anew.
    pub resets: u32,
}

fn is_declaration(code: &[Token]) -> bool {
    let [first, second, third, ..] = code else { return false };
    first.kind == Kind::Word
        && !first.is_among("return else goto case do sizeof if for while switch")
        && (second.kind == Kind::Word
            || second.sign == b'*'
            || (second.sign, third.sign) == (b'(', b'*')
            || first.is_among(DECLARING))
}

fn is_one_of(token: &Token, names: &HashSet<u32>) -> bool {
    token.kind == Kind::Word && names.contains(&token.hash)
}

impl Walk<'_> {
    /// `open` is where the parameters begin, and `body` has the braces.
    pub fn function(&mut self, open: usize, body: Range<usize>) {
        let code = &self.unit.code;
        let outside =
            (body.start..body.end.saturating_sub(3)).filter(|at| !self.guarded.contains(at));
        let operands = outside.filter(|&at| code[at].sign == b'&');
        let names = operands.map(|at| at + 1 + usize::from(code[at + 1].sign == b'('));
        let whole = names
            .filter(|&at| is_one_of(&code[at], self.in_loop) && !code[at + 1].is_among("[ ->"));
        self.addresses = whole.fold(0, |sum: u32, at| sum.wrapping_add(code[at].hash));
        let outer = Approach { declared: self.declared(open..body.start), ..Approach::default() };
        self.block(outer, body.start + 1..body.end - 1);
    }

    /// The sum of the loop's names that a declaration, or a list of parameters, declares.
    fn declared(&self, Range { start: mut at, end }: Range<usize>) -> u32 {
        let (code, start, mut sum) = (&self.unit.code, at, 0u32);
        while at + 1 < end && !(code[at].sign == b';' && code[at].depth == code[start].depth) {
            if is_one_of(&code[at], self.in_loop)
                && (code[at + 1].is_sign("=,;[)}") || code[at + 1].is_among("__attribute__"))
            {
                sum = sum.wrapping_add(code[at].hash);
            }
            match code[at].sign {
                b'=' => {
                    while at < end && !code[at].is_sign(",;}") {
                        at = self.unit.past(at..end);
                    }
                }
                b'[' => at = self.unit.past(at..end),
                _ => at += 1,
            }
        }
        sum
    }

    fn advance(&self, approach: &mut Approach, code: Range<usize>) {
        let tokens = &self.unit.code[code];
        approach.path = self.unit.fold(approach.path, tokens);
        let counters = &approach.counters[..approach.counter_count];
        approach.is_followed |= tokens
            .iter()
            .any(|token| is_one_of(token, self.followed) && !counters.contains(&token.hash));
    }

    /// Takes the parentheses of a `for`, which may declare a name of the loop or set a followed one.
    fn enter_for(&mut self, approach: &mut Approach, head: Range<usize>) {
        let tokens = &self.unit.code[head.clone()];
        if is_declaration(&tokens[1..]) {
            approach.declared =
                approach.declared.wrapping_add(self.declared(head.start + 1..head.end));
        }
        let [_, counter, operator, rest @ ..] = tokens else { return };
        let end = rest.iter().find(|token| token.sign == b';' || token.hash == counter.hash);
        if operator.sign == b'='
            && is_one_of(counter, self.followed)
            && end.is_some_and(|end| end.sign == b';')
            && let Some(free) = approach.counters.get_mut(approach.counter_count)
        {
            *free = counter.hash;
            approach.counter_count += 1;
            self.resets = mix(self.resets, self.unit.fold(approach.path, &tokens[..2]));
        }
    }

    fn next_ordinal(&mut self) -> u32 {
        self.ordinal += 1;
        self.ordinal
    }

    fn statement(&mut self, approach: Approach, code: Range<usize>, is_declaration: bool) {
        let Approach { path, is_followed, .. } = approach;
        let hash =
            mix(path, if is_followed { self.next_ordinal().wrapping_add(self.resets) } else { 0 });
        if is_followed || is_declaration {
            self.statements.push(Statement { hash, code, is_declaration, is_followed });
        }
    }

    /// Braces around one statement make no difference, as an extraction may add them.
    fn block(&mut self, mut outer: Approach, Range { start: mut at, end }: Range<usize>) {
        let unit = self.unit;
        let (code, mut approach, mut start) = (&unit.code, outer, at);
        while at < end {
            let pragma = unit.hash_of(code[at].pragma);
            if pragma != 0 {
                approach.pragmas = mix(approach.pragmas, pragma);
            }
            let mut next = unit.past(at..end);
            if at == self.guarded.start {
                let mut hash = mix(mix(approach.pragmas, approach.declared), self.addresses);
                if !self.followed.is_empty() {
                    hash = mix(mix(hash, approach.path), self.next_ordinal());
                }
                (self.surroundings, next) = (Some(hash), self.guarded.end);
            } else if at == start && is_declaration(&code[at..end]) {
                while next < end && code[next - 1].sign != b';' {
                    next = unit.past(next..end);
                }
                outer.declared = outer.declared.wrapping_add(self.declared(at..next));
                self.advance(&mut approach, at..next);
                self.statement(approach, at..next, true);
            } else if code[at].sign == b'{' {
                self.block(approach, at + 1..next - 1);
            } else {
                if code[at].sign == b'(' && code[at - 1].is_among("for") {
                    self.enter_for(&mut approach, at..next);
                }
                self.advance(&mut approach, at..next);
                if code[at].sign != b';' && next < end {
                    at = next;
                    continue;
                }
                self.statement(approach, start..next, false);
            }
            (approach, start, at) = (outer, next, next);
        }
    }
}
