//! The argument of a command that acts on a loop.

use kernlift_core::{Guarded, Source, Target};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp_server::ls_types::{Command, Location, Position, Range, Uri};

use super::document::Document;
use super::state::Snapshot;

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(remote = "Target", rename_all = "lowercase")]
enum TargetName {
    Cuda,
    OpenCl,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Chosen(#[serde(with = "TargetName")] pub Target);

#[derive(Clone, Deserialize, Serialize)]
pub struct LoopRequest {
    pub uri: Uri,
    pub range: Range,
    pub target: Option<Chosen>,
    /// The new kernel's, whatever the settings say.
    pub name: Option<String>,
    /// Whether each loop in `range`, or in the function around an empty one, is to get a kernel.
    #[serde(default)]
    pub each: bool,
    /// Of the text that `range` is in.
    pub version: Option<i32>,
}

impl LoopRequest {
    pub fn new(
        document: &Document,
        range: Range,
        target: Option<Target>,
        each: bool,
    ) -> LoopRequest {
        let (uri, version) = (document.uri.clone(), Some(document.version));
        LoopRequest { uri, range, target: target.map(Chosen), name: None, each, version }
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
    LoopRequest::new(document, range, target, false).command(title.into(), name)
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
