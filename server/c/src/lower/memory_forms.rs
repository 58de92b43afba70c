//! `memcmp` and `memmove` of whole elements, as typed loops for a kernel. The host keeps the library's.

use kernlift_ir::{
    BinaryOp, Code, Definition, DeviceForm, Expr, ExprKind, FuncId, Function, IntType, Span, Stmt,
    StmtKind, Storage, Type, TypeKind, Uncallable, VarId, edit_expr,
};

use super::accessors::{declaration, statement, unsigned};
use super::functions::not_in_loop;
use super::rewrite::{forget_macros, spelled_out};
use super::types::qualified;
use super::{Lowerer, Outcome, fail};

/// A struct with more numbers than this is not compared.
const MOST_NUMBERS: usize = 64;

fn when(condition: Expr, yes: Stmt, no: Option<Stmt>) -> Stmt {
    let span = condition.span;
    Stmt::new(StmtKind::If { condition, yes: yes.into(), no: no.map(Box::new) }, span)
}

impl Lowerer<'_> {
    /// A `call` of the undefined function that is named at `at`.
    pub(super) fn with_device_form(&mut self, at: usize, mut call: Expr) -> Expr {
        let parsed = self.parsed();
        let name = parsed.text(at).trim_start_matches("__builtin_");
        let ExprKind::Call(callee, given) = &mut call.kind else { return call };
        let is_lowered = given.iter().all(|it| !matches!(it.kind, ExprKind::Unsupported(_)));
        if !matches!(name, "memcmp" | "memmove")
            || given.len() != 3
            || !is_lowered
            || !self.is_library_call(at)
        {
            return call;
        }
        let start = self.frame.unused.start;
        let is_unused = start == at || parsed.spell(start.min(at)..at) == "( void )";
        let is_unused = is_unused && self.frame.unused.end == parsed.skip(at + 1);
        let own = FuncId(self.program.functions.len() as u32);
        self.program.functions.push(Function { span: call.span, ..self.program[*callee].clone() });
        *callee = own;
        let mut typed = given.clone();
        typed.iter_mut().for_each(|argument| edit_expr(argument, &mut forget_macros));
        let form = match name {
            "memmove" if !is_unused => fail("has a result that is used"),
            _ => self.device_form(name == "memmove", &mut typed, call.span),
        };
        match form {
            Ok(form) => {
                self.program.symbols.device_forms.insert(own, form);
                *given = typed;
            }
            Err(why) => {
                let why = Uncallable::new(Code::HostFunction, why.reason);
                self.program.functions[own.0 as usize].definition = Err(why);
            }
        }
        call
    }

    /// Gives the arguments the form that it needs. Fails with words that follow "which".
    fn device_form(&mut self, moves: bool, given: &mut [Expr], span: Span) -> Outcome<DeviceForm> {
        let (first, left) = self.elements(given[0].clone())?;
        let (second, right) = self.elements(given[1].clone())?;
        let [one, other] = [&first, &second].map(|pointer| self.quote(pointer.span));
        let mut size_of =
            |ty| self.layout(ty).or_else(|why| fail(format!("cannot be typed, as {why}")));
        let (size, other_size) = (size_of(&left)?.size, size_of(&right)?.size);
        let are_numbers = !moves && left.is_arithmetic() && right.is_arithmetic();
        if !(left.same_as(&right) || are_numbers && size == other_size) {
            return fail(format!(
                "is given {one} and {other}, whose elements have different types"
            ));
        }
        if self.used_bytes(&left) != Some(size) {
            return fail(format!("also takes in the padding in {one}; use the members instead"));
        }
        let Some(mut count) = self.quotient(&given[2], size.into()) else {
            let bytes = self.quote(given[2].span);
            return fail(format!(
                "is given {bytes} bytes, where a count times the size of an element of {one} is needed"
            ));
        };
        if size > 1 {
            edit_expr(&mut count, &mut |node| {
                if node.ty.int() == Some(IntType::LONG_LONG) {
                    *node = spelled_out(node.clone());
                }
            });
            let size = self.int(size.into(), IntType::INT.into(), span);
            count = self.combine(BinaryOp::Multiply, count, size, span)?;
        }
        let function = self.memory_loop(moves, [&left, &right], span)?;
        given.clone_from_slice(&[first, second, count]);
        Ok(DeviceForm { function, is_scaled: size > 1 })
    }

    /// `move_ints(to, from, count)` or `compare_bytes(left, right, count)`.
    fn memory_loop(&mut self, moves: bool, elements: [&Type; 2], span: Span) -> Outcome<FuncId> {
        let (verb, names) =
            if moves { ("move", ["to", "from"]) } else { ("compare", ["left", "right"]) };
        let [first, second] = [0, 1].map(|at| {
            let ty = qualified(elements[at].clone(), at == 1 || !moves, false).pointer_to();
            self.new_variable(names[at], ty, Storage::Automatic, span)
        });
        let [count, at] = ["count", "at"].map(|name| {
            self.new_variable(name, IntType::LONG_LONG.into(), Storage::Automatic, span)
        });
        let (body, result) = match moves {
            true => (self.moving([first, second], count, at, span)?, TypeKind::Void.into()),
            false => (self.comparing([first, second], count, at, span)?, IntType::INT.into()),
        };
        let name = format!("{verb}_{}", self.type_word(elements[0]));
        let function = self.new_function(&name, result, not_in_loop(), span);
        let (parameters, body) =
            (vec![first, second, count], Stmt::new(StmtKind::Block(body), span));
        self.program.functions[function.0 as usize].definition =
            Ok(Definition { parameters, body, comments: Vec::new() });
        Ok(function)
    }

    fn moving(
        &mut self,
        pointers: [VarId; 2],
        count: VarId,
        at: VarId,
        span: Span,
    ) -> Outcome<Vec<Stmt>> {
        let back = self.new_variable("back", IntType::LONG_LONG.into(), Storage::Automatic, span);
        let mut pass = |counter: VarId| {
            let [to, from] = pointers.map(|pointer| {
                let mut index = self.variable_at(counter, span);
                if counter == back {
                    let (count, one) =
                        (self.variable_at(count, span), self.int(1, IntType::INT.into(), span));
                    let last = self.combine(BinaryOp::Subtract, count, one, span)?;
                    index = self.combine(BinaryOp::Subtract, last, index, span)?;
                }
                let pointer = self.variable_at(pointer, span);
                Ok(self.item_at(pointer, index))
            });
            let store = statement(self.assign(to?, from?, span));
            Ok(Stmt::new(self.counted_loop(counter, count, store)?, span))
        };
        let (backwards, forwards) = (pass(back)?, pass(at)?);
        let [to, from] = pointers.map(|pointer| self.variable_at(pointer, span));
        Ok(vec![when(self.combine(BinaryOp::Greater, to, from, span)?, backwards, Some(forwards))])
    }

    /// It reads all elements, as `memcmp` may, so that their range does not depend on the data.
    fn comparing(
        &mut self,
        pointers: [VarId; 2],
        count: VarId,
        at: VarId,
        span: Span,
    ) -> Outcome<Vec<Stmt>> {
        let int = Type::from(IntType::INT);
        let order = self.new_variable("order", int.clone(), Storage::Automatic, span);
        let [left, right] = pointers.map(|pointer| {
            let (pointer, index) = (self.variable_at(pointer, span), self.variable_at(at, span));
            let element = self.item_at(pointer, index);
            self.numbers_in(element, MOST_NUMBERS)
        });
        let (Some(left), Some(right)) = (left, right) else {
            return fail("compares pointers, or structs with too many members");
        };
        let mut body = Vec::new();
        for (left, right) in left.into_iter().zip(right) {
            let size = self.program.layout(&left.ty).map_or(8, |layout| layout.size);
            let mut steps = Vec::new();
            let mut bits = Vec::new();
            for (name, number) in [("one", left), ("other", right)] {
                let var = self.new_variable(name, unsigned(8 * size), Storage::Automatic, span);
                steps.push(declaration(var, self.reinterpreted(number, &unsigned(8 * size))?));
                bits.push(var);
            }
            let [one, other, so_far] =
                [bits[0], bits[1], order].map(|var| self.variable_at(var, span));
            let zero = self.int(0, int.clone(), span);
            let is_open = self.combine(BinaryOp::Equal, so_far, zero, span)?;
            let differ = self.combine(BinaryOp::NotEqual, one, other, span)?;
            let [one, other, target] =
                [bits[0], bits[1], order].map(|var| self.variable_at(var, span));
            let found = match size {
                1 => self.combine(BinaryOp::Subtract, one, other, span)?,
                _ => {
                    let function = self.replacement_named("order_of_bytes", span);
                    let given = vec![
                        self.convert(one, &unsigned(64))?,
                        self.convert(other, &unsigned(64))?,
                    ];
                    self.make(ExprKind::Call(function, given), int.clone(), span)
                }
            };
            let store = statement(self.assign(target, found, span));
            steps.push(when(self.combine(BinaryOp::And, is_open, differ, span)?, store, None));
            body.push(Stmt::new(StmtKind::Block(steps), span));
        }
        let body =
            if body.len() == 1 { body.remove(0) } else { Stmt::new(StmtKind::Block(body), span) };
        let (zero, result) = (self.int(0, int, span), self.variable_at(order, span));
        let repetition = Stmt::new(self.counted_loop(at, count, body)?, span);
        Ok(vec![
            declaration(order, zero),
            repetition,
            Stmt::new(StmtKind::Return(Some(result)), span),
        ])
    }

    /// The places of the numbers that a place consists of, if it has nothing else and at `most` so many.
    fn numbers_in(&mut self, place: Expr, most: usize) -> Option<Vec<Expr>> {
        if place.ty.is_arithmetic() {
            return Some(vec![place]);
        }
        let count = match (place.ty.record(), place.ty.array()) {
            (Some(record), _) => self.program[record].fields.len(),
            (_, Some((item, _))) => (place.ty.element_count()? / item.element_count()?) as usize,
            _ => return None,
        };
        let mut numbers = Vec::new();
        for at in 0..count {
            let whole = self.duplicate(&place);
            let part = self.part_at(whole, at).ok()?;
            numbers.extend(self.numbers_in(part, most)?);
            (numbers.len() <= most).then_some(())?;
        }
        Some(numbers)
    }
}
