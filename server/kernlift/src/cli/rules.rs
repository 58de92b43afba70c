//! `kernlift build-rules`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Error, Result};
use itertools::Itertools;
use kernlift_core::{Project, Rules};
use kernlift_driver::files::c_files;
use kernlift_driver::workspace::locate;

use super::{CompilerFlags, refuse};

#[derive(clap::Args)]
pub struct BuildRules {
    /// The build system. The rules are for a file in the current folder
    #[arg(long = "for", value_name = "SYSTEM")]
    system: System,
    /// The sources that call kernels, or folders to search for them
    #[arg(default_value = ".")]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    flags: CompilerFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum System {
    Make,
    Cmake,
}

impl BuildRules {
    pub fn run(&self) -> Result<ExitCode> {
        let mut workspace = self.flags.workspace()?;
        let mut sources = Vec::new();
        for file in self.paths.iter().flat_map(|path| c_files(path)) {
            let file = file?;
            workspace.hold(&file)?;
            workspace.compilation(&locate(&file)).map_err(Error::msg)?;
            sources.push(locate(&file));
        }
        let Some(rules) = Rules::new(&sources, &workspace) else {
            let paths = self.paths.iter().map(|path| path.display()).join(", ");
            return refuse(format!(
                "{paths}: no source calls a kernel; run `kernlift extract` or `kernlift call` first"
            ));
        };
        let here = dunce::canonicalize(".")?;
        let text = match self.system {
            System::Make => rules.for_make(&here),
            System::Cmake => rules.for_cmake(&here),
        };
        text.map_or_else(refuse, |text| {
            write!(std::io::stdout(), "{text}")?;
            Ok(ExitCode::SUCCESS)
        })
    }
}
