//! The cost model: how much a device can save on a loop. In doubt it errs on the side of the CPU.
//!
//! A loop's [`Work`] is a formula in its sizes. The launcher evaluates that for `auto`, a block puts
//! in what it knows before it starts (`block.rs`), and advice puts in typical values (`transfers.rs`).
//! The choice between two ways to run a nest rests on typical values too (`mapping.rs`).

mod amount;
mod block;
mod forecast;
mod fusion;
mod mapping;
mod tiles;
mod transfers;
mod typical;

use std::collections::HashMap;

use kernlift_analysis::{AtomId, AtomKind, Poly, Slot, TracedLoop, is_covered};
use kernlift_ir::{BinaryOp, ExprKind, FuncId, Program, Stmt};
use kernlift_transform::Header;

pub use self::amount::Amount;
pub use self::block::Estimate;
pub use self::forecast::{Forecast, Measured, Measurements, seconds_to_copy};
pub(crate) use self::fusion::is_worth_fusing;
pub(crate) use self::mapping::Sizes;
pub(crate) use self::tiles::{Stencil, USUAL_GROUP};
pub use self::typical::typical_work;
use crate::{Pass, Plan};

/// How often a loop is taken to run if its count cannot be told.
const TYPICAL_COUNT: i128 = 16;
/// The value that a size is taken to have if only the running program knows it.
const TYPICAL_SIZE: f64 = 1024.0;
/// The operations that a call counts as, at least.
const CALL: i128 = 16;
/// Those of a function such as `exp` or `sin`, which takes about 10 ns.
const TRANSCENDENTAL: i128 = 48;
/// Those of an atomic update of a float on a CPU, at best.
const FLOAT_ATOMIC: i128 = 48;
/// How many times quicker a loop is that the user's compiler vectorises.
const LANES: i128 = 8;
/// The operations that the launcher takes to inspect one access, and to check it for conflicts.
const INSPECTION: i128 = 50;
const CONFLICT_CHECK: i128 = 150;
/// How many launches share an inspection, unless it has rows to go through each time.
const RECALLS: i128 = 10;
/// No estimate is larger.
const MOST: i128 = 1 << 60;

/// The operations of a loop's heaviest nest: `operations`, times each of `counts`, times the
/// iterations of the loop itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Work {
    pub operations: i128,
    /// A launcher can evaluate these before it has checked anything.
    pub counts: Vec<Poly>,
}

impl Work {
    /// What it comes to if each count is 256.
    fn weight(&self) -> i128 {
        self.operations.min(MOST) << (8 * self.counts.len().min(8))
    }
}

/// The operations in one pass through a statement, and through what it calls.
fn operations(program: &Program, stmt: &Stmt, callees: &mut HashMap<FuncId, i128>) -> i128 {
    let mut total = 0;
    stmt.walk_exprs(&mut |node| {
        total += match node.kind {
            ExprKind::Builtin(builtin, _)
                if !builtin.is_exact() && node.exact_power().is_none() =>
            {
                TRANSCENDENTAL
            }
            ExprKind::Builtin(..) => CALL,
            ExprKind::Call(callee, _) => callees.get(&callee).copied().unwrap_or_else(|| {
                callees.insert(callee, CALL);
                let inside = program.body(callee).map(|body| operations(program, body, callees));
                let cost = inside.unwrap_or_default().clamp(CALL, MOST);
                callees.insert(callee, cost);
                cost
            }),
            _ => i128::from(node.operands().len() > 1),
        };
    });
    total
}

