//! Assignments, compound or not, and `++` and `--`.

use kernlift_ir::{BinaryOp, Expr, ExprKind, TypeKind};

use super::expressions::as_number;
use super::fields::Meaning;
use super::operators::{Number, operator};
use super::{Lowerer, Outcome, Value, object_problem, problem};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The array and the index of a place, or the pointer to its object, which are evaluated before the value that it gets.
fn operands(place: &mut Expr) -> Vec<&mut Expr> {
    match &mut place.kind {
        ExprKind::Index(array, index) => vec![array, index],
        ExprKind::Member(whole, _) => operands(whole),
        ExprKind::Deref(pointer) => vec![pointer],
        _ => Vec::new(),
    }
}

impl<'a> Lowerer<'a> {
    pub(super) fn assign(&mut self, target: Expr, value: Expr, at: Syntax<'a>) -> Expr {
        let ty = target.ty.clone();
        self.expr(ExprKind::Assign(Box::new(target), Box::new(value)), ty, at)
    }

    fn place(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let node = node.without_parentheses();
        if node.kind() != "array_access" {
            let place = self.value(node)?;
            place.parts.first().into_iter().for_each(|part| self.note_store(part, node));
            return Ok(place);
        }
        let (mut array, index) = self.subscripted(node)?;
        match array.ty.item() {
            Some(item @ (Ty::Primitive(_) | Ty::Object(..))) => {
                Ok(Value::new(item, vec![self.index(array.parts.remove(0), index, node)]))
            }
            _ => problem(
                node,
                format!(
                    "{} is given another row, and a kernel can only change the numbers in one",
                    node.excerpt()
                ),
            ),
        }
    }

    /// A whole expression whose value is not used.
    pub(super) fn effect(&mut self, node: Syntax<'a>) -> Expr {
        let lowered = match node.kind() {
            "assignment_expression" => self.store(node),
            _ => self.value(node),
        };
        match lowered {
            Ok(value) if value.parts.is_empty() => self.int(0, node),
            Ok(mut value) => value.parts.remove(0),
            Err(problem) => self.refused(node, &problem, TypeKind::Void.into()),
        }
    }

    pub(super) fn assignment(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        match self.store(node)? {
            Value { ty: Ty::Void, .. } => problem(
                node,
                format!("the value of {} is used; make a statement of it", node.excerpt()),
            ),
            value => Ok(value),
        }
    }

    fn store(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let (left, right) = (node.part("left"), node.part("right"));
        let place = self.place(left)?;
        let left = left.without_parentheses();
        let variable = match self.meaning(left.text(), left) {
            Ok(Some(Meaning::Local(declarator))) if left.kind() == "identifier" => Some(declarator),
            _ => None,
        };
        let store = match (
            &place.ty,
            variable,
            place.parts.first().map(|part| part.var().is_some()),
        ) {
            (Ty::Primitive(_), ..) => {
                let symbol = node.part("operator").kind().strip_suffix('=').unwrap_or_default();
                let (place, value) = (as_number(place, left)?, self.number(right)?);
                return Ok(self.store_number(place, symbol, value, [right, node]));
            }
            (.., None) => {
                let reason = format!(
                    "{} is set to another object, which a kernel cannot hand back; keep its numbers in variables",
                    left.excerpt()
                );
                return object_problem(left, reason);
            }
            (ty, Some(declarator), _) if matches!(ty, Ty::Object(..)) || place.scope.is_some() => {
                let value = self.value(right)?;
                let values = self.kept(declarator, value, false, right)?;
                self.store_parts(place, values, node)?
            }
            (ty, _, Some(true)) => {
                let values = self.whole(right, &ty.clone());
                self.store_parts(place, values, node)?
            }
            _ => {
                let value = self.value(right)?;
                self.store_value(place, value, right, node)?
            }
        };
        Ok(Value::new(Ty::Void, vec![store]))
    }

