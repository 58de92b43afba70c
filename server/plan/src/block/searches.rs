//! Searches: loops that end at their first hit.
//!
//! The host keeps the loop, and skips what a kernel has shown to hold no hit. That kernel has only the
//! loop's slice for its ways out, and takes ever longer batches, so that it never does much more than
//! the loop would. If the iterations before a hit change anything, a second kernel runs those.

use std::collections::BTreeSet;

use kernlift_analysis::InputId;
use kernlift_analysis::syntax::{changed_in, early_exit, has, labels, statements};
use kernlift_ir::{
    Assertion, BinaryOp, Expr, ExprKind, FuncId, IntType, Program, Stmt, StmtKind, Storage,
    UnaryOp, VarId, edit_stmt,
};
use kernlift_transform::{Counted, Limit};

use super::draft::{
    Draft, UNSIGNED, body_of, both, cast, choice, contents, duplicate, named, with_parts,
};
use super::expansion::{Expansion, Planned};
use super::shadow::Shadow;
use super::steps::Finder;
use crate::Plan;
use crate::build::{assignment, binary, copy, node};

/// The iterations of the first batch, and of the longest. Each has four times as many as the one before.
const FIRST_BATCH: i128 = 4096;
const LONGEST_BATCH: i128 = 1 << 26;

/// Puts other code in the place of the branches in which an iteration is a hit.
struct Hits<'a> {
    body: &'a Stmt,
    /// The variables that the loop's condition tests, so that a store to one ends the loop.
    tested: BTreeSet<VarId>,
}

/// A copy of a body that can stand in the same function.
fn relabelled(body: &Stmt) -> Stmt {
    let mut copy = duplicate(body);
    edit_stmt(&mut copy, &mut |stmt| {
        if let StmtKind::Labeled(label, _) | StmtKind::Goto(label) = &mut stmt.kind
            && has(body, |it| labels(it).contains(&&**label))
        {
            label.push_str("_in_batch");
        }
    });
    copy
}

impl Hits<'_> {
    /// Whether a branch is sure to leave the loop or to change its condition. A `break` does so if it `breaks_out`.
    fn is_hit(&self, branch: &Stmt, breaks_out: bool) -> bool {
        let parts = statements(branch);
        let sets_flag = |part: &&Stmt| {
            matches!(part.kind, StmtKind::Expr(_)) && !changed_in(part).is_disjoint(&self.tested)
        };
        let leaves = parts.last().is_some_and(|last| match &last.kind {
            StmtKind::Return(_) => true,
            StmtKind::Break => breaks_out,
            StmtKind::Goto(label) => !has(self.body, |it| labels(it).contains(&&**label)),
            _ => false,
        });
        (leaves || parts.iter().any(sets_flag)) && !has(branch, |it| !labels(it).is_empty())
    }

    /// `with` is told whether the branch lies in an inner loop.
    fn replace(
        &self,
        stmt: &mut Stmt,
        breaks_out: bool,
        is_inner: bool,
        with: &impl Fn(bool) -> Stmt,
    ) {
        match &mut stmt.kind {
            StmtKind::If { yes, no, .. } => {
                for branch in [yes].into_iter().chain(no) {
                    match self.is_hit(branch, breaks_out) {
                        true => **branch = with(is_inner),
                        false => self.replace(branch, breaks_out, is_inner, with),
                    }
                }
            }
            StmtKind::Block(parts) => {
                parts.iter_mut().for_each(|part| self.replace(part, breaks_out, is_inner, with))
            }
            StmtKind::Loop(code) => self.replace(&mut code.body, false, true, with),
            StmtKind::Switch { cases, .. } => {
                let parts = cases.iter_mut().flat_map(|case| &mut case.body);
                parts.for_each(|part| self.replace(part, false, is_inner, with));
            }
            StmtKind::Labeled(_, body) => self.replace(body, breaks_out, is_inner, with),
            _ => {}
        }
    }

    fn replaced(&self, with: impl Fn(bool) -> Stmt) -> Stmt {
        let mut body = self.body.clone();
        self.replace(&mut body, true, false, &with);
        relabelled(&body)
    }
}

