//! The core, driven on projects that exist only in memory.

mod advice;
mod directives;
mod guards;
mod names;
mod refusals;
mod selection;
mod undo;
