//! The members that lie in a field of another type: those of a packed struct, and most of a union's.
//!
//! Such a field is a number, or an array of numbers, called its units. A member is first lowered as
//! a cast of the field's address, so that its own members and items are places like any other. In
//! the end, each use of such a place becomes one of a unit, or a call of an accessor.

use kernlift_ir::{
    BinaryOp, Code, Expr, ExprKind, FuncId, IntType, Span, Type, Unsupported, edit_expr, edit_stmt,
};

use super::rewrite::{forget_macros, spelled_out};
use super::types::qualified;
use super::{Lowerer, Outcome, fail};

/// The alias that tells those casts from the user's.
const OVERLAY: &str = "overlaid member";

/// Where a place lies among a field's units.
#[derive(Clone)]
pub struct Spot {
    /// A pointer to the first unit.
    pub first: Expr,
    /// Where the bytes of the place end at the latest, without its `subscripts`.
    pub size: u64,
    pub offset: u64,
    /// Subscripts that add to the offset, each with its stride in bytes.
    pub subscripts: Vec<(Expr, u64)>,
}

impl Spot {
    pub fn unit(&self) -> &Type {
        self.first.ty.pointee().unwrap_or(&self.first.ty)
    }

    pub fn has_units_of(&self, ty: &Type) -> bool {
        let is_bool = |ty: &Type| ty.int() == Some(IntType::BOOL);
        self.unit().same_as(ty) && is_bool(self.unit()) == is_bool(ty)
    }
}

/// The field that a place is a view of.
fn overlaid_field(place: &Expr) -> Option<&Expr> {
    let ExprKind::Deref(cast) = &place.kind else { return None };
    let address = *cast.operands().first().filter(|_| cast.ty.alias.as_deref() == Some(OVERLAY))?;
    matches!(cast.kind, ExprKind::Convert { .. }).then(|| address.operands().first().copied())?
}

/// The array, the struct or the field of which a place is a part.
fn whole_of(place: &Expr) -> Option<&Expr> {
    match &place.kind {
        ExprKind::Member(base, _) => Some(base),
        ExprKind::Index(base, _) | ExprKind::Deref(base)
            if let ExprKind::Decay(array) = &base.kind =>
        {
            Some(array)
        }
        _ => overlaid_field(place),
    }
}

fn is_overlaid(place: &Expr) -> bool {
    overlaid_field(place).is_some() || whole_of(place).is_some_and(is_overlaid)
}

