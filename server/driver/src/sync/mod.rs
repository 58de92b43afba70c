//! Finds stale kernels and wrappers, and regenerates them.

mod surroundings;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use kernlift_core::call::{Wrapped, wrapper_calls};
use kernlift_core::{Change, Guarded, Refused, Source, Status, Target, Text, may_have_guards};
use path_clean::PathClean;

use crate::files::{files_below, source_files};
use crate::isolate::catching;
use crate::workspace::{self, Workspace, locate};

pub enum Event<'a> {
    /// Something that was written.
    Done(String),
    /// A stale kernel, or something else for the user to see to.
    Problem(String),
    /// The reason for the last problem, in this file.
    Refused(&'a Path, &'a Refused),
    /// A file cannot be read or written.
    Failed(anyhow::Error),
}

pub struct Job<'a> {
    /// Sources, or folders to search for them.
    pub paths: &'a [PathBuf],
    /// Whether to write nothing.
    pub check: bool,
    /// Whether edits by hand may be lost.
    pub force: bool,
    /// The target to switch to.
    pub target: Option<Target>,
    /// The compiler's.
    pub flags: &'a [String],
    pub report: &'a dyn Fn(Event),
}

#[derive(Default)]
pub struct Totals {
    pub current: usize,
    pub regenerated: usize,
    pub stale: usize,
    pub has_failed: bool,
    /// The headers of the wrappers that are counted. Several sources may share one.
    wrappers: BTreeSet<PathBuf>,
    /// The headers of the kernels that are counted.
    kernels: BTreeSet<PathBuf>,
}

