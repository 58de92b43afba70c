//! What threads keep track of, so that the launcher can tell whether another order has changed more
//! than a result's last digits. If it may have, the launch is taken back and the loop runs.

use std::collections::{BTreeSet, HashMap, HashSet};

use kernlift_analysis::{
    Access, Fold, FrameId, InputId, ObjectId, Purpose, Role, Update, is_covered,
};
use kernlift_ir::{BinaryOp, Builtin, Expr, ExprId, ExprKind, FloatType, IntType, Type, UnaryOp};

use crate::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hazard {
    /// A floating-point sum overflows in some order.
    Sum,
    /// A product in a scalar overflows or underflows, in the loop's order or the kernel's.
    Product,
    /// The same for products in an array, which threads update in any order.
    AtomicProduct,
    /// A call that the loop may never make does not end.
    EndlessCall,
}

#[derive(Clone, Debug)]
pub struct Monitor {
    pub hazard: Hazard,
    /// That of the numbers that it keeps.
    pub ty: Type,
    /// The scalars and arrays that it watches.
    pub objects: BTreeSet<ObjectId>,
}

#[derive(Clone, Debug, Default)]
pub struct Monitors {
    pub all: Vec<Monitor>,
    /// The operands that go into a sum or a product, each with the position of its monitor.
    pub operands: HashMap<(FrameId, ExprId), usize>,
    /// The operations of reordered sums and products. On integers they may overflow, and have to wrap.
    pub reordered: HashSet<(FrameId, ExprId)>,
}

fn largest_exponent(ty: &Type) -> i32 {
    match ty.float() {
        Some(FloatType::Single) => f32::MAX_EXP,
        Some(FloatType::Double) => f64::MAX_EXP,
        None => 64,
    }
}

/// A power of two that no finite value of an expression exceeds.
fn exponent_bound(expr: &Expr) -> i32 {
    let bound = match &expr.kind {
        ExprKind::Float { value, .. } => value.abs().max(1.0).log2().ceil() as i32,
        ExprKind::Convert { operand, .. } | ExprKind::Unary(UnaryOp::Negate, operand) => {
            exponent_bound(operand)
        }
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Subtract, a, b) | ExprKind::Choice(_, a, b) => {
            exponent_bound(a).max(exponent_bound(b)) + 1
        }
        ExprKind::Binary(BinaryOp::Multiply, a, b) => exponent_bound(a) + exponent_bound(b),
        ExprKind::Builtin(Builtin::Math(function, _), operands)
            if matches!(function.name, "fabs" | "sqrt") =>
        {
            exponent_bound(&operands[0])
        }
        _ => i32::MAX,
    };
    if expr.ty.float().is_some() { bound.min(largest_exponent(&expr.ty)) } else { 64 }
}

/// Whether 2^38 such terms together stay below half of the last digit of the largest `sum`.
fn is_negligible(term: &Expr, sum: &Type) -> bool {
    let digits = match sum.float() {
        Some(FloatType::Single) => f32::MANTISSA_DIGITS,
        _ => f64::MANTISSA_DIGITS,
    };
    exponent_bound(term) + 38 < largest_exponent(sum) - digits as i32
}

impl Monitors {
    /// Sums of one type share a monitor, as do the arrays' products.
    fn add(&mut self, hazard: Hazard, ty: &Type, object: ObjectId) -> usize {
        let is_shared = |monitor: &Monitor| {
            monitor.hazard == hazard
                && monitor.ty.same_as(ty)
                && (hazard != Hazard::Product || monitor.objects.contains(&object))
        };
        let at = self.all.iter().position(is_shared).unwrap_or(self.all.len());
        if at == self.all.len() {
            self.all.push(Monitor { hazard, ty: ty.unqualified(), objects: BTreeSet::new() });
        }
        self.all[at].objects.insert(object);
        at
    }

    pub fn find(&self, hazard: Hazard) -> Option<usize> {
        self.all.iter().position(|monitor| monitor.hazard == hazard)
    }
}

