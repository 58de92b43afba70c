//! Recognises statements that fold a value into a place in a way that may be regrouped.
//!
//! Recognition only labels the place's occurrences in the statement. The place is an accumulator
//! if the loop has no unlabelled access to it, which the dependence test settles.

use kernlift_ir::{
    BinaryOp, Builtin, Expr, ExprKind, FloatType, FuncId, MathFunction, Program, Rank, Stmt,
    StmtKind, Type, TypeKind,
};

use crate::rankings::ranking;
use crate::syntax::{is_pure, same_expr, same_node, statements};

/// Keeps the least or the greatest value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extreme {
    /// A candidate replaces the best so far where `candidate replaces best` holds.
    pub replaces: BinaryOp,
    /// The choice was written so that a NaN is taken, and then forgotten, which cannot be regrouped.
    pub takes_nan: bool,
}

impl Extreme {
    pub fn is_max(self) -> bool {
        matches!(self.replaces, BinaryOp::Greater | BinaryOp::GreaterEqual)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    /// `Add`, `Multiply`, a bitwise or a logical operator. Subtraction counts as `Add`.
    Operator(BinaryOp),
    Extreme(Extreme),
    /// Only the position of an extreme is kept: `if (v[i] > v[best]) best = i;`.
    Position {
        replaces: BinaryOp,
    },
    /// `fmax` or `fmin`.
    Library {
        is_max: bool,
    },
    /// [`Builtin::Extreme`].
    Strict {
        is_max: bool,
    },
}

impl Fold {
    /// Whether it has no neutral value, so that a thread has to note that it has contributed.
    pub fn is_noted(self) -> bool {
        matches!(self, Fold::Position { .. } | Fold::Operator(BinaryOp::And | BinaryOp::Or))
    }

    pub fn noun(self) -> &'static str {
        match self {
            Fold::Operator(BinaryOp::Add) => "sum",
            Fold::Operator(BinaryOp::Multiply) => "product",
            Fold::Operator(BinaryOp::And | BinaryOp::Or) => "logical reduction",
            Fold::Operator(_) => "bitwise reduction",
            Fold::Extreme(extreme) => Fold::Library { is_max: extreme.is_max() }.noun(),
            Fold::Position { .. } => "position of an extreme",
            Fold::Library { is_max: true } | Fold::Strict { is_max: true } => "maximum",
            Fold::Library { is_max: false } | Fold::Strict { is_max: false } => "minimum",
        }
    }
}

/// An update that one atomic operation can perform: the whole statement is `target op= operand`.
#[derive(Clone, Copy, Debug)]
pub struct Single<'p> {
    /// `None` for the 1 of `++` and `--`.
    pub operand: Option<&'p Expr>,
    pub subtracts: bool,
}

