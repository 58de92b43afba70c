//! One iteration on its own: the loops' variables are worked out from its number.

use std::ops::Range;

use itertools::{Either, Itertools};
use kernlift_analysis::syntax::statements;
use kernlift_analysis::{FrameId, Induction, InputId, ObjectId, ObjectKind, Slot, operands_of};
use kernlift_ir::{self as ir, BinaryOp, Declaration, ExprKind, Initializer, IntType, StmtKind};
use kernlift_kir::{Expr, Stmt, Type, Variable, stmts};
use kernlift_plan::{Direction, Space};

use crate::code::statements::{comments, sequence};
use crate::code::types::flattened;
use crate::code::wrapping::wrapping;
use crate::lowerer::{Lowerer, Use};
use crate::names::Key;

/// One part of what starts a `for` loop.
struct Start<'s> {
    variable: Option<Slot>,
    value: Option<&'s ir::Expr>,
    code: Either<&'s Declaration, &'s ir::Expr>,
}

impl Lowerer<'_> {
    /// Gives distinct names to the variables of the scopes that the kernel merges.
    pub fn hoist(&mut self) {
        for level in &self.plan.levels {
            let Some(code) = self.plan.traced(level).stmt.as_loop() else { continue };
            for stmt in code.init.iter().chain(statements(&code.body)) {
                let StmtKind::Declare(declarations) = &stmt.kind else { continue };
                for &Declaration { var, .. } in declarations {
                    self.names.as_written(Key::Hoisted(var), &self.program[var].name);
                }
            }
        }
    }

    /// One iteration of the outermost `depth` levels.
    pub fn iteration(&mut self, depth: usize) -> Vec<Stmt> {
        let body = self.body_of(depth);
        self.headed(0..depth, body)
    }

    pub fn body_of(&mut self, depth: usize) -> Vec<Stmt> {
        let code = self.plan.traced(&self.plan.levels[depth - 1]).stmt.as_loop();
        code.map(|code| self.contents(&code.body)).unwrap_or_default()
    }

    /// `body` after what these levels do before their bodies, as far as it is needed.
    pub fn headed(&mut self, levels: Range<usize>, mut body: Vec<Stmt>) -> Vec<Stmt> {
        for (at, level) in levels.rev().map(|at| (at, &self.plan.levels[at])) {
            let stmt = self.plan.traced(level).stmt;
            let Some(code) = stmt.as_loop() else { continue };
            if let (true, Some(condition)) = (level.is_ragged, &code.condition) {
                body = vec![Stmt::when(self.expr(condition), body)];
            }
            for step in self.plan.steps_in_condition().into_iter().rev() {
                let variable = step.target().and_then(|target| self.variable_of(target));
                if variable.is_some_and(|slot| self.scope.mentioned.contains(&slot)) {
                    body.insert(0, self.expr(step).into());
                }
            }
            let counters = [self.counters(at, code.init.as_ref()), self.run_number()].concat();
            let before = level.prefix.iter().rev().map(|stmt| self.repeated(stmt)).collect_vec();
            let notes = stmt.comments.before.iter().filter(|_| at > 0).chain(&stmt.comments.beside);
            let notes = comments(notes.filter(|_| self.is_on_device()));
            body = [sequence(before.into_iter().rev()), notes, counters, body].concat();
        }
        body
    }

    fn starts<'s>(&self, init: Option<&'s ir::Stmt>) -> Vec<Start<'s>> {
        let declared = |declaration: &'s Declaration| Start {
            variable: Some(Slot::Local(FrameId::ROOT, declaration.var)),
            value: match &declaration.initializer {
                Some(Initializer::Value(value)) => Some(value),
                _ => None,
            },
            code: Either::Left(declaration),
        };
        let evaluated = |expr: &'s ir::Expr| match &expr.kind {
            ExprKind::Assign(target, value) => Start {
                variable: self.variable_of(target),
                value: Some(value),
                code: Either::Right(expr),
            },
            _ => Start { variable: None, value: None, code: Either::Right(expr) },
        };
        match init.map(|init| &init.kind) {
            Some(StmtKind::Declare(declarations)) => declarations.iter().map(declared).collect(),
            Some(StmtKind::Expr(expr)) => {
                operands_of(BinaryOp::Comma, expr).into_iter().map(evaluated).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Brings the variables of a level's header to this thread's iteration.
    fn counters(&mut self, level: usize, init: Option<&ir::Stmt>) -> Vec<Stmt> {
        let (starts, inductions) =
            (self.starts(init), &self.plan.traced(&self.plan.levels[level]).inductions);
        // A lone counter gets its start and its steps in one statement.
        let merged = inductions.iter().map(|induction| induction.slot).find(|&slot| {
            matches!(starts[..], [Start { variable, value: Some(_), .. }] if variable == Some(slot))
        });
        // The launcher starts a combined scalar off.
        let is_started =
            |input: &InputId| level == 0 && (self.is_on_device() || self.is_accumulator(*input));
        let started =
            self.plan.combined.iter().copied().filter(is_started).map(Slot::Scalar).collect_vec();
        let is_needed = |lowerer: &Self, slot: Slot| {
            lowerer.scope.mentioned.contains(&slot) && !started.contains(&slot)
        };
        let mut backwards = Vec::new();
        for induction in
            inductions.iter().rev().filter(|found| is_needed(self, found.slot)).collect_vec()
        {
            let start = starts
                .first()
                .and_then(|start| start.value)
                .filter(|_| merged == Some(induction.slot));
            let is_set =
                level > 0 || starts.iter().any(|start| start.variable == Some(induction.slot));
            backwards.extend(self.counter(level, induction, start, is_set));
        }
        for Start { variable, code, .. } in starts.into_iter().rev().filter(|_| merged.is_none()) {
            if variable.is_none_or(|slot| is_needed(self, slot)) {
                let lowered = match code {
                    Either::Left(declaration) => self.variable(declaration),
                    Either::Right(expr) => self.effect(expr),
                };
                backwards.extend(lowered.into_iter().rev());
            }
        }
        backwards.into_iter().rev().collect()
    }

    pub fn variable_of(&self, place: &ir::Expr) -> Option<Slot> {
        let site = self.site(place)?;
        site.slots.first().copied().filter(|_| site.input.is_some() || place.var().is_some())
    }

    /// Sets an induction variable: to `start` plus its steps, or else by adding them.
    fn counter(
        &mut self,
        level: usize,
        induction: &Induction,
        start: Option<&ir::Expr>,
        is_set: bool,
    ) -> Option<Stmt> {
        let (slot, ty) = (induction.slot, self.trace.slot_type(induction.slot).unqualified());
        let name = (!matches!(slot, Slot::Result(_))).then(|| self.variable_name(slot))?;
        let steps = self.steps(level, induction, &ty, &name);
        let is_widened = |written: &ir::Type| {
            written.int().zip(ty.int()).is_none_or(|(from, to)| to.holds(from))
                && written.float().is_none()
        };
        let first = match (start, slot) {
            (Some(start), _)
                if start.constant() == Some(0) && matches!(steps, Some((BinaryOp::Add, _))) =>
            {
                None
            }
            (Some(start), _) if is_widened(&start.as_written().ty) => Some(self.expr(start)),
            (Some(start), _) => Some(self.exactly(start)),
            (None, Slot::Scalar(input)) if !is_set => Some(self.start_value(input)),
            (None, _) => return steps.map(|(op, steps)| Expr::from(name).update(op, steps).into()),
        };
        let mut value = match (first, steps) {
            (Some(first), Some((op, steps))) => first.binary(op, steps),
            (first, steps) => first.or(steps.map(|(_, steps)| steps))?,
        };
        if ty.int().is_some_and(|int| int.bits < 64) && !self.counts_in_int(level, induction) {
            value = value.cast(self.ty(&ty, Space::Private));
        }
        if !self.is_first_set(level, slot) {
            return Some(Expr::from(name).assign(value).into());
        }
        let space = induction.object.map_or(Space::Private, |object| self.array_space(object));
        Some(Variable::new(self.ty(&ty, space), name).with_value(value).into())
    }

    /// Whether a level's header is where one of its variables gets declared. One from outside does
    /// if this is the first that the kernel does with it.
    fn is_first_set(&mut self, level: usize, slot: Slot) -> bool {
        let traced = self.plan.traced(&self.plan.levels[level]);
        let Slot::Scalar(input) = slot else {
            let init = traced.stmt.as_loop().and_then(|code| code.init.as_ref());
            return self
                .starts(init)
                .iter()
                .any(|start| start.code.is_left() && start.variable == Some(slot));
        };
        let mut accesses = self.trace.accesses_of(self.plan.scalars[&input].object);
        (level == 0 || !accesses.any(|(at, _)| at + 1 < traced.accesses.start))
            && self.scope.uses.remove(&Use::Scalar(input))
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

    /// How far a variable has moved by this thread's iteration, and whether up or down.
    fn steps(
        &mut self,
        level: usize,
        induction: &Induction,
        ty: &ir::Type,
        name: &str,
    ) -> Option<(BinaryOp, Expr)> {
        let item = ty.pointee().and_then(|target| flattened(target).element_count()).unwrap_or(1);
        let delta = Some(induction.delta.divide(&i128::from(item).into()).0)
            .filter(|delta| !delta.is_zero())?;
        if !self.is_on_device() {
            self.scope.uses.insert(Use::Iteration);
        }
        let (mut index, in_int) =
            (Expr::from(self.index_name(level)), self.counts_in_int(level, induction));
        if level == self.plan.cut_level() && self.is_on_device() && self.plan.is_divisible() {
            self.kernel.needs_part_start = true;
            let start = Expr::from(self.part_start());
            index = if in_int { start.cast(Type::int()) } else { start }.plus(index);
        } else if self.is_narrow(level) && !in_int {
            index = index.cast(Type::wide());
        }
        if self.may_wrap(level) && ty.int().is_some_and(|int| int.bits == 64) {
            index = wrapping(index, ty);
        }
        Some(match delta.constant() {
            Some(step) => constant_steps(step, index),
            None if !self.is_on_device() => (BinaryOp::Add, self.formula(&delta).times(index)),
            None => {
                let step = self
                    .names
                    .fresh(Key::Made(format!("{level} {name} step")), &format!("{name}_step"));
                self.kernel.formulas.push((step.clone(), delta));
                (BinaryOp::Add, Expr::from(step).times(index))
            }
        })
    }

    /// The value that a scalar or a pointer from outside has before the loop.
    pub fn start_value(&mut self, input: InputId) -> Expr {
        match self.trace.object_of(&ObjectKind::Pointee(input)) {
            Some(object) => self.array(object),
            None => self.value(input),
        }
    }

    fn is_accumulator(&self, input: InputId) -> bool {
        self.fold(input).is_some() || self.is_sentinel(input)
    }

    /// Declares the scalars from outside of which this iteration has its own, among the `wanted`.
    pub fn private_scalars(&mut self, wanted: impl Fn(&Self, InputId) -> bool) -> Vec<Stmt> {
        let mut code = Vec::new();
        for used in self.scope.uses.clone() {
            let Use::Scalar(input) = used else { continue };
            if wanted(self, input) {
                code.extend(self.private_scalar(input));
                self.scope.uses.remove(&used);
            }
        }
        code
    }

    fn private_scalar(&mut self, input: InputId) -> Vec<Stmt> {
        let (slot, name) = (Slot::Scalar(input), self.scalar_name(input));
        let ty = self.unqualified(&self.trace[input].ty, self.plan.slot_space(slot));
        // An inspection starts it as a thread does, and so touches all that a thread may.
        let value = self.is_accumulator(input).then(|| self.neutral(input));
        let entry = self.entry_variable(slot).map(|entry| entry.with_value("NULL").into());
        [Variable { value, ..Variable::new(ty, name) }.into()].into_iter().chain(entry).collect()
    }

    /// The same for all its variables.
    pub fn private_variables(&mut self, wanted: impl Fn(&Self, InputId) -> bool) -> Vec<Stmt> {
        let mut code = Vec::new();
        for used in self.scope.uses.clone() {
            match used {
                Use::Scalar(input) if wanted(self, input) => {
                    code.extend(self.private_scalar(input))
                }
                Use::Array(object) if self.plan.private_arrays.contains(&object) => {
                    let (name, input) = (self.array_name(object), self.trace[object].input());
                    let ty = input.map(|input| self.ty(&self.trace[input].ty, Space::Private));
                    code.extend(ty.map(|ty| Variable::new(ty, name).into()));
                }
                Use::Array(object)
                    if self.is_on_device()
                        && self.plan.buffers[&object].direction == Direction::Scratch =>
                {
                    code.extend(self.copy_for_iteration(object));
                    continue;
                }
                Use::Missed if self.carries_misses() => continue,
                Use::Missed => {
                    code.extend(stmts!("int $missed = 0;", missed = self.names.made("missed")))
                }
                Use::Scalar(_) => {}
                _ => continue,
            }
            self.scope.uses.remove(&used);
        }
        code
    }

    /// Moves the pointer to an object by a number of elements.
    pub fn shift(&mut self, object: ObjectId, op: BinaryOp, by: Expr) -> Stmt {
        let name = Expr::from(self.array_name(object));
        if self.item_type(object).array().is_none() {
            return name.update(op, by).into();
        }
        name.assign(self.moved_by_bytes(object, op, by).cast(self.array_type(object))).into()
    }

    /// The address of an element in an array of rows, as a number. As a pointer, the way there would lead out of the first row.
    pub fn moved_by_bytes(&mut self, object: ObjectId, op: BinaryOp, by: Expr) -> Expr {
        let size = Expr::size_of(self.unqualified(&self.trace[object].element, Space::Private));
        Expr::from(self.array_name(object)).cast(Type::named("size_t")).binary(op, by.times(size))
    }
}

/// How far a counter with this `step` has moved by an iteration, and whether up or down.
pub fn constant_steps(step: i128, iteration: Expr) -> (BinaryOp, Expr) {
    let size = if step.abs() == 1 { iteration } else { Expr::from(step.abs()).times(iteration) };
    (if step < 0 { BinaryOp::Subtract } else { BinaryOp::Add }, size)
}
