//! Selections of several statements.

use std::ops::Range;

use itertools::Itertools;
use kernlift_ir::{Construct, ExprKind, FileId, Program, Span, Stmt, StmtKind};
use kernlift_plan::has_loops;

use crate::source::{Nested, entry_body};

/// The statements that follow each other directly in `stmt`.
pub(crate) fn sequences(stmt: &Stmt) -> Vec<Vec<&Stmt>> {
    match &stmt.kind {
        StmtKind::Block(body) => vec![body.iter().collect()],
        StmtKind::Switch { cases, .. } => {
            cases.iter().map(|case| case.body.iter().collect()).collect()
        }
        StmtKind::Loop(code) => vec![vec![&code.body]],
        _ => stmt.children().into_iter().map(|child| vec![child]).collect(),
    }
}

/// Whether a statement is braces that no directive governs, and so means just what it holds.
pub(crate) fn is_plain_block(program: &Program, stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Block(_)) && program.directives_on(stmt).next().is_none()
}

/// Statements that follow each other, and those around them, outermost first.
pub(crate) struct Run<'a> {
    pub statements: Vec<&'a Stmt>,
    pub around: Vec<&'a Stmt>,
}

impl<'a> Run<'a> {
    /// The outermost statements that lie within `range`, unless it cuts through one.
    pub fn within(program: &'a Program, range: &Range<usize>) -> Option<Run<'a>> {
        let meets = |stmt: &Stmt| {
            let extent = stmt.span.range();
            stmt.span.file == FileId::MAIN
                && extent.start < range.end
                && range.start < extent.end.max(extent.start + 1)
        };
        let is_inside = |stmt: &&Stmt| {
            range.start <= stmt.span.range().start && stmt.span.range().end <= range.end
        };
        let mut around = vec![entry_body(program)?];
        loop {
            let met = sequences(around[around.len() - 1])
                .into_iter()
                .map(|sequence| sequence.into_iter().filter(|stmt| meets(stmt)).collect_vec());
            let statements = met.filter(|sequence| !sequence.is_empty()).exactly_one().ok()?;
            match statements[..] {
                [only] if !is_inside(&only) || is_plain_block(program, only) => around.push(only),
                _ => return statements.iter().all(is_inside).then_some(Run { statements, around }),
            }
        }
    }

    pub fn span(&self) -> Span {
        let end = self.statements.iter().map(|stmt| stmt.span.end).max().unwrap_or_default();
        Span { end, ..self.statements[0].span }
    }

    pub fn first(self) -> Nested<'a> {
        Nested { stmt: self.statements[0], around: self.around }
    }

    pub fn has_calls(&self) -> bool {
        let mut found = false;
        for stmt in &self.statements {
            stmt.walk_exprs(&mut |node| found |= matches!(node.kind, ExprKind::Call(..)));
        }
        found
    }

    /// Without the statements at either end that have no loop, and so gain nothing from moving.
    pub fn trimmed(mut self, program: &Program) -> Option<Run<'a>> {
        let is_busy = |stmt: &&Stmt| has_loops(program, stmt);
        self.statements.truncate(self.statements.iter().rposition(is_busy)? + 1);
        self.statements.drain(..self.statements.iter().position(is_busy)?);
        Some(self)
    }

    /// Takes in what follows, up to the last use of a variable that a guard would hide.
    pub fn cover_uses(&mut self) {
        let last = self.statements[self.statements.len() - 1].id;
        let mut sequences = self.around.last().into_iter().flat_map(|parent| sequences(parent));
        let Some(all) = sequences.find(|all| all.iter().any(|stmt| stmt.id == last)) else {
            return;
        };
        let mut passed = Vec::new();
        for stmt in all.into_iter().skip_while(|stmt| stmt.id != last).skip(1) {
            let declared = self.statements.iter().flat_map(|stmt| match &stmt.kind {
                StmtKind::Declare(all) => &all[..],
                _ => &[],
            });
            let (declared, mut is_user) = (declared.map(|one| one.var).collect_vec(), false);
            stmt.walk_exprs(&mut |node| {
                is_user |= node.var().is_some_and(|var| declared.contains(&var))
            });
            passed.push(stmt);
            if is_user {
                self.statements.append(&mut passed);
            }
        }
    }

    /// The loop that is all there is, beside what the front end puts around one.
    pub fn only_loop(&self) -> Option<&'a Stmt> {
        let found = *self.statements.iter().find(|stmt| stmt.as_loop().is_some())?;
        let is_idle =
            |stmt: &&Stmt| matches!(stmt.kind, StmtKind::Empty) || found.span.contains(stmt.span);
        self.statements.iter().all(is_idle).then_some(found)
    }

    /// Whether it is the statement of a directive that marks its parallel loops itself.
    pub fn is_directed(&self, program: &Program) -> bool {
        matches!(self.busy()[..], [only] if program.directives_on(only).next().is_some()
            && !program.directives_on(only).any(|directive| directive.is(Construct::Search)))
    }

    /// What is handed to the planner.
    pub fn busy(&self) -> Vec<&'a Stmt> {
        self.only_loop().map_or_else(|| self.statements.clone(), |only| vec![only])
    }
}
