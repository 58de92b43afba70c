//! Cuts the function that holds a loop into statements, as the runtime's `source_statements.h` does.

use std::ops::Range;

use super::names::{Names, Opening, QUALIFIERS, TYPES, Wanted, exposed, is_one_of};
use super::tokens::{Kind, Unit, mix};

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
    pub names: &'a Names,
    /// What the guard holds.
    pub guarded: Range<usize>,
    /// The names in that, and in the guard's arguments.
    pub in_loop: &'a Wanted,
    pub followed: &'a Wanted,
    /// The declarations, and the statements that are followed.
    pub statements: Vec<Statement>,
    /// Of the pragmas around the loop, and of how its names are declared and given out.
    pub surroundings: Option<u32>,
    pub addresses: u32,
    pub ordinal: u32,
    /// Of the loops so far that set a followed name anew.
    pub resets: u32,
}

impl Walk<'_> {
    /// `open` is where the parameters begin, and `body` has the braces.
    pub fn function(&mut self, open: usize, body: Range<usize>) {
        let code = &self.unit.code;
        let outside =
            (body.start..body.end.saturating_sub(3)).filter(|at| !self.guarded.contains(at));
        let operands = outside.filter(|&at| code[at].sign == b'&');
        let names = operands.map(|at| at + 1 + usize::from(code[at + 1].sign == b'('));
        let whole = names.filter(|&at| {
            is_one_of(&code[at], &self.in_loop.names) && !code[at + 1].is_among("[ ->")
        });
        self.addresses = whole.fold(0, |sum: u32, at| sum.wrapping_add(code[at].hash));
        let outer = Approach { declared: self.declared(open..body.start), ..Approach::default() };
        self.block(outer, body.start + 1..body.end - 1);
    }

    /// The sum of the loop's names that a statement, or a list of parameters, could declare.
    fn declared(&self, code: Range<usize>) -> u32 {
        let (tokens, mut sum, mut has_type) = (&self.unit.code[code], 0u32, false);
        for at in exposed(tokens, "[") {
            let (token, next) = (&tokens[at], tokens.get(at + 1));
            let is_inner = token.depth > tokens[0].depth;
            if token.sign == b';' && !is_inner {
                break;
            }
            has_type &= !(token.is_sign(";{") || (token.sign == b',' && is_inner));
            if token.kind != Kind::Word || token.is_among(QUALIFIERS) {
                continue;
            }
            let is_type = token.is_among(TYPES)
                || next.is_some_and(|next| {
                    next.sign == b'*' || (next.kind == Kind::Word && !has_type)
                });
            has_type = true;
            if self.names.leads_to(token, tokens, self.in_loop) {
                sum = sum.wrapping_add(self.names.definitions_of(self.unit, token));
            }
            if !is_type && is_one_of(token, &self.in_loop.names) {
                sum = sum.wrapping_add(token.hash);
            }
        }
        sum
    }

    fn advance(&self, approach: &mut Approach, code: Range<usize>) {
        let unit = self.unit;
        let tokens = &unit.code[code.clone()];
        approach.path = unit.fold(approach.path, tokens);
        let rest = code.end..unit.code.len();
        let has_arguments = unit.code.get(code.end).is_some_and(|next| next.sign == b'(');
        let around = &unit.code[code.start..if has_arguments { unit.past(rest) } else { code.end }];
        let counters = &approach.counters[..approach.counter_count];
        approach.is_followed |= tokens.iter().any(|token| {
            (is_one_of(token, &self.followed.names) && !counters.contains(&token.hash))
                || self.names.leads_to(token, around, self.followed)
        });
    }

    /// Takes the parentheses of a `for`, which may declare a name of the loop or set a followed one.
    fn enter_for(&mut self, approach: &mut Approach, head: Range<usize>) {
        let tokens = &self.unit.code[head.clone()];
        if self.names.opening(&tokens[1..]) != Opening::Plain {
            approach.declared =
                approach.declared.wrapping_add(self.declared(head.start + 1..head.end));
        }
        let [_, counter, operator, rest @ ..] = tokens else { return };
        let end = rest.iter().find(|token| token.sign == b';' || token.hash == counter.hash);
        if operator.sign == b'='
            && is_one_of(counter, &self.followed.names)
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

    /// Where a statement that may be a declaration ends. Fails, with the end of its head, for one
    /// that leads to a block or to the guard.
    fn declaration_end(&self, Range { start, end }: Range<usize>) -> Result<usize, usize> {
        let (unit, mut next) = (self.unit, start + 1);
        if next < end && unit.code[next].sign == b'(' {
            next = unit.past(next..end);
        }
        if next < end && unit.code[next].sign == b'{' && !unit.code[start].is_among(QUALIFIERS) {
            return Err(next);
        }
        next = unit.past(start..end);
        while next < end && unit.code[next - 1].sign != b';' {
            next = unit.past(next..end);
        }
        if (start..next).contains(&self.guarded.start) { Err(self.guarded.start) } else { Ok(next) }
    }

    /// Braces around one statement make no difference, as an extraction may add them.
    fn block(&mut self, mut outer: Approach, Range { start: mut at, end }: Range<usize>) {
        let unit = self.unit;
        let (code, mut approach, mut start, mut first) = (&unit.code, outer, at, at);
        while at < end {
            let pragma = unit.hash_of(code[at].pragma);
            if pragma != 0 {
                approach.pragmas = mix(approach.pragmas, pragma);
            }
            let mut next = unit.past(at..end);
            let mut declaration = None;
            match (at == first && at != self.guarded.start)
                .then(|| self.names.opening(&code[at..end]))
            {
                Some(Opening::Prefix(length)) => {
                    first = at + length;
                    approach.declared = approach.declared.wrapping_add(self.declared(at..first));
                }
                Some(Opening::Doubtful) => {
                    let stop = self.declaration_end(at..end);
                    let declared = self.declared(at..stop.unwrap_or_else(|head| head));
                    approach.declared = approach.declared.wrapping_add(declared);
                    outer.declared = outer.declared.wrapping_add(declared);
                    declaration = stop.ok();
                }
                _ => {}
            }
            if at == self.guarded.start {
                let mut hash = mix(mix(approach.pragmas, approach.declared), self.addresses);
                if !self.followed.is_empty() {
                    hash = mix(mix(hash, approach.path), self.next_ordinal());
                }
                (self.surroundings, next) = (Some(hash), self.guarded.end);
            } else if let Some(stop) = declaration {
                next = stop;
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
            (approach, start, first, at) = (outer, next, next, next);
        }
    }
}
