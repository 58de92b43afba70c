//! The words that name the program which a command runs.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser};
use kernlift_core::is_source;
use kernlift_driver::Subject;
use kernlift_driver::program::{Form, Program, Watch};

#[derive(clap::Args)]
#[group(skip)]
pub struct Commands {
    /// The shell command that builds the project, in place of sources
    #[arg(long, value_name = "COMMAND", requires = "run")]
    build: Option<String>,
    /// The shell command that then runs its program
    #[arg(long, value_name = "COMMAND", requires = "build")]
    run: Option<String>,
}

/// The program of `profile` or `accelerate`.
#[derive(clap::Args)]
pub struct Measured {
    /// All of the program's C sources, or the Java source with main
    #[arg(value_name = "SOURCE", required_unless_present = "build", conflicts_with = "build")]
    sources: Vec<PathBuf>,
    #[command(flatten)]
    commands: Commands,
    /// Give up after this long, and change nothing
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub time_limit: Option<Duration>,
    /// The program's arguments: all that follows, up to a `--`
    #[arg(long, value_name = "ARG", conflicts_with = "build")]
    args: Vec<OsString>,
    /// Compiler flags, added to those of compile_commands.json or compile_flags.txt
    #[arg(last = true, conflicts_with = "build")]
    flags: Vec<String>,
}

/// What may follow `verify` or `tune` when it begins with a source, but for `--args`.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct SourceForm<Options: clap::Args> {
    #[command(flatten)]
    options: Options,
    sources: Vec<PathBuf>,
    #[arg(last = true)]
    flags: Vec<String>,
}

fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds, such as 300")
}

/// Removes `--args` and what follows it: up to the `--` of the compiler flags, if that comes later.
fn take_program_arguments(words: &mut Vec<OsString>) -> Vec<OsString> {
    let position = |wanted: &str| words.iter().position(|word| word == wanted);
    let Some(start) = position("--args") else { return Vec::new() };
    let end = position("--").filter(|&end| end > start).unwrap_or(words.len());
    words.drain(start..end).skip(1).collect()
}

/// This process's arguments, in which those of a [`Measured`] program cannot be taken for options.
pub fn command_line() -> Vec<OsString> {
    let mut words = Vec::from_iter(std::env::args_os());
    if words.get(1).is_some_and(|command| command == "profile" || command == "accelerate") {
        let arguments = take_program_arguments(&mut words);
        let joined =
            arguments.iter().map(|word| OsString::from_iter(["--args=".as_ref(), &**word]));
        words.splice(2..2, joined);
    }
    words
}

fn program(form: Form, flags: Vec<String>, gets_stdin: bool) -> Result<Program> {
    let folder = dunce::canonicalize(".").context("cannot find the current folder")?;
    Ok(Program { folder, form, flags, gets_stdin })
}

impl Commands {
    fn form(self) -> Option<Form> {
        Some(Form::Commands { build: self.build?, run: self.run? })
    }
}

impl Measured {
    /// Nobody could type the same for each of its runs, so it reads no terminal.
    pub fn program(self) -> Result<Program> {
        let form = self
            .commands
            .form()
            .unwrap_or(Form::Sources { sources: self.sources, arguments: self.args });
        program(form, self.flags, !std::io::stdin().is_terminal())
    }
}

/// Builds the program unless `words` name one that is built. Gives the options among sources too.
pub fn subject<Options: clap::Args>(
    commands: Commands,
    mut words: Vec<OsString>,
    usage: &'static str,
    watch: &Watch,
) -> Result<(Subject, Option<Options>)> {
    if let Some(form) = commands.form() {
        return Ok((Subject::of(&program(form, Vec::new(), true)?, watch)?, None));
    }
    if !is_source(Path::new(&words[0])) {
        return Ok((Subject::existing(words.remove(0), words)?, None));
    }
    let arguments = take_program_arguments(&mut words);
    let matches = SourceForm::<Options>::command().override_usage(usage).get_matches_from(words);
    let SourceForm { options, sources, flags } = SourceForm::<Options>::from_arg_matches(&matches)?;
    Ok((
        Subject::of(&program(Form::Sources { sources, arguments }, flags, true)?, watch)?,
        Some(options),
    ))
}
