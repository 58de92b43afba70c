//! Statements. Only the ways between their instructions matter, and not how those are laid out.

use itertools::Itertools;

use super::constants::Constant;
use super::expressions::INT;
use super::{Compiler, offset};
use crate::bytecode::{Instruction, Label, opcode};
use crate::shapes::{Guard, is_loop, jump_target, unlabeled};
use crate::stream::Stream;
use crate::syntax::Syntax;
use crate::types::Ty;

impl<'a> Compiler<'_, 'a> {
    fn target(&mut self, statement: Syntax<'a>, is_after: bool) -> Label {
        let label = self.label();
        *self.frame.targets.entry((statement, is_after)).or_insert(label)
    }

    fn place_target(&mut self, statement: Syntax<'a>, is_after: bool) {
        let label = self.target(statement, is_after);
        self.place_label(label);
    }

    pub(super) fn statement(&mut self, labeled: Syntax<'a>) {
        let node = unlabeled(labeled);
        let (start, free_slot) = (self.frame.method.code.len(), self.frame.free_slot);
        self.statement_code(node);
        self.place_target(node, true);
        if node.kind() != "local_variable_declaration" {
            self.frame.free_slot = free_slot;
        }
        if self.frame.root == 0 {
            let code = start..self.frame.method.code.len();
            self.frame.method.statements.push((node.range(), code));
        }
    }

    fn statement_code(&mut self, node: Syntax<'a>) {
        if let Some(stream) = Stream::of(node) {
            return self.stream(&stream);
        }
        if let Some(guard) = Guard::of(node) {
            return self.statement(guard.body);
        }
        let first = node.children().next();
        match node.kind() {
            ";" => {}
            "block" | "constructor_body" => node.children().for_each(|part| self.statement(part)),
            "local_variable_declaration" => {
                node.fields("declarator").for_each(|declarator| self.declaration(declarator))
            }
            "expression_statement" => self.effect(first.unwrap_or(node)),
            "if_statement" => {
                let end = self.target(node, true);
                let otherwise = self.unless(node.part("condition"));
                self.statement(node.part("consequence"));
                self.emit(Instruction::Goto(end));
                self.place_label(otherwise);
                node.fields("alternative").for_each(|part| self.statement(part));
            }
            "enhanced_for_statement" => self.for_each(node),
            _ if is_loop(node) => self.repetition(node),
            "switch_expression" => self.switch(node, &mut Self::statement),
            kind @ ("break_statement" | "continue_statement") => {
                let label =
                    self.target(jump_target(node).unwrap_or(node), kind == "break_statement");
                self.emit(Instruction::Goto(label));
            }
            "return_statement" => match first.zip(self.frame.result.clone()) {
                Some((value, ty)) => {
                    self.value_as(value, &ty);
                    self.emit(Instruction::Return(opcode::RETURN_VALUE + offset(&ty)));
                }
                None => self.emit(Instruction::Return(opcode::RETURN)),
            },
            "throw_statement" => self.emit(Instruction::Throw),
            "assert_statement" => {
                let (end, fails) = (self.target(node, true), self.label());
                self.test(first.unwrap_or(node), [end, fails]);
                self.place_label(fails);
                self.emit(Instruction::Throw);
            }
            _ => {
                self.emit(Instruction::Unknown);
                for part in node.children() {
                    let block =
                        if part.kind() == "block" { Some(part) } else { part.child("block") };
                    block.into_iter().for_each(|block| self.statement(block));
                }
            }
        }
    }

    fn declaration(&mut self, declarator: Syntax<'a>) {
        let ((ty, variable), end) = (self.declare(declarator), self.label());
        if self.declared_constant(declarator).is_some() {
            self.emit(Instruction::UnlessDebugging(end));
        }
        if let Some(value) = declarator.field("value") {
            self.value_as(value, &ty);
            self.emit(Instruction::Access(opcode::STORE + offset(&ty), variable));
        }
        self.place_label(end);
    }

    fn repetition(&mut self, node: Syntax<'a>) {
        for part in node.fields("init") {
            match part.kind() {
                "local_variable_declaration" => self.statement_code(part),
                _ => self.effect(part),
            }
        }
        let (top, body, end) = (self.label(), self.label(), self.target(node, true));
        if node.kind() == "do_statement" {
            self.emit(Instruction::Goto(body));
        }
        self.place_label(top);
        node.fields("condition").for_each(|condition| self.test(condition, [body, end]));
        self.place_label(body);
        self.statement(node.part("body"));
        self.place_target(node, false);
        node.fields("update").for_each(|update| self.effect(update));
        self.emit(Instruction::Goto(top));
    }

    fn for_each(&mut self, node: Syntax<'a>) {
        let ty = self.value(node.part("value"));
        let [array, length, index] = [&ty, &INT, &INT].map(|ty| self.allocate(ty));
        let load = |variable| Instruction::Access(opcode::LOAD, variable);
        let store = |variable| Instruction::Access(opcode::STORE, variable);
        let load_array = Instruction::Access(opcode::LOAD + offset(&ty), array);
        let (top, body, end) = (self.label(), self.label(), self.target(node, true));
        self.frame.method.code.extend([
            Instruction::Access(opcode::STORE + offset(&ty), array),
            load_array.clone(),
            Instruction::Plain(opcode::LENGTH, 0),
            store(length),
            Constant::int(0).instruction(),
            store(index),
        ]);
        self.place_label(top);
        let test = Instruction::Branch(opcode::IF_LESS, [body, end]);
        self.frame.method.code.extend([load(index), load(length), test]);
        self.place_label(body);
        let ((declared, variable), item) = (self.declare(node), ty.item().unwrap_or(Ty::Unknown));
        self.frame.method.code.extend([load_array, load(index)]);
        self.plain(opcode::LOAD_ITEM + super::expressions::item_offset(&item));
        self.convert(&item, &declared);
        self.emit(Instruction::Access(opcode::STORE + offset(&declared), variable));
        self.statement(node.part("body"));
        self.place_target(node, false);
        self.frame.method.code.extend([
            load(index),
            Constant::int(1).instruction(),
            Instruction::Plain(opcode::ADD, 0),
            store(index),
            Instruction::Goto(top),
        ]);
    }

    /// A statement or an expression, whose cases' statements `each` compiles.
    pub(super) fn switch(&mut self, node: Syntax<'a>, each: &mut dyn FnMut(&mut Self, Syntax<'a>)) {
        self.value_as(node.part("condition"), &INT);
        let end = self.target(node, true);
        let cases = node.part("body").children().map(|case| (case, self.label())).collect_vec();
        let (mut keys, mut default) = (Vec::new(), end);
        for &(case, start) in &cases {
            for label in case.children().filter(|part| part.kind() == "switch_label") {
                default = label.child("default").map_or(default, |_| start);
                let values = label.children().filter_map(|key| self.constant(key)?.integer());
                keys.extend(values.map(|key| (key, start)));
            }
        }
        match cases.is_empty() {
            true => self.plain(opcode::POP),
            false => self.emit(Instruction::Switch(keys, default)),
        }
        for (case, start) in cases {
            self.place_label(start);
            let statements = case.children().filter(|part| part.kind() != "switch_label");
            statements.for_each(|statement| each(self, statement));
            if case.kind() == "switch_rule" {
                self.emit(Instruction::Goto(end));
            }
        }
        self.place_label(end);
    }
}
