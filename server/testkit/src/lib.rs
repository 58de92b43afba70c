//! Builds and runs C and Java programs, with and without generated kernels, for the tests.
//!
//! OpenCL kernels run on PoCL or under oclgrind. CUDA kernels are compiled by nvcc, and run on the
//! host through the stand-in header in `native/`.
//!
//! ```no_run
//! # use std::path::Path;
//! # use kernlift_testkit::{Build, Fixture, Target};
//! # fn test(kernlift: &Path, folder: &Path, text: &str) -> anyhow::Result<()> {
//! let fixture = Fixture::parse(text)?;
//! fixture.write(folder)?;
//! let build = Build::new(folder).flags(fixture.words("flags"));
//! let expected = build.on_cpu()?.run().output()?;
//! assert_eq!(fixture.extract(kernlift, folder, Target::Cuda)?, None);
//! let actual = build.on_device(Target::Cuda)?.run().reversed().output()?;
//! actual.matches(&expected, 0.0)?;
//! assert!(actual.traced("done").count() > 0);
//! # Ok(())
//! # }
//! ```

mod build;
mod fixture;
mod java;
mod library;
mod native;
mod passed;
mod program;
mod tool;

pub use build::Build;
pub use fixture::Fixture;
pub use java::{build_java, jni_flags, joined_cuda};
pub use passed::Inputs;
pub use program::{Outcome, Program, Run};
pub use tool::{execute, intel_vendors, nvcc, succeed};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    OpenCl,
    Cuda,
}

impl Target {
    pub const ALL: [Target; 2] = [Target::OpenCl, Target::Cuda];

    /// As `--target` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Target::OpenCl => "opencl",
            Target::Cuda => "cuda",
        }
    }
}
