//! `kernlift doctor`: what this machine can build and run, and what it lacks.

use std::fmt;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use kernlift_core::Target;
use kernlift_driver::doctor::{Chosen, Findings, Jdk, State, examine, examine_jdk};
use serde::Serialize;

use super::{Format, print_json};

#[derive(clap::Args)]
pub struct Doctor {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    findings: Findings,
    advice: Option<&'static str>,
}

#[derive(Serialize)]
struct JavaReport {
    #[serde(flatten)]
    jdk: Jdk,
    advice: Option<&'static str>,
}

const INSTALL_JDK: &str = "Only Java programs need this. Install a JDK, 17 or later (on Debian or \
    Ubuntu: apt-get install default-jdk-headless), and put its bin folder on PATH.";

impl Doctor {
    pub fn run(&self) -> Result<ExitCode> {
        let (opencl, cuda) = (Report::of(Target::OpenCl)?, Report::of(Target::Cuda)?);
        let jdk = examine_jdk();
        let java = JavaReport { advice: jdk.problem.as_ref().map(|_| INSTALL_JDK), jdk };
        let verdict = match [&opencl, &cuda].map(|report| report.findings.state == State::Ready) {
            [true, true] => Some("Kernels run here with --target opencl and with --target cuda."),
            [true, false] => Some("Kernels run here with --target opencl."),
            [false, true] => Some("Kernels run here with --target cuda."),
            [false, false] => None,
        };
        let last = verdict.unwrap_or(
            "No kernel runs here yet. A program built with -DKERNLIFT_CPU_ONLY needs only a C \
             compiler, and runs its loops on the CPU.",
        );
        match self.format {
            Format::Json => {
                print_json(&serde_json::json!({ "opencl": opencl, "cuda": cuda, "java": java }))?
            }
            Format::Text => {
                writeln!(std::io::stdout(), "OpenCL: {opencl}\nCUDA: {cuda}\nJava: {java}\n{last}")?
            }
        }
        Ok(if verdict.is_some() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

impl Report {
    fn of(target: Target) -> Result<Report> {
        let findings = examine(target)?;
        Ok(Report { advice: advice(target, &findings), findings })
    }
}

fn advice(
    target: Target,
    Findings { state, devices, chosen, .. }: &Findings,
) -> Option<&'static str> {
    let is_misnamed = std::env::var_os("KERNLIFT_DEVICE").is_some_and(|name| !name.is_empty());
    Some(match (target, state) {
        (_, State::Ready) if *chosen == Some(Chosen::Cpu) => {
            "This device is the CPU, which is good for trying kernels. To use a GPU, install its \
             maker's OpenCL driver."
        }
        (_, State::Ready) => return None,
        (_, State::CannotRun) if is_misnamed && chosen.is_none() => {
            "Set KERNLIFT_DEVICE to the number of a device above or to part of its name, or unset it."
        }
        (Target::OpenCl, State::NoCompiler) => {
            "Install a C compiler (on Debian or Ubuntu: apt-get install gcc libc6-dev), or set CC to \
             yours."
        }
        (Target::OpenCl, State::CannotBuild) => {
            "Install OpenCL's headers and loader (on Debian or Ubuntu: apt-get install \
             ocl-icd-opencl-dev), or set CPATH and LIBRARY_PATH to where they are."
        }
        (Target::OpenCl, State::NoDevice) => {
            "Install the OpenCL driver of your GPU's maker. To try kernels on the CPU, install PoCL \
             (on Debian or Ubuntu: apt-get install pocl-opencl-icd)."
        }
        (Target::OpenCl, State::CannotRun) => {
            "Update this device's driver, or choose another device with KERNLIFT_DEVICE."
        }
        (Target::Cuda, State::NoCompiler) if devices.is_empty() => {
            "CUDA needs an NVIDIA GPU, its driver and the CUDA Toolkit. If the toolkit is installed, \
             put its bin folder on PATH or set NVCC."
        }
        (Target::Cuda, State::NoCompiler) => {
            "Install NVIDIA's CUDA Toolkit, and put its bin folder on PATH or set NVCC."
        }
        (Target::Cuda, State::CannotBuild) => {
            "Install a C++ compiler that this CUDA Toolkit supports (on Debian or Ubuntu: apt-get \
             install g++). NVCC='nvcc -ccbin g++-12' chooses one of several."
        }
        (Target::Cuda, State::NoDevice) if devices.is_empty() => {
            "Kernels build here. To run them, install NVIDIA's driver on a machine with an NVIDIA GPU."
        }
        (Target::Cuda, State::NoDevice | State::CannotRun) => {
            "Update NVIDIA's driver, or install a CUDA Toolkit that supports both this GPU and its \
             driver."
        }
    })
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Findings { state, compiler, devices, problem, .. } = &self.findings;
        let state = match state {
            State::NoCompiler => "no compiler",
            State::CannotBuild => "a test kernel does not build",
            State::NoDevice => "a test kernel builds, but no device can be used",
            State::CannotRun => "a test kernel builds, but does not run",
            State::Ready => "ready; a test kernel ran",
        };
        writeln!(out, "{state}")?;
        let rows = (compiler.iter().map(|words| ("compiler", words.as_str())))
            .chain(devices.iter().map(|words| ("device", words.as_str())))
            .chain(problem.iter().map(|words| ("problem", words.as_str())))
            .chain(self.advice.map(|words| ("advice", words)));
        write_rows(out, rows)
    }
}

impl fmt::Display for JavaReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Jdk { compiler, home, problem } = &self.jdk;
        writeln!(out, "{}", if problem.is_some() { "no JDK that can be used" } else { "ready" })?;
        let home = home.as_ref().map(|path| path.display().to_string());
        let rows = [
            ("compiler", compiler.as_deref()),
            ("JDK", home.as_deref()),
            ("problem", problem.as_deref()),
            ("advice", self.advice),
        ];
        write_rows(out, rows.into_iter().filter_map(|(label, text)| Some((label, text?))))
    }
}

fn write_rows<'a>(
    out: &mut fmt::Formatter,
    mut rows: impl Iterator<Item = (&'a str, &'a str)>,
) -> fmt::Result {
    rows.try_for_each(|(label, text)| {
        writeln!(out, "  {label:10}{}", textwrap::wrap(text, 88).join("\n            "))
    })
}
