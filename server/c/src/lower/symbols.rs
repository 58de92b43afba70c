//! Which variables and functions a block's copy can be linked with, or can keep for itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use kernlift_ir::{ExprKind, FuncId, Initializer, LocalStatic, PrivateVariable, Span, Var, VarId};

use super::Lowerer;
use crate::Parsed;
use crate::stream::{Text, Tokens};
use crate::syntax::declaration::Entry;
use crate::syntax::outline::Global;
use crate::trail::{EntityId, MAIN};

/// The attributes by which a function may run although nothing calls it.
const UNCALLED: [&str; 5] = ["constructor", "destructor", "used", "retain", "section"];

/// Whether a value holds no address.
fn is_number(value: &Initializer) -> bool {
    let is_more = |node: &kernlift_ir::Expr| {
        matches!(node.kind, ExprKind::Var(_) | ExprKind::Call(..) | ExprKind::Unsupported(_))
    };
    !value.values().iter().any(|value| value.any(&is_more))
}

impl Parsed {
    /// Whether each thread has its own of a variable that is declared with these specifiers.
    fn is_thread_local(&self, name: &str, specifiers: Tokens) -> bool {
        let has = |words: &[Text], wanted: &str| words.iter().any(|word| &**word == wanted);
        ["_Thread_local", "__thread", "thread_local"]
            .iter()
            .any(|word| self.has_word(specifiers.clone(), word))
            || self.pragmas.iter().any(|pragma| {
                has(&pragma.words, "threadprivate")
                    && (has(&pragma.words, name) || self.has_word(pragma.tokens.clone(), name))
            })
    }

    /// Whether another file that declares `name` gets this unit's.
    pub(super) fn is_linkable(&self, name: &str) -> bool {
        !self.is_static(name) && !self.is_renamed(name)
    }

    /// Whether a function's definition may leave the program without a symbol for it.
    pub(super) fn is_only_inline(&self, name: &str) -> bool {
        let words =
            self.outline.declarations(name).iter().flat_map(|global| global.specifiers.clone());
        words.into_iter().any(|at| self.text(at).contains("inline"))
    }

    /// Every call of a static function, unless anything else may run it, with these flags or others.
    fn calls_of(&self, name: &str) -> Option<Vec<Span>> {
        let has = |words: &[Text]| words.iter().any(|word| &**word == name);
        let declarations = self.outline.declarations(name);
        let is_quoted = |at: usize| {
            self.text(at).strip_prefix('"').and_then(|text| text.strip_suffix('"')) == Some(name)
        };
        let is_elsewhere = !self.is_static(name)
            || declarations.iter().any(|global| self.has_attribute(global.head(), &UNCALLED))
            || self.events.iter().flat_map(|event| &event.definition).any(|found| has(&found.body))
            || self.conditionals.iter().any(|conditional| has(&conditional.skipped))
            || self.pragmas.iter().any(|pragma| has(&pragma.words))
            || (0..self.code_end).any(|at| {
                self.before(at) == "("
                    && is_quoted(at)
                    && at > 1
                    && self.text(at - 2).contains("alias")
            });
        let is_use = |&at: &usize| {
            self.text(at) == name && declarations.iter().all(|global| global.name != at)
        };
        let uses = (0..self.code_end).filter(is_use);
        let calls = uses.map(|at| (self.text(at + 1) == "(").then(|| self.span(at..at + 1)));
        let arguments = self.invocations.iter().filter(|found| has(&found.written));
        calls
            .chain(arguments.map(|found| Some(found.span)))
            .collect::<Option<_>>()
            .filter(|_| !is_elsewhere)
    }
}

