//! Runs the server's commands, and tells the user what came of them.

use itertools::Itertools;
use serde_json::{Value, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::{ExecuteCommandParams, MessageType};

use super::outcome::{Done, Extracted};
use super::protocol::{Outcome, argument, file_path};
use super::state::Server;
use super::vocabulary::{self, SHOW_EXTRACTION, SHOW_REFUSAL};
use super::{call, loop_commands, scan};

pub const ALL: [&str; 5] =
    [SHOW_EXTRACTION, SHOW_REFUSAL, call::COMMAND, scan::COMMAND, vocabulary::PREVIEW];

fn build_message(Extracted { source, build, refused, .. }: &Extracted) -> String {
    let path = file_path(source).unwrap_or_default();
    let folder = path.parent().unwrap_or(&path).display();
    let stay = refused.iter().map(|reason| format!("Left on the CPU, {reason}. ")).join("");
    format!("{stay}Save all files, then in the folder {folder}, build with: {build}")
}

impl Server {
    pub(super) async fn run(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let ExecuteCommandParams { command, arguments, .. } = params;
        let outcome = match command.as_str() {
            call::COMMAND => self.call_kernel(arguments).await?,
            scan::COMMAND => return Ok(Some(json!(self.scan(argument(arguments)?).await?))),
            vocabulary::PREVIEW => {
                return Ok(Some(json!(self.preview(argument(arguments)?).await?)));
            }
            SHOW_EXTRACTION if arguments.is_empty() => Ok(self.adopt(self.applied()?)),
            SHOW_EXTRACTION => Ok(self.adopt(argument(arguments)?)),
            SHOW_REFUSAL => Err(argument(arguments)?),
            name if loop_commands::ALL.contains(&name) => {
                self.run_on_loop(name, argument(arguments)?).await?
            }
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
