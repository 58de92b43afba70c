//! Streams, and the lambdas and method references that they are given.

use super::expressions::null_check;
use super::{Compiler, Frame, offset};
use crate::bytecode::{Instruction, opcode};
use crate::library::is_library;
use crate::lower::streams::after_stage;
use crate::stream::{Stream, arguments, is_function};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The word by which the JDK's classes for numbers of a type differ.
fn word(element: &Ty) -> &'static str {
    match element {
        Ty::Primitive(Primitive::Int) => "Int",
        Ty::Primitive(Primitive::Long) => "Long",
        Ty::Primitive(_) => "Double",
        _ => "",
    }
}

impl<'a> Compiler<'_, 'a> {
    pub(super) fn stream(&mut self, stream: &Stream<'a>) {
        let mut element =
            self.lowerer.resolved.elements.get(&stream.source).cloned().unwrap_or(Ty::Unknown);
        for call in stream.calls() {
            let mut class = format!("{}Stream", word(&element));
            match stream.array().filter(|_| call == stream.source) {
                Some(array) => {
                    self.value(array);
                    class = "Arrays".to_owned();
                }
                None => {
                    arguments(call).into_iter().for_each(|argument| match is_function(argument) {
                        true => self.function(argument),
                        false => self.value_as(argument, &element),
                    })
                }
            }
            if Some(call) == stream.finisher {
                class = format!("Optional{}", word(&element));
            }
            self.emit(Instruction::CallNamed(format!("{class}.{}", call.name())));
            element = match call.name() {
                "average" => Ty::Primitive(Primitive::Double),
                _ => after_stage(call, element),
            };
        }
    }

    /// What makes the object for a lambda or a method reference.
    pub(super) fn function(&mut self, node: Syntax<'a>) {
        let made = match node.field("body") {
            Some(body) => Some(Instruction::Call(opcode::LAMBDA, self.lambda(node, body))),
            None => self.reference(node),
        };
        self.emit(made.unwrap_or(Instruction::Unknown));
    }

    fn lambda(&mut self, lambda: Syntax<'a>, body: Syntax<'a>) -> usize {
        let (number, result) =
            (self.method_number(lambda), self.lowerer.resolved.types.get(&lambda).cloned());
        let inner =
            Frame { number, root: self.frame.root, result: result.clone(), ..Frame::default() };
        let outer = std::mem::replace(&mut self.frame, inner);
        self.frame.method.name =
            if outer.root == 0 { "the loop".to_owned() } else { outer.method.name.clone() };
        self.declare_parameters(lambda);
        match result {
            _ if body.kind() == "block" || Stream::of(body).is_some() => self.statement(body),
            Some(ty) => {
                self.value_as(body, &ty);
                self.emit(Instruction::Return(opcode::RETURN_VALUE + offset(&ty)));
            }
            None => self.effect(body),
        }
        self.emit(Instruction::Return(opcode::RETURN));
        self.listing.methods[number] = std::mem::replace(&mut self.frame, outer).method;
        number
    }

    /// `Class::method`, or `object::method` after the code for that object.
    fn reference(&mut self, node: Syntax<'a>) -> Option<Instruction> {
        let (&(method, class), object) =
            (self.lowerer.resolved.callees.get(&node)?, node.children().next()?);
        if is_library(method.file) {
            return Some(Instruction::ReferNamed(format!("{}.{}", class.name(), method.name())));
        }
        if self.lowerer.named_class(object).is_none() {
            self.value(object);
            if object.kind() != "this" {
                self.plain(opcode::DUP);
                self.frame.method.code.extend(null_check());
            }
        }
        Some(Instruction::Call(opcode::LAMBDA, self.method_number(method)))
    }
}
