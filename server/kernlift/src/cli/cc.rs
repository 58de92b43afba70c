//! `kernlift cc`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use kernlift_core::{Fate, Refused, Report, Translation};
use kernlift_driver::cc::{self, Listener};

use super::extract::TargetName;
use super::settings::SettingOptions;
use super::translate::{describe, describe_block, place_of, refuse_wrong};

#[derive(clap::Args)]
pub struct Cc {
    #[arg(long)]
    target: TargetName,
    /// Report every directive, and not only those that are left on the CPU
    #[arg(long)]
    verbose: bool,
    /// Report only directives that are wrong
    #[arg(long, conflicts_with = "verbose")]
    quiet: bool,
    /// Leave a source with a wrong directive on the CPU, instead of failing
    #[arg(long)]
    keep_going: bool,
    #[command(flatten)]
    settings: SettingOptions,
    /// The C compiler, gcc or clang, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMPILER")]
    command: Vec<String>,
}

impl Cc {
    pub fn run(&self) -> Result<ExitCode> {
        let cc = cc::Cc {
            target: self.target.into(),
            keep_going: self.keep_going,
            settings: self.settings.given(),
            command: self.command.clone(),
        };
        Ok(cc.run(self)?.into())
    }
}

impl Listener for Cc {
    fn unread(&self, source: &Path, cause: &anyhow::Error) {
        eprintln!("{}: its directives are left on the CPU: {cause:#}", source.display());
    }

    fn translated(&self, source: &Path, Translation { reports, blocks, .. }: &Translation) {
        if refuse_wrong(reports, source) {
            return;
        }
        for report in reports {
            if let Some(why) = report.warning.as_ref().map(Refused::explanation) {
                eprintln!(
                    "{}: warning: {why} (the loop gets its serial meaning)",
                    place_of(report, source)
                );
            }
        }
        let are_all_off = reports.iter().all(|report| report.is_switched_off);
        let is_news = |report: &&Report| {
            let is_left =
                matches!(report.fate, Fate::Left) && (are_all_off || !report.is_switched_off);
            self.verbose || (is_left && !self.quiet)
        };
        reports.iter().filter(is_news).for_each(|report| eprintln!("{}", describe(report, source)));
        for block in blocks.iter().filter(|block| self.verbose || !(self.quiet || block.is_whole()))
        {
            eprintln!("{}", describe_block(block, source, self.verbose));
        }
    }
}
