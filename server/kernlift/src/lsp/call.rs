//! Calls of the project's hand-written kernels: code actions, completion, and the command behind both.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_core::call::{Kernels, SUFFIX, Settings, Site, Unplanned, Wrapping, target_of};
use kernlift_core::{Advice, FileChange, Project, Source, Sources, is_generated};
use kernlift_driver::workspace::{locate, project_top};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::{
    CodeActionOrCommand, CodeActionParams, Command, CompletionItem, CompletionItemKind,
    Documentation, InsertTextFormat, Position, Range, TextEdit, Uri,
};

use super::document::Document;
use super::fixes::{for_editor, running};
use super::outcome::Done;
use super::protocol::{Outcome, argument, stale};
use super::state::{self, Server, Snapshot};
use super::vocabulary::is_among;
use super::{edit, proposal};

pub const COMMAND: &str = "kernlift.call";
pub const KIND: &str = "refactor.rewrite.kernel.call";

/// A request looks at no more entries than this for kernels.
const MOST_ENTRIES: usize = 20_000;

#[derive(Clone, Copy, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    /// A new call, before the position's line.
    Insert,
    /// The call at the position becomes the wrapper's.
    Adopt,
    /// Only the wrapper's files.
    Create,
}

#[derive(Clone, Deserialize, Serialize)]
struct Order {
    uri: Uri,
    position: Position,
    /// The document's, where the position depends on it.
    version: Option<i32>,
    file: PathBuf,
    kernel: String,
    change: Change,
}

/// A kernel of the project.
struct Found {
    file: PathBuf,
    name: String,
}

impl Found {
    fn label(&self) -> String {
        format!("{} ({})", self.name, self.file.file_name().unwrap_or_default().display())
    }

    fn command(
        &self,
        snapshot: &Snapshot,
        title: String,
        position: Position,
        change: Change,
    ) -> Command {
        let document = &snapshot.document;
        let version = Some(document.version).filter(|_| !matches!(change, Change::Create));
        let (uri, file, kernel) = (document.uri.clone(), self.file.clone(), self.name.clone());
        let order = Order { uri, position, version, file, kernel, change };
        Command::new(
            title,
            COMMAND.into(),
            serde_json::to_value(order).ok().map(|value| vec![value]),
        )
    }
}

/// The kernels in those of the project's files that have one of `words`, or in all.
fn project_kernels(snapshot: &Snapshot, words: &[&str]) -> Vec<Found> {
    let (workspace, caller) = (&snapshot.workspace, locate(&snapshot.document.path));
    let (top, depth) = match project_top(&caller) {
        Some(top) => (top, None),
        None => (caller.parent().unwrap_or(&caller), Some(2)),
    };
    let walk = ignore::WalkBuilder::new(top).max_depth(depth).require_git(false).build();
    let paths = walk.take(MOST_ENTRIES).flatten().map(|entry| entry.into_path());
    let is_wanted = |path: &PathBuf| {
        workspace.read(path).is_some_and(|bytes| {
            let text = String::from_utf8_lossy(&bytes);
            !is_generated(&bytes) && words.iter().any(|word| text.contains(word))
        })
    };
    let files = paths.filter(|path| target_of(path).is_some()).filter(is_wanted).sorted();
    let kernels = files.flat_map(|file| {
        let listed = Kernels::read(&file, &caller, workspace).map(|kernels| kernels.list());
        let names = listed.into_iter().flatten().map(|(name, _)| name);
        names.map(move |name| Found { file: file.clone(), name })
    });
    kernels.collect()
}

fn wrap<'s>(
    snapshot: &'s Snapshot,
    file: &Path,
    kernel: &str,
) -> std::result::Result<(Kernels<'s>, Wrapping), String> {
    let kernels = Kernels::read(file, &locate(&snapshot.document.path), &snapshot.workspace)?;
    match kernels.wrap(kernel, Settings::default(), true) {
        Ok(wrapping) => Ok((kernels, wrapping)),
        Err(Unplanned::Refused(reason) | Unplanned::Misused(reason)) => Err(reason),
        Err(Unplanned::Open(questions)) => Err(questions.iter().map(|q| &q.reason).join("; ")),
    }
}

