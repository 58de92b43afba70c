//! Scans: loops whose iterations hand on a running sum, a cursor, a seed or the like.
//!
//! The iterations are cut into runs. A first kernel works out what each run does to such a value,
//! from the loop's slice for it, and changes nothing of the user's. The host links the runs up. A
//! second kernel is the loop itself, in which each run takes its start from that table. Its launcher
//! makes the usual checks, which also show that the first has read what the loop would have.

mod affine;
mod elements;
mod laws;
mod tables;
mod values;

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{InputId, Role, explore};
use kernlift_ir::{
    Assertion, BinaryOp, Cursor, Expr, ExprKind, FuncId, IntType, Runs, Stmt, StmtKind, VarId,
};
use kernlift_transform::Counted;

use self::elements::hand_on_elements;
use self::values::{Value, values_of};
use super::draft::{
    Draft, WIDE, body_of, both, cast, choice, contents, rename, update, with_parts,
};
use super::expansion::{Expansion, Planned};
use super::shadow::Shadow;
use super::steps::Finder;
use crate::Plan;
use crate::build::{assignment, binary, converted, copy, node};

/// The iterations of a run, unless each has a loop of its own. The host has one item to link for each run.
const RUN: u64 = 64;

struct Scan<'p> {
    draft: Draft<'p>,
    shadow: Shadow,
    length: u64,
    /// The number of a run, and how many there are.
    run: VarId,
    runs: VarId,
    /// Whether all has gone well so far.
    ready: VarId,
    tables: Vec<VarId>,
    /// Whether the loop comes to each of its iterations.
    is_reached: bool,
    /// The copies of the cursors on which it rests that iterations are apart.
    followed: BTreeSet<VarId>,
    is_repeated: bool,
    steps: Vec<Planned<'p>>,
}

fn has_floats(slice: &Stmt) -> bool {
    let mut found = false;
    slice.walk_exprs(&mut |node| {
        let is_rounded = match &node.kind {
            ExprKind::Binary(..) | ExprKind::Update { .. } | ExprKind::Builtin(..) => {
                node.ty.float().is_some()
            }
            kind => matches!(kind, ExprKind::Call(..)),
        };
        found |= is_rounded;
    });
    found
}

impl<'p> Scan<'p> {
    fn runs_from(&mut self, opening: &[Stmt]) -> Runs {
        Runs {
            length: self.length,
            number: self.run,
            count: self.draft.with_ids(self.draft.var(self.runs)),
            opening: opening.iter().map(|stmt| stmt.id).collect(),
            closing: Vec::new(),
            cursors: Vec::new(),
            is_repeated: self.is_repeated,
            is_reordered: false,
            descriptions: Vec::new(),
        }
    }

