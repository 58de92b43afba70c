//! Sums up the records that the runtime writes, one for each call of a launcher.

use std::collections::BTreeMap;
use std::io::BufRead;
use std::process::ExitStatus;

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The runtime's relative error for a NaN on one side only.
pub const NAN_MISMATCH: f64 = 1e308;

#[derive(Deserialize)]
struct Record {
    kernel: String,
    declined: Option<String>,
    #[serde(flatten)]
    comparison: Option<Comparison>,
}

#[derive(Default, Deserialize, Serialize)]
pub struct Comparison {
    pub exact: bool,
    pub device_seconds: f64,
    pub loop_seconds: f64,
    pub compared: u64,
    pub differing: u64,
    pub largest_error: f64,
    pub largest_at: Option<String>,
    pub first: Option<Difference>,
}

#[derive(Deserialize, Serialize)]
pub struct Difference {
    pub element: String,
    pub device: String,
    pub r#loop: String,
    /// Which call of the launcher, counted from 1.
    #[serde(skip_deserializing)]
    pub call: u64,
}

#[derive(Default, Serialize)]
pub struct Kernel {
    pub kernel: String,
    pub calls: u64,
    pub device_calls: u64,
    /// How often each reason kept the loop on the CPU.
    pub declined: BTreeMap<String, u64>,
    #[serde(flatten)]
    pub total: Comparison,
}

#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub failures: Vec<String>,
    /// In the order of their first calls.
    pub kernels: Vec<Kernel>,
}

impl Kernel {
    fn add(&mut self, call: Comparison) {
        let total = &mut self.total;
        self.device_calls += 1;
        total.exact = call.exact;
        total.device_seconds += call.device_seconds;
        total.loop_seconds += call.loop_seconds;
        total.compared += call.compared;
        total.differing += call.differing;
        if call.largest_error > total.largest_error {
            (total.largest_error, total.largest_at) = (call.largest_error, call.largest_at);
        }
        if total.first.is_none() {
            total.first = call.first.map(|first| Difference { call: self.calls, ..first });
        }
    }
}

/// The kernels in the order of their first calls, and how many records could not be read.
pub(crate) fn sum_up(records: impl BufRead) -> Result<(Vec<Kernel>, usize)> {
    let mut kernels: Vec<Kernel> = Vec::new();
    let mut unreadable = 0;
    for line in records.split(b'\n') {
        let Ok(record) = serde_json::from_str::<Record>(&String::from_utf8_lossy(&line?)) else {
            unreadable += 1;
            continue;
        };
        let known = kernels.iter().position(|kernel| kernel.kernel == record.kernel);
        let position = known.unwrap_or_else(|| {
            kernels.push(Kernel { kernel: record.kernel, ..Kernel::default() });
            kernels.len() - 1
        });
        let kernel = &mut kernels[position];
        kernel.calls += 1;
        match (record.declined, record.comparison) {
            (Some(reason), _) => *kernel.declined.entry(reason).or_default() += 1,
            (None, Some(comparison)) => kernel.add(comparison),
            (None, None) => unreadable += 1,
        }
    }
    Ok((kernels, unreadable))
}

impl Report {
    /// `built_here` says that the program is known to have been built for verification.
    pub(super) fn new(
        records: impl BufRead,
        status: ExitStatus,
        built_here: bool,
    ) -> Result<Report> {
        let (kernels, unreadable) = sum_up(records)?;
        let differing = kernels.iter().filter(|kernel| kernel.total.differing > 0);
        let mut failures: Vec<_> =
            differing.map(|kernel| format!("{} differs from its loop", kernel.kernel)).collect();
        if !status.success() {
            failures.push(format!("the program failed ({status})"));
        }
        if unreadable > 0 {
            failures.push(format!("{unreadable} of the program's records could not be read"));
        } else if kernels.is_empty() && built_here {
            failures.push("the program reached no extracted loop".to_owned());
        } else if kernels.is_empty() {
            let advice = "it must be built with -DKERNLIFT_VERIFY and reach an extracted loop";
            failures.push(format!("no record came from the program: {advice}"));
        } else if kernels.iter().all(|kernel| kernel.device_calls == 0) {
            failures.push("no kernel ran on a device, so nothing was checked".to_owned());
        }
        Ok(Report { passed: failures.is_empty(), failures, kernels })
    }
}
