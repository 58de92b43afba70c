//! What the iterations did to one location, and whether that ties them together.

use crate::model::Operator;

/// How the iterations of a loop relate, on the input that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    /// They share nothing that changes, but for private variables, inductions, reductions and
    /// histograms.
    Independent,
    /// Several write one array element, and none reads another's value. Private copies could run
    /// such a loop on a device, provided that the last write wins.
    Overwrites,
    /// One reads a location that another writes.
    Dependent,
    /// Several statements, of whose loops nothing is known.
    Block,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// An update that commutes with every other by the same operator.
    Fold(Operator),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    first: Option<(usize, Access)>,
    last_writer: Option<usize>,
    several_iterations: bool,
    several_kinds: bool,
    /// Whether an iteration read it without having written it.
    exposed: bool,
}

impl History {
    pub fn record(&mut self, iteration: usize, access: Access) {
        let first = *self.first.get_or_insert((iteration, access));
        self.several_iterations |= iteration != first.0;
        self.several_kinds |= access != first.1;
        self.exposed |= access != Access::Write && self.last_writer != Some(iteration);
        if access != Access::Read {
            self.last_writer = Some(iteration);
        }
    }

    /// Whether several iterations use it, and it changes.
    pub fn is_shared(&self) -> bool {
        self.several_iterations && self.last_writer.is_some()
    }

    /// `variable` tells a variable of the function from memory behind a pointer.
    pub fn truth(&self, variable: bool) -> Truth {
        let folded = !self.several_kinds && matches!(self.first, Some((_, Access::Fold(_))));
        match (self.is_shared() && !folded, self.exposed) {
            (true, true) => Truth::Dependent,
            (true, false) if !variable => Truth::Overwrites,
            _ => Truth::Independent,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Access::{Fold, Read, Write};
    use super::Truth::{Dependent, Independent, Overwrites};
    use super::*;

    #[test]
    fn accesses_decide_the_truth() {
        let (add, xor) = (Fold(Operator::Add), Fold(Operator::BitXor));
        let table: [(&[(usize, Access)], Truth); 9] = [
            (&[(0, Read), (1, Read)], Independent),
            (&[(3, Read), (3, Write), (3, add)], Independent),
            (&[(0, add), (1, add)], Independent),
            (&[(0, Write), (0, Read), (1, Write), (1, add)], Overwrites),
            (&[(0, Write), (1, Read)], Dependent),
            (&[(0, Read), (1, Write)], Dependent),
            (&[(0, add), (1, xor)], Dependent),
            (&[(0, add), (1, add), (1, Read)], Dependent),
            (&[(0, Write), (1, add)], Dependent),
        ];
        for (accesses, expected) in table {
            let mut history = History::default();
            for &(iteration, access) in accesses {
                history.record(iteration, access);
            }
            assert_eq!(history.truth(false), expected, "{accesses:?}");
        }
    }
}
