//! A copy of a project in which its build system may write, and which it takes for not yet built.

use std::fs::{self, File};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use tempfile::TempDir;

use crate::workspace::project_top;

const MOST_ENTRIES: usize = 50_000;
/// A larger file is data, and gets a link.
const MOST_BYTES: u64 = 4 << 20;
/// How far above the copy a `../` finds what it would in the project.
const LEVELS_ABOVE: usize = 3;
const COMPILED: [&str; 11] = ["c", "cc", "cpp", "cxx", "C", "cu", "f", "f90", "F90", "s", "S"];
const OBJECTS: [&str; 3] = ["o", "a", "so"];

pub struct StandIn {
    /// Stands for that of the file system.
    root: PathBuf,
    _scratch: TempDir,
}

fn is_among(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|end| path.extension() == Some(end.as_ref()))
}

fn entries(top: &Path) -> Option<Vec<PathBuf>> {
    let mut walk = ignore::WalkBuilder::new(top);
    walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git");
    let paths = walk.build().flatten().map(ignore::DirEntry::into_path);
    Some(paths.take(MOST_ENTRIES).collect_vec()).filter(|paths| paths.len() < MOST_ENTRIES)
}

fn link(original: &Path, link: &Path) {
    #[cfg(unix)]
    let made = std::os::unix::fs::symlink(original, link);
    #[cfg(not(unix))]
    let made = fs::hard_link(original, link);
    // The build says so if it misses the file.
    drop(made);
}

impl StandIn {
    /// Of the project around `folder`, or of that folder alone if the project is too large.
    pub fn new(folder: &Path, has_objects: bool) -> Result<StandIn> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        let copy = StandIn { root: dunce::canonicalize(scratch.path())?, _scratch: scratch };
        let inside = folder.join("*");
        let paths = project_top(&inside).and_then(entries).or_else(|| entries(folder));
        let mut paths = paths.unwrap_or_default();
        paths.retain(|path| {
            !path.starts_with(&copy.root) && (has_objects || !is_among(path, &OBJECTS))
        });
        ensure!(!paths.is_empty(), "{} holds too many files to copy", folder.display());

        // Sources are newer than all else, and so only what is made of them is out of date.
        let now = SystemTime::now();
        for path in &paths {
            let time = now - Duration::from_secs(if is_among(path, &COMPILED) { 2 } else { 3600 });
            copy.add(path, time).with_context(|| format!("cannot copy {}", path.display()))?;
        }
        let above = paths[0].ancestors().skip(1).take(LEVELS_ABOVE);
        for entry in above.flat_map(fs::read_dir).flatten().flatten() {
            link(&entry.path(), &copy.path(&entry.path()));
        }
        Ok(copy)
    }

    fn add(&self, path: &Path, time: SystemTime) -> Result<()> {
        let (metadata, copy) = (path.symlink_metadata()?, self.path(path));
        if metadata.is_dir() {
            fs::create_dir_all(copy)?;
        } else if metadata.is_symlink() {
            link(&fs::read_link(path)?, &copy);
        } else if metadata.is_file()
            && metadata.len() <= MOST_BYTES
            && fs::copy(path, &copy).is_ok()
        {
            File::open(copy)?.set_modified(time)?;
        } else {
            link(path, &copy);
        }
        Ok(())
    }

    /// Where the copy has the project's `path`.
    pub fn path(&self, path: &Path) -> PathBuf {
        let names = path.components().filter(|part| matches!(part, Component::Normal(_)));
        self.root.join(names.collect::<PathBuf>())
    }

    /// `text` with the project's paths in place of the copy's.
    pub fn restored(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), "")
    }
}
