//! What an editor shows about loops, and the ways round a refusal.

use std::ops::Range;

use itertools::Itertools;
use kernlift_generate::Description;
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Construct, Span};
use kernlift_plan::{Grounds, Programs};

use crate::block::Run;
use crate::cache::Candidate;
use crate::extract::{offload, prepare};
use crate::insert::{self, Guard};
use crate::payoff::{Adviser, has_inner_loops};
use crate::scan::{accepted, in_spite_of, refused};
use crate::source::{loops, span};
use crate::{Flag, Form, Insertion, Selected, Source, Text, Verdict};

const PLACEHOLDER: &str = "COUNT";

pub struct Insight {
    pub keyword: Range<usize>,
    pub verdict: Verdict,
    pub reason: String,
    pub help: Option<String>,
    /// On what to select.
    pub advice: Option<String>,
    /// As a block: each loop that stays on the host, and each place that takes data back.
    pub shortfalls: Vec<String>,
    /// For a loop that can move.
    pub description: Option<Description>,
}

/// The outermost loops strictly inside `within` that can move, and the outermost blocks around them.
fn candidates(
    source: &Source,
    function: usize,
    lowered: &dyn Lowered,
    within: Span,
) -> Vec<Candidate> {
    let (mut chosen, mut block, mut kernel) = (Vec::new(), None::<Span>, None::<Span>);
    for found in loops(lowered.program()) {
        let extent = found.stmt.span;
        let is_inside = |outer: Option<Span>| outer.is_some_and(|outer| outer.contains(extent));
        if !within.contains(extent)
            || extent == within
            || found.launcher().is_some()
            || is_inside(kernel)
        {
            continue;
        }
        let is_nest = has_inner_loops(lowered.program(), found.stmt);
        let judged = source.in_focus(function, lowered, &found, |lowered, found| {
            let alone = match prepare(lowered, found.stmt) {
                Ok((plan, _)) => Some(plan.grounds()),
                Err(refusal) => in_spite_of(lowered, found, &refusal).map(|_| Grounds::Checked),
            };
            let form = match alone {
                Some(grounds) if !is_nest => Form { is_block: false, grounds },
                None if !is_nest || is_inside(block) => return None,
                _ => {
                    let run = Run { statements: vec![found.stmt], around: found.around.clone() };
                    Form::of(&offload(&Programs::default(), lowered, &run).ok()?.0)
                }
            };
            Some((alone, form))
        });
        let Some((alone, form)) = judged else { continue };
        let is_parallel = alone.is_some() || !form.is_block;
        *if is_parallel { &mut kernel } else { &mut block } = Some(extent);
        chosen.push(Candidate { start: extent.start as usize, is_parallel, form });
    }
    chosen
}

