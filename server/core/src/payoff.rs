//! Advice on what to select, where a loop alone is refused or would not pay.

use std::collections::HashMap;
use std::ops::Range;

use itertools::Itertools;
use kernlift_ir::{Program, Stmt};
use kernlift_plan::{Plan, Programs, has_loops};

use crate::Source;
use crate::extract::offload;
use crate::source::Nested;

/// Whether a loop may have parts that can move, if it cannot as a whole.
pub(crate) fn has_inner_loops(program: &Program, stmt: &Stmt) -> bool {
    stmt.as_loop().is_some_and(|code| has_loops(program, &code.body))
}

/// For the loops of one function.
pub(crate) struct Adviser<'a> {
    source: &'a Source<'a>,
    program: &'a Program,
    /// What becomes of each selection that has been tried, unless it is refused.
    tried: HashMap<Range<usize>, Option<(String, Vec<String>)>>,
}

impl<'a> Adviser<'a> {
    pub fn new(source: &'a Source<'a>, program: &'a Program) -> Adviser<'a> {
        Adviser { source, program, tried: HashMap::new() }
    }

    /// Gives `work` the same adviser for another lowering of the function.
    pub fn on<T>(&mut self, program: &Program, work: impl FnOnce(&mut Adviser) -> T) -> T {
        let tried = std::mem::take(&mut self.tried);
        let mut other = Adviser { source: self.source, program, tried };
        let found = work(&mut other);
        self.tried = other.tried;
        found
    }

    /// With a line on each loop that stays on the host, and on each place that takes data back.
    fn summary(&mut self, range: Range<usize>) -> Option<(String, Vec<String>)> {
        let find = |range: &Range<usize>| {
            let (selected, programs) =
                (self.source.select(range.clone()).ok()??, Programs::default());
            let (plan, _) = offload(&programs, &*selected.lowered, &selected.run()).ok()?;
            Some((plan.summary(), plan.shortfalls()))
        };
        self.tried.entry(range).or_insert_with_key(find).clone()
    }

    /// What becomes of a loop as a block.
    pub fn block(&mut self, found: &Nested) -> Option<String> {
        self.summary(found.stmt.span.range()).map(|(summary, _)| summary)
    }

    /// The outermost loop around this one that can be extracted, or else it and its neighbours.
    fn enclosing_block(&mut self, found: &Nested) -> Option<Range<usize>> {
        let around = found.around.iter().filter(|stmt| stmt.as_loop().is_some());
        let siblings = found.around.last().map(|parent| parent.children()).unwrap_or_default();
        let busy = siblings.into_iter().filter(|stmt| has_loops(self.program, stmt));
        let neighbours = match &busy.collect_vec()[..] {
            [first, .., last] => Some(first.span.range().start..last.span.range().end),
            _ => None,
        };
        let mut candidates = around.map(|stmt| stmt.span.range()).chain(neighbours);
        candidates.find(|range| self.summary(range.clone()).is_some())
    }

    /// `plan` is that of the loop as it is written, unless that is refused. Gives the advice, and
    /// where the loop falls short as a block.
    pub fn advice(&mut self, found: &Nested, plan: Option<&Plan>) -> Option<(String, Vec<String>)> {
        if found.launcher().is_some() {
            return None;
        }
        let Some(plan) = plan else {
            has_inner_loops(self.program, found.stmt).then_some(())?;
            let (summary, shortfalls) = self.summary(found.stmt.span.range())?;
            return Some((format!("it can be extracted all the same: {summary}"), shortfalls));
        };
        let names = match &plan.costly_arrays()?[..] {
            [others @ .., last] if !others.is_empty() => {
                format!("{} and {last}", others.join(", "))
            }
            names => names.join(""),
        };
        let instead = match self.enclosing_block(found) {
            Some(Range { start, end }) => {
                let [first, last] = [start, end - 1].map(|at| self.source.text.line(at));
                let is_whole = self.summary(start..end).is_some_and(|(_, all)| all.is_empty());
                let how = if is_whole { "the" } else { "more of the" };
                format!("select lines {first}-{last}, to keep {how} data on the device")
            }
            None => "it pays in a block with more work on that data, such as a loop that calls this function".to_owned(),
        };
        let advice =
            format!("on a GPU, copying {names} is likely to take longer than this loop; {instead}");
        Some((advice, Vec::new()))
    }
}
