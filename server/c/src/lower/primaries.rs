//! Names and literals.

use kernlift_ir::{
    Expr, ExprKind, FileId, Initializer, IntType, Length, Origin, Rank, Span, StandIn, Storage,
    Type, TypeKind, VarId,
};

use super::scopes::Binding;
use super::types::qualified;
use super::{Lowerer, Outcome, fail};
use crate::literal;
use crate::stream::{TokenKind, Tokens};
use crate::trail::MAIN;

impl Lowerer<'_> {
    pub(super) fn int(&mut self, value: i128, ty: Type, span: Span) -> Expr {
        let value = ty.int().map_or(value, |int| int.wrap(value));
        self.make(ExprKind::Int { value, spelling: None }, ty, span)
    }

    pub(super) fn variable_at(&mut self, var: VarId, span: Span) -> Expr {
        self.make(ExprKind::Var(var), self.program[var].ty.clone(), span)
    }

    pub(super) fn primary(&mut self, tokens: Tokens, span: Span) -> Outcome<Expr> {
        let parsed = self.parsed();
        let at = tokens.start;
        match (parsed.tokens[at].kind, parsed.text(at)) {
            (_, "__builtin_offsetof") => self.offset_of(parsed.inside(at + 1), span),
            (TokenKind::Name, _) => self.name(at, span),
            (TokenKind::Number, text) => self.number(text, span),
            (TokenKind::Character, text) => {
                let Some(value) = literal::character(text, parsed.flags.plain_char()) else {
                    return fail(format!("{text} is not a plain character"));
                };
                let is_portable = (0..128).contains(&value) && text.len() <= 4 && text != "'\\e'";
                let spelling = is_portable.then(|| text.into());
                Ok(self.make(ExprKind::Int { value, spelling }, IntType::INT.into(), span))
            }
            (TokenKind::String, _) => self.string(tokens, span),
            (TokenKind::Punctuator, _) => self.statement_expression(tokens, span),
        }
    }

    fn name(&mut self, at: usize, span: Span) -> Outcome<Expr> {
        let name = self.parsed().tokens[at].text.clone();
        match self.resolve(at) {
            Some(Binding::Variable(var)) => {
                let value = self.variable_at(var, span);
                match self.frame.puns.get(&var).cloned() {
                    Some(declared) => self.cast(value, &declared, false),
                    None => Ok(value),
                }
            }
            Some(Binding::Enumerator(value, ty)) => {
                let mut expr = self.int(value, ty, span);
                self.value_candidate(name.to_string(), &expr, at..at + 1, None);
                expr.origins.push(Origin::Constant(name));
                Ok(expr)
            }
            Some(Binding::Function) => self.function_address(at, span),
            Some(Binding::Typedef(_)) => fail(format!("{name} is a type, but is used as a value")),
            Some(Binding::Unknown(reason)) => fail(reason),
            None => self.math_address(at, span).map_or_else(|| self.position(at, span), Ok),
        }
    }

    /// `__FILE__` and its kin. Of those only `__func__` is known, where it is not the guard's own.
    fn position(&mut self, at: usize, span: Span) -> Outcome<Expr> {
        let parsed = self.parsed();
        let known = ["__FILE__", "__LINE__", "__func__", "__FUNCTION__"];
        let Some(name) =
            known.into_iter().find(|name| *name == parsed.text(at) && self.frame.in_loop)
        else {
            return fail(self.undeclared(at));
        };
        let text = qualified(parsed.flags.plain_char().into(), true, false).pointer_to();
        let is_in_source = span.file == FileId::MAIN
            && memchr::memmem::find(parsed.bytes(FileId::MAIN), b"#line").is_none();
        let (ty, holds_at_guard) = match (name, self.frame.function) {
            // Compilers differ on the line of a macro whose arguments take several.
            ("__LINE__", _) => {
                let is_one_line = !parsed.bytes(span.file)[span.range()].contains(&b'\n');
                (IntType::INT.into(), is_in_source && is_one_line)
            }
            ("__FILE__", _) => (text, is_in_source),
            (_, Some(function)) if !self.frame.is_entry => {
                let bytes = self.program[function].name.clone().into_bytes();
                let items = self.items(bytes, &parsed.flags.plain_char().into(), span);
                return Ok(self.text(items, false, span));
            }
            _ => (text, true),
        };
        // These are arrays, whose size the stand-in lacks.
        if (at.saturating_sub(3)..at).any(|before| parsed.text(before) == "sizeof") {
            return fail(self.undeclared(at));
        }
        let what = StandIn::Position { name, holds_at_guard };
        let function =
            self.stand_in(what, name, ty.clone(), "depends on where the code stands", span);
        Ok(self.make(ExprKind::Call(function, Vec::new()), ty, span))
    }

    fn number(&mut self, text: &str, span: Span) -> Outcome<Expr> {
        let flags = &self.parsed().flags;
        if let Some(integer) = literal::integer(text) {
            let ranks = [Rank::Int, Rank::Long, Rank::LongLong].into_iter();
            let mut types = ranks
                .filter(|&rank| rank >= integer.rank)
                .flat_map(|rank| [flags.int(rank, true), flags.int(rank, false)])
                .filter(|int| {
                    if int.signed {
                        !integer.unsigned
                    } else {
                        integer.unsigned || integer.radix != 10
                    }
                });
            let Some(int) = types.find(|int| integer.value <= int.highest()) else {
                return fail(format!("{text} is too large for its type"));
            };
            let is_portable = integer.radix != 2 && !text.contains('\'');
            let spelling = is_portable.then(|| integer.digits.into());
            return Ok(self.make(
                ExprKind::Int { value: integer.value, spelling },
                int.into(),
                span,
            ));
        }
        let Some((value, float, digits)) = literal::float(text) else {
            if let Some(number) = self.imaginary(text, span) {
                return number;
            }
            if text.strip_suffix(['l', 'L']).is_some_and(|digits| digits.parse::<f64>().is_ok()) {
                return Ok(self.extended_literal(text, span));
            }
            return fail(match text.chars().last() {
                Some('l' | 'L') => format!("{text} is a long double, which no device has"),
                Some('i' | 'j') => {
                    format!("{} is complex, but neither a float nor a double", self.quote(span))
                }
                _ => format!("{text} is not a number that a device has"),
            });
        };
        let spelling = value.is_finite().then_some(digits);
        Ok(self.make(ExprKind::Float { value, spelling }, TypeKind::Float(float).into(), span))
    }

    /// The characters of adjacent strings, and the zero that ends them.
    pub(super) fn characters(
        &mut self,
        tokens: Tokens,
        item: &Type,
    ) -> Outcome<Vec<Option<Initializer>>> {
        let (parsed, span) = (self.parsed(), self.span(tokens.clone()));
        let Some(parts) =
            tokens.map(|at| literal::bytes(parsed.text(at))).collect::<Option<Vec<_>>>()
        else {
            return fail(format!("{} is not a plain string", self.quote(span)));
        };
        Ok(self.items(parts.concat(), item, span))
    }

    fn items(&mut self, bytes: Vec<u8>, item: &Type, span: Span) -> Vec<Option<Initializer>> {
        let character = |byte: u8| {
            let mut expr = self.int(byte.into(), item.unqualified(), span);
            if let ExprKind::Int { spelling, .. } = &mut expr.kind {
                let is_plain = (b' '..=b'~').contains(&byte) && !b"'\\".contains(&byte);
                *spelling = is_plain.then(|| format!("'{}'", char::from(byte)));
            }
            Some(Initializer::Value(expr))
        };
        bytes.into_iter().chain([0]).map(character).collect()
    }

    /// A string is a constant array without a name of its own.
    fn string(&mut self, tokens: Tokens, span: Span) -> Outcome<Expr> {
        let item = Type::from(self.parsed().flags.plain_char());
        let items = self.characters(tokens, &item)?;
        // Compilers keep one of the equal literals of a unit.
        Ok(self.text(items, self.frame.unit == MAIN, span))
    }

    fn text(&mut self, items: Vec<Option<Initializer>>, is_at_guard: bool, span: Span) -> Expr {
        let item = Type::from(self.parsed().flags.plain_char());
        let length = Length::Fixed { count: items.len() as u64, written: None };
        let ty = Type::from(TypeKind::Array(item, length));
        let var =
            self.new_variable("text", qualified(ty.clone(), true, false), Storage::Static, span);
        self.variable(var).constant = Some(Initializer::List(items));
        self.texts.insert(var, is_at_guard);
        self.make(ExprKind::Var(var), ty, span)
    }
}
