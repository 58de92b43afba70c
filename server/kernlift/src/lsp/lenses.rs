//! Code lenses. In a long file only the functions near the user's attention are analysed. Any other
//! loop gets placeholders, which an editor resolves as they come into view.
//!
//! Resolving cannot remove a lens, so the editor is then told to ask for the list again. Placeholders
//! are answered in full all the same, as Neovim 0.12 ignores that once the buffer has been edited.

use itertools::Itertools;
use kernlift_core::{Candidate, Source, may_have_guards};
use kernlift_driver::isolate::catching;
use kernlift_driver::workspace::locate;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::{CodeLens, Command, Range, Uri};

use super::loop_request::command;
use super::protocol::stale;
use super::runs::duration;
use super::shares::{Share, percent};
use super::state::{Server, Snapshot, open};
use super::vocabulary::{self, OFFERS};

/// A file of up to so many lines is analysed as a whole, so that no lens shifts as one scrolls.
const SHORT: usize = 2000;

const RUNNING: [(&str, &str); 4] = [
    ("Profile", vocabulary::PROFILE),
    ("Accelerate", vocabulary::ACCELERATE),
    ("Verify", vocabulary::VERIFY),
    ("Build and Run", vocabulary::RUN),
];

/// A placeholder's document and version, and which of the [`OFFERS`] it stands for.
#[derive(Deserialize, Serialize)]
struct Placeholder(Uri, i32, usize);

fn place(snapshot: &Snapshot, start: usize) -> Range {
    snapshot.document.text.range(start..start)
}

/// One for each of the [`OFFERS`], and then any others.
fn commands(snapshot: &Snapshot, Candidate { start, form, .. }: Candidate) -> Vec<Command> {
    let (document, range) = (&snapshot.document, place(snapshot, start));
    let offers = OFFERS.map(|offer| {
        command(offer.title(Some(form)), vocabulary::EXTRACT, document, range, Some(offer.target))
    });
    let preview = || command("Preview…", vocabulary::SHOW_PREVIEW, document, range, None);
    offers.into_iter().chain(snapshot.editor.has_extension.then(preview)).collect()
}

fn candidates(source: &Source, function: usize) -> Vec<Candidate> {
    catching(|| source.candidates(function)).unwrap_or_default()
}

/// Each loop's share of the time, and above `main` the commands that run the program.
fn for_program(snapshot: &Snapshot, source: &Source) -> Vec<CodeLens> {
    let document = &snapshot.document;
    let lens = |start: usize, title: String, name: &str| {
        let command = Command::new(title, name.into(), Some(vec![json!({ "uri": document.uri })]));
        CodeLens { range: place(snapshot, start), command: Some(command), data: None }
    };
    let shares = snapshot.session.shares.of(&locate(&document.path), &document.text.bytes());
    let shares = shares.into_iter().map(|Share { line, share, seconds }| {
        let line = document.text.line(line as u32 - 1);
        let start = line.end - document.text.as_str()[line].trim_start().len();
        let title = format!("{} of the time ({})", percent(share), duration(seconds));
        lens(start, title, vocabulary::SHOW_REPORT)
    });
    let mains =
        source.functions().filter(|function| function.name.rsplit('.').next() == Some("main"));
    let commands = mains.flat_map(|main| {
        RUNNING.map(|(title, name)| lens(main.range.start, title.to_owned(), name))
    });
    commands.chain(shares).collect()
}

/// Pauses and gives up between functions, as the snapshot's turn says.
pub fn list(snapshot: &Snapshot) -> Option<Vec<CodeLens>> {
    snapshot.session.preferences.shows_lenses().then_some(())?;
    let (source, document) = (open(snapshot)?, &snapshot.document);
    let mut lenses = for_program(snapshot, &source);
    let mut add = |start: usize, command, data| {
        lenses.push(CodeLens { range: place(snapshot, start), command, data })
    };
    let bytes = document.text.bytes();
    let guards = may_have_guards(&bytes).then(|| source.guards_near(0..bytes.len()));
    for guard in guards.into_iter().flatten().take_while(|_| snapshot.turn.proceed()) {
        let start = guard.statement.start;
        for (title, name) in [
            ("Open kernel", vocabulary::OPEN_KERNEL),
            (vocabulary::REGENERATE_TITLE, vocabulary::REGENERATE),
            ("Undo extraction", vocabulary::UNDO),
        ] {
            add(start, Some(command(title, name, document, place(snapshot, start), None)), None);
        }
    }
    let may_wait = snapshot.editor.refreshes_lenses && source.text().line_count() > SHORT;
    let functions = (0..source.function_count()).filter(|_| snapshot.editor.creates_files);
    let (near, far): (Vec<_>, Vec<_>) = functions.partition(|&function| {
        !may_wait || document.attention.covers(document.text.range(source.function_range(function)))
    });
    for function in near.into_iter().take_while(|_| snapshot.turn.proceed()) {
        for found in candidates(&source, function) {
            commands(snapshot, found).into_iter().for_each(|it| add(found.start, Some(it), None));
        }
    }
    let waiting = source.possible_candidates(&far).into_iter();
    for (start, offer) in waiting.cartesian_product(0..OFFERS.len()) {
        add(start, None, Some(json!(Placeholder(document.uri.clone(), document.version, offer))));
    }
    Some(lenses)
}

fn resolved(snapshot: &Snapshot, range: Range, offer: usize) -> Option<Command> {
    let (source, start) = (open(snapshot)?, snapshot.document.text.offset(range.start));
    let around = (0..source.function_count())
        .filter(|&function| source.function_range(function).contains(&start));
    let mut all = around.flat_map(|function| candidates(&source, function));
    commands(snapshot, all.find(|found| found.start == start)?).into_iter().nth(offer)
}

impl Server {
    /// A placeholder above a loop that has no lenses gets an empty command.
    pub(super) async fn resolve_lens(&self, lens: CodeLens) -> Result<CodeLens> {
        let CodeLens { range, data: Some(data), .. } = lens else { return Ok(lens) };
        let Placeholder(uri, version, offer) = serde_json::from_value(data)
            .map_err(|cause| Error::invalid_params(format!("not a lens of kernlift: {cause}")))?;
        let document =
            self.document(&uri).filter(|now| now.version == version).ok_or_else(stale)?;
        if document.attention.note(range) {
            self.refresh_lenses();
        }
        let command = self.analyse(document, move |snapshot| Ok(resolved(snapshot, range, offer)));
        Ok(CodeLens { range, command: Some(command.await?.unwrap_or_default()), data: None })
    }
}
