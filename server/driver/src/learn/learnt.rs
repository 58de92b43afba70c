//! What has been learnt of a build, and the file that keeps it. Paths in it start from that file's folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kernlift_core::{Executable, Flag, fingerprint, is_c_source, relative};
use path_clean::PathClean;
use serde::{Deserialize, Serialize};

use super::{Origin, System};
use crate::workspace::{self, Step, Workspace, locate, plain_text};

pub const FILE: &str = "kernlift-build.json";
const VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Learnt {
    /// That of the file. A copy of the project needs only this changed.
    #[serde(skip)]
    pub folder: PathBuf,
    version: u32,
    pub system: System,
    /// What the build system was given.
    pub arguments: Vec<String>,
    /// The fingerprint of each file that it was learnt from.
    from: BTreeMap<String, String>,
    /// For every source, where there are no units.
    pub flags: Vec<String>,
    pub units: Vec<Unit>,
    pub programs: Vec<Program>,
    /// What the build system complained of, so that this may be only part of the build.
    #[serde(skip)]
    pub problem: Option<String>,
}

/// How one source is compiled.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Unit {
    pub file: String,
    pub flags: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Program {
    pub file: String,
    /// The compiler that links it, unless `cc` can stand for that.
    pub compiler: Option<String>,
    /// Also those of the build's own libraries.
    pub sources: Vec<String>,
    pub link: Vec<String>,
    /// What a command with only these would lack.
    pub gaps: Vec<String>,
}

fn fingerprint_of(path: &Path) -> Option<String> {
    fs::read(path).ok().map(|bytes| fingerprint(plain_text(&bytes)))
}

impl Learnt {
    pub(super) fn new(origin: &Origin, arguments: &[String]) -> Learnt {
        let mut learnt = Learnt {
            folder: origin.folder.clone(),
            version: VERSION,
            system: origin.system,
            arguments: arguments.to_vec(),
            from: BTreeMap::new(),
            flags: Vec::new(),
            units: Vec::new(),
            programs: Vec::new(),
            problem: None,
        };
        learnt.rests_on(&origin.file);
        learnt
    }

    pub(crate) fn parse(bytes: &[u8], folder: &Path) -> Result<Learnt> {
        let value: serde_json::Value = serde_json::from_str(&plain_text(bytes))?;
        let is_later = value["version"].as_u64().is_some_and(|version| version > VERSION.into());
        ensure!(!is_later, "it needs a later release of kernlift");
        Ok(Learnt { folder: folder.to_owned(), ..serde_json::from_value(value)? })
    }

    /// What has been saved in `folder`, or in the nearest one above it.
    pub fn saved(folder: &Path) -> Result<Option<Learnt>> {
        let Some(folder) = folder.ancestors().find(|folder| folder.join(FILE).is_file()) else {
            return Ok(None);
        };
        let path = folder.join(FILE);
        let learnt = || Learnt::parse(&fs::read(&path)?, folder);
        learnt().map(Some).with_context(|| format!("cannot read {}", path.display()))
    }

    /// That of its file.
    pub(crate) fn text(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }

    /// Returns the file's path.
    pub fn save(&self) -> Result<PathBuf> {
        let path = self.folder.join(FILE);
        let _turn = workspace::take_turn(&path)?;
        let (before, after) = (fs::read(&path).ok(), self.text()?);
        let step =
            Step { path: path.clone(), before: before.as_deref(), after: Some(after.as_bytes()) };
        workspace::write(&path, &[step])?;
        Ok(path)
    }

    pub(super) fn rests_on(&mut self, file: &Path) {
        self.from.extend(fingerprint_of(file).map(|print| (self.name(file), print)));
    }

    /// A file that it was learnt from, and that has changed since.
    pub fn changed_file(&self) -> Option<PathBuf> {
        let mut files = self.from.iter().map(|(name, print)| (self.path(name), print));
        files.find(|(path, print)| fingerprint_of(path).as_ref() != Some(print)).map(|file| file.0)
    }

    pub(super) fn name(&self, path: &Path) -> String {
        relative(path, &self.folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        locate(&self.folder.join(name).clean())
    }

    /// Whether it says how `source` is compiled. A header takes the flags of a source near it.
    pub fn covers(&self, source: &Path) -> bool {
        let is_listed = || self.units.iter().any(|unit| self.path(&unit.file) == locate(source));
        self.units.is_empty() || !is_c_source(source) || is_listed()
    }

    /// The programs, with absolute paths.
    pub fn executables(&self) -> Vec<Executable> {
        let link = |words: &[String]| {
            let flags = Flag::parse(words, &self.folder, &Workspace::default());
            let in_order = flags.into_iter().map(|flag| match flag {
                Flag::Other(word) if word.starts_with('-') => Flag::Library(word),
                Flag::Other(file) => Flag::Library(self.path(&file).display().to_string()),
                flag => flag,
            });
            in_order.collect()
        };
        let executable = |program: &Program| Executable {
            path: self.path(&program.file),
            folder: self.folder.clone(),
            compiler: program.compiler.clone(),
            sources: program.sources.iter().map(|name| self.path(name)).collect(),
            link: link(&program.link),
            gaps: program.gaps.clone(),
        };
        self.programs.iter().map(executable).collect()
    }

    /// A sentence on what it knows.
    pub fn summary(&self) -> String {
        let count = |number: usize, noun: &str| {
            format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
        };
        let sources = count(self.units.len(), "source");
        let known = match (self.units.len(), self.programs.len()) {
            (0, _) => format!("{} for every source", count(self.flags.len(), "flag")),
            (_, 0) => format!("the flags of {sources}"),
            (_, programs) => format!("the flags of {sources}, and {}", count(programs, "program")),
        };
        match &self.problem {
            Some(problem) => format!("Learnt {known}, but perhaps not all: {problem}"),
            None => format!("Learnt {known}."),
        }
    }
}
