//! Results that depend on the order of the iterations, such as the place of a maximum, on a GPU.
//!
//! Neighbouring threads take neighbouring iterations, so that a thread's own do not follow each
//! other. Each such result comes from one iteration, whose turn travels with it and settles ties.

use kernlift_analysis::{Fold, InputId, Role};
use kernlift_kir::{Expr, Shape, Stmt, Type, items, paragraphs, stmts};
use kernlift_plan::Hazard;

use super::threads::lone;
use crate::lowerer::Lowerer;

impl Lowerer<'_> {
    pub fn takes_turns(&self) -> bool {
        let runs_on =
            [Hazard::Product, Hazard::EndlessCall].map(|hazard| self.plan.monitors.find(hazard));
        self.needs_order()
            && self.plan.skew.is_none()
            && self.plan.sharing.overlaid.is_empty()
            && self.kernel.schedule.tiles.is_none()
            && runs_on == [None; 2]
    }

    /// `fmax` may give either of two zeros in any case.
    pub fn has_turn(&self, input: InputId) -> bool {
        self.takes_turns()
            && self.depends_on_order(input)
            && !matches!(self.plan.scalars[&input].role, Role::Companion(_))
            && !matches!(self.fold(input), Some((Fold::Library { .. }, _)))
    }

    fn with_turns(&self) -> Vec<InputId> {
        self.plan.combined.iter().copied().filter(|&input| self.has_turn(input)).collect()
    }

    /// Adds the function that combines two partial results in either order, and gives its name.
    fn merging(&mut self, ty: &Type, combine: &str) -> String {
        if self.with_turns().is_empty() {
            return combine.to_owned();
        }
        let name = self.global_name("merge");
        self.provide(&name, |lowerer| {
            let [one, other, all, swapped] = ["one", "other", "all", "swapped"].map(|name| lowerer.names.made(name));
            let mut body = Vec::new();
            for input in lowerer.with_turns() {
                let mut taken = Vec::new();
                for &scalar in [input].iter().chain(lowerer.fold(input).map_or(&[][..], |fold| fold.1)) {
                    let extras = lowerer.extras(scalar).into_iter().map(|(name, _)| name);
                    for member in [lowerer.scalar_name(scalar)].into_iter().chain(extras) {
                        taken.extend(stmts!("$all.$member = $swapped.$member;", all, swapped, member));
                    }
                }
                let turn = lowerer.scalar_part(input, "turn");
                body.extend(stmts!("if ($other.$turn < $one.$turn) { $taken }", one, other, turn, taken));
            }
            items!(
                "/* Combines what two threads have found, each result in the order of the iterations that gave it. */
                @device $ty $name($ty $one, $ty $other) {
                    $ty $all = $combine($one, $other);
                    const $ty $swapped = $combine($other, $one);
                    $body
                    return $all;
                }",
                ty = ty.clone(),
                combine = combine.to_owned(),
                name, one, other, all, swapped, body
            )
        })
    }

    /// Each iteration gets accumulators of its own, which are then combined with the thread's.
    pub fn in_turns(&mut self) -> Vec<Stmt> {
        let work = lone(self.unit_of_work());
        let ((ty, combine), found) = (self.partial_type(), self.names.made("found"));
        let mut accumulators = self.accumulators();
        let mut starts = Vec::new();
        for (member, _) in self.members() {
            let is_turn = self
                .with_turns()
                .into_iter()
                .any(|input| self.scalar_part(input, "turn") == member);
            let value = accumulators.iter_mut().find_map(|stmt| match stmt {
                Stmt::Declare(variable) if variable.name == member => variable.value.as_mut(),
                _ => None,
            });
            let value = value.expect("each member has its variable");
            starts.push(value.clone());
            if is_turn {
                *value = "KERNLIFT_TURN".into();
            }
        }
        let latest = Expr::Compound(ty.clone(), Expr::List(self.member_values()).into());
        let body = stmts!(
            "$accumulators $work $found = $combine($found, $latest);",
            accumulators,
            work,
            found,
            combine,
            latest
        );
        let work = stmts!(
            "$ty $found = {$starts}; $each",
            ty,
            found,
            starts,
            each = vec![self.in_strides(Shape::Shares, body)]
        );
        let ending = stmts!(
            "KERNLIFT_COMBINE($ty, $merge, $partials, $values);",
            merge = self.merging(&ty, &combine),
            partials = self.names.made("partials"),
            values = Vec::from_iter(
                self.members().iter().map(|(name, _)| Expr::from(&found).member(name))
            ),
            ty
        );
        paragraphs(Stmt::Blank, self.with_histograms(work).into_iter().chain([ending]))
    }
}
