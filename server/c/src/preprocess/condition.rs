//! The arithmetic of `#if`.

use kernlift_ir::{BinaryOp, IntType};

use crate::literal;
use crate::stream::{Token, TokenKind};
use crate::syntax::binary_operator;

const DEEPEST: usize = 200;

/// The compiler's own macros that take an argument.
pub const QUERIES: [&str; 3] = ["__has_include", "__has_builtin", "__has_attribute"];

/// Attributes that gcc and clang both have.
const ATTRIBUTES: &str = "aligned always_inline cold const fallthrough format hot malloc noinline \
    nonnull noreturn packed pure unused visibility warn_unused_result";

/// A guess at the answer to a query such as `__has_builtin(subject)`. A pin checks it.
fn guess(query: &str, subject: &str) -> bool {
    match query {
        "__has_builtin" => crate::lower::is_builtin(subject),
        "__has_attribute" => ATTRIBUTES.split(' ').any(|name| name == subject.trim_matches('_')),
        _ => false,
    }
}

/// Evaluates an expanded condition. `name` tells whether a name is defined.
pub fn evaluate(
    tokens: &[Token],
    plain_char: IntType,
    name: &mut dyn FnMut(&str) -> bool,
) -> Option<i128> {
    let mut parser = Parser { tokens, plain_char, name, depth: 0 };
    let value = parser.choice()?;
    parser.tokens.is_empty().then_some(value.number?)
}

#[derive(Clone, Copy)]
struct Value {
    /// `None` after a division by zero, which matters only in a branch that is evaluated.
    number: Option<i128>,
    signed: bool,
}

impl Value {
    fn new(number: Option<i128>, signed: bool) -> Value {
        Value { number: number.map(|n| IntType { signed, ..IntType::LONG_LONG }.wrap(n)), signed }
    }

    fn truth(holds: bool) -> Value {
        Value::new(Some(holds.into()), true)
    }

    fn apply(self, op: BinaryOp, right: Value) -> Value {
        let shifts = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        let signed = self.signed && (shifts || right.signed);
        let operand = |value: Value| Value::new(value.number, signed).number;
        let number = match (op, self.number) {
            (BinaryOp::And, Some(0)) => Some(0),
            (BinaryOp::Or, Some(left)) if left != 0 => Some(1),
            _ => operand(self).zip(operand(right)).and_then(|(left, right)| op.apply(left, right)),
        };
        Value::new(number, signed || op >= BinaryOp::Less)
    }
}

struct Parser<'a> {
    tokens: &'a [Token],
    plain_char: IntType,
    name: &'a mut dyn FnMut(&str) -> bool,
    depth: usize,
}

impl Parser<'_> {
    fn eat(&mut self, text: &str) -> Option<()> {
        self.tokens = self.tokens.split_first().filter(|(first, _)| &*first.text == text)?.1;
        Some(())
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Option<Value>) -> Option<Value> {
        self.depth += 1;
        let value = if self.depth < DEEPEST { parse(self) } else { None };
        self.depth -= 1;
        value
    }

    fn choice(&mut self) -> Option<Value> {
        let condition = self.binary(1)?;
        if self.eat("?").is_none() {
            return Some(condition);
        }
        let yes = self.nested(Self::choice)?;
        self.eat(":")?;
        let no = self.nested(Self::choice)?;
        let number = condition.number.and_then(|holds| if holds != 0 { yes } else { no }.number);
        Some(Value::new(number, yes.signed && no.signed))
    }

    fn binary(&mut self, weakest: u8) -> Option<Value> {
        let mut left = self.unary()?;
        while let Some((op, strength)) = self.tokens.first().and_then(|t| binary_operator(&t.text))
            && strength >= weakest
        {
            self.tokens = &self.tokens[1..];
            left = left.apply(op, self.binary(strength + 1)?);
        }
        Some(left)
    }

    fn unary(&mut self) -> Option<Value> {
        let token = self.tokens.split_off_first()?;
        Some(match (token.kind, &*token.text) {
            (_, "(") => {
                let value = self.nested(Self::choice)?;
                self.eat(")")?;
                value
            }
            (_, "+") => self.nested(Self::unary)?,
            (_, "-") => Value::truth(false).apply(BinaryOp::Subtract, self.nested(Self::unary)?),
            (_, "!") => Value::truth(false).apply(BinaryOp::Equal, self.nested(Self::unary)?),
            (_, "~") => {
                Value::new(Some(-1), true).apply(BinaryOp::BitXor, self.nested(Self::unary)?)
            }
            (_, "defined") => {
                let enclosed = self.eat("(").is_some();
                let defined = (self.name)(&self.tokens.split_off_first()?.text);
                if enclosed {
                    self.eat(")")?;
                }
                Value::truth(defined)
            }
            (TokenKind::Name, name) => {
                let mut holds = false;
                if name.starts_with("__has_") && self.eat("(").is_some() {
                    holds = guess(name, &self.tokens.first()?.text);
                    while &*self.tokens.split_off_first()?.text != ")" {}
                }
                (self.name)(name);
                Value::truth(holds)
            }
            (TokenKind::Number, text) => {
                let integer = literal::integer(text)?;
                let signed = !integer.unsigned && integer.value <= i64::MAX.into();
                Value::new(Some(integer.value), signed)
            }
            (TokenKind::Character, text) => {
                Value::new(Some(literal::character(text, self.plain_char)?), true)
            }
            _ => return None,
        })
    }
}
