//! Statements.

use kernlift_ir::{
    Comments, Declaration, Expr, Loop, LoopKind, Span, Stmt, StmtKind, SwitchCase, TypeKind,
};

use super::constant::integer_value;
use super::{Lowerer, Outcome, TOO_DEEP, bare_statement, comments, fail};
use crate::stream::Tokens;
use crate::syntax::declaration::Keyword;
use crate::syntax::{Form, Kind, Meaning, Node};
use crate::trail::Statement;

/// A range of cases becomes one label for each value.
const MOST_LABELS: i128 = 256;

impl Lowerer<'_> {
    /// A function's body, which is a block even where it cannot be parsed.
    pub(super) fn block_statement(&mut self, node: &Node) -> Stmt {
        let body = self.lone_statement(node);
        if matches!(body.kind, StmtKind::Block(_)) {
            return body;
        }
        bare_statement(body.span, StmtKind::Block(vec![body]))
    }

    /// A statement where only one may stand.
    fn statement(&mut self, node: &Node) -> Stmt {
        match <[Stmt; 1]>::try_from(self.with_prelude(node)) {
            Ok([only]) => only,
            Err(several) => {
                bare_statement(self.span(node.tokens.clone()), StmtKind::Block(several))
            }
        }
    }

    /// A statement, after those that it needs before it.
    fn with_prelude(&mut self, node: &Node) -> Vec<Stmt> {
        let (outer, first_own) = (std::mem::take(&mut self.frame.prelude), self.program.vars.len());
        let mut lowered = self.lone_statement(node);
        let prelude = std::mem::replace(&mut self.frame.prelude, outer);
        let mut statements = Vec::new();
        if !prelude.temporaries.is_empty() {
            let declare = |var| Declaration { var, initializer: None };
            let kind = StmtKind::Declare(prelude.temporaries.into_iter().map(declare).collect());
            let mut declaration =
                bare_statement(Span { end: lowered.span.start, ..lowered.span }, kind);
            declaration.comments.blank_line_before =
                std::mem::take(&mut lowered.comments.blank_line_before);
            statements.push(declaration);
        }
        // The header of a loop also runs after its body.
        let later =
            lowered.as_loop().map(|_| self.length_reads(prelude.lengths.clone(), first_own));
        statements.extend(self.length_reads(prelude.lengths, first_own));
        statements.into_iter().chain([lowered]).chain(later.into_iter().flatten()).collect()
    }

    fn lone_statement(&mut self, node: &Node) -> Stmt {
        let is_selected = self.parsed().directives_at(node.tokens.start).next().is_some()
            || self.block.is_some_and(|block| block.contains(self.span(node.tokens.clone())));
        let directives = self.open_directives(node);
        self.note_block_assertions(node.tokens.clone());
        let kind =
            self.reachable(is_selected, |this| this.nested(1, |this| this.statement_kind(node)));
        let parsed = self.parsed();
        let Tokens { start, end } = node.tokens;
        let last = match node.kind {
            Kind::If | Kind::For | Kind::While | Kind::Switch => parsed.skip(start + 1) - 1,
            Kind::Block | Kind::Do => start,
            Kind::Labeled => start + 1,
            _ => end - 1,
        };
        let comments = comments::around(&parsed, start, last);
        let mut stmt = self.finish(kind, node.tokens.clone(), comments);
        self.close_directives(directives, &mut stmt);
        stmt
    }

    /// Lowers code that may move to a device if `may_move`, or if the code around it may.
    fn reachable<T>(&mut self, may_move: bool, work: impl FnOnce(&mut Self) -> T) -> T {
        let was_in_loop = self.frame.in_loop;
        self.frame.in_loop |= may_move;
        let result = work(self);
        self.frame.in_loop = was_in_loop;
        self.frame.loop_helpers.retain(|_| was_in_loop);
        result
    }

    fn finish(&mut self, kind: Outcome<StmtKind>, tokens: Tokens, comments: Comments) -> Stmt {
        let kind = kind.unwrap_or_else(|failure| {
            StmtKind::Unsupported(self.unsupported(failure.code, failure.reason, tokens.clone()))
        });
        let span = self.span(tokens.clone());
        if self.frame.is_entry {
            let is_loop = matches!(kind, StmtKind::Loop(_));
            self.trail.statements.push(Statement { span, tokens, is_loop });
        }
        Stmt { comments, ..Stmt::new(kind, span) }
    }

    fn statement_kind(&mut self, node: &Node) -> Outcome<StmtKind> {
        let end = node.tokens.end;
        match (node.kind, &node.children[..]) {
            (Kind::Leaf, _) => self.simple_statement(node.tokens.clone()),
            (Kind::Block, body) => self.scoped(end, |this| {
                Ok(StmtKind::Block(
                    body.iter().flat_map(|inner| this.with_prelude(inner)).collect(),
                ))
            }),
            (Kind::If, [condition, yes, rest @ ..]) => {
                let no = rest.first().map(|clause| clause.children.first().unwrap_or(clause));
                self.if_statement(condition, yes, no)
            }
            (Kind::For, [body]) => self.scoped(end, |this| this.loop_statement(node, body)),
            (Kind::While, [_, body]) | (Kind::Do, [body, _]) => self.loop_statement(node, body),
            // A body that could not be read has no children, and must not pass for an empty one.
            (Kind::Switch, [_, body]) if matches!(body.kind, Kind::TooDeep | Kind::Error) => {
                self.statement_kind(body)
            }
            (Kind::Switch, [selector, body]) => {
                self.scoped(end, |this| this.switch(selector, body))
            }
            (Kind::Labeled, [_, body]) => {
                let label = self.parsed().text(node.tokens.start).into();
                Ok(StmtKind::Labeled(label, Box::new(self.statement(body))))
            }
            (Kind::Case, _) => fail("a case label lies inside another statement"),
            (Kind::TooDeep, _) => fail(TOO_DEEP),
            _ => fail(self.syntax_error(node.tokens.clone())),
        }
    }

    fn simple_statement(&mut self, whole: Tokens) -> Outcome<StmtKind> {
        let parsed = self.parsed();
        let start = parsed.skip_attributes(whole.start);
        let is_finished = whole.is_empty() || parsed.before(whole.end) == ";";
        let end = whole.end - usize::from(is_finished && !whole.is_empty());
        if matches!(parsed.text(whole.start).trim_matches('_'), "asm")
            && parsed.keyword(whole.start) == Some(Keyword::Attribute)
        {
            return fail("assembly code cannot run on a device");
        }
        let kind = match parsed.text(start) {
            _ if start >= end || parsed.is_static_assertion(start) => StmtKind::Empty,
            "break" if start + 1 == end => StmtKind::Break,
            "continue" if start + 1 == end => StmtKind::Continue,
            "goto" if start + 2 == end => StmtKind::Goto(parsed.text(start + 1).into()),
            "return" if start + 1 == end => StmtKind::Return(None),
            "return" => {
                let result = self.frame.result.clone().unwrap_or(TypeKind::Void.into());
                let node = self.parse(start + 1..end, Form::Expression);
                StmtKind::Return(Some(self.value_as(&node, &result)))
            }
            "(" if parsed.text(start + 1) == "{" && parsed.skip(start) == end => {
                self.enclosed_block(start..end)?
            }
            _ => self.clause(whole.start..end)?,
        };
        if is_finished { Ok(kind) } else { fail(self.syntax_error(whole)) }
    }

    /// A declaration or an expression, without its semicolon.
    fn clause(&mut self, tokens: Tokens) -> Outcome<StmtKind> {
        if self.parsed().starts_specifiers(tokens.start, &|name| self.meaning(name)) {
            return Ok(self.declaration(tokens));
        }
        let node = self.parse(tokens, Form::Expression);
        if node.kind == Kind::Error {
            return fail(self.syntax_error(node.tokens));
        }
        Ok(StmtKind::Expr(self.or_unsupported(&node, Self::effect)))
    }

    fn condition(&mut self, tokens: Tokens) -> Expr {
        let node = self.parse(tokens, Form::Expression);
        self.or_unsupported(&node, Self::scalar)
    }

    fn if_statement(
        &mut self,
        condition: &Node,
        yes: &Node,
        no: Option<&Node>,
    ) -> Outcome<StmtKind> {
        let parsed = self.parsed();
        let tokens = parsed.inside(condition.tokens.start);
        let name = parsed.text(tokens.start + 1);
        if parsed.text(tokens.start) == "!"
            && name.ends_with("_on_device")
            && parsed.skip(tokens.start + 2) == tokens.end
            && self.meaning(name) == Meaning::Undeclared
            && no.is_none()
        {
            let body = self.reachable(true, |this| this.statement(yes));
            return Ok(StmtKind::Extracted(name.into(), Box::new(body)));
        }
        let condition = self.condition(tokens);
        let yes = Box::new(self.statement(yes));
        Ok(StmtKind::If { condition, yes, no: no.map(|no| Box::new(self.statement(no))) })
    }

    fn loop_statement(&mut self, node: &Node, body: &Node) -> Outcome<StmtKind> {
        let parsed = self.parsed();
        let start = node.tokens.start;
        let (kind, clauses) = match node.kind {
            Kind::For => (LoopKind::For, parsed.split(parsed.inside(start + 1), ";")),
            Kind::While => (LoopKind::While, vec![0..0, parsed.inside(start + 1), 0..0]),
            _ => {
                (LoopKind::DoWhile, vec![0..0, parsed.inside(node.children[1].tokens.start), 0..0])
            }
        };
        let Ok(clauses) = <[Tokens; 3]>::try_from(clauses) else {
            return fail(self.syntax_error(start..body.tokens.start));
        };
        let [init, condition, step] = clauses.map(|tokens| (!tokens.is_empty()).then_some(tokens));
        self.reachable(true, |this| {
            let pragmas = parsed.pragmas_at(start).iter();
            let ours = pragmas.filter(|pragma| &*pragma.words[0] == "kernlift" && !pragma.skipped);
            let assertions = ours.flat_map(|pragma| this.assertions(pragma)).collect();
            let init = init.map(|tokens| {
                let kind = this.clause(tokens.clone());
                this.finish(kind, tokens, Comments::default())
            });
            let condition = condition.map(|tokens| this.condition(tokens));
            let step = step.map(|tokens| {
                let node = this.parse(tokens, Form::Expression);
                this.or_unsupported(&node, Self::value)
            });
            let body = this.statement(body);
            Ok(StmtKind::Loop(Box::new(Loop { kind, init, condition, step, body, assertions })))
        })
    }

    fn switch(&mut self, selector: &Node, body: &Node) -> Outcome<StmtKind> {
        let parsed = self.parsed();
        let node = self.parse(parsed.inside(selector.tokens.start), Form::Expression);
        let selector = self.or_unsupported(&node, |this, node| {
            let value = this.integer(node)?;
            this.promote(value)
        });
        let mut cases: Vec<SwitchCase> = Vec::new();
        for case in &body.children {
            match case.kind {
                Kind::Case => {}
                Kind::TooDeep => return fail(TOO_DEEP),
                _ => return fail("a switch has code before its first label"),
            }
            let start = case.tokens.start;
            let colon = parsed.find_colon(case.tokens.clone()).unwrap_or(start + 1);
            let values = match parsed.text(start) {
                "case" => self.case_labels(start + 1..colon, &selector)?,
                _ => vec![None],
            };
            let mut labels =
                cases.pop_if(|last| last.body.is_empty()).map_or(Vec::new(), |last| last.labels);
            labels.extend(values);
            let statements = case.children.iter().filter(|inner| inner.tokens.start > colon);
            cases.push(SwitchCase {
                labels,
                body: statements.flat_map(|inner| self.with_prelude(inner)).collect(),
            });
        }
        Ok(StmtKind::Switch { selector, cases })
    }

    fn case_labels(&mut self, tokens: Tokens, selector: &Expr) -> Outcome<Vec<Option<Expr>>> {
        let Some(dots) = self.parsed().find(tokens.clone(), "...") else {
            return Ok(vec![Some(self.case_label(tokens, selector)?)]);
        };
        let first = self.case_label(tokens.start..dots, selector)?;
        let last = self.case_label(dots + 1..tokens.end, selector)?;
        let span = self.span(tokens);
        match (first.constant(), last.constant()) {
            (Some(low), Some(high)) if (0..MOST_LABELS).contains(&(high - low)) => Ok((low..=high)
                .map(|value| Some(self.int(value, first.ty.clone(), span)))
                .collect()),
            _ => fail(format!(
                "the case {} does not have 1 to {MOST_LABELS} values",
                self.quote(span)
            )),
        }
    }

    fn case_label(&mut self, tokens: Tokens, selector: &Expr) -> Outcome<Expr> {
        let node = self.parse(tokens, Form::Expression);
        let mut label = self.integer(&node)?;
        if selector.ty.int().is_some() {
            label = self.convert(label, &selector.ty)?;
        }
        match (label.constant(), integer_value(&label)) {
            (Some(_), _) => Ok(label),
            (None, Some(value)) => Ok(self.int(value, label.ty, label.span)),
            (None, None) => fail(format!("{} is not a constant", self.quote(label.span))),
        }
    }
}
