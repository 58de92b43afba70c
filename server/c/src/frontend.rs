//! C as one of kernlift's languages.

use std::path::Path;
use std::sync::Arc;

use kernlift_ir::frontend::{self, Binding, Dependencies, Frontend, WrittenDirective};
use kernlift_ir::{Footprint, FunctionSite, Program, Refusal, SourceFile, Span};

use crate::{Cache, Lowered, Sources, Unit, Written, cpp_refusal};

/// It reads any file, and refuses the loops of one that is C++.
pub struct C<'p> {
    pub sources: &'p dyn Sources,
    /// What earlier versions of the file have left.
    pub cache: Option<&'p Arc<Cache>>,
}

struct Opened<'p> {
    unit: Unit,
    sources: &'p dyn Sources,
}

impl<'p> Frontend<'p> for C<'p> {
    fn reads(&self, _path: &Path) -> bool {
        true
    }

    fn parse(&self, file: SourceFile) -> Result<Box<dyn frontend::Unit + 'p>, String> {
        let unit = match self.cache {
            Some(cache) => Unit::reparse(&file.path, self.sources, cache),
            None => Unit::parse(&file.path, self.sources),
        };
        Ok(Box::new(Opened { unit: unit?, sources: self.sources }))
    }
}

impl frontend::Unit for Opened<'_> {
    fn binding(&self) -> Binding {
        Binding::Header
    }

    fn functions(&self) -> &[FunctionSite] {
        self.unit.functions()
    }

    fn lower(&self, function: usize, block: Option<Span>) -> Box<dyn frontend::Lowered> {
        Box::new(self.unit.lower_with_block(function, block, self.sources))
    }

    fn mentions(&self, name: &str) -> bool {
        self.unit.mentions(name)
    }

    fn lower_with_basis(
        &self,
        function: usize,
    ) -> (Box<dyn frontend::Lowered>, Option<frontend::Basis>) {
        let (lowered, basis) = self.unit.lower_with_basis(function, self.sources);
        (Box::new(lowered), Some(Box::new(basis)))
    }

    fn upholds(&self, basis: &frontend::Basis) -> bool {
        basis.downcast_ref().is_some_and(|basis| self.unit.upholds(basis, self.sources))
    }

    fn refusal(&self) -> Option<Refusal> {
        self.unit.is_cpp().then(|| cpp_refusal(Span::default()))
    }

    fn loops_in_macros(&self, function: usize) -> Vec<usize> {
        self.unit.loops_in_macros(function)
    }

    fn files(&self) -> &[SourceFile] {
        self.unit.files()
    }

    fn directives(&self) -> Vec<WrittenDirective> {
        let summary =
            |Written { dialect, name, constructs, span, is_switched_off, problem, .. }| {
                WrittenDirective { dialect, name, constructs, span, is_switched_off, problem }
            };
        self.unit.directives().map(summary).collect()
    }

    fn compiles(&self, span: Span) -> bool {
        self.unit.compiles(span)
    }

    fn include_offset(&self, function: usize) -> Option<usize> {
        Some(self.unit.include_offset(function))
    }

    fn preprocessed(&self) -> Option<Vec<String>> {
        Some(self.unit.preprocessed())
    }

    fn symbol(&self) -> Option<String> {
        Some(self.unit.symbol())
    }
}

impl frontend::Lowered for Lowered {
    fn program(&self) -> &Program {
        &self.program
    }

    fn footprint(&self, selected: Span) -> Result<Footprint, Refusal> {
        Lowered::footprint(self, selected)
    }

    fn guard_start(&self, selected: Span) -> usize {
        Lowered::guard_start(self, selected)
    }

    fn dependencies(&self, selected: Span) -> Option<Dependencies> {
        Some(Lowered::dependencies(self, selected))
    }

    /// Whatever else is wrong with a loop of C++ may be only that it was read as C.
    fn advised(&self, refusal: Refusal) -> Refusal {
        if self.is_cpp() { cpp_refusal(refusal.span) } else { refusal }
    }
}
