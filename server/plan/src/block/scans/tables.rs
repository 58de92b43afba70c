//! One pass of a scan: threads sum up their runs, and the host turns that into each run's start.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::syntax::{changed_in, has};
use kernlift_ir::{
    Assertion, BinaryOp, Builtin, Expr, ExprKind, FloatType, IntType, MathFunction, Runs, Stmt,
    StmtKind, Type, VarId,
};

use super::Scan;
use super::affine::twin;
use super::laws::{Law, Summary, folded, neutral};
use super::values::{Value, reads_data};
use crate::block::draft::{UNSIGNED, WIDE, both, cast, choice, contents, duplicate, named};
use crate::block::expansion::{Expansion, Planned};
use crate::build::{assignment, binary, converted, copy, declaration, node};

/// The code of a pass, apart from its slice.
#[derive(Default)]
struct Parts {
    opening: Vec<Stmt>,
    closing: Vec<Stmt>,
    /// What the host does once the tables have come back.
    checks: Vec<Stmt>,
    /// What it then does for each run, in order.
    links: Vec<Stmt>,
    fetched: Vec<VarId>,
}

impl Scan<'_> {
    fn here(&self, table: VarId) -> Expr {
        self.draft.item(table, self.draft.var(self.run))
    }

    fn next(&self, table: VarId) -> Expr {
        self.draft.item(table, self.draft.with(self.draft.var(self.run), BinaryOp::Add, 1))
    }

    pub(super) fn give_up(&self) -> Stmt {
        assignment(self.draft.var(self.ready), self.draft.number(0, IntType::INT))
    }

    /// `place`, a value's variable in a kernel, as it is at the start of a run.
    pub(super) fn started(&self, value: &Value, place: Expr) -> Stmt {
        let item = self.here(value.table);
        let start = match place.ty.pointee() {
            Some(_) => binary(BinaryOp::Add, copy(&value.start), cast(item, &WIDE.into())),
            None => cast(item, &place.ty),
        };
        assignment(place, start)
    }

    fn new_table(&mut self, value: &Value, word: &str, ty: Type, parts: &mut Parts) -> VarId {
        let name =
            format!("{}_{word}", self.draft.program[value.table].name.trim_end_matches("_at"));
        let table = self.draft.add(&name, ty.pointer_to());
        self.tables.push(table);
        parts.fetched.push(table);
        table
    }

    /// No order of a run's terms can take a smaller sum past the largest number.
    fn is_moderate(&self, sum: Expr) -> Expr {
        let (ty, float) = (sum.ty.clone(), sum.ty.float().unwrap_or(FloatType::Double));
        let size = Builtin::Math(MathFunction::named("fabs").expect("it is in the library"), float);
        let limit = if float == FloatType::Single { 2f64.powi(100) } else { 1e290 };
        let size = node(ExprKind::Builtin(size, vec![sum]), ty.clone(), self.draft.span);
        binary(BinaryOp::Less, size, self.draft.float(limit, &ty))
    }

    pub(super) fn require(&self, test: Expr) -> Stmt {
        assignment(self.draft.var(self.ready), both(self.draft.var(self.ready), test))
    }

    fn add_fold(&mut self, value: &Value, slice: &mut Stmt, parts: &mut Parts) {
        let Law::Fold { fold, resets } = value.law else { return };
        let (ty, name) = (self.here(value.table).ty, self.draft.program[value.copy].name.clone());
        let is_checked =
            self.followed.contains(&value.copy) && value.direction.is_some_and(|it| it.1);
        let word = if resets { "is_set" } else { "turns" };
        let stem = name.replace("_ahead", "");
        let flag =
            (resets || is_checked).then(|| self.draft.add(&format!("{stem}_{word}"), IntType::INT));
        let part = match value.law.is_sum() && ty.float().is_none() {
            true => self.draft.add(&format!("{stem}_part"), ty.clone()),
            false => value.copy,
        };
        Summary { part, flag }.take_over(&mut self.draft, slice, value.copy, resets);
        parts.opening.push(assignment(self.draft.var(part), neutral(&self.draft, fold, &ty)));
        parts.closing.push(assignment(self.next(value.table), self.draft.var(part)));
        let mut link = assignment(
            self.next(value.table),
            folded(fold, self.here(value.table), self.next(value.table)),
        );
        if let Some(flag) = flag {
            let flags = self.new_table(value, "flags", IntType::INT.into(), parts);
            parts
                .opening
                .push(assignment(self.draft.var(flag), self.draft.number(0, IntType::INT)));
            parts.closing.push(assignment(self.here(flags), self.draft.var(flag)));
            let is_clear = self.draft.with(self.here(flags), BinaryOp::Equal, 0);
            match resets {
                true => link = self.draft.when(is_clear, vec![link]),
                false => parts.links.push(self.require(is_clear)),
            }
        }
        parts.links.push(link);
        if value.is_float_sum() {
            let first = self.draft.item(value.table, self.draft.number(0, IntType::INT));
            parts.checks.push(self.require(self.is_moderate(first)));
            parts.links.push(self.require(self.is_moderate(self.next(value.table))));
        }
    }

    /// The first run starts from the true value, which need not be reduced. With `is_uniform`, the second stands for the rest.
    fn add_affine(&mut self, value: &Value, slice: &mut Stmt, parts: &mut Parts, is_uniform: bool) {
        let Law::Affine(modulus) = value.law else { return };
        let trials = [value.copy, twin(&mut self.draft, slice, value.copy, &value.slice)];
        let [of_zero, of_one] =
            ["of_0", "of_1"].map(|word| self.new_table(value, word, UNSIGNED.into(), parts));
        let (draft, ty) = (&self.draft, &value.start.ty.unqualified());
        let first = |table: VarId| draft.item(table, draft.number(0, IntType::INT));
        for (trial, (var, table)) in trials.into_iter().zip([of_zero, of_one]).enumerate() {
            let is_first = draft.with(draft.var(self.run), BinaryOp::Equal, 0);
            let start = choice(
                is_first,
                cast(first(value.table), ty),
                draft.number(trial as i128, ty.clone()),
            );
            parts.opening.push(assignment(draft.var(var), start));
            parts
                .closing
                .push(assignment(self.here(table), converted(draft.var(var), &UNSIGNED.into())));
        }
        if ty.int().is_some_and(|int| modulus < 1 << int.bits) {
            parts.checks.push(self.require(draft.with(first(of_zero), BinaryOp::Less, modulus)));
        }
        let item = |table: VarId| match is_uniform {
            true => draft.item(table, draft.with(draft.var(self.run), BinaryOp::Greater, 0)),
            false => self.here(table),
        };
        let reduced = |number: Expr| match modulus {
            _ if modulus == 1 << 64 => number,
            _ if modulus.count_ones() == 1 => draft.with(number, BinaryOp::BitAnd, modulus - 1),
            _ => draft.with(number, BinaryOp::Remainder, modulus),
        };
        let factor = match modulus.count_ones() {
            1 => binary(BinaryOp::Subtract, item(of_one), item(of_zero)),
            _ => reduced(binary(
                BinaryOp::Subtract,
                draft.with(item(of_one), BinaryOp::Add, modulus),
                item(of_zero),
            )),
        };
        let product = binary(BinaryOp::Multiply, factor, self.here(value.table));
        parts.links.push(assignment(
            self.next(value.table),
            reduced(binary(BinaryOp::Add, product, item(of_zero))),
        ));
    }

    /// Whether each run does the same to the `values`, and the host can try that out.
    fn is_uniform(&self, values: &[&Value], slice: &Stmt) -> bool {
        let own = BTreeSet::from_iter(kernlift_analysis::syntax::declared(slice));
        let mut varying = &(&named(slice) & &changed_in(&self.shadow.stmt)) - &own;
        values.iter().for_each(|value| _ = varying.remove(&value.copy));
        values.iter().all(|value| matches!(value.law, Law::Affine(_)))
            && varying.is_empty()
            && self.is_reached
            && !reads_data(&self.draft.program, slice)
            && !has(slice, |stmt| matches!(stmt.kind, StmtKind::Labeled(..)))
    }

    /// The host's own pass over the first two runs.
    fn on_host(&mut self, slice: Stmt, Parts { opening, closing, .. }: &Parts) -> Stmt {
        let set = changed_in(&self.draft.block(opening.clone()));
        let own = set.into_iter().map(|var| declaration(var, None, self.draft.span)).collect_vec();
        let (round, draft) = (self.draft.add("round", IntType::INT), &self.draft);
        let rounds =
            draft.count(round, 0, draft.number(self.length.into(), IntType::INT), contents(slice));
        let body = [own, opening.clone(), vec![rounds], closing.clone()].concat();
        draft.when(
            draft.var(self.ready),
            vec![draft.count(self.run, 0, draft.number(2, WIDE), body)],
        )
    }

    /// The code that fills the tables of the values that are `due`, once those that are `known` have theirs.
    pub(super) fn pass(&mut self, due: &[&Value], known: &[&Value]) -> Option<Vec<Stmt>> {
        let wanted = due.iter().map(|value| value.copy).collect();
        let mut slice = self.shadow.slice(&mut self.draft, &wanted)?;
        let (mut parts, is_uniform) = (Parts::default(), self.is_uniform(due, &slice));
        for value in known.iter().filter(|value| named(&slice).contains(&value.copy)) {
            parts.opening.push(self.started(value, self.draft.var(value.copy)));
        }
        for value in due {
            parts.fetched.push(value.table);
            self.add_fold(value, &mut slice, &mut parts);
            self.add_affine(value, &mut slice, &mut parts, is_uniform);
        }
        let mut code = match is_uniform {
            true => vec![self.on_host(duplicate(&slice), &parts)],
            false => self.on_device(slice, &parts)?,
        };
        let size = self.draft.with(self.draft.var(self.runs), BinaryOp::Add, 1);
        let fetched = parts.fetched.iter().filter(|_| !is_uniform);
        let fetches = fetched.map(|&table| self.draft.fetch(table, copy(&size))).collect_vec();
        let links = self.draft.count(self.run, 0, self.draft.var(self.runs), parts.links);
        let after = [fetches, parts.checks, vec![links]].concat();
        code.push(self.draft.when(self.draft.var(self.ready), after));
        Some(code)
    }

    fn on_device(&mut self, slice: Stmt, parts: &Parts) -> Option<Vec<Stmt>> {
        let [opening, closing] = [&parts.opening, &parts.closing]
            .map(|all| all.iter().map(|stmt| self.draft.numbered(stmt.clone())).collect_vec());
        let runs = Runs {
            closing: closing.iter().map(|stmt| stmt.id).collect(),
            ..self.runs_from(&opening)
        };
        let body = self.draft.block([opening, self.draft.closed(slice), closing].concat());
        let assertions =
            vec![Assertion::Runs(runs.into()), Assertion::Ahead { is_reached: self.is_reached }];
        let (mut code, nest) = self.shadow.around(&mut self.draft, body, assertions);
        let plan = self.draft.plan(nest, Vec::new())?;
        let fallback = self.draft.numbered(Stmt { span: self.draft.whole, ..self.give_up() });
        let expansion =
            Expansion { gates: vec![self.ready], is_preparation: true, ..Expansion::default() };
        self.steps.push(Planned { fallback: fallback.id, plan, expansion });
        code.push(fallback);
        // Each pass declares its own copies of the counters.
        Some(if code.len() > 1 {
            vec![Stmt::new(StmtKind::Block(code), self.draft.whole)]
        } else {
            code
        })
    }
}
