//! Slicing: of a loop's body, only what some variables depend on.
//!
//! It follows variables by their names, and keeps every store to one of the body's own whose address
//! the slice takes. No pointer may change one that the slice uses, and the slice may not read other
//! memory that the body has written before.

use std::collections::BTreeSet;
use std::mem::replace;

use kernlift_analysis::syntax::{add_lengths, declared, has, labels, settled_branch};
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprId, ExprKind, IntType, Loop, Program, Stmt, StmtKind,
    SwitchCase, UnaryOp, VarId, edit_expr,
};

type Variables = BTreeSet<VarId>;

/// Goes through the code backwards.
struct Slicer<'a> {
    program: &'a Program,
    body: &'a Stmt,
    /// The variables whose values here may still be needed.
    live: Variables,
    /// Those that a pointer may read at any time.
    exposed: &'a Variables,
    /// Those that the slice names from here on.
    named: Variables,
    /// How many statements it has kept so far.
    kept: usize,
    /// How many it had at the ends of the constructs that `break` and `continue` lead to. A jump
    /// matters if there are more now.
    at_break: Option<usize>,
    at_continue: usize,
}

/// What one run of `body` does to the `wanted` variables. It goes on where `body` leaves the loop.
pub fn slice(program: &Program, body: &Stmt, wanted: &Variables) -> Stmt {
    let (own, mut exposed) = (Variables::from_iter(declared(body)), Variables::new());
    loop {
        let (live, named) = (wanted.clone(), wanted.clone());
        let mut slicer = Slicer {
            program,
            body,
            live,
            exposed: &exposed,
            named,
            kept: 0,
            at_break: None,
            at_continue: 0,
        };
        let parts = match &body.kind {
            StmtKind::Block(parts) => slicer.sequence(parts),
            _ => slicer.statement(body),
        };
        let slice = Stmt::new(StmtKind::Block(parts), body.span);
        let found = &addressed(&slice) & &own;
        if found.is_subset(&exposed) {
            return slice;
        }
        exposed.extend(found);
    }
}

/// The variables to which some code makes a pointer, other than for one subscript.
fn addressed(code: &Stmt) -> Variables {
    let (mut found, mut subscripted) = (Variables::new(), Vec::<&Expr>::new());
    code.walk_exprs(&mut |node| match &node.kind {
        ExprKind::Index(array, _) | ExprKind::Deref(array) => subscripted.push(array),
        _ => {}
    });
    code.walk_exprs(&mut |node| match &node.kind {
        ExprKind::Decay(_) if subscripted.iter().any(|&it| std::ptr::eq(it, node)) => {}
        ExprKind::AddressOf(place) | ExprKind::Decay(place) => found.extend(place.root_variable()),
        _ => {}
    });
    found
}

/// The test and the two assignments that `var = test ? yes : no` means, where only a value needs the old one.
fn as_branches(store: &Expr) -> Option<(&Expr, [Option<Expr>; 2])> {
    let ExprKind::Assign(target, value) = &store.kind else { return None };
    let (var, ExprKind::Choice(test, yes, no)) = (target.var()?, &value.kind) else { return None };
    let needs_old = |part: &Expr| part.any(&|node| node.var() == Some(var));
    let branch = |value: &Expr| {
        let kind = ExprKind::Assign(target.clone(), value.clone().into());
        (value.var() != Some(var)).then(|| Expr { kind, ..store.clone() })
    };
    (!needs_old(test) && needs_old(value)).then(|| (&**test, [branch(yes), branch(no)]))
}

fn as_one(mut parts: Vec<Stmt>, like: &Stmt) -> Stmt {
    match parts.len() {
        1 if !matches!(parts[0].kind, StmtKind::Declare(_)) => parts.remove(0),
        _ => Stmt::new(StmtKind::Block(parts), like.span),
    }
}

fn negated(test: Expr) -> Expr {
    let (span, kind) = (test.span, ExprKind::Unary(UnaryOp::Not, test.into()));
    Expr { id: ExprId::NEW, kind, ty: IntType::INT.into(), span, origins: Vec::new() }
}

