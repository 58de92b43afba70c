//! What the core needs to know of the world around a file.

use std::path::{Path, PathBuf};

use kernlift_c::Sources;

use crate::{Cache, Flag};

/// How a file is compiled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Compilation {
    /// What relative paths in the arguments start from.
    pub directory: PathBuf,
    /// The compiler's arguments, with response files expanded.
    pub arguments: Vec<String>,
}

/// A program that the project's own build makes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Executable {
    pub path: PathBuf,
    /// Where the build is started.
    pub folder: PathBuf,
    /// One such as `mpicc`, for which `cc` cannot stand.
    pub compiler: Option<String>,
    /// Its C sources, with those of the build's own libraries.
    pub sources: Vec<PathBuf>,
    pub link: Vec<Flag>,
    /// What a command with only these would lack.
    pub gaps: Vec<String>,
}

/// A file that says how a source is built, and that kernlift has not learnt as it is now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unlearnt {
    pub file: PathBuf,
    /// It has been learnt before.
    pub is_outdated: bool,
}

/// Files as the user sees them, saved or not. All paths are absolute.
pub trait Project: Sources {
    /// Whether anything at all has this name.
    fn exists(&self, path: &Path) -> bool;
    fn is_folder(&self, path: &Path) -> bool;
    /// Whether it is a symbolic link.
    fn is_link(&self, _path: &Path) -> bool {
        false
    }
    /// Everything in the folder of `path`.
    fn neighbours(&self, path: &Path) -> Vec<PathBuf>;
    /// Fails, with the cause, where the project's record of its flags cannot be read.
    fn compilation(&self, path: &Path) -> Result<Compilation, String>;
    /// Whether a compilation database lists the file, and so is where its companions come from.
    fn is_listed(&self, path: &Path) -> bool;
    /// The first of the build's programs that has this source, if the build has been learnt.
    fn executable(&self, _source: &Path) -> Option<Executable> {
        None
    }
    fn unlearnt_build(&self, _source: &Path) -> Option<Unlearnt> {
        None
    }
    /// Where work on a file is kept, if it is being edited.
    fn cache(&self, _path: &Path) -> Option<&Cache> {
        None
    }
}

pub fn is_c_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "c")
}

/// Whether it is a source in a language that kernlift reads.
pub fn is_source(path: &Path) -> bool {
    is_c_source(path) || kernlift_java::is_java_source(path)
}

/// Whether it is such a source, a header or a CUDA file.
pub fn is_code(path: &Path) -> bool {
    is_source(path)
        || path.extension().is_some_and(|extension| extension == "h" || extension == "cu")
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

pub(crate) fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
