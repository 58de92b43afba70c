//! The user's helpers, printed once for each way in which they are called.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use kernlift_analysis::{FrameId, Slot};
use kernlift_ir::{Definition, Expr, TypeKind, VarId};
use kernlift_plan::Space;

use super::{Printer, Side, Use};
use crate::names::Key;
use crate::text::{Code, Lines, block, comment, or_void};

/// Stands for a helper's name until it is known whether this form of it is new.
const NAME: &str = "\u{3}";

impl<'a> Printer<'a> {
    pub(super) fn call(&mut self, expr: &Expr, arguments: &[Expr]) -> Code {
        let frame = self
            .site(expr)
            .and_then(|site| site.callee)
            .expect("the trace has followed every call");
        let definition = self.program[self.trace[frame].function]
            .definition
            .as_ref()
            .expect("the trace refuses calls of unknown code");
        let (name, uses) = self.helper(frame, definition);
        let mut passed = Vec::new();
        for (&parameter, argument) in definition.parameters.iter().zip(arguments) {
            if self.is_passed(frame, parameter) {
                passed.push(self.expr(argument).argument());
                passed.extend(
                    self.has_slot(Slot::Local(frame, parameter))
                        .then(|| self.slot_of(argument).argument()),
                );
            }
        }
        passed.extend(uses.into_iter().map(|used| self.hand_on(used)));
        Code::call(&name, passed)
    }

    fn is_passed(&self, frame: FrameId, parameter: VarId) -> bool {
        let slot = Slot::Local(frame, parameter);
        self.plan.slot_space(slot) != Space::Dissolved
            && self.slice().is_none_or(|slice| slice.needs(slot))
    }

    pub(super) fn returns_value(&self) -> bool {
        let is_needed = self.slice().is_none_or(|slice| slice.needs(Slot::Result(self.frame)));
        is_needed && !self.program[self.trace[self.frame].function].result.is_void()
    }

    /// Adds the helper as it is in `frame` to the unit. Gives its name, and what else it needs.
    fn helper(&mut self, frame: FrameId, definition: &Definition) -> (String, BTreeSet<Use>) {
        let (id, caller) = (self.trace[frame].function, replace(&mut self.frame, frame));
        let outer = (take(&mut self.uses), take(&mut self.captures), self.next_iteration.take());
        let body = self.contents(&definition.body).lines;
        let (uses, function) = (take(&mut self.uses), &self.program[id]);
        let mut parameters = Vec::new();
        for &parameter in definition
            .parameters
            .iter()
            .filter(|&&parameter| self.is_passed(frame, parameter))
            .collect::<Vec<_>>()
        {
            let (slot, name) = (Slot::Local(frame, parameter), self.local_name(parameter));
            parameters.push(self.declaration(
                &self.program[parameter].ty,
                &name,
                self.plan.slot_space(slot),
            ));
            parameters.extend(
                self.has_slot(slot).then(|| format!("const void *{}", self.slot_name(slot))),
            );
        }
        parameters.extend(uses.iter().map(|&used| self.parameter(used)));
        let result = if self.returns_value() {
            function.result.unqualified()
        } else {
            TypeKind::Void.into()
        };
        let call = format!("{NAME}({})", or_void(&parameters));
        let head = format!(
            "{} {}",
            self.linkage(),
            self.declaration(&result, &call, self.plan.slot_space(Slot::Result(frame)))
        );
        (self.frame, (self.uses, self.captures, self.next_iteration)) = (caller, outer);

        let lines = block(&head, body);
        let forms = self.helpers.entry((id, self.side)).or_default();
        let known = forms.iter().position(|form| *form == lines);
        let form = known.unwrap_or(forms.len());
        forms.extend(known.is_none().then(|| lines.clone()));
        let name = match self.side {
            Side::Device => self.names.at_file_scope(Key::Function(id, 2 * form), &function.name),
            Side::Host => self.names.at_file_scope(
                Key::Function(id, 2 * form + 1),
                &format!("inspect_{}", function.name),
            ),
        };
        if known.is_none() {
            let above = definition
                .comments
                .iter()
                .filter(|_| self.side == Side::Device)
                .flat_map(|text| comment(text));
            let lines: Lines =
                above.chain(lines.iter().map(|line| line.replace(NAME, &name))).collect();
            self.unit().functions.push(lines);
        }
        (name, uses)
    }

    /// How a helper declares something that it gets from its caller.
    pub(super) fn parameter(&mut self, used: Use) -> String {
        match used {
            Use::Value(input) => {
                let name = self.value_name(input);
                self.declaration(&self.trace[input].ty.unqualified(), &name, Space::Private)
            }
            Use::Array(object) => {
                let name = self.array_name(object);
                self.array_declaration(object, &name)
            }
            Use::Cell(input) => {
                let name = self.cell_name(input);
                let declared = self.declaration(
                    &self.trace[input].ty.unqualified(),
                    NAME,
                    self.plan.slot_space(Slot::Cell(input)),
                );
                declared.replace(NAME, &format!("*{name}"))
            }
            Use::Bounds(object) => {
                format!("{} {}", self.bounds_type(), self.array_part(object, "bounds"))
            }
            Use::Missed => format!("int *{}", self.names.made("missed")),
            Use::Thrown => self.thrown_parameter(),
            Use::Monitor(monitor, part) => {
                let ty = self.arithmetic_name(&self.plan.monitors.all[monitor].ty);
                format!("{ty} *{}", self.monitor_name(monitor, part))
            }
            Use::Inspection => format!("kernlift_inspection *{}", self.names.made("inspection")),
            Use::Tracker(object) => format!("kernlift_array *{}", self.array_part(object, "array")),
            Use::Iteration => format!("long long {}", self.index_name(0)),
        }
    }

    /// The argument for such a parameter.
    pub(super) fn hand_on(&mut self, used: Use) -> String {
        self.uses.insert(used);
        match used {
            Use::Value(input) => self.value(input).text,
            Use::Array(object) => self.array(object).text,
            Use::Cell(input) => self.input(input).prefixed("&").text,
            Use::Bounds(object) => self.array_part(object, "bounds"),
            Use::Missed => self.missed().prefixed("&").text,
            Use::Thrown => self.names.made("thrown"),
            Use::Monitor(monitor, part) => self.monitored_number(monitor, part).prefixed("&").text,
            Use::Inspection => self.names.made("inspection"),
            Use::Tracker(object) => self.array_part(object, "array"),
            Use::Iteration => self.index_name(0),
        }
    }
}
