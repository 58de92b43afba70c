//! A project in memory. `$0` in a file marks the cursor, and two of them a selection.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_core::{
    Build, Compilation, Extraction, Flags, Project, Source, Sources, Target, Translation, apply,
    is_c_source,
};

const ROOT: &str = "/project";

#[derive(Clone, Default, PartialEq)]
pub struct Memory {
    files: BTreeMap<PathBuf, Arc<[u8]>>,
    /// The compilation database.
    arguments: BTreeMap<PathBuf, Vec<String>>,
    build: Build,
}

pub fn path(name: &str) -> PathBuf {
    Path::new(ROOT).join(name)
}

/// A function whose loop is selected.
pub fn doubling(name: &str) -> String {
    format!("void {name}(int n, int *v) {{\n    $0for (int i = 0; i < n; i++) v[i] *= 2;\n}}\n")
}

impl Memory {
    pub fn with(mut self, name: &str, text: impl AsRef<[u8]>) -> Memory {
        self.files.insert(path(name), text.as_ref().into());
        self
    }

    pub fn listing(mut self, name: &str, flags: &[&str]) -> Memory {
        self.arguments.insert(path(name), flags.iter().map(|flag| flag.to_string()).collect());
        self
    }

    pub fn text(&self, name: &str) -> &str {
        str::from_utf8(&self.files[&path(name)]).unwrap_or("(not UTF-8)")
    }

    /// Extracts the marked loop of a file, and applies the result. An error is a refusal's reason.
    pub fn extract(&mut self, name: &str, target: Target) -> Result<Option<Extraction>, String> {
        let marked = self.text(name).to_owned();
        let start = marked.find("$0").unwrap();
        let end = marked.replacen("$0", "", 1).find("$0").unwrap_or(start);
        self.files.insert(path(name), marked.replace("$0", "").as_bytes().into());
        self.extract_at(name, start..end, target)
    }

    pub fn extract_at(
        &mut self,
        name: &str,
        selection: Range<usize>,
        target: Target,
    ) -> Result<Option<Extraction>, String> {
        let path = path(name);
        let source = Source::open(&path, self).unwrap();
        let selected = source.select(selection).map_err(|refused| refused.refusal.reason)?;
        let Some(selected) = selected else { return Ok(None) };
        let extraction = selected
            .extract(target, &Default::default())
            .map_err(|refused| refused.refusal.reason)?;
        drop(selected);
        drop(source);
        for file in &extraction.files {
            let old =
                self.files.insert(path.with_file_name(&file.path), file.text.as_bytes().into());
            assert_eq!(old, None, "{} was overwritten", file.path.display());
        }
        let after = apply(&self.files[&path], &extraction.insertions);
        self.files.insert(path, after.into());
        Ok(Some(extraction))
    }

    pub fn extracted(&mut self, name: &str, target: Target) -> Extraction {
        self.extract(name, target).unwrap().expect("no loop was found")
    }

    pub fn translate(mut self, name: &str) -> Translation {
        self.build = Build::AsRead;
        Source::open(&path(name), &self).unwrap().translate(
            Target::OpenCl,
            &Default::default(),
            kernlift_core::MissingClause::Error,
            &mut Default::default(),
        )
    }

    /// Undoes one of a file's extractions, counted from 0.
    pub fn undo(&mut self, name: &str, guard: usize) {
        let change = Source::open(&path(name), self).unwrap().guards()[guard].undo().unwrap();
        let after = change.apply(&self.files[&path(name)]);
        self.files.insert(path(name), after.into());
        self.files.retain(|path, _| change.files.iter().all(|file| file.path != *path));
    }

    pub fn file_count(&self) -> usize {
        self.files.len()
    }
}

impl Sources for Memory {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.files.get(path).cloned()
    }

    fn flags(&self, path: &Path) -> Flags {
        Flags::parse(&self.compilation(path).unwrap().arguments, Path::new(ROOT))
    }

    fn build(&self) -> Build {
        self.build
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        self.arguments
            .keys()
            .filter(|other| *other != path && is_c_source(other))
            .cloned()
            .collect()
    }
}

impl Project for Memory {
    fn exists(&self, path: &Path) -> bool {
        self.files.keys().any(|file| file.starts_with(path))
    }

    fn is_folder(&self, path: &Path) -> bool {
        self.exists(path) && !self.files.contains_key(path)
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        self.files.keys().filter(|file| file.parent() == path.parent()).cloned().collect()
    }

    fn compilation(&self, path: &Path) -> Result<Compilation, String> {
        let arguments = self.arguments.get(path).cloned().unwrap_or_default();
        Ok(Compilation { directory: ROOT.into(), arguments })
    }

    fn is_listed(&self, path: &Path) -> bool {
        self.arguments.contains_key(path)
    }
}
