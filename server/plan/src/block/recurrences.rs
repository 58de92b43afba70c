//! Scalar expansion, for a nest whose only dependence is a scalar that follows from its own last
//! value, such as the seed of each row. The host runs that recurrence ahead, on copies, and puts its
//! values in a table. Each iteration then starts from its own item.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::reads_first;
use kernlift_analysis::syntax::{changed_in, continues, declared, early_exit, has, statements};
use kernlift_ir::{
    BinaryOp, Expr, ExprId, ExprKind, FuncId, IntType, Loop, Program, Span, Stmt, StmtId, StmtKind,
    Storage, Type, TypeKind, VarId, edit_exprs, edit_stmt,
};
use kernlift_transform::Header;

use super::steps::{Finder, Step};
use super::{has_loops, reaches};
use crate::build::{
    assignment, binary, call, converted, copy, declaration, int, new_variable, node,
};
use crate::plan;

/// What the host does around a step that starts from tables.
pub struct Expansion {
    /// The step needs them all, and each may be null.
    pub tables: Vec<VarId>,
    before: Vec<Stmt>,
    after: Vec<Stmt>,
}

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

fn named(stmt: &Stmt) -> BTreeSet<VarId> {
    let mut found = BTreeSet::from_iter(declared(stmt));
    stmt.walk_exprs(&mut |node| found.extend(node.var()));
    found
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
        (is_straight && has_loops(program, body)).then_some(())?;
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
        let mut ahead = Stmt::new(StmtKind::Loop(code.into()), span);
        let rename = |var: &mut VarId| *var = *copies.get(var).unwrap_or(var);
        edit_exprs(&mut ahead, &mut |found| {
            found.id = ExprId::NEW;
            found.origins.clear();
            if let ExprKind::Var(var) = &mut found.kind {
                rename(var);
            }
        });
        edit_stmt(&mut ahead, &mut |inner| {
            inner.id = StmtId::NEW;
            if let StmtKind::Declare(all) = &mut inner.kind {
                all.iter_mut().for_each(|one| rename(&mut one.var));
            }
        });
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

    /// The host's part, and the loop as its kernel runs it. `program` gets their variables.
    fn expand(&self, program: &mut Program, stmt: &Stmt) -> Option<(Expansion, Stmt)> {
        let (code, span) = (stmt.as_loop()?, Span { end: stmt.span.start, ..stmt.span });
        let (counter, long) = (self.header.counter, Type::from(IntType::LONG_LONG));
        let variable =
            |program: &Program, var: VarId| node(ExprKind::Var(var), program[var].ty.clone(), span);
        let beside = |program: &mut Program, var: VarId, suffix: &str, ty: Type| {
            new_variable(program, &format!("{}_{suffix}", program[var].name), ty, span)
        };
        let first = beside(program, counter, "first", program[counter].ty.unqualified());
        let place = converted(
            binary(BinaryOp::Subtract, variable(program, counter), variable(program, first)),
            &long,
        );
        let [end, start] =
            [copy(self.bound), variable(program, first)].map(|it| converted(it, &long));
        let length = binary(BinaryOp::Subtract, end, start);
        let is_run = binary(BinaryOp::GreaterEqual, copy(&length), converted(int(0, span), &long));
        let one = || converted(int(1, span), &long);
        let count = node(
            ExprKind::Choice(
                is_run.into(),
                binary(BinaryOp::Add, length, one()).into(),
                one().into(),
            ),
            long.clone(),
            span,
        );

        let mut before = vec![declaration(first, Some(copy(self.header.start)), span)];
        let (mut tables, mut loads, mut stores, mut after) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for &var in &self.carried {
            let (ty, any) =
                (program[var].ty.unqualified(), Type::from(TypeKind::Void).pointer_to());
            let table = beside(program, var, "at", ty.clone().pointer_to());
            let given = vec![copy(&count), int(program.layout(&ty)?.size.into(), span)];
            let memory = call(program, "calloc", any, given, span).into();
            let memory = node(
                ExprKind::Convert { operand: memory, implicit: false },
                program[table].ty.clone(),
                span,
            );
            before.push(declaration(table, Some(memory), span));
            let item = node(
                ExprKind::Index(variable(program, table).into(), copy(&place).into()),
                ty,
                span,
            );
            loads.push(assignment(variable(program, var), item.clone()));
            stores.push(assignment(item, variable(program, var)));
            let given = vec![variable(program, table)];
            after.push(Stmt::new(
                StmtKind::Expr(call(program, "free", TypeKind::Void.into(), given, span)),
                span,
            ));
            tables.push(table);
        }

        let probe = self.ahead(stmt, code, &BTreeMap::new(), Vec::new(), span);
        let (own, mut copies, mut filling) = (declared(&probe), BTreeMap::new(), Vec::new());
        for var in changed_in(&probe) {
            let ahead = beside(program, var, "ahead", program[var].ty.unqualified());
            let value = self.carried.contains(&var).then(|| variable(program, var));
            filling.extend((!own.contains(&var)).then(|| declaration(ahead, value, span)));
            copies.insert(var, ahead);
        }
        filling.push(self.ahead(stmt, code, &copies, stores, span));
        let both = |left: Expr, right: Expr| {
            node(
                ExprKind::Binary(BinaryOp::And, left.into(), right.into()),
                IntType::INT.into(),
                span,
            )
        };
        let condition = tables.iter().map(|&table| variable(program, table)).reduce(both)?;
        let yes = Stmt::new(StmtKind::Block(filling), span).into();
        before.push(Stmt::new(StmtKind::If { condition, yes, no: None }, span));

        let body = loads.into_iter().chain(statements(&code.body).into_iter().cloned()).collect();
        let body = Stmt::new(StmtKind::Block(body), code.body.span);
        let kind = StmtKind::Loop(Loop { body, ..code.clone() }.into());
        Some((Expansion { tables, before, after }, Stmt { kind, ..stmt.clone() }))
    }
}

