//! An extraction as one workspace edit.

use std::path::Path;

use kernlift_core::Insertion;
use tower_lsp_server::ls_types::{
    CreateFile, DocumentChangeOperation, DocumentChanges, OneOf,
    OptionalVersionedTextDocumentIdentifier, Range, ResourceOp, TextDocumentEdit, TextEdit, Uri,
    WorkspaceEdit,
};

use super::commands::Extracted;
use super::document::Document;
use super::proposal::Proposal;

/// The source changes last, so that it stays as it is if a file cannot be created.
pub fn of_proposal(document: &Document, proposal: Proposal) -> (WorkspaceEdit, Extracted) {
    let Proposal { extraction, refused } = proposal;
    let uri = |name: &Path| document.uri_of(name);
    let mut files = vec![document.uri.clone()];
    let mut operations = Vec::new();
    for file in &extraction.files {
        let uri = uri(&file.path);
        operations.extend(creation(&uri, &file.text));
        files.push(uri);
    }
    let edits = insertions(document, &extraction.insertions);
    operations.push(of_text(&document.uri, Some(document.version), edits));

    let document_changes = Some(DocumentChanges::Operations(operations));
    let extracted = Extracted {
        kernel: uri(&extraction.kernel),
        source: document.uri.clone(),
        files,
        build: extraction.advice.command.clone(),
        advice: extraction.advice.text.clone(),
        refused,
    };
    let edit = WorkspaceEdit { document_changes, ..WorkspaceEdit::default() };
    (edit, extracted)
}

/// Creates a file, and then fills it.
pub fn creation(uri: &Uri, text: &str) -> [DocumentChangeOperation; 2] {
    let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
    let fill = TextEdit::new(Range::default(), text.to_owned());
    [DocumentChangeOperation::Op(ResourceOp::Create(create)), of_text(uri, None, [fill])]
}

pub fn insertions(document: &Document, insertions: &[Insertion]) -> Vec<TextEdit> {
    let edit = |Insertion { offset, text }: &Insertion| {
        TextEdit::new(document.text.range(*offset..*offset), text.clone())
    };
    insertions.iter().map(edit).collect()
}

pub fn of_text(
    uri: &Uri,
    version: Option<i32>,
    edits: impl IntoIterator<Item = TextEdit>,
) -> DocumentChangeOperation {
    DocumentChangeOperation::Edit(TextDocumentEdit {
        text_document: OptionalVersionedTextDocumentIdentifier { uri: uri.clone(), version },
        edits: edits.into_iter().map(OneOf::Left).collect(),
    })
}

/// The files whose text `edit` changes.
pub fn changed_files(edit: &WorkspaceEdit) -> Vec<Uri> {
    let Some(DocumentChanges::Operations(all)) = &edit.document_changes else { return Vec::new() };
    let changed = all.iter().filter_map(|operation| match operation {
        DocumentChangeOperation::Edit(own) => Some(own.text_document.uri.clone()),
        DocumentChangeOperation::Op(_) => None,
    });
    changed.collect()
}
