//! `kernlift verify`: runs the user's program with each kernel checked against its loop.

use std::ffi::OsString;
use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use kernlift_driver::Subject;
use kernlift_driver::program::Watch;
use kernlift_driver::verify::{Comparison, Difference, Kernel, NAN_MISMATCH, Tolerance, verify};

use super::subject::{Commands, subject};
use super::watch::Interruption;
use super::{Format, print_json};

const USAGE: &str = "kernlift verify [OPTIONS] <SOURCE>... [--args <ARG>...] [-- <FLAG>...]
       kernlift verify [OPTIONS] --build <COMMAND> --run <COMMAND>
       kernlift verify [OPTIONS] [--] <PROGRAM> [ARG]...";

#[derive(clap::Args)]
#[command(override_usage = USAGE)]
pub struct Verify {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    commands: Commands,
    /// C or Java sources to build and run, or a program built with -DKERNLIFT_VERIFY and its arguments
    #[arg(
        required_unless_present = "build",
        conflicts_with = "build",
        trailing_var_arg = true,
        value_name = "SOURCES_OR_PROGRAM"
    )]
    words: Vec<OsString>,
}

#[derive(clap::Args, Clone, Copy)]
pub struct Tolerances {
    /// The relative error to allow
    #[arg(long, value_name = "REL", value_parser = parse_tolerance)]
    tolerance: Option<f64>,
    /// The absolute error to allow
    #[arg(long, value_name = "ABS", value_parser = parse_tolerance)]
    absolute_tolerance: Option<f64>,
}

#[derive(clap::Args, Clone, Copy)]
struct Options {
    #[command(flatten)]
    tolerances: Tolerances,
    /// [default: text]
    #[arg(long)]
    format: Option<Format>,
}

fn parse_tolerance(text: &str) -> Result<f64, &'static str> {
    let value = text.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0);
    value.ok_or("expected a number that is not negative, such as 1e-6")
}

impl Tolerances {
    pub fn given(self) -> Tolerance {
        Tolerance { relative: self.tolerance, absolute: self.absolute_tolerance }
    }
}

impl Verify {
    pub fn run(self) -> Result<ExitCode> {
        let interruption = Interruption::new()?;
        let watch = interruption.silently();
        let (subject, later) = subject::<Options>(self.commands, self.words, USAGE, &watch)?;
        let (options, later) = (self.options, later.unwrap_or(self.options));
        let (first, last) = (options.tolerances, later.tolerances);
        let tolerances = Tolerances {
            tolerance: last.tolerance.or(first.tolerance),
            absolute_tolerance: last.absolute_tolerance.or(first.absolute_tolerance),
        };
        Options { tolerances, format: later.format.or(options.format) }.check(&subject, &watch)
    }
}

impl Options {
    fn check(self, subject: &Subject, watch: &Watch) -> Result<ExitCode> {
        let json = self.format == Some(Format::Json);
        let report = verify(
            subject,
            self.tolerances.given(),
            if json { io::stderr().into() } else { io::stdout().into() },
            watch,
        )?;
        if json {
            print_json(&report)?;
        } else {
            report.kernels.iter().try_for_each(|kernel| describe(&mut io::stdout(), kernel))?;
        }
        report.failures.iter().for_each(|failure| eprintln!("kernlift: {failure}"));
        Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    }
}

fn describe(out: &mut impl Write, kernel: &Kernel) -> io::Result<()> {
    let Kernel { kernel, calls, device_calls, declined, total } = kernel;
    let Comparison { compared, differing, largest_error, .. } = total;
    match (device_calls, differing) {
        (0, _) => writeln!(out, "{kernel}: not checked")?,
        (_, 0) => writeln!(out, "{kernel}: matches its loop in all {compared} elements")?,
        _ => {
            writeln!(out, "{kernel}: differs from its loop in {differing} of {compared} elements")?
        }
    }
    if let Some(Difference { element, device, r#loop, call }) = &total.first {
        let values = format!("{device} on the device and {} in the loop", r#loop);
        writeln!(out, "  first difference  {element} is {values} (call {call})")?;
        if !total.exact {
            writeln!(
                out,
                "  note              reordered reductions and math functions differ in their \
                     last digits; --tolerance sets the limit"
            )?;
        }
    }
    if *device_calls > 0 {
        match &total.largest_at {
            Some(at) if *largest_error >= NAN_MISMATCH => {
                writeln!(out, "  largest error     unbounded, at {at}")?
            }
            Some(at) => writeln!(out, "  largest error     {largest_error:.2e} relative, at {at}")?,
            None => writeln!(out, "  largest error     {largest_error}")?,
        }
        let [device, host] = [total.device_seconds, total.loop_seconds].map(|s| s * 1e3);
        writeln!(
            out,
            "  time              {device:.3} ms on the device, {host:.3} ms in the loop"
        )?;
    }
    writeln!(out, "  calls             {device_calls} of {calls} on the device")?;
    for (reason, count) in declined {
        writeln!(out, "                    {count} on the CPU: {reason}")?;
    }
    Ok(())
}
