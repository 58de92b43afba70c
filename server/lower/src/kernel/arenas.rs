//! Work areas: each thread's slice of one, and the allocations that such a slice stands for.

use kernlift_analysis::syntax::{Allocator, allocator};
use kernlift_analysis::{Allocation, ObjectId};
use kernlift_ir::{self as ir, BinaryOp, ExprKind, VarId};
use kernlift_kir::{Expr, Stmt, Type, Variable, expr, items, stmts};
use kernlift_plan::Space;

use crate::code::types::flattened;
use crate::lowerer::{Lowerer, Use};
use crate::passes::cuda_thread;

impl Lowerer<'_> {
    fn slice_length(&mut self, object: ObjectId) -> Expr {
        let [end, first] = ["end", "first"].map(|part| self.array_part(object, part));
        expr!("$end - $first", end, first)
    }

    /// Whether a thread keeps one slice of a work area for all its iterations.
    fn keeps_slice(&self, object: ObjectId) -> bool {
        self.plan.has_arenas() && !self.plan.sharing.scratch.contains(&object)
    }

    /// What a kernel does with a work area before its first iteration. The host's own array, if there is one, is the first slice.
    pub fn take_slice(&mut self, object: ObjectId) -> Vec<Stmt> {
        if !self.keeps_slice(object) {
            let ty = self.array_type(object).with_const(true);
            let copies = Variable::new(ty, self.array_part(object, "copies"));
            return Vec::from_iter(
                self.repeats().then(|| copies.with_value(self.array_name(object)).into()),
            );
        }
        let (thread, length) = (cuda_thread(0, &Type::wide()), self.slice_length(object));
        if !self.plan.sharing.overlaid.contains(&object) {
            let slice = if self.trace[object].is_allocated() { thread } else { thread.plus(1) };
            return vec![self.shift(object, BinaryOp::Add, slice.times(length))];
        }
        let slice = expr!("2 * $thread + 1", thread).times(length.clone());
        let (name, end) = (self.array_name(object), self.array_part(object, "end"));
        stmts!(
            "$shift const long long $marks = $length * (long long)sizeof *$elements;
            for (long long $at = 0; $at < $marks; $at++) ((@global char *)($elements + $end))[$at] = 0;",
            shift = vec![self.shift(object, BinaryOp::Add, slice)],
            marks = self.array_part(object, "marks"),
            elements = self.flat(object, name.into()),
            at = self.names.made("at"),
            length,
            end
        )
    }

    /// Points a work area at this iteration's copy, unless the thread keeps one.
    pub fn copy_for_iteration(&mut self, object: ObjectId) -> Vec<Stmt> {
        if self.keeps_slice(object) {
            return self.age_marks(object);
        }
        let levels = 0..self.plan.levels.len();
        let slice = if self.plan.has_arenas() {
            let is_last = levels.map(|level| {
                expr!(
                    "$index == $count - 1",
                    index = self.index_name(level),
                    count = self.count_name(level)
                )
            });
            Expr::all(is_last)
                .expect("there is a level")
                .choice(0, cuda_thread(0, &Type::wide()).plus(1))
        } else {
            levels.skip(1).fold(self.index_name(0).into(), |outer: Expr, level| {
                outer.times(self.count_name(level)).plus(self.index_name(level))
            })
        };
        let offset = slice.times(self.slice_length(object));
        let reset = (self.repeats())
            .then(|| Expr::from(self.array_name(object)).assign(self.array_part(object, "copies")));
        reset
            .map(Stmt::Expr)
            .into_iter()
            .chain([self.shift(object, BinaryOp::Add, offset)])
            .collect()
    }

    /// The test that an allocation of this many `bytes` fits its slice, if only the kernel can tell.
    fn size_check(&mut self, object: ObjectId, bytes: Expr) -> Option<Expr> {
        self.plan.checks_size(object).then_some(())?;
        let start = self.array(object);
        let elements = self.flat(object, start);
        let last = expr!(
            "$elements + ((long long)$bytes - 1) / (long long)sizeof *$elements",
            elements,
            bytes
        );
        let given = [last, self.hand_on(Use::Bounds(object)), self.missed().address()];
        Some(Expr::call(self.within(), given).cast(Type::void()))
    }

    /// What remains of the declaration of an array that lies in an arena.
    pub fn declared_in_arena(&mut self, var: VarId) -> Option<Vec<Stmt>> {
        let object =
            self.trace.arena_of(self.scope.frame, var).filter(|_| self.host_code.is_none())?;
        let ty = &self.program[var].ty;
        if !self.is_on_device() || !self.plan.checks_size(object) {
            return Some(Vec::new());
        }
        let count = self.row_length(&ty.clone().pointer_to()).unwrap_or(1.into());
        let bytes = count.times(Expr::size_of(self.unqualified(flattened(ty), Space::Private)));
        Some(Vec::from_iter(self.size_check(object, bytes).map(Stmt::Expr)))
    }

    pub fn is_release(&self, expr: &ir::Expr) -> bool {
        self.host_code.is_none() && allocator(self.program, expr) == Some(Allocator::Free)
    }

    /// What a kernel makes of a call of `malloc` or the like.
    pub fn allocation(&mut self, call: &ir::Expr) -> Option<Expr> {
        let (how, ExprKind::Call(_, arguments)) = (allocator(self.program, call)?, &call.kind)
        else {
            return None;
        };
        let Some(object) =
            self.site(call).and_then(|site| site.allocates).filter(|_| how != Allocator::Free)
        else {
            return Some(Expr::from(0).cast(Type::void()));
        };
        let Allocation { frame, .. } = self.trace.allocations[&object];
        // A variable that only serves the size would be left unused.
        let names_local = how.sizes(arguments).iter().any(|size| {
            size.any(&|node| {
                self.trace.site(frame, node).is_some_and(|site| !site.slots.is_empty())
            })
        });
        let is_needed = names_local || how == Allocator::Zeros || self.plan.checks_size(object);
        let sizes = how.sizes(arguments).iter().filter(|_| is_needed);
        let bytes = sizes.map(|size| self.exactly(size)).reduce(Expr::times);
        let mut slice = self.array(object);
        let Some(mut bytes) = bytes else { return Some(slice) };
        let check = self.size_check(object, bytes.clone());
        if how != Allocator::Zeros {
            return Some(check.unwrap_or(bytes.cast(Type::void())).then(slice));
        }
        if check.is_some() {
            bytes = self.missed().choice(0, bytes);
        }
        let name = self.provide("kernlift_zeroed", |_| {
            items!(
                "@device @global void *kernlift_zeroed(@global void *slice, size_t size) {
                    for (size_t at = 0; at < size; at++) ((@global char *)slice)[at] = 0;
                    return slice;
                }"
            )
        });
        slice = Expr::call(name, [slice, bytes]);
        Some(check.into_iter().fold(slice, |slice, check| check.then(slice)))
    }
}
