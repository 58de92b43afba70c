//! Carries out a change of files, through the editor and on the disk.

use kernlift_core::Change;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{
    DeleteFile, DocumentChangeOperation, DocumentChanges, ResourceOp, TextEdit, WorkspaceEdit,
};

use super::commands::Outcome;
use super::document::Document;
use super::{Server, edit, stale};
use crate::workspace::{self, Step, locate};

impl Server {
    pub(super) async fn apply(&self, edit: WorkspaceEdit) -> Outcome<()> {
        let cause = match self.client.apply_edit(edit).await {
            Ok(answer) if answer.applied => return Ok(()),
            Ok(answer) => answer.failure_reason,
            Err(error) => Some(error.message.into_owned()),
        };
        let cause = cause.map(|own| format!(": {own}")).unwrap_or_default();
        Err(format!("the editor did not apply the change{cause}"))
    }

    /// A file that is not open is written here and not by the editor, whose copy the server would
    /// not see: it would go on reporting the kernel as stale.
    pub(super) async fn carry_out(
        &self,
        document: &Document,
        change: &Change,
    ) -> Result<Outcome<()>> {
        let opened = self.session.folders.get().map_or(&[][..], Vec::as_slice);
        if let Err(cause) = workspace::check_within(change, &locate(&document.path), opened) {
            return Ok(Err(cause.to_string()));
        }
        let edits = change.edits.iter();
        let edits = edits
            .map(|own| TextEdit::new(document.text.range(own.range.clone()), own.text.clone()));
        let mut operations = Vec::new();
        if !change.edits.is_empty() {
            operations.push(edit::of_text(&document.uri, Some(document.version), edits));
        }
        let mut on_disk = Vec::new();
        for file in &change.files {
            let uri = document.uri_of(&file.path);
            match (&file.after, self.document(&uri)) {
                (None, _) if self.editor().deletes_files => {
                    let delete = DeleteFile { uri, options: None, annotation_id: None };
                    operations.push(DocumentChangeOperation::Op(ResourceOp::Delete(delete)));
                }
                (Some(text), Some(open)) => {
                    if file.before != Some(open.text.bytes()) {
                        return Err(stale());
                    }
                    let all = open.text.range(0..open.text.bytes().len());
                    let edits = [TextEdit::new(all, text.clone())];
                    operations.push(edit::of_text(&open.uri, Some(open.version), edits));
                }
                _ => on_disk.push(Step::of(file)),
            }
        }
        // What is on the disk goes first, because only that can be taken back.
        let write = |steps: &[Step]| {
            workspace::write(&locate(&document.path), steps).map_err(|cause| format!("{cause:#}"))
        };
        if let failure @ Err(_) = write(&on_disk) {
            return Ok(failure);
        }
        if !operations.is_empty() {
            let document_changes = Some(DocumentChanges::Operations(operations));
            let edit = WorkspaceEdit { document_changes, ..WorkspaceEdit::default() };
            if let failure @ Err(_) = self.apply(edit).await {
                let back: Vec<_> = on_disk.iter().rev().map(Step::reversed).collect();
                return Ok(write(&back).and(failure));
            }
        }
        let top = locate(&document.path);
        change.files.iter().for_each(|file| workspace::remove_emptied_folders(&top, &file.path));
        Ok(Ok(()))
    }
}
