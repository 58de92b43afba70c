//! The program that `verify` or `tune` runs: the user's own, or one built from their sources.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches, Parser};
use kernlift_core::{Flag, Project, Recipe, Target, is_c_source};
use tempfile::TempDir;

use crate::compiler::Compiler;
use crate::workspace::{Workspace, locate};

/// What may follow a command when it begins with a source, but for `--args`.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct SourceForm<Options: clap::Args> {
    #[command(flatten)]
    options: Options,
    sources: Vec<PathBuf>,
    #[arg(last = true)]
    flags: Vec<String>,
}

pub struct Subject {
    scratch: TempDir,
    program: OsString,
    arguments: Vec<OsString>,
    pub is_built_here: bool,
}

impl Subject {
    /// Also gives the options that stand among the sources, if `words` begin with one.
    pub fn new<Options: clap::Args>(
        mut words: Vec<OsString>,
        usage: &'static str,
    ) -> Result<(Subject, Option<Options>)> {
        let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
        if !is_c_source(Path::new(&words[0])) {
            let program = words.remove(0);
            return Ok((
                Subject { scratch, program, arguments: words, is_built_here: false },
                None,
            ));
        }
        let arguments = take_program_arguments(&mut words);
        let matches =
            SourceForm::<Options>::command().override_usage(usage).get_matches_from(words);
        let form = SourceForm::<Options>::from_arg_matches(&matches)?;
        let program = scratch.path().join("program").with_extension(env::consts::EXE_EXTENSION);
        form.build(&program)?;
        Ok((
            Subject { scratch, program: program.into(), arguments, is_built_here: true },
            Some(form.options),
        ))
    }

    /// The command for one run on the device, and the empty file that it gets as `variable`.
    pub fn reporting(&self, variable: &str) -> Result<(Command, PathBuf)> {
        let report = self.scratch.path().join("report");
        fs::write(&report, "").with_context(|| format!("cannot create {}", report.display()))?;
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env("KERNLIFT_MODE", "device").env(variable, &report);
        Ok((command, report))
    }
}

/// Removes `--args` and what follows it: up to the `--` of the compiler flags, if that comes later.
fn take_program_arguments(words: &mut Vec<OsString>) -> Vec<OsString> {
    let position = |wanted: &str| words.iter().position(|word| word == wanted);
    let Some(start) = position("--args") else { return Vec::new() };
    let end = position("--").filter(|&end| end > start).unwrap_or(words.len());
    words.drain(start..end).skip(1).collect()
}

impl<Options: clap::Args> SourceForm<Options> {
    fn build(&self, program: &Path) -> Result<()> {
        let workspace = Workspace::with_flags(&self.flags)?;
        let sources: Vec<_> = self.sources.iter().map(|source| locate(source)).collect();
        for (given, source) in self.sources.iter().zip(&sources) {
            fs::File::open(source).with_context(|| {
                format!("cannot read {} (a program's arguments follow --args)", given.display())
            })?;
            workspace.compilation(source).map_err(anyhow::Error::msg)?;
        }
        let mut recipe = Recipe::new(&sources, &workspace);
        recipe.flags.push(Flag::Macro("-DKERNLIFT_VERIFY".to_owned()));
        let others = workspace.flags.iter().filter(|flag| matches!(flag, Flag::Other(_)));

        let own = Compiler::of(if recipe.needs_nvcc() { Target::Cuda } else { Target::OpenCl })?;
        let status = (own.command())
            .args(recipe.arguments(&env::current_dir()?, program))
            .args(others.flat_map(|flag| flag.arguments(None)))
            .stdout(io::stderr())
            .status()
            .with_context(|| own.absence())?;
        ensure!(status.success(), "{} could not build the program", own.program);
        Ok(())
    }
}
