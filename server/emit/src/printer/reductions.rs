//! Scalars of which the threads' values are combined: reductions, and last values.
//!
//! Neighbours are combined first and the earlier one is always on the left, so that a result is the
//! same in every run, and ties fall as they do in the loop.

use itertools::Itertools;
use kernlift_analysis::{Extreme, Fold, FrameId, InputId, Purpose, Role, Update};
use kernlift_ir::{BinaryOp, Expr, ExprKind, IntType, Type};
use kernlift_plan::{Hazard, Space};

use super::expressions::apply;
use super::literals::float_literal;
use super::{Printer, Side, Use};
use crate::text::{Code, Lines, block, guarded};

impl<'a> Printer<'a> {
    pub(super) fn fold(&self, input: InputId) -> Option<(Fold, &'a [InputId])> {
        let Role::Reduction { fold, companions } = &self.plan.cells.get(&input)?.role else {
            return None;
        };
        Some((*fold, companions))
    }

    /// The update that accumulates into a scalar, or the first of several.
    fn update_of(&self, input: InputId) -> Option<&'a Update<'a>> {
        self.fold(input)?;
        self.trace.accesses_of(self.plan.cells[&input].object).find_map(|(_, access)| match access
            .purpose
        {
            Purpose::Accumulator(at) => Some(&self.trace.updates[at]),
            _ => None,
        })
    }

    /// The test by which an extreme takes its first candidate, and the scalar that this reads.
    pub(super) fn sentinel(&self, input: InputId) -> Option<(&'a Expr, InputId)> {
        let [test, read] = self.update_of(input)?.sentinel?;
        Some((test, self.trace.site(FrameId::ROOT, read)?.input?))
    }

    pub(super) fn is_sentinel(&self, input: InputId) -> bool {
        self.plan
            .combined
            .iter()
            .any(|&own| self.sentinel(own).is_some_and(|(_, read)| read == input))
    }

    /// Whether some values, such as NaN, make the result depend on the order, so that threads watch for them.
    pub(super) fn may_be_unordered(&self, input: InputId) -> bool {
        self.sentinel(input).is_some()
            || matches!(self.fold(input), Some((Fold::Extreme(Extreme { takes_nan: true, .. }), _)))
    }

    /// Whether a combined scalar travels with a flag that says that it has been set.
    pub(super) fn has_flag(&self, input: InputId) -> bool {
        self.fold(input).is_none_or(|(fold, _)| fold.is_noted())
    }

