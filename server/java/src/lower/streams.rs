//! The loop for a stream, in which each element goes through the stages.

use kernlift_ir::{BinaryOp, Builtin, Declaration, Expr, ExprKind, Loop, Stmt, StmtKind, TypeKind};

use super::statements::declarations;
use super::{Lowerer, Outcome, Problem, Value, problem};
use crate::locals::is_reassigned;
use crate::shapes::parameters;
use crate::stream::{Stream, arguments, function_of};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

pub(super) const BOOLEAN: Ty = Ty::Primitive(Primitive::Boolean);

/// Gives the statements for an element that comes to the end of a pipeline.
pub(super) type Sink<'s, 'a> =
    &'s mut dyn FnMut(&mut Lowerer<'a>, Value<'a>) -> Outcome<'a, Vec<Stmt>>;

/// The only parameter of a call's lambda.
fn parameter_of(call: Syntax) -> Option<Syntax> {
    let lambda = function_of(call).filter(|function| function.kind() == "lambda_expression")?;
    if let [only] = parameters(lambda)[..] { Some(only) } else { None }
}

pub(super) fn changed_parameter(name: &str) -> String {
    format!("the lambda changes its parameter {name}; copy it to a variable")
}

/// The type of the elements that a stage gives for those of this type.
pub(super) fn after_stage<'a>(stage: Syntax, before: Ty<'a>) -> Ty<'a> {
    match stage.name() {
        "mapToInt" => Ty::Primitive(Primitive::Int),
        "mapToLong" | "asLongStream" => Ty::Primitive(Primitive::Long),
        "mapToDouble" | "asDoubleStream" => Ty::Primitive(Primitive::Double),
        "map" if !matches!(before, Ty::Primitive(_)) => Ty::Unknown,
        _ => before,
    }
}

/// Whether the end of a range, which is written as `text`, plainly is not the highest value of its type.
fn is_below_highest(bound: &Expr, text: Syntax) -> bool {
    let is_last_index = text.field("left").is_some_and(|left| left.text().ends_with(".length"))
        && text.part("operator").kind() == "-"
        && text.part("right").kind() == "decimal_integer_literal";
    let highest = bound.ty.int().map(|int| int.highest());
    match bound.constant() {
        Some(value) => Some(value) < highest,
        None => is_last_index || bound.as_written().ty.int().map(|int| int.highest()) < highest,
    }
}

impl<'a> Lowerer<'a> {
    /// The type of the elements after so many stages.
    pub(super) fn element_type(&mut self, stream: &Stream<'a>, stages: usize) -> Ty<'a> {
        let is_long = stream.source.part("object").text().ends_with("LongStream");
        let first = match stream.array() {
            Some(array) => self.inferred_type(array).item().unwrap_or(Ty::Unknown),
            None => Ty::Primitive(if is_long { Primitive::Long } else { Primitive::Int }),
        };
        self.resolved.elements.insert(stream.source, first.clone());
        stream.stages.iter().take(stages).fold(first, |ty, &stage| after_stage(stage, ty))
    }

    /// Gives an element to the parameter of a call's lambda, or else to a variable of its own.
    pub(super) fn bind(
        &mut self,
        call: Syntax<'a>,
        element: Outcome<'a, Value<'a>>,
        code: &mut Vec<Stmt>,
    ) -> Outcome<'a, Value<'a>> {
        let at = function_of(call).unwrap_or(call);
        let (declared, bound) = match (parameter_of(call), element) {
            (Some(parameter), element) => {
                let own = self.frame.variables.get(&parameter).map(|(_, parts)| parts[0]);
                let is_counter = own.is_some()
                    && element.as_ref().is_ok_and(|value| value.parts[0].var() == own);
                let declared =
                    if is_counter { Vec::new() } else { self.initialise(parameter, element, at) };
                (declared, self.local_value(parameter, parameter))
            }
            (None, Ok(Value { ty: ty @ Ty::Primitive(_), parts, .. }))
                if parts[0].var().is_none() =>
            {
                let name = self.new_name("element");
                let var = self.add_variable(name, ty.ir(), at);
                (declarations(vec![var], parts), Ok(self.read_parts(ty, &[var], at)))
            }
            (None, element) => (Vec::new(), element),
        };
        code.extend((!declared.is_empty()).then(|| self.stmt(StmtKind::Declare(declared), at)));
        bound
    }

    /// What the function of a call gives for an element that [`Lowerer::bind`] has returned.
    pub(super) fn applied(
        &mut self,
        call: Syntax<'a>,
        element: &Value<'a>,
        result: &Ty<'a>,
    ) -> Outcome<'a, Expr> {
        let function = function_of(call).expect("it has the shape of such a call");
        match function.kind() {
            "lambda_expression" => self.lambda_value(function, result),
            _ => {
                let element = self.copied(element, function);
                self.apply(function, vec![element], result)
            }
        }
    }

