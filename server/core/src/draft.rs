//! A project with files laid over it that have yet to be written.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Build, Compilation, Flags, Project, Sources};

pub struct Draft<'p> {
    saved: &'p dyn Project,
    files: RefCell<BTreeMap<PathBuf, Arc<[u8]>>>,
}

impl<'p> Draft<'p> {
    pub fn new(saved: &'p dyn Project) -> Draft<'p> {
        Draft { saved, files: RefCell::default() }
    }

    pub fn write(&self, path: PathBuf, bytes: &[u8]) {
        self.files.borrow_mut().insert(path, bytes.into());
    }

    /// Takes back a [`Draft::write`].
    pub fn remove(&self, path: &Path) {
        self.files.borrow_mut().remove(path);
    }

    /// A file that has this path, or lies below it.
    fn file_at(&self, path: &Path) -> Option<PathBuf> {
        let files = self.files.borrow();
        let (first, _) = files.range(path.to_owned()..).next()?;
        first.starts_with(path).then(|| first.clone())
    }
}

impl Sources for Draft<'_> {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.files.borrow().get(path).cloned().or_else(|| self.saved.read(path))
    }

    fn flags(&self, path: &Path) -> Flags {
        self.saved.flags(path)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        self.saved.companions(path)
    }

    fn project_files(&self, path: &Path) -> Vec<PathBuf> {
        self.saved.project_files(path)
    }

    fn build(&self) -> Build {
        self.saved.build()
    }
}

impl Project for Draft<'_> {
    fn exists(&self, path: &Path) -> bool {
        self.file_at(path).is_some() || self.saved.exists(path)
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.file_at(path).is_some_and(|file| file != path) || self.saved.is_folder(path)
    }

    fn is_link(&self, path: &Path) -> bool {
        self.saved.is_link(path)
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        let files = self.files.borrow();
        let new = files.keys().filter(|file| file.parent() == path.parent()).cloned();
        self.saved.neighbours(path).into_iter().chain(new).collect()
    }

    fn compilation(&self, path: &Path) -> Result<Compilation, String> {
        self.saved.compilation(path)
    }

    fn is_listed(&self, path: &Path) -> bool {
        self.saved.is_listed(path)
    }
}
