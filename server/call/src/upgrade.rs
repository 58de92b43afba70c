//! Wrappers of the first release, which do not record what they were made from.

use itertools::Itertools;

use crate::{Caller, Plan};

/// Without layout, the stars of comments, and the cuts between strings.
fn squeezed(text: &str) -> String {
    let lines = text.lines().map(|line| line.trim_start().trim_start_matches("* "));
    lines.flat_map(str::split_whitespace).join("").replace("\",\"", "").replace("\"\"", "")
}

impl Plan<'_> {
    /// Whether such a wrapper's header describes this launch, and its source holds this kernel.
    pub fn is_wrapped_by(&self, name: &str, caller: &Caller, [header, source]: [&str; 2]) -> bool {
        let has = |file: &str, part: &str| squeezed(file).contains(&squeezed(part));
        let copy = || kernlift_emit::literal(&(self.kernel.file.embedded().join("\n") + "\n"));
        has(header, &self.prototype(name, caller))
            && has(header, &format!(":{}", self.summary().join("\n")))
            && (self.is_cuda() || has(source, &format!("{{{}, NULL", copy())))
    }
}
