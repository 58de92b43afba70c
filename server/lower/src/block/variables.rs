//! The user's variables in the host's code, and how the guard passes them.

use itertools::Itertools;
use kernlift_ir::{self as ir, Initializer, VarId};
use kernlift_kir::{Expr, Item, Stmt, Storage, Type, TypeKind, Variable, stmts, ty};
use kernlift_plan::{Passing, Space, is_text, stream_name};

use super::{Exits, Import};
use crate::code::types::plain;
use crate::launcher::signature::{Root, Signature, is_portable};
use crate::lowerer::Lowerer;
use crate::names::Key;

/// The start and the end of a block's launcher.
#[derive(Default)]
pub(super) struct Passed {
    pub signature: Signature,
    pub locals: Vec<Stmt>,
    pub stores: Vec<Stmt>,
}

impl Passed {
    fn add(&mut self, argument: Expr, ty: Type, name: &str) {
        self.signature.arguments.push(argument);
        self.signature.types.push(ty.clone());
        self.signature.parameters.push(Variable::new(ty, name));
    }

    /// Passes a pointer as another type under the name `given`, and gives it its type back in `variable`.
    fn add_disguised(&mut self, argument: Expr, disguise: Type, given: &str, variable: Variable) {
        self.add(argument, disguise, given);
        let value = Expr::from(given).cast(variable.ty.clone().with_const(false));
        self.locals.push(variable.with_value(value).into());
    }
}

/// A string as a literal.
pub(super) fn quoted(text: &ir::Var) -> Expr {
    let mut bytes = text
        .constant
        .iter()
        .flat_map(Initializer::values)
        .map(|item| item.constant().unwrap_or(0) as u8)
        .collect_vec();
    bytes.pop_if(|last| *last == 0);
    Expr::Text(bytes)
}