    /// The assignment to an item or a field.
    pub(super) fn store_value(
        &mut self,
        mut place: Value<'a>,
        value: Value<'a>,
        right: Syntax<'a>,
        node: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        let mut target = place.parts.remove(0);
        match place.ty {
            Ty::Primitive(primitive) => {
                let value = as_number(value, right)?;
                Ok(self.store_number((primitive, target), "", value, [right, node]).parts.remove(0))
            }
            Ty::Object(..) => {
                let mut value = self.stored_object(&target, value, right)?;
                let first = self
                    .ordered(operands(&mut target).into_iter().chain([&mut value]).collect(), node);
                let store = self.assign(target, value, node);
                Ok(self.after(first, store, node))
            }
            _ => problem(
                node,
                format!(
                    "{} gives an object another array, and a kernel can only change the numbers in one",
                    node.excerpt()
                ),
            ),
        }
    }

    /// `target symbol= value`
    fn store_number(
        &mut self,
        (primitive, mut target): Number,
        symbol: &str,
        mut value: Number,
        [right, node]: [Syntax<'a>; 2],
    ) -> Value<'a> {
        let effects = self.effects_of(&value.1);
        let mut first =
            self.ordered(operands(&mut target).into_iter().chain([&mut value.1]).collect(), node);
        let is_disturbed = effects.writes(&target) || self.effects_of(&target).writes(&target);
        if symbol.is_empty() {
            let mut value = self.convert(value.1, value.0, primitive, right);
            if is_disturbed {
                first.extend(self.settle(&mut target, node));
                first.push(self.set_aside(&mut value, node));
            }
            let store = self.assign(target, value, node);
            return Value::of(primitive, self.after(first, store, node));
        }
        let op = operator(symbol);
        let working = primitive.max(value.0).promoted();
        let is_like_c = match op {
            _ if is_disturbed || working.is_float() != primitive.is_float() => false,
            BinaryOp::Divide => working.is_float(),
            BinaryOp::Remainder | BinaryOp::ShiftLeft | BinaryOp::ShiftRight => false,
            _ => primitive != Primitive::Boolean || self.effects_of(&target).is_pure(),
        };
        let store = if is_like_c {
            let (ty, value) =
                (target.ty.clone(), Box::new(self.convert(value.1, value.0, working, right)));
            self.expr(
                ExprKind::Update { op, target: Box::new(target), value, working: working.ir() },
                ty,
                node,
            )
        } else {
            if is_disturbed || !self.effects_of(&target).is_pure() {
                first.extend(self.settle(&mut target, node));
            }
            let before = (primitive, self.copy(&target));
            let result = self.operation(symbol, before, value, node);
            let mut result = self.narrow(result, primitive, node);
            first.extend(is_disturbed.then(|| self.set_aside(&mut result, node)));
            self.assign(target, result, node)
        };
        Value::of(primitive, self.after(first, store, node))
    }

    /// The assignments after which a place means the same element however often it is named.
    pub(super) fn settle(&mut self, place: &mut Expr, at: Syntax<'a>) -> Vec<Expr> {
        let open = operands(place)
            .into_iter()
            .filter(|operand| operand.var().is_none() && operand.constant().is_none());
        open.map(|operand| self.set_aside(operand, at)).collect()
    }

    /// The assignment to the variables of an array or an object.
    fn store_parts(
        &mut self,
        place: Value<'a>,
        values: Vec<Expr>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Expr> {
        // The pointer is set last, from the lengths as they were.
        let lengths: Vec<_> = place.parts[1..].iter().filter_map(Expr::var).collect();
        if lengths.iter().any(|&length| self.effects_of(&values[0]).reads(length)) {
            return problem(
                at,
                format!(
                    "{} depends on the length of the array that it replaces; make two statements of it",
                    at.excerpt()
                ),
            );
        }
        let mut stores: Vec<_> = place
            .parts
            .into_iter()
            .zip(values)
            .map(|(target, value)| self.assign(target, value, at))
            .collect();
        let pointer = stores.remove(0);
        Ok(self.after(stores, pointer, at))
    }

    pub(super) fn step(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let operand = node.children().next().unwrap_or(node);
        let (primitive, mut target) = as_number(self.place(operand)?, operand)?;
        let mut first = self.ordered(operands(&mut target), node);
        if self.effects_of(&target).writes(&target) {
            first.extend(self.settle(&mut target, node));
        }
        let op = if node.child("++").is_some() { BinaryOp::Add } else { BinaryOp::Subtract };
        let prefix = operand.range().start > node.range().start;
        let step = self.expr(
            ExprKind::Step { op, target: Box::new(target), prefix },
            primitive.ir(),
            node,
        );
        Ok(Value::of(primitive, self.after(first, step, node)))
    }
}
