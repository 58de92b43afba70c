//! The files that a command's paths stand for.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use kernlift_core::{is_c_source, is_source};

/// `path` itself, or the C files below it that no ignore file excludes.
pub fn c_files(path: &Path) -> Vec<Result<PathBuf>> {
    files_below(path, is_c_source)
}

/// The same with the Java files.
pub fn source_files(path: &Path) -> Vec<Result<PathBuf>> {
    files_below(path, is_source)
}

/// `path` itself, or the wanted files below it that no ignore file excludes, in order of name.
pub fn files_below(path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<Result<PathBuf>> {
    if !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let walk =
        ignore::WalkBuilder::new(path).require_git(false).sort_by_file_name(Ord::cmp).build();
    let paths = walk.map(|entry| Ok(entry?.into_path()));
    paths.filter_ok(|path| is_wanted(path) && path.is_file()).collect()
}

/// Where kernlift keeps what it can make again.
pub(crate) fn cache_folder() -> Option<PathBuf> {
    let variable = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
    variable("KERNLIFT_CACHE").or_else(|| Some(usual()?.join("kernlift")))
}
