//! Steps with host code of kernlift's own around them, such as the tables of a scan.

use kernlift_ir::{FuncId, Program, Stmt, StmtId, VarId};

use super::draft::Draft;
use super::steps::{Finder, Step};
use crate::Plan;

#[derive(Clone, Default)]
pub struct Expansion {
    /// The step is launched only if none of these is zero or null.
    pub gates: Vec<VarId>,
    /// Whether its kernel does none of the loop's own work, so that the host has nothing to do in its place.
    pub is_preparation: bool,
    /// What people are told besides the plan's summary.
    pub(super) remark: Option<&'static str>,
    /// The arrays that the host's code asks for as a whole.
    pub(super) tables: Vec<VarId>,
    /// For one step of each loop: that loop, and the code that takes its place.
    pub(super) replacement: Option<(StmtId, Stmt)>,
}

impl Step<'_> {
    pub fn is_preparation(&self) -> bool {
        self.expansion.as_ref().is_some_and(|expansion| expansion.is_preparation)
    }
}

/// A step that has been planned, but not yet found in the host's code.
pub(super) struct Planned<'p> {
    /// What the host runs if the launcher declines.
    pub fallback: StmtId,
    pub plan: Plan<'p>,
    pub expansion: Expansion,
}

impl<'p> Finder<'p> {
    pub(super) fn draft(&self, function: FuncId, stmt: &Stmt) -> Option<Draft<'p>> {
        let has_own_allocator = self
            .program
            .functions
            .iter()
            .any(|found| found.definition.is_ok() && matches!(&*found.name, "calloc" | "free"));
        let view = Program { entry: function, viewpoint: Some(self.span), ..self.extended.clone() };
        (self.program.language.has_addresses() && !has_own_allocator)
            .then(|| Draft::new(self.programs, view, stmt))
    }

    /// Adds the steps of `code`, which takes the place of the draft's loop.
    pub(super) fn adopt(&mut self, mut draft: Draft<'p>, code: Stmt, planned: Vec<Planned<'p>>) {
        let (function, original) = (draft.program.entry, draft.original);
        let code = draft.numbered(code);
        let (_, kept) = draft.view(code.clone());
        let mut replacement = Some((original, code));
        for Planned { fallback, plan, expansion } in planned {
            let stmt = kept.find(fallback).expect("each step is in the code");
            let expansion = Some(Expansion { replacement: replacement.take(), ..expansion });
            self.steps.push(Step { expansion, ..Step::single(function, stmt, plan) });
        }
        let Program { entry, viewpoint, .. } = *self.program;
        self.extended = self.programs.keep(Program { entry, viewpoint, ..draft.program });
    }

    /// The program with the host's part of each expansion, if there is one.
    pub(super) fn with_expansions(&self) -> Option<Program> {
        let all = self.steps.iter().filter_map(|step| {
            Some((step.function, step.expansion.as_ref()?.replacement.as_ref()?))
        });
        let mut all = all.peekable();
        let mut program = all.peek().map(|_| self.extended.clone())?;
        for (function, (original, code)) in all {
            program.replace(function, *original, code.clone());
        }
        Some(program)
    }
}
