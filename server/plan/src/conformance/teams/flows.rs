//! How values pass from one statement of a parallel region to the next.

use std::collections::BTreeSet;

use kernlift_analysis::syntax::{changed_in, continues, early_exit, same_expr};
use kernlift_analysis::{Surroundings, reads_first};
use kernlift_ir::{
    Construct, Directive, Expr, ExprKind, FuncId, Ownership, Stmt, StmtId, StmtKind, Storage, VarId,
};

use super::Objection;
use super::shares::Counted;
use super::survey::{Kind, NUMBER, Part, Survey, bare, callee, nodes, reached};
use super::variables::Variables;
use crate::LibraryFunction;

/// Something that may differ from one thread to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Variable(VarId),
    Result(FuncId),
    /// Whether, and how often, a thread runs what lies in a frame or a scope.
    Control(StmtId),
}

impl Value {
    pub fn variable(&self) -> Option<VarId> {
        if let Value::Variable(var) = self { Some(*var) } else { None }
    }
}

/// How a part, or one piece of a frame, passes values on.
pub struct Flow<'s, 'p> {
    pub part: &'s Part<'p>,
    pub inputs: BTreeSet<Value>,
    pub outputs: BTreeSet<Value>,
    /// Its outputs differ even where its inputs do not.
    pub is_source: bool,
    /// So do the numbers in them, and not only their addresses.
    pub is_distinct: bool,
    /// It shows how often it is run.
    pub is_counted: bool,
    /// It shows which values it is run with. With the same ones, the threads would race.
    pub has_effects: bool,
}

impl<'s, 'p> Variables<'s, 'p> {
    pub fn all_flows(&self) -> Result<Vec<Flow<'s, 'p>>, Objection> {
        let mut flows = Vec::new();
        for part in &self.survey.parts {
            self.check_waiting(part)?;
            match part.kind {
                Kind::Leader => flows.push(self.leader_flow(part)?),
                _ => flows.extend(self.flows(part)?),
            }
        }
        check_thread_private(self.survey, &flows)?;
        Ok(flows)
    }

    /// The threads run a statement in turn, so none may wait in it for another.
    fn check_waiting(&self, part: &Part<'p>) -> Result<(), Objection> {
        let (survey, program) = (self.survey, self.program);
        if part.kind == Kind::Frame || survey.directive(part.stmt, Construct::Loop).is_some() {
            return Ok(());
        }
        let may_wait = |stmt: &&Stmt| {
            let mut inside = reached(program, stmt).into_iter();
            stmt.as_loop().is_some()
                && Counted::of(program, stmt).is_none()
                && inside.any(|inner| survey.directive(inner, Construct::Exclusive).is_some())
        };
        reached(program, part.stmt).into_iter().find(may_wait).map_or(Ok(()), |found| {
            let deed = format!("may wait for each other at {}", program.place(found.span));
            Err(self.scope(part).team.object(deed))
        })
    }

    /// A variable of the region's `reduction` clause counts as shared, as long as it is only added to.
    fn check_reductions(&self, part: &Part<'p>) -> Result<bool, Objection> {
        let (team, nodes) = (self.scope(part).team, part.nodes());
        let mut is_updated = false;
        for (var, how) in &team.directive.owned {
            let Ownership::Reduction(written) = how else { continue };
            let uses = nodes.iter().filter(|node| node.var() == Some(*var)).count();
            let is_it = |place: &Expr| place.root_variable() == Some(*var);
            let in_updates = part.statements().into_iter().map(|stmt| {
                let StmtKind::Expr(expr) = &stmt.kind else { return 0 };
                match &expr.kind {
                    ExprKind::Update { op, target, .. } | ExprKind::Step { op, target, .. } => {
                        usize::from(is_it(target) && op.symbol() == written)
                    }
                    ExprKind::Assign(target, value) => match &value.kind {
                        ExprKind::Binary(op, old, _) if is_it(target) && same_expr(old, target) => {
                            2 * usize::from(op.symbol() == written)
                        }
                        _ => 0,
                    },
                    _ => 0,
                }
            });
            if in_updates.sum::<usize>() != uses {
                return Err(team.object(format!("each have their own {}", self.program[*var].name)));
            }
            is_updated |= uses > 0;
        }
        Ok(is_updated)
    }

    fn new_flow(&self, part: &'s Part<'p>) -> Flow<'s, 'p> {
        let inputs = part.around.iter().map(|&id| Value::Control(id)).collect();
        Flow {
            part,
            inputs,
            outputs: BTreeSet::new(),
            is_source: false,
            is_distinct: false,
            is_counted: false,
            has_effects: false,
        }
    }

