//! Offloads all that a file's directives mark.

mod blocks;
mod mirror;
mod regions;
mod report;
mod serialise;
mod stand_in;

use std::collections::BTreeSet;
use std::path::PathBuf;

use itertools::Itertools;
use kernlift_ir::{Dialect, FileId};
use kernlift_plan::Programs;

use crate::extract::Site;
use crate::{Choices, Insertion, NewFile, Source, Target, insert};
pub use blocks::BlockReport;
pub use mirror::Mirror;
use regions::{Outcomes, Region, Search};
pub use report::{Fate, Report};

#[derive(Default)]
pub struct Translation {
    /// One for each directive of the source and its headers, in order.
    pub reports: Vec<Report>,
    /// What has become of the code around the marked loops.
    pub blocks: Vec<BlockReport>,
    /// Into the source, in order and at distinct offsets.
    pub insertions: Vec<Insertion>,
    /// With the whole runtime, if there is a kernel.
    pub files: Vec<NewFile>,
    /// Those of `files` that are to be compiled.
    pub kernels: Vec<PathBuf>,
    /// What has been read for the functions that the source calls, besides its own headers.
    pub read: BTreeSet<PathBuf>,
}

/// What a directive is that lacks a `private` or a `reduction`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MissingClause {
    Error,
    /// Its loop gets the serial meaning.
    Warning,
}

/// Whether a file may have a directive of its own, without parsing it.
pub fn may_have_directives(bytes: &[u8]) -> bool {
    let text = String::from_utf8_lossy(bytes);
    let is_before_dialect = |(at, word): (usize, &str)| {
        let rest = text[at + word.len()..].trim_start_matches([' ', '\t', '(', '"']);
        ["omp", "acc", "llc", "kernlift"].iter().any(|dialect| rest.starts_with(dialect))
    };
    !crate::is_generated(bytes) && text.match_indices("ragma").any(is_before_dialect)
}

impl Source<'_> {
    /// The functions that are worth a search: those with a directive or a loop, and then those that
    /// only call others.
    fn directed_functions(&self) -> [Vec<usize>; 2] {
        let mut live = self.unit.directives();
        live.retain(|written| !written.is_switched_off);
        let is_directed = |path| self.project.read(path).is_some_and(|it| may_have_directives(&it));
        if live.is_empty() && !self.project.companions(&self.path).iter().any(|it| is_directed(it))
        {
            return Default::default();
        }
        let sites = self.unit.functions();
        let words =
            |at: usize| self.text.code(sites[at].span.range()).map(|word| self.text.spelling(word));
        let (first, mut rest): (Vec<_>, Vec<_>) = (0..sites.len()).partition(|&at| {
            live.iter().any(|written| sites[at].span.contains(written.span))
                || words(at).any(|word| matches!(word, b"for" | b"while"))
        });
        rest.retain(|&at| words(at).filter(|word| *word == b"(").count() > 2);
        [first, rest]
    }

    /// `taken` are the names of the kernels that other sources have got, and gains this one's.
    pub fn translate(
        &self,
        target: Target,
        choices: &Choices,
        missing_clause: MissingClause,
        taken: &mut BTreeSet<String>,
    ) -> Translation {
        let (mut translation, mut outcomes) = (Translation::default(), Outcomes::default());
        let [first, callers] = self.directed_functions();
        for &function in first.iter().chain(&callers) {
            let whole = self.unit.functions()[function].span;
            if callers.contains(&function) && outcomes.copied.iter().any(|it| whole.contains(*it)) {
                continue;
            }
            let lowered = self.unit.lower(function, Some(whole));
            let programs = Programs::default();
            let search = Search::new(self, &programs, &*lowered, missing_clause, &mut outcomes);
            let regions = search.regions();
            if !regions.is_empty() {
                let paths = lowered.program().files.iter().map(|file| file.path.clone());
                translation.read.extend(paths.filter(|path| path.is_absolute()));
            }
            let mut extract = |Region { run, plan, footprint, .. }| {
                let site = Site { source: self, function, lowered: &*lowered, run };
                let extraction = site.extraction(plan, &footprint, target, choices, taken);
                taken.insert(extraction.name);
                translation.files.extend(extraction.files);
                translation.kernels.push(extraction.kernel);
                extraction.insertions
            };
            for mut region in regions {
                let (end, inner) =
                    (region.run.span().range().end, std::mem::take(&mut region.inner));
                let (opening, closing): (Vec<_>, Vec<_>) =
                    extract(region).into_iter().partition(|insertion| insertion.offset < end);
                let inside = inner.into_iter().flat_map(&mut extract);
                translation.insertions.extend(opening.into_iter().chain(inside).chain(closing));
            }
        }
        if !translation.kernels.is_empty() {
            translation.files.extend(self.whole_runtime(target, choices));
        }
        for file in self.unit.files() {
            translation.read.remove(&file.path);
        }
        let insertions = translation.insertions.into_iter().chain(self.disarmed());
        let insertions = insertions
            .chain(outcomes.serialising.iter().unique_by(|it| (it.offset, &it.text)).cloned());
        Translation {
            reports: self.reports(&outcomes),
            blocks: outcomes.blocks.into_iter().sorted_by_key(|block| block.line).collect(),
            insertions: insert::merged(insertions),
            files: translation.files.into_iter().unique_by(|file| file.path.clone()).collect(),
            ..translation
        }
    }

    /// An extraction leaves out the files that the source's folder has already.
    fn whole_runtime(&self, target: Target, choices: &Choices) -> impl Iterator<Item = NewFile> {
        let files = kernlift_runtime::runtime_files(target);
        let parent = choices.folder.below(crate::project::folder_of(&self.path));
        let (name, _) = crate::names::runtime_folder(&parent, &files, self.project);
        let folder = choices.folder.below("".as_ref()).join(name);
        files.into_iter().map(move |file| NewFile { path: folder.join(file.name), text: file.text })
    }

    /// llc writes one of its directives as OpenMP's, and a compiler that knows OpenMP rejects it.
    fn disarmed(&self) -> impl Iterator<Item = Insertion> {
        let written =
            self.unit.directives().into_iter().filter(|written| written.span.file == FileId::MAIN);
        written
            .filter(|written| written.dialect == Dialect::Llc && written.name.starts_with("omp"))
            .filter_map(|written| {
                let at = self.text.bytes()[written.span.range()]
                    .windows(3)
                    .position(|word| word == b"omp")?;
                Some(Insertion {
                    offset: written.span.start as usize + at,
                    text: "llc ".to_owned(),
                })
            })
    }

    /// A name for this version of the file, if other files can call a function of it. A guard tests
    /// for it where its kernel has a copy of such a function.
    pub fn symbol(&self) -> Option<String> {
        self.unit.functions().iter().any(|site| site.name != "main").then(|| self.unit.symbol())?
    }
}
