//! Loops. An enhanced `for` and a stream become loops with a counter.

use itertools::Itertools;
use kernlift_ir::{BinaryOp, Declaration, Expr, ExprKind, Loop, LoopKind, Stmt, StmtKind, VarId};

use super::statements::declarations;
use super::{Lowerer, Problem, Value, problem};
use crate::shapes::{Stream, parameters};
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

const INT: Ty = Ty::Primitive(Primitive::Int);

impl<'a> Lowerer<'a> {
    fn body(&mut self, body: Syntax<'a>, of: Syntax<'a>) -> Stmt {
        let body = self.statement(body);
        self.with_label(body, of, false)
    }

    fn effects(&mut self, nodes: Vec<Syntax<'a>>) -> Option<Expr> {
        let mut all = nodes.iter().map(|&node| self.effect(node)).collect_vec();
        let last = all.pop()?;
        Some(self.after(all, last, nodes[0]))
    }

    /// A header has no room to declare temporaries.
    fn finish(&mut self, mut code: Loop, node: Syntax<'a>) -> StmtKind {
        if !std::mem::take(&mut self.frame.temporaries).is_empty() {
            let reason =
                "an expression in the loop's header changes what it also reads; make two of it";
            let at = node.all_children().next().unwrap_or(node);
            code.condition =
                Some(self.refused(node, &Problem::new(at, reason), Primitive::Int.ir()));
        }
        StmtKind::Loop(Box::new(code))
    }

    pub(super) fn repetition(&mut self, node: Syntax<'a>) -> StmtKind {
        let kind = match node.kind() {
            "enhanced_for_statement" => return self.for_each(node),
            "while_statement" => LoopKind::While,
            "do_statement" => LoopKind::DoWhile,
            _ => LoopKind::For,
        };
        let init = node.field("init").and_then(|first| {
            let kind = match first.kind() {
                "local_variable_declaration" => self.declaration(first),
                _ => StmtKind::Expr(self.effects(node.fields("init").collect())?),
            };
            Some(self.stmt(kind, first))
        });
        let condition = node.field("condition").map(|condition| self.test(condition));
        let step = self.effects(node.fields("update").collect());
        let body = self.body(node.part("body"), node);
        self.finish(Loop { kind, init, condition, step, body, assertions: Vec::new() }, node)
    }

    /// `for (declared; counter op end; counter++) body`
    fn counted(
        &mut self,
        declared: Vec<Declaration>,
        counter: VarId,
        (op, end): (BinaryOp, Expr),
        body: Stmt,
        header: Syntax<'a>,
    ) -> Loop {
        let [tested, target] = [(); 2].map(|()| Box::new(self.read(counter, header)));
        let step = ExprKind::Step { op: BinaryOp::Add, target, prefix: false };
        Loop {
            kind: LoopKind::For,
            init: Some(self.stmt(StmtKind::Declare(declared), header)),
            condition: Some(self.expr(
                ExprKind::Binary(op, tested, Box::new(end)),
                Primitive::Int.ir(),
                header,
            )),
            step: Some(self.expr(step, Primitive::Int.ir(), header)),
            body,
            assertions: Vec::new(),
        }
    }

    /// Whether evaluating `expr` again, after `body`, could be told.
    fn may_change(&self, expr: &Expr, body: &Stmt) -> bool {
        let effects = self.effects_of(expr);
        !effects.is_pure() || self.effects_in(body).disturbs(&effects)
    }

    fn for_each(&mut self, node: Syntax<'a>) -> StmtKind {
        let (name, source) = (node.part("name"), node.part("value"));
        let array = self.value(source).and_then(|value| match value.ty {
            Ty::Array(..) => Ok(value),
            _ => problem(source, format!("{} is no array of numbers", source.excerpt())),
        });
        let ((ty, vars), mut body) = (self.local(node), self.body(node.part("body"), node));
        let counter =
            self.add_variable(format!("{}.index", name.text()), Primitive::Int.ir(), name);
        let mut declared = declarations(vec![counter], vec![self.int(0, name)]);
        let lowered = array.and_then(|mut array| {
            if self.may_change(&array.parts[0], &body) {
                let saved = self.add_parts(&format!("{}.array", name.text()), &array.ty, source);
                declared.extend(declarations(saved.clone(), array.parts));
                array = self.read_parts(array.ty, &saved, source);
            }
            let (end, index) = (self.copy(&array.parts[1]), self.read(counter, name));
            let item = self.item(array, index, source);
            Ok((end, self.stored(item, &ty, source)?))
        });
        let (end, values) = lowered.unwrap_or_else(|problem| {
            (self.refused(source, &problem, Primitive::Int.ir()), Vec::new())
        });
        let first = self.stmt(StmtKind::Declare(declarations(vars, values)), name);
        match &mut body.kind {
            StmtKind::Block(all) => all.insert(0, first),
            _ => {
                body =
                    Stmt { span: body.span, ..self.stmt(StmtKind::Block(vec![first, body]), node) }
            }
        }
        let code = self.counted(declared, counter, (BinaryOp::Less, end), body, source);
        self.finish(code, node)
    }

    pub(super) fn stream(&mut self, stream: &Stream<'a>, node: Syntax<'a>) -> StmtKind {
        let (first, mut end) =
            (self.whole(stream.first, &INT), self.whole(stream.end, &INT).remove(0));
        let (action, in_header) = (stream.action, std::mem::take(&mut self.frame.temporaries));
        let counter = match parameters(action)[..] {
            [only] => self.local(only).1[0],
            _ => self.add_variable("index.of".to_owned(), Primitive::Int.ir(), action),
        };
        let mut body = match action.field("body") {
            Some(block) if block.kind() == "block" => self.body(block, node),
            body => {
                let index = Value::of(Primitive::Int, self.read(counter, action));
                let effect =
                    match body.ok_or(index).map_err(|index| self.call_reference(action, index)) {
                        Ok(body) => self.effect(body),
                        Err(Ok(mut call)) => call.parts.remove(0),
                        Err(Err(problem)) => self.refused(action, &problem, Primitive::Int.ir()),
                    };
                self.stmt(StmtKind::Expr(effect), body.unwrap_or(action))
            }
        };
        let in_body =
            declarations(std::mem::replace(&mut self.frame.temporaries, in_header), Vec::new());
        if !in_body.is_empty() {
            let all = vec![
                Stmt { span: body.span, ..self.stmt(StmtKind::Declare(in_body), action) },
                body,
            ];
            body = Stmt { span: all[0].span, ..self.stmt(StmtKind::Block(all), action) };
        }
        let (mut declared, current) =
            (declarations(vec![counter], first), self.read(counter, action));
        if self.effects_in(&body).writes(&current) {
            let reason = format!(
                "the lambda changes its parameter {}; copy it to a variable",
                self.program[counter].name
            );
            end = self.refused(action, &Problem::new(action, reason), Primitive::Int.ir());
        } else if self.may_change(&end, &body) {
            let saved = self.add_variable(
                format!("{}.end", self.program[counter].name),
                Primitive::Int.ir(),
                stream.end,
            );
            declared.extend(declarations(
                vec![saved],
                vec![std::mem::replace(&mut end, self.read(saved, stream.end))],
            ));
        }
        let op = if stream.is_closed { BinaryOp::LessEqual } else { BinaryOp::Less };
        let code = self.counted(declared, counter, (op, end), body, stream.end);
        self.finish(code, node)
    }
}
