//! For a CPU: a compiler vectorises only the innermost loop, so that has to be the one over
//! neighbouring iterations. This also turns a walk down columns into one along rows.

use kernlift_analysis::syntax::{continues, has, is_pure, statements};
use kernlift_analysis::{Access, AtomKind, Poly};
use kernlift_ir::{Builtin, Expr, ExprKind, LoopKind, Stmt, StmtKind};

use super::body::{Body, Slots};
use super::stages::push;
use super::{Replaced, Stage, Staged, Step};

/// Fewer iterations than this do not fill a vector.
const FEWEST_LANES: i128 = 16;
/// The math functions that vector units have.
const VECTOR_FUNCTIONS: [&str; 4] = ["sqrt", "fabs", "fmin", "fmax"];

impl<'p> Body<'_, 'p> {
    fn lane_level(&self) -> usize {
        self.plan.levels.iter().position(|level| level.axis == 0).unwrap_or_default()
    }

    pub(super) fn lanes(&self, replaced: &[Replaced<'p>]) -> Option<Staged<'p>> {
        let depth = self.lane_level();
        let fixed = self.head(depth);
        let is_few =
            self.plan.levels[depth].threads.constant().is_some_and(|count| count < FEWEST_LANES);
        if is_few || self.heads[depth..].iter().any(|head| !head.is_disjoint(&fixed)) {
            return None;
        }
        let mut stages = Vec::new();
        for step in self.steps(replaced) {
            let Some(traced) = step.statement().and_then(|stmt| self.masked(stmt)) else {
                self.add_stage(&mut stages, step, &fixed, replaced);
                continue;
            };
            let stmt = self.trace.loops[traced].stmt;
            if let Some(init) = &stmt.as_loop()?.init {
                push(&mut stages, Step::Run(init));
            }
            stages.push(Stage::Masked { traced, changed: self.changed(stmt) });
        }
        self.staged(stages, depth)
    }

    fn add_stage(
        &self,
        stages: &mut Vec<Stage<'p>>,
        step: Step<'p>,
        fixed: &Slots,
        replaced: &[Replaced],
    ) {
        match step.statement().and_then(|stmt| self.in_lockstep(stmt, fixed, replaced)) {
            Some(stage) => stages.push(stage),
            None => push(stages, step),
        }
    }

    fn in_lockstep(
        &self,
        stmt: &'p Stmt,
        fixed: &Slots,
        replaced: &[Replaced],
    ) -> Option<Stage<'p>> {
        let (traced, counter) = self.lockstep(stmt, fixed)?;
        let (inner, code) = (&self.trace.loops[traced], stmt.as_loop()?);
        // With a ragged level, the loop runs even where no lane has an iteration.
        let is_ragged = self.plan.levels[self.lane_level()..].iter().any(|level| level.is_ragged);
        let mut header =
            stmt.expressions().into_iter().chain(code.init.iter().flat_map(Stmt::expressions));
        if is_ragged && !header.all(|expr| self.is_harmless(expr)) {
            return None;
        }
        let (mut body, with_counter) = (Vec::new(), fixed | &Slots::from([counter]));
        for child in statements(&code.body) {
            self.add_stage(&mut body, Step::Run(child), &with_counter, replaced);
        }
        let mut reads = Vec::new();
        if body.iter().all(|stage| matches!(stage, Stage::Apart(_))) {
            let has_loop = self.trace.has_inner_loop(inner.id);
            let is_replaced = |access: &Access| {
                replaced
                    .iter()
                    .flat_map(|replaced| &replaced.uses)
                    .any(|&occurrence| occurrence.id == access.expr.id)
            };
            let accesses = &self.trace.accesses[inner.accesses.clone()];
            if has_loop
                || !accesses.iter().all(|access| is_replaced(access) || self.is_near(access))
            {
                return None;
            }
            // A compiler moves the others out of the loop over the lanes by itself.
            if !is_ragged {
                let context = self.within(Some(inner));
                let is_wanted = |access: &Access| {
                    !is_replaced(access) && !self.surely_happens(access, &context)
                };
                reads = self.shared_reads((traced, counter), fixed, is_wanted);
            }
        }
        (!Self::skips_stages(&body)).then_some(Stage::Lockstep { traced, counter, reads, body })
    }

    /// Whether neighbouring lanes touch the same element, or ones close together.
    fn is_near(&self, access: &Access) -> bool {
        let (atoms, location) = (&self.trace.atoms, &access.location);
        let lane = self.plan.traced(&self.plan.levels[self.lane_level()]).iteration;
        let is_common = |poly: &Poly| {
            let used = atoms.closure(poly.atoms(), |_| true);
            used.into_iter().all(|atom| atom != lane && atoms[atom].kind != AtomKind::Unknown)
        };
        location.rows.iter().all(is_common)
            && location.offset.split(lane).is_some_and(|(step, rest)| {
                step.constant().is_some_and(|step| step.abs() <= 4) && is_common(&rest)
            })
    }

    /// A loop of pure arithmetic whose end depends on its results, as in an iteration to convergence.
    fn masked(&self, stmt: &Stmt) -> Option<usize> {
        let code = stmt.as_loop().filter(|code| code.kind != LoopKind::DoWhile)?;
        let traced = self.traced(stmt).filter(|&at| self.trace.loops[at].count.is_none())?;
        let (mut is_arithmetic, mut has_floats) = (true, false);
        let mut note = |node: &Expr| {
            has_floats |= node.ty.float().is_some();
            is_arithmetic &= node.ty.is_arithmetic()
                && self.is_harmless(node)
                && match node.kind {
                    ExprKind::Builtin(Builtin::Math(function, _), _) => {
                        VECTOR_FUNCTIONS.contains(&function.name)
                    }
                    _ => true,
                };
        };
        code.body.walk_exprs(&mut note);
        stmt.expressions().into_iter().for_each(|expr| expr.walk(&mut note));
        let is_straight = !continues(&code.body)
            && !has(&code.body, |inner| {
                matches!(inner.kind, StmtKind::Loop(_) | StmtKind::Switch { .. })
            });
        let is_repeatable = code.condition.iter().all(|test| is_pure(self.trace.program, test));
        (is_arithmetic && has_floats && is_straight && is_repeatable).then_some(traced)
    }
}
