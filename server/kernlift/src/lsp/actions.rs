//! Lists and resolves the code actions.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

use itertools::Itertools;
use kernlift_core::{Choices, Form, Outlook, Refused, Source, Text, is_generated};
use serde::{Deserialize, Serialize};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionDisabled, CodeActionKind, CodeActionOrCommand, CodeActionParams,
    CodeActionResponse, Uri,
};

use super::document::Document;
use super::fixes::Stays;
use super::proposal::{Proposal, whole_function};
use super::protocol::{REQUEST_FAILED, error, stale};
use super::state::Snapshot;
use super::vocabulary::{self, OFFERS, Offer, is_among};
use super::{edit, fixes, flags, loop_request, outcome};

const EACH: &str = "refactor.extract.loops";

/// What a listed action carries, so that it can be resolved later.
#[derive(Deserialize, Serialize)]
pub struct Ticket {
    pub uri: Uri,
    revision: String,
    selection: Range<usize>,
    kind: String,
}

/// Versions start again when a file is reopened, so the text counts too.
fn revision(document: &Document) -> String {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(document.text.bytes());
    format!("{}-{hash:x}", document.version)
}

/// Why there is no extraction.
struct Obstacle(String);

impl From<Refused> for Obstacle {
    fn from(refused: Refused) -> Obstacle {
        Obstacle(refused.explanation())
    }
}

impl From<String> for Obstacle {
    fn from(reason: String) -> Obstacle {
        Obstacle(reason)
    }
}

/// The actions for the selected loop or block, if there is one, and whether that loop stays on the host.
fn for_one(
    snapshot: &Snapshot,
    source: &Source,
    selection: &Range<usize>,
    offers: &[Offer],
) -> std::result::Result<(Vec<CodeAction>, bool), Obstacle> {
    let Some(selected) = source.select(selection.clone())? else { return Ok(Default::default()) };
    let Outlook { form, hindrance } = selected.outlook()?;
    let choices = ready(snapshot)?;
    let action = |offer: &Offer| {
        let extract = || Ok(selected.extract(offer.target, &choices)?.into());
        listed(snapshot, offer, offer.action(Some(form)), selection, extract)
    };
    Ok((offers.iter().map(action).try_collect()?, hindrance.is_some()))
}

/// The actions that give each of several loops a kernel. Unless they are asked for by kind, they
/// come only on a function's heading and for a selection of separate loops.
fn for_each(
    snapshot: &Snapshot,
    source: &Source,
    selection: &Range<usize>,
    only: Option<&[CodeActionKind]>,
) -> std::result::Result<Vec<CodeAction>, Obstacle> {
    let offers = OFFERS.iter().filter(|offer| is_among(offer.each_kind, only)).collect_vec();
    let is_asked = only.into_iter().flatten().any(|kind| kind.as_str().starts_with(EACH));
    let is_heading =
        || source.function_at(selection.start).is_some_and(|f| selection.end <= f.body);
    if offers.is_empty()
        || !(is_asked || is_heading() || source.has_separate_loops(selection.clone()))
    {
        return Ok(Vec::new());
    }
    let (place, range) = match whole_function(source, selection) {
        Some((name, range)) => (name, range),
        None => ("the selection", selection.clone()),
    };
    let count = source.survey(range).movable.len();
    let action = |offer: &&Offer| {
        let title = match count {
            1 => format!("Extract 1 loop in {place} to {}", offer.name),
            _ => format!("Extract {count} loops in {place} to {}, a kernel each", offer.name),
        };
        let action = CodeAction { title, kind: Some(offer.each_kind.into()), ..Default::default() };
        let choices = ready(snapshot)?;
        let extract = || Ok(Proposal::each(source, selection.clone(), offer.target, &choices)?);
        listed(snapshot, offer, action, selection, extract)
    };
    offers.iter().filter(|_| count > usize::from(!is_asked)).map(action).collect()
}

/// Fails where no loop can be extracted, because of the settings or the editor.
fn ready(snapshot: &Snapshot) -> std::result::Result<Choices, Obstacle> {
    let choices = snapshot.choices(None)?;
    if !(snapshot.editor.creates_files && snapshot.editor.takes_actions) {
        let reason = "this editor does not let a language server create files";
        return Err(Obstacle(format!("{reason}; use `kernlift extract`")));
    }
    Ok(choices)
}

