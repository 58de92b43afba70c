//! The commands that run a project's build or its program. Nothing else in the server runs a user's code.

mod acceleration;
mod job;
mod launch;
mod page;
mod pages;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use kernlift_driver::Subject;
use kernlift_driver::isolate::locked;
use kernlift_driver::learn;
use kernlift_driver::profile::profile;
use kernlift_driver::program::{Stopped, Watch, run_script};
use kernlift_driver::verify::{Tolerance, verify};
use kernlift_driver::workspace::locate;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::TempDir;
use tower_lsp_server::ls_types::{MessageType, ProgressToken, ShowDocumentParams, Uri};

use super::dependents::real;
use super::loop_request::Chosen;
use super::protocol::file_path;
use super::shares::percent;
use super::state::Server;
use super::vocabulary::{
    ACCELERATE, APPLY_ACCELERATION, LEARN_BUILD, PROFILE, RUN, SHOW_REPORT, VERIFY,
};
use job::Job;
pub use page::duration;

pub const ALL: [&str; 7] =
    [LEARN_BUILD, PROFILE, ACCELERATE, APPLY_ACCELERATION, VERIFY, RUN, SHOW_REPORT];

/// What these commands leave for each other.
#[derive(Default)]
pub struct Runs {
    jobs: job::Jobs,
    /// The latest, as HTML.
    report: Mutex<Option<String>>,
    pending: Mutex<Option<acceleration::Pending>>,
    /// For the files that an editor is shown.
    scratch: Mutex<Option<TempDir>>,
}

impl Runs {
    /// Leaves no process and no file behind.
    pub fn close(&self) {
        self.jobs.stop();
        drop(locked(&self.scratch).take());
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Request {
    /// A source of the program, or a folder that has it.
    uri: Option<Uri>,
    target: Option<Chosen>,
    for_gpu: bool,
    /// Over the editor's, for this command.
    settings: Value,
}

/// What came of a command.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    message: String,
    is_failure: bool,
    /// A page of HTML.
    report: Option<String>,
    /// What an acceleration would change, once it is applied.
    changes: Vec<acceleration::Proposed>,
    /// Those that must be saved before the program is built.
    files: Vec<Uri>,
    /// For the extension, which runs it in a terminal.
    script: Option<String>,
}

impl Answer {
    fn saying(message: impl Into<String>) -> Answer {
        Answer { message: message.into(), ..Answer::default() }
    }
}

/// The last line that a program has put in a file.
fn last_line(output: &Path) -> String {
    let text = String::from_utf8_lossy(&fs::read(output).unwrap_or_default()).into_owned();
    text.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default().to_owned()
}

impl Server {
    /// `None` if the user has stopped it. The extension has its own way to show an answer.
    pub(super) async fn run_program(
        &self,
        name: &str,
        request: Request,
        token: Option<ProgressToken>,
    ) -> Option<Answer> {
        let answer = match self.answer(name, &request, token).await {
            Ok(answer) => answer,
            Err(cause) if cause.is::<Stopped>() => return None,
            Err(cause) => {
                let message = format!("{cause:#}");
                self.client.log_message(MessageType::ERROR, &message).await;
                Answer { is_failure: true, ..Answer::saying(message) }
            }
        };
        if let Some(report) = &answer.report {
            *locked(&self.session.runs.report) = Some(report.clone());
        }
        if self.editor().has_extension {
            return Some(answer);
        }
        let answer = match answer.changes.is_empty() {
            true => answer,
            false => self.confirm_acceleration(answer).await?,
        };
        let kind = if answer.is_failure { MessageType::WARNING } else { MessageType::INFO };
        if !answer.message.is_empty() {
            self.client.show_message(kind, &answer.message).await;
        }
        Some(answer)
    }

    async fn answer(
        &self,
        name: &str,
        request: &Request,
        token: Option<ProgressToken>,
    ) -> Result<Answer> {
        let title = match name {
            SHOW_REPORT => return self.show_report().await,
            APPLY_ACCELERATION => return self.apply_acceleration().await,
            LEARN_BUILD => "Learning the build",
            PROFILE => "Profiling",
            ACCELERATE => "Accelerating",
            VERIFY => "Verifying",
            _ => "Building and running",
        };
        let job = self.begin_job(title, token).await?;
        let answer = match name {
            LEARN_BUILD => self.learn_build(&job, request).await,
            PROFILE => self.profile(&job, request).await,
            ACCELERATE => self.accelerate(&job, request).await,
            VERIFY => self.verify(&job, request).await,
            _ => self.build_and_run(&job, request).await,
        };
        job.finish().await;
        answer
    }

    fn scratch_file(&self, name: &str) -> Result<PathBuf> {
        let mut scratch = locked(&self.session.runs.scratch);
        let folder = scratch.take().map_or_else(tempfile::tempdir, Ok);
        Ok(scratch.insert(folder.context("cannot create a temporary folder")?).path().join(name))
    }

