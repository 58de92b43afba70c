//! The arrays that a block's code declares, and that stay on the device until their scope ends.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::has;
use kernlift_ir::{Expr, ExprKind, Program, Stmt, StmtKind, Storage, Type, VarId};

use super::Block;

/// An array of up to this many bytes is copied for each launch, and the host's code needs no marks for it.
const LARGEST_COPIED: u64 = 64;

/// Whether `expr` hands on the address of an array, and does not just pick an item.
fn lends(expr: &Expr, var: VarId) -> bool {
    match &expr.kind {
        ExprKind::AddressOf(place) | ExprKind::Decay(place)
            if place.root_variable() == Some(var) =>
        {
            true
        }
        ExprKind::Index(array, index) if matches!(array.kind, ExprKind::Decay(_)) => {
            lends(array.operands()[0], var) || lends(index, var)
        }
        _ => expr.operands().into_iter().any(|operand| lends(operand, var)),
    }
}

/// Whether a type is a struct with no array in it.
fn is_plain_struct(program: &Program, ty: &Type) -> bool {
    let is_plain = |member: &Type| {
        member.is_arithmetic() || member.pointee().is_some() || is_plain_struct(program, member)
    };
    ty.record().is_some_and(|record| {
        program[record].layout.is_ok()
            && program[record].fields.iter().all(|field| is_plain(&field.ty))
    })
}

impl Block<'_> {
    /// Whether a variable around the block is a struct of parameters, which no kernel leaves on the device.
    pub fn stays_on_host(&self, var: VarId) -> bool {
        let (program, found) = (self.program, &self.program[var]);
        let is_outer = found.storage == Storage::Static || self.is_from_outside(var);
        is_plain_struct(program, &found.ty)
            && program.language.has_addresses()
            && is_outer
            && program.has_name_at(var, self.span)
    }

    /// Whether a kernel may get an array that one of `scope` declares.
    fn reaches_kernel(&self, scope: &[&Stmt], var: VarId) -> bool {
        let names = |stmt: &Stmt| {
            has(stmt, |inner| {
                inner.expressions().iter().any(|expr| expr.any(&|node| node.var() == Some(var)))
            })
        };
        let passes = |stmt: &Stmt| {
            (self.step_at(stmt).is_some() && names(stmt))
                || stmt.expressions().into_iter().any(|expr| lends(expr, var))
        };
        scope.iter().any(|stmt| self.has_launches(stmt))
            && scope.iter().any(|stmt| has(stmt, passes))
    }

    pub(super) fn local_arrays(&self) -> BTreeSet<VarId> {
        let (program, mut scopes) =
            (self.program, vec![(self.program.entry, self.statements.clone())]);
        let mut jumping = BTreeSet::new();
        for (function, code) in self.code() {
            let mut waiting = vec![code];
            while let Some(stmt) = waiting.pop() {
                match &stmt.kind {
                    _ if self.step_at(stmt).is_some() => continue,
                    // A jump into a scope would miss the start of the array's stay.
                    StmtKind::Labeled(..) => drop(jumping.insert(function)),
                    StmtKind::Block(body) => scopes.push((function, body.iter().collect())),
                    _ => {}
                }
                waiting.extend(stmt.children());
            }
        }
        let mut outliving = BTreeSet::new();
        for body in program.body(program.entry).into_iter() {
            body.walk_exprs(&mut |node| {
                outliving.extend(node.var().filter(|_| !self.span.contains(node.span)))
            });
        }
        let is_candidate = |var: VarId| {
            let found = &program[var];
            found.ty.array().is_some()
                && found.storage != Storage::Static
                && found.constant.is_none()
                && !outliving.contains(&var)
                && program.layout(&found.ty).is_none_or(|layout| layout.size > LARGEST_COPIED)
                && self.may_hold(&found.ty)
        };
        let mut found = BTreeSet::new();
        for (_, scope) in scopes.iter().filter(|(function, _)| !jumping.contains(function)) {
            for stmt in scope {
                let StmtKind::Declare(all) = &stmt.kind else { continue };
                found.extend(
                    all.iter()
                        .map(|one| one.var)
                        .filter(|&var| is_candidate(var) && self.reaches_kernel(scope, var)),
                );
            }
        }
        found
    }
}
