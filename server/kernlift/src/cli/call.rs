//! `kernlift call`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;
use kernlift_core::call::{Kernels, Section, Settings, Site, Sizes, Unplanned, Wrapping};
use kernlift_core::{Source, is_generated, is_source};
use kernlift_driver::workspace::{self, Step, locate};

use super::{CompilerFlags, Format, Output, diff, print_json, refuse};

#[derive(clap::Args)]
pub struct Call {
    /// The .cu or .cl file that holds the kernel
    file: PathBuf,
    /// Its name; without one, a file's several kernels are listed
    kernel: Option<String>,
    /// The C or Java file that calls it, beside which the wrapper goes
    #[arg(long, value_name = "FILE")]
    into: Option<PathBuf>,
    /// The line before which the call is inserted, counted from 1
    #[arg(long, value_name = "N", requires = "into", value_parser = clap::value_parser!(u32).range(1..))]
    line: Option<u32>,
    /// The arguments of that call, if not the kernel's own names
    #[arg(long, value_name = "LIST", requires = "line", allow_hyphen_values = true)]
    arguments: Option<String>,
    /// The number of threads in each dimension: 'n' or 'w,h'
    #[arg(long, value_name = "SIZES")]
    threads: Option<Sizes>,
    /// The threads of a block or work group: 256 or 16,16
    #[arg(long, value_name = "SIZES")]
    block: Option<Sizes>,
    /// The elements of an array that the kernel may use: 'x[0:n]'
    #[arg(long, value_name = "SECTION")]
    extent: Vec<Section>,
    /// The elements of an array in shared or local memory: 'tile[block_x]'
    #[arg(long, visible_alias = "local", value_name = "SECTION")]
    shared: Vec<Section>,
    /// Write nothing, and fail if the wrapper is missing or out of date
    #[arg(long, conflicts_with_all = ["line", "diff"])]
    check: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: CompilerFlags,
}

impl Call {
    pub fn run(&self) -> Result<ExitCode> {
        let mut workspace = self.flags.workspace()?;
        let (name, caller) = (self.file.display(), self.caller());
        let writes = !self.check && !self.output.diff;
        let _turn = writes.then(|| workspace::take_turn(&locate(caller))).transpose()?;
        workspace.hold(&self.file)?;
        let before = workspace.hold(caller)?;
        if let Some(into) = &self.into {
            let is_users = is_source(into) && !is_generated(&before);
            ensure!(is_users, "{} is not a C or Java source of yours", into.display());
        }
        let kernels = Kernels::read(&locate(&self.file), &locate(caller), &workspace)
            .map_err(|cause| anyhow!("{name}: {cause}"))?;
        let listed = kernels.list();
        let kernel = match (&self.kernel, &listed[..]) {
            (_, []) => return refuse(format!("{name}: no kernel is defined in this file")),
            (Some(kernel), _) | (None, [(kernel, _)]) => kernel,
            (None, _) => return self.list(&listed),
        };
        let wrapping = match kernels.wrap(kernel, self.settings(), false) {
            Ok(wrapping) => wrapping,
            Err(Unplanned::Misused(cause)) => bail!("{name}: {cause}"),
            Err(Unplanned::Refused(reason)) => return refuse(format!("{name}: {reason}")),
            Err(Unplanned::Open(questions)) => {
                let lines =
                    questions.iter().map(|q| format!("{name}: {}; give {}", q.reason, q.flag));
                return refuse(lines.format("\n").to_string());
            }
        };
        if self.check {
            return match wrapping.files.is_empty() && wrapping.renewals.is_empty() {
                true => Ok(ExitCode::SUCCESS),
                false => refuse(format!("{name}: the wrapper of {kernel} is missing or stale")),
            };
        }

        let (mut after, mut note) = (before.to_vec(), String::new());
        if let Some(line) = self.line.map(|line| line as usize) {
            let name = caller.display();
            let source = Source::open(&locate(caller), &workspace)
                .map_err(|cause| anyhow!("{name}: {cause}"))?;
            let count = source.text().line_count();
            ensure!(line <= count, "{name} has no line {line}: its last is {count}");
            let site = Site::at(&source, source.text().lines(line, line).start);
            let Some(site) = site.filter(Site::is_between_statements) else {
                return refuse(format!(
                    "{name}:{line}: a new statement cannot begin before this line"
                ));
            };
            if site.declares(&wrapping.name) {
                return refuse(format!("{name}: {} is declared already", wrapping.name));
            }
            let arguments =
                self.arguments.clone().unwrap_or_else(|| wrapping.parameters.join(", "));
            after = kernlift_core::apply(&before, &site.insertions(&wrapping, &arguments));
            let unknown = site.unknown(&wrapping.parameters);
            if self.arguments.is_none() && !unknown.is_empty() {
                note =
                    format!("Replace these arguments of the call: {}\n", unknown.iter().join(", "));
            }
        }
        self.finish(&kernels, &wrapping, &before, &after, &note)?;
        Ok(ExitCode::SUCCESS)
    }

