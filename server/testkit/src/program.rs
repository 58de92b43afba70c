//! Runs a built program, and judges what it printed.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{execute, intel_vendors, native, succeed};

/// Drivers and test programs do not free everything, and oclgrind loads before the sanitizer. Removing
/// the signal stack of a cancelled thread trips over its own marks.
const ASAN_OPTIONS: &str = "detect_leaks=0:malloc_context_size=0:quarantine_size_mb=8:\
                            allocator_may_return_null=1:verify_asan_link_order=0:\
                            detect_stack_use_after_return=0:alloc_dealloc_mismatch=0:\
                            use_sigaltstack=0";

/// An executable in a temporary folder of its own.
pub struct Program {
    folder: TempDir,
}

impl Program {
    pub(crate) fn new() -> Result<Program> {
        Ok(Program { folder: tempfile::tempdir()? })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("program")
    }

    /// Prepares a run with `KERNLIFT_MODE=device` and tracing.
    pub fn run(&self) -> Run<'_> {
        Run { program: self, arguments: Vec::new(), variables: Vec::new(), oclgrind: false }
            .env("ASAN_OPTIONS", ASAN_OPTIONS)
            .env("KERNLIFT_MODE", "device")
            .env("KERNLIFT_CHOICES", "off")
            .env("KERNLIFT_DEVICE", "")
            .env("KERNLIFT_TRACE", "1")
            .env("KERNLIFT_SHAPES", self.folder.path().join("shapes"))
    }
}

#[derive(Clone)]
pub struct Run<'a> {
    program: &'a Program,
    arguments: Vec<OsString>,
    variables: Vec<(&'a str, OsString)>,
    oclgrind: bool,
}

impl<'a> Run<'a> {
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.arguments.push(argument.as_ref().to_owned());
        self
    }

    pub fn env(mut self, name: &'a str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name, value.as_ref().to_owned()));
        self
    }

    /// The stand-in CUDA device runs blocks and threads last to first.
    pub fn reversed(self) -> Self {
        self.env("TESTKIT_REVERSE", "1")
    }

    /// PoCL claims to be a GPU, so that kernels take the shape that they have on one.
    pub fn as_gpu(self) -> Self {
        self.env("TESTKIT_DEVICE_TYPE", "4")
    }

    /// oclgrind claims to be a CPU, so that kernels take the shape that they have on one.
    pub fn as_cpu(self) -> Self {
        self.env("TESTKIT_DEVICE_TYPE", "2")
    }

    /// Intel's runtime for CPUs takes PoCL's place.
    pub fn on_intel(self) -> Self {
        self.env("OCL_ICD_VENDORS", intel_vendors())
    }

    /// There are this many devices: of PoCL, or of the stand-in for CUDA.
    pub fn on_devices(self, count: usize) -> Self {
        self.env("POCL_DEVICES", vec!["pthread"; count].join(" "))
            .env("TESTKIT_DEVICES", count.to_string())
    }

    /// Neither back end finds a device.
    pub fn without_device(self) -> Self {
        let no_vendors = self.program.folder.path();
        self.env("OCL_ICD_VENDORS", no_vendors).env("TESTKIT_NO_DEVICE", "1")
    }

    /// The device call of this number, counted from 1, fails. See [`Outcome::failed_call`].
    pub fn failing_call(self, number: usize) -> Self {
        self.env("TESTKIT_FAIL_CALL", number.to_string())
    }

    /// Runs OpenCL kernels in oclgrind. A race or an invalid access fails the run.
    pub fn under_oclgrind(mut self) -> Self {
        self.oclgrind = true;
        // It computes with the host's floats, but does not claim their every CL_FP_* feature.
        self.env("TESTKIT_FLOAT_CONFIG", "191")
    }

    /// Runs the program, which must succeed.
    pub fn output(&self) -> Result<Outcome> {
        let log = tempfile::NamedTempFile::new()?;
        let outcome = succeed(self.command()?.env("OCLGRIND_LOG", log.path()))?;
        let findings = fs::read_to_string(log.path())?;
        let findings: Vec<_> = findings.trim().lines().take(30).collect();
        ensure!(findings.is_empty(), "oclgrind found:\n{}", findings.join("\n"));
        let hidden = self.variables.iter().any(|(name, _)| name.starts_with("TESTKIT_"));
        let lacking = !hidden && outcome.stderr.contains("there is no OpenCL device");
        ensure!(!lacking, "there is no OpenCL device: run scripts/setup");
        Ok(outcome)
    }

    /// Runs the program, which may fail.
    pub fn outcome(&self) -> Result<Outcome> {
        execute(&mut self.command()?)
    }

    fn command(&self) -> Result<Command> {
        let path = self.program.path();
        let mut command = Command::new(if self.oclgrind { "oclgrind".as_ref() } else { &*path });
        if self.oclgrind {
            // It takes a true lane for 255 where its optimiser has turned a vector's test into a number.
            let is_cpu = self.variables.iter().any(|(name, _)| *name == "TESTKIT_DEVICE_TYPE");
            command.args(is_cpu.then_some(["--build-options", "-cl-opt-disable"]).iter().flatten());
            command.args(["--data-races", "--max-errors", "3"]).arg(&path);
        }
        command.current_dir(self.program.folder.path()).args(&self.arguments);
        command.env("POCL_CACHE_DIR", native::cache()?.join("pocl"));
        command.envs(self.variables.iter().cloned());
        Ok(command)
    }
}

