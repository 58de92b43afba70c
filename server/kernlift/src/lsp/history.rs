//! Makes generated files follow the editor's undo and redo.
//!
//! An editor's history holds the source's text. The files of a kernel or a wrapper that was made or
//! removed in this session go once the source is saved without its call, and return with the call.
//! So the disk holds a project that builds at each step.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Change, FileChange, Project, Sources, Target, is_generated, is_java_source};
use kernlift_driver::isolate::locked;
use kernlift_driver::workspace::{self, Step, locate};

use super::document::{Document, is_runtime};
use super::extension::Chore;
use super::schedule::Urgency;
use super::{Server, dependents};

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

/// By the path of the generated header or class.
#[derive(Default)]
pub struct History(Mutex<BTreeMap<PathBuf, Entry>>);

struct Entry {
    source: PathBuf,
    /// In the editor's text of the source.
    is_used: bool,
    /// Whether an edit has ever taken that use away.
    was_dropped: bool,
    /// The files that are gone, with their text, and the runtime that they need.
    removed: Vec<FileChange>,
}

fn stem(header: &Path) -> &str {
    header.file_stem().and_then(OsStr::to_str).unwrap_or_default()
}

fn has_word(text: &str, word: &str) -> bool {
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter)
    })
}

/// Whether a document has what kernlift inserts to use `header`.
fn uses(document: &Document, header: &Path) -> bool {
    let endings: &[&str] = if is_java_source(header) { &[".onDevice", ".run"] } else { &[".h\""] };
    endings.iter().any(|end| has_word(document.text.as_str(), &format!("{}{end}", stem(header))))
}

fn kernel_files(header: &Path) -> [PathBuf; 2] {
    [Target::Cuda, Target::OpenCl].map(|target| header.with_extension(target.extension()))
}

/// The runtime may go later, with the last of its other users.
fn with_runtime(removed: &[FileChange]) -> Vec<FileChange> {
    let quoted = removed.iter().flat_map(|file| {
        let text = String::from_utf8_lossy(file.before.as_deref().unwrap_or_default());
        text.split('"').map(|name| file.path.with_file_name(name)).collect_vec()
    });
    let runtime = quoted.filter(|path| is_runtime(path) && path.is_file()).filter_map(|path| {
        let bytes = fs::read(&path).ok()?;
        Some(FileChange { path, before: Some(bytes.into()), after: None, is_edited: false })
    });
    removed.iter().cloned().chain(runtime).unique_by(|file| file.path.clone()).collect()
}

impl History {
    /// For `paths` that have been created for a document, or else `removed`.
    pub fn follow(&self, document: &Document, paths: &[PathBuf], removed: &[FileChange]) {
        let is_header = |path: &&PathBuf| {
            kernel_files(path).iter().any(|kernel| kernel != *path && paths.contains(kernel))
        };
        let entry = |header: &PathBuf| Entry {
            source: locate(&document.path),
            is_used: uses(document, header),
            was_dropped: false,
            removed: with_runtime(removed),
        };
        let entries = paths.iter().filter(is_header).map(|header| (locate(header), entry(header)));
        locked(&self.0).extend(entries);
    }

    /// `document` is as it was before the change.
    pub fn record(&self, document: &Document, change: &Change) {
        let created = change.files.iter().filter(|file| file.before.is_none());
        self.follow(document, &Vec::from_iter(created.map(|file| file.path.clone())), &[]);
        let removed = Vec::from_iter(change.files.iter().filter(|f| f.after.is_none()).cloned());
        self.follow(document, &Vec::from_iter(removed.iter().map(|f| f.path.clone())), &removed);
    }

    /// Returns whether a use of generated files has come into the document, or gone from it.
    pub fn notice(&self, document: &Document) -> bool {
        let (source, mut has_changed) = (locate(&document.path), false);
        for (header, entry) in locked(&self.0).iter_mut() {
            // A call that was cut may be pasted into another file.
            let may_move = !entry.is_used && entry.source.parent() == source.parent();
            let is_source = document.is_source && !is_generated(&document.text.bytes());
            if (entry.source == source || may_move && is_source)
                && entry.is_used != uses(document, header)
            {
                entry.source = source.clone();
                entry.was_dropped |= entry.is_used;
                entry.is_used = !entry.is_used;
                has_changed = true;
            }
        }
        has_changed
    }

    /// Writes the removed files that are in use again, but over none that has taken their place.
    fn restore(&self) -> Result<()> {
        let mut entries = locked(&self.0);
        let wanted = entries.iter_mut().filter(|(_, entry)| entry.is_used && entry.was_dropped);
        for (header, entry) in wanted {
            let missing =
                entry.removed.iter().filter(|file| !(file.path.exists() || header.exists()));
            let steps: Vec<_> = missing.rev().map(|file| Step::of(file).reversed()).collect();
            workspace::write(&entry.source, &steps)?;
            entry.removed.clear();
        }
        Ok(())
    }

    /// The header and the source of those that have lost their use, and of which a file was `saved`.
    fn dropped(&self, saved: &BTreeSet<PathBuf>) -> Vec<(PathBuf, PathBuf)> {
        let entries = locked(&self.0);
        let dropped = entries.iter().filter(|(header, entry)| {
            let files = [&entry.source, header].into_iter().cloned().chain(kernel_files(header));
            entry.was_dropped && !entry.is_used && { files }.any(|file| saved.contains(&file))
        });
        dropped.map(|(header, entry)| (header.clone(), entry.source.clone())).collect()
    }
}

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
        let (disk, folders) = (self.saved_workspace(), self.session.folders());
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
        if let Some(entry) = locked(&self.session.history.0).get_mut(header) {
            entry.removed = with_runtime(&change.files);
        }
        Ok(change.files)
    }
}
