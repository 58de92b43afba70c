//! How to build a program together with its kernels.

mod advice;
mod flag;
mod java;
mod library;
mod program;
mod recipe;
mod rules;

pub use advice::Advice;
pub(crate) use advice::{Upcoming, shell_command};
pub(crate) use flag::operand;
pub use flag::{Flag, for_preprocessor, quoted, relative};
pub use library::Library;
pub use program::{has_main, missing_includes};
pub use recipe::included_files;
pub(crate) use recipe::is_cuda;
pub use recipe::{EVERY_GPU, OPENCL_LIBRARY, Recipe};
pub use rules::Rules;