#[derive(Clone, Debug)]
pub struct Outcome {
    /// `None` if a signal ended the program.
    pub code: Option<i64>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// What follows the word `event` in each trace line that has it: `launch`, `copy`, `build`,
    /// `widen`, `split`, `share`, `recall`, `device`, `fallback`, or `done` for a call whose results were kept.
    pub fn traced<'a>(&'a self, event: &'a str) -> impl Iterator<Item = &'a str> {
        self.stderr.lines().filter_map(move |line| {
            let (_kernel, message) = line.strip_prefix("kernlift: ")?.split_once(": ")?;
            Some(message.strip_prefix(event)?.trim_start_matches([':', ' ']))
        })
    }

    fn copies(&self) -> impl Iterator<Item = u64> {
        self.traced("copy").filter_map(|copy| copy.rsplit(' ').nth(1)?.parse().ok())
    }

    /// The bytes copied between host and device, by the trace.
    pub fn bytes_moved(&self) -> u64 {
        self.copies().sum()
    }

    pub fn largest_copy(&self) -> u64 {
        self.copies().max().unwrap_or(0)
    }

    /// The device call that [`Run::failing_call`] made fail, if the program got that far.
    pub fn failed_call(&self) -> Option<&str> {
        self.stderr.lines().find_map(|line| line.strip_prefix("testkit: failing "))
    }

    /// Whether two runs printed the same words. Numbers may differ by a relative `tolerance`.
    pub fn matches(&self, expected: &Outcome, tolerance: f64) -> Result<()> {
        let close = |a: &str, b: &str| match (a.parse::<f64>(), b.parse::<f64>()) {
            (Ok(a), Ok(b)) if tolerance > 0.0 && a.is_finite() && b.is_finite() => {
                (a - b).abs() <= tolerance * a.abs().max(b.abs())
            }
            _ => a == b,
        };
        let (mut actual, mut wanted) = (self.stdout.lines(), expected.stdout.lines());
        for number in 1.. {
            let (actual, wanted) = match (actual.next(), wanted.next()) {
                (None, None) => break,
                (a, b) => (a.unwrap_or("nothing"), b.unwrap_or("nothing")),
            };
            let (a, b) = (actual.split(' '), wanted.split(' '));
            ensure!(
                a.clone().count() == b.clone().count() && a.zip(b).all(|(a, b)| close(a, b)),
                "wrong result in line {number} of the output\n  expected: {wanted}\n    actual: \
                 {actual}\n{}",
                self.stderr
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::Outcome;

    fn printing(stdout: &str, stderr: &str) -> Outcome {
        Outcome { code: Some(0), stdout: stdout.to_owned(), stderr: stderr.to_owned() }
    }

    #[test]
    fn only_numbers_within_the_tolerance_may_differ() {
        let same = |a, b, tolerance| printing(a, "").matches(&printing(b, ""), tolerance).is_ok();
        assert!(same("sum 1.0001 nan\n", "sum 1.0002 nan\n", 1e-3));
        assert!(!same("1.0001", "1.0002", 1e-5));
        assert!(!same("0", "-0", 0.0));
        assert!(!same("inf", "1", 1e-3));
        assert!(!same("1\n2\n", "1\n", 1e-3));
        assert!(!same("1 2", "1", 1e-3));
    }

    #[test]
    fn the_trace_is_read_by_event() {
        let outcome = printing(
            "",
            "kernlift: f: copy x to the device: 40 bytes\nkernlift: f: copy y to the host: 2 bytes\n\
             kernlift: f: fallback: x and y overlap\n",
        );
        assert_eq!(outcome.bytes_moved(), 42);
        assert_eq!(outcome.traced("fallback").collect::<Vec<_>>(), ["x and y overlap"]);
    }
}
