//! Runs other programs.

use std::env;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use process_control::{ChildExt, Control};

use crate::Outcome;

/// Only ends a hang.
const PATIENCE: Duration = Duration::from_secs(600);

/// What a compiler or a generated program says when something is not installed.
const LACKING: [&str; 4] = ["CL/cl.h: No such", "cannot find -l", "libasan", "cannot execute"];

/// Runs a command to its end, whatever its exit status.
pub fn execute(command: &mut Command) -> Result<Outcome> {
    let name = command.get_program().display().to_string();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = match command.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("{name} is missing: run scripts/setup")
        }
        child => child.with_context(|| format!("cannot start {name}"))?,
    };
    let output = child.controlled_with_output().time_limit(PATIENCE).terminate_for_timeout();
    let output = output.wait()?.with_context(|| format!("{name} hangs"))?;
    Ok(Outcome {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    })
}

/// Runs a command that must exit with status 0.
pub fn succeed(command: &mut Command) -> Result<Outcome> {
    let outcome = execute(command)?;
    let status = outcome.code.map_or("a signal".to_owned(), |code| format!("status {code}"));
    let lacking = LACKING.iter().any(|sign| outcome.stderr.contains(sign));
    let hint = if lacking { "\nIf something is not installed, run scripts/setup." } else { "" };
    ensure!(outcome.code == Some(0), "{command:?} ended with {status}:\n{}{hint}", outcome.stderr);
    Ok(outcome)
}

/// What scripts/setup has installed at this path in its folder.
fn installed(path: &str) -> Option<PathBuf> {
    let home_cache = || env::home_dir().map(|home| home.join(".cache"));
    let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).or_else(home_cache)?;
    Some(cache.join("kernlift-tools").join(path)).filter(|path| path.exists())
}

/// The value of `OCL_ICD_VENDORS` that selects Intel's OpenCL runtime.
pub fn intel_vendors() -> PathBuf {
    installed("intel-opencl-rt-2026.2.0/etc/OpenCL/vendors")
        .expect("Intel's OpenCL runtime is missing: run scripts/setup")
}

/// `$NVCC`, or the one that scripts/setup installs when there is none on `PATH`.
pub fn nvcc() -> Command {
    let chosen = env::var_os("NVCC").map(PathBuf::from).or(installed("cuda/nvidia/cu13/bin/nvcc"));
    Command::new(chosen.unwrap_or_else(|| "nvcc".into()))
}
