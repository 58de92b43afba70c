//! Chooses the statements that get a guard. They are as wide as they can be, so that data stays on
//! the device from one marked loop to the next, and from one time step to the next.

use std::collections::BTreeMap;

use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Construct, Dialect, Directive, Footprint, Program, Span, Stmt, StmtKind};
use kernlift_plan::{Offload, Programs, false_promises, reaches};

use crate::Refused;
use crate::block::{Run, sequences};
use crate::extract::offload_as;
use crate::source::entry_body;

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
}

pub(super) type Region<'p> = (Run<'p>, Offload<'p>, Footprint);

pub(super) struct Search<'p, 'o> {
    programs: &'p Programs,
    lowered: &'p dyn Lowered,
    program: &'p Program,
    outcomes: &'o mut Outcomes,
    found: Vec<Region<'p>>,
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
        programs: &'p Programs,
        lowered: &'p dyn Lowered,
        outcomes: &'o mut Outcomes,
    ) -> Self {
        let program = lowered.program();
        let written = program.directives.iter();
        outcomes.directives.extend(written.map(|directive| (directive.span, directive.clone())));
        let wrong = false_promises(program).into_iter();
        outcomes.wrong.extend(wrong.map(|refusal| Refused::new(refusal, program)));
        Search { programs, lowered, program, outcomes, found: Vec::new() }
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
        let is_member = |member: &&Stmt| {
            (member.as_loop().is_some() || self.program.directives_on(member).next().is_some())
                && self.is_sociable(member)
        };
        let groups: Vec<Vec<&Stmt>> = (sequences(stmt).iter())
            .flat_map(|sequence| {
                sequence.chunk_by(|a, b| {
                    [a, b].into_iter().all(|member| is_member(member) || is_quiet(member))
                })
            })
            .flat_map(|chunk| {
                let start = chunk.iter().position(is_member).unwrap_or(chunk.len());
                let end = chunk.iter().rposition(is_member).map_or(start, |last| last + 1);
                let alone =
                    |part: &[&'p Stmt]| part.iter().map(|&member| vec![member]).collect::<Vec<_>>();
                [alone(&chunk[..start]), vec![chunk[start..end].to_vec()], alone(&chunk[end..])]
                    .concat()
            })
            .collect();
        for group in groups {
            match group[..] {
                [first, .., last] if self.attempt(Span { end: last.span.end, ..first.span }) => {}
                _ => group.into_iter().for_each(|member| self.search(member)),
            }
        }
    }

    fn search(&mut self, stmt: &'p Stmt) {
        let has = |test: fn(&Directive) -> bool| self.program.directives_on(stmt).any(test);
        let is_region =
            has(|directive| directive.is(Construct::Threads) || directive.is(Construct::Data));
        let is_candidate = has(|directive| directive.asks_for_kernel() || is_ours(directive))
            || ((is_region || stmt.as_loop().is_some()) && self.is_sociable(stmt));
        if !(is_candidate && self.attempt(stmt.span)) {
            self.search_inside(stmt);
        }
    }

    /// Plans a guard around the statements at `span`, and notes what comes of it.
    fn attempt(&mut self, span: Span) -> bool {
        let (program, Some(run)) = (self.program, Run::within(self.program, &span.range())) else {
            return false;
        };
        let directive = program
            .directives
            .iter()
            .find(|directive| directive.target == span && is_ours(directive));
        let is_searched = program
            .directives
            .iter()
            .any(|directive| directive.target == span && directive.is(Construct::Search));
        let (plan, footprint) = match offload_as(self.programs, self.lowered, &run, !is_searched) {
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
        if !is_searched && !kernels.iter().any(is_asked) {
            return false;
        }
        if let Offload::Block(block) = &plan {
            let refusals = block.refusals.iter().cloned();
            self.outcomes
                .refusals
                .extend(refusals.map(|(at, why)| (at, Refused::new(why, program))));
        }
        self.outcomes.regions.push(span);
        self.outcomes.summaries.extend(is_searched.then(|| (span, plan.summary())));
        self.outcomes.kernels.extend(kernels);
        self.found.push((run, plan, footprint));
        true
    }
}

/// Whether a statement between two marked loops may go into their block: it only computes.
fn is_quiet(stmt: &Stmt) -> bool {
    let calls = |expr: &&kernlift_ir::Expr| {
        expr.any(&|node| matches!(node.kind, kernlift_ir::ExprKind::Call(..)))
    };
    matches!(stmt.kind, StmtKind::Empty | StmtKind::Expr(_))
        && !stmt.expressions().iter().any(calls)
}
