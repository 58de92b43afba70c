//! `kernlift scan`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use kernlift_core::{Finding, Source, is_generated};
use kernlift_driver::files::source_files;
use kernlift_driver::isolate::{catching, thread_pool};
use kernlift_driver::workspace::{Workspace, locate};
use rayon::prelude::*;

use super::table::{self, Row};
use super::{CompilerFlags, ERROR, Format, print_json};

/// A file gets one more thread for each of these. Each parses the file for itself.
const BYTES_FOR_A_THREAD: usize = 16 << 10;
/// Of the progress bar, for each file. Its functions share them.
const STEPS: usize = 1000;

#[derive(clap::Args)]
pub struct Scan {
    /// C or Java files, or folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    flags: CompilerFlags,
}

/// A file's loops in order, and whatever went wrong among them.
type Scanned = Vec<Result<Row>>;

impl Scan {
    /// A file that cannot be read is reported, and the others are still scanned.
    pub fn run(&self) -> Result<ExitCode> {
        let workspace = self.flags.workspace()?;
        let files = self.paths.iter().flat_map(|path| source_files(path)).collect_vec();
        let style = ProgressStyle::with_template("Scanning [{bar:24}] {percent:>3}% {wide_msg}")?;
        let progress = ProgressBar::new((files.len() * STEPS) as u64)
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);

        let (mut rows, mut status) = (Vec::new(), ExitCode::SUCCESS);
        let scan = |file: Result<PathBuf>| {
            let scanned = file.and_then(|file| scan_file(&file, workspace.clone(), &progress));
            scanned.unwrap_or_else(|error| vec![Err(error)])
        };
        in_order(files, scan, |scanned| {
            let (found, errors): (Vec<_>, Vec<_>) = scanned.into_iter().partition_result();
            progress.suspend(|| {
                for error in errors {
                    eprintln!("kernlift: {error:#}");
                    status = ERROR.into();
                }
                self.print(&found)
            })?;
            rows.extend(found);
            Ok(())
        })?;
        progress.finish_and_clear();
        match self.format {
            Format::Json => print_json(&rows)?,
            Format::Text => writeln!(io::stdout(), "{}", table::totals(&rows))?,
        }
        Ok(status)
    }

    /// Prints one file's loops, unless they wait for the end.
    fn print(&self, rows: &[Row]) -> io::Result<()> {
        let mut out = io::stdout().lock();
        match self.format {
            Format::Json => Ok(()),
            Format::Text if out.is_terminal() => {
                let (_, width) = console::Term::stdout().size();
                write!(out, "{}", table::of_file(rows, width.into()))
            }
            Format::Text => rows.iter().try_for_each(|row| writeln!(out, "{row}")),
        }
    }
}

/// Does `work` on all cores, and hands over each result once those before it have been.
fn in_order<T: Send, R: Send>(
    items: Vec<T>,
    work: impl Fn(T) -> R + Sync,
    mut take: impl FnMut(R) -> Result<()>,
) -> Result<()> {
    let work = &work;
    thread_pool()?.in_place_scope(|scope| {
        let (sender, receiver) = mpsc::channel();
        scope.spawn(move |_| {
            // Sending fails once `take` has, and that ends the work.
            let items = items.into_iter().enumerate().par_bridge();
            items.try_for_each(|(at, item)| sender.send((at, work(item))).ok());
        });
        let (mut early, mut next) = (BTreeMap::new(), 0);
        for (at, result) in receiver {
            early.insert(at, result);
            while let Some(result) = early.remove(&next) {
                take(result)?;
                next += 1;
            }
        }
        Ok(())
    })
}

fn scan_file(file: &Path, mut workspace: Workspace, progress: &ProgressBar) -> Result<Scanned> {
    let name = file.display().to_string();
    progress.set_message(table::printable(&name));
    let bytes = workspace.hold(file).inspect_err(|_| progress.inc(STEPS as u64))?;
    if is_generated(&bytes) {
        progress.inc(STEPS as u64);
        return Ok(Vec::new());
    }
    let shares = (1 + bytes.len() / BYTES_FOR_A_THREAD).min(rayon::current_num_threads());
    let scan_share = |share: usize| -> Result<Vec<(usize, Scanned)>> {
        let source =
            Source::open(&locate(file), &workspace).map_err(|cause| anyhow!("{name}: {cause}"))?;
        source.check_language().map_err(|refused| anyhow!("{name}: {}", refused.explanation()))?;
        let count = source.function_count();
        let functions = (share..count).step_by(shares).map(|function| {
            let rows = scan_function(&source, function, &name);
            progress.inc((STEPS * (function + 1) / count - STEPS * function / count) as u64);
            (function, rows)
        });
        Ok(functions.collect())
    };
    let all = (0..shares).into_par_iter().map(|share| catching(|| scan_share(share))?);
    let all = all.collect::<Result<Vec<_>>>();
    if !all.as_ref().is_ok_and(|all| !all[0].is_empty()) {
        progress.inc(STEPS as u64);
    }
    let functions = all?.into_iter().flatten().sorted_by_key(|(function, _)| *function);
    Ok(functions.flat_map(|(_, rows)| rows).collect())
}

fn scan_function(source: &Source, function: usize, file: &str) -> Scanned {
    let row = |Finding { line, verdict, reason, advice, shortfalls, .. }| Row {
        file: file.to_owned(),
        function: source.function_name(function).to_owned(),
        line,
        verdict,
        reason,
        advice,
        shortfalls,
    };
    let findings = catching(|| source.scan(function)).with_context(|| file.to_owned());
    std::iter::once(findings).flatten_ok().map_ok(row).collect()
}
