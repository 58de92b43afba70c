//! Elements that stay the same throughout an iteration, such as the `c[i][j]` that an inner loop
//! adds to. A thread keeps each in a variable.

use itertools::Itertools;
use kernlift_analysis::syntax::{continues, has, same_expr};
use kernlift_analysis::{Access, FrameId, ObjectId};
use kernlift_ir::{Expr, ExprKind, Stmt, StmtKind};

use super::body::{Body, Slots, contains};

/// More than this would crowd a thread's registers.
const MOST_REPLACED: usize = 12;

pub struct Replaced<'p> {
    pub object: ObjectId,
    /// Every occurrence.
    pub uses: Vec<&'p Expr>,
    /// Not if the first thing that happens to it is that it is overwritten.
    pub is_loaded: bool,
    pub is_stored: bool,
    /// A loop, by its index in the trace, without an iteration of which the element may not exist.
    pub only_with: Option<usize>,
    /// The first and the last of the body's statements that name it.
    span: (usize, usize),
}

/// One of the things that an iteration does. An element is an index into [`super::Schedule::replaced`].
#[derive(Clone, Copy)]
pub enum Step<'p> {
    Run(&'p Stmt),
    Load(usize),
    Store(usize),
}

impl<'p> Step<'p> {
    pub(super) fn statement(self) -> Option<&'p Stmt> {
        if let Step::Run(stmt) = self { Some(stmt) } else { None }
    }
}

impl<'p> Body<'_, 'p> {
    /// Those that are written come first.
    pub(super) fn replaced(&self) -> Vec<Replaced<'p>> {
        let Some(level) = self.plan.levels.last().map(|level| self.plan.traced(level)) else {
            return Vec::new();
        };
        let inside = &self.trace.accesses[level.accesses.clone()];
        let fixed = &self.head(self.heads.len()) - &self.changed(self.stmt);
        let in_loops = inside.iter().filter(|access| {
            access.frame == FrameId::ROOT
                && access.innermost != Some(level.id)
                && self.is_array(access)
        });
        let candidates = in_loops.unique_by(|access| &access.location);
        let found = candidates.filter_map(|access| self.replace(access, inside, &fixed));
        found.take(MOST_REPLACED).sorted_by_key(|replaced| !replaced.is_stored).collect()
    }

    fn replace(
        &self,
        element: &Access<'p>,
        inside: &[Access<'p>],
        fixed: &Slots,
    ) -> Option<Replaced<'p>> {
        let (place, statements) = (element.expr, self.statements());
        let is_fixed = place.operands().into_iter().all(|part| self.depends_only_on(part, fixed));
        if !place.ty.is_arithmetic() || !is_fixed {
            return None;
        }
        let is_same = |other: &Access| {
            other.frame == FrameId::ROOT
                && other.location == element.location
                && same_expr(other.expr, place)
                && self.sole_access(other.expr).is_some()
                && !self.plan.sharing.is_atomic(other)
                && contains(self.stmt, other.expr)
        };
        let meeting = inside.iter().filter(|other| other.location.may_meet(&element.location));
        let (same, others): (Vec<_>, Vec<_>) = meeting.partition(|other| is_same(other));
        let is_stored = !self.is_constant(element);
        if is_stored && (!others.is_empty() || continues(self.stmt)) {
            return None;
        }
        let uses = same.iter().map(|access| access.expr).unique_by(|expr| expr.id).collect_vec();
        if uses.iter().any(|expr| self.steers(expr)) {
            return None;
        }
        let names_it = |stmt: &&Stmt| uses.iter().any(|expr| contains(stmt, expr));
        let span = (statements.iter().position(names_it)?, statements.iter().rposition(names_it)?);

        // Only an iteration that surely writes an element has it to itself.
        let is_safe = |context| match is_stored {
            true => {
                same.iter().any(|access| access.writes && self.surely_happens(access, &context))
            }
            false => same.iter().any(|access| self.is_on_device(access, &context)),
        };
        let only_with = if is_safe(self.within(None)) {
            None
        } else {
            let traced = self.traced(statements[span.0]).filter(|_| span.0 == span.1)?;
            let inner = &self.trace.loops[traced];
            let is_counted =
                inner.count.as_ref().is_some_and(|count| self.trace.atoms.on_host(count));
            if !(is_counted && is_safe(self.within(Some(inner)))) {
                return None;
            }
            Some(traced)
        };
        let is_use = |node: &Expr| uses.iter().any(|&occurrence| occurrence.id == node.id);
        let is_overwritten = matches!(&statements[span.0].kind,
            StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) if is_use(target) && !value.any(&is_use));
        Some(Replaced {
            object: element.location.object,
            is_loaded: !is_overwritten,
            is_stored,
            only_with,
            span,
            uses,
        })
    }

    /// Whether a value is part of a subscript or of a loop's header, which stages print apart from the rest.
    fn steers(&self, expr: &Expr) -> bool {
        let holds = |whole: &Expr| whole.any(&|node| node.id == expr.id);
        self.trace.accesses.iter().any(|access| access.expr.operands().into_iter().any(holds))
            || has(self.stmt, |inner| {
                inner.as_loop().is_some_and(|code| {
                    inner.expressions().into_iter().any(holds)
                        || code.init.iter().any(|init| contains(init, expr))
                })
            })
    }

    /// The body's statements, with each element loaded before the first that names it and stored after the last.
    pub(super) fn steps(&self, replaced: &[Replaced]) -> Vec<Step<'p>> {
        let mut steps = Vec::new();
        for (at, stmt) in self.statements().into_iter().enumerate() {
            steps.extend(
                replaced.iter().positions(|replaced| replaced.span.0 == at).map(Step::Load),
            );
            steps.push(Step::Run(stmt));
            steps.extend(
                replaced
                    .iter()
                    .positions(|replaced| replaced.is_stored && replaced.span.1 == at)
                    .map(Step::Store),
            );
        }
        steps
    }
}