#[derive(Clone, Debug)]
pub struct Update<'p> {
    pub fold: Fold,
    /// The expression that stores the result.
    pub store: &'p Expr,
    /// The `if` around it, where that makes the choice.
    pub guard: Option<&'p Stmt>,
    /// Every occurrence of the place, the one that is stored to first.
    pub occurrences: Vec<&'p Expr>,
    /// Places that are set along with a new extreme, such as its position.
    pub companions: Vec<&'p Expr>,
    pub single: Option<Single<'p>>,
    /// For a position, the candidate's value and the expression for the best one's.
    pub keys: Option<[&'p Expr; 2]>,
    /// A test such as `where < 0` that lets the first candidate win, and the place that it reads.
    pub sentinel: Option<[&'p Expr; 2]>,
    /// The companions that settle a tie, in their order, each with the operator by which a candidate wins.
    pub ties: Vec<(&'p Expr, BinaryOp)>,
    /// Whether its value is used, which a directive lets be that of any order of the iterations.
    pub is_captured: bool,
}

impl<'p> Update<'p> {
    /// For `s = s + a - b`: each operation on the way from the place to the stored value, innermost
    /// first, with its other operand. For `s += a`, the update and `a`.
    pub fn links(&self) -> Vec<(&'p Expr, &'p Expr)> {
        let mut node = match &self.store.kind {
            ExprKind::Update { value, .. } => return vec![(self.store, value)],
            ExprKind::Assign(_, value) if matches!(self.fold, Fold::Operator(_)) => &**value,
            _ => return Vec::new(),
        };
        let mut links = Vec::new();
        while !self.is_occurrence(node) {
            node = match &node.kind {
                ExprKind::Binary(_, left, right) => {
                    let (inner, other) =
                        if self.is_read_in(left) { (left, right) } else { (right, left) };
                    links.insert(0, (node, &**other));
                    inner
                }
                _ => node.operands()[0],
            };
        }
        links
    }

    fn is_occurrence(&self, node: &Expr) -> bool {
        self.occurrences.iter().any(|place| place.id == node.id)
    }

    fn is_read_in(&self, expr: &Expr) -> bool {
        expr.any(&|node| self.is_occurrence(node))
    }

    /// The operands that are evaluated or not, depending on what the place holds.
    pub(crate) fn speculative_parts(&self) -> Vec<&'p Expr> {
        let Some(StmtKind::If { condition, yes, .. }) = self.guard.map(|guard| &guard.kind) else {
            let is_skippable = |(link, other): &(&Expr, &Expr)| {
                matches!(&link.kind, ExprKind::Binary(BinaryOp::And | BinaryOp::Or, _, right)
                    if right.id == other.id)
            };
            return self.links().into_iter().filter(is_skippable).map(|link| link.1).collect();
        };
        let tests = operands_of(BinaryOp::And, condition).into_iter();
        let mut later_tests = tests.skip_while(|test| !self.is_read_in(test));
        let first = later_tests.next().filter(|_| self.sentinel.is_none());
        let later_tests = first.map(skippable).into_iter().flatten().chain(later_tests);
        let stores = statements(yes).into_iter().flat_map(Stmt::expressions);
        let payloads = stores
            .flat_map(|expr| operands_of(BinaryOp::Comma, expr))
            .filter(|store| store.id != self.store.id);
        // The loop takes its first candidate unseen, and may have no other.
        let keys = self.keys.filter(|_| self.sentinel.is_some()).into_iter().flatten();
        later_tests.chain(payloads).chain(keys).collect()
    }
}

/// The parts of a test that are evaluated or not, depending on its first comparison.
fn skippable(test: &Expr) -> Vec<&Expr> {
    match &test.kind {
        ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
        | ExprKind::Choice(..)
        | ExprKind::Unary(..) => {
            let operands = test.operands();
            [skippable(operands[0]), operands[1..].to_vec()].concat()
        }
        _ => Vec::new(),
    }
}

/// Recognises an expression whose value is not used.
pub fn of_expr<'p>(program: &'p Program, store: &'p Expr) -> Option<Update<'p>> {
    let target = store.target().filter(|target| target.ty.is_arithmetic())?;
    let single = |operand, op| Some(Single { operand, subtracts: op == BinaryOp::Subtract });
    let (fold, read, single) = match &store.kind {
        ExprKind::Step { op, .. } => {
            (operator(*op, &target.ty, &target.ty)?, None, single(None, *op))
        }
        ExprKind::Update { op, value, working, .. } => {
            (operator(*op, &target.ty, working)?, None, single(Some(&**value), *op))
        }
        ExprKind::Assign(_, value) if is_pure(program, target) => {
            let value = unconverted(value, &target.ty);
            let (fold, reads, single) = chain(program, target, value)
                .or_else(|| library(target, value))
                .or_else(|| choice(program, target, value))?;
            (fold, Some(reads), single)
        }
        _ => return None,
    };
    let occurrences = [vec![target], read.unwrap_or_default()].concat();
    Some(Update {
        fold,
        store,
        guard: None,
        occurrences,
        companions: Vec::new(),
        single,
        keys: None,
        sentinel: None,
        ties: Vec::new(),
        is_captured: false,
    })
}

/// Recognises `if (candidate > best) { best = candidate; where = i; }`.
pub fn of_if<'p>(program: &'p Program, guard: &'p Stmt) -> Option<Update<'p>> {
    let StmtKind::If { condition, yes, no: None } = &guard.kind else { return None };
    let mut stores = Vec::new();
    for stmt in statements(yes) {
        let StmtKind::Expr(expr) = &stmt.kind else { return None };
        stores.extend(operands_of(BinaryOp::Comma, expr));
    }
    let is_plain = |store: &&Expr| {
        matches!(&store.kind, ExprKind::Assign(target, value)
            if target.ty.is_arithmetic() && is_pure(program, target) && is_pure(program, value))
    };
    if !is_pure(program, condition) || !stores.iter().all(is_plain) {
        return None;
    }
    let mut tests = operands_of(BinaryOp::And, condition);
    let sentinel = tests.last_mut().and_then(|test| {
        let ExprKind::Binary(BinaryOp::Or, first, rest) = &test.kind else { return None };
        let ExprKind::Binary(op, place, bound) = &first.kind else { return None };
        let is_stored =
            stores.iter().filter_map(|store| store.target()).any(|target| same_expr(target, place));
        (op.is_comparison() && is_stored && bound.constant().is_some()).then(|| {
            *test = rest;
            [&**first, &**place]
        })
    });
    let ranked = || sentinel.is_none().then(|| ranking(guard, &stores, &tests))?;
    let mut update = extreme(guard, &stores, &tests)
        .filter(|found| !reads_companion(found, &tests))
        .or_else(ranked)?;
    if let Some([_, read]) = sentinel {
        match update.keys {
            Some(_) => update.occurrences.push(read),
            None => update
                .companions
                .push(Some(read).filter(|read| !same_expr(read, update.occurrences[0]))?),
        }
        (update.sentinel, update.single) = (sentinel, None);
    }
    Some(update)
}

fn reads_companion(update: &Update, tests: &[&Expr]) -> bool {
    let is_read = |place: &&Expr| tests.iter().any(|test| test.any(&|node| same_expr(node, place)));
    update.companions.iter().any(is_read)
}

/// The same for the assignments and the tests of such an `if`.
fn extreme<'p>(guard: &'p Stmt, stores: &[&'p Expr], tests: &[&'p Expr]) -> Option<Update<'p>> {
    stores.iter().find_map(|&store| {
        let ExprKind::Assign(target, value) = &store.kind else { return None };
        // The test may convert the candidate just as the store does.
        let is_tested = |candidate: &&Expr| {
            tests.iter().any(|test| compared(test, candidate, target).is_some())
        };
        let candidate = Some(&**value).filter(is_tested).unwrap_or(unconverted(value, &target.ty));
        let Some((replaces, read)) =
            tests.iter().find_map(|test| compared(test, candidate, target))
        else {
            return tests
                .iter()
                .find_map(|test| position(guard, store, test, candidate))
                .filter(|_| stores.len() == 1);
        };
        let others = stores.iter().filter(|other| other.id != store.id);
        let companions: Vec<_> = others.filter_map(|other| other.target()).collect();
        let fits = if companions.is_empty() { is_monotone } else { is_lossless };
        let is_single = companions.is_empty() && tests.len() == 1 && target.ty.int().is_some();
        fits(candidate, &target.ty).then(|| Update {
            fold: Fold::Extreme(Extreme { replaces, takes_nan: false }),
            store,
            guard: Some(guard),
            occurrences: vec![target, read],
            companions,
            single: is_single.then_some(Single { operand: Some(candidate), subtracts: false }),
            keys: None,
            sentinel: None,
            ties: Vec::new(),
            is_captured: false,
        })
    })
}

