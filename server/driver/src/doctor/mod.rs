//! Finds out how far a target works, by building and running a program as a user would.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use kernlift_core::{Target, runtime_files};
use serde::Serialize;

use crate::compiler::{Compiler, ask, jdk};

const OLDEST_JDK: u32 = 17;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    NoCompiler,
    CannotBuild,
    NoDevice,
    CannotRun,
    Ready,
}

/// The kind of device that a program chooses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Chosen {
    Cpu,
    Other,
}

#[derive(Serialize)]
pub struct Findings {
    pub state: State,
    /// Its command and version.
    pub compiler: Option<String>,
    pub devices: Vec<String>,
    #[serde(skip)]
    pub chosen: Option<Chosen>,
    /// In the words of whatever failed.
    pub problem: Option<String>,
}

/// What a Java program with kernels needs besides a target.
#[derive(Default, Serialize)]
pub struct Jdk {
    /// The version of `javac`.
    pub compiler: Option<String>,
    pub home: Option<PathBuf>,
    pub problem: Option<String>,
}

pub fn examine_jdk() -> Jdk {
    let (lines, problem) = ask(Command::new("javac").arg("--version"));
    let (compiler, home) = (lines.into_iter().next(), jdk().ok());
    let release =
        compiler.as_ref().and_then(|text| text.split([' ', '.', '-']).nth(1)?.parse().ok());
    let problem = problem.or_else(|| match &home {
        None => Some("cannot run java".to_owned()),
        Some(_) if release.is_some_and(|number: u32| number < OLDEST_JDK) => {
            Some(format!("it is older than JDK {OLDEST_JDK}"))
        }
        Some(home) => {
            let header = home.join("include/jni.h");
            (!header.is_file()).then(|| format!("{} is missing", header.display()))
        }
    });
    Jdk { compiler, home, problem }
}

pub fn examine(target: Target) -> Result<Findings> {
    let mut findings = probe(target)?;
    if target == Target::Cuda && findings.devices.is_empty() {
        // The driver alone knows of a GPU that the toolkit is missing for, or cannot use.
        if let (gpus, None) = ask(Command::new("nvidia-smi").arg("--list-gpus")) {
            findings.devices = gpus;
        }
    }
    Ok(findings)
}

fn probe(target: Target) -> Result<Findings> {
    let compiler = Compiler::of(target)?;
    let (lines, problem) = ask(compiler.command().arg("--version"));
    let mut findings = Findings {
        state: State::NoCompiler,
        compiler: None,
        devices: Vec::new(),
        chosen: None,
        problem,
    };
    if findings.problem.is_some() {
        return Ok(findings);
    }
    // nvcc's first line has no number.
    let version = lines.iter().find(|line| line.contains(", release ")).or(lines.first());
    findings.compiler = Some(format!("{}: {}", compiler.program, version.map_or("", |line| line)));

    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;
    let (name, libraries): (_, &[&str]) = match target {
        Target::Cuda => ("probe.cu", &[]),
        Target::OpenCl => ("probe.c", &[kernlift_core::OPENCL_LIBRARY, "-pthread"]),
    };
    let [source, program, runtime] =
        [name, "probe", "runtime"].map(|file| scratch.path().join(file));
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

    let (mut devices, problem) = ask(&mut Command::new(program));
    let chosen = devices.pop_if(|line| line.starts_with("chosen="));
    let chosen = chosen.map(|line| if line == "chosen=cpu" { Chosen::Cpu } else { Chosen::Other });
    let state = match problem {
        None => State::Ready,
        Some(_) if devices.is_empty() => State::NoDevice,
        Some(_) => State::CannotRun,
    };
    Ok(Findings { state, devices, chosen, problem, ..findings })
}
