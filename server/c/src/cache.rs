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
    companions: Mutex<HashMap<PathBuf, Arc<Parsed>>>,
    pub(crate) parser: Mutex<Parser>,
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
        let known = locked(&self.companions).get(path).cloned();
        known.filter(|old| old.is_current(path, &sources.flags(path), sources)).or_else(|| {
            let parsed = Parsed::new(path, sources).ok()?;
            locked(&self.companions).insert(path.to_owned(), parsed.clone());
            Some(parsed)
        })
    }
}
