//! The variables of which each thread of a team has its own, and what its followers hold in them.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_analysis::syntax::{changed_in, declared, has, is_pure, same_expr};
use kernlift_ir::{
    BinaryOp, Expr, ExprKind, Initializer, Ownership, Program, StmtId, StmtKind, Storage, VarId,
};

use super::survey::{Kind, Part, Scope, Survey, bare, callee, nodes};

/// What every follower finds in all of a variable.
#[derive(Clone, Copy)]
pub enum Constant<'p> {
    Zero,
    Other(&'p Expr),
}

fn is_zero(expr: &Expr) -> bool {
    matches!(bare(expr).kind, ExprKind::Int { value: 0, .. })
        || matches!(bare(expr).kind, ExprKind::Float { value, .. } if value.to_bits() == 0)
}

fn constant(value: &Expr) -> Option<Constant<'_>> {
    let varies = |node: &Expr| {
        matches!(
            node.kind,
            ExprKind::Var(_) | ExprKind::Call(..) | ExprKind::Unsupported(_) | ExprKind::Literal(_)
        )
    };
    let is_fixed = value.ty.is_arithmetic() && !value.any(&varies);
    is_fixed.then(|| if is_zero(value) { Constant::Zero } else { Constant::Other(value) })
}

/// The variable that a call fills with zeros, as `memset` does.
pub fn cleared(program: &Program, node: &Expr) -> Option<VarId> {
    let ExprKind::Call(function, arguments) = &node.kind else { return None };
    let definition = program[*function].definition.as_ref().ok()?;
    let ([array, count], [to, _]) = (&arguments[..], &definition.parameters[..]) else {
        return None;
    };
    let mut only_clears = is_pure(program, count) && node.ty.is_void();
    definition.body.walk_exprs(&mut |inner| {
        only_clears &= match &inner.kind {
            ExprKind::Assign(place, value) if place.var().is_none() => {
                matches!(&place.kind, ExprKind::Index(base, _) if base.var() == Some(*to))
                    && is_zero(value)
            }
            ExprKind::Call(..) | ExprKind::Unsupported(_) => false,
            _ => inner.target().is_none_or(|place| {
                place.var().is_some_and(|var| var != *to && program[var].storage != Storage::Static)
            }),
        }
    });
    let ExprKind::Decay(array) = &bare(array).kind else { return None };
    array.var().filter(|_| only_clears)
}

/// The pointer variable that leads straight to a place.
pub fn base_pointer(place: &Expr) -> Option<VarId> {
    match &place.kind {
        ExprKind::Member(base, _) => base_pointer(base),
        ExprKind::Index(base, _) | ExprKind::Deref(base) => match &base.kind {
            ExprKind::Decay(array) => base_pointer(array),
            _ => base.var(),
        },
        _ => None,
    }
}

/// The place and the value of `place += value`, and of the like that a zero leaves as they are.
pub fn addition(node: &Expr) -> Option<(&Expr, &Expr)> {
    use BinaryOp::*;
    match &node.kind {
        ExprKind::Update { op: Add | Subtract | BitOr | BitXor, target, value, .. } => {
            Some((target, value))
        }
        ExprKind::Assign(target, sum) => match &sum.kind {
            ExprKind::Binary(Add | Subtract | BitOr | BitXor, left, right)
                if same_expr(left, target) =>
            {
                Some((target, right))
            }
            ExprKind::Binary(Add | BitOr | BitXor, left, right) if same_expr(right, target) => {
                Some((target, left))
            }
            _ => None,
        },
        _ => None,
    }
}

pub struct Variables<'s, 'p> {
    pub survey: &'s Survey<'p>,
    pub program: &'p Program,
    /// The variables of each scope of which each thread has its own.
    own: BTreeMap<StmtId, BTreeSet<VarId>>,
    pub constants: BTreeMap<VarId, Constant<'p>>,
    pub allocations: BTreeSet<VarId>,
}

