//! Writes the host wrapper for a hand-written CUDA or OpenCL kernel, without I/O.
//!
//! [`KernelFile::read`] finds the kernels. [`Kernel::plan`] runs the loop analysis over a view of
//! one as plain C, inside loops over its threads, and so learns the launch size and each array's
//! range and direction. What it cannot prove becomes a [`Question`]. [`Plan::wrapper`] prints.

mod embed;
mod file;
mod files;
mod formula;
mod grid;
mod java;
mod launch;
mod plan;
mod settings;
mod signature;
mod stamp;
mod summary;
mod tokens;
mod upgrade;
mod usage;
mod view;

pub use file::{Kernel, KernelFile, target_of};
pub use files::{Caller, Wrapper, runtime_files};
pub use java::METHOD as JAVA_METHOD;
pub use plan::{Plan, Question, Unplanned};
pub use settings::{Section, Settings, Size, Sizes};
pub use stamp::{Origin, Stamp};
pub use tokens::declares;
