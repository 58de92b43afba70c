//! The C files and headers that may be part of the same program as a source.

use std::path::{Path, PathBuf};

use kernlift_core::is_c_source;

use super::project_top;

/// A project that is not marked may be a home folder, so the search has an end.
const MOST_ENTRIES: usize = 20_000;

/// Those below the top of the project of `source`, or else below its folder, that no ignore file excludes.
pub fn around(source: &Path) -> impl Iterator<Item = PathBuf> {
    let top = project_top(source).or(source.parent()).unwrap_or(source);
    let mut walk = ignore::WalkBuilder::new(top);
    walk.require_git(false).sort_by_file_name(Ord::cmp);
    walk.filter_entry(|entry| {
        !entry.file_name().to_string_lossy().starts_with(kernlift_core::RUNTIME)
    });
    let paths = walk.build().take(MOST_ENTRIES).flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| is_c_source(path) || path.extension().is_some_and(|found| found == "h"))
}
