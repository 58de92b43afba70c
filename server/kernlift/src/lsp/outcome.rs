//! What a command gives back.

use std::sync::Mutex;

use kernlift_core::Change;
use kernlift_driver::isolate::locked;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_lsp_server::ls_types::{Command, Uri};

use super::document::Document;
use super::vocabulary::{SHOW_EXTRACTION, SHOW_REFUSAL};

#[derive(Clone, Deserialize, Serialize)]
pub struct Extracted {
    pub kernel: Uri,
    pub source: Uri,
    /// All that were created or changed.
    pub files: Vec<Uri>,
    pub build: String,
    pub advice: String,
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
    #[serde(skip)]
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
}

impl From<Extracted> for Done {
    fn from(extracted: Extracted) -> Done {
        Done { files: extracted.files.clone(), extraction: Some(extracted), message: None }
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