/// Whether only an assignment in the function itself can change a value.
fn is_private(program: &Program, value: &Expr) -> bool {
    let escapes = &program.escapes[program.entry.0 as usize].variables;
    !value.any(&|node| match node.kind {
        ExprKind::Var(var) => {
            !program[var].ty.is_const
                && (program[var].storage == Storage::Static || escapes.contains_key(&var))
        }
        ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Call(..) => true,
        _ => false,
    })
}

struct Search<'p> {
    draft: Draft<'p>,
    counted: Counted,
    /// The loop's body, after a way out for each further test of its condition.
    body: Stmt,
    /// The counter's first value in a batch, the one after its last, and that of its first hit.
    from: VarId,
    to: VarId,
    hit: VarId,
}

impl<'p> Search<'p> {
    fn precedes(&self, first: Expr, second: Expr) -> Expr {
        binary(
            if self.counted.step > 0 { BinaryOp::Less } else { BinaryOp::Greater },
            first,
            second,
        )
    }

    fn counter(&self) -> Expr {
        self.draft.var(self.counted.counter)
    }

    /// The loop from the batch's start up to `end`.
    fn up_to(&self, end: VarId, body: Stmt) -> Stmt {
        let mut test = self.precedes(self.counter(), self.draft.var(end));
        // The launcher then makes sure that nothing changes the limit.
        if let Some(limit) =
            self.counted.limit.as_ref().filter(|it| !is_private(&self.draft.program, &it.value))
        {
            test = both(test, copy(&limit.test));
        }
        with_parts(&duplicate(&self.counted.stmt), |code| {
            code.init = Some(assignment(self.counter(), self.draft.var(self.from)));
            (code.condition, code.body) = (Some(test), body);
        })
    }

    /// What the host declares for the kernel that finds a batch's first hit, the loop whose slice that runs, and its plan.
    fn finding(&mut self, hits: &Hits) -> Option<(Vec<Stmt>, Stmt, Plan<'p>)> {
        let (draft, label) = (&self.draft, format!("next_{}", self.draft.program[self.hit].name));
        let body = hits.replaced(|is_inner| {
            let is_first = self.precedes(self.counter(), draft.var(self.hit));
            let noted = draft.when(is_first, vec![assignment(draft.var(self.hit), self.counter())]);
            let jump = if is_inner { StmtKind::Goto(label.clone()) } else { StmtKind::Continue };
            draft.block(vec![noted, Stmt::new(jump, draft.span)])
        });
        let jumps = has(&body, |stmt| matches!(&stmt.kind, StmtKind::Goto(to) if *to == label));
        let end = Stmt::new(StmtKind::Labeled(label, draft.block(Vec::new()).into()), draft.span);
        let body = if jumps { draft.block(vec![draft.block(contents(body)), end]) } else { body };
        let nest = self.up_to(self.to, body);
        let shadow = Shadow::of(&mut self.draft, &nest, Some(self.hit))?;
        let slice = shadow.slice(&mut self.draft, &BTreeSet::from([self.hit]))?;
        named(&slice).is_disjoint(&shadow.carried).then_some(())?;
        let (before, sliced) =
            shadow.around(&mut self.draft, slice, vec![Assertion::Ahead { is_reached: false }]);
        let plan = self.draft.plan(sliced, Vec::new())?;
        // There is no minimum if the analysis has shown that no iteration is a hit.
        let may_hit = plan
            .scalars
            .keys()
            .any(|&it| plan.trace[it].path.root == self.hit && plan.update_of(it).is_some());
        may_hit.then(|| (before, self.draft.numbered(nest), plan))
    }

