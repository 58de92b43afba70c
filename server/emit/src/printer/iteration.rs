//! One iteration on its own: the loops' variables are worked out from its number.

use std::ops::Range;

use itertools::Itertools;
use kernlift_analysis::syntax::statements;
use kernlift_analysis::{FrameId, Induction, InputId, ObjectId, ObjectKind, Slot, operands_of};
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Initializer, IntType, Stmt, StmtKind, Type,
};
use kernlift_plan::{Direction, Space};

use super::expressions::apply;
use super::statements::Printed;
use super::types::flattened;
use super::{Printer, Side, Use};
use crate::names::Key;
use crate::text::{Code, Lines, block, comment};

/// One part of what starts a `for` loop.
enum Item<'s> {
    Declaration(&'s Declaration),
    Expression(&'s Expr),
}

impl<'a> Printer<'a> {
    /// Gives distinct names to the variables of the scopes that the kernel merges.
    pub(super) fn hoist(&mut self) {
        for level in &self.plan.levels {
            let Some(code) = self.plan.traced(level).stmt.as_loop() else { continue };
            for stmt in code.init.iter().chain(statements(&code.body)) {
                let StmtKind::Declare(declarations) = &stmt.kind else { continue };
                for declaration in declarations {
                    self.names
                        .own(Key::Hoisted(declaration.var), &self.program[declaration.var].name);
                }
            }
        }
    }

    /// One iteration of the outermost `depth` levels.
    pub(super) fn iteration(&mut self, depth: usize) -> Lines {
        let code = self.plan.traced(&self.plan.levels[depth - 1]).stmt.as_loop();
        let lines = code.map(|code| self.contents(&code.body).lines).unwrap_or_default();
        self.headed(0..depth, lines)
    }

    /// `lines` after what these levels do before their bodies, as far as it is needed.
    pub(super) fn headed(&mut self, levels: Range<usize>, mut lines: Lines) -> Lines {
        for (at, level) in levels.rev().map(|at| (at, &self.plan.levels[at])) {
            let stmt = self.plan.traced(level).stmt;
            let Some(code) = stmt.as_loop() else { continue };
            if let (true, Some(condition)) = (level.is_ragged, &code.condition) {
                lines = block(&format!("if ({})", self.test(condition).text), lines);
            }
            for step in self.plan.steps_in_condition().into_iter().rev() {
                if step
                    .target()
                    .and_then(|target| self.variable_of(target))
                    .is_some_and(|slot| self.mentioned.contains(&slot))
                {
                    lines.insert(0, format!("{};", self.expr(step).text));
                }
            }
            let counters = self.counters(at, code.init.as_ref());
            let before = level.prefix.iter().rev().map(|stmt| self.statement(stmt)).collect_vec();
            let notes = stmt
                .comments
                .before
                .iter()
                .filter(|_| at > 0)
                .chain(&stmt.comments.beside)
                .filter(|_| self.side == Side::Device);
            lines = [
                before.into_iter().rev().collect::<Printed>().lines,
                notes.flat_map(|text| comment(text)).collect(),
                counters,
                lines,
            ]
            .concat();
        }
        lines
    }

    /// Brings the variables of a level's header to this thread's iteration.
    fn counters(&mut self, level: usize, init: Option<&Stmt>) -> Lines {
        let items: Vec<(Option<Slot>, Option<&Expr>, Item)> = match init.map(|init| &init.kind) {
            Some(StmtKind::Declare(declarations)) => (declarations.iter())
                .map(|found| {
                    let value = if let Some(Initializer::Value(value)) = &found.initializer {
                        Some(value)
                    } else {
                        None
                    };
                    (Some(Slot::Local(FrameId::ROOT, found.var)), value, Item::Declaration(found))
                })
                .collect(),
            Some(StmtKind::Expr(expr)) => (operands_of(BinaryOp::Comma, expr).into_iter())
                .map(|item| match &item.kind {
                    ExprKind::Assign(target, value) => {
                        (self.variable_of(target), Some(&**value), Item::Expression(item))
                    }
                    _ => (None, None, Item::Expression(item)),
                })
                .collect(),
            _ => Vec::new(),
        };
        let inductions = &self.plan.traced(&self.plan.levels[level]).inductions;
        let merged = inductions
            .iter()
            .find(|found| matches!(items[..], [(Some(slot), Some(_), _)] if slot == found.slot));
        // The launcher starts a combined scalar off.
        let is_started = |&&input: &&InputId| {
            level == 0 && (self.side == Side::Device || self.is_accumulator(input))
        };
        let started = self.plan.combined.iter().filter(is_started).collect_vec();
        let is_combined =
            |slot: Slot| matches!(slot, Slot::Cell(input) if started.contains(&&input));
        let mut lines = Vec::new();
        for induction in inductions
            .iter()
            .rev()
            .filter(|found| self.mentioned.contains(&found.slot) && !is_combined(found.slot))
            .collect_vec()
        {
            let start = items
                .first()
                .and_then(|item| item.1)
                .filter(|_| merged.is_some_and(|own| own.slot == induction.slot));
            let is_set = level > 0 || items.iter().any(|item| item.0 == Some(induction.slot));
            lines.extend(self.counter(level, induction, start, is_set));
        }
        for (slot, _, item) in items.into_iter().rev().filter(|_| merged.is_none()) {
            if slot.is_none_or(|slot| self.mentioned.contains(&slot) && !is_combined(slot)) {
                let printed = match item {
                    Item::Declaration(declaration) => self.variable(declaration),
                    Item::Expression(expr) => self.effect(expr),
                };
                lines.extend(printed.lines.into_iter().rev());
            }
        }
        lines.into_iter().rev().collect()
    }

    pub(super) fn variable_of(&self, place: &Expr) -> Option<Slot> {
        let site = self.site(place)?;
        site.slots.first().copied().filter(|_| site.input.is_some() || place.var().is_some())
    }

    /// Sets an induction variable: to `start` plus its steps, or else by adding them.
    fn counter(
        &mut self,
        level: usize,
        induction: &Induction,
        start: Option<&Expr>,
        is_set: bool,
    ) -> Option<String> {
        let (slot, ty) = (induction.slot, self.trace.slot_type(induction.slot).unqualified());
        let name = match slot {
            Slot::Local(_, var) => self.local_name(var),
            Slot::Cell(input) => self.cell_name(input),
            Slot::Result(_) => return None,
        };
        let steps = self.steps(level, induction, &ty, &name);
        let first = match (start, slot) {
            (Some(start), _)
                if start.constant() == Some(0) && matches!(steps, Some((BinaryOp::Add, _))) =>
            {
                None
            }
            (Some(start), _)
                if start
                    .as_written()
                    .ty
                    .int()
                    .zip(ty.int())
                    .is_none_or(|(from, to)| to.holds(from))
                    && start.as_written().ty.float().is_none() =>
            {
                Some(self.expr(start))
            }
            (Some(start), _) => Some(self.exactly(start)),
            (None, Slot::Cell(input)) if !is_set => Some(self.start_value(input)),
            (None, _) => {
                return steps.map(|(op, steps)| format!("{name} {}= {};", op.symbol(), steps.text));
            }
        };
        let value = match (first, steps) {
            (Some(first), Some((op, steps))) => apply(op, &first, &steps),
            (first, steps) => first.or(steps.map(|(_, steps)| steps))?,
        };
        let is_narrower =
            ty.int().is_some_and(|int| int.bits < 64) && !self.counts_in_int(level, induction);
        let value =
            if is_narrower { value.cast(&self.type_name(&ty, Space::Private)) } else { value };
        // A variable from outside is declared here if this is the first that the kernel does with it.
        let is_first = match slot {
            Slot::Cell(input) => {
                let outside = &self.plan.levels[..level];
                let is_earlier = |object| {
                    self.trace.accesses_of(object).any(|(at, _)| {
                        at + 1 < self.plan.traced(&self.plan.levels[level]).accesses.start
                    })
                };
                (outside.is_empty() || !is_earlier(self.plan.cells[&input].object))
                    && self.uses.remove(&Use::Cell(input))
            }
            _ => self.is_declared_in_header(level, slot),
        };
        let target = if is_first {
            self.declaration(&ty, &name, self.counter_space(induction))
        } else {
            name
        };
        Some(format!("{target} = {};", value.argument()))
    }

    /// Whether one of a level's variables may wrap. That is checked only of its counter.
    fn may_wrap(&self, level: usize) -> bool {
        self.program.language.wraps()
            && self.plan.traced(&self.plan.levels[level]).inductions.len() > 1
    }

    /// Whether a variable can be worked out in `int`, as no step on the way can overflow.
    fn counts_in_int(&self, level: usize, induction: &Induction) -> bool {
        self.is_narrow(level)
            && !self.plan.levels[level].is_ragged
            && !self.may_wrap(level)
            && self.trace.slot_type(induction.slot).int() == Some(IntType::INT)
            && matches!(induction.delta.constant(), Some(1 | -1))
    }

    fn is_declared_in_header(&self, level: usize, slot: Slot) -> bool {
        let init = self
            .plan
            .traced(&self.plan.levels[level])
            .stmt
            .as_loop()
            .and_then(|code| code.init.as_ref());
        matches!(init.map(|init| &init.kind), Some(StmtKind::Declare(found)) if found.iter().any(|own| Slot::Local(FrameId::ROOT, own.var) == slot))
    }

    fn counter_space(&self, induction: &Induction) -> Space {
        induction.object.map_or(Space::Private, |object| self.array_space(object))
    }

    /// How far a variable has moved by this thread's iteration, and whether up or down.
    fn steps(
        &mut self,
        level: usize,
        induction: &Induction,
        ty: &Type,
        name: &str,
    ) -> Option<(BinaryOp, Code)> {
        let item = ty.pointee().and_then(|target| flattened(target).element_count()).unwrap_or(1);
        let delta = induction.delta.divide(&i128::from(item).into()).0;
        if self.side == Side::Host && !delta.is_zero() {
            self.uses.insert(Use::Iteration);
        }
        let mut index = Code::atom(self.index_name(level));
        let in_int = self.counts_in_int(level, induction);
        if level == self.plan.cut_level()
            && self.side == Side::Device
            && self.plan.is_divisible()
            && !delta.is_zero()
        {
            self.needs_part_start = true;
            let start = Code::atom(self.part_start());
            index = apply(BinaryOp::Add, &if in_int { start.cast("int") } else { start }, &index);
        } else if self.is_narrow(level) && !in_int {
            index = index.cast(self.wide());
        }
        if self.may_wrap(level) && ty.int().is_some_and(|int| int.bits == 64) {
            index = self.wrapping(index, ty);
        }
        Some(match delta.constant() {
            Some(0) => return None,
            Some(step) => {
                let size = if step.abs() == 1 {
                    index
                } else {
                    Code::atom(step.abs().to_string()).times(&index)
                };
                (if step < 0 { BinaryOp::Subtract } else { BinaryOp::Add }, size)
            }
            None if self.side == Side::Host => (BinaryOp::Add, self.formula(&delta).times(&index)),
            None => {
                let step = self
                    .names
                    .fresh(Key::Made(format!("{level} {name} step")), &format!("{name}_step"));
                self.formulas.push((step.clone(), delta));
                (BinaryOp::Add, Code::atom(step).times(&index))
            }
        })
    }

    /// The value that a scalar or a pointer from outside has before the loop.
    fn start_value(&mut self, input: InputId) -> Code {
        match self.trace.object_of(&ObjectKind::Pointee(input)) {
            Some(object) => self.array(object),
            None => self.value(input),
        }
    }

    fn is_accumulator(&self, input: InputId) -> bool {
        self.fold(input).is_some() || self.is_sentinel(input)
    }

    /// Declares the variables from outside of which this iteration has its own, among the `wanted`.
    pub(super) fn own_variables(&mut self, wanted: impl Fn(&Self, InputId) -> bool) -> Lines {
        let mut lines = Vec::new();
        for used in self.uses.clone() {
            match used {
                Use::Cell(input) if wanted(self, input) => {
                    let (slot, name) = (Slot::Cell(input), self.cell_name(input));
                    let declared = self.declaration(
                        &self.trace[input].ty.unqualified(),
                        &name,
                        self.plan.slot_space(slot),
                    );
                    // An inspection starts it as a thread does, and so touches all that a thread may.
                    let start = self
                        .is_accumulator(input)
                        .then(|| format!(" = {}", self.neutral(input).argument()));
                    lines.push(format!("{declared}{};", start.unwrap_or_default()));
                    lines.extend(
                        self.has_slot(slot)
                            .then(|| format!("const void *{} = NULL;", self.slot_name(slot))),
                    );
                }
                Use::Array(object) if self.plan.private_arrays.contains(&object) => {
                    let (name, ty) = (
                        self.array_name(object),
                        self.trace[object].input().map(|input| &self.trace[input].ty),
                    );
                    lines.extend(
                        ty.map(|ty| format!("{};", self.declaration(ty, &name, Space::Private))),
                    );
                }
                Use::Array(object)
                    if self.side == Side::Device
                        && self.plan.buffers[&object].direction == Direction::Scratch =>
                {
                    let length = [self.array_part(object, "end"), self.array_part(object, "first")]
                        .join(" - ");
                    let offset =
                        Code::atom(self.index_name(0)).times(&Code::atom(format!("({length})")));
                    if self.repeats() {
                        let copies = self.array_part(object, "copies");
                        lines.push(format!("{} = {copies};", self.array_name(object)));
                    }
                    lines.push(self.shift(object, BinaryOp::Add, &offset));
                    continue;
                }
                Use::Missed if self.carries_misses() => continue,
                Use::Missed => lines.push(format!("int {} = 0;", self.names.made("missed"))),
                Use::Cell(_) => {}
                _ => continue,
            }
            self.uses.remove(&used);
        }
        lines
    }

    /// Moves the pointer to an object by a number of elements.
    pub(super) fn shift(&mut self, object: ObjectId, op: BinaryOp, by: &Code) -> String {
        let name = Code::atom(self.array_name(object));
        if self.item_type(object).array().is_none() {
            return format!("{};", name.assigned(&format!("{}=", op.symbol()), by).text);
        }
        // As a pointer, the way there would lead out of the first row.
        let size = Code::atom(format!(
            "sizeof({})",
            self.type_name(&self.trace[object].element, Space::Private)
        ));
        let moved = apply(op, &name.cast("size_t"), &by.times(&size));
        format!("{};", name.assigned("=", &moved.cast(&self.array_declaration(object, ""))).text)
    }
}
