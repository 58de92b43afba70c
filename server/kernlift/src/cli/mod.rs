//! The commands. Each parses its arguments, calls the core or the driver, and presents the result.

mod accelerate;
mod build;
mod call;
mod cc;
pub mod diff;
mod doctor;
mod extract;
mod learn;
mod profile;
mod refusal;
mod rules;
mod scan;
mod settings;
mod subject;
mod sync;
mod table;
mod translate;
mod tune;
mod undo;
mod verify;
mod watch;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use kernlift_core::Advice;
use kernlift_driver::workspace::Workspace;

pub use accelerate::Accelerate;
pub use build::{Build, HookedCompiler};
pub use call::Call;
pub use cc::Cc;
pub use doctor::Doctor;
pub use extract::Extract;
pub use learn::LearnBuild;
pub use profile::Profile;
pub use rules::BuildRules;
pub use scan::Scan;
pub use subject::command_line;
pub use sync::Sync;
pub use translate::Translate;
pub use tune::Tune;
pub use undo::Undo;
pub use verify::Verify;
pub use watch::stopped;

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

/// Adds to a JSON object how to build and run.
fn add_commands(report: &mut serde_json::Value, advice: &Advice) {
    report["build"] = advice.command.clone().into();
    report["run"] = advice.run.clone().into();
    report["folder"] = advice.folder.to_string_lossy().into();
    report["gaps"] = advice.gaps.clone().into();
}

fn refuse(reason: String) -> Result<ExitCode> {
    eprintln!("{reason}");
    Ok(ExitCode::FAILURE)
}
