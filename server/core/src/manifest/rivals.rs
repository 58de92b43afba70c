//! The files of a project that a build could take in place of those that a kernel was made from.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_ir::SourceFile;

use super::tokens::{Role, Token, tokenize};
use super::{Reading, alone};
use crate::project::folder_of;
use crate::{Project, is_c_source, is_generated};

/// How far below a project's top a program looks for sources. It gives up after half as many entries.
const DEEPEST: usize = 6;
const MOST_ENTRIES: usize = 40_000;

fn hashes(tokens: &[Token]) -> Vec<u32> {
    tokens.iter().map(|token| token.hash).collect()
}

impl Reading {
    /// The name and the tokens of each definition that `is_wanted` by its first token.
    fn definitions(&self, is_wanted: impl Fn(usize, &Token) -> bool) -> Vec<(String, Vec<u32>)> {
        let unit = &self.unit;
        let found = self.declarations.iter().enumerate().filter(|(index, found)| {
            is_wanted(*index, &found.tokens(unit)[0]) && found.is_definition(unit)
        });
        found.map(|(_, found)| (found.name(unit), hashes(found.tokens(unit)))).collect()
    }

    fn macros(&self) -> impl Iterator<Item = (&Token, Vec<u32>)> {
        let macros = self.unit.directives.iter().filter(|directive| directive.role == Role::Macro);
        macros.map(|directive| (&directive.words[1], hashes(&directive.words)))
    }

    /// The headers that have the name of one that was found in an include folder, and another text
    /// for what is `copied` from it, or for one of the `macros`.
    pub(super) fn rival_headers<'f>(
        &self,
        copied: &BTreeSet<usize>,
        macros: &[&str],
        files: impl Fn() -> &'f [PathBuf],
        project: &dyn Project,
    ) -> Vec<PathBuf> {
        let (unit, mut rivals) = (&self.unit, Vec::new());
        for (header, written) in unit.searched.iter().unique_by(|(header, _)| &header.path) {
            let namesakes =
                files().iter().filter(|path| path.ends_with(written) && **path != header.path);
            for path in namesakes {
                let Some(bytes) = project.read(path) else { continue };
                let [ours, theirs] = [header.clone(), SourceFile { path: path.clone(), bytes }]
                    .map(|file| {
                        Reading::of(&alone(file, self.folders.clone()), folder_of(path), project)
                    });
                let is_copied = |index: usize, first: &Token| {
                    copied.range(self.declarations[index].code.clone()).next().is_some()
                        && ours.unit.has(&unit.files[first.file])
                };
                let (used, known) = (self.definitions(is_copied), ours.definitions(|_, _| true));
                let has_other_code = theirs.definitions(|_, _| true).into_iter().any(|other| {
                    used.iter().any(|(name, _)| *name == other.0) && !known.contains(&other)
                });
                let known: HashSet<_> = ours.macros().map(|(_, words)| words).collect();
                let has_other_macro = theirs.macros().any(|(name, words)| {
                    macros.contains(&theirs.unit.spelling(name).as_str()) && !known.contains(&words)
                });
                rivals.extend((has_other_code || has_other_macro).then(|| path.clone()));
            }
        }
        rivals
    }
}

/// The folder that holds a `source`, its `units` and whatever is marked as their project.
pub(super) fn top_of<'p>(source: &'p Path, units: &[&Path], project: &dyn Project) -> &'p Path {
    let marks = [".git", "kernlift.toml", "compile_commands.json"];
    let shared = source.ancestors().skip(1);
    let mut shared = shared.filter(|folder| units.iter().all(|unit| unit.starts_with(folder)));
    let marked =
        shared.clone().find(|folder| marks.iter().any(|mark| project.exists(&folder.join(mark))));
    // Sources that share only a folder near the root are no project.
    let near = shared.next().filter(|folder| folder.components().count() > 2);
    marked.or(near).unwrap_or(folder_of(source))
}

/// The C sources that a program finds below `top`. Unlike kernlift, it knows nothing of ignored files.
pub(super) fn sources_below(top: &Path, project: &dyn Project) -> Vec<SourceFile> {
    let (mut waiting, mut found, mut count) =
        (VecDeque::from([(top.to_owned(), 0)]), Vec::new(), 0);
    while let Some((folder, depth)) = waiting.pop_front().filter(|_| count < MOST_ENTRIES) {
        for path in project.neighbours(&folder.join("*")).into_iter().sorted().dedup() {
            count += 1;
            if path.file_name().is_none_or(|name| name.as_encoded_bytes().starts_with(b".")) {
                continue;
            }
            if is_c_source(&path) {
                let bytes = project.read(&path).filter(|bytes| !is_generated(bytes));
                found.extend(bytes.map(|bytes| SourceFile { path, bytes }));
            } else if depth < DEEPEST && project.is_folder(&path) {
                waiting.push_back((path, depth + 1));
            }
        }
    }
    found
}

/// Whether a program could take a file for one that defines `name`.
pub(super) fn may_define(file: &SourceFile, name: &str, project: &dyn Project) -> bool {
    let has_word = || tokenize(&file.bytes, 0).iter().any(|token| token.is_among(name));
    memchr::memmem::find(&file.bytes, name.as_bytes()).is_some() && has_word() && {
        let copied = alone(file.clone(), Vec::new());
        let Reading { unit, declarations, .. } =
            Reading::of(&copied, folder_of(&file.path), project);
        declarations.iter().any(|found| {
            found.is_definition(&unit)
                && !found.is_static(&unit)
                && found.head(&unit).any(|token| token.depth == 0 && token.is_among(name))
        })
    }
}
