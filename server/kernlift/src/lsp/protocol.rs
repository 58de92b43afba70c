//! What every part of the server needs of the protocol: paths, errors and arguments.

use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde_json::Value;
use tower_lsp_server::jsonrpc::{Error, ErrorCode, Result};
use tower_lsp_server::ls_types::Uri;

pub fn file_path(uri: &Uri) -> Option<PathBuf> {
    let is_file = uri.scheme().as_str().eq_ignore_ascii_case("file");
    uri.to_file_path().filter(|_| is_file).map(|path| path.into_owned())
}

pub fn error(code: ErrorCode, message: impl Into<String>) -> Error {
    Error { code, message: message.into().into(), data: None }
}

pub fn stale() -> Error {
    error(ErrorCode::ContentModified, "the file has changed; ask for the action again")
}

/// LSP's `RequestFailed`.
pub const REQUEST_FAILED: ErrorCode = ErrorCode::ServerError(-32803);

/// A failure is a message for the user.
pub type Outcome<T> = std::result::Result<T, String>;

pub fn argument<T: DeserializeOwned>(arguments: Vec<Value>) -> Result<T> {
    let (argument,) = serde_json::from_value(arguments.into())
        .map_err(|cause| Error::invalid_params(format!("wrong arguments: {cause}")))?;
    Ok(argument)
}

/// The same for a command that may come without one.
pub fn optional<T: DeserializeOwned + Default>(arguments: Vec<Value>) -> Result<T> {
    if arguments.is_empty() { Ok(T::default()) } else { argument(arguments) }
}
