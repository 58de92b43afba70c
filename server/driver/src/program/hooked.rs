//! Runs a project's own build, with kernlift between it and its compilers.

use std::env;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result};
use kernlift_core::{Target, is_generated};

use super::probes::{Probe, Scratch};
use super::{Watch, process};
use crate::cc::hook::{self, Hook};
use crate::files::files_below;
use crate::workspace::project_top;

pub fn shell(script: &str, folder: &Path) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(folder).env("PWD", folder);
    command
}

/// Runs a shell script that gets no input. All that it prints goes to `output`.
pub fn run_script(script: &str, folder: &Path, output: File, watch: &Watch) -> Result<ExitStatus> {
    let mut command = shell(script, folder);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    watch.begin("Running")?;
    process::status(process::set_apart(&mut command), watch)
}

/// Has the compilers that `command` starts obey `hook`. The probes in `also` are loaded too.
pub fn install(
    hook: &Hook,
    command: &mut Command,
    scratch: &Scratch,
    also: &[Probe],
) -> Result<()> {
    let kernlift = env::current_exe().context("cannot find kernlift's own file")?;
    command.env(hook::PROGRAM, kernlift).env(hook::SETTINGS, serde_json::to_string(hook)?);
    scratch.preload(command, &[&[Probe::Compilers], also].concat())
}

/// Runs a shell command that builds the project in `folder`, and adds the kernels that its sources call.
pub fn build_with_kernels(script: &str, folder: &Path, watch: &Watch) -> Result<ExitStatus> {
    let inside = folder.join("*");
    let top = project_top(&inside).unwrap_or(folder);
    let has_kernels = |target: Target| {
        let files =
            files_below(top, |path| path.extension().is_some_and(|it| it == target.extension()));
        files
            .into_iter()
            .flatten()
            .any(|path| fs::read(path).is_ok_and(|bytes| is_generated(&bytes)))
    };
    let hook = Hook {
        links_opencl: has_kernels(Target::OpenCl),
        links_cuda: has_kernels(Target::Cuda),
        ..Hook::default()
    };
    let (scratch, mut command) = (Scratch::new()?, shell(script, folder));
    install(&hook, &mut command, &scratch, &[])?;
    process::status(&mut command, watch)
}
