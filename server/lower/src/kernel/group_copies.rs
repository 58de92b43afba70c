//! The start of a CUDA kernel whose blocks copy small arrays into shared memory. OpenCL 1.2 has no
//! pointer that may lead to either memory.

use kernlift_analysis::ObjectId;
use kernlift_kir::{Expr, Stmt, expr, stmts};
use kernlift_plan::Space;

use crate::lowerer::Lowerer;

impl Lowerer<'_> {
    pub fn has_group_copy(&self, object: ObjectId) -> bool {
        self.kernel.schedule.group_copies.iter().any(|copy| copy.object == object)
    }

    /// Points an array at the group's copy, if it has one that is large enough.
    pub fn copy_for_group(&mut self, object: ObjectId) -> Vec<Stmt> {
        let copies = &self.kernel.schedule.group_copies;
        let Some(copy) = copies.iter().find(|copy| copy.object == object) else {
            return Vec::new();
        };
        let (length, row, name) = (copy.length, copy.row.clone(), self.array_name(object));
        let [copy, first, end] = ["copy", "first", "end"].map(|part| self.array_part(object, part));
        let elements = self.flat(object, (&name).into());
        let mut moved = expr!(
            "kernlift_shared_table($elements, $first, $end, $copy)",
            elements,
            first,
            end,
            copy
        );
        if let Some(row) = row {
            let (width, is_divisible) = (self.array_part(object, "row"), self.plan.is_divisible());
            self.kernel.formulas.push((width.clone(), row));
            self.kernel.needs_part_start |= is_divisible;
            let from = if is_divisible { self.part_start().into() } else { Expr::from(0) };
            moved = expr!(
                "kernlift_shared_rows($elements, $first, $end, $copy, $width, $from)",
                elements,
                first,
                end,
                copy,
                width,
                from
            );
        }
        if self.item_type(object).array().is_some() {
            moved = moved.cast(self.array_type(object));
        }
        let item = self.unqualified(&self.trace[object].element, Space::Private);
        stmts!("@shared $item $copy[$length]; $name = $moved;", item, copy, length, name, moved)
    }
}
