//! Chooses the statements that get a guard. They are as wide as they can be, so that data stays on
//! the device from one marked loop to the next, and from one time step to the next.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{
    Construct, Dialect, Directive, ExprKind, FileId, Footprint, Pin, Program, Span, Stmt, StmtKind,
};
use kernlift_plan::{FalsePromise, Offload, Passing, Programs, false_promises, reaches};

use super::{BlockReport, MissingClause};
use crate::block::{Run, sequences};
use crate::extract::offload_as;
use crate::source::entry_body;
use crate::{Insertion, Refused, Source};

/// What has become of the statements of a file.
#[derive(Default)]
pub(super) struct Outcomes {
    /// The directives that have been lowered, by their spans.
    pub directives: BTreeMap<Span, Directive>,
    /// What the guards hold.
    pub regions: Vec<Span>,
    /// The loops that have become kernels, each with a line about them.
    pub kernels: Vec<(Span, String)>,
    /// A line about each region whose loops had to be found.
    pub summaries: BTreeMap<Span, String>,
    /// Why statements stay on the CPU, by their spans.
    pub refusals: BTreeMap<Span, Refused>,
    pub wrong: Vec<Refused>,
    /// The directives that lack a clause, by their spans, where that is no error.
    pub warnings: BTreeMap<Span, Refused>,
    /// What gives their loops to one thread.
    pub serialising: Vec<Insertion>,
    pub blocks: Vec<BlockReport>,
    /// The bodies of the functions that blocks have copied.
    pub copied: BTreeSet<Span>,
    /// Those of the functions that kernels call.
    pub inlined: BTreeSet<Span>,
}

pub(super) struct Region<'p> {
    pub run: Run<'p>,
    pub plan: Offload<'p>,
    pub footprint: Footprint,
    /// Guards in its statements, for a program that has other files than those that it has copied from.
    pub inner: Vec<Region<'p>>,
}

pub(super) struct Search<'p, 'o> {
    programs: &'p Programs,
    lowered: &'p dyn Lowered,
    program: &'p Program,
    outcomes: &'o mut Outcomes,
    found: Vec<Region<'p>>,
    tried: BTreeSet<Span>,
    /// How many of the program's files are the source and its headers.
    own_files: usize,
    missing_clause: MissingClause,
    /// Whether the search is within a region.
    is_inner: bool,
}

fn is_ours(directive: &Directive) -> bool {
    directive.dialect == Dialect::Kernlift
}

/// Whether a directive is a reason to take in the code around it. A vector loop is too short for that.
fn draws_in(directive: &Directive) -> bool {
    directive.asks_for_kernel()
        && directive.constructs != [Construct::Vector]
        && !is_ours(directive)
}

impl<'p, 'o> Search<'p, 'o> {
    pub fn new(
        source: &Source,
        programs: &'p Programs,
        lowered: &'p dyn Lowered,
        missing_clause: MissingClause,
        outcomes: &'o mut Outcomes,
    ) -> Self {
        let (program, own_files) = (lowered.program(), source.unit.files().len());
        let written = program.directives.iter();
        outcomes.directives.extend(written.map(|directive| (directive.span, directive.clone())));
        for FalsePromise { refusal, lacks_clause } in false_promises(program) {
            let refused = Refused::new(refusal, program);
            match lacks_clause && missing_clause == MissingClause::Warning {
                true => {
                    outcomes.serialising.extend(source.serialised(program, refused.refusal.span));
                    outcomes.warnings.insert(refused.refusal.span, refused);
                }
                false => outcomes.wrong.push(refused),
            }
        }
        let (found, tried) = Default::default();
        Search {
            programs,
            lowered,
            program,
            outcomes,
            found,
            tried,
            own_files,
            missing_clause,
            is_inner: false,
        }
    }

