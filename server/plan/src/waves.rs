//! Wavefronts: a nest of which no loop is parallel, but each diagonal is.

use itertools::Itertools;
use kernlift_analysis::{Cond, Verdict, Wave, carried_against, survey};
use kernlift_ir::{Program, Stmt};

use crate::Plan;
use crate::threads::NOT_EMPTY;

/// A steeper wave has too few iterations to be worth a launch.
const STEEPEST: i128 = 3;

/// Plans `selected` and the loop that ends its body as waves, at the smallest skew that keeps the
/// order of all accesses that meet.
pub(crate) fn plan_waves<'p>(program: &'p Program, selected: &'p Stmt) -> Option<Plan<'p>> {
    let (mut plan, surroundings) = Plan::new(survey(program, selected).ok()?);
    plan.skew = Some(0);
    let inner = plan.steps_in_condition().is_empty().then(|| plan.next_level())??;
    plan.trace.require(&Cond::at_least(&inner.threads, 1), NOT_EMPTY);
    let iteration = plan.traced(&inner).iteration;
    plan.levels.push(inner);
    plan.skew =
        Some((0..=STEEPEST).find(|&skew| plan.keeps_order(Wave { inner: iteration, skew }))?);
    // A launch that has to be repeated would have to start from the first wave.
    plan.placed(&surroundings).ok().filter(|plan| plan.checked.is_empty())
}

impl Plan<'_> {
    /// Adds the checks that this takes, if it does.
    fn keeps_order(&mut self, wave: Wave) -> bool {
        let (trace, outer) = (&mut self.trace, self.levels[0].traced);
        let before = trace.checkpoint();
        let arrays = trace.object_ids().filter(|&object| trace[object].scalar().is_none());
        for object in arrays.collect_vec() {
            for (earlier, later) in trace.pairs(outer, object) {
                match carried_against(trace, outer, Some(wave), earlier, later) {
                    Verdict::Never => {}
                    Verdict::Unless(check) => {
                        let name = &trace[object].name;
                        trace.require(&check, &format!("the waves keep the order of {name}"));
                    }
                    Verdict::Possible | Verdict::Undecided => {
                        trace.roll_back(&before);
                        return false;
                    }
                }
            }
        }
        true
    }
}
