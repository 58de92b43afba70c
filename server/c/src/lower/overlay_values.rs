//! How the value of an overlaid member is put together from units, and taken apart into them.

use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Initializer, RecordId, Span, Stmt, StmtKind, Storage,
    Type, TypeKind, VarId,
};

use super::accessors::{Accessor, declaration, statement, unsigned};
use super::constant::constant_bits;
use super::overlays::Spot;
use super::rewrite::spelled_out;
use super::types::qualified;
use super::{Lowerer, Outcome, fail};

/// A struct of more bytes than this is not copied in pieces, nor is one built from more values.
const MOST_PIECES: u64 = 512;

impl Lowerer<'_> {
    fn size_in_bytes(&self, ty: &Type) -> u64 {
        self.program.layout(ty).map_or(0, |layout| layout.size)
    }

    /// The fields of a struct or the items of an array, with their offsets. Padding is `None`.
    fn parts_of(&self, ty: &Type) -> Vec<Option<(Type, u64)>> {
        if let Some((item, _)) = ty.array() {
            let size = self.size_in_bytes(item).max(1);
            let offsets = (0..self.size_in_bytes(ty)).step_by(size as usize);
            return offsets.map(|offset| Some((item.unqualified(), offset))).collect();
        }
        let fields = ty.record().into_iter().flat_map(|record| &self.program[record].fields);
        fields
            .map(|field| (!field.is_padding()).then(|| (field.ty.unqualified(), field.offset)))
            .collect()
    }

    /// Calls an accessor that takes a pointer to `spot` first, and has that for a spot of its own.
    fn access_at(
        &mut self,
        spot: &Spot,
        (verb, ty): (&str, &Type),
        value: Option<Expr>,
        span: Span,
        code: impl FnOnce(&mut Self, Spot, Option<VarId>) -> Outcome<(Vec<Stmt>, Expr)>,
    ) -> Outcome<Expr> {
        if self.size_in_bytes(ty) > MOST_PIECES {
            return fail(format!(
                "{} lies in a packed struct or a union, and is too large to be copied whole",
                self.quote(span)
            ));
        }
        let unit = qualified(spot.unit().unqualified(), verb == "load", false);
        // Bit-fields may take three bytes of a word.
        let size = self.size_in_bytes(ty).min(spot.size.saturating_sub(spot.offset));
        let given = value.iter().map(|value| ("value", value.ty.unqualified()));
        let accessor = Accessor {
            name: format!(
                "{verb}_{}",
                if size == 3 && ty.is_arithmetic() { "uint24".into() } else { self.name_of(ty) }
            ),
            detail: size.to_string(),
            parameters: &Vec::from_iter([("at", unit.pointer_to())].into_iter().chain(given)),
            result: ty.clone(),
        };
        let arguments = [self.pointer_at(spot, span)?].into_iter().chain(value).collect();
        self.access(accessor, arguments, span, |this, given| {
            let own = Spot {
                first: this.variable_at(given[0], span),
                size,
                offset: 0,
                subscripts: Vec::new(),
            };
            code(this, own, given.get(1).copied())
        })
    }

    /// The units of a number, from the lowest up, each with its shift.
    fn units(&mut self, spot: &Spot, span: Span) -> Outcome<Vec<(Expr, u64)>> {
        let offsets = (0..spot.size).step_by(self.size_in_bytes(spot.unit()) as usize);
        offsets
            .map(|offset| Ok((self.unit_at(&Spot { offset, ..spot.clone() }, span)?, 8 * offset)))
            .collect()
    }

    fn loaded_parts(&mut self, spot: &Spot, ty: &Type, span: Span) -> Outcome<Initializer> {
        if ty.is_arithmetic() {
            return Ok(Initializer::Value(self.loaded(spot, ty, span)?));
        }
        let parts = self.parts_of(ty).into_iter().map(|part| {
            let Some((ty, offset)) = part else { return Ok(None) };
            self.loaded_parts(&Spot { offset: spot.offset + offset, ..spot.clone() }, &ty, span)
                .map(Some)
        });
        parts.collect::<Outcome<_>>().map(Initializer::List)
    }

    /// The value of type `ty` that lies at a spot.
    pub(super) fn loaded(&mut self, spot: &Spot, ty: &Type, span: Span) -> Outcome<Expr> {
        if spot.has_units_of(ty) {
            return self.unit_at(spot, span);
        }
        self.access_at(spot, ("load", ty), None, span, |this, own, _| {
            if !ty.is_arithmetic() {
                let parts = this.loaded_parts(&own, ty, span)?;
                return Ok((
                    Vec::new(),
                    this.make(ExprKind::Literal(parts.into()), ty.clone(), span),
                ));
            }
            let (word, mut bits) = (unsigned(8 * this.size_in_bytes(ty).max(4)), None);
            for (unit, shift) in this.units(&own, span)? {
                let unit = this.converted(unit, &unsigned(8 * this.size_in_bytes(own.unit())))?;
                let unit = this.converted(unit, &word)?;
                let part = this.with_bits(BinaryOp::ShiftLeft, unit, shift)?;
                bits = Some(match bits {
                    Some(lower) => this.combine(BinaryOp::BitOr, lower, part, span)?,
                    None => part,
                });
            }
            let Some(bits) = bits else {
                return fail(format!("{} lies outside its union", this.quote(span)));
            };
            Ok((Vec::new(), this.reinterpreted(bits, ty)?))
        })
    }

    fn store_parts(&mut self, spot: &Spot, value: Expr, body: &mut Vec<Stmt>) -> Outcome<()> {
        let (ty, span) = (value.ty.unqualified(), value.span);
        if ty.is_arithmetic() {
            body.push(statement(self.stored(spot, &ty, value, span)?));
            return Ok(());
        }
        for (at, part) in self.parts_of(&ty).into_iter().enumerate() {
            let (Some((_, offset)), whole) = (part, self.duplicate(&value)) else { continue };
            let part = self.part_at(whole, at)?;
            self.store_parts(&Spot { offset: spot.offset + offset, ..spot.clone() }, part, body)?;
        }
        Ok(())
    }

    /// An assignment of `value`, which has the type `ty`, to a spot.
    pub(super) fn stored(
        &mut self,
        spot: &Spot,
        ty: &Type,
        value: Expr,
        span: Span,
    ) -> Outcome<Expr> {
        if spot.has_units_of(ty) {
            let unit = self.unit_at(spot, span)?;
            return Ok(self.assign(unit, value, span));
        }
        self.access_at(spot, ("store", ty), Some(value), span, |this, own, given| {
            let (given, mut body) = (given.expect("a value is passed"), Vec::new());
            let value = this.variable_at(given, span);
            if ty.is_arithmetic() {
                let word = unsigned(8 * this.size_in_bytes(ty).max(4));
                let bits = this.new_variable("bits", word.clone(), Storage::Automatic, span);
                body.push(declaration(bits, this.reinterpreted(value, &word)?));
                for (unit, shift) in this.units(&own, span)? {
                    let bits = this.variable_at(bits, span);
                    let part = this.with_bits(BinaryOp::ShiftRight, bits, shift)?;
                    let part = this.converted(part, &unit.ty)?;
                    body.push(statement(this.assign(unit, part, span)));
                }
            } else {
                this.store_parts(&own, value, &mut body)?;
            }
            Ok((body, this.variable_at(given, span)))
        })
    }

    /// What stands for `update`, a compound assignment or a step, whose target lies at a spot.
    pub(super) fn updated(&mut self, spot: &Spot, mut update: Expr, span: Span) -> Outcome<Expr> {
        use BinaryOp::*;
        let (ty, value) =
            (update.ty.clone(), update.operands().get(1).copied().cloned().map(spelled_out));
        let verb = match update.kind {
            ExprKind::Step { op: Add, prefix: true, .. } => "increment",
            ExprKind::Step { op: Add, .. } => "read_and_increment",
            ExprKind::Step { prefix: true, .. } => "decrement",
            ExprKind::Step { .. } => "read_and_decrement",
            ExprKind::Update { op: Add, .. } => "add_to",
            ExprKind::Update { op: Subtract, .. } => "subtract_from",
            ExprKind::Update { op: Multiply, .. } => "multiply",
            ExprKind::Update { op: Divide, .. } => "divide",
            ExprKind::Update { op: Remainder, .. } => "take_remainder_of",
            ExprKind::Update { op: ShiftLeft, .. } => "shift_left",
            ExprKind::Update { op: ShiftRight, .. } => "shift_right",
            ExprKind::Update { op: BitAnd, .. } => "and_into",
            ExprKind::Update { op: BitOr, .. } => "or_into",
            _ => "xor_into",
        };
        self.access_at(spot, (verb, &ty), value, span, |this, own, given| {
            let [member, result] = ["member", "result"]
                .map(|name| this.new_variable(name, ty.clone(), Storage::Automatic, span));
            for (operand, var) in
                update.operands_mut().into_iter().zip([member].into_iter().chain(given))
            {
                *operand = this.variable_at(var, span);
            }
            let update = Expr { id: this.next_id(), origins: Vec::new(), ..update };
            let (old, new) = (this.loaded(&own, &ty, span)?, this.variable_at(member, span));
            let store = statement(this.stored(&own, &ty, new, span)?);
            Ok((
                vec![declaration(member, old), declaration(result, update), store],
                this.variable_at(result, span),
            ))
        })
    }

    /// Puts the numbers of an initialiser of type `ty` among `units`, if each is one or is a constant.
    fn place_numbers(
        &mut self,
        units: &mut [Option<Initializer>],
        unit: &Type,
        (ty, offset): (&Type, u64),
        initializer: &Initializer,
    ) -> Option<()> {
        let size = self.size_in_bytes(unit);
        match initializer {
            Initializer::List(items) => {
                for (part, item) in self.parts_of(ty).into_iter().zip(items) {
                    let (Some((ty, inner)), Some(item)) = (part, item) else { continue };
                    self.place_numbers(units, unit, (&ty, offset + inner), item)?;
                }
            }
            Initializer::Value(_) if ty.same_as(unit) && ty.int() == unit.int() => {
                *units.get_mut((offset / size) as usize)? = Some(initializer.clone());
            }
            Initializer::Value(value) => {
                let bits = constant_bits(value).filter(|_| unit.int().is_some())?;
                let own = units.iter_mut().skip((offset / size) as usize);
                for (slot, at) in own.zip(0..self.size_in_bytes(ty) / size) {
                    let piece =
                        self.int((bits >> (8 * size * at)).into(), unit.clone(), value.span);
                    *slot = Some(Initializer::Value(piece));
                }
            }
        }
        Some(())
    }

    /// Adds the assignments that give `place` the values of an initialiser, which `given` stand for.
    fn assign_parts(
        &mut self,
        place: Expr,
        initializer: &Initializer,
        given: &mut dyn Iterator<Item = VarId>,
        body: &mut Vec<Stmt>,
    ) -> Outcome<()> {
        let span = place.span;
        let Initializer::List(items) = initializer else {
            let value = self.variable_at(given.next().expect("each value has its parameter"), span);
            body.push(statement(self.assign(place, value, span)));
            return Ok(());
        };
        for (at, item) in items.iter().enumerate() {
            let (Some(item), whole) = (item, self.duplicate(&place)) else { continue };
            let part = self.part_at(whole, at)?;
            self.assign_parts(part, item, given, body)?;
        }
        Ok(())
    }

    /// A call of a function that builds a struct from the values of its initialiser.
    fn built(
        &mut self,
        ty: Type,
        fields: &[Option<Initializer>],
        seen_as: &[Option<Type>],
    ) -> Outcome<Expr> {
        let values = Vec::from_iter(fields.iter().flatten().flat_map(Initializer::values).cloned());
        let span = values[0].span;
        if values.len() as u64 > MOST_PIECES {
            return fail(
                "an initialiser of a packed struct or a union has too many values that are not constant",
            );
        }
        let names = Vec::from_iter((1..=values.len()).map(|at| format!("value_{at}")));
        let parameters =
            names.iter().zip(&values).map(|(name, value)| (&**name, value.ty.unqualified()));
        let accessor = Accessor {
            name: format!("make_{}", self.name_of(&ty)),
            detail: format!("{:?}", self.next_id()),
            parameters: &Vec::from_iter(parameters),
            result: ty.clone(),
        };
        self.access(accessor, values, span, |this, given| {
            let made = this.new_variable("made", ty, Storage::Automatic, span);
            let cleared =
                Declaration { var: made, initializer: Some(Initializer::List(Vec::new())) };
            let (mut body, mut given) =
                (vec![Stmt::new(StmtKind::Declare(vec![cleared]), span)], given.iter().copied());
            for (at, (field, seen_as)) in fields.iter().zip(seen_as).enumerate() {
                let (Some(field), whole) = (field, this.variable_at(made, span)) else { continue };
                let mut place = this.part_at(whole, at)?;
                if let Some(ty) = seen_as {
                    place = this.overlay(place, ty)?;
                }
                this.assign_parts(place, field, &mut given, &mut body)?;
            }
            Ok((body, this.variable_at(made, span)))
        })
    }

    /// The initialiser of a struct, some of whose `fields` are given as the types that they are `seen_as`.
    pub(super) fn overlaid_initializer(
        &mut self,
        record: RecordId,
        fields: Vec<Option<Initializer>>,
        seen_as: &[Option<Type>],
    ) -> Outcome<Initializer> {
        let mut placed = fields.clone();
        for (at, seen) in seen_as.iter().enumerate() {
            let (Some(ty), Some(given)) = (seen, &fields[at]) else { continue };
            let field = self.program[record].fields[at].ty.clone();
            let mut units = vec![None; field.element_count().unwrap_or(1) as usize];
            if self
                .place_numbers(&mut units, &field.element().unqualified(), (ty, 0), given)
                .is_none()
            {
                return self
                    .built(TypeKind::Record(record).into(), &fields, seen_as)
                    .map(Initializer::Value);
            }
            while units.pop_if(|unit| unit.is_none()).is_some() {}
            placed[at] = if field.array().is_some() {
                Some(Initializer::List(units))
            } else {
                units.pop().flatten()
            };
        }
        Ok(Initializer::List(placed))
    }
}