impl Source<'_> {
    /// The loops of a function that can be extracted, and have not been.
    pub fn candidates(&self, function: usize) -> Vec<Candidate> {
        let whole = self.unit.functions()[function].span;
        let origin = whole.start as usize;
        let find = |lowered: &dyn Lowered| {
            let loops = candidates(self, function, lowered, whole).into_iter();
            loops.map(|found| Candidate { start: found.start - origin, ..found }).collect()
        };
        let loops = self.remembered(|cache| &cache.movable, function, find).into_iter();
        loops.map(|found| Candidate { start: origin + found.start, ..found }).collect()
    }

    /// Where the [`Source::candidates`] of some functions may begin, in order. Nothing is analysed.
    pub fn possible_candidates(&self, functions: &[usize]) -> Vec<usize> {
        let unmarked = self.unit.unmarked_loops();
        let starts = functions.iter().flat_map(|&function| {
            let range = self.function_range(function);
            let keywords = (self.text.code(range.clone()))
                .filter(|word| matches!(self.text.spelling(word), b"for" | b"while" | b"do"));
            let unmarked =
                unmarked.iter().map(|word| word.start).filter(move |at| range.contains(at));
            keywords
                .map(|word| word.start)
                .chain(unmarked)
                .chain(self.unit.loops_in_macros(function))
        });
        starts.sorted().dedup().collect()
    }

    /// Where a `#pragma kernlift` still has the word that a fix has left for the user to replace.
    pub fn placeholders(&self) -> Vec<Range<usize>> {
        let found = self.text.words_in_pragmas(PLACEHOLDER).collect_vec();
        let is_declared = || {
            let flags = Flag::of(&self.path, self.project);
            let defines = |word: &str| word[2..].split('=').next() == Some(PLACEHOLDER);
            let mut texts = self.unit.files().iter().map(|file| Text::new(file.bytes.clone()));
            flags.iter().any(|flag| matches!(flag, Flag::Macro(word) if defines(word)))
                || texts.any(|text| text.may_declare(PLACEHOLDER))
        };
        if found.is_empty() || is_declared() { Vec::new() } else { found }
    }

    /// About the loop whose `for` is at `offset`.
    pub fn insight(&self, offset: usize) -> Option<Insight> {
        let keyword = self.loop_words(offset..offset + 1).next()?;
        let (start, function) = (keyword.start, self.function_around(span(keyword.clone()))?);
        let lowered = self.unit.lower(function, None);
        let mut extents = loops(lowered.program()).into_iter().map(|found| found.stmt.span);
        let extent = extents.find(|extent| extent.start as usize == start)?;
        let lowered = self.focus(function, &*lowered, extent).unwrap_or(lowered);
        let all = loops(lowered.program());
        let found = all.iter().find(|found| found.stmt.span.start as usize == start)?;
        let planned = prepare(&*lowered, found.stmt).map(|(plan, _)| plan);
        let rewritten = planned.as_ref().err().and_then(|why| in_spite_of(&*lowered, found, why));
        let advice = rewritten
            .is_none()
            .then(|| Adviser::new(self, lowered.program()).advice(found, planned.as_ref().ok()))
            .flatten();
        let (description, help, (verdict, reason)) = match planned {
            Ok(plan) => {
                let description = kernlift_generate::describe(&plan);
                (
                    Some(description),
                    None,
                    accepted(plan.grounds(), lowered.program().in_users_names(&plan.summary())),
                )
            }
            Err(refusal) => match rewritten {
                Some(verdict) => (None, None, verdict),
                None => (None, refusal.help.clone(), refused(refusal)),
            },
        };
        let (advice, shortfalls) = advice.unzip();
        let shortfalls = shortfalls.unwrap_or_default();
        Some(Insight { keyword, verdict, reason, help, advice, shortfalls, description })
    }
}

impl Selected<'_> {
    /// Where the outermost loops inside this one begin, of those that can move.
    pub fn movable_inner_loops(&self) -> Vec<usize> {
        let inner = candidates(self.source, self.function, &*self.lowered, self.nested().stmt.span)
            .into_iter();
        inner.filter(|found| found.is_parallel).map(|found| found.start).collect()
    }

    /// Marks the selection with `#pragma kernlift offload`, unless a directive governs it already.
    pub fn marked_for_offload(&self) -> Option<Vec<Insertion>> {
        let (text, run) = (&self.source.text, (!self.source.uses_jni()).then(|| self.run())?);
        let mut around = self.lowered.program().directives_around(run.span());
        around
            .all(|directive| directive.is(Construct::Data) && directive.target != run.span())
            .then_some(())?;
        let pragma = self.pragma("offload");
        if run.busy().len() == 1 {
            return Some(vec![pragma]);
        }
        let function = self.source.unit.functions()[self.function].span.range();
        let (start, statement) = (self.lowered.guard_start(run.span()), run.span().range());
        let braces =
            Guard { call: "", stores: &[], start, statement, function, unbraced_parent: None };
        Some(insert::merged([pragma].into_iter().chain(braces.wrapped(text, "{"))))
    }

    /// Puts `#pragma kernlift {words}` on a line before the loop and its other pragmas.
    pub fn pragma(&self, words: &str) -> Insertion {
        let (text, extent) = (&self.source.text, self.nested().stmt.span);
        let start = self.lowered.guard_start(extent);
        let (newline, indentation) = (text.newline(start), text.indentation(extent.start as usize));
        let line = format!("{indentation}#pragma kernlift {words}{newline}");
        let line_start = text.lines_around(start..start).start;
        match text.pieces(line_start..start).is_empty() {
            true => Insertion { offset: line_start, text: line },
            false => Insertion { offset: start, text: format!("{newline}{line}{indentation}") },
        }
    }
}
