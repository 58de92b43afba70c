//! What the tokens of a unit show about a static variable.

use kernlift_ir::{Type, TypeKind};

use crate::Parsed;
use crate::stream::Tokens;

/// The same type, with constant elements.
pub(super) fn read_only(ty: &Type) -> Type {
    match ty.array() {
        Some((item, length)) => {
            Type { kind: TypeKind::Array(read_only(item), length.clone()).into(), ..ty.clone() }
        }
        None => Type { is_const: true, ..ty.clone() },
    }
}

impl Parsed {
    /// Whether all that `within` does with the variable declared at `declared` is to read numbers.
    pub(super) fn only_reads(&self, declared: usize, ty: &Type, mut within: Tokens) -> bool {
        let rank = std::iter::successors(ty.array(), |(item, _)| item.array()).count();
        let is_read = |at: usize| {
            let (mut start, mut end) = (at, at + 1);
            for _ in 0..rank {
                if self.text(end) != "[" {
                    return false;
                }
                end = self.skip(end);
            }
            while self.before(start) == "(" && self.text(end) == ")" {
                (start, end) = (start - 1, end + 1);
            }
            let (before, after) = (self.before(start), self.text(end));
            let is_store = after.ends_with('=') && !matches!(after, "==" | "!=" | "<=" | ">=");
            // A string comes before an operand of `asm`, and these may yield the place itself.
            let may_lend =
                before.ends_with('"') || before.starts_with("__") || self.is_in_selection(at);
            !is_store
                && !may_lend
                && !matches!(before, "&" | "++" | "--")
                && !matches!(after, "++" | "--")
        };
        let name = self.text(declared);
        let is_skipped = self.conditionals.iter().flat_map(|conditional| &conditional.skipped);
        (ty.element().is_arithmetic() || ty.pointee().is_some())
            && !ty.element().is_volatile
            && is_skipped.into_iter().all(|word| &**word != name)
            && within.all(|at| at == declared || self.text(at) != name || is_read(at))
    }

    /// Whether a token is part of a `_Generic` or the like.
    fn is_in_selection(&self, at: usize) -> bool {
        let statement = (0..at).rev().take_while(|&at| !matches!(self.text(at), ";" | "{" | "}"));
        statement
            .into_iter()
            .any(|at| matches!(self.text(at), "_Generic" | "__builtin_choose_expr"))
    }

    /// Whether only one `static` declaration of the unit has this name, so that its symbol tells it apart.
    pub(super) fn is_only_static(&self, name: &str) -> bool {
        let declarations = (0..self.code_end).filter(|&at| self.text(at) == "static");
        let declares = |&start: &usize| {
            let rest = self.outer(start..self.code_end);
            let mut words = rest.take_while(|&at| {
                self.text(at) != ";" && (self.text(at) != "{" || self.before(at) != ")")
            });
            words.any(|at| {
                self.text(at) == name
                    || self.text(at) == "("
                        && self.text(at + 1) == "*"
                        && self.inside(at).any(|at| self.text(at) == name)
            })
        };
        declarations.filter(declares).count() == 1
    }
}
