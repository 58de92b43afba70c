//! The command `kernlift.scan`: a verdict for each loop in some files and folders.

use std::path::Path;

use anyhow::anyhow;
use kernlift_core::{Finding, Source, Sources, is_generated};
use kernlift_driver::files::source_files;
use kernlift_driver::isolate::catching;
use kernlift_driver::workspace::{Workspace, locate};
use serde::{Deserialize, Serialize};
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::Uri;

use super::protocol::file_path;
use super::schedule::{Turn, Urgency};
use super::state::Server;

pub const COMMAND: &str = "kernlift.scan";

#[derive(Deserialize)]
pub struct Asked {
    paths: Vec<Uri>,
}

#[derive(Default, Serialize)]
pub struct Report {
    loops: Vec<Row>,
    /// One for each file that could not be scanned.
    errors: Vec<String>,
}

#[derive(Serialize)]
struct Row {
    uri: Uri,
    /// Counted from 1.
    line: usize,
    function: String,
    verdict: &'static str,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
}

fn rows(file: &Path, workspace: &Workspace, turn: &Turn) -> anyhow::Result<Vec<Row>> {
    let path = locate(file);
    if workspace.read(&path).is_some_and(|bytes| is_generated(&bytes)) {
        return Ok(Vec::new());
    }
    let source = Source::open(&path, workspace).map_err(|cause| anyhow!(cause))?;
    let uri = Uri::from_file_path(file).expect("the path is absolute");
    let rows = source.functions().take_while(|_| turn.proceed()).enumerate().flat_map(
        |(index, function)| {
            let uri = &uri;
            source.scan(index).into_iter().map(
                move |Finding { line, verdict, reason, advice, .. }| Row {
                    uri: uri.clone(),
                    line,
                    function: function.name.to_owned(),
                    verdict: verdict.name(),
                    reason,
                    advice,
                },
            )
        },
    );
    Ok(rows.collect())
}

impl Server {
    pub(super) async fn scan(&self, asked: Asked) -> Result<Report> {
        let server = self.clone();
        let work = move |turn: Turn| {
            let workspace = server.workspace();
            let files =
                asked.paths.iter().filter_map(file_path).flat_map(|path| source_files(&path));
            let mut report = Report::default();
            for file in files.take_while(|_| turn.proceed()) {
                let found = file.and_then(|file| {
                    let found = catching(|| rows(&file, &workspace, &turn)).flatten();
                    found.map_err(|cause| cause.context(file.display().to_string()))
                });
                match found {
                    Ok(rows) => report.loops.extend(rows),
                    Err(error) => report.errors.push(format!("{error:#}")),
                }
            }
            Ok(report)
        };
        self.schedule.run(Urgency::Idle, || true, work).await
    }
}