    /// The statements that take an element through the stages, and then what `end` gives.
    fn flow(
        &mut self,
        stages: &[Syntax<'a>],
        element: Outcome<'a, Value<'a>>,
        end: &mut dyn FnMut(&mut Self, Outcome<'a, Value<'a>>) -> Vec<Stmt>,
    ) -> Vec<Stmt> {
        let Some((&stage, rest)) = stages.split_first() else { return end(self, element) };
        let mut code = Vec::new();
        let element = if function_of(stage).is_some() {
            self.bind(stage, element, &mut code)
        } else {
            element
        };
        if stage.name() == "filter" {
            let is_in_line = function_of(stage)
                .and_then(|it| it.field("body"))
                .is_some_and(|it| it.kind() != "block");
            // The parameter's variable goes on to the next stage.
            let test = match parameter_of(stage).filter(|&it| is_in_line && is_reassigned(it)) {
                Some(changed) => problem(stage, changed_parameter(changed.name())),
                None => element.clone().and_then(|element| self.applied(stage, &element, &BOOLEAN)),
            };
            let condition =
                test.unwrap_or_else(|problem| self.refused(stage, &problem, Primitive::Int.ir()));
            let inner = self.flow(rest, element, end);
            let yes = Box::new(self.enclosed(inner, stage));
            code.push(self.stmt(StmtKind::If { condition, yes, no: None }, stage));
            return code;
        }
        let next = element.and_then(|element| {
            match (after_stage(stage, element.ty.clone()), function_of(stage)) {
                (ty @ Ty::Primitive(_), Some(_)) => {
                    Ok(Value::new(ty.clone(), vec![self.applied(stage, &element, &ty)?]))
                }
                (ty @ Ty::Primitive(_), None) => {
                    Ok(Value::new(ty.clone(), self.stored(element, &ty, stage)?))
                }
                (_, Some(function)) => problem(
                    function,
                    format!(
                        "{} gives objects; use mapToInt, mapToLong or mapToDouble",
                        function.excerpt()
                    ),
                ),
                (_, None) => Ok(element),
            }
        });
        code.extend(self.flow(rest, next, end));
        code
    }

    /// The one statement, or a block with the span of the last.
    fn enclosed(&mut self, mut code: Vec<Stmt>, at: Syntax<'a>) -> Stmt {
        let span = code.last().map_or(self.span(at), |last| last.span);
        if code.len() == 1 { code.remove(0) } else { Stmt::new(StmtKind::Block(code), span) }
    }

    /// The body of the loop, with the temporaries of its expressions.
    fn stream_body(
        &mut self,
        stream: &Stream<'a>,
        element: Outcome<'a, Value<'a>>,
        end: &mut dyn FnMut(&mut Self, Outcome<'a, Value<'a>>) -> Vec<Stmt>,
    ) -> Stmt {
        let in_header = std::mem::take(&mut self.frame.temporaries);
        let mut code = self.flow(&stream.stages, element, end);
        let in_body =
            declarations(std::mem::replace(&mut self.frame.temporaries, in_header), Vec::new());
        if let Some(last) = code.last().filter(|_| !in_body.is_empty()) {
            code.insert(0, Stmt::new(StmtKind::Declare(in_body), last.span));
        }
        self.enclosed(code, stream.terminal)
    }

    /// A counter cannot step past the highest value, so Java has to run a range that ends there.
    fn below_highest(&mut self, bound: Expr, at: Syntax<'a>) -> Expr {
        let Some((ty, int)) = bound.ty.int().map(|int| (bound.ty.unqualified(), int)) else {
            return bound;
        };
        let [highest, none] = [int.highest(), -1]
            .map(|value| self.expr(ExprKind::Int { value, spelling: None }, ty.clone(), at));
        let again = self.copied(&Value::new(Ty::Unknown, vec![bound.clone()]), at).parts.remove(0);
        let test = ExprKind::Binary(BinaryOp::Equal, again.into(), highest.into());
        let test = self.expr(test, Primitive::Int.ir(), at);
        let throw =
            self.expr(ExprKind::Builtin(Builtin::Throw, Vec::new()), TypeKind::Void.into(), at);
        let stop =
            self.expr(ExprKind::Binary(BinaryOp::Comma, throw.into(), none.into()), ty.clone(), at);
        self.expr(ExprKind::Choice(test.into(), stop.into(), bound.into()), ty, at)
    }

    fn stream_loop(
        &mut self,
        stream: &Stream<'a>,
        end: &mut dyn FnMut(&mut Self, Outcome<'a, Value<'a>>) -> Vec<Stmt>,
    ) -> Loop {
        let ty = self.element_type(stream, 0);
        let taker = stream
            .calls()
            .find(|&call| function_of(call).is_some() || call.name().starts_with("as"));
        let parameter = taker.and_then(parameter_of);
        if let Some(array) = stream.array() {
            let name = parameter.unwrap_or(stream.source.part("name"));
            return self.over_array(array, name, &mut |lowerer, item| {
                lowerer.stream_body(stream, item, end)
            });
        }
        let [first, last] = arguments(stream.source)[..] else {
            unreachable!("a range has two ends")
        };
        let (first, mut bound) = (self.whole(first, &ty), self.whole(last, &ty).remove(0));
        let is_closed = stream.source.name() == "rangeClosed";
        let may_wrap = is_closed && !is_below_highest(&bound, last);
        let action = taker.and_then(function_of).unwrap_or(stream.source);
        let counter = match parameter {
            Some(only) => self.local(only).1[0],
            None => self.add_variable("index.of".to_owned(), ty.ir(), action),
        };
        let element = self.read_parts(ty.clone(), &[counter], action);
        let (current, body) =
            (element.parts[0].clone(), self.stream_body(stream, Ok(element), end));
        let mut declared: Vec<Declaration> = declarations(vec![counter], first);
        if self.effects_in(&body).writes(&current) {
            let reason = changed_parameter(&self.program[counter].name);
            bound = self.refused(action, &Problem::new(action, reason), ty.ir());
        } else if self.may_change(&bound, &body) {
            let saved =
                self.add_variable(format!("{}.end", self.program[counter].name), ty.ir(), last);
            declared.extend(declarations(
                vec![saved],
                vec![std::mem::replace(&mut bound, self.read(saved, last))],
            ));
        }
        if may_wrap {
            bound = self.below_highest(bound, last);
        }
        let op = if is_closed { BinaryOp::LessEqual } else { BinaryOp::Less };
        self.counted(declared, counter, (op, bound), body, last)
    }

    /// The loop of a stream that gives a value.
    pub(super) fn folding(
        &mut self,
        stream: &Stream<'a>,
        node: Syntax<'a>,
        sink: Sink<'_, 'a>,
    ) -> Stmt {
        let outer = std::mem::take(&mut self.frame.temporaries);
        // The loop may become a function, which gets copies of the variables around it.
        let mut ends = arguments(stream.source).into_iter().flat_map(|end| end.descendants());
        let store =
            ends.find(|it| matches!(it.kind(), "assignment_expression" | "update_expression"));
        let code = self.stream_loop(stream, &mut |lowerer, element| {
            let element = store.map_or(element, |store| {
                problem(
                    store,
                    format!(
                        "{} stands in a stream's source; do that before the stream",
                        store.excerpt()
                    ),
                )
            });
            element.and_then(|element| sink(lowerer, element)).unwrap_or_else(|problem| {
                let refused = lowerer.refused(node, &problem, TypeKind::Void.into());
                vec![lowerer.stmt(StmtKind::Expr(refused), node)]
            })
        });
        let kind = self.finish(code, node);
        self.frame.temporaries = outer;
        self.stmt(kind, node)
    }

    /// A stream that ends with `forEach`.
    pub(super) fn stream(&mut self, stream: &Stream<'a>, node: Syntax<'a>) -> StmtKind {
        let action = function_of(stream.terminal).expect("it has the shape of such a call");
        let code = self.stream_loop(stream, &mut |lowerer, element| {
            let mut code = Vec::new();
            let element = lowerer.bind(stream.terminal, element, &mut code);
            code.push(match action.field("body") {
                Some(body) if body.kind() == "block" || Stream::of(body).is_some() => {
                    lowerer.body(body, node)
                }
                body => {
                    let effect = match body {
                        Some(body) => lowerer.effect(body),
                        None => match element
                            .and_then(|element| lowerer.call_reference(action, vec![element]))
                        {
                            Ok(mut call) => call.parts.remove(0),
                            Err(problem) => lowerer.refused(action, &problem, Primitive::Int.ir()),
                        },
                    };
                    lowerer.stmt(StmtKind::Expr(effect), body.unwrap_or(action))
                }
            });
            code
        });
        self.finish(code, node)
    }
}
