//! What a run of iterations does to a running value, in a form that can be worked out without its start.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{Fold, Update, of_expr, of_if};
use kernlift_ir::{
    BinaryOp, Builtin, Expr, ExprKind, FloatType, IntType, MathFunction, Program, Rank, Stmt,
    StmtKind, Type, VarId, edit_stmt,
};

use super::affine::modulus_of;
use crate::block::draft::{Draft, UNSIGNED, WIDE, cast, choice, update};
use crate::build::{assignment, binary, converted, copy, node};

#[derive(Clone, Copy, PartialEq)]
pub enum Law {
    /// It is updated in one way if at all, and with `resets` also set to values that do not depend on it.
    Fold { fold: Option<Fold>, resets: bool },
    /// It ends as a multiple of its start plus a number, modulo this.
    Affine(i128),
}

pub const SUM: Fold = Fold::Operator(BinaryOp::Add);

fn mentions(expr: &Expr, var: VarId) -> usize {
    let mut count = 0;
    expr.walk(&mut |node| count += usize::from(node.var() == Some(var)));
    count
}

/// What a statement does to a variable.
enum Effect<'s> {
    /// Each term, with whether it is subtracted. `None` stands for 1.
    Terms(Vec<(BinaryOp, Option<&'s Expr>)>),
    Fold(Fold),
    Reset(&'s Expr),
}

fn effect_of<'s>(program: &'s Program, stmt: &'s Stmt, var: VarId) -> Option<Effect<'s>> {
    let is_whole = |found: &Update| {
        let mut count = 0;
        stmt.walk_exprs(&mut |node| count += usize::from(node.var() == Some(var)));
        found.occurrences.iter().all(|place| place.var() == Some(var))
            && found.occurrences.len() == count
            && found.companions.is_empty()
            && found.sentinel.is_none()
    };
    let StmtKind::Expr(expr) = &stmt.kind else {
        return of_if(program, stmt).filter(is_whole).map(|found| Effect::Fold(found.fold));
    };
    (expr.target()?.var() == Some(var)).then_some(())?;
    let is_pointer = expr.ty.pointee().is_some();
    match &expr.kind {
        ExprKind::Assign(_, value) if mentions(value, var) == 0 => {
            (!is_pointer).then_some(Effect::Reset(value))
        }
        ExprKind::Step { op, .. } => Some(Effect::Terms(vec![(*op, None)])),
        ExprKind::Update { op, value, .. } if is_pointer && mentions(value, var) == 0 => {
            Some(Effect::Terms(vec![(*op, Some(value))]))
        }
        _ => {
            let found = of_expr(program, expr).filter(is_whole)?;
            let terms = found.links().into_iter().map(|(link, term)| match link.kind {
                ExprKind::Binary(op, ..) | ExprKind::Update { op, .. } => (op, Some(term)),
                _ => unreachable!("a link is an operation"),
            });
            Some(if found.fold == SUM {
                Effect::Terms(terms.collect())
            } else {
                Effect::Fold(found.fold)
            })
        }
    }
}

/// All that a slice does with a variable, if it only updates and sets it.
fn effects<'s>(program: &'s Program, stmt: &'s Stmt, var: VarId) -> Option<Vec<Effect<'s>>> {
    if let Some(effect) = effect_of(program, stmt, var) {
        return Some(vec![effect]);
    }
    stmt.expressions().into_iter().all(|expr| mentions(expr, var) == 0).then_some(())?;
    let start = stmt.as_loop().and_then(|code| code.init.as_ref());
    start
        .iter()
        .flat_map(|start| start.expressions())
        .all(|it| mentions(it, var) == 0)
        .then_some(())?;
    let inner = stmt.children().into_iter().map(|child| effects(program, child, var));
    Some(inner.collect::<Option<Vec<_>>>()?.into_iter().flatten().collect())
}

fn may_regroup(fold: Fold, ty: &Type) -> bool {
    match fold {
        Fold::Operator(BinaryOp::And | BinaryOp::Or) => {
            ty.int().is_some_and(|int| int.rank == Rank::Bool)
        }
        // A part of a product may leave the range where the whole does not.
        Fold::Operator(op) => op != BinaryOp::Multiply,
        Fold::Extreme(extreme) => !extreme.takes_nan,
        Fold::Library { .. } => true,
        Fold::Position { .. } | Fold::Strict { .. } => false,
    }
}

impl Law {
    /// That of `var` in its `slice`.
    pub fn of(program: &Program, slice: &Stmt, var: VarId) -> Option<Law> {
        let by_fold = effects(program, slice, var).and_then(|all| {
            let folds = all.iter().filter_map(|effect| match effect {
                Effect::Terms(_) => Some(SUM),
                Effect::Fold(fold) => Some(*fold),
                Effect::Reset(_) => None,
            });
            let fold = folds.dedup().at_most_one().ok()?;
            let resets = all.iter().any(|effect| matches!(effect, Effect::Reset(_)));
            let is_sound = fold.is_none_or(|fold| may_regroup(fold, &program[var].ty));
            is_sound.then_some(Law::Fold { fold, resets })
        });
        by_fold.or_else(|| modulus_of(program, slice, var).map(Law::Affine))
    }

    pub fn is_sum(self) -> bool {
        matches!(self, Law::Fold { fold: Some(SUM), .. })
    }

    /// The type in which tables hold a value of type `ty`. Integers wrap there, and never overflow.
    pub fn held_as(self, ty: &Type) -> Type {
        match self {
            Law::Affine(_) => UNSIGNED.into(),
            _ if self.is_sum() && ty.float().is_none() => UNSIGNED.into(),
            _ => ty.unqualified(),
        }
    }

    pub fn noun(self) -> String {
        match self {
            Law::Affine(_) => "a linear recurrence, which each thread skips ahead in".to_owned(),
            Law::Fold { fold: None, .. } => "the last value that was set".to_owned(),
            Law::Fold { fold: Some(fold), .. } => format!("a running {}", fold.noun()),
        }
    }
}

/// For a sum that no iteration sets: whether it is meant to fall, and whether a term may go the other way.
pub fn direction(program: &Program, slice: &Stmt, var: VarId) -> Option<(bool, bool)> {
    let (mut signs, mut is_doubtful) = (BTreeSet::new(), false);
    for effect in effects(program, slice, var)? {
        let Effect::Terms(terms) = effect else { return None };
        // A store's move would be the sum of several.
        let (op, term) = terms.into_iter().exactly_one().ok()?;
        let size = term.map_or(Some(1), |term| term.as_written().constant());
        signs.insert((op == BinaryOp::Subtract) != size.is_some_and(|size| size < 0));
        is_doubtful |= size.is_none_or(|size| size.abs() > i32::MAX.into());
    }
    Some((signs.into_iter().exactly_one().ok()?, is_doubtful))
}

pub fn neutral(draft: &Draft, fold: Option<Fold>, ty: &Type) -> Expr {
    let int = ty.int().unwrap_or(IntType::INT);
    let (as_int, as_float) = match fold {
        Some(Fold::Operator(BinaryOp::And)) => (1, 0.0),
        Some(Fold::Operator(BinaryOp::BitAnd)) => (int.wrap(-1), 0.0),
        Some(Fold::Extreme(extreme)) if extreme.is_max() => (int.lowest(), f64::NEG_INFINITY),
        Some(Fold::Extreme(_)) => (int.highest(), f64::INFINITY),
        Some(Fold::Library { .. }) => (0, f64::NAN),
        _ => (0, -0.0),
    };
    match ty.float() {
        Some(_) => draft.float(as_float, ty),
        None => draft.number(as_int, ty.clone()),
    }
}

/// What an `earlier` value becomes through a run that makes `later` of the neutral one.
pub fn folded(fold: Option<Fold>, earlier: Expr, later: Expr) -> Expr {
    let (ty, span) = (earlier.ty.clone(), earlier.span);
    match fold {
        Some(Fold::Operator(op)) => {
            let working =
                ty.int().filter(|int| int.bits < 32).map_or(ty.clone(), |_| IntType::INT.into());
            converted(binary(op, converted(earlier, &working), converted(later, &working)), &ty)
        }
        Some(Fold::Extreme(extreme)) => {
            choice(binary(extreme.replaces, copy(&later), copy(&earlier)), later, earlier)
        }
        Some(Fold::Library { is_max }) => {
            let function = MathFunction::named(if is_max { "fmax" } else { "fmin" });
            let float = ty.float().unwrap_or(FloatType::Double);
            let builtin = Builtin::Math(function.expect("it is in the library"), float);
            node(ExprKind::Builtin(builtin, vec![earlier, later]), ty, span)
        }
        _ => earlier,
    }
}

/// The variables in which a thread sums up what its run does to a value.
pub struct Summary {
    pub part: VarId,
    /// Set by a reset, or for a cursor by a term that goes the other way.
    pub flag: Option<VarId>,
}

impl Summary {
    fn term(
        &self,
        draft: &mut Draft,
        op: BinaryOp,
        term: Option<&Expr>,
        is_checked: bool,
    ) -> Vec<Stmt> {
        let (part, ty) = (draft.var(self.part), draft.program[self.part].ty.clone());
        let term = match term {
            Some(term) if ty.float().is_some() => return vec![update(op, part, copy(term))],
            Some(term) => copy(term.as_written()),
            None => draft.number(1, IntType::INT),
        };
        let Some(flag) =
            self.flag.filter(|_| is_checked && term.constant().is_none_or(|it| it.abs() > 1 << 30))
        else {
            return vec![update(op, part, converted(term, &ty))];
        };
        let size = draft.add("move", WIDE);
        let is_wrong =
            draft.with(cast(draft.var(size), &UNSIGNED.into()), BinaryOp::Greater, i32::MAX.into());
        vec![
            draft.declare(size, term),
            update(BinaryOp::BitOr, draft.var(flag), is_wrong),
            update(op, part, converted(draft.var(size), &ty)),
        ]
    }

    /// Makes a slice do to the summary what it does to `var`, which may be its `part`.
    pub fn take_over(&self, draft: &mut Draft, slice: &mut Stmt, var: VarId, resets: bool) {
        let (program, mut changes) = (draft.program.clone(), Vec::new());
        let mut waiting = vec![&*slice];
        while let Some(stmt) = waiting.pop() {
            let code = match effect_of(&program, stmt, var) {
                Some(Effect::Terms(terms)) => {
                    let each =
                        terms.into_iter().map(|(op, term)| self.term(draft, op, term, !resets));
                    each.concat()
                }
                Some(Effect::Reset(value)) => {
                    let part = draft.var(self.part);
                    let value = converted(cast(copy(value), &value.ty), &part.ty);
                    let noted = self
                        .flag
                        .map(|flag| assignment(draft.var(flag), draft.number(1, IntType::INT)));
                    [assignment(part, value)].into_iter().chain(noted).collect()
                }
                Some(Effect::Fold(_)) => continue,
                None => {
                    waiting.extend(stmt.children());
                    continue;
                }
            };
            changes.push((
                stmt.id,
                code.into_iter().exactly_one().unwrap_or_else(|all| draft.block(all.collect())),
            ));
        }
        edit_stmt(slice, &mut |stmt| {
            if let Some((_, new)) = changes.iter().find(|(id, _)| *id == stmt.id) {
                *stmt = new.clone();
            }
        });
        draft.program.number(slice);
    }
}
