//! A quicker inspection. As a rule the launcher makes sure of each value that it reads that the loop
//! would not have changed it by then, through another name. Where such a value could
//! do no harm, it only notes addresses, in a loop that compilers vectorise, and checks afterwards.

use itertools::Itertools;
use kernlift_analysis::syntax::{continues, early_exit, has, is_pure, statements};
use kernlift_analysis::{Access, FrameId, ObjectId, Slice, Slot};
use kernlift_ir::{BinaryOp, Expr, ExprKind, Stmt, StmtKind};

use super::body::{Body, Slots, contains, may_divide_by_zero, start_of};
use crate::{Pass, Plan};

pub enum QuickInspection<'p> {
    Iterations,
    /// All that is inspected lies in one inner loop, and depends only on its counter. So ranges that
    /// follow each other, as those of compressed rows do, are inspected as one.
    Runs {
        stmt: &'p Stmt,
        counter: Slot,
        first: &'p Expr,
        end: &'p Expr,
        /// The places that move in step with the counter, so that its two ends give their ranges.
        in_step: Vec<&'p Expr>,
    },
}

impl<'p> Plan<'p> {
    pub fn quick_inspection(&self) -> Option<QuickInspection<'p>> {
        let inspection = self
            .inspection
            .as_ref()
            .filter(|inspection| !matches!(inspection.pass, Pass::Sample))?;
        let slice = &inspection.slice;
        if self.has_rows() || !self.sharing.conflict_checked.is_empty() || !self.checked.is_empty()
        {
            return None;
        }
        if self.is_immune(slice) {
            return Some(QuickInspection::Iterations);
        }
        let body = Body::of(self).filter(|_| self.levels.len() == 1)?;
        let mut kept = statements(body.stmt).into_iter();
        kept.rfind(|stmt| slice.keeps(FrameId::ROOT, stmt))
            .filter(|_| matches!(inspection.pass, Pass::All) && !continues(body.stmt))
            .and_then(|stmt| body.runs(stmt, slice))
    }

    /// Whether a value that the loop would have changed can do no harm, or is ruled out beforehand.
    fn is_immune(&self, slice: &Slice) -> bool {
        let trace = &self.trace;
        let is_rows = |object: ObjectId| trace[object].table().is_some();
        let reads = || slice.reads.iter().map(|&at| &trace.accesses[at]);
        let is_blind = !reads().any(|access| trace.depends_on_data(access))
            && self.private_arrays.is_empty()
            && trace.frame_ids().all(|frame| {
                let code = trace.code(frame);
                let code = code
                    .as_loop()
                    .filter(|_| frame == FrameId::ROOT)
                    .map_or(code, |nest| &nest.body);
                !has(code, |stmt| {
                    slice.keeps(frame, stmt) && !self.takes_any_data(slice, frame, stmt)
                })
            });
        let writes_rows =
            self.buffers.keys().any(|&object| is_rows(object) && trace.is_written(object));
        !reads().any(|access| is_rows(access.location.object))
            && !slice.reads.iter().any(|&at| self.may_be_wild(at))
            && !self.has_open_loop(slice)
            && self.flagged_frames(slice, true).into_iter().all(|frame| frame == FrameId::ROOT)
            && (is_blind || (!writes_rows && reads().all(|access| self.is_settled(access))))
    }

    /// Whether the inspection has to test each value that it reads against what the loop has written.
    /// Where a bad index throws, a wrong value does no harm.
    pub fn inspects_warily(&self) -> bool {
        !self.trace.program.language.throws()
            && self.inspection.as_ref().is_some_and(|found| !self.is_immune(&found.slice))
            && self.quick_inspection().is_none()
    }

    /// Whether it also finds out what is written, or where the loop stops, and so must take the iterations in order.
    pub fn inspects_in_order(&self) -> bool {
        let mut dynamic = self.buffers.iter().filter(|(_, buffer)| buffer.is_dynamic);
        (self.inspects_warily() && dynamic.any(|(&object, _)| self.trace.is_written(object)))
            || self.inspection.as_ref().is_some_and(|found| self.has_open_loop(&found.slice))
    }

    /// Whether the check before the inspection shows that the loop does not change what an access reads.
    fn is_settled(&self, access: &Access) -> bool {
        self.buffers.iter().all(|(&object, buffer)| {
            !buffer.is_dynamic
                || (object != access.location.object && !self.trace.is_written(object))
        })
    }

    /// Whether a statement, but for those in it, ends and does no harm whatever values it is given.
    fn takes_any_data(&self, slice: &Slice, frame: FrameId, stmt: &Stmt) -> bool {
        let may_fail = |node: &Expr| match &node.kind {
            ExprKind::Index(..) | ExprKind::Deref(_) => self
                .trace
                .site(frame, node)
                .is_some_and(|site| site.slots.iter().any(|&slot| slice.needs(slot))),
            _ => may_divide_by_zero(node),
        };
        let is_counted = || {
            let mut loops = self.trace.loops.iter();
            loops.any(|it| it.frame == frame && it.stmt.id == stmt.id && self.trace.is_counted(it))
        };
        !matches!(stmt.kind, StmtKind::Goto(_))
            && (stmt.as_loop().is_none() || is_counted())
            && !stmt.expressions().into_iter().any(|expr| expr.any(&may_fail))
    }
}

