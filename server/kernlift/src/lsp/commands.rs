//! Runs the server's commands, and tells the user what came of them.

use itertools::Itertools;
use kernlift_core::Sources;
use kernlift_driver::workspace::locate;
use serde_json::{Value, json};
use tower_lsp_server::jsonrpc::{Error, Result};
use tower_lsp_server::ls_types::{ExecuteCommandParams, MessageType, TextDocumentIdentifier};

use super::outcome::{Done, Extracted};
use super::protocol::{Outcome, argument, file_path, optional};
use super::state::Server;
use super::vocabulary::{self, SHARES, SHOW_EXTRACTION, SHOW_REFUSAL};
use super::{call, loop_commands, runs, scan};

pub const ALL: [&str; 6] =
    [SHARES, SHOW_EXTRACTION, SHOW_REFUSAL, call::COMMAND, scan::COMMAND, vocabulary::PREVIEW];

impl Server {
    pub(super) async fn run(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let ExecuteCommandParams { command, arguments, work_done_progress_params } = params;
        let outcome = match command.as_str() {
            call::COMMAND => self.call_kernel(arguments).await?,
            scan::COMMAND => return Ok(Some(json!(self.scan(optional(arguments)?).await?))),
            SHARES => {
                let TextDocumentIdentifier { uri } = argument(arguments)?;
                let path = locate(&file_path(&uri).unwrap_or_default());
                let text = self.workspace().read(&path).unwrap_or_default();
                return Ok(Some(json!(self.session.shares.of(&path, &text))));
            }
            name if runs::ALL.contains(&name) => {
                let token = work_done_progress_params.work_done_token;
                return Ok(Some(json!(self.run_program(name, optional(arguments)?, token).await)));
            }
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
    /// to show commands.
    async fn tell(&self, outcome: Outcome<Done>) -> Option<Value> {
        let done = match outcome {
            Ok(done) => done,
            Err(reason) => {
                self.warn(reason).await;
                return None;
            }
        };
        let commands = done.commands.as_ref().zip(done.source.as_ref());
        let how = commands.map(|(commands, source)| commands.message(source));
        let message = done.message.iter().chain(&how).join(" ");
        if !(message.is_empty() || self.editor().has_extension && how.is_some()) {
            self.client.show_message(MessageType::INFO, message).await;
        }
        Some(json!(done))
    }
}
