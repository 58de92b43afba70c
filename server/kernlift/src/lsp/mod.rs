//! The language server. Notifications change state before their first `await`, and so in order;
//! requests work on a snapshot, away from the thread that speaks the protocol.

mod actions;
mod annotations;
mod attention;
mod call;
mod capabilities;
mod changes;
mod commands;
mod dependents;
mod diagnostics;
mod directives;
mod document;
mod edit;
mod editor;
mod extension;
mod fixes;
mod flags;
mod history;
mod input;
mod lenses;
mod loop_commands;
mod loop_request;
mod outcome;
mod preferences;
mod proposal;
mod protocol;
mod publish;
mod regeneration;
mod runs;
mod scan;
mod schedule;
mod shares;
mod state;
mod undo;
mod upkeep;
mod vocabulary;
mod wrappers;

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock, mpsc};
use std::task::Poll;
use std::thread;
use std::time::Duration;

use kernlift_driver::isolate::locked;
use kernlift_driver::settings;
use serde_json::Value;
use tower::ServiceExt;
use tower_lsp_server::jsonrpc::{Error, Request, Result};
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionParams, CodeActionResponse, CodeLens, CodeLensParams, CompletionList,
    CompletionParams, CompletionResponse, DidChangeConfigurationParams,
    DidChangeTextDocumentParams, DidChangeWatchedFilesParams, DidChangeWorkspaceFoldersParams,
    DidCloseTextDocumentParams, DidOpenTextDocumentParams, DidSaveTextDocumentParams,
    ExecuteCommandParams, GotoDefinitionParams, GotoDefinitionResponse, Hover, HoverParams,
    InitializeParams, InitializeResult, InitializedParams, Registration,
};
use tower_lsp_server::{LanguageServer, LspService};

use actions::Ticket;
use document::Document;
use editor::Editor;
use protocol::{file_path, stale};
use schedule::{Schedule, Urgency};
use state::{Server, Session, Snapshot};

/// Messages that may be in hand at once. One that waits, for its turn or for the user, counts too.
const MOST_MESSAGES: usize = 1024;
/// For the work in hand once the client has gone. Some of that may wait for an answer, which never comes.
const GRACE: Duration = Duration::from_secs(3);

