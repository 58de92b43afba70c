//! Compile-time tests, at the guard, that the source still is what the kernel was made from.

use kernlift_analysis::{InputId, ObjectId, ObjectKind, Step};
use kernlift_ir::{self as ir, Convention, Field, Footprint, RecordId};
use kernlift_kir::{Expr, Stmt, expr, stmts};

use crate::code::types::{item_of, plain};
use crate::launcher::signature::at_guard;
use crate::lowerer::Lowerer;

#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    pub test: Expr,
    /// What has changed if it stops the build. One without merely keeps the loop on the CPU.
    pub subject: Option<String>,
}

/// The pins of one guard, each once.
struct Pins {
    all: Vec<Pin>,
    /// Whether the platform may be why one fails, so that none stops the build.
    is_lenient: bool,
}

/// The macros are those of the runtime's `flags.h`.
fn convention_test(convention: Convention) -> Expr {
    let is = |holds, name: &str| if holds { Expr::from(name) } else { Expr::from(name).negation() };
    match convention {
        Convention::NoOverflow => "KERNLIFT_NO_WRAPPING".into(),
        Convention::Floats => "KERNLIFT_PLAIN_FLOATS".into(),
        Convention::Char { signed } => is(signed, "KERNLIFT_SIGNED_CHAR"),
        Convention::Long { bits } => expr!("sizeof(long) == $bytes", bytes = i32::from(bits / 8)),
        Convention::Enumerations { short } => is(short, "KERNLIFT_SHORT_ENUMS"),
        Convention::ByteOrder => "KERNLIFT_NATIVE_ORDER".into(),
        Convention::BitFields => "KERNLIFT_PLAIN_BIT_FIELDS".into(),
        Convention::Ascii => "KERNLIFT_ASCII".into(),
        Convention::Utf8 => "KERNLIFT_UTF8".into(),
        Convention::RandR => "KERNLIFT_KNOWN_RAND_R".into(),
        Convention::Rand48 => "KERNLIFT_KNOWN_RAND48".into(),
    }
}

const HAS_TYPE: &str = "KERNLIFT_HAS_TYPE";

fn has_type(value: Expr, ty: &ir::Type) -> Expr {
    Expr::call(HAS_TYPE, [value, plain(ty).into()])
}

fn is_complex(place: &Expr, float: ir::FloatType) -> Expr {
    Expr::call(
        "KERNLIFT_IS_COMPLEX",
        [place.clone(), plain(&ir::TypeKind::Float(float).into()).into()],
    )
}

fn has_size(place: &Expr, size: u64) -> Expr {
    expr!("$actual == $size", actual = Expr::size_of(Expr::Grouped(place.clone().into())), size)
}

fn has_offset(whole: &Expr, Field { name, offset, .. }: &Field) -> Expr {
    expr!("KERNLIFT_OFFSET($whole, $name) == $offset", whole, name, offset)
}

/// A block's host code is compiled with the kernel's file, which need not get the flags of the source.
pub fn char_check(footprint: &Footprint, name: &str) -> Vec<Stmt> {
    let checks = footprint.pins.iter().filter_map(|pin| match pin {
        ir::Pin::Convention(Convention::Char { signed }) => Some(stmts!(
            "/* Makes sure that char is as it is in the source. */ if ($differs) return kernlift_decline_for_flags($name);",
            name = Expr::text(name),
            differs = if *signed { expr!("CHAR_MIN == 0") } else { expr!("CHAR_MIN < 0") }
        )),
        _ => None,
    });
    checks.flatten().collect()
}

