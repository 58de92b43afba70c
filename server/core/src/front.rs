//! The front ends, behind one interface.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use kernlift_emit::{File, Target};
use kernlift_ir::{Footprint, FunctionSite, Program, Refusal, SourceFile, Span};
use kernlift_java::is_java_source;

use crate::{Cache, Project, Refused, Source};

pub(crate) enum Unit {
    C(Box<kernlift_c::Unit>),
    Java(kernlift_java::Unit),
}

pub(crate) enum Lowered {
    C(kernlift_c::Lowered),
    Java(kernlift_java::Lowered),
}

struct Files<'p>(&'p dyn Project);

impl kernlift_java::Files for Files<'_> {
    fn read(&self, path: &Path) -> Option<Arc<[u8]>> {
        self.0.read(path)
    }

    fn neighbours(&self, path: &Path) -> Vec<PathBuf> {
        self.0.neighbours(path)
    }
}

impl Unit {
    /// Whatever is not named like a Java source is C.
    pub fn parse(
        path: &Path,
        bytes: Arc<[u8]>,
        project: &dyn Project,
        cache: Option<&Cache>,
    ) -> Result<Unit, String> {
        if is_java_source(path) {
            return kernlift_java::Unit::parse(SourceFile { path: path.to_owned(), bytes })
                .map(Unit::Java);
        }
        project.compilation(path)?;
        match cache {
            Some(cache) => kernlift_c::Unit::reparse(path, project, &cache.units),
            None => kernlift_c::Unit::parse(path, project),
        }
        .map(|unit| Unit::C(unit.into()))
    }

    pub fn c(&self) -> Option<&kernlift_c::Unit> {
        if let Unit::C(unit) = self { Some(unit) } else { None }
    }

    pub fn java(&self) -> Option<&kernlift_java::Unit> {
        if let Unit::Java(unit) = self { Some(unit) } else { None }
    }

    /// Each before those in it.
    pub fn functions(&self) -> &[FunctionSite] {
        match self {
            Unit::C(unit) => unit.functions(),
            Unit::Java(unit) => unit.functions(),
        }
    }

    /// The innermost function around `span`.
    pub fn function_around(&self, span: Span) -> Option<usize> {
        let outermost = self.functions().iter().position(|site| site.span.contains(span))?;
        let innermost = self.functions().iter().rposition(|site| site.span.contains(span));
        // One macro may write several C functions.
        innermost.filter(|_| self.java().is_some()).or(Some(outermost))
    }

    pub fn lower(&self, function: usize, project: &dyn Project) -> Lowered {
        self.lower_with_block(function, None, project)
    }

    pub fn lower_with_block(
        &self,
        function: usize,
        block: Option<Span>,
        project: &dyn Project,
    ) -> Lowered {
        match self {
            Unit::C(unit) => Lowered::C(unit.lower_with_block(function, block, project)),
            Unit::Java(unit) => Lowered::Java(unit.lower(function, block, &Files(project))),
        }
    }

    pub fn mentions(&self, name: &str) -> bool {
        match self {
            Unit::C(unit) => unit.mentions(name),
            Unit::Java(unit) => unit.mentions(name),
        }
    }

    /// The directives of a C file and its headers, in order.
    pub fn directives(&self) -> impl Iterator<Item = kernlift_c::Written> {
        self.c().into_iter().flat_map(kernlift_c::Unit::directives)
    }

    /// A C file, and then its headers.
    pub fn files(&self) -> &[SourceFile] {
        self.c().map_or(&[], kernlift_c::Unit::files)
    }

    /// The first words of the loops that have no keyword.
    pub fn streams(&self) -> impl Iterator<Item = Range<usize>> {
        self.java().into_iter().flat_map(kernlift_java::Unit::streams)
    }

    pub fn runtime_files(&self, target: Target) -> Vec<File> {
        match self {
            Unit::C(_) => kernlift_runtime::runtime_files(target),
            Unit::Java(_) => vec![kernlift_runtime::entry_file(target, true)],
        }
    }
}

impl Source<'_> {
    /// Refuses a file that is C++, which can only call hand-written kernels.
    pub fn check_language(&self) -> Result<(), Refused> {
        if !self.unit.c().is_some_and(kernlift_c::Unit::is_cpp) {
            return Ok(());
        }
        let program = Program { files: self.unit.files().to_vec(), ..Program::empty(0) };
        Err(Refused::new(kernlift_c::cpp_refusal(Span::default()), &program))
    }
}

impl Lowered {
    pub fn program(&self) -> &Program {
        match self {
            Lowered::C(own) => &own.program,
            Lowered::Java(own) => &own.program,
        }
    }

    pub fn footprint(&self, selected: Span) -> Result<Footprint, Refusal> {
        match self {
            Lowered::C(own) => own.footprint(selected),
            Lowered::Java(own) => own.footprint(selected),
        }
    }

    /// Where a guard around `selected` begins: before the pragmas or the labels that belong to it.
    pub fn guard_start(&self, selected: Span) -> usize {
        match self {
            Lowered::C(own) => own.guard_start(selected),
            Lowered::Java(own) => own.guard_start(selected),
        }
    }

    /// A refusal without advice that the language cannot follow, or that for C++ as a whole.
    pub fn advised(&self, refusal: Refusal) -> Refusal {
        match (self, &refusal.pragma) {
            (Lowered::Java(_), Some(_)) => Refusal { help: None, pragma: None, ..refusal },
            (Lowered::C(own), _) if own.is_cpp() => kernlift_c::cpp_refusal(refusal.span),
            _ => refusal,
        }
    }
}
