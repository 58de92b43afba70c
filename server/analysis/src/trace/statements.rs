//! Statements other than loops.

use std::mem::{replace, take};

use kernlift_ir::limits::CASES;
use kernlift_ir::{
    BinaryOp, Code, Construct, Declaration, Expr, ExprKind, Initializer, Length, Promise, Stmt,
    StmtKind, SwitchCase, Var,
};

use super::value::{Place, State, Value};
use super::{Outcome, Tracer};
use crate::model::{Purpose, Slot};
use crate::rare::{RareBranch, rare_node};
use crate::symbolic::{Cond, Poly};
use crate::syntax::{capacity, is_pure, labels, settled_branch};
use crate::update::{self, Fold, Update};

impl<'p> Tracer<'p, '_> {
    pub(super) fn statement(&mut self, stmt: &'p Stmt) -> Outcome<()> {
        match &stmt.kind {
            StmtKind::Empty => Ok(()),
            StmtKind::Expr(node) if rare_node(stmt).is_some() => {
                self.rare_path(node, Cond::TRUE)?;
                self.leave();
                Ok(())
            }
            StmtKind::Expr(expr) => update::operands_of(BinaryOp::Comma, expr)
                .into_iter()
                .try_for_each(|part| self.effect(part)),
            StmtKind::Declare(declarations) => {
                declarations.iter().try_for_each(|found| self.declaration(found))
            }
            StmtKind::Block(body) => self.block(body),
            StmtKind::Extracted(_, body) => self.statement(body),
            StmtKind::Labeled(label, body) => {
                let (arrived, others): (Vec<_>, Vec<_>) = take(&mut self.jumps.gotos)
                    .into_iter()
                    .partition(|(target, _)| target == label);
                self.jumps.gotos = others;
                self.rejoin(arrived.into_iter().map(|(_, state)| state).collect());
                self.statement(body)
            }
            StmtKind::Goto(label) if self.labels_ahead.contains(&&**label) => {
                let state = self.leave();
                self.jumps.gotos.push((label.clone(), state));
                Ok(())
            }
            StmtKind::If { condition, yes, no } => {
                if let Some(branch) = settled_branch(stmt) {
                    return branch.map_or(Ok(()), |branch| self.statement(branch));
                }
                if let Some(branch) = RareBranch::of(stmt) {
                    return self.rare_branch(branch);
                }
                if let Some(update) = update::of_if(self.program, stmt) {
                    let position = update.keys.map(|_| update.occurrences[0]);
                    let first_key =
                        update.keys.filter(|_| update.sentinel.is_some()).map(|[key, _]| key);
                    self.label(update);
                    // A thread notes its candidate's value even where the sentinel spares it the comparison.
                    if let Some(key) = first_key {
                        let (tests, outer) =
                            (update::operands_of(BinaryOp::And, condition), self.state.clone());
                        for test in &tests[..tests.len() - 1] {
                            let holds = self.truth(test)?;
                            self.state = take(&mut self.state).assuming(holds);
                        }
                        self.speculate(key)?;
                        self.state = outer;
                    }
                    position.map_or(Ok(()), |position| self.rewind(position))?;
                }
                let cond = self.truth(condition)?;
                let branch = |holds| if holds { Some(&**yes) } else { no.as_deref() };
                self.fork(&cond, |tracer, holds| {
                    branch(holds).map_or(Ok(()), |found| tracer.statement(found))
                })
                .map(drop)
            }
            StmtKind::Loop(found) => self.run_loop(stmt, found),
            StmtKind::Switch { selector, cases } => self.switch(selector, cases),
            StmtKind::Break => {
                let state = self.leave();
                self.jumps.breaks.push(state);
                Ok(())
            }
            StmtKind::Continue => {
                let state = self.leave();
                self.jumps.continues.push(state);
                Ok(())
            }
            StmtKind::Return(value) => {
                if let Some(value) = value {
                    let value = self.value(value)?;
                    self.materialise(&value)?;
                    self.bind(Slot::Result(self.frame), value);
                }
                let state = self.leave();
                self.jumps.returns.push(state);
                Ok(())
            }
            StmtKind::Goto(label) => self.refuse_with(
                Code::Construct,
                stmt.span,
                format!("goto {label} jumps backwards, into a block or past a declaration"),
                "write the jump with if, continue or an inner break",
            ),
            StmtKind::Unsupported(unsupported) => {
                self.refuse(unsupported.code, stmt.span, unsupported.reason.clone())
            }
        }
    }

    fn block(&mut self, body: &'p [Stmt]) -> Outcome<()> {
        let outer = self.labels_ahead.len();
        for (at, child) in body.iter().enumerate() {
            // C++ may not jump past a declaration.
            let reachable = body[at + 1..]
                .iter()
                .take_while(|later| !matches!(later.kind, StmtKind::Declare(_)));
            self.labels_ahead.extend(reachable.flat_map(labels));
            self.statement(child)?;
            self.hand_on(child);
            self.labels_ahead.truncate(outer);
        }
        Ok(())
    }

    /// Takes the present state for a jump. What follows the jump is traced as unreachable.
    fn leave(&mut self) -> State {
        let rest = self.state.clone().assuming(Cond::FALSE);
        replace(&mut self.state, rest)
    }

    fn label(&mut self, update: Update<'p>) {
        let known = self.trace.updates.iter().position(|known| known.store.id == update.store.id);
        let at = known.unwrap_or(self.trace.updates.len());
        self.purposes
            .extend(update.occurrences.iter().map(|place| (place.id, Purpose::Accumulator(at))));
        self.purposes
            .extend(update.companions.iter().map(|place| (place.id, Purpose::Companion(at))));
        if known.is_none() {
            self.trace.updates.push(update);
        }
    }

    /// The scalar from outside that `place` is, if it may be taken for an accumulator.
    fn accumulator(&mut self, place: &'p Expr) -> Outcome<Option<Slot>> {
        let [(_, Place::Private { slot: slot @ Slot::Scalar(input), .. })] =
            self.places(place)?[..]
        else {
            return Ok(None);
        };
        if self.decisions.plain.contains(&input) {
            return Ok(None);
        }
        self.presumed.insert(input);
        Ok(Some(slot))
    }

    /// Gives the position of an extreme the value that each thread starts it with. Any later one has
    /// been a candidate, so that what is read at it counts as read already.
    fn rewind(&mut self, position: &'p Expr) -> Outcome<()> {
        if let Some(slot) = self.accumulator(position)?
            && let Some(start) = self.before_loop.get(&slot)
        {
            self.state.values.insert(slot, start.clone());
        }
        Ok(())
    }

    /// Labels the update of an element in `slot = count[bin]++`, if that is atomic in a loop whose iterations may run in any order.
    fn label_capture(&mut self, expr: &'p Expr) -> Outcome<()> {
        let (program, ExprKind::Assign(_, value)) = (self.program, &expr.kind) else {
            return Ok(());
        };
        let is_atomic = program.directives_around(expr.span).any(|it| it.is(Construct::Atomic));
        let is_free = program.directives_on(self.trace.selected).any(|directive| {
            directive.is_binding
                && directive.promise == Promise::Independent
                && directive.problem.is_none()
        });
        let update = update::of_expr(program, value.as_written()).filter(|update| {
            let is_sum =
                update.fold == Fold::Operator(BinaryOp::Add) && update.store.ty.int().is_some();
            is_atomic
                && is_free
                && is_sum
                && update.occurrences.len() == 1
                && is_pure(program, update.occurrences[0])
                && update
                    .single
                    .is_some_and(|it| it.operand.is_none_or(|term| is_pure(program, term)))
        });
        let Some(update) = update else { return Ok(()) };
        if let [(_, Place::Memory(location))] = &self.places(update.occurrences[0])?[..]
            && !location.offset.is_zero()
        {
            self.label(Update { is_captured: true, ..update });
        }
        Ok(())
    }

    /// An expression whose value is not used.
    fn effect(&mut self, expr: &'p Expr) -> Outcome<()> {
        let is_labelled = expr.target().is_some_and(|target| {
            matches!(self.purposes.get(&target.id), Some(Purpose::Companion(_)))
        });
        let Some(update) = update::of_expr(self.program, expr).filter(|_| !is_labelled) else {
            self.label_capture(expr)?;
            return self.value(expr).map(drop);
        };
        let (fold, occurrences) = (update.fold, update.occurrences.clone());
        self.label(update);
        // Each thread starts `all = all && test` afresh, and so runs the test whatever came before.
        if let (Fold::Operator(op @ (BinaryOp::And | BinaryOp::Or)), ExprKind::Assign(..)) =
            (fold, &expr.kind)
            && let Some(slot) = self.accumulator(occurrences[0])?
        {
            self.state.values.insert(slot, Value::Int(i128::from(op == BinaryOp::And).into()));
            self.speculate(expr)?;
            let result = self.unknown(&occurrences[0].ty);
            self.state.values.insert(slot, result);
            return Ok(());
        }
        self.value(expr).map(drop)
    }

    /// Traces what a thread evaluates even where the loop does not.
    fn speculate(&mut self, expr: &'p Expr) -> Outcome<()> {
        let outer = replace(&mut self.is_speculating, true);
        self.value(expr)?;
        self.is_speculating = outer;
        Ok(())
    }

    /// Whether the launcher can check that a variable-length array fits the room that a thread gives it.
    fn fits_capacity(&mut self, var: &'p Var) -> Outcome<bool> {
        let (Some((_, Length::Variable(length))), Some(capacity)) =
            (var.ty.array(), capacity(&var.ty))
        else {
            return Ok(false);
        };
        if !is_pure(self.program, length) {
            return Ok(false);
        }
        let margin = Poly::from(i128::from(capacity)) - self.array_length(length)?;
        Ok(self.trace.establish(
            &self.state.condition(),
            &[margin],
            true,
            &format!("{} fits into a thread's own memory", var.name),
        ))
    }

    fn declaration(&mut self, declaration: &'p Declaration) -> Outcome<()> {
        let var = &self.program[declaration.var];
        let is_plain = declaration.initializer.is_none() && var.ty.element().pointee().is_none();
        if is_plain && self.declare_in_arena(declaration.var)? {
            self.declare(self.frame, declaration.var);
            return self.check_type(var.ty.element(), &var.name, var.span);
        }
        if var.ty.element_count().is_none() && !self.fits_capacity(var)? {
            let reason =
                format!("{} is an array whose length is not known before the loop", var.name);
            return self.refuse_with(Code::LocalArray, var.span, reason, "give it a fixed length, or allocate it before the loop and fill it in each iteration");
        }
        if var.ty.array().is_some() && var.ty.element().pointee().is_some() {
            return self.refuse(
                Code::LocalArray,
                var.span,
                format!("{} is a local array of pointers", var.name),
            );
        }
        let slot = self.declare(self.frame, declaration.var);
        let value = match &declaration.initializer {
            Some(initializer) => self.received_by(Some(declaration.var), |tracer| {
                tracer.initialised(initializer, &var.ty)
            })?,
            None if var.ty.pointee().is_some() => Value::Pointer(Vec::new()),
            None => Value::Unknown,
        };
        if !matches!(value.place(), Some(Place::Outer(_))) {
            self.check_type(&var.ty, &var.name, var.span)?;
        }
        if let (Value::Int(_), Some(Initializer::Value(given))) = (&value, &declaration.initializer)
        {
            self.advance(slot, Some(given.id), &Value::Unknown, &value);
        }
        self.bind(slot, value);
        Ok(())
    }

    /// C++ may not jump past a declaration, so that each case becomes a block of its own.
    fn check_case_scopes(&self, cases: &[SwitchCase]) -> Outcome<()> {
        for (at, case) in cases.iter().enumerate() {
            let declarations = case.body.iter().flat_map(|stmt| {
                if let StmtKind::Declare(found) = &stmt.kind { &found[..] } else { &[] }
            });
            for declaration in declarations {
                let mut is_shared = false;
                for later in cases[at + 1..].iter().flat_map(|later| &later.body) {
                    later.walk_exprs(&mut |node| is_shared |= node.var() == Some(declaration.var));
                }
                if is_shared {
                    let var = &self.program[declaration.var];
                    return self.refuse_with(
                        Code::Construct,
                        var.span,
                        format!("{} is declared in one case and used in another", var.name),
                        "declare it before the switch",
                    );
                }
            }
        }
        Ok(())
    }

    fn switch(&mut self, selector: &'p Expr, cases: &'p [SwitchCase]) -> Outcome<()> {
        if cases.iter().map(|case| case.labels.len()).sum::<usize>() > CASES {
            return self.too_large(&format!("a switch has more than {CASES} cases"));
        }
        self.check_case_scopes(cases)?;
        let value = self.exact(selector)?;
        let is = |label: &Expr| Cond::equal(&value, label.constant().unwrap_or_default());
        let unlisted =
            Cond::any(cases.iter().flat_map(|case| case.labels.iter().flatten().map(is))).negated();
        let (entry, outer_breaks) = (self.leave(), take(&mut self.jumps.breaks));
        let jumps_before = self.jumps.continues.len() + self.jumps.exits().count();
        for case in cases {
            let chosen = Cond::any(
                case.labels.iter().map(|label| label.as_ref().map_or_else(|| unlisted.clone(), is)),
            );
            self.rejoin(vec![entry.clone().assuming(chosen)]);
            case.body.iter().try_for_each(|child| self.statement(child))?;
        }
        let mut exits = replace(&mut self.jumps.breaks, outer_breaks);
        if cases.iter().all(|case| case.labels.iter().all(Option::is_some)) {
            exits.push(entry.clone().assuming(unlisted));
        }
        self.rejoin(exits);
        if self.jumps.continues.len() + self.jumps.exits().count()
            == jumps_before + self.jumps.breaks.len()
        {
            self.state.path = entry.path;
        }
        Ok(())
    }
}
