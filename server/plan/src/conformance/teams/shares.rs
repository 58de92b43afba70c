//! Runs a loop one thread's share at a time, as `schedule(static)` divides it, or as the threads do themselves.

use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{
    BinaryOp, Expr, ExprKind, IntType, Program, Span, Stmt, StmtId, StmtKind, Type, VarId,
    edit_exprs,
};

use super::followers::Divided;
use super::replay::Rewriter;
use super::survey::bare;
use crate::build::{assignment, binary, converted, copy, declaration, int};

/// The runtime's function that gives the counter's value at the start of a thread's share.
const SHARE_START: &str = "kernlift_share_start";

/// `for (counter = first; counter < end; counter += step)`, or the same downwards.
#[derive(Clone, Copy)]
pub struct Counted<'p> {
    counter: VarId,
    first: &'p Expr,
    bound: &'p Expr,
    /// Whether the counter gets to the bound.
    is_closed: bool,
    step: i128,
}

impl<'p> Counted<'p> {
    pub fn of(program: &Program, stmt: &'p Stmt) -> Option<Counted<'p>> {
        let code = stmt.as_loop()?;
        let (counter, first) = match &code.init.as_ref()?.kind {
            StmtKind::Declare(all) if all.len() == 1 => {
                (all[0].var, *all[0].initializer.as_ref()?.values().first()?)
            }
            StmtKind::Expr(Expr { kind: ExprKind::Assign(place, value), .. }) => {
                (place.var()?, &**value)
            }
            _ => return None,
        };
        let is_counter = |value: &Expr| bare(value).var() == Some(counter);
        let (op, step) = match &code.step.as_ref()?.kind {
            ExprKind::Step { op, target, .. } if is_counter(target) => (*op, 1),
            ExprKind::Update { op, target, value, .. } if is_counter(target) => {
                (*op, value.constant()?)
            }
            ExprKind::Assign(target, sum) if is_counter(target) => match &bare(sum).kind {
                ExprKind::Binary(op, left, value) if is_counter(left) => (*op, value.constant()?),
                _ => return None,
            },
            _ => return None,
        };
        let step = match op {
            BinaryOp::Add => step,
            BinaryOp::Subtract => -step,
            _ => return None,
        };
        let (test, bound) = match &code.condition.as_ref()?.kind {
            ExprKind::Binary(test, left, bound) if is_counter(left) => (*test, &**bound),
            ExprKind::Binary(test, bound, right) if is_counter(right) => {
                (test.mirrored(), &**bound)
            }
            _ => return None,
        };
        let is_closed = match (test, step.signum()) {
            (BinaryOp::Less, 1) | (BinaryOp::Greater, -1) | (BinaryOp::NotEqual, 1 | -1) => false,
            (BinaryOp::LessEqual, 1) | (BinaryOp::GreaterEqual, -1) => true,
            _ => return None,
        };
        let is_plain = |value: &Expr| {
            value.ty.int().is_some()
                && is_pure(program, value)
                && !value.any(&|node| node.var() == Some(counter))
        };
        (is_plain(first) && is_plain(bound) && i32::try_from(step).is_ok()).then_some(Counted {
            counter,
            first,
            bound,
            is_closed,
            step,
        })
    }
}

impl Rewriter<'_, '_> {
    /// The counter's value at the start of the share of the thread with this number.
    fn share_start(&mut self, scope: StmtId, counted: &Counted, thread: Expr) -> Expr {
        let (span, long) = (thread.span, Type::from(IntType::LONG_LONG));
        let number = |value| converted(int(value, span), &long);
        let [first, mut end] = [counted.first, counted.bound].map(|it| converted(copy(it), &long));
        if counted.is_closed {
            let op = if counted.step > 0 { BinaryOp::Add } else { BinaryOp::Subtract };
            end = binary(op, end, number(1));
        }
        let size = self.variable(self.sizes[&scope], span);
        let arguments = vec![first, end, number(counted.step), thread, size];
        let start = self.call(SHARE_START, long, arguments, span);
        converted(start, &self.program[counted.counter].ty)
    }

    /// Keeps a loop to the share of one `thread`, and gives the declarations of its bounds.
    fn narrow(
        &mut self,
        share: &mut Stmt,
        scope: StmtId,
        counted: &Counted,
        thread: &Expr,
    ) -> Vec<Stmt> {
        let (span, ty) = (thread.span, &self.survey.program[counted.counter].ty);
        let next = binary(BinaryOp::Add, thread.clone(), int(1, span));
        let [from, to] = ["from", "to"].map(|name| self.new_variable(name, ty.clone(), span));
        if let StmtKind::Loop(code) = &mut share.kind {
            let test = if counted.step > 0 { BinaryOp::Less } else { BinaryOp::Greater };
            let [counter, to] =
                [counted.counter, to].map(|it| self.variable(it, counted.bound.span));
            code.condition = Some(binary(test, counter, to));
        }
        edit_exprs(share, &mut |found| {
            if found.id == counted.first.id {
                *found = self.variable(from, found.span);
            }
        });
        vec![
            declaration(from, Some(self.share_start(scope, counted, thread.clone())), span),
            declaration(to, Some(self.share_start(scope, counted, next)), span),
        ]
    }

    pub fn divide(&mut self, divided: &Divided) {
        let (Divided { part, counted, variables }, survey) = (divided, self.survey);
        let span = Span { end: part.stmt.span.start, ..part.stmt.span };
        for var in variables.keys() {
            self.program.vars[var.0 as usize].ty.is_const = false;
        }
        // A thread's variables, each beside the place where it waits.
        let pairs = |this: &Self, thread: Expr| {
            let pair = |(&var, &is_changed)| {
                let item = this.item(part.scope, var, thread.clone())?;
                Some((this.variable(var, span), item, is_changed))
            };
            variables.iter().filter_map(pair).collect::<Vec<_>>()
        };
        let shares = self.for_threads(part.scope, 0, span, |this, thread| {
            let (number, mut share) = (this.variable(thread, span), part.stmt.clone());
            let bounds = counted.map(|it| this.narrow(&mut share, part.scope, &it, &number));
            let mut body = bounds.unwrap_or_default();
            edit_exprs(&mut share, &mut |found| {
                if survey.numbers.contains(&found.id) {
                    *found = this.variable(thread, found.span);
                }
            });
            let own = pairs(this, number);
            body.extend(own.iter().cloned().map(|(var, item, _)| assignment(var, item)));
            body.extend(this.point_to_slots(&mut share, span));
            body.push(share);
            let changed = own.into_iter().filter(|(.., is_changed)| *is_changed);
            body.extend(changed.map(|(var, item, _)| assignment(item, var)));
            body
        });
        let own = pairs(self, int(0, span));
        let saved = own.iter().cloned().map(|(var, item, _)| assignment(item, var));
        let restored = own.iter().cloned().map(|(var, item, _)| assignment(var, item));
        let all: Vec<_> = saved.chain([shares]).chain(restored).collect();
        self.edit(part.scope, part.stmt.id, |stmt| {
            *stmt = Stmt::new(StmtKind::Block(all.clone()), stmt.span)
        });
    }
}
