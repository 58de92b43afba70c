//! Roughly how much work each step has, from what is known before the block.

use std::collections::HashMap;

use kernlift_analysis::syntax::settled_branch;
use kernlift_ir::{BinaryOp, Expr, ExprKind, FuncId, Initializer, Stmt, StmtKind, VarId};

use super::loops::{Header, changed_in};
use super::{Block, Callee, Passing};
use crate::balance::{CALL, TYPICAL_COUNT};

/// A formula with more terms than this is cut short.
const MOST_TERMS: usize = 24;
/// With more kinds of work than this, the steps are left to judge for themselves.
const MOST_ESTIMATES: usize = 256;
/// A function is estimated for this many different arguments. Further calls count like the last of them.
const MOST_CONTEXTS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Amount {
    Number(i128),
    /// An integer variable from outside, as it is before the block.
    Variable(VarId),
    Operation(BinaryOp, Box<Amount>, Box<Amount>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Estimate {
    /// How often the step runs, if each loop whose header does not say so runs once.
    pub repeats: Amount,
    /// The operations of one run.
    pub work: Amount,
}

impl Amount {
    fn with(self, op: BinaryOp, other: Amount) -> Amount {
        use {Amount::Number, BinaryOp::*};
        match (op, self, other) {
            (Divide, own, Number(0 | 1))
            | (Add | Subtract, own, Number(0))
            | (Multiply, own, Number(1)) => own,
            (Add, Number(0), own) | (Multiply, Number(1), own) => own,
            (_, Number(a), Number(b)) => {
                Number(op.apply(a, b).unwrap_or(a).clamp(-1 << 60, 1 << 60))
            }
            // What is added to a size hardly matters.
            (Add | Subtract, own, Number(-8..=8)) | (Add, Number(-8..=8), own) => own,
            (Add, a, b) if a == b => Number(2).with(Multiply, a),
            (Multiply, Number(a), Amount::Operation(Multiply, b, rest))
                if matches!(*b, Number(_)) =>
            {
                Number(a).with(Multiply, *b).with(Multiply, *rest)
            }
            (Add | Multiply, a, b)
                if a.terms() < b.terms() && a.terms() + b.terms() > MOST_TERMS =>
            {
                b
            }
            (_, a, b) if a.terms() + b.terms() > MOST_TERMS => a,
            (_, a, b) => Amount::Operation(op, a.into(), b.into()),
        }
    }

    fn terms(&self) -> usize {
        match self {
            Amount::Operation(_, left, right) => left.terms() + right.terms(),
            _ => 1,
        }
    }
}

/// The lowest and the highest value of each local variable of which these are known.
type Known = HashMap<VarId, [Amount; 2]>;

struct Estimator<'b, 'p> {
    block: &'b Block<'p>,
    /// What is known of the variables from outside.
    outer: Known,
    steps: Summaries<Vec<Estimate>>,
    work: Summaries<Amount>,
}

/// What one call of a function amounts to, for each of the contexts that it has been estimated in.
struct Summaries<T>(HashMap<FuncId, Vec<(Known, T)>>);

impl<T: Clone> Summaries<T> {
    fn get(&self, function: FuncId, known: &Known) -> Option<T> {
        let all = self.0.get(&function)?;
        let found = all.iter().find(|(context, _)| context == known).or(all.get(MOST_CONTEXTS - 1));
        found.map(|(_, summary)| summary.clone())
    }

    fn keep(&mut self, function: FuncId, known: Known, summary: T) -> T {
        self.0.entry(function).or_default().push((known, summary.clone()));
        summary
    }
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
    pub(super) fn estimate(&self) -> Option<Vec<Estimate>> {
        let is_settled =
            |var: VarId| self.statements.iter().all(|stmt| !changed_in(stmt).contains(&var));
        let outer = self.variables.iter().filter(|(var, passing)| {
            matches!(passing, Passing::In | Passing::Shared)
                && self.program[**var].ty.int().is_some()
                && is_settled(**var)
        });
        let mut known: Known =
            outer.map(|(&var, _)| (var, [0, 1].map(|_| Amount::Variable(var)))).collect();
        let (steps, work) = (Summaries(HashMap::new()), Summaries(HashMap::new()));
        let mut estimator = Estimator { block: self, outer: known.clone(), steps, work };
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

impl<'p> Estimator<'_, 'p> {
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
        let stride = header.step().operands().get(1).and_then(|by| by.constant()).unwrap_or(1);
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
        for own in self.block.program[function].definition.iter() {
            own.body.walk_exprs(&mut |node| {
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
                let (Ok(own), Some(Callee::Copied)) =
                    (&self.block.program[*callee].definition, self.block.callees.get(callee))
                else {
                    return;
                };
                let given = own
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

    fn body(&self, function: FuncId) -> Option<&'p Stmt> {
        self.block.program[function].definition.as_ref().ok().map(|own| &own.body)
    }

    /// Fails where the number of a step's iterations cannot be told.
    fn host(&mut self, function: FuncId, stmt: &Stmt, known: &mut Known) -> Option<Vec<Estimate>> {
        let block = self.block;
        if let Some(step) = block.step_at(stmt) {
            self.count(stmt, known)?;
            let stages = block.steps[step].stages.iter();
            let lanes =
                stages.map(|own| own.on_cpu.as_ref().unwrap_or(&own.plan).host_lanes()).min()?;
            let work =
                self.work(function, stmt, known).with(BinaryOp::Divide, Amount::Number(lanes));
            return Some(vec![Estimate { repeats: Amount::Number(1), work }]);
        }
        if let Some(branch) = settled_branch(stmt) {
            return branch.map_or(Some(Vec::new()), |branch| self.host(function, branch, known));
        }
        self.declare(function, stmt, known);
        let (repeats, mut all) = (self.count(stmt, known).unwrap_or(Amount::Number(1)), Vec::new());
        for (callee, given) in self.calls(stmt, known) {
            let steps = self.steps.get(callee, &given).or_else(|| {
                let steps = self.host(callee, self.body(callee)?, &mut given.clone())?;
                Some(self.steps.keep(callee, given, steps))
            });
            add(&mut all, steps?, &repeats)?;
        }
        for child in stmt.children() {
            add(&mut all, self.host(function, child, known)?, &repeats)?;
        }
        Some(all)
    }

    fn work(&mut self, function: FuncId, stmt: &Stmt, known: &mut Known) -> Amount {
        self.declare(function, stmt, known);
        let count = stmt.as_loop().map_or(Amount::Number(1), |_| {
            self.count(stmt, known).unwrap_or(Amount::Number(TYPICAL_COUNT))
        });
        let mut operations = 0;
        for expr in stmt.expressions() {
            expr.walk(&mut |node| {
                operations += if matches!(node.kind, ExprKind::Builtin(..)) {
                    CALL
                } else {
                    i128::from(node.operands().len() > 1)
                };
            });
        }
        let mut parts = vec![Amount::Number(operations)];
        for (callee, given) in self.calls(stmt, known) {
            parts.extend(self.work.get(callee, &given).or_else(|| {
                let work = self.work(callee, self.body(callee)?, &mut given.clone());
                Some(self.work.keep(callee, given, work))
            }));
        }
        parts.extend(stmt.children().into_iter().map(|child| self.work(function, child, known)));
        // Beside a loop whose count varies, a fixed amount hardly matters.
        let (fixed, open): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| matches!(part, Amount::Number(_)));
        let parts = if open.is_empty() { fixed } else { open };
        let total =
            parts.into_iter().fold(Amount::Number(0), |all, part| all.with(BinaryOp::Add, part));
        total.with(BinaryOp::Multiply, count)
    }
}
