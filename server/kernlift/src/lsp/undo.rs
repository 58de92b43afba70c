//! Removes and restores generated files as the editor's [history](super::history) says.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Change, FileChange, Project, Sources, is_generated};
use kernlift_driver::workspace::{self, Step};

use super::dependents;
use super::document::{Document, is_runtime};
use super::extension::Chore;
use super::history::{has_word, kernel_files, stem};
use super::schedule::Urgency;
use super::state::Server;

/// How the names of the files end that may need a generated one: sources, and rules to build them.
const USERS: [&str; 13] = [
    ".c",
    ".h",
    ".cc",
    ".cpp",
    ".cxx",
    ".hpp",
    ".cu",
    ".java",
    "akefile",
    ".mk",
    "CMakeLists.txt",
    ".cmake",
    "meson.build",
];

impl Server {
    pub(super) async fn follow_edit(&self, document: &Document) {
        if self.session.history.notice(document) {
            self.restore().await;
            self.ask_extension(Chore::SaveIfUndone(document.uri.clone())).await;
        }
    }

    pub(super) async fn restore(&self) {
        let _alone = self.session.changing.lock().await;
        if let Err(cause) = self.session.history.restore() {
            self.warn(format!("{cause:#}")).await;
        }
        self.refresh();
    }

    /// Removes the generated files that nothing uses since these files were `saved`.
    pub(super) async fn remove_dropped(&self, saved: &BTreeSet<PathBuf>) {
        let _alone = self.session.changing.lock().await;
        for (header, source) in self.session.history.dropped(saved) {
            let server = self.clone();
            let remove = move |_| Ok(server.remove_unused(&header, &source));
            match self.schedule.run(Urgency::Now, || true, remove).await {
                Ok(Ok(removed)) => self.wrote(&removed).await,
                Ok(Err(cause)) => self.warn(format!("{cause:#}")).await,
                Err(error) => self.warn(error.message.into_owned()).await,
            }
        }
    }

    /// Leaves files that were edited by hand, or whose name is anywhere in the project's own.
    fn remove_unused(&self, header: &Path, source: &Path) -> Result<Vec<FileChange>> {
        let _turn = workspace::take_turn(source)?;
        let (disk, folders) = (self.saved_workspace(), &self.session.folders());
        let is_user = |path: &Path| {
            !is_runtime(path) && USERS.iter().any(|end| path.to_string_lossy().ends_with(end))
        };
        let users = dependents::files_around([source], folders, is_user);
        let saved = users.iter().map(PathBuf::as_path).chain([source]).map(|path| disk.read(path));
        let open = self.documents().values().cloned().collect_vec();
        let open = open.iter().filter(|open| !is_runtime(&open.path)).map(|open| open.text.bytes());
        let names_it = |bytes: Arc<[u8]>| {
            !is_generated(&bytes) && has_word(&String::from_utf8_lossy(&bytes), stem(header))
        };
        if !disk.exists(header) || open.chain(saved.flatten()).any(names_it) {
            return Ok(Vec::new());
        }
        let paths = [header.to_owned()].into_iter().chain(kernel_files(header));
        let change = Change::removing(paths, &disk);
        if change.losses().is_some() || self.has_unsaved(&change) {
            return Ok(Vec::new());
        }
        workspace::check_within(&change, source, folders)?;
        workspace::write(source, &Vec::from_iter(change.files.iter().map(Step::of)))?;
        self.session.history.note_removal(header, &change.files);
        Ok(change.files)
    }
}