impl Slicer<'_> {
    fn sets_live(&self, node: &Expr) -> bool {
        node.target()
            .and_then(Expr::root_variable)
            .is_some_and(|var| self.live.contains(&var) || self.exposed.contains(&var))
    }

    /// An expression whose value is needed, without the assignments in it that are not.
    fn value(&mut self, expr: &Expr) -> Expr {
        let mut kept = expr.clone();
        let is_ordered = expr.any(&|node| {
            use BinaryOp::{And, Comma, Or};
            matches!(node.kind, ExprKind::Choice(..) | ExprKind::Binary(And | Or | Comma, ..))
        });
        edit_expr(&mut kept, &mut |node| {
            if let ExprKind::Assign(target, value) = &node.kind
                && !self.sets_live(node)
                && !target.any(&|part| part.target().is_some())
                && !(is_ordered && target.root_variable().is_some())
            {
                *node = (**value).clone();
                if let ExprKind::Convert { implicit, .. } = &mut node.kind {
                    *implicit = false;
                }
            }
        });
        let mut read = &kept;
        while let ExprKind::Assign(target, value) = &read.kind
            && let Some(var) = target.var()
        {
            self.live.remove(&var);
            self.named.insert(var);
            read = value;
        }
        read.walk(&mut |node| {
            self.live.extend(node.var());
            add_lengths(&node.ty, &mut self.live);
        });
        self.named.extend(&self.live);
        kept
    }

    fn keep(&mut self, kind: StmtKind, like: &Stmt) -> Vec<Stmt> {
        self.kept += 1;
        vec![Stmt::new(kind, like.span)]
    }

    /// What an expression does to live variables.
    fn effects(&mut self, expr: &Expr, like: &Stmt) -> Vec<Stmt> {
        let lone = |part: &Expr| Stmt::new(StmtKind::Expr(part.clone()), like.span);
        if let Some((test, stores)) = as_branches(expr) {
            let [yes, no] = stores.map(|store| store.as_ref().map(lone));
            return self.branches(test, yes.as_ref(), no.as_ref(), like);
        }
        match &expr.kind {
            _ if self.sets_live(expr) => {
                let kept = self.value(expr);
                self.keep(StmtKind::Expr(kept), like)
            }
            _ if !expr.any(&|node| node.target().is_some()) => Vec::new(),
            ExprKind::Choice(test, yes, no) => {
                self.branches(test, Some(&lone(yes)), Some(&lone(no)), like)
            }
            ExprKind::Binary(BinaryOp::And, test, rest) => {
                self.branches(test, Some(&lone(rest)), None, like)
            }
            ExprKind::Binary(BinaryOp::Or, test, rest) => {
                self.branches(test, None, Some(&lone(rest)), like)
            }
            _ => self.all_effects(expr.operands(), like),
        }
    }

    fn all_effects(&mut self, exprs: Vec<&Expr>, like: &Stmt) -> Vec<Stmt> {
        let parts = Vec::from_iter(exprs.into_iter().rev().map(|expr| self.effects(expr, like)));
        parts.into_iter().rev().flatten().collect()
    }

    fn sequence(&mut self, body: &[Stmt]) -> Vec<Stmt> {
        let parts = Vec::from_iter(body.iter().rev().map(|stmt| self.statement(stmt)));
        parts.into_iter().rev().flatten().collect()
    }

    fn branches(
        &mut self,
        test: &Expr,
        yes: Option<&Stmt>,
        no: Option<&Stmt>,
        like: &Stmt,
    ) -> Vec<Stmt> {
        let after = self.live.clone();
        let yes = yes.map(|yes| self.statement(yes)).unwrap_or_default();
        let before_yes = replace(&mut self.live, after);
        let no = no.map(|no| self.statement(no)).unwrap_or_default();
        self.live.extend(before_yes);
        let (condition, yes, no) = match (yes.is_empty(), no.is_empty()) {
            (true, true) => return self.effects(test, like),
            (true, false) => (negated(self.value(test)), no, None),
            (false, is_alone) => (self.value(test), yes, (!is_alone).then(|| as_one(no, like))),
        };
        let kind = StmtKind::If { condition, yes: as_one(yes, like).into(), no: no.map(Box::new) };
        self.keep(kind, like)
    }

    fn declaration(&mut self, one: &Declaration, like: &Stmt) -> Vec<Stmt> {
        let values = Vec::from_iter(one.initializer.iter().flat_map(|given| given.values()));
        let mut code = match self.live.remove(&one.var) || self.exposed.contains(&one.var) {
            true => {
                self.named.insert(one.var);
                values
                    .into_iter()
                    .for_each(|value| value.walk(&mut |it| self.live.extend(it.var())));
                self.keep(StmtKind::Declare(vec![one.clone()]), like)
            }
            false => self.all_effects(values, like),
        };
        if self.named.contains(&one.var) {
            add_lengths(&self.program[one.var].ty, &mut self.live);
            if !matches!(code.last(), Some(Stmt { kind: StmtKind::Declare(_), .. })) {
                let bare = StmtKind::Declare(vec![Declaration { var: one.var, initializer: None }]);
                code.insert(0, Stmt::new(bare, like.span));
            }
        }
        self.named.extend(&self.live);
        code
    }

    fn repetition(&mut self, stmt: &Stmt, code: &Loop) -> Vec<Stmt> {
        let (outer, start) = ((self.at_break, self.at_continue), self.kept);
        (self.at_break, self.at_continue) = (Some(start), start);
        let (mut found, mut is_needed) = (None, false);
        loop {
            let (after, was_needed) = (self.live.clone(), is_needed);
            let header = || code.condition.iter().chain(&code.step);
            is_needed |= header().any(|part| part.any(&|node| self.sets_live(node)));
            if is_needed {
                self.kept += 1;
                header().for_each(|part| part.walk(&mut |node| self.live.extend(node.var())));
                self.named.extend(&self.live);
            }
            let at_end = self.live.clone();
            let body = self.statement(&code.body);
            self.live.extend(at_end);
            is_needed |= !body.is_empty();
            found = is_needed.then_some(body).or(found);
            if self.live == after && is_needed == was_needed {
                break;
            }
        }
        (self.at_break, self.at_continue) = outer;
        let mut before = code.init.as_ref().map(|init| self.statement(init)).unwrap_or_default();
        if let Some(body) = found {
            let (init, body) = (before.pop(), as_one(body, &code.body));
            let init = init.and_then(|last| match last.kind {
                StmtKind::Declare(_) | StmtKind::Expr(_) => Some(last),
                _ => {
                    before.push(last);
                    None
                }
            });
            let code = Loop { init, body, assertions: Vec::new(), ..code.clone() };
            before.extend(self.keep(StmtKind::Loop(code.into()), stmt));
        }
        if before.is_empty() { before } else { vec![as_one(before, stmt)] }
    }

    fn switch(&mut self, selector: &Expr, cases: &[SwitchCase], like: &Stmt) -> Vec<Stmt> {
        let (start, mut at_labels) = (self.kept, self.live.clone());
        let outer = self.at_break.replace(start);
        let sliced = cases.iter().rev().map(|case| {
            let body = self.sequence(&case.body);
            at_labels.extend(&self.live);
            SwitchCase { labels: case.labels.clone(), body }
        });
        let mut cases = Vec::from_iter(sliced);
        cases.reverse();
        (self.at_break, self.live) = (outer, at_labels);
        if self.kept == start {
            return self.effects(selector, like);
        }
        let selector = self.value(selector);
        self.keep(StmtKind::Switch { selector, cases }, like)
    }

    fn statement(&mut self, stmt: &Stmt) -> Vec<Stmt> {
        if let Some(branch) = settled_branch(stmt) {
            return branch.map(|branch| self.statement(branch)).unwrap_or_default();
        }
        let skips_some = match &stmt.kind {
            StmtKind::Expr(expr) => return self.effects(expr, stmt),
            StmtKind::Declare(all) => {
                let parts = Vec::from_iter(all.iter().rev().map(|one| self.declaration(one, stmt)));
                return parts.into_iter().rev().flatten().collect();
            }
            StmtKind::Block(body) => {
                let parts = Some(self.sequence(body)).filter(|parts| !parts.is_empty());
                return Vec::from_iter(parts.map(|parts| as_one(parts, stmt)));
            }
            StmtKind::If { condition, yes, no } => {
                return self.branches(condition, Some(yes), no.as_deref(), stmt);
            }
            StmtKind::Loop(code) => return self.repetition(stmt, code),
            StmtKind::Switch { selector, cases } => return self.switch(selector, cases, stmt),
            StmtKind::Extracted(_, body) => return self.statement(body),
            StmtKind::Labeled(label, body) => {
                let kind = StmtKind::Labeled(label.clone(), as_one(Vec::new(), stmt).into());
                return [vec![Stmt::new(kind, stmt.span)], self.statement(body)].concat();
            }
            StmtKind::Break => self.at_break.is_some_and(|kept| self.kept > kept),
            StmtKind::Continue => self.kept > self.at_continue,
            StmtKind::Goto(label) => has(self.body, |inner| labels(inner).contains(&&**label)),
            StmtKind::Empty | StmtKind::Return(_) | StmtKind::Unsupported(_) => false,
        };
        if !skips_some {
            return Vec::new();
        }
        self.live.extend(&self.named);
        self.keep(stmt.kind.clone(), stmt)
    }
}
