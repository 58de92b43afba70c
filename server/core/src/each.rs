//! Extracts several loops in one step, each to its own kernel.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{LoopKind, Span};

use crate::extract::prepare;
use crate::source::{loops, span, unread_loops};
use crate::{
    Build, Choices, Compilation, Extraction, Flags, Insertion, Project, Source, Sources, Target,
    apply, insert,
};

/// A loop that stays where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    /// Counted from 1.
    pub line: usize,
    pub reason: String,
}

/// The loops that begin in a range, without those that have been extracted.
#[derive(Default)]
pub struct Survey {
    /// Where the outermost of those that can move begin.
    pub movable: Vec<usize>,
    /// The `for` loops that cannot, and lie in none that can.
    pub refused: Vec<Skipped>,
}

pub struct Moved {
    /// Counted from 1, before the change.
    pub line: usize,
    /// Relative to the source's folder.
    pub kernel: PathBuf,
    pub summary: String,
}

pub struct Batch {
    /// All the extractions as one, with the first one's kernel. `None` if no loop can move.
    pub extraction: Option<Extraction>,
    pub moved: Vec<Moved>,
    pub refused: Vec<Skipped>,
}

pub struct Function<'s> {
    pub name: &'s str,
    pub range: Range<usize>,
    /// Just after its `{`.
    pub body: usize,
}

impl Source<'_> {
    /// The functions that the file defines.
    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.unit.functions().iter().map(|site| {
            let range = site.span.range();
            let open = self.text.code(range.clone()).find(|own| self.text.spelling(own) == b"{");
            Function { name: &site.name, body: open.map_or(range.start, |own| own.end), range }
        })
    }

    pub fn function_at(&self, offset: usize) -> Option<Function<'_>> {
        self.functions().nth(self.unit.function_around(span(offset..offset + 1))?)
    }

    /// Whether two loops begin in `range`, neither inside the other. Nothing is analysed.
    pub fn has_separate_loops(&self, range: Range<usize>) -> bool {
        let spans = self.functions_in(&range).flat_map(|(function, _)| {
            let lowered = self.unit.lower(function, self.project);
            loops(lowered.program()).iter().map(|found| found.stmt.span).collect_vec()
        });
        let spans = spans.filter(|own| range.contains(&(own.start as usize)));
        self.loop_words(range.clone()).nth(1).is_some()
            && spans.tuple_windows().any(|(first, next)| !first.contains(next))
    }

    fn functions_in(&self, range: &Range<usize>) -> impl Iterator<Item = (usize, Span)> {
        let all = self.unit.functions().iter().map(|site| site.span).enumerate();
        all.filter(|(_, own)| (own.start as usize) < range.end && range.start < own.end as usize)
    }

    pub fn survey(&self, range: Range<usize>) -> Survey {
        let mut survey = Survey::default();
        let is_wanted = |own: Span| range.contains(&(own.start as usize));
        let skipped =
            |own: Span, reason| Skipped { line: self.text.line(own.start as usize), reason };
        for (function, site) in self.functions_in(&range) {
            let lowered = self.unit.lower(function, self.project);
            let mut chosen: Option<Span> = None;
            for found in loops(lowered.program()) {
                let own = found.stmt.span;
                let is_gone =
                    found.launcher().is_some() || chosen.is_some_and(|outer| outer.contains(own));
                if is_gone || !is_wanted(own) {
                    continue;
                }
                match prepare(&lowered, found.stmt) {
                    Ok(_) => {
                        chosen = Some(own);
                        survey.movable.push(own.start as usize);
                    }
                    Err(refusal) => {
                        let is_for = found.stmt.as_loop().is_some_and(|l| l.kind == LoopKind::For);
                        survey.refused.extend(is_for.then(|| skipped(own, refusal.reason)));
                    }
                }
            }
            let unread = unread_loops(lowered.program(), site, &self.text).into_iter();
            let unread = unread.filter(|refusal| is_wanted(refusal.span));
            survey.refused.extend(unread.map(|refusal| skipped(refusal.span, refusal.reason)));
        }
        survey.refused.sort_by_key(|own| own.line);
        survey
    }

    /// Gives what extracting the [`Survey::movable`] loops one after the other would.
    pub fn extract_each(&self, range: Range<usize>, target: Target, choices: &Choices) -> Batch {
        let Survey { movable, refused } = self.survey(range);
        let mut batch = Batch { extraction: None, moved: Vec::new(), refused };
        let mut draft = Draft { saved: self.project, files: BTreeMap::new() };
        for start in movable {
            let line = self.text.line(start);
            let earlier = batch.extraction.iter().flat_map(|all| &all.insertions);
            let shift: usize =
                earlier.filter(|own| own.offset <= start).map(|own| own.text.len()).sum();
            let next = match draft.extract(&self.path, start + shift, target, choices) {
                Ok(next) => next,
                Err(reason) => {
                    batch.refused.push(Skipped { line, reason });
                    continue;
                }
            };
            let (kernel, summary) = (next.kernel.clone(), next.summary.clone());
            batch.moved.push(Moved { line, kernel, summary });
            for file in &next.files {
                draft
                    .files
                    .insert(self.path.with_file_name(&file.path), file.text.as_bytes().into());
            }
            let all = match batch.extraction.take() {
                Some(earlier) => followed_by(earlier, next),
                None => next,
            };
            draft.files.insert(self.path.clone(), apply(self.text.bytes(), &all.insertions).into());
            batch.extraction = Some(all);
        }
        batch.refused.sort_by_key(|own| own.line);
        batch
    }
}

