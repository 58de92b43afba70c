//! Finds the loop or the block that a selection means.

use std::ops::Range;

use kernlift_ir::frontend::Lowered;
use kernlift_ir::{Code, Construct, FileId, Program, Refusal, Span, Stmt, StmtKind};

use crate::block::Run;
use crate::source::{Nested, entry_body, loops, span, unread_loops};
use crate::{Refused, Source, Text};

/// One loop or a block, which may or may not be able to move.
pub struct Selected<'s> {
    pub(crate) source: &'s Source<'s>,
    pub(crate) function: usize,
    pub(crate) lowered: Box<dyn Lowered>,
    what: What,
}

enum What {
    /// An index into [`loops`].
    Loop(usize),
    Block(Span),
}

impl Selected<'_> {
    pub(crate) fn run(&self) -> Run<'_> {
        match self.what {
            What::Loop(position) => {
                let Nested { stmt, around } = loops(self.lowered.program()).swap_remove(position);
                Run { statements: vec![stmt], around }
            }
            What::Block(extent) => {
                Run::within(self.lowered.program(), &extent.range()).expect("it was found there")
            }
        }
    }

    /// The loop, or the block's first statement.
    pub(crate) fn nested(&self) -> Nested<'_> {
        self.run().first()
    }
}

impl Source<'_> {
    /// The loop whose header the selection touches, or `None` if there is no such loop. Comments,
    /// directives and whatever shares a line with the loop may be selected with it. A
    /// cursor that touches no header means the innermost loop around it.
    pub fn select(&self, selection: Range<usize>) -> Result<Option<Selected<'_>>, Refused> {
        let mut code = self.text.code(selection.clone());
        let words = code.next().map(|first| first.start..code.next_back().unwrap_or(first).end);
        let cursor = selection.is_empty().then(|| selection.start..selection.start + 1);
        if let Some(range) = cursor.or(words.clone())
            && let Some(found) = self.touched(range)?
        {
            return Ok(Some(found));
        }
        // A cursor, or a few words, elsewhere on the line of a header or of a loop's pragma.
        let lines = self.text.lines_around(selection.clone());
        let one_line = self.text.line(selection.start) == self.text.line(selection.end);
        let found = if one_line || words.is_none() { self.touched(lines)? } else { None };
        if found.is_none()
            && selection.is_empty()
            && let Some(start) = self.loop_around(selection.start)
        {
            return self.touched(start..start + 1);
        }
        Ok(found)
    }

    /// Where the innermost loop begins that holds `offset`, or ends there.
    fn loop_around(&self, offset: usize) -> Option<usize> {
        let cursor = span(offset..offset);
        let function = self.function_around(cursor)?;
        let lowered = self.unit.lower(function, None);
        let spans = loops(lowered.program()).into_iter().map(|found| found.stmt.span);
        spans.rev().find(|extent| extent.contains(cursor)).map(|extent| extent.start as usize)
    }

    fn touched(&self, range: Range<usize>) -> Result<Option<Selected<'_>>, Refused> {
        let functions = self.unit.functions().iter().enumerate();
        let mut functions: Vec<_> =
            functions.filter(|(_, site)| meets(site.span, &range)).collect();
        // A lambda or an inner class's method is a function of its own, inside another.
        if self.unit.has_nested_functions()
            && let Some(innermost) = self.function_around(span(range.clone()))
        {
            functions.retain(|(function, _)| *function >= innermost);
        }
        for &(function, site) in &functions {
            let lowered = self.unit.lower(function, None);
            let program = lowered.program();
            let refused = |refusal| Err(Refused::new(refusal, program));
            let all = loops(program);
            if let Some(region) = governed_block(program, &range) {
                return self.block(function, &*lowered, &region.range());
            }
            let is_touched = |found: &Nested| overlap(&self.header(&*lowered, found.stmt), &range);
            let Some(position) = all.iter().position(is_touched) else {
                let unread = unread_loops(program, site.span, &self.text);
                match unread.into_iter().find(|refusal| meets(refusal.span, &range)) {
                    Some(refusal) => return refused(refusal),
                    None => match self.block(function, &*lowered, &range)? {
                        None => continue,
                        found => return Ok(found),
                    },
                }
            };

            let chosen = &all[position];
            let extent = chosen.stmt.span;
            let own_lines = self.text.lines_around(extent.range());
            let mut later_loops = all[position..].iter().filter(|found| is_touched(found));
            let other_functions = functions.iter().map(|(_, site)| site.span);
            let other = later_loops
                .find(|found| !extent.contains(found.stmt.span))
                .map(|found| found.stmt.span)
                .or_else(|| other_statement(entry_body(program)?, extent, &own_lines, &range))
                .or_else(|| other_functions.into_iter().find(|&span| !meets(span, &own_lines)));
            if let Some(other) = other {
                let lines = self.text.lines_around(range.clone());
                for whole in [&range, &lines].into_iter().filter(|_| functions.len() == 1) {
                    if let Some(found) = self.block(function, &*lowered, whole)? {
                        return Ok(Some(found));
                    }
                }
                let reason = "the selection holds parts of several statements; select one loop, or whole statements";
                return refused(
                    Refusal::new(Code::Selection, extent, reason).note(other, "also selected"),
                );
            }
            if let Some(launcher) = chosen.launcher() {
                let reason = format!("this loop has already been extracted, as {launcher}");
                return refused(Refusal::new(Code::Selection, extent, reason));
            }
            if let Some(region) = sharing_region(program, chosen.stmt) {
                return self.block(function, &*lowered, &region.range());
            }
            let (lowered, position) =
                self.focus_on_loop(function, &*lowered, extent).unwrap_or((lowered, position));
            let what = What::Loop(position);
            return Ok(Some(Selected { source: self, function, lowered, what }));
        }
        Ok(None)
    }

    /// The whole statements in `range`, if they have a loop, themselves or in what they call.
    fn block(
        &self,
        function: usize,
        lowered: &dyn Lowered,
        range: &Range<usize>,
    ) -> Result<Option<Selected<'_>>, Refused> {
        let is_candidate = |run: &Run| {
            run.has_calls()
                || loops(lowered.program()).iter().any(|found| run.span().contains(found.stmt.span))
        };
        let Some(whole) =
            Run::within(lowered.program(), range).filter(is_candidate).map(|run| run.span())
        else {
            return Ok(None);
        };
        let reaching = self.unit.lower(function, Some(whole));
        let program = reaching.program();
        let Some(mut run) =
            Run::within(program, &whole.range()).and_then(|run| run.trimmed(program))
        else {
            return Ok(None);
        };
        if run.only_loop().is_none() {
            run.cover_uses();
        }
        let extent = run.span();
        let guards =
            run.around.iter().chain(run.statements.iter().filter(|_| run.statements.len() == 1));
        if let Some(launcher) = guards.into_iter().find_map(|stmt| {
            if let StmtKind::Extracted(name, _) = &stmt.kind { Some(name) } else { None }
        }) {
            let reason = format!("this code has already been extracted, as {launcher}");
            return Err(Refused::new(Refusal::new(Code::Selection, extent, reason), program));
        }
        if run.only_loop().is_some() {
            return self.touched(extent.start as usize..extent.start as usize + 1);
        }
        // What is left out of the block is lowered as it will be once it lies outside the guard.
        let lowered =
            if extent == whole { reaching } else { self.unit.lower(function, Some(extent)) };
        Ok(Some(Selected { source: self, function, lowered, what: What::Block(extent) }))
    }

    /// A loop's pragmas and header.
    fn header(&self, lowered: &dyn Lowered, stmt: &Stmt) -> Range<usize> {
        let body = stmt.as_loop().map_or(stmt.span, |found| found.body.span);
        lowered.guard_start(stmt.span)..header_end(&self.text, stmt.span, body)
    }
}

