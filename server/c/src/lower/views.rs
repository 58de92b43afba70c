//! Reading and writing the members that are not fields of their own: bit-fields, and those of a union.

use kernlift_ir::{
    BinaryOp, Builtin, Expr, ExprKind, Field, Initializer, IntType, Rank, RecordId, Span, Type,
    TypeKind,
};

use super::accessors::Accessor;
use super::constant::integer_value;
use super::layouts::{Member, View};
use super::rewrite::spelled_out;
use super::{Lowerer, Outcome, fail};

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
    pub(super) fn with_bits(&mut self, op: BinaryOp, value: Expr, bits: u64) -> Outcome<Expr> {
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

    pub(super) fn reinterpreted(&mut self, value: Expr, ty: &Type) -> Outcome<Expr> {
        let (span, value) = (value.span, spelled_out(value));
        match value.ty.int().is_some() == ty.int().is_some() {
            true if value.ty.same_as(ty) && value.ty.int() == ty.int() => Ok(value),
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
        let (is_signed, span) = (member.ty.int().is_some_and(|int| int.signed), field.span);
        let result = Type::from(if is_signed || width < 32 { IntType::INT } else { UNSIGNED });
        let getter = Accessor {
            name: format!("get_{}", member.name),
            detail: format!("{shift} {width} {is_signed}"),
            parameters: &[("bits", UNSIGNED.into())],
            result: result.clone(),
        };
        self.access(getter, vec![field], span, |this, given| {
            let word = this.variable_at(given[0], span);
            let lowered = this.with_bits(BinaryOp::ShiftRight, word, shift)?;
            let mut value = this.with_bits(BinaryOp::BitAnd, lowered, (1 << width) - 1)?;
            if is_signed && width < 32 {
                let flipped = this.with_bits(BinaryOp::BitXor, value, 1 << (width - 1))?;
                let (flipped, half) = (
                    this.cast(flipped, &result, false)?,
                    this.int(1 << (width - 1), result.clone(), span),
                );
                value = this.combine(BinaryOp::Subtract, flipped, half, span)?;
            }
            Ok((Vec::new(), value))
        })
    }

    /// What `field` holds once the member has been given `value`, which has the member's type.
    fn with_member(&mut self, field: Expr, member: &Member, value: Expr) -> Outcome<Expr> {
        let (ty, span) = (field.ty.unqualified(), field.span);
        let View::Bits { shift, width } = member.view else {
            return self.reinterpreted(value, &ty);
        };
        let setter = Accessor {
            name: format!("with_{}", member.name),
            detail: format!("{shift} {width}"),
            parameters: &[
                ("bits", ty.clone()),
                ("value", Type { alias: None, ..member.ty.unqualified() }),
            ],
            result: ty.clone(),
        };
        self.access(setter, vec![field, value], span, |this, given| {
            let [word, value] = [0, 1].map(|at| this.variable_at(given[at], span));
            let others = !(((1 << width) - 1) << shift) & u64::from(u32::MAX);
            let others = this.with_bits(BinaryOp::BitAnd, word, others)?;
            let own = this.with_bits(BinaryOp::BitAnd, value, (1 << width) - 1)?;
            let own = this.with_bits(BinaryOp::ShiftLeft, own, shift)?;
            Ok((Vec::new(), this.combine(BinaryOp::BitOr, others, own, span)?))
        })
    }

    /// The same in an initialiser, where `earlier` has the members before it. Constants stay constant.
    fn with_initial_member(
        &mut self,
        earlier: Option<Expr>,
        ty: &Type,
        member: &Member,
        value: Expr,
    ) -> Outcome<Expr> {
        let span = value.span;
        let earlier = earlier.unwrap_or_else(|| self.int(0, ty.clone(), span));
        match (member.view, integer_value(&earlier), integer_value(&value)) {
            (View::Bits { shift, width }, Some(others), Some(own)) => {
                let value = others | (own & ((1 << width) - 1)) << shift;
                let kind = ExprKind::Int { value, spelling: Some(format!("{value:#x}")) };
                Ok(self.make(kind, ty.clone(), span))
            }
            _ => self.with_member(earlier, member, spelled_out(value)),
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
        if !self.may_repeat(&field) {
            steps.push(self.through_pointer(&mut field, span)?);
        }
        self.note_store(&field, &member);
        let read = self.duplicate(&field);
        let (mut old, mut kept) = (self.member_value(read, &member)?, None);
        if gives == Gives::Old {
            let (var, store) = self.kept("old", old);
            steps.push(store);
            (old, kept) = (self.variable_at(var, span), Some(self.variable_at(var, span)));
        }
        let value = new(self, old)?;
        let mut value = self.convert(value, &member.ty)?;
        // It may store to another member of the same field.
        let mut first = None;
        if !self.may_repeat(&value) && member.width.is_some() {
            let (var, store) = self.kept("value", spelled_out(value));
            first = Some(store);
            value = self.variable_at(var, span);
        }
        let read = self.duplicate(&field);
        let mut bits = self.with_member(read, &member, value)?;
        if let Some(first) = first {
            bits = self.combine(BinaryOp::Comma, first, bits, span)?;
        }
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
        if self.is_union(ty) && items.iter().flatten().count() > 1 {
            return fail("an initialiser gives values to several members of a union");
        }
        let (mut fields, mut seen_as) = (Vec::<Option<Initializer>>::new(), Vec::new());
        for (member, item) in self.members_of(record).iter().zip(items) {
            let Some(item) = item else { continue };
            fields.resize(fields.len().max(member.field + 1), None);
            seen_as.resize(fields.len(), None);
            seen_as[member.field] = member.seen_as.clone();
            let field = member
                .seen_as
                .as_ref()
                .unwrap_or(&self.program[record].fields[member.field].ty)
                .unqualified();
            let earlier =
                fields[member.field].take().and_then(|it| it.values().first().copied().cloned());
            fields[member.field] = Some(match self.by_fields(&member.ty, item)? {
                Initializer::Value(value) if member.view != View::Whole => {
                    Initializer::Value(self.with_initial_member(earlier, &field, member, value)?)
                }
                item => item,
            });
        }
        self.overlaid_initializer(record, fields, &seen_as)
    }

    /// Notes what is known of a member that the user names in a loop, and that shares its field.
    pub(super) fn note_use(&mut self, record: RecordId, member: &Member) {
        let field = &mut self.program.records[record.0 as usize].fields[member.field];
        if let Some(shared) =
            field.shared.as_mut().filter(|_| self.frame.in_loop && !member.name.is_empty())
        {
            let is_its_own = field.name == member.name;
            if is_its_own || shared.known_as.is_none() && !field.name.is_empty() {
                shared.known_as = Some(member.name.clone());
            }
        }
    }

    /// A union's floats may differ in their last digits, so verification has to know where they are.
    pub(super) fn note_store(&mut self, field: &Expr, member: &Member) {
        let ExprKind::Member(base, at) = &field.kind else { return };
        let Some(record) = base.ty.record().filter(|_| self.has_floats(&member.ty)) else { return };
        let field = &mut self.program.records[record.0 as usize].fields[*at];
        if let Some(shared) = &mut field.shared {
            shared.compared_as.get_or_insert(Field::new(
                &member.name,
                member.ty.clone(),
                field.offset,
            ));
        }
    }

    fn has_floats(&self, ty: &Type) -> bool {
        let mut fields =
            ty.element().record().into_iter().flat_map(|record| &self.program[record].fields);
        ty.element().float().is_some() || fields.any(|field| self.has_floats(&field.ty))
    }

    /// Whether a type has bit-fields, of which a store also reads the neighbours.
    pub(super) fn has_bit_fields(&self, ty: &Type) -> bool {
        ty.element().record().is_some_and(|record| {
            let mut fields = self.program[record].fields.iter();
            fields.any(|field| field.holds_bits() || self.has_bit_fields(&field.ty))
        })
    }
}
