//! Library functions that no device has, but that can be written in C for one.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use kernlift_ir::{Code, FuncId, Span};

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
        let name = match parsed.text(at).trim_start_matches("__builtin_") {
            name @ ("sincos" | "modf" | "frexp") => format!("{name}_double"),
            name @ ("sincosf" | "modff" | "frexpf") => format!("{}_float", &name[..name.len() - 1]),
            _ => return None,
        };
        let global = self.is_library_call(at).then(|| UNIT.definition(&name))??;
        let unit = self.unit_of(&UNIT);
        self.stand_in = Some((unit, span));
        let function = self.defined_function(unit, global);
        self.function_body(function);
        Some(function)
    }
}
