//! Tests of the front end through its interface. Several compare it with gcc and clang.

mod bases;
mod compilers;
mod footprints;
mod idioms;
mod lowering;
mod placement;
mod project;
mod surroundings;
mod units;
