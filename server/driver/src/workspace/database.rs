//! Compiler flags from `compile_commands.json`, `kernlift-build.json` and `compile_flags.txt`.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use kernlift_core::{Compilation, is_c_source, same_bytes};
use serde::Deserialize;

use super::saved::Saved;
use super::{identity, locate};
use crate::isolate::locked;
use crate::learn::{self, Learnt, Unit};

/// What is looked for in a file's folder and in each one above it, in this order.
const PLACES: [&str; 4] =
    ["compile_commands.json", "build/compile_commands.json", learn::FILE, "compile_flags.txt"];
/// More than this many in one command means that one names itself.
const RESPONSE_FILES: usize = 256;

#[derive(Deserialize)]
pub struct Entry {
    directory: PathBuf,
    file: PathBuf,
    arguments: Option<Vec<String>>,
    command: Option<String>,
}

pub enum Database {
    /// With the position of each file's first entry, by its identity.
    Commands(Vec<Entry>, HashMap<PathBuf, usize>),
    Flags(Compilation),
}

/// A database, and the bytes that it was made from.
type Known = (Arc<[u8]>, Arc<Database>);

/// The databases that have been read, each kept until its file changes.
#[derive(Default)]
pub struct Databases(Mutex<HashMap<PathBuf, Known>>);

impl Databases {
    /// The nearest database at or above the folder of `source`.
    pub fn find(&self, source: &Path, saved: &Saved) -> Result<Option<Arc<Database>>> {
        let folders = source.ancestors().skip(1);
        let mut places = folders.flat_map(|folder| PLACES.map(|place| folder.join(place)));
        let Some(path) = places.find(|path| path.is_file()) else { return Ok(None) };
        let context = || format!("cannot read {}", path.display());
        let bytes = saved.read(&path).with_context(context)?;
        let mut known = locked(&self.0);
        let database = match known.get(&path).filter(|(old, _)| same_bytes(old, &bytes)) {
            Some((_, database)) => database.clone(),
            None => Arc::new(Database::parse(&path, &bytes).with_context(context)?),
        };
        known.insert(path, (bytes, database.clone()));
        Ok(Some(database))
    }
}

impl Database {
    fn parse(path: &Path, bytes: &[u8]) -> Result<Database> {
        let text = plain_text(bytes);
        let folder = path.parent().unwrap_or(path);
        if path.ends_with("compile_flags.txt") {
            let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
            let arguments = lines.map(str::to_owned).collect();
            return Ok(Database::Flags(Compilation { directory: folder.to_owned(), arguments }));
        }
        match path.ends_with(learn::FILE) {
            true => Ok(Database::of(&Learnt::parse(bytes, folder)?)),
            false => Ok(Database::with_entries(serde_json::from_str(&text)?, folder)),
        }
    }

    pub fn of(Learnt { folder, flags, units, .. }: &Learnt) -> Database {
        let entry = |Unit { file, flags }: &Unit| Entry {
            directory: PathBuf::new(),
            file: file.into(),
            arguments: Some(["cc".to_owned()].into_iter().chain(flags.iter().cloned()).collect()),
            command: None,
        };
        match units.is_empty() {
            true => {
                Database::Flags(Compilation { directory: folder.clone(), arguments: flags.clone() })
            }
            false => Database::with_entries(units.iter().map(entry).collect(), folder),
        }
    }

    fn with_entries(mut entries: Vec<Entry>, folder: &Path) -> Database {
        let mut positions = HashMap::new();
        for (position, entry) in entries.iter_mut().enumerate() {
            entry.directory = identity(&folder.join(&entry.directory));
            entry.file = locate(&entry.directory.join(&entry.file));
            positions.entry(identity(&entry.file)).or_insert(position);
        }
        Database::Commands(entries, positions)
    }

    pub fn lists(&self, source: &Path) -> bool {
        matches!(self, Database::Commands(_, positions) if positions.contains_key(&identity(source)))
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let Database::Commands(entries, _) = self else { return Vec::new() };
        entries.iter().map(|entry| entry.file.clone()).collect()
    }

