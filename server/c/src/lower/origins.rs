//! The macros behind expressions and types.

use kernlift_ir::{Expr, Origin, Pin, Type};

use super::Lowerer;
use super::constant::as_literal;
use crate::stream::{MarkKind, Provider, Stream, Tokens, contains};
use crate::syntax::{Kind, Node};
use crate::trail::Candidate;

/// Whether `tokens` are an expression in `node` that is lowered as it stands.
fn has_operand(node: &Node, tokens: &Tokens) -> bool {
    let operands = match (node.kind, &node.children[..]) {
        (Kind::Group | Kind::List | Kind::Designated, children) => children,
        (Kind::Typed | Kind::FieldDesignator | Kind::IndexDesignator, _) => return false,
        _ if node.tokens == *tokens => return true,
        (Kind::Sizeof | Kind::Generic, _) => return false,
        (Kind::Call, [_, rest @ ..]) | (Kind::Member, [rest @ .., _]) | (_, rest) => rest,
    };
    let holds = |inner: &&Node| contains(&inner.tokens, tokens);
    operands.iter().find(holds).is_some_and(|inner| has_operand(inner, tokens))
}

fn is_library_macro(stream: &Stream, name: &str, at: usize) -> bool {
    let found = stream.macro_at(name, stream.time_at(at));
    found.is_none_or(|(event, _)| event.provider == Provider::Library)
}

impl Lowerer<'_> {
    pub(super) fn candidate(&mut self, tokens: Tokens, pin: Pin, mark: Option<usize>) {
        self.unit().candidates.entry(tokens.start).or_default().push(Candidate {
            tokens,
            pin,
            mark,
        });
    }

    /// Keeps each invocation that is exactly `node`, if every use of every argument is an operand.
    pub(super) fn keep_macros(&mut self, node: &Node) {
        let parsed = self.parsed();
        for &mark in parsed.marks_on(&node.tokens) {
            let MarkKind::Function { name, parameters, uses } = &parsed.marks[mark].kind else {
                continue;
            };
            let arguments: Vec<_> = (1..=*uses)
                .filter_map(|step| match parsed.marks[mark + step].kind {
                    MarkKind::Argument { index, back } if back == step => {
                        Some((index, &parsed.marks[mark + step].tokens))
                    }
                    _ => None,
                })
                .collect();
            let is_used = |parameter| arguments.iter().any(|&(index, _)| index == parameter);
            if (0..parameters.len()).all(is_used)
                && arguments.iter().all(|(_, tokens)| has_operand(node, tokens))
                && !is_library_macro(&parsed, name, node.tokens.start)
            {
                self.file().kept_macros.insert(mark);
            }
        }
    }

    pub(super) fn add_origins(&mut self, expr: &mut Expr, tokens: &Tokens) {
        let parsed = self.parsed();
        for &mark in parsed.marks_on(tokens).iter().rev() {
            let origin = match &parsed.marks[mark].kind {
                MarkKind::Object(name) if as_literal(expr).is_some() => {
                    let is_library = is_library_macro(&parsed, name, tokens.start);
                    if !is_library || parsed.is_guessed(name) {
                        self.value_candidate(name.to_string(), expr, tokens.clone(), Some(mark));
                    }
                    if is_library && !name.starts_with(|first: char| first.is_ascii_uppercase()) {
                        continue;
                    }
                    Origin::Constant(name.clone())
                }
                MarkKind::Function { name, parameters, .. }
                    if self.file().kept_macros.contains(&mark) =>
                {
                    Origin::Macro { name: name.clone(), parameters: parameters.clone() }
                }
                &MarkKind::Argument { index, back }
                    if self.file().kept_macros.contains(&(mark - back)) =>
                {
                    Origin::Argument(index)
                }
                _ => continue,
            };
            if expr.origins.first() != Some(&origin) || !matches!(origin, Origin::Constant(_)) {
                expr.origins.insert(0, origin);
            }
        }
    }

    /// Names an arithmetic type after the outermost macro that is all of its `typed` tokens.
    pub(super) fn with_macro_alias(&mut self, mut ty: Type, typed: Tokens) -> Type {
        let parsed = self.parsed();
        for &mark in parsed.marks_on(&typed).iter().rev() {
            if let MarkKind::Object(name) = &parsed.marks[mark].kind
                && !is_library_macro(&parsed, name, typed.start)
                && !parsed.has_word(typed.clone(), "enum")
            {
                let pin = Pin::Type { name: name.to_string(), ty: ty.unqualified() };
                self.candidate(typed.clone(), pin, Some(mark));
                ty.alias = Some(name.clone());
                self.program.type_macros.insert(name.clone());
            }
        }
        ty
    }
}
