//! The expressions of the text form.

use super::{Fragment, Template, Token};
use crate::BinaryOp::{self, *};
use crate::{Expr, FloatType, IntType, Intrinsic, Prefix};

/// The binary operators, loosest first.
const LEVELS: [&[BinaryOp]; 10] = [
    &[Or],
    &[And],
    &[BitOr],
    &[BitXor],
    &[BitAnd],
    &[Equal, NotEqual],
    &[Less, LessEqual, Greater, GreaterEqual],
    &[ShiftLeft, ShiftRight],
    &[Add, Subtract],
    &[Multiply, Divide, Remainder],
];

const PREFIXES: [(&str, Prefix); 5] = [
    ("-", Prefix::Negate),
    ("!", Prefix::Not),
    ("~", Prefix::Complement),
    ("*", Prefix::Deref),
    ("&", Prefix::AddressOf),
];

fn number(spelling: &str) -> Expr {
    match (spelling.contains('.'), spelling.strip_suffix('f')) {
        (true, Some(digits)) => Expr::float(digits, FloatType::Single),
        (true, None) => Expr::float(spelling, FloatType::Double),
        (false, _) => Expr::int(spelling, IntType::INT),
    }
}

impl Template {
    pub(super) fn expr(&mut self) -> Expr {
        let mut expr = self.assignment();
        while self.accept(",") {
            expr = expr.then(self.assignment());
        }
        expr
    }

    pub(super) fn assignment(&mut self) -> Expr {
        let first = self.binary(0);
        if self.accept("?") {
            let yes = self.expr();
            self.expect(":");
            return first.choice(yes, self.assignment());
        }
        if self.accept("=") {
            return first.assign(self.assignment());
        }
        let symbol = self.spelling(0).strip_suffix('=');
        match LEVELS.concat().into_iter().find(|op| Some(op.symbol()) == symbol) {
            Some(op) => {
                self.advance();
                first.update(op, self.assignment())
            }
            None => first,
        }
    }

    fn binary(&mut self, level: usize) -> Expr {
        let Some(operators) = LEVELS.get(level) else { return self.unary() };
        let mut expr = self.binary(level + 1);
        while let Some(&op) = operators.iter().find(|op| self.accept(op.symbol())) {
            expr = expr.binary(op, self.binary(level + 1));
        }
        expr
    }

    fn step(&mut self) -> Option<BinaryOp> {
        [Add, Subtract].into_iter().find(|op| self.accept(&op.symbol().repeat(2)))
    }

    fn parenthesised_type(&mut self) -> Option<crate::Type> {
        (self.spelling(0) == "(" && self.begins_type(1)).then(|| {
            self.advance();
            let ty = self.type_name();
            self.expect(")");
            ty
        })
    }

    fn unary(&mut self) -> Expr {
        if let Some(op) = self.step() {
            return Expr::Step { op, target: self.unary().into(), is_prefix: true };
        }
        if let Some(&(_, prefix)) = PREFIXES.iter().find(|(sign, _)| self.accept(sign)) {
            return self.unary().prefixed(prefix);
        }
        if self.accept("sizeof") {
            return Expr::size_of(
                self.parenthesised_type().map_or_else(|| self.unary(), Expr::Type),
            );
        }
        if let Some(ty) = self.parenthesised_type() {
            return self.unary().cast(ty);
        }
        let mut expr = self.primary();
        loop {
            expr = if self.accept("[") {
                let index = self.expr();
                self.expect("]");
                expr.item(index)
            } else if self.accept(".") {
                expr.member(&self.word())
            } else if self.accept("->") {
                expr.target().member(&self.word())
            } else if let Some(op) = self.step() {
                Expr::Step { op, target: expr.into(), is_prefix: false }
            } else {
                return expr;
            };
        }
    }

    /// Up to and with the `close`.
    fn list(&mut self, close: &str) -> Vec<Expr> {
        let mut items = Vec::new();
        while !self.accept(close) {
            if let Token::Fragment(Fragment::Exprs(given)) = self.peek(0) {
                items.extend(given.iter().cloned());
                self.advance();
            } else {
                let is_type = self.begins_type(0);
                items.push(if is_type { self.type_name().into() } else { self.assignment() });
            }
            self.accept(",");
        }
        items
    }

    fn primary(&mut self) -> Expr {
        match self.advance() {
            Token::Fragment(Fragment::Expr(expr)) => expr,
            Token::Number(spelling) => number(spelling),
            Token::Text(text) => Expr::text(text),
            Token::Word(name) if self.accept("(") => {
                let intrinsic = name.strip_prefix('@').map(|name| {
                    let known = Intrinsic::ALL.iter().find(|(_, known)| *known == name);
                    known.unwrap_or_else(|| self.fail("an intrinsic before that")).0
                });
                let arguments = self.list(")");
                match intrinsic {
                    Some(intrinsic) => intrinsic.of(arguments),
                    None => Expr::Call(name, arguments),
                }
            }
            Token::Word(name) => Expr::Name(name),
            Token::Sign("{") => Expr::List(self.list("}")),
            Token::Sign("(") => {
                let inner = self.expr();
                self.expect(")");
                inner
            }
            _ => self.fail("an expression before that"),
        }
    }
}
