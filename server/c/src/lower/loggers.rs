//! Functions with variable arguments that only print them, which the IR cannot hold.

use std::collections::BTreeSet;

use kernlift_ir::{FuncId, Logger, Type};

use super::Lowerer;
use super::scopes::Binding;
use crate::stream::Tokens;

/// What such a function may call.
const CALLED: &str = "va_start va_end va_copy vprintf vfprintf vsprintf vsnprintf printf fprintf \
                      sprintf snprintf puts fputs putchar putc fputc fflush perror strlen exit";

/// Whether a value leads to no further pointer that the program's own code could follow.
fn is_shallow(ty: &Type) -> bool {
    ty.is_arithmetic() || ty.pointee().is_some_and(|item| item.is_arithmetic() || item.is_stream())
}

impl Lowerer<'_> {
    /// Notes a function that touches nothing but numbers, streams, and what its arguments point to.
    pub(super) fn note_logger(&mut self, function: FuncId, body: Tokens) {
        let (parsed, mut streams) = (self.parsed(), BTreeSet::new());
        let is_harmless = |at: usize| {
            let word = parsed.text(at);
            if !parsed.is_identifier(at) {
                return !matches!(word, "static" | "extern") && !word.contains("asm");
            }
            if parsed.text(at + 1) == "(" {
                return CALLED.split_whitespace().any(|name| name == word)
                    && self.is_library_call(at);
            }
            match self.resolve(at) {
                None | Some(Binding::Typedef(_)) => true,
                Some(Binding::Variable(var)) => {
                    let found = &self.program[var];
                    match found.storage {
                        kernlift_ir::Storage::Static => {
                            let is_standard = matches!(word, "stdout" | "stderr");
                            let is_stream = found.ty.pointee().is_some_and(Type::is_stream);
                            streams.extend((is_stream && !is_standard).then_some(var));
                            found.ty.is_arithmetic() || is_standard || is_stream
                        }
                        _ => is_shallow(&found.ty),
                    }
                }
                Some(_) => false,
            }
        };
        if body.clone().all(is_harmless) {
            let may_exit = body.into_iter().any(|at| parsed.text(at) == "exit");
            self.program.symbols.loggers.insert(function, Logger { may_exit, streams });
        }
    }
}
