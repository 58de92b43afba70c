//! The language server. Notifications change state before their first `await`, and so in order;
//! requests work on a snapshot, away from the thread that speaks the protocol.

mod actions;
mod call;
mod capabilities;
mod changes;
mod commands;
mod dependents;
mod diagnostics;
mod directives;
mod document;
mod edit;
mod extension;
mod fixes;
mod history;
mod orders;
mod preferences;
mod proposal;
mod regeneration;
mod scan;
mod schedule;
mod sight;
mod upkeep;
mod wrappers;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use kernlift_core::Source;
use kernlift_driver::isolate::locked;
use kernlift_driver::workspace::{Disk, Workspace, locate};
use serde_json::Value;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionParams, CodeActionResponse, CodeLens, CodeLensParams, CompletionList,
    CompletionParams, CompletionResponse, DidChangeConfigurationParams,
    DidChangeTextDocumentParams, DidChangeWatchedFilesParams, DidCloseTextDocumentParams,
    DidOpenTextDocumentParams, DidSaveTextDocumentParams, ExecuteCommandParams,
    GotoDefinitionParams, GotoDefinitionResponse, Hover, HoverParams, InitializeParams,
    InitializeResult, InitializedParams, MessageType, Registration, Uri,
};
use tower_lsp_server::{Client, LanguageServer, LspService};

use actions::Ticket;
use capabilities::Editor;
use document::Document;
use schedule::{Schedule, Turn, Urgency};

/// Messages that may be in hand at once. One that waits, for its turn or for the user, counts too.
const MOST_MESSAGES: usize = 1024;

/// Serves until the client says `exit` or goes away.
pub fn serve() -> anyhow::Result<ExitCode> {
    let shut_down = Arc::new(AtomicBool::new(false));
    let (service, socket) = LspService::new(|client| Server {
        client,
        editor: OnceLock::new(),
        documents: Arc::default(),
        disk: Arc::default(),
        schedule: Schedule::new(),
        board: Arc::default(),
        session: Arc::default(),
        shut_down: shut_down.clone(),
    });
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let server = tower_lsp_server::Server::new(tokio::io::stdin(), tokio::io::stdout(), socket);
    runtime.block_on(server.concurrency_level(MOST_MESSAGES).serve(service));
    runtime.shutdown_background();
    Ok(if shut_down.load(Ordering::Relaxed) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[derive(Clone)]
struct Server {
    client: Client,
    editor: OnceLock<Editor>,
    documents: Arc<Mutex<HashMap<PathBuf, Arc<Document>>>>,
    disk: Arc<Disk>,
    schedule: Arc<Schedule>,
    board: Arc<diagnostics::Board>,
    session: Arc<Session>,
    shut_down: Arc<AtomicBool>,
}

/// What one request sees.
struct Snapshot {
    editor: Editor,
    document: Arc<Document>,
    workspace: Workspace,
    session: Arc<Session>,
    turn: Turn,
}

impl Snapshot {
    /// The document, parsed. Fails, with the cause, where it or its flags cannot be read.
    fn source(&self) -> commands::Outcome<Source<'_>> {
        Source::open(&locate(&self.document.path), &self.workspace)
    }

    /// With the kernel's `name`, if the user gave one. Fails, with the cause, for bad settings.
    fn choices(&self, name: Option<String>) -> commands::Outcome<kernlift_core::Choices> {
        self.session.preferences.choices_for(&locate(&self.document.path), name)
    }
}

/// What the server has been told, or must remember, besides documents.
#[derive(Default)]
struct Session {
    preferences: preferences::Preferences,
    resolved: commands::Resolved,
    /// Those of the editor's workspace.
    folders: OnceLock<Vec<PathBuf>>,
    /// Held while a change of files is planned and carried out.
    changing: tokio::sync::Mutex<()>,
    history: history::History,
    upkeep: upkeep::Upkeep,
}

impl Session {
    fn folders(&self) -> &[PathBuf] {
        self.folders.get().map_or(&[], Vec::as_slice)
    }
}

fn file_path(uri: &Uri) -> Option<PathBuf> {
    let is_file = uri.scheme().as_str().eq_ignore_ascii_case("file");
    uri.to_file_path().filter(|_| is_file).map(|path| path.into_owned())
}

fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error { code, message: message.into().into(), data: None }
}

