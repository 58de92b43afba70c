//! Regenerates unedited kernels when a file that they depend on is saved.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_core::{is_generated, is_source};
use kernlift_driver::isolate::locked;
use kernlift_driver::settings;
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

/// What came of one pass, which the user is told at once.
#[derive(Default)]
struct News {
    regenerated: Vec<String>,
    /// The sources that are not open, and in which a guard has changed.
    changed: Vec<String>,
    warnings: Vec<String>,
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
        let mut news = News::default();
        for file in changed.iter().filter(|path| path.ends_with(settings::FILE) && path.is_file()) {
            let cause = settings::check(file).err();
            news.warnings.extend(cause.map(|cause| format!("{}: {cause:#}", file.display())));
        }
        for source in &first {
            self.renew(source, &mut left, &mut news).await;
        }
        let (server, done) = (self.clone(), first.clone());
        let search = move |turn| Ok(server.search(&changed, &done, &turn));
        let Search { dependents, read } =
            self.schedule.run(Urgency::Idle, || true, search).await.unwrap_or_default();
        for source in &dependents {
            self.renew(source, &mut left, &mut news).await;
        }
        let guards = news.changed.join(" and ");
        let changed = (!guards.is_empty())
            .then(|| format!("Changed a guard in {guards}, to fit its regenerated kernel."));
        let kind = if news.warnings.is_empty() { MessageType::INFO } else { MessageType::WARNING };
        let warnings = (!news.warnings.is_empty()).then(|| news.warnings.join("; "));
        if let Some(message) = changed.into_iter().chain(warnings).reduce(|a, b| a + " " + &b) {
            self.client.show_message(kind, message).await;
        }
        let (checked, names) =
            (first.len() + dependents.len(), news.regenerated.iter().unique().join(", "));
        let summary = format!("sources read: {read}, checked: {checked}; regenerated: [{names}]");
        self.client.log_message(MessageType::INFO, summary).await;
    }

    fn search(&self, changed: &BTreeSet<PathBuf>, done: &BTreeSet<PathBuf>, turn: &Turn) -> Search {
        let open: Vec<_> = self.documents().values().map(|open| locate(&open.path)).collect();
        let folders = &self.session.folders();
        // Without a project, the open sources are all the signs there are of one.
        let near = open.iter().filter(|path| project_top(path).is_none() && is_source(path));
        let near = changed.iter().chain(near).map(PathBuf::as_path);
        let mut sources = dependents::files_around(near, folders, is_source);
        sources.extend(open.iter().filter(|path| is_source(path)).cloned());
        let others = sources.difference(done).take_while(|_| turn.proceed()).cloned();
        locked(&self.session.upkeep.dependencies).search(others, changed, &self.saved_workspace())
    }

    async fn renew(
        &self,
        source: &Path,
        left: &mut BTreeMap<PathBuf, Vec<String>>,
        news: &mut News,
    ) {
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
            (Some(_), None) => news.changed.push(name.to_string()),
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
            let new = warnings.iter().filter(|warning| !told.contains(warning));
            news.warnings.extend(new.map(|warning| format!("{name}: {warning}")));
            left.insert(source.to_owned(), warnings);
        }
        news.regenerated.extend(report.regenerated);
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
            match server.apply(vec![edit::of_text(&document, edits)]).await {
                Ok(()) => server.ask_extension(Chore::Save(document.uri.clone())).await,
                Err(_) => document.set_awaits_edit(false),
            }
        });
    }
}
