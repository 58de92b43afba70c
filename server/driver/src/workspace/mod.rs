//! The core's view of the disk, with an editor's buffers laid over it.

mod copy;
mod database;
mod project_files;
mod saved;
mod write;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kernlift_core::{
    Build, Cache, Change, Compilation, Executable, Flag, Flags, Project, Sources, Unlearnt,
    is_c_source, is_generated,
};
use path_clean::PathClean;

pub use copy::{is_product, write_copy};
use database::{Database, Databases};
pub use database::{expand_response_files, overriding_database};
pub(crate) use database::{plain_text, recorded_commands};
use saved::Saved;
pub use write::{Step, remove_emptied_folders, take_turn, write, write_change};

use crate::learn::{self, Learnt, Origin};

/// How far above a source a build is looked for, in a project whose top is not marked.
const LEVELS_ABOVE: usize = 3;

#[derive(Clone, Default)]
pub struct Workspace {
    /// By [`identity`].
    buffers: HashMap<PathBuf, Arc<[u8]>>,
    disk: Arc<Disk>,
    /// The file that is being edited, and what is kept of the work on it.
    edited: Option<(PathBuf, Arc<Cache>)>,
    /// From the command line, with absolute paths. They follow the database's.
    pub flags: Vec<Flag>,
    pub build: Build,
    wrapped: Option<Wrapped>,
    /// Stands in for any database, and for a build that has been saved.
    learnt: Option<(Arc<Learnt>, Arc<Database>)>,
}

/// A run of a compiler, which knows better than any database how its own sources are compiled.
#[derive(Clone)]
struct Wrapped {
    compilation: Compilation,
    sources: Vec<PathBuf>,
}

impl Wrapped {
    /// Its sources, and the files near its include folders, as `include` tends to lie beside `src`.
    fn likely_companions(&self, project: &Workspace) -> Vec<PathBuf> {
        let Compilation { directory, arguments } = &self.compilation;
        let flags = Flag::parse(arguments, directory, project);
        let included = flags.iter().filter_map(|flag| match flag {
            Flag::Path("-I" | "-iquote", folder) => Some(identity(folder)),
            _ => None,
        });
        let near = included.flat_map(|folder| project.neighbours(&folder)).unique();
        let within =
            near.flat_map(|path| project.neighbours(&path.join("*")).into_iter().chain([path]));
        within.chain(self.sources.iter().cloned()).collect()
    }
}

/// What has been read from the disk. It is checked against the disk whenever it is used.
#[derive(Default)]
pub struct Disk {
    pub saved: Saved,
    databases: Databases,
}

/// `path`, made absolute with its folder's links resolved. A file that is itself a link stays where
/// it is, because a compiler looks beside the link for what it includes.
pub fn locate(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => identity(folder).join(name),
        _ => identity(&path),
    }
}

/// The nearest folder above `path` that is marked as the top of a project.
pub fn project_top(path: &Path) -> Option<&Path> {
    let marks = [".git", "kernlift.toml", "compile_commands.json", learn::FILE];
    path.ancestors().skip(1).find(|folder| marks.iter().any(|mark| folder.join(mark).exists()))
}

/// Fails if an `#include` or a link would take a change for `source` out of its project and of the
/// folders that the user has `opened`.
pub fn check_within(change: &Change, source: &Path, opened: &[PathBuf]) -> Result<()> {
    let project = project_top(source).or(source.parent());
    let tops: Vec<_> = opened.iter().map(PathBuf::as_path).chain(project).map(identity).collect();
    let mut paths = change.files.iter().map(|file| identity(&file.path).clean());
    match paths.find(|path| !tops.iter().any(|top| path.starts_with(top))) {
        Some(path) => bail!("{} lies outside the project, so nothing was changed", path.display()),
        None => Ok(()),
    }
}

/// The same for all the names of one file, whether or not it has been saved yet.
fn identity(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => identity(folder).join(name),
        _ => path.clean(),
    })
}

impl Workspace {
    pub fn with_flags(arguments: &[String]) -> Result<Workspace> {
        let directory = std::env::current_dir().context("cannot find the current folder")?;
        Workspace::with_flags_in(&directory, arguments)
    }

    pub fn with_flags_in(directory: &Path, arguments: &[String]) -> Result<Workspace> {
        let arguments = expand_response_files(arguments, directory)?;
        let flags = Flag::parse(&arguments, directory, &Workspace::default());
        Ok(Workspace { flags, ..Workspace::default() })
    }

    /// For a compiler that is given these `sources` in this way.
    pub fn of_command(compilation: Compilation, sources: Vec<PathBuf>) -> Workspace {
        let wrapped = Some(Wrapped { compilation, sources });
        Workspace { wrapped, build: Build::FileByFile, ..Workspace::default() }
    }

    pub fn with_buffers(
        buffers: impl IntoIterator<Item = (PathBuf, Arc<[u8]>)>,
        disk: Arc<Disk>,
    ) -> Workspace {
        let buffers = buffers.into_iter().map(|(path, bytes)| (identity(&path), bytes)).collect();
        Workspace { buffers, disk, ..Workspace::default() }
    }

    /// With a build that has not been saved.
    pub fn with_learnt(self, learnt: Learnt) -> Workspace {
        let database = Arc::new(Database::of(&learnt));
        Workspace { learnt: Some((Arc::new(learnt), database)), ..self }
    }

