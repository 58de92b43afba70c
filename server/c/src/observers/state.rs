//! What arithmetic leaves behind in the C library, and the code that reads and resets it.

use kernlift_ir::{Builtin, Expr, ExprKind, Program};

use crate::Parsed;
use crate::stream::{TokenKind, Tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Errno,
    ExceptionFlags,
    /// The sign that `lgamma` stores.
    Signgam,
}

/// The math functions that have no domain or range error.
const TOTAL: [&str; 9] =
    ["ceil", "copysign", "fabs", "floor", "fmax", "fmin", "rint", "round", "trunc"];

/// Standard C's come first.
const FLAG_READERS: [&str; 7] = [
    "fetestexcept",
    "fegetexceptflag",
    "_MM_GET_EXCEPTION_STATE",
    "_mm_getcsr",
    "stmxcsr",
    "_statusfp",
    "_clearfp",
];

impl State {
    pub const ALL: [State; 3] = [State::Errno, State::ExceptionFlags, State::Signgam];

    pub fn name(self) -> &'static str {
        match self {
            State::Errno => "errno",
            State::ExceptionFlags => "the floating-point exception flags",
            State::Signgam => "signgam",
        }
    }

    /// The statement after which what came before no longer shows.
    pub fn reset(self) -> &'static str {
        match self {
            State::Errno => "errno = 0;",
            State::ExceptionFlags => "feclearexcept(FE_ALL_EXCEPT);",
            State::Signgam => "signgam = 1;",
        }
    }

    pub fn may_be_set_by(self, program: &Program) -> bool {
        let mut may_be = false;
        for definition in program.functions.iter().flat_map(|function| &function.definition) {
            definition.body.walk_exprs(&mut |expr| may_be = may_be || self.is_set_by(expr));
        }
        may_be
    }

    pub fn is_set_by(self, expr: &Expr) -> bool {
        match (self, &expr.kind) {
            (State::Errno, ExprKind::Builtin(Builtin::Math(function, _), _)) => {
                !TOTAL.contains(&function.name)
            }
            (State::Signgam, ExprKind::Builtin(Builtin::Math(function, _), _)) => {
                function.name == "lgamma"
            }
            (State::ExceptionFlags, kind) => {
                let computes = matches!(
                    kind,
                    ExprKind::Binary(..)
                        | ExprKind::Update { .. }
                        | ExprKind::Step { .. }
                        | ExprKind::Convert { .. }
                        | ExprKind::Builtin(..)
                );
                computes
                    && expr
                        .operands()
                        .into_iter()
                        .chain([expr])
                        .any(|part| part.ty.float().is_some())
            }
            _ => false,
        }
    }

    pub fn standard_readers(self) -> &'static [&'static str] {
        match self {
            State::Errno => &["errno", "perror"],
            State::ExceptionFlags => &FLAG_READERS[..2],
            State::Signgam => &["signgam"],
        }
    }

    /// A file that reads the state has one of these in its text, or in that of a header.
    pub fn words(self) -> &'static [&'static str] {
        match self {
            State::Errno => &["errno", "perror", "%m", "err.h"],
            State::ExceptionFlags => &FLAG_READERS,
            State::Signgam => &["signgam"],
        }
    }

    pub fn is_read_at(self, unit: &Parsed, at: usize) -> bool {
        let text = unit.text(at);
        let is_loaded =
            || unit.text(at + 1) != "=" && !matches!(unit.before(at), "." | "->" | "int");
        match (self, text) {
            (State::Errno, "errno") | (State::Signgam, "signgam") => is_loaded(),
            (State::Errno, "perror" | "__errno_location") => true,
            (State::Errno, "err" | "warn" | "verr" | "vwarn") => {
                unit.text(at + 1) == "("
                    && unit.system_headers.iter().any(|found| &*found.0 == "err.h")
            }
            (State::Errno, _) => {
                unit.is(at, TokenKind::String) && !unit.is_quote(at) && prints_error(text)
            }
            // The control bits are in the same register.
            (State::ExceptionFlags, "_mm_getcsr")
                if unit.text(at.wrapping_sub(2)) == "_mm_setcsr" =>
            {
                false
            }
            (State::ExceptionFlags, _) => {
                text.len() > 6 && FLAG_READERS.iter().any(|reader| text.ends_with(reader))
            }
            (State::Signgam, _) => false,
        }
    }

    /// Whether a statement gives the state a value of its own, as far as the `read` can see.
    pub fn is_reset_by(self, unit: &Parsed, statement: &Tokens, read: Option<usize>) -> bool {
        let first = statement.start;
        match (self, unit.text(first), unit.text(first + 1)) {
            (State::Errno, "errno", "=") | (State::Signgam, "signgam", "=") => true,
            (State::ExceptionFlags, "fesetenv" | "feholdexcept", "(") => true,
            (State::ExceptionFlags, "feclearexcept", "(") => {
                let cleared = unit.spell(unit.inside(first + 1));
                cleared == "FE_ALL_EXCEPT"
                    || read.is_some_and(|at| {
                        unit.text(at) == "fetestexcept"
                            && unit.spell(unit.inside(at + 1)) == cleared
                    })
            }
            _ => false,
        }
    }
}

/// Whether a string has `printf`'s `%m`. With a year beside it, that is a month.
fn prints_error(string: &str) -> bool {
    let format = string.replace("%%", "");
    format.contains("%m") && !format.to_lowercase().contains("%y")
}
