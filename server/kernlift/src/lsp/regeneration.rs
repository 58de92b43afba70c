//! Regenerates those of a source's stale kernels that nobody has to be asked about.
//!
//! It goes by the disk alone and writes to the disk, as that is what the next build reads.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use kernlift_core::{Change, FileChange, Guarded, Source, Status, may_have_guards};
use kernlift_driver::workspace;

use super::state::Server;

/// What became of one source's kernels.
#[derive(Default)]
pub struct Report {
    pub regenerated: Vec<String>,
    pub written: Vec<FileChange>,
    /// The source before and after, if a guard had to change.
    pub texts: Option<(Arc<[u8]>, Vec<u8>)>,
    pub is_left_stale: bool,
    /// Why, unless it is only that something has yet to be saved.
    pub obstacles: Vec<String>,
    pub failure: Option<String>,
}

impl Server {
    pub(super) fn regenerate(&self, path: &Path, report: &mut Report) -> Result<()> {
        let mut disk = self.saved_workspace();
        if !disk.hold(path).is_ok_and(|bytes| may_have_guards(&bytes)) {
            return Ok(());
        }
        let _turn = workspace::take_turn(path)?;
        let (open, mut done) = (self.document_at(path), 0);
        let is_unsaved = open.as_ref().is_some_and(|open| open.is_unsaved());
        let mut is_second_look = false;
        // A regeneration may move the text, so the file is read again after each.
        loop {
            let before = disk.hold(path)?;
            let source = Source::open(path, &disk).map_err(|cause| anyhow!(cause))?;
            let next = source.guards().iter().skip(done).find_map(|guard| {
                done += 1;
                let change = report.plan(guard)?;
                let must_wait = self.has_unsaved(&change) || is_unsaved && !change.edits.is_empty();
                report.is_left_stale |= must_wait;
                (!must_wait).then(|| (guard.name.clone(), change))
            });
            let Some((name, change)) = next else {
                // A guard that has changed is part of what the other kernels were compared with.
                if report.texts.is_none() || is_second_look {
                    return Ok(());
                }
                (done, is_second_look) = (0, true);
                report.obstacles.clear();
                continue;
            };
            workspace::check_within(&change, path, &self.session.folders())?;
            let modified = fs::metadata(path)?.modified()?;
            workspace::write_change(path, &before, &change)?;
            if !change.edits.is_empty() {
                let after = change.apply(&before);
                let first = report.texts.take().map_or(before, |(first, _)| first);
                report.texts = Some((first.clone(), after));
                // The editor gets the same edit. At a later time, it would refuse to save over it.
                if open.as_ref().is_some_and(|open| open.holds(&first)) {
                    let _ = File::options().write(true).open(path)?.set_modified(modified);
                }
            }
            report.regenerated.push(name);
            report.written.extend(change.files);
        }
    }

    /// Whether the editor holds unsaved text of a generated file that is to change.
    pub(super) fn has_unsaved(&self, change: &Change) -> bool {
        let mut open = change.files.iter().filter_map(|file| self.document_at(&file.path));
        open.any(|document| document.is_unsaved())
    }
}

impl Report {
    /// What regenerates a stale kernel, if that can be done without asking.
    fn plan(&mut self, guard: &Guarded) -> Option<Change> {
        let change = match guard.check_format().and_then(|()| guard.status()) {
            Ok(Status::Current) => return None,
            Ok(Status::Unsaved | Status::OtherFlags(_)) => {
                self.is_left_stale = true;
                return None;
            }
            Ok(Status::Stale(_) | Status::Unconfirmed) => guard.regenerate(None),
            Err(refused) => Err(refused),
        };
        let obstacle = match change.map(|change| (change.losses(), change)) {
            Ok((None, change)) => return Some(change),
            Ok((Some(names), _)) => format!("but has edits by hand in {names}"),
            Err(refused) => format!("and cannot be regenerated: {}", refused.explanation()),
        };
        self.is_left_stale = true;
        self.obstacles.push(format!("the kernel {} is stale, {obstacle}", guard.name));
        None
    }
}
