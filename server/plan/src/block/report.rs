//! What a block does and what it costs, for people.

use itertools::Itertools;
use kernlift_ir::{ExprKind, FileId, FuncId, Span, StandIn, Stmt};

use super::{Block, Offload, Step};
use crate::spread::distributions;

/// How many places a summary names in one list.
const MOST_LISTED: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// A loop, or a function with loops, stays on the host.
    Loop,
    /// Data goes back to the host.
    Data,
}

/// A place in the host's code at which a block is not all that it could be.
#[derive(Clone, Debug)]
pub struct Shortfall {
    pub loss: Loss,
    pub span: Span,
    pub function: FuncId,
    /// A clause, which follows the place.
    pub what: String,
}

fn listed(places: impl Iterator<Item = String>, noun: &str) -> String {
    let mut places = places.unique().collect_vec();
    if places.len() > MOST_LISTED + 1 {
        let more = places.drain(MOST_LISTED..).count();
        places.push(format!("{more} more {noun}"));
    }
    let last = places.pop().unwrap_or_default();
    if places.is_empty() { last } else { format!("{} and {last}", places.join(", ")) }
}

impl<'p> Block<'p> {
    fn summary_of(&self, step: &Step) -> String {
        step.summary(!distributions(self.program, self.span).is_empty())
    }

    fn places<'s>(&self, loops: impl Iterator<Item = &'s Stmt>) -> String {
        listed(loops.map(|stmt| self.program.place(stmt.span)), "loops")
    }

    /// Those that do the user's work.
    fn working_steps(&self) -> impl Iterator<Item = &Step<'p>> {
        self.steps.iter().filter(|step| !step.is_preparation())
    }

    /// Its step, if that is all there is to it.
    pub fn lone_step(&self) -> Option<&Step<'p>> {
        let only = self.working_steps().exactly_one().ok();
        only.filter(|only| only.stmt.span == self.span && only.stages.len() == 1)
    }

    fn summary(&self) -> String {
        if let Some(only) = self.lone_step() {
            return self.summary_of(only);
        }
        let places = |loss| {
            let found = self.shortfalls.iter().filter(|found| found.loss == loss);
            listed(found.map(|found| self.program.place(found.span)), "places")
        };
        let steps = self.places(self.steps.iter().flat_map(Step::loops));
        let data = match places(Loss::Data) {
            none if none.is_empty() => {
                format!("data stays on the device between the launches for {steps}")
            }
            places => format!("kernels run {steps}, but data goes back to the host at {places}"),
        };
        match places(Loss::Loop) {
            none if none.is_empty() => data,
            places => format!("{data}; the host runs the loops at {places}"),
        }
    }

    pub fn describe(&self, Shortfall { span, function, what, .. }: &Shortfall) -> String {
        let program = self.program;
        let is_users = program.stand_in(*function).is_none();
        let owner = is_users.then(|| format!(", in {}", program[*function].name));
        let place = program.place(*span);
        program.in_users_names(&format!("{place}{}: {what}", owner.unwrap_or_default()))
    }

    /// The line on which `span` starts, in the source as it will be once it has its guard.
    pub fn line(&self, span: Span) -> usize {
        let above = self
            .added_lines
            .iter()
            .filter(|(offset, _)| span.file == FileId::MAIN && *offset <= span.start as usize);
        self.program[span.file].line(span.start) + above.map(|(_, count)| count).sum::<usize>()
    }

    /// "heat.c:12", likewise.
    pub fn location(&self, span: Span) -> String {
        let name = self.program[span.file].path.file_name().unwrap_or_default();
        format!("{}:{}", name.display(), self.line(span))
    }

    /// Where the copied code calls a function that passes a test.
    fn calls_of(&self, test: impl Fn(FuncId) -> bool) -> Vec<Span> {
        let mut found = Vec::new();
        for (_, code) in self.code() {
            code.walk_exprs(&mut |node| {
                found.extend(
                    matches!(node.kind, ExprKind::Call(callee, _) if test(callee))
                        .then_some(node.span),
                )
            });
        }
        found
    }

    /// Where the copied code has `__LINE__`.
    pub fn line_numbers(&self) -> Vec<Span> {
        self.calls_of(|callee| {
            matches!(
                self.program.stand_in(callee),
                Some(StandIn::Position { name: "__LINE__", .. })
            )
        })
    }

    /// The lines on which it has an `assert`.
    pub fn asserting_lines(&self) -> Vec<usize> {
        let calls = self.calls_of(|callee| self.program[callee].name == "assert");
        calls.into_iter().map(|span| self.line(span)).collect()
    }
}

impl Offload<'_> {
    /// Says how many lines are about to be added to the source, at which offsets.
    pub fn add_lines(&mut self, added: Vec<(usize, usize)>) {
        if let Offload::Block(block) = self {
            block.added_lines = added;
        }
    }

    /// Each loop that has become kernels, with one line on them.
    pub fn kernels(&self) -> Vec<(Span, String)> {
        match self {
            Offload::Loop(plan) => vec![(plan.trace.selected.span, plan.summary())],
            Offload::Block(block) => {
                block.working_steps().map(|step| (step.stmt.span, block.summary_of(step))).collect()
            }
        }
    }

    /// A short line for each step that the [summary](Offload::summary) only names.
    pub fn steps(&self) -> Vec<String> {
        let Offload::Block(block) = self else { return Vec::new() };
        let steps = block.working_steps().filter(|_| block.lone_step().is_none());
        let line = |step: &Step| {
            let mut stages = step.stages.iter().map(|stage| stage.plan.outline());
            let shared = if step.earlier.is_empty() { "" } else { ", in one kernel" };
            format!("{}{shared}: {}", block.places(step.loops()), stages.join(", and then "))
        };
        steps.map(line).unique().collect()
    }

    /// The same for each loop that stays on the host, and each place that takes data back.
    pub fn shortfalls(&self) -> Vec<String> {
        let Offload::Block(block) = self else { return Vec::new() };
        block.shortfalls.iter().map(|found| block.describe(found)).unique().collect()
    }

    /// One line on what runs in parallel, and why it can.
    pub fn summary(&self) -> String {
        match self {
            Offload::Loop(plan) => plan.summary(),
            Offload::Block(block) => block.summary(),
        }
    }
}
