//! Brings a kernel up to date.

use std::path::{Path, PathBuf};

use kernlift_emit::{FORMAT, Generated, Target, Upgraded};
use kernlift_ir::Footprint;

use super::{Guarded, Standing, file_name};
use crate::additions::Additions;
use crate::project::folder_of;
use crate::record::Wording;
use crate::{Change, FileChange, Refused, Text, names};

impl Guarded<'_> {
    /// Makes the kernel anew, for `target` or else for the one that it has. A guard that shares its
    /// kernel gets one of its own, and an [unconfirmed](Standing::Unconfirmed) kernel stays as it is.
    pub fn regenerate(&self, target: Option<Target>) -> Result<Change, Refused> {
        self.check_format()?;
        let (project, present) = (self.source.project, self.kernel().map(|(target, _)| target));
        let target = target.or(present).ok_or_else(|| {
            let names =
                [Target::OpenCl, Target::Cuda].map(|each| file_name(&self.kernel_path(each)));
            let reason = format!("there must be one of {}", names.join(" and "));
            self.refused(reason, "switch the kernel to a target, or give `kernlift sync --target`")
        })?;
        if Some(target) == present && self.standing()? == Standing::Unconfirmed {
            let is_old = self.stamps().any(|stamp| stamp.format < FORMAT);
            return match is_old && self.source.unit.java().is_some() {
                true => self.upgrade_java(target),
                false => self.confirm(&self.generate(&self.name, target, "")?.1),
            };
        }
        let is_shared = self.other_caller().is_some();
        let name = if is_shared { self.free_name() } else { self.name.clone() };
        let folder = folder_of(&self.header);
        let (runtime_folder, runtime) =
            names::runtime_folder(folder, &self.source.unit.runtime_files(target), project);
        let (generated, footprint) = self.generate(&name, target, &runtime_folder)?;
        let (mut edits, record) =
            (self.guard_edits(&generated), self.record(&footprint, &Wording::of(&generated))?);
        let Generated { header, kernel, .. } = generated;
        let header_path = folder.join(header.name);
        edits.extend(is_shared.then(|| self.include_edit(&header_path)).flatten());

        let runtime = runtime.into_iter().map(|file| (folder.join(file.path), file.text));
        let header =
            record.added_to(&Additions::read(self.source, &self.header).recorded_in(&header.text));
        let written =
            runtime.chain([(folder.join(kernel.name), kernel.text), (header_path, header)]);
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
    fn confirm(&self, footprint: &Footprint) -> Result<Change, Refused> {
        let mut header = self.whole_text(&self.header)?;
        let mut files = Vec::new();
        if self.source.needs_manifest() && self.stamps().any(|stamp| stamp.format < FORMAT) {
            (header, files) = self.upgraded(&header)?;
        }
        files.push((
            self.header.clone(),
            self.record(footprint, &self.wording())?.added_to(&header),
        ));
        Ok(Change { edits: Vec::new(), files: self.keeping_edits(files) })
    }

    /// Gives a hand-edited kernel of an earlier format today's class and guard, and adds what they call.
    fn upgrade_java(&self, target: Target) -> Result<Change, Refused> {
        let path = self.kernel_path(target);
        let kernel = self.whole_text(&path)?;
        let folder = runtime_folder_in(&kernel).unwrap_or(names::RUNTIME.to_owned());
        let (generated, footprint) = self.generate(&self.name, target, &folder)?;
        let additions = Additions::read(self.source, &self.header);
        let record = self.record(&footprint, &Wording::of(&generated))?;
        let class = record.added_to(&additions.recorded_in(&generated.header.text));
        let (kernel, check) = kernlift_emit::upgrade_java(&kernel, &generated.appendix);
        let check_path = folder_of(&path).join(folder).join(check.name);
        let check = (!self.source.project.exists(&check_path)).then_some((check_path, check.text));
        let files = check.into_iter().chain([(path, kernel), (self.header.clone(), class)]);
        Ok(Change { edits: self.guard_edits(&generated), files: self.keeping_edits(files) })
    }

    fn keeping_edits(&self, files: impl IntoIterator<Item = (PathBuf, String)>) -> Vec<FileChange> {
        let changes = files.into_iter().map(|(path, text)| FileChange {
            before: self.source.project.read(&path),
            path,
            after: Some(text),
            is_edited: false,
        });
        changes.collect()
    }

    /// Of a file that is to be changed in part, so that no byte of it may be lost in decoding.
    fn whole_text(&self, path: &Path) -> Result<String, Refused> {
        let bytes = self.source.project.read(path).unwrap_or_default();
        String::from_utf8(bytes.to_vec()).map_err(|_| {
            self.refused(format!("{} is not UTF-8", file_name(path)), "save it as UTF-8")
        })
    }

    /// The `header` of an earlier format in this one, and the other files that have to change with it.
    fn upgraded(&self, header: &str) -> Result<(String, Vec<(PathBuf, String)>), Refused> {
        let path = self.kernel().map(|(_, path)| path).unwrap_or_default();
        let kernel = self.whole_text(&path)?;
        let folder = runtime_folder_in(&kernel);
        let upgraded =
            folder.as_deref().zip(self.symbol_in(header)).and_then(|(folder, symbol)| {
                Some((folder, kernlift_emit::upgrade(&self.name, symbol, header, &kernel, folder)?))
            });
        let (folder, Upgraded { header, kernel, runtime }) = upgraded.ok_or_else(|| {
            let reason =
                format!("the kernel {} no longer has its guard's macro or its runtime", self.name);
            self.refused(reason, "put them back, or move your edits to a new extraction")
        })?;
        let runtime = (folder_of(&path).join(folder).join(runtime.name), runtime.text);
        let is_new = !self.source.project.exists(&runtime.0);
        Ok((header, is_new.then_some(runtime).into_iter().chain([(path, kernel)]).collect()))
    }
}

fn runtime_folder_in(kernel: &str) -> Option<String> {
    let text = Text::new(kernel.as_bytes().into());
    let mut folders = text.includes().filter_map(|name| Some(name.split_once('/')?.0));
    folders.find(|folder| folder.starts_with(names::RUNTIME)).map(str::to_owned)
}
