//! The words that name the program which `verify` or `tune` runs.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use kernlift_core::is_source;
use kernlift_driver::Subject;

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

/// Removes `--args` and what follows it: up to the `--` of the compiler flags, if that comes later.
fn take_program_arguments(words: &mut Vec<OsString>) -> Vec<OsString> {
    let position = |wanted: &str| words.iter().position(|word| word == wanted);
    let Some(start) = position("--args") else { return Vec::new() };
    let end = position("--").filter(|&end| end > start).unwrap_or(words.len());
    words.drain(start..end).skip(1).collect()
}

/// Builds the program if `words` begin with a source, and then gives the options among them too.
pub fn subject<Options: clap::Args>(
    mut words: Vec<OsString>,
    usage: &'static str,
) -> Result<(Subject, Option<Options>)> {
    if !is_source(Path::new(&words[0])) {
        return Ok((Subject::existing(words.remove(0), words)?, None));
    }
    let arguments = take_program_arguments(&mut words);
    let matches = SourceForm::<Options>::command().override_usage(usage).get_matches_from(words);
    let form = SourceForm::<Options>::from_arg_matches(&matches)?;
    Ok((Subject::build(&form.sources, &form.flags, arguments)?, Some(form.options)))
}
