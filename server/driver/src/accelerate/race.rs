//! Judges by pairs of runs whether a change has made a program faster. Nothing here reads a clock.

use itertools::Itertools;

/// A change has to leave at most this much of the time.
pub const WORTHWHILE: f64 = 0.95;
/// One that leaves less than this in each of three pairs is no accident.
const CLEAR: f64 = 0.8;
/// The pairs that a change has to win, of how many. By chance, one that gains nothing passes in under 6% of
/// races if noise drowns the margin, and hardly ever if it does not.
const ENOUGH: [(usize, usize); 3] = [(5, 5), (7, 8), (9, 11)];

/// The seconds of runs that have taken turns, so that any other load has fallen on both alike.
#[derive(Clone, Debug, Default)]
pub struct Race {
    pub before: Vec<f64>,
    pub after: Vec<f64>,
}

fn least(times: &[f64]) -> f64 {
    times.iter().copied().fold(f64::INFINITY, f64::min)
}

pub fn median(times: &[f64]) -> f64 {
    let sorted = times.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0
}

impl Race {
    /// What is left of the time.
    pub fn ratio(&self) -> f64 {
        median(&self.after) / median(&self.before)
    }

    /// Whether the change pays, or `None` if that takes another pair.
    pub fn verdict(&self) -> Option<bool> {
        let pairs = self.before.len();
        let wins = self
            .before
            .iter()
            .zip(&self.after)
            .filter(|&(before, after)| *after < WORTHWHILE * before)
            .count();
        let (most_wins, most_pairs) = ENOUGH[ENOUGH.len() - 1];
        if pairs - wins > most_pairs - most_wins || (pairs >= 2 && wins == 0) {
            return Some(false);
        }
        let is_clear =
            pairs == 3 && self.after.iter().all(|&after| after < CLEAR * least(&self.before));
        // Noise only adds time, so the best runs have to agree.
        let is_steady =
            || self.ratio() < WORTHWHILE && least(&self.after) < WORTHWHILE * least(&self.before);
        match is_clear
            || (ENOUGH.iter().any(|&(won, of)| wins >= won && pairs <= of) && is_steady())
        {
            true => Some(true),
            false => (pairs >= most_pairs).then_some(false),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The verdict, and after how many pairs.
    fn judged(pairs: impl IntoIterator<Item = (f64, f64)>) -> (bool, usize) {
        let mut race = Race::default();
        let verdict = pairs.into_iter().find_map(|(before, after)| {
            race.before.push(before);
            race.after.push(after);
            race.verdict()
        });
        (verdict.unwrap(), race.before.len())
    }

    #[test]
    fn a_clear_result_takes_few_runs_and_a_close_one_more() {
        let steadily = |after| judged(std::iter::repeat((1.0, after)));
        assert_eq!(
            [0.5, 0.9, 0.97, 1.5].map(steadily),
            [(true, 3), (true, 5), (false, 2), (false, 2)]
        );
    }

    #[test]
    fn one_disturbed_run_decides_nothing() {
        assert_eq!(judged([(1.0, 3.0)].into_iter().chain([(1.0, 0.5); 9])), (true, 8));
        assert_eq!(judged([(3.0, 1.0)].into_iter().chain([(1.0, 1.0); 9])), (false, 4));
        // The change is slower, and has only been luckier.
        assert!(!judged([(1.0, 1.1)].into_iter().chain([(2.0, 1.1); 10])).0);
    }

    #[test]
    fn noise_seldom_passes_for_a_gain_or_hides_a_large_one() {
        let mut seed = 1u64;
        let mut noise = || {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            1.0 + 0.5 * (seed >> 40) as f64 / f64::from(1 << 24)
        };
        let mut passes = |after: f64| {
            (0..1000)
                .filter(|_| judged(std::iter::repeat_with(|| (noise(), after * noise()))).0)
                .count()
        };
        assert!(passes(1.05) < 10 && passes(0.6) > 990);
    }
}
