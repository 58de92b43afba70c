//! The values of numbers, characters and strings.

use kernlift_ir::{FloatType, IntType, Rank};

pub struct Integer<'a> {
    pub value: i128,
    /// The literal without its suffix.
    pub digits: &'a str,
    pub radix: u32,
    pub unsigned: bool,
    pub rank: Rank,
}

fn hexadecimal(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or(text.strip_prefix("0X"))
}

pub fn integer(text: &str) -> Option<Integer<'_>> {
    let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
    let suffix = text[digits.len()..].to_ascii_lowercase();
    let rank = match suffix.trim_matches('u') {
        "" => Rank::Int,
        "l" => Rank::Long,
        "ll" => Rank::LongLong,
        _ => return None,
    };
    let (radix, body) = match digits.get(..2) {
        Some("0x" | "0X") => (16, &digits[2..]),
        Some("0b" | "0B") => (2, &digits[2..]),
        Some(start) if start.starts_with('0') => (8, digits),
        _ => (10, digits),
    };
    let value = u64::from_str_radix(&body.replace('\'', ""), radix).ok()?.into();
    Some(Integer { value, digits, radix, unsigned: suffix.contains('u'), rank })
}

/// The value, the type and the literal without its suffix.
pub fn float(text: &str) -> Option<(f64, FloatType, String)> {
    let text = text.replace('\'', "");
    let (digits, ty) = match text.strip_suffix(['f', 'F']) {
        Some(digits) => (digits, FloatType::Single),
        None => (text.as_str(), FloatType::Double),
    };
    let value = match (hexadecimal(digits), ty) {
        (Some(body), _) => ty.hexadecimal(body)?,
        (None, _) if !digits.contains(['.', 'e', 'E']) => return None,
        (None, FloatType::Single) => digits.parse::<f32>().ok()?.into(),
        (None, FloatType::Double) => digits.parse().ok()?,
    };
    Some((value, ty, digits.into()))
}

/// The bytes of a string or character literal that is not wide.
pub fn bytes(text: &str) -> Option<Vec<u8>> {
    let text = text.strip_prefix("u8").unwrap_or(text);
    let mut rest = text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let first = escape.chars().next()?;
        let (radix, start, longest) = match first {
            'x' => (16, 1, usize::MAX),
            'u' => (16, 1, 4),
            'U' => (16, 1, 8),
            '0'..='7' => (8, 0, 3),
            _ => {
                let index = "abtnvfre\\'\"?".find(first)?;
                bytes.push(b"\x07\x08\t\n\x0b\x0c\r\x1b\\'\"?"[index]);
                rest = &escape[1..];
                continue;
            }
        };
        let digits = escape[start..].chars().take(longest).take_while(|c| c.is_digit(radix));
        let end = start + digits.count();
        let value = u32::from_str_radix(&escape[start..end], radix).ok()?;
        match first {
            'u' | 'U' => bytes.extend(char::from_u32(value)?.to_string().bytes()),
            _ => bytes.push(value.try_into().ok()?),
        }
        rest = &escape[end..];
    }
    bytes.extend(rest.bytes());
    Some(bytes)
}

pub fn character(text: &str, plain_char: IntType) -> Option<i128> {
    match bytes(text)?[..] {
        [] => None,
        [only] => Some(plain_char.wrap(only.into())),
        ref several => {
            let joined = several.iter().fold(0i32, |sum, &byte| sum << 8 | i32::from(byte));
            Some(joined.into())
        }
    }
}
