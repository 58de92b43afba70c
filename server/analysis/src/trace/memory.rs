//! Finding the place that an expression denotes, and reading and writing it.

use std::collections::BTreeMap;

use kernlift_ir::{Code, Expr, ExprId, ExprKind, Length, Type, TypeKind, VarId};

use super::value::{Place, Places, Value};
use super::{Outcome, Stop, Tracer};
use crate::model::{
    Access, Advance, FrameId, InnerSubscript, Location, ObjectKind, Part, Path, PointsTo, Purpose,
    Slot, Step,
};
use crate::symbolic::{AtomKind, Cond, Poly};
use crate::syntax::is_place;

impl<'p> Tracer<'p, '_> {
    pub(super) fn places(&mut self, expr: &'p Expr) -> Outcome<Places> {
        match &expr.kind {
            ExprKind::Var(var) if self.declared.contains(&(self.frame, *var)) => {
                let place = expr.ty.array().and_then(|_| self.in_arena(*var, expr));
                Ok(vec![(Cond::TRUE, place.unwrap_or(Place::whole(Slot::Local(self.frame, *var))))])
            }
            ExprKind::Var(var) => {
                Ok(vec![(Cond::TRUE, self.named(Path { root: *var, steps: Vec::new() }, expr)?)])
            }
            ExprKind::Deref(pointer) => {
                let value = self.value(pointer)?;
                self.targets(value, pointer)
            }
            ExprKind::Index(pointer, index) => {
                let base = self.value(pointer)?;
                let moved = self.moved(base, pointer, index, 1)?;
                self.targets(moved, pointer)
            }
            ExprKind::Member(base, field) if is_place(base) => {
                let mut places = self.places(base)?;
                let Some(record) = base.ty.record() else { return Ok(places) };
                for (_, place) in &mut places {
                    match place {
                        Place::Memory(location) => {
                            location.parts.push(Part { record, field: *field, index: None })
                        }
                        Place::Private { fields, index: None, .. } => fields.push(*field),
                        // The guard has no name for it.
                        Place::Outer(path) if self.program[record].fields[*field].is_made_up() => {
                            return Err(self.keep_whole(path));
                        }
                        Place::Outer(path) => {
                            *place = self.named(path.then(Step::Field(record, *field)), expr)?
                        }
                        Place::Private { .. } | Place::Nowhere => {}
                    }
                }
                Ok(places)
            }
            _ => {
                self.value(expr)?;
                self.refuse_with(
                    Code::Pointer,
                    expr.span,
                    format!("the address of the temporary {} is taken", self.text(expr)),
                    "store it in a variable first",
                )
            }
        }
    }

    fn named(&mut self, path: Path, expr: &Expr) -> Outcome<Place> {
        if let Some(pointee) = path.pointee() {
            let is_switch = |part: &Cond| {
                part.atoms().into_iter().all(|atom| self.trace.atoms[atom].level.is_none())
            };
            let is_optional = self.state.path.iter().flat_map(Cond::conjuncts).any(is_switch);
            *self.followed.entry(pointee).or_default() |= !is_optional;
        }
        self.follow(&path, expr.span);
        let (place, input) = self.outer(path, expr.span)?;
        self.site(expr).input = input;
        Ok(place)
    }

    /// Where `pointer`, which has this value, leads when it is followed.
    fn targets(&mut self, value: Value, pointer: &'p Expr) -> Outcome<Places> {
        let Value::Pointer(mut places) = value else {
            return self.refuse(
                Code::Pointer,
                pointer.span,
                format!("it is not known what {} points to", self.text(pointer)),
            );
        };
        places.retain(|(_, place)| *place != Place::Nowhere);
        if let [(when, _)] = &mut places[..] {
            *when = Cond::TRUE;
        }
        if places.is_empty() && !self.state.is_unreachable() {
            return self.refuse(
                Code::Pointer,
                pointer.span,
                format!("{} is null or not set where it is used", self.text(pointer)),
            );
        }
        Ok(places)
    }

    /// Checks a conversion between pointer types, which must leave the elements as they are.
    pub(super) fn reinterpret(
        &mut self,
        value: &Value,
        from: &Type,
        expr: &'p Expr,
    ) -> Outcome<()> {
        let (Value::Pointer(places), Some(from), Some(to)) =
            (value, from.pointee(), expr.ty.pointee())
        else {
            return Ok(());
        };
        if from.element().same_as(to.element()) {
            return Ok(());
        }
        self.materialise(value)?;
        for (_, place) in places {
            let actual = match place {
                _ if to.is_void() => continue,
                Place::Nowhere => continue,
                Place::Memory(location) => match location.parts.last() {
                    Some(part) => &self.program[part.record].fields[part.field].ty,
                    None if self.trace[location.object].element.is_void() => {
                        self.check_type(to, &self.text(expr), expr.span)?;
                        self.trace.objects[location.object.0].element = to.element().unqualified();
                        return Err(Stop::Again);
                    }
                    None => &self.trace[location.object].element,
                },
                Place::Private { slot, fields, .. } if fields.is_empty() && from.is_void() => {
                    self.trace.slot_type(*slot)
                }
                Place::Private { slot, fields, index: None } if from.is_void() => {
                    let member =
                        |ty: &Type, &at: &usize| Some(&self.program[ty.record()?].fields[at].ty);
                    fields.iter().try_fold(self.trace.slot_type(*slot), member).unwrap_or(from)
                }
                Place::Outer(path) if from.is_void() => path.ty(self.program),
                Place::Private { .. } | Place::Outer(_) => from,
            };
            if !actual.element().same_as(to.element()) {
                let reason = format!(
                    "{} looks at memory as another type than it was declared with",
                    self.text(expr)
                );
                return self.refuse_with(
                    Code::Pointer,
                    expr.span,
                    reason,
                    "cast the pointer once before the loop, and use only the new one in it",
                );
            }
        }
        Ok(())
    }

    /// How many elements lie between neighbours of what `pointer` points to.
    pub(super) fn stride_of(&mut self, pointer: &'p Expr) -> Outcome<Poly> {
        let (mut stride, mut ty) = (Poly::from(1), pointer.ty.pointee().unwrap_or(&pointer.ty));
        if ty.is_void() {
            return self.refuse(
                Code::Pointer,
                pointer.span,
                format!("{} does arithmetic on a void pointer", self.text(pointer)),
            );
        }
        while let Some((item, length)) = ty.array() {
            stride = stride
                * match length {
                    Length::Fixed { count, .. } => Poly::from(i128::from(*count)),
                    Length::Variable(length) => self.row_length(length, pointer)?,
                    Length::Unknown => {
                        return self.refuse(
                            Code::Pointer,
                            pointer.span,
                            format!("the rows of {} have no length", self.text(pointer)),
                        );
                    }
                };
            ty = item;
        }
        Ok(stride)
    }

    /// The length that a variable-length row was declared with, which must still be computable.
    fn row_length(&mut self, length: &'p Expr, pointer: &Expr) -> Outcome<Poly> {
        let mut changes = length.any(&|node| {
            !matches!(
                node.kind,
                ExprKind::Var(_)
                    | ExprKind::Int { .. }
                    | ExprKind::Convert { .. }
                    | ExprKind::Binary(..)
            ) || node.var().is_some_and(|var| self.surroundings.is_reassigned(var))
        });
        if let Ok(definition) = &self.program[self.trace[self.frame].function].definition {
            definition.body.walk_exprs(&mut |node| {
                changes |= node
                    .target()
                    .and_then(Expr::var)
                    .is_some_and(|var| length.any(&|read| read.var() == Some(var)));
            });
        }
        if changes {
            let reason = format!(
                "the row length {} of {} may have changed since it was declared",
                self.text(length),
                self.text(pointer)
            );
            return self.refuse_with(
                Code::Pointer,
                pointer.span,
                reason,
                "declare the array with a const variable as its length",
            );
        }
        self.exact(length)
    }

    /// The pointer `base + sign * index`.
    pub(super) fn moved(
        &mut self,
        base: Value,
        pointer: &'p Expr,
        index: &'p Expr,
        sign: i128,
    ) -> Outcome<Value> {
        // An address wraps at 64 bits, just as the index does.
        let steps = if index.ty.int().is_some_and(|int| int.bits == 64) {
            self.congruent(index)?
        } else {
            self.exact(index)?
        };
        self.site(index).is_irregular =
            steps.atoms().into_iter().any(|atom| !self.trace.atoms.is_regular(atom));
        self.moved_by(base, pointer, steps * sign)
    }

    pub(super) fn moved_by(
        &mut self,
        base: Value,
        pointer: &'p Expr,
        steps: Poly,
    ) -> Outcome<Value> {
        let distance = steps * self.stride_of(pointer)?;
        if distance.is_zero() {
            return Ok(base);
        }
        self.materialise(&base)?;
        let Value::Pointer(mut places) = base else { return Ok(base) };
        for (_, place) in places.iter_mut().filter(|(_, place)| *place != Place::Nowhere) {
            let Some(position) = place.position() else {
                return self.refuse(
                    Code::Pointer,
                    pointer.span,
                    format!(
                        "{} points to a single value, but is used as an array",
                        self.text(pointer)
                    ),
                );
            };
            *position = &*position + &distance;
        }
        Ok(Value::Pointer(places))
    }

    /// An array as a pointer to its first item.
    pub(super) fn decayed(&mut self, array: &'p Expr) -> Outcome<Value> {
        let mut places = self.places(array)?;
        for (_, place) in &mut places {
            let index = match place {
                Place::Memory(location) => location.parts.last_mut().map(|part| &mut part.index),
                Place::Private { index, .. } => Some(index),
                Place::Outer(_) | Place::Nowhere => None,
            };
            index.map(Option::get_or_insert_default);
        }
        Ok(Value::Pointer(places))
    }

    /// The number of positions in a thread's own array, which these fields of a variable lead to.
    fn private_length(&self, slot: Slot, fields: &[usize]) -> Option<u64> {
        let array = fields.iter().try_fold(self.trace.slot_type(slot), |ty, &field| {
            Some(&self.program[ty.record()?].fields[field].ty)
        })?;
        // The positions in arrays within its items are added to the same number.
        let is_flat = array.element().record().is_none_or(|record| {
            self.program[record].fields.iter().all(|field| field.ty.is_arithmetic())
        });
        array.element_count().filter(|_| is_flat)
    }

    fn record_inner_subscripts(&mut self, expr: &'p Expr, when: &Cond, place: &Place) {
        let subscripts = match place {
            Place::Private { slot, fields, index: Some(index) } => {
                vec![(index, None, self.private_length(*slot, fields))]
            }
            Place::Memory(location) => (location.parts.iter())
                .filter_map(|part| {
                    let member = &self.program[part.record].fields[part.field].ty;
                    Some((
                        part.index.as_ref()?,
                        Some((part.record, part.field)),
                        member.element_count(),
                    ))
                })
                .collect(),
            _ => Vec::new(),
        };
        for (index, member, length) in subscripts {
            let may_overrun = self.decisions.has_flag && index.constant().is_none();
            if may_overrun
                || !index.atoms().into_iter().all(|atom| self.trace.atoms.is_regular(atom))
            {
                self.trace.inner_subscripts.push(InnerSubscript {
                    frame: self.frame,
                    place: expr,
                    index: index.clone(),
                    member,
                    length,
                    path: self.state.condition().and(when.clone()),
                });
            }
        }
    }

    fn record_access(&mut self, expr: &'p Expr, when: &Cond, place: &Place, writes: bool) {
        self.record_inner_subscripts(expr, when, place);
        let location = match place {
            Place::Memory(location) => location.clone(),
            Place::Private { slot, .. } => {
                self.site(expr).slots.insert(*slot);
                let Slot::Scalar(input) = *slot else { return };
                self.follow(&self.trace[input].path.clone(), expr.span);
                Location::start_of(self.object(ObjectKind::Scalar(input), &expr.ty))
            }
            Place::Outer(_) | Place::Nowhere => return,
        };
        let purpose = self.purposes.get(&expr.id).copied().unwrap_or(Purpose::Plain);
        let path = self.state.condition().and(when.clone());
        self.trace.accesses.push(Access {
            location,
            writes,
            path,
            innermost: self.level,
            frame: self.frame,
            expr,
            purpose,
        });
    }

    pub(super) fn load(&mut self, expr: &'p Expr, places: &Places) -> Outcome<Value> {
        let mut result = None;
        for (when, place) in places {
            self.record_access(expr, when, place, false);
            let value = match place {
                Place::Outer(path) => self.initial(path, Some(expr), expr.span)?,
                Place::Memory(location) => self.stored(location, &expr.ty, places.len() == 1),
                Place::Private { slot, fields, index: None } => {
                    let whole = self.state.values.get(slot).cloned().unwrap_or(Value::Unknown);
                    fields.iter().fold(whole, |value, field| value.member(*field))
                }
                Place::Private { .. } | Place::Nowhere => Value::Unknown,
            };
            result = Some(match result {
                Some(other) => Value::select(&mut self.trace.atoms, when, &value, &other),
                None => value,
            });
        }
        self.read_out(expr, result.unwrap_or(Value::Unknown))
    }

    /// A value as it is once taken out of its place.
    pub(super) fn read_out(&mut self, expr: &'p Expr, value: Value) -> Outcome<Value> {
        match value {
            Value::Offset(places) => match &places[..] {
                [(_, Place::Memory(location))] => {
                    let element = self.trace[location.object].element.clone();
                    self.check_type(&element, &self.text(expr), expr.span)?;
                    self.site(expr).rows = Some(location.object);
                    Ok(Value::Pointer(places))
                }
                _ => self.refuse(Code::Pointer, expr.span, format!("{} may come from several arrays of pointers", self.text(expr))),
            },
            Value::Unknown if expr.ty.pointee().is_some() && !self.state.is_unreachable() => self.refuse_with(
                Code::Pointer,
                expr.span,
                format!("the pointer {} cannot be followed to an array", self.text(expr)),
                "keep linked data in one array and link it by index, and keep local pointers in plain variables",
            ),
            Value::Unknown => Ok(self.unknown(&expr.ty)),
            known => Ok(known),
        }
    }

    /// What is known of the value that lies in memory at `location`.
    fn stored(&mut self, location: &Location, ty: &Type, is_sole: bool) -> Value {
        match &*ty.kind {
            TypeKind::Int(int) => {
                let field = location.parts.first().map(|part| part.field);
                let is_written = self.decisions.written.iter().any(|(object, written)| {
                    *object == location.object
                        && (written.is_none() || field.is_none() || *written == field)
                });
                if is_written {
                    return Value::Unknown;
                }
                let length = self.trace.declared_length(location.object).map_or(0, i128::from);
                let input = self.trace[location.object].input();
                let exists =
                    location.offset.constant().is_some_and(|offset| (0..length).contains(&offset))
                        && location.subscripts().len() == 1
                        && input.is_some_and(|input| self.surely_exists(input));
                // Where a bad index throws, the launcher tests its own.
                let is_sure = is_sole && self.is_certain() && !self.may_be_misled(location);
                let is_safe = location.rows.is_empty()
                    && (exists || self.program.language.throws() || is_sure);
                let kind = AtomKind::Load(Box::new(location.clone()));
                let atom = self.trace.atoms.derived(kind, Some(*int), is_safe);
                if self.program.length_of(self.trace.root(location.object)).is_some() {
                    self.trace.atoms.limit(atom, 0, int.highest());
                }
                if let Some((least, most)) = self.trace.limit_table(location) {
                    self.trace.atoms.limit(atom, least, most);
                }
                Value::Int(atom.into())
            }
            TypeKind::Pointer(target) => self
                .row(location, target)
                .map_or(Value::Unknown, |place| Value::Offset(vec![(Cond::TRUE, place)])),
            TypeKind::Record(record) => {
                let mut members = BTreeMap::new();
                for (field, member) in self.program[*record].fields.iter().enumerate() {
                    let mut location = location.clone();
                    location.parts.push(Part { record: *record, field, index: None });
                    members.insert(field, self.stored(&location, &member.ty, is_sole));
                }
                Value::Record(members)
            }
            _ => Value::Unknown,
        }
    }

    pub(super) fn store(&mut self, expr: &'p Expr, places: &Places, value: &Value) -> Outcome<()> {
        self.materialise(value)?;
        if let (ExprKind::Member(base, field), Value::Pointer(_)) = (&expr.kind, value)
            && let Some(record) = base.ty.record()
        {
            let points_to = self.points_to(value, &expr.ty);
            self.trace.pointer_fields.entry((record, *field)).or_default().extend(points_to);
        }
        for (when, place) in places {
            match place {
                Place::Outer(path) => return Err(self.keep_writable(path, expr.span)),
                Place::Memory(location) => self.store_in_memory(expr, location)?,
                Place::Private { slot, fields, index } => {
                    let before = self.state.values.get(slot).cloned().unwrap_or(Value::Unknown);
                    self.materialise(&before)?;
                    let mut after = before.clone();
                    after.set_member(
                        fields,
                        if index.is_some() { Value::Unknown } else { value.clone() },
                    );
                    if places.len() > 1 {
                        after = Value::select(&mut self.trace.atoms, when, &after, &before);
                    }
                    if fields.is_empty() && index.is_none() && expr.ty.float().is_none() {
                        self.advance(*slot, Some(expr.id), &before, &after);
                    }
                    self.bind(*slot, after);
                }
                Place::Nowhere => {}
            }
            self.record_access(expr, when, place, true);
        }
        Ok(())
    }

    fn store_in_memory(&mut self, expr: &'p Expr, location: &Location) -> Outcome<()> {
        if expr.ty.pointee().is_some() {
            let reason = format!(
                "{} is given a pointer, and an address on the device means nothing to the host",
                self.text(expr)
            );
            return self.refuse_with(Code::Pointer, expr.span, reason, "store an index instead");
        }
        // A block's host code takes for granted that no step changes a pointer.
        if expr.ty.is_function_address() && self.program.viewpoint.is_some() {
            let reason = format!("{} is given a pointer to a function in a block", self.text(expr));
            return self.refuse_with(Code::Pointer, expr.span, reason, "select that loop alone");
        }
        let written = (location.object, location.parts.first().map(|part| part.field));
        // An integer that was read from here has been taken for a constant.
        let was_read = || {
            self.trace
                .accesses_of(location.object)
                .any(|(_, access)| access.expr.ty.float().is_none())
        };
        let must_repeat = !self.decisions.written.contains(&written) && was_read();
        self.decisions.written.insert(written);
        if must_repeat { Err(Stop::Again) } else { Ok(()) }
    }

    pub(super) fn advance(
        &mut self,
        slot: Slot,
        place: Option<ExprId>,
        before: &Value,
        after: &Value,
    ) {
        self.trace.advances.push(Advance {
            slot,
            place,
            position: self.trace.accesses.len(),
            before: before.position(),
            after: after.position(),
            path: if place.is_some() { self.state.condition() } else { Cond::TRUE },
            innermost: self.level,
        });
    }

    /// Gives a variable its value.
    pub(super) fn bind(&mut self, slot: Slot, value: Value) {
        let points_to = self.points_to(&value, self.trace.slot_type(slot));
        if !points_to.is_empty() {
            self.trace.pointers.entry(slot).or_default().extend(points_to);
        }
        self.state.values.insert(slot, value);
        self.stores.push(slot);
    }

    pub(super) fn points_to(&self, value: &Value, ty: &Type) -> Vec<PointsTo> {
        let (Value::Pointer(places), Some(target)) = (value, ty.pointee()) else {
            return Vec::new();
        };
        places
            .iter()
            .filter_map(|(_, place)| place.destination(target.record().is_some()))
            .collect()
    }

    pub(super) fn declare(&mut self, frame: FrameId, var: VarId) -> Slot {
        self.declared.insert((frame, var));
        Slot::Local(frame, var)
    }

    /// A value of this type about which nothing is known.
    pub(super) fn unknown(&mut self, ty: &Type) -> Value {
        let Some(int) = ty.int() else { return Value::Unknown };
        Value::Int(self.trace.atoms.unknown(self.level, Some((int.lowest(), int.highest()))).into())
    }
}
