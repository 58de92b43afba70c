//! Loops. An enhanced `for` becomes one with a counter.

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Loop, LoopKind, Stmt, StmtKind, VarId, edit_exprs,
};

use super::bindings::scratch_types;
use super::statements::declarations;
use super::{Lowerer, Outcome, Problem, Value, problem};
use crate::syntax::Syntax;
use crate::types::Primitive;

impl<'a> Lowerer<'a> {
    pub(super) fn body(&mut self, body: Syntax<'a>, of: Syntax<'a>) -> Stmt {
        let body = self.statement(body);
        self.with_label(body, of, false)
    }

    fn effects(&mut self, nodes: Vec<Syntax<'a>>) -> Option<Expr> {
        let mut all = nodes.iter().map(|&node| self.effect(node)).collect_vec();
        let last = all.pop()?;
        Some(self.after(all, last, nodes[0]))
    }

    /// A header has no room to declare temporaries.
    pub(super) fn finish(&mut self, mut code: Loop, node: Syntax<'a>) -> StmtKind {
        if !std::mem::take(&mut self.frame.temporaries).is_empty() {
            let reason = "an expression in the loop's header allocates, or changes what it also reads; give it a statement of its own";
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
            (!matches!(kind, StmtKind::Empty)).then(|| self.stmt(kind, first))
        });
        let condition = node.field("condition").map(|condition| self.test(condition));
        let step = self.effects(node.fields("update").collect());
        let body = self.body(node.part("body"), node);
        self.finish(Loop { kind, init, condition, step, body, assertions: Vec::new() }, node)
    }

    /// `for (declared; counter op end; counter++) body`
    pub(super) fn counted(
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
            step: Some(self.expr(step, self.program[counter].ty.clone(), header)),
            body,
            assertions: Vec::new(),
        }
    }

    /// Whether evaluating `expr` again, after `body`, could be told.
    pub(super) fn may_change(&self, expr: &Expr, body: &Stmt) -> bool {
        let effects = self.effects_of(expr);
        !effects.is_pure() || self.effects_in(body).disturbs(&effects)
    }

    fn for_each(&mut self, node: Syntax<'a>) -> StmtKind {
        let (name, source) = (node.part("name"), node.part("value"));
        let code = self.over_array(source, name, &mut |lowerer, item| {
            let declared = lowerer.initialise(node, item, source);
            let (first, mut body) = (
                lowerer.stmt(StmtKind::Declare(declared), name),
                lowerer.body(node.part("body"), node),
            );
            match &mut body.kind {
                StmtKind::Block(all) => all.insert(0, first),
                _ => {
                    body = Stmt {
                        span: body.span,
                        ..lowerer.stmt(StmtKind::Block(vec![first, body]), node)
                    }
                }
            }
            body
        });
        self.finish(code, node)
    }

    /// The loop over the items of the array `source`, whose variables are named after `name`.
    pub(super) fn over_array(
        &mut self,
        source: Syntax<'a>,
        name: Syntax<'a>,
        body: &mut dyn FnMut(&mut Self, Outcome<'a, Value<'a>>) -> Stmt,
    ) -> Loop {
        let array = self.value(source).and_then(|value| match value.ty.item() {
            Some(_) => Ok(value),
            None => problem(source, format!("{} is no array", source.excerpt())),
        });
        let counter =
            self.add_variable(format!("{}.index", name.name()), Primitive::Int.ir(), name);
        let mut declared = declarations(vec![counter], vec![self.int(0, name)]);
        let array = match array {
            Ok(array) => array,
            Err(problem) => {
                let (end, body) =
                    (self.refused(source, &problem, Primitive::Int.ir()), body(self, Err(problem)));
                return self.counted(declared, counter, (BinaryOp::Less, end), body, source);
            }
        };
        let saved_name = format!("{}.array", name.name());
        let saved = match scratch_types(&array) {
            Some(types) => self.add_variables(&saved_name, types, false, source),
            None => self.add_parts(&saved_name, &array.ty, source),
        };
        self.heap.objects.allocated.extend(array.scope.map(|_| saved[0]));
        let copy = Value { scope: array.scope, ..self.read_parts(array.ty, &saved, source) };
        let (mut end, index) = (self.copy(&copy.parts[1]), self.read(counter, name));
        let item = self.item(copy, index, source);
        let mut body = body(self, Ok(item));
        if self.may_change(&array.parts[0], &body) {
            declared.extend(declarations(saved, array.parts));
        } else {
            end = self.copy(&array.parts[1]);
            edit_exprs(&mut body, &mut |node| {
                if let Some(at) = saved.iter().position(|&var| node.var() == Some(var)) {
                    *node = self.copy(&array.parts[at]);
                }
            });
        }
        self.counted(declared, counter, (BinaryOp::Less, end), body, source)
    }
}
