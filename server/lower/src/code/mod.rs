//! The user's code as kernel IR, with its meaning kept on either side.

mod expressions;
mod floats;
mod functions;
pub mod literals;
pub mod macros;
mod places;
mod rare;
mod rounding;
mod speculation;
pub mod statements;
pub mod types;
pub mod wrapping;
