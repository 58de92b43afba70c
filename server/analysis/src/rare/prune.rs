//! Cuts the rare paths out of a loop, and out of the functions that it calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::replace;

use kernlift_ir::{
    BinaryOp, Builtin, Definition, Expr, ExprId, ExprKind, FuncId, IntType, Origin, Program, Stmt,
    StmtKind, TypeKind, UnaryOp, edit_expr,
};

use super::leftovers::Code;
use super::{rare_node, reports};
use crate::syntax::{continues, early_exit, has, statements};
use crate::update::operands_of;

struct Pruner<'p> {
    program: &'p Program,
    /// The functions that the loop reaches. One that is being pruned has no entry yet.
    helpers: BTreeMap<FuncId, Definition>,
    seen: BTreeSet<FuncId>,
    /// What stands for a call of those that do nothing but report.
    reporters: HashMap<FuncId, Builtin>,
}

/// `None` if the loop has no rare path.
pub(super) fn common_case(program: &Program, selected: &Stmt) -> Option<Program> {
    may_report(program, selected, &mut BTreeSet::new()).then_some(())?;
    let (helpers, reporters) = Default::default();
    let seen = BTreeSet::from([program.entry]);
    let (mut pruner, mut selected) =
        (Pruner { program, helpers, seen, reporters }, selected.clone());
    pruner.inside(&mut selected);
    let Code { selected, helpers } =
        Code { selected, helpers: pruner.helpers }.without_leftovers(program)?;
    let mut common = program.clone();
    for (function, mut definition) in helpers {
        common.number(&mut definition.body);
        common.functions[function.0 as usize].definition = Ok(definition);
    }
    common.replace(program.entry, selected.id, selected);
    Some(common)
}

fn may_report(program: &Program, code: &Stmt, seen: &mut BTreeSet<FuncId>) -> bool {
    let mut found = false;
    code.walk_exprs(&mut |node| {
        let ExprKind::Call(callee, _) = node.kind else { return };
        let body = program.body(callee).filter(|_| !found && seen.insert(callee));
        found |= reports::is_fatal(program, node).is_some()
            || body.is_some_and(|body| may_report(program, body, seen));
    });
    found
}

fn is_fatal(node: &Expr) -> bool {
    matches!(node.kind, ExprKind::Builtin(Builtin::Rare { is_fatal: true, .. }, _))
}

/// One node for all of these, which is the first that ends the program if any does.
fn merged<'e>(nodes: impl IntoIterator<Item = &'e Expr>) -> Option<Expr> {
    nodes.into_iter().min_by_key(|node| !is_fatal(node)).cloned()
}

fn jumps(stmt: &Stmt) -> bool {
    early_exit(stmt).is_some() || continues(stmt)
}

fn is_labeled(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Labeled(..))
}

/// Replaces each stretch of a sequence that surely comes to a rare path, up to the next label.
fn cut_stretches(body: &mut Vec<Stmt>) {
    let mut start = 0;
    while start < body.len() {
        let length = body[start + 1..].iter().take_while(|stmt| !is_labeled(stmt)).count() + 1;
        let first = (start..start + length).find(|&at| rare_node(unlabeled(&body[at])).is_some());
        let Some(first) = first else {
            start += length;
            continue;
        };
        let from = (start..first).rfind(|&at| jumps(&body[at])).map_or(start, |at| at + 1);
        let cut = &body[from..start + length];
        let node = merged(cut.iter().filter_map(|stmt| rare_node(unlabeled(stmt))));
        let mut kept = &mut body[from];
        while let StmtKind::Labeled(..) = kept.kind {
            let StmtKind::Labeled(_, inner) = &mut kept.kind else { unreachable!() };
            kept = inner;
        }
        kept.kind = StmtKind::Expr(node.expect("the stretch has one"));
        kept.comments = Default::default();
        body.drain(from + 1..start + length);
        start = from + 1;
    }
}

fn unlabeled(stmt: &Stmt) -> &Stmt {
    if let StmtKind::Labeled(_, inner) = &stmt.kind { unlabeled(inner) } else { stmt }
}

