//! Integers of which each new value is a multiple of the last plus a number, modulo a constant, as in
//! a linear congruential generator or a polynomial hash. Two trial starts then show what a run does to any.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Expr, ExprKind, Initializer, IntType, Program, Rank, Stmt, StmtKind, UnaryOp, VarId,
    edit_stmt,
};

use crate::block::draft::{Draft, duplicate, rename};

/// The least and the greatest value.
type Range = (i128, i128);

fn range_of(int: IntType) -> Range {
    (int.lowest(), int.highest())
}

fn holds((low, high): Range, (first, last): Range) -> bool {
    low <= first && last <= high
}

/// `var`, and the variables that get values which are computed from those.
pub fn dependents(code: &Stmt, var: VarId) -> BTreeSet<VarId> {
    let mut found = BTreeSet::from([var]);
    loop {
        let known = found.clone();
        let depends =
            |value: &Expr| value.any(&|it| it.var().is_some_and(|it| known.contains(&it)));
        code.walk_exprs(&mut |node| {
            if let ExprKind::Assign(target, value) | ExprKind::Update { target, value, .. } =
                &node.kind
            {
                found.extend(target.root_variable().filter(|_| depends(value)));
            }
        });
        code.walk(&mut |stmt| {
            let StmtKind::Declare(all) = &stmt.kind else { return };
            let given = all
                .iter()
                .filter(|one| one.initializer.iter().flat_map(Initializer::values).any(depends));
            found.extend(given.map(|one| one.var));
        });
        if found.len() == known.len() {
            return found;
        }
    }
}

/// The value of an integer that is a constant, or a `const` variable with one.
fn known_value(program: &Program, expr: &Expr) -> Option<i128> {
    let value = match &expr.kind {
        ExprKind::Var(var) if program[*var].ty.is_const => {
            let mut given = program[*var].constant.as_ref();
            program.body(program.entry)?.walk(&mut |stmt| {
                let StmtKind::Declare(all) = &stmt.kind else { return };
                given = given.or(all
                    .iter()
                    .find(|one| one.var == *var)
                    .and_then(|it| it.initializer.as_ref()));
            });
            let Initializer::Value(value) = given? else { return None };
            value.constant()?
        }
        ExprKind::Convert { operand, .. } => known_value(program, operand)?,
        ExprKind::Binary(op, left, right) => {
            op.apply(known_value(program, left)?, known_value(program, right)?)?
        }
        _ => expr.constant()?,
    };
    Some(expr.ty.int()?.wrap(value))
}

/// Follows the ranges of the variables that depend on the value, and makes sure that each is affine in it.
struct Checker<'a> {
    program: &'a Program,
    var: VarId,
    dependents: BTreeSet<VarId>,
    modulus: i128,
    /// That of the value between two iterations.
    settled: Range,
    ranges: BTreeMap<VarId, Range>,
}

