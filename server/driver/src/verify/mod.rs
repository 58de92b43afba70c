//! Runs the user's program with each kernel checked against its loop.

mod report;

use std::process::Stdio;
use std::{fs, io};

use anyhow::Result;

use crate::Subject;
use crate::program::{Watch, process};
pub(crate) use report::sum_up;
pub use report::{Comparison, Difference, Kernel, NAN_MISMATCH, Report};

/// The errors to allow, in place of the runtime's own limits.
#[derive(Clone, Copy, Default)]
pub struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

impl Tolerance {
    const VARIABLES: [&str; 2] = ["KERNLIFT_VERIFY_RELATIVE", "KERNLIFT_VERIFY_ABSOLUTE"];

    /// What tells the runtime of those that are given.
    pub(crate) fn variables(self) -> Vec<(&'static str, String)> {
        let both = Tolerance::VARIABLES.into_iter().zip([self.relative, self.absolute]);
        both.filter_map(|(name, value)| Some((name, format!("{:e}", value?)))).collect()
    }
}

/// What the program prints goes to `output`.
pub fn verify(
    subject: &Subject,
    tolerance: Tolerance,
    output: Stdio,
    watch: &Watch,
) -> Result<Report> {
    let (mut program, records) = subject.reporting("KERNLIFT_VERIFY_REPORT")?;
    for name in Tolerance::VARIABLES {
        program.env_remove(name);
    }
    watch.begin("Checking each kernel against its loop")?;
    let status = process::status(program.envs(tolerance.variables()).stdout(output), watch)?;
    Report::new(io::BufReader::new(fs::File::open(records)?), status, subject.is_built_here)
}
