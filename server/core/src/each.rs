//! Extracts several loops in one step, each to its own kernel.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{LoopKind, Span};
use kernlift_plan::Programs;

use crate::block::Run;
use crate::draft::Draft;
use crate::extract::{Edits, Site, offload, prepare};
use crate::scan::in_spite_of;
use crate::source::{Nested, loops, span, unread_loops};
use crate::{Choices, Extraction, FileChange, Insertion, Source, Sources, Target, apply, insert};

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
            let open =
                self.text.code(range.clone()).find(|piece| self.text.spelling(piece) == b"{");
            Function { name: &site.name, body: open.map_or(range.start, |piece| piece.end), range }
        })
    }

    pub fn function_at(&self, offset: usize) -> Option<Function<'_>> {
        self.functions().nth(self.function_around(span(offset..offset + 1))?)
    }

    /// Whether two loops begin in `range`, neither inside the other. Nothing is analysed.
    pub fn has_separate_loops(&self, range: Range<usize>) -> bool {
        let spans = self.functions_in(&range).flat_map(|(function, _)| {
            let lowered = self.unit.lower(function, None);
            loops(lowered.program()).iter().map(|found| found.stmt.span).collect_vec()
        });
        let spans = spans.filter(|extent| range.contains(&(extent.start as usize)));
        self.loop_words(range.clone()).nth(1).is_some()
            && spans.tuple_windows().any(|(first, next)| !first.contains(next))
    }

    fn functions_in(&self, range: &Range<usize>) -> impl Iterator<Item = (usize, Span)> {
        let all = self.unit.functions().iter().map(|site| site.span).enumerate();
        all.filter(|(_, extent)| {
            (extent.start as usize) < range.end && range.start < extent.end as usize
        })
    }

    pub fn survey(&self, range: Range<usize>) -> Survey {
        let mut survey = Survey::default();
        let is_wanted = |extent: Span| range.contains(&(extent.start as usize));
        let skipped =
            |extent: Span, reason| Skipped { line: self.text.line(extent.start as usize), reason };
        for (function, site) in self.functions_in(&range) {
            let lowered = self.unit.lower(function, None);
            let mut chosen: Option<Span> = None;
            for found in loops(lowered.program()) {
                let extent = found.stmt.span;
                let is_gone = found.launcher().is_some()
                    || chosen.is_some_and(|outer| outer.contains(extent));
                if is_gone || !is_wanted(extent) {
                    continue;
                }
                let judge = |lowered: &dyn Lowered, found: &Nested| {
                    let refusal = prepare(lowered, found.stmt).err();
                    refusal.filter(|why| in_spite_of(lowered, found, why).is_none())
                };
                match self.in_focus(function, &*lowered, &found, judge) {
                    None => {
                        chosen = Some(extent);
                        survey.movable.push(extent.start as usize);
                    }
                    Some(refusal) => {
                        let is_for = found.stmt.as_loop().is_some_and(|l| l.kind == LoopKind::For);
                        survey.refused.extend(is_for.then(|| skipped(extent, refusal.reason)));
                    }
                }
            }
            let unread = unread_loops(lowered.program(), site, &self.text).into_iter();
            let unread = unread.filter(|refusal| is_wanted(refusal.span));
            survey.refused.extend(unread.map(|refusal| skipped(refusal.span, refusal.reason)));
        }
        survey.refused.sort_by_key(|skipped_loop| skipped_loop.line);
        survey
    }

    /// Gives what extracting the [`Survey::movable`] loops one after the other would. All are made from
    /// one reading of the file, as a guard changes the meaning of nothing around it.
    pub fn extract_each(&self, range: Range<usize>, target: Target, choices: &Choices) -> Batch {
        let Survey { movable, mut refused } = self.survey(range.clone());
        let draft = Draft::new(self.project);
        let source = Source::open(&self.path, &draft).expect("it has been opened before");
        let mut run = Extractor {
            source: &source,
            draft: &draft,
            target,
            choices,
            names: BTreeSet::new(),
            callees: BTreeMap::new(),
            extracted: Vec::new(),
            refused: Vec::new(),
        };
        let movable = BTreeSet::from_iter(movable);
        for (function, site) in self.functions_in(&range) {
            if movable.range(site.range()).next().is_some() {
                run.function(function, &movable);
            }
        }
        let moved = run.extracted.iter().map(|(line, Edits { kernel, summary, .. })| Moved {
            line: *line,
            kernel: kernel.clone(),
            summary: summary.clone(),
        });
        let moved = moved.collect();
        refused.append(&mut run.refused);
        refused.sort_by_key(|skipped| skipped.line);
        Batch { extraction: run.joined(), moved, refused }
    }
}

