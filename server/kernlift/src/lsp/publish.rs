//! Publishes the diagnostics of the open documents.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use kernlift_core::{may_have_directives, may_have_guards};
use tower_lsp_server::ls_types::{Diagnostic, DiagnosticSeverity, Uri};

use super::diagnostics::{diagnostic, staleness};
use super::document::Document;
use super::schedule::Urgency;
use super::state::{Server, Snapshot};
use super::{directives, flags, wrappers};

fn is_worth_a_look(document: &Document) -> bool {
    let bytes = document.text.bytes();
    may_have_guards(&bytes)
        || may_have_directives(&bytes)
        || wrappers::may_call(document)
        || document.is_c && document.text.as_str().contains("include")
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
                            flags::findings(snapshot),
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