impl Checker<'_> {
    fn depends(&self, expr: &Expr) -> bool {
        expr.any(&|node| node.var().is_some_and(|var| self.dependents.contains(&var)))
    }

    /// A result in its type, which has to keep it modulo the modulus. Only an unsigned one `may_wrap`.
    fn fitted(&self, range: Option<Range>, int: IntType, may_wrap: bool) -> Option<Range> {
        let wraps = may_wrap && int.rank != Rank::Bool && (1 << int.bits) % self.modulus == 0;
        range.filter(|&range| holds(range_of(int), range)).or(wraps.then(|| range_of(int)))
    }

    fn operation(
        &self,
        op: BinaryOp,
        left: (Range, bool),
        right: (Range, bool),
        int: IntType,
    ) -> Option<Range> {
        let (((a, b), is_left), ((c, d), is_right)) = (left, right);
        let products = |c: i128, d: i128| {
            let all = [(a, c), (a, d), (b, c), (b, d)].map(|(a, b)| a.checked_mul(b));
            all.into_iter().collect::<Option<Vec<_>>>()?.into_iter().minmax().into_option()
        };
        let constant = (c == d && !is_right).then_some(c);
        let range = match op {
            BinaryOp::Add => Some((a + c, b + d)),
            BinaryOp::Subtract => Some((a - d, b - c)),
            BinaryOp::Multiply if !(is_left && is_right) => products(c, d),
            BinaryOp::ShiftLeft if a >= 0 => {
                let factor = 1 << constant.filter(|bits| (0..int.bits.into()).contains(bits))?;
                products(factor, factor)
            }
            BinaryOp::Remainder if a >= 0 => {
                Some((0, constant.filter(|&it| it > 0 && it % self.modulus == 0)? - 1))
            }
            BinaryOp::BitAnd => {
                let is_mask =
                    |mask: &i128| (mask + 1).count_ones() == 1 && (mask + 1) % self.modulus == 0;
                Some((0, constant.filter(is_mask)?))
            }
            _ => return None,
        };
        self.fitted(range, int, !int.signed)
    }

    fn operand(&mut self, expr: &Expr) -> Option<(Range, bool)> {
        Some((self.value(expr)?, self.depends(expr)))
    }

    fn store(&mut self, target: &Expr, range: Range) -> Option<Range> {
        self.ranges.insert(target.var().filter(|var| self.dependents.contains(var))?, range);
        Some(range)
    }

    fn value(&mut self, expr: &Expr) -> Option<Range> {
        let int = expr.ty.int()?;
        if !self.depends(expr) {
            // It is evaluated for each trial start.
            (!expr.any(&|node| node.target().is_some())).then_some(())?;
            let own = expr.as_written().ty.int().filter(|own| int.holds(*own)).unwrap_or(int);
            return Some(known_value(self.program, expr).map_or(range_of(own), |it| (it, it)));
        }
        match &expr.kind {
            ExprKind::Var(var) => Some(self.ranges.get(var).copied().unwrap_or(range_of(int))),
            ExprKind::Convert { operand, .. } => {
                let range = self.value(operand)?;
                self.fitted(Some(range), int, true)
            }
            ExprKind::Unary(op @ (UnaryOp::Negate | UnaryOp::Complement), operand) => {
                let base = -i128::from(*op == UnaryOp::Complement);
                let operand = self.operand(operand)?;
                self.operation(BinaryOp::Subtract, ((base, base), false), operand, int)
            }
            ExprKind::Binary(op, left, right) => {
                let mut both = [self.operand(left)?, self.operand(right)?];
                if *op == BinaryOp::BitAnd && both[1].1 {
                    both.reverse();
                }
                self.operation(*op, both[0], both[1], int)
            }
            ExprKind::Assign(target, value) => {
                let range = self.value(value)?;
                self.store(target, range)
            }
            ExprKind::Update { op, target, value, working } => {
                let (old, working) = (self.value(target)?, working.int()?);
                let (old, other) = (self.fitted(Some(old), working, true)?, self.operand(value)?);
                let new = self.operation(*op, (old, true), other, working)?;
                self.store(target, self.fitted(Some(new), int, true)?)
            }
            _ => None,
        }
    }

    /// For a place where ways meet that are not followed.
    fn settle(&mut self) -> Option<()> {
        holds(self.settled, self.ranges[&self.var]).then_some(())?;
        self.ranges = BTreeMap::from([(self.var, self.settled)]);
        Some(())
    }

    fn statement(&mut self, stmt: &Stmt) -> Option<()> {
        let depends = stmt.expressions().into_iter().any(|expr| self.depends(expr));
        match &stmt.kind {
            StmtKind::Expr(expr) if depends => self.value(expr).map(drop),
            StmtKind::Declare(all) if all.iter().any(|one| self.dependents.contains(&one.var)) => {
                let one = all.iter().exactly_one().ok()?;
                let range = match &one.initializer {
                    Some(Initializer::Value(value)) => self.value(value)?,
                    Some(Initializer::List(_)) => return None,
                    None => range_of(self.program[one.var].ty.int()?),
                };
                self.ranges.insert(one.var, range);
                Some(())
            }
            _ if depends => None,
            StmtKind::Expr(_) | StmtKind::Declare(_) => Some(()),
            StmtKind::Block(parts) => parts.iter().try_for_each(|part| self.statement(part)),
            StmtKind::If { yes, no, .. } => {
                let before = self.ranges.clone();
                self.statement(yes)?;
                let first = std::mem::replace(&mut self.ranges, before);
                no.iter().try_for_each(|no| self.statement(no))?;
                let joined = first.into_iter().filter_map(|(var, (low, high))| {
                    self.ranges.get(&var).map(|other| (var, (low.min(other.0), high.max(other.1))))
                });
                self.ranges = joined.collect();
                Some(())
            }
            _ => {
                let start = stmt.as_loop().and_then(|code| code.init.as_ref());
                let mut values = start.into_iter().flat_map(Stmt::expressions);
                (!values.any(|value| self.depends(value))).then_some(())?;
                self.settle()?;
                stmt.children()
                    .into_iter()
                    .try_for_each(|child| self.statement(child).and(self.settle()))
            }
        }
    }
}

