//! `kernlift tune`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::process::ExitCode;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use kernlift_driver::tune::{Freedom, Shape, Verdict, shapes_path, tune};

use super::refuse;
use super::subject::{Commands, subject};
use super::watch::Interruption;

const USAGE: &str = "kernlift tune [OPTIONS] <SOURCE.c>... [--args <ARG>...] [-- <FLAG>...]
       kernlift tune [OPTIONS] --build <COMMAND> --run <COMMAND>
       kernlift tune [OPTIONS] [--] <PROGRAM> [ARG]...";

#[derive(clap::Args)]
#[command(override_usage = USAGE)]
pub struct Tune {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    commands: Commands,
    /// C sources to build and run, or a program built with -DKERNLIFT_VERIFY and its arguments
    #[arg(
        required_unless_present = "build",
        conflicts_with = "build",
        trailing_var_arg = true,
        value_name = "SOURCES_OR_PROGRAM"
    )]
    words: Vec<OsString>,
}

#[derive(clap::Args)]
struct Options {
    /// How often to run each shape; its best time counts [default: 3]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
}

fn describe_shape(freedom: Freedom, shape: Shape) -> String {
    let size = shape.size.map(|(x, y)| match freedom {
        Freedom::Chunks if x == 1 => "1 chunk for each core".to_owned(),
        Freedom::Chunks => format!("{x} chunks for each core"),
        Freedom::Plane => format!("groups of {x} x {y}"),
        Freedom::Tiles => format!("tiles for groups of {x}"),
        Freedom::Line | Freedom::Fixed => format!("groups of {x}"),
    });
    let unrolling = shape.rounds.map(|rounds| match rounds {
        1 => "not unrolled".to_owned(),
        _ => format!("unrolled {rounds} times"),
    });
    size.into_iter().chain(unrolling).join(", ")
}

fn describe(verdict: &Verdict) -> String {
    let default = format!("{:.3} ms", verdict.default * 1e3);
    match verdict.better {
        Some((shape, seconds)) => {
            let shape = describe_shape(verdict.timing.freedom, shape);
            format!("{shape}: {:.3} ms, against {default} by default", seconds * 1e3)
        }
        None if verdict.timing.freedom == Freedom::Fixed && !verdict.timing.may_unroll => {
            format!("keeps its shape, as it has reductions or tiles: {default}")
        }
        None => format!("no shape is clearly faster than the default: {default}"),
    }
}

impl Tune {
    pub fn run(self) -> Result<ExitCode> {
        let path = shapes_path()?;
        let interruption = Interruption::new()?;
        let watch = interruption.silently();
        let (subject, later) = subject::<Options>(self.commands, self.words, USAGE, &watch)?;
        let rounds =
            later.and_then(|later| later.runs).or(self.options.runs).map_or(3, usize::from);
        let style = ProgressStyle::with_template("Tuning [{bar:24}] run {pos} of {len}")?;
        let progress = ProgressBar::no_length()
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear);
        let tuned = tune(&subject, rounds, &path, &watch, |run, count| {
            progress.set_length(count as u64);
            progress.set_position(run as u64);
        })?;
        progress.finish_and_clear();
        let verdicts = match tuned {
            Ok(verdicts) => verdicts,
            Err(reason) => return refuse(format!("kernlift: {reason}")),
        };

        let mut out = io::stdout().lock();
        let sorted = verdicts.iter().sorted_by_key(|verdict| &verdict.kernel.device);
        for (device, on_device) in &sorted.chunk_by(|verdict| &verdict.kernel.device) {
            writeln!(out, "On {device}:")?;
            for verdict in on_device {
                writeln!(out, "  {}: {}", verdict.kernel.name, describe(verdict))?;
            }
        }
        let path = path.display();
        writeln!(out, "Programs read these choices from {path}, and need no new build.")?;
        Ok(ExitCode::SUCCESS)
    }
}
