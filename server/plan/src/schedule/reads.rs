//! Values that several iterations read in the same step of an inner loop.

use itertools::Itertools;
use kernlift_analysis::syntax::same_expr;
use kernlift_analysis::{Access, FrameId, ObjectId, Slot};
use kernlift_ir::Expr;

use super::body::{Body, Slots, contains};

pub struct SharedRead<'p> {
    pub object: ObjectId,
    /// Every occurrence.
    pub uses: Vec<&'p Expr>,
    /// The axis along which it differs, if there is one.
    pub axis: Option<usize>,
}

impl<'p> Body<'_, 'p> {
    /// The `wanted` reads in a loop's body that depend on its counter and otherwise only on `fixed`,
    /// and that may be made at the start of each of its iterations.
    pub(super) fn shared_reads(
        &self,
        (traced, counter): (usize, Slot),
        fixed: &Slots,
        wanted: impl Fn(&Access) -> bool,
    ) -> Vec<SharedRead<'p>> {
        let inner = &self.trace.loops[traced];
        let Some(code) = inner.stmt.as_loop().filter(|_| inner.count.is_some()) else {
            return Vec::new();
        };
        let (context, fixed) = (self.within(Some(inner)), fixed | &Slots::from([counter]));
        let reads = self.trace.accesses[inner.accesses.clone()].iter().filter(|access| {
            access.frame == FrameId::ROOT
                && contains(&code.body, access.expr)
                && self.sole_access(access.expr).is_some()
                && self.is_plain_data(&access.expr.ty)
                && self.named_by(access.expr).contains(&counter)
                && self.depends_only_on(access.expr, &fixed)
                && wanted(access)
                && self.is_on_device(access, &context)
        });
        let reads = reads.collect_vec();
        let is_subscript = |expr: &Expr| {
            let mut operands = reads.iter().flat_map(|access| access.expr.operands());
            operands.any(|operand| operand.any(&|node| node.id == expr.id))
        };
        let mut found: Vec<SharedRead> = Vec::new();
        for access in reads.iter().filter(|access| !is_subscript(access.expr)) {
            match found.iter_mut().find(|read| same_expr(read.uses[0], access.expr)) {
                Some(read) => read.uses.push(access.expr),
                None => found.push(SharedRead {
                    object: access.location.object,
                    uses: vec![access.expr],
                    axis: None,
                }),
            }
        }
        found
    }
}
