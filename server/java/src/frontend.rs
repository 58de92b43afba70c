//! Java as one of kernlift's languages.

use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use kernlift_ir::frontend::{self, Binding, Frontend, GuardSite};
use kernlift_ir::{Footprint, FunctionSite, Program, Refusal, SourceFile, Span, Stmt};

use crate::{Files, Lowered, Unit, is_java_source};

pub struct Java<'p> {
    pub files: Rc<dyn Files + 'p>,
}

struct Opened<'p> {
    unit: Unit,
    files: Rc<dyn Files + 'p>,
}

impl<'p> Frontend<'p> for Java<'p> {
    fn reads(&self, path: &Path) -> bool {
        is_java_source(path)
    }

    fn parse(&self, file: SourceFile) -> Result<Box<dyn frontend::Unit + 'p>, String> {
        Ok(Box::new(Opened { unit: Unit::parse(file)?, files: self.files.clone() }))
    }
}

impl frontend::Unit for Opened<'_> {
    fn binding(&self) -> Binding {
        Binding::Jni
    }

    fn functions(&self) -> &[FunctionSite] {
        self.unit.functions()
    }

    fn lower(&self, function: usize, block: Option<Span>) -> Box<dyn frontend::Lowered> {
        Box::new(self.unit.lower(function, block, &*self.files))
    }

    fn mentions(&self, name: &str) -> bool {
        self.unit.mentions(name)
    }

    fn has_nested_functions(&self) -> bool {
        true
    }

    fn unmarked_loops(&self) -> Vec<Range<usize>> {
        self.unit.streams().collect()
    }

    fn guards(&self) -> Vec<GuardSite> {
        self.unit.guards()
    }

    fn package(&self) -> Option<String> {
        self.unit.package()
    }

    fn main_class(&self) -> Option<String> {
        self.unit.main_class()
    }
}

impl frontend::Lowered for Lowered {
    fn program(&self) -> &Program {
        &self.program
    }

    fn footprint(&self, selected: Span) -> Result<Footprint, Refusal> {
        Lowered::footprint(self, selected)
    }

    fn needs_focus(&self, selected: Span) -> bool {
        Lowered::needs_focus(self, selected)
    }

    fn guard_start(&self, selected: Span) -> usize {
        Lowered::guard_start(self, selected)
    }

    fn unbraced_parent(&self, selected: Span, _parent: Option<&Stmt>) -> Option<usize> {
        Lowered::unbraced_parent(self, selected)
    }

    /// Java has no pragmas, and no variables for the lengths of arrays.
    fn advised(&self, mut refusal: Refusal) -> Refusal {
        if refusal.pragma.take().is_some() {
            refusal.help = None;
        }
        let notes = refusal.notes.iter_mut().map(|note| &mut note.text);
        for text in notes.chain([&mut refusal.reason]).chain(&mut refusal.help) {
            *text = self.program.in_users_names(text);
            for var in
                self.program.bindings().into_iter().flat_map(|all| all.objects.atomics.keys())
            {
                let name = &self.program[*var].name;
                *text = text.replace(&format!(" *{name} "), &format!(" {name} "));
                *text = text
                    .strip_prefix('*')
                    .filter(|rest| rest.starts_with(name))
                    .unwrap_or(text)
                    .to_owned();
            }
        }
        refusal
    }
}
