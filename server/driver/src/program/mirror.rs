//! A stand-in for the whole file system, in which some folders are copies and all else is a link. So any
//! relative path leads to the same bytes as it does in the project.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use itertools::Itertools;
use tempfile::TempDir;

use super::Watch;

/// What is copied of each folder, nearest files first. The folder may be a home folder.
const MOST_ENTRIES: usize = 20_000;
const MOST_BYTES: u64 = 256 << 20;
/// A larger file is data, for which a link does as well.
const LARGEST_FILE: u64 = 16 << 20;

pub struct Mirror {
    /// Stands for `/`.
    root: PathBuf,
    /// The folders of which it has copies.
    pub folders: Vec<PathBuf>,
    /// The files that have been copied.
    pub files: Vec<PathBuf>,
}

/// What a mirror held at one time.
pub struct Snapshot(TempDir);

#[derive(PartialEq)]
enum Entry {
    Folder,
    Link(PathBuf),
    File(u64, SystemTime),
    /// A pipe or a socket.
    Other,
}

#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(not(unix))]
fn symlink(_: impl AsRef<Path>, _: impl AsRef<Path>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Nothing, for a folder that cannot be read.
fn entries(folder: &Path) -> BTreeMap<OsString, Entry> {
    let entry = |found: fs::DirEntry| {
        let kind = found.file_type().ok()?;
        let entry = if kind.is_dir() {
            Entry::Folder
        } else if kind.is_symlink() {
            Entry::Link(fs::read_link(found.path()).ok()?)
        } else if kind.is_file() {
            let metadata = found.metadata().ok()?;
            Entry::File(metadata.len(), metadata.modified().ok()?)
        } else {
            Entry::Other
        };
        Some((found.file_name(), entry))
    };
    fs::read_dir(folder).into_iter().flatten().flatten().filter_map(entry).collect()
}

fn copy(from: &Path, to: &Path, modified: SystemTime) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(modified)
}

/// Makes the folder `to` hold what `from` does.
fn synchronise(from: &Path, to: &Path) -> io::Result<()> {
    let (wanted, present) = (entries(from), entries(to));
    for (name, entry) in present.iter().filter(|(name, entry)| wanted.get(*name) != Some(entry)) {
        match entry {
            Entry::Folder => fs::remove_dir_all(to.join(name))?,
            _ => fs::remove_file(to.join(name))?,
        }
    }
    for (name, entry) in &wanted {
        let (from, to) = (from.join(name), to.join(name));
        match entry {
            Entry::Folder => fs::create_dir_all(&to).and_then(|()| synchronise(&from, &to))?,
            _ if present.get(name) == Some(entry) => {}
            Entry::Link(target) => symlink(target, to)?,
            Entry::File(_, modified) => copy(&from, &to, *modified)?,
            Entry::Other => {}
        }
    }
    Ok(())
}

/// The files below `now` that are not as below `before`: each as a path that continues `name`, with where it is.
pub fn changes(before: Option<&Path>, now: &Path, name: &Path) -> Vec<(PathBuf, Option<PathBuf>)> {
    let (old, new) = (before.map(entries).unwrap_or_default(), entries(now));
    let mut found = Vec::new();
    for file in old.keys().merge(new.keys()).dedup() {
        let (path, name) = (now.join(file), name.join(file));
        match (old.get(file), new.get(file)) {
            (old, Some(Entry::Folder)) => {
                let before = before.filter(|_| old == Some(&Entry::Folder));
                found.extend(changes(before.map(|it| it.join(file)).as_deref(), &path, &name));
            }
            (old, new) if old == new => {}
            (_, Some(Entry::File(..))) => found.push((name, Some(path))),
            (_, None) => found.push((name, None)),
            _ => {}
        }
    }
    found
}

/// Whether a file may tell a build where the project is.
fn may_name_project(path: &Path, is_from_cmake: bool) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    is_from_cmake
        || name.contains("makefile")
        || [".mk", ".make", ".ninja", ".sh", ".d"].iter().any(|ending| name.ends_with(ending))
}

