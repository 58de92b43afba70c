//! What a command gives back.

use std::sync::Mutex;

use itertools::Itertools;
use kernlift_core::{Advice, Change};
use kernlift_driver::isolate::locked;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp_server::ls_types::{Command, Uri};

use super::document::Document;
use super::protocol::file_path;
use super::vocabulary::{SHOW_EXTRACTION, SHOW_REFUSAL};

/// How to build and run a program.
#[derive(Clone, Deserialize, Serialize)]
pub struct Commands {
    pub build: String,
    #[serde(default)]
    pub run: String,
    /// Where both are to run.
    pub folder: Option<Uri>,
    /// What they are known to lack.
    pub warning: Option<String>,
    pub advice: String,
}

impl Commands {
    pub fn new(advice: Advice, document: &Document) -> Commands {
        let (folder, warning) = (Some(document.uri_of(&advice.folder)), advice.warning());
        Commands { build: advice.command, run: advice.run, folder, warning, advice: advice.text }
    }

    /// For an editor that only shows messages. The command comes last, so that it is easy to copy.
    pub fn message(&self, source: &Uri) -> String {
        let beside = || Some(file_path(source)?.parent()?.to_owned());
        let folder = self.folder.as_ref().and_then(file_path).or_else(beside).unwrap_or_default();
        let warning = self.warning.as_ref().map(|text| format!("{text} ")).unwrap_or_default();
        let whole =
            [&self.build, &self.run].into_iter().filter(|part| !part.is_empty()).join(" && ");
        let folder = folder.components().as_path().display();
        format!("{warning}Save all files, then in the folder {folder}, build and run with: {whole}")
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Extracted {
    pub kernel: Uri,
    pub source: Uri,
    /// All that were created or changed.
    pub files: Vec<Uri>,
    #[serde(flatten)]
    pub commands: Commands,
    /// The loops that stay, of several that were asked for.
    #[serde(default)]
    pub refused: Vec<String>,
}

/// The result of a command that succeeded.
#[derive(Default, Serialize)]
pub struct Done {
    /// Those that must be saved before the program is built.
    pub files: Vec<Uri>,
    pub extraction: Option<Extracted>,
    /// The source whose program has to be built otherwise than before, and how.
    pub source: Option<Uri>,
    pub commands: Option<Commands>,
    pub message: Option<String>,
}

impl Done {
    pub fn saying(message: impl Into<String>) -> Done {
        Done { message: Some(message.into()), ..Done::default() }
    }

    /// The source has to be saved even if the change leaves it alone, as it was made for that text.
    pub fn after(change: &Change, source: &Document, message: String) -> Done {
        let written = change.files.iter().filter(|file| file.after.is_some());
        let files = written.map(|file| source.uri_of(&file.path)).chain([source.uri.clone()]);
        Done { files: files.collect(), ..Done::saying(message) }
    }

    pub fn with_commands(self, advice: Advice, source: &Document) -> Done {
        Done {
            source: Some(source.uri.clone()),
            commands: Some(Commands::new(advice, source)),
            ..self
        }
    }
}

impl From<Extracted> for Done {
    fn from(extracted: Extracted) -> Done {
        let stay = extracted.refused.iter().map(|reason| format!("Left on the CPU, {reason}."));
        Done {
            files: extracted.files.clone(),
            source: Some(extracted.source.clone()),
            commands: Some(extracted.commands.clone()),
            message: stay.reduce(|all, next| all + " " + &next),
            extraction: Some(extracted),
        }
    }
}

/// The extractions whose actions have been resolved, latest last.
///
/// A command's argument does not always come back: Helix runs the command that an action had when
/// it was listed.
#[derive(Default)]
pub struct Resolved(Mutex<Vec<Extracted>>);

impl Resolved {
    pub fn remember(&self, extracted: Extracted) {
        let mut all = locked(&self.0);
        all.retain(|known| known.kernel != extracted.kernel);
        all.push(extracted);
    }

    pub fn take(&self) -> Vec<Extracted> {
        std::mem::take(&mut locked(&self.0))
    }
}

/// With no argument, it stands for the one of the [`Resolved`] extractions that was applied.
pub fn show_extraction(extracted: Option<&Extracted>) -> Command {
    let arguments = extracted.map(|extraction| vec![json!(extraction)]);
    Command::new("Show the kernel".into(), SHOW_EXTRACTION.into(), arguments)
}

pub fn show_refusal(title: String, explanation: &str) -> Command {
    Command::new(title, SHOW_REFUSAL.into(), Some(vec![json!(explanation)]))
}
