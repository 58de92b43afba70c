//! String literals.

use pretty::DocAllocator;

use crate::{Doc, Printer};

/// The inside of a literal. Bytes outside ASCII get octal escapes.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for letter in bytes {
        text += &match letter {
            b'\n' | b'\t' | b'\r' | b'"' | b'\\' => letter.escape_ascii().to_string(),
            // Two of them could begin a trigraph.
            b'?' if text.ends_with('?') => "\\?".to_owned(),
            b' '..=b'~' => char::from(*letter).to_string(),
            _ => format!("\\{letter:03o}"),
        };
    }
    text
}

/// `text` as a C string literal on one line, in which letters outside ASCII stay as they are.
pub fn literal(text: &str) -> String {
    let runs = text.split_inclusive(|letter: char| !letter.is_ascii()).map(|run| {
        let (ascii, rest) = run.split_at(run.bytes().take_while(u8::is_ascii).count());
        escaped(ascii.as_bytes()) + rest
    });
    format!("\"{}\"", runs.collect::<String>())
}

impl<'a> Printer<'a> {
    /// A literal, as several where it does not fit its line.
    pub(crate) fn string(self, bytes: &[u8]) -> Doc<'a> {
        let (text, arena) = (escaped(bytes), self.arena);
        let words = text.split_inclusive(' ').enumerate().map(|(at, word)| {
            let cut = self.text("\"").append(arena.hardline()).append("\"").flat_alt(arena.nil());
            if at == 0 { self.text(word) } else { cut.append(self.text(word)).group() }
        });
        arena.concat(words).double_quotes()
    }
}
