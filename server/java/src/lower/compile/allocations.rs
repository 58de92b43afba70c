//! `new`, and the constructors that it calls.

use super::constants::Constant;
use super::expressions::{INT, item_offset};
use super::{Compiler, Frame, Place, offset};
use crate::bytecode::{Instruction, opcode};
use crate::classes::{instance_initialisers, simple_name};
use crate::shapes::{delegation, parameters};
use crate::stream::arguments;
use crate::syntax::Syntax;
use crate::types::Ty;

fn new_array(item: &Ty) -> u8 {
    if matches!(item, Ty::Primitive(_)) { opcode::NEW_ARRAY } else { opcode::NEW_OBJECT_ARRAY }
}

impl<'a> Compiler<'_, 'a> {
    pub(super) fn array_creation(&mut self, node: Syntax<'a>, ty: &Ty<'a>) {
        let Some(item) = ty.item() else { return self.emit(Instruction::Unknown) };
        let Some(braces) =
            node.field("value").or(Some(node).filter(|_| node.kind() == "array_initializer"))
        else {
            let sizes: Vec<_> =
                node.fields("dimensions").filter_map(|size| size.children().last()).collect();
            sizes.iter().for_each(|&size| self.value_as(size, &INT));
            return self.plain(if sizes.len() > 1 { opcode::NEW_ARRAYS } else { new_array(&item) });
        };
        self.emit(Constant::int(braces.children().count() as i64).instruction());
        self.plain(new_array(&item));
        for (position, value) in braces.children().enumerate() {
            self.plain(opcode::DUP);
            self.emit(Constant::int(position as i64).instruction());
            self.value_as(value, &item);
            self.plain(opcode::STORE_ITEM + item_offset(&item));
        }
    }

    pub(super) fn creation(&mut self, node: Syntax<'a>) {
        self.plain(opcode::NEW);
        self.plain(opcode::DUP);
        if !self.constructor_call(node, arguments(node)) {
            self.emit(Instruction::Unknown);
        }
    }

    /// Gives whether lowering has found one of the project's constructors there.
    fn constructor_call(&mut self, at: Syntax<'a>, given: Vec<Syntax<'a>>) -> bool {
        let Some(&(constructor, class)) = self.lowerer.resolved.callees.get(&at) else {
            return false;
        };
        for (argument, ty) in given.into_iter().zip(self.lowerer.parameter_types(constructor)) {
            self.value_as(argument, &ty);
        }
        let number = self.method_number(constructor);
        self.constructed.insert(number, class);
        self.emit(Instruction::Call(opcode::CALL, number));
        true
    }

    /// Compiles a constructor, for which the class itself stands if it is not written out.
    pub(super) fn constructor(&mut self, number: usize, node: Syntax<'a>, class: Syntax<'a>) {
        self.frame = Frame { number, root: number, free_slot: 1, ..Frame::default() };
        self.frame.method.name = format!("the constructor of {}", simple_name(class));
        self.declare_parameters(node);
        let own = Instruction::Access(
            opcode::LOAD + offset(&Ty::Unknown),
            self.variable(Place::Slot(number, 0)),
        );
        let (explicit, is_record) = (delegation(node), class.kind() == "record_declaration");
        self.emit(own.clone());
        if !self
            .constructor_call(explicit.unwrap_or(node), explicit.map(arguments).unwrap_or_default())
        {
            self.emit(Instruction::CallNamed(format!(
                "{}.<init>",
                if is_record { "Record" } else { "Object" }
            )));
        }
        let is_delegated = explicit.is_some_and(|call| call.part("constructor").kind() == "this");
        for part in instance_initialisers(class).filter(|_| !is_delegated) {
            let Some(value) = part.field("value") else {
                self.statement(part);
                continue;
            };
            self.emit(own.clone());
            self.value_as(value, &self.lowerer.declared_type(part));
            self.put_field(part);
        }
        let body =
            node.field("body").filter(|_| node != class).into_iter().flat_map(Syntax::children);
        body.filter(|&statement| Some(statement) != explicit)
            .for_each(|statement| self.statement(statement));
        if is_record && node.kind() != "constructor_declaration" {
            for component in parameters(class) {
                let load = self.local(component).load;
                self.frame.method.code.extend([own.clone(), load]);
                self.put_field(component);
            }
        }
        self.emit(Instruction::Return(opcode::RETURN));
        self.listing.methods[number] = std::mem::take(&mut self.frame.method);
    }

    fn put_field(&mut self, field: Syntax<'a>) {
        if let Instruction::Access(code, variable) = self.get_field(field) {
            self.emit(Instruction::Access(code + 1, variable));
        }
    }
}