    /// For the position of an extreme, the expression for a candidate's value.
    fn key(&self, input: InputId) -> Option<&'a Expr> {
        self.update_of(input)?.keys.map(|[candidate, _]| candidate)
    }

    /// What a thread keeps beside a combined scalar, each starting at zero.
    fn extras(&mut self, input: InputId) -> Vec<(String, Type)> {
        let flags = [(self.has_flag(input), "set"), (self.may_be_unordered(input), "unordered")];
        let flags = flags
            .into_iter()
            .filter(|(is_kept, _)| *is_kept)
            .map(|(_, flag)| (flag, IntType::INT.into()));
        let extras = flags.chain(self.key(input).map(|key| ("value", key.ty.unqualified())));
        extras.map(|(part, ty)| (self.cell_part(input, part), ty)).collect()
    }

    /// The scalar that the kernel's own code assigns with this expression.
    fn assigned_cell(&self, store: &Expr) -> Option<InputId> {
        let ExprKind::Assign(target, _) = &store.kind else { return None };
        self.site(target)?.input.filter(|_| self.side == Side::Device && self.is_root())
    }

    pub(super) fn flags_before(&mut self, store: &Expr) -> Vec<Code> {
        let Some(input) =
            self.assigned_cell(store).filter(|input| self.plan.flagged.contains(input))
        else {
            return Vec::new();
        };
        let key = self
            .key(input)
            .map(|key| Code::atom(self.cell_part(input, "value")).assigned("=", &self.expr(key)));
        key.into_iter()
            .chain([Code::atom(self.cell_part(input, "set")).assigned("=", &Code::atom("1"))])
            .collect()
    }

    pub(super) fn flags_after(&mut self, store: &Expr) -> Vec<Code> {
        let Some(stored) = self.assigned_cell(store) else { return Vec::new() };
        let mut flags = Vec::new();
        for &input in
            self.plan.combined.iter().filter(|&&input| self.may_be_unordered(input)).collect_vec()
        {
            let (value, ty) = match self.key(input) {
                Some(key) => (self.cell_part(input, "value"), &key.ty),
                None => (self.cell_name(input), &self.trace[input].ty),
            };
            let is_nan =
                (input == stored && ty.float().is_some()).then(|| Code::call("isnan", [value]));
            let is_unset = self
                .sentinel(input)
                .filter(|(_, read)| *read == stored)
                .map(|(test, _)| self.expr(test));
            let flag = Code::atom(self.cell_part(input, "unordered"));
            flags.extend(is_nan.into_iter().chain(is_unset).map(|test| flag.assigned("|=", &test)));
        }
        flags
    }

    /// The members of a partial result, widest first, so that both sides lay them out alike.
    pub(super) fn members(&mut self) -> Vec<(String, Type)> {
        let mut members = Vec::new();
        for &input in &self.plan.combined {
            members.push((self.cell_name(input), self.trace[input].ty.unqualified()));
            members.extend(self.extras(input));
        }
        members.extend(self.monitor_members().into_iter().map(|(name, ty, _)| (name, ty)));
        members
            .into_iter()
            .sorted_by_key(|(_, ty)| self.program.layout(ty).map(|layout| u64::MAX - layout.size))
            .collect()
    }

    /// What a thread's copy of a combined scalar starts with.
    pub(super) fn neutral(&mut self, input: InputId) -> Code {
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
            None => return Code::atom("0"),
        };
        ty.float().map_or_else(
            || self.int_literal(as_int, None, ty.int().unwrap_or(IntType::INT)),
            |float| float_literal(as_float, None, float),
        )
    }

    /// Declares a thread's copies of the combined scalars.
    pub(super) fn accumulators(&mut self) -> Lines {
        let mut lines = Vec::new();
        for &input in &self.plan.combined {
            let (name, start) = (self.cell_name(input), self.neutral(input));
            lines.push(format!(
                "{} = {};",
                self.declaration(&self.trace[input].ty.unqualified(), &name, Space::Private),
                start.argument()
            ));
            for (name, ty) in self.extras(input) {
                lines.push(format!("{} = 0;", self.declaration(&ty, &name, Space::Private)));
            }
        }
        for (name, ty, start) in self.monitor_members() {
            lines.push(format!("{} = {start};", self.declaration(&ty, &name, Space::Private)));
        }
        if self.uses.remove(&Use::Missed) {
            lines.push(format!("int {} = 0;", self.names.made("missed")));
        }
        lines
    }

    /// Notes the scalars that every iteration sets.
    pub(super) fn standing_flags(&mut self) -> Lines {
        let always = self
            .plan
            .combined
            .iter()
            .filter(|input| self.has_flag(**input) && !self.plan.flagged.contains(input));
        always
            .collect_vec()
            .into_iter()
            .map(|&input| format!("{} = 1;", self.cell_part(input, "set")))
            .collect()
    }

    /// Adds the type of a partial result and the function that combines two. Gives their names.
    pub(super) fn partial_type(&mut self) -> (String, String) {
        let (ty, combine) = (self.own_name("part"), self.own_name("combine"));
        if self.unit().defined.insert(ty.clone(), String::new()).is_none() {
            let members = self
                .members()
                .into_iter()
                .map(|(name, own)| format!("{};", self.declaration(&own, &name, Space::Private)))
                .collect();
            let mut lines = block("typedef struct", members);
            lines.pop();
            let about = "/* What a run of consecutive iterations contributes. */".to_owned();
            self.unit().types.push([vec![about], lines, vec![format!("}} {ty};")]].concat());

            let [earlier, later] =
                ["earlier", "later"].map(|name| Code::atom(self.names.made(name)));
            let mut body: Lines = self
                .plan
                .combined
                .iter()
                .flat_map(|&input| self.combination(input, &earlier, &later))
                .collect();
            for &input in self
                .plan
                .combined
                .iter()
                .filter(|&&input| self.may_be_unordered(input))
                .collect_vec()
            {
                let flag = self.cell_part(input, "unordered");
                body.push(format!(
                    "{};",
                    earlier.member(&flag).assigned("|=", &later.member(&flag)).text
                ));
            }
            body.extend(self.combined_monitors(&earlier, &later));
            body.push(format!("return {};", earlier.text));
            let linkage = if self.is_cpp() { "static __host__ __device__" } else { "static" };
            self.unit().functions.push(block(
                &format!("{linkage} {ty} {combine}({ty} {}, {ty} {})", earlier.text, later.text),
                body,
            ));
        }
        (ty, combine)
    }

    fn combination(&mut self, input: InputId, earlier: &Code, later: &Code) -> Lines {
        let (name, ty) = (self.cell_name(input), &self.trace[input].ty);
        let (left, right) = (earlier.member(&name), later.member(&name));
        let take = |name: &str| {
            format!("{};", earlier.member(name).assigned("=", &later.member(name)).text)
        };
        let set = |value: Code| vec![format!("{};", left.assigned("=", &value).text)];
        let is_first_or_better = |flag: &str, is_better: &Code| {
            apply(
                BinaryOp::And,
                &later.member(flag),
                &apply(BinaryOp::Or, &earlier.member(flag).prefixed("!"), is_better),
            )
        };
        match self.fold(input) {
            Some((Fold::Operator(op @ (BinaryOp::Add | BinaryOp::Multiply)), _))
                if ty.int().is_some() =>
            {
                // Parts may overflow where the whole does not.
                let unsigned = ty.int().filter(|int| int.bits >= 32).unwrap_or(IntType::INT);
                let unsigned = self.unsigned_name(unsigned);
                set(apply(op, &left.cast(&unsigned), &right.cast(&unsigned))
                    .cast(&self.arithmetic_name(ty)))
            }
            Some((Fold::Operator(op), _)) if self.has_flag(input) => {
                let flag = self.cell_part(input, "set");
                guarded(
                    &format!("if ({})", later.member(&flag).text),
                    [set(apply(op, &left, &right)), vec![take(&flag)]].concat(),
                )
            }
            Some((Fold::Operator(op), _)) => set(apply(op, &left, &right)),
            Some((Fold::Library { is_max }, _)) => {
                let suffix =
                    if !self.is_opencl() && self.arithmetic_name(ty) == "float" { "f" } else { "" };
                set(Code::call(
                    &format!("{}{suffix}", if is_max { "fmax" } else { "fmin" }),
                    [left.text.clone(), right.text],
                ))
            }
            Some((Fold::Strict { is_max }, _)) => {
                set(Code::call(&self.extreme(is_max, ty), [left.text.clone(), right.text]))
            }
            Some((Fold::Position { replaces }, _)) => {
                let [flag, key] = ["set", "value"].map(|part| self.cell_part(input, part));
                let wins = is_first_or_better(
                    &flag,
                    &apply(replaces, &later.member(&key), &earlier.member(&key)),
                );
                guarded(&format!("if ({})", wins.text), vec![take(&name), take(&key), take(&flag)])
            }
            Some((Fold::Extreme(extreme), companions)) => {
                let mut wins = apply(extreme.replaces, &right, &left);
                let mut taken = vec![take(&name)];
                for &companion in companions {
                    taken.extend([
                        take(&self.cell_name(companion)),
                        take(&self.cell_part(companion, "set")),
                    ]);
                }
                if let Some(&first) = companions.first() {
                    wins = is_first_or_better(&self.cell_part(first, "set"), &wins);
                }
                guarded(&format!("if ({})", wins.text), taken)
            }
            None if matches!(self.plan.cells[&input].role, Role::Companion(_)) => Vec::new(),
            None => {
                let flag = self.cell_part(input, "set");
                guarded(
                    &format!("if ({})", later.member(&flag).text),
                    vec![take(&name), take(&flag)],
                )
            }
        }
    }

    /// Whether the result depends on which of two iterations comes first, other than by rounding.
    pub(super) fn needs_order(&self) -> bool {
        self.plan.monitors.find(Hazard::Product).is_some()
            || self.plan.combined.iter().any(|&input| match self.fold(input) {
                Some((Fold::Operator(_) | Fold::Strict { .. }, _)) => false,
                Some((Fold::Extreme(_), [])) => {
                    self.trace[input].ty.float().is_some() || self.may_be_unordered(input)
                }
                _ => true,
            })
    }

    /// Whether a thread that has missed in one iteration may take nonsense into a later one's subscripts.
    pub(super) fn carries_misses(&self) -> bool {
        !self.plan.checked.is_empty()
            && self.side == Side::Device
            && self.plan.combined.iter().any(|&input| self.key(input).is_some())
    }

    /// The end of a kernel: each work group combines its threads' values into one partial result.
    pub(super) fn group_reduction(&mut self) -> Lines {
        let (ty, combine) = self.partial_type();
        let values = self.members().into_iter().map(|(name, _)| name).join(", ");
        vec![format!(
            "KERNLIFT_COMBINE({ty}, {combine}, {}, {values});",
            self.names.made("partials")
        )]
    }
}