/// Recognises a `test` that compares some function of `candidate` with the same function of the
/// place that `store` sets to `candidate`.
fn position<'p>(
    guard: &'p Stmt,
    store: &'p Expr,
    test: &'p Expr,
    candidate: &Expr,
) -> Option<Update<'p>> {
    let target = store
        .target()
        .filter(|target| target.ty.int().is_some() && is_lossless(candidate, &target.ty))?;
    ordering(test)?.into_iter().find_map(|(replaces, key, other)| {
        let mut occurrences = vec![target];
        (is_instance(key, other, candidate, target, &mut occurrences)
            && occurrences.len() > 1
            && key.ty.is_arithmetic())
        .then(|| Update {
            fold: Fold::Position { replaces },
            store,
            guard: Some(guard),
            occurrences,
            companions: Vec::new(),
            single: None,
            keys: Some([key, other]),
            sentinel: None,
            ties: Vec::new(),
            is_captured: false,
        })
    })
}

/// Whether `instance` is `pattern` with `candidate` for each occurrence of `place`, which are collected.
fn is_instance<'p>(
    instance: &Expr,
    pattern: &'p Expr,
    candidate: &Expr,
    place: &Expr,
    found: &mut Vec<&'p Expr>,
) -> bool {
    if same_expr(pattern, place) {
        found.push(pattern);
        return same_expr(instance, candidate);
    }
    same_node(instance, pattern)
        && instance
            .operands()
            .into_iter()
            .zip(pattern.operands())
            .all(|(instance, pattern)| is_instance(instance, pattern, candidate, place, found))
}

/// A test of order, read from each side: the operator, its left operand and its right one.
fn ordering(test: &Expr) -> Option<[(BinaryOp, &Expr, &Expr); 2]> {
    let ExprKind::Binary(op, left, right) = &test.kind else { return None };
    (op.mirrored() != *op).then_some([(*op, left, right), (op.mirrored(), right, left)])
}

type Found<'p> = (Fold, Vec<&'p Expr>, Option<Single<'p>>);