/// Serves until the client says `exit` or goes away.
pub fn serve() -> anyhow::Result<ExitCode> {
    let shut_down = Arc::new(AtomicBool::new(false));
    let session = Arc::new(Session::default());
    let service = LspService::build(|client| Server {
        client,
        editor: OnceLock::new(),
        documents: Arc::default(),
        disk: Arc::default(),
        schedule: Schedule::new(),
        board: Arc::default(),
        session: session.clone(),
        shut_down: shut_down.clone(),
    });
    let (service, socket) =
        service.custom_method("window/workDoneProgress/cancel", Server::cancel_job).finish();
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let (gone, departure) = mpsc::channel();
    let end = || {
        session.runs.close();
        let _ = gone.send(());
    };
    let exit = gone.clone();
    let service = service.map_request(move |request: Request| {
        if request.method() == "exit" {
            let _ = exit.send(());
        }
        request
    });
    let input = input::Input(tokio::io::stdin(), end);
    let server = tower_lsp_server::Server::new(input, tokio::io::stdout(), socket);
    let mut serving = pin!(server.concurrency_level(MOST_MESSAGES).serve(service));
    let mut grace = runtime.spawn_blocking(move || departure.recv().map(|()| thread::sleep(GRACE)));
    runtime.block_on(poll_fn(|context| match serving.as_mut().poll(context) {
        Poll::Pending => Pin::new(&mut grace).poll(context).map(drop),
        ready => ready,
    }));
    session.runs.close();
    runtime.shutdown_background();
    Ok(if shut_down.load(Ordering::Relaxed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        #[expect(deprecated, reason = "an editor with one folder may name it in no other way")]
        let root =
            params.root_uri.as_ref().and_then(file_path).or(params.root_path.map(Into::into));
        let folders = params.workspace_folders.iter().flatten().map(|folder| &folder.uri);
        let folders: Vec<_> = folders.filter_map(file_path).collect();
        *locked(&self.session.folders) =
            if folders.is_empty() { Vec::from_iter(root) } else { folders };
        self.session.preferences.update(&params.initialization_options.unwrap_or_default());
        Ok(self.editor.get_or_init(|| Editor::new(&params.capabilities)).greeting())
    }

    async fn initialized(&self, _: InitializedParams) {
        self.complain().await;
        if self.editor().watches_files {
            let names = ["*.{c,h,inc,def,cu,cuh,cl,java}", settings::FILE]
                .into_iter()
                .chain(dependents::FLAG_FILES);
            let watcher = |name| serde_json::json!({ "globPattern": format!("**/{name}") });
            let watchers: Vec<_> = names.map(watcher).collect();
            let registration = Registration {
                id: "sources".to_owned(),
                method: "workspace/didChangeWatchedFiles".to_owned(),
                register_options: Some(serde_json::json!({ "watchers": watchers })),
            };
            // Without it, a change on disk is noticed at the next edit.
            let _ = self.client.register_capability(vec![registration]).await;
        }
    }

    async fn shutdown(&self) -> Result<()> {
        self.shut_down.store(true, Ordering::Relaxed);
        // The editor may have saved in order to quit.
        drop(self.session.upkeep.saves.write().await);
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        if let Some(path) = file_path(&params.text_document.uri) {
            let encoding = self.editor().encoding;
            let document = Arc::new(Document::new(path.clone(), params.text_document, encoding));
            if !document.is_unsaved() {
                document.mark_saved();
            }
            self.documents().insert(path, document.clone());
            self.refresh();
            self.follow_edit(&document).await;
        }
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        if let Some(old) = self.document(&params.text_document.uri) {
            let new = Arc::new(old.changed(params.text_document.version, params.content_changes));
            self.documents().insert(new.path.clone(), new.clone());
            if !kernlift_core::is_c_source(&old.path) {
                self.refresh_lenses();
            }
            self.refresh();
            self.follow_edit(&new).await;
        }
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        if let Some(path) = file_path(&params.text_document.uri) {
            self.documents().remove(&path);
            self.disk.saved.forget();
            self.refresh_lenses();
            self.refresh();
        }
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        if let Some(document) = self.document(&params.text_document.uri) {
            document.mark_saved();
        }
        self.refresh_lenses();
        self.refresh();
        if let Some(path) = file_path(&params.text_document.uri) {
            self.after_save(&path).await;
        }
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        self.reconfigure(&params.settings).await;
    }

    async fn did_change_watched_files(&self, params: DidChangeWatchedFilesParams) {
        self.refresh_lenses();
        self.refresh();
        self.after_changes(params.changes.iter().filter_map(|change| file_path(&change.uri))).await;
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let [added, removed] = [params.event.added, params.event.removed].map(|folders| {
            Vec::from_iter(folders.iter().filter_map(|folder| file_path(&folder.uri)))
        });
        let mut folders = locked(&self.session.folders);
        folders.retain(|folder| !removed.contains(folder));
        folders.extend(added);
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let Some(document) = self.document(&params.text_document.uri) else { return Ok(None) };
        self.schedule(Urgency::Idle, document, || true, |snapshot| Ok(lenses::list(snapshot))).await
    }

    async fn code_lens_resolve(&self, lens: CodeLens) -> Result<CodeLens> {
        self.resolve_lens(lens).await
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let at = params.text_document_position_params;
        let Some(document) = self.document(&at.text_document.uri) else { return Ok(None) };
        let hover = move |snapshot: &Snapshot| {
            Ok(directives::hover(snapshot, at.position)
                .or_else(|| annotations::hover(snapshot, at.position)))
        };
        self.analyse(document, hover).await
    }

    async fn goto_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let at = params.text_document_position_params;
        let Some(document) = self.document(&at.text_document.uri) else { return Ok(None) };
        let found = self
            .analyse(document, move |snapshot| Ok(annotations::definition(snapshot, at.position)));
        Ok(found.await?.map(Into::into))
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let Some(document) = self.document(&params.text_document.uri) else { return Ok(None) };
        self.analyse(document, move |snapshot| {
            Ok(Some(
                [
                    actions::list(snapshot, &params)?,
                    directives::actions(snapshot, &params),
                    call::actions(snapshot, &params),
                    wrappers::fixes(snapshot, &params),
                ]
                .concat(),
            ))
        })
        .await
    }

    async fn code_action_resolve(&self, action: CodeAction) -> Result<CodeAction> {
        let Some(data) = action.data.clone() else { return Ok(action) };
        let ticket: Ticket = serde_json::from_value(data).map_err(|cause| {
            Error::invalid_params(format!("not an action of kernlift: {cause}"))
        })?;
        let document = self.document(&ticket.uri).ok_or_else(stale)?;
        self.analyse(document, move |snapshot| actions::resolve(snapshot, &ticket, action)).await
    }

    async fn completion(&self, params: CompletionParams) -> Result<Option<CompletionResponse>> {
        let at = params.text_document_position;
        let Some(document) = self.document(&at.text_document.uri) else { return Ok(None) };
        let complete = move |snapshot: &Snapshot| {
            Ok(directives::completions(snapshot, at.position)
                .or_else(|| call::completions(snapshot, at.position)))
        };
        let items = self.analyse(document, complete).await?;
        Ok(items.map(|items| CompletionList { items, ..CompletionList::default() }.into()))
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        self.run(params).await
    }
}
