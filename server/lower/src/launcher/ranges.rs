//! The part of the launcher that tells the runtime which memory the loop touches.

use itertools::Itertools;
use kernlift_analysis::{Cond, ObjectId, Piece};
use kernlift_ir::{self as ir, BinaryOp, Length, Program};
use kernlift_kir::{Expr, Stmt, Type, Variable, stmts};
use kernlift_plan::{Direction, Space};

use crate::code::types::item_of;
use crate::kernel::{Argument, Interface};
use crate::lowerer::Lowerer;

/// What the runtime is told of an array, but for its place.
pub struct Declaration {
    pub name: Expr,
    /// Of an element.
    pub size: Expr,
    pub direction: Expr,
    pub layout: Expr,
    /// The lengths of the inner dimensions, by which verification names an element.
    pub columns: Vec<Expr>,
}

/// A field as verification sees it: as the member that has its numbers, and then any bytes that are left.
fn as_compared(program: &Program, field: &ir::Field) -> Vec<ir::Field> {
    let Some(member) = field.shared.as_ref().and_then(|shared| shared.compared_as.clone()) else {
        return vec![ir::Field::new(field.users_name(), field.ty.clone(), field.offset)];
    };
    let [all, used] =
        [field, &member].map(|it| program.layout(&it.ty).map_or(0, |layout| layout.size));
    let byte = ir::IntType { rank: ir::Rank::Char, bits: 8, signed: false };
    let rest = (all > used).then(|| {
        let length = Length::Fixed { count: all - used, written: None };
        ir::Field::new("", ir::TypeKind::Array(byte.into(), length).into(), field.offset + used)
    });
    [member].into_iter().chain(rest).collect()
}

/// The runtime's description of an element, by which verification compares and names its parts.
pub fn layout(program: &Program, ty: &ir::Type) -> String {
    fn leaves(program: &Program, ty: &ir::Type, name: &str, offset: u64) -> Vec<String> {
        let (count, size) = (
            ty.element_count().unwrap_or(1),
            program.layout(ty.element()).map_or(0, |layout| layout.size),
        );
        let Some(record) = ty.element().record() else {
            let repeat = if ty.array().is_some() { format!("*{count}") } else { String::new() };
            return Vec::from_iter(
                ty.element()
                    .is_arithmetic()
                    .then(|| format!("{name}:{}@{offset}{repeat}", layout(program, ty.element()))),
            );
        };
        let fields = program[record].fields.iter().filter(|field| !field.is_padding());
        let fields = fields.flat_map(|field| as_compared(program, field)).collect_vec();
        let parts = (0..count).cartesian_product(&fields).flat_map(|(at, field)| {
            let owner =
                if ty.array().is_some() { format!("{name}[{at}]") } else { name.to_owned() };
            let name = [&*owner, &field.name].into_iter().filter(|part| !part.is_empty()).join(".");
            leaves(program, &field.ty, &name, offset + at * size + field.offset)
        });
        parts.collect()
    }
    let size = program.layout(ty).map_or(0, |layout| layout.size);
    match ty.int() {
        _ if ty.record().is_some() => leaves(program, ty, "", 0).join(" "),
        _ if ty.pointee().is_some() => "p".to_owned(),
        Some(int) => format!("{}{size}", if int.signed { "i" } else { "u" }),
        None => format!("f{size}"),
    }
}

