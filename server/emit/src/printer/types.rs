//! Types and declarations in each dialect.

use kernlift_analysis::syntax::capacity;
use kernlift_analysis::{Home, ObjectId, ObjectKind, Slot};
use kernlift_ir::{FloatType, IntType, Length, Program, Rank, RecordId, Type, TypeKind};
use kernlift_plan::Space;

use super::{Printer, Side};
use crate::names::{Key, field_name};
use crate::reserved::is_reserved_at_file_scope;
use crate::text::{Lines, block};

/// How C on the host spells an arithmetic type.
pub(super) fn plain_name(ty: &Type) -> String {
    let (sign, name) = match &*ty.kind {
        TypeKind::Float(FloatType::Single) => ("", "float"),
        TypeKind::Float(FloatType::Double) => ("", "double"),
        TypeKind::Int(int) => (
            if int.signed { "" } else { "unsigned " },
            match int.rank {
                Rank::Bool => return "_Bool".to_owned(),
                Rank::Char | Rank::PlainChar if int.signed => "signed char",
                Rank::Char | Rank::PlainChar => "char",
                Rank::Short => "short",
                Rank::Int if !int.signed => "",
                Rank::Int => "int",
                Rank::Long => "long",
                Rank::LongLong => "long long",
            },
        ),
        _ => ("", "void"),
    };
    format!("{sign}{name}").trim_end().to_owned()
}

/// The same for a type that may be a pointer, to a pointer even.
pub fn pointer_name(ty: &Type) -> String {
    match ty.pointee() {
        Some(item) if item.pointee().is_some() => pointer_name(item) + "*",
        Some(item) => plain_name(item) + " *",
        None => plain_name(ty),
    }
}

/// No device has variable-length arrays: a pointer to one points to its fixed-size items instead.
pub(super) fn flattened(ty: &Type) -> &Type {
    match ty.array() {
        Some((item, _)) if ty.element_count().is_none() => flattened(item),
        _ => ty,
    }
}

