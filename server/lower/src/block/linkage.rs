//! How the host's code reaches the functions and variables of the program that have no copy.

use std::collections::BTreeSet;
use std::path::Path;

use kernlift_ir::{FuncId, StandIn, VarId};
use kernlift_kir::{Expr, Item, Stmt, Storage, Type, TypeKind, Variable, expr, stmts, ty};
use kernlift_plan::{Block, Callee, Passing, Space, Symbol};

use super::Import;
use super::variables::quoted;
use crate::lowerer::Lowerer;
use crate::names::{Key, Names};

fn symbol_key(function: FuncId) -> Key {
    Key::Made(format!("symbol {function:?}"))
}

fn file_name(path: &Path) -> Expr {
    Expr::text(path.file_name().unwrap_or_default().to_string_lossy().into_owned())
}

/// Keeps the symbols that the file refers to from being those of its own static functions and variables.
pub(super) fn reserve_symbols(block: &Block, names: &mut Names) {
    let program = block.program;
    let opaque = block.callees.iter().filter(|(function, how)| match how {
        Callee::Copied => !block.located(**function).is_empty(),
        _ => **how == Callee::Opaque,
    });
    let functions = opaque.filter_map(|(&function, _)| match program.stand_in(function) {
        Some(StandIn::Address(target)) => Some(*target),
        found => found.is_none().then_some(function),
    });
    for function in functions.collect::<BTreeSet<_>>() {
        if program.symbols.external_functions.contains(&function) && !block.is_passed(function) {
            // A system header may declare it with other types.
            names
                .at_file_scope(symbol_key(function), &format!("linked_{}", program[function].name));
        }
    }
    for (&var, _) in block.variables.iter().filter(|(_, how)| **how == Passing::Linked) {
        names.at_file_scope(Key::Hoisted(var), &program[var].name);
    }
}

