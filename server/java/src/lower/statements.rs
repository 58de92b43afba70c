//! Statements other than loops.

use itertools::Itertools;
use kernlift_ir::{
    Builtin, Comments, Declaration, Expr, ExprKind, Initializer, Stmt, StmtKind, SwitchCase,
    TypeKind, UnaryOp, VarId,
};

use super::{Lowerer, Problem, comments};
use crate::shapes::{Guard, is_loop, jump_target, unlabeled};
use crate::stream::Stream;
use crate::syntax::Syntax;
use crate::types::{Primitive, Ty};

pub(super) fn declarations(vars: Vec<VarId>, values: Vec<Expr>) -> Vec<Declaration> {
    let mut values = values.into_iter().map(Initializer::Value);
    vars.into_iter().map(|var| Declaration { var, initializer: values.next() }).collect()
}

impl<'a> Lowerer<'a> {
    pub(super) fn stmt(&mut self, kind: StmtKind, at: Syntax<'a>) -> Stmt {
        Stmt::new(kind, self.span(at))
    }

    pub(super) fn function_body(&mut self, node: Syntax<'a>) -> Stmt {
        let body = if self.frame.node == self.entry {
            self.statements(node)
        } else {
            self.returning(node)
        };
        self.stmt(StmtKind::Block(body), node)
    }

    /// The statements of a method or a lambda. What follows a `throw` runs all the same, and its results are dropped.
    pub(super) fn returning(&mut self, node: Syntax<'a>) -> Vec<Stmt> {
        let mut body = self.statements(node);
        if self.frame.result != Ty::Void
            && node.descendants().any(|node| node.kind() == "throw_statement")
            && !body.last().is_some_and(|last| matches!(last.kind, StmtKind::Return(_)))
        {
            let (end, ty) =
                (node.all_children().last().unwrap_or(node), self.frame.result_type.clone());
            let zero = match self.frame.result {
                Ty::Primitive(result) => {
                    let zero = self.int(0, end);
                    self.convert(zero, Primitive::Int, result, end)
                }
                _ if ty.record().is_some() => {
                    self.expr(ExprKind::Literal(Box::new(Initializer::List(Vec::new()))), ty, end)
                }
                _ => {
                    let reason = format!(
                        "{} gives an object that may change, or throws; end it with its return",
                        self.frame.node.name()
                    );
                    self.refused(end, &Problem::new(end, reason), ty)
                }
            };
            body.push(self.stmt(StmtKind::Return(Some(zero)), end));
        }
        body
    }

    pub(super) fn statements(&mut self, parent: Syntax<'a>) -> Vec<Stmt> {
        let is_constructor = self.frame.is_constructor;
        let children = parent.children().filter(|child| match child.kind() {
            "explicit_constructor_invocation" => !is_constructor,
            kind => kind != "switch_label",
        });
        children
            .flat_map(|child| self.allocating(child).unwrap_or_else(|| vec![self.statement(child)]))
            .collect()
    }

    pub(super) fn statement(&mut self, labeled: Syntax<'a>) -> Stmt {
        let (node, outer) = (unlabeled(labeled), std::mem::take(&mut self.frame.temporaries));
        let kind = self.statement_kind(node);
        let stmt = Stmt { comments: comments::around(labeled), ..self.stmt(kind, node) };
        let stmt = self.declaring(stmt, outer, node);
        self.with_label(stmt, node, true)
    }

    /// A statement that the front end makes up.
    pub(super) fn with_temporaries(
        &mut self,
        at: Syntax<'a>,
        kind: impl FnOnce(&mut Self) -> StmtKind,
    ) -> Stmt {
        let outer = std::mem::take(&mut self.frame.temporaries);
        let kind = kind(self);
        let stmt = self.stmt(kind, at);
        self.declaring(stmt, outer, at)
    }

    /// A statement with its temporaries. Those of the one around it, `outer`, become the current ones.
    fn declaring(&mut self, mut stmt: Stmt, outer: Vec<VarId>, node: Syntax<'a>) -> Stmt {
        let temporaries =
            declarations(std::mem::replace(&mut self.frame.temporaries, outer), Vec::new());
        match &mut stmt.kind {
            _ if temporaries.is_empty() => {}
            StmtKind::Declare(declared) => {
                self.frame.lasting_temporaries += temporaries.len();
                declared.splice(..0, temporaries);
            }
            _ => {
                let body = vec![self.stmt(StmtKind::Declare(temporaries), node), stmt];
                stmt = self.stmt(StmtKind::Block(body), node);
            }
        }
        stmt
    }

