//! What is left of a generated file once all that a formatter may change is taken away.

use std::collections::BTreeSet;
use std::ops::Range;

/// The comment or the literal with which `text` begins.
pub fn leading_piece(text: &str) -> Option<&str> {
    let length = match text.as_bytes() {
        [b'/', b'*', ..] => text[2..].find("*/").map(|at| at + 4),
        [b'/', b'/', ..] => text.find('\n'),
        [quote @ (b'"' | b'\''), rest @ ..] => {
            let mut is_escaped = false;
            let close = rest.iter().position(|byte| {
                let ends = !is_escaped && (byte == quote || *byte == b'\n');
                is_escaped = !is_escaped && *byte == b'\\';
                ends
            });
            close.map(|at| at + 2)
        }
        _ => return None,
    };
    Some(&text[..length.unwrap_or(text.len())])
}

/// The characters up to the next one that a formatter may move or that begins something else, and at least one.
fn plain_run(text: &str) -> &str {
    let (bytes, mut end) = (text.as_bytes(), 1);
    while end < bytes.len()
        && bytes[0] != b'+'
        && !matches!(bytes[end], 0..=b' ' | b'"' | b'\'' | b'/' | b'#' | b'+')
    {
        end += 1;
    }
    &text[..end]
}

/// The line that begins at `start`, with those that backslashes join to it and without its ending.
pub fn logical_line(text: &str, start: usize) -> Range<usize> {
    let mut end = start;
    for line in text[start..].split_inclusive('\n') {
        let content = line.trim_end();
        if !content.ends_with('\\') {
            return start..end + content.len();
        }
        end += line.len();
    }
    start..end
}

/// `text` without white space, the order of its includes, the places at which its literals and
/// comments are broken, and the comment on a namespace's closing brace.
pub(crate) fn essence(text: &str) -> String {
    let text = text.replace('\r', "").replace("\\\n", "");
    let (mut kept, mut includes) = (String::new(), BTreeSet::new());
    let (mut rest, mut after_literal) = (text.trim_start(), false);
    while let Some(first) = rest.chars().next() {
        let is_include = rest.starts_with("import ")
            || rest.strip_prefix('#').is_some_and(|line| line.trim_start().starts_with("include"));
        let piece = match is_include {
            true => rest.lines().next().unwrap_or(rest),
            false => leading_piece(rest).unwrap_or_else(|| plain_run(rest)),
        };
        rest = rest[piece.len()..].trim_start();
        match first {
            _ if is_include => drop(includes.insert(piece.replace(char::is_whitespace, ""))),
            '"' => kept.push_str(piece[1..].strip_suffix('"').unwrap_or(piece)),
            // Java joins literals like this.
            '+' if after_literal && rest.starts_with('"') => {}
            '/' if piece.starts_with("// namespace") => {}
            '/' if piece.starts_with("/*") || piece.starts_with("//") => kept.extend(
                piece.chars().filter(|&sign| !sign.is_whitespace() && !"/*".contains(sign)),
            ),
            _ => kept.push_str(piece),
        }
        after_literal = first == '"';
    }
    kept.extend(includes);
    kept
}

#[cfg(test)]
mod tests {
    use super::essence;

    const CODE: &str = "#include <b.h>\n#include <a.h>\n#define F(x) (x + 1)\n\
                        namespace n {\n/* One, two. */\nchar *s = \"a \\\"b\", c = '\"';\n}\n";

    #[test]
    fn a_formatter_changes_nothing() {
        let formatted = "#  include <a.h>\r\n#include <b.h>\r\n\r\n#define F(x)   \\\r\n  (x + 1)\r\n\
                         namespace n\n{\n/* One,\n * two. */\nchar* s = \"a \"\n\"\\\"b\", c = '\"';\n} // namespace n\n";
        assert_eq!(essence(formatted), essence(CODE));
    }

    #[test]
    fn an_edit_does() {
        for (old, new) in [("a.h", "c.h"), ("+ 1", "- 1"), ("two", "three"), ("\"a ", "\"a")] {
            assert_ne!(essence(&CODE.replace(old, new)), essence(CODE), "{old}");
        }
    }
}
