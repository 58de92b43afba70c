//! Publishes stale kernels, wrong directives, and the refusal that the user last asked about.

use kernlift_core::{Guarded, Refused, Span, Status, same_length_text};
use tower_lsp_server::ls_types::{
    Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, NumberOrString, Range,
};

use super::document::Buffer;
use super::state::Snapshot;

pub fn diagnostic(range: Range, severity: DiagnosticSeverity, message: String) -> Diagnostic {
    let source = Some("kernlift".to_owned());
    Diagnostic { range, severity: Some(severity), source, message, ..Diagnostic::default() }
}

/// The first line of `span`.
fn location(snapshot: &Snapshot, refused: &Refused, span: Span) -> Option<Location> {
    let file = refused.file(span);
    let text = same_length_text(&file.bytes);
    let start = span.start as usize;
    let length = text.get(span.range())?.lines().next().map_or(0, str::len);
    let range = Buffer::new(&text, snapshot.editor.encoding).range(start..start + length);
    let is_main = span.file == Span::default().file;
    let uri = if is_main {
        snapshot.document.uri.clone()
    } else {
        snapshot.document.uri_of(file.path.is_absolute().then_some(&file.path)?)
    };
    Some(Location { uri, range })
}

fn places(snapshot: &Snapshot, refused: &Refused) -> Vec<DiagnosticRelatedInformation> {
    let refusal = &refused.refusal;
    let notes = refusal.notes.iter().map(|note| (note.span, &note.text));
    let places = [(refusal.span, &refusal.reason)].into_iter().chain(notes);
    let related = places.filter_map(|(span, message)| {
        let location = location(snapshot, refused, span)?;
        Some(DiagnosticRelatedInformation { location, message: message.clone() })
    });
    related.collect()
}

/// At the place of the refusal if that is in the document, and else at `asked`.
pub fn refusal(snapshot: &Snapshot, refused: &Refused, asked: Range) -> Diagnostic {
    let related = places(snapshot, refused);
    let in_document = related.iter().find(|place| place.location.uri == snapshot.document.uri);
    let range = in_document.map_or(asked, |place| place.location.range);
    let found = diagnostic(range, DiagnosticSeverity::INFORMATION, refused.explanation());
    let code = Some(NumberOrString::String(refused.refusal.code.name().to_owned()));
    Diagnostic {
        related_information: snapshot.editor.takes_related.then_some(related),
        code,
        ..found
    }
}

/// The warning for a stale kernel, and whether regenerating it can help.
pub fn staleness(snapshot: &Snapshot, guard: &Guarded) -> Option<(Diagnostic, bool)> {
    let range = snapshot.document.text.range(guard.call.clone());
    let warning = |message| diagnostic(range, DiagnosticSeverity::WARNING, message);
    if let Err(refused) = guard.check_format() {
        return Some((warning(refused.explanation()), false));
    }
    let stale = format!("the kernel {} is stale", guard.name);
    match guard.status() {
        Ok(Status::Current | Status::Unconfirmed | Status::Unsaved) => None,
        Ok(Status::Stale(cause) | Status::OtherFlags(cause)) => {
            Some((warning(format!("{stale}: {cause}")), true))
        }
        Err(refused) => {
            let reason = refused.explanation();
            let found =
                warning(format!("{stale}, and its loop can no longer be extracted: {reason}"));
            let related_information =
                snapshot.editor.takes_related.then(|| places(snapshot, &refused));
            Some((Diagnostic { related_information, ..found }, false))
        }
    }
}
