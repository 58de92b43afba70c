//! Loops that kernlift has rewritten so that a value which iterations hand on comes from a table.

use crate::{Expr, StmtId, VarId};

/// A thread takes a run of consecutive iterations. What the `opening` sets, it sets only at the start
/// of a run, and each iteration then hands that on to the next.
#[derive(Clone, Debug)]
pub struct Runs {
    /// That of all but the last.
    pub length: u64,
    /// Which run an iteration belongs to. No statement declares it.
    pub number: VarId,
    /// How many runs the tables have room for.
    pub count: Expr,
    /// The first statements of the body, each an assignment to a scalar.
    pub opening: Vec<StmtId>,
    /// Its last statements, which count only at the end of a run, and store in that run's own elements.
    pub closing: Vec<StmtId>,
    pub cursors: Vec<Cursor>,
    /// Whether another kernel has to come to the same decisions, so that both must round alike.
    pub is_repeated: bool,
    /// Whether a table holds floating-point sums that were added up in another order.
    pub is_reordered: bool,
    /// A clause on each value, for people.
    pub descriptions: Vec<String>,
}

/// An integer or a pointer that only moves one way, and of which each run starts with the loop's own value.
#[derive(Clone, Debug)]
pub struct Cursor {
    /// The statement of the opening that sets it.
    pub start: StmtId,
    /// Its lowest and its highest value. A pointer's count from where the loop finds it.
    pub ends: [Expr; 2],
    pub falls: bool,
}
