//! What a source lacks of its flags, and the fix that learns them from the project's build.

use kernlift_core::{Project, Unlearnt, missing_includes, relative};
use kernlift_driver::workspace::locate;
use serde_json::json;
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionOrCommand, CodeActionParams, Command, Diagnostic, DiagnosticSeverity,
};

use super::diagnostics::diagnostic;
use super::fixes::{for_editor, running};
use super::state::Snapshot;
use super::vocabulary::{LEARN_BUILD, QUICK_FIX, is_among};

/// The name of the file that would teach the document's flags, and whether it has been learnt before.
fn unlearnt(Snapshot { document, workspace, .. }: &Snapshot) -> Option<(String, bool)> {
    let path = locate(&document.path);
    let Unlearnt { file, is_outdated } =
        document.is_c.then(|| workspace.unlearnt_build(&path))??;
    Some((relative(&file, path.parent()?), is_outdated))
}

/// At each header that is not found, where the project has a build that may know of it.
pub fn findings(snapshot: &Snapshot) -> Vec<Diagnostic> {
    let Some((file, _)) = unlearnt(snapshot) else { return Vec::new() };
    let Snapshot { document, workspace, .. } = snapshot;
    let missing = missing_includes(&locate(&document.path), workspace).into_iter();
    let note = |(range, name)| {
        let message = format!("kernlift cannot find {name}; it can learn the flags from {file}");
        diagnostic(document.text.range(range), DiagnosticSeverity::INFORMATION, message)
    };
    missing.map(note).collect()
}

/// `is_refused` says that there is a loop at this place, and that it cannot be extracted.
pub fn fix(
    snapshot: &Snapshot,
    params: &CodeActionParams,
    is_refused: bool,
) -> Option<CodeActionOrCommand> {
    is_among(QUICK_FIX, params.context.only.as_deref()).then_some(())?;
    let (file, is_outdated) = unlearnt(snapshot)?;
    let lines = params.range.start.line..=params.range.end.line;
    let mut here = findings(snapshot);
    here.retain(|found| lines.contains(&found.range.start.line));
    let has_flags = || snapshot.workspace.is_listed(&locate(&snapshot.document.path));
    (!here.is_empty() || is_refused && (is_outdated || !has_flags())).then_some(())?;
    let title = format!("Learn flags and sources from {file}");
    let command = Command::new(
        title,
        LEARN_BUILD.into(),
        Some(vec![json!({ "uri": snapshot.document.uri })]),
    );
    let diagnostics = (!here.is_empty()).then_some(here);
    for_editor(snapshot.editor, CodeAction { diagnostics, ..running(QUICK_FIX, command) })
}