struct Extractor<'a> {
    /// As it was, in a project that gains each extraction's files.
    source: &'a Source<'a>,
    draft: &'a Draft<'a>,
    target: Target,
    choices: &'a Choices,
    names: BTreeSet<String>,
    /// For each function that gains a guard, those that it calls.
    callees: BTreeMap<&'a str, Vec<String>>,
    /// With the line of the loop.
    extracted: Vec<(usize, Edits)>,
    refused: Vec<Skipped>,
}

impl Extractor<'_> {
    /// Extracts the loops of a function that begin at one of `movable`.
    fn function(&mut self, function: usize, movable: &BTreeSet<usize>) {
        let source = self.source;
        let lowered = source.unit.lower(function, None);
        let chosen = loops(lowered.program()).into_iter().unique_by(|found| found.stmt.span.start);
        for found in chosen {
            let start = found.stmt.span.range().start;
            if movable.contains(&start) {
                let line = source.text.line(start);
                let outcome = source.in_focus(function, &*lowered, &found, |lowered, found| {
                    let run = Run { statements: vec![found.stmt], around: found.around.clone() };
                    self.extract(line, Site { source, function, lowered, run })
                });
                self.refused.extend(outcome.err().map(|reason| Skipped { line, reason }));
            }
        }
    }

    fn extract(&mut self, line: usize, site: Site) -> Result<(), String> {
        let programs = Programs::default();
        let (plan, footprint) = offload(&programs, site.lowered, &site.run)
            .map_err(|refused| refused.refusal.reason)?;
        let edits = site.edits(plan, &footprint, self.target, self.choices, &self.names);
        for file in &edits.files {
            self.draft.write(self.source.path.with_file_name(&file.path), file.text.as_bytes());
        }
        let program = site.lowered.program();
        self.callees.entry(self.source.function_name(site.function)).or_insert_with(|| {
            let names = program.functions.iter().map(|function| function.name.clone());
            names.filter(|name| *name != program[program.entry].name).collect()
        });
        self.names.insert(edits.name.clone());
        self.extracted.push((line, edits));
        Ok(())
    }

    /// A kernel's fingerprint covers the guards of the functions that it copies, so one whose helper
    /// has gained a guard is made again from the final text.
    fn renew_callers(&self) {
        let callers = self.callees.iter().filter(|(_, callees)| {
            callees.iter().any(|callee| self.callees.contains_key(callee.as_str()))
        });
        let callers: BTreeSet<_> = callers.map(|(caller, _)| *caller).collect();
        let opened = (!callers.is_empty()).then(|| Source::open(&self.source.path, self.draft));
        let Some(Ok(source)) = opened else { return };
        let functions = source.functions().filter(|function| callers.contains(function.name));
        let guards =
            functions.flat_map(|function| source.guards_near(function.body..function.body));
        let guards = guards.filter(|guard| self.names.contains(&guard.name));
        let changes = guards.filter_map(|guard| guard.regenerate(None).ok());
        for change in changes.filter(|change| change.edits.is_empty()).collect_vec() {
            for FileChange { path, after, .. } in change.files {
                if let Some(text) = after {
                    self.draft.write(path, text.as_bytes());
                }
            }
        }
    }

    fn joined(mut self) -> Option<Extraction> {
        let (source, draft) = (self.source, self.draft);
        let mut all = self.extracted.drain(..).map(|(_, edits)| edits).collect_vec();
        let insertions = all.iter().flat_map(|edits| edits.insertions.iter().cloned());
        let insertions = insert::merged(without_inner_gaps(insertions.collect()));
        draft.write(source.path.clone(), &apply(source.text.bytes(), &insertions));
        self.renew_callers();
        for file in all.iter_mut().flat_map(|edits| &mut edits.files) {
            let bytes = draft.read(&source.path.with_file_name(&file.path))?;
            file.text = String::from_utf8_lossy(&bytes).into_owned();
        }
        // The advice is the last extraction's, which knows the others.
        let last = all.last()?;
        last.files.iter().for_each(|file| draft.remove(&source.path.with_file_name(&file.path)));
        let files = all.iter().flat_map(|edits| &edits.files);
        let advice = source.advice(&last.kernel, files, self.choices.options);
        let first = all.into_iter().reduce(|mut first, next| {
            first.files.extend(next.files);
            first
        });
        first.map(|first| Edits { insertions, ..first }.with_advice(advice))
    }
}

/// Of the `#include` lines for one place, only the last keeps the blank line after it.
fn without_inner_gaps(mut insertions: Vec<Insertion>) -> impl Iterator<Item = Insertion> {
    let mut places = BTreeSet::new();
    for Insertion { offset, text } in insertions.iter_mut().rev() {
        if text.starts_with("#include") && !places.insert(*offset) {
            text.truncate(text.find('\n').map_or(text.len(), |end| end + 1));
        }
    }
    insertions.into_iter()
}
