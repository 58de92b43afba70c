//! The numbers by which the launcher tells that a reordered result may not be the loop's. They
//! travel with the partial results.

use itertools::Itertools;
use kernlift_ir::{self as ir, BinaryOp, ExprKind, FloatType};
use kernlift_kir::{Expr, Item, Stmt, Type, expr, items, stmts};
use kernlift_plan::Hazard;

use crate::code::types::type_word;
use crate::lowerer::{Lowerer, Use};
use crate::names::{Key, identifier};

/// How often, in one iteration, the loops in calls that the original may never make can go round.
const MOST_ROUNDS: i32 = 131072;

/// The numbers of a monitor, each with the value that it starts with.
fn parts(hazard: Hazard) -> &'static [(&'static str, i32)] {
    match hazard {
        Hazard::Sum => &[("terms", 0)],
        Hazard::Product => &[("scale", 1), ("highest", 1), ("lowest", 1)],
        Hazard::AtomicProduct => &[("rise", 0), ("fall", 0), ("reach", 0)],
        Hazard::EndlessCall => &[("rounds", 0)],
    }
}

fn term_function(name: &str, operand: Type, ty: Type) -> Vec<Item> {
    items!(
        "/* Passes on a term of a sum, and adds up the magnitudes of those that are finite. */
        @device $operand $name($operand term, $ty *terms) {
            *terms += fabs(term) < INFINITY ? fabs(term) : 0;
            return term;
        }",
        name,
        operand,
        ty
    )
}

fn factor_function(name: &str, operand: Type, ty: Type) -> Vec<Item> {
    items!(
        "/* Passes on a factor, and follows the product's magnitude as it would be without zeros and infinities. */
        @device $operand $name($operand factor, $ty *scale, $ty *highest, $ty *lowest) {
            *scale *= factor != 0 && fabs(factor) < INFINITY ? fabs(factor) : 1;
            *highest = *scale > *highest ? *scale : *highest;
            *lowest = *scale < *lowest ? *scale : *lowest;
            return factor;
        }",
        name, operand, ty
    )
}

