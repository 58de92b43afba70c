//! The classes of `java.util.concurrent.atomic`. Each is an array of numbers, most with one item.

use kernlift_ir::{BinaryOp, Expr, ExprKind};

use super::{Lowerer, Outcome, Value, problem};
use crate::shapes::parameters;
use crate::stream::{Stream, arguments, is_function};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The type of a class's numbers, and whether it has more than one.
pub(super) fn contents(class: Syntax) -> (Primitive, bool) {
    let kinds =
        [("Integer", Primitive::Int), ("Long", Primitive::Long), ("Double", Primitive::Double)];
    let found = kinds.iter().find(|(word, _)| class.name().contains(word));
    (found.map_or(Primitive::Boolean, |(_, primitive)| *primitive), class.name().ends_with("Array"))
}

fn is_unused(call: Syntax) -> bool {
    call.parent().is_some_and(|parent| match parent.kind() {
        "expression_statement" => {
            parent.parent().is_some_and(|outer| outer.kind() != "switch_rule")
        }
        "for_statement" => call.role() != Some("condition"),
        _ => Stream::runs(parent),
    })
}

impl<'a> Lowerer<'a> {
    /// A call of a method of `atomic`, which is of this class.
    pub(super) fn atomic_call(
        &mut self,
        mut atomic: Value<'a>,
        class: Syntax<'a>,
        node: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let (name, mut given) = (node.name(), arguments(node));
        let mut methods = self.classes.methods(class, name).into_iter();
        let Some(method) = methods.find(|&method| parameters(method).len() == given.len()) else {
            let reason = format!(
                "the code calls {}.{name}, which a kernel does not have for a {}",
                node.part("object").excerpt(),
                class.name()
            );
            return problem(node, reason);
        };
        self.resolved.callees.insert(node, (method, class));
        if name == "length" {
            return Ok(Value::of(Primitive::Int, atomic.parts.remove(1)));
        }
        let (primitive, has_index) = contents(class);
        let (ty, is_unused) = (Ty::Primitive(primitive), is_unused(node));
        let function = given.pop_if(|last| is_function(*last));
        let mut operands = vec![atomic.parts.remove(0)];
        operands.extend((!has_index).then(|| self.int(0, node)));
        for argument in given {
            let wanted =
                if operands.len() == 1 { Ty::Primitive(Primitive::Int) } else { ty.clone() };
            let value = self.value(argument)?;
            operands.extend(self.stored(value, &wanted, argument)?);
        }
        let mut first = self.ordered(operands.iter_mut().collect(), node);
        let is_named_again = function.is_some() || (name == "getAndAdd" && !is_unused);
        for operand in operands.iter_mut().filter(|_| is_named_again) {
            if !self.effects_of(operand).is_pure()
                || !is_unused && operand.var().is_none() && operand.constant().is_none()
            {
                first.push(self.set_aside(operand, node));
            }
        }
        let (mut operand, index, pointer) =
            (operands.split_off(2).pop(), operands.remove(1), operands.remove(0));
        let target = Box::new(self.index(pointer, index, node));
        let lower_case = name.to_lowercase();
        let adds = ["add", "increment", "decrement"].iter().any(|word| lower_case.contains(word));
        self.heap.reads_atomics |= !(adds && is_unused) || primitive.is_float();

        let gives_old = name.starts_with("getAnd") && !is_unused;
        let kind = match (operand.as_ref().map(|value| self.copy(value)), function) {
            (_, Some(function)) => {
                let mut current = self.copy(&target);
                let old = gives_old.then(|| self.set_aside(&mut current, node));
                first.extend(old);
                let inputs = [self.copy(&current)].into_iter().chain(operand.take());
                let inputs = inputs.map(|input| Value::of(primitive, input)).collect();
                let value = self.apply(function, inputs, &ty)?;
                if !self.effects_of(&value).is_pure() {
                    return problem(function, format!("{} has a side effect", function.excerpt()));
                }
                let store = self.assign(*target, value, node);
                if gives_old {
                    ExprKind::Binary(BinaryOp::Comma, Box::new(store), Box::new(current))
                } else {
                    store.kind
                }
            }
            _ if lower_case.contains("accumulate") || lower_case.contains("update") => {
                return problem(
                    node,
                    format!(
                        "{} is given a function object, which a kernel cannot call",
                        node.excerpt()
                    ),
                );
            }
            (Some(value), _) if adds => ExprKind::Update {
                op: BinaryOp::Add,
                target,
                value: Box::new(value),
                working: primitive.ir(),
            },
            (None, _) if adds => {
                let op = if lower_case.contains("increment") {
                    BinaryOp::Add
                } else {
                    BinaryOp::Subtract
                };
                ExprKind::Step { op, target, prefix: !gives_old && !is_unused }
            }
            // Many iterations may raise one flag.
            (Some(value), _) if primitive == Primitive::Boolean && value.constant() == Some(1) => {
                let value = Box::new(self.int(1, node));
                ExprKind::Update {
                    op: BinaryOp::BitOr,
                    target,
                    value,
                    working: Primitive::Int.ir(),
                }
            }
            (Some(value), _) => ExprKind::Assign(target, Box::new(value)),
            (None, _) => target.kind,
        };
        let mut result: Expr = self.expr(kind, primitive.ir(), node);
        if let Some(amount) = operand.filter(|_| gives_old) {
            let (after, amount) = (Box::new(result), Box::new(amount));
            result = self.expr(
                ExprKind::Binary(BinaryOp::Subtract, after, amount),
                primitive.ir(),
                node,
            );
        }
        Ok(Value::new(self.declared_type(method), vec![self.after(first, result, node)]))
    }
}
