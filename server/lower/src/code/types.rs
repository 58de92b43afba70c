//! Types, and the structs and typedefs that they need at file scope.

use kernlift_analysis::syntax::capacity;
use kernlift_analysis::{ObjectId, ObjectKind, PointsTo, Slot};
use kernlift_ir::{self as ir, FloatType, IntType, Length, Program, Rank, RecordId};
use kernlift_kir::{AddressSpace, Item, Struct, Type, TypeKind, Variable, expr};
use kernlift_plan::Space;

use crate::kernel::Need;
use crate::lowerer::{Lowerer, Side};
use crate::names::{Key, field_name};
use crate::reserved::is_reserved_at_file_scope;

/// An arithmetic type, or a pointer to one, without the user's names. Anything else is `void`.
pub fn plain(ty: &ir::Type) -> Type {
    match &*ty.kind {
        ir::TypeKind::Float(float) => TypeKind::Float(*float).into(),
        ir::TypeKind::Int(int @ IntType { rank: Rank::PlainChar, .. }) => {
            IntType { rank: Rank::Char, ..*int }.into()
        }
        ir::TypeKind::Int(int) => (*int).into(),
        ir::TypeKind::Pointer(target) => plain(target).pointer(),
        _ => Type::void(),
    }
}

/// An arithmetic type as a part of a function's name.
pub fn type_word(ty: &ir::Type) -> String {
    match (ty.int(), ty.float()) {
        (Some(int), _) => {
            let name = ["char", "short", "int", "long"][(int.bits / 8).ilog2() as usize];
            format!("{}{name}", if int.signed { "" } else { "u" })
        }
        (_, Some(FloatType::Single)) => "float".to_owned(),
        _ => "double".to_owned(),
    }
}

/// No device has variable-length arrays: a pointer to one points to its fixed-size items instead.
pub fn flattened(ty: &ir::Type) -> &ir::Type {
    match ty.array() {
        Some((item, _)) if ty.element_count().is_none() => flattened(item),
        _ => ty,
    }
}

/// What a pointer leads to, or what an array is made of.
pub fn item_of(ty: &ir::Type) -> Option<&ir::Type> {
    ty.pointee().or(ty.array().map(|(item, _)| item))
}

fn with_const(ty: &ir::Type, is_const: bool) -> ir::Type {
    match ty.array() {
        Some((item, length)) => {
            ir::TypeKind::Array(with_const(item, is_const), length.clone()).into()
        }
        None => ir::Type { is_const, ..ty.clone() },
    }
}

/// A struct, and those that lie in it.
fn inner_records(program: &Program, record: RecordId) -> Vec<RecordId> {
    let inner = program[record].fields.iter().filter_map(|field| field.ty.element().record());
    inner.flat_map(|inner| inner_records(program, inner)).chain([record]).collect()
}

/// Where a part of a type stands in the whole.
#[derive(Clone, Copy)]
struct Position {
    space: Space,
    is_behind_pointer: bool,
    /// In a member, which may name a struct before that is defined.
    is_in_member: bool,
}