impl Lowerer<'_> {
    /// Declares `name` for the program's `symbol`.
    fn link(&mut self, name: &str, symbol: &str, ty: impl FnOnce(&mut Self) -> Type) -> String {
        self.code().linked.insert(name.to_owned());
        self.provide(name, |lowerer| {
            let given = [name.into(), ty(lowerer).into(), Expr::text(symbol)];
            vec![Item::Invocation(Expr::call("KERNLIFT_EXTERN", given))]
        })
    }

    pub(super) fn linked_variable(&mut self, var: VarId) -> String {
        let (found, name) = (&self.program[var], self.local_name(var));
        self.link(&name, &found.name, |lowerer| lowerer.ty(&found.ty, Space::Private))
    }

    pub(super) fn kept_variable(&mut self, var: VarId) -> String {
        let (program, name) = (self.program, self.local_name(var));
        self.provide(&name, |lowerer| {
            let (ty, value) = (&program[var].ty, &program.symbols.local_statics[&var].value);
            let variable = Variable::new(lowerer.ty(ty, Space::Private), &name);
            let value = value.as_ref().map(|value| lowerer.initializer(value, ty));
            vec![Item::Variable(Variable { value, storage: Storage::Static, ..variable })]
        })
    }

    /// The name by which the program's own function is called.
    pub(super) fn original(&mut self, function: FuncId) -> String {
        match self.names.get(&symbol_key(function)) {
            Some(name) => self.link(&name, &self.program[function].name, |lowerer| {
                lowerer.function_type(function)
            }),
            None => self.import(Import::Function(function)),
        }
    }

    /// The type as which a function without a copy is called.
    pub(super) fn function_type(&mut self, id: FuncId) -> Type {
        let function = &self.program[id];
        let types = function.prototype.iter().flat_map(|prototype| &prototype.parameters);
        let is_indirect = self.program.stand_in(id) == Some(&StandIn::IndirectCall);
        let parameters = types
            .skip(usize::from(is_indirect))
            .map(|ty| match ty.pointee() {
                Some(_) => ty!("const void *"),
                None if ty.is_arithmetic() => self.arithmetic(ty),
                None => self.unqualified(ty, Space::Private),
            })
            .collect();
        let is_variadic = function.prototype.iter().any(|prototype| prototype.is_variadic);
        let result = self.ty(&function.result, Space::Private).into();
        Type::from(TypeKind::Function { result, parameters, is_variadic })
    }

    pub(super) fn function_address(&mut self, function: FuncId) -> Expr {
        let (program, is_passed) = (self.program, self.code().block.is_passed(function));
        let Some(file) = program.symbols.foreign_functions.get(&function).filter(|_| !is_passed)
        else {
            return Expr::call("KERNLIFT_ADDRESS", [self.original(function).into()]);
        };
        self.static_function(function, file)
    }

    /// The address of a static function of `file`, by the program's symbols.
    pub fn static_function(&mut self, function: FuncId, file: &Path) -> Expr {
        let program = self.program;
        let wanted = format!("{}_symbol", program[function].name);
        let symbol = self.names.at_file_scope(Key::Made(format!("address {function:?}")), &wanted);
        self.provide(&symbol, |_| {
            let given = [(&symbol).into(), file_name(file), Expr::text(&program[function].name)];
            vec![Item::Invocation(Expr::call("KERNLIFT_STATIC_FUNCTION", given))]
        });
        expr!("kernlift_function_address(&$symbol)", symbol)
    }

    /// The address of a variable that is looked up, or NULL.
    pub(super) fn located_address(&mut self, var: VarId) -> Expr {
        let (program, name) = (self.program, self.local_name(var));
        let (found, private) = (&program[var], &program.symbols.private_variables[&var]);
        self.provide(&name, |lowerer| {
            let ty = lowerer.ty(&found.ty, Space::Private);
            let initial = private.unchanged.as_ref().map(|value| {
                let name = format!("{name}_initial");
                let name = lowerer.names.at_file_scope(Key::Made(name.clone()), &name);
                let value = Some(lowerer.initializer(value, &found.ty));
                Variable { value, storage: Storage::Static, ..Variable::new(ty.clone(), name) }
            });
            let given = [
                (&name).into(),
                ty.into(),
                file_name(&private.file),
                Expr::text(private.function.map_or("", |function| &program[function].name)),
                Expr::text(&found.name),
                initial.as_ref().map_or("NULL".into(), |all| Expr::from(&all.name).address()),
            ];
            let symbol = Item::Invocation(Expr::call("KERNLIFT_STATIC_VARIABLE", given));
            initial.map(Item::Variable).into_iter().chain([symbol]).collect()
        });
        expr!("kernlift_static_address(&$name)", name)
    }

    /// The same for a string literal.
    pub(super) fn located_text(&mut self, var: VarId) -> Expr {
        let (text, name) =
            (quoted(&self.program[var]), self.names.at_file_scope(Key::Hoisted(var), "text"));
        self.provide(&name, |_| {
            vec![Item::Invocation(Expr::call("KERNLIFT_STATIC_TEXT", [(&name).into(), text]))]
        });
        expr!("kernlift_static_address(&$name)", name)
    }

    pub(super) fn located_variable(&mut self, var: VarId) -> Expr {
        self.located_address(var);
        let ty = self.ty(&self.program[var].ty, Space::Private);
        Expr::call("KERNLIFT_STATIC", [ty.into(), self.local_name(var).into()])
    }

    /// Whether all of these are found, unless there are none.
    fn are_located(&mut self, symbols: &BTreeSet<Symbol>) -> Option<Expr> {
        let tests = symbols.iter().map(|symbol| match *symbol {
            Symbol::Text(var) => self.located_text(var),
            Symbol::Variable(var) => self.located_address(var),
            Symbol::Function(id) => Expr::call("KERNLIFT_IS_FOUND", [self.function_address(id)]),
        });
        Expr::all(tests.collect::<Vec<_>>())
    }

    /// The start of a copy, which leaves the work to the program's own function if it lacks a variable.
    pub(super) fn original_unless_located(
        &mut self,
        id: FuncId,
        parameters: &[VarId],
    ) -> Vec<Stmt> {
        let block = self.code().block;
        let Some(test) = self.are_located(block.located(id)) else { return Vec::new() };
        let given: Vec<Expr> = parameters.iter().map(|&var| self.local_name(var).into()).collect();
        let call = if self.program.symbols.foreign_functions.contains_key(&id) {
            let callee = self.function_address(id);
            self.call_through(id, callee, given)
        } else {
            Expr::call(self.original(id), given)
        };
        let mut code = Vec::new();
        if !self.code().is_plain {
            let cause = "the program has no symbol for something static here".to_owned();
            code.push(self.at(self.program[id].span, Some(&cause)).into());
            code.push(Expr::call("kernlift_release", [self.block_record()]).into());
        }
        code.extend(match self.program[id].result.is_void() {
            true => vec![call.into(), Stmt::Return(None)],
            false => vec![Stmt::Return(Some(call))],
        });
        vec![Stmt::when(expr!("!$test", test), code)]
    }

    /// A call of `callee`, an address, as a function of the type of `like`.
    pub(super) fn call_through(&mut self, like: FuncId, callee: Expr, given: Vec<Expr>) -> Expr {
        let name = if given.is_empty() { "KERNLIFT_CALL" } else { "KERNLIFT_CALL_WITH" };
        let first = [self.function_type(like).pointer().into(), callee];
        Expr::call(name, first.into_iter().chain(given))
    }

    /// Declines where the program lacks a symbol, as when a library hides it.
    pub(super) fn link_checks(&mut self) -> Vec<Stmt> {
        let block = self.code().block;
        let located = self.are_located(block.located(block.program.entry));
        let tests = self.code().linked.iter().map(|name| expr!("KERNLIFT_IS_LINKED($name)", name));
        Expr::all(tests.chain(located))
            .map(|test| {
                stmts!(
                    "if (!$test) return kernlift_decline_for_symbols($name);",
                    test,
                    name = Expr::text(self.name)
                )
            })
            .unwrap_or_default()
    }

    /// The call that starts the block. With static variables of its own, it gives one answer for ever.
    pub(super) fn start(&mut self, work: Expr) -> Expr {
        let (block, name) = (self.block_record(), Expr::text(self.name));
        let stages = self.code().steps.iter().flat_map(|step| &step.stages);
        let is_exact = stages
            .flat_map(|(entry, on_cpu)| on_cpu.iter().chain([entry]))
            .all(|entry| entry.is_exact);
        let kind = if is_exact { "_exact" } else { "" };
        if !self.code().block.variables.values().any(|how| *how == Passing::Kept) {
            return Expr::call(format!("kernlift_open{kind}"), [block, name, work]);
        }
        let keeper = self.global_name("keeper");
        self.provide(&keeper, |_| {
            let variable = Variable::new(Type::named("uintptr_t"), &keeper);
            vec![Item::Variable(Variable { storage: Storage::Static, ..variable })]
        });
        let caller = self.import(Import::Function(self.program.entry));
        let caller = expr!("KERNLIFT_ADDRESS($caller)", caller);
        let arguments = [block, name, work, Expr::from(keeper).address(), caller];
        Expr::call(format!("kernlift_open_keeping{kind}"), arguments)
    }
}