    /// `stmt` and then the label that has been jumped to: after `target`, or at the end of its body.
    pub(super) fn with_label(&mut self, stmt: Stmt, target: Syntax<'a>, is_after: bool) -> Stmt {
        let Some(label) = self.frame.labels.get(&(target, is_after)).cloned() else { return stmt };
        let (span, comments) = (stmt.span, Comments::default());
        let end = kernlift_ir::Span { start: span.end, ..span };
        let empty = Stmt { comments: comments.clone(), ..Stmt::new(StmtKind::Empty, end) };
        let labeled = Stmt { kind: StmtKind::Labeled(label, Box::new(empty.clone())), ..empty };
        Stmt { comments, ..Stmt::new(StmtKind::Block(vec![stmt, labeled]), span) }
    }

    /// A `break` or a `continue` of `target`.
    fn jump(&mut self, node: Syntax<'a>, target: Syntax<'a>, is_break: bool) -> StmtKind {
        let catches = |node: &Syntax| {
            is_loop(*node)
                || Stream::of(*node).is_some()
                || (is_break && node.kind() == "switch_expression")
        };
        if node.ancestors().find(catches) == Some(target) {
            return if is_break { StmtKind::Break } else { StmtKind::Continue };
        }
        let name = node.child("identifier").map_or("item", Syntax::text);
        let wanted = format!("{}_{name}", if is_break { "after" } else { "next" });
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        let labels = &mut self.frame.labels;
        let free = [wanted.clone()]
            .into_iter()
            .chain(numbered)
            .find(|label| !labels.values().contains(label));
        StmtKind::Goto(labels.entry((target, is_break)).or_insert(free.unwrap_or_default()).clone())
    }

    pub(super) fn declarator(&mut self, declarator: Syntax<'a>) -> Vec<Declaration> {
        let Some(node) = declarator.field("value") else {
            return declarations(self.local(declarator).1, Vec::new());
        };
        let value = self.value(node);
        let named = value.as_ref().ok().and_then(|array| self.named_array(declarator, array));
        named.unwrap_or_else(|| self.initialise(declarator, value, node))
    }

    pub(super) fn declaration(&mut self, node: Syntax<'a>) -> StmtKind {
        let all = node
            .fields("declarator")
            .flat_map(|declarator| self.declarator(declarator))
            .collect_vec();
        if all.is_empty() { StmtKind::Empty } else { StmtKind::Declare(all) }
    }

    pub(super) fn throw(&mut self, at: Syntax<'a>) -> StmtKind {
        StmtKind::Expr(self.expr(
            ExprKind::Builtin(Builtin::Throw, Vec::new()),
            TypeKind::Void.into(),
            at,
        ))
    }

    /// Stands at the first word of a statement that no selection may hold, though the loops in it may move.
    fn marker(&mut self, node: Syntax<'a>, reason: &str) -> Stmt {
        let unsupported = self.unsupported(node, reason.to_owned());
        self.stmt(StmtKind::Unsupported(unsupported), node.all_children().next().unwrap_or(node))
    }

