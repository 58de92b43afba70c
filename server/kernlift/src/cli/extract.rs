//! `kernlift extract`.

use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, ensure};
use kernlift_core::{Batch, Choices, Extraction, Moved, Skipped, Source, Target, is_generated};
use kernlift_driver::workspace::{self, Step, locate};
use serde_json::json;

use super::settings::SettingOptions;
use super::{CompilerFlags, Format, Output, add_commands, diff, print_json, refusal};

#[derive(clap::Args)]
pub struct Extract {
    /// The C or Java file that holds the loop
    file: PathBuf,
    /// The loop's lines, or just its first, counted from 1
    #[arg(long, value_name = "A[-B]", value_parser = parse_lines, required_unless_present = "function")]
    lines: Option<(usize, usize)>,
    /// Give each loop in the lines a kernel of its own, and list those that cannot move
    #[arg(long)]
    each: bool,
    /// The same as --each, for all of this function's lines
    #[arg(long, value_name = "NAME", conflicts_with = "lines")]
    function: Option<String>,
    #[arg(long)]
    target: TargetName,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: CompilerFlags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum TargetName {
    Cuda,
    Opencl,
}

impl From<TargetName> for Target {
    fn from(name: TargetName) -> Target {
        match name {
            TargetName::Cuda => Target::Cuda,
            TargetName::Opencl => Target::OpenCl,
        }
    }
}

pub(super) fn parse_lines(text: &str) -> Result<(usize, usize), &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.parse(), last.parse()) {
        (Ok(first), Ok(last)) if 1 <= first && first <= last => Ok((first, last)),
        _ => Err("expected a line such as 12, or a range such as 12-15"),
    }
}

impl Extract {
    pub fn run(&self) -> Result<ExitCode> {
        let (name, (first, last)) = (self.file.display(), self.lines.unwrap_or((1, 1)));
        let mut workspace = self.flags.workspace()?;
        let _turn =
            (!self.output.diff).then(|| workspace::take_turn(&locate(&self.file))).transpose()?;
        let before = workspace.hold(&self.file)?;
        let refuse = |reason: &str| {
            eprintln!("{name}:{first}: {reason}");
            Ok(ExitCode::FAILURE)
        };
        if is_generated(&before) {
            return refuse("kernlift generated this file; select a loop of your own");
        }
        let path = locate(&self.file);
        let source = Source::open(&path, &workspace).map_err(|cause| anyhow!("{name}: {cause}"))?;
        if let Err(refused) = source.check_language() {
            return refuse(&refused.explanation());
        }
        let count = source.text().line_count();
        ensure!(first <= count, "{name} has no line {first}: its last is {count}");

        let target = Target::from(self.target);
        let choices = self.settings.given().choices(&path, Choices::default())?;
        let selection = source.text().lines(first, last);
        if self.each || self.function.is_some() {
            return self.run_each(&source, selection, &choices);
        }
        let selected = source.select(selection.clone());
        let extraction = match selected
            .and_then(|s| s.map(|s| s.extract(target, &choices)).transpose())
        {
            Ok(Some(extraction)) => extraction,
            Ok(None) if source.text().has_for_keyword(selection.clone()) => {
                return refuse(match source.library() {
                    Some(_) => "the method around this loop cannot be parsed",
                    None => "this loop is switched off by #if, or its function cannot be parsed",
                });
            }
            Ok(None) => return refuse("no loop begins in the selected lines"),
            Err(refused) => {
                anstream::eprintln!(
                    "{}",
                    refusal::explain(&refused, &self.file, &source, selection)
                );
                return Ok(ExitCode::FAILURE);
            }
        };
        self.carry_out(&before, &extraction, None)
    }