impl Mirror {
    /// Fills the new folder `root`. With `relocates`, the build's files lead to the copies too.
    pub fn new(
        root: PathBuf,
        folders: &[PathBuf],
        relocates: bool,
        watch: &Watch,
    ) -> Result<Mirror> {
        fs::create_dir(&root)?;
        let mut mirror = Mirror { root, folders: folders.to_vec(), files: Vec::new() };
        // A folder within another has its own share of the limits.
        for folder in folders.iter().unique().sorted().rev() {
            let copied = mirror.copy_folder(folder, relocates, watch);
            copied.with_context(|| format!("cannot copy {}", folder.display()))?;
        }
        Ok(mirror)
    }

    /// Makes a true folder of each on the way to `folder`, and of that. Any new one is full of links.
    fn open_up(&self, folder: &Path) -> io::Result<()> {
        for above in folder.ancestors().collect_vec().into_iter().rev() {
            let inside = self.inside(above);
            if inside.is_symlink() {
                fs::remove_file(&inside)?;
            } else if inside.exists() && (inside != self.root || !entries(&inside).is_empty()) {
                continue;
            }
            fs::create_dir_all(&inside)?;
            for entry in fs::read_dir(above).into_iter().flatten().flatten() {
                symlink(entry.path(), inside.join(entry.file_name()))?;
            }
        }
        Ok(())
    }