    fn leader_flow(&self, part: &'s Part<'p>) -> Result<Flow<'s, 'p>, Objection> {
        if self.survey.directive(part.stmt, Construct::Loop).is_none() {
            self.check_reductions(part)?;
        }
        let surroundings = Surroundings::within(self.program, self.scope(part).function, part.stmt);
        let mut changed = changed_in(part.stmt);
        changed.extend(part.nodes().into_iter().flat_map(Expr::lent_variables));
        let is_private = |var: VarId| {
            move |on: &Directive| {
                on.discards(var) && on.ownerships(var).all(|how| *how != Ownership::First)
            }
        };
        let is_kept = |var: VarId| {
            self.is_own(part, var)
                && !part.stmt.span.contains(self.program[var].span)
                && !self.program.directives_on(part.stmt).any(is_private(var))
        };
        changed.retain(|&var| {
            is_kept(var)
                && surroundings.is_live(var)
                && !self.program.directives_on(part.stmt).any(|on| on.discards(var))
        });
        let outputs = changed.into_iter().map(Value::Variable).collect();
        let mut flow = Flow { outputs, is_source: true, is_distinct: true, ..self.new_flow(part) };
        let named = part.nodes().into_iter().filter_map(Expr::var).filter(|&var| {
            is_kept(var) && (surroundings.is_exposed(var) || reads_first(&[part.stmt], var))
        });
        flow.inputs.extend(named.map(Value::Variable));
        Ok(flow)
    }

    /// The flow of a part that all threads run, and those into the functions that are scopes.
    fn flows(&self, part: &'s Part<'p>) -> Result<Vec<Flow<'s, 'p>>, Objection> {
        let (program, scope) = (self.program, self.scope(part));
        let (mut flow, mut flows) = (self.new_flow(part), Vec::new());
        let surroundings = Surroundings::within(program, scope.function, part.stmt);
        let own = |var: &VarId| self.is_own(part, *var);
        let is_plain = part.kind == Kind::Plain;
        let mut is_exclusive = self.check_reductions(part)?;
        for node in part.nodes() {
            let is_read = |&var: &VarId| {
                !is_plain || surroundings.is_exposed(var) || reads_first(&[part.stmt], var)
            };
            let is_inner = |var: &VarId| {
                is_plain
                    && !matches!(part.stmt.kind, StmtKind::Declare(_))
                    && part.stmt.span.contains(program[*var].span)
            };
            let is_outer = |var: &VarId| own(var) && !is_inner(var);
            flow.inputs.extend(node.var().filter(is_outer).filter(is_read).map(Value::Variable));
            let stored = node.target().and_then(|place| self.owner(place)).filter(is_outer);
            let stored =
                stored.filter(|var| !is_plain || is_read(var) || surroundings.is_live(*var));
            flow.outputs.extend(stored.map(Value::Variable));
            let Some(function) = callee(node).filter(|&function| self.survey.is_scope(function))
            else {
                continue;
            };
            let definition = program[function].definition.as_ref().expect("a scope has a body");
            flow.inputs.insert(Value::Result(function));
            flows.push(Flow {
                outputs: [Value::Control(definition.body.id)].into(),
                ..self.new_flow(part)
            });
            for (&parameter, argument) in definition.parameters.iter().zip(node.operands()) {
                let mut passing = self.new_flow(part);
                passing.outputs.insert(Value::Variable(parameter));
                argument.walk(&mut |inner| {
                    passing.inputs.extend(inner.var().filter(own).map(Value::Variable));
                    passing.is_source |= callee(inner).is_some();
                });
                passing.is_distinct = passing.is_source;
                flows.push(passing);
            }
        }
        for expr in part.statements().into_iter().flat_map(Stmt::expressions) {
            let lent = expr.lent_variables().into_iter().filter(own).collect::<Vec<_>>();
            flow.is_source |= !lent.is_empty();
            flow.outputs.extend(
                lent.into_iter()
                    .filter(|var| !part.stmt.span.contains(program[*var].span))
                    .map(Value::Variable),
            );
        }
        if let StmtKind::Declare(all) = &part.stmt.kind {
            let given = all.iter().filter(|one| one.initializer.is_some());
            flow.outputs.extend(given.map(|one| Value::Variable(one.var)));
        }
        let called = part.nodes().into_iter().filter(|node| !self.only_sets_own(part, node));
        let called = called.filter_map(callee).filter(|&function| !self.survey.is_scope(function));
        let in_callees = called
            .filter_map(|function| program.body(function))
            .flat_map(|body| reached(program, body));
        let statements = part.statements().into_iter().map(|stmt| (stmt, false));
        for (stmt, is_in_callee) in statements.chain(in_callees.map(|stmt| (stmt, true))) {
            is_exclusive |= self.survey.directive(stmt, Construct::Exclusive).is_some();
            if let StmtKind::Unsupported(found) = &stmt.kind {
                return Err(scope.team.object(format!(
                    "each run {}, where {}",
                    program.place(stmt.span),
                    found.reason
                )));
            }
            nodes(stmt)
                .into_iter()
                .try_for_each(|node| self.add_effect(&mut flow, node, is_in_callee))?;
        }
        flow.is_source |= is_exclusive;
        flow.is_distinct |= is_exclusive;
        flow.is_counted |= is_exclusive && flow.has_effects;
        let jumps = match part.kind {
            Kind::Frame => matches!(part.stmt.kind, StmtKind::Return(_)),
            _ => early_exit(part.stmt).is_some() || continues(part.stmt),
        };
        if jumps {
            flow.outputs.insert(Value::Result(scope.function));
            let is_last = scope.stmt.children().last().is_some_and(|last| last.id == part.stmt.id);
            flow.outputs
                .extend(part.around.iter().filter(|_| !is_last).map(|&id| Value::Control(id)));
        }
        flow.outputs.extend(
            (part.kind == Kind::Frame && !matches!(part.stmt.kind, StmtKind::Block(_)))
                .then_some(Value::Control(part.stmt.id)),
        );
        flows.push(flow);
        Ok(flows)
    }

