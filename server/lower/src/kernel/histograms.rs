//! Histograms: a group adds to a copy of its own, and adds that to the array once, at its end.

use kernlift_analysis::ObjectId;
use kernlift_ir::{self as ir, BinaryOp};
use kernlift_kir::{AddressSpace, Expr, Stmt, expr, items, stmts};

use super::atomics::{Combiner, Operation};
use crate::code::wrapping::wrapping;
use crate::lowerer::Lowerer;

/// The bytes of a group's copy. Elements beyond it are updated where they are.
const COPY_BYTES: u64 = 8192;

impl Lowerer<'_> {
    fn copy_length(&self, item: &ir::Type) -> u64 {
        COPY_BYTES / self.program.layout(item).map_or(1, |layout| layout.size)
    }

    /// The array that an update goes to, if the group has a copy of it.
    pub fn histogram_of(&self, target: &ir::Expr) -> Option<ObjectId> {
        let object = self.trace.accesses[*self.site(target)?.accesses.first()?].location.object;
        self.kernel.schedule.histograms.contains(&object).then_some(object)
    }

    /// The update of the element at an address by an operand, in the copy if that has it.
    pub fn histogram_update(
        &mut self,
        object: ObjectId,
        operation: Operation,
        operands: [Expr; 2],
    ) -> Expr {
        let name = self.provide(&format!("kernlift_histogram_{}", operation.name()), |lowerer| {
            let (bin, value) = (expr!("copy[place - first]"), expr!("value"));
            let atomic = lowerer.atomic(operation, AddressSpace::Local, [bin.clone().address(), value.clone()]);
            // A compiler takes the distance between the two arrays out of the loop only if it is written so.
            let moved = expr!("*(@local $item *)((size_t)place + ((size_t)copy - (size_t)first))", item = lowerer.arithmetic(operation.item));
            let plain = moved.update(operation.combiner.operator().unwrap_or(BinaryOp::Add), wrapping(value.clone(), operation.operand));
            let in_copy = match lowerer.is_opencl() {
                true => stmts!("if (@on_cpu()) $plain; else $atomic;", plain, atomic),
                false => vec![atomic.into()],
            };
            items!(
                "/* Updates the group's copy of an element if it has one, and else the element itself. */
                @device void $name(@global $item *place, $operand value, @global $item *first, @local $item *copy, bool fits) {
                    if (!fits && place - first >= $length) { $in_place; return; }
                    $in_copy
                }",
                name = format!("kernlift_histogram_{}", operation.name()),
                item = lowerer.arithmetic(operation.item),
                operand = lowerer.arithmetic(operation.operand),
                length = lowerer.copy_length(operation.item),
                in_place = lowerer.atomic(operation, AddressSpace::Global, ["place".into(), value]),
                in_copy
            )
        });
        let parts = ["start", "copy", "fits"].map(|part| self.array_part(object, part).into());
        Expr::call(name, operands.into_iter().chain(parts))
    }

    /// `work`, between clearing the group's copies and adding them to their arrays.
    pub fn with_histograms(&mut self, work: Vec<Stmt>) -> [Vec<Stmt>; 3] {
        let (mut before, mut after, at) = (Vec::new(), Vec::new(), self.names.made("at"));
        for object in self.kernel.schedule.histograms.clone() {
            let ty = self.trace[object].element.unqualified();
            let [copy, start, kept, fits, first, end] =
                ["copy", "start", "kept", "fits", "first", "end"]
                    .map(|part| self.array_part(object, part));
            let (bin, array) = (Expr::from(&copy).item(&at), self.array(object));
            let each = |body: Vec<Stmt>| {
                stmts!(
                    "for (int $at = @local_id(0); $at < $kept; $at += @group_size(0)) $body",
                    at,
                    kept,
                    body
                )
            };
            // Adding a negative zero changes nothing, not even the sign of a zero.
            let (zero, is_used) = match ty.float() {
                Some(_) => (expr!("-0.0f"), expr!("$bin != 0 || !signbit($bin)", bin)),
                None => (expr!("0"), expr!("$bin != 0", bin)),
            };
            before.extend(stmts!(
                "@shared $item $copy[$length];
                const $pointer $start = $elements + $first;
                const int $kept = (int)min($end - $first, (long long)$length);
                const bool $fits = $end - $first <= $length;
                $clearing",
                item = self.arithmetic(&ty),
                length = self.copy_length(&ty),
                pointer = self.element_pointer(object),
                elements = self.flat(object, array),
                clearing = each(vec![bin.clone().assign(zero).into()]),
                copy,
                start,
                first,
                kept,
                end,
                fits
            ));
            let sum =
                Operation { combiner: Combiner::Operator(BinaryOp::Add), item: &ty, operand: &ty };
            let add = self.atomic(
                sum,
                AddressSpace::Global,
                [Expr::from(start).item(&at).address(), bin],
            );
            after.extend(each(vec![Stmt::when(is_used, vec![add.into()])]));
        }
        if !before.is_empty() {
            before.extend(stmts!("@barrier();"));
            after.splice(..0, stmts!("@barrier();"));
        }
        [before, work, after]
    }
}
