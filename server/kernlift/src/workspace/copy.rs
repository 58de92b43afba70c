//! Writes the folder of a translation, and overwrites nothing in it that is someone's own work.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernlift_core::fingerprint;

/// A JSON object with the fingerprint of each file that was written last time.
const MANIFEST: &str = ".kernlift-translated";

/// Whether a translation, or CMake, has made this folder.
pub fn is_product(folder: &Path) -> bool {
    [MANIFEST, "CMakeCache.txt"].iter().any(|name| folder.join(name).exists())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}

/// Makes `folder` hold `files`, without those of an earlier translation. A file that stays the same
/// keeps its time, so that it is not built again.
pub fn write_copy(folder: &Path, files: &BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    let manifest = folder.join(MANIFEST);
    let earlier = read(&manifest)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    let earlier: BTreeMap<PathBuf, String> =
        earlier.with_context(|| format!("cannot read {}", manifest.display()))?.unwrap_or_default();
    let is_ours = |name: &Path, bytes: &[u8]| earlier.get(name) == Some(&fingerprint(bytes));

    let mut changed = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        let old = read(&path)?;
        if old.as_ref() != Some(bytes) {
            ensure!(
                !path.is_symlink() && old.is_none_or(|old| is_ours(name, &old)),
                "{} is not as kernlift wrote it; remove it, or give another --out-dir",
                path.display()
            );
            changed.push((path, bytes.clone()));
        }
    }
    let written: BTreeMap<_, _> =
        files.iter().map(|(name, bytes)| (name, fingerprint(bytes))).collect();
    changed.push((manifest, serde_json::to_vec_pretty(&written)?));
    for (path, bytes) in changed {
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, bytes))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }

    let is_below = |name: &Path| name.components().all(|part| matches!(part, Component::Normal(_)));
    for name in earlier.keys().filter(|name| is_below(name) && !files.contains_key(*name)) {
        let path = folder.join(name);
        if read(&path)?.is_some_and(|old| is_ours(name, &old)) {
            fs::remove_file(&path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
    }
    Ok(())
}
