//! The kernel: its parameters, and which thread runs which iteration.

use std::mem::take;

use itertools::Itertools;
use kernlift_analysis::{InputId, ObjectId, Poly};
use kernlift_ir::BinaryOp;
use kernlift_plan::Direction;

use super::{Printer, Use};
use crate::names::{Key, identifier};
use crate::text::{Code, Lines, block, comment, paragraphs};

/// What the launcher passes for one parameter of the kernel.
#[derive(Clone, Debug)]
pub(super) enum Argument {
    Value(InputId),
    Buffer(ObjectId),
    First(ObjectId),
    End(ObjectId),
    Misses(ObjectId),
    /// The number of threads of a level.
    Count(usize),
    /// A `long long` of this name and value.
    Formula(String, Poly),
    /// One that the launcher has declared.
    Named(String),
    Partials,
    Thrown,
}

impl<'a> Printer<'a> {
    pub(super) fn level_part(&mut self, level: usize, part: &str) -> String {
        let counter = identifier(&self.plan.counter(&self.plan.levels[level]));
        self.names.fresh(Key::Made(format!("{level} {part}")), &format!("{counter}_{part}"))
    }

    pub(super) fn index_name(&mut self, level: usize) -> String {
        self.level_part(level, "index")
    }

    pub(super) fn count_name(&mut self, level: usize) -> String {
        self.level_part(level, "count")
    }

    /// Adds the kernel to the device's unit. Gives what the launcher has to pass.
    pub(super) fn kernel(&mut self) -> Vec<Argument> {
        self.hoist();
        let (levels, is_combined) = (&self.plan.levels, self.plan.has_partials());
        let lines = self.for_each_device();
        if self.is_opencl() {
            self.needs.insert(self.shape());
        }

        let mut arguments = Vec::new();
        let setup = self.shared_setup(&mut arguments);
        arguments.extend(self.needs_part_start.then(|| Argument::Named(self.part_start())));
        match self.plan.skew {
            Some(_) => arguments.extend(self.wave_names().map(Argument::Named)),
            None => arguments.extend((0..levels.len()).map(Argument::Count)),
        }
        arguments.extend(
            take(&mut self.formulas)
                .into_iter()
                .unique()
                .map(|(name, poly)| Argument::Formula(name, poly)),
        );
        arguments.extend(is_combined.then_some(Argument::Partials));
        let parameters =
            arguments.iter().map(|argument| self.kernel_parameter(argument)).join(", ");
        let head = format!("{}({parameters})", self.own_name("kernel"));
        let body = paragraphs([setup, lines]);
        let kernel = match self.is_cpp() {
            true => {
                let kind =
                    format!("static __global__ void __launch_bounds__({})", self.largest_group());
                [vec![kind], block(&head, body)].concat()
            }
            false => block(&format!("__kernel void {head}"), body),
        };
        let above =
            self.trace.selected.comments.before.iter().flat_map(|text| comment(text)).collect();
        self.device.functions.push([above, kernel].concat());
        arguments
    }

    /// The most threads that the runtime puts in a group of this kernel.
    fn largest_group(&self) -> &'static str {
        match self.shape() {
            "KERNLIFT_BY_AXES" => "KERNLIFT_LARGEST_GROUP",
            "KERNLIFT_BY_SQUARES" => "KERNLIFT_SQUARE * KERNLIFT_SQUARE",
            _ => "KERNLIFT_GROUP",
        }
    }

    /// Lists the arrays and values that the kernel uses, and prepares the arrays.
    fn shared_setup(&mut self, arguments: &mut Vec<Argument>) -> Lines {
        let mut lines = Vec::new();
        let uses = take(&mut self.uses);
        let arrays = uses
            .iter()
            .map(|&used| if let Use::Bounds(object) = used { Use::Array(object) } else { used });
        for used in self.in_declared_order(arrays.unique().collect()) {
            let Use::Array(object) = used else {
                arguments.extend((used == Use::Thrown).then_some(Argument::Thrown));
                arguments.extend(if let Use::Value(input) = used {
                    Some(Argument::Value(input))
                } else {
                    None
                });
                continue;
            };
            let buffer = &self.plan.buffers[&object];
            let has_end = uses.contains(&Use::Bounds(object))
                || buffer.direction == Direction::Scratch
                || self.schedule.tallies.contains(&object);
            let starts_at_zero = !buffer.is_dynamic
                && buffer.of_part.is_empty()
                && buffer.possible.is_empty()
                && buffer.pieces.iter().all(|piece| piece.low.is_zero());
            let is_shifted = self.is_opencl()
                && (self.is_step || !starts_at_zero)
                && self.trace[object].table().is_none();
            arguments.push(Argument::Buffer(object));
            arguments.extend((has_end || is_shifted).then_some(Argument::First(object)));
            arguments.extend(has_end.then_some(Argument::End(object)));
            let first = Code::atom(self.array_part(object, "first"));
            lines.extend(is_shifted.then(|| self.shift(object, BinaryOp::Subtract, &first)));
            if buffer.direction == Direction::Scratch && self.repeats() {
                let copies = format!("const {}", self.array_part(object, "copies"));
                let declared = self.array_declaration(object, &copies);
                lines.push(format!("{declared} = {};", self.array_name(object)));
            }
            if uses.contains(&Use::Bounds(object)) {
                arguments.push(Argument::Misses(object));
                lines.push(self.bounds(object, &first));
            }
        }
        lines
    }

    fn bounds(&mut self, object: ObjectId, first: &Code) -> String {
        let mut elements = Code::atom(self.array_name(object));
        if self.item_type(object).array().is_some() {
            elements = elements.cast(&self.element_pointer(object));
        }
        let start =
            elements.plus(first).cast(if self.is_opencl() { "__global char *" } else { "char *" });
        let size = format!("({})sizeof {}", self.wide(), elements.prefixed("*").text);
        let [name, end, misses] =
            ["bounds", "end", "misses"].map(|part| self.array_part(object, part));
        format!(
            "const {} {name} = {{{}, ({end} - {}) * {size}, {size}, {misses}}};",
            self.bounds_type(),
            start.text,
            first.text
        )
    }

    fn kernel_parameter(&mut self, argument: &Argument) -> String {
        let (global, wide) = (if self.is_opencl() { "__global " } else { "" }, self.wide());
        match argument {
            Argument::Value(input) => self.parameter(Use::Value(*input)),
            Argument::Buffer(object) => {
                // Each buffer is an allocation of its own, but a checked one is reached in two ways.
                let restrict = if self.plan.buffers[object].is_checked {
                    ""
                } else if self.is_cpp() {
                    "__restrict__ "
                } else {
                    "restrict "
                };
                let name = format!("{restrict}{}", self.array_name(*object));
                self.array_declaration(*object, &name)
            }
            Argument::First(object) => format!("{wide} {}", self.array_part(*object, "first")),
            Argument::End(object) => format!("{wide} {}", self.array_part(*object, "end")),
            Argument::Misses(object) => {
                format!("{global}int *{}", self.array_part(*object, "misses"))
            }
            Argument::Count(level) => format!("{wide} {}", self.count_name(*level)),
            Argument::Formula(name, _) | Argument::Named(name) => format!("{wide} {name}"),
            Argument::Thrown => self.thrown_parameter(),
            Argument::Partials => {
                format!("{global}{} *{}", self.partial_type().0, self.names.made("partials"))
            }
        }
    }
}
