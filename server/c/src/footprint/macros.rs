//! Which macros an expansion rests on.

use std::collections::HashSet;

use crate::stream::{Conditional, Invocation, Macro, MacroEvent, Provider, Stream, Text};

/// How the macros begin by which a compiler or a platform tells what it is.
const IDENTITIES: &str = "__GNUC __clang __llvm _MSC_ __INTEL __ICC __NVCC __NVCOMPILER __CUDA \
    __PGI __TINYC __MINGW __CYGWIN __STDC __STRICT_ANSI __cplusplus __has_ __OPTIMIZE _OPENMP \
    _OPENACC _WIN __APPLE __MACH __linux __unix __ELF __FreeBSD __ANDROID __EMSCRIPTEN __GLIBC \
    __x86_64 __amd64 __i386 __aarch64 __arm __ARM __powerpc __riscv _M_ __SSE __AVX __FMA __LP64";

pub fn is_compilers(name: &str) -> bool {
    IDENTITIES.split(' ').any(|prefix| name.starts_with(prefix))
}

/// Whether a system header may define `name` for itself, as `<stdint.h>` may `_STDINT_H`.
pub fn is_systems(name: &str) -> bool {
    name.starts_with('_') && !is_compilers(name)
}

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

    /// Whether every definition of `name`, taken or not, is a hint that changes no result.
    pub(super) fn is_hint(&self, name: &str, time: usize) -> bool {
        let definitions = self.events_for(name, time).flat_map(|event| &event.definition);
        let mut words =
            definitions.flat_map(|found| &found.body).map(|word| word.trim_matches('_')).peekable();
        words.peek().is_some() && words.all(|word| matches!(word, "restrict" | "inline"))
    }

    /// The conditionals around every `#define` and `#undef` of `name`, taken or not, by index.
    pub(super) fn deciders(&self, name: &str, time: usize) -> impl Iterator<Item = usize> {
        let events =
            self.events_for(name, time).filter(|event| event.provider != Provider::Library);
        events.flat_map(|event| event.conditionals.iter().copied())
    }
}

impl Conditional {
    pub(super) fn is_about_compiler(&self) -> bool {
        !self.tests.is_empty() && self.tests.iter().all(|test| is_compilers(&test.name))
    }

    /// Whether it weighs the compiler's macros together with those of system headers, which are not read.
    pub(super) fn is_about_system(&self) -> bool {
        let tests = |is_such: fn(&str) -> bool| self.tests.iter().any(|test| is_such(&test.name));
        // A quoted header would be looked for from the generated file.
        tests(is_compilers) && tests(is_systems) && !tests(|name| name.starts_with("__has_"))
    }
}
