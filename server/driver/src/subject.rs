//! The program that `verify` or `tune` runs: the user's own, or one that is built for it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use kernlift_core::{Flag, is_java_source};
use tempfile::TempDir;

use crate::compiler;
use crate::program::java::{self, Layout};
use crate::program::{Build, Form, Program, Purpose, Sandbox, Watch, Way, c, located, process};
use crate::workspace::Workspace;

enum Place {
    /// A command, and the folder to run it in.
    Folder(Command, Option<PathBuf>),
    /// A project's own build would overwrite the user's program.
    Copy(Box<Sandbox>, Build),
}

pub struct Subject {
    scratch: TempDir,
    place: Place,
    gets_stdin: bool,
    pub(crate) is_built_here: bool,
}

fn scratch() -> Result<TempDir> {
    tempfile::tempdir().context("cannot create a temporary folder")
}

impl Subject {
    /// A program that has been built for verification.
    pub fn existing(program: OsString, arguments: Vec<OsString>) -> Result<Subject> {
        let mut command = Command::new(program);
        command.args(arguments);
        let place = Place::Folder(command, None);
        Ok(Subject { scratch: scratch()?, place, gets_stdin: true, is_built_here: false })
    }

    /// Builds a program for verification.
    pub fn of(program: &Program, watch: &Watch) -> Result<Subject> {
        let scratch = scratch()?;
        let place = match &program.form {
            Form::Commands { .. } => {
                let program = Program { gets_stdin: false, ..program.clone() };
                let (sandbox, build) = Sandbox::open(&program, Purpose::Verifying, watch)?;
                Place::Copy(Box::new(sandbox), build)
            }
            Form::Sources { sources, arguments } => {
                watch.begin("Building the program")?;
                let sources = located(sources, &program.folder)?;
                let build = if sources.iter().any(|path| is_java_source(path)) {
                    build_java
                } else {
                    build_c
                };
                let mut command = build(program, &sources, scratch.path(), watch)?;
                command.args(arguments);
                Place::Folder(command, Some(program.folder.clone()))
            }
        };
        Ok(Subject { scratch, place, gets_stdin: program.gets_stdin, is_built_here: true })
    }

    /// The command for one run on the device, and the empty file that it gets as `variable`.
    pub(crate) fn reporting(&self, variable: &str) -> Result<(Command, PathBuf)> {
        let (mut command, report) = match &self.place {
            Place::Copy(sandbox, build) => {
                (sandbox.command(build, Way::Plain)?, sandbox.record("report"))
            }
            Place::Folder(pattern, folder) => {
                let mut command = Command::new(pattern.get_program());
                command.args(pattern.get_args());
                if let Some(folder) = folder {
                    command.current_dir(folder);
                }
                (command, self.scratch.path().join("report"))
            }
        };
        fs::write(&report, "").with_context(|| format!("cannot create {}", report.display()))?;
        command.env("KERNLIFT_MODE", "device").env(variable, &report);
        if !self.gets_stdin {
            command.stdin(Stdio::null());
        }
        Ok((command, report))
    }
}

fn verifying() -> Flag {
    Flag::Macro("-DKERNLIFT_VERIFY".to_owned())
}

/// Builds the classes and their libraries in `scratch`.
fn build_java(
    program: &Program,
    sources: &[PathBuf],
    scratch: &Path,
    watch: &Watch,
) -> Result<Command> {
    let workspace = Workspace::default();
    let layout = Layout::of(sources, &workspace)?;
    let mut javac = layout.javac(scratch, &program.flags)?;
    for (number, path) in sources.iter().enumerate() {
        let copy = scratch.join(number.to_string()).join(path.file_name().unwrap_or_default());
        fs::create_dir(scratch.join(number.to_string()))?;
        fs::write(&copy, java::open(path, &workspace)?.for_verifying())?;
        javac.arg(copy);
    }
    let status =
        finish(javac.current_dir(&program.folder), watch).map_err(compiler::explain_javac)?;
    ensure!(status, "javac could not build the program");
    for mut library in java::libraries(sources, &workspace)? {
        library.recipe.flags.push(verifying());
        compile(java::library_steps(library, &program.folder, scratch)?, watch)?;
    }
    layout.java(scratch, &[scratch.to_owned()])
}

fn build_c(
    program: &Program,
    sources: &[PathBuf],
    scratch: &Path,
    watch: &Watch,
) -> Result<Command> {
    let workspace = Workspace::with_flags_in(&program.folder, &program.flags)?;
    let mut recipe = c::recipe(sources, &workspace)?;
    recipe.flags.push(verifying());
    let output = scratch.join("program").with_extension(env::consts::EXE_EXTENSION);
    compile(
        c::steps(&recipe, &program.folder, &output, &c::other_flags(&workspace), |_| {})?,
        watch,
    )?;
    Ok(Command::new(output))
}

/// Whether a compiler has succeeded.
fn finish(command: &mut Command, watch: &Watch) -> Result<bool> {
    Ok(process::status(command.stdin(Stdio::null()).stdout(io::stderr()), watch)?.success())
}

fn compile(steps: Vec<c::Step>, watch: &Watch) -> Result<()> {
    for (compiler, mut command) in steps {
        let is_built = finish(&mut command, watch).map_err(|error| compiler.explain(error))?;
        ensure!(is_built, "{} could not build the program", compiler.program);
    }
    Ok(())
}
