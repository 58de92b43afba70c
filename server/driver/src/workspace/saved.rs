//! Saved files, each read again only if it may have changed.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crate::isolate::locked;

/// Some file systems keep times in steps of two seconds, within which a second change would not show.
const SETTLING: Duration = Duration::from_secs(3);

/// Sources have a lower limit, but a compilation database may be large.
const LARGEST: u64 = 1 << 30;

#[derive(PartialEq)]
struct Stamp {
    length: u64,
    modified: SystemTime,
    /// These show a change that has kept the other two, as `cp -p` or `mv` can.
    changed: SystemTime,
    inode: u64,
}

impl Stamp {
    fn of(metadata: &Metadata) -> io::Result<Stamp> {
        #[cfg(unix)]
        let (changed, inode) = {
            use std::os::unix::fs::MetadataExt;
            let since = Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
            (SystemTime::UNIX_EPOCH + since, metadata.ino())
        };
        #[cfg(not(unix))]
        let (changed, inode) = (metadata.created()?, 0);
        Ok(Stamp { length: metadata.len(), modified: metadata.modified()?, changed, inode })
    }
}

struct Kept {
    stamp: Stamp,
    bytes: Arc<[u8]>,
}

#[derive(Default)]
pub struct Saved(Mutex<HashMap<PathBuf, Kept>>);

impl Saved {
    pub fn read(&self, path: &Path) -> io::Result<Arc<[u8]>> {
        self.read_at(path, SystemTime::now())
    }

    fn read_at(&self, path: &Path, now: SystemTime) -> io::Result<Arc<[u8]>> {
        let metadata = fs::metadata(path)?;
        // Reading a pipe or a device might never end.
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a file"));
        }
        if metadata.len() > LARGEST {
            return Err(io::Error::other("it is larger than 1 GiB"));
        }
        let stamp = Stamp::of(&metadata)?;
        if let Some(kept) = locked(&self.0).get(path).filter(|kept| kept.stamp == stamp) {
            return Ok(kept.bytes.clone());
        }
        let bytes: Arc<[u8]> = fs::read(path)?.into();
        if now.duration_since(stamp.modified.max(stamp.changed)).is_ok_and(|age| age > SETTLING) {
            locked(&self.0).insert(path.to_owned(), Kept { stamp, bytes: bytes.clone() });
        }
        Ok(bytes)
    }

    /// Frees the memory.
    pub fn forget(&self) {
        locked(&self.0).clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_settled_file_is_kept_and_only_until_it_changes() {
        let (folder, saved) = (tempfile::tempdir().unwrap(), Saved::default());
        let [path, other] = ["a.h", "b.h"].map(|name| folder.path().join(name));
        fs::write(&path, "one").unwrap();
        let written = fs::metadata(&path).unwrap().modified().unwrap();
        let read = |after| saved.read_at(&path, written + after).unwrap();
        let later = 100 * SETTLING;
        assert!(!Arc::ptr_eq(&read(Duration::ZERO), &read(Duration::ZERO)));
        assert!(Arc::ptr_eq(&read(later), &read(later)));

        fs::write(&other, "two").unwrap();
        fs::File::options().write(true).open(&other).unwrap().set_modified(written).unwrap();
        fs::rename(&other, &path).unwrap();
        assert_eq!(&*read(later), b"two");
        fs::write(&path, "three").unwrap();
        assert_eq!(&*read(later), b"three");
        fs::remove_file(&path).unwrap();
        assert!(saved.read(&path).is_err());
    }
}
