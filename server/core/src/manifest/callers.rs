//! The sources whose calls lead to a loop, and which could come to read what it leaves in the library.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use itertools::Itertools;
use kernlift_ir::SourceFile;
use memchr::memmem;

use super::tokens::{Kind, Unit, hash_text};
use super::{Reading, alone};
use crate::project::folder_of;
use crate::{Project, is_c_source, is_generated};

/// What a loop may set, as a manifest names it, and the names that read it.
const STATES: [(&str, &str); 3] =
    [("errno", "errno perror"), ("flags", "fetestexcept fegetexceptflag"), ("signgam", "signgam")];

/// The states that have one of the `readers`, and all the names that read those.
pub(super) fn states(readers: &[&str]) -> (Vec<&'static str>, Vec<&'static str>) {
    let read =
        STATES.iter().filter(|(_, names)| names.split(' ').any(|name| readers.contains(&name)));
    (
        read.clone().map(|state| state.0).collect(),
        read.flat_map(|state| state.1.split(' ')).collect(),
    )
}

/// How often a unit has one of the `readers`.
pub(super) fn count(unit: &Unit, readers: &[&str]) -> usize {
    let hashes = readers.iter().map(|name| hash_text(name.as_bytes())).collect_vec();
    let words = unit.code.iter().chain(unit.directives.iter().flat_map(|line| &line.words));
    words.filter(|word| word.kind == Kind::Word && hashes.contains(&word.hash)).count()
}

/// For each word of a unit, the declarations that have it.
type Users = HashMap<u32, Vec<usize>>;

fn users(Reading { unit, declarations, .. }: &Reading) -> Users {
    let words = declarations.iter().enumerate().flat_map(|(index, found)| {
        let words = found.tokens(unit).iter().filter(|token| token.kind == Kind::Word);
        words.map(|word| word.hash).unique().map(move |hash| (hash, index))
    });
    words.into_group_map()
}

/// Another C source of the project, which is read once it may matter.
struct Candidate {
    file: SourceFile,
    read: OnceLock<(Reading, Users)>,
}

pub(super) struct Callers {
    candidates: Vec<Candidate>,
    in_source: OnceLock<Users>,
}

fn has_main(reading: &Reading, users: &Users) -> bool {
    let mut named = users.get(&hash_text(b"main")).into_iter().flatten();
    named.any(|&index| reading.declarations[index].name(&reading.unit) == "main")
}

/// The names, of functions, variables and macros, by which other files can reach `name` through a unit.
fn leading_to(name: &str, reading: &Reading, users: &Users) -> Vec<String> {
    let Reading { unit, declarations, .. } = reading;
    let (mut waiting, mut seen, mut shared) = (vec![name.to_owned()], HashSet::new(), Vec::new());
    while let Some(name) = waiting.pop() {
        let hash = hash_text(name.as_bytes());
        let macros = unit.directives.iter().enumerate().filter(|(_, directive)| {
            directive.words.len() > 2
                && directive.words[0].is_among("define")
                && directive.words[2..].iter().any(|word| word.hash == hash)
        });
        let macros = macros.map(|(index, directive)| {
            (
                declarations.len() + index,
                unit.spelling(&directive.words[1]),
                &directive.words[0],
                false,
            )
        });
        let declared = users.get(&hash).into_iter().flatten().map(|&index| {
            let found = &declarations[index];
            (index, found.name(unit), &found.tokens(unit)[0], !found.is_static(unit))
        });
        for (index, user, first, is_external) in macros.chain(declared) {
            if user != "main" && seen.insert(index) {
                let is_shared = is_external || !is_c_source(&unit.files[first.file].path);
                shared.extend(is_shared.then(|| user.clone()));
                waiting.push(user);
            }
        }
    }
    shared
}

impl Callers {
    pub fn of(source: &Path, project: &dyn Project) -> Callers {
        let paths = project.project_files(source).into_iter();
        let files = paths.filter(|path| is_c_source(path) && path != source).filter_map(|path| {
            let bytes = project.read(&path).filter(|bytes| !is_generated(bytes))?;
            Some(Candidate { file: SourceFile { path, bytes }, read: OnceLock::new() })
        });
        Callers { candidates: files.collect(), in_source: OnceLock::new() }
    }

    /// Each source that leads to the function at a `position` of `source`, with its count of the `readers`.
    pub fn leading_to(
        &self,
        source: &Reading,
        position: usize,
        readers: &[&str],
        project: &dyn Project,
    ) -> BTreeMap<PathBuf, usize> {
        let holder = source.declarations.iter().find(|found| found.code.contains(&position));
        let (Some(holder), false) = (holder, self.candidates.is_empty()) else {
            return BTreeMap::new();
        };
        let in_source = self.in_source.get_or_init(|| users(source));
        let mut waiting = leading_to(&holder.name(&source.unit), source, in_source);
        let (mut seen, mut found) = (HashSet::new(), BTreeMap::new());
        while let Some(name) = waiting.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            for Candidate { file, read } in &self.candidates {
                if memmem::find(&file.bytes, name.as_bytes()).is_none() {
                    continue;
                }
                let (reading, users) = read.get_or_init(|| {
                    let copied = alone(file.clone(), source.folders.clone());
                    let reading = Reading::of(&copied, folder_of(&file.path), project);
                    let users = users(&reading);
                    (reading, users)
                });
                let is_other_program = has_main(source, in_source) && has_main(reading, users);
                if users.contains_key(&hash_text(name.as_bytes())) && !is_other_program {
                    found.entry(file.path.clone()).or_insert_with(|| count(&reading.unit, readers));
                    waiting.extend(leading_to(&name, reading, users));
                }
            }
        }
        found
    }
}
