//! Directives in the editor: what is wrong with one, and help with writing `#pragma kernlift`.

use itertools::Itertools;
use kernlift_core::may_have_directives;
use kernlift_driver::isolate::catching;
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionParams, CodeActionResponse, CompletionItem, CompletionItemKind,
    Diagnostic, DiagnosticSeverity, Documentation, Hover, HoverContents, InsertTextFormat,
    MarkupContent, MarkupKind, Position, Range,
};

use super::state::{Snapshot, open};
use super::vocabulary::is_among;
use super::{diagnostics, edit};

pub const OFFLOAD: &str = "refactor.rewrite.offload";

/// Where a word may stand.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    First,
    /// First, or after any other.
    Anywhere,
    AfterOffload,
    InDistribute,
}

/// A word of `#pragma kernlift`, where it stands, its snippet and what it means.
const WORDS: [(&str, Place, &str, &str); 11] = [
    (
        "offload",
        Place::First,
        "offload",
        "`kernlift translate` and `kernlift cc` move the next loop or block to a device. They find its parallel loops, reductions and transfers by themselves.",
    ),
    (
        "independent",
        Place::Anywhere,
        "independent",
        "Asserts that no iteration of the next loop uses what another one writes.",
    ),
    (
        "extent",
        Place::Anywhere,
        "extent(${1:pointer}[${2:0}:${3:count}])",
        "`extent(p[first:count])` says which elements of `p` the next loop may use.",
    ),
    (
        "scratch",
        Place::Anywhere,
        "scratch(${1:pointer}[${2:0}:${3:count}])",
        "`scratch(p[first:count])` asserts that nothing reads what the block leaves in these elements, so that they need not come back from the device.",
    ),
    (
        "host_only",
        Place::Anywhere,
        "host_only(${1:function})",
        "`host_only(f, g)` asserts that these functions touch nothing that the block's kernels use, so that data stays on the device while they run.",
    ),
    (
        "distribute",
        Place::AfterOffload,
        "distribute(${1:block} : ${2:array})",
        "`distribute(block : a, b)` spreads `a` and `b` over the devices. Each device runs the iterations that write its own rows. The result stays the same.",
    ),
    (
        "name",
        Place::AfterOffload,
        "name(\"${1:name}\")",
        "`name(\"relax\")` names the kernel and its files.",
    ),
    (
        "if",
        Place::AfterOffload,
        "if(${1:condition})",
        "`if(n > 1000)` keeps the code on the CPU unless the condition holds.",
    ),
    (
        "block",
        Place::InDistribute,
        "block",
        "Each device gets one run of consecutive rows. It suits stencils, of which only the borders travel.",
    ),
    (
        "cyclic",
        Place::InDistribute,
        "cyclic(${1:16})",
        "`cyclic(k)` deals the rows out in turn, `k` at a time. It suits loops whose iterations differ in cost.",
    ),
    (
        "dim",
        Place::InDistribute,
        "dim(${1:2})",
        "`distribute(block, dim(2) : a)` cuts along the second dimension, and not along the first.",
    ),
];

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn markdown(is_lacking: bool, value: &str) -> MarkupContent {
    match is_lacking {
        true => MarkupContent { kind: MarkupKind::PlainText, value: value.replace("**", "") },
        false => MarkupContent { kind: MarkupKind::Markdown, value: value.to_owned() },
    }
}

/// The text before `offset` on its line and on those that continue into it.
fn line_before(snapshot: &Snapshot, offset: usize) -> String {
    let bytes = snapshot.document.text.bytes();
    let is_start =
        |&at: &usize| bytes[at] == b'\n' && !bytes[..at].trim_ascii_end().ends_with(b"\\");
    let start = (0..offset).rfind(is_start).map_or(0, |at| at + 1);
    String::from_utf8_lossy(&bytes[start..offset]).into_owned()
}

/// What follows `#pragma` in a line.
fn after_pragma(line: &str) -> Option<&str> {
    let line = line.trim_start_matches('\u{feff}').trim_start().strip_prefix('#')?;
    line.trim_start().strip_prefix("pragma")?.strip_prefix(char::is_whitespace).map(str::trim_start)
}

/// The words that may follow `before`, which is what stands after `#pragma kernlift`.
fn fitting(
    before: &str,
) -> impl Iterator<Item = (&'static str, Place, &'static str, &'static str)> {
    let depth = before.matches('(').count().saturating_sub(before.matches(')').count());
    let manner = before.rsplit_once("distribute").is_some_and(|(_, rest)| !rest.contains(':'));
    let first = before.split(|c| !is_word(c)).find(|word| !word.is_empty());
    let places: &[Place] = match (depth, first) {
        (0, None) => &[Place::First, Place::Anywhere],
        (0, Some("offload")) => &[Place::Anywhere, Place::AfterOffload],
        (0, _) => &[Place::Anywhere],
        (1, _) if manner => &[Place::InDistribute],
        _ => &[],
    };
    WORDS.into_iter().filter(move |word| places.contains(&word.1))
}

