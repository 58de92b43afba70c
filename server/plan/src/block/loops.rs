//! Reading and rebuilding the loops of a nest, for the passes that rewrite it.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{declared, is_pure, root_variable, same_node};
use kernlift_ir::{
    Declaration, Expr, ExprKind, Initializer, Loop, LoopKind, Program, Stmt, StmtKind, VarId,
};

/// The header of a `for` loop that only counts.
pub(super) struct Header<'s> {
    pub counter: VarId,
    pub start: &'s Expr,
    pub condition: &'s Expr,
    step: &'s Expr,
}

impl<'s> Header<'s> {
    pub fn of(program: &Program, stmt: &'s Stmt) -> Option<Header<'s>> {
        let code = stmt.as_loop().filter(|code| code.kind == LoopKind::For)?;
        let (counter, start) = match &code.init.as_ref()?.kind {
            StmtKind::Declare(found) => match &found[..] {
                [Declaration { var, initializer: Some(Initializer::Value(start)) }] => {
                    (*var, start)
                }
                _ => return None,
            },
            StmtKind::Expr(Expr { kind: ExprKind::Assign(target, start), .. }) => {
                (target.var()?, &**start)
            }
            _ => return None,
        };
        let (condition, step) = (code.condition.as_ref()?, code.step.as_ref()?);
        let mut read = [start, condition].into_iter().chain(step.operands());
        let only_counts = step.target()?.var() == Some(counter)
            && !start.any(&|node| node.var() == Some(counter))
            && read.all(|expr| is_pure(program, expr));
        only_counts.then_some(Header { counter, start, condition, step })
    }

    pub fn step(&self) -> &'s Expr {
        self.step
    }

    fn parts(&self) -> [&'s Expr; 3] {
        [self.start, self.condition, self.step]
    }

    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        self.parts().iter().any(|part| part.any(test))
    }

    /// Whether the two count alike, with counters of one name and type.
    pub fn is_like(&self, other: &Header, program: &Program) -> bool {
        fn alike(a: &Expr, b: &Expr, counters: [Option<VarId>; 2]) -> bool {
            let mut operands = a.operands().into_iter().zip(b.operands());
            let is_same = match (&a.kind, &b.kind) {
                (ExprKind::Step { op: own, .. }, ExprKind::Step { op, .. })
                | (ExprKind::Update { op: own, .. }, ExprKind::Update { op, .. }) => own == op,
                (ExprKind::Assign(..), ExprKind::Assign(..)) => true,
                _ if a.var() == counters[0] || b.var() == counters[1] => {
                    [a.var(), b.var()] == counters
                }
                _ => same_node(a, b),
            };
            is_same && operands.all(|(a, b)| alike(a, b, counters))
        }
        let (own, theirs) = (&program[self.counter], &program[other.counter]);
        let counters = [Some(self.counter), Some(other.counter)];
        own.name == theirs.name
            && own.ty.same_as(&theirs.ty)
            && self.parts().into_iter().zip(other.parts()).all(|(a, b)| alike(a, b, counters))
    }
}

/// The variables that a statement declares, assigns or takes the address of.
pub(crate) fn changed_in(stmt: &Stmt) -> BTreeSet<VarId> {
    let mut changed = BTreeSet::new();
    stmt.walk_exprs(&mut |node| match &node.kind {
        ExprKind::AddressOf(place) => changed.extend(root_variable(place)),
        _ => changed.extend(node.target().and_then(root_variable)),
    });
    changed.extend(declared(stmt));
    changed
}

pub(super) fn with_body(stmt: &Stmt, code: &Loop, body: Stmt) -> Stmt {
    let Loop { kind, init, condition, step, .. } = code;
    let (init, condition, step) = (init.clone(), condition.clone(), step.clone());
    let code = Loop { kind: *kind, init, condition, step, body, assertions: Vec::new() };
    Stmt { kind: StmtKind::Loop(Box::new(code)), span: stmt.span, comments: stmt.comments.clone() }
}

pub(super) fn sequence(like: &Stmt, mut parts: Vec<Stmt>) -> Stmt {
    match parts.len() {
        1 => parts.remove(0),
        _ => Stmt { kind: StmtKind::Block(parts), span: like.span, comments: Default::default() },
    }
}
