//! The places of a function that a profile speaks of: its loops, and its runs of statements.

use std::ops::Range;
use std::path::PathBuf;

use itertools::Itertools;
use kernlift_ir::frontend::Lowered;
use kernlift_ir::{FileId, Stmt, StmtKind};
use kernlift_plan::{Forecast, Measurements, Offload, Programs, has_loops};

use crate::block::{Run, sequences};
use crate::extract::{offload, prepare};
use crate::payoff::has_inner_loops;
use crate::scan::{accepted, in_spite_of, refused};
use crate::source::{entry_body, loops, unread_loops};
use crate::text::{Kind, Piece};
use crate::{Refused, Selected, Source, Text, Verdict};

#[derive(Clone, Debug)]
pub struct LoopSite {
    pub range: Range<usize>,
    /// Where its pragmas or labels begin.
    pub lead: usize,
    /// Where each of those pragmas does.
    pub pragmas: Vec<usize>,
    /// Whether other statements may stand beside it, in braces, and the body for which that holds too.
    pub may_be_wrapped: bool,
    pub body: Option<Range<usize>>,
}

#[derive(Default)]
pub struct Outline {
    /// Each before those inside it.
    pub loops: Vec<LoopSite>,
    /// Of several statements that follow each other, those that have loops or calls.
    pub sequences: Vec<Vec<Range<usize>>>,
    /// The branches of an `if` that have loops or calls.
    pub branches: Vec<Range<usize>>,
    /// Those of earlier extractions.
    pub guards: Vec<Range<usize>>,
}

/// What can be done with one loop.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Prospect {
    /// As it is written.
    Alone(Verdict),
    /// It is refused as it is written, and can be extracted all the same.
    Block,
    Extracted,
}

#[derive(Clone, Debug)]
pub struct Assessment {
    pub prospect: Prospect,
    pub reason: String,
    /// What would lift a refusal, or what holds a block back.
    pub help: Option<String>,
}

impl Prospect {
    pub fn name(&self) -> &'static str {
        match self {
            Prospect::Alone(verdict) => verdict.name(),
            Prospect::Block => "block",
            Prospect::Extracted => "extracted",
        }
    }
}

/// What a selection would become.
pub struct Anatomy {
    /// The loops that would be kernels, by their files and starts.
    pub kernels: Vec<(PathBuf, usize)>,
    /// Those of them whose results may differ in their last digits.
    pub inexact: Vec<(PathBuf, usize)>,
    /// Whether some of its loops, or of its data, would stay on the host.
    pub has_shortfalls: bool,
    pub forecast: Option<Forecast>,
}

/// The end of the statement that begins at `start`, by its brackets alone.
fn statement_end(text: &Text, start: usize, limit: usize) -> usize {
    let mut depth = 0;
    let last = text.code(start..limit).find(|piece| {
        let word = text.spelling(piece);
        depth += i32::from(matches!(word, b"(" | b"{")) - i32::from(matches!(word, b")" | b"}"));
        depth <= 0 && matches!(word, b";" | b"}")
    });
    last.map_or(limit, |piece| piece.end)
}

