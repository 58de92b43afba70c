//! The part of the JDK that a kernel has, written in Java.

use std::sync::LazyLock;

use itertools::Itertools;
use kernlift_ir::{Builtin, MathFunction, SourceFile, Type};

use crate::syntax::File;

static LIBRARY: LazyLock<File> = LazyLock::new(|| {
    let mut paragraphs = include_str!("library.java").split("\n\n").flat_map(|paragraph| {
        let (first, rest) = paragraph.split_once('\n').unwrap_or_default();
        match first.trim().strip_prefix("// for T in ") {
            Some(types) => types.split(' ').map(|ty| rest.replace("$T", ty)).collect(),
            None => vec![paragraph.to_owned()],
        }
    });
    let bytes = paragraphs.join("\n\n").into_bytes().into();
    File::parse(SourceFile { path: "the Java library".into(), bytes })
});

pub fn file() -> &'static File {
    &LIBRARY
}

pub fn is_library(file: &File) -> bool {
    std::ptr::eq(file, &*LIBRARY)
}

/// Whether one of the library's classes is from `java.util.concurrent.atomic`.
pub fn is_atomic(class: &str) -> bool {
    class.starts_with("Atomic") || class.ends_with("Adder")
}

/// What a device does for one of the library's `native` methods, given its first parameter.
pub fn builtin(name: &str, parameter: &Type) -> Option<Builtin> {
    let math = |name: &str| Some(Builtin::Math(MathFunction::named(name)?, parameter.float()?));
    match name {
        "max" | "min" => Some(Builtin::Extreme { is_max: name == "max" }),
        "isNaN" => Some(Builtin::IsNan),
        "isFinite" => Some(Builtin::IsFinite),
        "bitCount" => Some(Builtin::Popcount),
        "leadingZeros" => Some(Builtin::LeadingZeros),
        "trailingZeros" => Some(Builtin::TrailingZeros),
        "floatToRawIntBits" | "intBitsToFloat" | "doubleToRawLongBits" | "longBitsToDouble" => {
            Some(Builtin::Reinterpret)
        }
        "abs" => math("fabs"),
        "copySign" => math("copysign"),
        "IEEEremainder" => math("remainder"),
        _ => math(name),
    }
}