impl Lowerer<'_> {
    fn first_unit(&mut self, field: Expr) -> Outcome<Expr> {
        let (ty, span) = (field.ty.clone(), field.span);
        match ty.array() {
            Some(_) => self.decay(field),
            None => Ok(self.make(ExprKind::AddressOf(field.into()), ty.pointer_to(), span)),
        }
    }

    /// The place of type `ty` that begins where `field` does.
    pub(super) fn overlay(&mut self, field: Expr, ty: &Type) -> Outcome<Expr> {
        let (unit, span) = (field.ty.element(), field.span);
        let ty = qualified(ty.clone(), unit.is_const, unit.is_volatile);
        let pointer = Type { alias: Some(OVERLAY.into()), ..ty.pointer_to() };
        let operand = self.first_unit(field)?.into();
        let cast = self.make(ExprKind::Convert { operand, implicit: false }, pointer, span);
        self.dereference(cast, span)
    }

    /// For an overlaid place, or the field under one.
    fn spot(&mut self, place: &Expr, is_written: bool) -> Outcome<Spot> {
        let size = self.program.layout(&place.ty).map_or(0, |layout| layout.size);
        let Some(whole) = whole_of(place).filter(|_| is_overlaid(place)) else {
            let mut field = place.clone();
            field.operands_mut().into_iter().for_each(|base| self.resolve_in(base));
            return Ok(Spot {
                first: self.first_unit(field)?,
                size,
                offset: 0,
                subscripts: Vec::new(),
            });
        };
        let mut spot = self.spot(whole, is_written)?;
        match (&place.kind, whole.ty.record()) {
            (&ExprKind::Member(_, at), Some(record)) => {
                spot.offset += self.program[record].fields[at].offset
            }
            (ExprKind::Index(_, index), _) => match index.constant().map(u64::try_from) {
                Some(Ok(index)) if index < 1 << 32 => spot.offset += index * size,
                _ => {
                    let mut index = (**index).clone();
                    self.resolve_in(&mut index);
                    spot.subscripts.push((index, size));
                }
            },
            _ if overlaid_field(place).is_some() => {
                spot.size = spot.offset + self.program.layout(&whole.ty).map_or(0, |all| all.size)
            }
            _ => {}
        }
        if spot.offset >= spot.size {
            return fail(format!("{} lies outside its array", self.quote(place.span)));
        }
        if let ExprKind::Member(base, at) = &whole.kind
            && let Some(record) =
                base.ty.record().filter(|_| is_written && overlaid_field(place).is_some())
        {
            let members = self.members_of(record);
            let stored = members.iter().find(|it| it.field == *at && it.ty.same_as(&place.ty));
            stored.into_iter().for_each(|member| self.note_store(whole, member));
        }
        Ok(spot)
    }

    /// How many units precede a spot, unless none does.
    fn units_before(&mut self, spot: &Spot, span: Span) -> Outcome<Option<Expr>> {
        let unit = self.program.layout(spot.unit()).map_or(1, |layout| layout.size);
        let mut terms = Vec::new();
        for (index, stride) in spot.subscripts.clone() {
            let factor = self.int((stride / unit).into(), IntType::INT.into(), span);
            let index = spelled_out(index);
            terms.push(if stride == unit {
                index
            } else {
                self.combine(BinaryOp::Multiply, index, factor, span)?
            });
        }
        terms.extend(
            (spot.offset > 0)
                .then(|| self.int((spot.offset / unit).into(), IntType::INT.into(), span)),
        );
        let mut terms = terms.into_iter();
        let first = terms.next();
        first
            .map(|first| {
                terms.try_fold(first, |sum, term| self.combine(BinaryOp::Add, sum, term, span))
            })
            .transpose()
    }

    pub(super) fn pointer_at(&mut self, spot: &Spot, span: Span) -> Outcome<Expr> {
        let first = self.duplicate(&spot.first);
        match self.units_before(spot, span)? {
            Some(position) => self.combine(BinaryOp::Add, first, position, span),
            None => Ok(first),
        }
    }

    pub(super) fn unit_at(&mut self, spot: &Spot, span: Span) -> Outcome<Expr> {
        let first = self.duplicate(&spot.first);
        let place = match (self.units_before(spot, span)?, first.kind.clone()) {
            (None, ExprKind::AddressOf(field)) => *field,
            (position, _) => {
                let index = position.unwrap_or_else(|| self.int(0, IntType::INT.into(), span));
                self.item_at(first, index)
            }
        };
        Ok(Expr { span, ..place })
    }

    /// `&place`, or the first item of an array, where units have the type that `pointer` leads to.
    fn address_in_overlay(&mut self, pointer: &Expr, place: &Expr) -> Outcome<Expr> {
        let (spot, target) =
            (self.spot(place, false)?, pointer.ty.pointee().unwrap_or(&pointer.ty));
        let is_byte = |ty: &Type| ty.int().is_some_and(|int| int.bits == 8 && int != IntType::BOOL);
        if !(spot.has_units_of(target) || is_byte(spot.unit()) && is_byte(target)) {
            return fail(format!(
                "{} lies in a packed struct or a union, and a device has no pointer to it; copy it into a variable",
                self.quote(place.span)
            ));
        }
        let address = self.pointer_at(&spot, pointer.span)?;
        self.convert(address, &pointer.ty)
    }

    /// What stands for a node that reads, writes or lends `place`.
    fn resolved(&mut self, node: &Expr, place: &Expr) -> Outcome<Expr> {
        if place.ty.element().is_volatile {
            return fail(format!(
                "{} is volatile, and lies in a packed struct or a union",
                self.quote(place.span)
            ));
        }
        if let ExprKind::AddressOf(_) | ExprKind::Decay(_) = node.kind {
            return self.address_in_overlay(node, place);
        }
        let (spot, ty) = (self.spot(place, node.target().is_some())?, place.ty.unqualified());
        if node.target().is_none() {
            return self.loaded(&spot, &ty, place.span);
        }
        let mut store = node.clone();
        store.operands_mut().into_iter().skip(1).for_each(|value| self.resolve_in(value));
        match store.kind {
            _ if spot.has_units_of(&ty) => {
                *store.operands_mut()[0] = self.unit_at(&spot, place.span)?;
                Ok(store)
            }
            ExprKind::Assign(_, value) => self.stored(&spot, &ty, *value, place.span),
            _ => self.updated(&spot, store, place.span),
        }
    }

    fn resolve_in(&mut self, node: &mut Expr) {
        let place = match &node.kind {
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => place,
            _ => node.target().unwrap_or(node),
        };
        if !is_overlaid(place) {
            return node.operands_mut().into_iter().for_each(|operand| self.resolve_in(operand));
        }
        match self.resolved(node, place) {
            Ok(new) => {
                *node = new;
                edit_expr(node, &mut forget_macros);
            }
            Err(failure) => {
                let mut mentions = Vec::new();
                node.walk(&mut |inner| match &inner.kind {
                    ExprKind::Unsupported(code) => mentions.extend(&code.mentions),
                    _ => mentions.extend(inner.var()),
                });
                let (code, reason) = (Code::Type, failure.reason);
                node.kind = ExprKind::Unsupported(Box::new(Unsupported { code, reason, mentions }));
            }
        }
    }

    /// Rewrites every function that has been lowered.
    pub(super) fn resolve_overlays(&mut self) {
        let mut fields = self.program.records.iter().flat_map(|record| &record.fields);
        let has_any =
            fields.any(|field| field.shared.as_ref().is_some_and(|shared| shared.is_overlay));
        for function in (0..self.program.functions.len() as u32).map(FuncId).filter(|_| has_any) {
            let Ok(mut definition) = self.program[function].definition.clone() else { continue };
            edit_stmt(&mut definition.body, &mut |stmt| {
                stmt.expressions_mut().into_iter().for_each(|expr| self.resolve_in(expr))
            });
            self.program.functions[function.0 as usize].definition = Ok(definition);
        }
    }
}
