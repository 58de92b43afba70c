//! Prints a plan as CUDA or OpenCL.
//!
//! One printer serves three dialects: CUDA C++, OpenCL C, and the plain C of the launcher.

pub mod call;
mod files;
pub mod java;
pub mod manifest;
mod names;
mod pins;
mod printer;
mod reserved;
mod stamp;
mod text;
mod upgrade;

use kernlift_ir::Footprint;
use kernlift_plan::{Offload, Plan};

pub use files::generate;
pub use kernlift_runtime::{File, Target, fingerprint};
pub use stamp::{FORMAT, Stamp, with_replaced};
pub use text::literal;
pub use upgrade::{Upgraded, upgrade, upgrade_java};

/// What the user may choose about a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Threads in a block or work group: a power of two, from 8 to 1024.
    pub block_size: Option<u32>,
    /// For CUDA, this and `fast_math` take effect through the flags that nvcc is given.
    pub fused_multiply_add: bool,
    pub fast_math: bool,
}

pub struct Request<'a> {
    pub plan: &'a Offload<'a>,
    pub footprint: &'a Footprint,
    pub target: Target,
    pub options: Options,
    /// An identifier. `saxpy` gives `saxpy_on_device`, `saxpy_kernel.h` and `saxpy_kernel.c`.
    pub name: &'a str,
    /// The folder, beside the generated files, that holds the runtime.
    pub runtime_folder: &'a str,
    /// Whether the header has a place for a [`manifest::Manifest`], which its guard hands to the runtime.
    pub has_manifest: bool,
}

pub struct Generated {
    /// The call for the guard: `saxpy_on_device(n, a, x, y)`.
    pub call: String,
    /// For Java, the statements of the guard's `else`, which take the results.
    pub stores: Vec<String>,
    /// For Java, what a hand-edited kernel of format 1 needs at its end to serve this class.
    pub appendix: String,
    /// For Java, the class.
    pub header: File,
    pub kernel: File,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ArrayUse {
    pub name: String,
    /// In elements, both ends included: "0 to n - 1".
    pub range: String,
    pub direction: String,
}

/// What a plan does, as plain text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    pub threads: Vec<String>,
    pub arrays: Vec<ArrayUse>,
    pub reductions: Vec<String>,
    pub checks: Vec<String>,
}

pub fn describe(plan: &Plan) -> Description {
    printer::Printer::new(plan, Target::OpenCl, "", Options::default()).describe()
}
