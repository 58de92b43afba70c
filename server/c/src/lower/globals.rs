//! Names at file scope, and their definitions in other units.

use kernlift_ir::{FileId, Length, Span, Storage, VarId};

use super::scopes::{Binding, Named};
use super::types::unsupported_type;
use super::{Lowerer, TOO_DEEP};
use crate::Parsed;
use crate::stream::Text;
use crate::syntax::outline::{Global, GlobalKind};
use crate::trail::{EntityId, MAIN};

impl Parsed {
    pub(crate) fn is_static(&self, name: &str) -> bool {
        let declarations = self.outline.declarations(name);
        declarations.iter().any(|global| self.has_word(global.specifiers.clone(), "static"))
    }

    /// The declaration that has a body or an initialiser.
    pub(crate) fn definition(&self, name: &str) -> Option<&Global> {
        let mut declarations = self.outline.declarations(name).iter();
        declarations.find(|global| global.body.is_some() || global.entry.initializer.is_some())
    }
}

impl Lowerer<'_> {
    pub(super) fn global(&mut self, name: &Text) -> Option<Named> {
        if let Some(known) = self.file().names.get(name) {
            return Some(known.clone());
        }
        let parsed = self.parsed();
        let first = parsed.outline.declarations(name).first()?;
        let entity = self.entity([]);
        let unknown = |reason: &str| Named { binding: Binding::Unknown(reason.into()), entity };
        let lowered = self.nested(4, |this| {
            this.file()
                .names
                .insert(name.clone(), unknown(&format!("{name} is defined by itself")));
            this.at_file_scope(this.frame.unit, |this| this.declare_global(first, entity));
            Ok(this.file().names[name].clone())
        });
        Some(lowered.unwrap_or_else(|_| unknown(TOO_DEEP)))
    }

    fn declare_global(&mut self, first: &Global, entity: EntityId) {
        match first.kind {
            GlobalKind::Function => self.bind(first.name, Binding::Function, entity),
            GlobalKind::Enumerator => drop(self.tagged_type(first.specifiers.start)),
            GlobalKind::Typedef => {
                let base = self.base_type(first.specifiers.clone());
                self.typedef(&base, first.specifiers.clone(), &first.entry);
            }
            GlobalKind::Variable => self.global_variable(first, entity),
        }
    }

    fn global_variable(&mut self, first: &Global, entity: EntityId) {
        let parsed = self.parsed();
        let name = &parsed.tokens[first.name].text;
        let is_shared = !parsed.is_static(name);
        if is_shared && let Some(named) = self.external(name) {
            if let Binding::Variable(var) = named.binding {
                self.note_global(var, name, first.specifiers.clone());
            }
            return self.bind(first.name, named.binding, named.entity);
        }
        let span = self.span(first.name..first.name + 1);
        let var = self.new_variable(name, unsupported_type("incomplete"), Storage::Static, span);
        self.bind(first.name, Binding::Variable(var), entity);
        self.note_global(var, name, first.specifiers.clone());
        if is_shared {
            self.externals.insert(name.clone(), Named { binding: Binding::Variable(var), entity });
        }
        if self.frame.unit == MAIN {
            let (start, end) = (parsed.main_offset(first.name), parsed.bytes(FileId::MAIN).len());
            self.variable(var).scope = Some(Span { file: FileId::MAIN, start, end: end as u32 });
        }
        let has_length = |global: &&Global| parsed.text(global.name + 2) != "]";
        let complete = parsed.outline.declarations(name).iter().rfind(has_length);
        let defined = parsed.definition(name);
        self.define_global(var, defined.or(complete).unwrap_or(first), entity);
        if !is_shared {
            self.note_file_static(var, defined.or(complete).unwrap_or(first), entity);
        }
        if is_shared
            && defined.is_none()
            && self.program[var].ty.element().is_const
            && let Ok((unit, global)) = self.definition_elsewhere(name)
        {
            self.at_file_scope(unit, |this| this.define_global(var, &global, entity));
        }
    }

    /// The variable of this name that another unit has declared, the main one if it does.
    pub(super) fn external(&mut self, name: &Text) -> Option<Named> {
        if self.frame.unit != MAIN && !self.root.main.is_static(name) {
            self.at_file_scope(MAIN, |this| this.global(name));
        }
        self.externals.get(name).cloned()
    }

    fn define_global(&mut self, var: VarId, global: &Global, entity: EntityId) {
        let base = self.base_type(global.specifiers.clone());
        self.extend_entity(entity, global.specifiers.clone());
        self.extend_entity(entity, global.entry.declarator.clone());
        self.variable(var).ty = self.entry_type(&base, &global.entry);
        self.static_value(var, &global.entry, entity);
        let parsed = self.parsed();
        let name = parsed.text(global.name);
        if parsed.is_renamed(name) {
            self.variable(var).ty =
                unsupported_type("that of an alias, which may be another variable");
        } else if parsed.is_weak(name) {
            self.variable(var).constant = None;
        }
    }

    /// Reads a static variable's initialiser, if it gives a constant or the length of an array.
    pub(super) fn static_value(
        &mut self,
        var: VarId,
        entry: &crate::syntax::declaration::Entry,
        entity: EntityId,
    ) {
        let ty = &self.program[var].ty;
        let is_constant = ty.element().is_const && !ty.element().is_volatile;
        let needs_length = matches!(ty.array(), Some((_, Length::Unknown)));
        if let Some(tokens) = entry.initializer.clone().filter(|_| is_constant || needs_length) {
            self.extend_entity(entity, tokens.clone());
            let initializer = self.initialize(var, tokens.clone());
            self.note_constant(var, &initializer, tokens, entity);
            let is_known = is_constant && !self.takes_code(&initializer);
            self.variable(var).constant = is_known.then_some(initializer);
        }
    }
}
