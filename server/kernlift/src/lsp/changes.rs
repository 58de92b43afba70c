//! Carries out one change of files at a time, through the editor and on the disk.

use std::sync::Arc;

use kernlift_core::{Change, FileChange, Replacement};
use kernlift_driver::workspace::{self, Step, locate};
use tokio::sync::MutexGuard;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{DeleteFile, DocumentChangeOperation, ResourceOp, TextEdit};

use super::document::Document;
use super::edit;
use super::protocol::{Outcome, stale};
use super::state::Server;

/// The right to change files, for a document that is as the command found it.
pub struct Permit<'s> {
    document: &'s Document,
    _alone: MutexGuard<'s, ()>,
}

impl Server {
    /// Waits for the changes that came first, and fails if one of them, or the user, has edited
    /// `document`.
    pub(super) async fn permit<'s>(&'s self, document: &'s Arc<Document>) -> Result<Permit<'s>> {
        let alone = self.session.changing.lock().await;
        let is_current =
            self.document(&document.uri).is_some_and(|now| Arc::ptr_eq(&now, document));
        (is_current && !document.awaits_edit())
            .then_some(Permit { document, _alone: alone })
            .ok_or_else(stale)
    }

    pub(super) async fn apply(&self, operations: Vec<DocumentChangeOperation>) -> Outcome<()> {
        if !self.editor().applies_edits {
            return Err("this editor does not let a language server edit files; use kernlift's command line".to_owned());
        }
        let edit = edit::for_editor(self.editor(), operations);
        let cause = match self.client.apply_edit(edit).await {
            Ok(answer) if answer.applied => return Ok(()),
            Ok(answer) => answer.failure_reason,
            Err(error) => Some(error.message.into_owned()),
        };
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        Err(format!("the editor did not apply the change{cause}"))
    }

    /// What the editor has to do for a generated file, unless that can be changed on the disk.
    ///
    /// The extension gets only what is unsaved, so that a change is one step in the history of its
    /// source. VS Code reloads the rest.
    fn operation(
        &self,
        document: &Document,
        file: &FileChange,
    ) -> Result<Option<DocumentChangeOperation>> {
        let (editor, uri) = (self.editor(), document.uri_of(&file.path));
        let Some(open) = self.document(&uri) else { return Ok(None) };
        if file.before != Some(open.text.bytes()) {
            return if open.is_unsaved() { Err(stale()) } else { Ok(None) };
        }
        if editor.has_extension && !open.is_unsaved() {
            return Ok(None);
        }
        let all = open.text.range(0..open.text.bytes().len());
        Ok(match &file.after {
            Some(text) => Some(edit::of_text(&open, [TextEdit::new(all, text.clone())])),
            None => editor.deletes_files.then(|| {
                let delete = DeleteFile { uri, options: None, annotation_id: None };
                DocumentChangeOperation::Op(ResourceOp::Delete(delete))
            }),
        })
    }

    pub(super) async fn carry_out(
        &self,
        permit: Permit<'_>,
        change: &Change,
    ) -> Result<Outcome<()>> {
        let (document, source) = (permit.document, locate(&permit.document.path));
        if let Err(cause) = workspace::check_within(change, &source, &self.session.folders()) {
            return Ok(Err(cause.to_string()));
        }
        let replace = |Replacement { range, text }: &Replacement| {
            TextEdit::new(document.text.range(range.clone()), text.clone())
        };
        let edits_source = !change.edits.is_empty();
        let mut operations = Vec::from_iter(
            edits_source.then(|| edit::of_text(document, change.edits.iter().map(replace))),
        );
        let mut on_disk = Vec::new();
        for file in &change.files {
            match self.operation(document, file)? {
                Some(operation) => operations.push(operation),
                None => on_disk.push(file.clone()),
            }
        }
        // What is on the disk goes first, because only that can be taken back.
        let write =
            |steps: &[Step]| workspace::write(&source, steps).map_err(|cause| format!("{cause:#}"));
        let steps: Vec<_> = on_disk.iter().map(Step::of).collect();
        if let failure @ Err(_) = write(&steps) {
            return Ok(failure);
        }
        if !operations.is_empty()
            && let failure @ Err(_) = self.apply(operations).await
        {
            let back: Vec<_> = steps.iter().rev().map(Step::reversed).collect();
            return Ok(write(&back).and(failure));
        }
        document.set_awaits_edit(edits_source);
        change.files.iter().for_each(|file| workspace::remove_emptied_folders(&source, &file.path));
        self.session.history.record(document, change);
        // The editor may have reported the edit before it confirmed it.
        self.session.history.notice(self.document(&document.uri).as_deref().unwrap_or(document));
        self.wrote(&on_disk).await;
        Ok(Ok(()))
    }

    /// Follows up on changes to generated files that the editor had no part in.
    pub(super) async fn wrote(&self, files: &[FileChange]) {
        let open = files.iter().filter_map(|file| self.document_at(&file.path));
        open.for_each(|document| document.mark_saved());
        self.refresh();
        let removed = files.iter().filter(|file| file.after.is_none());
        self.close_tabs(removed.map(|file| &*file.path)).await;
    }
}
