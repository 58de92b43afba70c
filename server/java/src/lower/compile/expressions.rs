//! Expressions. Each of the JVM's ways to duplicate or drop a value counts as the same one.

use super::constants::Constant;
use super::{Compiler, Place, offset};
use crate::bytecode::{Instruction, Label, opcode};
use crate::classes::{enclosing, is_static, simple_name};
use crate::library::is_library;
use crate::lower::fields::Meaning;
use crate::stream::{Stream, is_function};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

pub(super) const INT: Ty = Ty::Primitive(Primitive::Int);
const BOOLEAN: Ty = Ty::Primitive(Primitive::Boolean);

/// Something that can be assigned, once the code for its object, or its array and index, has run.
pub(super) struct Target<'a> {
    ty: Ty<'a>,
    pub load: Instruction,
    store: Instruction,
    /// Whether that code has left anything on the stack.
    has_operands: bool,
    declarator: Option<Syntax<'a>>,
    is_local: bool,
}

pub(super) fn null_check() -> [Instruction; 2] {
    [Instruction::CallNamed("Objects.requireNonNull".into()), Instruction::Plain(opcode::POP, 0)]
}

/// [`offset`] for the items of arrays.
pub(super) fn item_offset(ty: &Ty) -> u8 {
    match ty {
        Ty::Primitive(Primitive::Boolean | Primitive::Byte) => 5,
        Ty::Primitive(Primitive::Char) => 6,
        Ty::Primitive(Primitive::Short) => 7,
        _ => offset(ty),
    }
}

fn is_shift(symbol: &str) -> bool {
    matches!(symbol, "<<" | ">>" | ">>>")
}

/// The types to which an operator converts its operands.
fn operand_types<'a>(symbol: &str, left: &Ty<'a>, right: &Ty<'a>) -> [Ty<'a>; 2] {
    match (left, right) {
        (Ty::Primitive(Primitive::Boolean), _) => [BOOLEAN; 2],
        (&Ty::Primitive(left), &Ty::Primitive(right)) => {
            let both = if is_shift(symbol) { [left, right] } else { [left.max(right); 2] };
            both.map(|primitive| Ty::Primitive(primitive.promoted()))
        }
        _ => [Ty::Unknown, Ty::Unknown],
    }
}

fn symbol(node: Syntax) -> &'static str {
    node.field("operator").map_or("", Syntax::kind)
}

fn is_test(node: Syntax) -> bool {
    matches!(symbol(node), "!" | "&&" | "||" | "==" | "!=" | "<" | "<=" | ">" | ">=")
}

/// The expression of a case of a `switch` that gives a value.
fn result(statement: Syntax) -> Syntax {
    statement.children().next().unwrap_or(statement)
}