/// The statement of a directive that the selection begins at and keeps within, unless it is a loop.
fn governed_block(program: &Program, range: &Range<usize>) -> Option<Span> {
    let mut directives = program.directives.iter();
    let found = directives.find(|directive| {
        meets(directive.span, range) && range.end <= directive.target.range().end
    })?;
    let is_loop = loops(program).iter().any(|nested| nested.stmt.span == found.target);
    (!is_loop && range.start < found.span.range().end).then_some(found.target)
}

/// The region whose threads share a loop, and without which the loop cannot move.
fn sharing_region(program: &Program, stmt: &Stmt) -> Option<Span> {
    let mut around =
        program.directives_around(stmt.span).filter(|directive| directive.target != stmt.span);
    let region = around
        .find(|directive| directive.is(Construct::Threads) || directive.is(Construct::Device))?;
    let outermost =
        program.directives_around(stmt.span).find(|directive| directive.is(Construct::Loop))?;
    (outermost.target == stmt.span).then_some(region.target)
}

/// A macro that writes a loop's body as well is all header.
fn header_end(text: &Text, whole: Span, body: Span) -> usize {
    let end = if whole.contains(body) && whole.start < body.start { body.start } else { whole.end };
    let last = text.code(whole.start as usize..end as usize).next_back();
    last.map_or(end as usize, |piece| piece.end)
}

/// A selected statement that does something, and neither holds the loop nor shares a line with it.
fn other_statement(
    stmt: &Stmt,
    chosen: Span,
    own_lines: &Range<usize>,
    selection: &Range<usize>,
) -> Option<Span> {
    if chosen.contains(stmt.span) || !meets(stmt.span, selection) {
        return None;
    }
    let is_idle = match &stmt.kind {
        StmtKind::Empty | StmtKind::Block(_) => true,
        StmtKind::Declare(declared) => declared.iter().all(|one| one.initializer.is_none()),
        _ => false,
    };
    if !is_idle && !meets(stmt.span, own_lines) {
        return Some(stmt.span);
    }
    stmt.children()
        .into_iter()
        .find_map(|child| other_statement(child, chosen, own_lines, selection))
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

fn meets(span: Span, range: &Range<usize>) -> bool {
    span.file == FileId::MAIN && overlap(&span.range(), range)
}
