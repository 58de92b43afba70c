//! How long a nest takes on a GPU if one loop or another gives the threads, at typical sizes.
//! Times are in operations of one thread.

use std::collections::HashMap;

use kernlift_analysis::{Cond, Trace, TracedLoop};
use kernlift_ir::StmtId;

use super::{TYPICAL_COUNT, operations};
use crate::enclosing::Enclosing;
use crate::{Plan, Step};

const LAUNCH: f64 = 2000.0;
/// For a result, or for an element that the host touches.
const WAIT: f64 = 2.0 * LAUNCH;
/// The host's time for an operation.
const ON_HOST: f64 = 0.2;
/// This many threads keep a device busy, and that few leave nearly all of it idle.
pub(super) const MANY_THREADS: f64 = 16384.0;
const FEW_THREADS: f64 = 100.0;
/// The count of a loop that only the running program knows, by the number of such loops in its nest.
const OPEN_COUNTS: [f64; 3] = [1048576.0, 1024.0, 128.0];
/// The bounds that are tried for a count that follows an enclosing loop.
pub(super) const SMALL_COUNTS: [i128; 3] = [4, 16, 64];

/// The typical count of each loop of a nest.
pub(crate) struct Sizes(HashMap<StmtId, f64>);

fn around<'t, 'p>(
    trace: &'t Trace<'p>,
    inner: &'t TracedLoop,
) -> impl Iterator<Item = &'t TracedLoop<'p>> {
    trace.loops.iter().filter(|outer| trace.atoms.is_within(Some(inner.id), outer.id))
}

/// Whether the data that differ from one iteration to the next have no say in a loop's count.
fn is_steady(trace: &Trace, traced: &TracedLoop) -> bool {
    let is_fixed = |count| trace.atoms.is_fixed_in(count, trace.outermost().id);
    trace.is_counted(traced) || traced.count.as_ref().is_some_and(is_fixed)
}

/// Whether a loop is one of three in a nest that are not steady, as over one level of a grid. Fewer tend to be short.
fn is_of_grid(trace: &Trace, traced: &TracedLoop) -> bool {
    let is_within = |a: &TracedLoop, b: &TracedLoop| trace.atoms.is_within(Some(a.id), b.id);
    let nest =
        trace.loops.iter().filter(|other| is_within(other, traced) || is_within(traced, other));
    nest.filter(|other| !is_steady(trace, other)).count() > 2
}

impl Sizes {
    pub fn of(trace: &Trace) -> Sizes {
        let enclosing = Enclosing::of(trace);
        let known = |traced: &TracedLoop| {
            let is_long = is_steady(trace, traced) || is_of_grid(trace, traced);
            let Some(count) = traced.count.as_ref().filter(|_| is_long) else {
                return Some(TYPICAL_COUNT);
            };
            let exceeds = |limit: i128| traced.path.clone().and(Cond::at_least(count, limit + 1));
            let is_bound = |limit: &i128| enclosing.rules_out(exceeds(*limit));
            count.constant().or_else(|| {
                is_bound(&SMALL_COUNTS[2]).then(|| SMALL_COUNTS.into_iter().find(is_bound))?
            })
        };
        let known: HashMap<_, _> =
            trace.loops.iter().map(|traced| (traced.stmt.id, known(traced))).collect();
        let open =
            |inner| around(trace, inner).filter(|outer| known[&outer.stmt.id].is_none()).count();
        let depth = trace.loops.iter().map(open).max().unwrap_or(0).clamp(1, OPEN_COUNTS.len());
        let typical =
            |count: Option<i128>| count.map_or(OPEN_COUNTS[depth - 1], |count| count.max(1) as f64);
        Sizes(known.iter().map(|(&id, &count)| (id, typical(count))).collect())
    }

    pub(super) fn count(&self, traced: &TracedLoop) -> f64 {
        self.0.get(&traced.stmt.id).copied().unwrap_or(TYPICAL_COUNT as f64)
    }

    /// How often a loop's body runs in all.
    fn iterations(&self, trace: &Trace, inner: &TracedLoop) -> f64 {
        around(trace, inner).map(|outer| self.count(outer)).product()
    }

    /// The operations of the innermost loops among those that are `counted`.
    fn work(&self, trace: &Trace, counted: impl Fn(&TracedLoop) -> bool) -> f64 {
        let mut callees = HashMap::new();
        let loops =
            trace.loops.iter().filter(|inner| counted(inner) && !trace.has_inner_loop(inner.id));
        loops
            .map(|inner| {
                operations(trace.program, inner.stmt, &mut callees) as f64
                    * self.iterations(trace, inner)
            })
            .sum()
    }

    /// The launches of a plan, and the threads of each.
    fn launches(&self, plan: &Plan) -> (f64, f64) {
        let counts = plan.levels.iter().map(|level| self.count(plan.traced(level)));
        let launches = if plan.skew.is_some() { counts.clone().sum() } else { 1.0 };
        (launches, counts.product::<f64>() / launches)
    }

    pub fn fills_device(&self, plan: &Plan) -> bool {
        self.launches(plan).1 >= MANY_THREADS
    }

    /// Whether a plan has few threads, each with more to do than a launch for each would take.
    pub fn is_narrow(&self, plan: &Plan) -> bool {
        let threads = self.launches(plan).1;
        threads < FEW_THREADS
            && self.time(plan) > LAUNCH * (1.0 + self.count(plan.trace.outermost()))
    }

    /// Whether a plan has few threads, which would even have to take turns, as a few time steps do.
    pub fn is_crowded(&self, plan: &Plan) -> bool {
        plan.is_contended() && self.launches(plan).1 < FEW_THREADS
    }

    pub fn time(&self, plan: &Plan) -> f64 {
        let (launches, threads) = self.launches(plan);
        let wait = if plan.combined.is_empty() { 0.0 } else { WAIT };
        let work = self.work(&plan.trace, |_| true);
        let inspected = match () {
            _ if plan.sharing.conflict_checked.is_empty() || plan.spans.is_some() => 0.0,
            _ if !plan.has_rows() => work / super::RECALLS as f64,
            _ => work,
        };
        launches * LAUNCH + wait + ON_HOST * inspected + work / threads.clamp(1.0, MANY_THREADS)
    }

    /// The time of a nest that the host runs, but for those of its loops that are among `steps`.
    pub fn time_around(&self, trace: &Trace, steps: &[Step]) -> f64 {
        let step_of =
            |traced: &TracedLoop| steps.iter().find(|step| step.stmt.id == traced.stmt.id);
        let steps_around =
            |inner| around(trace, inner).filter(|outer| step_of(outer).is_some()).count();
        let launched =
            trace.loops.iter().filter(|inner| steps_around(inner) == 1).filter_map(|inner| {
                let each: f64 =
                    step_of(inner)?.stages.iter().map(|stage| self.time(&stage.plan)).sum();
                Some(each * self.iterations(trace, inner) / self.count(inner))
            });
        let touched = trace.accesses.iter().filter_map(|access| {
            let object = access.location.object;
            let is_result = trace[object].scalar().is_none() && trace.is_written(object);
            let inner = trace.loops_around(access).next().filter(|_| is_result)?;
            (steps_around(inner) == 0).then(|| WAIT * self.iterations(trace, inner))
        });
        let is_on_host =
            |inner: &TracedLoop| around(trace, inner).all(|outer| step_of(outer).is_none());
        launched.chain(touched).sum::<f64>() + ON_HOST * self.work(trace, is_on_host)
    }
}
