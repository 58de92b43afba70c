//! The commands that act on the loop at a place in a document.

use std::sync::Arc;

use kernlift_core::{Change, Guarded, Status, Target};
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{Location, MessageActionItem, MessageType, ShowDocumentParams};

use super::document::Document;
use super::loop_request::{Chosen, LoopRequest, guard_at, kernel_location};
use super::outcome::Done;
use super::proposal::{Preview, Proposal};
use super::protocol::{Outcome, REQUEST_FAILED, error, stale};
use super::state::{Server, Snapshot};
use super::vocabulary::{EXPLAIN, EXTRACT, OPEN_KERNEL, REGENERATE, UNDO};
use super::{diagnostics, wrappers};

pub const ALL: [&str; 5] = [EXTRACT, EXPLAIN, OPEN_KERNEL, REGENERATE, UNDO];

const DISCARD: &str = "Discard my edits";

fn with_guard<T>(
    snapshot: &Snapshot,
    request: &LoopRequest,
    work: impl FnOnce(&Guarded) -> Outcome<T>,
) -> Outcome<T> {
    let source = snapshot.source()?;
    let guard = guard_at(&source, snapshot, request.range);
    work(&guard.ok_or("there is no extracted loop here")?)
}

fn plan_change(snapshot: &Snapshot, request: &LoopRequest, is_undo: bool) -> Outcome<Change> {
    if !is_undo && let Some(change) = wrappers::change_at(snapshot, request.range) {
        return change;
    }
    with_guard(snapshot, request, |guard| {
        if let Ok(Status::Unsaved) = guard.status() {
            return Err("a file of the kernel is empty; save all files first".to_owned());
        }
        let target = request.target.map(|chosen| chosen.0);
        let change = if is_undo { guard.undo() } else { guard.regenerate(target) };
        change.map_err(|refused| refused.explanation())
    })
}

fn propose(snapshot: &Snapshot, request: &LoopRequest) -> Outcome<Proposal> {
    let Chosen(target) = request.target.ok_or("the command names no target")?;
    let selection = snapshot.document.text.offsets(request.range);
    let propose = if request.each { Proposal::each } else { Proposal::one };
    propose(&snapshot.source()?, selection, target, &snapshot.choices(request.name.clone())?)
}

impl Server {
    fn subject(&self, request: &LoopRequest) -> Result<Arc<Document>> {
        let document = self.document(&request.uri);
        document.filter(|open| request.version.is_none_or(|v| v == open.version)).ok_or_else(stale)
    }

    pub(super) async fn run_on_loop(&self, name: &str, request: LoopRequest) -> Result<Reply> {
        let document = self.subject(&request)?;
        match name {
            EXTRACT => self.extract(document, request).await,
            EXPLAIN => self.explain(document, request).await,
            OPEN_KERNEL => self.open_kernel(document, request).await,
            _ => self.change(document, request, name == UNDO).await,
        }
    }

    /// What [`EXTRACT`] would do with the same request.
    pub(super) async fn preview(&self, request: LoopRequest) -> Result<Preview> {
        self.analyse(self.subject(&request)?, move |snapshot| {
            let proposal = propose(snapshot, &request).map_err(|why| error(REQUEST_FAILED, why))?;
            Ok(proposal.preview(&snapshot.document))
        })
        .await
    }

    async fn extract(&self, document: Arc<Document>, request: LoopRequest) -> Result<Reply> {
        let permit = self.permit(&document).await?;
        let work = move |snapshot: &Snapshot| Ok(propose(snapshot, &request));
        let proposal = match self.analyse(document.clone(), work).await? {
            Ok(proposal) => proposal,
            Err(reason) => return Ok(Err(reason)),
        };
        let outcome = self.carry_out(permit, &proposal.change(&document)).await?;
        Ok(outcome.map(|()| proposal.extracted(&document).into()))
    }