impl Job<'_> {
    /// A file that cannot be read or written is reported, and the others are still done.
    pub fn run(&self) -> Result<Totals> {
        let mut workspace = Workspace::with_flags(self.flags)?;
        let (mut totals, mut failed) = (Totals::default(), false);
        let mut files: Vec<_> = self.paths.iter().flat_map(|path| source_files(path)).collect();
        let headers = self.headers_with_guards(files.iter().flatten(), &workspace);
        files.extend(headers.into_iter().map(Ok));
        // A switch of target may remove a kernel's file that is further down the list.
        let listed: Vec<_> = files.iter().flatten().filter(|f| f.exists()).cloned().collect();
        let mut report = |done: Result<()>| {
            if let Err(error) = done {
                (self.report)(Event::Failed(error));
                failed = true;
            }
        };
        for file in files {
            report(file.and_then(|file| match listed.contains(&file) && !file.exists() {
                true => Ok(()),
                false => catching(|| {
                    self.file(&file, &mut workspace, &mut totals)?;
                    self.wrappers_of(&file, &mut workspace, &mut totals)
                })?,
            }));
        }
        // No C source leads to a wrapper that only C++ calls, or nothing yet.
        let is_header = |path: &Path| {
            path.extension().is_some_and(|extension| extension == "h" || extension == "java")
        };
        let headers = self.paths.iter().flat_map(|path| files_below(path, is_header)).flatten();
        for header in headers {
            if let Some(wrapped) = Wrapped::at(&locate(&header), &workspace) {
                let place = header.display().to_string();
                report(
                    catching(|| self.wrapper(&place, &wrapped.header, &wrapped, &mut totals))
                        .and_then(|r| r),
                );
            }
        }
        // The workspace holds on to files as they were before.
        let afterwards = Workspace::with_flags(self.flags)?;
        if totals.regenerated > 0 {
            report(self.settle_runtimes(&afterwards));
        }
        self.report_orphans(&afterwards);
        totals.stale += self.report_unlisted_guards(&listed, &totals.kernels, &afterwards);
        Ok(Totals { has_failed: failed, ..totals })
    }

    fn done(&self, line: String) {
        (self.report)(Event::Done(line));
    }

    fn problem(&self, line: String) {
        (self.report)(Event::Problem(line));
    }

    fn take_turn(&self, owner: &Path) -> Result<Option<std::fs::File>> {
        if self.check { Ok(None) } else { workspace::take_turn(owner) }
    }

    /// Fails for a change of `source` that reaches beyond its project, the paths and the current folder.
    fn check_within(&self, change: &Change, source: &Path) -> Result<()> {
        let opened = self.paths.iter().map(|path| locate(path)).chain(std::env::current_dir());
        workspace::check_within(change, source, &opened.collect::<Vec<_>>())
    }

    fn write(&self, file: &Path, source: &Source, change: &Change) -> Result<()> {
        self.check_within(change, &locate(file))?;
        workspace::write_change(&locate(file), source.text().bytes(), change)
    }

    fn file(&self, file: &Path, workspace: &mut Workspace, totals: &mut Totals) -> Result<()> {
        let (name, mut done) = (file.display(), 0);
        let _turn = self.take_turn(&locate(file))?;
        // A regeneration may move the text, so the file is read again after each.
        'reading: while may_have_guards(&workspace.hold(file)?) {
            let source = Source::open(&locate(file), workspace)
                .map_err(|cause| anyhow!("{name}: {cause}"))?;
            let guards = source.guards();
            for guard in guards.iter().skip(done) {
                done += 1;
                totals.kernels.insert(guard.header.clean());
                if self.kernel(file, &source, guard, totals)? {
                    continue 'reading;
                }
            }
            for stray in source.stray_calls(&guards) {
                self.problem(format!(
                    "{name}:{}: {}",
                    source.text().line(stray.call.start),
                    stray.message
                ));
                totals.stale += usize::from(stray.is_live);
            }
            break;
        }
        Ok(())
    }

    fn wrappers_of(
        &self,
        file: &Path,
        workspace: &mut Workspace,
        totals: &mut Totals,
    ) -> Result<()> {
        let text = Text::new(workspace.hold(file)?);
        for wrapped in Wrapped::included_by(&locate(file), workspace) {
            let call = wrapper_calls(&text).find(|(name, _)| *name == wrapped.name);
            let line = call.map(|(_, range)| format!(":{}", text.line(range.start)));
            let place = format!("{}{}", file.display(), line.unwrap_or_default());
            self.wrapper(&place, &locate(file), &wrapped, totals)?;
        }
        Ok(())
    }

    /// A wrapper's target is that of its hand-written kernel, whatever `--target` says.
    fn wrapper(
        &self,
        place: &str,
        user: &Path,
        wrapped: &Wrapped,
        totals: &mut Totals,
    ) -> Result<()> {
        if !totals.wrappers.insert(wrapped.header.clone()) {
            return Ok(());
        }
        let _turn = self.take_turn(&wrapped.header)?;
        let subject = format!("{place}: the wrapper {}", wrapped.name);
        let state = match wrapped.staleness() {
            Ok(None) => {
                totals.current += 1;
                return Ok(());
            }
            Ok(Some(stale)) if stale.is_unconfirmed && self.check => {
                totals.current += 1;
                return Ok(());
            }
            Err(reason) => format!("is stale, and cannot be regenerated: {reason}"),
            Ok(Some(stale)) if self.check => {
                format!("is stale: {}; run `kernlift sync`", stale.cause)
            }
            Ok(Some(stale)) => match self.losses(&stale.change) {
                Some(state) => state,
                None => {
                    self.check_within(&stale.change, user)?;
                    workspace::write_change(&wrapped.header, &[], &stale.change)?;
                    totals.regenerated += 1;
                    let note = stale
                        .prototype
                        .map(|prototype| format!("; make its calls fit {prototype}"));
                    let note = note.unwrap_or_default();
                    self.done(format!("{subject} was regenerated{note}"));
                    return Ok(());
                }
            },
        };
        self.problem(format!("{subject} {state}"));
        totals.stale += 1;
        Ok(())
    }

    /// What to say of a change that must not be made unasked.
    fn losses(&self, change: &Change) -> Option<String> {
        let names = change.losses().filter(|_| !self.force)?;
        Some(format!("is stale, but has edits by hand in {names}; --force discards them"))
    }

    /// Returns whether anything was written.
    fn kernel(
        &self,
        file: &Path,
        source: &Source,
        guard: &Guarded,
        totals: &mut Totals,
    ) -> Result<bool> {
        let line = source.text().line(guard.call.start);
        let subject = format!("{}:{line}: the kernel {}", file.display(), guard.name);
        let mut give_up = |state: &str, refused: Option<Refused>| {
            self.problem(format!("{subject} {state}"));
            if let Some(refused) = refused {
                (self.report)(Event::Refused(file, &refused));
            }
            totals.stale += 1;
            Ok(false)
        };
        if let Err(refused) = guard.check_format() {
            return give_up("cannot be checked", Some(refused));
        }
        let target = self.target;
        let is_switched = target.is_some() && target != guard.kernel().map(|(present, _)| present);
        let cause = match guard.status() {
            Ok(Status::Current | Status::Unconfirmed) if is_switched => {
                "it is for the other target".to_owned()
            }
            Ok(Status::Unconfirmed) if !self.check => {
                let change = match guard.regenerate(None) {
                    Ok(change) => change,
                    Err(refused) => return give_up("cannot be brought up to date", Some(refused)),
                };
                self.write(file, source, &change)?;
                totals.current += 1;
                self.done(format!("{subject} was kept, with a new record of its sources"));
                return Ok(false);
            }
            Ok(Status::Current | Status::Unconfirmed) => {
                totals.current += 1;
                return Ok(false);
            }
            Ok(Status::Unsaved) => "one of its files is empty".to_owned(),
            Ok(Status::Stale(cause) | Status::OtherFlags(cause)) => cause,
            Err(refused) => {
                let state = "is stale, and its loop can no longer be extracted";
                return give_up(state, Some(refused));
            }
        };
        if self.check {
            let flag = if guard.kernel().is_some() { "" } else { " --target cuda|opencl" };
            return give_up(&format!("is stale: {cause}; run `kernlift sync{flag}`"), None);
        }
        let change = match guard.regenerate(target) {
            Ok(change) => change,
            Err(refused) => return give_up("is stale, and cannot be regenerated", Some(refused)),
        };
        if let Some(state) = self.losses(&change) {
            return give_up(&state, None);
        }
        let outcome = match guard.other_caller() {
            Some(_) => {
                let mut kernels =
                    change.files.iter().filter_map(|file| file.path.file_name()?.to_str());
                let new = kernels.find(|name| name.ends_with(".c") || name.ends_with(".cu"));
                format!(
                    "has another caller, so this loop got its own; add {} to the build",
                    new.unwrap_or("that")
                )
            }
            None => "was regenerated".to_owned(),
        };
        self.write(file, source, &change)?;
        totals.regenerated += 1;
        self.done(format!("{subject} {outcome}"));
        Ok(true)
    }
}