pub fn completions(snapshot: &Snapshot, at: Position) -> Option<Vec<CompletionItem>> {
    snapshot.document.is_c.then_some(())?;
    let line = line_before(snapshot, snapshot.document.text.offset(at));
    let before = after_pragma(&line)?.trim_end_matches(is_word);
    let item = |label: &str, snippet: &str, about: &str| {
        let snippet = Some(snippet.to_owned()).filter(|_| snapshot.editor.takes_snippets);
        CompletionItem {
            label: label.to_owned(),
            kind: Some(CompletionItemKind::KEYWORD),
            documentation: Some(Documentation::MarkupContent(markdown(
                snapshot.editor.completes_in_plain_text,
                about,
            ))),
            insert_text_format: snippet.is_some().then_some(InsertTextFormat::SNIPPET),
            insert_text: snippet,
            ..CompletionItem::default()
        }
    };
    if before.is_empty() {
        return Some(vec![item("kernlift offload", "kernlift offload", WORDS[0].3)]);
    }
    let words = fitting(before.strip_prefix("kernlift")?);
    Some(words.map(|(label, _, snippet, about)| item(label, snippet, about)).collect())
}

pub fn hover(snapshot: &Snapshot, at: Position) -> Option<Hover> {
    let text = &snapshot.document.text;
    let (bytes, offset) = (text.bytes(), text.offset(at));
    let length = bytes[offset..]
        .iter()
        .take_while(|byte| is_word(char::from(**byte)) && byte.is_ascii())
        .count();
    let line = line_before(snapshot, offset + length);
    let all = after_pragma(&line)?.strip_prefix("kernlift")?;
    let before = all.trim_end_matches(is_word);
    let (word, _, _, about) = fitting(before).find(|entry| entry.0 == &all[before.len()..])?;
    let contents = HoverContents::Markup(markdown(
        snapshot.editor.lacks_markdown,
        &format!("**kernlift: {word}**\n\n{about}"),
    ));
    Some(Hover { contents, range: Some(text.range(offset + length - word.len()..offset + length)) })
}

/// Errors for the directives that are wrong, and hints for those that kernlift does not follow.
pub fn findings(snapshot: &Snapshot) -> Vec<Diagnostic> {
    let text = &snapshot.document.text;
    let Some(source) = may_have_directives(&text.bytes()).then(|| open(snapshot)).flatten() else {
        return Vec::new();
    };
    let functions =
        source.functions_with_directives().into_iter().take_while(|_| snapshot.turn.proceed());
    let wrong = functions
        .flat_map(|function| catching(|| source.wrong_directives(function)).unwrap_or_default());
    let errors = wrong.map(|refused| Diagnostic {
        severity: Some(DiagnosticSeverity::ERROR),
        ..diagnostics::refusal(snapshot, &refused, Range::default())
    });
    let hints = source.unsupported_directives().map(|(span, problem)| {
        diagnostics::diagnostic(text.range(span.range()), DiagnosticSeverity::HINT, problem)
    });
    let placeholders = source.placeholders().into_iter().map(|word| {
        let message = "replace COUNT with the number of elements".to_owned();
        diagnostics::diagnostic(text.range(word), DiagnosticSeverity::ERROR, message)
    });
    placeholders.chain(errors).chain(hints).unique_by(|found| found.range.start.line).collect()
}

/// Marks a loop or a block that can move, in place of extracting it.
pub fn actions(snapshot: &Snapshot, params: &CodeActionParams) -> CodeActionResponse {
    let document = &snapshot.document;
    let action = || {
        (snapshot.editor.takes_actions && is_among(OFFLOAD, params.context.only.as_deref()))
            .then_some(())?;
        let source = open(snapshot)?;
        let selected = source.select(document.text.offsets(params.range)).ok()??;
        let insertions = selected.marked_for_offload().filter(|_| selected.outlook().is_ok())?;
        Some(CodeAction {
            title: "Mark with #pragma kernlift offload".to_owned(),
            kind: Some(OFFLOAD.into()),
            edit: Some(edit::of_insertions(snapshot, &insertions)),
            ..CodeAction::default()
        })
    };
    action().into_iter().map_into().collect()
}
