//! What the client can do.

use line_index::WideEncoding;
use tower_lsp_server::ls_types::{
    ClientCapabilities, MarkupKind, PositionEncodingKind, ResourceOperationKind,
    WorkspaceClientCapabilities,
};

#[derive(Clone, Copy, Default)]
pub struct Editor {
    /// `None` for UTF-8.
    pub encoding: Option<WideEncoding>,
    /// Takes code actions, and not only commands.
    pub takes_actions: bool,
    pub takes_disabled: bool,
    pub resolves_edits: bool,
    pub checks_versions: bool,
    pub creates_files: bool,
    pub deletes_files: bool,
    pub watches_files: bool,
    pub takes_snippets: bool,
    pub refreshes_lenses: bool,
    pub shows_documents: bool,
    /// Says that it shows a hover only as plain text.
    pub lacks_markdown: bool,
    /// Says that of a completion's documentation.
    pub completes_in_plain_text: bool,
    pub applies_edits: bool,
    /// Shows the other places of a diagnostic.
    pub takes_related: bool,
    /// Lets the server start showing progress.
    pub shows_progress: bool,
    /// Is kernlift's own extension, which saves files and shows previews.
    pub has_extension: bool,
}

impl Editor {
    pub fn new(client: &ClientCapabilities) -> Editor {
        let encodings = client.general.iter().flat_map(|all| &all.position_encodings);
        let utf8 = encodings.flatten().any(|kind| *kind == PositionEncodingKind::UTF8);
        let action = client.text_document.as_ref().and_then(|all| all.code_action.clone());
        let action = action.unwrap_or_default();
        let lazy = action.resolve_support.map(|support| support.properties).unwrap_or_default();
        // Neovim creates files, but announces only this and not `documentChanges`.
        let edits = client.workspace.iter().flat_map(|all| &all.workspace_edit);
        let operations: Vec<_> =
            edits.clone().flat_map(|edit| &edit.resource_operations).flatten().collect();
        let mut watching = client.workspace.iter().flat_map(|all| &all.did_change_watched_files);
        let mut lenses = client.workspace.iter().flat_map(|all| &all.code_lens);
        let mut showing = client.window.iter().flat_map(|all| &all.show_document);
        let hover = client.text_document.iter().flat_map(|all| &all.hover);
        let mut formats = hover.flat_map(|given| &given.content_format);
        let texts = client.text_document.iter();
        let mut publishing = texts.clone().flat_map(|all| &all.publish_diagnostics);
        let items = texts.flat_map(|all| &all.completion).flat_map(|all| &all.completion_item);
        // One that describes the edits that it takes need not say that it takes any.
        let applies = |all: &WorkspaceClientCapabilities| {
            all.apply_edit.unwrap_or(all.workspace_edit.is_some())
        };
        Editor {
            applies_edits: client.workspace.iter().any(applies),
            takes_related: publishing.any(|given| given.related_information == Some(true)),
            shows_progress: client.window.iter().any(|all| all.work_done_progress == Some(true)),
            completes_in_plain_text: (items.clone().flat_map(|item| &item.documentation_format))
                .any(|given| !given.contains(&MarkupKind::Markdown)),
            shows_documents: showing.any(|given| given.support),
            lacks_markdown: formats.any(|given| !given.contains(&MarkupKind::Markdown)),
            encoding: (!utf8).then_some(WideEncoding::Utf16),
            takes_actions: action.code_action_literal_support.is_some(),
            takes_disabled: action.disabled_support == Some(true),
            resolves_edits: action.data_support == Some(true) && lazy.iter().any(|p| p == "edit"),
            takes_snippets: { items }.any(|item| item.snippet_support == Some(true)),
            checks_versions: { edits }.any(|edit| edit.document_changes == Some(true)),
            creates_files: operations.contains(&&ResourceOperationKind::Create),
            deletes_files: operations.contains(&&ResourceOperationKind::Delete),
            refreshes_lenses: lenses.any(|given| given.refresh_support == Some(true)),
            has_extension: client.experimental.iter().any(|all| all["kernliftExtension"] == true),
            watches_files: watching.any(|given| given.dynamic_registration == Some(true)),
        }
    }
}