    fn run_each(
        &self,
        source: &Source,
        mut range: Range<usize>,
        choices: &Choices,
    ) -> Result<ExitCode> {
        let name = self.file.display();
        if let Some(wanted) = &self.function {
            let found = source.functions().find(|function| function.name == wanted);
            range = found.ok_or_else(|| anyhow!("{name} defines no function {wanted}"))?.range;
        }
        let batch = source.extract_each(range.clone(), self.target.into(), choices);
        for Skipped { line, reason } in &batch.refused {
            eprintln!("{name}:{line}: {reason}");
        }
        let Some(extraction) = &batch.extraction else {
            if batch.refused.is_empty() {
                let line = source.text().line(range.start);
                eprintln!("{name}:{line}: there is no loop here that has yet to be extracted");
            }
            return Ok(ExitCode::FAILURE);
        };
        self.carry_out(source.text().bytes(), extraction, Some(&batch))
    }

    fn carry_out(
        &self,
        before: &[u8],
        extraction: &Extraction,
        batch: Option<&Batch>,
    ) -> Result<ExitCode> {
        let after = kernlift_core::apply(before, &extraction.insertions);
        let diff =
            self.output.diff.then(|| self.unified_diff(before, &after, extraction)).transpose()?;
        if diff.is_none() {
            let path = locate(&self.file);
            let created = extraction.files.iter().map(|file| Step::creating(&path, file));
            let steps: Vec<_> = created.chain([Step::replacing(&path, before, &after)]).collect();
            workspace::write(&path, &steps)?;
        }
        self.report(extraction, batch, diff)?;
        Ok(ExitCode::SUCCESS)
    }

    fn unified_diff(
        &self,
        before: &[u8],
        after: &[u8],
        extraction: &Extraction,
    ) -> Result<Vec<u8>> {
        let mut diff = Vec::new();
        diff::append(&mut diff, &self.file, Some(before), after)?;
        for file in &extraction.files {
            let name = self.file.with_file_name(&file.path);
            diff::append(&mut diff, &name, None, file.text.as_bytes())?;
        }
        Ok(diff)
    }

    fn report(
        &self,
        extraction: &Extraction,
        batch: Option<&Batch>,
        diff: Option<Vec<u8>>,
    ) -> Result<()> {
        let created = extraction.files.iter().map(|file| self.file.with_file_name(&file.path));
        let files: Vec<_> = [self.file.clone()]
            .into_iter()
            .chain(created)
            .map(|p| p.display().to_string())
            .collect();
        let mut out = std::io::stdout();
        match (self.output.format, diff) {
            (Format::Json, diff) => {
                let mut report = json!({ "files": files });
                add_commands(&mut report, &extraction.advice);
                if let Some(diff) = diff {
                    report["diff"] = String::from_utf8_lossy(&diff).into();
                }
                if let Some(Batch { moved, refused, .. }) = batch {
                    let kernel = |entry: &Moved| {
                        self.file.with_file_name(&entry.kernel).display().to_string()
                    };
                    let moved = moved
                        .iter()
                        .map(|entry| json!({ "line": entry.line, "kernel": kernel(entry) }));
                    let refused = refused
                        .iter()
                        .map(|entry| json!({ "line": entry.line, "reason": entry.reason }));
                    (report["extracted"], report["refused"]) = (moved.collect(), refused.collect());
                }
                print_json(&report)?;
            }
            (Format::Text, Some(diff)) => out.write_all(&diff)?,
            (Format::Text, None) => {
                match batch {
                    Some(batch) => {
                        batch.moved.iter().try_for_each(|Moved { line, summary, .. }| {
                            writeln!(out, "Extracted the loop on line {line}: {summary}")
                        })?
                    }
                    None => {
                        writeln!(out, "Extracted {}: {}", extraction.name, extraction.summary)?;
                        extraction.steps.iter().try_for_each(|step| writeln!(out, "  {step}"))?;
                    }
                }
                writeln!(out, "  changed {}", files[0])?;
                files[1..].iter().try_for_each(|file| writeln!(out, "  created {file}"))?;
                write!(out, "\n{}", extraction.advice.text)?;
            }
        }
        Ok(())
    }
}
