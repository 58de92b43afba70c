//! The calls in the host's code.

use std::collections::BTreeSet;
use std::mem::{replace, take};

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Definition, Expr, ExprKind, FuncId, Type};
use kernlift_plan::{Argument, Callee, LibraryFunction, Space};

use super::super::Printer;
use super::super::expressions::apply;
use super::super::statements::Printed;
use super::Need;
use crate::names::Key;
use crate::text::{Binding, Code, block, comment, or_void};

impl<'a> Printer<'a> {
    pub(in super::super) fn host_call(&mut self, expr: &Expr, arguments: &[Expr]) -> Code {
        let ExprKind::Call(id, _) = expr.kind else { unreachable!("this is a call") };
        let function = &self.program[id];
        let mut passed =
            arguments.iter().map(|argument| self.expr(argument).argument()).collect_vec();
        if let Some(library) = self.code().block.library_function(id)
            && !self.code().is_plain
        {
            return self.library_call(&function.name, library, arguments, passed);
        }
        let name = match (self.code().block.callees[&id], &function.definition) {
            (Callee::Copied, Ok(definition)) => {
                let (name, needs) = self.copy(id, definition);
                passed.extend(needs.into_iter().map(|need| self.need(need)));
                name
            }
            (Callee::Opaque, _) => self.need(Need::Function(id)),
            _ => function.name.clone(),
        };
        Code::call(&name, passed)
    }

    /// Tells the runtime of the strings and streams that a call uses. `passed` are its arguments as printed.
    fn library_call(
        &mut self,
        name: &str,
        function: LibraryFunction,
        arguments: &[Expr],
        passed: Vec<String>,
    ) -> Code {
        if function.is_wrapped {
            return Code::call(
                &format!("kernlift_{name}"),
                [self.block_name()].into_iter().chain(passed),
            );
        }
        let marked = arguments.iter().zip(passed).enumerate().map(|(at, (argument, text))| {
            match function.use_of(self.program, at, argument) {
                Argument::Stream => Code::call("kernlift_stream", [self.block_name(), text]).text,
                Argument::String => Code::call("kernlift_string", [self.block_name(), text]).text,
                Argument::Array { size, is_written } => {
                    let given = [
                        self.block_name(),
                        text,
                        size.to_string(),
                        u8::from(is_written).to_string(),
                    ];
                    Code::call("kernlift_host_access", given)
                        .cast(&self.type_name(&argument.ty, Space::Private))
                        .text
                }
                Argument::Value | Argument::Read | Argument::Written => text,
            }
        });
        let call = Code::call(name, marked.collect_vec());
        match function.stream {
            Some(stream) => Code::call("kernlift_stream", [self.block_name(), stream.to_owned()])
                .infix(",", Binding::Comma, &call),
            None => call,
        }
    }

    /// The front end knows `assert` as a choice, of which one branch calls it.
    pub(in super::super) fn assertion(&mut self, expr: &Expr) -> Option<Code> {
        let (ExprKind::Choice(test, _, no), Some(_)) = (&expr.kind, &self.host_code) else {
            return None;
        };
        matches!(no.kind, ExprKind::Call(id, _) if self.program[id].name == "assert").then(|| {
            let mut test = self.expr(test);
            if !self.code().is_plain {
                // A handler of the signal may look at the data.
                test = apply(
                    BinaryOp::Or,
                    &test,
                    &Code::call("kernlift_release", [self.block_name()]),
                );
            }
            Code::call("assert", [test.at(Binding::Choice)])
        })
    }

    /// The name of something that is needed here.
    pub(super) fn need(&mut self, need: Need) -> String {
        self.code().needs.insert(need);
        match need {
            Need::Block => self.block_name(),
            Need::Variable(var) => self.local_name(var),
            Need::Function(id) => {
                self.names.fresh(Key::Function(id, usize::MAX), &self.program[id].name)
            }
        }
    }

    /// Declares `name` as a pointer to a function that the guard passes.
    pub(super) fn function_pointer(&mut self, id: FuncId, name: &str) -> String {
        let function = &self.program[id];
        let types = function.prototype.iter().flat_map(|prototype| &prototype.parameters);
        let spelled = |ty: &Type| {
            if ty.is_arithmetic() { self.arithmetic_name(ty) } else { "const void *".to_owned() }
        };
        let mut parameters = types.map(spelled).collect_vec();
        parameters.extend(
            function.prototype.iter().filter(|own| own.is_variadic).map(|_| "...".to_owned()),
        );
        let list = or_void(&parameters);
        self.declaration(&function.result, &format!("(*{name})({list})"), Space::Private)
    }

    fn need_parameter(&mut self, need: Need) -> String {
        let name = self.need(need);
        match need {
            Need::Block => format!("kernlift_block *{name}"),
            Need::Variable(var) => {
                let ty = self.held_type(var);
                self.declaration(&ty, &name, Space::Private)
            }
            Need::Function(id) => self.function_pointer(id, &name),
        }
    }

    /// Adds the host's copy of a function to the unit. Gives its name, and what else it needs.
    fn copy(&mut self, id: FuncId, definition: &Definition) -> (String, BTreeSet<Need>) {
        let key = (id, self.code().is_plain);
        if let Some(known) = self.code().copies.get(&key) {
            return known.clone();
        }
        let outer = (
            replace(&mut self.code().function, id),
            take(&mut self.code().needs),
            take(&mut self.captures),
        );
        let locals = definition
            .parameters
            .iter()
            .filter(|_| !key.1)
            .map(|&var| self.local(var))
            .collect::<Printed>();
        let body = [locals.lines, self.contents(&definition.body).lines].concat();
        let (needs, function) = (self.code().needs.clone(), &self.program[id]);
        let mut parameters = Vec::new();
        for &var in &definition.parameters {
            let name = self.local_name(var);
            parameters.push(self.declaration(&self.program[var].ty, &name, Space::Private));
        }
        parameters.extend(needs.iter().map(|&need| self.need_parameter(need)));
        (self.code().function, self.code().needs, self.captures) = outer;

        // A copy that touches nothing of the block's is the plain one.
        let key = (id, key.1 || !needs.contains(&Need::Block));
        if let Some(known) = self.code().copies.get(&key) {
            return known.clone();
        }
        let wanted =
            if key.1 { format!("{}_on_host", function.name) } else { function.name.clone() };
        let name = self.names.at_file_scope(Key::Made(format!("copy {key:?}")), &wanted);
        let list = or_void(&parameters);
        let head = self.declaration(
            &function.result.unqualified(),
            &format!("{name}({list})"),
            Space::Private,
        );
        let above = definition.comments.iter().flat_map(|text| comment(text));
        self.unit().functions.push(above.chain(block(&format!("static {head}"), body)).collect());
        self.code().copies.insert(key, (name.clone(), needs.clone()));
        (name, needs)
    }
}
