//! `kernlift accelerate`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use console::style;
use itertools::Itertools;
use kernlift_driver::accelerate::{Acceleration, Goal, Kept, Left, Split, accelerate};
use kernlift_driver::program::Stopped;

use super::extract::TargetName;
use super::profile::{paragraph, rename};
use super::settings::SettingOptions;
use super::subject::Measured;
use super::table::printable;
use super::verify::Tolerances;
use super::watch::Interruption;
use super::{Format, Output, diff, print_json};

#[derive(clap::Args)]
pub struct Accelerate {
    #[arg(long)]
    target: TargetName,
    /// What to choose for
    #[arg(long = "for", value_enum, value_name = "DEVICE", default_value_t)]
    device: Device,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    tolerances: Tolerances,
    #[command(flatten)]
    settings: SettingOptions,
    #[command(flatten)]
    measured: Measured,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
enum Device {
    /// This machine's device, by the clock
    #[default]
    Here,
    /// A typical GPU, by the cost model
    Gpu,
}

fn heading(file: &Path, first: usize, last: usize, function: &str, share: f64) -> String {
    let lines = if first == last { first.to_string() } else { format!("{first}-{last}") };
    let place = printable(&format!("{}:{lines}", file.display()));
    format!("  {}, in {function}: {:.0}% of the time", style(place).bold(), 100.0 * share)
}

fn describe_kept(out: &mut impl Write, kept: &Kept) -> io::Result<()> {
    let Kept { file, line, last_line, function, share, seconds_before, seconds_after, .. } = kept;
    let Split { kernels, copies, host } = kept.after;
    writeln!(out, "{}", heading(file, *line, *last_line, function, *share))?;
    let parts =
        format!("{kernels:.2} s in kernels, {copies:.2} s in copies, {host:.2} s on the host");
    paragraph(out, 4, &format!("{seconds_before:.2} s, now {seconds_after:.2} s: {parts}"))?;
    paragraph(out, 4, &kept.summary)
}

fn describe_left(out: &mut impl Write, left: &Left) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        heading(&left.file, left.line, left.last_line, &left.function, left.share)
    )?;
    paragraph(out, 4, &left.reason)?;
    left.advice.iter().try_for_each(|advice| paragraph(out, 4, &format!("advice: {advice}")))
}

/// The edits have been made unless they are only `shown`.
fn describe(out: &mut impl Write, found: &Acceleration, is_shown: bool) -> io::Result<()> {
    let (before, after) = (found.seconds_before, found.seconds_after);
    let (how, when) =
        if found.estimated { ("an estimated ", ", once the driver has started") } else { ("", "") };
    let verdict = match found.kept.is_empty() {
        true => format!("Nothing was changed. The program takes {before:.2} s."),
        false => format!(
            "{before:.2} s before, {how}{after:.2} s after: {:.1} times as fast{when}.",
            before / after
        ),
    };
    writeln!(out, "{}", style(verdict).bold())?;
    if !found.kept.is_empty() {
        writeln!(out, "\nMoved to the device:")?;
        found.kept.iter().try_for_each(|kept| describe_kept(out, kept))?;
    }
    if !found.left.is_empty() {
        writeln!(out, "\nLeft as it is:")?;
        found.left.iter().try_for_each(|left| describe_left(out, left))?;
    }
    if !found.notes.is_empty() {
        writeln!(out)?;
        found.notes.iter().try_for_each(|note| paragraph(out, 0, note))?;
    }
    let (Some(build), Some(run)) = (&found.build, &found.run) else { return Ok(()) };
    writeln!(out)?;
    for edit in found.edits.iter().sorted_by_key(|edit| edit.before.is_none()).filter(|_| !is_shown)
    {
        let verb = if edit.before.is_some() { "changed" } else { "created" };
        writeln!(out, "  {verb} {}", printable(&edit.path.to_string_lossy()))?;
    }
    writeln!(out, "Build and run:\n  {build}\n  {run}")
}

impl Accelerate {
    pub fn run(self) -> Result<ExitCode> {
        let goal = Goal {
            target: self.target.into(),
            for_gpu: self.device == Device::Gpu,
            tolerance: self.tolerances.given(),
            settings: self.settings.given(),
        };
        goal.settings.over(Default::default())?;
        let (limit, program) = (self.measured.time_limit, self.measured.program()?);
        let mut found = Interruption::new()?
            .follow(limit, |watch| accelerate(&program, &goal, watch))
            .map_err(|error| match error.is::<Stopped>() {
                true => error.context("nothing was changed"),
                false => error,
            })?;
        if !self.output.diff {
            found.apply()?;
        }

        let files = found
            .kept
            .iter_mut()
            .map(|kept| &mut kept.file)
            .chain(found.left.iter_mut().map(|left| &mut left.file));
        let files = files.chain(found.edits.iter_mut().map(|edit| &mut edit.path));
        files.for_each(|file| rename(file, &program.folder));
        let (edits, mut changes) =
            (found.edits.iter().sorted_by_key(|edit| edit.before.is_none()), Vec::new());
        for edit in edits.clone().filter(|_| self.output.diff) {
            diff::append(&mut changes, &edit.path, edit.before.as_deref(), &edit.after)?;
        }
        match (self.output.format, self.output.diff) {
            (Format::Json, is_shown) => {
                let mut report = serde_json::to_value(&found)?;
                report["files"] = edits.map(|edit| edit.path.to_string_lossy()).collect();
                if is_shown {
                    report["diff"] = String::from_utf8_lossy(&changes).into();
                }
                print_json(&report)?;
            }
            (Format::Text, true) => {
                io::stdout().write_all(&changes)?;
                describe(&mut anstream::stderr(), &found, true)?;
            }
            (Format::Text, false) => describe(&mut io::stdout().lock(), &found, false)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
