//! Finds the calls of launchers in a file's text.

use std::ops::Range;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use path_clean::PathClean;

use crate::project::folder_of;
use crate::text::Text;
use crate::{Flag, Source};

const C_SUFFIX: &str = "_on_device";
const JAVA_SUFFIX: &str = "Kernel";
pub(crate) const JAVA_METHOD: &str = "onDevice";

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
        if self.uses_jni() {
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
            let (mut depth, skipped) = (0, if self.uses_jni() { 2 } else { 0 });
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

    /// A Java source in which each guard calls its launcher again after its loop, as verifying needs.
    pub fn for_verifying(&self) -> Vec<u8> {
        let (bytes, guards) = (self.text.bytes(), self.unit.guards().into_iter());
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
