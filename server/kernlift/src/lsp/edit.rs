//! Workspace edits, each for one version of a document.

use kernlift_core::Insertion;
use similar::{DiffTag, TextDiff};
use tower_lsp_server::ls_types::{
    CreateFile, DocumentChangeOperation, DocumentChanges, OneOf,
    OptionalVersionedTextDocumentIdentifier, Position, Range, ResourceOp, TextDocumentEdit,
    TextEdit, Uri, WorkspaceEdit,
};

use super::document::Document;
use super::editor::Editor;
use super::proposal::Proposal;
use super::state::Snapshot;

fn of_operations(operations: Vec<DocumentChangeOperation>) -> WorkspaceEdit {
    let document_changes = Some(DocumentChanges::Operations(operations));
    WorkspaceEdit { document_changes, ..WorkspaceEdit::default() }
}

/// The source changes last, so that it stays as it is if a file cannot be created.
pub fn of_proposal(document: &Document, Proposal { extraction, .. }: &Proposal) -> WorkspaceEdit {
    let files = extraction.files.iter();
    let creations = files.flat_map(|file| creation(document.uri_of(&file.path), &file.text));
    let edits = insertions(document, &extraction.insertions);
    of_operations(creations.chain([of_text(document, edits)]).collect())
}

/// Creates a file, and then fills it.
fn creation(uri: Uri, text: &str) -> [DocumentChangeOperation; 2] {
    let create = CreateFile { uri: uri.clone(), options: None, annotation_id: None };
    let fill = TextEdit::new(Range::default(), text.to_owned());
    [DocumentChangeOperation::Op(ResourceOp::Create(create)), of_file(uri, None, [fill])]
}

/// Of the snapshot's document alone.
pub fn of_insertions(
    Snapshot { editor, document, .. }: &Snapshot,
    all: &[Insertion],
) -> WorkspaceEdit {
    let edits = insertions(document, all);
    match editor.checks_versions {
        true => of_operations(vec![of_text(document, edits)]),
        false => WorkspaceEdit::new([(document.uri.clone(), edits)].into()),
    }
}

/// An editor that knows neither versions nor operations on files gets only the edits of text.
pub fn for_editor(editor: Editor, operations: Vec<DocumentChangeOperation>) -> WorkspaceEdit {
    if editor.checks_versions || editor.creates_files || editor.deletes_files {
        return of_operations(operations);
    }
    let changes = operations.into_iter().filter_map(|operation| {
        let DocumentChangeOperation::Edit(change) = operation else { return None };
        let edits = change.edits.into_iter().map(|edit| match edit {
            OneOf::Left(plain) => plain,
            OneOf::Right(annotated) => annotated.text_edit,
        });
        Some((change.text_document.uri, edits.collect()))
    });
    WorkspaceEdit::new(changes.collect())
}

pub fn insertions(document: &Document, insertions: &[Insertion]) -> Vec<TextEdit> {
    let edit = |Insertion { offset, text }: &Insertion| {
        TextEdit::new(document.text.range(*offset..*offset), text.clone())
    };
    insertions.iter().map(edit).collect()
}

/// Replaces whole lines, because an editor need not hold a file as the bytes that it saves. Fails
/// if a new line is not UTF-8.
pub fn between(before: &[u8], after: &[u8]) -> Option<Vec<TextEdit>> {
    let [before, after] =
        [before, after].map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
    let diff = TextDiff::from_lines(before, after);
    let changes = diff.ops().iter().filter(|change| change.tag() != DiffTag::Equal);
    let edits = changes.map(|change| {
        let (old, start) = (change.old_range(), |line: usize| Position::new(line as u32, 0));
        let lines = change.new_range().map(|line| str::from_utf8(diff.new_slice(line)?).ok());
        Some(TextEdit::new(
            Range::new(start(old.start), start(old.end)),
            lines.collect::<Option<_>>()?,
        ))
    });
    edits.collect()
}

pub fn of_text(
    document: &Document,
    edits: impl IntoIterator<Item = TextEdit>,
) -> DocumentChangeOperation {
    of_file(document.uri.clone(), Some(document.version), edits)
}

fn of_file(
    uri: Uri,
    version: Option<i32>,
    edits: impl IntoIterator<Item = TextEdit>,
) -> DocumentChangeOperation {
    DocumentChangeOperation::Edit(TextDocumentEdit {
        text_document: OptionalVersionedTextDocumentIdentifier { uri, version },
        edits: edits.into_iter().map(OneOf::Left).collect(),
    })
}
