//! A copy of a project in which its build system may write, and which it takes for not yet built.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::Watch;
use super::mirror::Mirror;
use super::probes::{Probe, Scratch};
use super::process::{self, Terms};
use crate::compiler::{Answer, PATIENCE, answer};
use crate::workspace::project_top;

const COMPILED: [&str; 11] = ["c", "cc", "cpp", "cxx", "C", "cu", "f", "f90", "F90", "s", "S"];
const OBJECTS: [&str; 3] = ["o", "a", "so"];

pub struct Unbuilt<'w> {
    pub mirror: Mirror,
    folder: PathBuf,
    scratch: Scratch,
    watch: Watch<'w>,
}

fn is_among(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|end| path.extension() == Some(end.as_ref()))
}

impl<'w> Unbuilt<'w> {
    /// Of the project around `folder`.
    pub fn new(folder: &Path, has_objects: bool, watch: &Watch<'w>) -> Result<Unbuilt<'w>> {
        let top = project_top(&folder.join("*")).map(Path::to_owned);
        let folders = Vec::from_iter([folder.to_owned()].into_iter().chain(top));
        let scratch = Scratch::new()?;
        let mirror = Mirror::new(scratch.path("root"), &folders, true, watch)?;
        // Sources are newer than all else, and so only what is made of them is out of date.
        let now = SystemTime::now();
        for path in &mirror.files {
            let age = Duration::from_secs(if is_among(path, &COMPILED) { 2 } else { 3600 });
            let copy = mirror.inside(path);
            match !has_objects && is_among(path, &OBJECTS) {
                true => fs::remove_file(copy),
                false => File::open(copy).and_then(|file| file.set_modified(now - age)),
            }
            .with_context(|| format!("cannot copy {}", path.display()))?;
        }
        Ok(Unbuilt { mirror, folder: folder.to_owned(), scratch, watch: *watch })
    }

    /// What a command says in the copy of `folder`, with the project's own paths. It may write in `output`.
    pub fn ask(
        &self,
        command: &mut Command,
        folder: &Path,
        output: Option<&Path>,
    ) -> Result<Answer> {
        self.watch.check()?;
        if cfg!(target_os = "linux") {
            self.scratch.preload(command, &[Probe::Files])?;
        }
        self.scratch.confine(command, &self.folder, output)?;
        let (inside, logs) =
            (self.mirror.inside(folder), ["output", "errors"].map(|name| self.scratch.path(name)));
        command.current_dir(&inside).env("PWD", &inside).stdin(Stdio::null());
        command.stdout(File::create(&logs[0])?).stderr(File::create(&logs[1])?);
        let terms = Terms { limit: Some(PATIENCE), ..Terms::default() };
        let ended = match process::set_apart(command).spawn() {
            Ok(child) => Ok(process::wait(child, terms, &self.watch)?),
            Err(error) => Err(error),
        };
        let read = |log: &Path| {
            fs::read(log).map(|bytes| self.mirror.restored(&String::from_utf8_lossy(&bytes)))
        };
        let (output, errors) = (read(&logs[0])?, read(&logs[1])?);
        Ok(answer(command, ended.map(|ended| ended.map(|(status, _)| (status, output, errors)))))
    }
}
