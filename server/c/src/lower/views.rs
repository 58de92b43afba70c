//! Reading and writing the members that are not fields of their own: bit-fields, and those of a union.

use kernlift_ir::{
    BinaryOp, Builtin, Expr, ExprKind, Initializer, IntType, Rank, Span, Type, TypeKind,
};

use super::layouts::{Member, View};
use super::rewrite::{is_repeatable, spelled_out};
use super::{Lowerer, Outcome};

const UNSIGNED: IntType = IntType { rank: Rank::Int, bits: 32, signed: false };

/// A member, and the place of the field that holds it.
#[derive(Clone)]
pub struct Viewed {
    pub field: Expr,
    pub member: Member,
}

/// Which of a member's values an expression that stores to it has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gives {
    Old,
    New,
    Nothing,
}

impl Lowerer<'_> {
    fn with_bits(&mut self, op: BinaryOp, value: Expr, bits: u64) -> Outcome<Expr> {
        let (span, is_shift) =
            (value.span, matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight));
        if is_shift && bits == 0 {
            return Ok(value);
        }
        let operand = match is_shift {
            true => self.int(bits.into(), IntType::INT.into(), span),
            false => {
                let kind =
                    ExprKind::Int { value: bits.into(), spelling: Some(format!("{bits:#x}")) };
                self.make(kind, UNSIGNED.into(), span)
            }
        };
        self.combine(op, value, operand, span)
    }

    fn reinterpreted(&mut self, value: Expr, ty: &Type) -> Outcome<Expr> {
        let (span, value) = (value.span, spelled_out(value));
        match value.ty.int().is_some() == ty.int().is_some() {
            true => self.cast(value, ty, false),
            false => Ok(self.make(
                ExprKind::Builtin(Builtin::Reinterpret, vec![value]),
                ty.unqualified(),
                span,
            )),
        }
    }

    /// The member's value, given that of its field.
    pub(super) fn member_value(&mut self, field: Expr, member: &Member) -> Outcome<Expr> {
        let View::Bits { shift, width } = member.view else {
            return self.reinterpreted(field, &member.ty);
        };
        let (word, int) = (self.converted(field, &UNSIGNED.into())?, Type::from(IntType::INT));
        if member.ty.int().is_some_and(|int| int.signed) {
            let raised = self.with_bits(BinaryOp::ShiftLeft, word, 32 - shift - width)?;
            let raised = self.cast(raised, &int, false)?;
            return self.with_bits(BinaryOp::ShiftRight, raised, 32 - width);
        }
        let lowered = self.with_bits(BinaryOp::ShiftRight, word, shift)?;
        let bits = self.with_bits(BinaryOp::BitAnd, lowered, (1 << width) - 1)?;
        if width < 32 { self.cast(bits, &int, false) } else { Ok(bits) }
    }

    /// The bits that `value`, of the member's type, puts in the field.
    fn field_bits(&mut self, value: Expr, member: &Member, field: &Type) -> Outcome<Expr> {
        match member.view {
            View::Whole => Ok(value),
            View::Reinterpreted => self.reinterpreted(value, field),
            View::Bits { shift, width } => {
                let word = self.converted(value, &UNSIGNED.into())?;
                let bits = self.with_bits(BinaryOp::BitAnd, word, (1 << width) - 1)?;
                self.with_bits(BinaryOp::ShiftLeft, bits, shift)
            }
        }
    }

    /// Stores what `new` makes of the member's value.
    pub(super) fn store_member(
        &mut self,
        Viewed { mut field, member }: Viewed,
        gives: Gives,
        span: Span,
        new: impl FnOnce(&mut Self, Expr) -> Outcome<Expr>,
    ) -> Outcome<Expr> {
        let mut steps = Vec::new();
        if !is_repeatable(&field) {
            steps.push(self.through_pointer(&mut field, span)?);
        }
        let (read, ty) = (self.duplicate(&field), field.ty.unqualified());
        let (mut old, mut kept) = (self.member_value(read, &member)?, None);
        if gives == Gives::Old {
            let (var, store) = self.kept("old", old);
            steps.push(store);
            (old, kept) = (self.variable_at(var, span), Some(self.variable_at(var, span)));
        }
        let value = new(self, old)?;
        let mut value = self.converted(value, &member.ty)?;
        // It may store to another member of the same field.
        let mut first = None;
        if !is_repeatable(&value) && member.width.is_some() {
            let (var, store) = self.kept("value", value);
            first = Some(store);
            value = self.variable_at(var, span);
        }
        let mut bits = self.field_bits(value, &member, &ty)?;
        if let View::Bits { shift, width } = member.view {
            let others = !(((1 << width) - 1) << shift) & u64::from(u32::MAX);
            let read = self.duplicate(&field);
            let others = self.with_bits(BinaryOp::BitAnd, read, others)?;
            bits = self.combine(BinaryOp::BitOr, others, bits, span)?;
        }
        if let Some(first) = first {
            bits = self.combine(BinaryOp::Comma, first, bits, span)?;
        }
        let bits = self.convert(bits, &ty)?;
        let store = self.assign(field, bits, span);
        steps.push(if gives == Gives::New { self.member_value(store, &member)? } else { store });
        steps.extend(kept);
        let last = steps.pop().expect("there is a store");
        steps
            .into_iter()
            .try_rfold(last, |rest, step| self.combine(BinaryOp::Comma, step, rest, span))
    }

    /// Turns a list by members into one by fields.
    pub(super) fn by_fields(
        &mut self,
        ty: &Type,
        initializer: Initializer,
    ) -> Outcome<Initializer> {
        let Initializer::List(items) = initializer else { return Ok(initializer) };
        let record = match &*ty.kind {
            TypeKind::Array(item, _) if item.element().record().is_some() => {
                let items =
                    items.into_iter().map(|it| it.map(|it| self.by_fields(item, it)).transpose());
                return items.collect::<Outcome<_>>().map(Initializer::List);
            }
            &TypeKind::Record(record) => record,
            _ => return Ok(Initializer::List(items)),
        };
        let mut fields: Vec<Option<Initializer>> = Vec::new();
        for (member, item) in self.members_of(record).iter().zip(items) {
            let Some(item) = item else { continue };
            fields.resize(fields.len().max(member.field + 1), None);
            let field = self.program[record].fields[member.field].ty.unqualified();
            fields[member.field] =
                Some(match (self.by_fields(&member.ty, item)?, fields[member.field].take()) {
                    (Initializer::Value(value), earlier) if member.view != View::Whole => {
                        let span = value.span;
                        let mut bits = self.field_bits(value, member, &field)?;
                        if let Some(Initializer::Value(earlier)) = earlier {
                            bits = self.combine(BinaryOp::BitOr, earlier, bits, span)?;
                        }
                        Initializer::Value(self.convert(bits, &field)?)
                    }
                    (item, _) => item,
                });
        }
        Ok(Initializer::List(fields))
    }

    /// Whether a type has bit-fields, of which a store also reads the neighbours.
    pub(super) fn has_bit_fields(&self, ty: &Type) -> bool {
        ty.element().record().is_some_and(|record| {
            let mut fields = self.program[record].fields.iter();
            fields.any(|field| field.holds_bits() || self.has_bit_fields(&field.ty))
        })
    }
}
