//! The sources of the C program that one source is part of, and what is known to be missing from them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::flag::{Flag, relative};
use super::recipe::included_files;
use crate::project::{Executable, Unlearnt, folder_of};
use crate::{Project, Text, is_c_source, is_generated, is_java_source};

/// No more of a project's sources are searched for a function.
const MOST_SOURCES: usize = 500;

pub(super) struct Program {
    /// Beginning with the one that was asked about.
    pub sources: Vec<PathBuf>,
    pub main: Option<PathBuf>,
    /// If the project's build has been learnt.
    pub executable: Option<Executable>,
}

fn text(path: &Path, project: &dyn Project) -> Option<Text> {
    project.read(path).filter(|bytes| !is_generated(bytes)).map(Text::new)
}

/// Whether a file is a source with `main`.
pub fn has_main(path: &Path, project: &dyn Project) -> bool {
    match is_java_source(path) {
        true => super::java::main_class(path, project).is_some(),
        false => text(path, project).is_some_and(|text| text.defines_main()),
    }
}

/// The headers that a C file or one of its headers asks for in vain, each with its brackets or quotes.
fn unread_headers(source: &Path, project: &dyn Project) -> Vec<String> {
    let unit = match project.cache(source) {
        Some(cache) => kernlift_c::Unit::reparse(source, project, &cache.units),
        None => kernlift_c::Unit::parse(source, project),
    };
    unit.map(|unit| unit.unread_headers().to_vec()).unwrap_or_default()
}

/// Where a C file names a header in quotes that its flags do not lead to, and that name.
pub fn missing_includes(
    source: &Path,
    project: &dyn Project,
) -> Vec<(std::ops::Range<usize>, String)> {
    let Some(text) = text(source, project) else { return Vec::new() };
    let unread = unread_headers(source, project);
    let lines = text.include_lines().filter(|(_, name)| unread.contains(&format!("\"{name}\"")));
    lines.map(|(piece, name)| (piece.start..piece.end, name.to_owned())).collect()
}

impl Program {
    pub fn of(source: &Path, project: &dyn Project) -> Program {
        let has_main = |path: &Path| has_main(path, project);
        let mut sources = vec![source.to_owned()];
        let mut main = has_main(source).then(|| source.to_owned());
        let executable = project.executable(source);
        if let Some(executable) = &executable {
            sources.extend(executable.sources.iter().filter(|other| *other != source).cloned());
            main = sources.iter().find(|path| has_main(path)).cloned();
        } else if project.is_listed(source) {
            let companions = project.companions(source).into_iter();
            let (mains, others): (Vec<_>, Vec<_>) = companions.partition(|path| has_main(path));
            if main.is_none() {
                main = mains.into_iter().exactly_one().ok();
                sources.extend(main.clone());
            }
            if main.is_some() {
                sources.extend(others);
            }
        } else {
            // With no database, a header speaks for the source of its name.
            let mut next = 0;
            while let Some(current) = sources.get(next) {
                for header in included_files(current, project) {
                    let beside = header.with_extension("c");
                    if project.exists(&beside) && !sources.contains(&beside) && !has_main(&beside) {
                        sources.push(beside);
                    }
                }
                next += 1;
            }
        }
        Program { sources, main, executable }
    }

    /// Where it is built and run.
    pub fn folder(&self) -> &Path {
        self.executable.as_ref().map_or(folder_of(&self.sources[0]), |known| &known.folder)
    }

    pub fn output(&self, project: &dyn Project) -> PathBuf {
        let name = match &self.executable {
            Some(executable) => executable.path.file_name(),
            None => self.main.as_ref().unwrap_or(&self.sources[0]).file_stem(),
        };
        // No escape gets these through nvcc in the name of its output.
        let name =
            name.unwrap_or_default().to_string_lossy().replace(['$', '`', '\\', '"', ','], "_");
        let mut output = self.folder().join(name);
        if project.is_folder(&output) {
            output.as_mut_os_string().push(".out");
        }
        output
    }

