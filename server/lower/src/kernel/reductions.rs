//! Scalars of which the threads' values are combined: reductions, and last values.
//!
//! Neighbours are combined first and the earlier one is always on the left, so that a result is the
//! same in every run, and ties fall as they do in the loop.

use itertools::Itertools;
use kernlift_analysis::{Fold, FrameId, InputId, Role, Slot};
use kernlift_ir::{self as ir, BinaryOp, ExprKind, FloatType, IntType};
use kernlift_kir::{Expr, Item, Stmt, Struct, Type, expr, items, stmts};
use kernlift_plan::Hazard;

use crate::code::literals::{float_literal, int_literal};
use crate::code::wrapping::unsigned;
use crate::lowerer::{Lowerer, Use};

impl<'a> Lowerer<'a> {
    pub fn fold(&self, input: InputId) -> Option<(Fold, &'a [InputId])> {
        let Role::Reduction { fold, companions } = &self.plan.scalars.get(&input)?.role else {
            return None;
        };
        Some((*fold, companions))
    }

    /// The scalar that a place in the kernel's own code is.
    fn scalar_at(&self, place: &ir::Expr) -> Option<InputId> {
        let slot = self.trace.site(FrameId::ROOT, place)?.slots.iter().exactly_one().ok()?;
        if let Slot::Scalar(input) = *slot { Some(input) } else { None }
    }

    /// The test by which an extreme takes its first candidate, and the scalar that this reads.
    pub fn sentinel(&self, input: InputId) -> Option<(&'a ir::Expr, InputId)> {
        let [test, read] = self.plan.update_of(input)?.sentinel?;
        Some((test, self.scalar_at(read)?))
    }

    /// The scalars that settle a tie for an extreme, each with the operator by which a candidate wins.
    fn ties(&self, input: InputId) -> Vec<(InputId, BinaryOp)> {
        let ties = self.plan.update_of(input).into_iter().flat_map(|update| &update.ties);
        ties.filter_map(|(place, op)| Some((self.scalar_at(place)?, *op))).collect()
    }

    /// Whether the test of an extreme reads a scalar that is set along with it.
    pub fn is_sentinel(&self, input: InputId) -> bool {
        self.plan.combined.iter().any(|&extreme| {
            self.sentinel(extreme).is_some_and(|(_, read)| read == input)
                || self.ties(extreme).iter().any(|(tie, _)| *tie == input)
        })
    }

    /// Whether a combined scalar travels with a flag that says that it has been set.
    pub fn has_flag(&self, input: InputId) -> bool {
        self.fold(input).is_none_or(|(fold, _)| fold.is_noted())
    }

