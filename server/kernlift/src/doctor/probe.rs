//! Finds out how far a target works, by building and running a program as a user would.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use kernlift_core::{Target, runtime_files};
use process_control::{ChildExt, Control};
use serde::Serialize;

use crate::compiler::Compiler;

/// A broken driver may never answer.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    NoCompiler,
    CannotBuild,
    NoDevice,
    CannotRun,
    Ready,
}

#[derive(Serialize)]
pub struct Findings {
    pub state: State,
    /// Its command and version.
    pub compiler: Option<String>,
    pub devices: Vec<String>,
    /// In the words of whatever failed.
    pub problem: Option<String>,
}

/// The lines that a command printed, and why it failed if it did.
pub fn ask(command: &mut Command) -> (Vec<String>, Option<String>) {
    let name = command.get_program().display().to_string();
    let child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let output = child.and_then(|child| {
        child.controlled_with_output().time_limit(PATIENCE).terminate_for_timeout().wait()
    });
    let output = match output {
        Ok(Some(output)) => output,
        Ok(None) => return (Vec::new(), Some(format!("no answer in {PATIENCE:?} from {name}"))),
        Err(error) => return (Vec::new(), Some(format!("cannot run {name}: {error}"))),
    };
    let problem = (!output.status.success()).then(|| {
        let said = String::from_utf8_lossy(&output.stderr);
        let line = said.lines().find(|line| line.contains("error")).or(said.lines().next());
        line.map_or(format!("{name} ended with {}", output.status), |line| {
            line.trim_start_matches("error: ").to_owned()
        })
    });
    (String::from_utf8_lossy(&output.stdout).lines().map(str::to_owned).collect(), problem)
}

pub fn examine(target: Target) -> Result<Findings> {
    let compiler = Compiler::of(target)?;
    let (lines, problem) = ask(compiler.command().arg("--version"));
    let mut findings =
        Findings { state: State::NoCompiler, compiler: None, devices: Vec::new(), problem };
    if findings.problem.is_some() {
        return Ok(findings);
    }
    // nvcc's first line has no number.
    let version = lines.iter().find(|line| line.contains(", release ")).or(lines.first());
    findings.compiler = Some(format!("{}: {}", compiler.program, version.map_or("", |own| own)));

    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let (name, libraries): (_, &[&str]) = match target {
        Target::Cuda => ("probe.cu", &[]),
        Target::OpenCl => ("probe.c", &[kernlift_core::OPENCL_LIBRARY, "-pthread"]),
    };
    let [source, program, runtime] = [name, "probe", "runtime"].map(|own| scratch.path().join(own));
    fs::write(&source, include_str!("probe.c"))?;
    fs::create_dir(&runtime)?;
    for file in runtime_files(target) {
        fs::write(runtime.join(file.name), file.text)?;
    }
    let gpus = (target == Target::Cuda).then(|| kernlift_core::EVERY_GPU.to_owned());
    let (_, problem) =
        ask(compiler.building(gpus).arg(source).args(libraries).arg("-o").arg(&program));
    if let Some(problem) = problem {
        let problem = problem.replace(&format!("{}/", scratch.path().display()), "");
        return Ok(Findings { state: State::CannotBuild, problem: Some(problem), ..findings });
    }

    let (devices, problem) = ask(&mut Command::new(program));
    let state = match problem {
        None => State::Ready,
        Some(_) if devices.is_empty() => State::NoDevice,
        Some(_) => State::CannotRun,
    };
    Ok(Findings { state, devices, problem, ..findings })
}
