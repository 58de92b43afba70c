//! `kernlift translate`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use itertools::Itertools;
use kernlift_core::{
    BlockReport, Build, Choices, Fate, Mirror, MissingClause, Report, Source, is_c_source,
    is_generated, may_have_directives,
};
use kernlift_driver::files::c_files;
use kernlift_driver::workspace::{is_product, locate, write_copy};
use serde_json::json;

use super::extract::TargetName;
use super::settings::SettingOptions;
use super::{CompilerFlags, Format, print_json, refusal};

#[derive(clap::Args)]
pub struct Translate {
    /// C files, or folders to search for them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    #[arg(long)]
    target: TargetName,
    /// The folder for the copy
    #[arg(long, value_name = "DIR")]
    out_dir: PathBuf,
    #[command(flatten)]
    settings: SettingOptions,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    flags: CompilerFlags,
}

/// A source as the user named it, and its directives.
type Reported = (PathBuf, Vec<Report>);

fn file_of(report: &Report, source: &Path) -> String {
    let near = env::current_dir().ok().and_then(|here| report.file.strip_prefix(here).ok());
    let is_own = report.file == locate(source);
    if is_own { source } else { near.unwrap_or(&report.file) }.display().to_string()
}

pub fn place_of(report: &Report, source: &Path) -> String {
    format!("{}:{}", file_of(report, source), report.line)
}

/// A line about code around marked loops, and one for each shortfall: `all` of them, or the news.
pub fn describe_block(block: &BlockReport, source: &Path, all: bool) -> String {
    let first = format!("{}:{}: {}", source.display(), block.line, block.summary);
    let shown = block.shortfalls.iter().filter(|(_, is_news)| all || *is_news);
    [&first].into_iter().chain(shown.map(|(line, _)| line)).join("\n  ")
}

/// One line about a directive of `source` or of its headers.
pub fn describe(report: &Report, source: &Path) -> String {
    let Report { directive, fate, reason, .. } = report;
    let state = match fate {
        Fate::Offloaded => "is offloaded",
        Fate::Needless => "is not needed",
        Fate::Left | Fate::Wrong(_) => "is left on the CPU",
    };
    format!("{}: `#pragma {directive}` {state}: {reason}", place_of(report, source))
}

/// Explains the wrong directives of `source`, and says whether there are any.
pub fn refuse_wrong(reports: &[Report], source: &Path) -> bool {
    let mut found = false;
    for report in reports {
        if let Fate::Wrong(refused) = &report.fate {
            anstream::eprintln!("{}", refusal::render(refused, source));
            found = true;
        }
    }
    found
}

impl Translate {
    /// Without what a translation or a build has left in a folder that is searched.
    fn files(&self, out: &Path) -> Result<Vec<PathBuf>> {
        let found = self.paths.iter().flat_map(|path| {
            c_files(path).into_iter().filter_ok(move |file| {
                let mut folders = file.ancestors().skip(1).take_while(|folder| folder != path);
                file == path || !(locate(file).starts_with(out) || folders.any(is_product))
            })
        });
        let files: Vec<_> = found.try_collect()?;
        let paths = || self.paths.iter().map(|path| path.display()).join(", ");
        ensure!(!files.is_empty(), "{}: there is no C file outside the output folder", paths());
        Ok(files.into_iter().unique_by(|file| locate(file)).collect())
    }

