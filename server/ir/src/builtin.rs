//! The library functions that a device has as well.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::{FloatType, FuncId};

/// A function of the math library, by the name of its double-precision form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MathFunction {
    pub name: &'static str,
    /// All arguments have the function's own type, but for the `int` that ends `ldexp`'s.
    pub arity: usize,
    /// Whether a device gives the host's result, bit for bit.
    pub exact: bool,
}

const EXACT: [&str; 3] = [
    "ceil fabs floor logb rint round sqrt trunc",
    "copysign fdim fmax fmin fmod ldexp nextafter remainder",
    "fma",
];

const APPROXIMATE: [&str; 3] = [
    "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 lgamma log \
     log10 log1p log2 sin sinh tan tanh tgamma",
    "atan2 hypot pow",
    "",
];

impl MathFunction {
    pub fn all() -> impl Iterator<Item = MathFunction> {
        [(EXACT, true), (APPROXIMATE, false)].into_iter().flat_map(|(by_arity, exact)| {
            by_arity.into_iter().zip(1..).flat_map(move |(names, arity)| {
                names.split_whitespace().map(move |name| MathFunction { name, arity, exact })
            })
        })
    }

    pub fn named(name: &str) -> Option<MathFunction> {
        static BY_NAME: LazyLock<HashMap<&str, MathFunction>> = LazyLock::new(|| {
            MathFunction::all().map(|function| (function.name, function)).collect()
        });
        BY_NAME.get(name).copied()
    }
}

/// The arguments of a call have been converted to the parameter types.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Builtin {
    Math(MathFunction, FloatType),
    /// Of a signed integer, giving the same type.
    Abs,
    /// These three take an unsigned integer of 32 or 64 bits, and give an `int`.
    Popcount,
    LeadingZeros,
    TrailingZeros,
    /// These four take a `float` or a `double`, and give an `int` that is 0 or 1.
    IsNan,
    IsInfinite,
    IsFinite,
    SignBit,
    /// The greater or the lesser of two floating-point numbers. A NaN wins, and -0 is less than 0.
    Extreme {
        is_max: bool,
    },
    /// The bits of a number, as another type of the same size.
    Reinterpret,
    /// The original throws an exception here. What follows may run, but its results are dropped.
    Throw,
    /// A whole statement that stands for a rare path, which comes to a call of `callee`. The
    /// iteration ends here, and the original loop runs in place of the kernel.
    Rare {
        callee: FuncId,
        is_fatal: bool,
    },
}

impl Builtin {
    pub fn is_exact(self) -> bool {
        !matches!(self, Builtin::Math(MathFunction { exact: false, .. }, _))
    }
}
