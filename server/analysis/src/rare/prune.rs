//! Cuts the rare paths out of a loop, and out of the functions that it calls.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::mem::replace;

use kernlift_ir::{
    Builtin, Definition, Expr, ExprId, ExprKind, FuncId, Origin, Program, Stmt, StmtKind, TypeKind,
    edit_expr, edit_stmt,
};

use super::checks::sure_operands;
use super::leftovers::Code;
use super::quotas::Quotas;
use super::{is_fatal, rare_node, reports};
use crate::syntax::{continues, early_exit, has, labels, statements};

pub(super) struct Pruner<'p> {
    pub program: &'p Program,
    quotas: Quotas<'p>,
    /// The functions that the loop reaches. One that is being pruned has no entry yet.
    helpers: BTreeMap<FuncId, Definition>,
    seen: BTreeSet<FuncId>,
    /// What stands for a call of those that do nothing but report.
    reporters: HashMap<FuncId, Builtin>,
}

/// `None` if the loop has no rare path.
pub(super) fn common_case(program: &Program, selected: &Stmt) -> Option<Program> {
    // Where exceptions take the place of such calls, the front end has made them `Builtin::Throw`.
    (!program.language.throws()).then_some(())?;
    let mut selected = selected.clone();
    let has_jumps = Pruner::new(program, &selected).cut_jumps_to_reports(&mut selected);
    (has_jumps || may_report(program, &selected, &mut BTreeSet::new())).then_some(())?;
    let mut pruner = Pruner::new(program, &selected);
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
        found |= matches!(node.kind, ExprKind::Builtin(Builtin::Rare { .. }, _));
        let ExprKind::Call(callee, _) = node.kind else { return };
        let body = program.body(callee).filter(|_| !found && seen.insert(callee));
        found |= reports::is_fatal(program, node).is_some()
            || program.variadic_definitions.contains_key(&callee)
            || body.is_some_and(|body| may_report(program, body, seen));
    });
    found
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

impl<'p> Pruner<'p> {
    fn new(program: &'p Program, selected: &Stmt) -> Pruner<'p> {
        let (helpers, reporters) = Default::default();
        let (quotas, seen) = (Quotas::of(program, selected), BTreeSet::from([program.entry]));
        Pruner { program, quotas, helpers, seen, reporters }
    }

    /// The node for a report that follows a label of the loop's function.
    fn report_after(&mut self, label: &str) -> Option<Expr> {
        let mut following = Vec::new();
        self.program.body(self.program.entry)?.walk(&mut |stmt| {
            let StmtKind::Block(body) = &stmt.kind else { return };
            let rest = body.iter().skip_while(|child| !labels(child).contains(&label));
            following.extend(rest.map(unlabeled).take_while(|child| !jumps(child)));
        });
        let exprs = following.into_iter().flat_map(Stmt::expressions);
        merged(&Vec::from_iter(exprs.filter_map(|expr| self.sure_report(expr))))
    }

    /// Replaces each `goto` that leaves the loop for a report. Says whether there were any.
    fn cut_jumps_to_reports(&mut self, selected: &mut Stmt) -> bool {
        let (mut own, mut has_cut) = (Vec::new(), false);
        selected.walk(&mut |stmt| own.extend(labels(stmt).into_iter().map(str::to_owned)));
        edit_stmt(selected, &mut |stmt| {
            if let StmtKind::Goto(label) = &stmt.kind
                && !own.contains(label)
                && let Some(node) = self.report_after(label)
            {
                stmt.kind = StmtKind::Expr(Expr { id: ExprId::NEW, ..node });
                has_cut = true;
            }
        });
        has_cut
    }

    fn prune_function(&mut self, function: FuncId, mut definition: Definition) {
        self.branch(&mut definition.body);
        let program = self.program;
        match rare_node(&definition.body).map(|node| &node.kind) {
            Some(&ExprKind::Builtin(rare, _)) => drop(self.reporters.insert(function, rare)),
            _ if program.body(function).is_none()
                && !reports::only_checks(program, &definition) => {}
            _ => drop(self.helpers.insert(function, definition)),
        }
    }

    /// What stands for a call, if it always reports.
    fn report(&mut self, call: &Expr) -> Option<Builtin> {
        let (program, &ExprKind::Call(callee, _)) = (self.program, &call.kind) else { return None };
        let definition = program[callee].definition.as_ref().ok();
        if let Some(definition) = definition.or(program.variadic_definitions.get(&callee))
            && self.seen.insert(callee)
        {
            self.prune_function(callee, definition.clone());
        }
        let is_fatal =
            reports::is_fatal(program, call).filter(|_| !self.helpers.contains_key(&callee));
        let own = is_fatal.map(|is_fatal| Builtin::Rare { callee, is_fatal });
        self.reporters.get(&callee).copied().or(own)
    }

    /// The node for a report that each evaluation of `expr` makes.
    pub(super) fn sure_report(&mut self, expr: &Expr) -> Option<Expr> {
        let inner = expr.operands().into_iter().map(|operand| self.sure_report(operand));
        let mut inner = Vec::from_iter(inner);
        inner.truncate(sure_operands(expr).len());
        let own = self.report(expr).map(|rare| Expr {
            kind: ExprKind::Builtin(rare, Vec::new()),
            ty: TypeKind::Void.into(),
            origins: Vec::new(),
            ..*expr
        });
        merged(inner.iter().chain([&own]).flatten())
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
                [yes].into_iter().chain(no).for_each(|branch| self.branch(branch))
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
        for mut child in std::mem::take(body) {
            if let StmtKind::Declare(_) = child.kind {
                body.extend(self.hoist_checks(&mut child));
            }
            self.statement(&mut child);
            body.push(child);
        }
        cut_stretches(body);
    }

    /// A statement that may exist only to count a mishap, and to report the first few.
    fn branch(&mut self, stmt: &mut Stmt) {
        self.statement(stmt);
        let StmtKind::Block(body) = &mut stmt.kind else { return };
        for at in 0..body.len() {
            let mut child = body.remove(at);
            self.quotas.lift(&mut child, body);
            body.insert(at, child);
        }
        cut_stretches(body);
        if let [only] = &body[..]
            && let Some(node) = rare_node(only)
        {
            stmt.kind = StmtKind::Expr(node.clone());
        }
    }

    fn statement(&mut self, stmt: &mut Stmt) {
        if let StmtKind::Expr(expr) = &stmt.kind
            && self.sure_report(expr).is_none()
            && let Some(bare) = self.as_statement(expr)
        {
            stmt.kind = bare.kind;
        }
        if let StmtKind::Expr(_) | StmtKind::Return(_) = stmt.kind {
            let mut checks = self.hoist_checks(stmt);
            if !checks.is_empty() {
                checks.push(Stmt::new(replace(&mut stmt.kind, StmtKind::Empty), stmt.span));
                stmt.kind = StmtKind::Block(checks);
            }
        }
        let own = self.inside(stmt);
        self.quotas.lift(stmt, &[]);
        let inner = match &stmt.kind {
            StmtKind::If { condition, yes, no } => {
                let [yes, no] = [Some(yes), no.as_ref()].map(|branch| rare_node(branch?));
                match condition.constant() {
                    Some(0) => no,
                    Some(_) => yes,
                    None => yes.filter(|_| no.is_some()),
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

/// A part of an expression, without the names of the macros that may have stood around it.
pub(super) fn unnamed(part: &Expr) -> Expr {
    let mut part = part.clone();
    edit_expr(&mut part, &mut unname);
    part
}

pub(super) fn unname(node: &mut Expr) {
    node.origins.retain(|origin| matches!(origin, Origin::Constant(_)))
}