fn open(snapshot: &Snapshot) -> Option<Source<'_>> {
    snapshot.editor.creates_files.then(|| state::open(snapshot))?
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

pub fn actions(snapshot: &Snapshot, params: &CodeActionParams) -> Vec<CodeActionOrCommand> {
    let is_wanted = is_among(KIND, params.context.only.as_deref());
    let (Range { start, end }, text) = (params.range, &snapshot.document.text);
    if !is_wanted || start.line != end.line {
        return Vec::new();
    }
    let line = text.line(start.line);
    let content = String::from_utf8_lossy(&text.bytes()[line.clone()]).into_owned();
    let is_blank = content.trim().is_empty();
    let callees = content.split('(').rev().skip(1);
    let callees = callees.filter_map(|code| code.trim_end().rsplit(|c| !is_word(c)).next());
    let callees =
        callees.filter(|name| !["", "for", "if", "while", "switch", "sizeof"].contains(name));
    let words = callees.map(|name| name.strip_suffix(SUFFIX).unwrap_or(name)).collect_vec();
    let mut kernels = match (is_blank, &words[..]) {
        (true, _) => project_kernels(snapshot, &[""]),
        (false, [_, ..]) if snapshot.document.is_c => project_kernels(snapshot, &words),
        (false, _) => Vec::new(),
    };
    kernels.retain(|kernel| is_blank || words.contains(&kernel.name.as_str()));
    let Some(source) = kernels.first().and_then(|_| open(snapshot)) else { return Vec::new() };
    let Some(site) = Site::at(&source, line.start) else { return Vec::new() };

    let offer = |kernel: &Found| {
        if is_blank {
            let title = format!("Call kernel {}", kernel.label());
            return site
                .is_between_statements()
                .then(|| kernel.command(snapshot, title, start, Change::Insert));
        }
        let wrapper = format!("{}{SUFFIX}", kernel.name);
        let is_open =
            |name: &String| [&kernel.name, &wrapper].contains(&name) && !site.declares(name);
        let (name, call) = site.calls().into_iter().find(|(name, _)| is_open(name))?;
        let header = format!("{wrapper}.h");
        let exists = snapshot.workspace.exists(&snapshot.document.path.with_file_name(&header));
        let title = match exists {
            true if name == wrapper && site.has_included(&header) => return None,
            true => format!("Use the wrapper for kernel {}", kernel.label()),
            false => format!("Create the wrapper for kernel {}", kernel.label()),
        };
        Some(kernel.command(snapshot, title, text.position(call.offset()), Change::Adopt))
    };
    let action = |command: Command| for_editor(snapshot.editor, running(KIND, command));
    kernels.iter().filter_map(offer).filter_map(action).collect()
}