impl Expansion {
    pub(super) fn statements(&self) -> impl Iterator<Item = &Stmt> {
        self.before.iter().chain(&self.after)
    }

    /// Puts the host's part around `stmt`, which takes the place of a statement of `function` with its ID.
    pub(super) fn surround(&self, program: &mut Program, function: FuncId, stmt: &Stmt) {
        let all = [&self.before[..], std::slice::from_ref(stmt), &self.after].concat();
        program.replace(function, stmt.id, Stmt::new(StmtKind::Block(all), stmt.span));
    }
}

impl<'p> Finder<'p> {
    /// A step for a nest in which nothing is parallel as it stands.
    pub(super) fn expanded(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<Step<'p>> {
        let has_own_allocator = self
            .program
            .functions
            .iter()
            .any(|found| found.definition.is_ok() && matches!(&*found.name, "calloc" | "free"));
        (self.program.language.has_addresses() && !has_own_allocator).then_some(())?;
        let recurrences = Recurrences::of(self.program, stmt)?;
        let mut extended = self.extended.clone();
        let (expansion, nest) = recurrences.expand(&mut extended, stmt)?;
        let mut view = Program { entry: function, viewpoint: Some(self.span), ..extended.clone() };
        expansion.surround(&mut view, function, &nest);
        let view = self.programs.keep(view);
        // The host must not run ahead of a loop that may stop.
        let plan = plan(view, view.body(function)?.find(stmt.id)?)
            .ok()
            .filter(|plan| plan.trace.rare_paths.is_empty())?;
        self.extended = self.programs.keep(extended);
        Some(Step { expansion: Some(expansion), ..Step::single(function, stmt, plan) })
    }

    /// The program with the host's part of each expansion, if there is one.
    pub(super) fn with_expansions(&self) -> Option<Program> {
        let mut all =
            self.steps.iter().filter_map(|step| Some((step, step.expansion.as_ref()?))).peekable();
        let mut program = all.peek().map(|_| self.extended.clone())?;
        all.for_each(|(step, expansion)| {
            expansion.surround(&mut program, step.function, step.stmt)
        });
        Some(program)
    }
}
