//! The actions for an extracted loop, and those for a refused one.

use kernlift_core::{Guarded, Refused, Selected, Source, may_have_guards};
use tower_lsp_server::ls_types::{
    CodeAction, CodeActionOrCommand, CodeActionParams, CodeActionResponse, Command, Range,
};

use super::editor::Editor;
use super::loop_request::{self, command};
use super::state::Snapshot;
use super::vocabulary::{self, OFFERS, QUICK_FIX, REWRITE, is_among};
use super::{diagnostics, edit};

/// Why a loop does not become a kernel.
#[derive(Clone, Copy, PartialEq)]
pub enum Stays {
    Refused,
    /// It can be extracted as a block.
    AroundKernels,
}

pub fn running(kind: &'static str, command: Command) -> CodeAction {
    let (title, kind) = (command.title.clone(), Some(kind.into()));
    CodeAction { title, kind, command: Some(command), ..CodeAction::default() }
}

fn for_guard(snapshot: &Snapshot, guard: &Guarded, range: Range) -> Vec<CodeAction> {
    let action = |kind, title: &str, name, target| {
        running(kind, command(title, name, &snapshot.document, range, target))
    };
    let mut actions = Vec::new();
    if let Some((diagnostic, true)) = diagnostics::staleness(snapshot, guard) {
        let fix = action(QUICK_FIX, vocabulary::REGENERATE_TITLE, vocabulary::REGENERATE, None);
        actions.push(CodeAction { diagnostics: Some(vec![diagnostic]), ..fix });
    }
    actions.push(action(REWRITE, "Open kernel", vocabulary::OPEN_KERNEL, None));
    let present = guard.kernel().map(|(target, _)| target);
    for offer in OFFERS.iter().filter(|offer| Some(offer.target) != present) {
        let title = format!("Switch kernel to {}", offer.name);
        actions.push(action(REWRITE, &title, vocabulary::REGENERATE, Some(offer.target)));
    }
    actions.push(action(REWRITE, "Undo extraction", vocabulary::UNDO, None));
    actions
}

fn ways_round(snapshot: &Snapshot, selected: &Selected, refused: &Refused) -> Vec<CodeAction> {
    let document = &snapshot.document;
    let mut actions = Vec::from_iter(refused.refusal.pragma.as_ref().map(|words| CodeAction {
        title: format!("Add #pragma kernlift {words}"),
        kind: Some(QUICK_FIX.into()),
        edit: Some(edit::of_insertions(snapshot, &[selected.pragma(words)])),
        ..CodeAction::default()
    }));
    for start in
        selected.movable_inner_loops().into_iter().filter(|_| snapshot.editor.creates_files)
    {
        let at = document.text.range(start..start);
        actions.extend(OFFERS.map(|offer| {
            let line = at.start.line + 1;
            let title = format!("Extract the inner loop on line {line} to {}", offer.name);
            running(
                QUICK_FIX,
                command(title, vocabulary::EXTRACT, document, at, Some(offer.target)),
            )
        }));
    }
    actions
}

fn for_refusal(snapshot: &Snapshot, source: &Source, range: Range) -> Vec<CodeAction> {
    let ways = match source.select(snapshot.document.text.offsets(range)) {
        Ok(None) => return Vec::new(),
        Ok(Some(selected)) => match selected.obstacle() {
            None => return Vec::new(),
            Some(refused) => ways_round(snapshot, &selected, &refused),
        },
        Err(_) => Vec::new(),
    };
    let title = "Why can't this loop run on the GPU?";
    let why = command(title, vocabulary::EXPLAIN, &snapshot.document, range, None);
    [running(QUICK_FIX, why)].into_iter().chain(ways).collect()
}

pub fn list(
    snapshot: &Snapshot,
    params: &CodeActionParams,
    stays: Option<Stays>,
) -> CodeActionResponse {
    let Snapshot { editor, document, .. } = snapshot;
    let only = params.context.only.as_deref();
    let has_guards = may_have_guards(&document.text.bytes());
    if !(stays.is_some() || has_guards)
        || ![QUICK_FIX, REWRITE].iter().any(|kind| is_among(kind, only))
    {
        return Vec::new();
    }
    let Ok(source) = snapshot.source() else { return Vec::new() };
    let actions = match loop_request::guard_at(&source, snapshot, params.range) {
        Some(guard) => for_guard(snapshot, &guard, params.range),
        None if stays == Some(Stays::Refused) => for_refusal(snapshot, &source, params.range),
        // VS Code lists quick fixes first, and the block's extraction is the better choice.
        None if stays.is_some() => {
            let actions = for_refusal(snapshot, &source, params.range).into_iter();
            actions.map(|action| CodeAction { kind: Some(REWRITE.into()), ..action }).collect()
        }
        None => Vec::new(),
    };
    let wanted = |action: &CodeAction| action.kind.iter().any(|kind| is_among(kind.as_str(), only));
    actions.into_iter().filter(wanted).filter_map(|action| for_editor(*editor, action)).collect()
}

/// An editor that takes no actions gets their commands.
pub fn for_editor(editor: Editor, action: CodeAction) -> Option<CodeActionOrCommand> {
    if editor.takes_actions { Some(action.into()) } else { action.command.map(Into::into) }
}
