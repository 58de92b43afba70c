//! Lowers a function again for one selection, where its language reads that differently from the code around it.

use kernlift_ir::Span;
use kernlift_ir::frontend::Lowered;

use crate::Source;
use crate::source::{Nested, loops};

impl Source<'_> {
    /// The function as it is lowered for the statements at `selected`, unless `lowered` will do.
    pub(crate) fn focus(
        &self,
        function: usize,
        lowered: &dyn Lowered,
        selected: Span,
    ) -> Option<Box<dyn Lowered>> {
        lowered.needs_focus(selected).then(|| self.unit.lower(function, Some(selected)))
    }

    /// The same for a loop, with its position among the [`loops`] there.
    pub(crate) fn focus_on_loop(
        &self,
        function: usize,
        lowered: &dyn Lowered,
        extent: Span,
    ) -> Option<(Box<dyn Lowered>, usize)> {
        let focused = self.focus(function, lowered, extent)?;
        let position = loops(focused.program()).iter().position(|it| it.stmt.span == extent)?;
        Some((focused, position))
    }

    /// Gives `work` a loop of `lowered` as it is to be planned.
    pub(crate) fn in_focus<T>(
        &self,
        function: usize,
        lowered: &dyn Lowered,
        found: &Nested,
        work: impl FnOnce(&dyn Lowered, &Nested) -> T,
    ) -> T {
        match self.focus_on_loop(function, lowered, found.stmt.span) {
            Some((focused, position)) => work(&*focused, &loops(focused.program())[position]),
            None => work(lowered, found),
        }
    }
}
