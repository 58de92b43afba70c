//! Roughly how much work each step has, from what is known before the block.

use std::collections::HashMap;

use kernlift_analysis::syntax::{changed_in, settled_branch};
use kernlift_analysis::{AtomId, AtomKind, Poly};
use kernlift_ir::{BinaryOp, Expr, ExprKind, FuncId, Initializer, Stmt, StmtKind, VarId};
use kernlift_transform::Header;

use super::{Amount, TYPICAL_COUNT, Work};
use crate::{Block, Callee, Passing, Plan, Step};

/// With more kinds of work than this, the steps are left to judge for themselves.
const MOST_ESTIMATES: usize = 256;
/// A function is estimated for this many different arguments. Further calls count like the last of them.
const MOST_CONTEXTS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// How often the step runs, if each loop whose header does not say so runs once.
    pub repeats: Amount,
    /// The operations of one run.
    pub work: Amount,
}

/// The lowest and the highest value of each local variable of which these are known.
type Known = HashMap<VarId, [Amount; 2]>;

struct Estimator<'b, 'p> {
    block: &'b Block<'p>,
    /// What is known of the variables from outside.
    outer: Known,
    /// What one call of a function amounts to, for each of the contexts that it has been estimated in.
    summaries: HashMap<FuncId, Vec<(Known, Vec<Estimate>)>>,
}

/// Adds what runs `repeats` times. Steps with the same work count as one that runs more often.
fn add(all: &mut Vec<Estimate>, parts: Vec<Estimate>, repeats: &Amount) -> Option<()> {
    for part in parts {
        let repeats = repeats.clone().with(BinaryOp::Multiply, part.repeats);
        match all.iter_mut().find(|known| known.work == part.work) {
            Some(known) => known.repeats = known.repeats.clone().with(BinaryOp::Add, repeats),
            None => all.push(Estimate { repeats, work: part.work }),
        }
    }
    (all.len() <= MOST_ESTIMATES).then_some(())
}

impl Block<'_> {
    /// Whether a step's launches share an inspection: it reads no result, or a checked kernel takes over.
    pub fn shares_inspection(&self, plan: &Plan) -> bool {
        let is_steady = !plan.fetches_as_it_inspects() && self.fetched_to_inspect(plan).is_empty();
        !plan.has_rows() && !self.needs_results(plan) && (is_steady || !plan.may_recall())
    }

    pub(crate) fn estimate(&self) -> Option<Vec<Estimate>> {
        let is_settled =
            |var: VarId| self.statements.iter().all(|stmt| !changed_in(stmt).contains(&var));
        let outer = self.variables.iter().filter(|(var, passing)| {
            matches!(passing, Passing::In | Passing::Shared | Passing::Linked)
                && self.program[**var].ty.int().is_some()
                && is_settled(**var)
        });
        let mut known: Known =
            outer.map(|(&var, _)| (var, [0, 1].map(|_| Amount::Variable(var)))).collect();
        let mut estimator =
            Estimator { block: self, outer: known.clone(), summaries: HashMap::new() };
        let mut all = Vec::new();
        for stmt in &self.statements {
            add(
                &mut all,
                estimator.host(self.program.entry, stmt, &mut known)?,
                &Amount::Number(1),
            )?;
        }
        Some(all)
    }
}

fn bounds(expr: &Expr, known: &Known) -> Option<[Amount; 2]> {
    if let Some(value) = expr.constant() {
        return Some([Amount::Number(value), Amount::Number(value)]);
    }
    match &expr.kind {
        ExprKind::Var(var) => known.get(var).cloned(),
        ExprKind::Convert { operand, .. } => bounds(operand, known),
        &ExprKind::Binary(
            op @ (BinaryOp::Add | BinaryOp::Subtract | BinaryOp::Multiply | BinaryOp::Divide),
            ref left,
            ref right,
        ) => {
            let ([low, high], mut other) = (bounds(left, known)?, bounds(right, known)?);
            if op == BinaryOp::Divide && right.constant().is_none() {
                return None;
            }
            if op == BinaryOp::Subtract {
                other.reverse();
            }
            let [first, second] = other;
            Some([low.with(op, first), high.with(op, second)])
        }
        _ => None,
    }
}

impl Plan<'_> {
    /// The lowest or the highest value of an atom.
    fn atom_bound(&self, atom: AtomId, known: &Known, is_highest: bool) -> Option<Amount> {
        match &self.trace.atoms[atom].kind {
            AtomKind::Input(input) => {
                let path = Some(&self.trace[*input].path).filter(|path| path.steps.is_empty())?;
                Some(known.get(&path.root)?[usize::from(is_highest)].clone())
            }
            AtomKind::Floor(dividend, divisor) => {
                let dividend = self.bound(dividend, known, is_highest)?;
                Some(dividend.with(BinaryOp::Divide, Amount::Number(divisor.constant()?)))
            }
            _ => None,
        }
    }

    /// The same for a formula, if no atom is negative.
    fn bound(&self, poly: &Poly, known: &Known, is_highest: bool) -> Option<Amount> {
        let (added, taken): (Vec<_>, Vec<_>) = poly.terms().partition(|(_, factor)| *factor > 0);
        added.into_iter().chain(taken).try_fold(Amount::Number(0), |sum, (atoms, factor)| {
            let term = atoms.iter().try_fold(Amount::Number(factor.abs()), |product, &atom| {
                let value = self.atom_bound(atom, known, is_highest == (factor > 0))?;
                Some(product.with(BinaryOp::Multiply, value))
            })?;
            Some(sum.with(if factor > 0 { BinaryOp::Add } else { BinaryOp::Subtract }, term))
        })
    }

    /// The most work that the loop has. `None` if its number of iterations cannot be told. An
    /// inspection is left out, as a block recalls what that has found.
    fn work_within(&self, known: &Known) -> Option<Amount> {
        let Work { operations, counts } = self.serial_work();
        let inner = counts
            .iter()
            .map(|count| self.bound(count, known, true).unwrap_or(Amount::Number(TYPICAL_COUNT)));
        let counts = inner.chain([self.bound(&self.levels[0].threads, known, true)?]);
        Some(
            counts
                .fold(Amount::Number(operations), |all, count| all.with(BinaryOp::Multiply, count)),
        )
    }
}

