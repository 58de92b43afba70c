//! Compile-time tests that the variables around a block have the types that its copy gives them.

use itertools::Itertools;
use kernlift_ir::{Footprint, RecordId, Type};

use super::super::Printer;
use super::super::pins::{footprint_pins, has_type, pin_for};
use super::Need;
use crate::text::Code;

impl Printer<'_> {
    pub(super) fn block_pins(&mut self, footprint: &Footprint) -> Vec<String> {
        let (mut pins, mut open) =
            (footprint_pins(footprint), self.code().records.iter().copied().collect());
        for need in self.code().needs.clone() {
            let Need::Variable(var) = need else { continue };
            let found = &self.program[var];
            let tests = self.type_tests(&Code::atom(&found.name), &found.ty, &mut open);
            pins.extend(
                tests
                    .into_iter()
                    .map(|test| pin_for(footprint, test, &format!("the type of {}", found.name))),
            );
        }
        pins.into_iter().unique().collect()
    }

    /// `open` are the structs that generated code defines, and that have not been tested yet.
    fn type_tests(&self, place: &Code, ty: &Type, open: &mut Vec<RecordId>) -> Vec<String> {
        let size = self
            .program
            .layout(ty)
            .map(|layout| format!("sizeof({}) == {}", place.text, layout.size));
        let first = place.item(&Code::atom("0"));
        match (ty.pointee(), ty.array(), ty.record()) {
            (Some(target), ..) => self.type_tests(&first, target, open),
            (_, Some((item, _)), _) => {
                size.into_iter().chain(self.type_tests(&first, item, open)).collect()
            }
            (.., Some(record)) if open.contains(&record) => {
                open.retain(|own| *own != record);
                let named =
                    self.program[record].fields.iter().filter(|field| !field.name.is_empty());
                let members = named.flat_map(|field| {
                    let offset = format!(
                        "KERNLIFT_OFFSET({}, {}) == {}",
                        place.text, field.name, field.offset
                    );
                    [vec![offset], self.type_tests(&place.member(&field.name), &field.ty, open)]
                        .concat()
                });
                size.into_iter().chain(members).collect()
            }
            _ => Vec::from_iter(ty.is_arithmetic().then(|| has_type(&place.text, ty))),
        }
    }
}
