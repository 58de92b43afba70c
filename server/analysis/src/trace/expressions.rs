//! The value of an expression, and the condition under which it is true.

use std::collections::BTreeMap;

use kernlift_ir::limits::ACCESSES;
use kernlift_ir::{
    BinaryOp, Builtin, Code, Expr, ExprKind, Initializer, IntType, Rank, Type, TypeKind, UnaryOp,
};

use super::value::{Place, Value};
use super::{Outcome, Tracer};
use crate::model::{ObjectKind, PointsTo};
use crate::symbolic::{AtomKind, Cond, Poly};
use crate::syntax::{is_place, is_pure};

fn is_bool(ty: &Type) -> bool {
    ty.int().is_some_and(|int| int.rank == Rank::Bool)
}

fn compare(op: BinaryOp, left: &Poly, right: &Poly) -> Cond {
    match op {
        BinaryOp::Less => Cond::below(left, right),
        BinaryOp::LessEqual => Cond::at_least(right, left),
        BinaryOp::Greater => Cond::below(right, left),
        BinaryOp::GreaterEqual => Cond::at_least(left, right),
        BinaryOp::Equal => Cond::equal(left, right),
        _ => Cond::equal(left, right).negated(),
    }
}

impl<'p> Tracer<'p, '_> {
    pub(super) fn value(&mut self, expr: &'p Expr) -> Outcome<Value> {
        let Some(effort) = self.effort.checked_sub(1) else {
            return self.too_large("it has too many expressions for how deeply its loops nest");
        };
        if self.trace.accesses.len() > ACCESSES {
            return self.too_large(&format!("it reads and writes in more than {ACCESSES} places"));
        }
        self.effort = effort;
        let flags = self.flags;
        let value = self.evaluate(expr)?;
        if let TypeKind::Unsupported(what) = &*expr.ty.kind {
            return self.refuse(
                Code::Type,
                expr.span,
                format!("{} has a type that a kernel cannot use: {what}", self.text(expr)),
            );
        }
        let points_to = self.points_to(&value, &expr.ty);
        if !points_to.is_empty() {
            self.site(expr).points_to.extend(points_to);
            if self.flags > flags || !is_pure(self.program, expr) {
                self.materialise(&value)?;
            }
        }
        Ok(value)
    }

    fn evaluate(&mut self, expr: &'p Expr) -> Outcome<Value> {
        match &expr.kind {
            ExprKind::Int { value, .. } => Ok(Value::Int((*value).into())),
            ExprKind::Float { .. } => Ok(Value::Unknown),
            ExprKind::Null => Ok(Value::pointer_to(Place::Nowhere)),
            ExprKind::Member(base, field) if !is_place(base) => {
                let member = self.value(base)?.member(*field);
                self.read_out(expr, member)
            }
            ExprKind::Var(_) | ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                let places = self.places(expr)?;
                self.load(expr, &places)
            }
            ExprKind::AddressOf(place) if place.ty.element().pointee().is_some() => {
                let places = self.places(place)?;
                if places.iter().all(|(_, found)| matches!(found, Place::Memory(location) if location.parts.is_empty())) {
                    return Ok(Value::Pointer(places));
                }
                self.refuse(
                    Code::Pointer,
                    expr.span,
                    format!("{} takes the address of a pointer", self.text(expr)),
                )
            }
            ExprKind::AddressOf(place) if place.ty.array().is_none() => {
                Ok(Value::Pointer(self.places(place)?))
            }
            ExprKind::AddressOf(array) | ExprKind::Decay(array) => self.decayed(array),
            ExprKind::Convert { operand, .. } => self.conversion(expr, operand),
            ExprKind::Unary(UnaryOp::Not, _) => self.flag(expr),
            ExprKind::Unary(op, operand) => match expr.ty.int() {
                Some(int) => {
                    let (base, poly) =
                        (-i128::from(*op == UnaryOp::Complement), self.congruent(operand)?);
                    Ok(Value::Int(self.arithmetic(
                        BinaryOp::Subtract,
                        base.into(),
                        poly,
                        int,
                        expr,
                    )))
                }
                None => self.value(operand),
            },
            ExprKind::Binary(BinaryOp::Comma, first, second) => {
                self.value(first)?;
                let value = self.value(second)?;
                self.materialise(&value).map(|()| value)
            }
            ExprKind::Binary(op, ..)
                if op.is_comparison() || matches!(op, BinaryOp::And | BinaryOp::Or) =>
            {
                self.flag(expr)
            }
            ExprKind::Binary(_, left, right) if right.ty.pointee().is_some() => {
                let distance = self.distance(expr, left, right)?;
                let is_plain = self.stride_of(left)?.constant() == Some(1);
                Ok(distance.filter(|_| is_plain).map_or_else(|| self.unknown(&expr.ty), Value::Int))
            }
            ExprKind::Binary(op, left, right) => {
                let value = self.value(left)?;
                self.combine(*op, value, left, right, &expr.ty, expr)
            }
            ExprKind::Choice(test, yes, no) => {
                let cond = self.truth(test)?;
                let (yes, no) = self.fork(&cond, |tracer, holds| {
                    let value = tracer.value(if holds { yes } else { no })?;
                    tracer.materialise(&value).map(|()| value)
                })?;
                Ok(Value::select(&mut self.trace.atoms, &cond, &yes, &no))
            }
            ExprKind::Assign(target, source) => {
                let value =
                    self.received_by(target.root_variable(), |tracer| tracer.value(source))?;
                let places = self.places(target)?;
                self.store(target, &places, &value).map(|()| value)
            }
            ExprKind::Update { op, target, value, working } => {
                let places = self.places(target)?;
                self.check_bool_update(target)?;
                let before = self.load(target, &places)?;
                let before = self.recast(before, &target.ty, working, target);
                let after = self.combine(*op, before, target, value, working, expr)?;
                let after = self.recast(after, working, &target.ty, expr);
                self.store(target, &places, &after).map(|()| after)
            }
            ExprKind::Step { op, target, prefix } => {
                if is_bool(&target.ty) {
                    return self.refuse_with(
                        Code::Construct,
                        expr.span,
                        format!("{} steps a bool", self.text(expr)),
                        "assign true or false instead",
                    );
                }
                let places = self.places(target)?;
                let (before, one) =
                    (self.load(target, &places)?, if *op == BinaryOp::Add { 1 } else { -1 });
                let after = match (&before, target.ty.int()) {
                    (Value::Int(poly), Some(int)) if int.rank < Rank::Int => {
                        self.recast(Value::Int(poly + one), &IntType::INT.into(), &target.ty, expr)
                    }
                    (Value::Int(poly), int) => {
                        let values = [poly.clone(), 1.into(), poly + one];
                        self.note(*op, int.unwrap_or(IntType::INT), values, expr);
                        Value::Int(poly + one)
                    }
                    (Value::Pointer(_), _) => self.moved_by(before.clone(), target, one.into())?,
                    _ => Value::Unknown,
                };
                self.store(target, &places, &after)?;
                Ok(if *prefix { after } else { before })
            }
            ExprKind::Call(function, arguments) => match self.allocator_call(expr)? {
                Some(value) => Ok(value),
                None => self.call(expr, *function, arguments),
            },
            ExprKind::Builtin(Builtin::Abs, arguments) => {
                let poly = self.exact(&arguments[0])?;
                Ok(Value::Int(self.trace.atoms.select(
                    Cond::at_least(&poly, 0),
                    poly.clone(),
                    -&poly,
                )))
            }
            ExprKind::Builtin(builtin, arguments) => {
                arguments.iter().try_for_each(|argument| self.value(argument).map(drop))?;
                let is_count = matches!(
                    builtin,
                    Builtin::Popcount | Builtin::LeadingZeros | Builtin::TrailingZeros
                );
                Ok(if is_count {
                    Value::Int(self.trace.atoms.unknown(self.level, Some((0, 64))).into())
                } else {
                    self.unknown(&expr.ty)
                })
            }
            ExprKind::Literal(initializer) => {
                self.check_type(&expr.ty, &self.text(expr), expr.span)?;
                self.initialised(initializer, &expr.ty)
            }
            ExprKind::Unsupported(unsupported) => {
                self.refuse(unsupported.code, expr.span, unsupported.reason.clone())
            }
        }
    }

    /// A device has no `bool` in memory, so that such an update is spelled out, naming it twice.
    fn check_bool_update(&self, target: &Expr) -> Outcome<()> {
        if is_bool(&target.ty) && !is_pure(self.program, target) {
            return self.refuse(
                Code::Construct,
                target.span,
                format!(
                    "the bool {} is updated through a subscript with side effects",
                    self.text(target)
                ),
            );
        }
        Ok(())
    }

    /// `value op right`, where `value` comes from the expression `left`.
    fn combine(
        &mut self,
        op: BinaryOp,
        value: Value,
        left: &'p Expr,
        right: &'p Expr,
        ty: &Type,
        expr: &'p Expr,
    ) -> Outcome<Value> {
        if ty.pointee().is_some() {
            return self.moved(value, left, right, if op == BinaryOp::Add { 1 } else { -1 });
        }
        let Some(int) = ty.int() else { return self.value(right).map(|_| Value::Unknown) };
        let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        let (left, right) = (
            self.poly(value, int),
            if is_shift { self.exact(right)? } else { self.congruent(right)? },
        );
        Ok(Value::Int(self.arithmetic(op, left, right, int, expr)))
    }

    fn recast(&mut self, value: Value, from: &Type, to: &Type, expr: &'p Expr) -> Value {
        match (value, from.int(), to.int()) {
            (Value::Int(poly), Some(from), Some(int)) if !is_bool(to) => {
                Value::Int(self.converted(poly, from, int, expr))
            }
            (pointer @ Value::Pointer(_), ..) => pointer,
            _ => self.unknown(to),
        }
    }

    fn conversion(&mut self, expr: &'p Expr, operand: &'p Expr) -> Outcome<Value> {
        if is_bool(&expr.ty) {
            return self.flag(operand);
        }
        let value = self.value(operand)?;
        match (operand.ty.pointee(), expr.ty.pointee()) {
            _ if expr.ty.is_void() => self.materialise(&value).map(|()| Value::Unknown),
            (Some(_), Some(_)) => self.reinterpret(&value, &operand.ty, expr).map(|()| value),
            (None, None) if expr.ty.record().is_some() => Ok(value),
            (None, None) => Ok(self.recast(value, &operand.ty, &expr.ty, expr)),
            _ => self.refuse(
                Code::Pointer,
                expr.span,
                format!(
                    "{} converts between a pointer and a number, and addresses differ on a device",
                    self.text(expr)
                ),
            ),
        }
    }

    pub(super) fn initialised(
        &mut self,
        initializer: &'p Initializer,
        ty: &'p Type,
    ) -> Outcome<Value> {
        let items = match initializer {
            Initializer::Value(value) => return self.value(value),
            Initializer::List(items) => items,
        };
        let mut members = BTreeMap::new();
        for (at, item) in items.iter().enumerate() {
            let Some(item) = item else { continue };
            let item_type = ty.record().map(|record| &self.program[record].fields[at].ty);
            let item_type = item_type.or(ty.array().map(|(item, _)| item)).unwrap_or(ty);
            let value = self.initialised(item, item_type)?;
            self.materialise(&value)?;
            if let (Some(record), Value::Pointer(_)) = (ty.record(), &value) {
                let points_to = self.points_to(&value, item_type);
                self.trace.pointer_fields.entry((record, at)).or_default().extend(points_to);
            }
            members.insert(at, value);
        }
        Ok(if ty.record().is_some() { Value::Record(members) } else { Value::Unknown })
    }

    /// 1 where `expr` is true, and else 0.
    fn flag(&mut self, expr: &'p Expr) -> Outcome<Value> {
        let cond = self.truth(expr)?;
        Ok(Value::Int(self.trace.atoms.select(cond, 1.into(), 0.into())))
    }

    pub(super) fn truth(&mut self, expr: &'p Expr) -> Outcome<Cond> {
        match &expr.kind {
            ExprKind::Unary(UnaryOp::Not, operand) => Ok(self.truth(operand)?.negated()),
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let (first, is_and) = (self.truth(left)?, *op == BinaryOp::And);
                let (yes, no) = self.fork(&first, |tracer, holds| {
                    if holds == is_and { tracer.truth(right) } else { Ok(holds.into()) }
                })?;
                Ok(if is_and { first.and(yes) } else { first.or(no) })
            }
            ExprKind::Binary(op, left, right) if op.is_comparison() => {
                if left.ty.int().is_some() {
                    return Ok(compare(*op, &self.exact(left)?, &self.exact(right)?));
                }
                let is_null = |side: &Expr| matches!(side.as_written().kind, ExprKind::Null);
                if let Some(&(pointer, _)) =
                    [(left, right), (right, left)].iter().find(|(_, other)| is_null(other))
                {
                    let is_set = self.truth(pointer)?;
                    return Ok(if *op == BinaryOp::Equal { is_set.negated() } else { is_set });
                }
                let distance = match left.ty.pointee() {
                    Some(_) => self.distance(expr, left, right)?,
                    None => self.value(left).and_then(|_| self.value(right)).map(|_| None)?,
                };
                Ok(distance.map_or_else(
                    || self.unknown_condition(),
                    |distance| compare(*op, &distance, &0.into()),
                ))
            }
            _ if expr.ty.int().is_some() => {
                let poly = self.exact(expr)?;
                Ok(match poly.atom().map(|atom| &self.trace.atoms[atom].kind) {
                    Some(AtomKind::Select(cond, yes, no))
                        if yes.constant() == Some(1) && no.is_zero() =>
                    {
                        cond.clone()
                    }
                    _ => Cond::equal(poly, 0).negated(),
                })
            }
            _ => {
                let value = self.value(expr)?;
                self.materialise(&value)?;
                let Value::Pointer(places) = value else { return Ok(self.unknown_condition()) };
                let ways: Outcome<Vec<_>> = places
                    .into_iter()
                    .map(|(when, place)| Ok(when.and(self.is_set(&place, expr)?)))
                    .collect();
                Ok(Cond::any(ways?))
            }
        }
    }

    fn is_set(&mut self, place: &Place, expr: &Expr) -> Outcome<Cond> {
        let Place::Memory(location) = place else { return Ok((*place != Place::Nowhere).into()) };
        match self.trace[location.object].kind {
            ObjectKind::Pointee(input) => {
                let is_set =
                    self.trace.atoms.derived(AtomKind::IsSet(input), Some(IntType::BOOL), true);
                Ok(Cond::at_least(is_set, 1))
            }
            ObjectKind::Rows { .. } => self.refuse(
                Code::Pointer,
                expr.span,
                format!("{} tests whether a pointer inside an array is null", self.text(expr)),
            ),
            _ => Ok(Cond::TRUE),
        }
    }

    /// How many elements lie between two pointers. `None` where that is not known.
    fn distance(&mut self, expr: &Expr, left: &'p Expr, right: &'p Expr) -> Outcome<Option<Poly>> {
        let (first, second) = (self.value(left)?, self.value(right)?);
        self.materialise(&first).and_then(|()| self.materialise(&second))?;
        if self.trace.are_apart(self.frame, [left, right]) {
            return Ok(Some(0.into()));
        }
        if let Some(distance) = first.since(&second) {
            return Ok(Some(distance));
        }
        let root = |value: &Value| match value.place() {
            Some(Place::Memory(location)) if location.parts.is_empty() => {
                Some((self.trace[location.object].input()?, location.offset.clone()))
            }
            _ => None,
        };
        // The launcher, which alone reads the selected loop's header, has the host's addresses.
        if let (true, Some((a, offset)), Some((b, other))) =
            (self.is_in_selected_condition, root(&first), root(&second))
        {
            let apart = self.trace.atoms.derived(AtomKind::Distance(a, b), None, true);
            return Ok(Some(offset - other + apart));
        }
        let mut points_to =
            [self.points_to(&first, &left.ty), self.points_to(&second, &right.ty)].concat();
        points_to.dedup();
        match points_to[..] {
            [PointsTo::Object(object)] if self.trace[object].table().is_none() => Ok(None),
            [PointsTo::Private] => Ok(None),
            _ => self.refuse_with(
                Code::Pointer,
                expr.span,
                format!("{} compares pointers that came into the loop separately, and each is copied to another place on a device", self.text(expr)),
                "compare indices instead",
            ),
        }
    }
}
