//! Makes generated files follow the editor's undo and redo.
//!
//! An editor's history holds the source's text. The files of a kernel or a wrapper that was made or
//! removed in this session go once the source is saved without its call, and return with the call.
//! So the disk holds a project that builds at each step.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{Change, FileChange, Target, is_generated, is_java_source};
use kernlift_driver::isolate::locked;
use kernlift_driver::workspace::{self, Step, locate};

use super::document::{Document, is_runtime};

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

pub fn stem(header: &Path) -> &str {
    header.file_stem().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn has_word(text: &str, word: &str) -> bool {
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

pub fn kernel_files(header: &Path) -> [PathBuf; 2] {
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
    /// Keeps the files of a `header` that have been removed, so that they can return.
    pub fn note_removal(&self, header: &Path, files: &[FileChange]) {
        if let Some(entry) = locked(&self.0).get_mut(header) {
            entry.removed = with_runtime(files);
        }
    }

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
    pub fn restore(&self) -> Result<()> {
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
    pub fn dropped(&self, saved: &BTreeSet<PathBuf>) -> Vec<(PathBuf, PathBuf)> {
        let entries = locked(&self.0);
        let dropped = entries.iter().filter(|(header, entry)| {
            let files = [&entry.source, header].into_iter().cloned().chain(kernel_files(header));
            entry.was_dropped && !entry.is_used && { files }.any(|file| saved.contains(&file))
        });
        dropped.map(|(header, entry)| (header.clone(), entry.source.clone())).collect()
    }
}
