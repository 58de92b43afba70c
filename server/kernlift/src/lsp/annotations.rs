//! Hover and go to definition.

use itertools::Itertools;
use kernlift_core::{Insight, may_have_guards};
use tower_lsp_server::ls_types::{
    Hover, HoverContents, Location, MarkupContent, MarkupKind, Position,
};

use super::loop_request;
use super::state::{Snapshot, open};

pub fn definition(snapshot: &Snapshot, at: Position) -> Option<Location> {
    may_have_guards(&snapshot.document.text.bytes()).then_some(())?;
    let (source, offset) = (open(snapshot)?, snapshot.document.text.offset(at));
    let guard =
        source.guards_near(offset..offset).find(|guard| guard.launcher().contains(&offset))?;
    loop_request::kernel_location(&snapshot.document, &guard)
}

pub fn hover(snapshot: &Snapshot, at: Position) -> Option<Hover> {
    let offset = snapshot.document.text.offset(at);
    let line = &snapshot.document.text.bytes()[snapshot.document.text.line(at.line)];
    // A stream's `forEach` may stand on a later line.
    (!snapshot.document.is_c || line.windows(3).any(|word| word == b"for")).then_some(())?;
    let insight = open(snapshot)?.insight(offset)?;
    let contents = match snapshot.editor.lacks_markdown {
        true => {
            MarkupContent { kind: MarkupKind::PlainText, value: told(&insight, "", str::to_owned) }
        }
        false => MarkupContent { kind: MarkupKind::Markdown, value: told(&insight, "**", escaped) },
    };
    let range = Some(snapshot.document.text.range(insight.keyword));
    Some(Hover { contents: HoverContents::Markup(contents), range })
}

fn escaped(text: &str) -> String {
    let escape = |c: char| "\\`*_[]<>|&~$".contains(c).then_some('\\').into_iter().chain([c]);
    text.chars().flat_map(escape).collect()
}

fn told(insight: &Insight, bold: &str, escaped: fn(&str) -> String) -> String {
    let verdict = insight.verdict.name();
    let mut parts = vec![format!("{bold}kernlift: {verdict}{bold}"), escaped(&insight.reason)];
    parts.extend(insight.help.iter().map(|help| format!("Help: {}", escaped(help))));
    parts.extend(insight.advice.iter().map(|advice| format!("Advice: {}", escaped(advice))));
    let list = |title: &str, items: &[String]| {
        let lines = items.iter().map(|item| format!("- {}", escaped(item))).join("\n");
        (!items.is_empty()).then(|| format!("{bold}{title}{bold}\n\n{lines}"))
    };
    parts.extend(list("On the host", &insight.shortfalls));
    if let Some(description) = &insight.description {
        parts.extend(list("Threads", &description.threads));
        let mut rows = description.arrays.iter().map(|array| {
            let cells = [&array.name, &array.range, &array.direction].map(|cell| escaped(cell));
            format!("| {} |", cells.join(" | "))
        });
        if !description.arrays.is_empty() {
            let head = "| array | elements | copied |\n| --- | --- | --- |";
            parts.push(format!("{head}\n{}", rows.join("\n")));
        }
        parts.extend(list("Reductions", &description.reductions));
        parts.extend(list("Checked at run time", &description.checks));
    }
    parts.join("\n\n")
}
