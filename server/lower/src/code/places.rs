//! Variables, array items and members, and the pointers that lead to them.

use kernlift_analysis::{InputId, ObjectId, Slot};
use kernlift_ir::{self as ir, ExprKind, Length};
use kernlift_kir::{Expr, Type};
use kernlift_plan::Space;

use super::types::flattened;
use crate::lowerer::{Lowerer, Side, Use};
use crate::names::field_name;

/// A pointer as a base and an offset, so that `(a + i * n)[j]` can be `a[i * n + j]`.
struct Address {
    base: Expr,
    offset: Option<Expr>,
}

impl Address {
    fn moved(self, by: Expr) -> Address {
        Address { base: self.base, offset: self.offset.into_iter().chain([by]).reduce(Expr::plus) }
    }

    fn pointer(self) -> Expr {
        self.offset.into_iter().fold(self.base, Expr::plus)
    }

    fn target(self) -> Expr {
        match self.offset {
            Some(offset) => self.base.item(offset),
            None => self.base.target(),
        }
    }
}

impl Lowerer<'_> {
    /// A place where its value is wanted, or where it is stored to.
    pub fn read(&mut self, expr: &ir::Expr) -> Expr {
        let replaced = self.stand_in(expr).or_else(|| self.row_behind(expr).map(Address::pointer));
        replaced.unwrap_or_else(|| self.watched(expr))
    }

    /// The place, passing through the check or the report that its accesses need.
    fn watched(&mut self, expr: &ir::Expr) -> Expr {
        let place = self.place(expr);
        match self.scope.side {
            Side::Device => {
                let safe = self.checked(expr, &place).or_else(|| self.diverted(expr, &place));
                self.with_marks(expr, safe.unwrap_or(place))
            }
            Side::Host => {
                let seen = self.inspected_place(expr, &place).or_else(|| self.marked(expr, &place));
                seen.unwrap_or(place)
            }
        }
    }

    pub fn place(&mut self, expr: &ir::Expr) -> Expr {
        let site = self.site(expr);
        if let Some(input) = site.and_then(|site| site.address_of) {
            return self.input(input).address();
        }
        if let Some(object) = site.and_then(|site| site.allocates) {
            return self.array(object);
        }
        if let Some(input) = site.and_then(|site| site.input) {
            // Each iteration works out the loop's start again, when its own copy may have changed.
            return match site.is_some_and(|site| self.trace.reads_start_value(site)) {
                true => self.start_value(input),
                false => self.input(input),
            };
        }
        match &expr.kind {
            ExprKind::Var(var) if self.host_code.is_some() => self.host_variable(*var),
            ExprKind::Var(var) => self.mention(Slot::Local(self.scope.frame, *var)),
            ExprKind::Member(base, field) => {
                let name = base.ty.record().map(|record| field_name(self.program, record, *field));
                self.expr(base).member(&name.unwrap_or_default())
            }
            ExprKind::Index(array, index)
                if !self.is_on_device() && self.program.language.throws() =>
            {
                let (array, index) = (self.expr(array), self.expr(index));
                self.host_item(array, index)
            }
            _ if expr.ty.element_count().is_none() => self.address(expr).pointer(),
            _ => self.address(expr).target(),
        }
    }

    pub fn mention(&mut self, slot: Slot) -> Expr {
        self.scope.mentioned.insert(slot);
        let name = self.variable_name(slot);
        if self.is_carried(slot) { self.in_lane(name) } else { name.into() }
    }

    /// `array[index]`, behind a test where a bad index throws.
    pub fn host_item(&self, array: Expr, index: Expr) -> Expr {
        match self.program.language.throws() && !self.launcher.is_describing {
            true => Expr::call("KERNLIFT_ITEM", [array, index]),
            false => array.item(index),
        }
    }

    /// Where an `Index` or a `Deref` lies.
    fn address(&mut self, place: &ir::Expr) -> Address {
        let ExprKind::Index(pointer, index) = &place.kind else {
            return self.pointer(place.operands()[0]);
        };
        let (start, steps) = (self.pointer(pointer), self.expr(index));
        let mut steps = self.confined(place, steps);
        if self.is_on_device()
            && !self.plan.checked.is_empty()
            && self.is_unsafe_after_miss(pointer, index)
        {
            steps = self.harmless(steps);
        }
        start.moved(self.scaled(steps, &pointer.ty))
    }

    /// Whether this subscript into a thread's own array may be nonsense once the thread has missed.
    fn is_unsafe_after_miss(&self, pointer: &ir::Expr, index: &ir::Expr) -> bool {
        let is_private = self
            .site(pointer)
            .is_some_and(|site| self.plan.space(&site.points_to) == Space::Private);
        is_private && self.site(index).is_some_and(|site| site.is_irregular)
    }

    fn pointer(&mut self, pointer: &ir::Expr) -> Address {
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
    fn row_behind(&mut self, expr: &ir::Expr) -> Option<Address> {
        let rows = self.site(expr)?.rows.filter(|_| self.is_on_device())?;
        let (base, mut offset) = (self.array(rows), self.watched(expr));
        if self.is_cuda() && matches!(expr.kind, ExprKind::Member(..)) {
            offset = offset.cast(Type::wide());
        }
        let address = Address { base, offset: Some(offset) };
        Some(match expr.ty.pointee().map(flattened).and_then(ir::Type::array) {
            Some(_) => Address {
                base: address.pointer().cast(self.unqualified(&expr.ty, Space::Global)),
                offset: None,
            },
            None => address,
        })
    }

    pub fn address_of(&mut self, expr: &ir::Expr, place: &ir::Expr) -> Expr {
        let code = self.expr(place);
        if place.ty.array().is_some() { code.cast(self.type_of(expr)) } else { code.address() }
    }

    /// For a pointer to a variable-length row, the number of fixed-size items in one.
    pub fn row_length(&mut self, pointer: &ir::Type) -> Option<Expr> {
        let (mut row, mut product) = (pointer.pointee()?, None::<Expr>);
        while let (Some((item, length)), None) = (row.array(), row.element_count()) {
            let factor = match length {
                Length::Fixed { count, written } => self.length(*count, written.as_ref()),
                Length::Variable(expr) => self.expr(expr),
                Length::Unknown => return None,
            };
            product = Some(match product {
                Some(product) => product.times(factor),
                None => factor.cast(Type::wide()),
            });
            row = item;
        }
        product
    }

    /// A number of steps of `pointer`, in the items that its lowered type has.
    pub fn scaled(&mut self, steps: Expr, pointer: &ir::Type) -> Expr {
        self.row_length(pointer).into_iter().fold(steps, Expr::times)
    }

    /// One of the kernel's variables, to which a helper has a pointer.
    pub fn of_root(&self, variable: impl Into<Expr>) -> Expr {
        if self.is_root() { variable.into() } else { variable.into().target() }
    }

    pub fn input(&mut self, input: InputId) -> Expr {
        if self.plan.scalars.contains_key(&input) {
            self.scope.uses.insert(Use::Scalar(input));
            let variable = self.mention(Slot::Scalar(input));
            return self.of_root(variable);
        }
        match self.trace.object_behind(input) {
            Some(object) if self.trace[input].ty.record().is_some() => self.array(object).target(),
            Some(object) => self.array(object),
            None => self.value(input),
        }
    }

    pub fn value(&mut self, input: InputId) -> Expr {
        self.scope.uses.insert(Use::Value(input));
        self.value_name(input).into()
    }

    /// The pointer to an object.
    pub fn array(&mut self, object: ObjectId) -> Expr {
        self.scope.uses.insert(Use::Array(object));
        let name = Expr::from(self.array_name(object));
        let is_struct =
            self.trace[object].input().is_some_and(|input| self.trace[input].ty.record().is_some());
        match is_struct && self.is_root() && self.plan.private_arrays.contains(&object) {
            true => name.address(),
            false => name,
        }
    }
}
