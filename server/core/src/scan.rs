//! A verdict for each `for` loop.

use kernlift_ir::{LoopKind, Refusal, Span};
use kernlift_plan::Grounds;

use crate::Source;
use crate::extract::prepare;
use crate::payoff::Adviser;
use crate::source::{loops, unread_loops};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Parallel,
    /// Parallel if a run-time check passes, or if what the user asserts is true.
    Checked,
    Dependent,
    Unsupported,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Verdict::Parallel => "parallel",
            Verdict::Checked => "checked",
            Verdict::Dependent => "dependent",
            Verdict::Unsupported => "unsupported",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    /// Counted from 1.
    pub line: usize,
    pub verdict: Verdict,
    pub reason: String,
    /// On what to select. A loop inside one that can move gets none.
    pub advice: Option<String>,
    /// As a block: each loop that stays on the host, and each place that takes data back.
    pub shortfalls: Vec<String>,
}

impl Source<'_> {
    /// The findings for one of the file's [`Source::function_count`] functions, by line.
    pub fn scan(&self, function: usize) -> Vec<Finding> {
        let lowered = self.unit.lower(function, None);
        let program = lowered.program();
        let (mut findings, mut adviser) = (Vec::new(), Adviser::new(self, program));
        let mut movable: Option<Span> = None;
        for found in loops(program) {
            if found.stmt.as_loop().is_none_or(|found| found.kind != LoopKind::For) {
                continue;
            }
            let planned = prepare(&*lowered, found.stmt).map(|(plan, _)| plan);
            let mut advice = None;
            if !movable.is_some_and(|outer| outer.contains(found.stmt.span)) {
                movable = planned.is_ok().then_some(found.stmt.span);
                advice = adviser.advice(&found, planned.as_ref().ok());
            }
            let (verdict, mut reason) = match planned {
                Ok(plan) => accepted(plan.grounds(), program.in_users_names(&plan.summary())),
                Err(refusal) => refused(refusal),
            };
            if let Some(launcher) = found.launcher() {
                reason += &format!(" (already extracted, as {launcher})");
            }
            let line = self.text.line(found.stmt.span.start as usize);
            let (advice, shortfalls) = advice.unzip();
            let shortfalls = shortfalls.unwrap_or_default();
            findings.push(Finding { line, verdict, reason, advice, shortfalls });
        }
        for refusal in unread_loops(program, self.unit.functions()[function].span, &self.text) {
            let line = self.text.line(refusal.span.start as usize);
            let (verdict, reason) = refused(refusal);
            findings.push(Finding { line, verdict, reason, advice: None, shortfalls: Vec::new() });
        }
        findings.sort_by_key(|finding| finding.line);
        findings
    }
}

pub(crate) fn accepted(grounds: Grounds, summary: String) -> (Verdict, String) {
    match grounds {
        Grounds::Proved => (Verdict::Parallel, summary),
        Grounds::Checked => (Verdict::Checked, summary),
        Grounds::Asserted => (Verdict::Checked, format!("as you assert: {summary}")),
    }
}

pub(crate) fn refused(refusal: Refusal) -> (Verdict, String) {
    (
        if refusal.code.is_dependence() { Verdict::Dependent } else { Verdict::Unsupported },
        refusal.reason,
    )
}
