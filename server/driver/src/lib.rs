//! Files, compilers and running programs, for the command line and the language server alike.
//!
//! It parses no arguments and prints nothing itself. The programs that it runs may.

pub mod accelerate;
pub mod cc;
mod compiler;
pub mod doctor;
pub mod files;
pub mod isolate;
pub mod learn;
pub mod profile;
pub mod program;
pub mod settings;
mod subject;
pub mod sync;
pub mod tune;
pub mod verify;
pub mod workspace;

pub use subject::Subject;
