//! Long work that the user has asked for: one piece at a time, with progress, and to be cancelled.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use anyhow::{Result, ensure};
use kernlift_driver::isolate::{locked, on_large_stack};
use kernlift_driver::program::{Stopped, Watch};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tower_lsp_server::Client;
use tower_lsp_server::ls_types::{
    MessageActionItem, MessageType, ProgressToken, WorkDoneProgressCancelParams,
};

use crate::lsp::state::Server;

#[derive(Default)]
pub struct Jobs {
    /// The latest job's token, and its flag for as long as it lasts.
    current: Mutex<(Option<ProgressToken>, Weak<AtomicBool>)>,
    /// Held until a job's processes have ended, which is some time after it is cancelled.
    working: Arc<Mutex<()>>,
    count: AtomicU64,
}

impl Jobs {
    /// Returns once no process of a job is left.
    pub fn stop(&self) {
        locked(&self.current).1.upgrade().inspect(|flag| flag.store(true, Ordering::Relaxed));
        drop(locked(&self.working));
    }
}

/// Dropping it, as `$/cancelRequest` does, cancels the work.
struct Cancellation(Arc<AtomicBool>);

impl Drop for Cancellation {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Job {
    cancellation: Cancellation,
    working: Arc<Mutex<()>>,
    steps: UnboundedSender<String>,
    showing: JoinHandle<()>,
}

impl Job {
    /// Runs `work` away from the thread that speaks the protocol.
    pub async fn work<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Watch) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (cancelled, working, steps) =
            (self.cancellation.0.clone(), self.working.clone(), self.steps.clone());
        let outcome = tokio::task::spawn_blocking(move || {
            let _alone = locked(&working);
            let progress = |step: &str| drop(steps.send(step.to_owned()));
            let watch = Watch { progress: &progress, cancelled: &cancelled, deadline: None };
            watch.check()?;
            let outcome = on_large_stack(|| work(&watch))?;
            watch.check()?;
            outcome
        });
        outcome.await?
    }

    /// A token is good only until its request is answered, so the end is reported first.
    pub async fn finish(self) {
        drop(self.steps);
        drop(self.showing.await);
    }
}

async fn show_steps(
    client: Client,
    token: Option<ProgressToken>,
    title: &'static str,
    mut steps: UnboundedReceiver<String>,
) {
    let Some(token) = token else { return };
    let progress = client.progress(token, title).with_cancel_button().begin().await;
    while let Some(step) = steps.recv().await {
        progress.report_with_message(step, None).await;
    }
    progress.finish().await;
}

impl Server {
    /// `token` is the editor's for the progress, if it has made one.
    pub(super) async fn begin_job(
        &self,
        title: &'static str,
        mut token: Option<ProgressToken>,
    ) -> Result<Job> {
        let (jobs, cancellation) = (&self.session.runs.jobs, Cancellation(Arc::default()));
        let own = format!("kernlift-{}", jobs.count.fetch_add(1, Ordering::Relaxed));
        let own = ProgressToken::String(own);
        {
            let mut current = locked(&jobs.current);
            let is_busy = current.1.upgrade().is_some_and(|flag| !flag.load(Ordering::Relaxed));
            ensure!(
                !is_busy,
                "kernlift is still at work on a program; wait for that, or cancel it"
            );
            *current = (token.clone().or(Some(own.clone())), Arc::downgrade(&cancellation.0));
        }
        if token.is_none() && self.editor().shows_progress {
            token = self.client.create_work_done_progress(own.clone()).await.ok().map(|()| own);
        }
        let (steps, heard) = unbounded_channel();
        let showing = tokio::spawn(show_steps(self.client.clone(), token, title, heard));
        Ok(Job { cancellation, working: jobs.working.clone(), steps, showing })
    }

    pub(in crate::lsp) async fn cancel_job(&self, params: WorkDoneProgressCancelParams) {
        let (token, flag) = &*locked(&self.session.runs.jobs.current);
        let flag = flag.upgrade().filter(|_| *token == Some(params.token));
        flag.inspect(|flag| flag.store(true, Ordering::Relaxed));
    }

    /// Asks for one of several options. With no answer the job is stopped.
    pub(super) async fn choose<T>(
        &self,
        question: &str,
        mut options: Vec<T>,
        label: impl Fn(&T) -> String,
    ) -> Result<T> {
        if options.len() == 1 {
            return Ok(options.remove(0));
        }
        let item =
            |option| MessageActionItem { title: label(option), properties: Default::default() };
        let items = Some(options.iter().map(item).collect());
        let answer = self.client.show_message_request(MessageType::INFO, question, items).await;
        let title = answer.ok().flatten().ok_or(Stopped::Cancelled)?.title;
        Ok(options.into_iter().find(|option| label(option) == title).ok_or(Stopped::Cancelled)?)
    }
}
