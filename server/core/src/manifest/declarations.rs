//! Cuts a unit into its declarations and functions.

use std::ops::Range;

use super::names::{BODIES, Names, Wanted, exposed, is_one_of, past_group};
use super::tokens::{Kind, Token, Unit, hash_text};

/// A declaration or a function at file scope.
pub(super) struct Declaration {
    pub code: Range<usize>,
    pub hash: u32,
    /// For a function, where its parameters and its body begin.
    pub function: Option<(usize, usize)>,
}

pub(super) fn declarations(unit: &Unit, names: &Names) -> Vec<Declaration> {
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
            let ends_macro = last == first || (last == first + 1 && open == last);
            if ends_macro
                && is_one_of(&code[first], &names.complete)
                && code[end].kind == Kind::Word
            {
                break (end, false);
            }
            last = end;
        };
        let (hash, function) =
            (unit.fold(1, &code[first..end]), is_function.then_some((open, last)));
        found.push(Declaration { code: first..end, hash, function });
        first = end;
    }
    found
}

/// The first name that a declaration declares, or else its tag.
pub(super) fn name_of(unit: &Unit, code: Range<usize>) -> String {
    let tokens = &unit.code[code];
    let outer = tokens.windows(2).filter(|pair| pair[0].depth == tokens[0].depth);
    let mut names =
        outer.filter(|pair| pair[0].kind == Kind::Word && !pair[0].is_among("__attribute__"));
    let name = names.find(|pair| pair[1].is_sign("=,;[(")).map(|pair| &pair[0]);
    match (name, tokens) {
        (Some(name), _) => unit.spelling(name),
        (None, [keyword, tag, ..]) if tag.kind == Kind::Word => {
            format!("{} {}", unit.spelling(keyword), unit.spelling(tag))
        }
        _ => "a declaration".to_owned(),
    }
}

impl Declaration {
    pub fn tokens<'u>(&self, unit: &'u Unit) -> &'u [Token] {
        &unit.code[self.code.clone()]
    }

    /// Its tokens but for bodies, lengths and initialisers, where no function gets a new meaning.
    pub fn head<'u>(&self, unit: &'u Unit) -> impl Iterator<Item = &'u Token> + use<'u> {
        let tokens = self.tokens(unit);
        exposed(tokens, BODIES).map(|at| &tokens[at])
    }

    pub fn name(&self, unit: &Unit) -> String {
        name_of(unit, self.code.clone())
    }

    pub fn is_static(&self, unit: &Unit) -> bool {
        self.head(unit).any(|token| token.depth == 0 && token.is_among("static"))
    }

    /// Whether it has a body or an initialiser.
    pub fn is_definition(&self, unit: &Unit) -> bool {
        self.head(unit).any(|token| token.is_sign("{="))
    }

    /// Whether it could give one of the `called` names another meaning.
    pub fn may_redefine(&self, unit: &Unit, names: &Names, called: &Wanted) -> bool {
        self.head(unit).any(|token| match (token.kind, unit.bytes_of(token)) {
            // As in `asm("name")`.
            (Kind::Literal, [_, inside @ .., _]) => called.names.contains(&hash_text(inside)),
            _ => {
                is_one_of(token, &called.names) || names.leads_to(token, self.tokens(unit), called)
            }
        })
    }

    /// Where the parameters and the braces around a position begin and end, whatever stands between them.
    pub fn function_around(&self, unit: &Unit, position: usize) -> Option<(usize, Range<usize>)> {
        let (mut at, mut open) = (self.code.start, self.code.start);
        while at < self.code.end {
            let next = unit.past(at..self.code.end);
            if unit.code[at].sign == b'{' && (at..next).contains(&position) {
                return Some((open, at..next));
            }
            let is_parameters = unit.code[at].sign == b'(' && unit.code[open].sign != b'(';
            open = if is_parameters { at } else { open };
            at = next;
        }
        None
    }

    /// The words that a function's body calls, members aside.
    pub fn callees<'u>(&self, unit: &'u Unit) -> impl Iterator<Item = &'u Token> + use<'u> {
        let body = self.function.map_or(&[][..], |(_, body)| &unit.code[body..self.code.end]);
        let calls = (1..body.len().saturating_sub(1)).filter(move |&at| {
            (body[at].kind, body[at + 1].sign) == (Kind::Word, b'(')
                && !body[at - 1].is_among(". ->")
                && body.get(past_group(body, at + 1)).is_none_or(|after| !after.is_sign("[("))
        });
        calls.map(move |at| &body[at])
    }
}
