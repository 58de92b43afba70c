//! A change to a source and to the files that were generated for it.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{is_runtime, split_preface};
use kernlift_runtime::is_unedited_runtime;

use crate::project::{file_name, folder_of};
use crate::{Project, Text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    pub range: Range<usize>,
    pub text: String,
}

impl Replacement {
    pub(crate) fn new(range: Range<usize>, text: impl Into<String>) -> Replacement {
        Replacement { range, text: text.into() }
    }
}

/// `None` stands for no file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileChange {
    pub path: PathBuf,
    pub before: Option<Arc<[u8]>>,
    pub after: Option<String>,
    /// Whether someone's own work would be lost, so that they must be asked.
    pub is_edited: bool,
}

impl FileChange {
    /// Comments above the stamp stay in a file that is rewritten. Where they cannot, they are a loss.
    fn keep_preface(&mut self) {
        let Some(before) = self.before.as_deref() else { return };
        match self.after.as_deref().and_then(|after| with_preface(before, after)) {
            Some(after) => self.after = Some(after),
            None => self.is_edited |= !split_preface(before).0.trim_ascii().is_empty(),
        }
    }
}

/// The `new` text of a generated file, below the comments that stood above the `old` one's stamp.
pub(crate) fn with_preface(old: &[u8], new: &str) -> Option<String> {
    Some(format!("{}{new}", str::from_utf8(split_preface(old).0).ok()?))
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// Of the source, in order.
    pub edits: Vec<Replacement>,
    /// Those that are removed come last.
    pub files: Vec<FileChange>,
}

impl Change {
    /// Also removes the runtime's files that nothing includes afterwards.
    pub(crate) fn new(
        mut edits: Vec<Replacement>,
        mut files: Vec<FileChange>,
        project: &dyn Project,
    ) -> Change {
        edits.sort_by_key(|edit| edit.range.start);
        files.iter_mut().for_each(FileChange::keep_preface);
        files.extend(unused_runtime(&files, project));
        Change { edits, files }
    }

    /// Removes those of the generated files that exist, and the runtime's that only they use.
    pub fn removing(paths: impl IntoIterator<Item = PathBuf>, project: &dyn Project) -> Change {
        let files = paths.into_iter().filter_map(|path| {
            let before = project.read(&path)?;
            let text = String::from_utf8_lossy(&before);
            let is_edited = match kernlift_call::Stamp::read(&before) {
                Some(stamp) => stamp.is_edited,
                None => kernlift_generate::Stamp::read(&text).is_none_or(|stamp| stamp.is_edited),
            };
            Some(FileChange { path, before: Some(before), after: None, is_edited })
        });
        Change::new(Vec::new(), files.collect(), project)
    }

    /// The source's `bytes` afterwards.
    pub fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut bytes = bytes.to_vec();
        for Replacement { range, text } in self.edits.iter().rev() {
            bytes.splice(range.clone(), text.bytes());
        }
        bytes
    }

    /// The names of the hand-edited files that would be lost, if there are any.
    pub fn losses(&self) -> Option<String> {
        let mut edited = self.files.iter().filter(|file| file.is_edited).peekable();
        edited.peek()?;
        Some(edited.map(|file| file_name(&file.path)).join(" and "))
    }
}

pub(crate) fn includes(path: &Path, bytes: Arc<[u8]>) -> Vec<PathBuf> {
    // These are long, and include none of the project's files.
    if is_runtime(&bytes) {
        return Vec::new();
    }
    Text::new(bytes).includes().map(|name| folder_of(path).join(name)).collect()
}

/// Only a file that is as kernlift wrote it is removed.
fn unused_runtime(files: &[FileChange], project: &dyn Project) -> Vec<FileChange> {
    let Some(last) = files.last() else { return Vec::new() };
    let is_code = |path: &Path| {
        path.extension()
            .is_some_and(|extension| ["c", "h", "cu"].iter().any(|known| extension == *known))
    };
    let written = files.iter().filter_map(|file| Some((&file.path, file.after.as_ref()?)));
    let mut used =
        written.flat_map(|(path, text)| includes(path, text.as_bytes().into())).collect_vec();
    for other in project.neighbours(&last.path) {
        if is_code(&other) && files.iter().all(|file| file.path != other) {
            match project.read(&other) {
                // It may be a kernel that the editor has yet to save.
                Some(bytes) if bytes.is_empty() => return Vec::new(),
                bytes => used.extend(includes(&other, bytes.unwrap_or_default())),
            }
        }
    }
    let old =
        files.iter().flat_map(|file| includes(&file.path, file.before.clone().unwrap_or_default()));
    let unused = old.unique().filter(|path| !used.contains(path)).filter_map(|path| {
        let bytes = project.read(&path).filter(|bytes| is_unedited_runtime(bytes))?;
        split_preface(&bytes).0.trim_ascii().is_empty().then_some(())?;
        Some(FileChange { path, before: Some(bytes), after: None, is_edited: false })
    });
    unused.collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NewFile {
    /// Relative to the source's folder. Nothing has this name yet.
    pub path: PathBuf,
    pub text: String,
}
