//! Loop transformations, from IR to IR, one to a file.
//!
//! Each looks only at the shape of the code, and says what else has to hold for its result to mean
//! the same. `plan` puts the result in a copy of the program ([`kernlift_ir::Program::replace`]), and
//! has the one dependence test judge it there. What a transformation keeps, keeps its ID.

mod counted;
mod distribute;
mod fission;
mod fuse;
mod inline;
mod interchange;
mod nest;
mod sink;
mod slice;
mod split;

pub use counted::{Counted, Limit};
pub use distribute::{assignments, distribute};
pub use fission::fission;
pub use fuse::{fuse, may_follow};
pub use inline::inline;
pub use interchange::{Interchange, interchanges_at};
pub use nest::Header;
pub use sink::{Sunk, sink};
pub use slice::slice;
pub use split::Splitter;
