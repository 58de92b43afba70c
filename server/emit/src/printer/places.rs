//! Variables, array items and members, and the pointers that lead to them.

use kernlift_analysis::{FrameId, InputId, ObjectId, Slot};
use kernlift_ir::{BinaryOp, Expr, ExprKind, Length, Type};
use kernlift_plan::Space;

use super::expressions::apply;
use super::types::flattened;
use super::{Printer, Side, Use};
use crate::names::field_name;
use crate::text::Code;

/// A pointer as a base and an offset, so that `(a + i * n)[j]` can be `a[i * n + j]`.
struct Address {
    base: Code,
    offset: Option<Code>,
}

impl Address {
    fn moved(self, by: Code) -> Address {
        Address {
            base: self.base,
            offset: Some(self.offset.map_or(by.clone(), |offset| offset.plus(&by))),
        }
    }

    fn pointer(self) -> Code {
        self.offset.map_or(self.base.clone(), |offset| self.base.plus(&offset))
    }

    fn target(self) -> Code {
        self.offset.map_or_else(|| self.base.prefixed("*"), |offset| self.base.item(&offset))
    }
}

impl<'a> Printer<'a> {
    /// A place where its value is wanted, or where it is stored to.
    pub(super) fn read(&mut self, expr: &Expr) -> Code {
        if let Some(own) = self.stand_in(expr) {
            return own;
        }
        match self.row_behind(expr) {
            Some(address) => address.pointer(),
            None => self.watched(expr),
        }
    }

    /// The place, passing through the check or the report that its accesses need.
    fn watched(&mut self, expr: &Expr) -> Code {
        let place = self.place(expr);
        match self.side {
            Side::Device => self.checked(expr, &place),
            Side::Host => self.inspected_place(expr, &place).or_else(|| self.marked(expr, &place)),
        }
        .unwrap_or(place)
    }

    pub(super) fn place(&mut self, expr: &Expr) -> Code {
        let site = self.site(expr);
        if let Some(input) = site.and_then(|site| site.address_of) {
            return self.input(input).prefixed("&");
        }
        if let Some(input) = site.and_then(|site| site.input) {
            return self.input(input);
        }
        match &expr.kind {
            ExprKind::Var(var) if self.host_code.is_some() => self.host_variable(*var),
            ExprKind::Var(var) => {
                let (slot, name) = (Slot::Local(self.frame, *var), self.local_name(*var));
                self.mentioned.insert(slot);
                self.own(slot, name)
            }
            ExprKind::Member(base, field) => {
                let name = base.ty.record().map(|record| field_name(self.program, record, *field));
                self.expr(base).member(&name.unwrap_or_default())
            }
            ExprKind::Index(array, index)
                if self.side == Side::Host && self.program.language.throws() =>
            {
                let (array, index) = (self.expr(array), self.expr(index));
                self.host_item(&array, &index)
            }
            _ if expr.ty.element_count().is_none() => self.address(expr).pointer(),
            _ => self.address(expr).target(),
        }
    }

    /// `array[index]`, behind a test where a bad index throws.
    pub(super) fn host_item(&self, array: &Code, index: &Code) -> Code {
        match self.program.language.throws() && !self.is_describing {
            true => Code::call("KERNLIFT_ITEM", [array.argument(), index.argument()]),
            false => array.item(index),
        }
    }

    /// Where an `Index` or a `Deref` lies.
    fn address(&mut self, place: &Expr) -> Address {
        match &place.kind {
            ExprKind::Index(pointer, index) => {
                let (start, steps) = (self.pointer(pointer), self.expr(index));
                let mut steps = self.confined(place, steps);
                if self.side == Side::Device
                    && !self.plan.checked.is_empty()
                    && self.is_unsafe_after_miss(pointer, index)
                {
                    steps = self.harmless(&steps);
                }
                start.moved(self.scaled(steps, &pointer.ty))
            }
            _ => self.pointer(place.operands()[0]),
        }
    }

    /// Whether this subscript into a thread's own array may be nonsense once the thread has missed.
    fn is_unsafe_after_miss(&self, pointer: &Expr, index: &Expr) -> bool {
        let is_private =
            self.site(pointer).is_some_and(|site| self.plan.space(&site.homes) == Space::Private);
        is_private && self.site(index).is_some_and(|site| site.is_irregular)
    }

