//! What the server knows, and what one request sees of that.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock};

use kernlift_core::{Source, is_generated};
use kernlift_driver::isolate::{locked, on_one_thread};
use kernlift_driver::workspace::{Disk, Workspace, locate};
use serde_json::Value;
use tower_lsp_server::Client;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{Diagnostic, MessageType, Uri};

use super::dependents::{self, Dependencies, Revision};
use super::document::Document;
use super::editor::Editor;
use super::preferences::{self};
use super::protocol::{self, file_path};
use super::schedule::{Schedule, Turn, Urgency};
use super::{history, outcome, runs, scan, shares};

/// A longer C file is always parsed by the same thread. glibc keeps freed memory for the thread that
/// had taken it, so each that ever parsed the file would hold on to what that needs.
const LONG_BYTES: usize = 200_000;

#[derive(Clone)]
pub struct Server {
    pub client: Client,
    pub editor: OnceLock<Editor>,
    pub documents: Arc<Mutex<HashMap<PathBuf, Arc<Document>>>>,
    pub disk: Arc<Disk>,
    pub schedule: Arc<Schedule>,
    pub board: Arc<Board>,
    pub session: Arc<Session>,
    pub shut_down: Arc<AtomicBool>,
}

/// What one request sees.
pub struct Snapshot {
    pub editor: Editor,
    pub document: Arc<Document>,
    pub workspace: Workspace,
    pub session: Arc<Session>,
    pub turn: Turn,
    /// Puts the parsed document into its cache.
    cached: Once,
}

impl Snapshot {
    /// The document, parsed. Fails, with the cause, where it or its flags cannot be read.
    pub fn source(&self) -> protocol::Outcome<Source<'_>> {
        let (path, workspace) = (locate(&self.document.path), &self.workspace);
        if self.document.is_c && self.document.text.as_str().len() > LONG_BYTES {
            self.cached.call_once_force(|_| on_one_thread(|| drop(Source::open(&path, workspace))));
        }
        Source::open(&path, workspace)
    }

    /// With the kernel's `name`, if the user gave one. Fails, with the cause, for bad settings.
    pub fn choices(&self, name: Option<String>) -> protocol::Outcome<kernlift_core::Choices> {
        self.session.preferences.choices_for(&locate(&self.document.path), name)
    }
}

/// What the server has been told, or must remember, besides documents.
#[derive(Default)]
pub struct Session {
    pub preferences: preferences::Preferences,
    pub resolved: outcome::Resolved,
    /// Those of the editor's workspace.
    pub folders: Mutex<Vec<PathBuf>>,
    /// Held while a change of files is planned and carried out.
    pub changing: tokio::sync::Mutex<()>,
    pub history: history::History,
    pub upkeep: Upkeep,
    pub runs: runs::Runs,
    pub scans: scan::Scans,
    pub shares: shares::Shares,
}

impl Session {
    pub fn folders(&self) -> Vec<PathBuf> {
        locked(&self.folders).clone()
    }
}

impl Server {
    pub fn editor(&self) -> Editor {
        self.editor.get().copied().unwrap_or_default()
    }

    pub fn documents(&self) -> MutexGuard<'_, HashMap<PathBuf, Arc<Document>>> {
        locked(&self.documents)
    }

    pub fn document(&self, uri: &Uri) -> Option<Arc<Document>> {
        self.documents().get(&file_path(uri)?).cloned()
    }

    /// By any of its names.
    pub fn document_at(&self, path: &Path) -> Option<Arc<Document>> {
        let real = dependents::real(path);
        self.documents().values().find(|open| dependents::real(&open.path) == real).cloned()
    }

    /// As the editor spells it, if the file is open.
    pub fn uri_at(&self, path: &Path) -> Option<Uri> {
        self.document_at(path).map(|open| open.uri.clone()).or_else(|| Uri::from_file_path(path))
    }

    pub fn saved_workspace(&self) -> Workspace {
        Workspace::with_buffers([], self.disk.clone())
    }

    /// The disk, with the open documents as they are now.
    pub fn workspace(&self) -> Workspace {
        let open: Vec<_> = self.documents().values().cloned().collect();
        let open = open.iter().filter(|open| !open.defers_to_disk());
        let buffers = open.map(|open| (open.path.clone(), open.text.bytes()));
        Workspace::with_buffers(buffers, self.disk.clone())
    }

    /// Fails if `document` changes before the answer is ready.
    pub async fn analyse<T: Send + 'static>(
        &self,
        document: Arc<Document>,
        work: impl FnOnce(&Snapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.schedule(Urgency::Now, document, || true, work).await
    }

    /// Fails if `document` changes, or the answer ceases to be wanted, before it is ready.
    pub async fn schedule<T: Send + 'static>(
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
            work(&Snapshot { editor, document, workspace, session, turn, cached: Once::new() })
        };
        self.schedule.run(urgency, is_current, job).await
    }

    pub async fn warn(&self, message: String) {
        self.client.show_message(MessageType::WARNING, message).await;
    }

    /// An editor asks for a file's lenses when that file changes, but not when one that it uses does.
    pub fn refresh_lenses(&self) {
        if self.editor().refreshes_lenses {
            let client = self.client.clone();
            tokio::spawn(async move { client.code_lens_refresh().await });
        }
    }
}

#[derive(Default)]
pub struct Board {
    /// Counts the reasons to look again, so that a burst of keystrokes costs one more look.
    pub round: AtomicU64,
    pub published: tokio::sync::Mutex<HashMap<Uri, Vec<Diagnostic>>>,
    /// Holds as long as this very text is the document's.
    pub explained: tokio::sync::Mutex<Option<(Arc<Document>, Diagnostic)>>,
}

#[derive(Default)]
pub struct Upkeep {
    /// Shared by the saves that are being followed up, so that a shutdown can wait for them.
    pub saves: tokio::sync::RwLock<()>,
    /// The files that have changed since the last pass began.
    pub waiting: Mutex<BTreeSet<PathBuf>>,
    /// An editor reports a save twice, if it also watches the file.
    pub seen: Mutex<HashMap<PathBuf, Revision>>,
    pub dependencies: Mutex<Dependencies>,
    /// The sources with kernels that were left stale, and what the user has been told of them. Any
    /// save may remove the obstacle. A pass holds this from start to end.
    pub left: tokio::sync::Mutex<BTreeMap<PathBuf, Vec<String>>>,
}

impl Server {
    pub(super) async fn reconfigure(&self, settings: &Value) {
        if self.session.preferences.update(settings) {
            self.complain().await;
            self.refresh_lenses();
        }
    }

    pub(super) async fn complain(&self) {
        if let Some(complaint) = self.session.preferences.complaint() {
            self.warn(complaint).await;
        }
    }
}

pub fn open(snapshot: &Snapshot) -> Option<Source<'_>> {
    let document = &snapshot.document;
    (document.is_source && !is_generated(&document.text.bytes())).then_some(())?;
    snapshot.source().ok()
}
