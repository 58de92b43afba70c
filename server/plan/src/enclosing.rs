//! What the code around a loop suggests of its inputs: the ranges of enclosing counters, and the
//! assignments on the way. Only choices rest on this, and no result.

use std::collections::{BTreeSet, HashMap};

use kernlift_analysis::syntax::changed_in;
use kernlift_analysis::{AtomKind, Atoms, Cond, Poly, Trace};
use kernlift_ir::{BinaryOp, Expr, ExprKind, Initializer, Stmt, StmtKind, VarId};
use kernlift_transform::Header;

use crate::Plan;

/// A loop that is worth a kernel has at least this many iterations at times.
const BUSY: i128 = 8;

pub(crate) struct Enclosing {
    /// The trace's, and one for each further variable.
    atoms: Atoms,
    variables: HashMap<VarId, Poly>,
    facts: Vec<Cond>,
}

/// The variables that a statement gives a value, with the values.
fn assignments(stmt: &Stmt) -> Vec<(VarId, &Expr)> {
    match &stmt.kind {
        StmtKind::Declare(all) => all
            .iter()
            .filter_map(|one| match &one.initializer {
                Some(Initializer::Value(value)) => Some((one.var, value)),
                _ => None,
            })
            .collect(),
        StmtKind::Expr(Expr { kind: ExprKind::Assign(target, value), .. }) => {
            Vec::from_iter(target.var().map(|var| (var, &**value)))
        }
        _ => Vec::new(),
    }
}

impl Enclosing {
    pub fn of(trace: &Trace) -> Enclosing {
        let mut found =
            Enclosing { atoms: trace.atoms.clone(), variables: HashMap::new(), facts: Vec::new() };
        for input in trace.input_ids().filter(|&input| trace[input].path.steps.is_empty()) {
            let Some(int) = trace[input].ty.int() else { continue };
            let atom = found.atoms.derived(AtomKind::Input(input), Some(int), true);
            found.variables.insert(trace[input].path.root, atom.into());
        }
        if let Some(body) = trace.program.body(trace.program.entry) {
            found.descend(trace, body);
        }
        found
    }

    /// Gathers the facts on the way from `stmt` to the loop. Gives what may change on that way.
    fn descend(&mut self, trace: &Trace, stmt: &Stmt) -> Option<BTreeSet<VarId>> {
        if stmt.id == trace.selected.id {
            return Some(BTreeSet::new());
        }
        let children = stmt.children();
        let (at, mut changed) = (children.iter().enumerate())
            .find_map(|(at, child)| Some((at, self.descend(trace, child)?)))?;
        if let Some(code) = stmt.as_loop() {
            changed.extend(changed_in(&code.body));
            let header = Header::of(trace.program, stmt);
            let range = header.and_then(|header| self.range(&header, &changed));
            self.facts.extend(range);
            changed.extend(changed_in(stmt));
        }
        for earlier in
            children[..at].iter().rev().filter(|_| matches!(stmt.kind, StmtKind::Block(_)))
        {
            for (var, value) in assignments(earlier) {
                let is_current =
                    !changed.contains(&var) && !value.any(&|node| node.var() == Some(var));
                if let Some(value) = self.value(value, &changed).filter(|_| is_current) {
                    let variable = self.variable(var);
                    self.facts.push(Cond::equal(variable, value));
                }
            }
            changed.extend(changed_in(earlier));
        }
        Some(changed)
    }

    fn variable(&mut self, var: VarId) -> Poly {
        self.variables.entry(var).or_insert_with(|| self.atoms.unknown(None, None).into()).clone()
    }

    fn value(&mut self, expr: &Expr, changed: &BTreeSet<VarId>) -> Option<Poly> {
        expr.ty.int()?;
        match &expr.kind {
            _ if expr.constant().is_some() => expr.constant().map(Poly::from),
            ExprKind::Var(var) => (!changed.contains(var)).then(|| self.variable(*var)),
            ExprKind::Convert { operand, .. } => self.value(operand, changed),
            ExprKind::Binary(op, left, right) => {
                let (left, right) = (self.value(left, changed)?, self.value(right, changed)?);
                match op {
                    BinaryOp::Add => Some(left + right),
                    BinaryOp::Subtract => Some(left - right),
                    BinaryOp::Multiply => Some(left * right),
                    _ => None,
                }
            }
            _ => None,
        }
    }

    fn range(&mut self, header: &Header, changed: &BTreeSet<VarId>) -> Option<Cond> {
        let ExprKind::Binary(op, tested, limit) = &header.condition.kind else { return None };
        tested.as_written().var().filter(|&var| var == header.counter)?;
        let counter = self.value(tested, changed)?;
        let (start, limit) = (self.value(header.start, changed), self.value(limit, changed));
        let (low, high) = match op {
            BinaryOp::Less => (start, limit.map(|limit| limit - 1)),
            BinaryOp::LessEqual => (start, limit),
            BinaryOp::Greater => (limit.map(|limit| limit + 1), start),
            BinaryOp::GreaterEqual => (limit, start),
            _ => return None,
        };
        let above = low.map(|low| Cond::at_least(&counter, low));
        Some(Cond::all(above.into_iter().chain(high.map(|high| Cond::at_least(high, &counter)))))
    }

    /// Whether what is known leaves no room for a condition.
    pub fn rules_out(&self, cond: Cond) -> bool {
        let facts = Cond::all(self.facts.iter().cloned());
        facts != Cond::TRUE && !self.atoms.is_possible(&facts.and(cond))
    }
}

impl Plan<'_> {
    /// Whether the launcher would decline, although the loop has work: its check for conflicts
    /// cannot pass, or those on values cannot where the loop stands.
    pub(crate) fn is_futile(&mut self) -> bool {
        let is_marked = self.trace.program.directives_on(self.trace.selected).next().is_some();
        if !is_marked && self.sharing.is_bound_to_conflict(&mut self.trace) {
            return true;
        }
        if self.conditions().next().is_none() {
            return false;
        }
        let (enclosing, busy) =
            (Enclosing::of(&self.trace), Cond::at_least(&self.levels[0].threads, BUSY));
        let checks = Cond::all(self.conditions().map(|check| check.cond.clone()));
        enclosing.rules_out(busy.clone().and(checks)) && !enclosing.rules_out(busy)
    }
}
