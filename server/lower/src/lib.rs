//! Turns a plan into kernel IR. This is the last stage that asks the analysis anything.
//!
//! | module | lowers |
//! | --- | --- |
//! | `code` | the user's expressions, statements, types and helpers, for either side |
//! | `kernel` | a kernel: its parameters, its threads and its schedule |
//! | `launcher` | the host's checks, ranges, inspection, launch and results |
//! | `block` | the host's copy of a block, around its steps |
//! | `passes` | kernel IR to kernel IR |
//! | `files` | the header, the kernel's file and Java's class |

mod block;
mod code;
mod description;
mod files;
mod kernel;
mod launcher;
mod lowerer;
mod names;
mod passes;
mod reserved;
mod unit;

use std::collections::BTreeSet;

use kernlift_ir::{Footprint, Program};
use kernlift_kir::capturing_macros;
use kernlift_plan::Offload;
use kernlift_runtime::{Target, is_in_a_macro};

pub use description::{ArrayUse, Description, describe};
pub use files::java;
pub use files::{Lowered, Pin, is_defined, manifest_macro, unless_cpu_only};

/// What the user may choose about a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Threads in a block or work group: a power of two, from 8 to 1024.
    pub block_size: Option<u32>,
    /// For CUDA, this and `fast_math` take effect through the flags that nvcc is given.
    pub fused_multiply_add: bool,
    pub fast_math: bool,
}

impl Options {
    fn is_exact(self) -> bool {
        !(self.fused_multiply_add || self.fast_math)
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub plan: &'a Offload<'a>,
    pub footprint: &'a Footprint,
    pub target: Target,
    pub options: Options,
    /// An identifier. `saxpy` gives `saxpy_on_device`, `saxpy_kernel.h` and `saxpy_kernel.c`.
    pub name: &'a str,
    /// The folder, beside the generated files, that holds the runtime.
    pub runtime_folder: &'a str,
    /// Whether the header has a place for a manifest, which its guard hands to the runtime.
    pub has_manifest: bool,
}

impl<'a> Request<'a> {
    fn program(&self) -> &'a Program {
        match self.plan {
            Offload::Loop(plan) => plan.trace.program,
            Offload::Block(block) => block.program,
        }
    }

    /// OpenCL can only be told for a whole program to round each operation as it is written.
    fn effective_options(&self) -> Options {
        match self.target == Target::OpenCl && self.plan.is_steered_by_floats() {
            true => Options { fused_multiply_add: false, fast_math: false, ..self.options },
            false => self.options,
        }
    }
}

/// The user's macros keep their names, unless the generated code turns out to need one for something else.
pub fn lower<'a>(request: &Request<'a>) -> Lowered<'a> {
    let mut avoided = BTreeSet::new();
    loop {
        let (lowered, known) = (lower_avoiding(request, &avoided), avoided.len());
        avoided.extend(capturing_macros(&lowered.kernel_file("launcher"), is_in_a_macro));
        if avoided.len() == known {
            return lowered;
        }
    }
}

fn lower_avoiding<'a>(request: &Request<'a>, avoided: &BTreeSet<String>) -> Lowered<'a> {
    let Request { plan, target, name, footprint, .. } = *request;
    let options = request.effective_options();
    let mut extraction = match plan {
        Offload::Loop(plan) => {
            lowerer::Lowerer::new(plan, target, name, options, avoided).single_loop(footprint)
        }
        Offload::Block(block) => block::lower(block, target, name, options, footprint, avoided),
    };
    passes::run(&mut extraction.device, target);
    Lowered::new(*request, extraction)
}
