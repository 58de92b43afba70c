//! The project with some extractions, none of which has been written.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use kernlift_core::{Choices, Source, Sources, Status, Target, apply, may_have_guards};

use crate::profile::Region;
use crate::program::{Files, Sandbox};
use crate::settings::Settings;

#[derive(Clone, Default)]
pub struct Edition {
    pub files: Files,
    /// In order: a file, the bytes that have been replaced in it, and the length of what is there now.
    replacements: Vec<(PathBuf, Range<usize>, usize)>,
}

/// The last extraction of an edition.
pub struct Added {
    pub kernel: String,
    pub summary: String,
    /// That of the kernel's file.
    code: String,
}

impl Added {
    /// By the name that the runtime gives it, which for a step is after the step's own function.
    pub fn has_launcher(&self, name: &str) -> bool {
        self.code.contains(&format!("\"{name}\""))
    }
}

impl Edition {
    /// Where some bytes of the original are now.
    fn follow(&self, file: &Path, range: &Range<usize>) -> Range<usize> {
        let replacements = self.replacements.iter().filter(|(path, ..)| path == file);
        replacements.fold(range.clone(), |Range { start, end }, (_, old, length)| {
            let shift =
                |at: usize, is_after: bool| if is_after { at + length - old.len() } else { at };
            shift(start, old.end <= start)..shift(end, old.end < end)
        })
    }

    /// The inner error is the reason of a refusal.
    pub fn with(
        &self,
        region: &Region,
        target: Target,
        settings: &Settings,
        sandbox: &Sandbox,
    ) -> Result<Result<(Edition, Added), String>> {
        let (file, project) = (&region.file, sandbox.project(&self.files));
        let source =
            Source::open(file, &project).map_err(|cause| anyhow!("{}: {cause}", file.display()))?;
        let choices = settings.choices(file, Choices::default())?;
        let selected = source.select(self.follow(file, &region.range));
        let extraction = match selected
            .and_then(|found| found.map(|it| it.extract(target, &choices)).transpose())
        {
            Ok(Some(extraction)) => extraction,
            Ok(None) => return Ok(Err("it cannot be selected".to_owned())),
            Err(refused) => return Ok(Err(refused.explanation())),
        };
        let mut next = self.clone();
        next.files
            .insert(file.clone(), apply(source.text().bytes(), &extraction.insertions).into());
        let inserted = extraction.insertions.iter().rev();
        next.replacements
            .extend(inserted.map(|it| (file.clone(), it.offset..it.offset, it.text.len())));
        let kernel = extraction.files.iter().find(|new| new.path == extraction.kernel);
        let code = kernel.map(|new| new.text.clone()).unwrap_or_default();
        let created = extraction.files.into_iter();
        next.files.extend(
            created.map(|new| (file.with_file_name(new.path), new.text.into_bytes().into())),
        );
        let added = Added { kernel: extraction.name, summary: extraction.summary, code };
        Ok(next.renew(&added.kernel, sandbox).map(|()| (next, added)))
    }

    /// Regenerates the other kernels that the `last` one has put behind: they may have copied its function, or
    /// the numbers of lines that have moved.
    fn renew(&mut self, last: &str, sandbox: &Sandbox) -> Result<(), String> {
        let mut paths = sandbox.sources.clone();
        paths.extend(self.files.keys().filter(|path| !sandbox.sources.contains(path)).cloned());
        for path in paths {
            for number in 0.. {
                let project = sandbox.project(&self.files);
                let Some(bytes) = project.read(&path).filter(|bytes| may_have_guards(bytes)) else {
                    break;
                };
                let source = Source::open(&path, &project)?;
                let Some(guard) = source.guards().into_iter().nth(number) else { break };
                if guard.name == last
                    || guard.status().is_ok_and(|status| status == Status::Current)
                {
                    continue;
                }
                let is_safe = |change: &kernlift_core::Change| {
                    change.losses().is_none()
                        && change.files.iter().all(|file| file.after.is_some())
                };
                let Some(change) = guard.regenerate(None).ok().filter(is_safe) else {
                    return Err(format!(
                        "the kernel {} would be behind its loop; run `kernlift sync` first",
                        guard.name
                    ));
                };
                if !change.edits.is_empty() {
                    self.files.insert(path.clone(), change.apply(&bytes).into());
                }
                let edits = change.edits.iter().rev();
                self.replacements
                    .extend(edits.map(|edit| (path.clone(), edit.range.clone(), edit.text.len())));
                let written = change.files.into_iter();
                self.files.extend(
                    written.filter_map(|file| Some((file.path, file.after?.into_bytes().into()))),
                );
            }
        }
        Ok(())
    }
}
