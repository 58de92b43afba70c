//! What names mean.

use std::collections::HashMap;

use itertools::Itertools;
use kernlift_ir::{Code, FileId, Span, Storage, Type, Unsupported, Var, VarId};

use super::Lowerer;
use crate::Parsed;
use crate::stream::{Text, Tokens};
use crate::syntax::Meaning;
use crate::trail::EntityId;

#[derive(Clone)]
pub enum Binding {
    Variable(VarId),
    Typedef(Type),
    Enumerator(i128, Type),
    Function,
    /// Its declaration could not be lowered, for this reason.
    Unknown(String),
}

#[derive(Clone)]
pub struct Named {
    pub binding: Binding,
    pub entity: EntityId,
}

#[derive(Default)]
pub struct Scope {
    pub names: HashMap<Text, Named>,
    pub tags: HashMap<Text, (Type, EntityId)>,
    pub end: usize,
}

fn local<'a>(scopes: &'a [Scope], name: &str) -> Option<&'a Named> {
    scopes.iter().rev().find_map(|scope| scope.names.get(name))
}

pub fn meaning(scopes: &[Scope], parsed: &Parsed, name: &str) -> Meaning {
    match local(scopes, name) {
        Some(Named { binding: Binding::Typedef(_), .. }) => Meaning::Type,
        Some(_) => Meaning::Value,
        None => parsed.outline.meaning(name),
    }
}

impl Lowerer<'_> {
    pub(super) fn meaning(&self, name: &str) -> Meaning {
        meaning(&self.frame.scopes, &self.parsed(), name)
    }

    pub(super) fn specifiers(&self, tokens: Tokens) -> Tokens {
        self.parsed().specifiers(tokens, &|name| self.meaning(name))
    }

    /// Runs `work` in a new scope that ends before the token `end`.
    pub(super) fn scoped<T>(&mut self, end: usize, work: impl FnOnce(&mut Self) -> T) -> T {
        self.frame.scopes.push(Scope { end, ..Scope::default() });
        let result = work(self);
        self.frame.scopes.pop();
        result
    }

    /// Looks up the name at `at`, and notes the reference.
    pub(super) fn resolve(&mut self, at: usize) -> Option<Binding> {
        let name = self.parsed().tokens[at].text.clone();
        let named = local(&self.frame.scopes, &name).cloned().or_else(|| self.global(&name))?;
        self.unit().references.insert(at, named.entity);
        Some(named.binding)
    }

    /// Declares the name at `at` in the innermost scope.
    pub(super) fn bind(&mut self, at: usize, binding: Binding, entity: EntityId) {
        let parsed = self.parsed();
        let name = parsed.tokens[at].text.clone();
        let Some(scope) = self.frame.scopes.last_mut() else {
            self.file().names.insert(name, Named { binding, entity });
            return;
        };
        let end = scope.end;
        if let (Binding::Variable(var), true) = (&binding, self.frame.is_entry) {
            let (start, last) = (parsed.main_offset(at), parsed.span(end - 1..end));
            let span = Span { file: FileId::MAIN, start, end: last.end };
            self.program.vars[var.0 as usize].scope.get_or_insert(span);
        }
        scope.names.insert(name.clone(), Named { binding, entity });
        self.unit().locals.push((name, at..end));
    }

    pub(super) fn new_variable(
        &mut self,
        name: &str,
        ty: Type,
        storage: Storage,
        span: Span,
    ) -> VarId {
        let name = name.into();
        self.program.vars.push(Var { name, ty, storage, constant: None, scope: None, span });
        VarId(self.program.vars.len() as u32 - 1)
    }

    pub(super) fn variable(&mut self, var: VarId) -> &mut Var {
        &mut self.program.vars[var.0 as usize]
    }

    /// Code that cannot be lowered, with every variable that it names.
    pub(super) fn unsupported(
        &mut self,
        code: Code,
        reason: String,
        tokens: Tokens,
    ) -> Unsupported {
        let parsed = self.parsed();
        let names = tokens
            .filter(|&at| parsed.is_identifier(at) && !matches!(parsed.before(at), "." | "->"));
        let variables = names.filter_map(|at| match self.resolve(at)? {
            Binding::Variable(var) => Some(var),
            _ => None,
        });
        Unsupported { code, reason, mentions: variables.unique().collect() }
    }

    pub(super) fn undeclared(&self, at: usize) -> String {
        let parsed = self.parsed();
        match parsed.text(at) {
            name @ ("__LINE__" | "__COUNTER__" | "__FILE__" | "__func__" | "__FUNCTION__") => {
                format!("{name} depends on where the code stands")
            }
            name => format!("{name} is not declared {}", parsed.nowhere()),
        }
    }

    /// Why `tokens` could not be parsed, which is most often a macro that was not read.
    pub(super) fn syntax_error(&self, tokens: Tokens) -> String {
        let parsed = self.parsed();
        let is_unknown = |&at: &usize| {
            parsed.is_identifier(at)
                && !matches!(parsed.before(at), "." | "->" | "struct" | "union" | "enum")
                && self.meaning(parsed.text(at)) == Meaning::Undeclared
        };
        match tokens.clone().find(is_unknown).filter(|_| !parsed.unread.is_empty()) {
            Some(at) => self.undeclared(at),
            None => format!("`{}` could not be parsed", self.quote(self.span(tokens))),
        }
    }
}
