//! The typed program that front ends produce and later stages read.
//!
//! Names are resolved, every conversion is a node, control flow is structured, and every node has
//! a span. Lowering never fails: what a front end cannot represent becomes an `Unsupported` node,
//! which matters only to a loop that reaches it.

mod builtin;
mod bytecode;
mod code;
mod directive;
mod dump;
mod edit;
mod escapes;
mod expr;
mod footprint;
pub mod frontend;
mod generated;
mod language;
pub mod limits;
mod numbering;
mod objects;
mod program;
mod refusal;
mod runs;
mod source;
mod stmt;
mod symbols;
mod types;
mod variants;

pub use builtin::{Builtin, MathFunction};
pub use bytecode::{Access, Bytecode, Compiled};
pub use code::Code;
pub use directive::{
    Allotment, Construct, Dialect, Directive, Distribution, Ownership, Promise, Schedule, Section,
    TeamSize,
};
pub use dump::Dump;
pub use edit::{edit_expr, edit_exprs, edit_stmt};
pub use escapes::Escapes;
pub use expr::{BinaryOp, Expr, ExprId, ExprKind, Initializer, Origin, UnaryOp, Unsupported};
pub use footprint::{Convention, Footprint, Linkage, Pin, Provenance};
pub use generated::{is_generated, is_runtime, split_preface};
pub use language::{Bindings, Language};
pub use numbering::LastIds;
pub use objects::{Atomic, ObjectClass, ObjectMember, Objects};
pub use program::{
    Definition, FuncId, Function, FunctionSite, Program, Prototype, Storage, Var, VarId,
};
pub use refusal::{Note, Refusal, Uncallable};
pub use runs::{Cursor, Runs};
pub use source::{FileId, SourceFile, Span, same_length_text};
pub use stmt::{
    Assertion, BlockAssertion, Comments, Declaration, Loop, LoopKind, Stmt, StmtId, StmtKind,
    SwitchCase,
};
pub use symbols::{
    DeviceForm, Extended, FunctionAddress, LocalStatic, Logger, Native, PrivateVariable, Route,
    StandIn, Symbols,
};
pub use types::{
    Field, FloatType, IntType, Layout, Length, Rank, Record, RecordId, Shared, Type, TypeCause,
    TypeKind, UnsupportedType,
};
pub use variants::Variants;
