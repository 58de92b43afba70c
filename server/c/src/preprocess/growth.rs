//! Works out how long an expansion would be, before the expander spends time and memory on it.

use kernlift_ir::limits::{MACRO_DEPTH, MACRO_TOKENS};
use rucc_base::Symbol;
use rucc_lex::Punct;
use rucc_pp::{MacroDef, MacroTable, Tok};

pub enum Excess {
    Length,
    Depth,
}

pub struct Forecast<'t> {
    table: &'t MacroTable,
    /// The macros that are being expanded.
    open: Vec<Symbol>,
    /// The tokens that have been looked at.
    steps: usize,
}

/// The arguments in the parentheses that `tokens` begin with, and the tokens after those.
fn arguments(tokens: &[Tok]) -> Option<(Vec<&[Tok]>, &[Tok])> {
    tokens.first().filter(|first| first.is(Punct::LParen))?;
    let (mut all, mut start, mut depth) = (Vec::new(), 1, 0);
    for (at, tok) in tokens.iter().enumerate() {
        depth += i32::from(tok.is(Punct::LParen)) - i32::from(tok.is(Punct::RParen));
        if depth == 0 || (depth == 1 && tok.is(Punct::Comma)) {
            all.push(&tokens[start..at]);
            start = at + 1;
        }
        if depth == 0 {
            return Some((all, &tokens[start..]));
        }
    }
    None
}

impl<'t> Forecast<'t> {
    /// The work of expanding `tokens`, in tokens, or else the name that is too much.
    pub fn of(table: &'t MacroTable, mut tokens: &[Tok]) -> Result<usize, (Tok, Excess)> {
        let (mut forecast, mut work) = (Forecast { table, open: Vec::new(), steps: 0 }, 0);
        while let Some(&first) = tokens.first() {
            let length =
                forecast.first(&mut tokens, &|_| None).map_err(|problem| (first, problem))?;
            work += length.max(std::mem::take(&mut forecast.steps));
        }
        Ok(work)
    }

    fn all(
        &mut self,
        mut tokens: &[Tok],
        parameter: &dyn Fn(Symbol) -> Option<usize>,
    ) -> Result<usize, Excess> {
        let mut length = 0;
        while !tokens.is_empty() {
            length += self.first(&mut tokens, parameter)?;
        }
        if length.max(self.steps / 4) > MACRO_TOKENS { Err(Excess::Length) } else { Ok(length) }
    }

    /// Takes the first token, or the invocation that it begins, and gives the length of its expansion.
    fn first(
        &mut self,
        tokens: &mut &[Tok],
        parameter: &dyn Fn(Symbol) -> Option<usize>,
    ) -> Result<usize, Excess> {
        self.steps += 1;
        let Some(name) = tokens.split_off_first().and_then(|first| first.ident()) else {
            return Ok(1);
        };
        let found = self.table.lookup(name).filter(|_| !self.open.contains(&name));
        match (parameter(name), found) {
            (Some(length), _) => Ok(length),
            (None, Some(definition)) if !definition.function_like => self.body(definition, &[]),
            (None, Some(definition)) => {
                let Some((given, rest)) = arguments(tokens) else { return Ok(1) };
                *tokens = rest;
                let lengths = given.into_iter().map(|argument| self.all(argument, parameter));
                let lengths: Vec<_> = lengths.collect::<Result<_, _>>()?;
                self.body(definition, &lengths)
            }
            (None, None) => Ok(1),
        }
    }

    fn body(&mut self, definition: &MacroDef, given: &[usize]) -> Result<usize, Excess> {
        if self.open.len() == MACRO_DEPTH {
            return Err(Excess::Depth);
        }
        let parameter = |name: Symbol| {
            let rest = given.get(definition.param_index(name)?..).unwrap_or_default();
            let count = if definition.variadic == Some(name) { rest.len() } else { 1 };
            Some(rest.iter().take(count).sum())
        };
        let body: Vec<_> = definition.body.iter().copied().map(Tok::new).collect();
        self.open.push(definition.name);
        let length = self.all(&body, &parameter);
        self.open.pop();
        length
    }
}