    pub fn run(&self) -> Result<ExitCode> {
        let mut workspace = self.flags.workspace()?;
        workspace.build = Build::AsRead;
        let out =
            locate(&self.out_dir.join("file")).parent().map(Path::to_owned).unwrap_or_default();
        let (mut mirror, mut taken) = (Mirror::new(&workspace), BTreeSet::new());
        let mut reported: Vec<Reported> = Vec::new();
        let mut blocks = Vec::new();
        for file in self.files(&out)? {
            let (name, path) = (file.display(), locate(&file));
            let bytes = fs::read(&file).with_context(|| format!("cannot read {name}"))?;
            if is_generated(&bytes) || !is_c_source(&file) {
                let source = may_have_directives(&bytes).then(|| Source::open(&path, &workspace));
                if let Some(Ok(source)) = source.filter(|_| !is_generated(&bytes))
                    && let Err(refused) = source.check_language()
                {
                    eprintln!(
                        "{name}: its directives are left on the CPU: {}",
                        refused.explanation()
                    );
                }
                mirror.keep(&path);
                continue;
            }
            let source =
                Source::open(&path, &workspace).map_err(|cause| anyhow!("{name}: {cause}"))?;
            let choices = self.settings.given().choices(&path, Choices::default())?;
            let translation =
                source.translate(self.target.into(), &choices, MissingClause::Error, &mut taken);
            mirror.add(&source, &translation, choices.options);
            blocks.extend(translation.blocks.into_iter().map(|block| (file.clone(), block)));
            reported.push((file, translation.reports));
        }

        let wrong = reported.iter().filter(|(file, reports)| refuse_wrong(reports, file)).count();
        if wrong > 0 {
            if self.format == Format::Json {
                print_json(&json!({ "directives": rows(&reported), "files": [] }))?;
            }
            return Ok(ExitCode::FAILURE);
        }
        ensure!(
            mirror.root() != out,
            "{} holds the sources; give another --out-dir",
            self.out_dir.display()
        );
        let files = mirror.files();
        write_copy(&self.out_dir, &files)?;
        self.print(&reported, &blocks, &files, &mirror.command(&out, &dunce::canonicalize(".")?))?;
        Ok(ExitCode::SUCCESS)
    }

    fn print(
        &self,
        reported: &[Reported],
        blocks: &[(PathBuf, BlockReport)],
        files: &BTreeMap<PathBuf, Vec<u8>>,
        build: &str,
    ) -> Result<()> {
        if self.format == Format::Json {
            let files = files.keys().map(|path| self.out_dir.join(path).display().to_string());
            let blocks = blocks.iter().map(|(file, block)| {
                let BlockReport { line, is_formed, summary, shortfalls } = block;
let shortfalls = shortfalls.iter().map(|(line, _)| line).collect_vec();
                let status = if *is_formed { "offloaded" } else { "cpu" };
                json!({ "file": file, "line": line, "status": status, "reason": summary, "shortfalls": shortfalls })
            });
            let (blocks, files) = (blocks.collect_vec(), files.collect_vec());
            return print_json(
                &json!({ "directives": rows(reported), "blocks": blocks, "files": files, "build": build }),
            );
        }
        let mut out = std::io::stdout();
        let all = directives(reported).collect_vec();
        for (source, report) in &all {
            writeln!(out, "{}", describe(report, source))?;
        }
        for (source, block) in blocks {
            writeln!(out, "{}", describe_block(block, source, true))?;
        }
        let counts = all.iter().counts_by(|(_, report)| report.fate.name());
        let [offloaded, left, needless] = [Fate::Offloaded, Fate::Left, Fate::Needless]
            .map(|fate| counts.get(fate.name()).unwrap_or(&0));
        writeln!(
            out,
            "directives: {offloaded} offloaded, {left} left on the CPU, {needless} not needed"
        )?;
        Ok(writeln!(out, "\nBuild the copy in {} with:\n  {build}", self.out_dir.display())?)
    }
}

/// Each once, though several sources include its header.
fn directives(reported: &[Reported]) -> impl Iterator<Item = (&Path, &Report)> {
    let all = reported
        .iter()
        .flat_map(|(source, reports)| reports.iter().map(move |report| (&**source, report)));
    all.unique_by(|(_, report)| (&report.file, report.line, &report.directive, &report.reason))
}

fn rows(reported: &[Reported]) -> Vec<serde_json::Value> {
    let row = |(source, report): (&Path, &Report)| {
        let Report { line, directive, fate, reason, .. } = report;
        let file = file_of(report, source);
        json!({ "file": file, "line": line, "directive": directive, "status": fate.name(), "reason": reason })
    };
    directives(reported).map(row).collect()
}
