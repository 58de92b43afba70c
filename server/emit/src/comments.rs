//! Comments, which stay comments wherever they are put.

use kernlift_kir::Comment;

use crate::Lines;

/// Breaks a line at spaces. Each further line begins with `margin`.
fn filled(line: &str, margin: &str, width: usize) -> Lines {
    let mut lines = vec![String::new()];
    for word in line.split_inclusive(' ') {
        let last = lines.last_mut().expect("there is a line");
        let is_too_long = last.chars().count() + word.trim_end().chars().count() > width;
        if is_too_long && last.len() > margin.len() {
            lines.push(format!("{}{word}", if word == "*/" { " " } else { margin }));
        } else {
            last.push_str(word);
        }
    }
    lines.iter().map(|line| line.trim_end_matches([' ', '\\']).to_owned()).collect()
}

/// Without control characters, and without a `??` that could begin a trigraph.
fn harmless(text: &str) -> String {
    let text = text.replace(|letter: char| letter.is_control() && letter != '\n', " ");
    text.replace("??", "? ?").replace("??", "? ?")
}

/// `opening inner */`, where `inner` has its own margins after its first line.
pub(crate) fn block(opening: &str, inner: &str, width: usize) -> Lines {
    let inner = harmless(inner).replace("/*", "/ *").replace("*/", "* /");
    let gap = if inner.ends_with('/') { " " } else { "" };
    format!("{opening}{inner}{gap}*/").lines().flat_map(|line| filled(line, " * ", width)).collect()
}

/// The inside of a block comment that has these lines.
pub(crate) fn starred(lines: &[String]) -> String {
    format!(" {} ", lines.join("\n * "))
}

fn of_user(text: &str, width: usize) -> Lines {
    let Some(rest) = text.strip_prefix("/*") else {
        let marked = |line: &str| match line.trim_start() {
            line if line.starts_with("//") => filled(line, "// ", width),
            line => filled(&format!("// {line}"), "// ", width),
        };
        return harmless(text).lines().flat_map(marked).collect();
    };
    let mut lines = rest.strip_suffix("*/").unwrap_or(rest).split('\n');
    let first = lines.next().unwrap_or_default().to_owned();
    let aligned = lines.map(str::trim_start).fold(first, |all, line| {
        let margin = if line.starts_with('*') || line.is_empty() { " " } else { "   " };
        format!("{all}\n{margin}{line}")
    });
    block("/*", &aligned, width)
}

pub(crate) fn comment(comment: &Comment, width: usize) -> Lines {
    match comment {
        Comment::Note(text) => block("/*", &format!(" {text} "), width),
        Comment::Lines(lines) => block("/*", &starred(lines), width),
        Comment::User(text) => of_user(text, width),
    }
}
