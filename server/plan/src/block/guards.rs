//! Rewritings that put parts of a nest under a test of its counter. They keep the order of everything.

use itertools::Itertools;
use kernlift_analysis::syntax::statements;
use kernlift_analysis::{AtomKind, InputId, Poly, Slot, analyse, survey};
use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, FuncId, IntType, Stmt, StmtKind, VarId, edit_expr,
};

use super::loops::{Header, changed_in, sequence, with_body};
use super::steps::{Finder, Stage, Step};
use crate::Plan;
use crate::waves::plan_waves;

/// `if (counter op value) body`
fn guarded(counter: VarId, op: BinaryOp, value: &Expr, body: Stmt) -> Stmt {
    let node = |kind, ty| Expr { id: value.id, kind, ty, span: value.span, origins: Vec::new() };
    let tested = node(ExprKind::Var(counter), value.ty.clone());
    let kind = ExprKind::Binary(op, Box::new(tested), Box::new(value.clone()));
    let mut condition = node(kind, IntType::INT.into());
    // A front end numbers its expressions from zero, and a program gets only one such test.
    let mut id = u32::MAX;
    edit_expr(&mut condition, &mut |own| {
        id -= 1;
        own.id = ExprId(id);
    });
    let span = body.span;
    let kind = StmtKind::If { condition, yes: Box::new(body), no: None };
    Stmt { kind, span, comments: Default::default() }
}

impl Header<'_> {
    /// Whether the counter goes up by one, and cannot wrap.
    fn only_rises(&self) -> bool {
        let is_signed = self.start.ty.int().is_some_and(|int| int.signed && int.bits >= 32);
        matches!(self.step().kind, ExprKind::Step { op: BinaryOp::Add, .. })
            && matches!(&self.condition.kind, ExprKind::Binary(op, tested, _)
                if tested.var() == Some(self.counter)
                    && (*op == BinaryOp::Less || (*op == BinaryOp::LessEqual && is_signed)))
    }

    /// Whether it reads no array, and no variable but the counter that `stmt` changes.
    pub(super) fn is_unchanged_by(&self, stmt: &Stmt) -> bool {
        let changed = changed_in(stmt);
        !self.any(&|node| match node.kind {
            ExprKind::Index(..) | ExprKind::Call(..) => true,
            ExprKind::Deref(_) => node.ty.record().is_none(),
            _ => node.var().is_some_and(|var| var != self.counter && changed.contains(&var)),
        })
    }
}

impl Plan<'_> {
    /// Whether the iterations read an element that the one writes in which `counter` equals `pivot`.
    fn turns_on(&self, counter: VarId, pivot: VarId) -> bool {
        let (trace, outer) = (&self.trace, self.trace.outermost());
        let is = |input: InputId, var: VarId| {
            trace[input].path.root == var && trace[input].path.steps.is_empty()
        };
        let Some(induction) = outer.inductions.iter().find(|found| match found.slot {
            Slot::Local(_, var) => var == counter,
            Slot::Cell(input) => is(input, counter),
            Slot::Result(_) => false,
        }) else {
            return false;
        };
        let (writes, reads): (Vec<_>, Vec<_>) = trace.accesses.iter().partition(|own| own.writes);
        writes.iter().cartesian_product(&reads).any(|(write, read)| {
            let (written, wanted) = (write.location.element(), read.location.element());
            let mut values = wanted.iter().flat_map(|poly| poly.atoms());
            let value = values.find(
                |&atom| matches!(trace.atoms[atom].kind, AtomKind::Input(input) if is(input, pivot)),
            );
            write.location.object == read.location.object
                && written != wanted
                && value.is_some_and(|value| {
                    let at = Poly::from(value) - &induction.start;
                    written.iter().zip(&wanted).all(|(a, b)| a.with(outer.iteration, &at) == **b)
                        && trace.atoms.is_possible(&write.path.with(outer.iteration, &at))
                })
        })
    }
}

