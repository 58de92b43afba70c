//! Integer arithmetic on polynomials, true to the width and sign of each type.

use kernlift_ir::{BinaryOp, Expr, IntType, Rank};

use super::value::Value;
use super::{Outcome, Tracer};
use crate::overflow::Operation;
use crate::symbolic::{AtomKind, Cond, Poly};

/// Beyond these a polynomial is a hash rather than a subscript.
const LARGEST_FACTOR: i128 = 1 << 36;
const MOST_TERMS: usize = 48;
const HIGHEST_DEGREE: usize = 6;

impl<'p> Tracer<'p, '_> {
    /// Whether arithmetic in this type is defined to wrap, so that its polynomials are kept unreduced.
    fn is_modular(&self, ty: IntType) -> bool {
        (!ty.signed || self.program.language.wraps()) && ty.rank >= Rank::Int
    }

    /// Notes an operation on which C might overflow or trap where the language does not.
    pub(super) fn note(&mut self, op: BinaryOp, ty: IntType, values: [Poly; 3], expr: &'p Expr) {
        use BinaryOp::{Add, Divide, Multiply, Remainder, ShiftLeft, Subtract};
        let is_open = matches!(op, Add | Subtract | Multiply | Divide | Remainder | ShiftLeft);
        if is_open && ty.signed && self.is_modular(ty) {
            let (frame, path) = (self.frame, self.state.condition());
            self.trace.operations.push(Operation { frame, expr, op, ty, values, path });
        }
    }

    /// The value of an integer expression, modulo its type's width.
    pub(super) fn congruent(&mut self, expr: &'p Expr) -> Outcome<Poly> {
        let value = self.value(expr)?;
        Ok(self.poly(value, expr.ty.int().unwrap_or(IntType::LONG_LONG)))
    }

    /// The very value of an integer expression.
    pub(super) fn exact(&mut self, expr: &'p Expr) -> Outcome<Poly> {
        let poly = self.congruent(expr)?;
        Ok(self.reduced(poly, expr.ty.int().unwrap_or(IntType::LONG_LONG), expr))
    }

    pub(super) fn poly(&mut self, value: Value, ty: IntType) -> Poly {
        match value {
            Value::Int(poly) => poly,
            _ => self.any_of(ty),
        }
    }

    fn any_of(&mut self, ty: IntType) -> Poly {
        self.trace.atoms.unknown(self.level, Some((ty.lowest(), ty.highest()))).into()
    }

    pub(super) fn reduced(&mut self, poly: Poly, ty: IntType, expr: &'p Expr) -> Poly {
        if self.is_modular(ty) { self.fitted(poly, ty, expr) } else { poly }
    }

    pub(super) fn converted(
        &mut self,
        poly: Poly,
        from: IntType,
        to: IntType,
        expr: &'p Expr,
    ) -> Poly {
        let poly = if to.bits > from.bits { self.reduced(poly, from, expr) } else { poly };
        // Generated code could overflow on the upper bits of such an operation, which are lost here.
        let is_open = |atom| {
            matches!(
                self.trace.atoms[atom].kind,
                AtomKind::Operation(BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor, ..)
            )
        };
        let is_congruent =
            self.is_modular(to) && !(to.bits < from.bits && poly.atoms().into_iter().any(is_open));
        if is_congruent || to.holds(from) { poly } else { self.fitted(poly, to, expr) }
    }

    /// `poly` wrapped to `ty`: itself where that is proved or checked, and else a new unknown.
    fn fitted(&mut self, poly: Poly, ty: IntType, expr: &'p Expr) -> Poly {
        if let Some(value) = poly.constant() {
            return ty.wrap(value).into();
        }
        let (low, high) = (&poly - ty.lowest(), Poly::from(ty.highest()) - &poly);
        if let Some((counting, postponed)) = &mut self.postponed {
            let atoms = &self.trace.atoms;
            let varying: Vec<_> =
                poly.atoms().into_iter().filter(|&atom| atoms.varies_in(atom, *counting)).collect();
            if matches!(varying[..], [only] if atoms[only].kind == AtomKind::Iteration(*counting)) {
                postponed.extend([(low, expr), (high, expr)]);
                return poly;
            }
        }
        let may_check =
            self.insists || (ty.bits >= 32 && self.decisions.unwrapped.contains(&expr.id));
        let path = self.state.condition();
        if self.trace.establish(
            &path,
            &[low, high],
            may_check,
            &format!("{} does not wrap", self.text(expr)),
        ) {
            return poly;
        }
        self.wrapped(poly, ty, expr)
    }

    fn wrapped(&mut self, poly: Poly, ty: IntType, expr: &Expr) -> Poly {
        self.trace.atoms.derived(AtomKind::Wrapped(expr.id, ty, poly), Some(ty), false).into()
    }

    /// `left op right` in the type `ty`, on operands that are right modulo their width.
    pub(super) fn arithmetic(
        &mut self,
        op: BinaryOp,
        left: Poly,
        right: Poly,
        ty: IntType,
        expr: &'p Expr,
    ) -> Poly {
        let result = self.result(op, left.clone(), right.clone(), ty, expr);
        let is_centred = |poly: &Poly| ty.wrap(poly.constant_term()) == poly.constant_term();
        let unwrapped = match (left.constant(), right.constant()) {
            (Some(a), Some(b)) => op.apply(a, b).map(Poly::from),
            _ => result.clone().filter(|_| is_centred(&left) && is_centred(&right)),
        };
        // What is not followed counts as an overflow.
        self.note(op, ty, [left, right, unwrapped.unwrap_or((ty.highest() + 1).into())], expr);
        result.unwrap_or_else(|| self.any_of(ty))
    }

    fn result(
        &mut self,
        op: BinaryOp,
        left: Poly,
        right: Poly,
        ty: IntType,
        expr: &'p Expr,
    ) -> Option<Poly> {
        let tame = |poly: &Poly| {
            poly.largest_factor() <= LARGEST_FACTOR
                && poly.terms().count() <= MOST_TERMS
                && poly.degree() <= HIGHEST_DEGREE
        };
        let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        if let (Some(a), Some(b)) = (left.constant(), right.constant()) {
            let result = op.apply(ty.wrap(a), if is_shift { b } else { ty.wrap(b) });
            return result.map(|value| ty.wrap(value).into());
        }
        // Adding the largest unsigned value is how C spells subtracting one.
        let is_modular = self.is_modular(ty);
        let centred = |poly: Poly| {
            let constant = poly.constant_term();
            let is_huge = is_modular && constant.abs() > ty.highest() - (1 << 16);
            if is_huge {
                poly - constant + IntType { signed: true, ..ty }.wrap(constant)
            } else {
                poly
            }
        };
        let is_small = |poly: &Poly| poly.constant_term().abs() <= LARGEST_FACTOR;
        let result = match op {
            BinaryOp::Add => Some(centred(left) + centred(right)),
            BinaryOp::Subtract => Some(centred(left) - centred(right)),
            BinaryOp::Multiply => {
                let (left, right) = (centred(left), centred(right));
                (is_small(&left) && is_small(&right)).then(|| left * right)
            }
            BinaryOp::ShiftLeft => is_small(&left)
                .then(|| self.power_of_two(right, ty))
                .flatten()
                .map(|power| left * power),
            _ => (op == BinaryOp::BitAnd)
                .then(|| self.masked(&left, &right, ty))
                .flatten()
                .or_else(|| {
                    let left = self.reduced(left, ty, expr);
                    let right = if is_shift { right } else { self.reduced(right, ty, expr) };
                    Some(
                        self.divided(op, &left, &right, expr)
                            .unwrap_or_else(|| self.operation(op, left, right)),
                    )
                }),
        };
        result.filter(tame)
    }

    fn power_of_two(&mut self, bits: Poly, ty: IntType) -> Option<Poly> {
        if let Some(bits) = bits.constant() {
            return (0..36).contains(&bits).then(|| Poly::from(1 << bits));
        }
        let is_safe = self.is_certain() && ty.bits == 32;
        let power = self.trace.atoms.derived(
            AtomKind::Operation(BinaryOp::ShiftLeft, 1.into(), bits),
            None,
            is_safe,
        );
        self.trace.atoms.limit(power, 1, 1 << 63);
        Some(power.into())
    }

    /// `value & mask` for a constant mask, which needs the value only modulo its width.
    fn masked(&mut self, left: &Poly, right: &Poly, ty: IntType) -> Option<Poly> {
        let (value, mask) = [(left, right), (right, left)]
            .into_iter()
            .find_map(|(a, b)| Some((a, ty.wrap(b.constant()?))))?;
        if !(0..LARGEST_FACTOR).contains(&mask) {
            return None;
        }
        let is_regular = value.atoms().into_iter().all(|atom| self.trace.atoms.is_regular(atom));
        if (mask + 1).count_ones() == 1 && is_regular && value.largest_factor() < 1 << 16 {
            return Some(
                value - self.trace.atoms.floor(value.clone(), (mask + 1).into()) * (mask + 1),
            );
        }
        let atom = self.trace.atoms.derived(
            AtomKind::Operation(BinaryOp::BitAnd, value.clone(), mask.into()),
            None,
            false,
        );
        self.trace.atoms.limit(atom, 0, mask);
        Some(atom.into())
    }

    /// A quotient, remainder or right shift in terms of a quotient that is rounded down.
    fn divided(&mut self, op: BinaryOp, left: &Poly, right: &Poly, expr: &'p Expr) -> Option<Poly> {
        if op == BinaryOp::ShiftRight {
            let bits = right.constant().filter(|bits| (0..36).contains(bits))?;
            return Some(self.trace.atoms.floor(left.clone(), (1 << bits).into()));
        }
        if !matches!(op, BinaryOp::Divide | BinaryOp::Remainder) || !self.trace.atoms.on_host(right)
        {
            return None;
        }
        let quotient = if self.trace.atoms.on_host(left) {
            let is_safe = self.is_certain() || right.constant().is_some_and(|divisor| divisor > 0);
            let kind = AtomKind::Operation(BinaryOp::Divide, left.clone(), right.clone());
            self.trace.atoms.derived(kind, None, is_safe).into()
        } else {
            let may_check = self.insists || self.decisions.unwrapped.contains(&expr.id);
            let purpose = format!("the divisor of {} is positive", self.text(expr));
            if !self.trace.establish(&Cond::TRUE, &[right - 1], may_check, &purpose) {
                let result = self.operation(op, left.clone(), right.clone());
                return Some(self.wrapped(result, expr.ty.int()?, expr))
                    .filter(|_| expr.target().is_none());
            }
            let (down, sign) =
                (self.trace.atoms.floor(left.clone(), right.clone()), Cond::at_least(left, 0));
            if self.trace.atoms.implies(&self.context(), &sign) {
                down
            } else {
                let up = -&self.trace.atoms.floor(-left, right.clone());
                self.trace.atoms.select(sign, down, up)
            }
        };
        Some(if op == BinaryOp::Divide { quotient } else { left - quotient * right })
    }

    fn operation(&mut self, op: BinaryOp, left: Poly, right: Poly) -> Poly {
        let is_safe = matches!(op, BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor)
            || self.is_certain();
        // A mask such as `~7UL` selects the same bits of an unsigned value as the negative `~7L`.
        let [left, right] = [left, right].map(|side| match side.constant() {
            Some(mask) if op == BinaryOp::BitAnd => IntType::LONG_LONG.wrap(mask).into(),
            _ => side,
        });
        // On exact operands these give the same in every type, so that no type's range applies.
        self.trace.atoms.derived(AtomKind::Operation(op, left, right), None, is_safe).into()
    }
}
