//! Expressions, but for operators, assignments and calls.

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Code, Expr, ExprKind, Type, TypeKind, Unsupported};

use super::objects::inner;
use super::{Lowerer, Outcome, Problem, Value, object_problem, problem};
use crate::classes::enclosing;
use crate::literal;
use crate::stream::Stream;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

impl<'a> Lowerer<'a> {
    pub(super) fn value(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let node = node.without_parentheses();
        let value = self.value_of_kind(node)?;
        self.resolved.types.insert(node, value.ty.clone());
        Ok(value)
    }

    fn value_of_kind(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let refuse = |why: &str| problem(node, format!("{} {why}", node.excerpt()));
        if let Some((primitive, kind)) = literal::read(node) {
            return Ok(Value::of(primitive, self.expr(kind, primitive.promoted().ir(), node)));
        }
        match node.kind() {
            "identifier" => self.name(node),
            "this" => self.this(enclosing(node).next().unwrap_or(node), node),
            "field_access" => self.field_access(node),
            "array_access" => self.array_access(node),
            "unary_expression" => self.unary(node),
            "binary_expression" => self.binary_expression(node),
            "cast_expression" => self.cast(node),
            "ternary_expression" => {
                let test = self.number(node.part("condition"))?.1;
                let (yes, no) =
                    (self.value(node.part("consequence"))?, self.value(node.part("alternative"))?);
                if matches!(yes.ty, Ty::Object(..)) {
                    return self.object_choice(test, [yes, no], node);
                }
                let parts = [(node.part("consequence"), &yes), (node.part("alternative"), &no)];
                let ty = self.common_type(&parts);
                self.choice(test, yes, no, ty, node)
            }
            "switch_expression" => self.switch_value(node),
            "assignment_expression" => self.assignment(node),
            "update_expression" => self.step(node),
            "method_invocation" => match Stream::ending(node) {
                Some(stream) => self.fold(&stream, node),
                None => self.invocation(node),
            },
            "object_creation_expression" if self.may_allocate(node) => self.creation(node),
            "array_creation_expression" if self.may_allocate(node) => self.short_array(node),
            "array_initializer" if self.may_allocate(node) => {
                refuse("allocates an array; declare its variable in a statement of its own")
            }
            "array_creation_expression" | "array_initializer" | "object_creation_expression" => {
                refuse("allocates outside a loop; allocate before the selection")
            }
            "string_literal" | "template_expression" => {
                refuse("is a string, which a kernel cannot hold")
            }
            "character_literal" => refuse("is not saved as UTF-8"),
            "lambda_expression" | "method_reference" => {
                refuse("is a function object, which a kernel cannot call")
            }
            "null_literal" => Ok(Value::null()),
            _ => refuse("works with classes, of which a kernel knows nothing"),
        }
    }

