//! The kernel: its parameters, and what its launcher has to pass for them.

mod arenas;
mod atomics;
mod bands;
mod checked;
mod fetches;
mod group_copies;
mod halos;
mod handed_on;
mod histograms;
mod iteration;
mod lanes;
mod marks;
mod monitors;
mod reductions;
mod runs;
mod squares;
mod stages;
mod threads;
mod tiles;
mod turns;
mod waves;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_analysis::{AtomId, InputId, ObjectId, Poly};
use kernlift_ir::BinaryOp;
use kernlift_kir::{
    AddressSpace, Comment, Expr, Function, Role, Shape, Stmt, Type, TypeKind, Variable, expr,
    paragraphs, stmts, ty,
};
use kernlift_plan::Direction;
use kernlift_plan::schedule::Schedule;

use self::stages::Staging;
use crate::launcher::Table;
use crate::lowerer::{Lowerer, Use};

/// What an OpenCL kernel asks of its device, or of the runtime that builds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    FastMath,
    Strips,
    Atomics64,
    DivisionMacros,
    Double,
    ExactFloatDivision,
    Float,
}

impl Need {
    pub fn constant(self) -> Expr {
        Expr::from(match self {
            Need::FastMath => "KERNLIFT_FAST_MATH",
            Need::Strips => "KERNLIFT_IN_STRIPS",
            Need::Atomics64 => "KERNLIFT_NEEDS_ATOMICS_64",
            Need::DivisionMacros => "KERNLIFT_NEEDS_DIVISION_MACROS",
            Need::Double => "KERNLIFT_NEEDS_DOUBLE",
            Need::ExactFloatDivision => "KERNLIFT_NEEDS_EXACT_FLOAT_DIVISION",
            Need::Float => "KERNLIFT_NEEDS_FLOAT",
        })
    }
}

/// What lowering a kernel's body has found out so far.
#[derive(Default)]
pub struct KernelState<'a> {
    pub needs: BTreeSet<Need>,
    /// Values that the launcher works out for the kernel, by name.
    pub formulas: Vec<(String, Poly)>,
    /// Whether the kernel has to know at which iteration its launch starts.
    pub needs_part_start: bool,
    /// Whether a thread may jump to the end of its iteration.
    pub has_way_out: bool,
    pub schedule: Rc<Schedule<'a>>,
    /// Whether the form that only a GPU runs is being lowered.
    pub is_for_gpu: bool,
    pub staging: Staging,
    /// Set while the kernel works out a formula itself: the numbers of the iterations in it.
    pub iterations: Option<BTreeMap<AtomId, Expr>>,
}

/// What the launcher passes for one parameter of the kernel.
#[derive(Clone, Debug)]
pub enum Argument {
    Value(InputId),
    Buffer(ObjectId),
    First(ObjectId),
    /// The first element of the range, where that need not be the buffer's.
    Start(ObjectId),
    /// The first element that a checked access may touch, and the one after the last.
    Lowest(ObjectId),
    Limit(ObjectId),
    End(ObjectId),
    Misses(ObjectId),
    /// The number of the launch's first iteration.
    PartStart,
    /// The number of threads of a level.
    Count(usize),
    /// A `long long` of this name and value.
    Formula(String, Poly),
    /// One that the launcher has declared.
    Named(String),
    Partials,
    Thrown,
}

/// How a kernel is launched.
#[derive(Default)]
pub struct Interface {
    pub arguments: Vec<Argument>,
    /// Its arrays, if a table can describe the launch.
    pub table: Option<Table>,
}

