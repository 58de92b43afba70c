//! What the rest of kernlift asks of a language.
//!
//! A [`Frontend`] parses a file into a [`Unit`], which lowers one function at a time. Each method
//! with a default is about something that not every language has.

use std::any::Any;
use std::ops::Range;
use std::path::{Path, PathBuf};

use crate::{
    Construct, Dialect, Footprint, FunctionSite, Linkage, Program, Refusal, SourceFile, Span, Stmt,
    StmtKind,
};

/// It is made with its way to the project's other files, which lives for `'p`.
pub trait Frontend<'p> {
    fn reads(&self, path: &Path) -> bool;
    /// Fails, with the cause, only for a file that cannot be read in the language at all.
    fn parse(&self, file: SourceFile) -> Result<Box<dyn Unit + 'p>, String>;
}

/// How a program reaches its generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// It includes a header, and is linked with the kernel.
    Header,
    /// It calls a class, which loads a library through JNI.
    Jni,
}

/// What a lowered function rests on, in a form that only its front end reads.
pub type Basis = Box<dyn Any + Send + Sync>;

/// A parsed file. It describes the project's other files as they were when it first read them.
pub trait Unit {
    fn binding(&self) -> Binding;

    /// Each before those in it.
    fn functions(&self) -> &[FunctionSite];

    /// Lowers a function, and every other that its loops or the statements of `block` can reach.
    fn lower(&self, function: usize, block: Option<Span>) -> Box<dyn Lowered>;

    /// Whether the file has an identifier or a macro of this name.
    fn mentions(&self, name: &str) -> bool;

    /// Lowers a function, with what that rests on if the unit can tell whether it [still holds](Unit::upholds).
    fn lower_with_basis(&self, function: usize) -> (Box<dyn Lowered>, Option<Basis>) {
        (self.lower(function, None), None)
    }

    /// Whether nothing in a basis, which may be from an earlier version of the file, has changed.
    fn upholds(&self, _basis: &Basis) -> bool {
        false
    }

    /// Whether one function's text may hold another, as with lambdas. Else a macro has written both.
    fn has_nested_functions(&self) -> bool {
        false
    }

    /// Why no loop of the file can move, though it may call hand-written kernels.
    fn refusal(&self) -> Option<Refusal> {
        None
    }

    /// The first words of the loops that have no keyword.
    fn unmarked_loops(&self) -> Vec<Range<usize>> {
        Vec::new()
    }

    /// The offsets in a function at which a macro may begin a loop.
    fn loops_in_macros(&self, _function: usize) -> Vec<usize> {
        Vec::new()
    }

    /// The guards of earlier extractions, where their tests are more than a call.
    fn guards(&self) -> Vec<GuardSite> {
        Vec::new()
    }

    /// A file with headers, and then those. One that is built in has no absolute path.
    fn files(&self) -> &[SourceFile] {
        &[]
    }

    /// The directives of those files, in order.
    fn directives(&self) -> Vec<WrittenDirective> {
        Vec::new()
    }

    /// Whether anything within `span` reaches the compiler, and is not switched off by `#if`.
    fn compiles(&self, _span: Span) -> bool {
        true
    }

    /// The start of the line at which an `#include` for a function belongs.
    fn include_offset(&self, _function: usize) -> Option<usize> {
        None
    }

    /// The tokens after preprocessing, without the standard headers.
    fn preprocessed(&self) -> Option<Vec<String>> {
        None
    }

    /// A name that changes with the code, for [`Pin::Linked`](crate::Pin::Linked).
    fn symbol(&self) -> Option<String> {
        None
    }

    fn package(&self) -> Option<String> {
        None
    }

    /// The name by which the JVM runs the file.
    fn main_class(&self) -> Option<String> {
        None
    }
}

/// One function in the IR, with what it calls.
pub trait Lowered {
    fn program(&self) -> &Program;

    /// What the statements at `selected` take for granted. Refuses where that is unknown, and where
    /// no guard fits around them.
    fn footprint(&self, selected: Span) -> Result<Footprint, Refusal>;

    /// Whether the statements at `selected` may be read further once they are [lowered](Unit::lower) as the block.
    fn needs_focus(&self, _selected: Span) -> bool {
        false
    }

    /// Where a guard around `selected` begins: before the pragmas or the labels that belong to it.
    fn guard_start(&self, selected: Span) -> usize;

    /// The start of the `if` or the loop whose whole body is at `selected`, given its `parent` in the IR.
    fn unbraced_parent(&self, _selected: Span, parent: Option<&Stmt>) -> Option<usize> {
        let parent =
            parent.filter(|stmt| matches!(stmt.kind, StmtKind::If { .. } | StmtKind::Loop(_)));
        parent.map(|stmt| stmt.span.start as usize)
    }

    /// For a manifest. A language whose programs check something else has none.
    fn dependencies(&self, _selected: Span) -> Option<Dependencies> {
        None
    }

    /// A refusal as the language's users should see it, without advice that they cannot follow.
    fn advised(&self, refusal: Refusal) -> Refusal {
        refusal
    }
}

/// A directive before its names are resolved.
#[derive(Clone, Debug)]
pub struct WrittenDirective {
    pub dialect: Dialect,
    pub name: String,
    pub constructs: Vec<Construct>,
    pub span: Span,
    /// It lies in a branch that other flags would take.
    pub is_switched_off: bool,
    /// Why kernlift cannot follow it.
    pub problem: Option<String>,
}

/// The guard of an earlier extraction.
#[derive(Clone, Debug)]
pub struct GuardSite {
    /// `SaxpyKernel`.
    pub class: String,
    pub statement: Range<usize>,
    /// What the `!` applies to.
    pub call: Range<usize>,
    pub body: Range<usize>,
}

/// One source with its headers.
pub struct Copied {
    /// The source, and then its headers. Those that are built in have no absolute path.
    pub files: Vec<SourceFile>,
    /// Where its headers are looked for.
    pub folders: Vec<PathBuf>,
    /// Into `files`: each token, or use of a macro, of the declarations that the selection uses.
    pub spans: Vec<Span>,
    /// The functions that the selection and those declarations name, in order.
    pub calls: Vec<String>,
}

/// What some statements take from the program around them.
#[derive(Default)]
pub struct Dependencies {
    /// For the file being edited, and then for each other source that the statements use.
    pub copied: Vec<Copied>,
    /// What a program checks in its own symbols.
    pub linkages: Vec<Linkage>,
    /// The names by which an edit could come to read what the statements leave in the library.
    pub readers: Vec<&'static str>,
}
