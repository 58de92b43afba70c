//! The commands that act on the loop at a place in a document.

use std::sync::Arc;

use kernlift_core::{Change, Guarded, Source, Status, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{
    Command, Location, MessageActionItem, MessageType, Position, Range, ShowDocumentParams, Uri,
};

use super::actions::REQUEST_FAILED;
use super::commands::{Done, Outcome};
use super::document::Document;
use super::proposal::{Preview, Proposal};
use super::{Server, Snapshot, diagnostics, error, stale, wrappers};

pub const EXTRACT: &str = "kernlift.extract";
pub const EXPLAIN: &str = "kernlift.explain";
pub const OPEN_KERNEL: &str = "kernlift.openKernel";
pub const REGENERATE: &str = "kernlift.regenerate";
pub const UNDO: &str = "kernlift.undo";
pub const ALL: [&str; 5] = [EXTRACT, EXPLAIN, OPEN_KERNEL, REGENERATE, UNDO];
pub const PREVIEW: &str = "kernlift.preview";
/// The extension's own command, which asks for a target and a name, and shows the preview.
pub const SHOW_PREVIEW: &str = "kernlift.showPreview";

const DISCARD: &str = "Discard my edits";

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(remote = "Target", rename_all = "lowercase")]
enum TargetName {
    Cuda,
    OpenCl,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
struct Chosen(#[serde(with = "TargetName")] Target);

#[derive(Clone, Deserialize, Serialize)]
pub struct Order {
    uri: Uri,
    range: Range,
    target: Option<Chosen>,
    /// The new kernel's, whatever the settings say.
    name: Option<String>,
    /// Whether each loop in `range`, or in the function around an empty one, is to get a kernel.
    #[serde(default)]
    each: bool,
    /// Of the text that `range` is in.
    version: Option<i32>,
}

impl Order {
    pub fn new(document: &Document, range: Range, target: Option<Target>, each: bool) -> Order {
        let (uri, version) = (document.uri.clone(), Some(document.version));
        Order { uri, range, target: target.map(Chosen), name: None, each, version }
    }

    pub fn command(&self, title: String, name: &str) -> Command {
        Command::new(title, name.into(), Some(vec![json!(self)]))
    }
}

pub fn command(
    title: impl Into<String>,
    name: &str,
    document: &Document,
    range: Range,
    target: Option<Target>,
) -> Command {
    Order::new(document, range, target, false).command(title.into(), name)
}

/// The innermost guard that shares a line with the start of `range`.
pub fn guard_at<'s>(source: &'s Source, snapshot: &Snapshot, range: Range) -> Option<Guarded<'s>> {
    let near: Vec<_> = source.guards_near(snapshot.document.text.line(range.start.line)).collect();
    near.into_iter().rfind(|guard| {
        let extent = snapshot.document.text.range(guard.statement.clone());
        (extent.start.line..=extent.end.line).contains(&range.start.line)
    })
}

/// Where the device's code begins, in the kernel's file as the client would spell it.
pub fn kernel_location(document: &Document, guard: &Guarded) -> Option<Location> {
    let at = Position::new(guard.kernel_line() as u32, 0);
    Some(Location::new(document.uri_of(&guard.kernel()?.1), Range::new(at, at)))
}

fn with_guard<T>(
    snapshot: &Snapshot,
    order: &Order,
    work: impl FnOnce(&Guarded) -> Outcome<T>,
) -> Outcome<T> {
    let source = snapshot.source()?;
    let guard = guard_at(&source, snapshot, order.range);
    work(&guard.ok_or("there is no extracted loop here")?)
}

fn plan_change(snapshot: &Snapshot, order: &Order, is_undo: bool) -> Outcome<Change> {
    if !is_undo && let Some(change) = wrappers::change_at(snapshot, order.range) {
        return change;
    }
    with_guard(snapshot, order, |guard| {
        if let Ok(Status::Unsaved) = guard.status() {
            return Err("a file of the kernel is empty; save all files first".to_owned());
        }
        let target = order.target.map(|chosen| chosen.0);
        let change = if is_undo { guard.undo() } else { guard.regenerate(target) };
        change.map_err(|refused| refused.explanation())
    })
}

