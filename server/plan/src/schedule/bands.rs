//! For a GPU: where each iteration walks along a row of its own, as in the product of a dense or a
//! sparse matrix and a vector, a group has a band of few iterations. All its threads fetch their rows,
//! and then one thread goes through each in the loop's order.

use itertools::Itertools;
use kernlift_analysis::{Induction, ObjectId, Slot, TracedLoop};
use kernlift_ir::{BinaryOp, Expr, ExprKind, Stmt};

use super::SharedRead;
use super::body::{Body, Slots, start_of};
use super::tiles::short_stride;

/// The most iterations of a group, and the bytes that say where a row lies or how long it is.
const BAND: u64 = 32;
const PLACE_BYTES: u64 = 8;
/// The steps of a tile, best first. Rows of different lengths tend to be short.
const STEPS: [u64; 3] = [64, 32, 16];
/// Leaves shared memory for several groups.
const MOST_BYTES: u64 = 18432;

pub struct RowRead<'p> {
    pub read: SharedRead<'p>,
    /// The read itself, or else the subscripts that it gathers by.
    pub walks: Vec<Walk<'p>>,
}

/// A place that moves on by `stride` elements in each step.
pub struct Walk<'p> {
    pub object: ObjectId,
    pub place: &'p Expr,
    pub stride: i128,
}

/// The header `k = start; counter < end; k++`, where `counter` is `k` as it is compared.
pub struct Bound<'p> {
    pub start: &'p Expr,
    pub counter: &'p Expr,
    pub end: &'p Expr,
    pub is_inclusive: bool,
}

impl<'p> Body<'_, 'p> {
    pub(super) fn bound(&self, stmt: &'p Stmt, induction: &Induction) -> Option<Bound<'p>> {
        let code = stmt.as_loop()?;
        let ExprKind::Binary(op @ (BinaryOp::Less | BinaryOp::LessEqual), counter, end) =
            &code.condition.as_ref()?.kind
        else {
            return None;
        };
        let start = start_of(code.init.as_ref()?)?;
        let named = &self.named_by(start) | &self.named_by(end);
        let is_number = |slot: &Slot| self.trace.slot_type(*slot).is_arithmetic();
        (induction.delta.constant() == Some(1)
            && self.slot(counter.as_written()) == Some(induction.slot)
            && end.ty.int().is_some()
            && !named.contains(&induction.slot)
            && named.iter().all(is_number))
        .then_some(Bound { start, counter, end, is_inclusive: *op == BinaryOp::LessEqual })
    }

    /// An element that is close to that of the step before, but not to that of the neighbouring iteration.
    fn walk(&self, place: &'p Expr, inner: &TracedLoop) -> Option<Walk<'p>> {
        let (access, atoms) = (self.sole_access(place)?, &self.trace.atoms);
        let (location, level) = (&access.location, self.plan.traced(&self.plan.levels[0]));
        let (stride, start) =
            (short_stride(access, inner.iteration)?, location.offset.split(inner.iteration)?.1);
        let is_fixed_in =
            |id| location.rows.iter().chain([&start]).all(|poly| atoms.is_fixed_in(poly, id));
        (is_fixed_in(inner.id)
            && !is_fixed_in(level.id)
            && short_stride(access, level.iteration).is_none()
            && place.ty.is_arithmetic()
            && place.ty.same_as(&self.trace[location.object].element))
        .then_some(Walk { object: location.object, place, stride })
    }

    /// The walks in an expression, if it names no variable outside them, and skips none of them.
    fn walks_in(&self, expr: &'p Expr, inner: &TracedLoop) -> Option<Vec<Walk<'p>>> {
        if let Some(walk) = self.walk(expr, inner) {
            return Some(vec![walk]);
        }
        if matches!(
            expr.kind,
            ExprKind::Choice(..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
        ) {
            return None;
        }
        let parts = expr.operands().into_iter().map(|operand| self.walks_in(operand, inner));
        Some(parts.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
            .filter(|_| self.slot(expr).is_none())
    }

    /// What a loop reads along rows, and the steps of a tile, if a band pays.
    pub(super) fn row_reads(
        &self,
        counter: (usize, Slot),
        unchanged: &Slots,
        bytes_left: &mut u64,
    ) -> Option<(Vec<RowRead<'p>>, u64)> {
        let (inner, [_]) = (&self.trace.loops[counter.0], &self.plan.levels[..]) else {
            return None;
        };
        let is_wanted = |place: &'p Expr| {
            place.ty.is_arithmetic()
                && self.walks_in(place, inner).is_some_and(|walks| !walks.is_empty())
        };
        let wanted = self.trace.accesses[inner.accesses.clone()]
            .iter()
            .map(|access| access.expr)
            .filter(|place| is_wanted(place))
            .collect_vec();
        let reads = self.shared_reads(counter, unchanged, |access| {
            wanted.iter().any(|place| place.id == access.expr.id)
        });
        let rows = reads
            .into_iter()
            .filter_map(|read| Some(RowRead { walks: self.walks_in(read.uses[0], inner)?, read }))
            .collect_vec();
        let walks = rows.iter().flat_map(|row| &row.walks).collect_vec();
        if rows.is_empty() || !self.plan.band_pays(&inner.stmt.as_loop()?.body, walks.len()) {
            return None;
        }
        let size: u64 = rows.iter().map(|row| self.plan.size_of(&row.read.uses[0].ty)).sum();
        let bytes =
            |steps: u64| BAND * ((steps + 1) * size + PLACE_BYTES * (walks.len() as u64 + 1));
        let is_ragged = inner.count.as_ref().is_some_and(|count| !self.trace.atoms.on_host(count));
        let steps = STEPS
            .into_iter()
            .skip(usize::from(is_ragged))
            .find(|&steps| bytes(steps) <= MOST_BYTES.min(*bytes_left))?;
        *bytes_left -= bytes(steps);
        Some((rows, steps))
    }
}