impl Lowerer<'_> {
    /// Adds the kernel to the device's unit.
    pub fn add_kernel(&mut self) -> Interface {
        self.hoist();
        let body = self.for_each_device();
        let uses = take(&mut self.scope.uses);
        let table = self.table(&uses);
        let (mut arguments, setup) = self.shared_setup(&uses, table.is_some());
        let has_start =
            self.kernel.needs_part_start || (table.is_some() && self.plan.is_divisible());
        arguments.extend(has_start.then_some(Argument::PartStart));
        match self.plan.skew {
            Some(_) => arguments.extend(self.wave_arguments()),
            None => arguments.extend((0..self.plan.levels.len()).map(Argument::Count)),
        }
        let formulas = take(&mut self.kernel.formulas).into_iter().unique();
        arguments.extend(formulas.map(|(name, poly)| Argument::Formula(name, poly)));
        arguments.extend(self.plan.has_partials().then_some(Argument::Partials));

        let parameters = arguments.iter().map(|argument| self.kernel_parameter(argument)).collect();
        let (role, name) = (Role::Kernel(self.largest_group()), self.global_name("kernel"));
        let kernel = Function::new(
            role,
            Type::void(),
            name,
            parameters,
            paragraphs(Stmt::Blank, [setup, body]),
        );
        let comments =
            self.trace.selected.comments.before.iter().cloned().map(Comment::User).collect();
        let may_race = self.options.is_exact() && self.plan.is_alike_in_vectors();
        let stays_scalar = self.plan.must_stay_scalar();
        self.unit().add(vec![Function { comments, may_race, stays_scalar, ..kernel }.into()]);
        if self.plan.has_partials() && self.plan.skew.is_none() {
            self.add_total();
        }
        Interface { arguments, table }
    }

    /// The most threads that the runtime puts in a group of this kernel.
    fn largest_group(&self) -> Expr {
        match self.shape() {
            Shape::Axes | Shape::AxesOf(_) => expr!("KERNLIFT_LARGEST_GROUP"),
            Shape::Squares(_) => expr!("KERNLIFT_SQUARE_GROUPS"),
            _ => expr!("KERNLIFT_GROUP"),
        }
    }

    /// Lists the arrays and values that the kernel uses, and prepares the arrays.
    fn shared_setup(
        &mut self,
        uses: &BTreeSet<Use>,
        has_table: bool,
    ) -> (Vec<Argument>, Vec<Stmt>) {
        let (mut arguments, mut setup) = (Vec::new(), Vec::new());
        let arrays = uses.iter().map(|&used| match used {
            Use::Bounds(object) | Use::Marks(object) => Use::Array(object),
            other => other,
        });
        for used in self.in_declared_order(arrays.unique().collect()) {
            let object = match used {
                Use::Array(object) => object,
                Use::Value(input) => {
                    arguments.push(Argument::Value(input));
                    continue;
                }
                _ => {
                    arguments.extend((used == Use::Thrown).then_some(Argument::Thrown));
                    continue;
                }
            };
            let (buffer, is_checked) =
                (&self.plan.buffers[&object], uses.contains(&Use::Bounds(object)));
            let is_scratch = buffer.direction == Direction::Scratch;
            let has_end = is_scratch
                || self.has_group_copy(object)
                || self.is_fetched(object)
                || self.kernel.schedule.histograms.contains(&object);
            let starts_at_zero = !buffer.is_dynamic
                && buffer.of_part.is_empty()
                && buffer.possible.is_empty()
                && buffer.pieces.iter().all(|piece| piece.low.is_zero());
            let is_shifted = self.is_opencl()
                && (has_table || self.launcher.step.is_some() || !starts_at_zero)
                && self.trace[object].table().is_none()
                && !self.trace[object].is_allocated();
            arguments.push(Argument::Buffer(object));
            arguments.extend((has_end || is_shifted).then_some(Argument::First(object)));
            let has_start = self.is_opencl() && self.is_fetched(object);
            arguments.extend(has_start.then_some(Argument::Start(object)));
            arguments.extend(has_end.then_some(Argument::End(object)));
            let first = Expr::from(self.array_part(object, "first"));
            setup.extend(is_shifted.then(|| self.shift(object, BinaryOp::Subtract, first.clone())));
            setup.extend(self.copy_for_group(object));
            if is_scratch {
                setup.extend(self.take_slice(object));
            }
            if is_checked {
                arguments.extend(
                    [Argument::Lowest, Argument::Limit, Argument::Misses].map(|it| it(object)),
                );
                setup.extend(self.bounds(object));
            }
        }
        (arguments, setup)
    }

    /// The pointer to an object, as one to its elements.
    pub fn flat(&mut self, object: ObjectId, pointer: Expr) -> Expr {
        match self.item_type(object).array() {
            Some(_) => pointer.cast(self.element_pointer(object)),
            None => pointer,
        }
    }

    fn bounds(&mut self, object: ObjectId) -> Vec<Stmt> {
        let name = self.array_name(object);
        let elements = self.flat(object, name.into());
        let size = expr!("(long long)sizeof *$elements", elements);
        let [name, first, end, misses] =
            ["bounds", "from", "limit", "misses"].map(|part| self.array_part(object, part));
        stmts!(
            "const $ty $name = {(@global char *)($elements + $first), ($end - $first) * $size, $size, $misses};",
            ty = self.bounds_type(),
            name,
            elements,
            first,
            end,
            size,
            misses
        )
    }

    fn kernel_parameter(&mut self, argument: &Argument) -> Variable {
        let name = match argument {
            Argument::Value(input) => return self.parameter(Use::Value(*input)),
            Argument::Thrown => return self.parameter(Use::Thrown),
            Argument::Buffer(object) => {
                let Variable { name, mut ty, .. } = self.parameter(Use::Array(*object));
                if let TypeKind::Pointer { target, is_restrict } = &mut ty.kind {
                    **target = target.clone().in_space(AddressSpace::Global);
                    // Each buffer is an allocation of its own, but a checked one is reached in two ways, as rows in place are.
                    let mut pairs = self.plan.in_place.iter();
                    *is_restrict = !self.plan.buffers[object].is_checked
                        && !pairs.any(|pair| pair.0 == *object || pair.1 == *object);
                }
                return Variable::new(ty, name);
            }
            Argument::Misses(object) => {
                return Variable::new(ty!("@global int *"), self.array_part(*object, "misses"));
            }
            Argument::Partials => {
                let ty = ty!("@global $part *", part = self.partial_type().0);
                return Variable::new(ty, self.names.made("partials"));
            }
            Argument::First(object) => self.array_part(*object, "first"),
            Argument::Start(object) => self.array_part(*object, "start"),
            Argument::Lowest(object) => self.array_part(*object, "from"),
            Argument::Limit(object) => self.array_part(*object, "limit"),
            Argument::End(object) => self.array_part(*object, "end"),
            Argument::PartStart => self.part_start(),
            Argument::Count(level) => self.count_name(*level),
            Argument::Formula(name, _) | Argument::Named(name) => name.clone(),
        };
        Variable::new(Type::wide(), name)
    }
}
