//! Objects that last from one run of `kernlift cc` to the next.

use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use anyhow::Result;
use itertools::Itertools;

use crate::files::cache_folder;

/// How many are kept.
const CAPACITY: usize = 32;

/// A folder that only its owner can write to.
pub struct Cache(Option<PathBuf>);

impl Cache {
    /// The user's, or one that keeps nothing if that cannot be trusted. The user owns `scratch`.
    pub fn open(scratch: &Path) -> Cache {
        Cache(cache_folder().and_then(|folder| private(folder.join("objects"), scratch)))
    }

    /// Puts the object that has this key at `object`. Only if there is none yet, `make` has to do
    /// that, and runs that want the same one wait meanwhile.
    pub fn fetch(&self, key: &str, object: &Path, make: impl FnOnce() -> Result<()>) -> Result<()> {
        let Some(folder) = &self.0 else { return make() };
        let kept = folder.join(key).with_extension("o");
        let lock = fs::File::create(kept.with_extension("lock"));
        // Without a lock, the work is at worst done twice.
        let _lock = lock.and_then(|file| file.lock().map(|()| file));
        if fs::copy(&kept, object).is_ok() {
            return Ok(());
        }
        make()?;
        // A full disk only costs the next run its time.
        let _ = keep(object, folder, &kept).and_then(|()| prune(folder));
        Ok(())
    }
}

fn keep(object: &Path, folder: &Path, kept: &Path) -> io::Result<()> {
    let mut unfinished = tempfile::NamedTempFile::new_in(folder)?;
    io::copy(&mut fs::File::open(object)?, &mut unfinished)?;
    unfinished.as_file().sync_all()?;
    Ok(unfinished.persist(kept).map(drop)?)
}

/// Removes the files that were made or asked for longest ago. Each object has its lock.
fn prune(folder: &Path) -> io::Result<()> {
    let time = |path: &PathBuf| {
        let times = [path, &path.with_extension("lock")].map(|file| file.metadata()?.modified());
        times.into_iter().flatten().max().unwrap_or(SystemTime::UNIX_EPOCH)
    };
    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    files.sorted_by_cached_key(time).rev().skip(2 * CAPACITY).try_for_each(fs::remove_file)
}

/// Makes the folder. Under `sudo`, that would leave its owner a cache that is not theirs.
#[cfg(unix)]
fn private(folder: PathBuf, scratch: &Path) -> Option<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    let user = scratch.metadata().ok()?.uid();
    folder.ancestors().find_map(|path| path.metadata().ok()).filter(|found| found.uid() == user)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).ok()?;
    let found = folder.symlink_metadata().ok()?;
    (found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0).then_some(folder)
}

#[cfg(not(unix))]
fn private(_: PathBuf, _: &Path) -> Option<PathBuf> {
    None
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::PermissionsExt;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    fn cache_in(root: &Path) -> Cache {
        Cache(private(root.join("cache"), root))
    }

    /// The object's text, which is `text` if it had to be made.
    fn fetched(cache: &Cache, key: &str, text: &str) -> String {
        let object = tempfile::NamedTempFile::new().unwrap();
        cache.fetch(key, object.path(), || Ok(fs::write(&object, text)?)).unwrap();
        fs::read_to_string(object).unwrap()
    }

    #[test]
    fn runs_at_the_same_time_make_an_object_once() {
        let (root, made) = (tempfile::tempdir().unwrap(), AtomicUsize::new(0));
        std::thread::scope(|scope| {
            for name in ["a", "b", "c", "d"] {
                let (root, made, object) = (root.path(), &made, root.path().join(name));
                scope.spawn(move || {
                    let make = || {
                        made.fetch_add(1, Ordering::Relaxed);
                        Ok(fs::write(&object, "code")?)
                    };
                    cache_in(root).fetch("key", &object, make).unwrap();
                    assert_eq!(fs::read(&object).unwrap(), b"code");
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }

    #[test]
    fn a_failure_is_not_kept() {
        let root = tempfile::tempdir().unwrap();
        let (cache, object) = (cache_in(root.path()), root.path().join("object"));
        let half = || fs::write(&object, "ha").map_err(Into::into).and(Err(anyhow::anyhow!("no")));
        assert!(cache.fetch("key", &object, half).is_err());
        assert_eq!(fetched(&cache, "key", "whole"), "whole");
        assert_eq!(fetched(&cache, "key", "again"), "whole");
    }

    #[test]
    fn a_folder_that_others_can_write_to_is_not_used() {
        let root = tempfile::tempdir().unwrap();
        fetched(&cache_in(root.path()), "key", "planted");
        fs::set_permissions(root.path().join("cache"), fs::Permissions::from_mode(0o777)).unwrap();
        assert_eq!(fetched(&cache_in(root.path()), "key", "fresh"), "fresh");
    }

    #[test]
    fn it_does_not_grow_without_end() {
        let root = tempfile::tempdir().unwrap();
        let cache = cache_in(root.path());
        for key in 0..CAPACITY + 3 {
            fetched(&cache, &key.to_string(), "code");
        }
        assert_eq!(fs::read_dir(root.path().join("cache")).unwrap().count(), 2 * CAPACITY);
    }
}
