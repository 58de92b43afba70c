//! A wrapper that exists, and whether it has kept up with its hand-written kernel.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_call::{Caller, Origin, Stamp, Wrapper, runtime_files};
use kernlift_java::is_java_source;
use path_clean::PathClean;

use super::{JAVA_SUFFIX, Kernels, SUFFIX, Unplanned};
use crate::build::included_files;
use crate::guarded::file_name;
use crate::project::folder_of;
use crate::text::Kind;
use crate::{Change, FileChange, Flag, Project, Text, is_c_source, is_generated, names};

pub struct Wrapped<'p> {
    /// `saxpy_call`.
    pub name: String,
    pub header: PathBuf,
    origin: Origin,
    project: &'p dyn Project,
}

pub struct Stale {
    pub cause: String,
    /// What regenerates the wrapper.
    pub change: Change,
    /// The new one, where its calls may have to change.
    pub prototype: Option<String>,
}

pub fn is_wrapper(bytes: &[u8]) -> bool {
    is_generated(bytes) && Stamp::read(bytes).is_some()
}

/// Whether a source may call a wrapper, without parsing it.
pub fn may_call_wrappers(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    !is_generated(bytes) && (text.contains(SUFFIX) || text.contains(JAVA_SUFFIX))
}

/// The name and its place, for each use of a function or a class that is named like a wrapper.
pub fn wrapper_calls(text: &Text) -> impl Iterator<Item = (&str, Range<usize>)> {
    text.code(0..text.bytes().len()).tuple_windows().filter_map(|(word, next)| {
        let name = str::from_utf8(text.spelling(word)).ok()?;
        let suffix = match text.spelling(next) {
            b"(" => SUFFIX,
            b"." => JAVA_SUFFIX,
            _ => return None,
        };
        name.contains(suffix).then_some((name, word.start..word.end))
    })
}

