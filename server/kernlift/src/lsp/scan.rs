//! The command `kernlift.scan`: the loops in some files and folders, with those that matter first.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::anyhow;
use kernlift_core::{Finding, Source, Sources, included_files, is_generated, is_source};
use kernlift_driver::files::files_below;
use kernlift_driver::isolate::{catching, locked};
use kernlift_driver::workspace::{Workspace, locate};
use serde::{Deserialize, Serialize};
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::Uri;

use super::dependents::{Revision, revision};
use super::document::is_runtime;
use super::protocol::file_path;
use super::schedule::{Turn, Urgency};
use super::shares::NOTABLE;
use super::state::Server;

pub const COMMAND: &str = "kernlift.scan";

/// A loop that nobody has timed is trivial with fewer operations than this, or with less than such a
/// part of the largest loop's. That leaves the kernels of a time loop, and not a row of one.
const FEW_OPERATIONS: f64 = 500.0;
const SMALL_PART: f64 = 1e-5;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Asked {
    /// The workspace's folders by default.
    paths: Option<Vec<Uri>>,
    /// Whether what was found in a file may stand until it or one of its headers is saved.
    reuse: bool,
}

#[derive(Default, Serialize)]
pub struct Report {
    loops: Vec<Row>,
    /// One for each file that could not be scanned.
    errors: Vec<String>,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    uri: Uri,
    /// Counted from 1.
    line: usize,
    function: String,
    verdict: &'static str,
    reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    advice: Option<String>,
    block: Option<String>,
    shortfalls: Vec<String>,
    is_extracted: bool,
    within: Option<usize>,
    work: f64,
    share: Option<f64>,
    is_trivial: bool,
}

struct Scanned {
    rows: Vec<Row>,
    /// The file and its headers.
    read: Vec<(PathBuf, Revision)>,
}

/// What the latest scan has found in each file.
#[derive(Default)]
pub struct Scans(Mutex<HashMap<PathBuf, Arc<Scanned>>>);

fn row(uri: &Uri, function: &str, found: Finding) -> Row {
    Row {
        uri: uri.clone(),
        line: found.line,
        function: function.to_owned(),
        verdict: found.verdict.name(),
        reason: found.reason,
        advice: found.advice.or(found.help).filter(|_| !found.is_extracted),
        block: found.block,
        shortfalls: found.shortfalls,
        is_extracted: found.is_extracted,
        within: found.within,
        work: found.work,
        share: None,
        is_trivial: false,
    }
}

fn scan(file: &Path, workspace: &Workspace, turn: &Turn) -> anyhow::Result<Scanned> {
    let path = locate(file);
    let files = included_files(&path, workspace).into_iter().chain([path.clone()]);
    let read = files.map(|file| (file.clone(), revision(&file))).collect();
    if workspace.read(&path).is_some_and(|bytes| is_generated(&bytes)) {
        return Ok(Scanned { rows: Vec::new(), read });
    }
    let source = Source::open(&path, workspace).map_err(|cause| anyhow!(cause))?;
    let uri = &Uri::from_file_path(file).expect("the path is absolute");
    let functions = source.functions().take_while(|_| turn.proceed()).enumerate();
    let rows = functions.flat_map(|(index, function)| {
        source.scan_with_blocks(index).into_iter().map(move |found| row(uri, function.name, found))
    });
    Ok(Scanned { rows: rows.collect(), read })
}

/// By measured time, and else by estimated work.
fn rank(loops: &mut [Row]) {
    let untimed = loops.iter().filter(|row| row.share.is_none());
    let least = (SMALL_PART * untimed.map(|row| row.work).fold(0.0, f64::max)).max(FEW_OPERATIONS);
    for row in &mut *loops {
        row.is_trivial =
            !row.is_extracted && row.share.map_or(row.work < least, |share| share < NOTABLE);
    }
    let share = |row: &Row| row.share.unwrap_or_default();
    loops.sort_by(|a, b| share(b).total_cmp(&share(a)).then(b.work.total_cmp(&a.work)));
}

impl Server {
    fn rows(
        &self,
        file: &Path,
        reuses: bool,
        workspace: &Workspace,
        turn: &Turn,
    ) -> anyhow::Result<Vec<Row>> {
        let Scans(scans) = &self.session.scans;
        let is_current =
            |known: &Arc<Scanned>| known.read.iter().all(|(path, then)| revision(path) == *then);
        let known = locked(scans).get(file).cloned().filter(|known| reuses && is_current(known));
        let scanned = match known {
            Some(known) => known,
            None => Arc::new(catching(|| scan(file, workspace, turn)).flatten()?),
        };
        if turn.proceed() {
            locked(scans).insert(file.to_owned(), scanned.clone());
        }
        let path = locate(file);
        let shares = self.session.shares.of(&path, &workspace.read(&path).unwrap_or_default());
        let unmeasured = self.session.shares.covers(&path).then_some(0.0);
        let timed = |row: &Row| {
            let measured = shares.iter().find(|share| share.line == row.line);
            Row { share: measured.map(|it| it.share).or(unmeasured), ..row.clone() }
        };
        Ok(scanned.rows.iter().map(timed).collect())
    }

    pub(super) async fn scan(&self, asked: Asked) -> Result<Report> {
        let server = self.clone();
        let work = move |turn: Turn| {
            let workspace = if asked.reuse { server.saved_workspace() } else { server.workspace() };
            let paths = match asked.paths {
                Some(paths) => paths.iter().filter_map(file_path).collect(),
                None => server.session.folders(),
            };
            let is_header =
                |path: &Path| path.extension() == Some("h".as_ref()) && !is_runtime(path);
            let is_wanted = |path: &Path| is_source(path) || is_header(path);
            let files = paths.iter().flat_map(|path| files_below(path, is_wanted));
            let mut report = Report::default();
            for file in files.take_while(|_| turn.proceed()) {
                let found = file.and_then(|file| {
                    let found = server.rows(&file, asked.reuse, &workspace, &turn);
                    found.map_err(|cause| cause.context(file.display().to_string()))
                });
                match found {
                    Ok(rows) => report.loops.extend(rows),
                    Err(error) => report.errors.push(format!("{error:#}")),
                }
            }
            rank(&mut report.loops);
            Ok(report)
        };
        self.schedule.run(Urgency::Idle, || true, work).await
    }
}
