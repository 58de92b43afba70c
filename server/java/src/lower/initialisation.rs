//! The initialisation of a class, which the first use of a static field starts.

use super::Lowerer;
use crate::classes::{enclosing, is_static};
use crate::syntax::Syntax;

/// Whether a class has no instance, and no running method, of the class around it.
pub(super) fn stands_alone(class: &Syntax) -> bool {
    is_static(*class)
        || !matches!(class.kind(), "class_declaration" | "object_creation_expression")
        || class.parent().is_some_and(|body| body.kind() == "interface_body")
}

impl<'a> Lowerer<'a> {
    /// Whether a guard that reads a field may be the first to use its class.
    pub(super) fn may_initialise(&self, field: Syntax<'a>) -> bool {
        let Some(class) = enclosing(field).next().filter(|_| is_static(field)) else {
            return false;
        };
        let around: Vec<_> = enclosing(self.entry).collect();
        let running = around.split_inclusive(stands_alone).next().unwrap_or_default();
        // A class is initialised after its superclasses, but not after all its interfaces.
        let is_inherited = |&heir: &Syntax<'a>| {
            class.kind() != "interface_declaration"
                && self.classes.lineage(heir).contains(&Ok(class))
        };
        !(running.first() == Some(&class) || running.iter().any(is_inherited))
    }
}
