//! What the server offers.

use tower_lsp_server::ls_types::{
    CodeActionOptions, CodeLensOptions, ExecuteCommandOptions, InitializeResult, OneOf,
    PositionEncodingKind, ServerCapabilities, ServerInfo, TextDocumentSyncKind,
    TextDocumentSyncOptions, WorkDoneProgressOptions, WorkspaceFoldersServerCapabilities,
    WorkspaceServerCapabilities,
};

use super::editor::Editor;
use super::{commands, directives, loop_commands, runs, vocabulary};

impl Editor {
    pub fn greeting(self) -> InitializeResult {
        let sync = TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(TextDocumentSyncKind::INCREMENTAL),
            save: Some(true.into()),
            ..Default::default()
        };
        let kinds = vocabulary::OFFERS
            .into_iter()
            .flat_map(|offer| [offer.kind, offer.each_kind])
            .chain([vocabulary::QUICK_FIX, vocabulary::REWRITE, directives::OFFLOAD]);
        let actions = CodeActionOptions {
            code_action_kinds: Some(kinds.map(Into::into).collect()),
            resolve_provider: Some(!self.has_extension),
            ..Default::default()
        };
        let capabilities = ServerCapabilities {
            position_encoding: Some(match self.encoding {
                Some(_) => PositionEncodingKind::UTF16,
                None => PositionEncodingKind::UTF8,
            }),
            completion_provider: Some(Default::default()),
            code_lens_provider: Some(CodeLensOptions { resolve_provider: Some(true) }),
            workspace: Some(WorkspaceServerCapabilities {
                workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                    supported: Some(true),
                    change_notifications: Some(OneOf::Left(true)),
                }),
                file_operations: None,
            }),
            hover_provider: Some(true.into()),
            definition_provider: Some(OneOf::Left(true)),
            text_document_sync: Some(sync.into()),
            code_action_provider: Some(if self.takes_actions {
                actions.into()
            } else {
                true.into()
            }),
            execute_command_provider: Some(ExecuteCommandOptions {
                commands: commands::ALL
                    .into_iter()
                    .chain(loop_commands::ALL)
                    .chain(runs::ALL)
                    .map(str::to_owned)
                    .collect(),
                work_done_progress_options: WorkDoneProgressOptions {
                    work_done_progress: Some(true),
                },
            }),
            ..Default::default()
        };
        let version = Some(env!("CARGO_PKG_VERSION").to_owned());
        let server_info = Some(ServerInfo { name: "kernlift".to_owned(), version });
        InitializeResult { capabilities, server_info, offset_encoding: None }
    }
}