    fn add_effect(
        &self,
        flow: &mut Flow,
        node: &Expr,
        is_in_callee: bool,
    ) -> Result<(), Objection> {
        let (program, team) = (self.program, self.scope(flow.part).team);
        let is_own = |var: &VarId| match is_in_callee {
            true => program[*var].storage != Storage::Static,
            false => self.is_own(flow.part, *var),
        };
        if let Some(place) = node.target() {
            flow.has_effects |= self.owner(place).filter(is_own).is_none() && !self.is_silent(node);
        }
        if let ExprKind::Unsupported(found) = &node.kind {
            return Err(team.object(format!(
                "each run {}, where {}",
                program.place(node.span),
                found.reason
            )));
        }
        let Some(function) = callee(node).filter(|&function| program.body(function).is_none())
        else {
            return Ok(());
        };
        let freed = node.operands().first().and_then(|given| bare(given).var()).filter(is_own);
        match (&*program[function].name, freed) {
            (NUMBER, _) => (flow.is_source, flow.is_distinct) = (true, true),
            ("malloc" | "calloc", _) => flow.is_source = true,
            (name, _) if name.starts_with("omp_") => {}
            ("free", Some(var)) if !is_in_callee => _ = flow.outputs.insert(Value::Variable(var)),
            ("free" | "assert" | "exit" | "abort" | "memcmp", _) => flow.has_effects = true,
            (name, _) if LibraryFunction::named(name).is_some() => flow.is_counted = true,
            (name, _) => {
                return Err(team.object(format!("each call {name}, so that their number matters")));
            }
        }
        Ok(())
    }
}

/// The values that may differ between the threads of a team.
pub fn varying(survey: &Survey, flows: &[Flow]) -> BTreeSet<Value> {
    let mut varying: BTreeSet<_> =
        survey.per_thread.keys().map(|&var| Value::Variable(var)).collect();
    loop {
        let known = varying.len();
        for flow in flows {
            // A part that is repeated must not change what the threads have in common.
            let is_alike = !flow.is_source
                && !flow.is_counted
                && flow.inputs.is_disjoint(&varying)
                && flow
                    .outputs
                    .iter()
                    .all(|value| !matches!(value, Value::Variable(_)) || !varying.contains(value));
            varying.extend(flow.outputs.iter().filter(|_| !is_alike));
        }
        if varying.len() == known {
            return varying;
        }
    }
}

/// Generated code cannot reach the followers' own `threadprivate` variables.
fn check_thread_private(survey: &Survey, flows: &[Flow]) -> Result<(), Objection> {
    for flow in flows {
        let team = survey.scopes[&flow.part.scope].team;
        let is_shared_out = survey.directive(flow.part.stmt, Construct::Loop).is_some();
        let code = is_shared_out.then(|| reached(survey.program, flow.part.stmt));
        let in_loop: Vec<_> = code.into_iter().flatten().flat_map(nodes).collect();
        for (&var, _) in survey.per_thread.iter().filter(|(_, is_lasting)| **is_lasting) {
            // The plan tells what is read through a pointer.
            let sets = |node: &&Expr| {
                node.target().and_then(Expr::root_variable) == Some(var)
                    || node.lent_variables().contains(&var)
            };
            if survey.program[var].ty.pointee().is_none()
                && in_loop.iter().any(|node| node.var() == Some(var))
                && !in_loop.iter().any(sets)
            {
                let name = &survey.program[var].name;
                return Err(team.object(format!("each read their own {name}, which may differ")));
            }
            let is_copied = team.directive.ownerships(var).any(|how| *how == Ownership::CopiedIn);
            if is_copied
                || (flow.part.kind != Kind::Leader && flow.outputs.contains(&Value::Variable(var)))
            {
                let name = &survey.program[var].name;
                return Err(
                    team.object(format!("each set their own {name}, which a later team may read"))
                );
            }
        }
    }
    Ok(())
}