    /// Keeps to these bytes for `path`, and keeps the work on it in `cache`.
    pub fn editing(mut self, path: &Path, bytes: Arc<[u8]>, cache: Arc<Cache>) -> Workspace {
        self.buffers.insert(identity(path), bytes);
        Workspace { edited: Some((locate(path), cache)), ..self }
    }

    /// Looking for headers mostly misses, so links are resolved only where a buffer may be meant.
    fn buffer(&self, path: &Path) -> Option<&Arc<[u8]>> {
        let name = path.file_name()?;
        let mut open = self.buffers.keys().filter_map(|open| open.file_name());
        let may_be_open = open.any(|open_name| open_name.eq_ignore_ascii_case(name))
            || !name.is_ascii()
            || path.is_symlink();
        may_be_open.then(|| self.buffers.get(&identity(path)))?
    }

    fn database(&self, source: &Path) -> Result<Option<Arc<Database>>> {
        match &self.learnt {
            Some((_, database)) => Ok(Some(database.clone())),
            None => self.disk.databases.find(source, &self.disk.saved),
        }
    }

    fn learnt(&self, source: &Path) -> Option<Arc<Learnt>> {
        match &self.learnt {
            Some((learnt, _)) => Some(learnt.clone()),
            None => Learnt::saved(source.parent()?).ok()?.map(Arc::new),
        }
    }

    /// Reads a file that the user named, and keeps to those bytes whatever happens on disk.
    pub fn hold(&mut self, path: &Path) -> Result<Arc<[u8]>> {
        let bytes = Saved::default().read(path);
        let bytes = bytes.with_context(|| format!("cannot read {}", path.display()))?;
        self.buffers = HashMap::from([(identity(&locate(path)), bytes.clone())]);
        Ok(bytes)
    }
}

impl Sources for Workspace {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.buffer(path).cloned().or_else(|| self.disk.saved.read(path).ok())
    }

    fn flags(&self, path: &Path) -> Flags {
        let Compilation { directory, arguments } = self.compilation(path).unwrap_or_default();
        let flags = Flags::parse(&arguments, &directory);
        match self.database(path).ok().flatten().as_deref() {
            Some(database) if database.lists(path) => flags.listed(),
            Some(Database::Flags(_)) => flags.shared(),
            _ => flags,
        }
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        let files = match self.database(path) {
            Ok(Some(database)) if database.lists(path) => database.files(),
            _ => {
                let likely = self.wrapped.iter().flat_map(|run| run.likely_companions(self));
                likely.chain(self.neighbours(path)).collect()
            }
        };
        let source = identity(path);
        let is_users = |file: &PathBuf| self.read(file).is_some_and(|bytes| !is_generated(&bytes));
        let sources = files.into_iter().filter(|file| is_c_source(file)).sorted().dedup();
        sources.filter(|file| identity(file) != source && is_users(file)).collect()
    }

    fn project_files(&self, path: &Path) -> Vec<PathBuf> {
        let (source, is_listed) = (identity(path), self.is_listed(path));
        let found = project_files::around(path).filter(|file| match is_c_source(file) {
            true => !is_listed && identity(file) != source,
            false => true,
        });
        found.chain(self.companions(path)).sorted().dedup().collect()
    }

    fn build(&self) -> Build {
        self.build
    }
}

impl Project for Workspace {
    fn exists(&self, path: &Path) -> bool {
        path.symlink_metadata().is_ok() || self.buffer(path).is_some()
    }

    fn is_folder(&self, path: &Path) -> bool {
        path.is_dir()
    }

    fn is_link(&self, path: &Path) -> bool {
        path.is_symlink()
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        let Some(folder) = path.parent() else { return Vec::new() };
        let saved = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        saved
            .chain(self.buffers.keys().filter(|open| open.parent() == Some(folder)).cloned())
            .collect()
    }

    fn compilation(&self, path: &Path) -> Result<Compilation, String> {
        if let Some(Wrapped { compilation, sources }) = &self.wrapped
            && (sources.iter().any(|source| source == path) || !self.is_listed(path))
        {
            return Ok(compilation.clone());
        }
        let recorded = self.database(path).and_then(|database| match database {
            Some(database) => database.compilation(path),
            None => Ok(Compilation::default()),
        });
        let mut compilation = recorded.map_err(|error| format!("{error:#}"))?;
        compilation.arguments.extend(self.flags.iter().flat_map(|flag| flag.arguments(None)));
        Ok(compilation)
    }

    fn executable(&self, source: &Path) -> Option<Executable> {
        let (mut all, source) = (self.learnt(source)?.executables().into_iter(), locate(source));
        all.find(|executable| executable.sources.contains(&source))
    }

    fn unlearnt_build(&self, source: &Path) -> Option<Unlearnt> {
        if let Some(learnt) = self.learnt(source) {
            return learnt.changed_file().map(|file| Unlearnt { file, is_outdated: true });
        }
        let top = project_top(source).or(source.ancestors().take(LEVELS_ABOVE + 1).last())?;
        let origin = Origin::all_above(source, top).into_iter().next()?;
        Some(Unlearnt { file: origin.file, is_outdated: false })
    }

    fn cache(&self, path: &Path) -> Option<&Cache> {
        self.edited.as_ref().filter(|(edited, _)| edited == path).map(|(_, cache)| &**cache)
    }

    fn is_listed(&self, path: &Path) -> bool {
        self.database(path).is_ok_and(|found| found.is_some_and(|found| found.lists(path)))
    }
}
