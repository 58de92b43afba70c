//! A verdict for each `for` loop.

use kernlift_ir::frontend::Lowered;
use kernlift_ir::{LoopKind, Refusal, Span};
use kernlift_plan::{Grounds, Programs, moves_as_a_whole, typical_work};

use crate::Source;
use crate::block::Run;
use crate::extract::{offload, prepare};
use crate::payoff::{Adviser, has_inner_loops};
use crate::source::{Nested, loops, unread_loops};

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

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Counted from 1.
    pub line: usize,
    pub verdict: Verdict,
    pub reason: String,
    /// On what to select. A loop inside one that can move gets none.
    pub advice: Option<String>,
    /// As a block: each loop that stays on the host, and each place that takes data back.
    pub shortfalls: Vec<String>,
    /// What would lift a refusal.
    pub help: Option<String>,
    /// What becomes of it as a block, if it is refused as it is written and can be extracted all the same.
    pub block: Option<String>,
    pub is_extracted: bool,
    /// The line of the loop around it that moves as a whole, or has been extracted.
    pub within: Option<usize>,
    /// Its operations at typical sizes, in one call of its function.
    pub work: f64,
}

impl Finding {
    fn new(line: usize, (verdict, reason): (Verdict, String)) -> Finding {
        Finding {
            line,
            verdict,
            reason,
            advice: None,
            shortfalls: Vec::new(),
            help: None,
            block: None,
            is_extracted: false,
            within: None,
            work: 0.0,
        }
    }
}

impl Source<'_> {
    /// The findings for the `for` loops of one of the file's [`Source::function_count`] functions, by line.
    pub fn scan(&self, function: usize) -> Vec<Finding> {
        self.findings(function, false)
    }

    /// The same, with the other loops that have loops in them, such as one that runs until it converges.
    pub fn scan_with_blocks(&self, function: usize) -> Vec<Finding> {
        self.findings(function, true)
    }

    fn findings(&self, function: usize, takes_nests: bool) -> Vec<Finding> {
        let lowered = self.unit.lower(function, None);
        let program = lowered.program();
        let line = |span: Span| self.text.line(span.start as usize);
        let (mut findings, mut adviser) = (Vec::new(), Adviser::new(self, program));
        let mut whole: Option<Span> = None;
        for found in loops(program) {
            let (stmt, launcher) = (found.stmt, found.launcher());
            let is_for = stmt.as_loop().is_some_and(|code| code.kind == LoopKind::For);
            if !(is_for || takes_nests && has_inner_loops(program, stmt)) {
                continue;
            }
            let focused = self.focus_on_loop(function, &*lowered, stmt.span);
            let (lowered, found) = match &focused {
                Some((focused, at)) => (&**focused, &loops(focused.program()).swap_remove(*at)),
                None => (&*lowered, &found),
            };
            let (program, stmt) = (lowered.program(), found.stmt);
            let planned = prepare(lowered, stmt).map(|(plan, _)| plan);
            let rewritten = planned.as_ref().err().and_then(|why| in_spite_of(lowered, found, why));
            let within = whole.filter(|outer| outer.contains(stmt.span));
            let (mut advice, mut block) = (None, None);
            if within.is_none() && rewritten.is_some() {
                whole = Some(stmt.span);
            } else if within.is_none() {
                whole = (planned.is_ok() || launcher.is_some()).then_some(stmt.span);
                advice =
                    adviser.on(program, |adviser| adviser.advice(found, planned.as_ref().ok()));
                block =
                    advice.as_ref().filter(|_| planned.is_err()).and_then(|_| adviser.block(found));
            }
            let help = planned
                .as_ref()
                .err()
                .filter(|_| rewritten.is_none())
                .and_then(|refusal| refusal.help.clone());
            let (verdict, mut reason) = match planned {
                Ok(plan) => accepted(plan.grounds(), program.in_users_names(&plan.summary())),
                Err(refusal) => rewritten.unwrap_or_else(|| refused(refusal)),
            };
            if let Some(launcher) = launcher {
                reason += &format!(" (already extracted, as {launcher})");
            }
            let (advice, shortfalls) = advice.unzip();
            findings.push(Finding {
                advice,
                shortfalls: shortfalls.unwrap_or_default(),
                help,
                block,
                is_extracted: launcher.is_some(),
                within: within.map(line),
                work: typical_work(program, stmt, &found.around),
                ..Finding::new(line(stmt.span), (verdict, reason))
            });
        }
        let unread = unread_loops(program, self.unit.functions()[function].span, &self.text);
        findings.extend(unread.into_iter().map(|why| Finding::new(line(why.span), refused(why))));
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

/// The verdict on a loop that has this `refusal` as it is written, if its own iterations become threads all the same.
pub(crate) fn in_spite_of(
    lowered: &dyn Lowered,
    found: &Nested,
    refusal: &Refusal,
) -> Option<(Verdict, String)> {
    let (program, programs) = (lowered.program(), Programs::default());
    moves_as_a_whole(program, found.stmt, refusal).then_some(())?;
    let run = Run { statements: vec![found.stmt], around: found.around.clone() };
    let (plan, _) = offload(&programs, lowered, &run).ok()?;
    let is_whole = plan.kernels().iter().all(|(span, _)| *span == found.stmt.span);
    is_whole.then(|| {
        accepted(plan.grounds().max(Grounds::Checked), program.in_users_names(&plan.summary()))
    })
}

pub(crate) fn refused(refusal: Refusal) -> (Verdict, String) {
    (
        if refusal.code.is_dependence() { Verdict::Dependent } else { Verdict::Unsupported },
        refusal.reason,
    )
}