impl Lowerer<'_> {
    /// Gives each variable from outside a name that nothing in the host's code hides.
    pub(super) fn name_variables(&mut self) {
        let (whole, program) = (self.code().block, self.program);
        for (&var, &passing) in &whole.variables {
            let (key, found) = (Key::Hoisted(var), &program[var]);
            let hides = |(at, other): (usize, &ir::Var)| {
                at != var.0 as usize
                    && other.name == found.name
                    && (found.storage == ir::Storage::Static || whole.span.contains(other.span))
            };
            match passing {
                Passing::Embedded | Passing::Linked | Passing::Kept | Passing::Located => {
                    self.names.at_file_scope(key, &found.name)
                }
                _ if program.vars.iter().enumerate().any(hides) => {
                    self.names.fresh(key, &found.name)
                }
                _ => self.names.as_written(key, &found.name),
            };
        }
    }

    /// The place that a variable is.
    pub fn host_variable(&mut self, var: VarId) -> Expr {
        if let Some(address) = self.program.symbols.function_addresses.get(&var) {
            return self.function_address(address.function);
        }
        let (found, name) = (&self.program[var], self.local_name(var));
        match (self.code().block.variables.get(&var), &found.constant) {
            (None, _) if is_text(self.program, var) => {
                match self.program.symbols.lent_texts.get(&var) {
                    None => quoted(found),
                    Some(true) => Expr::from(self.import(Import::Text(var))).cast(ty!("char *")),
                    Some(false) => self.located_text(var).cast(ty!("char *")),
                }
            }
            (None, _) => stream_name(self.program, var).map_or(name.into(), Expr::from),
            (Some(Passing::Embedded), None) => name.into(),
            (Some(Passing::Embedded), Some(value)) => Expr::from(self.provide(&name, |lowerer| {
                let variable = Variable::new(lowerer.ty(&found.ty, Space::Private), &name);
                let value = Some(lowerer.initializer(value, &found.ty));
                vec![Item::Variable(Variable { value, storage: Storage::Static, ..variable })]
            })),
            (Some(Passing::Linked), _) => self.linked_variable(var).into(),
            (Some(Passing::Kept), _) => self.kept_variable(var).into(),
            (Some(Passing::Located), _) => self.located_variable(var),
            (Some(Passing::Shared), _) => Expr::from(self.import(Import::Variable(var))).target(),
            (Some(_), _) => self.import(Import::Variable(var)).into(),
        }
    }

    /// The type of what stands for a variable from outside.
    pub(super) fn imported_type(&mut self, var: VarId) -> ir::Type {
        let ty = &self.program[var].ty;
        match (self.code().block.variables[&var], ty.array()) {
            (_, Some((item, _))) => item.clone().pointer_to(),
            (Passing::Shared, _) => ty.clone().pointer_to(),
            _ => ty.unqualified(),
        }
    }

    /// Passes a value under the name `name`: as it is, or as a `void` pointer that gets its type back.
    fn pass(&mut self, passed: &mut Passed, argument: Expr, ty: &ir::Type, name: &str) {
        match ty.pointee() {
            None => {
                passed.add(argument, plain(ty), name);
                passed
                    .signature
                    .parameters
                    .last_mut()
                    .into_iter()
                    .for_each(|last| last.ty = self.arithmetic(ty));
            }
            Some(target) if is_portable(target) => {
                passed.add(argument, plain(target).with_const(target.is_const).pointer(), name)
            }
            Some(target) => {
                // A compiler warns of a pointer to `const` that leads to what has yet to be set.
                let disguise =
                    Type::void().with_const(target.is_const || target.element().is_const).pointer();
                let variable = Variable::new(self.ty(ty, Space::Private), name);
                passed.add_disguised(argument, disguise, &self.names.part_of(name, "in"), variable);
            }
        }
    }

    fn pass_variable(&mut self, passed: &mut Passed, var: VarId) {
        let (found, ty, name) = (&self.program[var], self.imported_type(var), self.local_name(var));
        let (variable, passing) = (Expr::from(&found.name), self.code().block.variables[&var]);
        match passing {
            Passing::Own
            | Passing::Embedded
            | Passing::Linked
            | Passing::Kept
            | Passing::Located => {
                return passed.locals.push(self.temporary(&found.ty, name).into());
            }
            Passing::In => self.pass(passed, variable, &ty, &name),
            Passing::Shared => self.pass(passed, variable.address(), &ty, &name),
            Passing::InOut => {
                let address = self.names.part_of(&name, "at");
                self.pass(passed, variable.address(), &ty.clone().pointer_to(), &address);
                passed.locals.extend(stmts!(
                    "$ty $name = *$address;",
                    ty = self.ty(&ty, Space::Private),
                    name,
                    address
                ));
                passed.stores.extend(stmts!("*$address = $name;", name, address));
            }
        }
        let is_written = self.code().block.may_store_in(&found.ty);
        passed.signature.roots.push(Root {
            var,
            is_by_address: passing != Passing::In,
            is_first: false,
            is_written,
        });
        passed.signature.variables.push(found.name.clone());
    }

    pub(super) fn passed_variables(&mut self, exits: Option<&Exits>) -> Passed {
        let (mut passed, program) = (Passed::default(), self.program);
        let position = |import: &Import| match import {
            Import::Variable(var) => program[*var].scope.map_or(u32::MAX, |scope| scope.start),
            _ => u32::MAX,
        };
        for import in self.code().imports.clone().into_iter().sorted_by_key(position) {
            match import {
                Import::Block => {}
                Import::Position(name) => {
                    let given = self.import(import);
                    passed.add(name.into(), ty!("const char *"), &given)
                }
                Import::Text(var) => {
                    passed.add(quoted(&program[var]), ty!("const char *"), &self.import(import))
                }
                Import::Variable(var) => self.pass_variable(&mut passed, var),
                Import::Function(id) => {
                    let any = TypeKind::Function {
                        result: Type::void().into(),
                        parameters: Vec::new(),
                        is_variadic: false,
                    };
                    let (any, name) = (Type::from(any).pointer(), self.import(import));
                    let (argument, given) = (
                        Expr::from(&program[id].name).cast(any.clone()),
                        self.names.part_of(&name, "in"),
                    );
                    passed.add_disguised(
                        argument,
                        any,
                        &given,
                        Variable::new(self.function_type(id).pointer(), name),
                    );
                }
            }
        }
        if exits.is_some_and(|exits| exits.value.is_some()) {
            passed.add(
                Expr::from("kernlift_value").address(),
                Type::void().pointer(),
                &self.names.made("value_at"),
            );
        }
        passed
    }
}