impl Pruner<'_> {
    /// What stands for a call, if it always reports.
    fn report(&mut self, call: &Expr) -> Option<Builtin> {
        let ExprKind::Call(callee, _) = call.kind else { return None };
        if let Ok(definition) = &self.program[callee].definition
            && self.seen.insert(callee)
        {
            let mut definition = definition.clone();
            self.statement(&mut definition.body);
            match rare_node(&definition.body).map(|node| &node.kind) {
                Some(&ExprKind::Builtin(rare, _)) => drop(self.reporters.insert(callee, rare)),
                _ => drop(self.helpers.insert(callee, definition)),
            }
        }
        let is_fatal = reports::is_fatal(self.program, call);
        let own = is_fatal.map(|is_fatal| Builtin::Rare { callee, is_fatal });
        own.or(self.reporters.get(&callee).copied())
    }

    /// The node for a report that each evaluation of `expr` makes.
    fn sure_report(&mut self, expr: &Expr) -> Option<Expr> {
        let inner = expr.operands().into_iter().map(|operand| self.sure_report(operand));
        let mut inner = Vec::from_iter(inner);
        if let ExprKind::Choice(..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) = expr.kind
        {
            inner.truncate(1);
        }
        let own = self.report(expr).map(|rare| Expr {
            kind: ExprKind::Builtin(rare, Vec::new()),
            ty: TypeKind::Void.into(),
            origins: Vec::new(),
            ..*expr
        });
        merged(inner.iter().chain([&own]).flatten())
    }

    /// An expression whose value is not used as statements, if that lays bare a report in it.
    fn as_statement(&mut self, expr: &Expr) -> Option<Stmt> {
        (!reports::is_active_assertion(self.program, expr)).then_some(())?;
        let stmt = |kind| Stmt::new(kind, expr.span);
        let mut bare = |part: &Expr| match self.sure_report(part) {
            Some(node) => Some(stmt(StmtKind::Expr(node))),
            None => self.as_statement(part),
        };
        let (test, when, taken) = match &expr.kind {
            ExprKind::Convert { operand, .. } => return bare(operand),
            ExprKind::Binary(BinaryOp::Comma, ..) => {
                let parts = operands_of(BinaryOp::Comma, expr);
                let found = Vec::from_iter(parts.iter().map(|part| bare(part)));
                found.iter().any(Option::is_some).then_some(())?;
                let all = found.into_iter().zip(parts).map(|(found, part)| {
                    found.unwrap_or_else(|| stmt(StmtKind::Expr(unnamed(part))))
                });
                return Some(stmt(StmtKind::Block(all.collect())));
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), test, rest) => {
                (test, *op == BinaryOp::And, bare(rest)?)
            }
            ExprKind::Choice(test, yes, no) if does_nothing(no) => (test, true, bare(yes)?),
            ExprKind::Choice(test, yes, no) if does_nothing(yes) => (test, false, bare(no)?),
            _ => return None,
        };
        let condition = if when { unnamed(test) } else { negated(unnamed(test)) };
        Some(stmt(StmtKind::If { condition, yes: Box::new(taken), no: None }))
    }

    /// Prunes the statements in `stmt`, and the functions that it calls. Gives the node for a
    /// report that its own expressions surely make.
    fn inside(&mut self, stmt: &mut Stmt) -> Option<Expr> {
        let own = Vec::from_iter(stmt.expressions().into_iter().flat_map(|e| self.sure_report(e)));
        match &mut stmt.kind {
            StmtKind::Block(body) => self.sequence(body),
            StmtKind::Switch { cases, .. } => {
                cases.iter_mut().for_each(|case| self.sequence(&mut case.body))
            }
            StmtKind::If { yes, no, .. } => {
                [yes].into_iter().chain(no).for_each(|branch| self.statement(branch))
            }
            StmtKind::Loop(code) => {
                code.init
                    .iter()
                    .flat_map(Stmt::expressions)
                    .for_each(|e| drop(self.sure_report(e)));
                self.statement(&mut code.body)
            }
            StmtKind::Labeled(_, body) | StmtKind::Extracted(_, body) => self.statement(body),
            _ => {}
        }
        merged(&own)
    }

    fn sequence(&mut self, body: &mut Vec<Stmt>) {
        body.iter_mut().for_each(|child| self.statement(child));
        cut_stretches(body);
    }

    fn statement(&mut self, stmt: &mut Stmt) {
        if let StmtKind::Expr(expr) = &stmt.kind
            && self.sure_report(expr).is_none()
            && let Some(bare) = self.as_statement(expr)
        {
            stmt.kind = bare.kind;
        }
        let is_quota = matches!(&stmt.kind, StmtKind::If { condition, no: None, .. }
            if reports::is_quota(self.program, condition, |count| stores_to(stmt, count)));
        let own = self.inside(stmt);
        let inner = match &stmt.kind {
            StmtKind::If { condition, yes, no } => {
                let [yes, no] = [Some(yes), no.as_ref()].map(|branch| rare_node(branch?));
                match condition.constant() {
                    Some(0) => no,
                    Some(_) => yes,
                    None => yes.filter(|node| no.is_some() || (is_quota && !is_fatal(node))),
                }
            }
            StmtKind::Block(body) if body.len() == 1 => rare_node(&body[0]),
            StmtKind::Loop(code) => rare_node(&code.body),
            _ => None,
        };
        match own.or(inner.cloned()) {
            Some(node) => stmt.kind = StmtKind::Expr(node),
            None => unwrap_macro(stmt),
        }
    }
}

fn stores_to(stmt: &Stmt, variable: &Expr) -> bool {
    let mut found = false;
    stmt.walk_exprs(&mut |node| found |= node.target().is_some_and(|t| t.var() == variable.var()));
    found
}

/// Takes a check out of its `do { ... } while (0)`, which would count as a loop.
fn unwrap_macro(stmt: &mut Stmt) {
    let StmtKind::Loop(code) = &mut stmt.kind else { return };
    if code.kind == kernlift_ir::LoopKind::DoWhile
        && code.condition.as_ref().and_then(Expr::constant) == Some(0)
        && has(&code.body, |inner| rare_node(inner).is_some())
        && !jumps(&code.body)
    {
        let kind = match statements(&code.body)[..] {
            [only] if matches!(only.kind, StmtKind::If { .. }) => only.kind.clone(),
            _ => replace(&mut code.body.kind, StmtKind::Empty),
        };
        stmt.kind = kind;
    }
}

fn does_nothing(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Convert { operand, .. } => does_nothing(operand),
        _ => expr.constant().is_some(),
    }
}

/// A part of an expression, without the names of the macros that may have stood around it.
fn unnamed(part: &Expr) -> Expr {
    let mut part = part.clone();
    edit_expr(&mut part, &mut |node| {
        node.origins.retain(|origin| matches!(origin, Origin::Constant(_)))
    });
    part
}

fn negated(test: Expr) -> Expr {
    match test.kind {
        ExprKind::Unary(UnaryOp::Not, operand) => *operand,
        _ => Expr {
            id: ExprId::NEW,
            span: test.span,
            ty: IntType::INT.into(),
            origins: Vec::new(),
            kind: ExprKind::Unary(UnaryOp::Not, Box::new(test)),
        },
    }
}
