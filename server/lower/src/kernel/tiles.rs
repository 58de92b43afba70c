//! The kernel for a GPU, where a group's threads fetch what they all read into tiles of shared memory.

use std::cmp::Reverse;
use std::mem::replace;

use itertools::Itertools;
use kernlift_analysis::Slot;
use kernlift_ir::BinaryOp;
use kernlift_kir::{Expr, Intrinsic, Stmt, Storage, Variable, expr, paragraphs, stmts};
use kernlift_plan::Space;
use kernlift_plan::schedule::{SharedRead, Stage, Staged};

use super::iteration::constant_steps;
use super::stages::Ahead;
use crate::code::literals::zero;
use crate::lowerer::{Lowerer, Use};
use crate::names::Key;
use crate::passes::cuda_thread;

/// A thread's number in its group.
fn thread(axis: usize) -> Expr {
    Intrinsic::LocalId.of([axis.into()])
}

impl Lowerer<'_> {
    fn tile_side(&self) -> &'static str {
        if self.plan.levels.len() > 1 { "KERNLIFT_SQUARE" } else { "KERNLIFT_GROUP" }
    }

    fn is_inside(&mut self, level: usize) -> Expr {
        expr!("$index < $count", index = self.index_name(level), count = self.count_name(level))
    }

    pub fn in_tiles(&mut self, staged: &Staged) -> Vec<Stmt> {
        let (depth, inside) = (self.plan.levels.len(), self.names.made("is_inside"));
        let strides = self.is_cuda() && depth > 1;
        self.scope.next_iteration = if strides { Stmt::Continue } else { Stmt::Return(None) };
        let test =
            Expr::all((0..depth).map(|level| self.is_inside(level))).expect("there is a level");
        let mut body = stmts!("const bool $inside = $test;", inside, test);
        for Ahead { variable, ty } in self.begin_stages(staged, None) {
            body.push(variable.with_value(zero(&ty)).into());
        }
        let mut tiles = Vec::new();
        for stage in &staged.stages {
            body.extend(self.loop_of(stage).into_iter().flat_map(|(_, notes)| notes));
            match stage {
                Stage::Apart(steps) => {
                    let work = self.stage(staged, |lowerer| lowerer.run(steps));
                    body.extend((!work.is_empty()).then(|| Stmt::when((&inside).into(), work)));
                }
                Stage::Lockstep { traced, counter, reads, body: stages } => {
                    tiles.extend(reads.iter().map(|read| self.tile(read)));
                    body.extend(self.tiled_loop(staged, (*traced, *counter), reads, stages));
                }
                Stage::Masked { .. } => unreachable!("a GPU masks its threads by itself"),
            }
        }
        let body = self.end_stages(staged, body);
        let levels = (0..depth).sorted_by_key(|&level| Reverse(self.plan.levels[level].axis));
        let body = levels.fold(body, |body, level| self.with_whole_groups(level, body));
        paragraphs(Stmt::Blank, [tiles, body])
    }

    /// `body` for each of a level's iterations, and for the spare threads of their last group.
    fn with_whole_groups(&mut self, level: usize, body: Vec<Stmt>) -> Vec<Stmt> {
        let (Variable { name: index, ty, .. }, axis) =
            (self.index(level), self.plan.levels[level].axis);
        if self.is_cuda() && axis > 0 {
            // A grid has at most 65,535 blocks along this axis.
            return stmts!(
                "for ($ty $first = @group_id(1) * @group_size(1); $first < $count;
                      $first += @group_count(1) * @group_size(1)) {
                    const $ty $index = $first + @local_id(1);
                    $body
                }",
                ty,
                index,
                body,
                first = self.level_part(level, "first"),
                count = self.count_name(level)
            );
        }
        let number = if self.is_cuda() {
            cuda_thread(axis, &ty)
        } else {
            Intrinsic::GlobalId.of([axis.into()])
        };
        stmts!("const $ty $index = $number; $body", ty, index, number, body)
    }

    fn tile(&mut self, read: &SharedRead) -> Stmt {
        let name = self.name_for(read.object, read.uses[0], "tile");
        let item = self.unqualified(&read.uses[0].ty, Space::Private);
        let ty = self.plan.levels.iter().fold(item, |item, _| item.array(self.tile_side()));
        Variable { storage: Storage::Shared, ..Variable::new(ty, name) }.into()
    }

    /// The place in its tile of a value that belongs to a step.
    fn in_tile(&mut self, read: &SharedRead, step: Expr) -> Expr {
        let tile = Expr::from(self.name_for(read.object, read.uses[0], "tile"));
        match read.axis {
            None => tile.item(step),
            Some(0) => tile.item(step).item(thread(0)),
            Some(axis) => tile.item(thread(axis)).item(step),
        }
    }

    /// `body`, after the loop's counter at an iteration if it names that.
    fn with_counter(
        &mut self,
        (traced, counter): (usize, Slot),
        iteration: Expr,
        body: Vec<Stmt>,
    ) -> Vec<Stmt> {
        let induction =
            self.trace.loops[traced].inductions.iter().find(|found| found.slot == counter);
        let Some(induction) = induction.filter(|_| self.scope.mentioned.remove(&counter)) else {
            return body;
        };
        let name = self.variable_name(counter);
        let value = match (
            induction.start.constant(),
            constant_steps(induction.delta.constant_term(), iteration),
        ) {
            (Some(0), (BinaryOp::Add, steps)) => steps,
            (Some(start), (op, steps)) => Expr::from(start).binary(op, steps),
            (None, (op, steps)) => {
                let start = self
                    .names
                    .fresh(Key::Made(format!("{traced} start")), &format!("{name}_start"));
                self.kernel.formulas.push((start.clone(), induction.start.clone()));
                Expr::from(start).binary(op, steps)
            }
        };
        let ty = self.unqualified(self.trace.slot_type(counter), Space::Private);
        stmts!("const $ty $name = ($ty)$value; $body", ty, name, value, body)
    }

    fn tiled_loop(
        &mut self,
        staged: &Staged,
        counter: (usize, Slot),
        reads: &[SharedRead],
        stages: &[Stage],
    ) -> Vec<Stmt> {
        let (count, name) = (self.inner_count(counter.0), self.variable_name(counter.1));
        let [first, step, steps] = ["first", "step", "steps"].map(|part| {
            let wanted = format!("{}_{part}", name.trim_end_matches('_'));
            self.names.fresh(Key::Made(format!("{name} tile {part}")), &wanted)
        });
        let scalar =
            if let Slot::Scalar(input) = counter.1 { Some(Use::Scalar(input)) } else { None };
        let unused_scalar = scalar.filter(|scalar| !self.scope.uses.contains(scalar));
        let was_mentioned = self.scope.mentioned.remove(&counter.1);

        let mut fetches = Vec::new();
        for (axis, group) in &reads.iter().chunk_by(|read| read.axis) {
            // The threads along the other axis take a step each.
            let thread = thread(usize::from(axis == Some(0)));
            let level = self.plan.levels.iter().position(|level| Some(level.axis) == axis);
            let has_step = expr!("(int)$thread < $steps", thread, steps);
            let test =
                level.map(|level| self.is_inside(level)).into_iter().fold(has_step, Expr::and);
            let loads = group.map(|read| {
                self.in_tile(read, thread.clone()).assign(self.in_memory(read.uses[0]))
            });
            let loads = loads.map(Stmt::Expr).collect();
            fetches.push(Stmt::when(
                test,
                self.with_counter(counter, Expr::from(&first).plus(thread), loads),
            ));
        }
        for read in reads {
            let place = self.in_tile(read, (&step).into());
            self.replace_uses(&read.uses, &place);
        }
        let outer = replace(&mut self.scope.next_iteration, Stmt::Continue);
        let work = stages
            .iter()
            .flat_map(|stage| if let Stage::Apart(steps) = stage { &steps[..] } else { &[] });
        let work = self.stage(staged, |lowerer| lowerer.run(&work.copied().collect_vec()));
        let work = self.with_counter(counter, Expr::from(&first).plus(&step), work);
        self.scope.next_iteration = outer;
        self.scope.uses.retain(|used| Some(*used) != unused_scalar);
        self.scope.mentioned.extend(was_mentioned.then_some(counter.1));
        stmts!(
            "for (long long $first = 0; $first < $count; $first += $side) {
                const int $steps = (int)min($count - $first, (long long)$side);
                $fetches
                @barrier();
                if ($inside)
                    for (int $step = 0; $step < $steps; $step++) { $work }
                @barrier();
            }",
            first,
            count,
            steps,
            step,
            fetches,
            work,
            side = self.tile_side(),
            inside = self.names.made("is_inside")
        )
    }
}