impl<'a> Printer<'a> {
    /// The type of counts and of thread numbers.
    pub(super) fn wide(&self) -> &'static str {
        if self.is_opencl() { "long" } else { "long long" }
    }

    /// The type in which a device holds a row pointer.
    fn offset_type(&self) -> &'static str {
        if self.program.pointer_size == 8 { self.wide() } else { "int" }
    }

    /// An arithmetic type by its own name.
    pub(super) fn arithmetic_name(&mut self, ty: &Type) -> String {
        if self.side == Side::Device && ty.float() == Some(FloatType::Double) {
            self.needs.insert("KERNLIFT_NEEDS_DOUBLE");
        }
        match ty.int() {
            Some(IntType { bits, signed, .. }) if self.is_opencl() => {
                let name = ["char", "short", "int", "long"][(bits / 8).ilog2() as usize];
                format!("{}{name}", if signed { "" } else { "u" })
            }
            Some(IntType { rank: Rank::PlainChar, .. }) if self.host_code.is_some() => {
                "char".to_owned()
            }
            Some(IntType { rank: Rank::Bool, .. }) if self.is_cpp() => "bool".to_owned(),
            _ => plain_name(ty),
        }
    }

    /// An arithmetic type by the user's name for it, where that can be kept.
    fn alias(&mut self, ty: &Type) -> String {
        let plain = self.arithmetic_name(ty);
        match ty.alias.as_deref() {
            Some(standard @ ("size_t" | "ptrdiff_t")) if !self.is_opencl() => standard.to_owned(),
            Some(alias) if is_reserved_at_file_scope(alias) => plain,
            Some(alias) if self.program.type_macros.contains(alias) => {
                let name = self.names.for_macro(alias);
                if self.define(&name, format!(" {plain}")) { name } else { plain }
            }
            Some(alias) => {
                let name = self.names.at_file_scope(Key::User(format!("type {alias}")), alias);
                let unit = self.unit();
                if !unit.defined.contains_key(&name) {
                    unit.defined.insert(name.clone(), plain.clone());
                    unit.types.push(vec![format!("typedef {plain} {name};")]);
                }
                if unit.defined[&name] == plain { name } else { plain }
            }
            _ => plain,
        }
    }

    /// What tells the definitions of a struct in one file apart: how each of its pointers is kept.
    fn record_form(&self, record: RecordId) -> String {
        let fields = self.program[record].fields.iter().enumerate();
        let forms = fields.map(|(at, field)| match field.ty.element() {
            inner
                if self.host_code.is_some()
                    && (inner.pointee().is_some() || plain_name(inner) == "signed char") =>
            {
                "host".to_owned()
            }
            inner if inner.pointee().is_some() => {
                let is_set = self.trace.pointer_fields.contains_key(&(record, at));
                format!("{is_set} {}", self.plan.holds_offset(record, at))
            }
            inner => inner.record().map(|own| self.record_form(own)).unwrap_or_default(),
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

    /// The name of a struct, whose definition is added to the unit.
    pub(super) fn record_name(&mut self, record: RecordId) -> String {
        self.host_code
            .iter_mut()
            .for_each(|code| code.records.extend(inner_records(self.program, record)));
        let (tag, found) = (self.record_tag(record), &self.program[record]);
        let name = if found.typedef.is_some() || self.is_cpp() {
            tag.clone()
        } else {
            format!("struct {tag}")
        };
        if self.unit().defined.insert(tag.clone(), String::new()).is_some() {
            return name;
        }
        let fields: Lines = (0..found.fields.len())
            .map(|field| format!("{};", self.field(record, field)))
            .collect();
        let mut lines = match found.typedef.is_some() && !self.is_cpp() {
            true => {
                [block(&format!("typedef struct {tag}"), fields), vec![format!(" {tag};")]].concat()
            }
            false => [block(&format!("struct {tag}"), fields), vec![";".to_owned()]].concat(),
        };
        let end = lines.pop().unwrap_or_default();
        lines.last_mut().into_iter().for_each(|brace| brace.push_str(&end));
        if let (Ok(layout), true) = (
            &found.layout,
            self.trace.objects.iter().any(|object| object.element.record() == Some(record)),
        ) {
            let holds = format!("sizeof({name}) == {}", layout.size);
            lines.push(match self.is_cpp() {
                true => format!(
                    "static_assert({holds}, \"kernlift: {tag} is laid out differently here\");"
                ),
                false => format!("typedef char kernlift_{tag}_has_its_size[{holds} ? 1 : -1];"),
            });
        }
        self.unit().types.push(lines);
        name
    }

    fn field(&mut self, record: RecordId, field: usize) -> String {
        let (ty, name) =
            (&self.program[record].fields[field].ty, field_name(self.program, record, field));
        if ty.element().pointee().is_none() {
            return self
                .declaration(ty, &name, Space::Private)
                .trim_start_matches("const ")
                .to_owned();
        }
        let is_set =
            self.host_code.is_some() || self.trace.pointer_fields.contains_key(&(record, field));
        if is_set || (self.plan.holds_offset(record, field) && !self.is_opencl()) {
            // CUDA shares this definition between the sides, and the inspection follows the pointer.
            let side = self.side;
            self.side = if self.is_cpp() && !is_set { Side::Host } else { side };
            let declaration = self.declarator(&ty.unqualified(), name, Space::Global, true);
            self.side = side;
            return declaration;
        }
        let count = ty
            .array()
            .and(ty.element_count())
            .map(|count| format!("[{count}]"))
            .unwrap_or_default();
        if self.is_opencl() {
            format!("{} {name}{count}", self.offset_type())
        } else {
            format!("void *{name}{count}")
        }
    }

    /// Declares `name`, which may be empty. `space` is where a pointer leads.
    pub(super) fn declaration(&mut self, ty: &Type, name: &str, space: Space) -> String {
        let space = if ty.pointee().is_some() { space } else { Space::Private };
        self.declarator(ty, name.to_owned(), space, false)
    }

    pub(super) fn type_name(&mut self, ty: &Type, space: Space) -> String {
        self.declaration(&ty.unqualified(), "", space)
    }

    fn declarator(&mut self, ty: &Type, inner: String, space: Space, by_tag: bool) -> String {
        let base = match &*ty.kind {
            TypeKind::Pointer(_)
                if self.side == Side::Device && inner.trim_start_matches('(').starts_with('*') =>
            {
                self.offset_type().to_owned()
            }
            TypeKind::Pointer(target) => {
                let (target, pointer) = (
                    flattened(target),
                    format!("*{}{inner}", if ty.is_const { "const " } else { "" }),
                );
                let inner = if target.array().is_some() {
                    format!("({})", pointer.trim_end())
                } else {
                    pointer
                };
                return self.declarator(target, inner, space, by_tag);
            }
            TypeKind::Array(item, length) => {
                let length = match length {
                    Length::Fixed { count, written } => self.length(*count, written.as_ref()),
                    Length::Variable(_) => capacity(ty).unwrap_or(1).to_string(),
                    Length::Unknown => String::new(),
                };
                return self.declarator(item, format!("{inner}[{length}]"), space, by_tag);
            }
            TypeKind::Unsupported(what) if what.phrase == "FILE" && self.host_code.is_some() => {
                what.phrase.clone()
            }
            TypeKind::Record(record)
                if by_tag && (self.host_code.is_none() || self.program[*record].layout.is_ok()) =>
            {
                format!("struct {}", self.record_tag(*record))
            }
            TypeKind::Record(record) if self.program[*record].layout.is_ok() => {
                self.record_name(*record)
            }
            TypeKind::Int(_) | TypeKind::Float(_) => self.alias(ty),
            _ => "void".to_owned(),
        };
        let global = if self.is_opencl() && space == Space::Global { "__global " } else { "" };
        format!("{global}{}{base} {inner}", if ty.is_const { "const " } else { "" })
            .trim_end()
            .to_owned()
    }

    /// What the pointer to an object points to: a row for a true matrix, and else an element.
    pub(super) fn item_type(&self, object: ObjectId) -> Type {
        let found = &self.trace[object];
        let declared = match found.kind {
            ObjectKind::Pointee(input) => self.trace[input].ty.pointee(),
            ObjectKind::Declared(input) => self.trace[input].ty.array().map(|(item, _)| item),
            _ => None,
        };
        let item = declared.filter(|item| !item.is_void()).map_or(&found.element, flattened);
        with_const(item, self.is_read_only(object))
    }

    /// Whether an object can be `const` without upsetting a pointer of the user's that leads to it.
    fn is_read_only(&self, object: ObjectId) -> bool {
        let home = Home::Object(object);
        let is_mutable = |slot: &Slot| {
            self.trace.slot_type(*slot).pointee().is_some_and(|target| !target.element().is_const)
        };
        let is_handed_on = self
            .trace
            .pointers
            .iter()
            .any(|(slot, homes)| homes.contains(&home) && is_mutable(slot))
            || self.trace.pointer_fields.values().any(|homes| homes.contains(&home));
        !self.trace.is_written(object) && (self.trace[object].element.is_const || !is_handed_on)
    }

    pub(super) fn array_space(&self, object: ObjectId) -> Space {
        self.plan.space(&[Home::Object(object)])
    }

    /// Declares the pointer to an object.
    pub(super) fn array_declaration(&mut self, object: ObjectId, name: &str) -> String {
        self.declaration(&self.item_type(object).pointer_to(), name, self.array_space(object))
    }

    /// The type of a pointer to an object's elements, through all its dimensions.
    pub(super) fn element_pointer(&mut self, object: ObjectId) -> String {
        self.type_name(
            &self.item_type(object).element().clone().pointer_to(),
            self.array_space(object),
        )
    }
}

fn with_const(ty: &Type, is_const: bool) -> Type {
    match ty.array() {
        Some((item, length)) => TypeKind::Array(with_const(item, is_const), length.clone()).into(),
        None => Type { is_const, ..ty.clone() },
    }
}

/// A struct, and those that lie in it.
fn inner_records(program: &Program, record: RecordId) -> Vec<RecordId> {
    let inner = program[record].fields.iter().filter_map(|field| field.ty.element().record());
    inner.flat_map(|own| inner_records(program, own)).chain([record]).collect()
}
