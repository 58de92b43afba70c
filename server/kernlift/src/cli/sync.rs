//! `kernlift sync`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use kernlift_core::Target;
use kernlift_driver::sync::{self, Event, Totals};

use super::extract::TargetName;
use super::{CompilerFlags, ERROR, refusal};

#[derive(clap::Args)]
pub struct Sync {
    /// C or Java files, or folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Only report stale kernels, and write nothing
    #[arg(long, conflicts_with_all = ["force", "target"])]
    check: bool,
    /// Overwrite or remove generated files even if they were edited by hand
    #[arg(long)]
    force: bool,
    /// Switch the kernels to this target
    #[arg(long)]
    target: Option<TargetName>,
    #[command(flatten)]
    flags: CompilerFlags,
}

fn show(event: Event) {
    match event {
        // The summary reports a closed output.
        Event::Done(line) => drop(writeln!(std::io::stdout(), "{line}")),
        Event::Problem(line) => eprintln!("{line}"),
        Event::Refused(file, refused) => anstream::eprintln!("{}", refusal::render(refused, file)),
        Event::Failed(error) => eprintln!("kernlift: {error:#}"),
    }
}

impl Sync {
    pub fn run(&self) -> Result<ExitCode> {
        let job = sync::Job {
            paths: &self.paths,
            check: self.check,
            force: self.force,
            target: self.target.map(Target::from),
            flags: &self.flags.flags,
            report: &show,
        };
        let Totals { current, regenerated, stale, has_failed, .. } = job.run()?;
        let summary = format!("{current} up to date, {regenerated} regenerated, {stale} stale");
        writeln!(std::io::stdout(), "kernels: {summary}")?;
        Ok(if has_failed { ERROR.into() } else { u8::from(stale > 0).into() })
    }
}