    /// The plan of the iterations before a hit.
    fn working(&mut self, hits: &Hits) -> Option<Plan<'p>> {
        let body = hits.replaced(|_| {
            let mut nothing = Stmt::new(StmtKind::Empty, self.draft.span);
            nothing
                .comments
                .before
                .push("/* The launch ends before the first such iteration. */".to_owned());
            self.draft.block(vec![nothing])
        });
        (early_exit(&body).is_none() && changed_in(&body).is_disjoint(&hits.tested))
            .then_some(())?;
        // The host goes on with the loop's next iteration, which may read what these leave.
        let rest = duplicate(&with_parts(&self.counted.stmt, |code| code.init = None));
        self.draft.plan(self.up_to(self.hit, body), vec![rest])
    }

    /// Whether the iterations before a hit leave nothing behind but the counter.
    fn is_idle(&self, work: &Plan) -> bool {
        let is_counter = |input: InputId| work.trace[input].path.root == self.counted.counter;
        work.trace.rare_paths.is_empty()
            && work.memory_checks().is_empty()
            && work.buffers.keys().all(|&object| {
                !work.trace.is_written(object) || work.sharing.temporaries.contains(&object)
            })
            && work.scalars.keys().all(|&input| is_counter(input) || !work.is_result(input))
    }

    /// Starts a batch at the counter's value, and sets its end to an iteration that the limit allows.
    fn start_batch(&mut self, batch: VarId, int: IntType) -> Vec<Stmt> {
        let (left, draft) = (self.draft.add("left", UNSIGNED), &self.draft);
        let (op, end) = match self.counted.step > 0 {
            true => (BinaryOp::LessEqual, int.highest()),
            false => (BinaryOp::GreaterEqual, int.lowest()),
        };
        let widest = Limit { op, value: draft.number(end, int), test: self.counter() };
        let is_narrow =
            |limit: &&Limit| limit.op != BinaryOp::NotEqual && limit.value.ty.same_as(&int.into());
        let widest =
            Some(&widest).filter(|_| !self.counted.limit.iter().any(|limit| is_narrow(&limit)));
        let mut counts = self
            .counted
            .limit
            .iter()
            .chain(widest)
            .map(|limit| draft.iterations_after(&self.counted, limit, self.counter()));
        let mut code = Vec::from_iter(counts.next().map(|count| draft.declare(left, count)));
        code.extend(counts.chain([draft.var(batch)]).map(|most| {
            let is_less = binary(BinaryOp::Less, copy(&most), draft.var(left));
            draft.when(is_less, vec![assignment(draft.var(left), most)])
        }));
        let longer = draft.with(draft.var(batch), BinaryOp::Multiply, 4);
        let may_grow = draft.with(draft.var(batch), BinaryOp::Less, LONGEST_BATCH);
        let distance = match self.counted.step.abs() {
            1 => draft.var(left),
            step => draft.with(draft.var(left), BinaryOp::Multiply, step),
        };
        let op = if self.counted.step > 0 { BinaryOp::Add } else { BinaryOp::Subtract };
        let end = cast(binary(op, draft.unsigned(self.counter()), distance), &self.counter().ty);
        code.extend([
            assignment(draft.var(batch), choice(may_grow, longer, draft.var(batch))),
            assignment(draft.var(self.to), end),
            draft.declare(self.from, self.counter()),
            draft.declare(self.hit, draft.var(self.to)),
        ]);
        code
    }

    /// The code that takes the loop's place, and its steps.
    fn code(&mut self, hits: &Hits, int: IntType) -> Option<(Stmt, Vec<Planned<'p>>)> {
        let mut work = self.working(hits)?;
        (!work.is_futile()).then_some(())?;
        let (declarations, mut finding, plan) = self.finding(hits)?;
        let (batch, mut steps) = (self.draft.add("batch", UNSIGNED), Vec::new());
        let mut code = [self.start_batch(batch, int), declarations].concat();
        let leave = Stmt::new(StmtKind::Break, self.draft.span);
        let reported = Expansion {
            remark: Some("a kernel finds the first hit, and the host goes on from there"),
            ..Expansion::default()
        };
        if self.is_idle(&work) {
            let is_open =
                binary(BinaryOp::Equal, self.draft.var(self.hit), self.draft.var(self.to));
            finding = with_parts(&finding, |code| {
                code.condition = code.condition.take().map(|test| both(is_open, test))
            });
            steps.push(Planned { fallback: finding.id, plan, expansion: reported });
            code.extend([finding, assignment(self.counter(), self.draft.var(self.hit))]);
        } else {
            let (known, one) =
                (self.draft.add("is_known", IntType::INT), self.draft.number(1, IntType::INT));
            let unknown = assignment(self.draft.var(known), self.draft.number(0, IntType::INT));
            let unknown = self.draft.numbered(Stmt { span: self.draft.whole, ..unknown });
            let before_hit = self.draft.numbered(self.up_to(self.hit, relabelled(&self.body)));
            let expansion = Expansion { is_preparation: true, ..Expansion::default() };
            steps.push(Planned { fallback: unknown.id, plan, expansion });
            let expansion = Expansion { gates: vec![known], ..reported };
            steps.push(Planned { fallback: before_hit.id, plan: work, expansion });
            let has_left = binary(BinaryOp::NotEqual, self.counter(), self.draft.var(self.hit));
            code.extend([self.draft.declare(known, one), unknown, before_hit]);
            code.push(self.draft.when(has_left, vec![leave.clone()]));
        }
        let (draft, original) = (&self.draft, self.counted.stmt.as_loop()?);
        let is_tested = self.counted.limit.iter().all(|it| is_private(&draft.program, &it.value));
        if let Some(test) =
            original.condition.as_ref().filter(|_| !(is_tested && self.counted.tests.is_empty()))
        {
            code.push(draft.when(negated(copy(test)), vec![leave]));
        }
        let is_first = draft.with(draft.var(batch), BinaryOp::Equal, FIRST_BATCH);
        let is_past = self.precedes(draft.var(self.to), self.counter());
        let is_due = node(
            ExprKind::Binary(BinaryOp::Or, is_first.into(), is_past.into()),
            IntType::INT.into(),
            draft.span,
        );
        let body = [vec![draft.when(is_due, code)], contents(original.body.clone())].concat();
        let host = with_parts(&self.counted.stmt, |code| code.body = draft.block(body));
        let starts = [
            draft.declare(batch, draft.number(FIRST_BATCH, UNSIGNED)),
            draft.declare(self.to, draft.number(0, int)),
        ];
        let all = self.counted.before.iter().cloned().chain(starts).chain([host]);
        Some((Stmt::new(StmtKind::Block(all.collect()), draft.whole), steps))
    }
}

