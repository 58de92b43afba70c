//! Java evaluates operands from left to right, and C in any order. Where that could be told, the
//! earlier operand goes into a temporary first.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Expr, ExprKind, Stmt, Storage, VarId};

use super::Lowerer;
use crate::syntax::Syntax;

/// A variable, or with `None` what lies in any array or object.
type Cell = Option<VarId>;

#[derive(Clone, Default)]
pub(super) struct Effects {
    reads: BTreeSet<Cell>,
    writes: BTreeSet<Cell>,
    /// Whether it sets a part of one of the function's own arrays or structs, which no caller can tell.
    writes_own: bool,
}

impl Effects {
    pub fn is_pure(&self) -> bool {
        self.writes.is_empty() && !self.writes_own
    }

    /// Whether it writes something that `other` uses.
    pub fn disturbs(&self, other: &Effects) -> bool {
        self.written().any(|cell| other.reads.contains(&cell) || other.written().contains(&cell))
    }

    fn written(&self) -> impl Iterator<Item = Cell> {
        self.writes.iter().copied().chain(self.writes_own.then_some(None))
    }

    pub fn writes(&self, place: &Expr) -> bool {
        self.written().contains(&place.var())
    }

    pub fn reads(&self, var: VarId) -> bool {
        self.reads.contains(&Some(var))
    }
}

impl<'a> Lowerer<'a> {
    fn note(&self, node: &Expr, effects: &mut Effects) {
        match node.target().map(|target| (target.var(), target.root_variable())) {
            Some((None, Some(_))) => effects.writes_own = true,
            target => effects.writes.extend(target.map(|(var, _)| var)),
        }
        if node.ty.record().is_some() || matches!(node.kind, ExprKind::Member(..)) {
            effects.reads.insert(None);
        }
        match &node.kind {
            ExprKind::Var(var) => drop(effects.reads.insert(Some(*var))),
            ExprKind::Index(..) if node.ty.is_arithmetic() && !self.is_length(node) => {
                effects.reads.insert(None);
            }
            ExprKind::Call(function, _) => {
                let called = self.effects.get(function).cloned().unwrap_or_default();
                effects.reads.extend(called.reads);
                effects.writes.extend(called.writes);
            }
            _ => {}
        }
    }

    fn is_length(&self, place: &Expr) -> bool {
        match &place.kind {
            ExprKind::Index(table, _) => self.is_length(table),
            _ => place.var().is_some_and(|var| self.lengths.contains_key(&var)),
        }
    }

    pub(super) fn effects_of(&self, expr: &Expr) -> Effects {
        let mut effects = Effects::default();
        expr.walk(&mut |node| self.note(node, &mut effects));
        effects
    }

    pub(super) fn effects_in(&self, stmt: &Stmt) -> Effects {
        let mut effects = Effects::default();
        stmt.walk_exprs(&mut |node| self.note(node, &mut effects));
        effects
    }

    /// What the callers of a function with this body can tell.
    pub(super) fn effects_outside(&self, body: &Stmt) -> Effects {
        let mut effects = Effects { writes_own: false, ..self.effects_in(body) };
        for cells in [&mut effects.reads, &mut effects.writes] {
            cells.retain(|place| {
                place.is_none_or(|var| self.program[var].storage == Storage::Static)
            });
        }
        effects
    }

    /// Puts a temporary in the place of `expr`, and gives the assignment that sets it.
    pub(super) fn set_aside(&mut self, expr: &mut Expr, at: Syntax<'a>) -> Expr {
        let name = format!(
            "operand.{}",
            self.frame.lasting_temporaries + self.frame.temporaries.len() + 1
        );
        let var = self.add_variable(name, expr.ty.clone(), at);
        self.frame.temporaries.push(var);
        let value = std::mem::replace(expr, self.read(var, at));
        let target = self.read(var, at);
        self.assign(target, value, at)
    }

    /// The assignments after which `operands` may be evaluated in any order.
    pub(super) fn ordered(&mut self, operands: Vec<&mut Expr>, at: Syntax<'a>) -> Vec<Expr> {
        let effects: Vec<_> = operands.iter().map(|operand| self.effects_of(operand)).collect();
        let mut first = Vec::new();
        for (number, operand) in operands.into_iter().enumerate() {
            let current = &effects[number];
            if effects[number + 1..]
                .iter()
                .any(|later| current.disturbs(later) || later.disturbs(current))
            {
                first.push(self.set_aside(operand, at));
            }
        }
        first
    }

    /// `last`, once `first` have been evaluated.
    pub(super) fn after(&mut self, first: Vec<Expr>, last: Expr, at: Syntax<'a>) -> Expr {
        let all = first.into_iter().chain([last]).reduce(|before, next| {
            let ty = next.ty.clone();
            self.expr(ExprKind::Binary(BinaryOp::Comma, Box::new(before), Box::new(next)), ty, at)
        });
        all.expect("there is a last one")
    }
}
