//! The calls in the host's code.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use itertools::Itertools;
use kernlift_ir::{self as ir, Definition, ExprKind, FuncId};
use kernlift_kir::{Comment, Expr, Function, Role, Type, TypeKind, Variable, ty};
use kernlift_plan::{Argument, Callee, LibraryFunction, Space};

use super::Import;
use crate::code::macros::as_macro_argument;
use crate::lowerer::Lowerer;
use crate::names::Key;

impl Lowerer<'_> {
    pub fn host_call(&mut self, id: FuncId, arguments: &[ir::Expr]) -> Expr {
        let (function, block) = (&self.program[id], self.code().block);
        let mut passed = arguments.iter().map(|argument| self.expr(argument)).collect_vec();
        if let Some(library) = block.library_function(id).filter(|_| !self.code().is_plain) {
            return self.library_call(&function.name, library, arguments, passed);
        }
        let name = match (block.callees[&id], &function.definition) {
            (Callee::Copied, Ok(definition)) => {
                let (name, imports) = self.copy(id, definition);
                passed.extend(imports.into_iter().map(|import| self.import(import).into()));
                name
            }
            (Callee::Opaque, _) => self.import(Import::Function(id)),
            _ => function.name.clone(),
        };
        Expr::call(name, passed)
    }

    /// Tells the runtime of the strings and streams that a call uses. `passed` are its lowered arguments.
    fn library_call(
        &mut self,
        name: &str,
        function: LibraryFunction,
        arguments: &[ir::Expr],
        passed: Vec<Expr>,
    ) -> Expr {
        if function.is_wrapped {
            return Expr::call(
                format!("kernlift_{name}"),
                [self.block_record()].into_iter().chain(passed),
            );
        }
        let marked = arguments.iter().zip(passed).enumerate().map(|(at, (argument, code))| {
            match function.use_of(self.program, at, argument) {
                Argument::Stream => Expr::call("kernlift_stream", [self.block_record(), code]),
                Argument::String => Expr::call("kernlift_string", [self.block_record(), code]),
                Argument::Array { size, is_written } => {
                    let given =
                        [self.block_record(), code, size.into(), i32::from(is_written).into()];
                    Expr::call("kernlift_host_access", given)
                        .cast(self.unqualified(&argument.ty, Space::Private))
                }
                Argument::Value | Argument::Read | Argument::Written => code,
            }
        });
        let call = Expr::call(name, marked.collect_vec());
        match function.stream {
            Some(stream) => {
                Expr::call("kernlift_stream", [self.block_record(), stream.into()]).then(call)
            }
            None => call,
        }
    }

    /// The front end knows `assert` as a choice, of which one branch calls it.
    pub fn assertion(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let (ExprKind::Choice(test, _, no), Some(_)) = (&expr.kind, &self.host_code) else {
            return None;
        };
        matches!(no.kind, ExprKind::Call(id, _) if self.program[id].name == "assert").then(|| {
            let mut test = self.expr(test);
            if !self.code().is_plain {
                // A handler of the signal may look at the data.
                test = test.or(Expr::call("kernlift_release", [self.block_record()]));
            }
            let is_store = matches!(test, Expr::Assign(..));
            Expr::call(
                "assert",
                [if is_store { Expr::Grouped(test.into()) } else { as_macro_argument(test) }],
            )
        })
    }

    /// The name of something that is needed here.
    pub(super) fn import(&mut self, import: Import) -> String {
        self.code().imports.insert(import);
        match import {
            Import::Block => self.names.made("block"),
            Import::Variable(var) => self.local_name(var),
            Import::Function(id) => {
                self.names.fresh(Key::Function(id, usize::MAX), &self.program[id].name)
            }
        }
    }

    /// The type of a pointer to a function that the guard passes.
    pub(super) fn function_pointer(&mut self, id: FuncId) -> Type {
        let function = &self.program[id];
        let types = function.prototype.iter().flat_map(|prototype| &prototype.parameters);
        let parameters = types
            .map(|ty| if ty.is_arithmetic() { self.arithmetic(ty) } else { ty!("const void *") })
            .collect();
        let is_variadic = function.prototype.iter().any(|prototype| prototype.is_variadic);
        let result = self.ty(&function.result, Space::Private).into();
        Type::from(TypeKind::Function { result, parameters, is_variadic }).pointer()
    }

    fn import_parameter(&mut self, import: Import) -> Variable {
        let name = self.import(import);
        let ty = match import {
            Import::Block => ty!("kernlift_block *"),
            Import::Variable(var) => {
                let ty = self.imported_type(var);
                self.ty(&ty, Space::Private)
            }
            Import::Function(id) => self.function_pointer(id),
        };
        Variable::new(ty, name)
    }

    /// Adds the host's copy of a function to the unit. Gives its name, and what else it needs.
    fn copy(&mut self, id: FuncId, definition: &Definition) -> (String, BTreeSet<Import>) {
        let is_plain = self.code().is_plain;
        if let Some(known) = self.code().copies.get(&(id, is_plain)) {
            return known.clone();
        }
        let outer = (
            replace(&mut self.code().function, id),
            take(&mut self.code().imports),
            take(&mut self.scope.captures),
        );
        let locals = definition
            .parameters
            .iter()
            .filter(|_| !is_plain)
            .flat_map(|&var| self.local(var))
            .collect();
        let body = [locals, self.contents(&definition.body)].concat();
        let (imports, function) = (self.code().imports.clone(), &self.program[id]);
        let mut parameters = Vec::new();
        for &var in &definition.parameters {
            let name = self.local_name(var);
            parameters.push(Variable::new(self.ty(&self.program[var].ty, Space::Private), name));
        }
        parameters.extend(imports.iter().map(|&import| self.import_parameter(import)));
        (self.code().function, self.code().imports, self.scope.captures) = outer;

        // A copy that touches nothing of the block's is the plain one.
        let key = (id, is_plain || !imports.contains(&Import::Block));
        if let Some(known) = self.code().copies.get(&key) {
            return known.clone();
        }
        let wanted =
            if key.1 { format!("{}_on_host", function.name) } else { function.name.clone() };
        let name = self.names.at_file_scope(Key::Made(format!("copy {key:?}")), &wanted);
        let copy = Function::new(
            Role::Host,
            self.unqualified(&function.result, Space::Private),
            &name,
            parameters,
            body,
        );
        let comments = definition.comments.iter().cloned().map(Comment::User).collect();
        self.unit().add(vec![Function { comments, ..copy }.into()]);
        self.code().copies.insert(key, (name.clone(), imports.clone()));
        (name, imports)
    }
}