fn propose(snapshot: &Snapshot, order: &Order) -> Outcome<Proposal> {
    let Chosen(target) = order.target.ok_or("the command names no target")?;
    let selection = snapshot.document.text.offsets(order.range);
    let propose = if order.each { Proposal::each } else { Proposal::one };
    propose(&snapshot.source()?, selection, target, &snapshot.choices(order.name.clone())?)
}

impl Server {
    fn subject(&self, order: &Order) -> Result<Arc<Document>> {
        let document = self.document(&order.uri);
        document.filter(|open| order.version.is_none_or(|v| v == open.version)).ok_or_else(stale)
    }

    pub(super) async fn obey(&self, name: &str, order: Order) -> Result<Reply> {
        let document = self.subject(&order)?;
        match name {
            EXTRACT => self.extract(document, order).await,
            EXPLAIN => self.explain(document, order).await,
            OPEN_KERNEL => self.open_kernel(document, order).await,
            _ => self.change(document, order, name == UNDO).await,
        }
    }

    /// What [`EXTRACT`] would do with the same order.
    pub(super) async fn preview(&self, order: Order) -> Result<Preview> {
        self.analyse(self.subject(&order)?, move |snapshot| {
            let proposal = propose(snapshot, &order).map_err(|why| error(REQUEST_FAILED, why))?;
            Ok(proposal.preview(&snapshot.document))
        })
        .await
    }

    async fn extract(&self, document: Arc<Document>, order: Order) -> Result<Reply> {
        let permit = self.permit(&document).await?;
        let work = move |snapshot: &Snapshot| Ok(propose(snapshot, &order));
        let proposal = match self.analyse(document.clone(), work).await? {
            Ok(proposal) => proposal,
            Err(reason) => return Ok(Err(reason)),
        };
        let outcome = self.carry_out(permit, &proposal.change(&document)).await?;
        Ok(outcome.map(|()| proposal.extracted(&document).into()))
    }

    async fn explain(&self, document: Arc<Document>, order: Order) -> Result<Reply> {
        let work = move |snapshot: &Snapshot| {
            Ok(snapshot.source().map(|source| {
                let selected = source.select(snapshot.document.text.offsets(order.range));
                let obstacle = selected.map_or_else(Some, |selection| selection?.obstacle());
                obstacle.map(|refused| diagnostics::refusal(snapshot, &refused, order.range))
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

    async fn open_kernel(&self, document: Arc<Document>, order: Order) -> Result<Reply> {
        let work = move |snapshot: &Snapshot| {
            Ok(with_guard(snapshot, &order, |guard| {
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

    async fn change(&self, document: Arc<Document>, order: Order, is_undo: bool) -> Result<Reply> {
        let plan = || {
            let order = order.clone();
            self.analyse(document.clone(), move |snapshot| {
                Ok(plan_change(snapshot, &order, is_undo))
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
        let outcome = self.carry_out(permit, &change).await?;
        let message = match (is_undo, order.target) {
            (true, _) => "Undid the extraction. Take the kernel out of your build.",
            _ if wrappers::is_renewed_by(&change) => wrappers::RENEWED,
            _ if !document.is_c => "Regenerated the kernel. Build its library again.",
            (_, None) => "Regenerated the kernel.",
            (_, Some(Chosen(Target::Cuda))) => {
                "Switched to CUDA. Build the .cu file with nvcc --fmad=false."
            }
            (_, Some(_)) => "Switched to OpenCL. Build the .c file with -lOpenCL.",
        };
        let reminder =
            if self.editor().has_extension { "" } else { " Save all files before you build." };
        Ok(outcome.map(|()| Done::after(&change, &document, format!("{message}{reminder}"))))
    }
}

type Reply = Outcome<Done>;
