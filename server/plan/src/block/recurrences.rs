//! Scalar expansion, for a nest whose only dependence is a scalar that follows from its own last
//! value, such as the seed of each row. The host runs that recurrence ahead, on copies, and puts its
//! values in a table. Each iteration then starts from its own item.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::reads_first;
use kernlift_analysis::syntax::{changed_in, continues, declared, early_exit, has, statements};
use kernlift_ir::{
    BinaryOp, Expr, ExprKind, FuncId, Loop, Program, Span, Stmt, StmtKind, Storage, Type, VarId,
};
use kernlift_transform::Header;

use super::draft::{Draft, WIDE, both, choice, duplicate, named, rename, with_parts};
use super::expansion::{Expansion, Planned};
use super::steps::Finder;
use super::{has_loops, reaches};
use crate::build::{assignment, binary, converted, copy, declaration};

/// Whether a statement only computes automatic numbers from others, with no loop.
fn is_closed(program: &Program, stmt: &Stmt) -> bool {
    let is_open = |node: &Expr| match &node.kind {
        ExprKind::Var(var) => {
            program[*var].storage == Storage::Static && !program.has_plain_value(*var)
        }
        ExprKind::Call(function, _) => {
            program.body(*function).is_none()
                || program.symbols.approximations.contains_key(function)
        }
        ExprKind::Convert { operand, .. } => {
            operand.ty.pointee().is_some() != node.ty.pointee().is_some()
        }
        ExprKind::Builtin(builtin, _) => !builtin.is_exact() && node.exact_power().is_none(),
        kind => matches!(kind, ExprKind::Unsupported(_)),
    };
    let is_beyond = |inner: &Stmt| {
        matches!(inner.kind, StmtKind::Loop(_) | StmtKind::Goto(_) | StmtKind::Unsupported(_))
            || inner.expressions().into_iter().any(|expr| expr.any(&is_open))
    };
    named(stmt).iter().all(|&var| program[var].ty.is_arithmetic())
        && !reaches(program, stmt, is_beyond)
}

/// Whether a body does so much that the host's run over its recurrences takes little of the time.
fn is_heavy(program: &Program, body: &Stmt) -> bool {
    let is_slow = |node: &Expr| matches!(node.kind, ExprKind::Builtin(it, _) if !it.is_exact());
    has_loops(program, body)
        || reaches(program, body, |stmt| stmt.expressions().iter().any(|it| it.any(&is_slow)))
}

/// The variables on which `var` depends from one run of `parts` to the next, if only closed statements set them.
fn recurrence(program: &Program, parts: &[&Stmt], var: VarId) -> Option<BTreeSet<VarId>> {
    let (mut needed, mut waiting) = (BTreeSet::from([var]), vec![var]);
    while let Some(next) = waiting.pop() {
        for part in parts.iter().filter(|part| changed_in(part).contains(&next)) {
            is_closed(program, part).then_some(())?;
            let read = named(part).into_iter().filter(|&other| reads_first(&[part], other));
            waiting.extend(read.filter(|&other| needed.insert(other)));
        }
    }
    Some(needed)
}

/// A loop from a first value up by one, with the statements that carry some scalars on.
struct Recurrences<'p> {
    header: Header<'p>,
    bound: &'p Expr,
    carried: Vec<VarId>,
    /// Those, and all that they are computed from.
    needed: BTreeSet<VarId>,
    slice: Vec<&'p Stmt>,
}

