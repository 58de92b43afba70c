//! Which definition of an external name the program is linked with.

use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{Code, MathFunction, Provenance, Uncallable};

use super::Lowerer;
use crate::flags::Record;
use crate::stream::Text;
use crate::syntax::outline::Global;
use crate::trail::{Extent, Link, MAIN};
use crate::{Build, Parsed};

/// The attributes by which a name stands for another symbol than its own.
const RENAMING: [&str; 5] = ["alias", "weakref", "ifunc", "overloadable", "asm"];

impl Parsed {
    pub(super) fn undefined(&self) -> Uncallable {
        Uncallable::new(Code::UndefinedFunction, format!("is not defined {}", self.nowhere()))
    }

    fn is_declared_with(&self, name: &str, attributes: &[&str]) -> bool {
        let mut declarations = self.outline.declarations(name).iter();
        declarations.any(|global| self.has_attribute(global.head(), attributes))
    }

    /// Whether a definition in another file may replace this unit's.
    pub(super) fn is_weak(&self, name: &str) -> bool {
        self.is_declared_with(name, &["weak", "selectany"]) || self.has_pragma_for("weak", name)
    }

    pub(super) fn never_returns(&self, name: &str) -> bool {
        let mut declarations = self.outline.declarations(name).iter();
        declarations.any(|global| self.has_word(global.head(), "_Noreturn"))
            || self.is_declared_with(name, &["noreturn"])
    }

    pub(crate) fn is_renamed(&self, name: &str) -> bool {
        self.is_declared_with(name, &RENAMING) || self.has_pragma_for("redefine_extname", name)
    }

    /// The macros that stand for just this name, as after `#define timer timer_`.
    fn macros_for(&self, name: &Text) -> impl Iterator<Item = &Text> {
        let stands_for_it = |word: &&Text| {
            let found = self.macro_at(word, usize::MAX);
            found.is_some_and(|(_, it)| it.parameters.is_none() && it.body == [name.clone()])
        };
        self.history.keys().filter(stands_for_it).sorted()
    }

    fn definition_text(&self, name: &str) -> Option<String> {
        let global = self.definition(name).filter(|_| !self.is_static(name))?;
        let tokens = global.extent();
        Some(self.spell(tokens.start..global.entry.initializer.as_ref().unwrap_or(&tokens).end))
    }

    /// Whether this is `x.c`, and `other` includes an `x.h` that this includes too.
    fn implements_header_of(&self, other: &Parsed) -> bool {
        let stem = self.files[0].path.file_stem();
        let mut headers = self.files.iter().skip(1).filter(|file| file.path.file_stem() == stem);
        headers.any(|header| other.files.iter().any(|file| file.path == header.path))
    }
}

fn is_math(name: &str) -> bool {
    MathFunction::named(name).or_else(|| MathFunction::named(name.strip_suffix('f')?)).is_some()
}

impl Lowerer<'_> {
    /// The one definition that other units have for `name`.
    pub(super) fn definition_elsewhere(
        &mut self,
        name: &Text,
    ) -> Result<(usize, Global), Uncallable> {
        if !self.searches.contains_key(name) {
            let found = self.search(name);
            self.searches.insert(name.clone(), found);
        }
        self.searches[name].clone()
    }

    /// How well a unit fits the program, among those that define one name.
    fn likelihood(&self, unit: &Parsed) -> [bool; 3] {
        let (path, caller) = (&unit.files[0].path, self.parsed());
        [
            self.trail.units.iter().any(|known| known.parsed.files[0].path == *path),
            unit.implements_header_of(&caller),
            path.parent() == caller.files[0].path.parent(),
        ]
    }

    fn search(&mut self, name: &Text) -> Result<(usize, Global), Uncallable> {
        let (root, sources) = (self.root, self.sources);
        if let Some(global) = root.main.definition(name).filter(|_| !root.main.is_static(name)) {
            return Ok((MAIN, global.clone()));
        }
        let defines = |unit: &Arc<Parsed>| unit.definition_text(name).is_some();
        let caller = self.parsed();
        let spellings = || [name].into_iter().chain(caller.macros_for(name));
        let distinct = |units: Vec<Arc<Parsed>>| {
            units
                .into_iter()
                .filter(defines)
                .unique_by(|unit| unit.files[0].path.clone())
                .collect_vec()
        };
        let mut near =
            distinct(spellings().flat_map(|it| root.companions_defining(it, sources)).collect());
        // There, a guard tests that the program has the file which has been chosen.
        let may_guess = sources.build() == Build::FileByFile;
        if may_guess {
            near = near.into_iter().max_set_by_key(|unit| self.likelihood(unit));
        }
        let Some((unit, global)) =
            near.first().and_then(|unit| Some((unit, unit.definition(name)?)))
        else {
            return Err(self.parsed().undefined());
        };
        let path = &unit.files[0].path;
        let written_in = |unit: &Parsed| {
            let token = &unit.tokens[unit.definition(name)?.name];
            Some(unit.files[token.span.file.0 as usize].path.clone())
        };
        let differs =
            |other: &Arc<Parsed>| other.definition_text(name) != unit.definition_text(name);
        let mut rivals =
            distinct(spellings().flat_map(|it| root.project_defining(it, sources)).collect());
        rivals.retain(differs);
        // The program's symbols tell its files apart by their names alone.
        let namesakes = (rivals.iter())
            .filter(|other| !may_guess && other.files[0].path.file_name() == path.file_name());
        let nearby =
            near.iter().filter(|other| differs(other) || written_in(other) != written_in(unit));
        if let Some(other) = nearby.chain(namesakes).next() {
            let other = other.files[0].path.display();
            let why = format!("is defined both in {} and in {other}", path.display());
            return Err(Uncallable::new(Code::AmbiguousDefinition, why));
        }
        let is_evident = root.main.flags.record == Record::Entry
            || rivals.is_empty() && unit.implements_header_of(&self.parsed());
        let index = self.unit_of(unit);
        self.trail.links.push(Link {
            name: name.clone(),
            file: path.clone(),
            provenance: if is_evident { Provenance::Evident } else { Provenance::Presumed },
            place: Extent { unit: index, tokens: global.name..global.name + 1 },
        });
        Ok((index, global.clone()))
    }

    /// Notes the project's own definitions of the library function that is named at `at`.
    pub(super) fn note_library_call(&mut self, at: usize) {
        self.note_library_function(self.parsed().text(at).trim_start_matches("__builtin_"), at);
    }

    /// The same for a function that the code at `at` may come to call.
    pub(super) fn note_library_function(&mut self, written: &str, at: usize) {
        let parsed = self.parsed();
        let names = match written.strip_prefix("__generic_") {
            Some(stem) => vec![stem.to_owned(), format!("{stem}f")],
            None => vec![written.to_owned()],
        };
        for name in names {
            if is_math(&name) {
                self.trail.links.push(Link {
                    name: name.as_str().into(),
                    file: "-".into(),
                    provenance: Provenance::System,
                    place: Extent { unit: self.frame.unit, tokens: at..at + 1 },
                });
            }
            let units = self.root.project_defining(&name, self.sources);
            let units =
                units.iter().chain([&self.root.main]).filter(|unit| !Arc::ptr_eq(unit, &parsed));
            for unit in units.filter(|unit| unit.definition_text(&name).is_some()) {
                self.trail.links.push(Link {
                    name: name.as_str().into(),
                    file: unit.files[0].path.clone(),
                    provenance: Provenance::Library,
                    place: Extent { unit: self.frame.unit, tokens: at..at + 1 },
                });
            }
        }
    }
}
