//! Which thread runs which iterations.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_ir::BinaryOp;
use kernlift_kir::{
    Expr, Intrinsic, Mapping, Parallel, Shape, Stmt, Type, Variable, paragraphs, stmts,
};
use kernlift_plan::schedule::LARGEST_TILE;

use crate::lowerer::Lowerer;

fn continues(body: &[Stmt]) -> bool {
    let is_within = |stmt: &Stmt| stmt.children().1.into_iter().any(|inner| continues(inner));
    body.iter().any(|stmt| *stmt == Stmt::Continue || (!stmt.is_loop() && is_within(stmt)))
}

/// An iteration in which a `continue` leads to its end, whatever stands around it.
pub fn lone(body: Vec<Stmt>) -> Vec<Stmt> {
    if continues(&body) { vec![Stmt::once(body)] } else { body }
}

impl Lowerer<'_> {
    pub fn shape(&self) -> Shape {
        let schedule = &self.kernel.schedule;
        let length = schedule.runs.as_ref().map(|runs| runs.length);
        if let Some(halos) = &schedule.halos {
            return Shape::Boxes(halos.sides);
        }
        match &schedule.tiles {
            Some(tiles) => self.tile_shape(tiles),
            None if self.plan.skew.is_some() => Shape::Axes,
            None if self.needs_order() && !self.takes_turns() => Shape::Runs,
            None if self.is_strided() => length.map_or(Shape::Shares, Shape::SharesOf),
            None => match (length, self.plan.levels.len()) {
                (None, _) => Shape::Axes,
                (Some(length), 1) => Shape::AxesOf([length, 1]),
                (Some(length), _) => Shape::AxesOf([1, length]),
            },
        }
    }

    fn strided_shape(&self) -> Shape {
        if self.needs_order() { Shape::Runs } else { Shape::Shares }
    }

    /// The kernel's body, with a form for a CPU where inner loops make that differ.
    pub fn for_each_device(&mut self) -> Vec<Stmt> {
        let mut schedule = self.plan.schedule();
        schedule.lanes.take_if(|_| self.is_cuda());
        if self.options.block_size.is_some_and(|size| u64::from(size) > LARGEST_TILE) {
            (schedule.tiles, schedule.halos) = (None, None);
        }
        schedule.group_copies.retain(|copy| {
            self.is_cuda()
                && self.item_type(copy.object).element().same_as(&self.trace[copy.object].element)
        });
        let is_in_order = self.needs_order() && !self.takes_turns();
        schedule.runs.take_if(|runs| is_in_order || (runs.is_wide && !self.is_cuda()));
        let schedule = Rc::new(schedule);
        self.kernel.schedule = Rc::clone(&schedule);
        self.name_carried();
        let on_cpu = match (&schedule.lanes, &schedule.tiles) {
            (Some(lanes), _) => Some(self.in_lanes(lanes)),
            (None, tiles)
                if self.is_opencl()
                    && (tiles.is_some()
                        || schedule.halos.is_some()
                        || schedule.runs.is_some()
                        || self.takes_turns()) =>
            {
                Some(self.untiled())
            }
            _ => None,
        };
        self.kernel.is_for_gpu = true;
        let elsewhere = match (&schedule.tiles, &schedule.halos) {
            (Some(tiles), _) => self.in_tiles(tiles),
            (_, Some(halos)) => self.in_boxes(halos),
            _ if self.takes_turns() => self.in_turns(),
            _ => self.untiled(),
        };
        match on_cpu {
            Some(on_cpu) => {
                vec![Stmt::If { test: Intrinsic::OnCpu.of([]), yes: on_cpu, no: elsewhere }]
            }
            None => elsewhere,
        }
    }

    fn untiled(&mut self) -> Vec<Stmt> {
        let body = self.unit_of_work();
        if let Some(skew) = self.plan.skew {
            return self.across_wave(skew, body);
        }
        if !self.is_strided() {
            return self.across_axes(&self.outermost_first(), body);
        }
        let accumulators = self.accumulators();
        let mut strides = self.in_strides(self.strided_shape(), body);
        // A histogram's loop is not vectorised, and is so short that its own test counts.
        if self.is_opencl() && !self.plan.has_partials() && self.trace.loops.len() == 1 {
            strides = Stmt::Unrolled(Some(4), vec![strides]);
        }
        let work = [accumulators, vec![strides]].concat();
        let ending = self.plan.has_partials().then(|| self.group_reduction());
        paragraphs(Stmt::Blank, self.with_histograms(work).into_iter().chain(ending))
    }

    /// Whether the iterations are numbered in one row, of which each thread takes several.
    pub fn is_strided(&self) -> bool {
        self.plan.has_partials()
            || self.plan.has_arenas()
            || !self.kernel.schedule.histograms.is_empty()
    }

    /// Whether a thread may run more than one iteration.
    pub fn repeats(&self) -> bool {
        !self.is_cuda() || self.is_strided() || self.plan.levels.len() > 1
    }

    /// Whether a level's iterations are numbered in `int`, which is quicker and vectorises better.
    /// CUDA strides along y and z, where the last step could overflow.
    pub fn fits_int(&self, level: usize) -> bool {
        let is_innermost = self.outermost_first().last() == Some(&level);
        let inductions = &self.plan.traced(&self.plan.levels[level]).inductions;
        let mut types =
            inductions.iter().filter_map(|found| self.trace.slot_type(found.slot).int());
        (is_innermost || !(self.is_cuda() || self.is_strided()))
            && types.any(|int| int.signed && int.bits == 32)
    }

    pub fn is_narrow(&self, level: usize) -> bool {
        self.is_on_device() && self.fits_int(level)
    }

    /// The variable that numbers a level's iterations.
    pub fn index(&mut self, level: usize) -> Variable {
        Variable::new(
            if self.is_narrow(level) { Type::int() } else { Type::wide() },
            self.index_name(level),
        )
    }

    /// The levels as a thread nests them: in the order that suits memory, unless the results need the loop's.
    pub fn outermost_first(&self) -> Vec<usize> {
        let (levels, is_free) = (&self.plan.levels, !self.needs_order());
        (0..levels.len()).sorted_by_key(|&at| is_free.then_some(Reverse(levels[at].axis))).collect()
    }

    pub fn parallel(&mut self, level: usize, mapping: Mapping, body: Vec<Stmt>) -> Stmt {
        let (index, count) = self.units(level);
        Stmt::Parallel(Parallel { index, count, mapping, body })
    }

    /// Each of these levels along its own axis.
    pub fn across_axes(&mut self, levels: &[usize], body: Vec<Stmt>) -> Vec<Stmt> {
        levels.iter().rev().fold(body, |body, &level| {
            vec![self.parallel(level, Mapping::Axis(self.plan.levels[level].axis), body)]
        })
    }

    /// All levels as one row of iterations.
    pub fn in_strides(&mut self, shape: Shape, mut body: Vec<Stmt>) -> Stmt {
        let mut outer = self.outermost_first();
        let last = outer.pop().unwrap_or_default();
        let row = match outer[..] {
            [] => None,
            [only] => Some(self.index_name(only)),
            [first, second, ..] => {
                let (row, count) = (self.names.made("row"), self.count_name(second));
                for (level, op) in [(second, BinaryOp::Remainder), (first, BinaryOp::Divide)] {
                    let name = self.index_name(level);
                    if body.iter().any(|stmt| stmt.mentions(&name)) {
                        body.splice(
                            ..0,
                            stmts!(
                                "const long long $name = $row $op $count;",
                                name,
                                row,
                                op,
                                count
                            ),
                        );
                    }
                }
                Some(row)
            }
        };
        let count =
            outer.iter().map(|&level| Expr::from(self.count_name(level))).reduce(Expr::times);
        self.parallel(last, Mapping::Strided { shape, rows: row.zip(count) }, body)
    }
}