impl<'p> Wrapped<'p> {
    /// `None` for any file but a wrapper's header or class.
    pub fn at(header: &Path, project: &'p dyn Project) -> Option<Wrapped<'p>> {
        let (name, suffix) = match header.file_name()?.to_str()?.rsplit_once('.')? {
            (name, "h") => (name.to_owned(), SUFFIX),
            (name, "java") => (name.to_owned(), JAVA_SUFFIX),
            _ => return None,
        };
        let bytes = name.contains(suffix).then(|| project.read(header))??;
        let origin = Stamp::read(&bytes)?.origin;
        Some(Wrapped { name, header: header.to_owned(), origin, project })
    }

    /// The wrappers whose headers `source` includes, at any depth, or whose classes it uses.
    pub fn included_by(source: &Path, project: &'p dyn Project) -> Vec<Wrapped<'p>> {
        let included = if is_java_source(source) {
            let text = Text::new(project.read(source).unwrap_or_default());
            let classes = wrapper_calls(&text).map(|(name, _)| format!("{name}.java"));
            classes.map(|name| source.with_file_name(name)).collect()
        } else {
            included_files(source, project)
        };
        included.iter().filter_map(|header| Wrapped::at(header, project)).collect()
    }

    /// `None` while the wrapper is current. Fails, with the reason, where it is stale and cannot be
    /// regenerated.
    pub fn staleness(&self) -> Result<Option<Stale>, String> {
        let mut verdicts = self.makers().into_iter().map(|maker| self.staleness_for(&maker));
        match verdicts.next().unwrap_or(Ok(None)) {
            Ok(None) => Ok(None),
            _ if verdicts.any(|other| matches!(other, Ok(None))) => Ok(None),
            first => first,
        }
    }

    fn kernel_file(&self) -> PathBuf {
        folder_of(&self.header).join(&self.origin.file).clean()
    }

    /// The files whose flags the wrapper may have been made with, as it does not record them: the
    /// sources beside it that include it, or else the kernel's own file.
    fn makers(&self) -> Vec<PathBuf> {
        let (project, kernel_file) = (self.project, self.kernel_file());
        if is_java_source(&self.header) {
            return vec![kernel_file];
        }
        let beside = project.neighbours(&self.header).into_iter().sorted();
        let mut makers = beside.filter(|path| is_c_source(path)).collect_vec();
        let differ = !makers.iter().map(|source| Flag::of(source, project)).all_equal();
        if differ {
            makers.retain(|source| included_files(source, project).contains(&self.header));
        }
        if makers.is_empty() || folder_of(&kernel_file) == folder_of(&self.header) {
            makers.push(kernel_file);
        }
        makers.into_iter().unique_by(|maker| Flag::of(maker, project)).collect()
    }

    fn staleness_for(&self, maker: &Path) -> Result<Option<Stale>, String> {
        let Wrapped { name, header, origin, project } = self;
        let (folder, shown) = (folder_of(header), origin.file.display());
        if !project.exists(&self.kernel_file()) {
            return Err(format!("{shown} is missing"));
        }
        let file = Kernels::read(&self.kernel_file(), maker, *project)?.file;
        let kernel = file.kernels().into_iter().find(|own| own.name() == origin.kernel);
        let kernel =
            kernel.ok_or_else(|| format!("{shown} has no kernel named {}", origin.kernel))?;
        let plan = kernel.plan(&kernel.still_fitting(origin.settings.clone())).map_err(reason)?;
        let caller = match is_java_source(header) {
            true => Caller::Java { package: origin.package.clone() },
            false => Caller::C,
        };
        let (runtime_folder, runtime) =
            names::runtime_folder(folder, &runtime_files(file.target, &caller), *project);
        let Wrapper { header: declaring, source } =
            plan.wrapper(name, &origin.file, &runtime_folder, &caller);

        let runtime = runtime.into_iter().map(|file| (folder.join(file.path), file.text));
        let own = [source, declaring].map(|file| (folder.join(file.name), file.text));
        let mut files = Vec::new();
        for (path, text) in runtime.chain(own) {
            let before = project.read(&path);
            let is_edited = match before.as_deref().map(|old| (old, Stamp::read(old))) {
                None => false,
                // An editor has yet to save it.
                Some(([], _)) => return Ok(None),
                Some((old, Some(stamp))) if is_same(old, &stamp, &text) => continue,
                Some((_, stamp)) => stamp.is_none_or(|stamp| stamp.is_edited),
            };
            files.push(FileChange { path, before, after: Some(text), is_edited });
        }
        let cause = match &files[..] {
            [] => return Ok(None),
            [FileChange { path, before: None, .. }] => format!("{} is missing", file_name(path)),
            _ => format!("{shown}, or something that it uses, has changed, or kernlift has"),
        };
        let (prototype, old) =
            (plan.prototype(name, &caller), project.read(header).unwrap_or_default());
        let squeezed = |text: &str| text.split_whitespace().join("");
        let is_kept = squeezed(&String::from_utf8_lossy(&old)).contains(&squeezed(&prototype));
        let change = Change::new(Vec::new(), files, *project);
        Ok(Some(Stale { cause, change, prototype: (!is_kept).then_some(prototype) }))
    }
}

fn reason(unplanned: Unplanned) -> String {
    match unplanned {
        Unplanned::Refused(reason) | Unplanned::Misused(reason) => reason,
        Unplanned::Open(questions) => questions
            .iter()
            .map(|q| format!("{}; give `kernlift call` {}", q.reason, q.flag))
            .join("; "),
    }
}

/// Whether a file was generated as `new` is, but for the layout and comments of a copied `.cl` file.
fn is_same(old: &[u8], stamp: &Stamp, new: &str) -> bool {
    let is_as_made = |made: Stamp| made.fingerprint == stamp.fingerprint;
    Stamp::read(new.as_bytes()).is_some_and(is_as_made)
        || (!stamp.is_edited
            && around_program(old).is_some_and(|old| Some(old) == around_program(new.as_bytes())))
}

/// The tokens of an OpenCL wrapper, with those of its program in place of the string literals.
fn around_program(wrapper: &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = tokens(wrapper);
    let name = words.iter().position(|word| word == b"kernlift_source")?;
    let end = name + words[name..].iter().position(|word| word == b"NULL")?;
    let literals = words.drain(name..end).filter(|word| word.starts_with(b"\""));
    let program = literals.flat_map(|literal| unquoted(&literal)).collect_vec();
    words.extend(tokens(&program));
    Some(words)
}

/// A directive counts as one. Signs that touch are joined, as `a+ +b` is not `a++b`.
fn tokens(bytes: &[u8]) -> Vec<Vec<u8>> {
    let text = Text::new(bytes.into());
    let pieces = text.pieces(0..bytes.len()).iter().filter(|piece| piece.kind != Kind::Comment);
    let is_doubled = |left: &Range<usize>, right: &Range<usize>| {
        let sign = bytes[right.start];
        left.end == right.start && bytes[left.start] == sign && b"+-&|".contains(&sign)
    };
    let ranges = pieces.map(|piece| piece.start..piece.end).coalesce(|left, right| {
        if is_doubled(&left, &right) { Ok(left.start..right.end) } else { Err((left, right)) }
    });
    ranges.map(|range| bytes[range].to_vec()).collect()
}

/// Undoes the only escapes that a wrapper has: `\n`, and a backslash before a sign.
fn unquoted(literal: &[u8]) -> Vec<u8> {
    let inside = literal.get(1..literal.len() - 1).unwrap_or_default();
    let bytes = inside.iter().copied().batching(|rest| match rest.next()? {
        b'\\' => rest.next().map(|escaped| if escaped == b'n' { b'\n' } else { escaped }),
        byte => Some(byte),
    });
    bytes.collect()
}
