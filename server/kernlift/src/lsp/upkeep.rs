//! Regenerates unedited kernels when a file that they depend on is saved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_core::{is_generated, is_source};
use kernlift_driver::isolate::locked;
use kernlift_driver::workspace::{locate, project_top};
use tower_lsp_server::ls_types::MessageType;

use super::dependents::{self, Search, revision};
use super::document::{Document, is_runtime};
use super::edit;
use super::extension::Chore;
use super::regeneration::Report;
use super::schedule::{Turn, Urgency};
use super::state::Server;

/// What is in git's folder while it works, or has stopped halfway.
const GIT_AT_WORK: [&str; 4] = ["index.lock", "rebase-merge", "rebase-apply", "BISECT_LOG"];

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
            let is_seen = locked(&self.session.upkeep.seen).get(path) == Some(&revision(path));
            let is_ours = || {
                is_runtime(path)
                    || (path.is_file() && fs::read(path).is_ok_and(|bytes| is_generated(&bytes)))
            };
            !(is_seen || is_git_at_work(path) || is_ours())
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
}