impl Pins {
    fn of(footprint: &Footprint) -> Pins {
        let is_lenient = footprint.pins.iter().any(|pin| matches!(pin, ir::Pin::Lenient));
        let mut pins = Pins { all: Vec::new(), is_lenient };
        let written = |text: &String| Expr::Verbatim(text.clone());
        for pin in &footprint.pins {
            match pin {
                ir::Pin::Convention(convention) => pins.add(convention_test(*convention), None),
                ir::Pin::NoDevice(dialect) => dialect.feature().into_iter().for_each(|feature| {
                    pins.add(format!("KERNLIFT_NO{feature}_DEVICE").into(), None)
                }),
                ir::Pin::NoTeam => pins.add("KERNLIFT_NO_TEAM".into(), None),
                ir::Pin::NoTasks => pins.add("KERNLIFT_NO_TASKS".into(), None),
                ir::Pin::Value { name, value, ty } => {
                    // The value is a literal, perhaps with a sign.
                    let is_equal =
                        expr!("$name == $value", name = written(name), value = Expr::from(value));
                    pins.insist(is_equal.and(has_type(written(name), ty)), name)
                }
                ir::Pin::Type { name, ty } => pins.insist(
                    has_type(Expr::from(0).cast(kernlift_kir::Type::named(name)), ty),
                    name,
                ),
                ir::Pin::Text { name, text } => pins.insist(
                    Expr::call("KERNLIFT_EXPANDS_TO", [name.into(), Expr::text(text)]),
                    name,
                ),
                ir::Pin::Condition { .. }
                | ir::Pin::Linked(_)
                | ir::Pin::Present(_)
                | ir::Pin::Unset(_)
                | ir::Pin::Platform { .. }
                | ir::Pin::Functions(_)
                | ir::Pin::Lenient => {}
            }
        }
        pins
    }

    fn add(&mut self, test: Expr, subject: Option<&str>) {
        let pin = Pin { test, subject: subject.map(str::to_owned) };
        if !self.all.contains(&pin) {
            self.all.push(pin);
        }
    }

    fn insist(&mut self, holds: Expr, subject: &str) {
        match self.is_lenient {
            true => self.add(holds, None),
            false => {
                self.add(Expr::call("KERNLIFT_PIN", [holds, Expr::text(subject)]), Some(subject))
            }
        }
    }

    /// For a test of the type of `variable`. The two commonest have macros of their own.
    fn insist_on_type(&mut self, holds: Expr, variable: &str) {
        let (subject, whole) = (format!("the type of {variable}"), Expr::from(variable));
        let short = match &holds {
            Expr::Call(function, operands) if function == HAS_TYPE && !self.is_lenient => {
                let forms = [
                    ("KERNLIFT_PIN_TYPE", whole.clone()),
                    ("KERNLIFT_PIN_ITEMS", whole.clone().item(0)),
                ];
                let form = forms.into_iter().find(|(_, place)| *place == operands[0]);
                form.map(|(name, _)| Expr::call(name, [whole, operands[1].clone()]))
            }
            _ => None,
        };
        match short {
            Some(short) => self.add(short, Some(&subject)),
            None => self.insist(holds, &subject),
        }
    }
}

