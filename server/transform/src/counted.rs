//! A `for` or `while` loop as one with a counter that moves by a constant towards a bound.

use std::collections::BTreeSet;

use kernlift_analysis::operands_of;
use kernlift_analysis::syntax::{add_lengths, changed_in, continues, is_pure, statements};
use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprId, ExprKind, Initializer, IntType, Loop, LoopKind, Origin,
    Program, Stmt, StmtKind, VarId, edit_exprs,
};

/// `counter op value`, which is the `test`.
#[derive(Clone)]
pub struct Limit {
    pub op: BinaryOp,
    pub value: Expr,
    pub test: Expr,
}

/// It means what the loop does. The analysis has to show that nothing else moves the counter or the limit.
#[derive(Clone)]
pub struct Counted {
    /// The loop's start, unless that only sets the counter.
    pub before: Option<Stmt>,
    /// A `for` loop, with the ID of the one that was given.
    pub stmt: Stmt,
    pub counter: VarId,
    /// Without one, the counter has its first value before `stmt`.
    pub start: Option<Expr>,
    pub step: i128,
    pub limit: Option<Limit>,
    /// The other tests that have to hold for an iteration to run, in their order.
    pub tests: Vec<Expr>,
}

/// The variable that an expression moves by a constant, and how far.
fn stepped(expr: &Expr) -> Option<(VarId, i128)> {
    let var = expr.target()?.var()?;
    let (op, size) = match &expr.kind {
        ExprKind::Step { op, .. } => (*op, 1),
        ExprKind::Update { op, value, .. } => (*op, value.as_written().constant()?),
        ExprKind::Assign(_, value) => match &value.as_written().kind {
            ExprKind::Binary(op, left, right) if left.as_written().var() == Some(var) => {
                (*op, right.as_written().constant()?)
            }
            _ => return None,
        },
        _ => return None,
    };
    let is_step = matches!(op, BinaryOp::Add | BinaryOp::Subtract) && (1..1 << 20).contains(&size);
    Some((var, op.apply(0, size).filter(|_| is_step)?))
}

/// A `while` loop with its last statement for a step.
fn with_step(code: &Loop) -> Option<Loop> {
    let parts = statements(&code.body);
    let (StmtKind::Expr(step), rest) = parts.split_last().map(|(last, rest)| (&last.kind, rest))?
    else {
        return None;
    };
    let body = Stmt::new(StmtKind::Block(rest.iter().copied().cloned().collect()), code.body.span);
    let is_step = !continues(&code.body) && stepped(step).is_some();
    is_step.then(|| Loop { kind: LoopKind::For, step: Some(step.clone()), body, ..code.clone() })
}

/// `for (i = n; i-- > 0;)` with its step after the body.
fn counting_down(code: &Loop) -> Option<Loop> {
    let (test, mut code) = (code.condition.as_ref()?, code.clone());
    let step = match &test.kind {
        ExprKind::Binary(BinaryOp::Greater, step, end)
            if end.as_written().constant() == Some(0) =>
        {
            &**step
        }
        _ if test.ty.int().is_some_and(|int| !int.signed) => test,
        _ => return None,
    };
    let ExprKind::Step { op: BinaryOp::Subtract, target, prefix: false } = &step.kind else {
        return None;
    };
    let (counter, int) = (target.var()?, target.ty.int().filter(|int| int.bits >= 32)?);
    let node = |kind, ty: IntType| Expr {
        id: ExprId::NEW,
        kind,
        ty: ty.into(),
        span: test.span,
        origins: Vec::new(),
    };
    let number = |value| node(ExprKind::Int { value, spelling: None }, int).into();
    let lower = |value: &mut Expr| {
        let mut old = value.clone();
        if let ExprKind::Convert { implicit, .. } = &mut old.kind {
            *implicit = false;
        }
        *value = node(ExprKind::Binary(BinaryOp::Subtract, old.into(), number(1)), int);
    };
    let op = match &mut code.init.as_mut()?.kind {
        // Nothing sees the last value of the loop's own counter, so it may stay one above the body's.
        StmtKind::Declare(all) if all.iter().any(|one| one.var == counter) => {
            let (mut uses, mut lengths, mut is_value) = (BTreeSet::new(), BTreeSet::new(), true);
            code.body.walk_exprs(&mut |it| {
                let place = if let ExprKind::AddressOf(place) = &it.kind {
                    Some(&**place)
                } else {
                    it.target()
                };
                is_value &= place.is_none_or(|place| place.var() != Some(counter));
                add_lengths(&it.ty, &mut lengths);
                uses.extend((it.var() == Some(counter)).then_some(it.id));
            });
            (is_value && !lengths.contains(&counter)).then_some(())?;
            edit_exprs(&mut code.body, &mut |it| {
                it.origins.retain(|origin| matches!(origin, Origin::Constant(_)));
                if uses.remove(&it.id) {
                    lower(it);
                }
            });
            BinaryOp::Greater
        }
        StmtKind::Expr(Expr { kind: ExprKind::Assign(place, start), .. })
            if int.signed && place.var() == Some(counter) =>
        {
            lower(start);
            BinaryOp::GreaterEqual
        }
        _ => return None,
    };
    let condition = node(
        ExprKind::Binary(op, node(ExprKind::Var(counter), int).into(), number(0)),
        IntType::INT,
    );
    Some(Loop { condition: Some(condition), step: Some(step.clone()), ..code })
}

