//! `kernlift undo`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow};
use kernlift_core::{Guarded, Source};
use kernlift_driver::workspace::{self, locate};

use super::extract::parse_lines;
use super::{CompilerFlags, refusal, refuse};

#[derive(clap::Args)]
pub struct Undo {
    /// The C or Java file that holds the extracted loops; without a further choice, all are undone
    file: PathBuf,
    /// Only the guards that reach into these lines, counted from 1
    #[arg(long, value_name = "A[-B]", value_parser = parse_lines)]
    lines: Option<(usize, usize)>,
    /// Only the guards in this function
    #[arg(long, value_name = "NAME")]
    function: Option<String>,
    /// Only the guards of this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Remove generated files even if they were edited by hand
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    flags: CompilerFlags,
}

impl Undo {
    fn is_chosen(&self, source: &Source, guard: &Guarded) -> bool {
        let [first, last] =
            [guard.statement.start, guard.statement.end - 1].map(|at| source.text().line(at));
        let function = source.function_at(guard.statement.start).map(|function| function.name);
        self.lines.is_none_or(|(from, to)| from <= last && first <= to)
            && self.function.as_ref().is_none_or(|name| function == Some(name))
            && self.kernel.as_ref().is_none_or(|name| *name == guard.name)
    }

    /// Nothing is written unless every chosen guard can be undone.
    pub fn run(&self) -> Result<ExitCode> {
        let (name, path) = (self.file.display(), locate(&self.file));
        let mut workspace = self.flags.workspace()?;
        let _turn = workspace::take_turn(&path)?;
        let opened = [std::env::current_dir()?];
        let unreadable = |cause| anyhow!("{name}: {cause}");

        workspace.hold(&self.file)?;
        let source = Source::open(&path, &workspace).map_err(unreadable)?;
        let mut chosen = Vec::new();
        for (index, guard) in
            source.guards().iter().enumerate().filter(|(_, guard)| self.is_chosen(&source, guard))
        {
            let line = source.text().line(guard.call.start);
            let change = match guard.undo() {
                Ok(change) => change,
                Err(refused) => {
                    anstream::eprintln!("{}", refusal::render(&refused, &self.file));
                    return Ok(ExitCode::FAILURE);
                }
            };
            if let Some(names) = guard.edited_files().filter(|_| !self.force) {
                return refuse(format!(
                    "{name}:{line}: the kernel {} has edits by hand in {names}; --force discards them",
                    guard.name
                ));
            }
            workspace::check_within(&change, &path, &opened)?;
            chosen.push((index, line));
        }
        if chosen.is_empty() {
            let is_narrowed =
                self.lines.is_some() || self.function.is_some() || self.kernel.is_some();
            let kind = if is_narrowed { "such " } else { "" };
            return refuse(format!("{name} has no {kind}extracted loop"));
        }
        drop(source);

        // Each undo moves the text, so the file is read again.
        for (done, (index, line)) in chosen.into_iter().enumerate() {
            workspace.hold(&self.file)?;
            let source = Source::open(&path, &workspace).map_err(unreadable)?;
            let guard = source.guards().into_iter().nth(index - done);
            let guard = guard.ok_or_else(|| anyhow!("{name} has changed meanwhile"))?;
            let change = guard
                .undo()
                .map_err(|refused| anyhow!("{name}:{line}: {}", refused.explanation()))?;
            workspace::check_within(&change, &path, &opened)?;
            workspace::write_change(&path, source.text().bytes(), &change)?;
            let mut out = std::io::stdout();
            writeln!(out, "{name}:{line}: the extraction of {} was undone", guard.name)?;
            for file in &change.files {
                let shown = file.path.strip_prefix(&opened[0]).unwrap_or(&file.path);
                writeln!(out, "  removed {}", shown.display())?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
