//! Accelerates a program, and applies the edits once the user has seen them.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use kernlift_core::{Target, relative};
use kernlift_driver::accelerate::{Edit, Goal, accelerate};
use kernlift_driver::isolate::locked;
use kernlift_driver::workspace::{self, Step};
use serde::Serialize;
use tower_lsp_server::ls_types::Uri;

use super::job::Job;
use super::{Answer, Request, duration, pages};
use crate::lsp::document::is_runtime;
use crate::lsp::edit;
use crate::lsp::history::{has_word, stem};
use crate::lsp::state::Server;
use crate::lsp::vocabulary::{OFFERS, Offer};

const APPLY: &str = "Apply";

/// An acceleration that has yet to be applied.
pub struct Pending {
    edits: Vec<Edit>,
    top: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposed {
    uri: Uri,
    text: String,
    is_new: bool,
}

/// The sources, and then the new files, without the runtime's.
fn worth_reading(edits: &[Edit]) -> impl Iterator<Item = &Edit> {
    edits.iter().filter(|edit| !is_runtime(&edit.path)).sorted_by_key(|edit| edit.before.is_none())
}

impl Server {
    async fn goal(&self, request: &Request) -> Result<(Target, bool)> {
        if let Some(chosen) = request.target {
            return Ok((chosen.0, request.for_gpu));
        }
        let goals = [false, true].into_iter().cartesian_product(OFFERS.into_iter().rev());
        let label = |(for_gpu, offer): &(bool, Offer)| match for_gpu {
            false => format!("{}, timed on this machine", offer.name),
            true => format!("{}, estimated for a GPU elsewhere", offer.name),
        };
        let (for_gpu, offer) = self.choose("Accelerate with", goals.collect(), label).await?;
        Ok((offer.target, for_gpu))
    }

    pub(super) async fn accelerate(&self, job: &Job, request: &Request) -> Result<Answer> {
        *locked(&self.session.runs.pending) = None;
        let (target, for_gpu) = self.goal(request).await?;
        let launch = self.launch(job, request).await?;
        let settings = self.session.preferences.below_project(&launch.program.folder)?;
        let (program, goal) =
            (launch.program.clone(), Goal { for_gpu, settings, ..Goal::new(target) });
        let work = job.work(move |watch| accelerate(&program, &goal, watch));
        let found = work.await.map_err(|cause| launch.blame(cause))?;
        self.take_shares(&launch.top, &found.profile);

        let [before, after] = [found.seconds_before, found.seconds_after].map(duration);
        let message = match (found.kept.is_empty(), found.estimated) {
            (true, _) => {
                format!("Nothing would make {} faster, so it stays as it is.", launch.name)
            }
            (_, true) => {
                format!("{} would take an estimated {after} in place of {before}.", launch.name)
            }
            (_, false) => format!("{} takes {after} in place of {before}.", launch.name),
        };
        let changes = worth_reading(&found.edits).filter_map(|edit| {
            let (uri, text) = (self.uri_at(&edit.path)?, String::from_utf8_lossy(&edit.after));
            Some(Proposed { uri, text: text.into_owned(), is_new: edit.before.is_none() })
        });
        let changes = changes.collect_vec();
        let report = Some(pages::of_acceleration(&launch, &found, self.editor()));
        *locked(&self.session.runs.pending) =
            (!changes.is_empty()).then_some(Pending { edits: found.edits, top: launch.top });
        Ok(Answer { report, changes, ..Answer::saying(message) })
    }

    fn write_diff(&self) -> Result<PathBuf> {
        let (path, mut diff) = (self.scratch_file("acceleration.diff")?, Vec::new());
        if let Some(Pending { edits, top }) = &*locked(&self.session.runs.pending) {
            for Edit { path, before, after } in worth_reading(edits) {
                crate::cli::diff::append(
                    &mut diff,
                    relative(path, top).as_ref(),
                    before.as_deref(),
                    after,
                )?;
            }
        }
        fs::write(&path, diff)?;
        Ok(path)
    }

    /// For an editor without the extension: shows the edits as a diff, and asks.
    pub(super) async fn confirm_acceleration(&self, proposed: Answer) -> Option<Answer> {
        let confirmed = async {
            let place = self.show_file(&self.write_diff()?, "The diff", false).await;
            let question = [&proposed.message].into_iter().chain(&place).join(" ");
            match self.choose(&question, vec![APPLY, "Cancel"], |label| (*label).to_owned()).await {
                Ok(APPLY) => self.apply_acceleration().await.map(Some),
                _ => Ok(None),
            }
        };
        match confirmed.await {
            Ok(applied) => applied.map(|applied| Answer { report: proposed.report, ..applied }),
            Err(cause) => Some(Answer { is_failure: true, ..Answer::saying(format!("{cause:#}")) }),
        }
    }

    /// Open sources change in the editor, so that its undo takes the change back, and all else on the disk.
    pub(super) async fn apply_acceleration(&self) -> Result<Answer> {
        let _alone = self.session.changing.lock().await;
        let pending = locked(&self.session.runs.pending).take();
        let Pending { edits, top } = pending.context("there is no acceleration to apply")?;
        let (mut steps, mut operations, mut open) = (Vec::new(), Vec::new(), Vec::new());
        for Edit { path, before, after } in &edits {
            let document = self.document_at(path).filter(|_| before.is_some());
            let is_same = fs::read(path).ok().as_deref() == before.as_deref()
                && document
                    .as_ref()
                    .is_none_or(|open| open.holds(before.as_deref().unwrap_or_default()));
            ensure!(
                is_same,
                "{} has changed meanwhile, so nothing was applied",
                relative(path, &top)
            );
            let document = document.filter(|_| self.editor().applies_edits);
            match document.zip(before.as_deref().and_then(|before| edit::between(before, after))) {
                Some((document, changes)) => {
                    operations.push(edit::of_text(&document, changes));
                    open.push((document, String::from_utf8_lossy(after)));
                }
                None => steps.push(Step {
                    path: path.clone(),
                    before: before.as_deref(),
                    after: Some(after),
                }),
            }
        }
        let journal = &edits.last().context("there is no edit to apply")?.path;
        workspace::write(journal, &steps)?;
        if !operations.is_empty()
            && let Err(cause) = self.apply(operations).await
        {
            workspace::write(journal, &steps.iter().rev().map(Step::reversed).collect_vec())?;
            return Err(anyhow!(cause));
        }
        for (document, text) in &open {
            let created = edits
                .iter()
                .filter(|edit| edit.before.is_none() && has_word(text, stem(&edit.path)));
            self.session.history.follow(
                document,
                &created.map(|edit| edit.path.clone()).collect_vec(),
                &[],
            );
            self.session
                .history
                .notice(self.document(&document.uri).as_deref().unwrap_or(document));
        }
        self.refresh();
        let sources = edits.iter().filter(|edit| edit.before.is_some());
        let names = sources.map(|edit| relative(&edit.path, &top)).join(", ");
        let is_saved = open.is_empty() || self.editor().has_extension;
        let reminder = if is_saved { "" } else { " Save all files before you build." };
        let files = open.iter().map(|(document, _)| document.uri.clone()).collect();
        Ok(Answer { files, ..Answer::saying(format!("Accelerated {names}.{reminder}")) })
    }
}
