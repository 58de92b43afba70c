//! Statements, with the user's comments. In an inspection, only those of its slice.

use std::mem::replace;

use kernlift_analysis::syntax::settled_branch;
use kernlift_analysis::{Slot, operands_of};
use kernlift_ir::{self as ir, BinaryOp, Declaration, Loop, LoopKind, StmtKind, SwitchCase};
use kernlift_kir::{Case, Comment, Expr, For, Stmt, Variable, stmts};
use kernlift_plan::Space;

use crate::lowerer::Lowerer;

/// The statements of the parts, without a blank line at their start.
pub fn sequence(parts: impl IntoIterator<Item = Vec<Stmt>>) -> Vec<Stmt> {
    parts.into_iter().flatten().skip_while(|stmt| *stmt == Stmt::Blank).collect()
}

pub fn comments<'c>(texts: impl IntoIterator<Item = &'c String>) -> Vec<Stmt> {
    texts.into_iter().map(|text| Stmt::Comment(Comment::User(text.clone()))).collect()
}

/// Expression statements as one expression.
fn as_expression(body: Vec<Stmt>) -> Option<Expr> {
    let exprs =
        body.into_iter().map(|stmt| if let Stmt::Expr(expr) = stmt { Some(expr) } else { None });
    exprs.collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::then)
}

