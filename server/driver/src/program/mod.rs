//! A user's program, and how it is built and run without a change to any of their files.

mod build;
pub(crate) mod c;
mod hooked;
mod input;
mod instructions;
pub(crate) mod java;
mod mirror;
mod own_build;
mod probes;
pub(crate) mod process;
mod run;
mod sandbox;
mod unbuilt;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};

use crate::workspace::locate;
pub(crate) use build::{Build, Purpose};
pub use hooked::{build_with_kernels, run_script};
pub(crate) use run::{Conditions, Outputs, Run, Stream, Way};
pub(crate) use sandbox::Sandbox;
pub(crate) use unbuilt::Unbuilt;

#[derive(Clone, Debug)]
pub struct Program {
    /// Where it is built and run. It is absolute.
    pub folder: PathBuf,
    pub form: Form,
    /// For the compiler.
    pub flags: Vec<String>,
    /// Whether it may read this process's standard input.
    pub gets_stdin: bool,
}

#[derive(Clone, Debug)]
pub enum Form {
    Sources {
        sources: Vec<PathBuf>,
        arguments: Vec<OsString>,
    },
    /// For `sh`.
    Commands {
        build: String,
        run: String,
    },
}

/// Texts that take the place of a project's files, or are added to them.
pub(crate) type Files = BTreeMap<PathBuf, Arc<[u8]>>;

/// The paths of sources as the user has named them in `folder`.
pub(crate) fn located(sources: &[PathBuf], folder: &Path) -> Result<Vec<PathBuf>> {
    let located = sources.iter().map(|given| {
        fs::File::open(folder.join(given)).with_context(|| {
            format!("cannot read {} (a program's arguments follow --args)", given.display())
        })?;
        Ok(locate(&folder.join(given)))
    });
    located.collect()
}

/// How long work is followed and stopped.
#[derive(Clone, Copy)]
pub struct Watch<'a> {
    /// Hears of each step as it begins.
    pub progress: &'a (dyn Fn(&str) + Sync),
    pub cancelled: &'a AtomicBool,
    pub deadline: Option<Instant>,
}

/// The error with which work ends that has been told to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stopped {
    Cancelled,
    TimeLimit,
}

impl std::fmt::Display for Stopped {
    fn fmt(&self, to: &mut std::fmt::Formatter) -> std::fmt::Result {
        to.write_str(match self {
            Stopped::Cancelled => "interrupted",
            Stopped::TimeLimit => "the time limit has passed",
        })
    }
}

impl std::error::Error for Stopped {}

impl Watch<'_> {
    pub fn check(&self) -> Result<(), Stopped> {
        if self.cancelled.load(Ordering::Relaxed) {
            return Err(Stopped::Cancelled);
        }
        match self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            true => Err(Stopped::TimeLimit),
            false => Ok(()),
        }
    }

    pub(crate) fn begin(&self, step: &str) -> Result<(), Stopped> {
        self.check().map(|()| (self.progress)(step))
    }
}
