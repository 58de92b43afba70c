//! The calls in the host's code.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use kernlift_ir::{self as ir, Definition, Extended, FuncId, Native, StandIn, VarId};
use kernlift_kir::{Comment, Expr, Function, Role, Stmt, Variable, ty};
use kernlift_plan::{Callee, Space};

use super::Import;
use crate::code::types::plain;
use crate::lowerer::Lowerer;
use crate::names::{Key, identifier};

fn extended(form: &Extended, operands: &mut impl Iterator<Item = Expr>) -> Expr {
    match form {
        Extended::Literal(text) => Expr::float(text, ir::FloatType::Double),
        Extended::Operand => operands.next().expect("each has its argument"),
        Extended::Operation(op, both) => {
            extended(&both[0], operands).binary(*op, extended(&both[1], operands))
        }
    }
}

impl Lowerer<'_> {
    pub fn host_call(&mut self, call: &ir::Expr, id: FuncId, arguments: &[ir::Expr]) -> Expr {
        let (function, block) = (&self.program[id], self.code().block);
        let mut passed = self.marked_arguments(call, arguments);
        let name = match (block.callees[&id], &function.definition, self.program.stand_in(id)) {
            (Callee::Copied, Ok(definition), _) => {
                let (name, imports) = self.copy(id, definition);
                passed.extend(imports.into_iter().map(|import| self.import(import).into()));
                name
            }
            (.., Some(&StandIn::Address(target))) => return self.function_address(target),
            (.., Some(StandIn::Position { name: "__LINE__", .. })) => {
                return block.line(call.span).into();
            }
            (.., Some(&StandIn::Position { name, .. })) => {
                return self.import(Import::Position(name)).into();
            }
            (.., Some(StandIn::Extended(form))) => {
                return extended(form, &mut passed.into_iter()).cast(self.arithmetic(&call.ty));
            }
            (.., Some(_)) => {
                let callee = passed.remove(0);
                return self.call_through(id, callee, passed);
            }
            (Callee::Opaque, ..) => self.original(id),
            _ => {
                if function.name == "qsort" {
                    let compare =
                        passed.pop().map(|given| Expr::call("KERNLIFT_COMPARISON", [given]));
                    passed.extend(compare);
                }
                let is_wrapped = block.library_function(id).is_some_and(|found| found.is_wrapped);
                if is_wrapped && !self.code().is_plain {
                    passed.insert(0, self.block_record());
                    let is_of_results = |given: &ir::Expr| {
                        given.as_written().ty.pointee().is_some_and(|item| {
                            item.element().is_arithmetic() && block.may_be_result(item)
                        })
                    };
                    match &*function.name {
                        "memcpy" if is_of_results(&arguments[0]) => {
                            "kernlift_copy_results".to_owned()
                        }
                        name => format!("kernlift_{}", name.trim_start_matches("kernlift_")),
                    }
                } else {
                    function.name.clone()
                }
            }
        };
        self.after_marks(call, Expr::call(name, passed))
    }

    /// The name of something that is needed here.
    pub(super) fn import(&mut self, import: Import) -> String {
        self.code().imports.insert(import);
        match import {
            Import::Block => self.names.made("block"),
            Import::Variable(var) => self.local_name(var),
            Import::Text(var) => self.names.fresh(Key::Hoisted(var), "text"),
            Import::Position(name) => {
                self.names.made(if name == "__FILE__" { "file" } else { "function" })
            }
            Import::Function(id) => {
                self.names.fresh(Key::Function(id, usize::MAX), &self.program[id].name)
            }
        }
    }

    fn import_parameter(&mut self, import: Import) -> Variable {
        let name = self.import(import);
        let ty = match import {
            Import::Block => ty!("kernlift_block *"),
            Import::Variable(var) => {
                let ty = self.imported_type(var);
                self.ty(&ty, Space::Private)
            }
            Import::Function(id) => self.function_type(id).pointer(),
            Import::Position(_) | Import::Text(_) => ty!("const char *"),
        };
        Variable::new(ty, name)
    }

    /// The body of a function that leaves complex `parameters` to the compiler or the library.
    fn natively(&mut self, native: &Native, parameters: &[VarId]) -> Vec<Stmt> {
        let float = self.program.complex_part(&self.program[parameters[0]].ty);
        let real = plain(&ir::TypeKind::Float(float.expect("it is complex")).into());
        let names: Vec<_> = parameters.iter().map(|&var| self.local_name(var)).collect();
        let number = |at: usize| {
            Expr::call("KERNLIFT_COMPLEX", [real.clone().into(), Expr::from(&names[at])])
        };
        let value = match native {
            Native::Quotient => number(0).binary(ir::BinaryOp::Divide, number(1)),
            Native::Function(name) => {
                Expr::call(format!("__builtin_{name}"), (0..names.len()).map(number))
            }
        };
        let set = Expr::call("KERNLIFT_SET_PAIR", [real.into(), Expr::from(&names[0]), value]);
        vec![set.into(), Stmt::Return(Some(Expr::from(&names[0])))]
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
        let native = self.program.symbols.approximations.get(&id);
        let locals = definition
            .parameters
            .iter()
            .filter(|_| !is_plain && native.is_none())
            .flat_map(|&var| self.local(var))
            .collect();
        let unlocated = self.original_unless_located(id, &definition.parameters);
        let body = match native {
            Some(native) => self.natively(native, &definition.parameters),
            None => [unlocated, locals, self.contents(&definition.body)].concat(),
        };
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
        let stem = match self.program.stand_in(id) {
            Some(_) => format!("call_{}", identifier(&function.name)),
            None => function.name.clone(),
        };
        let wanted = if key.1 { format!("{stem}_on_host") } else { stem };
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
