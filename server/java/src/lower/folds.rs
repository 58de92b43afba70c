//! Streams that give a value. Each becomes a function with a loop.

use kernlift_ir::{BinaryOp, Expr, ExprKind, Stmt, StmtKind, UnaryOp, VarId};

use super::operators::Number;
use super::statements::declarations;
use super::streams::BOOLEAN;
use super::{Lowerer, Outcome, Value, problem};
use crate::stream::{Stream, arguments, function_of};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

/// The statements of such a function so far.
struct Fold<'a> {
    at: Syntax<'a>,
    code: Vec<Stmt>,
}

/// A variable of it.
type Accumulator = (Primitive, VarId);

impl<'a> Lowerer<'a> {
    pub(super) fn fold(&mut self, stream: &Stream<'a>, node: Syntax<'a>) -> Outcome<'a, Value<'a>> {
        let name = stream.terminal.name();
        let result = match (name, self.element_type(stream, stream.stages.len())) {
            _ if stream.is_loop() => {
                return problem(node, format!("{} is no statement of its own", node.excerpt()));
            }
            ("count", _) => Primitive::Long,
            ("anyMatch" | "allMatch" | "noneMatch", _) => Primitive::Boolean,
            ("average", Ty::Primitive(_)) => Primitive::Double,
            (_, Ty::Primitive(element)) => element,
            _ => {
                return problem(
                    node,
                    format!("{} is no stream of numbers", stream.terminal.part("object").excerpt()),
                );
            }
        };
        let call = self.outlined(name, result.ir(), node, |lowerer| {
            let mut fold = Fold { at: node, code: Vec::new() };
            let value = match name {
                "sum" => lowerer.sum(stream, &mut fold, result, false).0,
                "count" => lowerer.count(stream, &mut fold)?,
                "average" => lowerer.average(stream, &mut fold)?,
                "min" | "max" => lowerer.extreme(stream, &mut fold, result)?,
                "reduce" => lowerer.reduce(stream, &mut fold, result)?,
                _ => lowerer.search(stream, &mut fold),
            };
            let value = lowerer.retype(value, result.ir(), true, node);
            fold.code.push(lowerer.stmt(StmtKind::Return(Some(value)), node));
            Ok(fold.code)
        })?;
        Ok(Value::of(result, call))
    }

    fn accumulator(
        &mut self,
        fold: &mut Fold<'a>,
        name: &str,
        (primitive, start): Number,
    ) -> Accumulator {
        let name = self.new_name(name);
        let var = self.add_variable(name, primitive.ir(), fold.at);
        let start = self.retype(start, primitive.ir(), true, fold.at);
        fold.code.push(self.stmt(StmtKind::Declare(declarations(vec![var], vec![start])), fold.at));
        (primitive, var)
    }

    fn zeroed(&mut self, fold: &mut Fold<'a>, name: &str, primitive: Primitive) -> Accumulator {
        let zero = self.int(0, fold.at);
        self.accumulator(fold, name, (primitive, zero))
    }

    fn current(&mut self, (primitive, var): Accumulator, at: Syntax<'a>) -> Number {
        (primitive, self.read(var, at))
    }

    fn set(&mut self, (_, var): Accumulator, value: Expr, at: Syntax<'a>) -> Stmt {
        let target = self.read(var, at);
        let store = self.assign(target, value, at);
        self.stmt(StmtKind::Expr(store), at)
    }

    fn add(&mut self, (primitive, var): Accumulator, value: Expr, at: Syntax<'a>) -> Stmt {
        let [target, value] =
            [self.read(var, at), self.retype(value, primitive.ir(), true, at)].map(Box::new);
        let update = ExprKind::Update { op: BinaryOp::Add, target, value, working: primitive.ir() };
        let update = self.expr(update, primitive.ir(), at);
        self.stmt(StmtKind::Expr(update), at)
    }

    fn add_one(&mut self, count: Accumulator, at: Syntax<'a>) -> Stmt {
        let one = self.int(1, at);
        self.add(count, one, at)
    }