impl<'p> Recurrences<'p> {
    fn of(program: &Program, stmt: &'p Stmt) -> Option<Recurrences<'p>> {
        let (header, body) = (Header::of(program, stmt)?, &stmt.as_loop()?.body);
        let (
            ExprKind::Binary(BinaryOp::Less | BinaryOp::LessEqual, counter, bound),
            ExprKind::Step { op: BinaryOp::Add, .. },
        ) = (&header.condition.kind, &header.step.kind)
        else {
            return None;
        };
        let (parts, changed, own) = (statements(body), changed_in(body), declared(body));
        let is_straight = counter.var() == Some(header.counter)
            && counter.ty.int().is_some()
            && !changed.contains(&header.counter)
            && early_exit(body).is_none()
            && !continues(body)
            && !has(body, |inner| matches!(inner.kind, StmtKind::Goto(_)));
        (is_straight && is_heavy(program, body)).then_some(())?;
        let is_carried =
            |var: &VarId| changed.contains(var) && !own.contains(var) && reads_first(&parts, *var);
        let slices = changed
            .iter()
            .copied()
            .filter(is_carried)
            .filter_map(|var| recurrence(program, &parts, var));
        let needed: BTreeSet<_> = slices.flatten().collect();
        let carried = needed.iter().copied().filter(is_carried).collect_vec();
        let slice =
            parts.iter().copied().filter(|part| !changed_in(part).is_disjoint(&needed)).collect();
        (!carried.is_empty()).then_some(Recurrences { header, bound, carried, needed, slice })
    }

    /// The loop that runs the slice on `copies`, after `stores` in each iteration.
    fn ahead(
        &self,
        stmt: &Stmt,
        code: &Loop,
        copies: &BTreeMap<VarId, VarId>,
        stores: Vec<Stmt>,
        span: Span,
    ) -> Stmt {
        let slice = self.slice.iter().map(|part| match &part.kind {
            StmtKind::Expr(expr) => {
                Stmt::new(StmtKind::Expr(self.without_idle_store(expr).clone()), part.span)
            }
            kind => Stmt::new(kind.clone(), part.span),
        });
        let body = Stmt::new(StmtKind::Block(stores.into_iter().chain(slice).collect()), stmt.span);
        let code = Loop { body, assertions: Vec::new(), ..code.clone() };
        let mut ahead = duplicate(&Stmt::new(StmtKind::Loop(code.into()), span));
        rename(&mut ahead, |var| copies.get(&var).copied());
        ahead
    }

    fn without_idle_store<'e>(&self, expr: &'e Expr) -> &'e Expr {
        match &expr.kind {
            ExprKind::Assign(place, value)
                if place.var().is_some_and(|var| !self.needed.contains(&var)) =>
            {
                value
            }
            _ => expr,
        }
    }

    /// The tables, the host's code before and after the step, and the loop as its kernel runs it.
    fn expand(&self, draft: &mut Draft, stmt: &Stmt) -> Option<(Vec<VarId>, [Vec<Stmt>; 2], Stmt)> {
        let (code, span, counter) = (stmt.as_loop()?, draft.span, self.header.counter);
        let beside = |draft: &mut Draft, var: VarId, suffix: &str, ty: Type| {
            draft.add(&format!("{}_{suffix}", draft.program[var].name), ty)
        };
        let first = beside(draft, counter, "first", draft.var(counter).ty);
        let place = binary(BinaryOp::Subtract, draft.var(counter), draft.var(first));
        let place = converted(place, &WIDE.into());
        let [end, start] =
            [copy(self.bound), draft.var(first)].map(|it| converted(it, &WIDE.into()));
        let length = binary(BinaryOp::Subtract, end, start);
        let is_run = draft.with(copy(&length), BinaryOp::GreaterEqual, 0);
        let count = choice(is_run, draft.with(length, BinaryOp::Add, 1), draft.number(1, WIDE));
        let mut before = vec![declaration(first, Some(copy(self.header.start)), span)];
        let (mut tables, mut loads, mut stores, mut after) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &var in &self.carried {
            let table = beside(draft, var, "at", draft.var(var).ty.pointer_to());
            let [allocation, release] = draft.allocate(table, copy(&count));
            let item = draft.item(table, copy(&place));
            loads.push(assignment(draft.var(var), item.clone()));
            stores.push(assignment(item, draft.var(var)));
            before.push(allocation);
            after.push(release);
            tables.push(table);
        }
        let probe = self.ahead(stmt, code, &BTreeMap::new(), Vec::new(), span);
        let (own, mut copies, mut filling) = (declared(&probe), BTreeMap::new(), Vec::new());
        for var in changed_in(&probe) {
            let ahead = beside(draft, var, "ahead", draft.var(var).ty);
            let value = self.carried.contains(&var).then(|| draft.var(var));
            filling.extend((!own.contains(&var)).then(|| declaration(ahead, value, span)));
            copies.insert(var, ahead);
        }
        filling.push(self.ahead(stmt, code, &copies, stores, span));
        before
            .push(draft.when(tables.iter().map(|&table| draft.var(table)).reduce(both)?, filling));
        let body = loads.into_iter().chain(statements(&code.body).into_iter().cloned()).collect();
        let nest =
            with_parts(stmt, |code| code.body = Stmt::new(StmtKind::Block(body), code.body.span));
        Some((tables, [before, after], nest))
    }
}

impl<'p> Finder<'p> {
    /// Adds a step for a nest in which nothing is parallel as it stands.
    pub(super) fn expand(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<()> {
        let recurrences = Recurrences::of(self.program, stmt)?;
        let mut draft = self.draft(function, stmt)?;
        let (tables, [before, after], nest) = recurrences.expand(&mut draft, stmt)?;
        // The host must not run ahead of a loop that may stop.
        let plan = draft.plan(nest, Vec::new()).filter(|plan| plan.trace.rare_paths.is_empty())?;
        let expansion = Expansion { gates: tables.clone(), tables, ..Expansion::default() };
        let code =
            Stmt::new(StmtKind::Block([before, vec![stmt.clone()], after].concat()), stmt.span);
        self.adopt(draft, code, vec![Planned { fallback: stmt.id, plan, expansion }]);
        Some(())
    }
}
