//! The other C files of a project, which are parsed only if they may have what is looked for.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use memchr::memmem;

use crate::{Parsed, Sources, Unit, locked};

struct File {
    path: PathBuf,
    bytes: Arc<[u8]>,
    parsed: OnceCell<Option<Arc<Parsed>>>,
}

impl File {
    fn is_header(&self) -> bool {
        self.path.extension().is_some_and(|extension| extension == "h")
    }
}

/// Some files, and which of them may define each name that has been asked for.
#[derive(Default)]
struct Group {
    files: OnceCell<Vec<File>>,
    by_name: HashMap<String, Vec<Arc<Parsed>>>,
}

#[derive(Default)]
pub struct Companions {
    /// Those from which a kernel may copy.
    near: Group,
    project: Group,
}

impl Unit {
    /// The companions that may define `name`.
    pub(crate) fn companions_defining(
        &self,
        name: &str,
        sources: &dyn Sources,
    ) -> Vec<Arc<Parsed>> {
        let paths = || sources.companions(&self.main.files[0].path);
        self.defining(&mut locked(&self.companions).near, paths, name, sources)
    }

    /// The same among all the project's files.
    pub(crate) fn project_defining(&self, name: &str, sources: &dyn Sources) -> Vec<Arc<Parsed>> {
        let paths = || sources.project_files(&self.main.files[0].path);
        self.defining(&mut locked(&self.companions).project, paths, name, sources)
    }

    /// All those from which a kernel may copy.
    pub(crate) fn all_companions(&self, sources: &dyn Sources) -> Vec<Arc<Parsed>> {
        let group = &locked(&self.companions).near;
        let files = group
            .files
            .get_or_init(|| self.read(sources.companions(&self.main.files[0].path), sources));
        files
            .iter()
            .filter(|file| !file.is_header())
            .filter_map(|file| self.parsed(file, sources))
            .collect()
    }

    /// Whether the project has a source of the same name in another folder.
    pub(crate) fn has_namesake(&self, path: &Path, sources: &dyn Sources) -> bool {
        let main = &self.main.files[0].path;
        let files = sources.project_files(main);
        files
            .iter()
            .chain([main])
            .any(|other| other != path && other.file_name() == path.file_name())
    }

    /// The project's units that include this one.
    pub(crate) fn includers(&self, sources: &dyn Sources) -> &[Arc<Parsed>] {
        self.includers.get_or_init(|| {
            let main = &self.main.files[0];
            let name = main.path.file_name().unwrap_or_default().to_string_lossy();
            let mut units =
                self.project_mentioning(&[&format!("{name}\""), &format!("{name}>")], sources);
            units.retain(|unit| unit.files[1..].iter().any(|file| file.bytes == main.bytes));
            units
        })
    }

    /// A number that two units with one cache share only if the project's other files are the same.
    pub(crate) fn project_version(&self, sources: &dyn Sources) -> u64 {
        *self.project_version.get_or_init(|| {
            let (main, groups) = (&self.main.files[0].path, locked(&self.companions));
            let near =
                groups.near.files.get_or_init(|| self.read(sources.companions(main), sources));
            let all = groups
                .project
                .files
                .get_or_init(|| self.read(sources.project_files(main), sources));
            let listed = |files: &Vec<File>| {
                files.iter().map(|file| (file.path.clone(), file.bytes.clone())).collect()
            };
            self.cache.project_version([near, all].map(listed), sources)
        })
    }

    /// This unit, and the others of the project that have one of the words, or include a header that has.
    pub(crate) fn project_mentioning(
        &self,
        words: &[&str],
        sources: &dyn Sources,
    ) -> Vec<Arc<Parsed>> {
        let group = &locked(&self.companions).project;
        let files = group
            .files
            .get_or_init(|| self.read(sources.project_files(&self.main.files[0].path), sources));
        let mut words: Vec<&[u8]> = words.iter().map(|word| word.as_bytes()).collect();
        let mut rest: Vec<&File> = files.iter().collect();
        let mut units = vec![self.main.clone()];
        while let Some(word) = words.pop() {
            let finder = memmem::Finder::new(word);
            for file in rest.extract_if(.., |file| finder.find(&file.bytes).is_some()) {
                match file.is_header() {
                    true => words.extend(file.path.file_name().map(|name| name.as_encoded_bytes())),
                    false => units.extend(self.parsed(file, sources)),
                }
            }
        }
        units
    }

    fn read(&self, paths: Vec<PathBuf>, sources: &dyn Sources) -> Vec<File> {
        let others = paths.into_iter().filter(|path| *path != self.main.files[0].path);
        let read = |path: PathBuf| {
            Some(File { bytes: sources.read(&path)?, path, parsed: OnceCell::new() })
        };
        others.filter_map(read).filter(|file| !kernlift_ir::is_generated(&file.bytes)).collect()
    }

    /// `None` also for a file that cannot be part of the same C program.
    fn parsed(&self, file: &File, sources: &dyn Sources) -> Option<Arc<Parsed>> {
        let has_main = |unit: &Parsed| unit.definition("main").is_some();
        let parsed = file.parsed.get_or_init(|| self.cache.companion(&file.path, sources)).clone();
        parsed.filter(|unit| !(unit.is_cpp() || has_main(unit) && has_main(&self.main)))
    }

    fn defining(
        &self,
        Group { files, by_name }: &mut Group,
        paths: impl FnOnce() -> Vec<PathBuf>,
        name: &str,
        sources: &dyn Sources,
    ) -> Vec<Arc<Parsed>> {
        let files = files.get_or_init(|| self.read(paths(), sources));
        let search = || {
            let likely =
                files.iter().filter(|file| !file.is_header() && may_define(&file.bytes, name));
            likely.filter_map(|file| self.parsed(file, sources)).collect()
        };
        by_name.entry(name.into()).or_insert_with(search).clone()
    }
}

/// Whether `name` stands anywhere in `bytes` as it would in its definition.
fn may_define(bytes: &[u8], name: &str) -> bool {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    memmem::find_iter(bytes, name).any(|start| {
        let rest = &bytes[start + name.len()..];
        if bytes[..start].last().is_some_and(is_word) || rest.first().is_some_and(is_word) {
            return false;
        }
        let rest = rest.trim_ascii_start();
        let mut depth = 0;
        let close = rest.iter().position(|&byte| {
            depth += i32::from(byte == b'(') - i32::from(byte == b')');
            depth == 0
        });
        let next = close.map_or(&[][..], |close| rest[close + 1..].trim_ascii_start());
        !rest.starts_with(b"(")
            || matches!(next, [b'{' | b'#', ..] | [b'/', b'/' | b'*', ..])
            || next.first().is_some_and(is_word)
    })
}
