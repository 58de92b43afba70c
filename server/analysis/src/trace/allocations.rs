//! Memory that an iteration allocates, or declares with more elements than a thread's own variables hold.

use kernlift_ir::{Code, Expr, ExprKind, Length, Type, TypeKind, VarId};

use super::value::{Place, Value};
use super::{Outcome, Tracer};
use crate::model::{Allocation, Location, ObjectId, ObjectKind, PointsTo, Slot};
use crate::symbolic::{Cond, Poly};
use crate::syntax::{Allocator, allocator, capacity, is_pure};

/// The most bytes of an array of fixed length that a thread keeps among its own variables.
const LARGEST_OWN: u64 = 32 << 10;

impl<'p> Tracer<'p, '_> {
    fn allocate(&mut self, kind: ObjectKind, element: &Type, at: &'p Expr) -> ObjectId {
        let object = self.object(kind, &element.element().unqualified());
        self.decisions.written.insert((object, None));
        self.site(at).allocates = Some(object);
        object
    }

    fn note_size(&mut self, object: ObjectId, at: &'p Expr, elements: Poly) {
        let (path, innermost, frame) = (self.state.condition(), self.level, self.frame);
        self.trace.allocations.insert(object, Allocation { at, frame, elements, path, innermost });
    }

    /// The elements of an array type. `None` unless its lengths can be evaluated again.
    fn elements_of(&mut self, ty: &'p Type) -> Outcome<Option<Poly>> {
        let Some((item, length)) = ty.array() else { return Ok(Some(1.into())) };
        let count = match length {
            Length::Fixed { count, .. } => Poly::from(i128::from(*count)),
            Length::Variable(length) if is_pure(self.program, length) => {
                self.array_length(length)?
            }
            _ => return Ok(None),
        };
        Ok(self.elements_of(item)?.map(|inner| inner * count))
    }

    /// Gives a local array a slice of an arena, if it needs one. Says whether it has.
    pub(super) fn declare_in_arena(&mut self, var: VarId) -> Outcome<bool> {
        let (program, ty) = (self.program, &self.program[var].ty);
        let Some((_, length)) = ty.array() else { return Ok(false) };
        let mut lengths = std::iter::successors(Some(ty), |ty| Some(ty.array()?.0));
        let at = lengths.find_map(|ty| match ty.array()?.1 {
            Length::Variable(length) => Some(length),
            _ => None,
        });
        if program.layout(ty).is_some_and(|layout| layout.size <= LARGEST_OWN) {
            return Ok(false);
        }
        if let (Length::Variable(length), Some(room)) = (length, capacity(ty))
            && is_pure(program, length)
        {
            let fits = Cond::at_least(i128::from(room), self.array_length(length)?);
            if self.trace.atoms.implies(&self.context(), &fits) {
                return Ok(false);
            }
        }
        let Some(elements) = self.elements_of(ty)? else { return Ok(false) };
        let kind = ObjectKind::Allocated { frame: self.frame, owner: var, call: None };
        let object = self.object(kind, &ty.element().unqualified());
        self.decisions.written.insert((object, None));
        let selected = self.trace.selected.expressions();
        self.note_size(object, at.unwrap_or(selected[0]), elements);
        Ok(true)
    }

    /// Where a variable lies that has been declared so.
    pub(super) fn in_arena(&mut self, var: VarId, expr: &Expr) -> Option<Place> {
        let object = self.trace.arena_of(self.frame, var)?;
        self.site(expr).allocates = Some(object);
        Some(Place::Memory(Location::start_of(object)))
    }

    /// `None` for a call of any other function.
    pub(super) fn allocator_call(&mut self, call: &'p Expr) -> Outcome<Option<Value>> {
        let (Some(how), ExprKind::Call(_, arguments)) = (allocator(self.program, call), &call.kind)
        else {
            return Ok(None);
        };
        if !arguments.iter().all(|argument| is_pure(self.program, argument)) {
            return Ok(None);
        }
        if how == Allocator::Free {
            let pointer = self.value(&arguments[0])?;
            let is_own = |target: &PointsTo| matches!(target, PointsTo::Object(object) if self.trace[*object].is_allocated());
            let targets = self.points_to(&pointer, &arguments[0].ty);
            return Ok(
                (!targets.is_empty() && targets.iter().all(is_own)).then_some(Value::Unknown)
            );
        }
        let Some(&(_, owner)) = self.receivers.first() else { return Ok(None) };
        let mut bytes = Poly::from(1);
        for factor in how.sizes(arguments) {
            bytes = bytes * self.congruent(factor)?;
        }
        let kind = ObjectKind::Allocated { frame: self.frame, owner, call: Some(call.id) };
        let object = self.allocate(kind, &TypeKind::Void.into(), call);
        let size = self.program.layout(&self.trace[object].element).map_or(1, |it| it.size);
        let elements = match bytes.divide(&i128::from(size).into()) {
            (whole, rest) if rest.is_zero() => whole,
            _ => self.trace.atoms.floor(bytes + i128::from(size - 1), i128::from(size).into()),
        };
        self.note_size(object, call, elements);
        // One slice serves each time that an iteration comes here.
        let holds = |(slot, value): (&Slot, &Value)| {
            !self.is_receiver(*slot) && value.may_point_into(object)
        };
        if let Some((&slot, _)) = self.state.values.iter().find(|&found| holds(found)) {
            let reason = format!(
                "{} allocates again while {} may still point to what it gave before",
                self.text(call),
                self.trace.slot_name(slot)
            );
            let help = "allocate both arrays before that loop, and swap the pointers in it";
            return self.refuse_with(Code::HostFunction, call.span, reason, help);
        }
        Ok(Some(Value::pointer_to(Place::Memory(Location::start_of(object)))))
    }

    fn is_receiver(&self, slot: Slot) -> bool {
        self.receivers.iter().any(|&(frame, var)| match slot {
            _ if self.program[var].ty.pointee().is_none() => false,
            Slot::Local(..) => slot == Slot::Local(frame, var),
            Slot::Scalar(input) => {
                self.trace[input].path.root == var && self.trace[input].path.steps.is_empty()
            }
            Slot::Result(_) => false,
        })
    }

    /// Traces a value that is about to be stored in a variable, or in a part of one.
    pub(super) fn received_by<T>(
        &mut self,
        var: Option<VarId>,
        trace: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let known = self.receivers.len();
        self.receivers.extend(var.map(|var| (self.frame, var)));
        let value = trace(self);
        self.receivers.truncate(known);
        value
    }
}
