//! Waits for a child for as long as that is wanted, and then ends it.

use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::Watch;

/// How soon a cancellation is noticed.
const TICK: Duration = Duration::from_millis(20);
/// For Make to remove what it has half written.
const GRACE: Duration = Duration::from_millis(500);
/// A program that is held up loses this much at once, so that even a clock of whole seconds shows it.
const FIRST_PAUSE: Duration = Duration::from_millis(1100);

#[derive(Clone, Copy)]
enum Signal {
    End,
    Kill,
    Stop,
    Continue,
}

/// To the group that process `id` leads, or else to it alone.
#[cfg(unix)]
fn send(signal: Signal, id: u32) {
    use rustix::process::{self, Pid};
    let signal = match signal {
        Signal::End => process::Signal::TERM,
        Signal::Kill => process::Signal::KILL,
        Signal::Stop => process::Signal::STOP,
        Signal::Continue => process::Signal::CONT,
    };
    if let Some(id) = i32::try_from(id).ok().and_then(Pid::from_raw) {
        // It may have ended meanwhile.
        let _ =
            process::kill_process_group(id, signal).or_else(|_| process::kill_process(id, signal));
    }
}

#[cfg(not(unix))]
fn send(signal: Signal, id: u32) {
    if let Signal::Kill = signal {
        let _ = Command::new("taskkill").args(["/F", "/T", "/PID", &id.to_string()]).output();
    }
}

/// Has a command and its children form a group, which Ctrl+C does not reach and [`wait`] ends as one.
pub fn set_apart(command: &mut Command) -> &mut Command {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command
}

pub fn spawn(command: &mut Command) -> Result<Child> {
    command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))
}

#[derive(Clone, Copy, Default)]
pub struct Terms {
    pub limit: Option<Duration>,
    /// Whether it is paused again and again, so that all its parts take longer by the clock.
    pub is_held_up: bool,
}

/// Gives its status and when it ended, or `None` if it was ended at its limit.
pub fn wait(
    mut child: Child,
    terms: Terms,
    watch: &Watch,
) -> Result<Option<(ExitStatus, Instant)>> {
    let (id, started, (report, ending)) = (child.id(), Instant::now(), mpsc::channel());
    thread::scope(|scope| {
        scope.spawn(move || report.send(child.wait().map(|status| (status, Instant::now()))));
        let mut pause = FIRST_PAUSE;
        loop {
            if let Ok(ended) = ending.recv_timeout(TICK) {
                // Ctrl+C may be what has ended it.
                watch.check()?;
                return Ok(Some(ended?));
            }
            let is_late = terms.limit.is_some_and(|limit| started.elapsed() > limit);
            let wanted = watch.check();
            if is_late || wanted.is_err() {
                send(Signal::End, id);
                if ending.recv_timeout(GRACE).is_err() {
                    send(Signal::Kill, id);
                }
                return Ok(wanted.map(|()| None)?);
            }
            if terms.is_held_up {
                send(Signal::Stop, id);
                thread::sleep(std::mem::replace(&mut pause, TICK));
                send(Signal::Continue, id);
            }
        }
    })
}

/// Runs a command to its end.
pub fn status(command: &mut Command, watch: &Watch) -> Result<ExitStatus> {
    let ended = wait(spawn(command)?, Terms::default(), watch)?;
    Ok(ended.expect("it has no limit").0)
}

/// The processes that started with this `NAME=value` in their environment.
fn marked(mark: &[u8]) -> impl Iterator<Item = u32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(move |entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let variables = fs::read(entry.path().join("environ")).ok()?;
        variables.split(|&byte| byte == 0).any(|variable| variable == mark).then_some(id)
    })
}

/// Gives what is left of the commands with this `mark` some time to finish, and then ends it.
pub fn end_stragglers(mark: &[u8], patience: Duration, is_wanted: impl Fn() -> bool) {
    let started = Instant::now();
    while started.elapsed() < patience && is_wanted() && marked(mark).next().is_some() {
        thread::sleep(TICK);
    }
    marked(mark).for_each(|id| send(Signal::Kill, id));
}