    /// A number or a boolean.
    pub(super) fn number(&mut self, node: Syntax<'a>) -> Outcome<'a, (Primitive, Expr)> {
        let value = self.value(node)?;
        as_number(value, node)
    }

    /// The parts of a value that is stored in, or passed as, a `ty`.
    pub(super) fn stored(
        &mut self,
        value: Value<'a>,
        ty: &Ty<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Vec<Expr>> {
        match *ty {
            Ty::Primitive(to) => {
                let (from, expr) = as_number(value, at)?;
                Ok(vec![self.convert(expr, from, to, at)])
            }
            Ty::Array(..) | Ty::Objects(..) if value.is_null() => {
                problem(at, "null is stored or passed, and a kernel's arrays are never null")
            }
            Ty::Array(..) | Ty::Objects(..) if value.scope.is_some() => problem(
                at,
                format!(
                    "{} is allocated in the iteration, and is kept where other arrays are",
                    at.excerpt()
                ),
            ),
            Ty::Array(..) | Ty::Objects(..) | Ty::Atomic(..)
                if value.ty == *ty
                    && !matches!(value.parts[0].kind, ExprKind::Binary(BinaryOp::Add, ..)) =>
            {
                Ok(value.parts)
            }
            _ => object_problem(
                at,
                format!("{} is kept as an object, which a kernel cannot hold", at.excerpt()),
            ),
        }
    }

    /// What stands for the whole expression `node`, of which a part has a problem.
    pub(super) fn refused(&mut self, node: Syntax<'a>, problem: &Problem<'a>, ty: Type) -> Expr {
        let unsupported =
            Unsupported { code: problem.code, ..self.unsupported(node, problem.reason.clone()) };
        let at = if node.contains(problem.at) { problem.at } else { node };
        self.expr(ExprKind::Unsupported(Box::new(unsupported)), ty, at)
    }

    /// The parts of a whole expression that is stored in a `ty`.
    pub(super) fn whole(&mut self, node: Syntax<'a>, ty: &Ty<'a>) -> Vec<Expr> {
        let parts = self.value(node).and_then(|value| self.stored(value, ty, node));
        parts.unwrap_or_else(|problem| {
            self.part_types(ty).into_iter().map(|part| self.refused(node, &problem, part)).collect()
        })
    }

    /// A whole expression that is tested or counted with.
    pub(super) fn test(&mut self, node: Syntax<'a>) -> Expr {
        match self.number(node) {
            Ok((_, expr)) => expr,
            Err(problem) => self.refused(node, &problem, Primitive::Int.ir()),
        }
    }

    /// The lengths of an array that is found with side effects, as these must not happen twice.
    pub(super) fn unknown_length(&mut self, ty: Type, at: Syntax<'a>) -> Expr {
        let reason = format!(
            "{} has a side effect, and its length is needed; make two statements of it",
            at.excerpt()
        );
        self.expr(
            ExprKind::Unsupported(Box::new(Unsupported {
                code: Code::Construct,
                reason,
                mentions: Vec::new(),
            })),
            ty,
            at,
        )
    }

    pub(super) fn length(
        &mut self,
        mut array: Value<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        match array.ty {
            Ty::Array(..) | Ty::Objects(..) | Ty::Atomic(_, true) => {
                let length = Expr { span: self.span(at), ..array.parts.swap_remove(1) };
                // The rows of an array that the iteration has allocated have one length, but may not exist.
                let operand = Box::new(array.parts.remove(0));
                let may_act = |node: &Expr| {
                    node.target().is_some() || matches!(node.kind, ExprKind::Call(..))
                };
                let first = (array.scope.is_some() && operand.any(&may_act)).then(|| {
                    self.expr(
                        ExprKind::Convert { operand, implicit: false },
                        TypeKind::Void.into(),
                        at,
                    )
                });
                Ok(Value::of(Primitive::Int, self.after(Vec::from_iter(first), length, at)))
            }
            _ => object_problem(
                at,
                format!("{} is not a field of an object of the project", at.excerpt()),
            ),
        }
    }

    pub(super) fn index(&mut self, array: Expr, index: Expr, at: Syntax<'a>) -> Expr {
        let ty = array.ty.pointee().unwrap_or(&array.ty).clone();
        let kind = match array.kind {
            ExprKind::Binary(BinaryOp::Add, start, offset) if index.constant() == Some(0) => {
                ExprKind::Index(start, offset)
            }
            ExprKind::Binary(BinaryOp::Add, start, offset) => {
                let sum = self.binary(
                    BinaryOp::Add,
                    (Primitive::Int, *offset),
                    (Primitive::Int, index),
                    at,
                );
                ExprKind::Index(start, Box::new(sum.1))
            }
            _ => ExprKind::Index(Box::new(array), Box::new(index)),
        };
        self.expr(kind, ty, at)
    }

    /// The array and the index of an access.
    pub(super) fn subscripted(&mut self, node: Syntax<'a>) -> Outcome<'a, (Value<'a>, Expr)> {
        let array = self.value(node.part("array"))?;
        let (primitive, index) = self.number(node.part("index"))?;
        let index = self.convert(index, primitive, Primitive::Int, node.part("index"));
        match (array.ty.item(), array.scope) {
            (Some(_), Some(_)) => {
                self.checked_index(&array, index, node).map(|index| (array, index))
            }
            (Some(_), None) => Ok((array, index)),
            _ => object_problem(
                node,
                format!("{} is an object, which a kernel cannot hold", node.excerpt()),
            ),
        }
    }

    fn array_access(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let (array, index) = self.subscripted(node)?;
        Ok(self.item(array, index, node))
    }

    pub(super) fn item(&mut self, array: Value<'a>, mut index: Expr, at: Syntax<'a>) -> Value<'a> {
        let (ty, is_pure) =
            (array.ty.item().unwrap_or(Ty::Unknown), self.effects_of(&index).is_pure());
        if array.scope.is_some() && ty.item().is_some() {
            return self.scratch_row(array, index, at);
        }
        let mut parts = array.parts.into_iter();
        let mut pointer = parts.next().expect("an array has a pointer");
        let lengths = parts.skip(1).map(|table| {
            let index = self.copy(&index);
            let length = self.index(table, index, at);
            if is_pure { length } else { self.unknown_length(length.ty, at) }
        });
        let lengths = lengths.collect_vec();
        let first = self.ordered(vec![&mut pointer, &mut index], at);
        if let Ty::Atomic(..) = ty {
            let pointer =
                if first.is_empty() { pointer } else { self.unknown_length(pointer.ty, at) };
            return Value::new(ty, vec![self.moved(pointer, index, at)]);
        }
        let (item, may_be_null) = (self.index(pointer, index, at), matches!(ty, Ty::Object(..)));
        Value {
            may_be_null,
            ..Value::new(ty, [vec![self.after(first, item, at)], lengths].concat())
        }
    }

    /// The type of a choice among these expressions. A constant `int` fits a smaller type that holds it.
    fn common_type(&mut self, results: &[(Syntax<'a>, &Value<'a>)]) -> Ty<'a> {
        let primitives = results.iter().map(|(_, result)| match result.ty {
            Ty::Primitive(primitive) => Some(primitive),
            _ => None,
        });
        let Some(primitives) =
            primitives.collect::<Option<Vec<_>>>().filter(|all| !all.iter().all_equal())
        else {
            return results[0].1.ty.clone();
        };
        let small = [Primitive::Byte, Primitive::Short, Primitive::Char].into_iter();
        let fitting = small.filter(|primitive| primitives.contains(primitive)).find(|small| {
            results.iter().zip(&primitives).all(|((node, _), primitive)| match primitive {
                Primitive::Int => (self.constant_integer(*node).zip(small.ir().int()))
                    .is_some_and(|(value, int)| int.wrap(value) == value),
                primitive => primitive.widens_to(*small),
            })
        });
        Ty::Primitive(fitting.unwrap_or(primitives.into_iter().fold(Primitive::Int, Ord::max)))
    }

    fn choice(
        &mut self,
        test: Expr,
        mut yes: Value<'a>,
        mut no: Value<'a>,
        ty: Ty<'a>,
        at: Syntax<'a>,
    ) -> Outcome<'a, Value<'a>> {
        let are_scratch =
            yes.ty.item().is_some() && yes.ty == no.ty && yes.scope.is_some() && no.scope.is_some();
        let scope = are_scratch.then(|| inner(yes.scope.take(), no.scope.take())).flatten();
        let (yes, no) = match are_scratch {
            true => (yes.parts, no.parts),
            false => (self.stored(yes, &ty, at)?, self.stored(no, &ty, at)?),
        };
        let is_pure = self.effects_of(&test).is_pure();
        let parts = yes.into_iter().zip(no).enumerate().map(|(number, (yes, no))| {
            let (ty, test) = (yes.ty.clone(), self.copy(&test));
            match number == 0 || is_pure {
                true => {
                    self.expr(ExprKind::Choice(Box::new(test), Box::new(yes), Box::new(no)), ty, at)
                }
                false => self.unknown_length(ty, at),
            }
        });
        let parts = parts.collect_vec();
        let is_bare = at.parent().is_none_or(|parent| parent.kind() != "parenthesized_expression");
        let is_kept = test.constant().is_none() || at.kind() == "switch_expression";
        if is_bare && is_kept && ty == Ty::Primitive(Primitive::Float) {
            self.open_choices.insert(parts[0].id);
        }
        Ok(Value { scope, ..Value::new(ty, parts) })
    }

    /// A `switch` whose every case is an expression, as a chain of choices.
    fn switch_value(&mut self, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let (primitive, mut selector) = self.number(node.part("condition"))?;
        let first = Vec::from_iter(
            (!self.effects_of(&selector).is_pure()).then(|| self.set_aside(&mut selector, node)),
        );
        if node.part("body").children().count() > kernlift_ir::limits::CASES {
            return problem(node, "this switch has too many cases to analyse");
        }
        let (mut cases, mut otherwise) = (Vec::new(), None);
        for case in node.part("body").children() {
            let result =
                case.child("expression_statement").filter(|_| case.kind() == "switch_rule");
            let (Some(label), Some(result)) =
                (case.child("switch_label"), result.and_then(|result| result.children().next()))
            else {
                return problem(
                    case,
                    "a switch that gives a value may only have expressions as its cases; use a switch statement",
                );
            };
            let (result, mut test) = ((result, self.value(result)?), None);
            for value in label.children() {
                let tested = (primitive, self.copy(&selector));
                let other = self.number(value)?;
                let equal = self.binary(BinaryOp::Equal, tested, other, value);
                test = Some(match test {
                    Some(before) => self.binary(BinaryOp::Or, before, equal, label),
                    None => equal,
                });
            }
            match test {
                Some((_, test)) => cases.push((test, result)),
                None => otherwise = Some(result),
            }
        }
        let Some(last) = otherwise else {
            return problem(node, "a switch that gives a value needs a default");
        };
        // Each result is converted once, to the type of the whole.
        let results = cases.iter().map(|(_, result)| result).chain([&last]);
        let ty = self.common_type(&results.map(|(at, result)| (*at, result)).collect_vec());
        let mut value = last.1;
        for (test, (_, result)) in cases.into_iter().rev() {
            value = self.choice(test, result, value, ty.clone(), node)?;
        }
        let (primitive, chain) = as_number(value, node)?;
        Ok(Value::of(primitive, self.after(first, chain, node)))
    }
}

pub(super) fn as_number<'a>(
    mut value: Value<'a>,
    at: Syntax<'a>,
) -> Outcome<'a, (Primitive, Expr)> {
    match value.ty {
        Ty::Primitive(primitive) => Ok((primitive, value.parts.remove(0))),
        _ => object_problem(
            at,
            format!("{} is used as an object, where a kernel needs a number", at.excerpt()),
        ),
    }
}
