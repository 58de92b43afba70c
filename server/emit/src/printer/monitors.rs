//! The numbers by which the launcher tells that a reordered result may not be the loop's, and how it
//! then takes the launch back. They travel with the partial results.

use itertools::Itertools;
use kernlift_analysis::ObjectId;
use kernlift_ir::{BinaryOp, Expr, ExprKind, FloatType, Type};
use kernlift_plan::Hazard;

use super::expressions::apply;
use super::{Printer, Side, Use};
use crate::names::{Key, identifier};
use crate::text::{Code, Lines, block, literal};

const TERM: &str = "\
/* Passes on a term of a sum, and adds up the magnitudes of those that are finite. */
LINKAGE OPERAND NAME(OPERAND term, TYPE *terms) {
    *terms += fabs(term) < INFINITY ? fabs(term) : 0;
    return term;
}";

const FACTOR: &str = "\
/* Passes on a factor, and follows the product's magnitude as it would be without zeros and infinities. */
LINKAGE OPERAND NAME(OPERAND factor, TYPE *scale, TYPE *highest, TYPE *lowest) {
    *scale *= factor != 0 && fabs(factor) < INFINITY ? fabs(factor) : 1;
    *highest = *scale > *highest ? *scale : *highest;
    *lowest = *scale < *lowest ? *scale : *lowest;
    return factor;
}";

const ATOMIC_FACTOR: &str = "\
/* Multiplies an element atomically, and notes how far that moves its exponent, and how far out that is. */
LINKAGE void NAME(GLOBAL TYPE *place, OPERAND factor, TYPE *rise, TYPE *fall, TYPE *reach) {
    const TYPE before = log2(fabs(MULTIPLY(place, factor))), step = log2(fabs(factor));
    *rise += step > 0 ? step : 0;
    *fall -= step < 0 ? step : 0;
    if (fabs(before) < INFINITY)
        *reach = fmax(*reach, fmax(fabs(before), fabs(step) < INFINITY ? fabs(before + step) : 0));
}";

/// How often, in one iteration, the loops in calls that the original may never make can go round.
const MOST_ROUNDS: &str = "131072";

/// The numbers of a monitor, each with the value that it starts with.
fn parts(hazard: Hazard) -> &'static [(&'static str, &'static str)] {
    match hazard {
        Hazard::Sum => &[("terms", "0")],
        Hazard::Product => &[("scale", "1"), ("highest", "1"), ("lowest", "1")],
        Hazard::AtomicProduct => &[("rise", "0"), ("fall", "0"), ("reach", "0")],
        Hazard::EndlessCall => &[("rounds", "0")],
    }
}

impl<'a> Printer<'a> {
    pub(super) fn monitor_name(&mut self, monitor: usize, part: usize) -> String {
        let found = &self.plan.monitors.all[monitor];
        let word = parts(found.hazard)[part].0;
        let wanted = match found.objects.iter().exactly_one() {
            Ok(&object) => format!("{}_{word}", identifier(&self.trace[object].name)),
            Err(_) => word.to_owned(),
        };
        self.names.fresh(Key::Made(format!("monitor {monitor} {part}")), &wanted)
    }

    fn monitor_names(&mut self, monitor: usize) -> Vec<String> {
        let count = parts(self.plan.monitors.all[monitor].hazard).len();
        (0..count).map(|part| self.monitor_name(monitor, part)).collect()
    }

    /// A thread's own number.
    pub(super) fn monitored_number(&mut self, monitor: usize, part: usize) -> Code {
        self.uses.insert(Use::Monitor(monitor, part));
        let name = Code::atom(self.monitor_name(monitor, part));
        if self.is_root() { name } else { name.prefixed("*") }
    }

