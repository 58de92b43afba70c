//! `kernlift profile`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use console::{Term, style};
use itertools::Itertools;
use kernlift_core::relative;
use kernlift_driver::profile::{Entry, profile};

use super::subject::Measured;
use super::table::printable;
use super::watch::Interruption;
use super::{Format, print_json};

/// The text leaves loops with a smaller share to the JSON.
const LEAST_SHOWN: f64 = 0.01;

#[derive(clap::Args)]
pub struct Profile {
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    measured: Measured,
}

/// Gives a file the name that it has from `folder`.
pub fn rename(file: &mut PathBuf, folder: &Path) {
    *file = relative(file, folder).into();
}

/// Prints prose, which a terminal gets wrapped to its width.
pub fn paragraph(out: &mut impl Write, indentation: usize, text: &str) -> io::Result<()> {
    let (text, margin) = (text.lines().map(printable).join("\n"), " ".repeat(indentation));
    let width = Term::stdout().size_checked().map_or(usize::MAX, |(_, width)| usize::from(width));
    let options = textwrap::Options::new(width.max(indentation + 20))
        .initial_indent(&margin)
        .subsequent_indent(&margin);
    writeln!(out, "{}", textwrap::fill(&text, options))
}

fn describe(out: &mut impl Write, entry: &Entry) -> io::Result<()> {
    let Entry { file, line, function, seconds, share, calls, verdict, reason, advice, .. } = entry;
    let calls = calls.map_or("?".to_owned(), |calls| calls.to_string());
    let place = printable(&format!("{}:{line}", file.display()));
    writeln!(
        out,
        "{:5.1}% {seconds:8.3} {calls:>10}  {}, in {function}",
        100.0 * share,
        style(place).bold()
    )?;
    paragraph(out, 28, &format!("{verdict}: {reason}"))?;
    advice.iter().try_for_each(|advice| paragraph(out, 28, &format!("advice: {advice}")))
}

impl Profile {
    pub fn run(self) -> Result<ExitCode> {
        let (limit, program) = (self.measured.time_limit, self.measured.program()?);
        let mut found = Interruption::new()?.follow(limit, |watch| profile(&program, watch))?;
        found.loops.iter_mut().for_each(|entry| rename(&mut entry.file, &program.folder));
        if self.format == Format::Json {
            found.notes.iter().for_each(|note| eprintln!("kernlift: {note}"));
            return print_json(&found.loops).map(|()| ExitCode::SUCCESS);
        }
        let mut out = io::stdout().lock();
        let (shown, others): (Vec<_>, Vec<_>) =
            found.loops.iter().partition(|entry| entry.share >= LEAST_SHOWN);
        if !shown.is_empty() {
            writeln!(out, " share  seconds      calls  loop")?;
            shown.iter().try_for_each(|entry| describe(&mut out, entry))?;
            writeln!(out)?;
        }
        let rest = match (shown.len(), others.len()) {
            (0, _) => " No loop has 1% of that.",
            (_, 0) => "",
            _ => " The JSON also has the loops with less than 1% of that.",
        };
        paragraph(&mut out, 0, &format!("The program took {:.2} s.{rest}", found.seconds))?;
        found.notes.iter().try_for_each(|note| paragraph(&mut out, 0, note))?;
        Ok(ExitCode::SUCCESS)
    }
}
