//! A wrapper that exists, and whether it has kept up with its hand-written kernel.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_call::{Caller, Origin, Stamp, Wrapper, runtime_files};
use kernlift_generate::manifest::Manifest;
use kernlift_generate::with_replaced;
use kernlift_java::is_java_source;
use path_clean::PathClean;

use super::{JAVA_SUFFIX, Kernels, SUFFIX, Unplanned};
use crate::build::included_files;
use crate::project::{file_name, folder_of};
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
    /// The wrapper is right, and only its record of the kernel's file is behind.
    pub is_unconfirmed: bool,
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

    /// The folder of the runtime that a wrapper's source includes, if none of that is missing.
    fn runtime_of(&self, source: &Path) -> Option<String> {
        let text = Text::new(self.project.read(source)?);
        let names = text.includes().filter(|name| name.starts_with(names::RUNTIME)).collect_vec();
        names.iter().all(|name| self.project.exists(&folder_of(source).join(name))).then_some(())?;
        Some(names.first()?.split_once('/')?.0.to_owned())
    }

    /// Renews the record in a wrapper's files, and keeps every edit by hand.
    fn confirmed(
        &self,
        paths: &[PathBuf],
        old: &str,
        new: &str,
        manifest: &Manifest,
    ) -> Option<Stale> {
        let files = paths.iter().map(|path| {
            let before = self.project.read(path)?;
            let text = with_replaced(str::from_utf8(&before).ok()?, old, new);
            let after = Some(manifest.put_in(&text).unwrap_or(text));
            Some(FileChange { path: path.clone(), before: Some(before), after, is_edited: false })
        });
        Some(Stale {
            cause: format!("{} has changed", self.origin.file.display()),
            change: Change { edits: Vec::new(), files: files.collect::<Option<_>>()? },
            prototype: None,
            is_unconfirmed: true,
        })
    }

    fn staleness_for(&self, maker: &Path) -> Result<Option<Stale>, String> {
        let Wrapped { name, header, origin, project } = self;
        let (folder, shown) = (folder_of(header), origin.file.display());
        if !project.exists(&self.kernel_file()) {
            return Err(format!("{shown} is missing"));
        }
        let kernels = Kernels::read(&self.kernel_file(), maker, *project)?;
        let file = &kernels.file;
        let kernel = file.kernels().into_iter().find(|found| found.name() == origin.kernel);
        let kernel =
            kernel.ok_or_else(|| format!("{shown} has no kernel named {}", origin.kernel))?;
        let manifest = kernels.manifest(name, &kernel, folder);
        let paths = [header.clone(), header.with_extension(file.target.extension())];
        let stamps = paths.each_ref().map(|path| Stamp::read(&project.read(path)?));
        let runtime = self.runtime_of(&paths[1]);
        let source = Some(kernel.fingerprint(&manifest));
        let is_current = |stamp: &Option<Stamp>| {
            stamp.as_ref().is_some_and(|stamp| {
                stamp.origin == Origin { source: source.clone(), ..origin.clone() }
            })
        };
        if runtime.is_some() && stamps.iter().all(is_current) {
            return Ok(None);
        }
        let plan = kernel.plan(&kernel.still_fitting(origin.settings.clone())).map_err(reason)?;
        let caller = match is_java_source(header) {
            true => Caller::Java { package: origin.package.clone() },
            false => Caller::C,
        };
        if let (Some(runtime), [Some(declaring), Some(defining)]) = (&runtime, &stamps) {
            if let Some((old, new)) = origin.source.as_deref().zip(source.as_deref()) {
                // With the old fingerprint, a wrapper that does the same has the same text.
                let again = plan.wrapper(name, &origin.file, runtime, &caller, &manifest);
                let pairs = [(declaring, again.header), (defining, again.source)];
                if pairs.iter().all(|(stamp, file)| stamp.was_made_as(&file.text.replace(new, old)))
                {
                    return Ok(self.confirmed(&paths, old, new, &manifest));
                }
            } else if declaring.is_edited || defining.is_edited {
                // One from the first release cannot be given a record without losing its edits.
                let files = paths.each_ref().map(|path| project.read(path).unwrap_or_default());
                let texts = files.each_ref().map(|bytes| String::from_utf8_lossy(bytes));
                if plan.is_wrapped_by(name, &caller, texts.each_ref().map(|text| &**text)) {
                    return Ok(None);
                }
            }
        }
        let (runtime_folder, runtime) =
            names::runtime_folder(folder, &runtime_files(file.target, &caller), *project);
        let Wrapper { header: declaring, source } =
            plan.wrapper(name, &origin.file, &runtime_folder, &caller, &manifest);

        let runtime = runtime.into_iter().map(|file| (folder.join(file.path), file.text));
        let generated = [source, declaring].map(|file| (folder.join(file.name), file.text));
        let mut files = Vec::new();
        for (path, text) in runtime.chain(generated) {
            let before = project.read(&path);
            let is_edited = match before.as_deref().map(|old| (old, Stamp::read(old))) {
                None => false,
                // An editor has yet to save it.
                Some(([], _)) => return Ok(None),
                Some((_, Some(stamp))) if stamp.was_made_as(&text) => continue,
                Some((_, stamp)) => stamp.is_none_or(|stamp| stamp.is_edited),
            };
            files.push(FileChange { path, before, after: Some(text), is_edited });
        }
        let cause = match &files[..] {
            [] => return Ok(None),
            [FileChange { path, before: None, .. }] => format!("{} is missing", file_name(path)),
            _ if origin.source.is_none() => format!(
                "it is from a release whose programs cannot tell that {shown} has been edited"
            ),
            _ => format!("{shown}, or something that it uses, has changed"),
        };
        let (prototype, old) =
            (plan.prototype(name, &caller), project.read(header).unwrap_or_default());
        let squeezed = |text: &str| text.split_whitespace().join("");
        let is_kept = squeezed(&String::from_utf8_lossy(&old)).contains(&squeezed(&prototype));
        let change = Change::new(Vec::new(), files, *project);
        Ok(Some(Stale {
            cause,
            change,
            prototype: (!is_kept).then_some(prototype),
            is_unconfirmed: false,
        }))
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
