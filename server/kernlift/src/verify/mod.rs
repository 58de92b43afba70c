//! `kernlift verify`: runs the user's program with each kernel checked against its loop.

mod report;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::cli::{Format, print_json};
use crate::subject::Subject;
use report::Report;

const USAGE: &str = "kernlift verify [OPTIONS] <SOURCE>... [--args <ARG>...] [-- <FLAG>...]
       kernlift verify [OPTIONS] [--] <PROGRAM> [ARG]...";

#[derive(clap::Args)]
#[command(override_usage = USAGE)]
pub struct Verify {
    #[command(flatten)]
    options: Options,
    /// C or Java sources to build and run, or a program built with -DKERNLIFT_VERIFY and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "SOURCES_OR_PROGRAM")]
    words: Vec<OsString>,
}

#[derive(clap::Args, Clone, Copy)]
struct Options {
    /// The relative error to allow
    #[arg(long, value_name = "REL", value_parser = parse_tolerance)]
    tolerance: Option<f64>,
    /// The absolute error to allow
    #[arg(long, value_name = "ABS", value_parser = parse_tolerance)]
    absolute_tolerance: Option<f64>,
    /// [default: text]
    #[arg(long)]
    format: Option<Format>,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.ok_or("expected a number that is not negative, such as 1e-6")
}

impl Verify {
    pub fn run(self) -> Result<ExitCode> {
        let (subject, later) = Subject::new::<Options>(self.words, USAGE)?;
        let (options, later) = (self.options, later.unwrap_or(self.options));
        let options = Options {
            tolerance: later.tolerance.or(options.tolerance),
            absolute_tolerance: later.absolute_tolerance.or(options.absolute_tolerance),
            format: later.format.or(options.format),
        };
        options.check(&subject)
    }
}

impl Options {
    fn check(self, subject: &Subject) -> Result<ExitCode> {
        let (mut program, records) = subject.reporting("KERNLIFT_VERIFY_REPORT")?;
        for (variable, value) in [
            ("KERNLIFT_VERIFY_RELATIVE", self.tolerance),
            ("KERNLIFT_VERIFY_ABSOLUTE", self.absolute_tolerance),
        ] {
            match value {
                Some(value) => program.env(variable, format!("{value:e}")),
                None => program.env_remove(variable),
            };
        }
        let json = self.format == Some(Format::Json);
        if json {
            program.stdout(io::stderr());
        }
        let name = program.get_program().display().to_string();
        let status = program.status().with_context(|| format!("cannot run {name}"))?;

        let report = Report::new(
            io::BufReader::new(fs::File::open(records)?),
            status,
            subject.is_built_here,
        )?;
        if json {
            print_json(&report)?;
        } else {
            write!(io::stdout(), "{report}")?;
        }
        report.failures.iter().for_each(|failure| eprintln!("kernlift: {failure}"));
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}