    /// The plan of the loop itself, and the variables for the ends of each cursor.
    fn last_pass(
        &mut self,
        nest: &Stmt,
        values: &[Value],
        ends: &[(usize, [VarId; 2])],
    ) -> Option<Plan<'p>> {
        let (mut nest, mut opening) = (nest.clone(), Vec::new());
        for value in values {
            let mut place = self.draft.place(&value.path);
            // No kernel can leave a pointer behind.
            if place.ty.pointee().is_some() {
                let here = self.draft.add(&format!("{}_here", value.name), place.ty.clone());
                rename(&mut nest, |var| (var == value.path.root).then_some(here));
                place = self.draft.var(here);
            }
            opening.push(self.draft.numbered(self.started(value, place)));
        }
        let cursors = ends.iter().map(|&(at, ends)| Cursor {
            start: opening[at].id,
            ends: ends.map(|end| self.draft.with_ids(self.draft.var(end))),
            falls: values[at].direction.is_some_and(|(falls, _)| falls),
        });
        let cursors = cursors.collect();
        let describe = |value: &Value| {
            let order = if value.is_float_sum() {
                ", in another order, so its last digits may change"
            } else {
                ""
            };
            format!("{} is {}{order}", value.name, value.law.noun())
        };
        let runs = Runs {
            cursors,
            is_reordered: values.iter().any(Value::is_float_sum),
            descriptions: values.iter().map(describe).collect(),
            ..self.runs_from(&opening)
        };
        let body = self.draft.block([opening, contents(body_of(&nest).clone())].concat());
        let nest = with_parts(&nest, |code| {
            code.body = body;
            code.assertions.push(Assertion::Runs(runs.into()));
        });
        let mut plan = self.draft.plan(nest, Vec::new())?;
        (plan.sharing.conflict_checked.is_empty() && !plan.is_futile()).then_some(plan)
    }

    fn count_runs(&self, counted: &Counted) -> Option<Expr> {
        let (draft, limit) = (&self.draft, counted.limit.as_ref()?);
        let first = counted.start.as_ref().map_or_else(|| draft.var(counted.counter), copy);
        let first = cast(first, &draft.program[counted.counter].ty);
        let is_entered =
            binary(limit.op, converted(copy(&first), &limit.value.ty), copy(&limit.value));
        let mut later = draft.iterations_after(counted, limit, first);
        if self.length > 1 {
            later = draft.with(later, BinaryOp::Divide, self.length.into());
        }
        let count = cast(draft.with(later, BinaryOp::Add, 1), &WIDE.into());
        Some(choice(is_entered, count, draft.number(0, WIDE)))
    }

    /// The tables with their first items, and what frees them.
    fn allocate(&mut self, values: &[Value]) -> (Vec<Stmt>, Vec<Stmt>) {
        let (draft, (mut before, mut after)) = (&mut self.draft, <(Vec<_>, Vec<_>)>::default());
        let mut is_ready = draft.with(draft.var(self.runs), BinaryOp::Greater, 1);
        for &table in &self.tables {
            let [allocation, release] =
                draft.allocate(table, draft.with(draft.var(self.runs), BinaryOp::Add, 1));
            is_ready = both(is_ready, draft.var(table));
            before.push(allocation);
            after.push(release);
        }
        let mut starts = Vec::new();
        for Value { start, table, may_not_exist, .. } in values {
            if *may_not_exist {
                let address = node(
                    ExprKind::AddressOf(copy(start).into()),
                    start.ty.clone().pointer_to(),
                    draft.span,
                );
                let size = draft.number(draft.size_of(&start.ty), IntType::INT);
                is_ready = both(
                    is_ready,
                    draft.call("kernlift_is_readable", IntType::INT, vec![address, size]),
                );
            }
            let first = draft.item(*table, draft.number(0, IntType::INT));
            let value = start.ty.is_arithmetic().then(|| converted(copy(start), &first.ty));
            starts.extend(value.map(|value| assignment(first, value)));
        }
        before.push(draft.declare(self.ready, is_ready));
        before.extend((!starts.is_empty()).then(|| draft.when(draft.var(self.ready), starts)));
        (before, after)
    }

    /// Sets a cursor's lowest and highest value, which have to be those of its type.
    fn find_ends(&self, value: &Value, ends: [VarId; 2]) -> Vec<Stmt> {
        let draft = &self.draft;
        let mut places = [draft.number(0, IntType::INT), draft.var(self.runs)];
        if value.direction.is_some_and(|(falls, _)| falls) {
            places.reverse();
        }
        let each = ends.into_iter().zip(places).map(|(end, at)| {
            assignment(draft.var(end), cast(draft.item(value.table, at), &WIDE.into()))
        });
        let [low, high] = ends.map(|end| draft.var(end));
        let (int, mut fits) = (
            value.start.ty.int().unwrap_or(WIDE),
            binary(BinaryOp::LessEqual, copy(&low), copy(&high)),
        );
        if int.lowest() > WIDE.lowest() {
            fits = both(fits, draft.with(low, BinaryOp::GreaterEqual, int.lowest()));
        }
        if int.highest() < WIDE.highest() {
            fits = both(fits, draft.with(high, BinaryOp::LessEqual, int.highest()));
        }
        let code = each.chain([self.require(fits)]).collect();
        let declared = ends.map(|end| draft.declare(end, draft.number(0, WIDE)));
        declared.into_iter().chain([draft.when(draft.var(self.ready), code)]).collect()
    }

    /// The code that takes the place of the loop, which is `nest` as the kernel has it.
    fn code(&mut self, counted: &Counted, nest: &Stmt, values: &[Value]) -> Option<Stmt> {
        let moving = values.iter().positions(|value| value.direction.is_some()).collect_vec();
        let ends = moving.into_iter().map(|at| {
            let stem = self.draft.program[values[at].table].name.trim_end_matches("_at").to_owned();
            (at, ["low", "high"].map(|word| self.draft.add(&format!("{stem}_{word}"), WIDE)))
        });
        let mut ends = ends.collect_vec();
        let mut plan = self.last_pass(nest, values, &ends)?;
        let (count, mut positions) = (ends.len(), 0..);
        ends.retain(|_| {
            positions.next().is_some_and(|at| plan.trace.followed_cursors.contains(&at))
        });
        self.followed = ends.iter().map(|(at, _)| values[*at].copy).collect();
        self.is_repeated = !ends.is_empty() && values.iter().any(|value| has_floats(&value.slice));
        if self.is_repeated || ends.len() < count {
            plan = self.last_pass(nest, values, &ends)?;
        }
        let mut passes = Vec::new();
        for pass in values.iter().map(|value| value.pass).sorted().dedup() {
            let due = values.iter().filter(|value| value.pass == pass).collect_vec();
            passes.extend(
                self.pass(&due, &values.iter().filter(|value| value.pass < pass).collect_vec())?,
            );
        }
        passes.extend(ends.iter().flat_map(|&(at, ends)| self.find_ends(&values[at], ends)));
        let (draft, mut fallback) = (&self.draft, counted.stmt.clone());
        let pointers =
            values.iter().filter(|value| value.start.ty.pointee().is_some()).map(|value| {
                let distance = cast(draft.item(value.table, draft.var(self.runs)), &WIDE.into());
                let mut moved = update(BinaryOp::Add, copy(&value.start), distance);
                if let StmtKind::Expr(Expr { kind: ExprKind::Update { working, .. }, .. }) =
                    &mut moved.kind
                {
                    *working = value.start.ty.clone();
                }
                moved
            });
        let pointers = Some(pointers.collect_vec()).filter(|all| !all.is_empty());
        if pointers.is_some() {
            fallback = Stmt::new(StmtKind::Block(vec![self.give_up(), fallback]), draft.whole);
        }
        let moves = pointers.map(|all| draft.when(draft.var(self.ready), all));
        let counting = draft.declare(self.runs, self.count_runs(counted)?);
        let fallback = self.draft.numbered(fallback);
        let expansion = Expansion {
            gates: vec![self.ready],
            tables: self.tables.clone(),
            ..Expansion::default()
        };
        self.steps.push(Planned { fallback: fallback.id, plan, expansion });
        let (before, after) = self.allocate(values);
        let start = counted.before.iter().cloned().chain([counting]);
        let all = start.chain(before).chain(passes).chain([fallback]).chain(moves).chain(after);
        Some(Stmt::new(StmtKind::Block(all.collect()), self.draft.whole))
    }
}

