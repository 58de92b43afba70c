//! Brings a kernel up to date.

use std::path::{Path, PathBuf};

use kernlift_generate::{FORMAT, Generated, Target};

use super::{Fresh, Guarded, Status};
use crate::additions::Additions;
use crate::project::{file_name, folder_of};
use crate::record::Wording;
use crate::{Change, FileChange, Refused, names};

impl Guarded<'_> {
    /// Makes the kernel anew, for `target` or else for the one that it has. A guard that shares its
    /// kernel gets one of its own, and an [unconfirmed](Status::Unconfirmed) kernel stays as it is.
    pub fn regenerate(&self, target: Option<Target>) -> Result<Change, Refused> {
        self.check_format()?;
        let (project, present) = (self.source.project, self.kernel().map(|(target, _)| target));
        let target = target.or(present).ok_or_else(|| {
            let names =
                [Target::OpenCl, Target::Cuda].map(|each| file_name(&self.kernel_path(each)));
            let reason = format!("there must be one of {}", names.join(" and "));
            self.refused(reason, "switch the kernel to a target, or give `kernlift sync --target`")
        })?;
        if Some(target) == present && self.status()? == Status::Unconfirmed {
            let is_old = self.stamps().any(|stamp| stamp.format < FORMAT);
            let fresh = self.generate_in_place(target)?;
            return if is_old { self.upgrade(&fresh) } else { self.confirm(&fresh) };
        }
        let is_shared = self.other_caller().is_some();
        let name = if is_shared { self.free_name() } else { self.name.clone() };
        let folder = folder_of(&self.header);
        let (runtime_folder, runtime) =
            names::runtime_folder(folder, &self.source.runtime_files(target), project);
        let fresh = self.generate(&name, target, &runtime_folder)?;
        let generated = &fresh.0;
        let (mut edits, record) =
            (self.guard_edits(generated), self.record(&fresh, &Wording::of(generated))?);
        let Generated { header, kernel, .. } = generated;
        let header_path = folder.join(&header.name);
        edits.extend(is_shared.then(|| self.include_edit(&header_path)).flatten());

        let runtime = runtime.into_iter().map(|file| (folder.join(file.path), file.text));
        let header =
            record.added_to(&Additions::read(self.source, &self.header).recorded_in(&header.text));
        let written = runtime
            .chain([(folder.join(&kernel.name), kernel.text.clone()), (header_path, header)]);
        let written = written
            .filter(|(path, new)| self.read(path).is_none_or(|old| !old.lines().eq(new.lines())));
        let removed = self
            .kernels()
            .filter(|(old, _)| *old != target && !is_shared)
            .map(|(_, path)| (path, None));
        let files = written.map(|(path, text)| (path, Some(text))).chain(removed);
        Ok(Change::new(
            edits,
            files.map(|(path, after)| self.file_change(path, after)).collect(),
            project,
        ))
    }

    /// Renews the header's record, and keeps every edit by hand.
    fn confirm(&self, fresh: &Fresh) -> Result<Change, Refused> {
        let header = self.record(fresh, &self.wording())?.added_to(&self.whole_text(&self.header)?);
        Ok(Change { edits: Vec::new(), files: self.keeping_edits([(self.header.clone(), header)]) })
    }

    pub(super) fn keeping_edits(
        &self,
        files: impl IntoIterator<Item = (PathBuf, String)>,
    ) -> Vec<FileChange> {
        let changes = files.into_iter().map(|(path, text)| FileChange {
            before: self.source.project.read(&path),
            path,
            after: Some(text),
            is_edited: false,
        });
        changes.collect()
    }

    /// Of a file that is to be changed in part, so that no byte of it may be lost in decoding.
    pub(super) fn whole_text(&self, path: &Path) -> Result<String, Refused> {
        let bytes = self.source.project.read(path).unwrap_or_default();
        String::from_utf8(bytes.to_vec()).map_err(|_| {
            self.refused(format!("{} is not UTF-8", file_name(path)), "save it as UTF-8")
        })
    }
}