/// The leaves of a tree of one operator.
pub fn operands_of(op: BinaryOp, expr: &Expr) -> Vec<&Expr> {
    match &expr.kind {
        ExprKind::Binary(found, left, right) if *found == op => {
            [operands_of(op, left), operands_of(op, right)].concat()
        }
        _ => vec![expr],
    }
}

/// A value without the conversions that only bring it to the type `ty` of where it is stored.
pub(crate) fn unconverted<'p>(value: &'p Expr, ty: &Type) -> &'p Expr {
    match &value.kind {
        ExprKind::Convert { operand, .. } if value.ty.same_as(ty) => operand,
        _ => value,
    }
}

/// A place's occurrence, where `expr` is its value, widened at most.
pub(crate) fn occurrence<'p>(expr: &'p Expr, place: &Expr) -> Option<&'p Expr> {
    match &expr.kind {
        ExprKind::Convert { operand, .. } if widens(&operand.ty, &expr.ty) => {
            occurrence(operand, place)
        }
        _ => same_expr(expr, place).then_some(expr),
    }
}

fn widens(from: &Type, to: &Type) -> bool {
    match (&*from.kind, &*to.kind) {
        (TypeKind::Int(from), TypeKind::Int(to)) => to.holds(*from),
        (TypeKind::Float(from), TypeKind::Float(to)) => from <= to,
        (TypeKind::Int(from), TypeKind::Float(to)) => {
            from.bits <= if *to == FloatType::Double { 32 } else { 16 }
        }
        _ => false,
    }
}

/// Whether storing `value` in a `ty` keeps it.
pub(crate) fn is_lossless(value: &Expr, ty: &Type) -> bool {
    widens(&value.ty, ty)
        || match &value.kind {
            ExprKind::Convert { operand, .. } => {
                widens(&operand.ty, &value.ty) && is_lossless(operand, ty)
            }
            ExprKind::Builtin(Builtin::Math(function, _), operands) if function.name == "fabs" => {
                ty.float().is_some() && is_lossless(&operands[0], ty)
            }
            _ => false,
        }
}

/// Whether storing values like `value` in a `ty` keeps their order.
fn is_monotone(value: &Expr, ty: &Type) -> bool {
    is_lossless(value, ty) || (value.ty.float().is_some() && ty.float().is_some())
}

/// Integers wrap and floats round alike in any order, but `int total += 0.5` truncates each time.
fn operator(op: BinaryOp, place: &Type, working: &Type) -> Option<Fold> {
    let is_bool = place.int().is_some_and(|int| int.rank == Rank::Bool);
    let fits = place.int().is_some() == working.int().is_some();
    match op {
        BinaryOp::Add | BinaryOp::Subtract if fits && !is_bool => {
            Some(Fold::Operator(BinaryOp::Add))
        }
        BinaryOp::Multiply if fits && !is_bool => Some(Fold::Operator(op)),
        BinaryOp::BitXor if !is_bool => Some(Fold::Operator(op)),
        BinaryOp::BitAnd | BinaryOp::BitOr => Some(Fold::Operator(op)),
        BinaryOp::And | BinaryOp::Or if place.int().is_some() => Some(Fold::Operator(op)),
        _ => None,
    }
}

/// `s = s + a - b`, `s = a * s`, `all = all && test`.
fn chain<'p>(program: &'p Program, target: &'p Expr, value: &'p Expr) -> Option<Found<'p>> {
    let ExprKind::Binary(op, left, right) = &value.kind else { return None };
    let fold = operator(*op, &target.ty, &value.ty)?;
    let is_logical = matches!(op, BinaryOp::And | BinaryOp::Or);
    if is_logical && !is_pure(program, value) {
        return None;
    }
    let sides = [(left, right), (right, left)];
    sides[..if *op == BinaryOp::Subtract { 1 } else { 2 }].iter().find_map(|&(side, other)| {
        // Integer arithmetic wraps to the place's width at the end, whatever sign it had before.
        let wraps = |read: &&Expr| target.ty.int().is_some() && same_expr(read, target);
        if let Some(read) = occurrence(side, target).or(Some(side.as_written()).filter(wraps)) {
            let single = Single { operand: Some(other), subtracts: *op == BinaryOp::Subtract };
            return Some((fold, vec![read], (!is_logical).then_some(single)));
        }
        let (inner, reads, _) = chain(program, target, side.as_written())?;
        (inner == fold && widens(&side.as_written().ty, &side.ty)).then_some((fold, reads, None))
    })
}

