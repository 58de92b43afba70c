//! Kernels of format 1, which record nothing of the code around their loops.
//!
//! One that is as it was generated is made anew. One that has been edited by hand keeps its code and
//! its runtime, and gains the check of its sources.

use std::path::PathBuf;

use itertools::Itertools;
use kernlift_generate::{File, Generated, Stamp, Upgraded};

use super::status::{OTHER_ARGUMENTS, OTHER_SURROUNDINGS};
use super::{Fresh, Guarded, Status};
use crate::additions::Additions;
use crate::project::folder_of;
use crate::record::Wording;
use crate::{Change, Refused, Text, names};

const UNCHECKED: &str =
    "it is from a release whose programs cannot tell that a loop has been edited";

fn words(code: &str) -> Vec<String> {
    // Without its `#`, a directive is code like any other.
    let text = Text::new(code.replace(['#', '\\'], " ").into_bytes().into());
    let words = text.code(0..code.len()).map(|piece| String::from_utf8_lossy(text.spelling(piece)));
    words.map(Into::into).collect()
}

/// Whether a header hands the address of a variable itself to its launcher.
fn passes_address(header: &[String], name: &str) -> bool {
    header.iter().tuple_windows().any(|(before, sign, word, after)| {
        matches!(&**before, "(" | ",")
            && sign == "&"
            && word == name
            && matches!(&**after, ")" | ",")
    })
}

/// Whether a launcher declares an array as one that it only reads, by a call or in its table.
fn only_reads(kernel: &[String], name: &str) -> bool {
    let quoted = format!("\"{name}\"");
    let mut declarations = kernel.split(|word| matches!(&**word, ";" | "KERNLIFT_ARRAY"));
    let is_input = |words: &[String]| {
        let after = words.iter().skip_while(|word| **word != quoted);
        after
            .into_iter()
            .find(|word| word.starts_with("KERNLIFT_"))
            .is_some_and(|word| word == "KERNLIFT_IN")
    };
    declarations.any(is_input) || kernel.windows(3).any(|words| words == ["KERNLIFT_IN", "(", name])
}

impl Guarded<'_> {
    /// For a kernel whose loop is unchanged. `stamps` are its header's and its own.
    pub(super) fn status_of_earlier_format(
        &self,
        stamps: &[Stamp],
        header: &str,
        generated: &Generated,
    ) -> Result<Status, Refused> {
        let is_edited = stamps.iter().any(|stamp| stamp.is_edited);
        let cause = if self.source.uses_jni() {
            // Its class is replaced, and so must have no edits.
            (!is_edited || stamps[0].is_edited || !self.has_launcher_of(generated))
                .then_some(UNCHECKED)
        } else if !is_edited {
            Some(UNCHECKED)
        } else if !self.guard_edits(generated).is_empty() {
            Some(OTHER_ARGUMENTS)
        } else {
            (!self.suits_surroundings(header, generated)?).then_some(OTHER_SURROUNDINGS)
        };
        Ok(cause.map_or(Status::Unconfirmed, |cause| Status::Stale(cause.to_owned())))
    }

    /// Whether the launcher hands back all that is needed after the loop, and watches each variable
    /// that a pointer may lead to. A new launcher may have other parameters for other reasons.
    fn suits_surroundings(&self, header: &str, generated: &Generated) -> Result<bool, Refused> {
        let program = self.lowered.program();
        let reliance = kernlift_plan::reliance(program, &self.guarded_run()?.busy());
        let kernel = self.kernel().and_then(|(_, path)| self.read(&path)).unwrap_or_default();
        let [old, new, old_kernel, new_kernel] =
            [header, &generated.header.text, &kernel, &generated.kernel.text].map(words);
        let mut variables =
            reliance.results.union(&reliance.exposed).map(|&var| &program[var].name);
        Ok(variables.all(|name| {
            (passes_address(&old, name) || !passes_address(&new, name))
                && (!only_reads(&old_kernel, name) || only_reads(&new_kernel, name))
        }))
    }

    /// Brings an [unconfirmed](Status::Unconfirmed) kernel to today's format, with every edit by hand.
    pub(super) fn upgrade(&self, fresh @ (generated, _): &Fresh) -> Result<Change, Refused> {
        let path = self.kernel().map(|(_, path)| path).unwrap_or_default();
        let (kernel, folder) = (self.whole_text(&path)?, self.runtime_folder());
        let record = self.record(fresh, &Wording::of(generated))?;
        let (header, kernel, runtime) = if self.source.uses_jni() {
            let class =
                Additions::read(self.source, &self.header).recorded_in(&generated.header.text);
            let (kernel, check) = kernlift_generate::upgrade_java(&kernel, &generated.appendix);
            (class, kernel, vec![check])
        } else {
            let header = self.whole_text(&self.header)?;
            let upgraded =
                folder.as_deref().zip(self.symbol_in(&header)).and_then(|(folder, symbol)| {
                    kernlift_generate::upgrade(&self.name, symbol, &header, &kernel, folder)
                });
            let Upgraded { header, kernel, runtime } = upgraded.ok_or_else(|| {
                let reason = format!(
                    "the kernel {} no longer has its guard's macro or its runtime",
                    self.name
                );
                self.refused(reason, "put them back, or move your edits to a new extraction")
            })?;
            (header, kernel, runtime.into())
        };
        let folder = folder_of(&path).join(folder.as_deref().unwrap_or(names::RUNTIME));
        let runtime = runtime.into_iter().map(|File { name, text }| (folder.join(name), text));
        let runtime = runtime.filter(|(path, _): &(PathBuf, _)| !self.source.project.exists(path));
        let files =
            runtime.chain([(path, kernel), (self.header.clone(), record.added_to(&header))]);
        Ok(Change { edits: self.guard_edits(generated), files: self.keeping_edits(files) })
    }
}
