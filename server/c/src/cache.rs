//! What is kept from one version of a file to the next. Nothing has to be told of a change: each
//! entry is compared with the flags and the files that it was made from whenever it is used.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use kernlift_ir::FileId;

use crate::inputs::same_bytes;
use crate::preprocess::{self, Preamble};
use crate::syntax::Parser;
use crate::{Flags, Parsed, Sources, locked};

#[derive(Default)]
pub struct Cache {
    /// Stays locked while the file is parsed, so that requests about one text share that work.
    main: Mutex<(Option<Arc<Parsed>>, Option<Preamble>)>,
    project: Mutex<Project>,
    pub(crate) parser: Mutex<Parser>,
}

type Listing = Vec<(PathBuf, Arc<[u8]>)>;

/// The other files.
#[derive(Default)]
struct Project {
    /// Grows whenever any of the rest is found to have changed.
    version: u64,
    /// The companions, and all the project's files.
    listings: [Listing; 2],
    parsed: HashMap<PathBuf, Arc<Parsed>>,
}

impl Parsed {
    fn is_current(&self, path: &Path, flags: &Flags, sources: &dyn Sources) -> bool {
        let main = &self.files[FileId::MAIN.0 as usize];
        main.path == path
            && self.flags == *flags
            && sources.read(path).is_some_and(|bytes| same_bytes(&bytes, &main.bytes))
            && self.inputs.are_current(sources)
    }
}

impl Cache {
    pub(crate) fn main(&self, path: &Path, sources: &dyn Sources) -> Result<Arc<Parsed>, String> {
        let flags = sources.flags(path);
        let (parsed, preamble) = &mut *locked(&self.main);
        let current = match parsed.take().filter(|old| old.is_current(path, &flags, sources)) {
            Some(known) => known,
            None => Parsed::of(preprocess::resume(path, &flags, sources, preamble)?, flags),
        };
        Ok(parsed.insert(current).clone())
    }

    pub(crate) fn companion(&self, path: &Path, sources: &dyn Sources) -> Option<Arc<Parsed>> {
        let project = &mut *locked(&self.project);
        if let Some(old) = project.parsed.get(path) {
            if old.is_current(path, &sources.flags(path), sources) {
                return Some(old.clone());
            }
            project.parsed.remove(path);
            project.version += 1;
        }
        let parsed = Parsed::new(path, sources).ok()?;
        project.parsed.insert(path.to_owned(), parsed.clone());
        Some(parsed)
    }

    /// A file that has been parsed also counts with its flags, and with headers outside the project.
    pub(crate) fn project_version(&self, listings: [Listing; 2], sources: &dyn Sources) -> u64 {
        let project = &mut *locked(&self.project);
        let count = project.parsed.len();
        project.parsed.retain(|path, old| old.is_current(path, &sources.flags(path), sources));
        let is_same = |(old, new): (&Listing, &Listing)| {
            old.len() == new.len()
                && old.iter().zip(new).all(|(a, b)| a.0 == b.0 && same_bytes(&a.1, &b.1))
        };
        if project.parsed.len() < count || !project.listings.iter().zip(&listings).all(is_same) {
            project.version += 1;
        }
        project.listings = listings;
        project.version
    }
}
