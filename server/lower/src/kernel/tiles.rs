//! The kernel for a GPU, where a group's threads go through inner loops together, a tile of shared
//! memory at a time. `squares.rs` has two levels, and `bands.rs` the rows of one.

use std::mem::replace;

use itertools::Itertools;
use kernlift_analysis::{ObjectId, Slot};
use kernlift_ir::{self as ir, BinaryOp};
use kernlift_kir::{Expr, Intrinsic, Shape, Stmt, Storage, Variable, expr, paragraphs, stmts, ty};
use kernlift_plan::Space;
use kernlift_plan::schedule::{Stage, Staged, Step, TiledLoop, TiledRead, Tiles};

use super::iteration::constant_steps;
use super::stages::{Ahead, Staging};
use super::threads::lone;
use crate::code::literals::zero;
use crate::lowerer::{Lowerer, Use};
use crate::names::Key;
use crate::passes::cuda_thread;

/// A thread's number in its group.
pub fn thread(axis: usize) -> Expr {
    expr!("(int)@local_id($axis)", axis)
}

/// A loop of `at` up to `count`, in which the threads of a group along x take turns.
pub fn shared_out(
    Variable { name: at, ty, .. }: Variable,
    count: Expr,
    body: Vec<Stmt>,
) -> Vec<Stmt> {
    stmts!(
        "for ($ty $at = @local_id(0); $at < $count; $at += KERNLIFT_GROUP) { $body }",
        ty,
        at,
        count,
        body
    )
}

/// An inner loop, and the names of the first step of a tile, of one of its steps and of their number.
pub struct Stepping {
    pub traced: usize,
    pub counter: Slot,
    pub first: String,
    pub step: String,
    pub steps: String,
}

