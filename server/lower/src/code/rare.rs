//! Rare paths, and the tests by which a thread or an inspection that has come to one does no more.

use kernlift_analysis::syntax::is_pure;
use kernlift_analysis::{FrameId, RareBranch, Slot, rare_node};
use kernlift_ir::{self as ir, StmtKind};
use kernlift_kir::{Expr, Stmt, Type, expr, items, stmts};
use kernlift_plan::Space;

use super::literals::zero;
use crate::lowerer::{Lowerer, Use};

impl Lowerer<'_> {
    fn watches_for_rare_paths(&self) -> bool {
        self.is_on_device() && self.trace.has_flag()
    }

    /// Returns from a helper, with any value.
    fn return_early(&mut self) -> Stmt {
        let frame = self.scope.frame;
        let result = &self.program[self.trace[frame].function].result;
        Stmt::Return(self.returns_value().then(|| match result.record() {
            Some(_) => Expr::Compound(self.unqualified(result, Space::Global), zero(result).into()),
            None => zero(result),
        }))
    }

    /// Ends a thread's iteration, as far as that lies in this function.
    fn stop(&mut self) -> Stmt {
        match self.is_root() {
            false => self.return_early(),
            true if self.scope.is_in_loop
                || self.plan.skew.is_some()
                || self.trace.long_runs().is_some() =>
            {
                self.kernel.has_way_out = true;
                Stmt::Goto(self.names.made("next_iteration"))
            }
            true => Stmt::Continue,
        }
    }

    /// An iteration's `body`, before the label that a thread may jump to.
    pub fn with_way_out(&mut self, body: Vec<Stmt>) -> Vec<Stmt> {
        match std::mem::take(&mut self.kernel.has_way_out) {
            true => vec![Stmt::Block(body), Stmt::Label(self.names.made("next_iteration"))],
            false => body,
        }
    }

    fn stop_if_missed(&mut self) -> Stmt {
        Stmt::when(self.missed(), vec![self.stop()])
    }

    /// Whether a thread may have given up its iteration in one of these.
    pub fn may_stop<'e>(&self, exprs: impl IntoIterator<Item = &'e ir::Expr>) -> bool {
        self.is_on_device()
            && exprs.into_iter().any(|expr| self.plan.may_stop(self.scope.frame, expr))
    }

    /// What has to follow these whole expressions.
    pub fn stop_after<'e>(&mut self, exprs: impl IntoIterator<Item = &'e ir::Expr>) -> Vec<Stmt> {
        Vec::from_iter(self.may_stop(exprs).then(|| self.stop_if_missed()))
    }

    /// The `code` of an `if`, a `switch` or a loop, with the tests that its own expressions call for.
    pub fn with_stops(&mut self, stmt: &ir::Stmt, mut code: Vec<Stmt>) -> Vec<Stmt> {
        let is_due = match &stmt.kind {
            _ if !self.watches_for_rare_paths() => false,
            StmtKind::Loop(inner) => self.is_fused(inner) || self.may_stop(stmt.expressions()),
            StmtKind::If { .. } | StmtKind::Switch { .. } => self.may_stop(stmt.expressions()),
            _ => false,
        };
        if !is_due {
            return code;
        }
        let test = self.stop_if_missed();
        let choices = code.iter_mut().filter(|_| stmt.as_loop().is_none());
        for branch in choices.flat_map(|choice| choice.children_mut().1) {
            branch.splice(..0, (!branch.is_empty()).then(|| test.clone()));
        }
        [code, vec![test]].concat()
    }

    /// A helper's `body`, with what rare paths call for at its two ends.
    pub fn helper_with_stops(&mut self, mut body: Vec<Stmt>) -> Vec<Stmt> {
        let frame = self.scope.frame;
        let is_astray =
            |key| self.trace.sites.get(key).is_some_and(|site| site.callee == Some(frame));
        if self.is_on_device() && self.plan.precautions.astray.iter().any(is_astray) {
            body.insert(0, self.stop_if_missed());
        }
        let has_rare_path = self.trace.rare_paths.keys().any(|(owner, _)| *owner == frame);
        let may_fall_off = self.returns_value() && !body.last().is_some_and(Stmt::is_jump);
        body.extend((has_rare_path && may_fall_off).then(|| self.return_early()));
        body
    }

    /// `None` for a statement that is no rare path, nor an `if` around one that cannot be taken.
    pub fn rare_statement(&mut self, stmt: &ir::Stmt) -> Option<Vec<Stmt>> {
        let frame = self.scope.frame;
        if let Some(node) = rare_node(stmt) {
            return Some(match self.trace.is_flagged(frame, node) {
                _ if !self.is_on_device() => self.end_inspection(),
                true => vec![self.throw().into(), self.stop()],
                false if self.is_root() => Vec::new(),
                false => vec![self.return_early()],
            });
        }
        let RareBranch { condition, node, other, .. } = RareBranch::of(stmt)?;
        if self.slice().is_some_and(|slice| slice.is_active(frame, node))
            || (self.is_on_device() && self.trace.is_flagged(frame, node))
        {
            return None;
        }
        let effects = match self.is_on_device() {
            false => self.inspected(condition),
            true if is_pure(self.program, condition) && !self.may_stop([condition]) => {
                self.mentions_for(condition)
            }
            true => {
                let evaluated = self.expr(condition).cast(Type::void()).into();
                [vec![evaluated], self.stop_after([condition])].concat()
            }
        };
        Some([effects, other.map(|other| self.statement(other)).unwrap_or_default()].concat())
    }

    /// Keeps compilers from warning of the variables that only rare paths' conditions name.
    fn mentions_for(&mut self, condition: &ir::Expr) -> Vec<Stmt> {
        let (frame, mut lone) = (self.scope.frame, Vec::new());
        condition.walk(&mut |node| {
            let slot = node.var().map(|var| Slot::Local(frame, var));
            let is_own =
                |slot: &Slot| self.site(node).is_some_and(|site| site.slots.contains(slot));
            lone.extend(slot.filter(|slot| is_own(slot) && !lone.contains(slot)));
        });
        self.trace.code(frame).walk(&mut |stmt| {
            for expr in stmt.expressions().into_iter().filter(|_| RareBranch::of(stmt).is_none()) {
                lone.retain(|&slot| {
                    !expr.any(&|node| node.var().is_some_and(|var| slot == Slot::Local(frame, var)))
                });
            }
        });
        lone.retain(|&slot| self.plan.slot_space(slot) != Space::Scalarised);
        lone.into_iter().map(|slot| self.mention(slot).cast(Type::void()).into()).collect()
    }

    /// What an inspection does at a rare path.
    fn end_inspection(&mut self) -> Vec<Stmt> {
        if self.scope.frame != FrameId::ROOT {
            return stmts!(
                "kernlift_leave_for_rare_path($record);",
                record = self.hand_on(Use::Inspection)
            );
        }
        let touched = self.slice().and_then(|slice| slice.touched.first());
        let object = self.trace.accesses[*touched.expect("an inspection looks for something")]
            .location
            .object;
        stmts!(
            "kernlift_meet_rare_path($array->call); return;",
            array = self.hand_on(Use::Tracker(object))
        )
    }

    /// The test of the flag in a loop that has gone round so many `laps`.
    pub fn is_raised(&mut self, laps: &str) -> Expr {
        let name = self.provide("kernlift_is_raised", |_| {
            items!(
                "/* Whether any thread has come to a rare path. A loop that does not seem to end counts as one. */
                @device int kernlift_is_raised(@global int *flag, unsigned laps) {
                    return @atomic_max(flag, laps >= 1 << 24 ? 1 : 0) != 0;
                }"
            )
        });
        Expr::call(name, [self.hand_on(Use::Thrown), laps.into()])
    }

    /// `place`, which `expr` denotes, or a spare one where it may not be on the device.
    pub fn diverted(&mut self, expr: &ir::Expr, place: &Expr) -> Option<Expr> {
        let (frame, mut arguments) = (self.scope.frame, vec![place.clone().address()]);
        let tested = self.plan.tested_at(frame, expr);
        (tested.is_some() || self.plan.precautions.astray.contains(&(frame, expr.id)))
            .then_some(())?;
        let flags = self.throw_flags();
        let mut name = self.provide("kernlift_unless_stopped", |_| {
            items!(
                "/* The address itself, or that of a spare element after the flag if the thread works on nonsense. */
                @device @global void *kernlift_unless_stopped(@global const void *address, const int *missed, @global int *flag) {
                    return *missed ? (@global void *)(flag + 4) : (@global void *)address;
                }"
            )
        });
        if let Some((at, length)) = tested {
            name = self.provide("kernlift_inside", |_| {
                items!(
                    "/* The same for an address within an array. The loop never gets as far as one outside it. */
                    @device @global void *kernlift_inside(@global const void *address, @global const void *array, size_t size, int *missed, @global int *flag) {
                        if ((size_t)address - (size_t)array >= size) kernlift_raise(missed, flag);
                        return kernlift_unless_stopped(address, missed, flag);
                    }"
                )
            });
            let object = self.trace.accesses[at].location.object;
            let element = self.unqualified(&self.trace[object].element, Space::Global);
            arguments
                .extend([self.array(object), Expr::from(length).times(Expr::size_of(element))]);
        }
        let ty = self.unqualified(&expr.ty, Space::Global);
        let address = Expr::call(name, arguments.into_iter().chain(flags));
        Some(expr!("*(@global $ty *)$address", ty, address))
    }
}
