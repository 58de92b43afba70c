//! Reading and rebuilding the loops of a nest.

use kernlift_analysis::syntax::{changed_in, is_pure, same_node};
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprId, ExprKind, Initializer, IntType, Length, Loop, LoopKind,
    Program, Stmt, StmtKind, VarId, edit_expr,
};

/// The header of a `for` loop that only counts.
pub struct Header<'s> {
    pub counter: VarId,
    pub start: &'s Expr,
    pub condition: &'s Expr,
    pub step: &'s Expr,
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

    fn parts(&self) -> [&'s Expr; 3] {
        [self.start, self.condition, self.step]
    }

    pub(crate) fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        self.parts().iter().any(|part| part.any(test))
    }

    /// Whether it reads no array behind a pointer, and no variable but the counter that `stmt` changes.
    pub(crate) fn is_unchanged_by(&self, stmt: &Stmt) -> bool {
        let changed = changed_in(stmt);
        !self.any(&|node| match &node.kind {
            ExprKind::Index(array, index) => !is_declared_item(array, index),
            ExprKind::Call(..) => true,
            ExprKind::Deref(_) => node.ty.record().is_none(),
            _ => node.var().is_some_and(|var| var != self.counter && changed.contains(&var)),
        })
    }

    /// `if (counter op value) body`
    pub(crate) fn guarding(&self, op: BinaryOp, value: &Expr, body: Stmt) -> Stmt {
        let node =
            |kind, ty| Expr { id: ExprId::NEW, kind, ty, span: value.span, origins: Vec::new() };
        let counter = node(ExprKind::Var(self.counter), value.ty.clone());
        let mut value = value.clone();
        edit_expr(&mut value, &mut |copied| copied.id = ExprId::NEW);
        let comparison = ExprKind::Binary(op, Box::new(counter), Box::new(value));
        let (condition, span) = (node(comparison, IntType::INT.into()), body.span);
        Stmt::new(StmtKind::If { condition, yes: Box::new(body), no: None }, span)
    }

    /// Whether the two count alike, with counters of one name and type.
    pub(crate) fn is_like(&self, other: &Header, program: &Program) -> bool {
        fn alike(a: &Expr, b: &Expr, counters: [Option<VarId>; 2]) -> bool {
            let mut operands = a.operands().into_iter().zip(b.operands());
            let is_same = match (&a.kind, &b.kind) {
                (ExprKind::Step { op: a, .. }, ExprKind::Step { op: b, .. })
                | (ExprKind::Update { op: a, .. }, ExprKind::Update { op: b, .. }) => a == b,
                (ExprKind::Assign(..), ExprKind::Assign(..)) => true,
                _ if a.var() == counters[0] || b.var() == counters[1] => {
                    [a.var(), b.var()] == counters
                }
                _ => same_node(a, b),
            };
            is_same && operands.all(|(a, b)| alike(a, b, counters))
        }
        let (ours, theirs) = (&program[self.counter], &program[other.counter]);
        let counters = [Some(self.counter), Some(other.counter)];
        ours.name == theirs.name
            && ours.ty.same_as(&theirs.ty)
            && self.parts().into_iter().zip(other.parts()).all(|(a, b)| alike(a, b, counters))
    }
}

/// Whether a subscript is a constant within an array's declared length, as in `sizes[1]`.
fn is_declared_item(pointer: &Expr, index: &Expr) -> bool {
    let ExprKind::Decay(array) = &pointer.kind else { return false };
    let (Some((_, Length::Fixed { count, .. })), Some(index)) =
        (array.ty.array(), index.constant())
    else {
        return false;
    };
    (0..i128::from(*count)).contains(&index)
}

/// Whether a statement only gives values to variables of one number or pointer, and lends out none.
pub(crate) fn only_sets(program: &Program, stmt: &Stmt) -> bool {
    let is_plain =
        |var: VarId| program[var].ty.is_arithmetic() || program[var].ty.pointee().is_some();
    let lends =
        |node: &Expr| matches!(&node.kind, ExprKind::AddressOf(place) if place.var().is_some());
    let is_value = |value: &Expr| is_pure(program, value) && !value.any(&lends);
    match &stmt.kind {
        StmtKind::Declare(all) => {
            all.iter().all(|one| is_plain(one.var)) && stmt.expressions().into_iter().all(is_value)
        }
        StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) => {
            target.var().is_some_and(is_plain) && is_value(value)
        }
        _ => false,
    }
}

/// The loop `stmt`, whose parts are `code`, around another body. What was promised of it is dropped.
pub(crate) fn with_body(stmt: &Stmt, code: &Loop, body: Stmt) -> Stmt {
    let Loop { kind, init, condition, step, .. } = code;
    let (init, condition, step) = (init.clone(), condition.clone(), step.clone());
    let code = Loop { kind: *kind, init, condition, step, body, assertions: Vec::new() };
    let kind = StmtKind::Loop(Box::new(code));
    Stmt { id: stmt.id, kind, span: stmt.span, comments: stmt.comments.clone() }
}

/// One statement that runs `parts`, in the place of `like`.
pub(crate) fn sequence(like: &Stmt, mut parts: Vec<Stmt>) -> Stmt {
    match parts.len() {
        1 => parts.remove(0),
        _ => Stmt::new(StmtKind::Block(parts), like.span),
    }
}