    /// The name, the type and the first value of each number.
    pub(super) fn monitor_members(&mut self) -> Vec<(String, Type, &'static str)> {
        let mut members = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let named = self.monitor_names(at).into_iter().zip(parts(monitor.hazard));
            members.extend(named.map(|(name, (_, start))| (name, monitor.ty.clone(), *start)));
        }
        members
    }

    fn monitor_of(&self, operand: &Expr) -> Option<usize> {
        let monitor = self.plan.monitors.operands.get(&(self.frame, operand.id));
        monitor.copied().filter(|_| self.side == Side::Device)
    }

    /// A call of the function that a template makes, with the monitor's numbers after `arguments`.
    fn monitor_call(
        &mut self,
        monitor: usize,
        (word, template): (&str, &str),
        operand: &Type,
        mut arguments: Vec<String>,
    ) -> Code {
        let found = &self.plan.monitors.all[monitor];
        let (ty, operand) = (self.arithmetic_name(&found.ty), self.arithmetic_name(operand));
        let name = format!("kernlift_{word}_{}", [&operand, &ty].iter().dedup().join("_of_"));
        let text =
            template.replace("NAME", &name).replace("OPERAND", &operand).replace("TYPE", &ty);
        self.provide(&name, self.spelled(&text));
        let numbers = 0..parts(found.hazard).len();
        arguments.extend(numbers.map(|part| self.hand_on(Use::Monitor(monitor, part))));
        Code::call(&name, arguments)
    }

    /// The value of `expr`, noted on the way if it is a term of a sum or a factor of a scalar.
    pub(super) fn monitored(&mut self, expr: &Expr, value: Code) -> Code {
        let Some(monitor) = self.monitor_of(expr) else { return value };
        let function = match self.plan.monitors.all[monitor].hazard {
            Hazard::Sum => ("term", TERM),
            Hazard::Product => ("factor", FACTOR),
            Hazard::AtomicProduct | Hazard::EndlessCall => return value,
        };
        self.monitor_call(monitor, function, &expr.ty, vec![value.argument()])
    }

    /// The call of `multiply`, an atomic function, noted on the way if `factor` is to be.
    pub(super) fn monitored_atomic(
        &mut self,
        factor: &Expr,
        multiply: &str,
        arguments: &[String],
    ) -> Option<Code> {
        let is_it = |&at: &usize| self.plan.monitors.all[at].hazard == Hazard::AtomicProduct;
        let monitor = self.monitor_of(factor).filter(is_it)?;
        let template = ATOMIC_FACTOR.replace("MULTIPLY", multiply);
        Some(self.monitor_call(monitor, ("scale", &template), &factor.ty, arguments.to_vec()))
    }

    /// `a * (b * product)` as `(b * product) * a`, so that the factors are noted in their order.
    pub(super) fn in_order_of_factors(&mut self, expr: &Expr) -> Option<Code> {
        let ExprKind::Binary(op @ BinaryOp::Multiply, factor, rest) = &expr.kind else {
            return None;
        };
        self.monitor_of(factor)
            .filter(|_| self.is_reordered(expr) && self.is_reordered(rest.as_written()))?;
        Some(apply(*op, &self.expr(rest), &self.expr(factor)))
    }

    /// Whether a thread performs this step of a sum or a product on other values than the loop does.
    pub(super) fn is_reordered(&self, expr: &Expr) -> bool {
        self.side == Side::Device && self.plan.monitors.reordered.contains(&(self.frame, expr.id))
    }

    /// The test that ends a loop in a call that the original may never make, if it goes on for too long.
    pub(super) fn has_rounds_left(&mut self) -> Option<Code> {
        let is_open = self.plan.speculation.includes_call(self.frame);
        let monitor = self.plan.monitors.find(Hazard::EndlessCall).filter(|_| is_open)?;
        let rounds = self.monitored_number(monitor, 0);
        let is_left = apply(BinaryOp::Less, &rounds, &Code::atom(MOST_ROUNDS));
        Some(apply(BinaryOp::And, &is_left, &rounds.prefixed("++")))
    }

    /// Starts an iteration's count of rounds, unless an earlier one has given up.
    pub(super) fn restart_rounds(&mut self) -> Lines {
        let Some(monitor) = self.plan.monitors.find(Hazard::EndlessCall) else { return Vec::new() };
        let rounds = self.monitor_name(monitor, 0);
        vec![format!("if ({rounds} < {MOST_ROUNDS})"), format!("    {rounds} = 0;")]
    }

    pub(super) fn combined_monitors(&mut self, earlier: &Code, later: &Code) -> Lines {
        let mut lines = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let both = |name: &String| [earlier, later].map(|side| side.member(name).text);
            let numbers = self.monitor_names(at).iter().map(both).collect_vec();
            let add = |[own, other]: &[String; 2]| format!("{own} += {other};");
            let keep = |own: &str, op: &str, other: &str| {
                [format!("if ({other} {op} {own})"), format!("    {own} = {other};")]
            };
            match (monitor.hazard, &numbers[..]) {
                (Hazard::Product, [[scale, factor], [highest, high], [lowest, low]]) => {
                    let is_float = monitor.ty.float() == Some(FloatType::Single);
                    let least = if is_float { "FLT_MIN" } else { "DBL_MIN" };
                    lines.extend(keep(highest, ">", &format!("{scale} * {high}")));
                    lines.extend(keep(lowest, "<", &format!("{scale} * {low}")));
                    // Digits that a part has lost do not come back.
                    lines.extend([format!("if ({low} < {least})"), format!("    {lowest} = 0;")]);
                    lines.push(format!("{scale} *= {factor};"));
                }
                (Hazard::AtomicProduct, [rise, fall, [reach, other]]) => {
                    lines.extend([add(rise), add(fall)].into_iter().chain(keep(reach, ">", other)));
                }
                (Hazard::EndlessCall, [[rounds, other]]) => lines.extend(keep(rounds, ">", other)),
                _ => lines.extend(numbers.iter().map(add)),
            }
        }
        lines
    }

    /// The values that the launcher's total starts with, by the names of the numbers.
    pub(super) fn monitor_starts(&mut self) -> Vec<(String, String)> {
        let mut starts = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let scalar = monitor.objects.first().and_then(|&object| self.trace[object].cell());
            if let (Hazard::Product, Some(input)) = (monitor.hazard, scalar) {
                let start = Code::call("kernlift_as_factor", [self.value(input).text]);
                let start = start.cast(&self.arithmetic_name(&monitor.ty)).text;
                starts.extend(self.monitor_names(at).into_iter().map(|name| (name, start.clone())));
            }
        }
        starts
    }

    /// What is wrong if a monitor's numbers in `total` fail this test.
    fn verdict(&mut self, at: usize, total: &Code) -> (Code, String) {
        let monitor = &self.plan.monitors.all[at];
        let numbers =
            self.monitor_names(at).iter().map(|name| total.member(name).text).collect_vec();
        let size = format!("sizeof({})", self.arithmetic_name(&monitor.ty));
        let fits = |what: &str, numbers: &[String]| {
            Code::call(
                &format!("kernlift_fits_{what}"),
                [&size].into_iter().chain(numbers).cloned(),
            )
        };
        let names = monitor.objects.iter().map(|&object| &self.trace[object].name).join(" or ");
        let test = match monitor.hazard {
            Hazard::Sum => {
                let scalars = monitor.objects.iter().map(|&object| self.trace[object].cell());
                let each = scalars.collect_vec().into_iter().unique().map(|scalar| match scalar {
                    Some(input) => fits("sum", &[numbers[0].clone(), self.value(input).text]),
                    None => fits("any_sum", &numbers),
                });
                each.reduce(|a, b| apply(BinaryOp::And, &a, &b))
                    .expect("a monitor watches something")
            }
            Hazard::Product => fits("product", &numbers[1..]),
            Hazard::AtomicProduct => fits("any_product", &numbers),
            Hazard::EndlessCall => {
                apply(BinaryOp::Less, &Code::atom(&numbers[0]), &Code::atom(MOST_ROUNDS))
            }
        };
        let reason = match monitor.hazard {
            Hazard::Sum => format!("{names} may overflow in some order"),
            Hazard::EndlessCall => {
                format!("a call that {names} may keep the loop from making does not end soon")
            }
            _ => format!("{names} may overflow or underflow in some order"),
        };
        (test, reason)
    }

    /// Takes the launch back if the numbers in `total` call for it.
    pub(super) fn judge_monitors(&mut self, total: &Code) -> Lines {
        let mut lines = Vec::new();
        for at in 0..self.plan.monitors.all.len() {
            let (test, reason) = self.verdict(at, total);
            let take_back = format!("{};", self.runtime("take_back", [literal(&reason)]).text);
            let opening = if lines.pop().is_some() { "} else if" } else { "if" };
            let head = format!("{opening} ({})", test.prefixed("!").text);
            lines.extend(block(&head, [vec![take_back], self.for_each_backup("restore")].concat()));
        }
        lines
    }

    fn backups(&mut self) -> Vec<(ObjectId, String)> {
        let arrays = self.plan.arrays_to_back_up().into_iter();
        arrays.map(|object| (object, self.array_part(object, "backup"))).collect()
    }

    /// A call of this function of the runtime for each backup.
    pub(super) fn backup_calls(&mut self, function: &str) -> Vec<String> {
        self.backups().iter().map(|(_, name)| format!("kernlift_{function}(&{name})")).collect()
    }

    pub(super) fn for_each_backup(&mut self, function: &str) -> Lines {
        self.backup_calls(function).into_iter().map(|call| call + ";").collect()
    }

    pub(super) fn declare_backups(&mut self) -> Lines {
        let backups = self.backups();
        let declare = |(object, name)| {
            let array = self.tracker(object);
            [
                format!("kernlift_backup {name};"),
                format!("kernlift_begin_backup(&{name}, {array});"),
            ]
        };
        backups.into_iter().flat_map(declare).collect()
    }
}