impl Estimator<'_, '_> {
    /// The most iterations that a loop has. Notes the values of its counter.
    fn count(&self, stmt: &Stmt, known: &mut Known) -> Option<Amount> {
        let header = Header::of(self.block.program, stmt)?;
        known.remove(&header.counter);
        let ExprKind::Binary(op, counter, limit) = &header.condition.kind else { return None };
        counter.as_written().var().filter(|&var| var == header.counter)?;
        let (start, limit) = (bounds(header.start, known)?, bounds(limit, known)?);
        let ([low, _], [_, high]) = match op {
            BinaryOp::Less | BinaryOp::LessEqual => (start, limit),
            BinaryOp::Greater | BinaryOp::GreaterEqual => (limit, start),
            _ => return None,
        };
        known.insert(header.counter, [low.clone(), high.clone()]);
        let stride = header.step.operands().get(1).and_then(|by| by.constant()).unwrap_or(1);
        Some(
            high.with(BinaryOp::Subtract, low).with(BinaryOp::Divide, Amount::Number(stride.abs())),
        )
    }

    /// Notes the variables that a statement declares and that `function` never changes.
    fn declare(&self, function: FuncId, stmt: &Stmt, known: &mut Known) {
        let StmtKind::Declare(declarations) = &stmt.kind else { return };
        for found in declarations.iter().filter(|found| self.is_fixed(function, found.var)) {
            if let Some(Initializer::Value(value)) = &found.initializer {
                known.extend(bounds(value, known).map(|both| (found.var, both)));
            }
        }
    }

    fn is_fixed(&self, function: FuncId, var: VarId) -> bool {
        let mut is_assigned = false;
        if let Some(body) = self.block.program.body(function) {
            body.walk_exprs(&mut |node| {
                is_assigned |= node.target().and_then(Expr::var) == Some(var)
            });
        }
        !is_assigned
    }

    /// The calls of copied functions in a statement's own expressions, with what each callee knows.
    fn calls(&self, stmt: &Stmt, known: &Known) -> Vec<(FuncId, Known)> {
        let mut found = Vec::new();
        for expr in stmt.expressions() {
            expr.walk(&mut |node| {
                let ExprKind::Call(callee, arguments) = &node.kind else { return };
                let (Ok(definition), Some(Callee::Copied)) =
                    (&self.block.program[*callee].definition, self.block.callees.get(callee))
                else {
                    return;
                };
                let given = definition
                    .parameters
                    .iter()
                    .zip(arguments)
                    .filter(|(var, _)| self.is_fixed(*callee, **var));
                let given =
                    given.filter_map(|(&var, argument)| Some((var, bounds(argument, known)?)));
                found.push((*callee, self.outer.clone().into_iter().chain(given).collect()));
            });
        }
        found
    }

    fn summary(&mut self, function: FuncId, known: Known) -> Option<Vec<Estimate>> {
        let all = self.summaries.entry(function).or_default();
        let found =
            all.iter().find(|(context, _)| *context == known).or(all.get(MOST_CONTEXTS - 1));
        if let Some((_, summary)) = found {
            return Some(summary.clone());
        }
        let summary =
            self.host(function, self.block.program.body(function)?, &mut known.clone())?;
        self.summaries.entry(function).or_default().push((known, summary.clone()));
        Some(summary)
    }

    /// Fails where the number of a step's iterations cannot be told.
    fn host(&mut self, function: FuncId, stmt: &Stmt, known: &mut Known) -> Option<Vec<Estimate>> {
        let block = self.block;
        if let Some(step) = block.step_at(stmt) {
            let Step { stages, separable, .. } = &block.steps[step];
            let as_written = separable.as_ref().or(stages[0].on_cpu.as_ref());
            let work = as_written.unwrap_or(&stages[0].plan).work_within(known)?;
            return Some(vec![Estimate { repeats: Amount::Number(1), work }]);
        }
        if let Some(branch) = settled_branch(stmt) {
            return branch.map_or(Some(Vec::new()), |branch| self.host(function, branch, known));
        }
        self.declare(function, stmt, known);
        let (repeats, mut all) = (self.count(stmt, known).unwrap_or(Amount::Number(1)), Vec::new());
        for (callee, given) in self.calls(stmt, known) {
            add(&mut all, self.summary(callee, given)?, &repeats)?;
        }
        for child in stmt.children() {
            add(&mut all, self.host(function, child, known)?, &repeats)?;
        }
        Some(all)
    }
}
