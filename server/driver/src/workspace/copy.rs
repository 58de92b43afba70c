//! Writes the folder of a translation, and overwrites nothing in it that is someone's own work.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernlift_core::fingerprint;

use super::{Step, take_turn, write};

/// A JSON object with the fingerprint of each file that was written last time.
const MANIFEST: &str = ".kernlift-translated";

/// Whether a translation, or CMake, has made this folder.
pub fn is_product(folder: &Path) -> bool {
    [MANIFEST, "CMakeCache.txt"].iter().any(|name| folder.join(name).exists())
}

fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    super::write::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// Makes `folder` hold `files`, without those of an earlier translation. A file that stays the same
/// keeps its time, so that it is not built again.
pub fn write_copy(folder: &Path, files: &BTreeMap<PathBuf, Vec<u8>>) -> Result<()> {
    let manifest = folder.join(MANIFEST);
    let _turn = take_turn(&manifest)?;
    let earlier = read(&manifest)?.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    let earlier: BTreeMap<PathBuf, String> =
        earlier.with_context(|| format!("cannot read {}", manifest.display()))?.unwrap_or_default();
    let is_ours = |name: &Path, bytes: &[u8]| earlier.get(name) == Some(&fingerprint(bytes));

    let mut changes = Vec::new();
    for (name, bytes) in files {
        let path = folder.join(name);
        let old = read(&path)?;
        let is_free = !path.is_symlink() && old.as_ref().is_none_or(|old| is_ours(name, old));
        ensure!(
            is_free || old.as_ref() == Some(bytes),
            "{} is not as kernlift wrote it; remove it, or give another --out-dir",
            path.display()
        );
        changes.push((path, old, Some(&bytes[..])));
    }
    let is_below = |name: &Path| name.components().all(|part| matches!(part, Component::Normal(_)));
    for name in earlier.keys().filter(|name| is_below(name) && !files.contains_key(*name)) {
        let path = folder.join(name);
        let old = read(&path)?.filter(|old| is_ours(name, old));
        changes.push((path, old, None));
    }
    let written: BTreeMap<_, _> =
        files.iter().map(|(name, bytes)| (name, fingerprint(bytes))).collect();
    let written = serde_json::to_vec_pretty(&written)?;
    changes.push((manifest.clone(), read(&manifest)?, Some(&written)));

    fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    let steps = changes.iter().map(|(path, old, after)| Step {
        path: path.clone(),
        before: old.as_deref(),
        after: *after,
    });
    write(&manifest, &steps.collect::<Vec<_>>())
}
