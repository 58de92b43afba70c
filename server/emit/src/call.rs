//! What the wrappers of hand-written kernels share with generated launchers.

use itertools::Itertools;

pub use crate::text::{Lines, block, guarded, indented, literal, paragraphs, wrapped};

/// The same for texts that differ only in their layout.
pub fn fingerprint(text: &str) -> String {
    crate::stamp::fingerprint(text.split_whitespace().join(""))
}
