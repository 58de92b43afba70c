//! Threads that look out for a rare path.
//!
//! One that comes to it raises a flag and ends its iteration. The others go on, also with iterations
//! that the loop never reaches, on data that need not make sense. Their results are dropped, and
//! they only must do no harm.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::iter::successors;

use itertools::Itertools;
use kernlift_analysis::{Cond, Extent, FrameId, InnerSubscript, ObjectId, Poly, Slice};
use kernlift_ir::{BinaryOp, Code, Expr, ExprId, ExprKind, Refusal};

use crate::schedule::may_divide_by_zero;
use crate::strays::items;
use crate::{Plan, Space};

#[derive(Clone, Debug, Default)]
pub struct Precautions {
    /// The accesses that the kernel holds against their array's length, each with that.
    pub tested: BTreeMap<usize, i128>,
    /// The calls from which a thread may return early, with a value that means nothing.
    pub stopping: BTreeSet<FrameId>,
    /// The places and calls that may get such a value, before the end of the statement stops the thread.
    pub astray: HashSet<(FrameId, ExprId)>,
}

impl Plan<'_> {
    /// The uncertain accesses to an array that may leave its extent, and that no test in the kernel
    /// can hold. The launcher has to find their range.
    pub(crate) fn untestable(
        &mut self,
        uncertain: &[usize],
        extent: Option<&Extent>,
    ) -> Vec<usize> {
        let Some(extent) = extent.filter(|_| self.trace.has_flag()) else { return Vec::new() };
        let trace = &self.trace;
        let may_leave = |&at: &usize| {
            let access = &trace.accesses[at];
            let known = [trace.given.clone(), access.path.clone(), trace.passed_checks(at)];
            let inside = Cond::between(&extent.first, &access.location.offset, &extent.end - 1);
            !trace.atoms.implies(&Cond::all(known), &inside)
        };
        let open = uncertain.iter().copied().filter(may_leave).collect_vec();
        let is_plain =
            |&at: &usize| self.is_sole_target(at) && trace.accesses[at].expr.ty.pointee().is_none();
        match extent.end.constant() {
            Some(length) if extent.first.is_zero() && open.iter().all(is_plain) => {
                self.precautions.tested.extend(open.into_iter().map(|at| (at, length)));
                Vec::new()
            }
            _ => open,
        }
    }

    /// Whether an inspection may be led to memory that does not exist, beyond a path that it does not see.
    pub(crate) fn may_overrun(&self, at: usize) -> bool {
        let buffer = self.buffers.get(&self.trace.accesses[at].location.object);
        self.trace.has_flag()
            && buffer.is_some_and(|buffer| buffer.is_dynamic || buffer.extent.is_some())
    }

    /// Whether a slice has a loop that ends only for the right data.
    pub(crate) fn has_open_loop(&self, slice: &Slice) -> bool {
        let mut open = self.trace.loops.iter().filter(|inner| inner.count.is_none());
        self.trace.has_flag() && open.any(|inner| slice.keeps(inner.frame, inner.stmt))
    }

    /// The flagged paths that a slice has or lacks, by their frames.
    pub(crate) fn flagged_frames(&self, slice: &Slice, are_kept: bool) -> Vec<FrameId> {
        let flagged = self.trace.rare_paths.iter().filter(|(_, path)| path.is_flagged);
        let chosen = flagged.filter(|(key, _)| slice.checks.contains(key) == are_kept);
        chosen.map(|(&(frame, _), _)| frame).collect()
    }

    /// These frames, and those that call them.
    fn with_callers(&self, frames: impl Iterator<Item = FrameId>) -> BTreeSet<FrameId> {
        let callers =
            |frame: FrameId| successors(Some(frame), |&inner| Some(self.trace[inner].caller?.0));
        frames.flat_map(callers).collect()
    }

    fn calls_any(&self, frame: FrameId, node: &Expr, callees: &BTreeSet<FrameId>) -> bool {
        let callee = self.trace.site(frame, node).and_then(|site| site.callee);
        callee.is_some_and(|callee| callees.contains(&callee))
    }

    /// The access that the kernel has to test at this very node, and the length of its array.
    pub fn tested_at(&self, frame: FrameId, node: &Expr) -> Option<(usize, i128)> {
        let mut accesses = self.trace.site(frame, node)?.accesses.iter();
        accesses.find_map(|&at| Some((at, *self.precautions.tested.get(&at)?)))
    }

    /// Whether a thread may have given up its iteration once it has evaluated `expr`.
    pub fn may_stop(&self, frame: FrameId, expr: &Expr) -> bool {
        self.trace.has_flag()
            && expr.any(&|node| {
                self.calls_any(frame, node, &self.precautions.stopping)
                    || self.tested_at(frame, node).is_some()
                    || self.unproved_read(frame, node).is_some()
            })
    }

    fn harm(&self, frame: FrameId, node: &Expr, what: &str) -> Refusal {
        let (program, text) = (self.trace.program, self.trace.program.excerpt(node.span));
        let flagged = self.trace.rare_paths.values().find(|path| path.is_flagged);
        let span = flagged.map_or(self.trace.selected.span, |path| path.span);
        let reason =
            format!("{text} {what} once the rare path at {} is taken", program.place(span));
        let refusal = Refusal::new(Code::Construct, node.span, reason)
            .note(span, "the loop would stop or report here")
            .help("make the check in a loop of its own, before this one");
        self.trace.with_calls(frame, refusal)
    }

    /// Refuses a flagged path in code that threads may skip where the loop does not.
    fn check_flags_are_seen(&self) -> Result<(), Refusal> {
        let flagged = self.trace.rare_paths.iter().filter(|(_, path)| path.is_flagged);
        let readers = self.sharing.unproved_reads.iter().map(|&at| self.trace.accesses[at].frame);
        let owners = flagged.map(|(&(frame, _), _)| frame).chain(readers);
        let frames = self.with_callers(owners.clone());
        // A quotient that no thread computes cannot differ from the host's.
        let approximations = &self.trace.program.symbols.approximations;
        let with_effects = self.with_callers(
            owners.filter(|&frame| !approximations.contains_key(&self.trace[frame].function)),
        );
        let mut skipped = None;
        let mut look = |frame: FrameId, node: &Expr, frames: &BTreeSet<FrameId>| {
            if self.calls_any(frame, node, frames) {
                let text = self.trace.program.excerpt(node.span);
                let reason =
                    format!("{text} has a rare path, and threads do not make each of its calls");
                let refusal = Refusal::new(Code::HostFunction, node.span, reason)
                    .help("call it in a statement of its own");
                skipped.get_or_insert(self.trace.with_calls(frame, refusal));
            }
        };
        for level in &self.levels {
            let stmt = self.traced(level).stmt;
            let start = stmt.as_loop().and_then(|code| code.init.as_ref());
            for expr in start.into_iter().chain([stmt]).flat_map(|part| part.expressions()) {
                expr.walk(&mut |node| look(FrameId::ROOT, node, &frames));
            }
        }
        for &frame in &frames {
            let code = self.trace.code(frame);
            code.walk_exprs(&mut |node| {
                if self.speculation.includes(frame, node) {
                    look(frame, node, &with_effects)
                }
            });
        }
        skipped.map_or(Ok(()), Err)
    }

    /// Keeps a subscript within its local array or member, and says whether that is possible.
    fn clamp(&mut self, frame: FrameId, items: &[&Expr]) -> bool {
        items.iter().for_each(|item| self.speculation.include(frame, item));
        items.iter().any(|item| self.speculative_length(frame, item).is_some())
    }

    fn confine_inner_subscripts(&mut self) -> Result<(), Refusal> {
        for subscript in self.inner_subscripts() {
            let InnerSubscript { frame, place, ref index, member, length, ref path } = subscript;
            let site = self.trace.site(frame, place);
            if site.is_some_and(|site| site.accesses.iter().any(|at| self.checked.contains(at)))
                || !self.may_leave(&subscript)
                || self.clamp(frame, &items(place, member).unwrap_or_default())
            {
                continue;
            }
            let is_regular =
                index.atoms().into_iter().all(|atom| self.trace.atoms.is_regular(atom));
            let purpose =
                format!("{} lies within its array", self.trace.program.excerpt(place.span));
            let is_checked = length.map_or(is_regular, |length| {
                let margins = [index.clone(), Poly::from(i128::from(length) - 1) - index];
                self.trace.may_establish(path, &margins, &purpose)
            });
            if !is_checked {
                return Err(self.harm(frame, place, "may lie outside its array"));
            }
        }
        Ok(())
    }

    /// Finds what is evaluated of `expr` after a part of it, or with `is_late` of what precedes it, has stopped the thread.
    fn find_astray(&mut self, frame: FrameId, expr: &Expr, is_late: bool) -> Result<(), Refusal> {
        let operands = expr.operands();
        let stops = operands.iter().map(|part| self.may_stop(frame, part)).collect_vec();
        if !is_late && !stops.contains(&true) {
            return Ok(());
        }
        let is_in_order = matches!(
            expr.kind,
            ExprKind::Choice(..)
                | ExprKind::Binary(BinaryOp::And | BinaryOp::Or | BinaryOp::Comma, ..)
        );
        for (at, operand) in operands.iter().enumerate() {
            self.find_astray(frame, operand, is_late || (is_in_order && at > 0 && stops[0]))?;
        }
        let site = self.trace.site(frame, expr);
        let is_shared = |&at: &usize| {
            let object: ObjectId = self.trace.accesses[at].location.object;
            self.buffers.contains_key(&object)
        };
        let is_shared = site.is_some_and(|site| site.accesses.iter().any(is_shared));
        let pointer = operands.first().and_then(|pointer| self.trace.site(frame, pointer));
        let is_own = pointer.is_some_and(|site| self.space(&site.points_to) == Space::Private);
        let is_harmless = match &expr.kind {
            _ if is_shared => expr.ty.pointee().is_none(),
            ExprKind::Index(_, index) if is_own && index.constant().is_none() => {
                self.clamp(frame, &[expr])
            }
            ExprKind::Index(..) | ExprKind::Deref(_) if is_own => !stops[0],
            _ => true,
        };
        if is_shared || matches!(expr.kind, ExprKind::Call(..)) {
            self.precautions.astray.insert((frame, expr.id));
        }
        if is_harmless { Ok(()) } else { Err(self.harm(frame, expr, "may lead anywhere")) }
    }

    pub(crate) fn take_precautions(&mut self) -> Result<(), Refusal> {
        if !self.trace.has_flag() {
            return Ok(());
        }
        self.check_flags_are_seen()?;
        self.confine_inner_subscripts()?;
        let (trace, tested) = (&self.trace, &mut self.precautions.tested);
        tested.retain(|&at, _| {
            !self.checked.contains(&at)
                && self.buffers[&trace.accesses[at].location.object].extent.is_some()
        });
        let flagged = trace.rare_paths.iter().filter(|(_, path)| path.is_flagged);
        let fused = trace.loops.iter().filter(|inner| !trace.is_counted(inner));
        let checked = self.precautions.tested.keys().chain(&self.sharing.unproved_reads);
        let sources = (flagged.map(|(&(frame, _), _)| frame))
            .chain(fused.map(|inner| inner.frame))
            .chain(checked.map(|&at| trace.accesses[at].frame));
        self.precautions.stopping = self.with_callers(sources);

        for frame in self.trace.frame_ids() {
            let (code, mut whole) = (self.trace.code(frame), Vec::new());
            code.walk(&mut |stmt| whole.extend(stmt.expressions()));
            whole.into_iter().try_for_each(|expr| self.find_astray(frame, expr, false))?;
            code.walk_exprs(&mut |node| {
                if may_divide_by_zero(node) {
                    self.speculation.include(frame, node);
                }
            });
        }
        // The runtime makes sure of the other ranges, once they are all known.
        if self.inspection.is_some() || self.has_rows() {
            for object in self.read_by_launcher() {
                self.buffers.entry(object).and_modify(|buffer| buffer.may_not_exist = true);
            }
        }
        Ok(())
    }

    /// A few words on the loop's rare paths, if it has any.
    pub(crate) fn rare_summary(&self) -> Option<String> {
        let spans = self.trace.rare_paths.values().map(|path| path.span);
        let ordered = spans.sorted_by_key(|span| (span.file, span.start));
        let places = ordered.map(|span| self.trace.program.place(span)).unique().collect_vec();
        let paths = match &places[..] {
            [] => return None,
            [only] => format!("the rare path at {only}"),
            [first, second] => format!("the rare path at {first} or {second}"),
            [first, others @ ..] => {
                format!("the rare path at {first} or one of {} more", others.len())
            }
        };
        Some(format!("the CPU takes over if {paths} is taken"))
    }
}