    fn copy_folder(&mut self, top: &Path, relocates: bool, watch: &Watch) -> Result<()> {
        let (mut waiting, mut count, mut bytes) = (VecDeque::from([(top.to_owned(), false)]), 0, 0);
        while let Some((folder, is_from_cmake)) =
            waiting.pop_front().filter(|_| count < MOST_ENTRIES)
        {
            watch.check()?;
            self.open_up(&folder)?;
            let is_from_cmake = is_from_cmake || folder.join("CMakeCache.txt").exists();
            for (name, entry) in entries(&folder) {
                let (path, inside) = (folder.join(&name), self.inside(&folder.join(&name)));
                count += 1;
                match entry {
                    Entry::Folder if name == ".git" || self.root.parent() == Some(&path) => {}
                    Entry::Folder => waiting.push_back((path, is_from_cmake)),
                    _ if !inside.is_symlink() => {}
                    Entry::Link(target) => {
                        fs::remove_file(&inside)?;
                        symlink(
                            if target.is_absolute() { self.inside(&target) } else { target },
                            inside,
                        )?;
                    }
                    Entry::File(size, modified)
                        if size <= LARGEST_FILE
                            && bytes + size <= MOST_BYTES
                            && File::open(&path).is_ok() =>
                    {
                        bytes += size;
                        fs::remove_file(&inside)?;
                        copy(&path, &inside, modified)?;
                        if relocates && may_name_project(&path, is_from_cmake) {
                            self.relocate_file(&path, modified)?;
                        }
                        self.files.push(path);
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn relocate_file(&self, path: &Path, modified: SystemTime) -> io::Result<()> {
        let Ok(text) = String::from_utf8(fs::read(path)?) else { return Ok(()) };
        let relocated = self.relocated(&text);
        if relocated != text && !text.contains('\0') {
            self.write(path, relocated.as_bytes())?;
            File::open(self.inside(path))?.set_modified(modified)?;
        }
        Ok(())
    }

    /// `text`, with the absolute paths into the copied folders leading to the copies.
    pub fn relocated(&self, text: &str) -> String {
        let is_plain = |letter: char| letter.is_alphanumeric() || "/._-+".contains(letter);
        // What follows may be quoted in any way. To take a neighbour's path too does no harm, as that has a link.
        let names = self.folders.iter().map(|folder| folder.to_string_lossy()).collect_vec();
        let starts = names.iter().filter_map(|name| name.split(|letter| !is_plain(letter)).next());
        let starts = starts.filter(|start| start.len() > 1).collect_vec();
        let words = text.split_inclusive(|letter| !is_plain(letter)).map(|word| {
            let (option, path) = word.split_at(word.find('/').unwrap_or(word.len()));
            let is_path = option.is_empty() || option.starts_with('-');
            match is_path && starts.iter().any(|start| path.starts_with(start)) {
                true => format!("{option}{}{path}", self.root.display()),
                false => word.to_owned(),
            }
        });
        words.collect()
    }

    /// `text` with the project's own paths.
    pub fn restored(&self, text: &str) -> String {
        text.replace(&*self.root.to_string_lossy(), "")
    }

    pub fn inside(&self, path: &Path) -> PathBuf {
        self.root.components().chain(path.components().skip(1)).collect()
    }

    /// What a path in the mirror stands for.
    pub fn original(&self, inside: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(inside.strip_prefix(&self.root).ok()?))
    }

    /// Takes away what stands for `path`, without going through a link. Gives its place.
    pub fn vacate(&self, path: &Path) -> io::Result<PathBuf> {
        self.open_up(path.parent().unwrap_or(path))?;
        let inside = self.inside(path);
        match inside.symlink_metadata() {
            Ok(found) if found.is_dir() => fs::remove_dir_all(&inside)?,
            Ok(_) => fs::remove_file(&inside)?,
            Err(_) => {}
        }
        Ok(inside)
    }

    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        let inside = self.vacate(path)?;
        fs::write(&inside, bytes)?;
        path.metadata().map_or(Ok(()), |found| fs::set_permissions(inside, found.permissions()))
    }

    /// Has a build take a file for changed.
    pub fn touch(&self, path: &Path) -> io::Result<()> {
        fs::read(self.inside(path)).and_then(|bytes| self.write(path, &bytes))
    }

    pub fn save(&self) -> Result<Snapshot> {
        let save = || {
            let folder = tempfile::tempdir_in(self.root.parent().unwrap_or(&self.root))?;
            synchronise(&self.root, folder.path()).map(|()| Snapshot(folder))
        };
        save().context("cannot keep a copy of the project")
    }

    pub fn restore(&self, snapshot: &Snapshot) -> Result<()> {
        synchronise(snapshot.0.path(), &self.root).context("cannot renew the copy of the project")
    }

    /// The files that have been written or removed since, each with its place in the mirror.
    pub fn changes_since(&self, snapshot: &Snapshot) -> Vec<(PathBuf, Option<PathBuf>)> {
        changes(Some(snapshot.0.path()), &self.root, Path::new("/"))
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::sync::atomic::AtomicBool;

    use super::*;

    #[test]
    fn a_mirror_reads_like_the_project_and_changes_none_of_it() {
        let (home, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |name: &str| dunce::canonicalize(home.path()).unwrap().join(name);
        let makefile =
            format!("cc -I{0}/my\\ code x{0} {0}/data/in", at("x").parent().unwrap().display());
        for (name, text) in
            [("my code/Makefile", &*makefile), ("my code/old", "old"), ("data/in", "in")]
        {
            fs::create_dir_all(at(name).parent().unwrap()).unwrap();
            fs::write(at(name), text).unwrap();
        }
        let watch = Watch { progress: &|_| {}, cancelled: &AtomicBool::new(false), deadline: None };
        let mirror =
            Mirror::new(scratch.path().join("root"), &[at("my code")], true, &watch).unwrap();
        let read = |name: &str| fs::read_to_string(mirror.inside(&at("my code")).join(name)).ok();
        assert_eq!(read("../data/in").unwrap(), "in");
        let root = mirror.root.display();
        assert_eq!(read("Makefile").unwrap(), makefile.replacen("-I", &format!("-I{root}"), 1));

        let snapshot = mirror.save().unwrap();
        mirror.write(&at("data/in"), b"other").unwrap();
        mirror.write(&at("my code/new/out"), b"out").unwrap();
        mirror.vacate(&at("my code/old")).unwrap();
        let changes = mirror.changes_since(&snapshot).into_iter().filter(|(_, now)| now.is_some());
        assert_eq!(
            changes.map(|(path, _)| path).collect_vec(),
            [at("data/in"), at("my code/new/out")]
        );
        mirror.restore(&snapshot).unwrap();
        assert_eq!((read("old").unwrap(), read("new/out")), ("old".to_owned(), None));
        assert_eq!(fs::read_to_string(at("data/in")).unwrap(), "in");
        assert!(!at("my code/new").exists());
    }
}
