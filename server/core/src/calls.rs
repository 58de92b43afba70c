//! Finds the calls of launchers in a file's text.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use kernlift_emit::manifest::Manifest;
use path_clean::PathClean;

use crate::guarded::file_name;
use crate::project::folder_of;
use crate::source::span;
use crate::text::Text;
use crate::{Flag, Source};

const C_SUFFIX: &str = "_on_device";
const JAVA_SUFFIX: &str = "Kernel";
const JAVA_METHOD: &str = "onDevice";

#[derive(Clone)]
pub(crate) struct Call {
    /// `saxpy_on_device`, or `SaxpyKernel`.
    pub launcher: Range<usize>,
    /// From there to the end of the arguments.
    pub range: Range<usize>,
    /// `saxpy`.
    pub name: String,
    /// For Java, the class.
    pub header: PathBuf,
}

/// A call of a launcher whose kernel cannot be compared with a loop.
pub struct StrayCall {
    pub call: Range<usize>,
    /// Whether a stale kernel could run: it is compiled, or has been edited and other flags would compile it.
    pub is_live: bool,
    pub message: String,
}

/// Whether a file may hold an extracted loop, without parsing it.
pub fn may_have_guards(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    !crate::is_generated(bytes) && (text.contains(C_SUFFIX) || text.contains(JAVA_METHOD))
}

/// The words in `range` that are called like a launcher, each with its kernel's name.
pub(crate) fn launchers(
    text: &Text,
    range: Range<usize>,
) -> impl Iterator<Item = (Range<usize>, String)> {
    text.code(range).filter_map(|word| {
        let spelling = str::from_utf8(text.spelling(word)).ok()?;
        let of_class = || {
            let stem = spelling.strip_suffix(JAVA_SUFFIX)?;
            let (dot, method) = text.code(word.end..text.bytes().len()).next_tuple()?;
            (text.spelling(dot) == b"." && text.spelling(method) == JAVA_METHOD.as_bytes())
                .then_some(())?;
            Some(stem.get(..1)?.to_lowercase() + &stem[1..])
        };
        let name = spelling.strip_suffix(C_SUFFIX).map(str::to_owned).or_else(of_class)?;
        Some((word.start..word.end, name))
    })
}

impl Source<'_> {
    /// The generated file that declares a launcher, if there is any sign of one.
    fn header_of(&self, launcher: &str, name: &str) -> Option<PathBuf> {
        let folder = folder_of(&self.path);
        if self.unit.java().is_some() {
            let path = folder.join(format!("{launcher}.java"));
            let is_users = self.project.read(&path).is_some_and(|class| {
                !class.is_empty()
                    && !String::from_utf8_lossy(&class).contains(&format!("{name}_launch_"))
            });
            return (launcher.ends_with(JAVA_SUFFIX) && !is_users).then_some(path);
        }
        let file = format!("{name}_kernel.h");
        let included = self.text.includes().find(|path| Path::new(path).ends_with(&file));
        let beside = folder.join(included.unwrap_or(&file));
        let on_include_path = || {
            let flags = Flag::of(&self.path, self.project);
            let mut places = flags
                .iter()
                .filter_map(Flag::include_folder)
                .map(|folder| folder.join(included.unwrap_or(&file)).clean());
            places.find(|path| included.is_some() && self.project.exists(path))
        };
        let header =
            if self.project.exists(&beside) { beside } else { on_include_path().unwrap_or(beside) };
        (launcher.ends_with(C_SUFFIX) && (included.is_some() || self.project.exists(&header)))
            .then_some(header)
    }

    /// Each call of a generated launcher in the text, even where `#if` has switched it off.
    pub(crate) fn launcher_calls_in(&self, range: Range<usize>) -> Vec<Call> {
        let text = &self.text;
        let calls = launchers(text, range).filter_map(|(launcher, name)| {
            let header =
                self.header_of(str::from_utf8(&text.bytes()[launcher.clone()]).ok()?, &name)?;
            let (mut depth, skipped) = (0, if self.unit.java().is_some() { 2 } else { 0 });
            let close =
                text.code(launcher.end..text.bytes().len()).skip(skipped).find(|piece| {
                    let spelling = text.spelling(piece);
                    depth += i32::from(spelling == b"(") - i32::from(spelling == b")");
                    depth <= 0
                })?;
            Some(Call { range: launcher.start..close.end, launcher, name, header })
        });
        calls.collect()
    }

    /// The calls of launchers that belong to none of the file's `guards`.
    pub fn stray_calls(&self, guards: &[crate::Guarded]) -> Vec<StrayCall> {
        let calls = self.launcher_calls_in(0..self.text.bytes().len()).into_iter();
        let strays =
            calls.filter(|call| guards.iter().all(|guard| guard.launcher() != call.launcher));
        let described = strays.map(|Call { range, name, header, launcher }| {
            let is_live = self.unit.c().is_none_or(|unit| unit.compiles(span(range.clone())));
            let is_foreign = self.project.read(&header).is_some_and(|bytes| !crate::is_generated(&bytes));
            let manifest = self.project.read(&header).and_then(|bytes| Manifest::read(&String::from_utf8_lossy(&bytes)));
            let is_edited = !is_live && manifest.is_some_and(|manifest| !self.is_as_listed(&manifest, &range));
            let launcher = String::from_utf8_lossy(&self.text.bytes()[launcher]);
            let cause = match (is_live, is_foreign) {
                (false, _) if is_edited => "its guard is switched off by #if, and its loop has changed or something \
                                            that it uses; run `kernlift sync` with the flags that switch it on".to_owned(),
                (false, _) => "its guard is switched off by #if".to_owned(),
                (true, true) => format!(
                    "{} no longer begins with kernlift's stamp; restore it, or delete the file and \
                     run `kernlift sync`",
                    file_name(&header)
                ),
                (true, false) if self.unit.java().is_some() => format!(
                    "its guard must read `if (!{launcher}.{JAVA_METHOD}(...))`, with nothing of your \
                     own in its `else`, in a method that can be parsed"
                ),
                (true, false) => format!(
                    "its guard must read `if (!{launcher}(...))`, with no `else`, in a function that \
                     can be parsed"
                ),
            };
            StrayCall { call: range, is_live: is_live || is_edited, message: format!("the kernel {name} cannot be checked: {cause}") }
        });
        described.collect()
    }

    /// A Java source in which each guard calls its launcher again after its loop, as verifying needs.
    pub fn for_verifying(&self) -> Vec<u8> {
        let (bytes, guards) =
            (self.text.bytes(), self.unit.java().into_iter().flat_map(|java| java.guards()));
        let insertions = guards.flat_map(|guard| {
            let call = String::from_utf8_lossy(&bytes[guard.call]).split_whitespace().join(" ");
            let texts = [
                (guard.body.start, "{ try {".to_owned()),
                (guard.body.end, format!("}} finally {{ if ({call}) {{}} }} }}")),
            ];
            texts.map(|(offset, text)| crate::Insertion { offset, text })
        });
        crate::apply(bytes, &crate::insert::merged(insertions))
    }
}
