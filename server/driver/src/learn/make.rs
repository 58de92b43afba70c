//! Learns from what `make -n` prints.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use path_clean::PathClean;

use super::commands::{Commands, bare, is_of_interest};
use super::{Learnt, shell};
use crate::program::{Unbuilt, Watch};

/// Marks the commands that Make runs itself. It only prints one that spells `make` out.
const FOLLOWED: &str = "--print-directory";
/// A Makefile may call itself.
const MOST_RUNS: usize = 200;

pub fn file_in(folder: &Path) -> Option<PathBuf> {
    let paths = ["GNUmakefile", "makefile", "Makefile"].map(|name| folder.join(name));
    let is_cmakes = folder.join("CMakeCache.txt").exists();
    paths.into_iter().find(|path| path.is_file() && !is_cmakes)
}

struct DryRun<'l> {
    learnt: &'l mut Learnt,
    copy: Unbuilt<'l>,
    commands: Commands,
    runs: usize,
    /// The first that Make has reported.
    problem: Option<String>,
}

pub fn learn(learnt: &mut Learnt, watch: &Watch) -> Result<()> {
    // A library's rule may be taken only if it is missing, but one that is prebuilt has none.
    let mut dry = DryRun::of(learnt, false, watch)?;
    if dry.problem.is_some() {
        dry = DryRun::of(learnt, true, watch)?;
    }
    match (dry.commands.conclude(dry.learnt), dry.problem) {
        (Err(_), Some(problem)) => bail!(problem),
        (outcome, problem) => outcome.map(|()| dry.learnt.problem = problem),
    }
}

/// The folder of a line such as `make[1]: Entering directory '/a'`.
fn announced<'l>(line: &'l str, verb: &str) -> Option<&'l str> {
    let (name, rest) = line.split_once(": ")?;
    let quoted = rest.strip_prefix(verb)?.strip_prefix(" directory ")?;
    quoted.strip_prefix(['\'', '`'])?.strip_suffix('\'').filter(|_| name.contains("make"))
}

impl<'l> DryRun<'l> {
    fn of(learnt: &'l mut Learnt, has_objects: bool, watch: &Watch<'l>) -> Result<DryRun<'l>> {
        let (folder, arguments) = (learnt.folder.clone(), learnt.arguments.clone());
        let (copy, commands) = (Unbuilt::new(&folder, has_objects, watch)?, Commands::default());
        let mut dry = DryRun { learnt, copy, commands, runs: 0, problem: None };
        dry.make(&folder, &arguments)?;
        Ok(dry)
    }

    fn make(&mut self, folder: &Path, arguments: &[String]) -> Result<()> {
        self.runs += 1;
        let mut make = Command::new("make");
        make.args(["--dry-run", "--keep-going", FOLLOWED, &format!("MAKE=make {FOLLOWED}")]);
        make.args(arguments).env("LC_ALL", "C").env_remove("MAKEFLAGS").env_remove("MAKELEVEL");
        let (lines, problem) = self.copy.ask(&mut make, folder, None)?;
        self.problem = self.problem.take().or(problem);

        let mut folders = vec![folder.to_owned()];
        for line in lines.join("\n").replace("\\\n", "").lines() {
            if let Some(entered) = announced(line, "Entering").map(PathBuf::from) {
                file_in(&entered).inspect(|file| self.learnt.rests_on(file));
                folders.push(entered);
            } else if announced(line, "Leaving").is_some() {
                folders.pop();
            } else {
                self.follow(line, folders.last().map_or(folder, |last| last))?;
            }
        }
        Ok(())
    }

    /// Each line has a shell of its own, which begins in `folder`.
    fn follow(&mut self, line: &str, folder: &Path) -> Result<()> {
        let (mut here, mut outside) = (folder.to_owned(), Vec::new());
        for command in shell::commands(line) {
            let written = shlex::split(&command).unwrap_or_default();
            let words = || shell::words(&command, &here, &self.copy);
            match bare(&written).first().map_or("", String::as_str) {
                "(" => outside.push(here.clone()),
                ")" => here = outside.pop().unwrap_or(here),
                "cd" => here = here.join(words()?.last().map_or("", String::as_str)).clean(),
                "make" if self.runs < MOST_RUNS && !command.contains(FOLLOWED) => {
                    let words = words()?;
                    self.make(&here, bare(&words).get(1..).unwrap_or_default())?;
                }
                name if is_of_interest(name) => self.commands.add(&words()?, &here, self.learnt),
                _ => {}
            }
        }
        Ok(())
    }
}
