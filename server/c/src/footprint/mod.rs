//! What an extraction takes for granted: the text that a statement uses, and pins for the rest.

mod branches;
mod code;
mod conventions;
mod copied;
mod directives;
mod guard;
mod linkage;
mod macros;
mod observed;
mod pins;
mod platform;
mod system;

use std::collections::HashSet;

use itertools::Itertools;
use kernlift_ir::{Code, Footprint, Refusal, Span};

use crate::Lowered;
use crate::stream::{Tokens, contains};
use crate::trail::{EntityId, Extent, MAIN, Trail};
pub use system::SystemMacros;

/// The selection, then every declaration that it uses, in the order of their first use.
struct Used {
    extents: Vec<Extent>,
    entities: HashSet<EntityId>,
}

impl Used {
    fn of(trail: &Trail, selected: Tokens) -> Used {
        let mut used = Used { extents: Vec::new(), entities: HashSet::new() };
        used.add(trail, Extent { unit: MAIN, tokens: selected });
        let mut next = 0;
        while let Some(Extent { unit, tokens }) = used.extents.get(next).cloned() {
            for (_, &entity) in trail.units[unit].references.range(tokens) {
                if used.entities.insert(entity) {
                    trail.entities[entity.0].iter().for_each(|part| used.add(trail, part.clone()));
                }
            }
            next += 1;
        }
        used
    }

    fn add(&mut self, trail: &Trail, Extent { unit, tokens }: Extent) {
        let read = &trail.units[unit];
        if tokens.is_empty() || read.parsed.is_library(tokens.start) || self.covers(unit, &tokens) {
            return;
        }
        let gaps =
            read.ignored.iter().filter(|gap| tokens.start < gap.start && gap.end < tokens.end);
        let mut start = tokens.start;
        for gap in gaps.sorted_by_key(|gap| gap.start).chain([&(tokens.end..tokens.end)]) {
            self.extents.push(Extent { unit, tokens: start.min(gap.start)..gap.start });
            start = gap.end;
        }
        let pragmas =
            read.parsed.pragmas_in(tokens).iter().filter(|found| !found.tokens.is_empty());
        self.extents.extend(pragmas.map(|found| Extent { unit, tokens: found.tokens.clone() }));
    }

    fn in_unit(&self, unit: usize) -> impl Iterator<Item = &Tokens> {
        self.extents.iter().filter(move |extent| extent.unit == unit).map(|extent| &extent.tokens)
    }

    fn covers(&self, unit: usize, inner: &Tokens) -> bool {
        self.in_unit(unit).any(|tokens| contains(tokens, inner))
    }

    fn touches(&self, unit: usize, other: &Tokens) -> bool {
        self.in_unit(unit).any(|tokens| tokens.start < other.end && other.start < tokens.end)
    }
}

pub fn of(lowered: &Lowered, selected: Span) -> Result<Footprint, Refusal> {
    let trail = &lowered.trail;
    let Some(tokens) = trail.tokens_of(selected) else {
        return Err(Refusal::new(Code::Selection, selected, "the selection holds no statement"));
    };
    let used = Used::of(trail, tokens.clone());
    guard::check(lowered, selected, &tokens, &used)?;
    let conventions = conventions::check(lowered, selected, &used)?;
    observed::check(lowered, selected, &tokens)?;
    let for_directives = directives::check(lowered, selected, &tokens, &used)?;
    let mut pins = pins::find(lowered, selected, &tokens, &used)?;
    pins.extend(for_directives);
    pins.extend(conventions);
    pins.extend(linkage::pins(lowered, selected, &used)?);
    let mut parts = used
        .extents
        .iter()
        .map(|extent| trail.units[extent.unit].parsed.spell_without_quotes(extent.tokens.clone()));
    Ok(Footprint { tokens: parts.join("\n"), pins, ..Footprint::default() })
}
