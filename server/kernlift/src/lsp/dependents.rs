//! Finds the sources whose kernels depend on a file, and reads again only what has changed.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use itertools::Itertools;
use kernlift_core::{Source, is_c_source, may_have_guards};
use kernlift_driver::isolate::catching;
use kernlift_driver::workspace::{Workspace, is_product, locate, project_top};

/// Every C source may depend on these.
pub const FLAG_FILES: [&str; 3] =
    ["compile_commands.json", "compile_flags.txt", kernlift_driver::learn::FILE];

/// A search of one folder ends here, in case it is a whole home or disk.
const MOST_ENTRIES: usize = 200_000;

/// A file's length and time, if it exists.
pub type Revision = Option<(u64, SystemTime)>;

pub fn revision(path: &Path) -> Revision {
    let metadata = fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// The same for each name of a file, and for a file that is gone.
pub fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| locate(path))
}

/// The wanted files in the editor's `folders`, and in the projects of `paths`.
pub fn files_around<'p>(
    paths: impl IntoIterator<Item = &'p Path>,
    folders: &[PathBuf],
    is_wanted: impl Fn(&Path) -> bool,
) -> BTreeSet<PathBuf> {
    let folders = folders.iter().map(|folder| real(folder)).collect_vec();
    let outside = paths.into_iter().filter(|path| !folders.iter().any(|top| path.starts_with(top)));
    let tops = outside.filter_map(|path| match project_top(path) {
        Some(top) => Some((top, None)),
        None => Some((path.parent()?, Some(2))),
    });
    let tops = tops.collect_vec().into_iter().chain(folders.iter().map(|top| (&**top, None)));
    let entries = tops.unique().flat_map(|(top, depth)| {
        let mut walk = ignore::WalkBuilder::new(top);
        walk.max_depth(depth).require_git(false).filter_entry(|entry| {
            !(entry.file_type().is_some_and(|kind| kind.is_dir()) && is_product(entry.path()))
        });
        walk.build().take(MOST_ENTRIES).flatten()
    });
    entries.map(|entry| entry.into_path()).filter(|path| is_wanted(path)).collect()
}

/// What each source's kernels were read from, when it was last looked at.
#[derive(Default)]
pub struct Dependencies(HashMap<PathBuf, Entry>);

struct Entry {
    revision: Revision,
    /// Empty for a source without guards.
    files: HashMap<PathBuf, Revision>,
}

impl Entry {
    fn read(source: &Path, disk: &Workspace) -> Entry {
        let of_source = revision(source);
        let files = || {
            let source = Source::open(source, disk).ok()?;
            let guards = source.guards();
            Some(
                guards
                    .iter()
                    .flat_map(|guard| guard.sources())
                    .unique()
                    .map(|file| real(&file))
                    .collect_vec(),
            )
        };
        let has_guards = source.is_file() && fs::read(source).is_ok_and(|b| may_have_guards(&b));
        let files = has_guards.then(|| catching(files).ok()?).flatten().unwrap_or_default();
        let files = files.into_iter().map(|file| (file.clone(), revision(&file))).collect();
        Entry { revision: of_source, files }
    }

    fn is_current(&self, source: &Path) -> bool {
        self.revision == revision(source)
            && self.files.iter().all(|(file, known)| *known == revision(file))
    }
}

#[derive(Default)]
pub struct Search {
    pub dependents: Vec<PathBuf>,
    /// How many sources had to be read.
    pub read: usize,
}

impl Dependencies {
    /// Those of `sources` with a kernel that uses one of the `changed` files, or did before.
    pub fn search(
        &mut self,
        sources: impl Iterator<Item = PathBuf>,
        changed: &BTreeSet<PathBuf>,
        disk: &Workspace,
    ) -> Search {
        let has_flags = changed.iter().any(|path| FLAG_FILES.iter().any(|f| path.ends_with(f)));
        let changed = changed.iter().map(|path| real(path)).collect_vec();
        let mut search = Search { dependents: Vec::new(), read: 0 };
        for source in sources {
            let has_new_flags = has_flags && is_c_source(&source);
            let depends = |entry: &Entry| {
                !entry.files.is_empty()
                    && (has_new_flags || changed.iter().any(|file| entry.files.contains_key(file)))
            };
            let known = self.0.get(&source);
            let did_depend = known.is_some_and(depends);
            if has_new_flags || !known.is_some_and(|entry| entry.is_current(&source)) {
                self.0.insert(source.clone(), Entry::read(&source, disk));
                search.read += 1;
            }
            if did_depend || depends(&self.0[&source]) {
                search.dependents.push(source);
            }
        }
        search
    }

    /// Has the source read again at the next search.
    pub fn expire(&mut self, source: &Path) {
        if let Some(entry) = self.0.get_mut(source) {
            entry.revision = None;
        }
    }
}
