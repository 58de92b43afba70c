//! How much input kernlift takes. docs/limits.md states the same to users.

pub const FILE_BYTES: usize = 16 << 20;
/// Of a C file with its headers, once macros are expanded.
pub const UNIT_TOKENS: usize = 3_000_000;
/// Of one use of a macro.
pub const MACRO_TOKENS: usize = 500_000;
/// Macros that use macros.
pub const MACRO_DEPTH: usize = 1000;
pub const INCLUDE_DEPTH: usize = 200;
/// Of statements and expressions together. Each operator of a chain, and each `else if`, is a level.
pub const NESTING: usize = 1000;
/// The stack that a thread needs to read code, since every stage recurses over the syntax. Pages that
/// are never touched cost nothing.
pub const STACK_BYTES: usize = 256 << 20;
/// Of one initialiser.
pub const INITIALIZER_TOKENS: usize = 600_000;
/// Of a struct, with those of the structs in it.
pub const MEMBERS: usize = 10_000;
pub const CALL_DEPTH: usize = 64;
/// In one loop, counting those in a function again for each call of that.
pub const CALLS: usize = 2000;
/// The same, where all but [`CALLS`] of them are among functions that only compute with numbers.
pub const PURE_CALLS: usize = 100_000;
/// The reads and writes of array elements in one loop, counted like calls.
pub const ACCESSES: usize = 2500;
/// The pairs of accesses to one array that have to be compared. Long conditions count extra.
pub const PAIRS: usize = 100_000;
/// The nodes of a Java method's syntax. The JVM's own limit on a method is lower.
pub const METHOD_NODES: usize = 200_000;
/// The `case` labels of one `switch`.
pub const CASES: usize = 512;