    /// The sum in a type, and with `counts` the number of its terms. The JDK compensates the rounding of
    /// doubles, in an order that is only known for a sequential stream.
    fn sum(
        &mut self,
        stream: &Stream<'a>,
        fold: &mut Fold<'a>,
        ty: Primitive,
        counts: bool,
    ) -> (Expr, Option<Accumulator>) {
        let (at, sum) = (fold.at, self.zeroed(fold, "sum", ty));
        let compensation = (ty.is_float() && !stream.is_parallel())
            .then(|| ["error", "plain_sum"].map(|name| self.zeroed(fold, name, ty)));
        let count = counts.then(|| self.zeroed(fold, "count", Primitive::Long));
        let code = self.folding(stream, at, &mut |lowerer, mut element| {
            let (mut step, term) = (Fold { at, code: Vec::new() }, element.parts.remove(0));
            let last = match compensation {
                None => lowerer.add(sum, term, at),
                Some([error, plain]) => {
                    let term = lowerer.accumulator(&mut step, "term", (ty, term));
                    let corrected = lowerer.combined(BinaryOp::Subtract, [term, error], at);
                    let corrected = lowerer.accumulator(&mut step, "corrected", corrected);
                    let next = lowerer.combined(BinaryOp::Add, [sum, corrected], at);
                    let next = lowerer.accumulator(&mut step, "next", next);
                    let gained = lowerer.combined(BinaryOp::Subtract, [next, sum], at);
                    let [corrected, next, term] =
                        [corrected, next, term].map(|known| lowerer.current(known, at));
                    let lost = lowerer.binary(BinaryOp::Subtract, gained, corrected, at).1;
                    step.code.extend([lowerer.set(error, lost, at), lowerer.set(sum, next.1, at)]);
                    lowerer.add(plain, term.1, at)
                }
            };
            Ok(step
                .code
                .into_iter()
                .chain([last])
                .chain(count.map(|count| lowerer.add_one(count, at)))
                .collect())
        });
        fold.code.push(code);
        let total = match compensation {
            Some([error, plain]) => {
                let parts = [sum, error, plain].map(|known| self.current(known, at));
                self.support("compensatedSum", parts.into(), at)
            }
            None => self.current(sum, at).1,
        };
        (total, count)
    }

    fn combined(&mut self, op: BinaryOp, operands: [Accumulator; 2], at: Syntax<'a>) -> Number {
        let [left, right] = operands.map(|operand| self.current(operand, at));
        self.binary(op, left, right, at)
    }

