//! Regenerates unedited kernels when a file that they depend on is saved.
//!
//! It goes by the disk alone and writes to the disk, as that is what the next build reads.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use itertools::Itertools;
use kernlift_core::{
    Change, FileChange, Guarded, Source, Standing, is_generated, is_source, may_have_guards,
};
use tower_lsp_server::ls_types::MessageType;

use super::dependents::{self, Dependencies, Revision, Search, revision};
use super::document::Document;
use super::extension::Chore;
use super::schedule::{Turn, Urgency};
use super::{Server, edit};
use crate::isolate::locked;
use crate::workspace::{self, locate, project_top};

/// What is in git's folder while it works, or has stopped halfway.
const GIT_AT_WORK: [&str; 4] = ["index.lock", "rebase-merge", "rebase-apply", "BISECT_LOG"];

#[derive(Default)]
pub struct Upkeep {
    /// Shared by the saves that are being followed up, so that a shutdown can wait for them.
    pub saves: tokio::sync::RwLock<()>,
    /// The files that have changed since the last pass began.
    waiting: Mutex<BTreeSet<PathBuf>>,
    /// An editor reports a save twice, if it also watches the file.
    seen: Mutex<HashMap<PathBuf, Revision>>,
    dependencies: Mutex<Dependencies>,
    /// The sources with kernels that were left stale, and what the user has been told of them. Any
    /// save may remove the obstacle. A pass holds this from start to end.
    left: tokio::sync::Mutex<BTreeMap<PathBuf, Vec<String>>>,
}

/// What became of one source's kernels.
#[derive(Default)]
struct Report {
    regenerated: Vec<String>,
    written: Vec<FileChange>,
    /// The source before and after, if a guard had to change.
    texts: Option<(Arc<[u8]>, Vec<u8>)>,
    is_left_stale: bool,
    /// Why, unless it is only that something has yet to be saved.
    obstacles: Vec<String>,
    failure: Option<String>,
}

/// A file that is changed in the middle of a rebase stops it.
fn is_git_at_work(path: &Path) -> bool {
    let mut marks = path.ancestors().map(|folder| folder.join(".git"));
    let Some(git) = marks.find(|mark| mark.exists()) else { return false };
    let link = fs::read_to_string(&git).unwrap_or_default();
    let linked = link.trim().strip_prefix("gitdir: ").map(|folder| git.with_file_name(folder));
    GIT_AT_WORK.iter().any(|name| linked.as_ref().unwrap_or(&git).join(name).exists())
}

impl Server {
    pub(super) async fn after_save(&self, path: &Path) {
        let _unfinished = self.session.upkeep.saves.read().await;
        let saved = BTreeSet::from([locate(path)]);
        self.restore().await;
        self.remove_dropped(&saved).await;
        self.keep_up(saved).await;
    }

    /// For the files that the editor watches, which another program may have saved.
    pub(super) async fn after_changes(&self, paths: impl Iterator<Item = PathBuf>) {
        let _unfinished = self.session.upkeep.saves.read().await;
        let is_new = |path: &PathBuf| {
            locked(&self.session.upkeep.seen).get(path) != Some(&revision(path))
                && !is_git_at_work(path)
                && !(path.is_file() && fs::read(path).is_ok_and(|bytes| is_generated(&bytes)))
        };
        let changed = paths.map(|path| locate(&path)).filter(is_new).collect();
        self.keep_up(changed).await;
    }

    async fn keep_up(&self, changed: BTreeSet<PathBuf>) {
        let upkeep = &self.session.upkeep;
        locked(&upkeep.seen).extend(changed.iter().map(|path| (path.clone(), revision(path))));
        locked(&upkeep.waiting).extend(changed);
        let mut left = upkeep.left.lock().await;
        let changed = std::mem::take(&mut *locked(&upkeep.waiting));
        if changed.is_empty() {
            return;
        }
        // The saved sources do not wait for the search.
        let first = changed.iter().chain(left.keys()).filter(|path| is_source(path));
        let first: BTreeSet<_> = first.cloned().collect();
        let mut regenerated = Vec::new();
        for source in &first {
            regenerated.extend(self.renew(source, &mut left).await);
        }
        let (server, done) = (self.clone(), first.clone());
        let search = move |turn| Ok(server.search(&changed, &done, &turn));
        let Ok(Search { dependents, read }) =
            self.schedule.run(Urgency::Idle, || true, search).await
        else {
            return;
        };
        for source in &dependents {
            regenerated.extend(self.renew(source, &mut left).await);
        }
        let (checked, names) =
            (first.len() + dependents.len(), regenerated.iter().unique().join(", "));
        let summary = format!("sources read: {read}, checked: {checked}; regenerated: [{names}]");
        self.client.log_message(MessageType::INFO, summary).await;
    }

