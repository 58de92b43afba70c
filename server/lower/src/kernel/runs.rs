//! The kernel for a GPU whose threads each take a run of consecutive iterations, and keep its elements in registers.

use std::rc::Rc;

use itertools::Itertools;
use kernlift_kir::{Expr, Stmt, Type, Variable, expr, stmts};
use kernlift_plan::Space;
use kernlift_plan::schedule::{RunElement, Runs};

use crate::lowerer::Lowerer;

impl<'a> Lowerer<'a> {
    /// The runs of the form that is being lowered.
    fn runs(&self) -> Option<&Runs<'a>> {
        self.kernel.schedule.runs.as_ref().filter(|_| self.kernel.is_for_gpu)
    }

    /// What threads number along a level, and how many there are of those: its runs, or else its iterations.
    pub fn units(&mut self, level: usize) -> (Variable, Expr) {
        let (index, count) = (self.index(level), self.count_name(level));
        if let Some(runs) = self.trace.long_runs() {
            let number = Variable::new(Type::wide(), self.local_name(runs.number));
            return (number, self.runs_in(count.into()));
        }
        match self.runs().filter(|runs| runs.level == level).map(|runs| runs.length) {
            Some(length) => (
                Variable::new(index.ty, self.level_part(level, "run")),
                expr!("($count + $rest) / $length", count, rest = length - 1, length),
            ),
            None => (index, count.into()),
        }
    }

    /// What a thread does for each of those.
    pub fn unit_of_work(&mut self) -> Vec<Stmt> {
        if let Some(runs) = self.trace.long_runs() {
            return self.whole_run(runs);
        }
        let schedule = Rc::clone(&self.kernel.schedule);
        let Some(runs) = schedule.runs.as_ref().filter(|_| self.kernel.is_for_gpu) else {
            return self.whole_iteration(|_| Vec::new());
        };
        let [point, points] = ["point", "points"].map(|name| self.names.made(name));
        let (mut before, mut after) = (Vec::<Stmt>::new(), Vec::new());
        for element in &runs.elements {
            let (values, ty) =
                (self.run_values(element), self.unqualified(&element.uses[0].ty, Space::Private));
            before.push(
                Variable::new(ty.clone().array(runs.length), &values)
                    .with_value(Expr::Zeros)
                    .into(),
            );
            self.replace_uses(&element.uses, &Expr::from(&values).item(&point));
            if element.is_stored {
                let start = self.name_for(element.object, element.uses[0], "run_start");
                before.push(Variable::new(ty.pointer(), &start).with_value(Expr::Null).into());
                after.extend(stmts!(
                    "kernlift_store_wide($start, $values, $points);",
                    start,
                    values,
                    points
                ));
            }
        }
        let body = self.whole_iteration(|lowerer| lowerer.run_loads(runs));
        let (Variable { name: index, ty, .. }, run) =
            (self.index(runs.level), self.level_part(runs.level, "run"));
        let first = Expr::from(run).times(runs.length);
        let each = stmts!(
            "for (int $point = 0; $point < $length; $point++)
                if ($point < $points) { const $ty $index = $first + $point; $body }",
            length = runs.length,
            point,
            points,
            ty,
            index,
            first,
            body
        );
        stmts!(
            "const int $points = (int)min($count - $first, $length); $before $each $after",
            count = self.count_name(runs.level),
            length = Expr::from(runs.length).cast(Type::wide()),
            each = vec![Stmt::Unrolled(None, each)],
            points,
            first,
            before,
            after
        )
    }

    fn run_values(&mut self, element: &RunElement) -> String {
        self.name_for(element.object, element.uses[0], "run")
    }

    /// What brings an iteration's elements into their registers.
    fn run_loads(&mut self, runs: &Runs) -> Vec<Stmt> {
        let [point, points] = ["point", "points"].map(|name| self.names.made(name));
        let loads = runs.elements.iter().flat_map(|element| {
            let (values, place) = (self.run_values(element), self.in_memory(element.uses[0]));
            if runs.is_wide {
                let load =
                    stmts!("kernlift_load_wide($values, &$place, $points);", values, place, points);
                let start = element
                    .is_stored
                    .then(|| self.name_for(element.object, element.uses[0], "run_start"));
                let start =
                    start.map(|start| Stmt::from(Expr::from(start).assign(place.address())));
                return load.into_iter().filter(|_| element.is_loaded).chain(start).collect_vec();
            }
            let value = element.earlier.into_iter().fold(place, |place, (earlier, distance)| {
                let earlier = self.run_values(&runs.elements[earlier]);
                expr!(
                    "$point < $distance ? $place : $earlier[$point - $distance]",
                    point,
                    distance,
                    place,
                    earlier
                )
            });
            stmts!("$values[$point] = $value;", values, point, value)
        });
        let loads = loads.collect();
        if runs.is_wide { stmts!("if ($point == 0) { $loads }", point, loads) } else { loads }
    }
}
