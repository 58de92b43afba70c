//! The memory that each pointer leads to, which OpenCL wants in the pointer's type.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::syntax::is_pure;
use kernlift_analysis::{FrameId, ObjectId, ObjectKind, PointsTo, Site, Slot};
use kernlift_ir::{Code, Expr, ExprKind, RecordId, Refusal, Type};

use crate::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Space {
    Global,
    Private,
    /// The pointer is left out, as the members behind it are passed one by one.
    Scalarised,
}

impl<'p> Plan<'p> {
    fn spaces<'a>(&self, points_to: impl IntoIterator<Item = &'a PointsTo>) -> Vec<Space> {
        let space = |destination: &PointsTo| match destination {
            PointsTo::Object(object) if !self.private_arrays.contains(object) => Space::Global,
            PointsTo::Object(_) | PointsTo::Private => Space::Private,
            PointsTo::Scalarised => Space::Scalarised,
        };
        points_to.into_iter().map(space).unique().collect()
    }

    pub fn space<'a>(&self, points_to: impl IntoIterator<Item = &'a PointsTo>) -> Space {
        self.spaces(points_to).first().copied().unwrap_or(Space::Global)
    }

    pub fn slot_space(&self, slot: Slot) -> Space {
        self.space(self.trace.pointers.get(&slot).into_iter().flatten())
    }

    /// Whether the device finds an offset in this field, where the host has a pointer.
    pub fn holds_offset(&self, record: RecordId, field: usize) -> bool {
        self.buffers.keys().any(|&object| {
            matches!(&self.trace[object].kind, ObjectKind::Rows { fields, .. } if fields.last() == Some(&(record, field)))
        })
    }

    /// Visits each expression that the trace has something on.
    fn each_site(&self, mut visit: impl FnMut(FrameId, &'p Expr, &Site)) {
        for frame in self.trace.frame_ids() {
            self.trace.code(frame).walk_exprs(&mut |expr| {
                self.trace.site(frame, expr).into_iter().for_each(|site| visit(frame, expr, site));
            });
        }
    }

    /// For an access into rows: whether the launcher can tell, at the access, which row it is in.
    pub(crate) fn has_known_slot(&self, at: usize) -> bool {
        let object: ObjectId = self.trace.accesses[at].location.object;
        let mut is_known = true;
        self.each_site(|frame, expr, site| {
            if self.trace[object].table().is_some()
                && site.points_to.contains(&PointsTo::Object(object))
            {
                is_known &= site.points_to.len() == 1
                    && match expr.kind {
                        _ if site.rows.is_some() => {
                            !site.accesses.is_empty() && is_pure(self.trace.program, expr)
                        }
                        ExprKind::Var(_) => site.input.is_none() || frame == FrameId::ROOT,
                        ExprKind::Call(..) | ExprKind::Choice(..) | ExprKind::Member(..) => false,
                        _ => true,
                    };
            }
        });
        is_known
    }

    pub(crate) fn check_pointers(&self) -> Result<(), Refusal> {
        let (program, mut refusal) = (self.trace.program, None);
        self.each_site(|frame, expr, site| {
            let stored = site.slots.iter().filter(|_| expr.var().is_some()).flat_map(|slot| self.trace.pointers.get(slot)).flatten();
            if self.spaces(site.points_to.iter().chain(stored)).len() > 1 {
                let reason = format!("{} may point to a local variable or into a shared array, and a device needs to know which", program.excerpt(expr.span));
                refusal.get_or_insert(self.trace.with_calls(frame, Refusal::new(Code::Pointer, expr.span, reason).help("use one pointer for each")));
            }
        });
        for (&(record, field), points_to) in &self.trace.pointer_fields {
            if self.holds_offset(record, field) || self.spaces(points_to).contains(&Space::Private)
            {
                let reason = format!(
                    "the member {} is set to a pointer that a device cannot keep in this struct",
                    program[record].fields[field].name
                );
                refusal.get_or_insert(
                    Refusal::new(Code::Pointer, program[record].span, reason)
                        .help("pass the pointer beside the struct"),
                );
            }
        }
        for access in self
            .trace
            .accesses
            .iter()
            .filter(|access| access.writes && self.holds_device_pointer(&access.expr.ty))
        {
            let reason = format!(
                "{} is given a struct with a pointer in it, which means nothing to the host",
                program.excerpt(access.expr.span)
            );
            let found = Refusal::new(Code::Pointer, access.expr.span, reason)
                .help("assign the other members one by one");
            refusal.get_or_insert(self.trace.with_calls(access.frame, found));
        }
        let tables: BTreeSet<_> =
            self.buffers.keys().filter_map(|&object| self.trace[object].table()).collect();
        if let Some(table) = tables.into_iter().find(|table| !self.buffers.contains_key(table)) {
            let reason = format!(
                "the pointers in {} are followed, and the loop also overwrites it",
                self.trace[table].name
            );
            refusal.get_or_insert(Refusal::new(Code::Pointer, self.trace.selected.span, reason));
        }
        refusal.map_or(Ok(()), Err)
    }

    fn holds_device_pointer(&self, ty: &Type) -> bool {
        ty.element().record().is_some_and(|record| {
            self.trace.program[record].fields.iter().enumerate().any(|(at, field)| {
                self.holds_offset(record, at)
                    || self.trace.pointer_fields.contains_key(&(record, at))
                    || self.holds_device_pointer(&field.ty)
            })
        })
    }
}