    fn search(&self, changed: &BTreeSet<PathBuf>, done: &BTreeSet<PathBuf>, turn: &Turn) -> Search {
        let open: Vec<_> = self.documents().values().map(|open| locate(&open.path)).collect();
        let folders = self.session.folders();
        // Without a project, the open sources are all the signs there are of one.
        let near = open.iter().filter(|path| project_top(path).is_none() && is_source(path));
        let near = changed.iter().chain(near).map(PathBuf::as_path);
        let mut sources = dependents::files_around(near, folders, is_source);
        sources.extend(open.iter().filter(|path| is_source(path)).cloned());
        let others = sources.difference(done).take_while(|_| turn.proceed()).cloned();
        locked(&self.session.upkeep.dependencies).search(others, changed, &self.saved_workspace())
    }

    /// Returns the names of the kernels that were regenerated.
    async fn renew(&self, source: &Path, left: &mut BTreeMap<PathBuf, Vec<String>>) -> Vec<String> {
        let _alone = self.session.changing.lock().await;
        let (server, path) = (self.clone(), source.to_owned());
        let work = move |_| {
            let mut report = Report::default();
            report.failure = server.regenerate(&path, &mut report).err().map(|e| format!("{e:#}"));
            Ok(report)
        };
        let report = self.schedule.run(Urgency::Now, || true, work).await.unwrap_or_else(|error| {
            Report { failure: Some(error.message.into_owned()), ..Report::default() }
        });
        let (open, name) = (self.document_at(source), source.display());
        match (report.texts, &open) {
            (Some((before, after)), Some(open)) => self.catch_up(open.clone(), &before, &after),
            (Some(_), None) => {
                let message = format!("Changed a guard in {name}, to fit its regenerated kernel.");
                self.client.show_message(MessageType::INFO, message).await;
            }
            (None, _) => {}
        }
        if !report.written.is_empty() {
            locked(&self.session.upkeep.dependencies).expire(source);
            self.wrote(&report.written).await;
        }

        let told = left.remove(source).unwrap_or_default();
        if report.is_left_stale || report.failure.is_some() {
            // An open source has a warning at each such guard.
            let obstacles = report.obstacles.into_iter().filter(|_| open.is_none());
            let failure = report.failure.map(|cause| format!("cannot regenerate kernels: {cause}"));
            let warnings: Vec<_> = obstacles.chain(failure).collect();
            for warning in warnings.iter().filter(|warning| !told.contains(warning)) {
                self.warn(format!("{name}: {warning}")).await;
            }
            left.insert(source.to_owned(), warnings);
        }
        report.regenerated
    }

    fn regenerate(&self, path: &Path, report: &mut Report) -> Result<()> {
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
            workspace::check_within(&change, path, self.session.folders())?;
            let modified = fs::metadata(path)?.modified()?;
            workspace::write_change(path, &before, &change)?;
            if !change.edits.is_empty() {
                let after = change.apply(&before);
                report.texts = Some((report.texts.take().map_or(before, |old| old.0), after));
                // The editor gets the same edit. At a later time, it would refuse to save over it.
                if open.is_some() {
                    let _ = File::options().write(true).open(path)?.set_modified(modified);
                }
            }
            report.regenerated.push(name);
            report.written.extend(change.files);
        }
    }

    /// Makes in the editor the change that its file has had. If the user has typed meanwhile, the
    /// next save brings back the old guard, which is then changed again.
    fn catch_up(&self, document: Arc<Document>, before: &[u8], after: &[u8]) {
        let Some(edits) = edit::between(before, after).filter(|_| document.holds(before)) else {
            return;
        };
        document.set_awaits_edit(true);
        let server = self.clone();
        // An editor that has saved in order to quit may never answer.
        tokio::spawn(async move {
            match server.apply(edit::of_operations(vec![edit::of_text(&document, edits)])).await {
                Ok(()) => server.ask_extension(Chore::Save(document.uri.clone())).await,
                Err(_) => document.set_awaits_edit(false),
            }
        });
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
        let change = match guard.check_format().and_then(|()| guard.standing()) {
            Ok(Standing::Current) => return None,
            Ok(Standing::Unsaved | Standing::OtherFlags(_)) => {
                self.is_left_stale = true;
                return None;
            }
            Ok(Standing::Stale(_) | Standing::Unconfirmed) => guard.regenerate(None),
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