fn stale() -> Error {
    error(ErrorCode::ContentModified, "the file has changed; ask for the action again")
}

impl Server {
    fn editor(&self) -> Editor {
        self.editor.get().copied().unwrap_or_default()
    }

    fn documents(&self) -> MutexGuard<'_, HashMap<PathBuf, Arc<Document>>> {
        locked(&self.documents)
    }

    fn document(&self, uri: &Uri) -> Option<Arc<Document>> {
        self.documents().get(&file_path(uri)?).cloned()
    }

    /// By any of its names.
    fn document_at(&self, path: &Path) -> Option<Arc<Document>> {
        let real = dependents::real(path);
        self.documents().values().find(|open| dependents::real(&open.path) == real).cloned()
    }

    fn saved_workspace(&self) -> Workspace {
        Workspace::with_buffers([], self.disk.clone())
    }

    /// The disk, with the open documents as they are now.
    fn workspace(&self) -> Workspace {
        let open: Vec<_> = self.documents().values().cloned().collect();
        let open = open.iter().filter(|open| !open.defers_to_disk());
        let buffers = open.map(|open| (open.path.clone(), open.text.bytes()));
        Workspace::with_buffers(buffers, self.disk.clone())
    }

    /// Fails if `document` changes before the answer is ready.
    async fn analyse<T: Send + 'static>(
        &self,
        document: Arc<Document>,
        work: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.schedule(Urgency::Now, document, || true, work).await
    }

    /// Fails if `document` changes, or the answer ceases to be wanted, before it is ready.
    async fn schedule<T: Send + 'static>(
        &self,
        urgency: Urgency,
        document: Arc<Document>,
        is_wanted: impl Fn() -> bool + Clone + Send + Sync + 'static,
        work: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (documents, asked) = (self.documents.clone(), document.clone());
        let is_current = move || {
            is_wanted()
                && locked(&documents).get(&asked.path).is_some_and(|now| Arc::ptr_eq(now, &asked))
        };
        let server = self.clone();
        let job = move |turn| {
            let workspace = server.workspace().editing(
                &document.path,
                document.text.bytes(),
                document.cache.clone(),
            );
            let (editor, session) = (server.editor(), server.session);
            work(&Snapshot { editor, document, workspace, session, turn })
        };
        self.schedule.run(urgency, is_current, job).await
    }

    async fn warn(&self, message: String) {
        self.client.show_message(MessageType::WARNING, message).await;
    }

    /// An editor asks for a file's lenses when that file changes, but not when one that it uses does.
    fn refresh_lenses(&self) {
        if self.editor().refreshes_lenses {
            let client = self.client.clone();
            tokio::spawn(async move { client.code_lens_refresh().await });
        }
    }
}

impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        #[expect(deprecated, reason = "an editor with one folder may name it in no other way")]
        let root = params.root_uri.iter();
        let folders = params.workspace_folders.iter().flatten().map(|folder| &folder.uri);
        self.session.folders.get_or_init(|| folders.chain(root).filter_map(file_path).collect());
        self.session.preferences.update(&params.initialization_options.unwrap_or_default());
        Ok(self.editor.get_or_init(|| Editor::new(&params.capabilities)).greeting())
    }

    async fn initialized(&self, _: InitializedParams) {
        self.complain().await;
        if self.editor().watches_files {
            let names =
                ["*.{c,h,inc,def,cu,cuh,cl,java}"].into_iter().chain(dependents::FLAG_FILES);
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

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let Some(document) = self.document(&params.text_document.uri) else { return Ok(None) };
        self.schedule(Urgency::Idle, document, || true, |snapshot| Ok(sight::lenses(snapshot)))
            .await
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let at = params.text_document_position_params;
        let Some(document) = self.document(&at.text_document.uri) else { return Ok(None) };
        let hover = move |snapshot: &Snapshot| {
            Ok(directives::hover(snapshot, at.position)
                .or_else(|| sight::hover(snapshot, at.position)))
        };
        self.analyse(document, hover).await
    }

    async fn goto_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let at = params.text_document_position_params;
        let Some(document) = self.document(&at.text_document.uri) else { return Ok(None) };
        let found =
            self.analyse(document, move |snapshot| Ok(sight::definition(snapshot, at.position)));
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
