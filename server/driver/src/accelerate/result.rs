//! What an acceleration has found, and the edits that it proposes.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use crate::profile::Profile;
use crate::workspace::{self, Step};

#[derive(Clone, Default, Serialize)]
pub struct Acceleration {
    pub kept: Vec<Kept>,
    pub left: Vec<Left>,
    /// Of the whole program.
    pub seconds_before: f64,
    pub seconds_after: f64,
    /// Shell commands for the program's folder, if anything is kept.
    pub build: Option<String>,
    pub run: Option<String>,
    /// Whether the times afterwards are the cost model's.
    pub estimated: bool,
    /// Sentences on what has been measured, compared and set aside.
    pub notes: Vec<String>,
    /// The new files come first.
    #[serde(skip)]
    pub edits: Vec<Edit>,
    /// Its loops have no calls, and only those that have been looked at are in it.
    #[serde(skip)]
    pub profile: Profile,
}

/// A block or a loop that moves. Its lines are those before the edits.
#[derive(Clone, Serialize)]
pub struct Kept {
    pub file: PathBuf,
    pub line: usize,
    pub last_line: usize,
    pub function: String,
    pub kernel: String,
    pub summary: String,
    pub share: f64,
    pub seconds_before: f64,
    pub seconds_after: f64,
    pub after: Split,
    /// Whether its kernels have run, and agreed with their loops.
    pub verified: bool,
}

/// In seconds. The host's include the start of the driver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Split {
    pub kernels: f64,
    pub copies: f64,
    pub host: f64,
}

#[derive(Clone, Serialize)]
pub struct Left {
    pub file: PathBuf,
    pub line: usize,
    pub last_line: usize,
    pub function: String,
    pub share: f64,
    pub seconds: f64,
    pub reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<String>,
}

#[derive(Clone)]
pub struct Edit {
    pub path: PathBuf,
    /// `None` for a new file.
    pub before: Option<Arc<[u8]>>,
    pub after: Arc<[u8]>,
}

impl Split {
    /// Of a block that is `left` with so many seconds, in a program that takes `most`. The first comes from
    /// other runs than the parts, so they have to be made to fit.
    pub(super) fn fitted(kernels: f64, copies: f64, left: f64, most: f64) -> Split {
        let whole = left.max(kernels + copies).min(most);
        let scale = if kernels + copies > whole { whole / (kernels + copies) } else { 1.0 };
        Split {
            kernels: kernels * scale,
            copies: copies * scale,
            host: (whole - (kernels + copies) * scale).max(0.0),
        }
    }

    pub(super) fn total(self) -> f64 {
        self.kernels + self.copies + self.host
    }
}

impl Acceleration {
    /// Makes the edits, completely or not at all. It fails if one of their files has changed meanwhile.
    pub fn apply(&self) -> Result<()> {
        let Some(first) = self.kept.first() else { return Ok(()) };
        let _turn = workspace::take_turn(&first.file)?;
        let steps = self.edits.iter().map(|Edit { path, before, after }| Step {
            path: path.clone(),
            before: before.as_deref(),
            after: Some(after),
        });
        workspace::write(&first.file, &steps.collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_parts_of_a_block_add_up_and_fit_in_the_program() {
        let parts = |left, most| {
            let Split { kernels, copies, host } = Split::fitted(3.0, 1.0, left, most);
            [kernels, copies, host]
        };
        assert_eq!(
            [parts(6.0, 9.0), parts(-1.0, 9.0), parts(1.0, 2.0)],
            [[3.0, 1.0, 2.0], [3.0, 1.0, 0.0], [1.5, 0.5, 0.0]]
        );
    }
}
