//! Elements such as `part[id]`, in which a thread keeps a partial result. Through a pointer to one,
//! its updates are a reduction, where they would otherwise be atomic.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{declared, same_expr};
use kernlift_ir::{BinaryOp, Expr, ExprKind, Program, Span, Stmt, VarId, edit_exprs};

use super::replay::Rewriter;
use super::survey::{nodes, reached};
use crate::build::{copy, declaration, node};

/// The array or pointer in which a place lies, if its address takes no load and cannot change.
fn base(place: &Expr, changed: &BTreeSet<VarId>) -> Option<VarId> {
    let varies = |part: &Expr| match part.kind {
        ExprKind::Var(var) => changed.contains(&var),
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply, ..) => false,
        _ => !matches!(part.kind, ExprKind::Int { .. } | ExprKind::Convert { .. }),
    };
    match &place.kind {
        ExprKind::Member(whole, _) => base(whole, changed),
        ExprKind::Index(pointer, index) if !index.any(&varies) => match &pointer.kind {
            ExprKind::Decay(array) => array.var().or_else(|| base(array, changed)),
            _ => pointer.var().filter(|_| !varies(pointer)),
        },
        _ => None,
    }
}

/// The fixed numbers that a loop changes, of the arrays that it uses in no other way.
fn slots(program: &Program, share: &Stmt) -> Vec<Expr> {
    let all: Vec<_> = reached(program, share).into_iter().flat_map(nodes).collect();
    let mut changed = BTreeSet::from_iter(declared(share));
    changed.extend(all.iter().filter_map(|found| match &found.kind {
        ExprKind::AddressOf(place) => place.var(),
        _ => found.target()?.var(),
    }));
    let mut own = Vec::new();
    share.walk_exprs(&mut |found| own.push(found));
    let mut slots = Vec::<(&Expr, VarId)>::new();
    for place in own.iter().filter_map(|found| found.target()).filter(|it| it.ty.is_arithmetic()) {
        if !slots.iter().any(|(known, _)| same_expr(known, place)) {
            slots.extend(base(place, &changed).map(|var| (place, var)));
        }
    }
    let is_whole = |var: VarId| {
        let is_slot =
            |found: &&&Expr| slots.iter().any(|(slot, of)| *of == var && same_expr(slot, found));
        !changed.contains(&var)
            && all.iter().filter(|found| found.var() == Some(var)).count()
                == own.iter().filter(is_slot).count()
    };
    slots.iter().filter(|(_, var)| is_whole(*var)).map(|(place, _)| copy(place)).collect()
}

impl Rewriter<'_, '_> {
    /// Has a thread's share use pointers to its slots, and gives their declarations.
    pub fn point_to_slots(&mut self, share: &mut Stmt, span: Span) -> Vec<Stmt> {
        let slots = slots(self.survey.program, share);
        let pointed = slots.into_iter().map(|place| {
            let ty = place.ty.clone().pointer_to();
            let pointer = self.new_variable("partial", ty.clone(), span);
            edit_exprs(share, &mut |found| {
                if same_expr(found, &place) {
                    let given = self.variable(pointer, found.span);
                    *found = node(ExprKind::Deref(given.into()), place.ty.clone(), found.span);
                }
            });
            declaration(pointer, Some(node(ExprKind::AddressOf(place.into()), ty, span)), span)
        });
        pointed.collect()
    }
}
