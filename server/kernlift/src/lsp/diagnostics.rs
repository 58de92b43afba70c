//! Publishes stale kernels, wrong directives, and the refusal that the user last asked about.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use kernlift_core::{
    Guarded, Refused, Span, Status, may_have_directives, may_have_guards, same_length_text,
};
use tokio::sync::Mutex;
use tower_lsp_server::ls_types::{
    Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, NumberOrString, Range,
    Uri,
};

use super::document::{Buffer, Document};
use super::schedule::Urgency;
use super::{Server, Snapshot, directives, wrappers};

#[derive(Default)]
pub struct Board {
    /// Counts the reasons to look again, so that a burst of keystrokes costs one more look.
    round: AtomicU64,
    published: Mutex<HashMap<Uri, Vec<Diagnostic>>>,
    /// Holds as long as this very text is the document's.
    pub explained: Mutex<Option<(Arc<Document>, Diagnostic)>>,
}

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
    Diagnostic { related_information: Some(related), code, ..found }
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
            let related_information = Some(places(snapshot, &refused));
            Some((Diagnostic { related_information, ..found }, false))
        }
    }
}

fn is_worth_a_look(document: &Document) -> bool {
    let bytes = document.text.bytes();
    may_have_guards(&bytes) || may_have_directives(&bytes) || wrappers::may_call(document)
}

fn stale_kernels(snapshot: &Snapshot) -> Vec<Diagnostic> {
    if !may_have_guards(&snapshot.document.text.bytes()) {
        return Vec::new();
    }
    let Ok(source) = snapshot.source() else {
        return Vec::new();
    };
    let guards = source.guards_near(0..source.text().bytes().len());
    let guards: Vec<_> = guards.take_while(|_| snapshot.turn.proceed()).collect();
    let strays =
        source.stray_calls(&guards).into_iter().filter(|stray| stray.is_live).map(|stray| {
            let range = snapshot.document.text.range(stray.call);
            diagnostic(range, DiagnosticSeverity::WARNING, stray.message)
        });
    let wanted = guards.iter().take_while(|_| snapshot.turn.proceed());
    wanted.filter_map(|guard| Some(staleness(snapshot, guard)?.0)).chain(strays).collect()
}

impl Server {
    /// Looks at every open source again, since any file may be one that it includes.
    pub(super) fn refresh(&self) {
        let open: Vec<_> = self.documents().values().cloned().collect();
        let (client, board) = (self.client.clone(), self.board.clone());
        let server = self.clone();
        let round = board.round.fetch_add(1, Ordering::Relaxed) + 1;
        tokio::spawn(async move {
            let mut published = board.published.lock().await;
            let explained = board.explained.lock().await.clone();
            let counter = board.clone();
            let is_latest = move || counter.round.load(Ordering::Relaxed) == round;
            for document in &open {
                let mut found = Vec::new();
                if document.is_source && is_latest() && is_worth_a_look(document) {
                    let find = |snapshot: &Snapshot| {
                        Ok([
                            stale_kernels(snapshot),
                            wrappers::warnings(snapshot),
                            directives::findings(snapshot),
                        ]
                        .concat())
                    };
                    let work =
                        server.schedule(Urgency::Idle, document.clone(), is_latest.clone(), find);
                    found = work.await.unwrap_or_default();
                }
                if !is_latest() {
                    return;
                }
                let asked = explained.iter().filter(|(about, _)| Arc::ptr_eq(about, document));
                found.extend(asked.map(|(_, diagnostic)| diagnostic.clone()));
                let old = published.insert(document.uri.clone(), found.clone());
                if old.unwrap_or_default() != found {
                    let (uri, version) = (document.uri.clone(), Some(document.version));
                    client.publish_diagnostics(uri, found, version).await;
                }
            }
            let is_closed = |uri: &Uri, _: &mut _| open.iter().all(|open| open.uri != *uri);
            for (uri, old) in published.extract_if(is_closed).collect::<Vec<_>>() {
                if !old.is_empty() {
                    client.publish_diagnostics(uri, Vec::new(), None).await;
                }
            }
        });
    }
}
