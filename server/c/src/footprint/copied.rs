//! Where the text stands that a kernel has a copy of.

use itertools::Itertools;
use kernlift_ir::frontend::{Copied, Dependencies};
use kernlift_ir::{Length, Span, Storage, Type};

use super::{Used, linkage};
use crate::stream::Tokens;
use crate::syntax::outline::GlobalKind;
use crate::trail::{EntityId, Extent, MAIN};
use crate::{Lowered, Parsed};

fn has_variable_length(ty: &Type) -> bool {
    matches!(ty.array(), Some((_, Length::Variable(_))))
        || ty.pointee().or(ty.array().map(|(item, _)| item)).is_some_and(has_variable_length)
}

/// Whether the entity is a variable of which a kernel knows only the type, which the guard pins.
fn is_passed(lowered: &Lowered, entity: EntityId, selected: Span) -> bool {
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
        && var.is_some_and(|var| {
            let is_named = var.storage != Storage::Static
                || var.scope.is_some_and(|scope| scope.contains(selected));
            is_named && var.constant.is_none() && !has_variable_length(&var.ty)
        })
}

/// The functions that some tokens name, declared or not.
fn functions_in(parsed: &Parsed, tokens: Tokens) -> Vec<&str> {
    let (mut names, mut at) = (Vec::new(), parsed.skip_attributes(tokens.start));
    while at < tokens.end {
        let name = parsed.text(at);
        let is_function = match parsed.outline.declarations(name).first().map(|first| first.kind) {
            Some(GlobalKind::Function) => true,
            Some(GlobalKind::Typedef | GlobalKind::Enumerator) => false,
            Some(GlobalKind::Variable) | None => parsed.text(at + 1) == "(",
        };
        if is_function && parsed.is_identifier(at) && !matches!(parsed.before(at), "." | "->") {
            names.push(name.trim_start_matches("__generic_").trim_start_matches("__builtin_"));
        }
        at = parsed.skip_attributes(at + 1);
    }
    names
}

impl Lowered {
    pub fn dependencies(&self, selected: Span) -> Dependencies {
        let Some(tokens) = self.trail.tokens_of(selected) else { return Dependencies::default() };
        let used = Used::of(&self.trail, tokens);
        Dependencies {
            copied: self.copied(&used, selected),
            linkages: linkage::relied_on(self, &used),
            readers: self.reader_names(selected),
        }
    }

    fn copied(&self, used: &Used, selected: Span) -> Vec<Copied> {
        let trail = &self.trail;
        let entities = used.entities.iter().filter(|&&entity| !is_passed(self, entity, selected));
        let extents = entities.flat_map(|entity| &trail.entities[entity.0]).collect_vec();
        let path = |unit: &usize| &trail.units[*unit].parsed.files[0].path;
        let others = extents.iter().map(|extent| extent.unit).filter(|&unit| unit != MAIN);
        let others = others.unique().filter(|unit| path(unit).is_absolute()).sorted_by_key(path);
        let copied = [MAIN].into_iter().chain(others).map(|unit| {
            let parsed = &trail.units[unit].parsed;
            let tokens = extents.iter().filter(|extent| extent.unit == unit);
            let tokens = tokens.flat_map(|extent| extent.tokens.clone());
            let flags = &parsed.flags;
            let code = used.in_unit(unit).filter(|tokens| tokens.start < parsed.code_end);
            let calls = code.flat_map(|tokens| functions_in(parsed, tokens.clone()));
            Copied {
                files: parsed.files.clone(),
                folders: [&flags.quote_folders[..], &flags.folders, &flags.system_folders].concat(),
                spans: tokens.map(|at| parsed.written(at)).dedup().collect(),
                calls: calls.sorted().dedup().map(str::to_owned).collect(),
            }
        });
        copied.collect()
    }
}
