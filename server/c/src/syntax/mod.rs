//! Parsing. Tree-sitter sees a cleaned text in neutral spellings, one fragment at a time: the
//! statements of a body, then each declarator and expression once its scope is known. So a typedef
//! is never mistaken for a variable, and an error spoils only the fragment that holds it.

mod clean;
pub mod declaration;
pub mod outline;
pub mod pragmas;
mod tree;

use kernlift_ir::BinaryOp;

pub use clean::Form;
pub use tree::{Kind, Node, Parser};

/// What the scope says about a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Meaning {
    Type,
    Value,
    Undeclared,
}

pub type Names<'a> = &'a dyn Fn(&str) -> Meaning;

/// The operator with this symbol, and how tightly it binds.
pub fn binary_operator(symbol: &str) -> Option<(BinaryOp, u8)> {
    use BinaryOp::*;
    const LEVELS: [&[BinaryOp]; 11] = [
        &[Comma],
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
    LEVELS.into_iter().zip(0..).find_map(|(level, strength)| {
        level.iter().find(|op| op.symbol() == symbol).map(|&op| (op, strength))
    })
}