    async fn explain(&self, document: Arc<Document>, request: LoopRequest) -> Result<Reply> {
        let work = move |snapshot: &Snapshot| {
            Ok(snapshot.source().map(|source| {
                let selected = source.select(snapshot.document.text.offsets(request.range));
                let obstacle = selected.map_or_else(Some, |selection| selection?.obstacle());
                obstacle.map(|refused| diagnostics::refusal(snapshot, &refused, request.range))
            }))
        };
        let diagnostic = match self.analyse(document.clone(), work).await? {
            Ok(Some(diagnostic)) => diagnostic,
            Ok(None) => return Ok(Ok(Done::saying("There is no refused loop here."))),
            Err(reason) => return Ok(Err(reason)),
        };
        let message = diagnostic.message.clone();
        *self.board.explained.lock().await = Some((document, diagnostic));
        self.refresh();
        Ok(Err(message))
    }

    async fn open_kernel(&self, document: Arc<Document>, request: LoopRequest) -> Result<Reply> {
        let work = move |snapshot: &Snapshot| {
            Ok(with_guard(snapshot, &request, |guard| {
                let location = kernel_location(&snapshot.document, guard);
                location.ok_or("the kernel's file is missing".to_owned())
            }))
        };
        let Location { uri, range } = match self.analyse(document, work).await? {
            Ok(location) => location,
            Err(reason) => return Ok(Err(reason)),
        };
        let message = format!("The kernel is in {}", uri.as_str());
        let (take_focus, selection) = (Some(true), Some(range));
        let params = ShowDocumentParams { uri, external: None, take_focus, selection };
        let is_shown = self.editor().shows_documents
            && self.client.show_document(params).await.unwrap_or(false);
        Ok(Ok(if is_shown { Done::default() } else { Done::saying(message) }))
    }

    async fn change(
        &self,
        document: Arc<Document>,
        request: LoopRequest,
        is_undo: bool,
    ) -> Result<Reply> {
        let plan = || {
            let request = request.clone();
            self.analyse(document.clone(), move |snapshot| {
                Ok(plan_change(snapshot, &request, is_undo))
            })
        };
        let mut permit = self.permit(&document).await?;
        let change = match plan().await? {
            Ok(change) if change.edits.is_empty() && change.files.is_empty() => {
                return Ok(Ok(Done::saying("The kernel is up to date.")));
            }
            Ok(change) => change,
            Err(reason) => return Ok(Err(reason)),
        };
        if let Some(names) = change.losses() {
            // The user may take any time to answer.
            drop(permit);
            let question = format!("This would discard the edits made by hand in {names}.");
            let item = |title: &str| MessageActionItem {
                title: title.to_owned(),
                properties: Default::default(),
            };
            let choices = Some(["Cancel", DISCARD].map(item).into());
            let answer = self.client.show_message_request(MessageType::WARNING, question, choices);
            if !answer
                .await
                .is_ok_and(|answer| answer.is_some_and(|choice| choice.title == DISCARD))
            {
                return Ok(Err(format!("Nothing was changed, to keep the edits in {names}.")));
            }
            permit = self.permit(&document).await?;
            if plan().await?.as_ref() != Ok(&change) {
                return Err(stale());
            }
        }
        // A Java kernel is in a library, which has to be built again.
        let needs_commands = !is_undo && (request.target.is_some() || !document.is_c);
        let mut advice = None;
        if needs_commands {
            let change = change.clone();
            let advise = move |snapshot: &Snapshot| {
                Ok(snapshot.source().ok().map(|source| source.build_advice(Some(&change))))
            };
            advice = self.analyse(document.clone(), advise).await?;
        }
        let outcome = self.carry_out(permit, &change).await?;
        let message = match (is_undo, request.target) {
            (true, _) => "Undid the extraction. Take the kernel out of your build.",
            _ if wrappers::is_renewed_by(&change) => wrappers::RENEWED,
            (_, None) => "Regenerated the kernel.",
            (_, Some(Chosen(Target::Cuda))) => "Switched to CUDA.",
            (_, Some(_)) => "Switched to OpenCL.",
        };
        let is_told = self.editor().has_extension || advice.is_some();
        let reminder = if is_told { "" } else { " Save all files before you build." };
        let done = Done::after(&change, &document, format!("{message}{reminder}"));
        Ok(outcome.map(|()| match advice {
            Some(advice) => done.with_commands(advice, &document),
            None => done,
        }))
    }
}

type Reply = Outcome<Done>;
