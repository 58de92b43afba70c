//! What the host's code has that a kernel's has not: steps, marked places and ways out.

use std::mem::replace;

use itertools::Itertools;
use kernlift_analysis::syntax::is_pure;
use kernlift_analysis::{Path, Step};
use kernlift_ir::{self as ir, ExprKind, StmtKind, VarId};
use kernlift_kir::{Expr, Stmt, Type, Variable, expr, stmts};
use kernlift_plan::{Space, Symbol, Sync, Touch};

use super::{Entry, StepEntries};
use crate::code::macros::as_macro_argument;
use crate::code::types::plain;
use crate::launcher::entry::entry_test;
use crate::lowerer::Lowerer;
use crate::names::field_name;

/// The ways out of a block, which the guard takes once the launcher has returned.
#[derive(Clone)]
pub struct Exits {
    /// Numbered from 2. One of them may return `kernlift_value`.
    pub jumps: Vec<Stmt>,
    /// The type of that value.
    pub value: Option<Type>,
    /// Whether the block ends with a `return`, and so always takes one of them.
    pub is_certain: bool,
}

fn jump(stmt: &ir::Stmt) -> Stmt {
    match &stmt.kind {
        StmtKind::Return(value) => Stmt::Return(
            value.as_ref().filter(|value| !value.ty.is_void()).map(|_| "kernlift_value".into()),
        ),
        StmtKind::Goto(label) => Stmt::Goto(label.clone()),
        StmtKind::Break => Stmt::Break,
        _ => Stmt::Continue,
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn plainly<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = replace(&mut self.code().is_plain, true);
        let lowered = lower(self);
        self.code().is_plain = outer;
        lowered
    }

    pub(super) fn exits(&mut self) -> Option<Exits> {
        let mut jumps = Vec::new();
        for jump in self.code().block.exits.iter().map(|stmt| jump(stmt)) {
            if !jumps.contains(&jump) {
                jumps.push(jump);
            }
        }
        let result = &self.program[self.program.entry].result;
        let ty = if result.is_arithmetic() { plain(result) } else { Type::void().pointer() };
        let value = jumps.iter().any(|jump| matches!(jump, Stmt::Return(Some(_)))).then_some(ty);
        let last = self.code().block.statements.last();
        let is_certain = last.is_some_and(|stmt| matches!(stmt.kind, StmtKind::Return(_)));
        (!jumps.is_empty()).then_some(Exits { jumps, value, is_certain })
    }

    /// The statements to search for a `goto`.
    pub fn host_scope(&self) -> Option<Vec<&'a ir::Stmt>> {
        let code = self.host_code.as_ref()?;
        Some(match &self.program[code.function].definition {
            Ok(callee) if code.function != self.program.entry => vec![&callee.body],
            _ => code.block.statements.clone(),
        })
    }

    /// `None` for a statement that is lowered as in a kernel.
    pub fn host_statement(&mut self, stmt: &ir::Stmt) -> Option<Vec<Stmt>> {
        let (whole, is_plain) = self.host_code.as_ref().map(|code| (code.block, code.is_plain))?;
        if whole.exits.iter().any(|exit| exit.id == stmt.id) {
            return Some(self.exit(stmt));
        }
        let cause = whole.marks.statement_causes.get(&stmt.id);
        if cause.is_some() && !is_plain && self.code().prepared.0 != Some(stmt.id) {
            let outer = self.code().prepared.0.replace(stmt.id);
            let code = self.bare(stmt);
            self.code().prepared.0 = outer;
            let at = Vec::from_iter((!code.is_empty()).then(|| self.at(stmt.span, cause).into()));
            return Some([at, code].concat());
        }
        match (&stmt.kind, whole.step_at(stmt)) {
            (_, Some(at)) if !is_plain => {
                Some(if whole.steps[at].stmt.id == stmt.id { self.step(at) } else { Vec::new() })
            }
            (StmtKind::Return(Some(value)), _) if !value.ty.is_void() => {
                Some(vec![Stmt::Return(Some(self.expr(value)))])
            }
            (StmtKind::Declare(all), _) => {
                Some(all.iter().flat_map(|one| self.host_declaration(one)).collect())
            }
            (StmtKind::Expr(expr), _)
                if is_pure(self.program, expr)
                    && !expr.ty.is_void()
                    && !self.program.language.throws() =>
            {
                Some(Vec::new())
            }
            (StmtKind::Expr(expr), _) if !is_plain => {
                let effect = |lowerer: &mut Self| {
                    lowerer.late_store(expr).unwrap_or_else(|| lowerer.effect(expr))
                };
                match self.prepared(expr, effect) {
                    Some((before, code)) => {
                        Some(before.into_iter().map(Stmt::from).chain(code).collect())
                    }
                    None => self.late_store(expr),
                }
            }
            _ => None,
        }
    }

    fn host_declaration(&mut self, declaration: &ir::Declaration) -> Vec<Stmt> {
        let (var, is_plain) = (declaration.var, self.code().is_plain);
        let (mut ty, mut lengths) = (&self.program[var].ty, Vec::new());
        while let Some((item, length)) = ty.array().filter(|_| ty.element_count().is_none()) {
            lengths.extend(match length {
                ir::Length::Variable(length) => Some(self.expr(length)),
                ir::Length::Fixed { count, .. } => Some((*count).into()),
                ir::Length::Unknown => None,
            });
            ty = item;
        }
        // Rows of a varying length lie one after the other, as behind a pointer to them.
        let code = match lengths
            .into_iter()
            .reduce(|all, length| all.binary(ir::BinaryOp::Multiply, length))
        {
            Some(count) if self.program.language.throws() => {
                let item = self.ty(ty, Space::Private);
                let count = Expr::call("kernlift_java_room", [count, Expr::size_of(item.clone())]);
                vec![Variable::new(item.array(count), self.local_name(var)).into()]
            }
            Some(count) => vec![
                Variable::new(self.ty(ty, Space::Private).array(count), self.local_name(var))
                    .into(),
            ],
            None => self.variable(declaration),
        };
        let notice = match self.code().block.marks.local_arrays.contains(&var) {
            _ if is_plain => None,
            true => {
                let name = if declaration.initializer.is_some() {
                    "KERNLIFT_STAYS"
                } else {
                    "KERNLIFT_STAYS_UNSET"
                };
                Some(Expr::call(name, [self.block_record(), self.local_name(var).into()]).into())
            }
            false => self.local(var),
        };
        code.into_iter().chain(notice).collect()
    }

    /// Tells the runtime of a variable that a kernel may get.
    pub(super) fn local(&mut self, var: VarId) -> Option<Stmt> {
        let may_be_passed = self.code().block.may_hold(&self.program[var].ty);
        may_be_passed.then(|| {
            Expr::call("KERNLIFT_LOCAL", [self.block_record(), self.local_name(var).into()]).into()
        })
    }

    fn exit(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        let ways = self.exits().into_iter().flat_map(|exits| exits.jumps);
        let number = 2 + ways.take_while(|way| *way != jump(stmt)).count();
        let [way, label, value] = ["way", "leave", "value_at"].map(|name| self.names.made(name));
        let store = match &stmt.kind {
            StmtKind::Return(Some(result)) if result.ty.is_void() => self.effect(result),
            StmtKind::Return(Some(result)) => stmts!(
                "*($ty *)$value = $result;",
                ty = self.unqualified(&result.ty, Space::Private),
                result = self.expr(result),
                value
            ),
            _ => Vec::new(),
        };
        stmts!("$store $way = $number; goto $label;", store, way, number, label)
    }

    /// A store whose value launches kernels, which must not come between the mark and the store.
    fn late_store(&mut self, store: &ir::Expr) -> Option<Vec<Stmt>> {
        let whole = self.code().block;
        let (target, op, value) = match &store.kind {
            ExprKind::Assign(target, value) => (target, None, value),
            ExprKind::Update { op, target, value, .. } => (target, Some(*op), value),
            _ => return None,
        };
        (whole.marks.touches.contains_key(&target.id) && whole.launches(value)).then(|| {
            let name = self.names.made("value");
            let first = self.temporary(&value.ty, &name).with_value(self.expr(value));
            let second = Expr::Assign(op, self.expr(target).into(), Box::new(name.into()));
            vec![Stmt::Block(vec![first.into(), second.into()])]
        })
    }

    /// What has to be called before a whole expression, if anything, and what `lower` makes of that.
    fn prepared<T>(
        &mut self,
        expr: &ir::Expr,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> Option<(Vec<Expr>, T)> {
        let code = self
            .host_code
            .as_ref()
            .filter(|code| !code.is_plain && code.prepared.1 != Some(expr.id))?;
        let marks = &code.block.marks;
        let (cause, sync) = (marks.expression_causes.get(&expr.id), marks.syncs.get(&expr.id));
        (cause.is_some() || sync.is_some()).then_some(())?;
        let mut before = Vec::from_iter(cause.map(|_| self.at(expr.span, cause)));
        before.extend(sync.map(|sync| {
            let name = if *sync == Sync::Fetch { "kernlift_fetch" } else { "kernlift_release" };
            Expr::call(name, [self.block_record()])
        }));
        let outer = self.code().prepared.1.replace(expr.id);
        let lowered = if sync == Some(&Sync::Release) { self.plainly(lower) } else { lower(self) };
        self.code().prepared.1 = outer;
        Some((before, lowered))
    }

    /// A whole expression after the transfer that it needs, if it needs one.
    pub fn synced(
        &mut self,
        expr: &ir::Expr,
        lower: fn(&mut Self, &ir::Expr) -> Expr,
    ) -> Option<Expr> {
        let (before, code) = self.prepared(expr, |lowerer| lower(lowerer, expr))?;
        before.into_iter().chain([code]).reduce(Expr::then)
    }

    /// `place`, which `expr` denotes, with its mark, if it needs one.
    pub fn marked(&mut self, expr: &ir::Expr, place: &Expr) -> Option<Expr> {
        let code = self.host_code.as_ref().filter(|code| !code.is_plain)?;
        let name = match code.block.marks.touches.get(&expr.id)? {
            Touch::Read => "KERNLIFT_READ",
            Touch::Write => "KERNLIFT_WRITE",
        };
        Some(Expr::call(name, [self.block_record(), as_macro_argument(place.clone())]))
    }

    fn path(&mut self, path: &Path) -> Expr {
        path.steps.iter().fold(self.host_variable(path.root), |place, step| match *step {
            Step::Deref if self.program.language.throws() => {
                Expr::call("KERNLIFT_ITEM", [place, 0.into()])
            }
            Step::Deref => place.target(),
            Step::Field(record, field) => {
                self.record_type(record);
                place.member(&field_name(self.program, record, field))
            }
        })
    }

    /// The call of a launcher, after all that its arguments need.
    fn enter(&mut self, entry: &Entry) -> Expr {
        let block = self.block_record();
        let touched = entry.touched.iter().map(|(path, touch)| (path, Some(*touch)));
        let followed = entry.signature.followed.iter().map(|path| (path, None));
        let before = touched.chain(followed).sorted_by_key(|(path, _)| path.steps.len());
        // Only an address can be taken behind a pointer that is not yet known to be valid.
        let (near, far): (Vec<_>, Vec<_>) =
            before.partition(|(path, touch)| path.pointers().len() <= usize::from(touch.is_some()));
        let is_header_current = far.is_empty() && !entry.needs_results;
        let mut mark = |(path, touch)| {
            let name = match touch {
                Some(Touch::Read) => "KERNLIFT_READS",
                Some(Touch::Write) => "KERNLIFT_WRITES",
                None => "KERNLIFT_FOLLOWS",
            };
            Expr::call(name, [block.clone(), self.path(path)])
        };
        let [near, far] = [near, far].map(|marks| marks.into_iter().map(&mut mark).collect_vec());
        let entered = entry.tests.iter().map(|test| {
            let holds = entry_test(test, |path| match path.pointers().len() {
                ..=1 => self.path(path),
                _ => Expr::call("KERNLIFT_READ", [block.clone(), self.path(path)]),
            });
            match test.is_first_test && is_header_current {
                true => holds,
                false => expr!("$holds || kernlift_release($block)", holds, block),
            }
        });
        let mut tests = near.into_iter().chain(entered).chain(far).collect_vec();
        let (whole, function) = (self.code().block, self.code().function);
        let tested = whole.located(function);
        for var in
            entry.located.iter().rev().filter(|&&var| !tested.contains(&Symbol::Variable(var)))
        {
            tests.insert(
                0,
                expr!(
                    "$found || kernlift_release($block)",
                    found = self.located_address(*var),
                    block
                ),
            );
        }
        tests.extend(entry.needs_results.then(|| expr!("kernlift_fetch($block)", block)));
        let arguments =
            entry.signature.inputs.iter().map(|input| input.argument(self.path(&input.path)));
        tests.push(Expr::call(&entry.name, [block].into_iter().chain(arguments)));
        Expr::all(tests).expect("there is the call")
    }

    /// A loop as the host runs it, without the comments that its step has.
    fn fallback(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        self.plainly(|lowerer| lowerer.bare(stmt))
    }

    fn step(&mut self, at: usize) -> Vec<Stmt> {
        let (step, StepEntries { separable, stages }) =
            (&self.code().block.steps[at], self.code().steps[at].clone());
        let mut code = Vec::new();
        for (stage, (entry, on_cpu)) in step.stages.iter().zip(stages) {
            let mut launch = self.enter(&entry);
            if let Some(on_cpu) = on_cpu {
                launch = Expr::call("kernlift_on_cpu", [self.block_record()])
                    .choice(self.enter(&on_cpu), launch);
            }
            for &gate in step.expansion.iter().flat_map(|expansion| &expansion.gates) {
                let (block, is_open) = (self.block_record(), self.host_variable(gate));
                launch = expr!("$is_open || kernlift_release($block)", is_open, block).and(launch);
            }
            let loops = step.earlier.iter().chain([&stage.stmt]);
            let fallback = loops.flat_map(|stmt| self.fallback(stmt)).collect();
            // There is no loop that `verify` could compare a preparation with.
            let test =
                if step.is_preparation() { launch } else { Expr::call("KERNLIFT_STEP", [launch]) };
            code.push(Stmt::when(test.negation(), fallback));
        }
        let at = Stmt::from(self.at(step.earlier.first().unwrap_or(&step.stmt).span, None));
        let Some(separable) = separable else { return [vec![at], code].concat() };
        vec![at, Stmt::If { test: self.enter(&separable), yes: code, no: self.fallback(step.stmt) }]
    }
}