    /// For the position of an extreme, the expression for a candidate's value.
    fn key(&self, input: InputId) -> Option<&'a ir::Expr> {
        self.plan.update_of(input)?.keys.map(|[candidate, _]| candidate)
    }

    /// What a thread keeps beside a combined scalar, each starting at zero.
    pub fn extras(&mut self, input: InputId) -> Vec<(String, ir::Type)> {
        let flags =
            [(self.has_flag(input), "set"), (self.plan.may_be_unordered(input), "unordered")];
        let flags = flags
            .into_iter()
            .filter(|(is_kept, _)| *is_kept)
            .map(|(_, flag)| (flag, IntType::INT.into()));
        let extras = flags.chain(self.key(input).map(|key| ("value", key.ty.unqualified())));
        let extras =
            extras.chain(self.has_turn(input).then(|| ("turn", IntType::LONG_LONG.into())));
        extras.map(|(part, ty)| (self.scalar_part(input, part), ty)).collect()
    }

    /// The scalar that the kernel's own code assigns with this expression.
    fn assigned_scalar(&self, store: &ir::Expr) -> Option<InputId> {
        let ExprKind::Assign(target, _) = &store.kind else { return None };
        self.scalar_at(target).filter(|_| self.is_on_device() && self.is_root())
    }

    pub fn flags_before(&mut self, store: &ir::Expr) -> Vec<Expr> {
        let Some(input) =
            self.assigned_scalar(store).filter(|input| self.plan.flagged.contains(input))
        else {
            return Vec::new();
        };
        let key = self
            .key(input)
            .map(|key| Expr::from(self.scalar_part(input, "value")).assign(self.expr(key)));
        key.into_iter().chain([Expr::from(self.scalar_part(input, "set")).assign(1)]).collect()
    }

    /// The combined scalars that threads watch for values which make the order matter.
    fn watched_for_order(&self) -> Vec<InputId> {
        self.plan
            .combined
            .iter()
            .copied()
            .filter(|&input| self.plan.may_be_unordered(input))
            .collect()
    }

    pub fn flags_after(&mut self, store: &ir::Expr) -> Vec<Expr> {
        let Some(stored) = self.assigned_scalar(store) else { return Vec::new() };
        let mut flags = Vec::new();
        for input in self.watched_for_order() {
            let (value, ty) = match self.key(input) {
                Some(key) => (self.scalar_part(input, "value"), &key.ty),
                None => (self.scalar_name(input), &self.trace[input].ty),
            };
            let is_nan =
                (input == stored && ty.float().is_some()).then(|| expr!("isnan($value)", value));
            let is_unset = self
                .sentinel(input)
                .filter(|(_, read)| *read == stored)
                .map(|(test, _)| self.expr(test));
            let flag = Expr::from(self.scalar_part(input, "unordered"));
            flags.extend(
                is_nan
                    .into_iter()
                    .chain(is_unset)
                    .map(|test| flag.clone().update(BinaryOp::BitOr, test)),
            );
        }
        flags
    }

    /// The members of a partial result, widest first, so that both sides lay them out alike.
    pub fn members(&mut self) -> Vec<(String, ir::Type)> {
        let mut members = Vec::new();
        for &input in &self.plan.combined {
            members.push((self.scalar_name(input), self.trace[input].ty.unqualified()));
            members.extend(self.extras(input));
        }
        members.extend(self.monitor_members().into_iter().map(|(name, ty, _)| (name, ty)));
        members.sort_by_key(|(_, ty)| self.program.layout(ty).map(|layout| u64::MAX - layout.size));
        members
    }

    /// A thread's variables for those members.
    pub fn member_values(&mut self) -> Vec<Expr> {
        self.members().into_iter().map(|(name, _)| name.into()).collect()
    }

    /// What a thread's copy of a combined scalar starts with.
    pub fn neutral(&mut self, input: InputId) -> Expr {
        let ty = &self.trace[input].ty;
        let (as_int, as_float) = match self.fold(input) {
            Some((_, [_, ..]) | (Fold::Position { .. }, _)) => return self.value(input),
            Some((Fold::Operator(BinaryOp::Multiply | BinaryOp::And), _)) => (1, 1.0),
            Some((Fold::Operator(BinaryOp::BitAnd), _)) => {
                (ty.int().map_or(0, |int| int.wrap(-1)), 0.0)
            }
            // Adding to a negative zero changes nothing, not even the sign of a zero.
            Some((Fold::Operator(_), _)) => (0, -0.0),
            Some((Fold::Extreme(extreme), _)) if extreme.is_max() => {
                (ty.int().map_or(0, IntType::lowest), f64::NEG_INFINITY)
            }
            Some((Fold::Extreme(_), _)) => (ty.int().map_or(0, IntType::highest), f64::INFINITY),
            Some((Fold::Library { .. }, _)) => (0, f64::NAN),
            Some((Fold::Strict { is_max: true }, _)) => (0, f64::NEG_INFINITY),
            Some((Fold::Strict { is_max: false }, _)) => (0, f64::INFINITY),
            None if self.is_sentinel(input) => return self.value(input),
            None => return 0.into(),
        };
        ty.float().map_or_else(
            || int_literal(as_int, None, ty.int().unwrap_or(IntType::INT)),
            |float| float_literal(as_float, None, float),
        )
    }

    /// Declares a thread's copies of the combined scalars.
    pub fn accumulators(&mut self) -> Vec<Stmt> {
        let mut variables = Vec::new();
        for &input in &self.plan.combined {
            variables.push((
                self.scalar_name(input),
                self.trace[input].ty.clone(),
                self.neutral(input),
            ));
            variables.extend(self.extras(input).into_iter().map(|(name, ty)| (name, ty, 0.into())));
        }
        variables.extend(self.monitor_members());
        if self.scope.uses.remove(&Use::Missed) {
            variables.push((self.names.made("missed"), IntType::INT.into(), 0.into()));
        }
        variables
            .into_iter()
            .map(|(name, ty, start)| self.temporary(&ty, name).with_value(start).into())
            .collect()
    }

    /// Notes the scalars that every iteration sets.
    pub fn unconditional_flags(&mut self) -> Vec<Stmt> {
        let is_always_set =
            |input: &&InputId| self.has_flag(**input) && !self.plan.flagged.contains(input);
        let always = self.plan.combined.iter().filter(is_always_set).collect_vec();
        always
            .into_iter()
            .map(|&input| Expr::from(self.scalar_part(input, "set")).assign(1).into())
            .collect()
    }

    /// Adds the type of a partial result and the function that combines two. Gives that, and its name.
    pub fn partial_type(&mut self) -> (Type, String) {
        let (name, combine) = (self.global_name("part"), self.global_name("combine"));
        let ty = Type::named(&name);
        self.provide(&combine, |lowerer| {
            let fields = lowerer
                .members()
                .into_iter()
                .map(|(name, ty)| lowerer.temporary(&ty, name))
                .collect();
            let about = Item::note("What a run of consecutive iterations contributes.");
            lowerer.unit().add_type(vec![
                about,
                Item::Struct(Struct { tag: None, typedef: Some(name), fields }),
            ]);

            let [earlier, later] =
                ["earlier", "later"].map(|name| Expr::from(lowerer.names.made(name)));
            let mut body = Vec::new();
            for &input in &lowerer.plan.combined {
                body.extend(lowerer.combination(input, &earlier, &later));
            }
            for input in lowerer.watched_for_order() {
                let flag = lowerer.scalar_part(input, "unordered");
                body.extend(stmts!("$earlier.$flag |= $later.$flag;", earlier, later, flag));
            }
            body.extend(lowerer.combined_monitors(&earlier, &later));
            items!(
                "@portable $ty $combine($ty $earlier, $ty $later) { $body return $earlier; }",
                ty,
                combine,
                earlier,
                later,
                body
            )
        });
        (ty, combine)
    }

    fn combination(&mut self, input: InputId, earlier: &Expr, later: &Expr) -> Vec<Stmt> {
        let (name, ty) = (self.scalar_name(input), &self.trace[input].ty);
        let (left, right) = (earlier.clone().member(&name), later.clone().member(&name));
        let take =
            |name: &str| Stmt::from(expr!("$earlier.$name = $later.$name", earlier, later, name));
        let turn = self.has_turn(input).then(|| take(&self.scalar_part(input, "turn")));
        let with_turn = |taken: Vec<Stmt>| taken.into_iter().chain(turn).collect();
        let set = |value: Expr| Stmt::from(left.clone().assign(value));
        let is_first_or = |flag: &str, is_better: Expr| {
            expr!(
                "$later.$flag && (!$earlier.$flag || $is_better)",
                earlier,
                later,
                flag,
                is_better
            )
        };
        let operands = [left.clone(), right.clone()];
        vec![match self.fold(input) {
            Some((Fold::Operator(op @ (BinaryOp::Add | BinaryOp::Multiply)), _))
                if ty.int().is_some() =>
            {
                // Parts may overflow where the whole does not.
                let wrapping =
                    unsigned(ty.int().filter(|int| int.bits >= 32).unwrap_or(IntType::INT));
                let ty = self.arithmetic(ty);
                set(expr!(
                    "($ty)(($wrapping)$left $op ($wrapping)$right)",
                    ty,
                    wrapping,
                    left,
                    op,
                    right
                ))
            }
            Some((Fold::Operator(op), _)) if self.has_flag(input) => {
                let flag = self.scalar_part(input, "set");
                Stmt::when(
                    later.clone().member(&flag),
                    vec![set(left.clone().binary(op, right)), take(&flag)],
                )
            }
            Some((Fold::Operator(op), _)) => set(left.clone().binary(op, right)),
            Some((Fold::Library { is_max }, _)) => {
                let float = ty.float().unwrap_or(FloatType::Double);
                set(Expr::Math(if is_max { "fmax" } else { "fmin" }, float, operands.into()))
            }
            Some((Fold::Strict { is_max }, _)) => {
                set(Expr::call(self.extreme(is_max, ty), operands))
            }
            Some((Fold::Position { replaces }, _)) => {
                let [flag, key] = ["set", "value"].map(|part| self.scalar_part(input, part));
                let is_better =
                    expr!("$later.$key $replaces $earlier.$key", earlier, later, key, replaces);
                Stmt::when(
                    is_first_or(&flag, is_better),
                    with_turn(vec![take(&name), take(&key), take(&flag)]),
                )
            }
            Some((Fold::Extreme(extreme), companions)) => {
                let keys =
                    [(input, extreme.replaces)].into_iter().chain(self.ties(input)).collect_vec();
                let wins = keys.into_iter().rev().fold(None, |on_tie: Option<Expr>, (key, op)| {
                    let key = self.scalar_name(key);
                    let (own, other) = (later.clone().member(&key), earlier.clone().member(&key));
                    let is_tie = own.clone().binary(BinaryOp::Equal, other.clone());
                    Some(
                        on_tie.into_iter().fold(own.binary(op, other), |wins, it| {
                            wins.or(is_tie.clone().and(it))
                        }),
                    )
                });
                let (mut wins, mut taken) = (wins.expect("there is a key"), vec![take(&name)]);
                for &companion in companions {
                    taken.extend([
                        take(&self.scalar_name(companion)),
                        take(&self.scalar_part(companion, "set")),
                    ]);
                }
                if let Some(&first) = companions.first() {
                    wins = is_first_or(&self.scalar_part(first, "set"), wins);
                }
                Stmt::when(wins, with_turn(taken))
            }
            None if matches!(self.plan.scalars[&input].role, Role::Companion(_)) => {
                return Vec::new();
            }
            None => {
                let flag = self.scalar_part(input, "set");
                Stmt::when(later.clone().member(&flag), with_turn(vec![take(&name), take(&flag)]))
            }
        }]
    }

    /// Whether the result depends on which of two iterations comes first, other than by rounding.
    pub fn needs_order(&self) -> bool {
        self.plan.monitors.find(Hazard::Product).is_some()
            || !self.plan.sharing.overlaid.is_empty()
            || self.plan.combined.iter().any(|&input| self.depends_on_order(input))
    }

    pub fn depends_on_order(&self, input: InputId) -> bool {
        match self.fold(input) {
            Some((Fold::Operator(_) | Fold::Strict { .. }, _)) => false,
            Some((Fold::Extreme(_), [])) => {
                self.trace[input].ty.float().is_some() || self.plan.may_be_unordered(input)
            }
            _ => true,
        }
    }

    /// Whether a thread that has missed in one iteration may take nonsense into a later one's subscripts.
    pub fn carries_misses(&self) -> bool {
        let has_key = self.plan.combined.iter().any(|&input| self.key(input).is_some());
        self.is_on_device()
            && (self.trace.long_runs().is_some() || (has_key && !self.plan.checked.is_empty()))
    }

    /// Adds the kernel that combines the groups' partial results on a GPU.
    pub fn add_total(&mut self) {
        let (kernel, (ty, combine)) = (self.global_name("kernel"), self.partial_type());
        self.unit().add(vec![Item::Invocation(expr!(
            "KERNLIFT_TOTAL($kernel, $ty, $combine)",
            kernel,
            ty,
            combine
        ))]);
    }

    /// The end of a kernel: each work group combines its threads' values into one partial result.
    pub fn group_reduction(&mut self) -> Vec<Stmt> {
        let (ty, combine) = self.partial_type();
        let (values, partials) = (self.member_values(), self.names.made("partials"));
        stmts!(
            "KERNLIFT_COMBINE($ty, $combine, $partials, $values);",
            ty,
            combine,
            partials,
            values
        )
    }
}