impl Lowerer<'_> {
    /// For a variable at file scope, or one that a function declares `extern`.
    pub(super) fn note_global(&mut self, var: VarId, name: &str, specifiers: Tokens) {
        self.named_statics.insert(var);
        let (parsed, symbols) = (self.parsed(), &mut self.program.symbols);
        if parsed.is_thread_local(name, specifiers.clone()) {
            symbols.thread_locals.insert(var);
            symbols.external_variables.remove(&var);
        } else if parsed.is_linkable(name)
            && !parsed.is_library(specifiers.start)
            && !symbols.thread_locals.contains(&var)
        {
            symbols.external_variables.insert(var);
        }
    }

    /// For a static variable at file scope, which is `defined` there.
    pub(super) fn note_file_static(&mut self, var: VarId, defined: &Global, entity: EntityId) {
        let (parsed, ty) = (self.parsed(), self.program[var].ty.clone());
        if self.program.symbols.thread_locals.contains(&var)
            || parsed.is_library(defined.name)
            || !parsed.is_only_static(parsed.text(defined.name))
        {
            return;
        }
        let is_unchanged = self.frame.unit != MAIN
            && self.program[var].constant.is_none()
            && parsed.only_reads(defined.name, &ty, 0..parsed.code_end);
        let unchanged = defined.entry.initializer.clone().filter(|_| is_unchanged).map(|tokens| {
            self.extend_entity(entity, tokens.clone());
            self.initialize(var, tokens)
        });
        self.note_private(var, None, unchanged.filter(is_number));
    }

    fn note_private(
        &mut self,
        var: VarId,
        function: Option<FuncId>,
        unchanged: Option<Initializer>,
    ) {
        // Clang turns a variable that takes two values into one byte that says which.
        let Var { ty, constant, .. } = self.program[var].clone();
        if self.layout(&ty).is_ok_and(|all| all.size > 1) {
            let unchanged = unchanged.or(constant.filter(|_| self.program.has_plain_value(var)));
            let file = self.parsed().files[0].path.clone();
            let private = PrivateVariable { file, function, unchanged };
            self.program.symbols.private_variables.insert(var, private);
        }
    }

    /// Whether a callee's static variable is as good as a constant.
    pub(super) fn stays_unchanged(&self, declared: usize, var: VarId, entry: &Entry) -> bool {
        let parsed = self.parsed();
        let rest = (declared..parsed.code_end).scan(0, |depth, at| {
            *depth += i32::from(parsed.text(at) == "{") - i32::from(parsed.text(at) == "}");
            (*depth >= 0).then_some(at)
        });
        let is_null = |tokens: &Tokens| {
            tokens.clone().all(|at| matches!(parsed.text(at), "(" | "void" | "*" | ")" | "0"))
        };
        let is_pointer = self.program[var].ty.pointee().is_some();
        !self.frame.is_entry
            && entry.initializer.as_ref().is_some_and(|tokens| !is_pointer || is_null(tokens))
            && parsed.only_reads(
                declared,
                &self.program[var].ty,
                declared..rest.last().map_or(declared, |last| last + 1),
            )
    }

    pub(super) fn note_local_static(&mut self, var: VarId, specifiers: Tokens, entry: &Entry) {
        let (parsed, found) = (self.parsed(), &self.program[var]);
        if parsed.is_thread_local(&found.name, specifiers.clone()) {
            self.program.symbols.thread_locals.insert(var);
            return;
        }
        let whole = specifiers.start..entry.declarator.end;
        let is_plain = whole.into_iter().all(|at| parsed.skip_attributes(at) == at)
            && !parsed.has_word(specifiers, "_Alignas");
        let Some(function) = self.frame.function.filter(|_| is_plain) else { return };
        let is_constant = found.constant.is_some();
        self.named_statics.extend((!self.frame.is_entry).then_some(var));
        if !self.frame.is_entry && parsed.is_only_static(&found.name) {
            self.note_private(var, Some(function), None);
        }
        if self.frame.unit != MAIN || is_constant {
            return;
        }
        let value = entry.initializer.clone().map(|tokens| self.initialize(var, tokens));
        if value.iter().all(|value| is_number(value) && !self.takes_code(value)) {
            self.program.symbols.local_statics.insert(var, LocalStatic { function, value });
        }
    }

    pub(super) fn find_lent_constants(&mut self) {
        let (program, mut lent) = (&self.program, BTreeSet::new());
        let is_named_constant = |var: &VarId| {
            let found = &program[*var];
            found.constant.is_some() && self.named_statics.contains(var)
        };
        for definition in program.functions.iter().flat_map(|function| &function.definition) {
            let mut subscripted = HashSet::new();
            definition.body.walk_exprs(&mut |node| {
                if let ExprKind::Index(base, _) | ExprKind::Deref(base) = &node.kind {
                    subscripted.insert(base.id);
                }
            });
            definition.body.walk_exprs(&mut |node| {
                if let ExprKind::AddressOf(place) | ExprKind::Decay(place) = &node.kind
                    && !subscripted.contains(&node.id)
                {
                    lent.extend(place.root_variable().filter(is_named_constant));
                }
            });
        }
        self.program.symbols.lent_constants = lent;
    }

    /// Forgets the variables of a source that its name does not tell from another.
    pub(super) fn drop_ambiguous_variables(&mut self) {
        let (root, sources, program) = (self.root, self.sources, &mut self.program);
        let mut private = std::mem::take(&mut program.symbols.private_variables);
        let mut is_distinct = BTreeMap::new();
        private.retain(|&var, PrivateVariable { file, .. }| {
            let scope =
                program[var].scope.filter(|scope| scope.contains(program[program.entry].span));
            let is_named =
                self.block.map_or(scope.is_some(), |block| program.has_name_at(var, block));
            let judge = || !root.has_namesake(file, sources);
            !is_named && *is_distinct.entry(file.clone()).or_insert_with(judge)
        });
        program.symbols.private_variables = private;
    }

    /// Ends lowering.
    pub(super) fn find_calls(&mut self) {
        let (main, program) = (&self.root.main, &mut self.program);
        // The guard tells its function from another with the same code by its name.
        let is_hidden = program.vars.iter().any(|var| var.name == program[program.entry].name);
        if program.symbols.local_statics.is_empty() {
            return;
        }
        if is_hidden || !self.root.includers(self.sources).is_empty() {
            return program.symbols.local_statics.clear();
        }
        self.trail.reads_all_bodies = true;
        let defined: Vec<FuncId> = self.files[MAIN].functions.values().copied().collect();
        for function in defined {
            let calls = main.calls_of(&program[function].name);
            program.symbols.calls.extend(calls.map(|calls| (function, calls)));
        }
    }
}