impl<'p> Body<'_, 'p> {
    /// Looks for `for (k = first; k < end; k++)` around statements that do not branch.
    fn runs(&self, stmt: &'p Stmt, slice: &Slice) -> Option<QuickInspection<'p>> {
        let code = stmt.as_loop()?;
        let (init, first) = code.init.as_ref().and_then(|init| Some((init, start_of(init)?)))?;
        let ExprKind::Binary(BinaryOp::Less, tested, end) = &code.condition.as_ref()?.kind else {
            return None;
        };
        let ExprKind::Step { op: BinaryOp::Add, target, .. } = &code.step.as_ref()?.kind else {
            return None;
        };
        let counter = self.slot(target).filter(|&slot| self.slot(tested) == Some(slot))?;
        let (only_counter, changed) = (Slots::from([counter]), self.changed(&code.body));
        let is_counted = tested.ty.int().is_some()
            && self.changed(init) == only_counter
            && !changed.contains(&counter)
            && early_exit(&code.body).is_none()
            && [first, &**end].into_iter().all(|limit| {
                is_pure(self.trace.program, limit)
                    && self.named_by(limit).is_disjoint(&(&changed | &only_counter))
            });

        let is_direct =
            |part: &Expr| self.named_by(part).is_subset(&only_counter) && self.is_harmless(part);
        let reads_safely = slice.reads.iter().map(|&at| &self.trace.accesses[at]).all(|access| {
            match contains(&code.body, access.expr) {
                true => access.expr.operands().into_iter().all(is_direct),
                false => self.plan.is_settled(access),
            }
        });
        let touched = slice.touched.iter().map(|&at| &self.trace.accesses[at]).collect_vec();
        let only_reads =
            touched.iter().all(|access| !access.writes && contains(&code.body, access.expr));
        let inner = &self.trace.loops[self.traced(stmt)?];
        let is_in_step = |access: &&&Access| {
            access.frame == FrameId::ROOT
                && self.sole_access(access.expr).is_some()
                && access.expr.operands().into_iter().all(is_direct)
                && access.location.offset.split(inner.iteration).is_some_and(|(step, rest)| {
                    step.constant().is_some_and(|step| step != 0)
                        && self.trace.atoms.is_fixed_in(&rest, inner.id)
                })
        };
        let in_step = touched.iter().filter(is_in_step).map(|access| access.expr).collect();
        (is_counted
            && reads_safely
            && only_reads
            && self.follows_from(counter, &code.body, slice, &touched))
        .then_some(QuickInspection::Runs { stmt, counter, first, end, in_step })
    }

    /// Whether the inspection of a loop's body goes straight through, and needs no variable but the counter.
    fn follows_from(&self, counter: Slot, body: &Stmt, slice: &Slice, touched: &[&Access]) -> bool {
        let mut known = Slots::from([counter]);
        let mut kept = statements(body).into_iter().filter(|stmt| slice.keeps(FrameId::ROOT, stmt));
        kept.all(|stmt| {
            let settings = match &stmt.kind {
                StmtKind::Declare(found) => (found.iter())
                    .filter_map(|declaration| {
                        Some((
                            Slot::Local(FrameId::ROOT, declaration.var),
                            declaration.initializer.as_ref()?.values(),
                        ))
                    })
                    .collect(),
                StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) => {
                    Vec::from_iter(self.slot(target).map(|slot| (slot, vec![&**value])))
                }
                StmtKind::Expr(_) => Vec::new(),
                _ => return false,
            };
            let is_known = |expr: &Expr| self.named_by(expr).is_subset(&known);
            let needed = settings.into_iter().filter(|(slot, _)| slice.needs(*slot)).collect_vec();
            let set: Slots = needed.iter().map(|(slot, _)| *slot).collect();
            let branches = |node: &Expr| {
                matches!(
                    node.kind,
                    ExprKind::Call(..)
                        | ExprKind::Choice(..)
                        | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
                )
            };
            let is_straight = self.plan.takes_any_data(slice, FrameId::ROOT, stmt)
                && !stmt.expressions().into_iter().any(|expr| expr.any(&branches))
                && stmt
                    .expressions()
                    .into_iter()
                    .flat_map(|expr| self.changed_by(expr))
                    .all(|slot| set.contains(&slot) || !slice.needs(slot))
                && needed.iter().flat_map(|(_, values)| values).all(|value| is_known(value))
                && touched
                    .iter()
                    .all(|access| !contains(stmt, access.expr) || is_known(access.expr));
            known.extend(set);
            is_straight
        })
    }
}