impl Plan<'_> {
    /// What a launch saves the CPU: the loop's work, less that of inspecting it.
    pub fn work(&self) -> Work {
        self.work_less_inspection(1)
    }

    /// The same for a step whose block recalls what an inspection has found.
    pub fn work_with_recalls(&self) -> Work {
        self.work_less_inspection(RECALLS)
    }

    /// Whether inspecting the loop takes longer than running it.
    pub(crate) fn is_outweighed_by_inspection(&self) -> bool {
        2 * self.work().weight() < self.serial_work().weight()
    }

    /// Whether a loop's updates of floats, by exchanging words that all threads share, take a CPU longer than the rest of it.
    pub fn is_busy_with_atomics(&self) -> bool {
        let (trace, mut callees) = (&self.trace, HashMap::new());
        let mut shared = trace.accesses.iter().filter(|access| {
            access.expr.ty.float().is_some()
                && self.sharing.is_atomic(access)
                && !self.is_histogram(access.location.object)
        });
        shared.any(|access| {
            let mut around = trace.loops_around(access);
            around.any(|inner| operations(trace.program, inner.stmt, &mut callees) < FLOAT_ATOMIC)
        })
    }

    fn work_less_inspection(&self, launches: i128) -> Work {
        let thorough = (self.inspection.as_ref()).filter(|inspection| {
            matches!(inspection.pass, Pass::All)
                && self.quick_inspection().is_none()
                && self.spans.is_none()
        });
        self.work_less(|inner| {
            let touched =
                thorough.iter().flat_map(|all| all.slice.touched.range(inner.accesses.clone()));
            let cost = |at| {
                if self.sharing.conflict_checked.contains(at) { CONFLICT_CHECK } else { INSPECTION }
            };
            touched.map(cost).sum::<i128>() / launches
        })
    }

    /// The loop's work on the CPU.
    fn serial_work(&self) -> Work {
        self.work_less(|_| 0)
    }

    /// `overhead` gives what to take off each iteration of a loop.
    fn work_less(&self, overhead: impl Fn(&TracedLoop) -> i128) -> Work {
        let (trace, mut callees) = (&self.trace, HashMap::new());
        let nests = trace.loops.iter().map(|inner| {
            let (each, lanes) =
                (operations(trace.program, inner.stmt, &mut callees), self.lanes_in(inner));
            let operations = ((each + lanes - 1) / lanes - overhead(inner)).max(0);
            let mut work = Work { operations, counts: Vec::new() };
            let around = trace.loops.iter().filter(|outer| {
                outer.id != trace.outermost().id && trace.atoms.is_within(Some(inner.id), outer.id)
            });
            let mut shares = 1i128;
            for outer in around {
                let count = self.largest_count(outer);
                // A count that follows an outer counter is half its largest on average.
                if count.is_some() && count != outer.count {
                    shares = shares.saturating_mul(2);
                }
                let count = count.unwrap_or_else(|| self.typical_count(outer).into());
                match count.constant() {
                    Some(fixed) => {
                        work.operations = work.operations.saturating_mul(fixed.max(1)).min(MOST)
                    }
                    None => work.counts.push(count),
                }
            }
            Work { operations: (work.operations + shares - 1) / shares, ..work }
        });
        nests.max_by_key(Work::weight).unwrap_or_default()
    }

    /// That of a loop whose count cannot be told, which may break off before a constant limit.
    fn typical_count(&self, traced: &TracedLoop) -> i128 {
        let most = Header::of(self.trace.program, traced.stmt).and_then(|header| {
            let ExprKind::Binary(BinaryOp::Less, counter, limit) = &header.condition.kind else {
                return None;
            };
            counter.as_written().var().filter(|&var| var == header.counter)?;
            Some(limit.constant()? - header.start.constant()?)
        });
        most.map_or(TYPICAL_COUNT, |most| most.clamp(1, TYPICAL_COUNT))
    }

    /// Whether a launcher can evaluate an atom from its arguments alone, whatever these are.
    fn is_at_hand(&self, atom: AtomId) -> bool {
        let all = |poly: &Poly| poly.atoms().into_iter().all(|atom| self.is_at_hand(atom));
        match &self.trace.atoms[atom].kind {
            AtomKind::Input(input) => !self.trace.may_not_exist(*input),
            AtomKind::Floor(dividend, divisor) => all(dividend) && divisor.constant().is_some(),
            _ => false,
        }
    }

    /// The most iterations that a loop has, where that follows from the launcher's arguments.
    fn largest_count(&self, traced: &TracedLoop) -> Option<Poly> {
        let mut count = traced.count.clone()?;
        for outer in &self.trace.loops {
            if outer.id != traced.id && count.mentions(outer.iteration) {
                let (slope, rest) = count.split(outer.iteration)?;
                count = match slope.constant()? {
                    ..0 => rest,
                    _ => rest + slope * self.largest_count(outer)?,
                };
            }
        }
        count.atoms().into_iter().all(|atom| self.is_at_hand(atom)).then_some(count)
    }

    /// How many times quicker a loop may be than its operations suggest.
    fn lanes_in(&self, inner: &TracedLoop) -> i128 {
        let trace = &self.trace;
        let has_loop = trace.has_inner_loop(inner.id);
        let mut calls_library = false;
        inner.stmt.walk_exprs(&mut |node| {
            calls_library |=
                matches!(node.kind, ExprKind::Builtin(builtin, _) if !builtin.is_exact());
        });
        // A compiler may not reorder a sum of floats.
        let is_sum = |slot: &Slot| {
            matches!(slot, Slot::Local(..)) && trace.slot_type(*slot).float().is_some()
        };
        let is_in_step = |at: usize| {
            let access = &trace.accesses[at];
            let is_float = access.expr.ty.float().is_some();
            if let Some(input) = trace[access.location.object].scalar() {
                let is_changed = inner.written.contains(&Slot::Scalar(input));
                return access.writes || !is_float || !is_changed || is_covered(trace, at, inner);
            }
            access.location.offset.split(inner.iteration).is_some_and(|(step, rest)| {
                step.constant().is_some_and(|step| {
                    step.abs() <= 4 && !(step == 0 && access.writes && is_float)
                }) && rest.atoms().into_iter().all(|atom| trace.atoms.is_regular(atom))
            })
        };
        let may_vectorise = inner.count.is_some()
            && !has_loop
            && !calls_library
            && !inner.written.iter().any(is_sum)
            && inner.accesses.clone().all(is_in_step);
        if may_vectorise { LANES } else { 1 }
    }
}