impl Source<'_> {
    /// Whether the text of `stmt` is a whole statement, and not an expression that stands for one.
    fn is_written_out(&self, stmt: &Stmt) -> bool {
        stmt.span.file == FileId::MAIN
            && matches!(self.text.bytes()[stmt.span.range()].last(), Some(b';' | b'}'))
    }

    fn loop_sites(&self, lowered: &dyn Lowered) -> Vec<LoopSite> {
        let sites = loops(lowered.program()).into_iter().map(|found| {
            let (stmt, may_be_wrapped) = (found.stmt, self.is_written_out(found.stmt));
            let body = stmt.as_loop().map(|code| &code.body).filter(|body| {
                may_be_wrapped
                    && self.is_written_out(body)
                    && stmt.span.contains(body.span)
                    && stmt.span.start < body.span.start
            });
            let lead = |stmt: &Stmt| lowered.guard_start(stmt.span).min(stmt.span.start as usize);
            let body = body.map(|body| lead(body)..body.span.end as usize);
            let before = self.text.pieces(lead(stmt)..stmt.span.start as usize).iter();
            let is_pragma = |piece: &&Piece| {
                piece.kind == Kind::Directive
                    && self.text.spelling(piece)[1..].trim_ascii_start().starts_with(b"pragma")
            };
            let pragmas = before.filter(is_pragma).map(|piece| piece.start).collect();
            LoopSite { range: stmt.span.range(), lead: lead(stmt), pragmas, may_be_wrapped, body }
        });
        sites.unique_by(|site| site.range.start).collect()
    }

    /// Nothing is analysed.
    pub fn outline(&self, function: usize) -> Outline {
        let (lowered, whole) =
            (self.unit.lower(function, None), self.unit.functions()[function].span);
        let program = lowered.program();
        let mut outline = Outline { loops: self.loop_sites(&*lowered), ..Outline::default() };
        outline.loops.retain(|site| whole.range().contains(&site.range.start));
        for refusal in unread_loops(program, whole, &self.text) {
            let lead = refusal.span.start as usize;
            let range = lead..statement_end(&self.text, lead, whole.end as usize);
            outline.loops.push(LoopSite {
                range,
                lead,
                pragmas: Vec::new(),
                may_be_wrapped: false,
                body: None,
            });
        }
        outline.loops.sort_by_key(|site| site.range.start);
        let is_busy = |stmt: &&Stmt| {
            whole.contains(stmt.span)
                && (has_loops(program, stmt)
                    || Run { statements: vec![stmt], around: Vec::new() }.has_calls())
        };
        let mut visit = |stmt: &Stmt| {
            let busy = sequences(stmt).into_iter().map(|all| all.into_iter().filter(is_busy));
            let ranges = busy.map(|all| all.map(|stmt| stmt.span.range()).collect_vec());
            outline.sequences.extend(ranges.filter(|ranges| ranges.len() > 1));
            match stmt.kind {
                StmtKind::Extracted(..) => outline.guards.push(stmt.span.range()),
                StmtKind::If { .. } => {
                    let branches = stmt.children().into_iter().filter(is_busy);
                    let written = branches.filter(|branch| {
                        self.is_written_out(branch) && stmt.span.start < branch.span.start
                    });
                    let range =
                        |branch: &Stmt| lowered.guard_start(branch.span)..branch.span.end as usize;
                    outline.branches.extend(written.map(range));
                }
                _ => {}
            }
        };
        entry_body(program).into_iter().for_each(|body| body.walk(&mut visit));
        outline
    }

    /// Of the loop of the [`Source::outline`] that begins at `start`.
    pub fn assess(&self, function: usize, start: usize) -> Option<Assessment> {
        let lowered = self.unit.lower(function, None);
        let mut extents = loops(lowered.program()).into_iter().map(|found| found.stmt.span);
        let extent = extents.find(|extent| extent.start as usize == start);
        let focused = extent.and_then(|extent| self.focus(function, &*lowered, extent));
        let lowered = focused.unwrap_or(lowered);
        let program = lowered.program();
        let all = loops(program);
        let refusal = match all.into_iter().find(|found| found.stmt.span.start as usize == start) {
            None => unread_loops(program, self.unit.functions()[function].span, &self.text)
                .into_iter()
                .find(|refusal| refusal.span.start as usize == start)?,
            Some(found) => {
                if let Some(launcher) = found.launcher() {
                    let reason = format!("it has been extracted, as {launcher}");
                    return Some(Assessment { prospect: Prospect::Extracted, reason, help: None });
                }
                let refusal = match prepare(&*lowered, found.stmt) {
                    Ok((plan, _)) => {
                        let summary = program.in_users_names(&plan.summary());
                        let (verdict, reason) = accepted(plan.grounds(), summary);
                        let prospect = Prospect::Alone(verdict);
                        return Some(Assessment { prospect, reason, help: None });
                    }
                    Err(refusal) => refusal,
                };
                if let Some((verdict, reason)) = in_spite_of(&*lowered, &found, &refusal) {
                    return Some(Assessment {
                        prospect: Prospect::Alone(verdict),
                        reason,
                        help: None,
                    });
                }
                let (programs, is_nest) =
                    (Programs::default(), has_inner_loops(program, found.stmt));
                let run = Run { statements: vec![found.stmt], around: found.around };
                if is_nest && let Ok((plan, _)) = offload(&programs, &*lowered, &run) {
                    let reason = program.in_users_names(&plan.summary());
                    let help = plan.shortfalls().into_iter().next();
                    return Some(Assessment { prospect: Prospect::Block, reason, help });
                }
                refusal
            }
        };
        let help = refusal.help.clone();
        let (verdict, reason) = refused(refusal);
        Some(Assessment { prospect: Prospect::Alone(verdict), reason, help })
    }
}

impl Selected<'_> {
    /// Its statements, which may be fewer or more than those that were asked for.
    pub fn range(&self) -> Range<usize> {
        self.run().span().range()
    }

    /// With a forecast if there is a `run`, in which the selection ran so many times.
    pub fn anatomy(&self, run: Option<(f64, &dyn Measurements)>) -> Result<Anatomy, Refused> {
        let programs = Programs::default();
        let (plan, _) = offload(&programs, &*self.lowered, &self.run())?;
        let (program, has_shortfalls, kernels) = match &plan {
            Offload::Loop(plan) => {
                (plan.trace.program, false, vec![(plan.trace.selected, plan.is_exact())])
            }
            Offload::Block(block) => {
                let steps = block
                    .steps
                    .iter()
                    .map(|step| (step.stmt, step.stages.iter().all(|stage| stage.plan.is_exact())));
                (block.program, !block.shortfalls.is_empty(), steps.collect())
            }
        };
        let place = |(stmt, _): &(&Stmt, bool)| {
            (program[stmt.span.file].path.clone(), stmt.span.start as usize)
        };
        Ok(Anatomy {
            kernels: kernels.iter().map(place).collect(),
            inexact: kernels.iter().filter(|(_, is_exact)| !is_exact).map(place).collect(),
            has_shortfalls,
            forecast: run.map(|(times, run)| plan.forecast(times, run)),
        })
    }
}
