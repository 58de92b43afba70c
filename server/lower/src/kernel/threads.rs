//! Which thread runs which iterations.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_ir::BinaryOp;
use kernlift_kir::{
    Expr, Intrinsic, Mapping, Parallel, Shape, Stmt, Type, Variable, paragraphs, stmts,
};

use crate::lowerer::Lowerer;

/// The tiles of a larger group might not fit into shared memory.
const LARGEST_TILE: u32 = 256;

impl Lowerer<'_> {
    pub fn shape(&self) -> Shape {
        if self.plan.skew.is_some() {
            Shape::Axes
        } else if self.needs_order() {
            Shape::Runs
        } else if self.is_strided() {
            Shape::Shares
        } else if self.kernel.schedule.tiles.is_none() {
            Shape::Axes
        } else if self.plan.levels.len() == 1 {
            Shape::Tiles
        } else {
            Shape::Squares
        }
    }

    /// The kernel's body, with a form for a CPU where inner loops make that differ.
    pub fn for_each_device(&mut self) -> Vec<Stmt> {
        let mut schedule = self.plan.schedule();
        schedule.lanes.take_if(|_| self.is_cuda());
        schedule.tiles.take_if(|_| self.options.block_size.is_some_and(|size| size > LARGEST_TILE));
        let schedule = Rc::new(schedule);
        self.kernel.schedule = Rc::clone(&schedule);
        self.name_carried();
        let on_cpu = match (&schedule.lanes, &schedule.tiles) {
            (Some(lanes), _) => Some(self.in_lanes(lanes)),
            (None, Some(_)) if self.is_opencl() => Some(self.untiled()),
            _ => None,
        };
        let elsewhere = match &schedule.tiles {
            Some(tiles) => self.in_tiles(tiles),
            None => self.untiled(),
        };
        match on_cpu {
            Some(on_cpu) => {
                vec![Stmt::If { test: Intrinsic::OnCpu.of([]), yes: on_cpu, no: elsewhere }]
            }
            None => elsewhere,
        }
    }

    fn untiled(&mut self) -> Vec<Stmt> {
        let body = self.whole_iteration();
        if let Some(skew) = self.plan.skew {
            return self.across_wave(skew, body);
        }
        if !self.is_strided() {
            return self.across_axes(&self.outermost_first(), body);
        }
        let work = [self.accumulators(), vec![self.in_strides(body)]].concat();
        let ending = self.plan.has_partials().then(|| self.group_reduction());
        paragraphs(Stmt::Blank, self.with_histograms(work).into_iter().chain(ending))
    }

    /// Whether the iterations are numbered in one row, of which each thread takes several.
    pub fn is_strided(&self) -> bool {
        self.plan.has_partials() || !self.kernel.schedule.histograms.is_empty()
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
        let (index, count) = (self.index(level), self.count_name(level).into());
        Stmt::Parallel(Parallel { index, count, mapping, body })
    }

    /// Each of these levels along its own axis.
    pub fn across_axes(&mut self, levels: &[usize], body: Vec<Stmt>) -> Vec<Stmt> {
        levels.iter().rev().fold(body, |body, &level| {
            vec![self.parallel(level, Mapping::Axis(self.plan.levels[level].axis), body)]
        })
    }

    /// All levels as one row of iterations.
    fn in_strides(&mut self, mut body: Vec<Stmt>) -> Stmt {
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
        self.parallel(last, Mapping::Strided { shape: self.shape(), rows: row.zip(count) }, body)
    }
}
