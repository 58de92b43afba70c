//! One run of a program in its copy, and all that it has put out.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant, UNIX_EPOCH};

use anyhow::Result;
use kernlift_core::fingerprint;

use super::build::{CLASSES, last_lines};
use super::probes::{Probe, prepend};
use super::process::{self, Terms};
use super::{Build, Form, Sandbox, Watch, hooked, mirror};

/// How long a child of the program may go on, and one in which `auto` builds kernels for the next run.
const STRAGGLER: Duration = Duration::from_secs(1);
const BUILDER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Way {
    #[default]
    Plain,
    Sampled,
    /// With so many counters.
    Counted(usize),
    /// With clocks that show other times.
    Disturbed,
    /// With a C program's own clocks standing still, at the same time in each run.
    Frozen {
        /// Whether other clocks are to show other times.
        is_held_up: bool,
    },
}

#[derive(Clone, Copy, Default)]
pub struct Conditions<'a> {
    pub way: Way,
    pub variables: &'a [(&'a str, &'a OsStr)],
    pub limit: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stream {
    Output,
    Errors,
    File(String),
}

/// Each with the file that holds its bytes, which is the same for the same bytes. A file that was removed has none.
pub type Outputs = BTreeMap<Stream, Option<PathBuf>>;

#[derive(Clone)]
pub struct Run {
    pub seconds: f64,
    /// `None` if it was ended at its limit.
    pub status: Option<ExitStatus>,
    pub outputs: Outputs,
}

impl Run {
    pub fn errors(&self) -> Vec<u8> {
        let path = self.outputs.get(&Stream::Errors).and_then(Option::as_ref);
        path.and_then(|path| fs::read(path).ok()).unwrap_or_default()
    }

    /// How it ended, and what it said last.
    pub fn ending(&self) -> String {
        let status = self.status.map_or("no end in sight".to_owned(), |status| status.to_string());
        format!("({status})\n{}", last_lines(&String::from_utf8_lossy(&self.errors())))
            .trim_end()
            .to_owned()
    }
}

impl Sandbox {
    /// The command for one run, in a copy that is as the build has left it.
    pub fn command(&self, build: &Build, way: Way) -> Result<Command> {
        self.mirror.restore(&build.snapshot)?;
        let (folder, classes) = (self.folder(), self.mirror.inside(Path::new(CLASSES)));
        let mut command = match &self.program.form {
            Form::Commands { run, .. } => hooked::shell(&self.mirror.relocated(run), &folder),
            Form::Sources { arguments, .. } => {
                let mut command = match self.is_java {
                    true => self.layout()?.java(&classes, std::slice::from_ref(&classes))?,
                    false => Command::new(self.mirror.inside(&self.executable())),
                };
                command.args(arguments).current_dir(&folder).env("PWD", &folder);
                command
            }
        };
        let mut probes = vec![Probe::Files];
        match way {
            Way::Plain => {}
            Way::Sampled if self.is_java => {
                let agent =
                    format!("-agentpath:{}", self.scratch.library(Probe::JavaSampler)?.display());
                prepend(&mut command, "JAVA_TOOL_OPTIONS", agent, " ");
            }
            Way::Sampled => probes.push(Probe::Sampler),
            Way::Counted(places) => _ = command.env("KERNLIFT_PROBE_PLACES", places.to_string()),
            Way::Disturbed => probes.extend((!self.is_java).then_some(Probe::Clocks)),
            Way::Frozen { .. } => {
                let instant = self.opened.duration_since(UNIX_EPOCH)?.as_secs();
                command.env("KERNLIFT_PROBE_INSTANT", instant.to_string());
                probes.push(Probe::Clocks);
            }
        }
        if self.is_java {
            prepend(&mut command, "LD_LIBRARY_PATH", classes, ":");
        }
        self.scratch.preload(&mut command, &probes)?;
        self.scratch.confine(&mut command, &self.program.folder, None)?;
        self.scratch.renewed("records")?;
        // Each build starts with nothing learnt, as the user's will, and leaves them no notes.
        if env::var_os("KERNLIFT_CHOICES").is_none_or(|chosen| chosen != "off") {
            command
                .env("KERNLIFT_CHOICES", self.scratch.path(&format!("choices-{}", build.number)));
        }
        Ok(command)
    }

    pub fn run(&self, build: &Build, conditions: Conditions, watch: &Watch) -> Result<Run> {
        let mut command = self.command(build, conditions.way)?;
        for name in ["TRACE", "VERIFY_REPORT", "VERIFY_RELATIVE", "VERIFY_ABSOLUTE", "TUNE_REPORT"]
        {
            command.env_remove(format!("KERNLIFT_{name}"));
        }
        let [output, errors] = ["output", "errors"].map(|name| self.scratch.path(name));
        command.envs(conditions.variables.iter().copied()).stdin(self.input.open()?);
        process::set_apart(command.stdout(File::create(&output)?).stderr(File::create(&errors)?));
        let is_held_up =
            matches!(conditions.way, Way::Disturbed | Way::Frozen { is_held_up: true });
        let terms = Terms { limit: conditions.limit, is_held_up };

        let started = Instant::now();
        let mut child = process::spawn(&mut command)?;
        let replay = self.input.replay(child.stdin.take());
        let ended = process::wait(child, terms, watch)?;
        let seconds = (ended.map_or_else(Instant::now, |(_, at)| at) - started).as_secs_f64();
        drop(replay);
        let patience = if build.has_kernels { BUILDER } else { STRAGGLER };
        self.scratch.end_processes(patience, || ended.is_some() && watch.check().is_ok());

        let outside = mirror::changes(None, &self.scratch.path("outside"), Path::new("/"));
        let files = self.mirror.changes_since(&build.snapshot).into_iter().chain(outside);
        let streams = files.map(|(path, place)| (Stream::File(self.name(&path)), place));
        let mut outputs = Outputs::new();
        for (stream, place) in
            streams.chain([(Stream::Output, Some(output)), (Stream::Errors, Some(errors))])
        {
            outputs.insert(stream, place.map(|place| self.keep(&fs::read(place)?)).transpose()?);
        }
        Ok(Run { seconds, status: ended.map(|(status, _)| status), outputs })
    }

    /// The file that holds these bytes from now on.
    pub fn keep(&self, bytes: &[u8]) -> Result<PathBuf> {
        let path = self.scratch.path(&format!("kept-{}", fingerprint(bytes)));
        if !path.exists() {
            fs::write(&path, bytes)?;
        }
        Ok(path)
    }

    /// Where a run may be told to write, until the next one starts.
    pub fn record(&self, name: &str) -> PathBuf {
        self.scratch.path("records").join(name)
    }

    /// The files with this extension that the last run has left there.
    pub fn records(&self, extension: &str) -> Result<Vec<PathBuf>> {
        let paths = fs::read_dir(self.record(""))?.flatten().map(|entry| entry.path());
        Ok(paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect())
    }
}
