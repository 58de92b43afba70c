//! The values of literals.

use kernlift_ir::{ExprKind, FloatType, IntType};

use crate::syntax::Syntax;
use crate::types::Primitive;

pub fn read(node: Syntax) -> Option<(Primitive, ExprKind)> {
    let text = node.text().replace('_', "");
    let int = |value: i128| ExprKind::Int { value, spelling: None };
    match node.kind() {
        "true" | "false" => Some((Primitive::Boolean, int((text == "true").into()))),
        "character_literal" => {
            // The value of a byte that is not UTF-8 depends on the compiler's options.
            let quoted = str::from_utf8(&node.file.source.bytes[node.range()]).ok()?;
            Some((Primitive::Char, int(character(quoted)?.into())))
        }
        "decimal_integer_literal" => integer(&text, 0, 10),
        "hex_integer_literal" => integer(&text, 2, 16),
        "binary_integer_literal" => integer(&text, 2, 2),
        "octal_integer_literal" => integer(&text, 1, 8),
        "decimal_floating_point_literal" | "hex_floating_point_literal" => float(&text),
        _ => None,
    }
}

fn integer(text: &str, prefix: usize, radix: u32) -> Option<(Primitive, ExprKind)> {
    let (digits, primitive, ty) = match text.strip_suffix(['l', 'L']) {
        Some(digits) => (digits, Primitive::Long, IntType::LONG_LONG),
        None => (text, Primitive::Int, IntType::INT),
    };
    let value = ty.wrap(i128::from_str_radix(&digits[prefix..], radix).ok()?);
    let spelling = (radix == 16 && value >= 0).then(|| digits.to_owned());
    Some((primitive, ExprKind::Int { value, spelling }))
}

fn float(text: &str) -> Option<(Primitive, ExprKind)> {
    let primitive = if text.ends_with(['f', 'F']) { Primitive::Float } else { Primitive::Double };
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    let value = match (digits.to_lowercase().strip_prefix("0x"), primitive) {
        (Some(rest), Primitive::Float) => FloatType::Single.hexadecimal(rest)?,
        (Some(rest), _) => FloatType::Double.hexadecimal(rest)?,
        (None, Primitive::Float) => digits.parse::<f32>().ok()?.into(),
        (None, _) => digits.parse().ok()?,
    };
    let spelling = digits.contains(['.', 'e', 'E', 'p', 'P']).then(|| digits.to_owned());
    Some((primitive, ExprKind::Float { value, spelling }))
}

fn character(quoted: &str) -> Option<u32> {
    let text = quoted.strip_prefix('\'')?.strip_suffix('\'')?;
    let Some(escape) = text.strip_prefix('\\') else {
        return text.chars().next().map(u32::from);
    };
    match escape.chars().next()? {
        'u' => u32::from_str_radix(escape.trim_start_matches('u'), 16).ok(),
        '0'..='7' => u32::from_str_radix(escape, 8).ok(),
        letter => {
            let known = "btnfrs".find(letter).map(|at| b"\x08\t\n\x0c\r "[at].into());
            known.or(Some(letter.into()))
        }
    }
}
