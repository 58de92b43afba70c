//! A rough formula in the variables around a block, which its guard can evaluate.

use kernlift_ir::{BinaryOp, VarId};

use super::MOST;

/// A formula with more terms than this is cut short.
const MOST_TERMS: usize = 24;

#[derive(Clone, Debug, PartialEq)]
pub enum Amount {
    Number(i128),
    /// An integer variable from outside, as it is before the block.
    Variable(VarId),
    Operation(BinaryOp, Box<Amount>, Box<Amount>),
}

impl Amount {
    pub(super) fn with(self, op: BinaryOp, other: Amount) -> Amount {
        use {Amount::Number, BinaryOp::*};
        match (op, self, other) {
            (Divide, amount, Number(0 | 1))
            | (Add | Subtract, amount, Number(0))
            | (Multiply, amount, Number(1)) => amount,
            (Add, Number(0), amount) | (Multiply, Number(1), amount) => amount,
            (_, Number(a), Number(b)) => Number(op.apply(a, b).unwrap_or(a).clamp(-MOST, MOST)),
            // What is added to a size hardly matters.
            (Add | Subtract, amount, Number(-8..=8)) | (Add, Number(-8..=8), amount) => amount,
            (Add, a, b) if a == b => Number(2).with(Multiply, a),
            (Multiply, Number(a), Amount::Operation(Multiply, b, rest))
                if matches!(*b, Number(_)) =>
            {
                Number(a).with(Multiply, *b).with(Multiply, *rest)
            }
            (Add | Multiply, a, b)
                if a.terms() < b.terms() && a.terms() + b.terms() > MOST_TERMS =>
            {
                b
            }
            (_, a, b) if a.terms() + b.terms() > MOST_TERMS => a,
            (_, a, b) => Amount::Operation(op, a.into(), b.into()),
        }
    }

    fn terms(&self) -> usize {
        match self {
            Amount::Operation(_, left, right) => left.terms() + right.terms(),
            _ => 1,
        }
    }
}
