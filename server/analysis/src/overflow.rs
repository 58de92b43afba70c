//! In a language whose integers wrap and whose divisions throw: the operations that do neither, so
//! that C's operators can stand for them.

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Builtin, Expr, ExprKind, IntType};

use crate::model::{FrameId, Trace};
use crate::symbolic::{AtomId, Cond, INPUT_LIMIT, Poly};

/// Later operations are printed in the form that needs no proof.
const MOST_PROVED: usize = 300;

/// One evaluation of an operator on signed integers.
#[derive(Clone, Debug)]
pub struct Operation<'p> {
    pub frame: FrameId,
    pub expr: &'p Expr,
    pub op: BinaryOp,
    pub ty: IntType,
    /// The operands and the result, each right modulo the type's width.
    pub values: [Poly; 3],
    pub path: Cond,
}

impl Operation<'_> {
    fn divides(&self) -> bool {
        matches!(self.op, BinaryOp::Divide | BinaryOp::Remainder)
    }

    /// What must not be negative for it to be plain.
    fn margins(&self) -> Vec<Poly> {
        let within =
            |value: &Poly, lowest: i128| [value - lowest, Poly::from(self.ty.highest()) - value];
        let [left, right, result] = &self.values;
        match self.op {
            _ if self.divides() => within(right, 1).to_vec(),
            BinaryOp::ShiftLeft => [within(left, 0), within(result, 0)].concat(),
            _ => [result, left, right]
                .into_iter()
                .flat_map(|poly| within(poly, self.ty.lowest()))
                .collect(),
        }
    }
}

impl<'p> Trace<'p> {
    /// Whether none of `values` is negative on `path`: by proof, or else by a new run-time check.
    pub(crate) fn establish(
        &mut self,
        path: &Cond,
        values: &[Poly],
        may_check: bool,
        purpose: &str,
    ) -> bool {
        /// The most that the launcher's `long long` formulas are asked to compare with.
        const LARGEST_CHECKED: i128 = 1 << 62;
        let context = self.given.clone().and(path.clone());
        let mut check = Cond::TRUE;
        for value in values {
            if self.atoms.implies(&context, &Cond::at_least(value, 0)) {
                continue;
            }
            let is_regular = value.atoms().into_iter().all(|atom| self.atoms.is_regular(atom));
            let value = value - (value.constant_term() - LARGEST_CHECKED).max(0);
            match (may_check && is_regular)
                .then(|| self.atoms.never_negative(&self.given, path, &value))
            {
                Some(Some(cond)) => check = check.and(cond),
                _ => return false,
            }
        }
        self.require(&check, purpose);
        true
    }

    /// Has the launcher check that these values are not negative, if it can and they may pass.
    pub fn may_establish(&mut self, path: &Cond, values: &[Poly], purpose: &str) -> bool {
        let before = self.checkpoint();
        let may_pass =
            self.establish(path, values, true, purpose) && self.atoms.is_possible(&self.given);
        if !may_pass {
            self.roll_back(&before);
        }
        may_pass
    }

    /// Whether a value is made of the terms of a subscript, so that it has no business to wrap.
    fn is_part_of_subscript(&self, value: &Poly) -> bool {
        let mut subscripts = self.accesses.iter().flat_map(|access| access.location.subscripts());
        subscripts.any(|subscript| {
            value.terms().filter(|(atoms, _)| !atoms.is_empty()).all(|(atoms, factor)| {
                subscript
                    .terms()
                    .any(|(monomial, larger)| monomial == atoms && factor.abs() <= larger.abs())
            })
        })
    }

    /// `limited` are the 64-bit values that the launcher keeps small, as proofs take for granted.
    fn is_plain(&mut self, operation: &Operation, limited: &BTreeSet<AtomId>) -> bool {
        let is_trusted = |atom: AtomId| {
            let mut all = self.atoms.closure([atom], |_| true).into_iter();
            all.all(|atom| self.atoms[atom].high != Some(INPUT_LIMIT) || limited.contains(&atom))
        };
        let (margins, path) = (operation.margins(), operation.path.relaxed(is_trusted));
        if !margins.iter().flat_map(Poly::atoms).all(is_trusted) {
            return false;
        }
        let ([_, divisor, result], text) =
            (&operation.values, self.program.excerpt(operation.expr.span));
        if !operation.divides() {
            let may_check = operation.ty.bits == 32 && self.is_part_of_subscript(result);
            return self.establish(&path, &margins, may_check, &format!("{text} does not wrap"));
        }
        if self.establish(&path, &margins, false, "") {
            return true;
        }
        let is_input = divisor.atom().is_some_and(|atom| {
            self.atoms[atom].on_host && self.atoms[atom].high == Some(operation.ty.highest())
        });
        if is_input {
            let happens = path.relaxed(|atom| self.atoms[atom].on_host);
            let check = Cond::any([
                happens.negated(),
                Cond::at_least(divisor, 1),
                Cond::below(divisor, -1),
            ]);
            self.require(&check, &format!("the divisor of {text} is neither 0 nor -1"));
        }
        is_input || divisor.constant().is_some_and(|by| operation.ty.wrap(by) < -1)
    }

    /// Fills in `plain` and `may_throw`.
    pub fn settle_operations(&mut self) {
        let operations = std::mem::take(&mut self.operations);
        let used = self
            .accesses
            .iter()
            .flat_map(|access| [access.location.subscripts(), access.path.polys()].concat());
        let limited = self.atoms.closure(used.flat_map(Poly::atoms).collect_vec(), |_| true);
        let mut others = HashSet::new();
        for (number, operation) in operations.iter().enumerate() {
            let key = (operation.frame, operation.expr.id);
            if number >= MOST_PROVED || others.contains(&key) || !self.is_plain(operation, &limited)
            {
                others.insert(key);
                self.may_throw |= operation.divides();
            }
        }
        let keys = operations.iter().map(|operation| (operation.frame, operation.expr.id));
        self.plain = keys.filter(|key| !others.contains(key)).collect();
        for frame in self.frame_ids() {
            self.code(frame).walk_exprs(&mut |node| {
                self.may_throw |= matches!(node.kind, ExprKind::Builtin(Builtin::Throw, _));
            });
        }
    }
}
