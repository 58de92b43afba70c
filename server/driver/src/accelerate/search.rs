//! Which code to try next: what promises most, and of that the widest.

use std::path::PathBuf;

use crate::profile::Coverage;

/// A narrower candidate comes first only if it promises this much more of the program's time.
const MARGIN: f64 = 0.02;
/// No candidate with less is worth a build, however little time is left.
const LEAST_SHARE: f64 = 0.01;
/// The search ends after this many trials in vain.
const MOST_FAILURES: usize = 6;

/// What planning says of a candidate.
#[derive(Clone, Debug, Default)]
pub struct Promise {
    /// The part of the program's time that it may save.
    pub worth: f64,
    /// The samples in its kernels.
    pub moved: Coverage,
    /// The places of those that may change last digits.
    pub inexact: Vec<(PathBuf, usize)>,
    /// Whether something in it holds it back that a narrower one may lack.
    pub has_shortfalls: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Setback {
    /// It cannot be built, or does something else.
    Faulty,
    /// Its inexact kernels change results too much.
    Inexact,
    NoFaster,
    /// `auto` leaves it on the CPU, as it would all that lies in it.
    Unused,
}

#[derive(Clone, Debug, Default)]
pub enum State {
    #[default]
    Unplanned,
    Refused,
    Planned(Promise),
    Failed(Promise, Setback),
    Kept(Promise),
}

pub struct Candidate {
    pub is_loop: bool,
    pub share: f64,
    pub coverage: Coverage,
    pub state: State,
}

pub struct Search {
    /// The largest share first, and each before those in it.
    pub candidates: Vec<Candidate>,
    /// What runs in kernels, or behind an earlier guard. A function that a block only calls may gain one of its own.
    pub taken: Coverage,
    /// The part of the time that a candidate has to promise.
    pub least: f64,
}

impl Search {
    pub fn is_exhausted(&self) -> bool {
        let failures =
            self.candidates.iter().filter(|found| matches!(found.state, State::Failed(..)));
        failures.count() >= MOST_FAILURES
    }

    /// Whether `auto` has had no use for something around these samples.
    pub fn is_unused(&self, coverage: &Coverage) -> bool {
        let mut unused = self
            .candidates
            .iter()
            .filter(|it| matches!(it.state, State::Failed(_, Setback::Unused)));
        unused.any(|tried| coverage.is_subset(&tried.coverage))
    }

    /// Whether the same inexact kernels have failed, or about the same ones have been no faster though nothing
    /// held them back.
    pub fn is_foregone(&self, promise: &Promise) -> bool {
        self.candidates.iter().any(|tried| match &tried.state {
            State::Failed(earlier, Setback::Inexact) => {
                !earlier.inexact.is_empty()
                    && earlier.inexact.iter().all(|place| promise.inexact.contains(place))
            }
            State::Failed(earlier, Setback::NoFaster) => {
                !earlier.has_shortfalls
                    && promise.moved.is_subset(&earlier.moved)
                    && promise.worth > earlier.worth - MARGIN
            }
            _ => false,
        })
    }

    /// Plans only those candidates whose shares leave them a chance. `plan` gives `None` for a refusal.
    pub fn next<E>(
        &mut self,
        mut plan: impl FnMut(usize) -> Result<Option<Promise>, E>,
    ) -> Result<Option<(usize, Promise)>, E> {
        let (mut best, least) = (None::<(usize, Promise)>, self.least.max(LEAST_SHARE));
        let mut most = 0f64;
        for number in 0..self.candidates.len() {
            let Candidate { share, coverage, .. } = &self.candidates[number];
            let needed = best.as_ref().map_or(least, |(wider, promise)| {
                let wider = &self.candidates[*wider];
                // Statements in a row need not take in one that adds next to nothing, such as a set-up.
                let has_ballast = !wider.is_loop && *share < wider.share - MARGIN / 2.0;
                if has_ballast { least.max(most - MARGIN) } else { promise.worth + MARGIN }
            });
            if *share < needed || !coverage.is_disjoint(&self.taken) || self.is_unused(coverage) {
                continue;
            }
            let candidate = &mut self.candidates[number];
            if let State::Unplanned = candidate.state {
                candidate.state = plan(number)?.map_or(State::Refused, State::Planned);
            }
            if let State::Planned(promise) = &self.candidates[number].state
                && promise.worth >= needed
                && !self.is_foregone(promise)
            {
                most = most.max(promise.worth);
                best = Some((number, promise.clone()));
            }
        }
        Ok(best)
    }

