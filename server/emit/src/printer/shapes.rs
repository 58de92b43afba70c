//! Which thread runs which iterations. The runtime's macros make that depend on the device.

use std::cmp::Reverse;
use std::rc::Rc;

use itertools::Itertools;
use kernlift_analysis::Cond;
use kernlift_ir::BinaryOp;

use super::expressions::apply;
use super::{Printer, Side};
use crate::text::{Code, Lines, block, indented, literal, paragraphs};

pub(super) const AXES: [&str; 3] = ["x", "y", "z"];
/// The tiles of a larger group might not fit into shared memory.
const LARGEST_TILE: u32 = 256;

impl Printer<'_> {
    /// The runtime's name for the way in which the kernel finds its iterations.
    pub(super) fn shape(&self) -> &'static str {
        if self.plan.skew.is_some() {
            "KERNLIFT_BY_AXES"
        } else if self.needs_order() {
            "KERNLIFT_BY_RUNS"
        } else if self.is_shared_out() {
            "KERNLIFT_BY_SHARES"
        } else if self.schedule.tiles.is_none() {
            "KERNLIFT_BY_AXES"
        } else if self.plan.levels.len() == 1 {
            "KERNLIFT_BY_TILES"
        } else {
            "KERNLIFT_BY_SQUARES"
        }
    }

    /// The kernel's body, or one for a CPU and one for other devices where inner loops make them differ.
    pub(super) fn for_each_device(&mut self) -> Lines {
        let mut schedule = self.plan.schedule();
        schedule.lanes.take_if(|_| self.is_cpp());
        schedule.tiles.take_if(|_| self.options.block_size.is_some_and(|size| size > LARGEST_TILE));
        let schedule = Rc::new(schedule);
        self.schedule = Rc::clone(&schedule);
        self.name_carried();
        self.next_iteration = Some(if self.repeats() { "continue" } else { "return" });
        let on_cpu = match (&schedule.lanes, &schedule.tiles) {
            (Some(lanes), _) => Some(self.in_lanes(lanes)),
            (None, Some(_)) if self.is_opencl() => Some(self.untiled()),
            _ => None,
        };
        let elsewhere = match &schedule.tiles {
            Some(tiles) => self.in_tiles(tiles),
            None => self.untiled(),
        };
        let Some(on_cpu) = on_cpu else { return elsewhere };
        let [opening, other, closing] =
            ["#ifdef KERNLIFT_ON_CPU", "#else", "#endif"].map(|line| vec![line.to_owned()]);
        [opening, on_cpu, other, elsewhere, closing].concat()
    }

    fn untiled(&mut self) -> Lines {
        let body = self.whole_iteration();
        if let Some(skew) = self.plan.skew {
            return self.across_wave(skew, body);
        }
        if !self.is_shared_out() {
            return self.across_axes(body);
        }
        let work = [self.accumulators(), self.in_shares(body)].concat();
        let ending = self.plan.has_partials().then(|| self.group_reduction());
        paragraphs(self.with_tallies(work).into_iter().chain(ending))
    }

    /// A thread's number along the axis of a level.
    pub(super) fn global_thread(&self, level: usize) -> String {
        let number = self.plan.levels[level].axis;
        let (axis, cast) = (AXES[number], if self.is_narrow(level) { "" } else { "(long long)" });
        match self.is_opencl() {
            true => format!("get_global_id({number})"),
            false => format!("blockIdx.{axis} * {cast}blockDim.{axis} + threadIdx.{axis}"),
        }
    }

    /// Whether the iterations are numbered in one row, of which each group takes a part.
    pub(super) fn is_shared_out(&self) -> bool {
        self.plan.has_partials() || !self.schedule.tallies.is_empty()
    }

    /// Whether an iteration is the body of a loop in the kernel.
    pub(super) fn repeats(&self) -> bool {
        !self.is_cpp() || self.is_shared_out() || self.plan.levels.len() > 1
    }

    /// Whether a level's iterations are numbered in `int`, which is quicker and vectorises better.
    /// CUDA strides along y and z, where the last step could overflow.
    fn fits_int(&self, level: usize) -> bool {
        let is_innermost = self.outermost_first().last() == Some(&level);
        let inductions = &self.plan.traced(&self.plan.levels[level]).inductions;
        (is_innermost || !(self.is_cpp() || self.is_shared_out()))
            && inductions.iter().any(|found| {
                self.trace
                    .slot_type(found.slot)
                    .int()
                    .is_some_and(|int| int.signed && int.bits == 32)
            })
    }

    pub(super) fn is_narrow(&self, level: usize) -> bool {
        self.side == Side::Device && self.fits_int(level)
    }

    pub(super) fn index_type(&self, level: usize) -> &'static str {
        if self.is_narrow(level) { "int" } else { self.wide() }
    }

    /// The launcher's tests that the numbers of iterations fit their types, where that is not known.
    pub(super) fn index_checks(&mut self) -> Lines {
        let is_open = |&at: &usize| {
            let fits = Cond::at_least(i128::from(i32::MAX), &self.plan.levels[at].threads);
            self.fits_int(at) && !self.trace.atoms.implies(&self.trace.given, &fits)
        };
        let open = (0..self.plan.levels.len()).filter(is_open).collect_vec();
        let checks = open.into_iter().map(|at| {
            let test = format!("{} <= INT_MAX", self.count_name(at));
            format!("{};", self.runtime("require", [test.clone(), literal(&test)]).text)
        });
        checks.collect()
    }

    /// The levels as a thread nests them: in the order that suits memory, unless the results need the loop's.
    pub(super) fn outermost_first(&self) -> Vec<usize> {
        let (levels, is_free) = (&self.plan.levels, !self.needs_order());
        (0..levels.len()).sorted_by_key(|&at| is_free.then_some(Reverse(levels[at].axis))).collect()
    }

    /// The head of OpenCL's loop over a thread's iterations of a level.
    pub(super) fn each(&mut self, level: usize) -> String {
        let (index, count) = (self.index_name(level), self.count_name(level));
        let (ty, axis) = (self.index_type(level), self.plan.levels[level].axis);
        format!("KERNLIFT_EACH({ty}, {index}, {count}, {axis})")
    }

    /// Each level along its own axis.
    fn across_axes(&mut self, mut body: Lines) -> Lines {
        if self.is_opencl() {
            let heads = self.outermost_first().into_iter().map(|at| self.each(at)).collect();
            return nested(heads, body);
        }
        let mut opening = Vec::new();
        for (at, level) in self.plan.levels.iter().enumerate().rev() {
            let (index, count, axis) = (self.index_name(at), self.count_name(at), AXES[level.axis]);
            let start = format!("{} {index} = {}", self.index_type(at), self.global_thread(at));
            if level.axis > 0 {
                // A grid has at most 65,535 blocks along this axis.
                let step = format!("{index} += gridDim.{axis} * blockDim.{axis}");
                body = block(&format!("for ({start}; {index} < {count}; {step})"), body);
            } else {
                let test = format!("if ({index} >= {count})");
                opening = vec![format!("const {start};"), test, "    return;".to_owned()];
            }
        }
        paragraphs([opening, body])
    }

    /// All levels as one row of iterations, of which each thread takes several.
    fn in_shares(&mut self, body: Lines) -> Lines {
        let mut outer = self.outermost_first();
        let last = outer.pop().unwrap_or_default();
        let (shape, ty) = (self.shape(), self.index_type(last));
        let own = format!("{ty}, {}, {}", self.index_name(last), self.count_name(last));
        let (row, indices) = match outer[..] {
            [] => return block(&format!("KERNLIFT_SHARE({shape}, {own})"), body),
            [only] => (self.index_name(only), Vec::new()),
            [first, second, ..] => {
                let row = Code::atom(self.names.made("row"));
                let count = Code::atom(self.count_name(second));
                let mut indices = Vec::new();
                for (at, op) in [(first, BinaryOp::Divide), (second, BinaryOp::Remainder)] {
                    let (name, value) = (self.index_name(at), apply(op, &row, &count).text);
                    if body.iter().any(|line| line.contains(&name)) {
                        indices.push(format!("const {} {name} = {value};", self.wide()));
                    }
                }
                (row.text, indices)
            }
        };
        let rows = outer.iter().map(|&at| self.count_name(at)).join(" * ");
        block(
            &format!("KERNLIFT_SHARE_ROWS({shape}, {row}, {rows}, {own})"),
            [indices, body].concat(),
        )
    }
}

/// Loops of which each is all that the one before holds.
pub(super) fn nested(mut heads: Vec<String>, body: Lines) -> Lines {
    let innermost = block(&heads.pop().unwrap_or_default(), body);
    heads.into_iter().rev().fold(innermost, |inner, head| [vec![head], indented(inner)].concat())
}
