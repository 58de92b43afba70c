//! The scalars that a launcher leaves behind, and the results on which it takes a launch back.

use std::collections::BTreeMap;

use itertools::Itertools;
use kernlift_analysis::{Induction, InputId, ObjectId, Role, Slot};
use kernlift_ir::{self as ir, ExprKind};
use kernlift_kir::{Expr, Stmt, Storage, Type, Variable, expr, stmts};
use kernlift_plan::Space;

use super::ranges::layout;
use crate::lowerer::Lowerer;

impl Lowerer<'_> {
    fn result(&mut self, input: InputId, value: Expr) -> Stmt {
        let found = &self.trace[input];
        let (name, layout) = (Expr::text(&found.name), Expr::text(layout(self.program, &found.ty)));
        let arguments = [
            name,
            self.input_part(input, "at").into(),
            value.clone().address(),
            Expr::size_of(value),
            layout,
        ];
        self.runtime("result", arguments).into()
    }

    /// Whether the launcher, not the caller, gives this scalar its value before the first iteration.
    pub fn is_preset(&self, input: InputId) -> bool {
        self.plan.is_result(input)
            && self.plan.scalars[&input].role != Role::Induction
            && self.plan.preset(input).is_some()
    }

    pub fn presets(&mut self) -> Vec<Stmt> {
        let inputs =
            self.plan.scalars.keys().copied().filter(|&input| self.is_preset(input)).collect_vec();
        let code = inputs.into_iter().filter_map(|input| {
            let (name, value) = (self.value_name(input), self.expr(self.plan.preset(input)?));
            Some(stmts!(
                "const $ty $name = $value;",
                ty = self.unqualified(&self.trace[input].ty, Space::Private),
                name,
                value
            ))
        });
        code.flatten().collect()
    }

    /// Stores the value with which a counter leaves the loop.
    fn last_value(&mut self, input: InputId, induction: &Induction) -> Vec<Stmt> {
        let extra =
            self.plan.steps_in_condition().into_iter().filter_map(|step| match &step.kind {
                ExprKind::Step { op, target, .. }
                    if self.variable_of(target) == Some(induction.slot) =>
                {
                    op.apply(0, 1)
                }
                _ => None,
            });
        let item = self.trace[input].ty.pointee().and_then(ir::Type::element_count).unwrap_or(1);
        let last = &induction.start
            + &induction.delta * &self.plan.levels[0].threads
            + extra.sum::<i128>() * i128::from(item);
        let (name, last) = (self.scalar_name(input), self.formula(&last));
        let declaration = match induction.object {
            Some(object) => stmts!(
                "const void *const $name = $start + $last;",
                start = self.elements(object),
                name,
                last
            ),
            None => stmts!(
                "const $ty $name = ($ty)$last;",
                ty = self.unqualified(&self.trace[input].ty, Space::Private),
                name,
                last
            ),
        };
        [declaration, vec![self.result(input, name.into())]].concat()
    }

    /// Stores what the loop would have left in the scalars that may be read after it.
    pub fn results(&mut self) -> Vec<Stmt> {
        let (mut code, plan) = (Vec::new(), self.plan);
        for (&input, scalar) in plan.scalars.iter().filter(|(input, _)| plan.is_result(**input)) {
            let mut inductions = plan.trace.outermost().inductions.iter();
            match (&scalar.role, inductions.find(|induction| induction.slot == Slot::Scalar(input)))
            {
                (Role::Preset, _) => {
                    let value = self.value(input);
                    code.push(self.result(input, value));
                }
                (Role::Induction, Some(induction)) => {
                    code.extend(self.last_value(input, induction))
                }
                _ => {}
            }
        }
        if plan.has_partials() {
            code.push(Stmt::when(self.runtime("download", []), self.combined_results()));
            code.extend(self.backup_calls("end_backup").into_iter().map(Stmt::Expr));
        }
        code
    }

    /// Stores a combined scalar from the `total`.
    fn combined_result(&mut self, input: InputId, total: &Expr, is_started: bool) -> Vec<Stmt> {
        let (result, mut code) = (total.clone().member(&self.scalar_name(input)), Vec::new());
        let store = self.result(input, result.clone());
        if self.plan.may_be_unordered(input) {
            let is_ordered = total.clone().member(&self.scalar_part(input, "unordered")).negation();
            let is_number = self
                .sentinel(input)
                .is_none()
                .then(|| expr!("!isnan($start)", start = self.value(input)));
            let meaning = format!(
                "{} does not depend on the order, as it would with a NaN",
                self.trace[input].name
            );
            code.push(
                self.runtime(
                    "require",
                    [is_number.into_iter().fold(is_ordered, Expr::and), Expr::text(meaning)],
                )
                .into(),
            );
        }
        let test = match is_started {
            // Memory that the loop never gets to may be read-only, or another thread's.
            true => self.trace.may_not_exist(input).then(|| {
                expr!(
                    "memcmp(&$result, &$start, sizeof $start) != 0",
                    result,
                    start = self.value(input)
                )
            }),
            false => Some(total.clone().member(&self.scalar_part(input, "set"))),
        };
        code.push(test.into_iter().fold(store, |store, test| Stmt::when(test, vec![store])));
        code
    }

    fn combined_results(&mut self) -> Vec<Stmt> {
        let (ty, combine) = self.partial_type();
        let [parts, total, group, partials] =
            ["parts", "total", "group", "partials"].map(|name| Expr::from(self.names.made(name)));
        let mut starts = BTreeMap::from_iter(self.monitor_starts());
        let mut stores = self.take_back_if_due(&total);
        for &input in &self.plan.combined {
            let is_started = self.fold(input).is_some() || self.is_preset(input);
            starts.extend(is_started.then(|| (self.scalar_name(input), self.value(input))));
            stores.extend(self.combined_result(input, &total, is_started));
        }
        let values = self
            .members()
            .into_iter()
            .map(|(name, _)| starts.remove(&name).unwrap_or(0.into()))
            .collect_vec();
        stmts!(
            "const $ty *$parts = (const $ty *)kernlift_results(&$partials);
            $ty $total = {$values};
            for (long long $group = 0; $group < $partials.end; $group++)
                $total = $combine($total, $parts[$group]);
            $stores",
            ty,
            parts,
            partials,
            total,
            values,
            group,
            combine,
            stores
        )
    }

    /// Takes the launch back if the monitors' numbers in `total` call for it.
    fn take_back_if_due(&mut self, total: &Expr) -> Vec<Stmt> {
        let tests = (0..self.plan.monitors.all.len())
            .map(|monitor| self.monitor_test(monitor, total))
            .collect_vec();
        tests.into_iter().rev().fold(Vec::new(), |no, (test, reason)| {
            let calls = [
                vec![self.runtime("take_back", [Expr::text(reason)])],
                self.backup_calls("restore"),
            ]
            .concat();
            vec![Stmt::If {
                test: test.negation(),
                yes: calls.into_iter().map(Stmt::Expr).collect(),
                no,
            }]
        })
    }

    /// Declares the flag that threads raise on a rare path, if they may come to one.
    pub fn declare_rare_flag(&mut self) -> Vec<Stmt> {
        if !self.trace.has_flag() {
            return Vec::new();
        }
        let (flag, history) = (self.flag_name(), self.names.made("history"));
        let kept = Variable::new(Type::named("kernlift_history"), &history);
        let records = [&flag, &history].map(|name| Expr::from(name).address());
        let is_wanted = self.runtime("has_rare_path", records);
        vec![
            Variable { storage: Storage::Static, ..kept }.into(),
            Variable::new(Type::named("kernlift_flag"), flag).into(),
            self.go_on_if(is_wanted),
        ]
    }

    fn backups(&mut self) -> Vec<(ObjectId, String)> {
        let arrays = self.plan.arrays_to_back_up().into_iter();
        arrays.map(|object| (object, self.array_part(object, "backup"))).collect()
    }

    /// A call of this function of the runtime for each backup.
    pub fn backup_calls(&mut self, function: &str) -> Vec<Expr> {
        let call = |(_, name): (_, String)| {
            Expr::call(format!("kernlift_{function}"), [Expr::from(name).address()])
        };
        self.backups().into_iter().map(call).collect()
    }

    pub fn declare_backups(&mut self) -> Vec<Stmt> {
        let backups = self.backups().into_iter().flat_map(|(object, name)| {
            stmts!(
                "kernlift_backup $name; kernlift_begin_backup(&$name, $array);",
                name,
                array = self.tracker(object)
            )
        });
        backups.collect()
    }
}
