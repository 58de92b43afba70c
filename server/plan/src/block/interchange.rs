//! Interchange and fusion: a loop that stands at the bottom of a nest, perhaps several times, is
//! moved to its top.
//!
//! Each value of its counter then runs what it ran before, in the same order. So the nest is the
//! same as before if no two values depend on each other, which is what planning it shows, and if
//! no scalar leads from one of the old loops into another.

use kernlift_analysis::Role;
use kernlift_analysis::syntax::statements;
use kernlift_ir::{ExprKind, FuncId, Program, Stmt, StmtKind, edit_exprs};

use super::has_jumps;
use super::loops::{Header, changed_in, sequence, with_body};
use super::steps::Finder;
use crate::{Plan, plan};

/// Takes the loops that count like `moved` out of a nest.
struct Removal<'a, 's> {
    program: &'a Program,
    moved: &'a Header<'s>,
    removed: Vec<&'s Stmt>,
}

impl<'s> Removal<'_, 's> {
    /// `None` if something in `stmt` lies outside those loops.
    fn without(&mut self, stmt: &'s Stmt) -> Option<Vec<Stmt>> {
        let (header, code) = (Header::of(self.program, stmt)?, stmt.as_loop()?);
        if has_jumps(&code.body) || changed_in(&code.body).contains(&header.counter) {
            return None;
        }
        if !header.is_like(self.moved, self.program) {
            let is_hidden =
                self.program[header.counter].name == self.program[self.moved.counter].name;
            if is_hidden || header.any(&|node| node.var() == Some(self.moved.counter)) {
                return None;
            }
            let body = self.contents(&code.body)?;
            return Some(vec![with_body(stmt, code, body)]);
        }
        self.removed.push(stmt);
        let mut body = code.body.clone();
        edit_exprs(&mut body, &mut |node| {
            if node.var() == Some(header.counter) {
                node.kind = ExprKind::Var(self.moved.counter);
            }
        });
        Some(vec![body])
    }

    fn contents(&mut self, body: &'s Stmt) -> Option<Stmt> {
        let parts: Vec<_> =
            statements(body).into_iter().map(|part| self.without(part)).collect::<Option<_>>()?;
        Some(sequence(body, parts.concat()))
    }
}

/// The loops that `body` begins with, each inside the one before.
fn leading_loops(body: &Stmt) -> impl Iterator<Item = &Stmt> {
    let first = |body| statements(body).first().copied().filter(|stmt| stmt.as_loop().is_some());
    std::iter::successors(first(body), move |stmt| first(&stmt.as_loop()?.body))
}

/// `region` with `moved` around it, and the loops that this stands for.
fn hoisted<'s>(
    program: &Program,
    region: &'s Stmt,
    moved: &'s Stmt,
) -> Option<(Stmt, Vec<&'s Stmt>)> {
    let header = Header::of(program, moved).filter(|own| own.is_unchanged_by(region))?;
    let mut removal = Removal { program, moved: &header, removed: Vec::new() };
    let body = removal.contents(region)?;
    Some((with_body(moved, moved.as_loop()?, body), removal.removed))
}

impl<'p> Finder<'p> {
    /// Whether all the scalars that a loop writes are each iteration's own.
    fn keeps_to_itself(&mut self, function: FuncId, original: &Stmt, removed: &Stmt) -> bool {
        let mut own = None;
        original.walk(&mut |stmt| {
            if stmt.span == removed.span && stmt.as_loop().is_some() {
                own.get_or_insert(stmt);
            }
        });
        let Some((view, own)) = own.map(|own| self.seen(function, own)) else { return false };
        kernlift_analysis::survey(view, own).is_ok_and(|found| {
            let counters = found.cells.values().filter(|cell| cell.role == Role::Induction);
            counters.count() <= usize::from(matches!(own.children()[0].kind, StmtKind::Expr(_)))
                && found.cells.values().all(|cell| {
                    !cell.is_live && matches!(cell.role, Role::Induction | Role::Private { .. })
                })
        })
    }

    /// The plan of `new` in the place of `original`, if its threads share nothing that they write.
    pub fn independent(&self, function: FuncId, original: &Stmt, new: Stmt) -> Option<Plan<'p>> {
        let (view, own) = self.replaced(function, original, new);
        plan(view, own).ok().filter(Plan::shares_nothing)
    }

    /// Puts an inner loop around `nest`, which is `original` or a part of it.
    pub fn turned_inside_out(
        &mut self,
        function: FuncId,
        original: &Stmt,
        nest: &Stmt,
    ) -> Option<Plan<'p>> {
        leading_loops(&nest.as_loop()?.body).find_map(|moved| {
            let (new, removed) = hoisted(self.program, nest, moved)?;
            let plan = self.independent(function, original, new)?;
            removed.iter().all(|own| self.keeps_to_itself(function, original, own)).then_some(plan)
        })
    }

    /// Gives a parallel loop a second dimension, from the loops in its body.
    pub fn widened(&mut self, function: FuncId, stmt: &Stmt, direct: &Plan) -> Option<Plan<'p>> {
        let code = stmt.as_loop().filter(|_| direct.levels.len() == 1)?;
        let is_as_written = usize::from(statements(&code.body).len() == 1);
        leading_loops(&code.body).skip(is_as_written).find_map(|moved| {
            let (body, removed) = hoisted(self.program, &code.body, moved)?;
            let plan = self.independent(function, stmt, with_body(stmt, code, body))?;
            let is_better = plan.levels.len() > 1 && plan.checked.len() <= direct.checked.len();
            (is_better && removed.iter().all(|own| self.keeps_to_itself(function, stmt, own)))
                .then_some(plan)
        })
    }
}