    fn count(&mut self, stream: &Stream<'a>, fold: &mut Fold<'a>) -> Outcome<'a, Expr> {
        let at = fold.at;
        if stream.stages.iter().all(|stage| stage.name() != "filter") {
            return problem(
                at,
                format!("{} has no filter, so the JDK may skip its stages", at.excerpt()),
            );
        }
        let count = self.zeroed(fold, "count", Primitive::Long);
        let code = self.folding(stream, at, &mut |lowerer, element| {
            let mut code = Vec::new();
            lowerer.bind(stream.terminal, Ok(element), &mut code)?;
            code.push(lowerer.add_one(count, at));
            Ok(code)
        });
        fold.code.push(code);
        Ok(self.current(count, at).1)
    }

    /// `value`, or what the finisher makes of an empty stream.
    fn unless_empty(
        &mut self,
        stream: &Stream<'a>,
        fold: &mut Fold<'a>,
        count: Accumulator,
        (ty, value): Number,
    ) -> Outcome<'a, Expr> {
        let at = fold.at;
        let (count, zero) = (self.current(count, at), (Primitive::Int, self.int(0, at)));
        let is_empty = self.binary(BinaryOp::Equal, count, zero, at).1;
        let Some(other) = stream.finisher.and_then(|finisher| arguments(finisher).pop()) else {
            let throw = self.throw(at);
            let yes = Box::new(self.stmt(throw, at));
            fold.code.push(self.stmt(StmtKind::If { condition: is_empty, yes, no: None }, at));
            return Ok(value);
        };
        let given = self.unchanging(other, ty)?;
        let given = self.accumulator(fold, "other", (ty, given));
        let [test, yes, no] = [is_empty, self.current(given, at).1, value].map(Box::new);
        Ok(self.expr(ExprKind::Choice(test, yes, no), ty.ir(), at))
    }

    /// An argument of one of the stream's calls, which may be evaluated out of its turn.
    fn unchanging(&mut self, argument: Syntax<'a>, ty: Primitive) -> Outcome<'a, Expr> {
        let value = self.value(argument)?;
        let value = self.stored(value, &Ty::Primitive(ty), argument)?.remove(0);
        match self.effects_of(&value).is_pure() {
            true => Ok(value),
            false => problem(
                argument,
                format!("{} has a side effect; make a statement of it", argument.excerpt()),
            ),
        }
    }

    fn average(&mut self, stream: &Stream<'a>, fold: &mut Fold<'a>) -> Outcome<'a, Expr> {
        let is_real =
            self.element_type(stream, stream.stages.len()) == Ty::Primitive(Primitive::Double);
        let (at, ty) = (fold.at, if is_real { Primitive::Double } else { Primitive::Long });
        let (sum, count) = self.sum(stream, fold, ty, true);
        let (sum, count) =
            (self.narrow((ty, sum), Primitive::Double, at), count.expect("it was asked for"));
        let divisor = self.current(count, at);
        let mean = self.binary(BinaryOp::Divide, (Primitive::Double, sum), divisor, at);
        self.unless_empty(stream, fold, count, mean)
    }

    fn extreme(
        &mut self,
        stream: &Stream<'a>,
        fold: &mut Fold<'a>,
        ty: Primitive,
    ) -> Outcome<'a, Expr> {
        let (at, name) = (fold.at, stream.terminal.name());
        let worst = match ty.ir().int() {
            Some(int) => ExprKind::Int {
                value: if name == "max" { int.lowest() } else { int.highest() },
                spelling: None,
            },
            None => ExprKind::Float {
                value: if name == "max" { f64::NEG_INFINITY } else { f64::INFINITY },
                spelling: None,
            },
        };
        let worst = self.expr(worst, ty.ir(), at);
        let (best, count) = (
            self.accumulator(fold, "best", (ty, worst)),
            self.zeroed(fold, "count", Primitive::Long),
        );
        let code = self.folding(stream, at, &mut |lowerer, mut element| {
            let operands = vec![lowerer.current(best, at), (ty, element.parts.remove(0))];
            let better = lowerer.library_call("Math", name, operands, at);
            Ok(vec![lowerer.set(best, better, at), lowerer.add_one(count, at)])
        });
        fold.code.push(code);
        let best = self.current(best, at);
        self.unless_empty(stream, fold, count, best)
    }

    fn reduce(
        &mut self,
        stream: &Stream<'a>,
        fold: &mut Fold<'a>,
        ty: Primitive,
    ) -> Outcome<'a, Expr> {
        let (at, function) =
            (fold.at, function_of(stream.terminal).expect("it has the shape of such a call"));
        let start = self.unchanging(arguments(stream.terminal)[0], ty)?;
        let result = self.accumulator(fold, "result", (ty, start));
        let code = self.folding(stream, at, &mut |lowerer, element| {
            let mut code = Vec::new();
            let element = lowerer.bind(stream.terminal, Ok(element), &mut code)?;
            let operands = vec![Value::of(ty, lowerer.current(result, at).1), element];
            let next = lowerer.apply(function, operands, &Ty::Primitive(ty))?;
            code.push(lowerer.set(result, next, at));
            Ok(code)
        });
        fold.code.push(code);
        Ok(self.current(result, at).1)
    }

    /// `anyMatch` and its kin, which stop at the first element that settles them.
    fn search(&mut self, stream: &Stream<'a>, fold: &mut Fold<'a>) -> Expr {
        let (at, name) = (fold.at, stream.terminal.name());
        let early = i128::from(name == "anyMatch");
        let code = self.folding(stream, at, &mut |lowerer, element| {
            let mut code = Vec::new();
            let element = lowerer.bind(stream.terminal, Ok(element), &mut code)?;
            let mut condition = lowerer.applied(stream.terminal, &element, &BOOLEAN)?;
            if name == "allMatch" {
                condition = lowerer.expr(
                    ExprKind::Unary(UnaryOp::Not, Box::new(condition)),
                    Primitive::Int.ir(),
                    at,
                );
            }
            let answer = lowerer.int(early, at);
            let answer = lowerer.retype(answer, Primitive::Boolean.ir(), true, at);
            let yes = Box::new(lowerer.stmt(StmtKind::Return(Some(answer)), at));
            code.push(lowerer.stmt(StmtKind::If { condition, yes, no: None }, at));
            Ok(code)
        });
        fold.code.push(code);
        self.int(1 - early, at)
    }
}
