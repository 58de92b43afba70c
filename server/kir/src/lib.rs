//! The kernel IR: kernels, the host code that launches them, and the files that hold both.
//!
//! It is a C-like tree in which all that differs between CUDA, OpenCL and plain C is a node of its
//! own: address spaces, thread indices, barriers, atomics, parallel loops and launches. Names are
//! final. [`expr!`], [`stmts!`] and [`items!`] build trees from its text form, and [`verify`] checks them.

mod capture;
mod expr;
mod item;
pub mod java;
mod parse;
mod stmt;
mod types;
mod verify;

pub use capture::capturing_macros;
pub use expr::{Expr, Intrinsic, Prefix};
pub use item::{Branch, Device, Function, Item, Macro, Role, Struct, paragraphs};
pub use kernlift_ir::{BinaryOp, FloatType, IntType, Rank};
pub use parse::{Fragment, Template, ToFragment};
pub use stmt::{Case, Comment, For, Mapping, Parallel, Shape, Stmt, Storage, Variable};
pub use types::{AddressSpace, Type, TypeKind};
pub use verify::{Fault, verify};

/// The letters of the axes along which threads are numbered.
pub const AXES: [&str; 3] = ["x", "y", "z"];
