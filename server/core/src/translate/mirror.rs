//! A copy of some sources and all that they need, laid out as the originals are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_generate::manifest::Manifest;
use path_clean::PathClean;

use super::Translation;
use crate::build::{included_files, shell_command};
use crate::change::includes;
use crate::manifest::relocated;
use crate::project::folder_of;
use crate::{Flag, Options, Project, Recipe, Source, Text, apply, is_c_source, is_generated};

pub struct Mirror<'p> {
    project: &'p dyn Project,
    sources: Vec<PathBuf>,
    /// What differs from the project, under the names that it would have there.
    written: BTreeMap<PathBuf, Vec<u8>>,
    kernels: BTreeMap<PathBuf, Options>,
}

fn common_folder<'a>(files: impl Iterator<Item = &'a PathBuf>) -> PathBuf {
    let shared =
        |a: &'a Path, b: &'a Path| a.ancestors().find(|folder| b.starts_with(folder)).unwrap_or(a);
    files.map(|file| folder_of(file)).reduce(shared).unwrap_or(Path::new("")).to_owned()
}

impl<'p> Mirror<'p> {
    pub fn new(project: &'p dyn Project) -> Mirror<'p> {
        Mirror { project, sources: Vec::new(), written: BTreeMap::new(), kernels: BTreeMap::new() }
    }

    /// A file that is copied as it is.
    pub fn keep(&mut self, path: &Path) {
        self.sources.push(path.to_owned());
    }

    pub fn add(&mut self, source: &Source, translation: &Translation, options: Options) {
        let folder = folder_of(&source.path);
        self.keep(&source.path);
        self.written
            .insert(source.path.clone(), apply(source.text.bytes(), &translation.insertions));
        let files = translation.files.iter();
        self.written.extend(files.map(|file| (folder.join(&file.path), file.text.clone().into())));
        self.kernels.extend(translation.kernels.iter().map(|path| (folder.join(path), options)));
    }

    /// Of the originals, with the kernels that were extracted earlier.
    fn recipe(&self) -> Recipe {
        let sources = self.sources.iter().filter(|path| is_c_source(path));
        Recipe::new(&sources.cloned().collect_vec(), self.project)
    }

    /// The files that must come along, as they are found from the folder of the one that includes them.
    fn tied(&self) -> BTreeSet<PathBuf> {
        let mut waiting = [self.sources.clone(), self.recipe().kernels].concat();
        let mut found = BTreeSet::new();
        while let Some(path) = waiting.pop() {
            if let Some(bytes) = self.project.read(&path).filter(|_| found.insert(path.clone())) {
                let text = Text::new(bytes);
                let names = text.includes().filter(|name| Path::new(name).is_relative());
                waiting.extend(names.map(|name| folder_of(&path).join(name).clean()));
            }
        }
        found
    }

    /// The folder that the copy stands for.
    pub fn root(&self) -> PathBuf {
        common_folder(self.tied().iter())
    }

    /// By their paths below [`Mirror::root`].
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let root = self.root();
        let headers = self.sources.iter().flat_map(|path| included_files(path, self.project));
        let copies = headers.chain(self.tied()).filter_map(|path| {
            let bytes = self.project.read(&path)?;
            Some((path, bytes.to_vec()))
        });
        let mut all: BTreeMap<_, _> = copies.chain(self.written.clone()).collect();
        all.retain(|path, _| path.starts_with(&root));
        self.relocate_manifests(&mut all);
        let below = |path: PathBuf| Some(path.strip_prefix(&root).ok()?.to_owned());
        all.into_iter().filter_map(|(path, bytes)| Some((below(path)?, bytes))).collect()
    }

    /// Leads the kernels' manifests to the files that stay behind.
    fn relocate_manifests(&self, files: &mut BTreeMap<PathBuf, Vec<u8>>) {
        let copied: BTreeSet<PathBuf> = files.keys().cloned().collect();
        for source in &self.sources {
            let bytes = files.get(source).cloned().unwrap_or_default();
            for header in includes(source, bytes.into()) {
                let Some(bytes) = files.get_mut(&header).filter(|bytes| is_generated(bytes)) else {
                    continue;
                };
                let text = String::from_utf8_lossy(bytes);
                let manifest =
                    Manifest::read(&text).map(|old| relocated(old, folder_of(source), &copied));
                if let Some(text) = manifest.and_then(|manifest| manifest.put_in(&text)) {
                    *bytes = text.into();
                }
            }
        }
    }

    /// The shell command, to run in `here`, that makes a program of the copy in `out`.
    pub fn command(&self, out: &Path, here: &Path) -> String {
        let (root, mut recipe) = (self.root(), self.recipe());
        let moved = |path: &Path| {
            path.strip_prefix(&root).map_or(path.to_owned(), |rest| out.join(rest).clean())
        };
        recipe.kernels.extend(self.kernels.keys().cloned());
        let options = recipe.options.iter().chain(&self.kernels);
        recipe.options = options.map(|(path, options)| (moved(path), *options)).collect();
        for path in recipe.sources.iter_mut().chain(&mut recipe.kernels) {
            *path = moved(path);
        }
        let copied = |flag: &Flag| match flag {
            Flag::Path(option, path) if flag.include_folder().is_some() => {
                Some(Flag::Path(option, moved(path)))
            }
            _ => None,
        };
        let flags =
            recipe.flags.iter().flat_map(|flag| copied(flag).into_iter().chain([flag.clone()]));
        recipe.flags = flags.dedup().collect();
        shell_command(&recipe, here, &out.join("program"))
    }
}