impl<'a> Compiler<'_, 'a> {
    fn type_of(&self, node: Syntax<'a>) -> Ty<'a> {
        let known = self.lowerer.resolved.types.get(&node.without_parentheses());
        known.cloned().unwrap_or(Ty::Unknown)
    }

    fn unknown(&mut self) -> Ty<'a> {
        self.emit(Instruction::Unknown);
        Ty::Unknown
    }

    fn push(&mut self, value: Constant) -> Ty<'a> {
        self.emit(value.instruction());
        Ty::Primitive(value.ty())
    }

    /// Converts the value that the last instruction has left.
    pub(super) fn convert(&mut self, from: &Ty<'a>, to: &Ty<'a>) {
        let (Ty::Primitive(_), &Ty::Primitive(primitive), true) = (from, to, from != to) else {
            return;
        };
        let (from, to) = (offset(from), offset(to));
        if from != to {
            self.plain(opcode::CONVERT + 3 * from + to - u8::from(to > from));
        }
        match primitive {
            Primitive::Byte => self.plain(opcode::TO_BYTE),
            Primitive::Char => self.plain(opcode::TO_CHAR),
            Primitive::Short => self.plain(opcode::TO_SHORT),
            _ => {}
        }
    }

    /// The only part of a choice, an `&&` or an `||` that javac keeps, as the first is constant.
    fn remainder(&mut self, node: Syntax<'a>) -> Option<Syntax<'a>> {
        let parts = match (node.kind(), symbol(node)) {
            ("ternary_expression", _) => ["condition", "consequence", "alternative"],
            (_, "&&") => ["left", "right", "left"],
            (_, "||") => ["left", "left", "right"],
            _ => return None,
        };
        node.field(parts[if self.known_truth(node.field(parts[0])?)? { 1 } else { 2 }])
    }

    fn known_truth(&mut self, node: Syntax<'a>) -> Option<bool> {
        Some(self.immediate(node)?.integer()? != 0)
    }

    /// The value of a constant, or of an expression of which javac keeps only a constant.
    fn immediate(&mut self, node: Syntax<'a>) -> Option<Constant> {
        let node = node.without_parentheses();
        if let Some(&known) = self.immediates.get(&node) {
            return known;
        }
        let value = self.constant(node).or_else(|| {
            let Ty::Primitive(ty) = self.type_of(node) else { return None };
            if symbol(node) == "!" {
                return Some(Constant::truth(!self.known_truth(node.part("operand"))?));
            }
            let kept = self.remainder(node)?;
            Some(self.immediate(kept)?.cast(ty))
        });
        self.immediates.insert(node, value);
        value
    }

    /// javac hands the wanted type down to the branches of a choice that has no parentheses.
    pub(super) fn value_as(&mut self, node: Syntax<'a>, ty: &Ty<'a>) {
        if let (Some(value), &Ty::Primitive(primitive)) = (self.immediate(node), ty) {
            return self.emit(value.cast(primitive).instruction());
        }
        match node.kind() {
            "ternary_expression" if self.remainder(node).is_none() => {
                let (end, otherwise) = (self.label(), self.unless(node.part("condition")));
                self.value_as(node.part("consequence"), ty);
                self.emit(Instruction::Goto(end));
                self.place_label(otherwise);
                self.value_as(node.part("alternative"), ty);
                self.place_label(end);
            }
            "array_initializer" => self.array_creation(node, ty),
            "switch_expression" => {
                self.switch(node, &mut |compiler, case| compiler.value_as(result(case), ty))
            }
            _ => {
                let (from, last) = (self.value(node), node.without_parentheses());
                match (self.selected_constant(last), ty) {
                    (Some(value), &Ty::Primitive(primitive)) => {
                        self.frame.method.code.pop();
                        self.push(value.cast(primitive));
                    }
                    _ => self.convert(&from, ty),
                }
            }
        }
    }

    /// The value of `object.CONSTANT`, whose code ends with it.
    fn selected_constant(&mut self, node: Syntax<'a>) -> Option<Constant> {
        let object = node.field("object").filter(|_| node.kind() == "field_access")?;
        let Ty::Object(_, Some(class)) = self.type_of(object) else { return None };
        self.declared_constant(self.lowerer.classes.field(class, node.part("field").text()).ok()??)
    }

    pub(super) fn value(&mut self, node: Syntax<'a>) -> Ty<'a> {
        let node = node.without_parentheses();
        let ty = self.type_of(node);
        if let Some(value) = self.immediate(node) {
            return self.push(value);
        }
        if let Some(kept) = self.remainder(node) {
            self.value_as(kept, &ty);
            return ty;
        }
        match node.kind() {
            "null_literal" => self.plain(opcode::NULL),
            "this" | "field_access" if node.field("field").unwrap_or(node).kind() == "this" => {
                let named = node.field("object").and_then(|name| self.lowerer.named_class(name));
                let class = named.or(enclosing(node).next()).unwrap_or(node);
                let load = self.instance(class, node);
                self.emit(load);
                return Ty::Object(String::new(), Some(class));
            }
            "identifier" | "field_access" | "array_access" => {
                let Some(target) = self.target_of(node) else { return self.unknown() };
                let constant = target.declarator.and_then(|field| self.declared_constant(field));
                if constant.is_some() && target.has_operands {
                    self.frame.method.code.extend(null_check());
                }
                self.emit(constant.map_or(target.load, Constant::instruction));
                return target.ty;
            }
            "array_creation_expression" => {
                self.array_creation(node, &self.lowerer.created_type(node))
            }
            _ if ty == Ty::Unknown => return self.unknown(),
            "object_creation_expression" => self.creation(node),
            _ if is_test(node) => {
                let (end, otherwise) = (self.label(), self.unless(node));
                self.push(Constant::truth(true));
                self.emit(Instruction::Goto(end));
                self.place_label(otherwise);
                self.push(Constant::truth(false));
                self.place_label(end);
            }
            "ternary_expression" | "switch_expression" => self.value_as(node, &ty),
            "cast_expression" => self.value_as(node.part("value"), &ty),
            "unary_expression" => {
                self.value_as(node.part("operand"), &ty);
                match (symbol(node), &ty) {
                    ("-", _) => self.plain(opcode::NEGATE + offset(&ty)),
                    ("~", &Ty::Primitive(primitive)) => {
                        self.push(Constant::int(-1).cast(primitive));
                        self.plain(opcode::XOR + offset(&ty));
                    }
                    _ => {}
                }
            }
            "binary_expression" => {
                let (left, right) = (node.part("left"), node.part("right"));
                let types = operand_types(symbol(node), &self.type_of(left), &self.type_of(right));
                self.value_as(left, &types[0]);
                self.operation(symbol(node), right, &types);
            }
            "assignment_expression" | "update_expression" => self.change(node, true),
            "method_invocation" => match Stream::ending(node) {
                Some(stream) => self.stream(&stream),
                None if node.name() == "clone"
                    && !self.lowerer.resolved.callees.contains_key(&node) =>
                {
                    self.value(node.part("object"));
                    self.emit(Instruction::CallNamed(".clone".to_owned()));
                }
                None => self.invocation(node),
            },
            _ => return self.unknown(),
        }
        ty
    }

    /// The right operand, and the operator.
    fn operation(&mut self, symbol: &str, right: Syntax<'a>, types: &[Ty<'a>; 2]) {
        let is_folded = is_shift(symbol) && self.constant(right).is_some();
        let ty = if is_folded { &INT } else { &types[1] };
        self.value_as(right, ty);
        if is_shift(symbol) {
            self.convert(ty, &INT);
        }
        let code = match symbol {
            "+" => opcode::ADD,
            "-" => opcode::SUBTRACT,
            "*" => opcode::MULTIPLY,
            "/" => opcode::DIVIDE,
            "%" => opcode::REMAINDER,
            "<<" => opcode::SHIFT_LEFT,
            ">>" => opcode::SHIFT_RIGHT,
            ">>>" => opcode::SHIFT_UNSIGNED,
            "&" => opcode::AND,
            "|" => opcode::OR,
            _ => opcode::XOR,
        };
        self.plain(code + offset(&types[0]));
    }

    /// Goes on if a test holds, and otherwise to the label that it gives.
    pub(super) fn unless(&mut self, test: Syntax<'a>) -> Label {
        let labels = [self.label(), self.label()];
        self.test(test, labels);
        self.place_label(labels[0]);
        labels[1]
    }

    pub(super) fn test(&mut self, node: Syntax<'a>, [yes, no]: [Label; 2]) {
        let node = node.without_parentheses();
        if let Some(holds) = self.known_truth(node) {
            return self.emit(Instruction::Goto(if holds { yes } else { no }));
        }
        match (node.kind(), symbol(node)) {
            ("ternary_expression", _) => {
                let otherwise = self.unless(node.part("condition"));
                self.test(node.part("consequence"), [yes, no]);
                self.place_label(otherwise);
                self.test(node.part("alternative"), [yes, no]);
            }
            ("switch_expression", _) => {
                self.switch(node, &mut |compiler, case| compiler.test(result(case), [yes, no]))
            }
            (_, "!") => self.test(node.part("operand"), [no, yes]),
            (_, symbol @ ("&&" | "||")) => {
                let next = self.label();
                self.test(node.part("left"), if symbol == "&&" { [next, no] } else { [yes, next] });
                self.place_label(next);
                self.test(node.part("right"), [yes, no]);
            }
            _ if is_test(node) => self.comparison(node, [yes, no]),
            _ => {
                self.value(node);
                self.push(Constant::truth(false));
                self.emit(Instruction::Branch(opcode::IF_EQUAL, [no, yes]));
            }
        }
    }

    fn comparison(&mut self, node: Syntax<'a>, [yes, no]: [Label; 2]) {
        let (symbol, left, right) = (symbol(node), node.part("left"), node.part("right"));
        let [ty, _] = operand_types(symbol, &self.type_of(left), &self.type_of(right));
        self.value_as(left, &ty);
        self.value_as(right, &ty);
        let nan_is_greater = u8::from(symbol.starts_with('<'));
        let difference = match ty {
            Ty::Primitive(Primitive::Long) => Some(opcode::COMPARE_LONGS),
            Ty::Primitive(Primitive::Float) => Some(opcode::COMPARE_FLOATS + nan_is_greater),
            Ty::Primitive(Primitive::Double) => Some(opcode::COMPARE_DOUBLES + nan_is_greater),
            _ => None,
        };
        if let Some(code) = difference {
            self.plain(code);
            self.push(Constant::int(0));
        }
        let code = match symbol {
            "<" | ">=" => opcode::IF_LESS,
            ">" | "<=" => opcode::IF_GREATER,
            _ if ty == Ty::Unknown => opcode::IF_SAME,
            _ => opcode::IF_EQUAL,
        };
        let is_negated = matches!(symbol, ">=" | "<=" | "!=");
        self.emit(Instruction::Branch(code, if is_negated { [no, yes] } else { [yes, no] }));
    }

    /// The code for what stands before the dot of a member. Gives its type, and whether it is a class.
    fn qualifier(&mut self, object: Syntax<'a>) -> (Ty<'a>, bool) {
        match self.lowerer.named_class(object) {
            Some(class) => (Ty::Object(String::new(), Some(class)), true),
            None => (self.value(object), false),
        }
    }

    fn target_of(&mut self, node: Syntax<'a>) -> Option<Target<'a>> {
        let node = node.without_parentheses();
        let item = |ty: Ty<'a>, load, store| Target {
            ty,
            load: Instruction::Plain(load, 0),
            store: Instruction::Plain(store, 0),
            has_operands: true,
            declarator: None,
            is_local: false,
        };
        let field = match node.kind() {
            "array_access" => {
                let ty = self.value(node.part("array")).item()?;
                self.value_as(node.part("index"), &INT);
                let offset = item_offset(&ty);
                return Some(item(ty, opcode::LOAD_ITEM + offset, opcode::STORE_ITEM + offset));
            }
            "field_access" => match self.qualifier(node.part("object")) {
                (Ty::Array(..) | Ty::Objects(..) | Ty::Atomic(_, true), _) => {
                    return Some(item(INT, opcode::LENGTH, opcode::LENGTH));
                }
                (Ty::Object(_, class), is_class) => {
                    let name = node.part("field").text();
                    let field = self.lowerer.classes.field(class?, name).ok()??;
                    if is_static(field) && !is_class {
                        self.plain(opcode::POP);
                    }
                    field
                }
                _ => return None,
            },
            _ => match self.lowerer.meaning(node.text(), node).ok()?? {
                Meaning::Local(declarator) => return Some(self.local(declarator)),
                Meaning::Field(field, class) => {
                    if !is_static(field) {
                        let load = self.instance(class, node);
                        self.emit(load);
                    }
                    field
                }
            },
        };
        let Instruction::Access(code, variable) = self.get_field(field) else { return None };
        Some(Target {
            ty: self.lowerer.declared_type(field),
            load: Instruction::Access(code, variable),
            store: Instruction::Access(code + 1, variable),
            has_operands: !is_static(field),
            declarator: Some(field),
            is_local: false,
        })
    }

    pub(super) fn local(&mut self, declarator: Syntax<'a>) -> Target<'a> {
        let known = self.locals.get(&declarator).copied();
        let variable =
            known.unwrap_or_else(|| self.variable(Place::Outer(self.frame.root, declarator)));
        let ty = self.local_type(declarator);
        let [load, store] = [opcode::LOAD, opcode::STORE]
            .map(|code| Instruction::Access(code + offset(&ty), variable));
        if self.frame.root == 0 {
            self.listing.locals.insert(declarator.range(), load.clone());
        }
        Target {
            ty,
            load,
            store,
            has_operands: false,
            declarator: Some(declarator),
            is_local: true,
        }
    }

    /// An expression whose value is not used.
    pub(super) fn effect(&mut self, node: Syntax<'a>) {
        if matches!(node.kind(), "assignment_expression" | "update_expression") {
            self.change(node, false);
        } else if self.value(node) != Ty::Void {
            self.plain(opcode::POP);
        }
    }

    /// Whether the right side of a compound assignment applies an operator of its own to the variable.
    /// javac then makes a plain assignment of it.
    fn depends(&self, right: Syntax<'a>, name: &str) -> bool {
        let is_named = |node: Syntax| node.field("field").unwrap_or(node).text() == name;
        right.descendants().any(|node| match node.kind() {
            "unary_expression" | "update_expression" => node.children().any(is_named),
            "assignment_expression" => symbol(node) != "=" && is_named(node.part("left")),
            _ => false,
        })
    }

    /// Whether javac then names the object of a field again, and needs no temporary for it.
    fn is_fixed(&self, place: Syntax<'a>) -> bool {
        place.field("object").is_none_or(|object| {
            match self.lowerer.meaning(object.text(), object) {
                Ok(Some(Meaning::Local(declarator))) => declarator.has_modifier("final"),
                _ => object.kind() == "this",
            }
        })
    }

    /// An assignment, a `++` or a `--`.
    fn change(&mut self, node: Syntax<'a>, is_used: bool) {
        let (place, right) = (node.children().next().unwrap_or(node), node.field("right"));
        let Some(target) = self.target_of(place) else { return self.emit(Instruction::Unknown) };
        let symbol = match right {
            Some(_) => symbol(node).strip_suffix('=').unwrap_or_default(),
            None if node.child("++").is_some() => "+",
            None => "-",
        };
        let gives_old = is_used && right.is_none() && place.range().start == node.range().start;
        let amount = right.map_or(Some(Constant::int(1)), |right| self.immediate(right));
        let amount = amount.filter(|amount| amount.ty() <= Primitive::Int);
        if let (Some(amount), "+" | "-", true) =
            (amount.and_then(Constant::integer), symbol, target.is_local && offset(&target.ty) == 0)
        {
            self.frame.method.code.extend(gives_old.then(|| target.load.clone()));
            self.increment(&target, if symbol == "+" { amount } else { -amount } as i32);
            return self.frame.method.code.extend((is_used && !gives_old).then_some(target.load));
        }
        let mut keeps_value = is_used && !gives_old;
        match right {
            Some(right) if symbol.is_empty() => self.value_as(right, &target.ty),
            _ => {
                let name = target.declarator.map_or("", Syntax::name);
                let is_rewritten = right.is_some_and(|right| self.depends(right, name));
                match self.frame.method.code.last().cloned() {
                    _ if !target.has_operands => {}
                    Some(object) if is_rewritten && self.is_fixed(place) => self.emit(object),
                    Some(_) if is_rewritten => {
                        keeps_value = true;
                        let object = self.allocate(&Ty::Unknown);
                        let codes = [opcode::STORE, opcode::LOAD, opcode::LOAD];
                        self.frame.method.code.extend(
                            codes.map(|code| {
                                Instruction::Access(code + offset(&Ty::Unknown), object)
                            }),
                        );
                    }
                    _ => self.plain(opcode::DUP),
                }
                self.emit(target.load);
                let types = operand_types(
                    symbol,
                    &target.ty,
                    &right.map_or(INT, |right| self.type_of(right)),
                );
                self.convert(&target.ty, &types[0]);
                match (right, &types[0]) {
                    (Some(right), _) => self.operation(symbol, right, &types),
                    (None, &Ty::Primitive(primitive)) => {
                        self.frame
                            .method
                            .code
                            .extend(gives_old.then_some(Instruction::Plain(opcode::DUP, 0)));
                        self.push(Constant::int(1).cast(primitive));
                        let code = if symbol == "+" { opcode::ADD } else { opcode::SUBTRACT };
                        self.plain(code + offset(&types[0]));
                    }
                    (None, _) => {}
                }
                self.convert(&types[0], &target.ty);
            }
        }
        if keeps_value {
            self.plain(opcode::DUP);
        }
        self.emit(target.store);
        if keeps_value && !is_used {
            self.plain(opcode::POP);
        }
    }

    /// Adds a constant to a local variable that is no wider than an `int`.
    fn increment(&mut self, target: &Target<'a>, amount: i32) {
        let subtracts = amount < 0 && (target.ty != INT || amount < i16::MIN.into());
        self.emit(target.load.clone());
        self.push(Constant::int(if subtracts { amount.wrapping_neg() } else { amount }.into()));
        self.plain(if subtracts { opcode::SUBTRACT } else { opcode::ADD });
        self.convert(&INT, &target.ty);
        self.emit(target.store.clone());
    }

    fn invocation(&mut self, node: Syntax<'a>) {
        let Some(&(method, class)) = self.lowerer.resolved.callees.get(&node) else {
            return self.emit(Instruction::Unknown);
        };
        match node.field("object").map(|object| self.qualifier(object)) {
            Some((_, false)) if is_static(method) => self.plain(opcode::POP),
            None if !is_static(method) => {
                let load = self.instance(class, node);
                self.emit(load);
            }
            _ => {}
        }
        let (name, types) = (method.name(), self.lowerer.parameter_types(method));
        for (at, (argument, ty)) in node.part("arguments").children().zip(types).enumerate() {
            // The JDK has a form of this for a long and an int, which the library does without.
            let is_narrow = is_library(method.file)
                && (name, at) == ("floorDiv", 1)
                && offset(&self.type_of(argument)) == 0;
            match is_function(argument) {
                true => self.function(argument),
                false => self.value_as(argument, if is_narrow { &INT } else { &ty }),
            }
        }
        if self.lowerer.resolved.exact_calls.contains(&node) {
            let call = Instruction::Call(opcode::CALL_EXACT, self.method_number(method));
            return self
                .frame
                .method
                .code
                .extend([call, Instruction::CallNamed(simple_name(class).to_owned())]);
        }
        let call = match is_library(method.file) {
            true => Instruction::CallNamed(format!("{}.{name}", class.name())),
            false if is_static(method) => {
                Instruction::Call(opcode::CALL_STATIC, self.method_number(method))
            }
            false => Instruction::Call(opcode::CALL, self.method_number(method)),
        };
        self.emit(call);
    }
}