impl Lowerer<'_> {
    pub fn monitor_name(&mut self, monitor: usize, part: usize) -> String {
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

    /// A monitor's numbers in a partial result.
    fn numbers_in(&mut self, monitor: usize, result: &Expr) -> Vec<Expr> {
        self.monitor_names(monitor).iter().map(|name| result.clone().member(name)).collect()
    }

    /// A thread's own number.
    pub fn monitored_number(&mut self, monitor: usize, part: usize) -> Expr {
        self.scope.uses.insert(Use::Monitor(monitor, part));
        let name = self.monitor_name(monitor, part);
        self.of_root(name)
    }

    /// The name, the type and the first value of each number.
    pub fn monitor_members(&mut self) -> Vec<(String, ir::Type, Expr)> {
        let mut members = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let named = self.monitor_names(at).into_iter().zip(parts(monitor.hazard));
            members
                .extend(named.map(|(name, &(_, start))| (name, monitor.ty.clone(), start.into())));
        }
        members
    }

    fn monitor_of(&self, operand: &ir::Expr) -> Option<usize> {
        let monitor = self.plan.monitors.operands.get(&(self.scope.frame, operand.id));
        monitor.copied().filter(|_| self.is_on_device())
    }

    /// A call, with the monitor's numbers after `arguments`, of the function that `make` gives for
    /// its name, the operand's type and that of the numbers.
    fn monitor_call(
        &mut self,
        (monitor, word, operand): (usize, &str, &ir::Type),
        mut arguments: Vec<Expr>,
        make: impl FnOnce(&str, Type, Type) -> Vec<Item>,
    ) -> Expr {
        let found = &self.plan.monitors.all[monitor];
        let name = format!(
            "kernlift_{word}_{}",
            [operand, &found.ty].map(type_word).iter().dedup().join("_of_")
        );
        let (operand, ty) = (self.arithmetic(operand), self.arithmetic(&found.ty));
        self.provide(&name, |_| make(&name, operand, ty));
        arguments.extend(
            (0..parts(found.hazard).len()).map(|part| self.hand_on(Use::Monitor(monitor, part))),
        );
        Expr::call(name, arguments)
    }

    /// The value of `expr`, noted on the way if it is a term of a sum or a factor of a scalar.
    pub fn monitored(&mut self, expr: &ir::Expr, value: Expr) -> Expr {
        let Some(monitor) = self.monitor_of(expr) else { return value };
        match self.plan.monitors.all[monitor].hazard {
            Hazard::Sum => {
                self.monitor_call((monitor, "term", &expr.ty), vec![value], term_function)
            }
            Hazard::Product => {
                self.monitor_call((monitor, "factor", &expr.ty), vec![value], factor_function)
            }
            Hazard::AtomicProduct | Hazard::EndlessCall => value,
        }
    }

    /// The monitor of the atomic product that has this factor.
    pub fn product_monitor(&self, factor: &ir::Expr) -> Option<usize> {
        self.monitor_of(factor)
            .filter(|&at| self.plan.monitors.all[at].hazard == Hazard::AtomicProduct)
    }

    /// The call of `multiply`, an atomic function, noted on the way.
    pub fn monitored_atomic(
        &mut self,
        monitor: usize,
        multiply: &str,
        factor: &ir::Type,
        operands: [Expr; 2],
    ) -> Expr {
        self.monitor_call((monitor, "scale", factor), operands.into(), |name, operand, ty| {
            items!(
                "/* Multiplies an element atomically, and notes how far that moves its exponent, and how far out that is. */
                @device void $name(@global $ty *place, $operand factor, $ty *rise, $ty *fall, $ty *reach) {
                    const $ty before = log2(fabs($multiply(place, factor))), step = log2(fabs(factor));
                    *rise += step > 0 ? step : 0;
                    *fall -= step < 0 ? step : 0;
                    if (fabs(before) < INFINITY)
                        *reach = fmax(*reach, fmax(fabs(before), fabs(step) < INFINITY ? fabs(before + step) : 0));
                }",
                name, operand, ty, multiply
            )
        })
    }

    /// `a * (b * product)` as `(b * product) * a`, so that the factors are noted in their order.
    pub fn in_order_of_factors(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let ExprKind::Binary(BinaryOp::Multiply, factor, rest) = &expr.kind else { return None };
        self.monitor_of(factor)
            .filter(|_| self.is_reordered(expr) && self.is_reordered(rest.as_written()))?;
        Some(self.expr(rest).times(self.expr(factor)))
    }

    /// Whether a thread performs this step of a sum or a product on other values than the loop does.
    pub fn is_reordered(&self, expr: &ir::Expr) -> bool {
        self.is_on_device() && self.plan.monitors.reordered.contains(&(self.scope.frame, expr.id))
    }

    /// The test that ends a loop in a call that the original may never make, if it goes on for too long.
    pub fn has_rounds_left(&mut self) -> Option<Expr> {
        let is_open = self.plan.speculation.includes_call(self.scope.frame);
        let monitor = self.plan.monitors.find(Hazard::EndlessCall).filter(|_| is_open)?;
        Some(expr!(
            "$rounds < $most && ++$rounds",
            rounds = self.monitored_number(monitor, 0),
            most = MOST_ROUNDS
        ))
    }

    /// Starts an iteration's count of rounds, unless an earlier one has given up.
    pub fn restart_rounds(&mut self) -> Vec<Stmt> {
        let Some(monitor) = self.plan.monitors.find(Hazard::EndlessCall) else { return Vec::new() };
        stmts!(
            "if ($rounds < $most) $rounds = 0;",
            rounds = self.monitor_name(monitor, 0),
            most = MOST_ROUNDS
        )
    }

    pub fn combined_monitors(&mut self, earlier: &Expr, later: &Expr) -> Vec<Stmt> {
        let mut code = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let (first, second) = (self.numbers_in(at, earlier), self.numbers_in(at, later));
            let add =
                |part: usize| stmts!("$sum += $term;", sum = first[part], term = second[part]);
            let keep_larger = |part: usize| {
                stmts!("if ($new > $old) $old = $new;", old = first[part], new = second[part])
            };
            code.extend(match monitor.hazard {
                Hazard::Sum => add(0),
                Hazard::EndlessCall => keep_larger(0),
                Hazard::AtomicProduct => [add(0), add(1), keep_larger(2)].concat(),
                // Digits that a part has lost below the normal numbers do not come back.
                Hazard::Product => stmts!(
                    "if ($scale * $high > $highest) $highest = $scale * $high;
                    if ($scale * $low < $lowest) $lowest = $scale * $low;
                    if ($low < $least) $lowest = 0;
                    $scale *= $factor;",
                    scale = first[0],
                    highest = first[1],
                    lowest = first[2],
                    factor = second[0],
                    high = second[1],
                    low = second[2],
                    least = if monitor.ty.float() == Some(FloatType::Single) {
                        "FLT_MIN"
                    } else {
                        "DBL_MIN"
                    }
                ),
            });
        }
        code
    }

    /// The values that the launcher's total starts with, by the names of the numbers.
    pub fn monitor_starts(&mut self) -> Vec<(String, Expr)> {
        let mut starts = Vec::new();
        for (at, monitor) in self.plan.monitors.all.iter().enumerate() {
            let scalar = monitor.objects.first().and_then(|&object| self.trace[object].scalar());
            if let (Hazard::Product, Some(input)) = (monitor.hazard, scalar) {
                let start = Expr::call("kernlift_as_factor", [self.value(input)])
                    .cast(self.arithmetic(&monitor.ty));
                starts.extend(self.monitor_names(at).into_iter().map(|name| (name, start.clone())));
            }
        }
        starts
    }

    /// The launcher's test of a monitor's numbers in `total`, and what is wrong if it fails.
    pub fn monitor_test(&mut self, at: usize, total: &Expr) -> (Expr, String) {
        let (monitor, numbers) = (&self.plan.monitors.all[at], self.numbers_in(at, total));
        let size = Expr::size_of(self.arithmetic(&monitor.ty));
        let fits = |what: &str, numbers: &[Expr]| {
            Expr::call(format!("kernlift_fits_{what}"), [&size].into_iter().chain(numbers).cloned())
        };
        let names = monitor.objects.iter().map(|&object| &self.trace[object].name).join(" or ");
        let out_of_range = format!("{names} may overflow or underflow in some order");
        match monitor.hazard {
            Hazard::Sum => {
                let scalars = monitor.objects.iter().map(|&object| self.trace[object].scalar());
                let each = scalars.collect_vec().into_iter().unique().map(|scalar| match scalar {
                    Some(input) => fits("sum", &[numbers[0].clone(), self.value(input)]),
                    None => fits("any_sum", &numbers),
                });
                let test = Expr::all(each).expect("a monitor watches something");
                (test, format!("{names} may overflow in some order"))
            }
            Hazard::Product => (fits("product", &numbers[1..]), out_of_range),
            Hazard::AtomicProduct => (fits("any_product", &numbers), out_of_range),
            Hazard::EndlessCall => (
                expr!("$rounds < $most", rounds = numbers[0], most = MOST_ROUNDS),
                format!("a call that {names} may keep the loop from making does not end soon"),
            ),
        }
    }
}