impl Lowerer<'_> {
    pub fn tile_shape(&self, tiles: &Tiles) -> Shape {
        match self.plan.levels.len() {
            1 if tiles.is_banded() => Shape::Bands,
            1 => Shape::Tiles,
            _ => Shape::Squares(tiles.points),
        }
    }

    pub fn in_tiles(&mut self, tiles: &Tiles) -> Vec<Stmt> {
        self.scope.next_iteration = Stmt::Continue;
        let mut shared = Vec::new();
        let body = match self.plan.levels.len() {
            1 => self.in_one_row(tiles, &mut shared),
            _ => self.in_squares(tiles, &mut shared),
        };
        let ending = self.plan.has_partials().then(|| self.group_reduction());
        paragraphs(Stmt::Blank, [shared, body].into_iter().chain(ending))
    }

    fn in_one_row(&mut self, tiles: &Tiles, shared: &mut Vec<Stmt>) -> Vec<Stmt> {
        let (staged, inside) = (&tiles.staged, self.names.made("is_inside"));
        let (Variable { name: index, ty, .. }, count) = (self.index(0), self.count_name(0));
        let mut test = expr!("$index < $count", index, count);
        let number = if tiles.is_banded() {
            test = expr!("@local_id(0) < KERNLIFT_BAND && $test", test);
            expr!("($ty)@group_id(0) * KERNLIFT_BAND + @local_id(0) % KERNLIFT_BAND", ty)
        } else if self.is_cuda() {
            cuda_thread(0, &ty)
        } else {
            Intrinsic::GlobalId.of([0.into()])
        };
        let mut body = stmts!("const bool $inside = $test;", inside, test);
        for Ahead { variable, ty } in self.begin_stages(staged, None) {
            body.push(variable.with_value(zero(&ty)).into());
        }
        self.kernel.staging.unused = tiles.unused.clone();
        let flags = self.unconditional_flags();
        body.extend((!flags.is_empty()).then(|| Stmt::when((&inside).into(), flags)));
        for stage in &staged.stages {
            body.extend(self.loop_of(stage).into_iter().flat_map(|(_, notes)| notes));
            match stage {
                Stage::Apart(steps) => {
                    let work = self.lone_stage(staged, steps);
                    body.extend((!work.is_empty()).then(|| Stmt::when((&inside).into(), work)));
                }
                _ => body.extend(self.tiled_stage(
                    tiles,
                    stage,
                    |lowerer, stepping, tiled, steps| {
                        lowerer.loop_in_row(staged, (stepping, tiled), steps, shared)
                    },
                )),
            }
        }
        self.kernel.staging = Staging::default();
        let body = self.headed(0..1, body);
        let private = self.private_variables(|lowerer, input| {
            !staged.carried.contains(&Slot::Scalar(input))
                && !lowerer.plan.combined.contains(&input)
        });
        let accumulators = self.accumulators();
        stmts!(
            "$accumulators const $ty $index = $number; $private $body",
            accumulators,
            ty,
            index,
            number,
            private,
            body
        )
    }

    /// A stage that stands in no loop which its `continue` could go on with.
    pub fn lone_stage(&mut self, staged: &Staged, steps: &[Step]) -> Vec<Stmt> {
        lone(self.stage(staged, |lowerer| lowerer.run(steps)))
    }

    /// What `lower` makes of a stage that is a loop, and of the steps of its body.
    pub fn tiled_stage(
        &mut self,
        tiles: &Tiles,
        stage: &Stage,
        lower: impl FnOnce(&mut Self, &Stepping, &TiledLoop, &[Step]) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let Stage::Lockstep { traced, counter, body, .. } = stage else {
            unreachable!("the stage is a loop")
        };
        let [Stage::Apart(work)] = &body[..] else { unreachable!("a tiled loop has one stage") };
        let name = self.variable_name(*counter);
        let [first, step, steps] = ["first", "step", "steps"].map(|part| {
            let wanted = format!("{}_{part}", name.trim_end_matches('_'));
            self.names.fresh(Key::Made(format!("{name} tile {part}")), &wanted)
        });
        let scalar =
            if let Slot::Scalar(input) = counter { Some(Use::Scalar(*input)) } else { None };
        let unused_scalar = scalar.filter(|scalar| !self.scope.uses.contains(scalar));
        let was_mentioned = self.scope.mentioned.remove(counter);
        let was_in_loop = replace(&mut self.scope.is_in_loop, true);
        let stepping = Stepping { traced: *traced, counter: *counter, first, step, steps };
        let code = lower(self, &stepping, &tiles.loops[traced], work);
        self.scope.is_in_loop = was_in_loop;
        self.scope.uses.retain(|used| Some(*used) != unused_scalar);
        self.scope.mentioned.extend(was_mentioned.then_some(*counter));
        code
    }

    /// Declares the tile of a read, and gives its name.
    pub fn tile(
        &mut self,
        object: ObjectId,
        place: &ir::Expr,
        lengths: &[Expr],
        shared: &mut Vec<Stmt>,
    ) -> Expr {
        let name = self.name_for(object, place, "tile");
        let item = self.unqualified(&place.ty, Space::Private);
        let ty = lengths.iter().rev().fold(item, |item, length| item.array(length.clone()));
        shared.push(Variable { storage: Storage::Shared, ..Variable::new(ty, &name) }.into());
        name.into()
    }

    /// `body`, after the loop's counter if it names that.
    pub fn with_counter(
        &mut self,
        counter: Slot,
        value: impl FnOnce(&mut Self) -> Expr,
        body: Vec<Stmt>,
    ) -> Vec<Stmt> {
        if !self.scope.mentioned.remove(&counter) {
            return body;
        }
        let ty = self.unqualified(self.trace.slot_type(counter), Space::Private);
        stmts!(
            "const $ty $name = ($ty)$value; $body",
            ty,
            name = self.variable_name(counter),
            value = value(self),
            body
        )
    }

    /// `body` at a step of the current tile, in a loop that is the same for all iterations.
    pub fn at_step(&mut self, stepping: &Stepping, step: Expr, body: Vec<Stmt>) -> Vec<Stmt> {
        let Stepping { traced, counter, first, .. } = stepping;
        let value = |lowerer: &mut Self| {
            let mut inductions = lowerer.trace.loops[*traced].inductions.iter();
            let induction =
                inductions.find(|found| found.slot == *counter).expect("the loop has its counter");
            match (
                induction.start.constant(),
                constant_steps(induction.delta.constant_term(), Expr::from(first).plus(step)),
            ) {
                (Some(0), (BinaryOp::Add, steps)) => steps,
                (Some(start), (op, steps)) => Expr::from(start).binary(op, steps),
                (None, (op, steps)) => {
                    let wanted = format!("{}_start", lowerer.variable_name(*counter));
                    let start = lowerer.names.fresh(Key::Made(format!("{traced} start")), &wanted);
                    lowerer.kernel.formulas.push((start.clone(), induction.start.clone()));
                    Expr::from(start).binary(op, steps)
                }
            }
        };
        self.with_counter(*counter, value, body)
    }

    /// The loop over the tiles of `count` steps, of which each has at most `side`.
    pub fn over_tiles(
        &mut self,
        stepping: &Stepping,
        [count, side]: [Expr; 2],
        [fetches, work]: [Vec<Stmt>; 2],
    ) -> Vec<Stmt> {
        stmts!(
            "for (long long $first = 0; $first < $count; $first += $side) {
                const int $steps = (int)min($count - $first, (long long)$side);
                $fetches
                @barrier();
                $work
                @barrier();
            }",
            first = &stepping.first,
            steps = &stepping.steps,
            count,
            side,
            fetches,
            work
        )
    }

    /// Fetches what all iterations read, with neighbouring threads at neighbouring words.
    fn fetch_for_all(
        &mut self,
        stepping: &Stepping,
        TiledRead { read, words, .. }: &TiledRead,
        tile: &Expr,
    ) -> Vec<Stmt> {
        let (at, place) = (Expr::from(self.names.made("at")), self.in_memory(read.uses[0]));
        let (steps, tile) = (Expr::from(&stepping.steps), tile.clone());
        let (step, count, load) = match words {
            None => (at.clone(), steps, tile.item(at.clone()).assign(place)),
            Some((word, count)) => {
                let word = self.arithmetic(word);
                let [to, from] = [
                    ty!("@local $word *", word),
                    ty!("@global $word *", word = word.with_const(true)),
                ];
                let load = expr!(
                    "(($to)$tile)[$at] = (($from)&$place)[$at % $count]",
                    to,
                    tile,
                    at,
                    from,
                    place,
                    count = *count
                );
                (at.clone().binary(BinaryOp::Divide, *count), steps.times(*count), load)
            }
        };
        let body = self.at_step(stepping, step, vec![load.into()]);
        shared_out(Variable::new(ty!("int"), self.names.made("at")), count, body)
    }

    fn loop_in_row(
        &mut self,
        staged: &Staged,
        (stepping, tiled): (&Stepping, &TiledLoop),
        steps: &[Step],
        shared: &mut Vec<Stmt>,
    ) -> Vec<Stmt> {
        // A row of a tile has a thread for each step.
        let (side, length) = match tiled.rows.is_empty() {
            true => ("KERNLIFT_GROUP".into(), "KERNLIFT_GROUP".into()),
            false => (
                expr!("min($most, KERNLIFT_GROUP)", most = tiled.row_steps),
                Expr::from(tiled.row_steps),
            ),
        };
        let (mut before, count, own) = self.post_rows(stepping, tiled, shared);
        before.extend(self.fetch_own(tiled));
        let mut fetches = self.fetch_rows(stepping, tiled, shared);
        fetches.extend(self.fetch_steps((stepping, tiled), &length, shared));
        let mut places = Vec::new();
        for read in &tiled.shared {
            let tile = self.tile(
                read.read.object,
                read.read.uses[0],
                std::slice::from_ref(&length),
                shared,
            );
            fetches.extend(self.fetch_for_all(stepping, read, &tile));
            places.push(tile.item(&stepping.step));
        }
        tiled
            .shared
            .iter()
            .zip(places)
            .for_each(|(tiled, place)| self.replace_uses(&tiled.read.uses, &place));
        let (work, step) = (self.stage(staged, |lowerer| lowerer.run(steps)), &stepping.step);
        let (work, end) = match own {
            Some([start, count]) => {
                let value =
                    expr!("($start + ($first + $step))", start, first = &stepping.first, step);
                let end = expr!(
                    "(int)max(min($count - $first, (long long)$side), (long long)0)",
                    count,
                    first = &stepping.first,
                    side
                );
                (self.with_counter(stepping.counter, |_| value, work), end)
            }
            None => (self.at_step(stepping, step.into(), work), Expr::from(&stepping.steps)),
        };
        let work = stmts!(
            "if ($inside) for (int $step = 0; $step < $end; $step++) { $work }",
            inside = self.names.made("is_inside"),
            step,
            end,
            work
        );
        before
            .into_iter()
            .chain(self.over_tiles(stepping, [count, side], [fetches, work]))
            .collect_vec()
    }
}
