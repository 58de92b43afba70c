//! Where in a document the user is looking. No editor says so, but an edit shows it, and so does a
//! lens that the editor wants resolved.

use std::sync::Mutex;

use kernlift_driver::isolate::locked;
use tower_lsp_server::ls_types::Range;

/// How many lines on either side of a place count as being in view, or about to come into it.
const REACH: u32 = 300;

/// Lines, the latest last. Those of one version only grow, so that its lenses settle however many
/// windows show it.
pub struct Attention(Mutex<Vec<u32>>);

impl Attention {
    pub fn at_top() -> Attention {
        Attention(Mutex::new(vec![0]))
    }

    /// For the next version: the place of the edit, and the latest other one, which a second window may show.
    pub fn after_edit(&self, edited: Option<Range>) -> Attention {
        let lines = locked(&self.0);
        let here = edited.map(|range| range.start.line).or(lines.last().copied()).unwrap_or(0);
        let other = lines.iter().copied().rfind(|line| line.abs_diff(here) > REACH);
        Attention(Mutex::new(other.into_iter().chain([here]).collect()))
    }

    pub fn covers(&self, range: Range) -> bool {
        let near = range.start.line.saturating_sub(REACH)..=range.end.line.saturating_add(REACH);
        locked(&self.0).iter().any(|line| near.contains(line))
    }

    /// Says whether the place is a new one.
    pub fn note(&self, range: Range) -> bool {
        let is_new = !self.covers(range);
        locked(&self.0).extend(is_new.then_some(range.start.line));
        is_new
    }
}