    fn statement_kind(&mut self, node: Syntax<'a>) -> StmtKind {
        if let Some(stream) = Stream::of(node) {
            return self.stream(&stream, node);
        }
        if let Some(guard) = Guard::of(node) {
            return StmtKind::Extracted(
                guard.class.to_owned(),
                Box::new(self.statement(guard.body)),
            );
        }
        let first = node.children().next();
        match node.kind() {
            ";" => StmtKind::Empty,
            "block" => StmtKind::Block(self.statements(node)),
            "local_variable_declaration" => self.declaration(node),
            "expression_statement" => StmtKind::Expr(self.effect(first.unwrap_or(node))),
            "if_statement" => StmtKind::If {
                condition: self.test(node.part("condition")),
                yes: Box::new(self.statement(node.part("consequence"))),
                no: node
                    .field("alternative")
                    .map(|alternative| Box::new(self.statement(alternative))),
            },
            _ if is_loop(node) => self.repetition(node),
            "switch_expression" => self.switch(node),
            kind @ ("break_statement" | "continue_statement") => {
                self.jump(node, jump_target(node).unwrap_or(node), kind == "break_statement")
            }
            "return_statement" => {
                let lambda = node
                    .ancestors()
                    .take_while(|ancestor| *ancestor != self.frame.node)
                    .find(|ancestor| ancestor.kind() == "lambda_expression");
                match (lambda.and_then(Stream::statement_of), first, self.frame.instance.clone()) {
                    (Some(stream), ..) => self.jump(node, stream, false),
                    (_, None, Some(own)) if self.frame.is_constructor => {
                        StmtKind::Return(self.copied(&own, node).parts.pop())
                    }
                    _ => StmtKind::Return(first.map(|value| self.returned(value))),
                }
            }
            "throw_statement" => self.throw(node),
            "assert_statement" => self.assertion(first.unwrap_or(node), node),
            "try_statement" | "try_with_resources_statement" | "synchronized_statement" => {
                let word = node.all_children().next().map_or("", Syntax::text);
                let marker = self.marker(
                    node,
                    &format!("a kernel has no {word} statement; select code inside it"),
                );
                let blocks = node.children().filter_map(|child| {
                    child.child("block").filter(|_| child.kind() != "block").or(Some(child))
                });
                let blocks = blocks
                    .filter(|block| block.kind() == "block")
                    .map(|block| self.statement(block));
                StmtKind::Block([marker].into_iter().chain(blocks).collect())
            }
            _ => {
                let reason =
                    format!("{} works with objects, which a kernel cannot hold", node.excerpt());
                StmtKind::Block(vec![self.marker(node, &reason)])
            }
        }
    }

    /// Whether assertions are enabled or not, the loop itself runs if one fails.
    fn assertion(&mut self, test: Syntax<'a>, node: Syntax<'a>) -> StmtKind {
        let holds = self.test(test);
        if !self.effects_of(&holds).is_pure() {
            let reason = format!("the assertion {} has a side effect", test.excerpt());
            return StmtKind::Unsupported(self.unsupported(node, reason));
        }
        let condition =
            self.expr(ExprKind::Unary(UnaryOp::Not, Box::new(holds)), Primitive::Int.ir(), test);
        let throw = self.throw(node);
        StmtKind::If { condition, yes: Box::new(self.stmt(throw, node)), no: None }
    }

    fn switch(&mut self, node: Syntax<'a>) -> StmtKind {
        let selector = self.test(node.part("condition"));
        let mut selector = self.retype(selector, Primitive::Int.ir(), true, node);
        let mut cases = Vec::<SwitchCase>::new();
        for case in node.part("body").children() {
            let mut labels = Vec::new();
            for label in case.children().filter(|child| child.kind() == "switch_label") {
                labels.extend(label.child("default").map(|_| None));
                for value in label.children() {
                    let mut lowered = self.whole(value, &Ty::Primitive(Primitive::Int)).remove(0);
                    if let (None, Some(local)) = (lowered.constant(), self.constant_integer(value))
                    {
                        lowered = self.int(local, value);
                    }
                    if lowered.constant().is_none()
                        && !matches!(selector.kind, ExprKind::Unsupported(_))
                    {
                        let reason =
                            format!("the case {} is not a constant number", value.excerpt());
                        selector.kind = ExprKind::Unsupported(Box::new(
                            self.unsupported(node.part("condition"), reason),
                        ));
                    }
                    labels.push(Some(lowered));
                }
            }
            let mut body = self.statements(case);
            if case.kind() == "switch_rule" {
                body.push(self.stmt(StmtKind::Break, case.child("->").unwrap_or(case)));
            }
            match cases.last_mut().filter(|last| last.body.is_empty()) {
                Some(last) => {
                    *last = SwitchCase { labels: [last.labels.clone(), labels].concat(), body }
                }
                None => cases.push(SwitchCase { labels, body }),
            }
        }
        StmtKind::Switch { selector, cases }
    }
}
