//! Calls of launchers that belong to no guard.

use std::ops::Range;

use kernlift_generate::manifest::Manifest;

use super::Guarded;
use crate::Source;
use crate::calls::{Call, JAVA_METHOD};
use crate::project::file_name;
use crate::source::span;

/// A call of a launcher whose kernel cannot be compared with a loop.
pub struct StrayCall {
    pub call: Range<usize>,
    /// Whether a stale kernel could run: it is compiled, or has been edited and other flags would compile it.
    pub is_live: bool,
    pub message: String,
}

impl Source<'_> {
    /// The calls of launchers that belong to none of the file's `guards`.
    pub fn stray_calls(&self, guards: &[Guarded]) -> Vec<StrayCall> {
        let calls = self.launcher_calls_in(0..self.text.bytes().len()).into_iter();
        let strays =
            calls.filter(|call| guards.iter().all(|guard| guard.launcher() != call.launcher));
        let described = strays.map(|Call { range, name, header, launcher }| {
            let is_live = self.unit.compiles(span(range.clone()));
            let is_foreign = self.project.read(&header).is_some_and(|bytes| !crate::is_generated(&bytes));
            let manifest = self.project.read(&header).and_then(|bytes| Manifest::read(&String::from_utf8_lossy(&bytes)));
            let is_edited = !is_live && manifest.is_some_and(|manifest| !self.manifests.is_as_listed(&self.text, &manifest, &range));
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
                (true, false) if self.uses_jni() => format!(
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
}