    pub fn keep(&mut self, number: usize, promise: Promise) {
        self.taken.extend(&promise.moved);
        self.candidates[number].state = State::Kept(promise);
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;

    /// Each candidate has some of 100 samples, and moves some of those; one with more is no loop. The first sample
    /// is in an inexact kernel. Gives the order of the trials, which
    /// end as `fail` says, and the candidates that were planned.
    fn trials(
        all: &[(Range<usize>, Option<Range<usize>>)],
        fail: impl Fn(usize) -> Option<Setback>,
    ) -> [Vec<usize>; 2] {
        let candidate = |(samples, _): &(Range<usize>, _)| Candidate {
            is_loop: samples.end <= 100,
            share: samples.len() as f64 / 100.0,
            coverage: samples.clone().collect(),
            state: State::Unplanned,
        };
        let mut search = Search {
            candidates: all.iter().map(candidate).collect(),
            taken: Coverage::new(),
            least: 0.05,
        };
        let (mut tried, mut planned) = (Vec::new(), Vec::new());
        let mut plan = |number: usize| {
            planned.push(number);
            let promise = |moved: Range<usize>| Promise {
                worth: moved.len() as f64 / 100.0,
                inexact: Vec::from_iter(moved.contains(&0).then(Default::default)),
                moved: moved.collect(),
                has_shortfalls: false,
            };
            Ok::<_, ()>(all[number].1.clone().map(promise))
        };
        while let Some((number, promise)) = search.next(&mut plan).unwrap() {
            tried.push(number);
            match fail(number) {
                Some(setback) => search.candidates[number].state = State::Failed(promise, setback),
                None => search.keep(number, promise),
            }
        }
        [tried, planned]
    }

    /// A refused loop around a time loop with two steps, a loop after that, and a trivial one.
    const PROGRAM: [(Range<usize>, Option<Range<usize>>); 7] = [
        (0..100, None),
        (0..80, Some(0..79)),
        (0..79, Some(0..79)),
        (0..50, Some(0..50)),
        (50..79, Some(50..79)),
        (80..97, Some(80..97)),
        (97..100, Some(97..100)),
    ];

    #[test]
    fn the_widest_block_comes_first_and_nothing_in_it_is_planned() {
        assert_eq!(trials(&PROGRAM, |_| None), [vec![1, 5], vec![0, 1, 5]]);
    }

    #[test]
    fn narrower_ones_follow_a_failure_unless_they_would_end_alike() {
        let after = |setback: Setback| {
            trials(&PROGRAM, |number| (number < 3).then(|| setback.clone()))[0].clone()
        };
        assert_eq!(after(Setback::Faulty), [1, 2, 3, 4, 5]);
        assert_eq!(after(Setback::NoFaster), [1, 3, 4, 5]);
        assert_eq!(after(Setback::Inexact), [1, 4, 5]);
        assert_eq!(after(Setback::Unused), [1, 5]);
    }

    #[test]
    fn a_set_up_is_left_out_but_a_loops_own_host_code_is_not() {
        let first = |all: &[_]| trials(all, |_| None)[0][0];
        assert_eq!(first(&[(1..101, Some(1..91)), (1..95, Some(1..90)), (1..90, Some(1..90))]), 1);
        assert_eq!(first(&[(1..101, Some(1..100)), (1..95, Some(1..90))]), 0);
    }

    #[test]
    fn a_block_that_leaves_the_hot_loop_on_the_host_gives_way_to_that() {
        assert_eq!(trials(&[(0..100, Some(90..100)), (0..90, Some(0..90))], |_| None)[0], [1]);
    }
}
