//! Whether a thread's own variables show how a loop's iterations were split among the threads.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::changed_in;
use kernlift_analysis::{Analysis, Role, analyse};
use kernlift_ir::{BinaryOp, Construct, Expr, ExprKind, Program, StmtKind, VarId};

use super::flows::{Flow, Value};
use super::survey::{Kind, NUMBER, Part, bare, callee};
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

/// The pointers through which a part stores, or that it gives to a function.
fn given_pointers(part: &Part) -> BTreeSet<VarId> {
    let mut found = BTreeSet::new();
    for node in part.nodes() {
        found.extend(node.target().and_then(base_pointer));
        for given in node.operands().into_iter().filter(|_| callee(node).is_some()) {
            let mut waiting = vec![given];
            while let Some(inner) = waiting.pop() {
                match &inner.kind {
                    _ if inner.ty.pointee().is_none() => {}
                    ExprKind::Var(var) => _ = found.insert(*var),
                    ExprKind::AddressOf(place) | ExprKind::Decay(place) => {
                        found.extend(base_pointer(place))
                    }
                    _ => waiting.extend(inner.operands()),
                }
            }
        }
    }
    found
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
                        // What only some threads overwrite depends on the split.
                        let is_whole = part.kind != Kind::Leader
                            && place.var().is_some()
                            && matches!(&part.stmt.kind, StmtKind::Expr(all) if all.id == node.id);
                        known += usize::from(is_it(place) && (is_run_alike || is_whole));
                        continue;
                    }
                    _ => {
                        known += usize::from(
                            self.only_resets(node, var)
                                && (is_run_alike || self.survey.is_call_of(node, "free")),
                        );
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

    /// Whether each iteration of a shared loop sets all that it reads of a thread's array.
    fn is_work_area(&self, part: &Part<'p>, var: VarId) -> bool {
        let is_own_memory = self.program[var].ty.pointee().is_none()
            || self.allocations.contains(&var)
            || self.survey.per_thread.contains_key(&var);
        let (entry, viewpoint) = (self.scope(part).function, self.program[self.program.entry].span);
        let view = Program { entry, viewpoint: Some(viewpoint), ..self.program.clone() };
        is_own_memory
            && analyse(&view, part.stmt).is_ok_and(
                |Analysis { trace, sharing, scalars, .. }| {
                    let is_set_first = |input| {
                        scalars
                            .get(&input)
                            .is_some_and(|found| matches!(found.role, Role::Private { .. }))
                    };
                    let is_filled = |object| {
                        trace.accesses_of(object).all(|(_, access)| access.writes)
                            || sharing.is_copied(object)
                                && !sharing.partly_written.contains_key(&object)
                    };
                    let numbers = trace.input_ids().filter(|&input| {
                        trace[input].path.root == var && trace[input].ty.is_arithmetic()
                    });
                    let arrays = trace.object_ids().filter(|&object| {
                        trace.root(object) == var && trace[object].scalar().is_none()
                    });
                    numbers.into_iter().all(is_set_first) && arrays.into_iter().all(is_filled)
                },
            )
    }

    /// Whether a part other than `shared` may read what that loop leaves in a thread's allocation.
    fn is_read_later(&self, shared: &Part<'p>, var: VarId) -> bool {
        let parts = &self.survey.parts;
        let is_in_loop =
            |frame: &Part| frame.stmt.as_loop().is_some() && shared.around.contains(&frame.stmt.id);
        let start = parts.iter().position(|it| it.stmt.id == shared.stmt.id || is_in_loop(it));
        parts.iter().skip(start.unwrap_or(0)).filter(|it| it.stmt.id != shared.stmt.id).any(
            |part| {
                let nodes = part.nodes();
                let is_blind = |node: &&&Expr| match &node.kind {
                    ExprKind::Assign(place, _) => self.owner(place) == Some(var),
                    _ => self.only_resets(node, var),
                };
                let uses = nodes.iter().filter(|node| node.var() == Some(var)).count();
                uses > nodes.iter().filter(is_blind).count()
                    && !(self.is_shared_out(part) && self.is_work_area(part, var))
            },
        )
    }

    /// The values that hold or lead to other numbers in one thread than in the next, whatever `shared` does.
    fn distinct(
        &self,
        shared: &Part,
        flows: &[Flow],
        varying: &BTreeSet<Value>,
    ) -> BTreeSet<Value> {
        let mut distinct = BTreeSet::new();
        loop {
            let known = distinct.len();
            for flow in flows.iter().filter(|flow| flow.part.stmt.id != shared.stmt.id) {
                if flow.is_distinct || flow.is_counted || !flow.inputs.is_disjoint(&distinct) {
                    let filled = given_pointers(flow.part).into_iter().map(Value::Variable);
                    distinct.extend(filled.filter(|value| varying.contains(value)));
                    distinct.extend(&flow.outputs);
                }
            }
            if distinct.len() == known {
                return distinct;
            }
        }
    }

    /// Whether the result of a shared loop depends on which thread's variables each iteration finds.
    pub fn shows_split(
        &self,
        flow: &Flow<'_, 'p>,
        flows: &[Flow],
        varying: &BTreeSet<Value>,
    ) -> bool {
        let (part, nodes) = (flow.part, flow.part.nodes());
        let lent = BTreeSet::from_iter(nodes.iter().flat_map(|node| node.lent_variables()));
        let changed = &(&changed_in(part.stmt) | &lent) | &given_pointers(part);
        let distinct = self.distinct(part, flows, varying);
        let is_read_outside_loops = |value: &Value| {
            let mut readers = flows.iter().filter(|other| other.inputs.contains(value));
            readers.any(|other| self.survey.directive(other.part.stmt, Construct::Loop).is_none())
        };
        flow.inputs.union(&flow.outputs).any(|value| {
            let Some(var) = value.variable() else { return false };
            if !changed.contains(&var) {
                return varying.contains(value);
            }
            let is_input = flow.inputs.contains(value);
            // The plan tells what an iteration leaves to the next in an array, or behind an address.
            let is_carried =
                is_input && self.program[var].ty.is_arithmetic() && !lent.contains(&var);
            !self.is_partial_result(var, flows, varying)
                && (is_carried
                    || flow.outputs.contains(value) && is_read_outside_loops(value)
                    || self.allocations.contains(&var) && self.is_read_later(part, var)
                    || is_input && distinct.contains(value) && !self.is_work_area(part, var))
        })
    }
}
