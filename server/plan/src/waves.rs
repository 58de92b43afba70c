//! Wavefronts: a nest of which no loop is parallel, but each diagonal is.

use itertools::Itertools;
use kernlift_analysis::syntax::statements;
use kernlift_analysis::{Cond, Poly, Surroundings, Verdict, Wave, carried_against, survey};
use kernlift_ir::{Program, Stmt};

use crate::threads::{AXES, NOT_EMPTY};
use crate::{Plan, plan};

/// A steeper wave has too few iterations to be worth a launch.
const STEEPEST: i128 = 3;
/// A third loop with a fixed count below this is left to each thread.
const SHORTEST_LINE: i128 = 16;

pub(crate) fn is_parallel(program: &Program, stmt: &Stmt) -> bool {
    plan(program, stmt).is_ok_and(|mut plan| !plan.is_contended() && !plan.is_futile())
}

/// Waves are the last resort, as a parallel inner loop has more threads and fewer launches. So have
/// waves further inside, if these would leave a long loop to each thread.
pub(crate) fn waves<'p>(program: &'p Program, stmt: &'p Stmt) -> Option<Plan<'p>> {
    let last_loop = |outer: &'p Stmt| {
        statements(&outer.as_loop()?.body).pop().filter(|last| last.as_loop().is_some())
    };
    let inner = last_loop(stmt).filter(|inner| !is_parallel(program, inner))?;
    let found = plan_waves(program, stmt)?;
    let is_long = |left: &Stmt| {
        found
            .trace
            .loops
            .iter()
            .any(|traced| traced.stmt.id == left.id && is_line(traced.count.as_ref()))
    };
    let leaves_line = last_loop(found.traced(found.levels.last()?).stmt).is_some_and(is_long);
    (!leaves_line || waves(program, inner).is_none()).then_some(found)
}

fn is_line(count: Option<&Poly>) -> bool {
    count.is_some_and(|count| count.constant().is_none_or(|fixed| fixed >= SHORTEST_LINE))
}

/// Plans `selected` and one or two loops that end its body as waves, at the smallest skews that keep
/// the order of all accesses that meet.
pub(crate) fn plan_waves<'p>(program: &'p Program, selected: &'p Stmt) -> Option<Plan<'p>> {
    let (mut plan, surroundings) = Plan::new(survey(program, selected).ok()?);
    plan.skew = Some(0);
    plan.steps_in_condition().is_empty().then(|| plan.add_wave_level())??;
    let before = plan.trace.checkpoint();
    let is_deep = plan.add_wave_level().is_some() && is_line(Some(&plan.levels[AXES - 1].threads));
    if !(is_deep && plan.find_skews(&surroundings).is_some()) {
        plan.levels.truncate(2);
        plan.trace.roll_back(&before);
        plan.find_skews(&surroundings)?;
    }
    // A launch that has to be repeated would have to start from the first wave.
    plan.placed(&surroundings).ok().filter(|plan| plan.checked.is_empty())
}

impl Plan<'_> {
    fn add_wave_level(&mut self) -> Option<()> {
        let inner = self.next_level()?;
        self.trace.require(&Cond::at_least(&inner.threads, 1), NOT_EMPTY);
        self.levels.push(inner);
        Some(())
    }

    fn find_skews(&mut self, surroundings: &Surroundings) -> Option<()> {
        let innermost = self.traced(self.levels.last()?).clone();
        let dead = self.trace.object_ids().filter(|&object| {
            self.trace.is_written(object) && self.trace.is_dead(object, surroundings)
        });
        self.sharing.temporaries = dead.collect();
        let private = self.sharing.temporaries.iter().copied().filter(|&object| {
            self.may_be_private(object)
                && self.sharing.may_copy_for(&self.trace, object, &innermost)
        });
        self.sharing.temporaries = private.collect();
        let (mut inner, mut steepest) = (Poly::from(innermost.iteration), STEEPEST);
        if self.levels.len() == AXES {
            self.middle_skew = self.least_skew(1, &inner, STEEPEST)?;
            inner = inner + Poly::from(self.traced(&self.levels[1]).iteration) * self.middle_skew;
            steepest += STEEPEST * self.middle_skew;
        }
        self.skew = Some(self.least_skew(0, &inner, steepest)?);
        Some(())
    }

    /// The least by which the waves of a level's iteration have to follow those of the one before.
    fn least_skew(&mut self, level: usize, inner: &Poly, steepest: i128) -> Option<i128> {
        let wave = |skew| Wave { inner: inner.clone(), skew };
        self.keeps_order(level, &wave(steepest)).then_some(())?;
        // A further check would be one that passes only while the loops are short.
        let needed = self.trace.checkpoint();
        let flatter = (0..steepest).find(|&skew| {
            let is_free =
                self.keeps_order(level, &wave(skew)) && !self.trace.has_checks_since(&needed);
            self.trace.roll_back(&needed);
            is_free
        });
        flatter.or(Some(steepest))
    }

    /// Adds the checks that this takes, if it does.
    fn keeps_order(&mut self, level: usize, wave: &Wave) -> bool {
        let (trace, outer) = (&mut self.trace, self.levels[level].traced);
        let before = trace.checkpoint();
        let arrays = trace
            .object_ids()
            .filter(|&object| trace[object].scalar().is_none() && !self.sharing.is_copied(object));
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
