//! What the wrappers of hand-written kernels share with generated launchers.

pub use crate::stamp::{is_as_made, text_fingerprint as fingerprint};
pub use crate::text::{Lines, block, guarded, indented, literal, paragraphs, wrapped};