    pub fn compilation(&self, source: &Path) -> Result<Compilation> {
        let Compilation { directory, arguments } = match self {
            Database::Flags(compilation) => compilation.clone(),
            Database::Commands(entries, positions) => {
                let listed = positions.get(&identity(source)).map(|&position| &entries[position]);
                match listed.or_else(|| nearest(entries, source)) {
                    Some(entry) => entry.compilation()?,
                    None => Compilation::default(),
                }
            }
        };
        Ok(Compilation { arguments: expand_response_files(&arguments, &directory)?, directory })
    }
}

/// The C file whose flags are likeliest to suit `source`.
fn nearest<'a>(entries: &'a [Entry], source: &Path) -> Option<&'a Entry> {
    entries.iter().filter(|entry| is_c_source(&entry.file)).min_by_key(|entry| {
        let shared = entry.file.iter().zip(source).take_while(|(a, b)| a == b).count();
        (Reverse(shared), entry.file.file_stem() != source.file_stem(), entry.file.iter().count())
    })
}

impl Entry {
    /// With the compiler's name.
    fn words(&self) -> Result<Vec<String>> {
        let entry = format!("the entry for {} in compile_commands.json", self.file.display());
        Ok(match (&self.arguments, &self.command) {
            (Some(arguments), _) => arguments.clone(),
            (None, Some(command)) => {
                shlex::split(command).with_context(|| format!("{entry} has an unclosed quote"))?
            }
            (None, None) => bail!("{entry} has neither \"arguments\" nor \"command\""),
        })
    }

    fn compilation(&self) -> Result<Compilation> {
        let words = self.words()?;
        // g++ takes a .c file for C++.
        let is_cpp = words.first().is_some_and(|compiler| {
            Path::new(compiler)
                .file_name()
                .is_some_and(|name| name.to_string_lossy().contains("++"))
        });
        let language = is_cpp.then(|| "-xc++".to_owned());
        let arguments = language.into_iter().chain(words.into_iter().skip(1)).collect();
        Ok(Compilation { directory: self.directory.clone(), arguments })
    }
}

/// The commands in the `text` of a `compile_commands.json` in `folder`, each with where it runs.
pub fn recorded_commands(text: &str, folder: &Path) -> Result<Vec<(PathBuf, Vec<String>)>> {
    let entries: Vec<Entry> = serde_json::from_str(text)?;
    entries.iter().map(|entry| Ok((folder.join(&entry.directory), entry.words()?))).collect()
}

/// The user's own database in `folder`, which comes before what has been learnt there.
pub fn overriding_database(folder: &Path) -> Option<PathBuf> {
    let before = PLACES.iter().take_while(|place| **place != learn::FILE);
    before.map(|place| folder.join(place)).find(|path| path.is_file())
}

/// Replaces each `@file` by the arguments in that file.
pub fn expand_response_files(arguments: &[String], directory: &Path) -> Result<Vec<String>> {
    let mut waiting: Vec<_> = arguments.iter().rev().cloned().collect();
    let (mut expanded, mut opened) = (Vec::new(), 0);
    while let Some(argument) = waiting.pop() {
        let Some(name) = argument.strip_prefix('@') else {
            expanded.push(argument);
            continue;
        };
        let path = directory.join(name);
        let file = format!("the response file {}", path.display());
        opened += 1;
        ensure!(opened <= RESPONSE_FILES, "{file} includes itself");
        ensure!(path.is_file(), "{file} is missing");
        let text = plain_text(&fs::read(&path).with_context(|| format!("cannot read {file}"))?);
        let words = shlex::split(&text).with_context(|| format!("{file} has an unclosed quote"))?;
        waiting.extend(words.into_iter().rev());
    }
    Ok(expanded)
}

/// Without a byte order mark, and with `\n` line ends.
pub fn plain_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n")
}
