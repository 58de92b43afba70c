//! Integer polynomials over named unknowns, conditions on them, and what can be proved of both.

mod atoms;
mod cond;
mod hull;
mod poly;
mod prover;
mod separable;

pub use atoms::{Atom, AtomKind, Atoms, INPUT_LIMIT};
pub use cond::Cond;
pub use hull::Piece;
pub use poly::{AtomId, Monomial, Poly};