/// `later` was made for the text as `earlier` leaves it.
fn followed_by(mut earlier: Extraction, later: Extraction) -> Extraction {
    // From the end, so that each offset still means what it did.
    for Insertion { mut offset, text } in later.insertions.into_iter().rev() {
        let holder = earlier.insertions.iter_mut().find_map(|own| {
            let inside = offset.checked_sub(own.offset)?;
            if inside > own.text.len() {
                offset -= own.text.len();
                return None;
            }
            Some((own, inside))
        });
        match holder {
            Some((own, inside)) => own.text.insert_str(inside, &text),
            None => {
                let all = earlier.insertions.into_iter().chain([Insertion { offset, text }]);
                earlier.insertions = insert::merged(all);
            }
        }
    }
    earlier.files.extend(later.files);
    Extraction { advice: later.advice, ..earlier }
}

/// A project with the extractions so far laid over it.
struct Draft<'p> {
    saved: &'p dyn Project,
    files: BTreeMap<PathBuf, Arc<[u8]>>,
}

impl Draft<'_> {
    fn extract(
        &self,
        path: &Path,
        start: usize,
        target: Target,
        choices: &Choices,
    ) -> Result<Extraction, String> {
        let source = Source::open(path, self)?;
        let selected = source.select(start..start).map_err(|refused| refused.refusal.reason)?;
        let selected = selected.ok_or("the loop cannot be selected on its own")?;
        selected.extract(target, choices).map_err(|refused| refused.refusal.reason)
    }
}

impl Sources for Draft<'_> {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.files.get(path).cloned().or_else(|| self.saved.read(path))
    }

    fn flags(&self, path: &Path) -> Flags {
        self.saved.flags(path)
    }

    fn companions(&self, path: &Path) -> Vec<PathBuf> {
        self.saved.companions(path)
    }

    fn build(&self) -> Build {
        self.saved.build()
    }
}

impl Project for Draft<'_> {
    fn exists(&self, path: &Path) -> bool {
        self.files.keys().any(|file| file.starts_with(path)) || self.saved.exists(path)
    }

    fn is_folder(&self, path: &Path) -> bool {
        let is_new = self.files.keys().any(|file| file != path && file.starts_with(path));
        is_new || self.saved.is_folder(path)
    }

    fn is_link(&self, path: &Path) -> bool {
        self.saved.is_link(path)
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        let new = self.files.keys().filter(|file| file.parent() == path.parent()).cloned();
        self.saved.neighbours(path).into_iter().chain(new).collect()
    }

    fn compilation(&self, path: &Path) -> Result<Compilation, String> {
        self.saved.compilation(path)
    }

    fn is_listed(&self, path: &Path) -> bool {
        self.saved.is_listed(path)
    }
}
