//! Runs the server's commands, and tells the user what came of them.

use std::sync::Mutex;

use itertools::Itertools;
use kernlift_core::Change;
use kernlift_driver::isolate::locked;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::{Command, ExecuteCommandParams, MessageType, Uri};

use super::document::Document;
use super::{Server, call, file_path, orders, scan};

const SHOW_EXTRACTION: &str = "kernlift.showExtraction";
const SHOW_REFUSAL: &str = "kernlift.showRefusal";
pub const ALL: [&str; 5] =
    [SHOW_EXTRACTION, SHOW_REFUSAL, call::COMMAND, scan::COMMAND, orders::PREVIEW];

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

/// A failure is a message for the user.
pub type Outcome<T> = std::result::Result<T, String>;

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

    fn take(&self) -> Vec<Extracted> {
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

fn build_message(Extracted { source, build, refused, .. }: &Extracted) -> String {
    let path = file_path(source).unwrap_or_default();
    let folder = path.parent().unwrap_or(&path).display();
    let stay = refused.iter().map(|reason| format!("Left on the CPU, {reason}. ")).join("");
    format!("{stay}Save all files, then in the folder {folder}, build with: {build}")
}

pub fn argument<T: DeserializeOwned>(arguments: Vec<Value>) -> Result<T> {
    let (argument,) = serde_json::from_value(arguments.into())
        .map_err(|cause| Error::invalid_params(format!("wrong arguments: {cause}")))?;
    Ok(argument)
}

impl Server {
    pub(super) async fn run(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let ExecuteCommandParams { command, arguments, .. } = params;
        let outcome = match command.as_str() {
            call::COMMAND => self.call_kernel(arguments).await?,
            scan::COMMAND => return Ok(Some(json!(self.scan(argument(arguments)?).await?))),
            orders::PREVIEW => return Ok(Some(json!(self.preview(argument(arguments)?).await?))),
            SHOW_EXTRACTION if arguments.is_empty() => Ok(self.adopt(self.applied()?)),
            SHOW_EXTRACTION => Ok(self.adopt(argument(arguments)?)),
            SHOW_REFUSAL => Err(argument(arguments)?),
            name if orders::ALL.contains(&name) => self.obey(name, argument(arguments)?).await?,
            other => return Err(Error::invalid_params(format!("kernlift has no command {other}"))),
        };
        Ok(self.tell(outcome).await)
    }

    /// A menu also resolves actions that are only pointed at. But a kernel's file is always new,
    /// so it exists only for the one that was applied.
    fn applied(&self) -> Result<Extracted> {
        let exists =
            |uri| self.document(uri).is_some() || file_path(uri).is_some_and(|path| path.exists());
        let all = self.session.resolved.take();
        let found = all.iter().rfind(|extracted| exists(&extracted.kernel)).cloned();
        found.ok_or_else(|| Error::invalid_params("no extraction has been applied"))
    }

    /// Takes charge of the files that the editor has created for an action.
    fn adopt(&self, extracted: Extracted) -> Done {
        if let Some(document) = self.document(&extracted.source) {
            let created = extracted.files.iter().filter(|uri| **uri != extracted.source);
            self.session.history.follow(
                &document,
                &created.filter_map(file_path).collect_vec(),
                &[],
            );
        }
        extracted.into()
    }

    /// Shows the outcome, and returns the command's result. The extension has its own way
    /// to show an extraction.
    async fn tell(&self, outcome: Outcome<Done>) -> Option<Value> {
        let done = match outcome {
            Ok(done) => done,
            Err(reason) => {
                self.warn(reason).await;
                return None;
            }
        };
        let extraction = done.extraction.as_ref().filter(|_| !self.editor().has_extension);
        if let Some(message) = done.message.clone().or(extraction.map(build_message)) {
            self.client.show_message(MessageType::INFO, message).await;
        }
        Some(json!(done))
    }
}
