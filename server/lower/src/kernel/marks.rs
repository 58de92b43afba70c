//! The map of the bytes that a thread has written in its slice of a work area.
//!
//! A byte of it is 0 until the thread stores there, and then 1. Where reads are checked, each
//! iteration starts by turning every 1 into 2.

use kernlift_analysis::ObjectId;
use kernlift_ir::{self as ir, ExprKind, Rank};
use kernlift_kir::{Expr, Stmt, Type, items, stmts};
use kernlift_plan::Space;

use crate::code::types::type_word;
use crate::lowerer::{Lowerer, Use};

impl Lowerer<'_> {
    /// The work area with a map that `place` is stored to.
    fn marked_area(&self, place: &ir::Expr) -> Option<ObjectId> {
        let accesses = self.site(place)?.accesses.iter().map(|&at| &self.trace.accesses[at]);
        let mut objects = accesses.filter(|it| it.writes).map(|it| it.location.object);
        objects.find(|object| self.plan.sharing.overlaid.contains(object))
    }

    /// Whether a thread may have been diverted to a spare element, which has no map.
    fn has_stopped(&mut self) -> Expr {
        if self.trace.has_flag() { self.hand_on(Use::Missed) } else { 0.into() }
    }

    fn marker(&mut self) -> String {
        self.provide("kernlift_noted", |_| {
            items!(
                "/* Marks the bytes of a place as written, in the thread's map, which lies `marks` bytes further on. */
                @device @global void *kernlift_noted(@global void *place, int size, long long marks, const int *missed) {
                    if (missed && *missed) return place;
                    for (int at = 0; at < size; at++) ((@global char *)place)[marks + at] = 1;
                    return place;
                }"
            )
        })
    }

    fn fresh_read(&mut self) -> String {
        self.provide("kernlift_own", |_| {
            items!(
                "/* The address itself. If this iteration has not written all that lies there, the launch is in vain. */
                @device @global void *kernlift_own(@global const void *place, int size, long long marks, int *missed, @global int *flag) {
                    for (int at = 0; at < size && !*missed; at++)
                        if (((@global const char *)place)[marks + at] != 1) kernlift_raise(missed, flag);
                    return (@global void *)place;
                }"
            )
        })
    }

    /// `place`, which `expr` denotes, with the check of its marks or the note of a store.
    pub fn with_marks(&mut self, expr: &ir::Expr, place: Expr) -> Expr {
        let unproved = self.plan.unproved_read(self.scope.frame, expr);
        // A checked area gets its marks after each store, as the value may yet read the same element.
        let stored = self.marked_area(expr).filter(|&it| !self.plan.is_read_unproved(it));
        let Some(object) = unproved.or(stored) else { return place };
        let (flags, name) = match unproved {
            Some(_) => (self.throw_flags().to_vec(), self.fresh_read()),
            None => (vec![self.has_stopped()], self.marker()),
        };
        let ty = self.ty(&expr.ty.clone().pointer_to(), Space::Global);
        let size = Expr::size_of(self.unqualified(&expr.ty, Space::Private));
        let given = [place.address(), size, self.hand_on(Use::Marks(object))];
        Expr::call(name, given.into_iter().chain(flags)).cast(ty).target()
    }

    /// An assignment to an element of a work area whose reads are checked.
    pub fn marked_store(&mut self, store: &ir::Expr) -> Option<Expr> {
        let ExprKind::Assign(target, value) = &store.kind else { return None };
        let is_checked =
            |&object: &ObjectId| self.is_on_device() && self.plan.is_read_unproved(object);
        let object = self.marked_area(target).filter(is_checked)?;
        let (ty, marker) = (self.unqualified(&target.ty, Space::Private), self.marker());
        let word = match (target.ty.record(), target.ty.int()) {
            (Some(record), _) => format!("struct_{}", record.0),
            (_, Some(int)) if int.rank == Rank::Bool => "bool".to_owned(),
            _ => type_word(&target.ty),
        };
        let name = format!("kernlift_put_{word}");
        self.provide(&name, |_| {
            items!(
                "@device $ty $name(@global void *place, $ty value, long long marks, const int *missed) {
                    *(@global $ty *)$marker(place, sizeof value, marks, missed) = value;
                    return value;
                }",
                ty = Type::clone(&ty),
                name = &name,
                marker
            )
        });
        let (place, value) = (self.expr(target).address(), self.expr(value));
        Some(Expr::call(name, [place, value, self.hand_on(Use::Marks(object)), self.has_stopped()]))
    }

    /// What an iteration starts with, if its reads of a work area are checked.
    pub fn age_marks(&mut self, object: ObjectId) -> Vec<Stmt> {
        if !self.plan.is_read_unproved(object) {
            return Vec::new();
        }
        let (name, end) = (self.array_name(object), self.array_part(object, "end"));
        stmts!(
            "for (long long $at = 0; $at < $marks; $at++)
                ((@global char *)($elements + $end))[$at] = ((@global char *)($elements + $end))[$at] ? 2 : 0;",
            marks = self.array_part(object, "marks"),
            elements = self.flat(object, name.into()),
            at = self.names.made("at"),
            end
        )
    }
}