    pub fn regions(mut self) -> Vec<Region<'p>> {
        if self.outcomes.wrong.is_empty() {
            entry_body(self.program).into_iter().for_each(|body| self.search_inside(body));
        }
        self.found
    }

    /// Tries only the statements that `#pragma kernlift` marks.
    pub fn judge_own(mut self) {
        let mut marked = Vec::new();
        for body in entry_body(self.program).into_iter() {
            body.walk(&mut |stmt| {
                marked.extend(self.program.directives_on(stmt).any(is_ours).then_some(stmt))
            });
        }
        marked.into_iter().for_each(|stmt| _ = self.attempt(stmt.span));
    }

    fn reaches(&self, stmt: &Stmt, test: fn(&Directive) -> bool) -> bool {
        reaches(self.program, stmt, |inner| self.program.directives_on(inner).any(test))
    }

    /// Whether one guard may hold this statement together with its neighbours or its loop.
    fn is_sociable(&self, stmt: &Stmt) -> bool {
        self.reaches(stmt, draws_in) && !self.reaches(stmt, is_ours)
    }

    fn search_inside(&mut self, stmt: &'p Stmt) {
        if matches!(stmt.kind, StmtKind::Extracted(..)) {
            let kernel = (stmt.span, "it has been extracted".to_owned());
            self.outcomes.regions.push(stmt.span);
            return self.outcomes.kernels.push(kernel);
        }
        for sequence in sequences(stmt) {
            self.search_sequence(&sequence, &[stays_in_line, only_computes, is_assignment]);
        }
    }

    /// Whether a guard for several statements may begin or end with this one.
    fn is_member(&self, stmt: &Stmt) -> bool {
        let is_plain = stays_in_line(stmt) && !matches!(stmt.kind, StmtKind::Return(_));
        (is_plain || stmt.as_loop().is_some() || self.program.directives_on(stmt).next().is_some())
            && self.is_sociable(stmt)
    }

    /// Joins the members of a sequence. Each of the `tests` lets less stand between two of them than the last.
    fn search_sequence(&mut self, sequence: &[&'p Stmt], tests: &[fn(&Stmt) -> bool]) {
        let Some((may_separate, stricter)) = tests.split_first() else {
            return sequence.iter().for_each(|stmt| self.search(stmt));
        };
        let classified: Vec<_> = (sequence.iter())
            .map(|&stmt| {
                let is_member = self.is_member(stmt);
                let is_foreign = |directive: &Directive| {
                    is_ours(directive) || directive.problem.is_some() || directive.asks_for_kernel()
                };
                (
                    stmt,
                    is_member,
                    is_member || (may_separate(stmt) && !self.reaches(stmt, is_foreign)),
                )
            })
            .collect();
        for chunk in classified.chunk_by(|(.., a), (.., b)| *a && *b) {
            let is_member = |&(_, is_member, _): &(&Stmt, bool, bool)| is_member;
            let start = chunk.iter().position(is_member).unwrap_or(chunk.len());
            let end = chunk.iter().rposition(is_member).map_or(start, |last| last + 1);
            let chunk: Vec<_> = chunk.iter().map(|&(stmt, ..)| stmt).collect();
            self.search_sequence(&chunk[..start], &[]);
            let run = &chunk[start..end];
            match run {
                [first, .., last] => {
                    let span =
                        self.covering(Span { end: last.span.end, ..first.span }, &chunk[end..]);
                    if !self.attempt(span) {
                        match self.culprit(span, run) {
                            Some(at) => {
                                self.search_sequence(&run[..at], tests);
                                self.search(run[at]);
                                self.search_sequence(&run[at + 1..], tests);
                            }
                            None => self.search_sequence(run, stricter),
                        }
                    }
                }
                _ => self.search_sequence(run, &[]),
            }
            self.search_sequence(&chunk[end..], &[]);
        }
    }

    /// `span`, with those of the statements that `follow` which need a variable that it declares.
    fn covering(&self, span: Span, follow: &[&Stmt]) -> Span {
        let Some(mut run) = Run::within(self.program, &span.range()) else { return span };
        run.cover_uses();
        // With AddressSanitizer, gcc would warn that the function may end without a value.
        let mut may_end = follow.iter().take_while(|it| !matches!(it.kind, StmtKind::Return(_)));
        if may_end.any(|stmt| stmt.span.end == run.span().end) { run.span() } else { span }
    }

    /// Which of the statements at `span` has kept them from being one block, if that can be told.
    fn culprit(&self, span: Span, run: &[&Stmt]) -> Option<usize> {
        let refusal = &self.outcomes.refusals.get(&span)?.refusal;
        let mut places = [refusal.span].into_iter().chain(refusal.notes.iter().map(|it| it.span));
        places.find_map(|place| {
            run.iter().position(|stmt| {
                stmt.span.contains(place)
                    || self.program.directives_on(stmt).any(|directive| directive.span == place)
            })
        })
    }

    fn search(&mut self, stmt: &'p Stmt) {
        let has = |test: fn(&Directive) -> bool| self.program.directives_on(stmt).any(test);
        let is_region =
            has(|directive| directive.is(Construct::Threads) || directive.is(Construct::Data));
        let is_marked = has(|directive| directive.asks_for_kernel() || is_ours(directive));
        let is_around = (is_region || stmt.as_loop().is_some()) && self.is_sociable(stmt);
        if (is_marked || is_around) && self.attempt(stmt.span) {
            return;
        }
        let is_governed = self.program.directives_around(stmt.span).next().is_some();
        if let Some(refused) =
            self.outcomes.refusals.get(&stmt.span).filter(|_| is_around && !is_governed)
        {
            self.outcomes.blocks.push(BlockReport::refused(self.program, stmt, refused));
        }
        self.search_inside(stmt);
    }

    /// Plans a guard around the statements at `span`, and notes what comes of it.
    fn attempt(&mut self, span: Span) -> bool {
        let (program, Some(run)) = (self.program, Run::within(self.program, &span.range())) else {
            return false;
        };
        if span.file != FileId::MAIN || !self.tried.insert(span) {
            return false;
        }
        let directive = program
            .directives
            .iter()
            .find(|directive| directive.target == span && is_ours(directive));
        let is_searched = program
            .directives
            .iter()
            .any(|directive| directive.target == span && directive.is(Construct::Search));
        let (plan, footprint) = match offload_as(
            self.programs,
            self.lowered,
            &run,
            !is_searched,
            Some(self.missing_clause),
        ) {
            Ok(planned) => planned,
            Err(mut refused) => {
                self.outcomes.refusals.insert(span, refused.clone());
                if let Some(directive) = directive.filter(|directive| {
                    directive.problem.is_some() || refused.refusal.code.is_dependence()
                }) {
                    if directive.problem.is_none() {
                        let cause =
                            refused.refusal.clone().note(refused.refusal.span, "it is used here");
                        let reason = format!("{} is wrong: {}", directive.quoted(), cause.reason);
                        *refused.refusal =
                            kernlift_ir::Refusal { span: directive.span, reason, ..cause };
                    }
                    self.outcomes.wrong.push(refused);
                }
                return false;
            }
        };
        let kernels = plan.kernels();
        let is_asked = |(kernel, _): &(Span, String)| {
            let mut near =
                program.directives_around(*kernel).chain(program.directives_within(*kernel));
            near.any(Directive::asks_for_kernel)
        };
        let is_on_device = |stmt: &&Stmt| self.reaches(stmt, |it| it.is(Construct::Device));
        if !is_searched && !kernels.iter().any(is_asked) && !run.statements.iter().any(is_on_device)
        {
            return false;
        }
        // The files of other sources are numbered anew for each function.
        let own_files = self.own_files;
        let is_own = |at: &Span| (at.file.0 as usize) < own_files;
        if let Offload::Block(block) = &plan {
            let refusals = block.refusals.iter().filter(|(at, _)| is_own(at)).cloned();
            let refusals = refusals.map(|(at, why)| (at, Refused::new(why, program)));
            self.outcomes.refusals.extend(refusals);
            self.outcomes.copied.extend(block.copied_bodies().map(|body| body.span).filter(is_own));
            self.outcomes.blocks.extend(BlockReport::of(program, &plan, block));
        }
        let plans: Vec<_> = match &plan {
            Offload::Block(block) => block.plans().collect(),
            Offload::Loop(only) => vec![&**only],
        };
        let called = plans.iter().flat_map(|plan| plan.helpers());
        let bodies = called.filter_map(|function| Some(program.body(function)?.span));
        self.outcomes.inlined.extend(bodies.filter(is_own));
        self.outcomes.summaries.extend(is_searched.then(|| (span, plan.summary())));
        for stmt in &run.statements {
            stmt.walk(&mut |region| {
                let is_kernel = |inner: &Stmt| kernels.iter().any(|(at, _)| *at == inner.span);
                if program.directives_on(region).next().is_some()
                    && !kernels.iter().any(|(at, _)| region.span.contains(*at))
                    && reaches(program, region, is_kernel)
                {
                    let summary = "loops of the functions that it calls are kernels";
                    self.outcomes.summaries.entry(region.span).or_insert(summary.to_owned());
                }
            });
        }
        let needs_no_team = footprint.pins.iter().any(|pin| matches!(pin, Pin::NoTeam));
        for (kernel, mut summary) in kernels.into_iter().filter(|(at, _)| is_own(at)) {
            let is_orphaned =
                !program.directives_around(kernel).any(|it| it.is(Construct::Threads));
            if needs_no_team && is_orphaned && span.contains(kernel) {
                summary += "; in a team, only as part of a block that holds the whole region";
            }
            self.outcomes.kernels.push((kernel, summary));
        }
        self.outcomes.regions.push(span);
        let is_linked = footprint.pins.iter().any(|pin| matches!(pin, Pin::Linked(_)));
        let inner =
            if is_linked && !self.is_inner { self.self_contained(&run) } else { Vec::new() };
        self.found.push(Region { run, plan, footprint, inner });
        true
    }

    /// The regions of those statements in `run` that call nothing in other files.
    fn self_contained(&self, run: &Run<'p>) -> Vec<Region<'p>> {
        let (mut outcomes, found, tried) = (Outcomes::default(), Vec::new(), [run.span()].into());
        let mut search = Search { outcomes: &mut outcomes, found, tried, is_inner: true, ..*self };
        let is_foreign = |stmt: &Stmt| stmt.span.file.0 as usize >= self.own_files;
        let mut waiting: Vec<_> = run.statements.iter().rev().copied().collect();
        while let Some(stmt) = waiting.pop() {
            match reaches(self.program, stmt, is_foreign) {
                true => waiting.extend(stmt.children().into_iter().rev()),
                false => search.search(stmt),
            }
        }
        let keeps_statics = |region: &Region| matches!(&region.plan, Offload::Block(it) if it.variables.values().contains(&Passing::Kept));
        search.found.retain(|region| !keeps_statics(region));
        search.found
    }
}

/// Whether control passes through a statement from its start to its end.
fn stays_in_line(stmt: &Stmt) -> bool {
    let mut found = true;
    stmt.walk(&mut |inner| {
        found &= !matches!(
            inner.kind,
            StmtKind::Labeled(..) | StmtKind::Extracted(..) | StmtKind::Unsupported(_)
        )
    });
    found
}

/// Whether it also calls nothing, and declares nothing that a guard would hide.
fn only_computes(stmt: &Stmt) -> bool {
    let mut calls = false;
    stmt.walk_exprs(&mut |node| calls |= matches!(node.kind, ExprKind::Call(..)));
    stays_in_line(stmt) && !calls && !matches!(stmt.kind, StmtKind::Declare(_))
}

fn is_assignment(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Empty | StmtKind::Expr(_)) && only_computes(stmt)
}