fn limit_in(test: &Expr, counter: VarId, step: i128, stmt: &Stmt) -> Option<Limit> {
    let ExprKind::Binary(op, left, right) = &test.kind else { return None };
    let changed = changed_in(stmt);
    let (op, _, value) = [(*op, left, right), (op.mirrored(), right, left)].into_iter().find(
        |(_, side, other)| {
            side.as_written().var() == Some(counter)
                && other.ty.float().is_none()
                && !other.any(&|node| node.var().is_some_and(|var| changed.contains(&var)))
        },
    )?;
    let is_ahead = match op {
        BinaryOp::Less | BinaryOp::LessEqual => step > 0,
        BinaryOp::Greater | BinaryOp::GreaterEqual => step < 0,
        other => other == BinaryOp::NotEqual && step.abs() == 1,
    };
    is_ahead.then(|| Limit { op, value: (**value).clone(), test: test.clone() })
}

fn start_of(program: &Program, init: &Stmt, counter: VarId) -> Option<Expr> {
    let (var, start) = match &init.kind {
        StmtKind::Declare(all) => match &all[..] {
            [Declaration { var, initializer: Some(Initializer::Value(start)) }] => (*var, start),
            _ => return None,
        },
        StmtKind::Expr(Expr { kind: ExprKind::Assign(target, start), .. }) => {
            (target.var()?, &**start)
        }
        _ => return None,
    };
    let is_plain = is_pure(program, start) && !start.any(&|node| node.var() == Some(counter));
    (var == counter && is_plain).then(|| start.clone())
}

impl Counted {
    pub fn of(program: &Program, stmt: &Stmt) -> Option<Counted> {
        let mut code = match stmt.as_loop()? {
            Loop { kind: LoopKind::DoWhile, .. } => return None,
            code @ Loop { step: None, .. } => counting_down(code).or_else(|| with_step(code))?,
            code => code.clone(),
        };
        let tests = code.condition.iter().flat_map(|all| operands_of(BinaryOp::And, all));
        let mut tests = Vec::from_iter(tests.cloned());
        let steps = operands_of(BinaryOp::Comma, code.step.as_ref()?).into_iter().flat_map(stepped);
        let in_body = changed_in(&code.body);
        let steps = Vec::from_iter(steps.filter(|(var, _)| !in_body.contains(var)));
        let limited = steps.iter().find_map(|&(counter, step)| {
            let mut limits = tests.iter().map(|test| limit_in(test, counter, step, stmt));
            Some((counter, step, Some(limits.find_map(|limit| limit)?)))
        });
        let (counter, step, limit) =
            limited.or(steps.first().map(|&(counter, step)| (counter, step, None)))?;
        tests.iter().all(|test| is_pure(program, test)).then_some(())?;
        tests.retain(|test| limit.as_ref().is_none_or(|limit| limit.test.id != test.id));
        let start = code.init.as_ref().and_then(|init| start_of(program, init, counter));
        let before = code.init.take_if(|_| start.is_none());
        let stmt = Stmt { kind: StmtKind::Loop(code.into()), ..stmt.clone() };
        Some(Counted { before, stmt, counter, start, step, limit, tests })
    }
}