    /// Why a command with these sources is known not to build the program, and the cure.
    pub fn gaps(&self, project: &dyn Project) -> Vec<String> {
        let (source, name) = (&self.sources[0], |path: &Path| relative(path, self.folder()));
        let unlearnt = project.unlearnt_build(source);
        let mut gaps = Vec::new();
        if let Some(executable) = &self.executable {
            let absent = self.sources.iter().filter(|path| !project.exists(path));
            gaps.extend(absent.map(|path| format!("{} does not exist", name(path))));
            gaps.extend(executable.gaps.iter().cloned());
        } else {
            if self.main.is_none() {
                let cure = "add the file that has, and any other sources";
                gaps.push(format!("{} has no main: {cure}", name(source)));
            }
            let files = project.project_files(source);
            gaps.extend(self.missing_headers(&files, unlearnt.is_some(), project));
            gaps.extend(self.missing_definitions(&files, project));
        }
        match unlearnt {
            Some(Unlearnt { file, is_outdated: true }) => gaps.push(format!(
                "{} has changed since it was learnt: run `kernlift learn-build` again",
                name(&file)
            )),
            Some(Unlearnt { file, .. }) if !gaps.is_empty() => gaps.push(format!(
                "`kernlift learn-build` takes the flags and sources from {}",
                name(&file)
            )),
            _ => {}
        }
        gaps
    }

    /// A compiler may know of a header that kernlift does not, unless it is one of the project's `files`.
    fn missing_headers(
        &self,
        files: &[PathBuf],
        has_build: bool,
        project: &dyn Project,
    ) -> Vec<String> {
        let unread = self.sources.iter().take(if project.is_listed(&self.sources[0]) {
            1
        } else {
            MOST_SOURCES
        });
        // A generated file has all its headers, and reading its runtime takes long.
        let unread = unread.filter(|source| text(source, project).is_some());
        let unread = unread.flat_map(|source| unread_headers(source, project)).unique();
        let gap = |written: String| {
            let name = Path::new(written.trim_matches(['"', '<', '>']));
            let found = files.iter().find(|file| file.ends_with(name));
            match found.and_then(|file| file.ancestors().nth(name.iter().count())) {
                Some(folder) => {
                    let flag = Flag::Path("-I", folder.to_owned()).arguments(Some(self.folder()));
                    Some(format!("{written} needs {}", flag.concat()))
                }
                None => (has_build && written.starts_with('"'))
                    .then(|| format!("{written} was not found")),
            }
        };
        unread.filter_map(gap).collect()
    }

    /// The functions that the sources name, and that only others of the project's `files` define.
    fn missing_definitions(&self, files: &[PathBuf], project: &dyn Project) -> Vec<String> {
        let included = self.sources.iter().flat_map(|source| included_files(source, project));
        let own = self
            .sources
            .iter()
            .cloned()
            .chain(included.filter(|path| is_c_source(path)))
            .collect_vec();
        let texts = own.iter().filter_map(|path| text(path, project)).collect_vec();
        let defined: BTreeSet<_> =
            texts.iter().flat_map(Text::definitions).map(|found| found.name).collect();
        let mut called: BTreeSet<_> = texts.iter().flat_map(Text::called_names).collect();
        called.retain(|name| !defined.contains(name));
        let others = files.iter().filter(|path| is_c_source(path) && !own.contains(path));
        let gap = |path: &PathBuf| {
            let text = text(path, project).filter(|text| !text.defines_main())?;
            let found =
                text.definitions().find(|found| !found.is_static && called.remove(found.name))?;
            let function = String::from_utf8_lossy(found.name);
            Some(format!("{function} is defined in {}", relative(path, self.folder())))
        };
        others.take(MOST_SOURCES).filter_map(gap).collect()
    }
}
