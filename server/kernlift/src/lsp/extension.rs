//! What the server asks of kernlift's extension, because the protocol has no way to ask it.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tower_lsp_server::ls_types::Uri;
use tower_lsp_server::ls_types::notification::Notification;

use super::state::Server;

#[derive(Deserialize, Serialize)]
#[serde(tag = "action", content = "uri", rename_all = "camelCase")]
pub enum Chore {
    Save(Uri),
    /// Only if its last edit was an undo or a redo.
    SaveIfUndone(Uri),
    /// The file has been removed.
    Close(Uri),
}

impl Notification for Chore {
    type Params = Chore;
    const METHOD: &'static str = "kernlift/chore";
}

impl Server {
    pub(super) async fn ask_extension(&self, chore: Chore) {
        if self.editor().has_extension {
            self.client.send_notification::<Chore>(chore).await;
        }
    }

    pub(super) async fn close_tabs(&self, paths: impl Iterator<Item = &Path>) {
        for path in paths {
            if let Some(uri) = self.uri_at(path) {
                self.ask_extension(Chore::Close(uri)).await;
            }
        }
    }
}
