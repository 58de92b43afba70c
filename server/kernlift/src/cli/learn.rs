//! `kernlift learn-build`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use kernlift_driver::learn::{Origin, System, learn};
use kernlift_driver::program::Stopped;
use kernlift_driver::workspace::{overriding_database, project_top};

use super::watch::Interruption;
use super::{Format, print_json, refuse};

#[derive(clap::Args)]
pub struct LearnBuild {
    /// The folder that has the Makefile or CMakeLists.txt, or a source below it
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Where to learn from, if not from the first of these that compiles C
    #[arg(long, value_name = "SYSTEM")]
    from: Option<SystemName>,
    /// Write no file
    #[arg(long)]
    dry_run: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Targets and variables for make, options for cmake, or the name of a configuration of VS Code
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum SystemName {
    Make,
    Cmake,
    Vscode,
}

impl From<SystemName> for System {
    fn from(name: SystemName) -> System {
        match name {
            SystemName::Make => System::Make,
            SystemName::Cmake => System::CMake,
            SystemName::Vscode => System::VsCode,
        }
    }
}

impl LearnBuild {
    pub fn run(&self) -> Result<ExitCode> {
        let (name, here) = (self.path.display(), dunce::canonicalize(".")?);
        let path =
            dunce::canonicalize(&self.path).with_context(|| format!("cannot read {name}"))?;
        let source = path.is_file().then_some(&*path);
        let mut origins = match source {
            None => Origin::all_in(&path),
            // A Makefile above both the project and the user may be anyone's.
            Some(source) => {
                let top = project_top(source).or(source.starts_with(&here).then_some(&here));
                Origin::all_above(source, top.or(source.parent()).unwrap_or(source))
            }
        };
        origins.retain(|origin| self.from.is_none_or(|name| origin.system == name.into()));
        let interruption = Interruption::new()?;
        let learnt = match learn(&origins, source, &self.arguments, &interruption.silently()) {
            Ok(learnt) => learnt,
            Err(cause) if cause.is::<Stopped>() => return Err(cause),
            Err(cause) => return refuse(format!("cannot learn the build of {name}: {cause}")),
        };
        let file = (!self.dry_run).then(|| learnt.save()).transpose()?;
        if self.format == Format::Json {
            return print_json(&learnt).map(|()| ExitCode::SUCCESS);
        }
        let mut out = std::io::stdout();
        writeln!(out, "{}", learnt.summary())?;
        for program in &learnt.programs {
            let words = program.sources.iter().chain(&program.link).map(String::as_str);
            writeln!(out, "  {}: {}", program.file, words.collect::<Vec<_>>().join(" "))?;
            program.gaps.iter().try_for_each(|gap| writeln!(out, "    {gap}"))?;
        }
        let shown = |path: &PathBuf| kernlift_core::relative(path, &here);
        file.iter().try_for_each(|file| writeln!(out, "Wrote {}.", shown(file)))?;
        if let Some(database) = overriding_database(&learnt.folder) {
            writeln!(out, "Flags still come from {}.", shown(&database))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