impl<'s, 'p> Variables<'s, 'p> {
    /// None of `unsteady` counts as a constant.
    pub fn of(survey: &'s Survey<'p>, unsteady: &BTreeSet<VarId>) -> Variables<'s, 'p> {
        let own = survey.scopes.iter().map(|(&id, scope)| (id, Self::own_variables(survey, scope)));
        let (constants, allocations) = Default::default();
        let mut variables = Variables {
            survey,
            program: survey.program,
            own: own.collect(),
            constants,
            allocations,
        };
        variables.find_constants();
        variables.constants.retain(|var, _| !unsteady.contains(var));
        variables.find_allocations();
        variables
    }

    pub fn scope(&self, part: &Part) -> &'s Scope<'p> {
        &self.survey.scopes[&part.scope]
    }

    pub fn is_own(&self, part: &Part, var: VarId) -> bool {
        self.own[&part.scope].contains(&var)
    }

    fn own_variables(survey: &Survey, scope: &Scope) -> BTreeSet<VarId> {
        let mut own = BTreeSet::from_iter(declared(scope.stmt));
        own.extend(survey.per_thread.keys());
        let (directive, definition) =
            (scope.team.directive, &survey.program[scope.function].definition);
        match scope.is_region() {
            true => own.extend(
                directive.owned.iter().map(|(var, _)| *var).filter(|&var| directive.discards(var)),
            ),
            false => own.extend(definition.iter().flat_map(|definition| &definition.parameters)),
        }
        own
    }

    /// The variables that followers only ever set to one constant, and only read number by number.
    fn find_constants(&mut self) {
        let (program, mut stores) = (self.program, Vec::new());
        let given = self.survey.scopes.values().flat_map(|scope| self.given_variables(scope));
        stores.extend(given.map(|var| (var, None)));
        for part in self.survey.parts.iter().filter(|part| part.kind != Kind::Leader) {
            for stmt in part.statements() {
                if let StmtKind::Declare(all) = &stmt.kind {
                    stores.extend(all.iter().filter_map(|one| {
                        Some((
                            one.var,
                            match one.initializer.as_ref()? {
                                _ if stmt.id != part.stmt.id => None,
                                Initializer::Value(value) => constant(value),
                                list => {
                                    list.values().into_iter().all(is_zero).then_some(Constant::Zero)
                                }
                            },
                        ))
                    }));
                }
                for expr in stmt.expressions() {
                    match cleared(program, expr) {
                        Some(var) => stores.push((var, Some(Constant::Zero))),
                        None => {
                            stores.extend(expr.lent_variables().into_iter().map(|var| (var, None)))
                        }
                    }
                }
                for node in nodes(stmt) {
                    let is_whole = |operand: &&Expr| {
                        operand.ty.record().is_some() && !matches!(node.kind, ExprKind::Member(..))
                    };
                    stores.extend(
                        node.operands()
                            .into_iter()
                            .filter(is_whole)
                            .filter_map(Expr::root_variable)
                            .map(|var| (var, None)),
                    );
                    let Some((place, var)) =
                        node.target().and_then(|place| Some((place, place.root_variable()?)))
                    else {
                        continue;
                    };
                    let value = match (&node.kind, addition(node)) {
                        _ if !is_pure(program, place) => None,
                        (_, Some((_, added))) if bare(added).root_variable() == Some(var) => {
                            Some(Constant::Zero)
                        }
                        (ExprKind::Assign(_, value), _) => constant(value),
                        _ => None,
                    };
                    let is_mixed = program[var].ty.element().record().is_some();
                    stores.push((
                        var,
                        value.filter(|value| !is_mixed || matches!(value, Constant::Zero)),
                    ));
                }
                let given =
                    stmt.expressions().into_iter().filter(|expr| expr.ty.record().is_some());
                stores.extend(given.filter_map(Expr::root_variable).map(|var| (var, None)));
            }
        }
        let mut found = BTreeMap::new();
        for (var, value) in stores {
            let known = found.entry(var).or_insert(value);
            *known = known.zip(value).and_then(|pair| match pair {
                (Constant::Zero, Constant::Zero) => value,
                (Constant::Other(a), Constant::Other(b)) if same_expr(a, b) => value,
                _ => None,
            });
        }
        // A variable may be private in one region and shared in the next.
        let is_never_shared = |var: VarId| {
            let mut parts = self.survey.parts.iter().filter(|part| part.kind != Kind::Leader);
            parts.all(|part| {
                self.is_own(part, var) || !part.nodes().iter().any(|node| node.var() == Some(var))
            })
        };
        let found = found.into_iter().filter_map(|(var, value)| Some((var, value?)));
        self.constants = found.filter(|(var, _)| is_never_shared(*var)).collect();
    }