impl Lowerer<'_> {
    /// The statements of a block without its braces, or the one statement.
    pub fn contents(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        match &stmt.kind {
            StmtKind::Block(body) => sequence(body.iter().map(|child| self.statement(child))),
            _ => sequence([self.statement(stmt)]),
        }
    }

    pub fn statement(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        if !self.keeps_any(&[stmt]) || self.is_unused(stmt) || self.is_around_run(stmt) {
            return Vec::new();
        }
        let code = self.bare(stmt);
        if !self.is_on_device() && self.host_code.is_none() {
            return code;
        }
        let (notes, has_code) = (&stmt.comments, code.iter().any(Stmt::is_code));
        let gap = Vec::from_iter((notes.blank_line_before && has_code).then_some(Stmt::Blank));
        let beside = match code.first().is_some_and(Stmt::is_code) {
            true => Vec::from_iter(notes.beside.clone().map(Stmt::Beside)),
            false => comments(&notes.beside),
        };
        [gap, comments(&notes.before), beside, code].concat()
    }

    /// A statement without the comments on it.
    pub fn bare(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        let special = (self.host_statement(stmt))
            .or_else(|| self.joined_loop(stmt))
            .or_else(|| self.rare_statement(stmt));
        special.unwrap_or_else(|| {
            let code = self.as_written(stmt);
            self.with_stops(stmt, code)
        })
    }

    fn as_written(&mut self, stmt: &ir::Stmt) -> Vec<Stmt> {
        match &stmt.kind {
            StmtKind::Empty => Vec::new(),
            StmtKind::Expr(expr) => self.effect(expr),
            StmtKind::Declare(all) => all.iter().flat_map(|one| self.variable(one)).collect(),
            StmtKind::Block(_) => vec![Stmt::Block(self.contents(stmt))],
            StmtKind::Labeled(label, body) if self.is_jumped_to(label) => {
                [vec![Stmt::Label(self.names.local(label))], self.statement(body)].concat()
            }
            StmtKind::Extracted(_, body) | StmtKind::Labeled(_, body) => self.statement(body),
            StmtKind::Goto(label) => vec![Stmt::Goto(self.names.local(label))],
            StmtKind::If { condition, yes, no } => {
                match (settled_branch(stmt), self.atomic_guard(stmt)) {
                    (Some(branch), _) => {
                        branch.map(|branch| self.statement(branch)).unwrap_or_default()
                    }
                    (_, Some(atomic)) => vec![atomic.into()],
                    _ if !self.keeps_any(&stmt.children()) => self.effect(condition),
                    _ => {
                        let (test, yes) = (self.expr(condition), self.contents(yes));
                        let no = no.as_ref().map(|no| self.contents(no)).unwrap_or_default();
                        vec![Stmt::If { test, yes, no }]
                    }
                }
            }
            StmtKind::Loop(code) if !self.keeps_any(&[&code.body]) => {
                code.init.iter().flat_map(|init| self.lone_start(init)).collect()
            }
            StmtKind::Loop(code) => {
                let outer = replace(&mut self.scope.next_iteration, Stmt::Continue);
                let was_in_loop = replace(&mut self.scope.is_in_loop, true);
                let repetition = self.repetition(code);
                (self.scope.next_iteration, self.scope.is_in_loop) = (outer, was_in_loop);
                vec![repetition]
            }
            StmtKind::Switch { selector, .. } if !self.keeps_any(&stmt.children()) => {
                self.effect(selector)
            }
            StmtKind::Switch { selector, cases } => vec![self.switch(selector, cases)],
            StmtKind::Break => vec![Stmt::Break],
            StmtKind::Continue => vec![self.scope.next_iteration.clone()],
            StmtKind::Return(Some(value)) if self.host_code.is_none() && self.returns_value() => {
                vec![Stmt::Return(Some(self.expr(value)))]
            }
            StmtKind::Return(value) => value
                .iter()
                .flat_map(|value| self.effect(value))
                .chain([Stmt::Return(None)])
                .collect(),
            StmtKind::Unsupported(_) => unreachable!("the trace refuses what is unsupported"),
        }
    }

    fn is_jumped_to(&self, label: &str) -> bool {
        let mut is_target = false;
        for code in self.host_scope().unwrap_or_else(|| vec![self.trace.code(self.scope.frame)]) {
            code.walk(&mut |stmt| {
                is_target |= matches!(&stmt.kind, StmtKind::Goto(target) if target == label)
            });
        }
        is_target
    }

    fn keeps_any(&self, body: &[&ir::Stmt]) -> bool {
        self.slice().is_none_or(|slice| body.iter().any(|stmt| slice.keeps(self.scope.frame, stmt)))
    }

    /// What remains of a loop of which the inspection needs only the start.
    fn lone_start(&mut self, init: &ir::Stmt) -> Vec<Stmt> {
        let code = self.statement(init);
        let declares = matches!(init.kind, StmtKind::Declare(_)) && !code.is_empty();
        if declares { vec![Stmt::Block(code)] } else { code }
    }

    /// An expression whose value is not used, as statements.
    pub fn effect(&mut self, expr: &ir::Expr) -> Vec<Stmt> {
        if !self.is_on_device() && self.host_code.is_none() {
            return self.inspected(expr);
        }
        let parts = operands_of(BinaryOp::Comma, expr).into_iter().flat_map(|part| {
            if self.is_release(part) {
                return Vec::new();
            }
            if let Some(atomic) = self.atomic_update(part) {
                return [vec![atomic.into()], self.stop_after([part])].concat();
            }
            let (before, after) = (self.flags_before(part), self.flags_after(part));
            let store = self.store_if_within(part).unwrap_or_else(|| {
                if before.is_empty() { self.unused(part) } else { self.store(part) }.into()
            });
            let [before, after] = [before, after].map(|flags| flags.into_iter().map(Stmt::Expr));
            before.chain([store]).chain(after).chain(self.stop_after([part])).collect()
        });
        parts.collect()
    }

    pub fn variable(&mut self, declaration: &Declaration) -> Vec<Stmt> {
        let (slot, ty) =
            (Slot::Local(self.scope.frame, declaration.var), &self.program[declaration.var].ty);
        let in_arena = self.declared_in_arena(declaration.var);
        if let Some(rest) = in_arena.or_else(|| self.carried_variable(slot, declaration)) {
            return rest;
        }
        let space = self.plan.slot_space(slot);
        if space == Space::Scalarised || self.slice().is_some_and(|slice| !slice.needs(slot)) {
            let values =
                declaration.initializer.iter().flat_map(|initializer| initializer.values());
            return values.flat_map(|value| self.inspected(value)).collect();
        }
        let name = self.local_name(declaration.var);
        let declared = Variable::new(self.ty(ty, space), name);
        let value = declaration.initializer.as_ref().map(|value| self.initializer(value, ty));
        let entry = self.entry_declaration(declaration);
        let stop = self.stop_after(declaration.initializer.iter().flat_map(|given| given.values()));
        entry
            .into_iter()
            .chain([Variable { value, ..declared }])
            .map(Stmt::Declare)
            .chain(stop)
            .collect()
    }

    /// What ends a loop of a kernel that might otherwise go on for ever, and what that needs before it.
    fn fuses(&mut self, code: &Loop) -> (Vec<Stmt>, Vec<Expr>) {
        if !self.is_fused(code) {
            return Default::default();
        }
        let laps =
            (self.plan.may_be_misled() || self.trace.has_flag()).then(|| self.names.made("laps"));
        let is_wanted = laps.as_ref().map(|laps| self.is_still_wanted(laps));
        let is_sane = self.plan.may_stray().then(|| self.missed().negation());
        let before = laps.map(|laps| stmts!("unsigned $laps = 0;", laps)).unwrap_or_default();
        (before, [is_sane, is_wanted, self.has_rounds_left()].into_iter().flatten().collect())
    }

    fn repetition(&mut self, code: &Loop) -> Stmt {
        let condition = code.condition.as_ref().map(|condition| self.expr(condition));
        let (mut before, fuses) = self.fuses(code);
        // A thread that has stopped in the header neither tests the condition nor enters the body.
        let mut is_sane =
            |part: &Option<ir::Expr>| self.may_stop(part).then(|| self.missed().negation());
        let [after_step, after_test] = [&code.step, &code.condition].map(&mut is_sane);
        let test =
            Expr::all(fuses.into_iter().chain(after_step).chain(condition).chain(after_test));
        let repetition = match code.kind {
            LoopKind::While => Stmt::While(test.unwrap_or(1.into()), self.contents(&code.body)),
            LoopKind::DoWhile => Stmt::DoWhile(self.contents(&code.body), test.unwrap_or(1.into())),
            LoopKind::For => {
                let (outside, start) = self.for_start(code);
                before.extend(outside);
                let is_run = |step: &&ir::Expr| {
                    self.slice().is_none_or(|slice| slice.is_active(self.scope.frame, step))
                };
                let step = code.step.as_ref().filter(is_run).map(|step| self.for_step(step));
                Stmt::For(For { start, test, step, body: self.contents(&code.body) })
            }
        };
        if before.is_empty() {
            repetition
        } else {
            Stmt::Block([before, vec![repetition]].concat())
        }
    }

    /// Whether a loop of a kernel may go on for ever on nonsense.
    pub fn is_fused(&self, code: &Loop) -> bool {
        let runs_once = code.condition.as_ref().and_then(ir::Expr::constant) == Some(0);
        self.is_on_device() && !self.is_counted(code) && !(runs_once && self.trace.has_flag())
    }

    /// Whether a loop's number of iterations does not depend on data.
    fn is_counted(&self, code: &Loop) -> bool {
        let traced = self.trace.loops.iter().find(|traced| {
            traced.frame == self.scope.frame
                && traced.stmt.as_loop().is_some_and(|found| found.body.id == code.body.id)
        });
        traced.is_some_and(|traced| self.trace.is_counted(traced))
    }

    /// What has to stand before a `for`, and what fits into its header.
    pub fn for_start(&mut self, code: &Loop) -> (Vec<Stmt>, Vec<Stmt>) {
        let init = code.init.as_ref().filter(|init| self.keeps_any(&[init]));
        let start = init.map(|init| self.bare(init)).unwrap_or_default();
        match matches!(start[..], [Stmt::Declare(_)])
            || start.iter().all(|stmt| matches!(stmt, Stmt::Expr(_)))
        {
            true => (Vec::new(), start),
            false => (start, Vec::new()),
        }
    }

    fn for_step(&mut self, step: &ir::Expr) -> Expr {
        let sliced = self.slice().is_some().then(|| self.inspected(step));
        sliced.and_then(as_expression).unwrap_or_else(|| self.unused(step))
    }

    fn switch(&mut self, selector: &ir::Expr, cases: &[SwitchCase]) -> Stmt {
        let selector = self.expr(selector);
        let lowered =
            cases.iter().enumerate().map(|(at, case)| self.case(case, at + 1 == cases.len()));
        Stmt::Switch(selector, lowered.collect())
    }

    fn case(&mut self, case: &SwitchCase, is_last: bool) -> Case {
        let labels =
            case.labels.iter().map(|label| label.as_ref().map(|value| self.exactly(value)));
        let labels = labels.collect();
        let statements = match &case.body[..] {
            [ir::Stmt { kind: StmtKind::Block(inner), .. }] => inner,
            all => all,
        };
        let mut body = sequence(statements.iter().map(|stmt| self.statement(stmt)));
        let leaves = body.last().is_some_and(Stmt::is_jump);
        body.extend((is_last && !leaves).then_some(Stmt::Break));
        // C++ may not jump past a declaration.
        if body.iter().any(|stmt| matches!(stmt, Stmt::Declare(_))) {
            body = vec![Stmt::Block(body)];
        }
        if !(leaves || is_last || body.is_empty()) {
            // nvcc drops comments before the host's compiler looks for this one.
            body.push(match self.is_on_device() {
                true => Stmt::note("fall through"),
                false => Expr::from("KERNLIFT_FALL_THROUGH").into(),
            });
        }
        Case { labels, body }
    }
}