    fn caller(&self) -> &Path {
        self.into.as_ref().unwrap_or(&self.file)
    }

    fn settings(&self) -> Settings {
        let sections = self.extent.iter().chain(&self.shared).cloned().collect();
        Settings { threads: self.threads.clone(), block: self.block.clone(), sections }
    }

    fn list(&self, kernels: &[(String, String)]) -> Result<ExitCode> {
        if self.into.is_some() || self.check {
            let names = kernels.iter().map(|(name, _)| name).join(", ");
            bail!("{} has several kernels; name one of {names}", self.file.display());
        }
        match self.output.format {
            Format::Json => {
                let entry = |(name, signature): &_| serde_json::json!({ "name": name, "signature": signature });
                print_json(
                    &serde_json::json!({ "kernels": kernels.iter().map(entry).collect_vec() }),
                )?
            }
            Format::Text => {
                writeln!(std::io::stdout(), "{}", kernels.iter().map(|k| &k.1).join("\n"))?
            }
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Makes or shows the changes, and reports them.
    fn finish(
        &self,
        kernels: &Kernels,
        wrapping: &Wrapping,
        before: &[u8],
        after: &[u8],
        note: &str,
    ) -> Result<()> {
        let advice = self.into.as_ref().map(|_| kernels.build_advice(wrapping));
        let (caller, mut out) = (self.caller(), std::io::stdout());
        let in_caller = (before != after).then(|| Step::replacing(caller, before, after));
        let renewed = wrapping.renewals.iter().map(|file| {
            Step::replacing(&caller.with_file_name(&file.path), &file.before, file.text.as_bytes())
        });
        let created = wrapping.files.iter().map(|file| Step::creating(caller, file));
        let changes = in_caller.into_iter().chain(renewed).chain(created).collect_vec();

        let mut diff = Vec::new();
        if self.output.diff {
            for step in &changes {
                diff::append(&mut diff, &step.path, step.before, step.after.unwrap_or_default())?;
            }
        } else {
            workspace::write(&locate(caller), &changes.iter().rev().cloned().collect_vec())?;
        }
        match self.output.format {
            Format::Json => {
                let mut report = serde_json::json!({
                    "files": changes.iter().map(|step| step.path.display().to_string()).collect_vec(),
                    "build": null,
                    "prototype": wrapping.prototype,
                    "summary": wrapping.summary,
                });
                advice.iter().for_each(|advice| super::add_commands(&mut report, advice));
                if self.output.diff {
                    report["diff"] = String::from_utf8_lossy(&diff).into();
                }
                print_json(&report)?;
            }
            Format::Text if self.output.diff => out.write_all(&diff)?,
            Format::Text => {
                writeln!(out, "{}\n  {}\n", wrapping.prototype, wrapping.summary.join("\n  "))?;
                for Step { path, before, .. } in &changes {
                    let verb = if before.is_some() { "changed" } else { "created" };
                    writeln!(out, "{verb} {}", path.display())?;
                }
                write!(
                    out,
                    "{}",
                    if changes.is_empty() { "The wrapper is up to date.\n" } else { note }
                )?;
                if let Some(advice) = advice {
                    write!(out, "\n{}", advice.brief(&locate(caller)))?;
                }
            }
        }
        Ok(())
    }
}
