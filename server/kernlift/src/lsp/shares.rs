//! Each loop's share of the time in its program's latest profile. A loop keeps it while lines move.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use itertools::Itertools;
use kernlift_driver::isolate::locked;
use kernlift_driver::profile::Profile;
use serde::Serialize;
use similar::{Algorithm, DiffOp, capture_diff_slices};

use super::state::Server;

/// A loop with less than this share is not worth a look.
pub const NOTABLE: f64 = 0.01;

#[derive(Clone, Copy, Serialize)]
pub struct Share {
    /// Counted from 1.
    pub line: usize,
    pub share: f64,
    pub seconds: f64,
}

/// A file's text when it was profiled, and its loops.
type Measured = (Vec<u8>, Vec<Share>);

/// By the folder that has been profiled, and then by file.
#[derive(Default)]
pub struct Shares(Mutex<BTreeMap<PathBuf, BTreeMap<PathBuf, Measured>>>);

pub fn percent(share: f64) -> String {
    if share < 0.005 { "<1%".to_owned() } else { format!("{:.0}%", 100.0 * share) }
}

/// Without their indentation, which a guard changes.
fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).collect()
}

impl Shares {
    /// Whether a program has been profiled in a folder that has this file.
    pub fn covers(&self, path: &Path) -> bool {
        locked(&self.0).keys().any(|top| path.starts_with(top))
    }

    /// Those of the loops whose first line is still in the file's `text`.
    pub fn of(&self, path: &Path, text: &[u8]) -> Vec<Share> {
        let all = locked(&self.0);
        let Some((old, shares)) = all.values().find_map(|files| files.get(path)) else {
            return Vec::new();
        };
        let changes = capture_diff_slices(Algorithm::Patience, &lines(old), &lines(text));
        let moved = |share: &Share| {
            changes.iter().find_map(|change| match *change {
                DiffOp::Equal { old_index, new_index, len } => {
                    let within = share.line.checked_sub(old_index + 1).filter(|at| *at < len)?;
                    Some(Share { line: new_index + within + 1, ..*share })
                }
                _ => None,
            })
        };
        shares.iter().filter_map(moved).collect()
    }
}

impl Server {
    pub(super) fn take_shares(&self, top: &Path, profile: &Profile) {
        let entries = profile.loops.iter().filter(|entry| entry.share > 0.0);
        let by_file = entries
            .unique_by(|entry| (&entry.file, entry.line))
            .into_group_map_by(|entry| entry.file.clone());
        let files = by_file.into_iter().map(|(file, entries)| {
            let shares = entries.iter().map(|it| Share {
                line: it.line,
                share: it.share,
                seconds: it.seconds,
            });
            let text = fs::read(&file).unwrap_or_default();
            (file, (text, shares.collect()))
        });
        locked(&self.session.shares.0).insert(top.to_owned(), files.collect());
        self.refresh_lenses();
    }
}
