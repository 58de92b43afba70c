//! Shows how long work is going, and lets Ctrl+C or a time limit end it tidily.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use kernlift_driver::program::{Stopped, Watch};
use signal_hook::{consts, flag};

use super::table::printable;

/// As a shell reports Ctrl+C.
const INTERRUPTED: u8 = 130;

pub struct Interruption(Arc<AtomicBool>);

impl Interruption {
    /// The first signal asks the work to end. A second one ends this process at once.
    pub fn new() -> Result<Interruption> {
        let is_asked = Arc::new(AtomicBool::new(false));
        for signal in [consts::SIGINT, consts::SIGTERM] {
            flag::register_conditional_default(signal, is_asked.clone())?;
            flag::register(signal, is_asked.clone())?;
        }
        // A terminal that closes may send two. Under `nohup` there is no terminal, and they stay ignored.
        #[cfg(unix)]
        if std::io::stdout().is_terminal() || std::io::stderr().is_terminal() {
            flag::register(consts::SIGHUP, is_asked.clone())?;
        }
        Ok(Interruption(is_asked))
    }

    /// For work whose programs print for themselves.
    pub fn silently(&self) -> Watch<'_> {
        Watch { progress: &|_| {}, cancelled: &self.0, deadline: None }
    }

    /// A terminal gets one line that changes, and a pipe a line for each step.
    pub fn follow<T>(
        &self,
        limit: Option<Duration>,
        work: impl FnOnce(&Watch) -> Result<T>,
    ) -> Result<T> {
        let is_terminal = std::io::stderr().is_terminal();
        let style = ProgressStyle::with_template("{spinner} {elapsed:>4}  {wide_msg}")?;
        let spinner = ProgressBar::new_spinner().with_style(style);
        spinner.enable_steady_tick(Duration::from_millis(200));
        let progress = |step: &str| match is_terminal {
            true => spinner.set_message(printable(step)),
            false => eprintln!("{}", printable(step)),
        };
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let result = work(&Watch { progress: &progress, cancelled: &self.0, deadline });
        spinner.finish_and_clear();
        result
    }
}

/// Says why work has been stopped, if that is the error.
pub fn stopped(error: &anyhow::Error) -> Option<ExitCode> {
    let stopped = error.downcast_ref::<Stopped>()?;
    eprintln!("kernlift: {error:#}");
    Some(if *stopped == Stopped::Cancelled { INTERRUPTED.into() } else { ExitCode::FAILURE })
}