impl Lowerer<'_> {
    /// The type in which a device holds a row pointer.
    fn offset_type(&self) -> Type {
        if self.program.pointer_size == 8 { Type::wide() } else { Type::int() }
    }

    /// Notes what a value of this type asks of the device.
    pub fn note_type(&mut self, ty: &ir::Type) {
        if self.is_on_device() && ty.float() == Some(FloatType::Double) {
            self.kernel.needs.insert(Need::Double);
        }
    }

    /// An arithmetic type by its own name.
    pub fn arithmetic(&mut self, ty: &ir::Type) -> Type {
        self.note_type(ty);
        match ty.int() {
            Some(int) if self.host_code.is_some() => int.into(),
            _ if ty.is_arithmetic() => plain(ty),
            _ => Type::void(),
        }
    }

    /// An arithmetic type by the user's name for it, where that can be kept.
    fn alias(&mut self, ty: &ir::Type) -> Type {
        let plain = self.arithmetic(ty);
        let (name, definition) = match ty.alias.as_deref() {
            Some(standard @ ("size_t" | "ptrdiff_t")) if !self.is_opencl() => {
                return Type::named(standard);
            }
            Some(_) if ty.is_function_address() => {
                let name = self
                    .names
                    .at_file_scope(Key::Made("function address".into()), "function_address");
                (name.clone(), Item::Typedef(plain.clone(), name))
            }
            Some(alias) if is_reserved_at_file_scope(alias) => return plain,
            Some(alias) if self.program.type_macros.contains(alias) => {
                let name = self.names.for_macro(alias);
                (name.clone(), Item::define(name, Some(plain.clone().into())))
            }
            Some(alias) => {
                let name = self.names.at_file_scope(Key::User(format!("type {alias}")), alias);
                (name.clone(), Item::Typedef(plain.clone(), name))
            }
            None => return plain,
        };
        if self.define(&name, definition) { Type::named(name) } else { plain }
    }

    /// What tells the definitions of a struct in one file apart: how each of its pointers is kept.
    fn record_form(&self, record: RecordId) -> String {
        let is_char = |ty: &ir::Type| ty.int().is_some_and(|int| int.bits == 8 && int.signed);
        let fields = self.program[record].fields.iter().enumerate();
        let forms = fields.map(|(at, field)| match field.ty.element() {
            inner if self.host_code.is_some() && (inner.pointee().is_some() || is_char(inner)) => {
                "host".to_owned()
            }
            inner if inner.pointee().is_some() => {
                let is_set = self.trace.pointer_fields.contains_key(&(record, at));
                format!("{is_set} {}", self.plan.holds_offset(record, at))
            }
            inner => inner.record().map(|inner| self.record_form(inner)).unwrap_or_default(),
        });
        forms.collect()
    }

    fn record_tag(&mut self, record: RecordId) -> String {
        let found = &self.program[record];
        self.names.at_file_scope(
            Key::Record(record, self.record_form(record)),
            found.typedef.as_deref().or(found.tag.as_deref()).unwrap_or("record"),
        )
    }

    /// A struct, whose definition is added to the unit.
    pub fn record_type(&mut self, record: RecordId) -> Type {
        if let Some(code) = &mut self.host_code {
            code.records.extend(inner_records(self.program, record));
        }
        let (tag, found) = (self.record_tag(record), &self.program[record]);
        let typedef = found.typedef.as_ref().map(|_| tag.clone());
        let ty = typedef.clone().map_or(TypeKind::Struct(tag.clone()).into(), Type::named);
        if !self.unit().reserve(&tag) {
            return ty;
        }
        let fields = (0..found.fields.len()).map(|field| self.field(record, field)).collect();
        let mut items = vec![Item::Struct(Struct { tag: Some(tag.clone()), typedef, fields })];
        let travels =
            self.trace.objects.iter().any(|object| object.element.record() == Some(record));
        if let (Ok(layout), true) = (&found.layout, travels) {
            let length = expr!("sizeof($ty) == $size ? 1 : -1", ty, size = layout.size);
            let name = format!("kernlift_{tag}_has_its_size");
            items.push(Item::Typedef(kernlift_kir::ty!("char").array(length), name));
        }
        self.unit().add_type(items);
        ty
    }

    fn field(&mut self, record: RecordId, field: usize) -> Variable {
        let (ty, name) =
            (&self.program[record].fields[field].ty, field_name(self.program, record, field));
        if ty.element().pointee().is_none() {
            return Variable::new(self.ty(ty, Space::Private).with_const(false), name);
        }
        let is_set =
            self.host_code.is_some() || self.trace.pointer_fields.contains_key(&(record, field));
        if is_set || (self.plan.holds_offset(record, field) && !self.is_opencl()) {
            // CUDA shares this definition between the sides, and the inspection follows the pointer.
            let side = self.scope.side;
            self.scope.side = if self.is_cuda() && !is_set { Side::Host } else { side };
            let position =
                Position { space: Space::Global, is_behind_pointer: false, is_in_member: true };
            let ty = self.part(&ty.unqualified(), position);
            self.scope.side = side;
            return Variable::new(ty, name);
        }
        let filler = if self.is_opencl() { self.offset_type() } else { Type::void().pointer() };
        let count = ty.array().and(ty.element_count());
        Variable::new(count.into_iter().fold(filler, Type::array), name)
    }

    /// `space` is where a pointer leads.
    pub fn ty(&mut self, ty: &ir::Type, space: Space) -> Type {
        let space = if ty.pointee().is_some() { space } else { Space::Private };
        self.part(ty, Position { space, is_behind_pointer: false, is_in_member: false })
    }

    pub fn unqualified(&mut self, ty: &ir::Type, space: Space) -> Type {
        self.ty(&ty.unqualified(), space)
    }

    /// That of an expression's value, which may be a pointer into any memory.
    pub fn type_of(&mut self, expr: &ir::Expr) -> Type {
        let space = self.plan.space(self.site(expr).into_iter().flat_map(|site| &site.points_to));
        self.unqualified(&expr.ty, space)
    }

    /// A variable of a thread's own, or of the host's, that holds a value of this type.
    pub fn temporary(&mut self, ty: &ir::Type, name: impl Into<String>) -> Variable {
        Variable::new(self.unqualified(ty, Space::Private), name)
    }

    fn part(&mut self, ty: &ir::Type, position: Position) -> Type {
        let base = match &*ty.kind {
            ir::TypeKind::Pointer(_) if self.is_on_device() && position.is_behind_pointer => {
                self.offset_type()
            }
            ir::TypeKind::Pointer(target) => {
                let target =
                    self.part(flattened(target), Position { is_behind_pointer: true, ..position });
                return target.pointer().with_const(ty.is_const);
            }
            ir::TypeKind::Array(item, length) => {
                let length = match length {
                    Length::Fixed { count, written } => Some(self.length(*count, written.as_ref())),
                    Length::Variable(_) => Some(capacity(ty).unwrap_or(1).into()),
                    Length::Unknown => None,
                };
                return TypeKind::Array(self.part(item, position).into(), length.map(Box::new))
                    .into();
            }
            ir::TypeKind::Unsupported(what) if ty.is_stream() && self.host_code.is_some() => {
                Type::named(&what.phrase)
            }
            ir::TypeKind::Record(record) => match self.program[*record].layout.is_ok() {
                is_laid_out
                    if position.is_in_member && (is_laid_out || self.host_code.is_none()) =>
                {
                    TypeKind::Struct(self.record_tag(*record)).into()
                }
                true => self.record_type(*record),
                false => Type::void(),
            },
            ir::TypeKind::Int(_) | ir::TypeKind::Float(_) => self.alias(ty),
            _ => Type::void(),
        };
        // Elsewhere one form of a helper serves for all memories.
        let is_global = self.is_opencl() && position.space == Space::Global;
        let space = if is_global { AddressSpace::Global } else { AddressSpace::Private };
        base.with_const(ty.is_const).in_space(space)
    }

    /// What the pointer to an object points to: a row for a true matrix, and else an element.
    pub fn item_type(&self, object: ObjectId) -> ir::Type {
        let found = &self.trace[object];
        let declared = match found.kind {
            ObjectKind::Pointee(input) => self.trace[input].ty.pointee(),
            ObjectKind::Declared(input) => self.trace[input].ty.array().map(|(item, _)| item),
            ObjectKind::Allocated { owner, call: None, .. } => item_of(&self.program[owner].ty),
            _ => None,
        };
        let item = declared.filter(|item| !item.is_void()).map_or(&found.element, flattened);
        with_const(item, self.is_read_only(object))
    }

    /// Whether an object can be `const` without upsetting a pointer of the user's that leads to it.
    fn is_read_only(&self, object: ObjectId) -> bool {
        let (trace, destination) = (self.trace, PointsTo::Object(object));
        let is_mutable = |slot: &Slot| {
            trace.slot_type(*slot).pointee().is_some_and(|target| !target.element().is_const)
        };
        let is_handed_on = trace
            .pointers
            .iter()
            .any(|(slot, points_to)| points_to.contains(&destination) && is_mutable(slot))
            || trace.pointer_fields.values().any(|points_to| points_to.contains(&destination));
        !trace.is_written(object)
            && !trace[object].is_allocated()
            && (trace[object].element.is_const || !is_handed_on)
    }

    pub fn array_space(&self, object: ObjectId) -> Space {
        self.plan.space(&[PointsTo::Object(object)])
    }

    /// The type of the pointer to an object.
    pub fn array_type(&mut self, object: ObjectId) -> Type {
        self.ty(&self.item_type(object).pointer_to(), self.array_space(object))
    }

    /// The type of a pointer to an object's elements, through all its dimensions.
    pub fn element_pointer(&mut self, object: ObjectId) -> Type {
        self.ty(&self.item_type(object).element().clone().pointer_to(), self.array_space(object))
    }
}
