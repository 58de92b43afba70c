//! The warning at a call of a wrapper that has fallen behind its hand-written kernel, and its fix.

use kernlift_core::call::{Stale, Wrapped, is_wrapper, may_call_wrappers, wrapper_calls};
use kernlift_core::{Change, Text};
use kernlift_driver::workspace::locate;
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionOrCommand, CodeActionParams, Diagnostic, DiagnosticSeverity, Range,
};

use super::document::Document;
use super::fixes::{for_editor, running};
use super::state::Snapshot;
use super::vocabulary::{self, QUICK_FIX, is_among};
use super::{diagnostics, loop_request};

pub const RENEWED: &str = "Regenerated the wrapper. Check that its calls still fit.";

/// A wrapper that the document calls, and that is out of date.
struct Behind {
    name: String,
    calls: Vec<Range>,
    /// Or why it cannot be regenerated.
    stale: Result<Stale, String>,
}

/// Whether a document may call a wrapper, without parsing it.
pub fn may_call(document: &Document) -> bool {
    document.is_source && may_call_wrappers(&document.text.bytes())
}

/// Looks only at the calls that share a line with `near`, if that is given.
fn behind(snapshot: &Snapshot, near: Option<Range>) -> Vec<Behind> {
    let Snapshot { document, workspace, .. } = snapshot;
    if !may_call(document) {
        return Vec::new();
    }
    let text = Text::new(document.text.bytes());
    let is_near = |call: &Range| {
        near.is_none_or(|near| (near.start.line..=near.end.line).contains(&call.start.line))
    };
    let calls = wrapper_calls(&text).map(|(name, offsets)| (name, document.text.range(offsets)));
    let calls: Vec<_> = calls.filter(|(_, call)| is_near(call)).collect();
    if calls.is_empty() {
        return Vec::new();
    }
    let check = |wrapped: Wrapped| {
        let named = calls.iter().filter(|(name, _)| *name == wrapped.name);
        let calls: Vec<_> = named.map(|(_, call)| *call).collect();
        let stale = calls.first().and_then(|_| wrapped.staleness().transpose())?;
        Some(Behind { name: wrapped.name, calls, stale })
    };
    Wrapped::included_by(&locate(&document.path), workspace).into_iter().filter_map(check).collect()
}

impl Behind {
    fn warning(&self, call: Range) -> Diagnostic {
        let state = match &self.stale {
            Ok(Stale { cause, prototype: Some(new), .. }) => format!(": {cause}; it becomes {new}"),
            Ok(Stale { cause, is_unconfirmed: true, .. }) => {
                format!(" for a build without the rules: {cause}")
            }
            Ok(Stale { cause, .. }) => format!(": {cause}"),
            Err(reason) => format!(", and cannot be regenerated: {reason}"),
        };
        let message = format!("the wrapper {} is stale{state}", self.name);
        diagnostics::diagnostic(call, DiagnosticSeverity::WARNING, message)
    }
}

pub fn warnings(snapshot: &Snapshot) -> Vec<Diagnostic> {
    let all = behind(snapshot, None);
    all.iter().flat_map(|wrapper| wrapper.calls.iter().map(|&call| wrapper.warning(call))).collect()
}

pub fn fixes(snapshot: &Snapshot, params: &CodeActionParams) -> Vec<CodeActionOrCommand> {
    if !is_among(QUICK_FIX, params.context.only.as_deref()) {
        return Vec::new();
    }
    let fix = |wrapper: Behind| {
        let (title, call) = (format!("Regenerate the wrapper {}", wrapper.name), wrapper.calls[0]);
        let command =
            loop_request::command(title, vocabulary::REGENERATE, &snapshot.document, call, None);
        let diagnostics = Some(vec![wrapper.warning(call)]);
        for_editor(snapshot.editor, CodeAction { diagnostics, ..running(QUICK_FIX, command) })
    };
    let all = behind(snapshot, Some(params.range)).into_iter();
    all.filter(|wrapper| wrapper.stale.is_ok()).filter_map(fix).collect()
}

/// What regenerates the wrapper whose name is at `call`, if one is there and is stale.
pub fn change_at(snapshot: &Snapshot, call: Range) -> Option<Result<Change, String>> {
    let found =
        behind(snapshot, Some(call)).into_iter().find(|wrapper| wrapper.calls.contains(&call))?;
    Some(found.stale.map(|stale| stale.change))
}

pub fn is_renewed_by(change: &Change) -> bool {
    change.files.iter().flat_map(|file| &file.after).any(|text| is_wrapper(text.as_bytes()))
}