fn negated(test: Expr) -> Expr {
    let span = test.span;
    node(ExprKind::Unary(UnaryOp::Not, test.into()), IntType::INT.into(), span)
}

impl<'p> Finder<'p> {
    /// Adds the steps of a loop that is parallel up to its first hit.
    pub(super) fn first_hit(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<()> {
        let counted = Counted::of(self.program, stmt)?;
        let (ty, own) = (self.program[counted.counter].ty.unqualified(), body_of(&counted.stmt));
        let int = ty.int().filter(|int| int.bits >= 32)?;
        let ends_early = early_exit(own).is_some() || !counted.tests.is_empty();
        // Among other code, one without a limit mostly ends after a few iterations.
        (ends_early && (counted.limit.is_some() || stmt.span == self.span)).then_some(())?;
        let mut draft = self.draft(function, stmt)?;
        let (leave, mut tested) = (Stmt::new(StmtKind::Break, draft.span), BTreeSet::new());
        counted.tests.iter().for_each(|test| test.walk(&mut |node| tested.extend(node.var())));
        tested.retain(|&var| draft.program[var].ty.is_arithmetic());
        let tests =
            counted.tests.iter().map(|test| draft.when(negated(copy(test)), vec![leave.clone()]));
        let body = draft.block(tests.chain(contents(own.clone())).collect());
        let name = draft.program[counted.counter].name.clone();
        let [from, to, hit] =
            ["from", "to", "hit"].map(|word| draft.add(&format!("{name}_{word}"), ty.clone()));
        let mut search = Search { draft, counted, body: body.clone(), from, to, hit };
        let (code, steps) = search.code(&Hits { body: &body, tested }, int)?;
        self.adopt(search.draft, code, steps);
        Some(())
    }
}
