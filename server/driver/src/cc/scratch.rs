//! Keeps the temporary folder out of objects, so that a build gives the same bytes each time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

use tempfile::TempDir;

use super::line::Line;

/// A new folder whose name is the same whenever `command` is run here. No option keeps a source's
/// path out of what nvcc and AddressSanitizer write.
pub fn folder(command: &[String]) -> io::Result<TempDir> {
    let mut hasher = DefaultHasher::new();
    (env::current_dir()?, command).hash(&mut hasher);
    let name = format!("kernlift-{:016x}", hasher.finish());
    let named = |random| tempfile::Builder::new().prefix(&name).rand_bytes(random).tempdir();
    named(0).or_else(|_| named(6))
}

/// The options that give the files whose paths begin with `folder` the names that they would have
/// beside `source`.
pub fn renaming(line: &Line, folder: &Path, source: &str) -> [String; 2] {
    let beside = source.trim_end_matches(|letter| !std::path::is_separator(letter));
    let option = |kind, users| {
        format!("-f{kind}-prefix-map={}/={}", folder.display(), line.mapped(users, beside))
    };
    [option("file", "macro"), option("debug", "debug")]
}

/// Gives `copy` the time of `original`, which `__TIMESTAMP__` shows.
pub fn backdate(copy: &Path, original: &Path) -> io::Result<()> {
    fs::File::options().write(true).open(copy)?.set_modified(original.metadata()?.modified()?)
}
