//! Library functions that no device has, but that can be written in C for one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use kernlift_ir::{Code, Convention, FuncId, Rank, Span};

use super::Lowerer;
use super::scopes::Binding;
use crate::{Flags, Parsed, Sources};

/// A unit of its own, so that the user's macros do not reach it.
static UNIT: LazyLock<Arc<Parsed>> = LazyLock::new(|| {
    Parsed::new(Path::new("replacements.c"), &Embedded).expect("the replacements are C")
});

struct Embedded;

impl Sources for Embedded {
    fn read(&self, _: &Path) -> Option<Arc<[u8]>> {
        Some(include_bytes!("../../headers/replacements.c")[..].into())
    }

    fn flags(&self, _: &Path) -> Flags {
        Flags::default()
    }

    fn companions(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

impl Lowerer<'_> {
    /// Whether a loop can reach the name at `at`, and the project has nothing of that name.
    pub(super) fn is_library_call(&mut self, at: usize) -> bool {
        let parsed = self.parsed();
        let name = &parsed.tokens[at].text;
        let is_library = self.frame.in_loop
            && !parsed.is_renamed(name)
            && match self.resolve(at) {
                None => true,
                Some(Binding::Function) => {
                    !parsed.is_static(name)
                        && parsed.definition(name).is_none()
                        && self
                            .definition_elsewhere(name)
                            .is_err_and(|why| why.code == Code::UndefinedFunction)
                }
                Some(_) => false,
            };
        if is_library {
            self.note_library_call(at);
        }
        is_library
    }

    /// The function that stands in for the one named at `at`. All its code has the call's span.
    pub(super) fn replacement(&mut self, at: usize, span: Span) -> Option<FuncId> {
        let parsed = self.parsed();
        let has_wide_long = parsed.flags.int(Rank::Long, true).bits == 64;
        let (name, generator) = match parsed.text(at).trim_start_matches("__builtin_") {
            name @ ("sincos" | "modf" | "frexp") => (format!("{name}_double"), None),
            name @ ("sincosf" | "modff" | "frexpf") => {
                (format!("{}_float", &name[..name.len() - 1]), None)
            }
            "rand_r" => ("rand_r_step".to_owned(), Some(Convention::RandR)),
            "nrand48" | "jrand48" if !has_wide_long => return None,
            name @ ("erand48" | "nrand48" | "jrand48") => {
                (format!("{name}_step"), Some(Convention::Rand48))
            }
            _ => return None,
        };
        let function = self.is_library_call(at).then(|| self.replacement_named(&name, span))?;
        self.program.symbols.generators.extend(generator.map(|generator| (function, generator)));
        Some(function)
    }

    pub(super) fn replacement_named(&mut self, name: &str, span: Span) -> FuncId {
        let global = UNIT.definition(name).expect("there is such a replacement");
        let unit = self.unit_of(&UNIT);
        self.stand_in = Some((unit, span));
        let function = self.defined_function(unit, global);
        let known = self.wanted.len();
        self.function_body(function);
        while self.wanted.len() > known {
            self.wanted.pop().into_iter().for_each(|callee| self.function_body(callee));
        }
        function
    }
}
