//! Where the text stands that a kernel has a copy of.

use std::path::PathBuf;

use itertools::Itertools;
use kernlift_ir::{Length, SourceFile, Span, Type};

use super::Used;
use crate::Lowered;
use crate::trail::{EntityId, Extent, MAIN};

/// One source with its headers.
pub struct Copied {
    /// The source, and then its headers. Those that are built in have no absolute path.
    pub files: Vec<SourceFile>,
    /// Where its headers are looked for.
    pub folders: Vec<PathBuf>,
    /// Into `files`: each token, or use of a macro, of the declarations that the selection uses.
    pub spans: Vec<Span>,
}

fn has_variable_length(ty: &Type) -> bool {
    matches!(ty.array(), Some((_, Length::Variable(_))))
        || ty.pointee().or(ty.array().map(|(item, _)| item)).is_some_and(has_variable_length)
}

/// Whether the entity is a variable of which a kernel knows only the type, which the guard pins.
fn is_passed(lowered: &Lowered, entity: EntityId) -> bool {
    let parts = &lowered.trail.entities[entity.0];
    let says_more = |Extent { unit, tokens }: &Extent| {
        let parsed = &lowered.trail.units[*unit].parsed;
        tokens.clone().any(|at| matches!(parsed.text(at), "{" | "typedef"))
    };
    let Some(Extent { unit, tokens }) = parts.last().filter(|_| parts.len() <= 2) else {
        return false;
    };
    let unit = &lowered.trail.units[*unit];
    let declarator = unit.rebase(unit.parsed.span(tokens.clone()));
    let var = lowered.program.vars.iter().find(|var| declarator.contains(var.span));
    !parts.iter().any(says_more)
        && var.is_some_and(|var| var.constant.is_none() && !has_variable_length(&var.ty))
}

impl Lowered {
    /// For the file being edited, and then for each other source that the statements at `selected` use.
    pub fn copied(&self, selected: Span) -> Vec<Copied> {
        let trail = &self.trail;
        let Some(tokens) = trail.tokens_of(selected) else { return Vec::new() };
        let entities = Used::of(trail, tokens).entities.into_iter();
        let entities = entities.filter(|&entity| !is_passed(self, entity));
        let extents = entities.flat_map(|entity| &trail.entities[entity.0]).collect_vec();
        let path = |unit: &usize| &trail.units[*unit].parsed.files[0].path;
        let others = extents.iter().map(|extent| extent.unit).filter(|&unit| unit != MAIN);
        let others = others.unique().filter(|unit| path(unit).is_absolute()).sorted_by_key(path);
        let copied = [MAIN].into_iter().chain(others).map(|unit| {
            let parsed = &trail.units[unit].parsed;
            let tokens = extents.iter().filter(|extent| extent.unit == unit);
            let tokens = tokens.flat_map(|extent| extent.tokens.clone());
            let flags = &parsed.flags;
            Copied {
                files: parsed.files.clone(),
                folders: [&flags.quote_folders[..], &flags.folders, &flags.system_folders].concat(),
                spans: tokens.map(|at| parsed.written(at)).dedup().collect(),
            }
        });
        copied.collect()
    }
}
