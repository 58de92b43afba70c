//! Loops that are parallel once the host has put something into a variable for them.

use std::collections::BTreeMap;

use kernlift_analysis::syntax::declared;
use kernlift_ir::{Expr, ExprKind, FuncId, Stmt, StmtKind, Storage, VarId, edit_exprs, edit_stmt};

use super::draft::{Draft, cast, duplicate, named};
use super::expansion::{Expansion, Planned};
use super::steps::Finder;
use crate::build::{assignment, copy};

/// The functions that give one thread the same answer throughout a loop, each with a name for that.
const QUERIES: [(&str, &str); 4] = [
    ("omp_get_thread_num", "thread_number"),
    ("omp_get_num_threads", "team_size"),
    ("omp_get_max_threads", "most_threads"),
    ("omp_get_num_procs", "processors"),
];

/// The variable that `expr` reads with the other signedness.
fn resigned(expr: &Expr) -> Option<VarId> {
    let ExprKind::Convert { operand, .. } = &expr.kind else { return None };
    let (from, to) = (operand.ty.int()?, expr.ty.int()?);
    operand.var().filter(|_| from.bits == to.bits && from.signed != to.signed)
}

impl Draft<'_> {
    /// Replaces the queries in `nest`, and gives the declarations that make them beforehand.
    fn ask_first(&mut self, nest: &mut Stmt) -> Vec<Stmt> {
        let (mut answers, mut before) = (BTreeMap::new(), Vec::new());
        edit_exprs(nest, &mut |node| {
            let ExprKind::Call(callee, _) = node.kind else { return };
            let function = &self.program[callee];
            let query = QUERIES.iter().find(|it| it.0 == function.name);
            let Some((_, name)) = query.filter(|_| function.definition.is_err()) else { return };
            node.kind = ExprKind::Var(*answers.entry(callee).or_insert_with(|| {
                let answer = self.add(name, node.ty.clone());
                before.push(self.declare(answer, copy(node)));
                answer
            }));
        });
        before
    }

    /// Keeps each variable that `nest` sets, and only reads with the other signedness, in that type
    /// meanwhile. Gives the statements before and after the loop.
    fn keep_as_read(&mut self, nest: &mut Stmt) -> (Vec<Stmt>, Vec<Stmt>) {
        let (mut types, mut around) = (BTreeMap::new(), <(Vec<_>, Vec<_>)>::default());
        nest.walk_exprs(&mut |node| {
            types.extend(resigned(node).map(|var| (var, node.ty.unqualified())))
        });
        for (var, ty) in types {
            let own = self.program[var].clone();
            if own.storage != Storage::Automatic
                || self.program.escapes[self.program.entry.0 as usize].variables.contains_key(&var)
                || declared(nest).contains(&var)
            {
                continue;
            }
            let kept = self.add(&format!("{}_as_compared", own.name), ty.clone());
            let (mut changed, mut is_set) = (nest.clone(), false);
            edit_exprs(&mut changed, &mut |node| {
                if resigned(node) == Some(var) && node.ty.same_as(&ty) {
                    node.kind = ExprKind::Var(kept);
                }
            });
            edit_stmt(&mut changed, &mut |stmt| {
                if let StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) =
                    &stmt.kind
                    && let ExprKind::Convert { operand, .. } = &value.kind
                    && target.var() == Some(var)
                    && operand.ty.same_as(&ty)
                {
                    (stmt.kind, is_set) = (assignment(self.var(kept), copy(operand)).kind, true);
                }
            });
            if is_set && !named(&changed).contains(&var) {
                *nest = changed;
                around.0.push(self.declare(kept, cast(self.var(var), &ty)));
                around
                    .1
                    .push(assignment(self.var(var), cast(self.var(kept), &own.ty.unqualified())));
            }
        }
        around
    }
}

impl<'p> Finder<'p> {
    /// Adds the step of a loop that asks OpenMP about its one thread, or keeps an `int` maximum of unsigned numbers.
    pub(super) fn with_settled_values(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<()> {
        let (mut draft, mut nest) = (self.draft(function, stmt)?, duplicate(stmt));
        // A directive may give the iterations to other threads.
        draft.program.directives.is_empty().then_some(())?;
        let answers = draft.ask_first(&mut nest);
        let (copies, after) = draft.keep_as_read(&mut nest);
        (!answers.is_empty() || !copies.is_empty()).then_some(())?;
        let nest = draft.numbered(Stmt { id: stmt.id, ..nest });
        let mut plan = draft.plan(nest.clone(), after.clone())?;
        // A rare path may jump past what follows the loop.
        (!plan.is_futile() && (after.is_empty() || plan.trace.rare_paths.is_empty()))
            .then_some(())?;
        let step = Planned { fallback: nest.id, plan, expansion: Expansion::default() };
        let code = StmtKind::Block([answers, copies, vec![nest], after].concat());
        self.adopt(draft, Stmt::new(code, stmt.span), vec![step]);
        Some(())
    }
}