/// `action` with a ticket, or with its edit for an editor that cannot ask for it later. The
/// extension gets the command of a lens, so that both leave the same step to undo.
fn listed(
    snapshot: &Snapshot,
    offer: &Offer,
    action: CodeAction,
    selection: &Range<usize>,
    extract: impl FnOnce() -> std::result::Result<Proposal, Obstacle>,
) -> std::result::Result<CodeAction, Obstacle> {
    if snapshot.editor.has_extension {
        let (document, each) = (&snapshot.document, action.kind == Some(offer.each_kind.into()));
        let range = document.text.range(selection.clone());
        let order = loop_request::LoopRequest::new(document, range, Some(offer.target), each);
        let command = Some(order.command(action.title.clone(), vocabulary::EXTRACT));
        return Ok(CodeAction { command, ..action });
    }
    if !snapshot.editor.resolves_edits {
        return Ok(complete(snapshot, action, extract()?));
    }
    let ticket = Ticket {
        uri: snapshot.document.uri.clone(),
        revision: revision(&snapshot.document),
        selection: selection.clone(),
        kind: action.kind.iter().map(CodeActionKind::as_str).collect(),
    };
    let command = Some(outcome::show_extraction(None));
    Ok(CodeAction { data: Some(serde_json::json!(ticket)), command, ..action })
}

fn complete(snapshot: &Snapshot, action: CodeAction, proposal: Proposal) -> CodeAction {
    let edit = edit::of_proposal(&snapshot.document, &proposal);
    let extracted = proposal.extracted(&snapshot.document);
    let command = outcome::show_extraction(Some(&extracted));
    snapshot.session.resolved.remember(extracted);
    CodeAction { edit: Some(edit), command: Some(command), ..action }
}

pub fn list(snapshot: &Snapshot, params: &CodeActionParams) -> Result<CodeActionResponse> {
    let Snapshot { editor, document, .. } = snapshot;
    let only = params.context.only.as_deref();
    let offers: Vec<_> = OFFERS.into_iter().filter(|offer| is_among(offer.kind, only)).collect();
    if !document.is_source || is_generated(&document.text.bytes()) {
        return Ok(Vec::new());
    }
    let selection = document.text.offsets(params.range);
    let (one, each) = match snapshot.source() {
        Ok(source) => (
            for_one(snapshot, &source, &selection, &offers),
            for_each(snapshot, &source, &selection, only).unwrap_or_default(),
        ),
        Err(reason) if Text::new(document.text.bytes()).has_for_keyword(selection) => {
            (Err(reason.into()), Vec::new())
        }
        Err(_) => (Ok(Default::default()), Vec::new()),
    };
    let stays = match one {
        Ok((_, false)) => None,
        Ok((_, true)) => Some(Stays::AroundKernels),
        Err(_) => Some(Stays::Refused),
    };
    let mut fixes = fixes::list(snapshot, params, stays);
    let learning = flags::fix(snapshot, params, one.is_err());
    let extractions = match one {
        Ok((actions, _)) => actions.into_iter().map_into().collect(),
        // One of the fixes already leads to the reason.
        Err(_) if !editor.takes_disabled && !fixes.is_empty() => Vec::new(),
        Err(obstacle) => offers.iter().map(|offer| offer.refused(snapshot, &obstacle)).collect(),
    };
    fixes.extend(learning);
    Ok([extractions, each.into_iter().map_into().collect(), fixes].concat())
}

pub fn resolve(snapshot: &Snapshot, ticket: &Ticket, action: CodeAction) -> Result<CodeAction> {
    if ticket.revision != revision(&snapshot.document) {
        return Err(stale());
    }
    let offer = OFFERS.iter().find(|offer| [offer.kind, offer.each_kind].contains(&&*ticket.kind));
    let offer = offer.ok_or_else(|| Error::invalid_params("not an action of kernlift"))?;
    let propose = if ticket.kind == offer.kind { Proposal::one } else { Proposal::each };
    let proposal = snapshot.source().and_then(|source| {
        propose(&source, ticket.selection.clone(), offer.target, &snapshot.choices(None)?)
    });
    Ok(complete(snapshot, action, proposal.map_err(|reason| error(REQUEST_FAILED, reason))?))
}

impl Offer {
    fn action(&self, form: Option<Form>) -> CodeAction {
        let title = self.title(form);
        CodeAction { title, kind: Some(self.kind.into()), ..CodeAction::default() }
    }

    fn refused(&self, snapshot: &Snapshot, obstacle: &Obstacle) -> CodeActionOrCommand {
        let explanation = obstacle.0.clone();
        let action = self.action(None);
        let title = format!("Why can't this loop move to {}?", self.name);
        let command = outcome::show_refusal(title.clone(), &explanation);
        if !snapshot.editor.takes_actions {
            command.into()
        } else if snapshot.editor.takes_disabled {
            CodeAction { disabled: Some(CodeActionDisabled { reason: explanation }), ..action }
                .into()
        } else {
            CodeAction { title, command: Some(command), ..action }.into()
        }
    }
}