impl Lowerer<'_> {
    /// The address of the runtime's record of an array.
    pub fn tracker(&mut self, object: ObjectId) -> Expr {
        Expr::from(self.array_part(object, "array")).address()
    }

    /// The number of the iterations of the outermost `depth` levels.
    fn iterations(&mut self, depth: usize) -> Expr {
        let counts = (0..depth).map(|level| Expr::from(self.count_name(level)));
        counts.reduce(Expr::times).unwrap_or(1.into())
    }

    /// Declares the watched scalars, the partial results, and the arrays that no table has.
    pub fn declare_memory(&mut self, Interface { arguments, table }: &Interface) -> Vec<Stmt> {
        let (mut names, mut code) = (Vec::new(), Vec::new());
        let (given, mut rows) =
            (self.what_rows_rest_on().filter(|_| !arguments.is_empty()), Vec::new());
        for &object in self.plan.buffers.keys().filter(|_| table.is_none()) {
            let is_on_device = arguments
                .iter()
                .any(|argument| matches!(argument, Argument::Buffer(passed) if *passed == object));
            if is_on_device || self.trace.accesses_of(object).next().is_some() {
                names.push(self.array_part(object, "array"));
                code.extend(self.declare_array(object, is_on_device));
                let is_recalled = given.is_some() && self.trace[object].table().is_some();
                if is_recalled { &mut rows } else { &mut code }.extend(self.cover(object));
                code.extend(self.existence_check(object, false));
            }
        }
        for &(read, written) in &self.plan.in_place {
            code.push(
                Expr::call("kernlift_may_coincide", [self.tracker(read), self.tracker(written)])
                    .into(),
            );
        }
        for &input in &self.plan.watched {
            let name = self.input_part(input, "watch");
            let direction = if self.plan.scalars.contains_key(&input) {
                "KERNLIFT_WATCH_WRITTEN"
            } else {
                "KERNLIFT_WATCH"
            };
            let (record, address) =
                (Expr::from(&name).address(), self.input_part(input, "at").into());
            let arguments = [
                record,
                Expr::text(&self.trace[input].name),
                address,
                self.size_at(input),
                direction.into(),
            ];
            code.push(self.runtime("watch", arguments).into());
            names.push(name);
        }
        if self.plan.has_partials() {
            let (partials, depth) = (self.names.made("partials"), self.plan.levels.len());
            let (function, rest) = match self.plan.skew {
                Some(_) => ("declare_row_partials", vec![self.iterations(depth - 1)]),
                None => ("declare_partials", vec![self.shape().constant(), self.iterations(depth)]),
            };
            let first = vec![Expr::from(&partials).address(), Expr::size_of(self.partial_type().0)];
            code.push(self.runtime(function, [first, rest].concat()).into());
            if self.plan.skew.is_none() {
                code.extend(stmts!(
                    "KERNLIFT_HAS_TOTAL($partials, $kernel);",
                    partials,
                    kernel = self.kernel_handle()
                ));
            }
            names.push(partials);
        }
        if let Some(given) = given {
            code.extend(self.unless_rows_are_recalled(&given, rows));
        }
        let records =
            names.into_iter().map(|name| Variable::new(Type::named("kernlift_array"), name).into());
        records.chain(code).collect()
    }

    /// Makes sure of an array that the loop may touch less of than threads do, if its range is of this kind.
    pub fn existence_check(&mut self, object: ObjectId, is_dynamic: bool) -> Option<Stmt> {
        let buffer = &self.plan.buffers[&object];
        // Of a table, the launcher reads the part that formulas give before it knows the rest.
        let is_due = if is_dynamic {
            buffer.is_dynamic
        } else {
            !buffer.is_dynamic || !buffer.pieces.is_empty()
        };
        (buffer.may_not_exist && is_due && self.trace.accesses_of(object).next().is_some())
            .then(|| Expr::call("kernlift_range_exists", [self.tracker(object)]).into())
    }

    fn direction(&mut self, object: ObjectId, is_on_device: bool) -> Expr {
        let buffer = &self.plan.buffers[&object];
        let mut direction = Expr::from(match &buffer.direction {
            Direction::In if !is_on_device && self.trace[object].table().is_none() => {
                "KERNLIFT_WATCH"
            }
            Direction::In => "KERNLIFT_IN",
            // Nothing comes back of an array that a directive makes private.
            Direction::Scratch if self.plan.sharing.temporaries.contains(&object) => "KERNLIFT_IN",
            Direction::Update | Direction::Scratch => "KERNLIFT_UPDATE",
            Direction::Overwrite { is_read: true, .. } => "KERNLIFT_INOUT",
            Direction::Overwrite { .. } => "KERNLIFT_OUT",
        });
        if let Direction::Overwrite { when, .. } = &buffer.direction
            && *when != Cond::TRUE
        {
            direction = self.condition(when).choice(direction, "KERNLIFT_UPDATE");
        }
        let is_bounded = !self.trace[object].is_allocated()
            && (!buffer.is_dynamic || self.plan.possible.contains_key(&object));
        match buffer.is_checked {
            false => direction,
            true if is_bounded && self.offers_possible() => {
                direction.binary(BinaryOp::BitOr, "KERNLIFT_BOUNDED")
            }
            true => direction.binary(BinaryOp::BitOr, "KERNLIFT_CHECKED"),
        }
    }

    pub fn declaration(&mut self, object: ObjectId, is_on_device: bool) -> Declaration {
        let (found, direction) = (&self.trace[object], self.direction(object, is_on_device));
        let size = match found.element.is_void() {
            true => 1.into(),
            false => Expr::size_of(self.unqualified(&found.element, Space::Global)),
        };
        let is_written = self.plan.buffers[&object].direction != Direction::In;
        let layout = if is_written {
            Expr::text(layout(self.program, &found.element))
        } else {
            "NULL".into()
        };
        let declared = found.input().and_then(|input| item_of(&self.trace[input].ty));
        let (mut row, mut columns) =
            (declared.filter(|row| is_written && row.element_count().is_some()), Vec::new());
        while let Some((item, Length::Fixed { count, written })) = row.and_then(ir::Type::array) {
            columns.push(self.length(*count, written.as_ref()));
            row = Some(item);
        }
        Declaration {
            name: Expr::text(self.program.in_users_names(&found.name)),
            size,
            direction,
            layout,
            columns,
        }
    }

    fn declare_array(&mut self, object: ObjectId, is_on_device: bool) -> Vec<Stmt> {
        let Declaration { name, size, direction, layout, columns } =
            self.declaration(object, is_on_device);
        let (function, base) = match self.trace[object].table() {
            Some(table) => ("declare_rows", self.tracker(table)),
            None if self.trace[object].is_allocated() => ("declare", Expr::from("NULL")),
            None => ("declare", self.array(object)),
        };
        let tracker = self.tracker(object);
        let mut calls =
            vec![self.runtime(function, [tracker.clone(), name, base, size, direction, layout])];
        calls.extend(
            columns
                .into_iter()
                .map(|count| Expr::call("kernlift_columns", [tracker.clone(), count])),
        );
        let (sharing, is_allocated) = (&self.plan.sharing, self.trace[object].is_allocated());
        if sharing.is_copied(object) && self.plan.has_arenas() {
            let how = match () {
                _ if is_allocated => "KERNLIFT_ALLOCATED",
                _ if sharing.discarded.contains(&object) => "KERNLIFT_MAPPED",
                _ if sharing.overlaid.contains(&object) => "KERNLIFT_OVERLAID",
                _ if sharing.partly_written.contains_key(&object) => "KERNLIFT_PREFILLED",
                _ => "KERNLIFT_SLICED",
            };
            let iterations = self.iterations(self.plan.levels.len());
            calls.push(Expr::call("kernlift_slice", [tracker, how.into(), iterations]));
        } else if sharing.is_copied(object) {
            // With a single copy, the kernel might work on the host's own.
            let spare = self.plan.sharing.temporaries.contains(&object).then_some(1);
            let copies =
                spare.into_iter().fold(self.iterations(self.plan.levels.len()), Expr::plus);
            let function = match self.plan.sharing.partly_written.contains_key(&object) {
                true => "kernlift_replicate_contents",
                false => "kernlift_replicate",
            };
            calls.push(Expr::call(function, [tracker, copies]));
        }
        calls.into_iter().map(Stmt::Expr).collect()
    }

    /// A call of `function` with the start and the end of a piece after the `leading` arguments.
    pub fn piece(&mut self, piece: &Piece, function: &str, leading: &[Expr]) -> Expr {
        let ends = [self.formula(&piece.low), self.formula(&(&piece.high + 1))];
        Expr::call(function, leading.iter().cloned().chain(ends))
    }

    pub fn cover_pieces(
        &mut self,
        pieces: &[Piece],
        function: &str,
        leading: &[Expr],
    ) -> Vec<Stmt> {
        let code = pieces.iter().map(|piece| {
            let call = self.piece(piece, function, leading).into();
            if piece.when == Cond::TRUE {
                call
            } else {
                Stmt::when(self.condition(&piece.when), vec![call])
            }
        });
        code.collect()
    }

    fn cover(&mut self, object: ObjectId) -> Vec<Stmt> {
        let (buffer, tracker) = (&self.plan.buffers[&object], [self.tracker(object)]);
        if self.trace[object].table().is_some() {
            return self.cover_rows(object, &buffer.pieces);
        }
        let mut code = self.cover_pieces(&buffer.possible, "kernlift_cover", &tracker);
        if let Some(extent) = &buffer.extent {
            let whole =
                Piece { when: Cond::TRUE, low: extent.first.clone(), high: &extent.end - 1 };
            let is_inside = |piece: &Piece| {
                self.trace.atoms.implies(
                    &self.trace.given,
                    &whole.holds(&piece.low).and(whole.holds(&piece.high)),
                )
            };
            if !buffer.possible.iter().all(|piece| *piece == whole || is_inside(piece)) {
                code.push(self.piece(&whole, "kernlift_clip", &tracker).into());
            }
        }
        [code, self.cover_pieces(&buffer.pieces, "kernlift_cover", &tracker)].concat()
    }
}
