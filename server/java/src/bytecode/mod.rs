//! Methods as javac compiles them, so that a launcher can tell whether the classes that call it are
//! those that its kernel was made from. `lower/compile` writes the listing.
//!
//! A listing that differs from the compiler's code costs a launch, and never a result.

mod fingerprint;

use std::collections::HashMap;
use std::ops::Range;

use kernlift_ir::VarId;

pub use fingerprint::forms;

/// The JVM's numbers. Where there is one for each type, this is that for `int`.
pub mod opcode {
    pub const NULL: u8 = 1;
    pub const CONSTANT: u8 = 2;
    pub const LOAD: u8 = 21;
    pub const LOAD_ITEM: u8 = 46;
    pub const STORE: u8 = 54;
    pub const STORE_ITEM: u8 = 79;
    pub const POP: u8 = 87;
    pub const DUP: u8 = 89;
    pub const ADD: u8 = 96;
    pub const SUBTRACT: u8 = 100;
    pub const MULTIPLY: u8 = 104;
    pub const DIVIDE: u8 = 108;
    pub const REMAINDER: u8 = 112;
    pub const NEGATE: u8 = 116;
    pub const SHIFT_LEFT: u8 = 120;
    pub const SHIFT_RIGHT: u8 = 122;
    pub const SHIFT_UNSIGNED: u8 = 124;
    pub const AND: u8 = 126;
    pub const OR: u8 = 128;
    pub const XOR: u8 = 130;
    pub const CONVERT: u8 = 133;
    pub const TO_BYTE: u8 = 145;
    pub const TO_CHAR: u8 = 146;
    pub const TO_SHORT: u8 = 147;
    pub const COMPARE_LONGS: u8 = 148;
    pub const COMPARE_FLOATS: u8 = 149;
    pub const COMPARE_DOUBLES: u8 = 151;
    pub const IF_EQUAL: u8 = 159;
    pub const IF_LESS: u8 = 161;
    pub const IF_GREATER: u8 = 163;
    pub const IF_SAME: u8 = 165;
    pub const GOTO: u8 = 167;
    pub const SWITCH: u8 = 171;
    pub const RETURN_VALUE: u8 = 172;
    pub const RETURN: u8 = 177;
    pub const GET_STATIC: u8 = 178;
    pub const GET_FIELD: u8 = 180;
    pub const CALL: u8 = 182;
    pub const CALL_EXACT: u8 = 183;
    pub const CALL_STATIC: u8 = 184;
    pub const LAMBDA: u8 = 186;
    pub const NEW: u8 = 187;
    pub const NEW_ARRAY: u8 = 188;
    pub const NEW_OBJECT_ARRAY: u8 = 189;
    pub const LENGTH: u8 = 190;
    pub const THROW: u8 = 191;
    pub const NEW_ARRAYS: u8 = 197;
}

/// An index into [`Method::labels`].
pub type Label = usize;
/// A field, or the slot of a local variable.
pub type Variable = usize;

#[derive(Clone, Debug)]
pub enum Instruction {
    /// With the bits of a constant, or 0.
    Plain(u8, u64),
    Access(u8, Variable),
    /// Of one of [`Listing::methods`].
    Call(u8, usize),
    /// Of the JDK, such as `Math.sqrt`.
    CallNamed(String),
    /// The same as a method reference.
    ReferNamed(String),
    Goto(Label),
    /// A jump over what only `javac -g` writes.
    UnlessDebugging(Label),
    /// Where it goes if the test holds, and where if not.
    Branch(u8, [Label; 2]),
    /// With the default last.
    Switch(Vec<(i64, Label)>, Label),
    Return(u8),
    Throw,
    /// Code that no selection holds.
    Unknown,
}

#[derive(Default)]
pub struct Method {
    pub name: String,
    pub parameters: Vec<Variable>,
    pub code: Vec<Instruction>,
    pub labels: Vec<usize>,
    /// Of the entry and its lambdas: each statement's text, and its part of the code.
    pub statements: Vec<(Range<usize>, Range<usize>)>,
}

/// How a guard reads a field: from a local variable, if it begins with one, and then by this code.
pub struct FieldPath {
    pub root: Option<String>,
    pub code: Vec<Instruction>,
}

#[derive(Default)]
pub struct Listing {
    pub methods: Vec<Method>,
    /// What reads each of the entry's variables, by the text of its declarator.
    pub locals: HashMap<Range<usize>, Instruction>,
    pub fields: HashMap<VarId, FieldPath>,
    /// Of the fields of objects, as in `Particle.mass`.
    pub names: HashMap<Variable, String>,
}
