//! The commands that work on source files.

mod call;
mod diff;
mod extract;
mod files;
mod refusal;
mod rules;
mod scan;
mod sync;
mod table;
mod translate;
mod undo;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::workspace::Workspace;
pub use call::Call;
pub use extract::{Extract, TargetName};
pub use files::{c_files, source_files};
pub use rules::BuildRules;
pub use scan::Scan;
pub use sync::Sync;
pub use translate::{Translate, describe, refuse_wrong};
pub use undo::Undo;

/// The exit status for bad usage, failed I/O and bugs. A refusal or a failed check gives 1.
pub const ERROR: u8 = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(clap::Args)]
struct Output {
    /// Show the change and write nothing
    #[arg(long)]
    diff: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
struct CompilerFlags {
    /// Compiler flags, added to those of compile_commands.json or compile_flags.txt
    #[arg(last = true)]
    flags: Vec<String>,
}

impl CompilerFlags {
    fn workspace(&self) -> Result<Workspace> {
        Workspace::with_flags(&self.flags)
    }
}

pub fn print_json(value: &impl serde::Serialize) -> Result<()> {
    Ok(writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?)?)
}

fn refuse(reason: String) -> Result<ExitCode> {
    eprintln!("{reason}");
    Ok(ExitCode::FAILURE)
}
