//! `threadprivate` variables: whether a team may read what the threads of an earlier one left in theirs.
//!
//! This is decided on tokens, as it concerns functions that are never lowered.

use std::sync::Arc;

use kernlift_ir::Construct;

use crate::directive::Meaning;
use crate::stream::{Pragma, Stream, Tokens};
use crate::{Build, Parsed, Sources, Unit};

/// How far the callers of a function are followed.
const DEEPEST: usize = 8;

impl Stream {
    /// The names that a pragma makes `threadprivate`.
    pub(crate) fn made_thread_private<'s>(
        &'s self,
        pragma: &'s Pragma,
    ) -> impl Iterator<Item = &'s str> {
        let is_one = pragma.words.get(1).is_some_and(|word| &**word == "threadprivate");
        let written = pragma.words.iter().skip(2).map(|word| &**word);
        written.chain(pragma.tokens.clone().map(|at| self.text(at))).filter(move |_| is_one)
    }

    pub(crate) fn thread_private(&self) -> impl Iterator<Item = &str> {
        self.pragmas.iter().flat_map(|pragma| self.made_thread_private(pragma))
    }

    /// Whether each thread sets `name` in a statement of `region` itself, before it comes to `at`.
    fn is_set_before(&self, name: &str, region: Tokens, at: usize) -> bool {
        let sets = |start: &usize| {
            matches!(self.before(*start), "{" | ";" | "}")
                && self.text(*start) == name
                && self.text(start + 1) == "="
                && self.directives_at(*start).next().is_none()
        };
        self.text(region.start) == "{"
            && !region.clone().any(|at| self.text(at) == "goto")
            && self
                .outer(region.start + 1..at)
                .find(sets)
                .is_some_and(|start| self.statement_end(start, region.end) <= at)
    }

    /// Whether the variable at `at`, or a part of it, is only assigned to.
    fn is_only_stored(&self, at: usize) -> bool {
        let mut after = at + 1;
        while matches!(self.text(after), "[" | ".") {
            after = if self.text(after) == "." { after + 2 } else { self.skip(after) };
        }
        self.text(after) == "=" && self.before(at) != "*"
    }
}

struct Search<'a> {
    root: &'a Unit,
    sources: &'a dyn Sources,
    variable: &'a str,
}

impl Search<'_> {
    /// Whether no thread but the first meets `name` with an old value in the variable.
    fn is_harmless(&self, name: &str, depth: usize) -> bool {
        let units = self.root.project_mentioning(&[name], self.sources);
        let mentions = |unit: &'_ Arc<Parsed>| {
            let bodies = unit.outline.definitions.iter().flat_map(|function| function.body.clone());
            bodies.flatten().filter(|&at| unit.text(at) == name).collect::<Vec<_>>()
        };
        let is_in_table = |unit: &Arc<Parsed>| {
            let is_declared = |at| unit.outline.declarations(name).iter().any(|it| it.name == at);
            (0..unit.code_end).any(|at| {
                unit.text(at) == name && unit.function_at(at).is_none() && !is_declared(at)
            })
        };
        let mut all = units
            .iter()
            .flat_map(|unit| mentions(unit).into_iter().map(move |at| (unit, at)))
            .peekable();
        depth < DEEPEST
            && !units.iter().any(is_in_table)
            && all.peek().is_some()
            && all.all(|(unit, at)| match name == self.variable {
                true => self.is_plain_store(unit, at) || self.is_harmless_at(unit, at, depth),
                false => unit.text(at + 1) == "(" && self.is_harmless_at(unit, at, depth),
            })
    }

    /// A store through a pointer reads that pointer.
    fn is_plain_store(&self, unit: &Parsed, at: usize) -> bool {
        let mut declarations = unit.outline.declarations(self.variable).iter();
        let is_array = declarations.any(|global| {
            unit.text(global.name + 1) == "["
                && !unit.has_word(global.entry.declarator.clone(), "*")
        });
        unit.is_only_stored(at) && (unit.text(at + 1) == "=" || is_array)
    }

    fn is_harmless_at(&self, unit: &Parsed, at: usize, depth: usize) -> bool {
        let Some(function) = unit.function_at(at) else { return false };
        let whole = function.extent();
        for pragma in unit.pragmas_in(whole.start..at + 1).iter().rev() {
            let region = pragma.position..unit.statement_end(pragma.position, whole.end);
            let mut directives = unit.directives_at(pragma.position);
            let team = directives.find(|(_, written)| written.is(Construct::Threads));
            let Some((pragma, written)) = team.filter(|_| region.contains(&at)) else { continue };
            let copied = written.clauses.iter().filter(|clause| clause.meaning == Meaning::CopyIn);
            let mut copied = copied.flat_map(|clause| clause.arguments.clone());
            return copied.any(|word| unit.text(pragma.tokens.start + word) == self.variable)
                || unit.is_set_before(self.variable, region, at);
        }
        let name = unit.text(function.name);
        name == "main" || self.is_harmless(name, depth + 1)
    }
}

impl Unit {
    /// In an extraction, a later edit could add such a team unnoticed.
    pub(crate) fn outlasts_teams(&self, variable: &str, sources: &dyn Sources) -> bool {
        sources.build() == Build::Unknown
            || !Search { root: self, sources, variable }.is_harmless(variable, 0)
    }
}