impl<'p> Plan<'p> {
    /// Whether each group of threads hands the launcher a partial result.
    pub fn has_partials(&self) -> bool {
        !(self.combined.is_empty() && self.monitors.all.is_empty())
    }

    fn is_reduction(&self, input: InputId) -> bool {
        self.scalars.get(&input).is_some_and(|scalar| matches!(scalar.role, Role::Reduction { .. }))
    }

    /// The update that accumulates into a scalar, or the first of several.
    pub fn update_of(&self, input: InputId) -> Option<&Update<'p>> {
        let scalar = self.scalars.get(&input).filter(|_| self.is_reduction(input))?;
        self.trace.accesses_of(scalar.object).find_map(|(_, access)| match access.purpose {
            Purpose::Accumulator(at) => Some(&self.trace.updates[at]),
            _ => None,
        })
    }

    /// Whether some values, such as NaN, make a result depend on the order, so that threads watch for them.
    pub fn may_be_unordered(&self, input: InputId) -> bool {
        let role = self.scalars.get(&input).map(|scalar| &scalar.role);
        matches!(role, Some(Role::Reduction { fold: Fold::Extreme(extreme), .. }) if extreme.takes_nan)
            || self.update_of(input).is_some_and(|update| update.sentinel.is_some())
    }

    /// Whether a loop that the selected one may never reach could go on for ever.
    pub(crate) fn may_not_end(&self, traced: usize) -> bool {
        let traced = &self.trace.loops[traced];
        self.speculation.includes_call(traced.frame) && !self.trace.is_counted(traced)
    }

    pub(crate) fn place_monitors(&mut self) {
        let (trace, mut monitors) = (&self.trace, Monitors::default());
        for access in trace.accesses.iter().filter(|access| access.writes) {
            let (object, ty) = (access.location.object, &access.expr.ty);
            let is_scalar = trace[object].scalar().is_some_and(|input| self.is_reduction(input));
            let Purpose::Accumulator(at) = access.purpose else { continue };
            let hazard = match trace.updates[at].fold {
                _ if !is_scalar && !self.sharing.is_atomic(access) => continue,
                Fold::Operator(BinaryOp::Add) => Hazard::Sum,
                Fold::Operator(BinaryOp::Multiply) if is_scalar => Hazard::Product,
                Fold::Operator(BinaryOp::Multiply) => Hazard::AtomicProduct,
                _ => continue,
            };
            for (link, operand) in trace.updates[at].links() {
                monitors.reordered.insert((access.frame, link.id));
                if ty.float().is_some() && !(hazard == Hazard::Sum && is_negligible(operand, ty)) {
                    let monitor = monitors.add(hazard, ty, object);
                    monitors.operands.insert((access.frame, operand.id), monitor);
                }
            }
        }
        if (0..trace.loops.len()).any(|traced| self.may_not_end(traced)) {
            let is_result = |input: InputId| self.is_reduction(input) || trace.runs().is_some();
            for (_, scalar) in self.scalars.iter().filter(|(input, _)| is_result(**input)) {
                monitors.add(Hazard::EndlessCall, &IntType::INT.into(), scalar.object);
            }
        }
        self.monitors = monitors;
    }

    /// The arrays that the loop needs as they were, if it takes over after the kernel has run. With
    /// a rare path it needs all, which the runtime sees to.
    pub fn arrays_to_back_up(&self) -> Vec<ObjectId> {
        let (trace, outer) = (&self.trace, self.trace.outermost());
        let reads_old =
            |(at, access): (usize, &Access)| !access.writes && !is_covered(trace, at, outer);
        let is_needed = |&object: &ObjectId| {
            !self.monitors.all.is_empty()
                && !trace.has_flag()
                && trace[object].table().is_none()
                && trace.is_written(object)
                && trace.accesses_of(object).any(reads_old)
        };
        self.buffers.keys().copied().filter(is_needed).collect()
    }
}