impl<'p> Finder<'p> {
    /// Adds the steps of a loop that is parallel but for the values that it hands on.
    pub(super) fn scan(&mut self, function: FuncId, stmt: &'p Stmt) -> Option<()> {
        let counted = Counted::of(self.program, stmt)?;
        (counted.tests.is_empty() && counted.limit.is_some()).then_some(())?;
        let (mut draft, mut nest) = (self.draft(function, stmt)?, counted.stmt.clone());
        let (view, seen) = draft.view(nest.clone());
        let (mut trace, mut roles) = explore(view, seen)?;
        let elements = hand_on_elements(&mut draft, &trace, &counted, &mut nest)?;
        if !elements.is_empty() {
            let (view, seen) = draft.view(nest.clone());
            (trace, roles) = explore(view, seen)?;
        }
        let is_carried = |(input, role): &(InputId, Option<Role>)| {
            role.is_none() || elements.iter().any(|(var, ..)| *var == trace[*input].path.root)
        };
        let carried: Vec<_> =
            roles.into_iter().filter(is_carried).map(|(input, _)| input).collect();
        (!carried.is_empty()).then_some(())?;
        let shadow = Shadow::of(&mut draft, &nest, None)?;
        let values = values_of(&mut draft, &trace, &carried, &shadow, &elements)?;
        let is_long = trace.loops.iter().any(|inner| {
            let count = inner.count.as_ref().and_then(|count| count.constant());
            inner.id != trace.outermost().id && count.is_none_or(|count| count > 8)
        });
        let mut scan = Scan {
            length: if is_long { 1 } else { RUN },
            run: draft.add("run", WIDE),
            runs: draft.add("runs", WIDE),
            ready: draft.add("is_ready", IntType::INT),
            tables: values.iter().map(|value| value.table).collect(),
            is_reached: trace.rare_paths.is_empty(),
            followed: BTreeSet::new(),
            is_repeated: false,
            steps: Vec::new(),
            draft,
            shadow,
        };
        let code = scan.code(&counted, &nest, &values)?;
        self.adopt(scan.draft, code, scan.steps);
        Some(())
    }
}
