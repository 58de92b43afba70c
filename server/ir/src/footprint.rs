//! What an extraction takes for granted about the source.

use crate::{Dialect, Type, VarId};

/// Something that other compiler flags, or an edit, could change behind a kernel's back.
#[derive(Clone, Debug)]
pub enum Pin {
    /// A preprocessor condition that holds where the generated header is included, and the macro
    /// that it is about: `!defined(SINGLE)`, `ORDER == 2`.
    Condition { name: String, holds: String },
    /// An arithmetic constant expression, valid at the loop, that equals the literal `value` and
    /// has the type `ty`: a macro, an enumerator or a `sizeof`.
    Value { name: String, value: String, ty: Type },
    /// A typedef or macro, valid at the loop, that names this arithmetic type.
    Type { name: String, ty: Type },
    /// A macro, or an invocation of one, whose expansion at the loop is spelled `text`.
    Text { name: String, text: String },
    /// A compiler that obeys the dialect has no device of its own, on which the data could be.
    NoDevice(Dialect),
    /// The program has this symbol, which stands for a file that was compiled as it was read.
    Linked(String),
    /// An object, as the guard spells it, that must not be null.
    Present(String),
    /// A variable that the guard may not read, and whose value the selection does not need.
    Unset(VarId),
}

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The loop and every declaration that it uses, as tokens after preprocessing, so that
    /// reformatting or moving code leaves it the same.
    pub tokens: String,
    pub pins: Vec<Pin>,
}
