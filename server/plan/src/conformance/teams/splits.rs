//! Whether a thread's own variables show how a loop's iterations were split among the threads.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::changed_in;
use kernlift_ir::{BinaryOp, Construct, Expr, ExprKind, VarId};

use super::flows::{Flow, Value};
use super::survey::{Kind, NUMBER, Part, bare};
use super::variables::{Variables, addition, base_pointer};

/// The operator of an [`addition`], with `-` as `+`.
fn operator(node: &Expr) -> Option<BinaryOp> {
    let op = match &node.kind {
        ExprKind::Update { op, .. } | ExprKind::Step { op, .. } => *op,
        ExprKind::Assign(_, sum) => match sum.kind {
            ExprKind::Binary(op, ..) => op,
            _ => return None,
        },
        _ => return None,
    };
    Some(if op == BinaryOp::Subtract { BinaryOp::Add } else { op })
}

fn mentions(expr: &Expr, var: VarId) -> usize {
    let mut count = 0;
    expr.walk(&mut |node| count += usize::from(node.var() == Some(var)));
    count
}

impl<'p> Variables<'_, 'p> {
    fn is_shared_out(&self, part: &Part<'p>) -> bool {
        self.survey.directive(part.stmt, Construct::Loop).is_some()
    }

    /// Whether all that the threads do with a variable is to set it, add to it, and add it to another
    /// of its type, always with one operator. The total is then the same however it was split.
    fn is_partial_result(&self, var: VarId, flows: &[Flow], varying: &BTreeSet<Value>) -> bool {
        let (mut operators, mut uses, mut known) = (BTreeSet::new(), 0, 0);
        let is_it = |place: &Expr| self.owner(place) == Some(var);
        for part in &self.survey.parts {
            let inputs = flows.iter().filter(|flow| flow.part.stmt.id == part.stmt.id);
            let mut inputs = inputs.flat_map(|flow| flow.inputs.intersection(varying));
            let is_run_alike = part.kind != Kind::Leader
                && inputs.all(|value| {
                    value
                        .variable()
                        .is_some_and(|other| other == var || self.constants.contains_key(&other))
                })
                && part.nodes().into_iter().all(|node| !self.survey.is_call_of(node, NUMBER));
            for node in part.nodes() {
                uses += usize::from(node.var() == Some(var));
                let (place, value) = match (&node.kind, addition(node)) {
                    (_, Some((place, value))) => (place, Some(value)),
                    (ExprKind::Step { target, .. }, _) => (&**target, None),
                    (ExprKind::Assign(place, _), _) if !self.is_shared_out(part) => {
                        known += usize::from(is_it(place));
                        continue;
                    }
                    _ => {
                        known += usize::from(self.only_resets(node, var));
                        continue;
                    }
                };
                let is_merged = value.is_some_and(|value| {
                    is_run_alike
                        && is_it(value)
                        && value.ty.int() == place.ty.int()
                        && value.ty.same_as(&place.ty)
                });
                let is_plain = place.ty.float().is_some()
                    || value.is_none_or(|value| bare(value).ty.int().is_some());
                if is_plain && (is_it(place) || is_merged) {
                    let repeats = 1 + usize::from(matches!(node.kind, ExprKind::Assign(..)));
                    known += usize::from(is_it(place)) * repeats + usize::from(is_merged);
                    operators.extend(operator(node).map(BinaryOp::symbol));
                }
            }
        }
        operators.len() <= 1 && known == uses
    }

    /// Whether a call clears or frees a variable.
    fn only_resets(&self, node: &Expr, var: VarId) -> bool {
        super::variables::cleared(self.program, node) == Some(var)
            || self.survey.is_call_of(node, "free") && mentions(node, var) == 1
    }

    /// Whether the result of a shared loop depends on which thread's variables each iteration finds.
    pub fn shows_split(
        &self,
        flow: &Flow<'_, 'p>,
        flows: &[Flow],
        varying: &BTreeSet<Value>,
    ) -> bool {
        let (part, nodes) = (flow.part, flow.part.nodes());
        let mut changed = changed_in(part.stmt);
        for node in &nodes {
            changed.extend(node.lent_variables());
            changed.extend(node.target().and_then(base_pointer));
            if matches!(node.kind, ExprKind::Call(..)) {
                let given = node.operands().into_iter().map(bare);
                changed.extend(given.filter(|it| it.ty.pointee().is_some()).filter_map(Expr::var));
            }
        }
        let is_read_outside_loops = |value: &Value| {
            let mut readers = flows.iter().filter(|other| other.inputs.contains(value));
            readers.any(|other| self.survey.directive(other.part.stmt, Construct::Loop).is_none())
        };
        flow.inputs.union(&flow.outputs).any(|value| {
            let Some(var) = value.variable() else { return false };
            // The plan tells what becomes of an array, or of a variable that is passed by address.
            let is_carried = flow.inputs.contains(value)
                && self.program[var].ty.is_arithmetic()
                && !nodes.iter().any(|node| node.lent_variables().contains(&var));
            match changed.contains(&var) {
                false => varying.contains(value),
                true => {
                    (is_carried || flow.outputs.contains(value) && is_read_outside_loops(value))
                        && !self.is_partial_result(var, flows, varying)
                }
            }
        })
    }
}
