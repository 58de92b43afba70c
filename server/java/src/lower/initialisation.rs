//! The initialisation of a class, which the first use of it starts and a kernel does not.

use kernlift_ir::is_generated;

use super::{Lowerer, Outcome, problem};
use crate::classes::{enclosing, is_static, members};
use crate::library::is_library;
use crate::syntax::Syntax;

/// Initialisers are followed through no more methods and classes than this.
const MOST_FOLLOWED: usize = 200;

impl<'a> Lowerer<'a> {
    /// Refuses the use of a static member, if its class may yet change what another one holds.
    pub(super) fn check_initialised(
        &mut self,
        member: Syntax<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, ()> {
        let Some(class) = enclosing(member).next().filter(|own| !is_library(own.file)) else {
            return Ok(());
        };
        let is_nested = |own: &Syntax| is_static(*own) || own.kind() == "record_declaration";
        let around: Vec<_> = enclosing(self.entry).collect();
        let running = around.split_inclusive(is_nested).next().unwrap_or_default();
        if running.iter().any(|&own| self.classes.lineage(own).contains(&Ok(class))) {
            return Ok(());
        }
        if !self.outreach.contains_key(&class) {
            self.outreach.insert(class, self.other_field(class));
        }
        let Some(other) = self.outreach[&class] else { return Ok(()) };
        let (text, class, other) = (at.excerpt(), class.name(), other.name());
        problem(
            at,
            format!(
                "{text} may be what initialises {class}, and that may change {other} of another \
                 class; declare {other} in {class}, or fill it elsewhere"
            ),
        )
    }

    /// A static variable or array of another class that the initialisers of `class` may reach.
    fn other_field(&self, class: Syntax<'a>) -> Option<Syntax<'a>> {
        let lineage: Vec<_> = self.classes.lineage(class).into_iter().flatten().collect();
        let runs = |own: &Syntax| {
            own.kind() == "static_initializer"
                || (own.field("declarator").is_some() && is_static(*own))
        };
        let mut code: Vec<_> = lineage.iter().flat_map(|&own| members(own)).filter(runs).collect();
        let mut next = 0;
        while let Some(&part) = code.get(next).filter(|_| next < MOST_FOLLOWED) {
            next += 1;
            for node in part.descendants() {
                let reached = match node.kind() {
                    "method_invocation" => {
                        let named =
                            node.field("object").map(|own| self.classes.named(&own.words(), node));
                        let classes =
                            named.map_or_else(|| enclosing(node).collect(), Vec::from_iter);
                        classes
                            .into_iter()
                            .flat_map(|own| self.classes.methods(own, node.name()))
                            .collect()
                    }
                    "object_creation_expression" => {
                        Vec::from_iter(self.classes.named(&node.part("type").words(), node))
                    }
                    _ => Vec::new(),
                };
                for own in reached {
                    let is_users = !is_library(own.file) && !is_generated(&own.file.source.bytes);
                    if is_users && !code.contains(&own) {
                        code.push(own);
                    }
                }
                let is_other = |field: &Syntax<'a>| {
                    let is_own = enclosing(*field).next().is_some_and(|own| lineage.contains(&own));
                    let is_fixed = field.has_modifier("final")
                        && matches!(self.declared_type(*field), crate::types::Ty::Primitive(_));
                    is_static(*field) && !is_own && !is_fixed && !is_library(field.file)
                };
                if let Some(field) = self.named_field(node).filter(is_other) {
                    return Some(field);
                }
            }
        }
        None
    }
}
