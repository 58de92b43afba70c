//! Which macros an expansion rests on.

use std::collections::HashSet;

use crate::stream::{Invocation, Macro, MacroEvent, Provider, Role, Stream, Test, Text};

/// Words of attributes that change no result, without their underscores.
const HINTS: &str = "( , ) forceinline attribute declspec always_inline noinline unused \
    hot cold pure dllexport dllimport visibility \"default\" \"hidden\" host device";

fn is_number(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
}

/// Whether `name` can be pasted together from `parts`.
fn is_pasted_from(name: &str, parts: &[Text]) -> bool {
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    for at in (0..name.len()).filter(|&at| name.is_char_boundary(at)) {
        for part in parts {
            if reached[at] && name[at..].starts_with(&**part) {
                reached[at + part.len()] = true;
            }
        }
    }
    reached[name.len()]
}

impl Stream {
    /// `words`, and all that the macros among them lead to after `time` events. A macro that
    /// `stop` accepts is left out, with what only it leads to.
    pub(super) fn reach(
        &self,
        words: &[Text],
        time: usize,
        stop: &dyn Fn(&str) -> bool,
    ) -> Vec<Text> {
        let mut seen = HashSet::new();
        let mut reached: Vec<Text> = Vec::new();
        let mut waiting: Vec<Text> = words.iter().rev().cloned().collect();
        while let Some(word) = waiting.pop() {
            if seen.insert(word.clone()) && !stop(&word) {
                if let Some((_, Macro { parameters, body, .. })) = self.macro_at(&word, time) {
                    let is_own =
                        |inner: &&Text| !parameters.iter().flatten().any(|name| name == *inner);
                    waiting.extend(body.iter().rev().filter(is_own).cloned());
                }
                reached.push(word);
            }
            if waiting.is_empty() && seen.contains("##") {
                let unseen = self.history.keys().filter(|name| !seen.contains(*name));
                waiting.extend(unseen.filter(|name| is_pasted_from(name, &reached)).cloned());
                waiting.sort();
            }
        }
        reached
    }

    /// The definitions that `name` expands through.
    pub(super) fn definitions(&self, name: &str, time: usize) -> Vec<(&MacroEvent, &Macro)> {
        let reached = self.reach(&[name.into()], time, &|_| false);
        reached.iter().filter_map(|word| self.macro_at(word, time)).collect()
    }

    /// Whether the macro is a plain number that the invocation leaves out.
    pub(super) fn drops(&self, invocation: &Invocation, name: &str) -> bool {
        let output = &self.tokens[invocation.tokens.clone()];
        matches!(self.macro_at(name, invocation.time), Some((_, Macro { parameters: None, body, .. }))
        if matches!(&body[..], [number] if is_number(number) && output.iter().all(|token| token.text != *number)))
    }

    /// The names on which a test in a condition rests.
    pub(super) fn names_in(&self, test: &Test) -> Vec<Text> {
        let words = std::slice::from_ref(&test.name);
        let mut names =
            if test.by_value { self.reach(words, test.time, &|_| false) } else { words.to_vec() };
        names.retain(|name| {
            name.starts_with(|c: char| c == '_' || c.is_alphabetic()) && &**name != "defined"
        });
        names
    }

    /// Whether every definition of `name`, taken or not, is a hint that changes no result.
    pub(super) fn is_hint(&self, name: &str, time: usize) -> bool {
        let definitions = self.events_for(name, time).flat_map(|event| &event.definition);
        let is_hint = |body: &Vec<Text>| {
            let is_attribute =
                body.iter().any(|word| matches!(&**word, "__attribute__" | "__declspec"));
            body.iter().all(|word| match word.trim_matches('_') {
                "restrict" | "inline" => true,
                bare => {
                    (is_attribute || word.starts_with("__"))
                        && HINTS.split(' ').any(|hint| hint == bare)
                }
            })
        };
        let mut bodies =
            definitions.map(|found| &found.body).filter(|body| !body.is_empty()).peekable();
        bodies.peek().is_some() && bodies.all(is_hint)
    }

    /// Whether a compiler may have another value for this macro of a built-in header. It has the
    /// project's, if the project has one for where the header lacks the macro.
    pub(crate) fn is_guessed(&self, name: &str) -> bool {
        let mut events = self.events_for(name, usize::MAX);
        ["__GNUC", "__STDC_VERSION", "_POSIX_VERSION"].iter().any(|start| name.starts_with(start))
            || events.any(|event| event.provider == Provider::Project)
    }

    /// The conditionals that decide what `name` is after `time` events, by index.
    pub(super) fn deciders(&self, name: &str, time: usize) -> Vec<usize> {
        let is_ignored = |event: &MacroEvent| {
            event.provider == Provider::Library
                && match name {
                    // Any other `assert` is host code, which generated code asserts too.
                    "assert" => self
                        .macro_at(name, time)
                        .is_none_or(|found| found.1.body.contains(&name.into())),
                    _ => !self.is_guessed(name),
                }
        };
        let mut deciders = Vec::new();
        for event in self.events_for(name, time).filter(|event| !is_ignored(event)) {
            if self.is_settled(event) {
                deciders.clear();
            }
            deciders.extend(&event.conditionals);
        }
        deciders
    }

    /// Whether the event is in a file, and happens under any flags.
    pub(super) fn is_settled(&self, event: &MacroEvent) -> bool {
        let is_plain = |&index: &usize| self.conditionals[index].role == Role::IncludeGuard;
        event.provider == Provider::Project
            && !event.skipped
            && event.conditionals.iter().all(is_plain)
    }
}