    /// The pointers that only ever lead to memory which their thread has allocated.
    fn find_allocations(&mut self) {
        let (mut fresh, mut other) = (BTreeSet::new(), BTreeSet::new());
        let mut note = |var: VarId, value: Option<&Expr>| {
            let allocates = |name| value.is_some_and(|it| self.survey.is_call_of(bare(it), name));
            if allocates("malloc") || allocates("calloc") { &mut fresh } else { &mut other }
                .insert(var);
        };
        for part in self.survey.parts.iter().filter(|part| part.kind != Kind::Leader) {
            if let StmtKind::Declare(all) = &part.stmt.kind {
                for (one, given) in
                    all.iter().filter_map(|one| Some((one, one.initializer.as_ref()?)))
                {
                    note(one.var, given.values().first().copied());
                }
            }
            for node in part.nodes() {
                node.lent_variables().into_iter().for_each(|var| note(var, None));
                if let Some(var) = node.target().and_then(Expr::var) {
                    note(var, node.operands().get(1).copied());
                }
            }
        }
        let given = self.survey.scopes.values().flat_map(|scope| self.given_variables(scope));
        other.extend(given);
        self.allocations = &fresh - &other;
    }

    /// The variable that a place is part of, or that leads to its thread's own memory.
    pub fn owner(&self, place: &Expr) -> Option<VarId> {
        place.root_variable().or(base_pointer(place).filter(|var| self.allocations.contains(var)))
    }

    /// Whether a call stores only to variables of the thread that it is given.
    pub fn only_sets_own(&self, part: &Part, node: &Expr) -> bool {
        let program = self.program;
        let Some(Ok(definition)) = callee(node).map(|function| &program[function].definition)
        else {
            return false;
        };
        let changed = changed_in(&definition.body);
        let is_lent = |parameter: VarId| {
            let mut passed = definition.parameters.iter().zip(node.operands());
            !changed.contains(&parameter) && passed.any(|(&var, argument)| {
                var == parameter
                    && matches!(&bare(argument).kind, ExprKind::AddressOf(place) | ExprKind::Decay(place)
                        if place.root_variable().is_some_and(|root| self.is_own(part, root)))
            })
        };
        let mut holds =
            !has(&definition.body, |stmt| matches!(stmt.kind, StmtKind::Unsupported(_)));
        definition.body.walk_exprs(&mut |inner| {
            holds &= match (&inner.kind, inner.target()) {
                (ExprKind::Unsupported(_), _) => false,
                (ExprKind::Call(..), _) => is_pure(program, inner),
                (_, Some(place)) => match place.root_variable() {
                    Some(var) => program[var].storage != Storage::Static,
                    None => base_pointer(place).is_some_and(is_lent),
                },
                _ => true,
            }
        });
        holds
    }

    /// The variables of a thread that have a value at the start of a scope.
    fn given_variables(&self, scope: &Scope) -> Vec<VarId> {
        let given = scope.team.directive.owned.iter().filter(|(_, how)| {
            matches!(
                how,
                Ownership::First | Ownership::CopiedIn | Ownership::PerThread { is_lasting: true }
            )
        });
        let definition =
            self.program[scope.function].definition.iter().filter(|_| !scope.is_region());
        given
            .map(|(var, _)| var)
            .chain(definition.flat_map(|found| &found.parameters))
            .copied()
            .collect()
    }

    /// Whether a store of a follower leaves its place as it is.
    pub fn is_silent(&self, node: &Expr) -> bool {
        let is_zero_for_followers = |value: &Expr| {
            let known = bare(value).root_variable().and_then(|var| self.constants.get(&var));
            matches!(known, Some(Constant::Zero)) && is_pure(self.program, value)
        };
        addition(node).is_some_and(|(place, value)| {
            is_pure(self.program, place) && is_zero_for_followers(value)
        })
    }
}
