//! What a launcher has to know of the program's other threads, for the sake of a directive.

use super::Printer;
use crate::text::Code;

impl Printer<'_> {
    /// The tests, each with its meaning.
    pub(super) fn thread_tests(&self) -> Vec<(Code, &'static str)> {
        let mut tests = Vec::new();
        if !self.is_step && self.plan.synchronises().is_some() {
            tests.push((
                Code::atom("kernlift_is_alone()"),
                "no other thread can update the shared data",
            ));
        }
        if self.plan.needs_team() {
            tests.push((Code::atom("kernlift_has_team()"), "OpenMP would use several threads"));
        }
        tests
    }
}
