//! Declarations in a function.

use kernlift_ir::{Declaration, Initializer, StmtKind, Storage, Type, VarId};

use super::Lowerer;
use super::records::ALIGNING;
use super::scopes::Binding;
use super::types::{is_function, unsupported_type};
use crate::stream::Tokens;
use crate::syntax::declaration::Entry;
use crate::syntax::outline::GlobalKind;
use crate::trail::EntityId;

impl Lowerer<'_> {
    /// `tokens` do not include the semicolon.
    pub(super) fn declaration(&mut self, tokens: Tokens) -> StmtKind {
        let parsed = self.parsed();
        let specifiers = self.specifiers(tokens.clone());
        let base = self.base_type(specifiers.clone());
        let has = |word| parsed.has_word(specifiers.clone(), word);
        let mut declarations = Vec::new();
        let mut trouble = None;
        for entry in parsed.entries(specifiers.end..tokens.end) {
            if has("typedef") {
                self.typedef(&base, specifiers.clone(), &entry);
                continue;
            }
            let entity = self.entity([specifiers.clone(), entry.declarator.clone()]);
            let declared = self.declared_type(&base, entry.declarator.clone(), false);
            let (name, ty) = match (entry.name, declared) {
                (Some(name), Ok(ty)) => (name, ty),
                _ => {
                    trouble.get_or_insert(self.syntax_error(entry.declarator.clone()));
                    self.declare_unknown(entry.declarator, entity);
                    continue;
                }
            };
            if is_function(&ty) {
                self.bind(name, Binding::Function, entity);
            } else if has("extern") {
                self.local_extern(name, specifiers.clone(), ty, entity);
            } else if has("static") {
                let var = self.declare(name, ty, Storage::Static, entity);
                if self.stays_unchanged(name, var, &entry) {
                    self.variable(var).ty = super::statics::read_only(&self.program[var].ty);
                }
                self.static_value(var, &entry, entity);
                self.note_local_static(var, specifiers.clone(), &entry);
            } else {
                let storage = if has("register") { Storage::Register } else { Storage::Automatic };
                let hides_lengths =
                    matches!(*ty.element().kind, kernlift_ir::TypeKind::Unsupported(_));
                if hides_lengths && parsed.has_word(entry.declarator.clone(), "[") {
                    let reason =
                        format!("the declaration of {} is not understood", parsed.text(name));
                    trouble.get_or_insert(
                        self.unusable(parsed.text(name), ty.element()).unwrap_or(reason),
                    );
                }
                let ty = self.fix_lengths(ty, entry.declarator.clone(), entity);
                let var = self.declare(name, ty, storage, entity);
                if parsed.text(name + 2) == "]" {
                    entry
                        .initializer
                        .iter()
                        .for_each(|part| self.extend_entity(entity, part.clone()));
                }
                let initializer = entry.initializer.map(|part| {
                    let mut initializer = self.initialize(var, part.clone());
                    self.keep_pointee(var, &mut initializer, part.end);
                    self.note_constant(var, &initializer, part, entity);
                    initializer
                });
                // The first store to a bit-field reads the bits around it.
                let ty = self.program[var].ty.clone();
                let is_cleared =
                    self.frame.in_loop && self.layout(&ty).is_ok() && self.has_bit_fields(&ty);
                let initializer = initializer.or(is_cleared.then(|| Initializer::List(Vec::new())));
                declarations.push(Declaration { var, initializer });
            }
        }
        match trouble {
            Some(reason) => StmtKind::Unsupported(self.unsupported(
                kernlift_ir::Code::Construct,
                reason,
                tokens,
            )),
            None if declarations.is_empty() => StmtKind::Empty,
            None => StmtKind::Declare(declarations),
        }
    }

    pub(super) fn declare(
        &mut self,
        name: usize,
        ty: Type,
        storage: Storage,
        entity: EntityId,
    ) -> VarId {
        let span = self.span(name..name + 1);
        let var = self.new_variable(self.parsed().text(name), ty, storage, span);
        self.bind(name, Binding::Variable(var), entity);
        var
    }

    /// Any name in a declarator that is not understood may be the one that it declares, and must
    /// no longer mean what it does outside.
    pub(super) fn declare_unknown(&mut self, declarator: Tokens, entity: EntityId) {
        let parsed = self.parsed();
        let ty = unsupported_type(format!("unknown, as {}", self.syntax_error(declarator.clone())));
        for at in declarator.filter(|&at| parsed.is_identifier(at)) {
            let scope = self.frame.scopes.last();
            if scope.is_some_and(|scope| !scope.names.contains_key(parsed.text(at))) {
                self.declare(at, ty.clone(), Storage::Automatic, entity);
            }
        }
    }

    fn local_extern(&mut self, at: usize, specifiers: Tokens, ty: Type, entity: EntityId) {
        let parsed = self.parsed();
        let name = &parsed.tokens[at].text;
        let declarations = parsed.outline.declarations(name);
        let known = match declarations.iter().any(|global| global.kind == GlobalKind::Variable) {
            true => self.global(name),
            false => self.external(name),
        };
        match known {
            Some(named) => self.bind(at, named.binding, named.entity),
            None => {
                let var = self.declare(at, ty, Storage::Static, entity);
                self.note_global(var, name, specifiers);
                let binding = Binding::Variable(var);
                self.externals.insert(name.clone(), super::Named { binding, entity });
            }
        }
    }

    pub(super) fn entry_type(&mut self, base: &Type, entry: &Entry) -> Type {
        let declared = self.declared_type(base, entry.declarator.clone(), false);
        declared
            .unwrap_or_else(|failure| unsupported_type(format!("unknown, as {}", failure.reason)))
    }

    pub(super) fn typedef(&mut self, base: &Type, specifiers: Tokens, entry: &Entry) {
        let parsed = self.parsed();
        let Some(at) = entry.name else { return };
        let name = &parsed.tokens[at].text;
        let ty = self.entry_type(base, entry);
        let parts = [specifiers, entry.declarator.clone()];
        let inherits = ty.element().alias.as_ref().is_some_and(|name| self.aligned.contains(name));
        // What stands in a struct's own specifier is part of its layout.
        let tag = parsed
            .outer(parts[0].clone())
            .find(|&at| matches!(parsed.text(at), "struct" | "union"));
        let own = tag
            .map(|at| at..parsed.tagged(at).end)
            .filter(|own| parsed.tagged(own.start).body.is_some());
        let Tokens { start, end } = parts[0];
        let own = own.unwrap_or(end..end);
        let around = [start..own.start, own.end..end, parts[1].clone()];
        if inherits || around.into_iter().any(|part| parsed.has_attribute(part, &ALIGNING)) {
            self.aligned.insert(name.clone());
        }
        if let Some(record) = ty.record() {
            self.program.records[record.0 as usize].typedef.get_or_insert(name.to_string());
        }
        let entity = self.entity(parts);
        self.bind(at, Binding::Typedef(ty), entity);
    }
}
