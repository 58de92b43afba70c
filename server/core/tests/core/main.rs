//! The core, driven on projects that exist only in memory.

mod advice;
mod directives;
mod guards;
mod names;
mod project;
mod selection;
mod undo;
