//! The Java front end: parses a file and lowers its methods to the IR.
//!
//! Where Java's operators differ from C's, the IR gets the difference spelled out, mostly as a call
//! of a method in `library.java`. Only wrapping and exceptions are left to later stages, which
//! [`kernlift_ir::Language`] tells of them.

mod assigned;
mod bytecode;
mod classes;
mod footprint;
mod frontend;
mod library;
mod literal;
mod locals;
mod lower;
mod shapes;
mod stream;
mod syntax;
mod types;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_ir::frontend::GuardSite;
use kernlift_ir::{FileId, Footprint, FunctionSite, Program, Refusal, SourceFile, Span};

use crate::classes::{Classes, Found};
use crate::footprint::Trail;
pub use crate::frontend::Java;
use crate::shapes::{Guard, function_body, function_name, is_loop};
use crate::stream::Stream;
use crate::syntax::{File, Syntax};

/// The front end's only way to the outside.
pub trait Files {
    /// The editor's buffer, or else the saved file.
    fn read(&self, path: &Path) -> Option<Arc<[u8]>>;
    /// Everything in the folder of `path`.
    fn neighbours(&self, path: &Path) -> Vec<PathBuf>;
}

pub fn is_java_source(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "java")
}

/// A parsed file. It describes the project's other files as they were when it first read them.
pub struct Unit {
    file: Arc<File>,
    sites: Vec<FunctionSite>,
    found: Found,
}

impl Unit {
    /// Fails, with the cause, only for a file that cannot be read as Java at all.
    pub fn parse(source: SourceFile) -> Result<Unit, String> {
        let file = File::read(source)?;
        let functions = file.root().descendants().filter(|node| function_body(*node).is_some());
        let sites = functions.map(|node| FunctionSite {
            name: function_name(node),
            span: lower::span(FileId::MAIN, node.range()),
        });
        Ok(Unit { sites: sites.collect(), file: Arc::new(file), found: Found::default() })
    }

    /// Each before the lambdas and the classes' methods in it.
    pub fn functions(&self) -> &[FunctionSite] {
        &self.sites
    }

    /// Lowers `functions()[index]`, and every method that its loops or `block` can reach.
    pub fn lower(&self, index: usize, block: Option<Span>, files: &dyn Files) -> Lowered {
        let arena = typed_arena::Arena::new();
        let classes = Classes { main: &self.file, files, found: &self.found, arena: &arena };
        let mut nodes = self.file.within(self.sites[index].span.range());
        let function =
            nodes.find(|node| function_body(*node).is_some()).expect("it was found there");
        let (program, trail) = lower::lower(classes, function, block);
        Lowered { program, trail, block, file: self.file.clone() }
    }

    /// Whether the file has an identifier of this name.
    pub fn mentions(&self, name: &str) -> bool {
        self.file.root().descendants().any(|node| node.text() == name)
    }

    pub fn package(&self) -> Option<String> {
        self.file.package()
    }

    /// The binary name of a class at the top of the file that has a `main`.
    pub fn main_class(&self) -> Option<String> {
        let has_main = |class: &Syntax| {
            classes::members(*class)
                .any(|member| member.kind() == "method_declaration" && member.name() == "main")
        };
        let name = self.file.root().children().find(has_main)?.name();
        Some(self.package().map_or(name.to_owned(), |package| format!("{package}.{name}")))
    }

    pub fn guards(&self) -> Vec<GuardSite> {
        let guards = self.file.root().descendants().filter_map(|statement| {
            let Guard { class, call, body } = Guard::of(statement)?;
            let (statement, call, body) = (statement.range(), call.range(), body.range());
            Some(GuardSite { class: class.to_owned(), statement, call, body })
        });
        guards.collect()
    }

    /// The word with which a loop begins, for each that is a stream.
    pub fn streams(&self) -> impl Iterator<Item = Range<usize>> {
        let all = self.file.root().descendants().filter(|node| Stream::of(*node).is_some());
        all.filter_map(|stream| stream.descendants().find(|node| node.kind() == "identifier"))
            .map(Syntax::range)
    }
}

pub struct Lowered {
    pub program: Program,
    trail: Trail,
    /// The statements that may hold objects and allocate.
    block: Option<Span>,
    file: Arc<File>,
}

impl Lowered {
    /// What the statements at `selected` take for granted.
    pub fn footprint(&self, selected: Span) -> Result<Footprint, Refusal> {
        footprint::of(self, selected)
    }

    /// Whether the statements at `selected` have to be lowered as the block, for their objects' sake.
    pub fn needs_focus(&self, selected: Span) -> bool {
        self.block != Some(selected)
            && (self.block.is_some() || footprint::has_unsupported(self, selected))
    }

    /// The first statement at `selected`.
    fn statement_at(&self, selected: Span) -> Option<Syntax<'_>> {
        self.file.within(selected.range()).next()
    }

    /// The same with its labels, which have to stay directly before it.
    fn labeled_at(&self, selected: Span) -> Option<Syntax<'_>> {
        let statement = self.statement_at(selected)?;
        let labeled = statement
            .ancestors()
            .skip(1)
            .take_while(|ancestor| ancestor.kind() == "labeled_statement");
        labeled.last().or(Some(statement))
    }

    /// Where a guard around the statements at `selected` begins.
    pub fn guard_start(&self, selected: Span) -> usize {
        self.labeled_at(selected).map_or(selected.start as usize, |opening| opening.range().start)
    }

    /// The start of the `if` or the loop whose whole body is at `selected`.
    pub fn unbraced_parent(&self, selected: Span) -> Option<usize> {
        let parent = self.labeled_at(selected)?.parent()?;
        (is_loop(parent) || parent.kind() == "if_statement").then(|| parent.range().start)
    }
}
