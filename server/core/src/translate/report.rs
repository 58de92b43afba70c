//! What has become of each directive.

use std::path::PathBuf;

use itertools::Itertools;
use kernlift_ir::frontend::{Lowered, WrittenDirective};
use kernlift_ir::{Construct, Dialect, Directive, FileId, Promise, Span};
use kernlift_plan::Programs;

use super::MissingClause;
use super::regions::{Outcomes, Search};
use crate::{Refused, Source};

#[derive(Clone, Debug)]
pub enum Fate {
    Offloaded,
    /// Its code stays on the CPU.
    Left,
    /// It asks for something that generated code sees to anyway.
    Needless,
    /// The code proves it false, or it is one of kernlift's own and cannot be read.
    Wrong(Refused),
}

impl Fate {
    pub fn name(&self) -> &'static str {
        match self {
            Fate::Offloaded => "offloaded",
            Fate::Left => "cpu",
            Fate::Needless => "needless",
            Fate::Wrong(_) => "wrong",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Report {
    pub file: PathBuf,
    /// Counted from 1.
    pub line: usize,
    /// Without its clauses: `omp parallel for`.
    pub directive: String,
    /// It lies in a branch that other flags would take.
    pub is_switched_off: bool,
    pub fate: Fate,
    pub reason: String,
    /// The clause that it lacks, where that is no error.
    pub warning: Option<Refused>,
}

impl Outcomes {
    fn fate(&self, directive: &Directive) -> (Fate, String) {
        let target = directive.target;
        if let Some(summary) = self.summaries.get(&target) {
            return (Fate::Offloaded, summary.clone());
        }
        let around = self.kernels.iter().find(|(kernel, _)| kernel.contains(target));
        let inside = self.kernels.iter().map(|(kernel, _)| *kernel).unique();
        let inside = inside.filter(|kernel| target.contains(*kernel)).count();
        let is_guarded = self.regions.iter().chain(&self.copied).any(|it| it.contains(target));
        let is_loop = directive.is(Construct::Loop) || directive.is(Construct::Vector);
        // A loop that is refused for the directive around it shares that one's cause.
        let is_echo = |at: Span, refused: &Refused| {
            let mut named =
                refused.refusal.notes.iter().filter_map(|note| self.directives.get(&note.span));
            named.any(|outer| outer.target != at && self.refusals.contains_key(&outer.target))
        };
        let mut refusals =
            self.refusals.iter().filter(|(at, why)| at.contains(target) && !is_echo(**at, why));
        let why = refusals.next_back().map(|(_, refused)| refused.explanation());
        let loops = if inside == 1 {
            "1 loop in it is a kernel".to_owned()
        } else {
            format!("{inside} loops in it are kernels")
        };
        match (around, why) {
            (Some((kernel, summary)), _) if *kernel == target => (Fate::Offloaded, summary.clone()),
            (Some(_), _) => (Fate::Offloaded, "it lies in a kernel".to_owned()),
            _ if inside == 0 && self.inlined.iter().any(|body| body.contains(target)) => {
                (Fate::Offloaded, "it lies in a function that a kernel calls".to_owned())
            }
            _ if inside > 0 && is_guarded && !is_loop => (Fate::Offloaded, loops),
            _ if directive.promise == Promise::Sequential => {
                (Fate::Left, "it has the clause `seq`".to_owned())
            }
            (_, Some(why)) if inside > 0 => (Fate::Left, format!("{why} ({loops})")),
            _ if !directive.asks_for_kernel() && is_guarded => {
                (Fate::Needless, "one thread runs the code between the kernels".to_owned())
            }
            (_, Some(why)) => (Fate::Left, why),
            _ if is_loop => {
                (Fate::Left, "its loop is too short for a kernel, or never runs".to_owned())
            }
            _ if inside > 0 => (Fate::Left, loops),
            _ => (Fate::Left, "it governs no loop that a directive marks as parallel".to_owned()),
        }
    }
}

impl Source<'_> {
    pub(super) fn reports(&self, outcomes: &Outcomes) -> Vec<Report> {
        let report = |written: WrittenDirective| {
            let (fate, reason) = self.fate(&written, outcomes);
            let file = &self.unit.files()[written.span.file.0 as usize];
            let line = file.line(written.span.start);
            Report {
                file: file.path.clone(),
                line,
                directive: written.name,
                is_switched_off: written.is_switched_off,
                fate,
                reason,
                warning: outcomes.warnings.get(&written.span).cloned(),
            }
        };
        self.unit.directives().into_iter().map(report).collect()
    }

    fn fate(&self, written: &WrittenDirective, outcomes: &Outcomes) -> (Fate, String) {
        let (span, left) = (written.span, |reason: &str| (Fate::Left, reason.to_owned()));
        let needless = |reason: &str| (Fate::Needless, reason.to_owned());
        let lowered = outcomes.directives.get(&span);
        if let Some(wrong) =
            outcomes.wrong.iter().find(|refused| span.contains(refused.refusal.span))
        {
            return (Fate::Wrong(wrong.clone()), wrong.explanation());
        }
        match (
            lowered.map_or(&written.problem, |directive| &directive.problem),
            &written.constructs[..],
        ) {
            _ if written.is_switched_off => left(match written.dialect {
                Dialect::OpenMp => "#if switches it off, as `#ifdef _OPENMP` does without -fopenmp",
                Dialect::OpenAcc => {
                    "#if switches it off, as `#ifdef _OPENACC` does without -fopenacc"
                }
                Dialect::Llc | Dialect::Kernlift => "#if switches it off",
            }),
            (Some(problem), _) => left(problem),
            (_, [Construct::Transfer]) => {
                needless("data travels when the host or a kernel uses it")
            }
            (_, [Construct::Barrier]) => needless("each kernel ends before the next one begins"),
            _ if written.name == "omp threadprivate" => {
                needless("generated code uses the copies of the thread that runs it")
            }
            _ if written.name == "omp declare reduction" => {
                needless("generated code has its initializer and its combiner")
            }
            (_, [Construct::Remark]) => needless("the analysis finds this out by itself"),
            _ if !outcomes.wrong.is_empty() => left("another directive is wrong"),
            _ => match lowered.map(|directive| outcomes.fate(directive)) {
                None | Some((Fate::Left, _)) if span.file != FileId::MAIN => {
                    left("it is in a header, which is not translated")
                }
                Some(fate) => fate,
                None => left("it stands before no statement that could be read"),
            },
        }
    }

    /// The indices of the functions that hold a directive.
    pub fn functions_with_directives(&self) -> Vec<usize> {
        let spans = self.unit.directives().into_iter().map(|written| written.span).collect_vec();
        let sites = self.unit.functions().iter();
        sites.positions(|site| spans.iter().any(|&span| site.span.contains(span))).collect()
    }

    /// The directives of one function that are wrong, each explained at its own line.
    pub fn wrong_directives(&self, function: usize) -> Vec<Refused> {
        let judge = |lowered: &dyn Lowered| {
            let (programs, mut outcomes) = (Programs::default(), Outcomes::default());
            Search::new(self, &programs, lowered, MissingClause::Error, &mut outcomes).judge_own();
            outcomes.wrong
        };
        // The explanations tell of positions, so only their absence outlasts an edit.
        let mut found = None;
        let find = |lowered: &dyn Lowered| !found.insert(judge(lowered)).is_empty();
        match self.remembered(|cache| &cache.has_wrong_directives, function, find) {
            true => found.unwrap_or_else(|| judge(&*self.unit.lower(function, None))),
            false => Vec::new(),
        }
    }

    /// The file's directives that kernlift cannot follow, with the reason.
    pub fn unsupported_directives(&self) -> impl Iterator<Item = (Span, String)> {
        let directives = self
            .unit
            .directives()
            .into_iter()
            .filter(|written| written.span.file == FileId::MAIN && !written.is_switched_off);
        directives.filter_map(|written| Some((written.span, written.problem?)))
    }
}