pub fn completions(snapshot: &Snapshot, position: Position) -> Option<Vec<CompletionItem>> {
    let text = &snapshot.document.text;
    let (line, end) = (text.line(position.line).start, text.offset(position));
    let before = String::from_utf8_lossy(&text.bytes()[line..end]).into_owned();
    let typed =
        Some(before.trim_start()).filter(|word| !word.is_empty() && word.chars().all(is_word))?;
    let stem = typed.rsplit_once('_').filter(|(_, end)| SUFFIX[1..].starts_with(end));
    let mut kernels = project_kernels(snapshot, &[stem.map_or(typed, |(stem, _)| stem)]);
    kernels.retain(|kernel| format!("{}{SUFFIX}", kernel.name).starts_with(typed));
    let source = kernels.first().and_then(|_| open(snapshot))?;
    let site = Site::at(&source, end - typed.len()).filter(Site::is_between_statements)?;

    let item = |kernel: &Found| {
        let (_, wrapping) = wrap(snapshot, &kernel.file, &kernel.name).ok()?;
        let (format, new_text) = if snapshot.editor.takes_snippets {
            let stops =
                wrapping.parameters.iter().zip(1..).map(|(name, at)| format!("${{{at}:{name}}}"));
            let lines = site.statement(&wrapping, &stops.format(", ").to_string());
            (InsertTextFormat::SNIPPET, lines.join("\n").replace('\\', "\\\\"))
        } else {
            let lines = site.statement(&wrapping, &wrapping.parameters.join(", "));
            (InsertTextFormat::PLAIN_TEXT, lines.iter().map(|line| line.trim()).join(" "))
        };
        let range = Range::new(text.position(site.offset()), position);
        Some(CompletionItem {
            label: kernel.label(),
            kind: Some(CompletionItemKind::FUNCTION),
            detail: Some(wrapping.prototype.clone()),
            documentation: Some(Documentation::String(wrapping.summary.join("\n"))),
            filter_text: Some(wrapping.name.clone()),
            insert_text_format: Some(format),
            text_edit: Some(TextEdit::new(range, new_text).into()),
            additional_text_edits: Some(edit::insertions(
                &snapshot.document,
                &site.includes(&wrapping),
            )),
            command: Some(kernel.command(
                snapshot,
                "Create the wrapper".into(),
                position,
                Change::Create,
            )),
            ..CompletionItem::default()
        })
    };
    Some(kernels.iter().filter_map(item).collect())
}

/// The change that an order calls for, and how to build afterwards.
fn fulfil(snapshot: &Snapshot, order: &Order) -> Outcome<(kernlift_core::Change, Advice)> {
    let document = &snapshot.document;
    let (kernels, wrapping) = wrap(snapshot, &order.file, &order.kernel)?;
    let source = open(snapshot).ok_or("this file cannot be read as C or Java")?;
    let site = |position| {
        Site::at(&source, document.text.offset(position)).ok_or("the call is in no function")
    };
    let insertions = match order.change {
        Change::Insert => site(Position::new(order.position.line, 0))?
            .insertions(&wrapping, &wrapping.parameters.join(", ")),
        Change::Adopt => site(order.position)?
            .completion(&wrapping)
            .ok_or(format!("the call does not fit {}", wrapping.prototype))?,
        Change::Create => Vec::new(),
    };

    let mut change = proposal::adding(document, &wrapping.files, &insertions);
    change.files.extend(wrapping.renewals.iter().map(|file| FileChange {
        path: locate(&document.path).with_file_name(&file.path),
        before: Some(file.before.as_slice().into()),
        after: Some(file.text.clone()),
        is_edited: false,
    }));
    Ok((change, kernels.build_advice(&wrapping)))
}

impl Server {
    pub(super) async fn call_kernel(&self, arguments: Vec<Value>) -> Result<Outcome<Done>> {
        let order: Order = argument(arguments)?;
        loop {
            let document = self.document(&order.uri);
            let document = document
                .filter(|open| order.version.is_none_or(|version| version == open.version))
                .ok_or_else(stale)?;
            let outcome = self.place_call(&document, order.clone()).await;
            // After a completion the user types on, and the wrapper is needed all the same.
            let has_changed =
                self.document(&order.uri).is_some_and(|now| !Arc::ptr_eq(&now, &document));
            if !(outcome.is_err() && has_changed && matches!(order.change, Change::Create)) {
                return outcome;
            }
        }
    }

    async fn place_call(&self, document: &Arc<Document>, order: Order) -> Result<Outcome<Done>> {
        let permit = self.permit(document).await?;
        let message = format!("The wrapper of {} is ready.", order.kernel);
        let work = move |snapshot: &Snapshot| Ok(fulfil(snapshot, &order));
        let (change, advice) = match self.analyse(document.clone(), work).await? {
            Ok(planned) => planned,
            Err(reason) => return Ok(Err(reason)),
        };
        Ok(self
            .carry_out(permit, &change)
            .await?
            .map(|()| Done::after(&change, document, message).with_commands(advice, document)))
    }
}
