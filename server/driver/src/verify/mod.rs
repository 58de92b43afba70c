//! Runs the user's program with each kernel checked against its loop.

mod report;

use std::process::Stdio;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::Subject;
pub use report::{Comparison, Difference, Kernel, NAN_MISMATCH, Report};

/// The errors to allow, in place of the runtime's own limits.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

/// What the program prints goes to `output`.
pub fn verify(subject: &Subject, tolerance: Tolerance, output: Stdio) -> Result<Report> {
    let (mut program, records) = subject.reporting("KERNLIFT_VERIFY_REPORT")?;
    for (variable, value) in [
        ("KERNLIFT_VERIFY_RELATIVE", tolerance.relative),
        ("KERNLIFT_VERIFY_ABSOLUTE", tolerance.absolute),
    ] {
        match value {
            Some(value) => program.env(variable, format!("{value:e}")),
            None => program.env_remove(variable),
        };
    }
    let name = program.get_program().display().to_string();
    let status = program.stdout(output).status().with_context(|| format!("cannot run {name}"))?;
    Report::new(io::BufReader::new(fs::File::open(records)?), status, subject.is_built_here)
}
