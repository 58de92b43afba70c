//! Learns flags, sources and programs from a project's own build.
//!
//! Even `make -n` and CMake's configuration run a project's code. So [`learn`] is only for a user who has
//! asked for it, and works on a copy. All else here only reads.

mod cmake;
mod commands;
mod learnt;
mod make;
mod shell;
mod vscode;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::cc::hook::Recorded;
use crate::program::Watch;
pub use learnt::{FILE, Learnt, Program, Unit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Make,
    CMake,
    /// The settings of Microsoft's C/C++ extension.
    VsCode,
    /// The commands of a build that `accelerate` has run. No [`Origin`] is found for it.
    Watched,
}

/// Something in a project that says how it is built.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub system: System,
    pub folder: PathBuf,
    pub file: PathBuf,
}

impl Origin {
    /// Those of one folder, the likeliest first.
    pub fn all_in(folder: &Path) -> Vec<Origin> {
        let files = [
            (System::Make, make::file_in(folder)),
            (System::CMake, cmake::file_in(folder)),
            (System::VsCode, vscode::file_in(folder)),
        ];
        let origin = |(system, file): (_, Option<_>)| {
            Some(Origin { system, folder: folder.to_owned(), file: file? })
        };
        files.into_iter().filter_map(origin).collect()
    }

    /// Those of the folders from `top` down to that of `source`. A build that includes others comes before them.
    pub fn all_above(source: &Path, top: &Path) -> Vec<Origin> {
        let folders = source.ancestors().skip(1).take_while(|folder| folder.starts_with(top));
        let all = folders.collect_vec().into_iter().rev().flat_map(Origin::all_in);
        all.sorted_by_key(|origin| origin.system == System::VsCode).collect()
    }

    /// Its file, from its folder.
    pub fn name(&self) -> String {
        self.file.strip_prefix(&self.folder).unwrap_or(&self.file).display().to_string()
    }

    fn learn(&self, arguments: &[String], watch: &Watch) -> Result<Learnt> {
        let mut learnt = Learnt::new(self, arguments);
        match self.system {
            System::Make => make::learn(&mut learnt, watch)?,
            System::CMake => cmake::learn(&mut learnt, watch)?,
            System::VsCode => vscode::learn(&mut learnt)?,
            System::Watched => {}
        }
        Ok(learnt)
    }
}

/// What the first of `origins` says that compiles `source`, or any C file. `arguments` are for `make` or
/// `cmake`, or name one of VS Code's configurations.
pub fn learn(
    origins: &[Origin],
    source: Option<&Path>,
    arguments: &[String],
    watch: &Watch,
) -> Result<Learnt> {
    let mut causes = Vec::new();
    for origin in origins {
        let learnt = origin.learn(arguments, watch).and_then(|learnt| match source {
            Some(source) if !learnt.covers(source) => {
                bail!("it does not compile {}", source.display())
            }
            _ => Ok(learnt),
        });
        watch.check()?;
        match learnt {
            Ok(learnt) => return Ok(learnt),
            Err(cause) => causes.push(format!("{}: {cause:#}", origin.file.display())),
        }
    }
    Err(match causes.is_empty() {
        true => anyhow!("there is no Makefile, CMake project or .vscode/c_cpp_properties.json"),
        false => anyhow!(causes.join("; ")),
    })
}

impl Learnt {
    /// From the compilers' runs in a build that has been watched.
    pub(crate) fn of_commands(folder: &Path, recorded: &[Recorded]) -> Learnt {
        let origin = Origin { system: System::Watched, folder: folder.into(), file: folder.into() };
        let (mut learnt, mut commands) = (Learnt::new(&origin, &[]), commands::Commands::default());
        for Recorded { directory, words } in recorded {
            commands.add(words, directory, &learnt);
        }
        // It fails only for a build without C sources, and then leaves no units.
        let _ = commands.conclude(&mut learnt);
        learnt
    }

    /// Notes that the watched build was this shell command, and so is out of date once the project's build files change.
    pub(crate) fn built_by(mut self, script: &str) -> Learnt {
        let origins = Origin::all_in(&self.folder);
        origins.iter().for_each(|origin| self.rests_on(&origin.file));
        let is_plain = |letter: char| letter.is_alphanumeric() || " -_=./,+".contains(letter);
        if let ["make", arguments @ ..] = &script.split_whitespace().collect_vec()[..]
            && script.chars().all(is_plain)
            && origins.iter().any(|origin| origin.system == System::Make)
        {
            self.system = System::Make;
            self.arguments = arguments.iter().map(|&word| word.to_owned()).collect();
        }
        self
    }
}
