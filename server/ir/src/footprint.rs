//! What an extraction takes for granted about the source.

use crate::{Bytecode, Dialect, Type, VarId};

/// Something that other compiler flags, or an edit, could change behind a kernel's back.
#[derive(Clone, Debug)]
pub enum Pin {
    /// A preprocessor condition that holds where the generated header is included, and the macro
    /// that it is about: `!defined(SINGLE)`, `ORDER == 2`.
    Condition {
        name: String,
        holds: String,
    },
    /// An arithmetic constant expression, valid at the loop, that equals the literal `value` and
    /// has the type `ty`: a macro, an enumerator or a `sizeof`.
    Value {
        name: String,
        value: String,
        ty: Type,
    },
    /// A typedef or macro, valid at the loop, that names this arithmetic type.
    Type {
        name: String,
        ty: Type,
    },
    /// A macro, or an invocation of one, whose expansion at the loop is spelled `text`.
    Text {
        name: String,
        text: String,
    },
    /// A compiler that obeys the dialect has no device of its own, on which the data could be.
    NoDevice(Dialect),
    /// The code is not run by one of several threads of an OpenMP team.
    NoTeam,
    /// OpenMP's earlier tasks have ended. The guard waits for them.
    NoTasks,
    /// The program has this symbol, which stands for a file that was compiled as it was read.
    Linked(String),
    /// A preprocessor condition on the macros of the compiler or of system headers, and one of them.
    /// Where it does not hold at the generated header, the loop stays on the CPU.
    Platform {
        name: String,
        holds: String,
    },
    /// The platform decides some constant or type, so the other pins decline instead of stopping the build.
    Lenient,
    /// Functions that the kernel has copied, and that no macro may replace.
    Functions(Vec<String>),
    Convention(Convention),
    /// An object, as the guard spells it, that must not be null.
    Present(String),
    /// A variable that the guard may not read, and whose value the selection does not need.
    Unset(VarId),
}

/// What C's own types, operators and library mean, unless a flag or the platform changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Convention {
    /// Signed integers are not defined to wrap.
    NoOverflow,
    /// Floating-point constants and operations have the precision of their types.
    Floats,
    Char {
        signed: bool,
    },
    Long {
        bits: u8,
    },
    Enumerations {
        short: bool,
    },
    /// A struct's members have the machine's byte order.
    ByteOrder,
    /// Bit-fields are packed from the lowest bit on, as in the System V ABI, and those of plain `int` have a sign.
    BitFields,
    Ascii,
    Utf8,
    /// `rand_r` gives the numbers of the GNU C library's.
    RandR,
    /// `erand48` and its kin have the constants of POSIX, which `lcong48` can change.
    Rand48,
}

/// A file of the project that defines a name which a kernel uses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Linkage {
    pub name: String,
    /// Without its folder, like `source`, which is the file of the loop.
    pub file: String,
    pub source: String,
    pub provenance: Provenance,
}

/// Where the kernel has the name's definition from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// From the file, which the project shows to be part of the program.
    Evident,
    /// From the file, which only the program itself can show to be part of it.
    Presumed,
    /// From the standard library, so that the file must not be part of the program.
    Library,
    /// The kernel has the library's function, and no file of the project defines it.
    System,
}

#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// The loop and every declaration that it uses, as tokens after preprocessing, so that
    /// reformatting or moving code leaves it the same.
    pub tokens: String,
    pub pins: Vec<Pin>,
    /// For Java, what the launcher compares with the running classes.
    pub bytecode: Bytecode,
}
