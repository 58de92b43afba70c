//! What stands at file scope in one translation unit, each thing after what it needs.

use std::collections::BTreeMap;

use kernlift_kir::{Item, paragraphs};

#[derive(Default)]
pub struct Unit {
    /// All that has a name, with its definition where another could have that name too.
    defined: BTreeMap<String, Option<Item>>,
    macros: Vec<Item>,
    types: Vec<Vec<Item>>,
    functions: Vec<Vec<Item>>,
}

impl Unit {
    /// Whether nothing has this name yet. It counts as defined from now on.
    pub fn reserve(&mut self, name: &str) -> bool {
        !self.defined.contains_key(name) && self.defined.insert(name.to_owned(), None).is_none()
    }

    /// Adds a macro or a typedef, and tells whether `name` now has this definition. With
    /// `is_undefined_first`, a macro replaces any that the compiler's flags define.
    pub fn define(&mut self, name: &str, definition: Item, is_undefined_first: bool) -> bool {
        if let Some(known) = self.defined.get(name) {
            return known.as_ref() == Some(&definition);
        }
        self.defined.insert(name.to_owned(), Some(definition.clone()));
        match (&definition, self.types.last_mut()) {
            (Item::Define(_), _) => {
                self.macros.extend(is_undefined_first.then(|| Item::Undefine(name.to_owned())));
                self.macros.push(definition);
            }
            (_, Some(last)) if matches!(last[0], Item::Typedef(..)) => last.push(definition),
            _ => self.types.push(vec![definition]),
        }
        true
    }

    pub fn add_type(&mut self, items: Vec<Item>) {
        self.types.push(items);
    }

    pub fn add(&mut self, items: Vec<Item>) {
        self.functions.push(items);
    }

    pub fn into_items(self) -> Vec<Item> {
        paragraphs(Item::Blank, [vec![self.macros], self.types, self.functions].concat())
    }
}