    /// Has the editor show a file, or else gives a sentence on where `what` is.
    async fn show_file(&self, path: &Path, what: &str, is_external: bool) -> Option<String> {
        let (uri, external) = (Uri::from_file_path(path)?, Some(is_external));
        let params = ShowDocumentParams { uri, external, take_focus: Some(true), selection: None };
        let is_shown = self.editor().shows_documents
            && self.client.show_document(params).await.unwrap_or(false);
        (!is_shown).then(|| format!("{what} is in {}", path.display()))
    }

    async fn show_report(&self) -> Result<Answer> {
        let report = locked(&self.session.runs.report).clone();
        let report = report.context("there is no report yet; profile or accelerate a program")?;
        let mut message = None;
        if !self.editor().has_extension {
            let path = self.scratch_file("report.html")?;
            fs::write(&path, &report)?;
            message = self.show_file(&path, "The report", true).await;
        }
        Ok(Answer { report: Some(report), ..Answer::saying(message.unwrap_or_default()) })
    }

    async fn learn_build(&self, job: &Job, request: &Request) -> Result<Answer> {
        let (place, top) = self.place(request).await?;
        let learnt = self.learn(job, &place, &top).await?;
        Ok(Answer::saying(format!("{} They are in {}.", learnt.summary(), learn::FILE)))
    }

    async fn profile(&self, job: &Job, request: &Request) -> Result<Answer> {
        let launch = self.launch(job, request).await?;
        let program = launch.program.clone();
        let found = job
            .work(move |watch| profile(&program, watch))
            .await
            .map_err(|cause| launch.blame(cause))?;
        self.take_shares(&launch.top, &found);
        let page = pages::of_profile(&launch, &found, self.editor());
        let hottest = found.loops.first().map(|entry| {
            let (place, share) = (launch.name_of(&entry.file), percent(entry.share));
            format!(" The loop at {place}:{} has {share} of that.", entry.line)
        });
        let message = format!(
            "{} ran for {}.{}",
            launch.name,
            duration(found.seconds),
            hottest.unwrap_or_default()
        );
        Ok(Answer { report: Some(page), ..Answer::saying(message) })
    }

    async fn verify(&self, job: &Job, request: &Request) -> Result<Answer> {
        let launch = self.launch(job, request).await?;
        let program = launch.program.clone();
        let work = move |watch: &Watch| {
            let subject = Subject::of(&program, watch)?;
            verify(&subject, Tolerance::default(), Stdio::null(), watch)
        };
        let report = job.work(work).await.map_err(|cause| launch.blame(cause))?;
        let (page, is_failure) = (pages::of_verification(&launch, &report), !report.passed);
        let checked = report.kernels.iter().filter(|kernel| kernel.device_calls > 0);
        let message = match report.passed {
            true => format!(
                "Verified against their loops: {}.",
                checked.map(|it| &it.kernel).join(", ")
            ),
            false => format!("Verification failed: {}.", report.failures.join("; ")),
        };
        Ok(Answer { report: Some(page), is_failure, ..Answer::saying(message) })
    }

    async fn build_and_run(&self, job: &Job, request: &Request) -> Result<Answer> {
        let launch = self.launch(job, request).await?;
        let script = launch.script()?;
        if self.editor().has_extension {
            return Ok(Answer { script: Some(script), ..Answer::default() });
        }
        let output = self.scratch_file("output.txt")?;
        let (file, folder) = (File::create(&output)?, launch.program.folder.clone());
        let status = job.work(move |watch| run_script(&script, &folder, file, watch)).await?;
        let place = self.show_file(&output, "The output", false).await;
        let ending = match status.success() {
            true => format!("{} has ended.", launch.name),
            false => format!(
                "{} or its build has failed ({status}): {}",
                launch.name,
                last_line(&output)
            ),
        };
        let message = [ending].into_iter().chain(place).join(" ");
        Ok(Answer { is_failure: !status.success(), ..Answer::saying(message) })
    }

    /// The file or folder that a request is about, and the top of its project, above which no build is run.
    async fn place(&self, request: &Request) -> Result<(PathBuf, PathBuf)> {
        let folders = self.session.folders().iter().map(|folder| real(folder)).collect_vec();
        let place = match request.uri.as_ref().and_then(file_path) {
            Some(path) => locate(&path),
            None if folders.is_empty() => bail!("open a source of the program first"),
            None => {
                let name = |folder: &PathBuf| folder.display().to_string();
                self.choose("Which folder has the program?", folders.clone(), name).await?
            }
        };
        let place = if place.is_dir() { real(&place) } else { place };
        let around = folders.into_iter().filter(|folder| place.starts_with(folder));
        let top = around.max_by_key(|folder| folder.iter().count()).unwrap_or_else(|| {
            let own = if place.is_dir() { Some(&*place) } else { place.parent() };
            own.unwrap_or(&place).to_owned()
        });
        Ok((place, top))
    }
}
