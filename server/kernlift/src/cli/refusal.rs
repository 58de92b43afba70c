//! Draws a refusal for a terminal.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Group, Level, Patch, Renderer, Snippet};
use itertools::Itertools;
use kernlift_core::{Grounds, Insertion, Refused, Source, Span, same_length_text};

/// `file:line: reason`, then the places that it speaks of and the way out. `main` is the user's
/// name for the file being edited.
pub fn render(refused: &Refused, main: &Path) -> String {
    draw(refused, main, None, Vec::new())
}

/// [`render`] for the loop that `selection` means, with what an editor offers as quick fixes: the
/// pragma in its place, and the inner loops that can move.
pub fn explain(refused: &Refused, main: &Path, source: &Source, selection: Range<usize>) -> String {
    let Ok(Some(selected)) = source.select(selection) else { return render(refused, main) };
    let (text, name) = (same_length_text(source.text().bytes()), main.display().to_string());
    let pragma = refused.refusal.pragma.as_ref().map(|words| {
        let Insertion { offset, text: line } = selected.pragma(words);
        Snippet::source(&text)
            .path(&name)
            .patch(Patch::new(offset..offset, line.replace("\r\n", "\n")))
    });
    let inner = selected.movable_inner_loops().into_iter().map(|start| {
        let (grounds, label) = inner_loop(source, start);
        let keyword = text[start..].bytes().take_while(u8::is_ascii_alphanumeric).count();
        let mark = AnnotationKind::Primary.span(start..start + keyword).label(label);
        let title = Level::HELP.secondary_title(format!("an inner loop is {grounds}"));
        title.element(Snippet::source(&text).path(&name).annotation(mark))
    });
    draw(refused, main, pragma, inner.collect())
}

/// How far the loop at `start` is parallel, and how to select it.
fn inner_loop(source: &Source, start: usize) -> (&'static str, String) {
    let selected = source.select(start..start + 1).ok().flatten();
    let grounds =
        match selected.as_ref().map(|inner| inner.outlook().map(|outlook| outlook.form.grounds)) {
            Some(Ok(Grounds::Checked)) => "parallel if a check at run time passes",
            Some(Ok(Grounds::Asserted)) => "parallel, as you assert",
            _ => "parallel",
        };
    let line = source.text().line(start);
    let before = &source.text().bytes()[source.text().lines(line, line).start..start];
    let label = match before.trim_ascii().is_empty() {
        true => format!("extract it with --lines {line}"),
        false => "put it on a line of its own to extract it".to_owned(),
    };
    (grounds, label)
}

fn draw(
    refused: &Refused,
    main: &Path,
    pragma: Option<Snippet<Patch>>,
    more: Vec<Group>,
) -> String {
    let refusal = &refused.refusal;
    let name = |span: Span| {
        let path = &refused.file(span).path;
        let near = std::env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
        let is_main = span.file == Span::default().file;
        if is_main { main } else { near.unwrap_or(path) }.display().to_string()
    };
    let notes = refusal.notes.iter().map(|n| (AnnotationKind::Context, n.span, Some(&*n.text)));
    let marks: Vec<_> =
        [(AnnotationKind::Primary, refusal.span, None)].into_iter().chain(notes).collect();

    let mut group = Group::with_level(Level::ERROR);
    for first in marks.iter().map(|mark| mark.1).unique_by(|span| span.file) {
        let text = same_length_text(&refused.file(first).bytes);
        let annotations: Vec<_> = (marks.iter().filter(|mark| mark.1.file == first.file))
            .map(|&(kind, span, label)| {
                let first_line = text.get(span.range()).and_then(|marked| marked.lines().next());
                let start = (span.start as usize).min(text.len());
                kind.span(start..start + first_line.map_or(0, str::len)).label(label)
            })
            .collect();
        group = group.element(Snippet::source(text).path(name(first)).annotations(annotations));
    }
    let groups = match (refusal.help.as_deref(), pragma) {
        (Some(help), Some(pragma)) => {
            vec![group, Level::HELP.secondary_title(help).element(pragma)]
        }
        (help, _) => vec![group.elements(help.map(|help| Level::HELP.message(help)))],
    };

    let line = refused.file(refusal.span).line(refusal.span.start);
    let excerpts = Renderer::styled().render(&groups.into_iter().chain(more).collect_vec());
    format!("{}:{line}: {}\n{excerpts}", name(refusal.span), refusal.reason)
}