/// The modulus by which `var` is affine in its `slice`, and by which each iteration leaves it reduced.
pub fn modulus_of(program: &Program, slice: &Stmt, var: VarId) -> Option<i128> {
    let int = program[var].ty.int().filter(|int| int.rank != Rank::Bool)?;
    let mut moduli = BTreeSet::from([1 << int.bits]);
    slice.walk_exprs(&mut |node| match &node.kind {
        ExprKind::Binary(op, _, value) | ExprKind::Update { op, value, .. } => {
            moduli.extend(known_value(program, value).and_then(|value| match op {
                BinaryOp::Remainder => Some(value),
                BinaryOp::BitAnd => Some(value + 1),
                _ => None,
            }))
        }
        ExprKind::Convert { .. } => moduli.extend(node.ty.int().map(|int| 1 << int.bits)),
        _ => {}
    });
    // The host multiplies two values in 64 bits.
    moduli.retain(|&it| it > 1 && it <= 1 << int.bits && (it < 1 << 32 || it.count_ones() == 1));
    moduli.into_iter().rev().find(|&modulus| {
        let settled = if modulus == 1 << int.bits { range_of(int) } else { (0, modulus - 1) };
        let (dependents, ranges) = (dependents(slice, var), BTreeMap::from([(var, settled)]));
        let mut checker = Checker { program, var, dependents, modulus, settled, ranges };
        holds(range_of(int), settled)
            && checker.statement(slice).and_then(|()| checker.settle()).is_some()
    })
}

/// Makes a slice do to a new variable, which it gives, what it does to `var`.
pub fn twin(draft: &mut Draft, slice: &mut Stmt, var: VarId, own: &Stmt) -> VarId {
    let twins: BTreeMap<VarId, VarId> = (dependents(own, var).into_iter())
        .map(|old| {
            let found = draft.program[old].clone();
            (old, draft.add(&format!("{}_other", found.name), found.ty))
        })
        .collect();
    let twin_of = |stmt: &Stmt| {
        let changed = kernlift_analysis::syntax::changed_in(stmt);
        let is_simple = matches!(stmt.kind, StmtKind::Expr(_) | StmtKind::Declare(_));
        (is_simple && changed.iter().any(|var| twins.contains_key(var))).then(|| {
            let mut twin = duplicate(stmt);
            rename(&mut twin, |var| twins.get(&var).copied());
            twin
        })
    };
    let doubled = |parts: Vec<Stmt>| {
        parts.into_iter().flat_map(|part| [twin_of(&part), Some(part)]).flatten().collect_vec()
    };
    edit_stmt(slice, &mut |stmt| {
        let lone = match &mut stmt.kind {
            StmtKind::Block(parts) => return *parts = doubled(std::mem::take(parts)),
            StmtKind::Switch { cases, .. } => {
                return cases
                    .iter_mut()
                    .for_each(|it| it.body = doubled(std::mem::take(&mut it.body)));
            }
            StmtKind::If { yes, no, .. } => [yes].into_iter().chain(no).map(Box::as_mut).collect(),
            StmtKind::Loop(code) => vec![&mut code.body],
            _ => Vec::new(),
        };
        for part in lone.into_iter().filter(|part| twin_of(part).is_some()) {
            *part = draft.block(doubled(vec![part.clone()]));
        }
    });
    draft.program.number(slice);
    twins[&var]
}
