//! Guards that call one kernel, as after a merge or a paste.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use path_clean::PathClean;

use super::Guarded;
use crate::calls::launchers;
use crate::change::includes;
use crate::project::{file_name, folder_of};
use crate::source::span;
use crate::{
    Choices, Replacement, Source, Text, insert, is_code, is_java_source, may_have_guards, names,
};

impl Guarded<'_> {
    fn calls_in(&self, text: &Text) -> Vec<Range<usize>> {
        let calls = launchers(text, 0..text.bytes().len()).filter(|(_, name)| *name == self.name);
        calls.map(|(range, _)| range).collect()
    }

    /// This guard's and any others, even where `#if` has switched them off.
    pub(super) fn calls_in_file(&self) -> Vec<Range<usize>> {
        self.calls_in(&self.source.text)
    }

    /// Whether this guard has to give way to another one of its file.
    pub(super) fn is_repeated(&self) -> bool {
        let is_switched_off = |call: &Range<usize>| !self.source.unit.compiles(span(call.clone()));
        self.calls_in_file().iter().any(|call| {
            call.end <= self.statement.start
                || (call.start > self.launcher.start && is_switched_off(call))
        })
    }

    /// A file with another guard of this kernel.
    pub fn other_caller(&self) -> Option<PathBuf> {
        let Source { path, project, .. } = self.source;
        if self.calls_in_file().len() > 1 {
            return Some(path.clone());
        }
        let is_java = is_java_source(path);
        let others = [path, &self.header]
            .into_iter()
            .flat_map(|near| project.neighbours(near))
            .chain(if is_java { Vec::new() } else { project.companions(path) });
        let others = others
            .filter(|other| other != path && is_code(other) && is_java_source(other) == is_java);
        others.sorted().dedup().find(|other| {
            let Some(bytes) = project.read(other).filter(|bytes| may_have_guards(bytes)) else {
                return false;
            };
            let finds_header = folder_of(other) == folder_of(path)
                || includes(other, bytes.clone()).iter().any(|header| {
                    header.clean() == self.header.clean()
                        || (header.ends_with(file_name(&self.header)) && !project.exists(header))
                });
            finds_header && !self.calls_in(&Text::new(bytes)).is_empty()
        })
    }

    /// A name for a kernel of the guard's own.
    pub(super) fn free_name(&self) -> String {
        let beside = self.source.project.neighbours(&self.header);
        let stems = beside.iter().filter_map(|path| {
            Some(path.file_stem()?.to_str()?.strip_suffix("_kernel")?.to_owned())
        });
        let taken: BTreeSet<String> = stems.collect();
        names::kernel_name(
            self.source,
            self.lowered.program(),
            &Choices::default(),
            Some(&self.name),
            &taken,
        )
    }

    /// Includes the `header` of such a kernel, in place of the shared one unless another guard needs that line.
    pub(super) fn include_edit(&self, header: &Path) -> Option<Replacement> {
        let (text, old) = (&self.source.text, file_name(&self.header));
        let offset = self.source.unit.include_offset(self.function)?;
        let lines =
            text.include_lines().filter(|(_, name)| Path::new(name).ends_with(&old)).collect_vec();
        let spare = lines.iter().rfind(|(line, _)| {
            line.end <= self.statement.start && lines.len() >= self.calls_in_file().len()
        });
        if let Some((line, _)) = spare {
            let start = line.start + memchr::memmem::find(text.spelling(line), old.as_bytes())?;
            return Some(Replacement::new(start..start + old.len(), file_name(header)));
        }
        let folder = lines.first().map_or("", |(_, name)| &name[..name.len() - old.len()]);
        let added = insert::include(text, offset, &format!("{folder}{}", file_name(header)));
        Some(Replacement::new(added.offset..added.offset, added.text))
    }
}
