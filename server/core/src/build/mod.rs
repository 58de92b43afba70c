//! How to build a program together with its kernels.

mod advice;
mod flag;
mod library;
mod recipe;
mod rules;

pub use advice::Advice;
pub(crate) use advice::{command_with, shell_command};
pub(crate) use flag::operand;
pub use flag::{Flag, for_preprocessor};
pub use library::Library;
pub use recipe::included_files;
pub(crate) use recipe::is_cuda;
pub use recipe::{EVERY_GPU, OPENCL_LIBRARY, Recipe};
pub use rules::Rules;