impl Lowerer<'_> {
    pub fn pins(&self, footprint: &Footprint) -> Vec<Pin> {
        let mut pins = Pins::of(footprint);
        for (input, found) in
            self.trace.inputs.iter().enumerate().map(|(at, found)| (InputId(at), found))
        {
            let is_function =
                self.program.symbols.function_addresses.contains_key(&found.path.root);
            if found.is_embedded || is_function || !self.trace.is_used(input) {
                continue;
            }
            let object = self.trace.object_behind(input);
            let relies_on_size = object.is_some_and(|object| {
                self.plan.private_arrays.contains(&object)
                    || self.plan.buffers.get(&object).is_some_and(|buffer| buffer.extent.is_some())
            });
            let mut path = found.path.clone();
            let is_part = |step: &mut Step| matches!(*step, Step::Field(record, _) if self.program[record].is_complex);
            let ty = path.steps.pop_if(is_part).map_or(&found.ty, |_| path.ty(self.program));
            for test in self.shape_tests(&at_guard(self.program, &path), ty, relies_on_size, object)
            {
                pins.insist_on_type(test, &found.name);
            }
        }
        pins.all
    }

    /// Tests that `place` has the type `ty`, as far as the kernel relies on it. `object` is what
    /// the place is, or points into.
    fn shape_tests(
        &self,
        place: &Expr,
        ty: &ir::Type,
        with_size: bool,
        object: Option<ObjectId>,
    ) -> Vec<Expr> {
        if let Some(float) = self.program.complex_part(ty) {
            return vec![is_complex(place, float)];
        }
        let size = self
            .program
            .layout(ty)
            .filter(|_| ty.record().is_some() || (with_size && ty.array().is_some()));
        let mut tests = Vec::from_iter(size.map(|layout| has_size(place, layout.size)));
        let rows_in = |fields: &[_]| {
            let is_it = |kind: &ObjectKind| matches!(kind, ObjectKind::Rows { table, fields: path } if Some(*table) == object && path.ends_with(fields));
            self.plan.buffers.keys().copied().find(|&rows| is_it(&self.trace[rows].kind))
        };
        let first = place.clone().item(0);
        match (item_of(ty), ty.record()) {
            (Some(item), _) if item.is_void() => {}
            (Some(item), _) if item.pointee().is_some() => {
                tests.extend(
                    rows_in(&[])
                        .into_iter()
                        .flat_map(|rows| self.shape_tests(&first, item, false, Some(rows))),
                );
            }
            (Some(item), _) => tests.extend(self.shape_tests(&first, item, true, object)),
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
                    let inner = is_followed.then(|| {
                        self.shape_tests(&place.clone().member(&field.name), &field.ty, true, owner)
                    });
                    let all = [vec![has_offset(place, field)], inner.unwrap_or_default()].concat();
                    tests.extend(if all.len() == 2 { Vec::from_iter(Expr::all(all)) } else { all });
                }
            }
            _ if ty.is_function_address() => tests.push(has_size(place, self.program.pointer_size)),
            _ => tests.extend(ty.is_arithmetic().then(|| has_type(place.clone(), ty))),
        }
        tests
    }

    /// That the variables around a block have the types that its copy gives them.
    pub fn block_pins(&self, footprint: &Footprint) -> Vec<Pin> {
        let (mut pins, code) =
            (Pins::of(footprint), self.host_code.as_ref().expect("this is a block"));
        let mut open = code.records.iter().copied().collect();
        let unnamed =
            code.unnamed.iter().filter(|&&var| self.program.has_name_at(var, code.span()));
        for found in code.variables().chain(unnamed.copied()).map(|var| &self.program[var]) {
            for test in self.type_tests(&Expr::from(&found.name), &found.ty, &mut open) {
                pins.insist_on_type(test, &found.name);
            }
        }
        pins.all
    }

    /// `open` are the structs that generated code defines, and that have not been tested yet.
    fn type_tests(&self, place: &Expr, ty: &ir::Type, open: &mut Vec<RecordId>) -> Vec<Expr> {
        if let Some(float) = self.program.complex_part(ty) {
            return vec![is_complex(place, float)];
        }
        let size = self
            .program
            .layout(ty)
            .filter(|_| ty.pointee().is_none())
            .map(|layout| has_size(place, layout.size));
        match (item_of(ty), ty.record()) {
            (Some(item), _) => size
                .into_iter()
                .chain(self.type_tests(&place.clone().item(0), item, open))
                .collect(),
            (_, Some(record)) if open.contains(&record) => {
                open.retain(|other| *other != record);
                let members = self.program[record]
                    .fields
                    .iter()
                    .filter(|field| !field.name.is_empty())
                    .flat_map(|field| {
                        [
                            vec![has_offset(place, field)],
                            self.type_tests(&place.clone().member(&field.name), &field.ty, open),
                        ]
                        .concat()
                    });
                size.into_iter().chain(members).collect()
            }
            _ => Vec::from_iter(ty.is_arithmetic().then(|| has_type(place.clone(), ty))),
        }
    }
}