    fn pointer(&mut self, pointer: &Expr) -> Address {
        match &pointer.kind {
            ExprKind::Decay(array)
                if array.ty.element_count().is_none()
                    && matches!(array.kind, ExprKind::Index(..) | ExprKind::Deref(_)) =>
            {
                self.address(array)
            }
            _ => self
                .row_behind(pointer)
                .unwrap_or_else(|| Address { base: self.expr(pointer), offset: None }),
        }
    }

    /// On the device, a pointer from a table is an offset into the buffer that holds all the rows.
    fn row_behind(&mut self, expr: &Expr) -> Option<Address> {
        let rows = self.site(expr)?.rows.filter(|_| self.side == Side::Device)?;
        let (base, mut offset) = (self.array(rows), self.watched(expr));
        if self.is_cpp() && matches!(expr.kind, ExprKind::Member(..)) {
            offset = offset.cast("long long");
        }
        let address = Address { base, offset: Some(offset) };
        Some(match expr.ty.pointee().map(flattened).and_then(Type::array) {
            Some(_) => Address {
                base: address.pointer().cast(&self.type_name(&expr.ty, Space::Global)),
                offset: None,
            },
            None => address,
        })
    }

    pub(super) fn address_of(&mut self, expr: &Expr, place: &Expr) -> Code {
        let code = self.expr(place);
        match place.ty.array() {
            Some(_) => {
                let space =
                    self.plan.space(self.site(expr).into_iter().flat_map(|site| &site.homes));
                code.cast(&self.type_name(&expr.ty, space))
            }
            None => code.prefixed("&"),
        }
    }

    /// For a pointer to a variable-length row, the number of fixed-size items in one.
    pub(super) fn row_length(&mut self, pointer: &Type) -> Option<Code> {
        let (mut row, mut length) = (pointer.pointee()?, None::<Code>);
        while let (Some((item, own)), None) = (row.array(), row.element_count()) {
            let factor = match own {
                Length::Fixed { count, written } => {
                    Code::atom(self.length(*count, written.as_ref()))
                }
                Length::Variable(expr) => self.expr(expr),
                Length::Unknown => return None,
            };
            length = Some(
                length.map_or_else(|| factor.cast(self.wide()), |length| length.times(&factor)),
            );
            row = item;
        }
        length
    }

    /// A number of steps of `pointer`, in the items that its printed type has.
    pub(super) fn scaled(&mut self, steps: Code, pointer: &Type) -> Code {
        self.row_length(pointer)
            .map_or(steps.clone(), |length| apply(BinaryOp::Multiply, &steps, &length))
    }

    /// Whether the function being printed declares what others get a pointer to.
    pub(super) fn is_root(&self) -> bool {
        self.frame == FrameId::ROOT
    }

    pub(super) fn input(&mut self, input: InputId) -> Code {
        if self.plan.cells.contains_key(&input) {
            self.uses.insert(Use::Cell(input));
            self.mentioned.insert(Slot::Cell(input));
            let name = self.cell_name(input);
            let name = self.own(Slot::Cell(input), name);
            return if self.is_root() { name } else { name.prefixed("*") };
        }
        match self.trace.object_behind(input) {
            Some(object) if self.trace[input].ty.record().is_some() => {
                self.array(object).prefixed("*")
            }
            Some(object) => self.array(object),
            None => self.value(input),
        }
    }

    pub(super) fn value(&mut self, input: InputId) -> Code {
        self.uses.insert(Use::Value(input));
        Code::atom(self.value_name(input))
    }

    /// The pointer to an object.
    pub(super) fn array(&mut self, object: ObjectId) -> Code {
        self.uses.insert(Use::Array(object));
        let name = Code::atom(self.array_name(object));
        let is_struct =
            self.trace[object].input().is_some_and(|input| self.trace[input].ty.record().is_some());
        if is_struct && self.is_root() && self.plan.private_arrays.contains(&object) {
            name.prefixed("&")
        } else {
            name
        }
    }
}