/// `top = fmax(top, v)`.
fn library<'p>(target: &'p Expr, value: &'p Expr) -> Option<Found<'p>> {
    let ExprKind::Builtin(builtin, operands) = &value.kind else { return None };
    let fold = match *builtin {
        _ if target.ty.float().is_none() => return None,
        Builtin::Math(MathFunction { name: name @ ("fmax" | "fmin"), .. }, _) => {
            Fold::Library { is_max: name == "fmax" }
        }
        Builtin::Extreme { is_max } => Fold::Strict { is_max },
        _ => return None,
    };
    (0..2).find_map(|at| {
        let single = Single { operand: Some(&operands[1 - at]), subtracts: false };
        match occurrence(&operands[at], target) {
            Some(read) => Some((fold, vec![read], Some(single))),
            None => library(target, &operands[at])
                .filter(|found| found.0 == fold)
                .map(|found| (fold, found.1, None)),
        }
    })
}

/// The operator of a test that reads `candidate op best`, and the occurrence of `best` in it.
fn compared<'p>(test: &'p Expr, candidate: &Expr, best: &Expr) -> Option<(BinaryOp, &'p Expr)> {
    ordering(test)?.into_iter().find_map(|(op, side, other)| {
        occurrence(side, unwidened(candidate))?;
        Some((op, occurrence(other, best)?))
    })
}

/// `expr` without the conversions that keep its value.
pub(crate) fn unwidened(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Convert { operand, .. } if widens(&operand.ty, &expr.ty) => unwidened(operand),
        _ => expr,
    }
}

/// How `test ? yes : no` picks between `best` and something else, the occurrences of `best`, and
/// that something.
fn picks<'p>(
    [test, yes, no]: [&'p Expr; 3],
    best: &Expr,
) -> Option<(Extreme, Vec<&'p Expr>, &'p Expr)> {
    [(no, yes, false), (yes, no, true)].into_iter().find_map(|(kept, candidate, inverted)| {
        let kept = occurrence(kept, best)?;
        let (op, read) = compared(test, candidate, best)?;
        let replaces = match op {
            _ if !inverted => op,
            BinaryOp::Less => BinaryOp::GreaterEqual,
            BinaryOp::LessEqual => BinaryOp::Greater,
            BinaryOp::Greater => BinaryOp::LessEqual,
            _ => BinaryOp::Less,
        };
        let takes_nan = inverted && best.ty.float().is_some();
        Some((Extreme { replaces, takes_nan }, vec![read, kept], candidate))
    })
}

/// `best = v > best ? v : best`, written out or through a function that does only that.
fn choice<'p>(program: &'p Program, target: &'p Expr, value: &'p Expr) -> Option<Found<'p>> {
    let (extreme, reads, candidate) = match &value.kind {
        ExprKind::Choice(test, yes, no) if is_pure(program, value) => {
            picks([test, yes, no], target)?
        }
        ExprKind::Call(function, arguments) if arguments.len() == 2 => (0..2).find_map(|at| {
            let read = occurrence(&arguments[at], target)?;
            Some((chooser(program, *function, at)?, vec![read], &arguments[1 - at]))
        })?,
        _ => return None,
    };
    let single = target.ty.int().map(|_| Single { operand: Some(candidate), subtracts: false });
    is_monotone(candidate, &target.ty).then_some((Fold::Extreme(extreme), reads, single))
}

/// How a function of two values picks between its parameter number `position` and the other.
fn chooser(program: &Program, function: FuncId, position: usize) -> Option<Extreme> {
    fn returned(stmt: &Stmt) -> Option<&Expr> {
        match statements(stmt)[..] {
            [Stmt { kind: StmtKind::Return(value), .. }] => value.as_ref(),
            _ => None,
        }
    }
    let definition = program[function].definition.as_ref().ok()?;
    let parts = match &statements(&definition.body)[..] {
        [Stmt { kind: StmtKind::If { condition, yes, no: Some(no) }, .. }] => {
            [condition, returned(yes)?, returned(no)?]
        }
        [Stmt { kind: StmtKind::If { condition, yes, no: None }, .. }, no] => {
            [condition, returned(yes)?, returned(no)?]
        }
        _ => match &unconverted(returned(&definition.body)?, &program[function].result).kind {
            ExprKind::Choice(test, yes, no) => [&**test, yes, no],
            _ => return None,
        },
    };
    let parameter = |at: usize| {
        parts[1..]
            .iter()
            .map(|part| unwidened(part))
            .find(|part| part.var() == definition.parameters.get(at).copied())
    };
    let (best, other) = (parameter(position)?, parameter(1 - position)?);
    let is_uniform = best.ty.same_as(&other.ty) && best.ty.same_as(&program[function].result);
    picks(parts, best).map(|found| found.0).filter(|_| is_uniform)
}
