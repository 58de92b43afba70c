//! Compile-time tests, at the guard, that the source still is what the kernel was made from.

use itertools::Itertools;
use kernlift_analysis::{InputId, ObjectId, ObjectKind};
use kernlift_ir::{Convention, Footprint, Pin, Type};

use super::Printer;
use super::types::plain_name;
use crate::text::{Code, literal};

pub(super) fn pin(holds: String, what: &str) -> String {
    format!("KERNLIFT_PIN({holds}, {})", literal(what))
}

/// The same, or a mere test where the platform may be why it fails.
pub(super) fn pin_for(footprint: &Footprint, holds: String, what: &str) -> String {
    match footprint.pins.iter().any(|pin| matches!(pin, Pin::Lenient)) {
        true => format!("({holds})"),
        false => pin(holds, what),
    }
}

/// The macros are those of `runtime/flags.h`.
fn convention_test(convention: Convention) -> String {
    let not = |holds| if holds { "" } else { "!" };
    match convention {
        Convention::NoOverflow => "KERNLIFT_NO_WRAPPING".to_owned(),
        Convention::Floats => "KERNLIFT_PLAIN_FLOATS".to_owned(),
        Convention::Char { signed } => format!("{}KERNLIFT_SIGNED_CHAR", not(signed)),
        Convention::Long { bits } => format!("sizeof(long) == {}", bits / 8),
        Convention::Enumerations { short } => format!("{}KERNLIFT_SHORT_ENUMS", not(short)),
        Convention::ByteOrder => "KERNLIFT_NATIVE_ORDER".to_owned(),
        Convention::Ascii => "KERNLIFT_ASCII".to_owned(),
        Convention::Utf8 => "KERNLIFT_UTF8".to_owned(),
    }
}

pub(super) fn has_type(expr: &str, ty: &Type) -> String {
    format!("KERNLIFT_HAS_TYPE({expr}, {})", plain_name(ty))
}

pub(super) fn footprint_pins(footprint: &Footprint) -> Vec<String> {
    let pin = |holds, what| pin_for(footprint, holds, what);
    let tests = footprint.pins.iter().filter_map(|found| match found {
        Pin::Condition { .. }
        | Pin::Present(_)
        | Pin::Unset(_)
        | Pin::Platform { .. }
        | Pin::Functions(_)
        | Pin::Lenient => None,
        Pin::Convention(convention) => Some(convention_test(*convention)),
        Pin::NoDevice(dialect) => Some(format!("KERNLIFT_NO{}_DEVICE", dialect.feature()?)),
        Pin::Linked(symbol) => Some(format!("&{symbol} != 0")),
        Pin::Value { name, value, ty } => {
            Some(pin(format!("({name}) == {value} && {}", has_type(name, ty)), name))
        }
        Pin::Type { name, ty } => Some(pin(has_type(&format!("({name})0"), ty), name)),
        Pin::Text { name, text } => {
            Some(pin(format!("KERNLIFT_EXPANDS_TO({name}, {})", literal(text)), name))
        }
    });
    tests.collect()
}

impl<'a> Printer<'a> {
    pub(super) fn pins(&self, footprint: &Footprint) -> Vec<String> {
        let mut pins = footprint_pins(footprint);
        for (input, found) in
            self.trace.inputs.iter().enumerate().map(|(at, found)| (InputId(at), found))
        {
            if found.is_embedded || !self.trace.is_used(input) {
                continue;
            }
            let place = self.at_guard(&found.path);
            let object = self.trace.object_behind(input);
            let relies_on_size = object.is_some_and(|object| {
                self.plan.private_arrays.contains(&object)
                    || self.plan.buffers.get(&object).is_some_and(|buffer| buffer.extent.is_some())
            });
            let tests = self.shape_tests(&place, &found.ty, relies_on_size, object);
            pins.extend(
                tests
                    .into_iter()
                    .map(|test| pin_for(footprint, test, &format!("the type of {}", found.name))),
            );
        }
        pins.into_iter().unique().collect()
    }

    /// Tests that `place` has the type `ty`, as far as the kernel relies on it. `object` is what
    /// the place is, or points into.
    fn shape_tests(
        &self,
        place: &Code,
        ty: &Type,
        with_size: bool,
        object: Option<ObjectId>,
    ) -> Vec<String> {
        let size = self
            .program
            .layout(ty)
            .filter(|_| with_size || ty.record().is_some())
            .filter(|_| ty.array().is_some() || ty.record().is_some());
        let mut tests =
            Vec::from_iter(size.map(|layout| format!("sizeof({}) == {}", place.text, layout.size)));
        let rows_in = |fields: &[_]| {
            let is_it = |kind: &ObjectKind| matches!(kind, ObjectKind::Rows { table, fields: own } if Some(*table) == object && own.ends_with(fields));
            self.plan.buffers.keys().copied().find(|&rows| is_it(&self.trace[rows].kind))
        };
        match (ty.pointee().or(ty.array().map(|(item, _)| item)), ty.record()) {
            (Some(item), _) if item.is_void() => {}
            (Some(item), _) if item.pointee().is_some() => {
                tests.extend(rows_in(&[]).into_iter().flat_map(|rows| {
                    self.shape_tests(&place.item(&Code::atom("0")), item, false, Some(rows))
                }));
            }
            (Some(item), _) => {
                tests.extend(self.shape_tests(&place.item(&Code::atom("0")), item, true, object))
            }
            (_, Some(record)) => {
                for (at, field) in self.program[record]
                    .fields
                    .iter()
                    .enumerate()
                    .filter(|(_, field)| !field.name.is_empty())
                {
                    let owner = if field.ty.pointee().is_some() {
                        rows_in(&[(record, at)])
                    } else {
                        object
                    };
                    let is_followed = field.ty.element().pointee().is_none()
                        || (field.ty.array().is_none() && owner.is_some());
                    let mut own = if is_followed {
                        self.shape_tests(&place.member(&field.name), &field.ty, true, owner)
                    } else {
                        Vec::new()
                    };
                    let offset = format!(
                        "KERNLIFT_OFFSET({}, {}) == {}",
                        place.text, field.name, field.offset
                    );
                    tests.push(if own.len() == 1 {
                        format!("{offset} && {}", own.remove(0))
                    } else {
                        offset
                    });
                    tests.extend(own);
                }
            }
            _ => tests.extend(ty.is_arithmetic().then(|| has_type(&place.text, ty))),
        }
        tests
    }
}