impl<'p> Finder<'p> {
    /// The iterations before, at and after a pivot as three stages, where all of them read what the
    /// pivot's iteration writes, as in Floyd-Warshall. `direct`, the plan of the loop as written, would
    /// only run with the pivot outside the loop's range.
    pub fn split_at_pivot(
        &mut self,
        function: FuncId,
        stmt: &'p Stmt,
        direct: Option<&Plan>,
    ) -> Option<Step<'p>> {
        let (code, changed) = (stmt.as_loop()?, changed_in(stmt));
        let header = Header::of(self.program, stmt).filter(|header| {
            direct.is_none_or(|plan| plan.conditions().next().is_some())
                && header.only_rises()
                && header.is_unchanged_by(stmt)
                && !changed_in(&code.body).contains(&header.counter)
        })?;
        let mut candidates = Vec::new();
        code.body.walk_exprs(&mut |node| {
            let is_fixed = node.var().is_some_and(|var| !changed.contains(&var));
            let is_bound = |var| header.any(&|own| own.var() == Some(var));
            if is_fixed && node.ty.same_as(&header.start.ty) && !node.var().is_some_and(is_bound) {
                candidates.push(node);
            }
        });
        candidates.first()?;
        let (view, own) = self.seen(function, stmt);
        let (whole, surroundings) = Plan::new(survey(view, own).ok()?);
        let mut candidates = candidates.into_iter().unique_by(|node| node.var());
        let pivot = candidates
            .find(|node| node.var().is_some_and(|var| whole.turns_on(header.counter, var)))?;
        // What a called function changes is not among `changed`.
        let is_own = whole.cells.iter().all(|(&input, cell)| {
            let path = &whole.trace[input].path;
            path.steps.is_empty() && changed.contains(&path.root) && !cell.is_live
        });
        let whole = whole
            .placed(&surroundings)
            .ok()
            .filter(|whole| is_own && whole.inspection.is_none() && whole.checked.is_empty())?;
        let pivot = Expr { origins: Vec::new(), ..pivot.clone() };
        let stages = [BinaryOp::Less, BinaryOp::Equal, BinaryOp::Greater].map(|op| {
            let part =
                with_body(stmt, code, guarded(header.counter, op, &pivot, code.body.clone()));
            let (view, stmt) = self.replaced(function, stmt, part);
            // A further level would need the pivot to lie outside the inner loop's range.
            let (plan, surroundings) = Plan::new(analyse(view, stmt).ok()?);
            let plan = plan.placed(&surroundings).ok().filter(Plan::shares_nothing)?;
            Some(Stage { stmt, plan, on_cpu: None })
        });
        let stages = stages.into_iter().collect::<Option<_>>()?;
        Some(Step { function, stmt, stages, separable: Some(whole) })
    }

    /// Waves for a nest that sets a row's border before its inner loop, as an edit distance does.
    /// Those stores move into that loop's first iteration.
    pub fn bordered_waves(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<Step<'p>> {
        let (program, code) = (self.program, stmt.as_loop()?);
        let mut before = statements(&code.body);
        let inner = before.pop()?;
        let header = Header::of(program, inner).filter(|own| own.is_unchanged_by(&code.body))?;
        let is_store = |own: &&Stmt| {
            matches!(&own.kind, StmtKind::Expr(expr)
                if expr.target().is_some_and(|place| matches!(place.kind, ExprKind::Index(..))))
        };
        let stores = before.split_off(before.iter().position(is_store)?);
        let mut is_hidden = false;
        for store in &stores {
            store.walk_exprs(&mut |node| {
                let name = &program[header.counter].name;
                is_hidden |= node.var().is_some_and(|var| program[var].name == *name);
            });
        }
        if is_hidden || !stores.iter().all(is_store) || self.is_parallel(function, inner) {
            return None;
        }
        let copied = |parts: Vec<&Stmt>| parts.into_iter().cloned().collect_vec();
        let (own, border) = (inner.as_loop()?, sequence(&code.body, copied(stores)));
        let first = guarded(header.counter, BinaryOp::Equal, header.start, border);
        let row = with_body(inner, own, sequence(&own.body, vec![first, own.body.clone()]));
        let body = sequence(&code.body, [copied(before), vec![row]].concat());
        let (view, new) = self.replaced(function, stmt, with_body(stmt, code, body));
        // The launcher checks that rows of one length are not empty, and so have a first iteration.
        let plan = plan_waves(view, new).filter(|plan| !plan.levels[1].is_ragged)?;
        Some(Step::single(function, stmt, plan))
    }
}
