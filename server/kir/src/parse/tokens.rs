//! The tokens of the text form.

use super::Fragment;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token {
    Word(String),
    /// With its suffix, or in quotes for a character.
    Number(&'static str),
    Text(&'static str),
    Note(String),
    Sign(&'static str),
    Fragment(Fragment),
    End,
}

const LONG_SIGNS: &str = "<<= >>= -> ++ -- << >> <= >= == != && || += -= *= /= %= &= |= ^=";

fn word_length(text: &str) -> usize {
    text.find(|letter: char| !(letter.is_alphanumeric() || letter == '_')).unwrap_or(text.len())
}

/// `fragment` gives what a `$name` stands for.
pub(super) fn tokenize(text: &'static str, fragment: impl Fn(&str) -> Fragment) -> Vec<Token> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let closed_by = |end: &str| rest[1..].find(end).expect("it is closed") + 1 + end.len();
        let length = match first {
            '/' if rest.starts_with("/*") => closed_by("*/"),
            '"' | '\'' => closed_by(&rest[..1]),
            '$' | '@' => 1 + word_length(&rest[1..]),
            '0'..='9' => rest
                .find(|sign: char| !(sign.is_alphanumeric() || sign == '.'))
                .unwrap_or(rest.len()),
            _ => LONG_SIGNS
                .split(' ')
                .find(|sign| rest.starts_with(sign))
                .map_or(word_length(rest).max(1), str::len),
        };
        let piece = &rest[..length];
        tokens.push(match first {
            '/' if piece.starts_with("/*") => {
                Token::Note(Vec::from_iter(piece[2..length - 2].split_whitespace()).join(" "))
            }
            '"' => Token::Text(&piece[1..length - 1]),
            '0'..='9' | '\'' => Token::Number(piece),
            '$' => match fragment(&piece[1..]) {
                Fragment::Name(name) => Token::Word(name),
                Fragment::Operator(op) => Token::Sign(op.symbol()),
                other => Token::Fragment(other),
            },
            _ if first == '@' || word_length(piece) > 0 => Token::Word(piece.to_owned()),
            _ => Token::Sign(piece),
        });
        rest = rest[length..].trim_start();
    }
    tokens
}
