//! The launcher's loop over the iterations that it inspects.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{Cond, FROM, ObjectId, Piece, TO};
use kernlift_kir::{Expr, For, Stmt, Variable, expr, stmts};
use kernlift_plan::{Inspection, Pass};

use crate::lowerer::{Lowerer, Use};

/// How many iterations give a checked kernel its first ranges.
const SAMPLE: usize = 32;
/// Each store that is missed costs a launch and its copies, so a loop with such stores adds one iteration in this many.
const SAMPLED_FOR_STORES: usize = 512;

impl Lowerer<'_> {
    pub fn inspection(&mut self) -> Vec<Stmt> {
        let code = match &self.plan.inspection {
            Some(inspection) => self.inspect(inspection),
            None if self.launcher.step.is_some() && !self.plan.checked.is_empty() => {
                vec![self.runtime("recall_reach", []).into()]
            }
            None => Vec::new(),
        };
        self.unless_possible(code)
    }

    fn inspect(&mut self, inspection: &Inspection) -> Vec<Stmt> {
        let (name, uses) = self.inspector();
        let [from, to] = [FROM, TO].map(|name| self.names.made(name));
        let skims = self.launcher.quick_inspection.is_some();
        let next = match inspection.pass {
            _ if skims => Expr::from(&from),
            Pass::UntilCovered(_) | Pass::Sample if !self.plan.inspects_in_order() => {
                expr!("kernlift_outside_in(&$from, &$to)", from, to)
            }
            _ => expr!("$from++", from),
        };
        let shared = self.range_inspector(&name, &uses);
        let passed = uses.iter().filter(|&&used| shared.is_none() || used != Use::Iteration);
        let arguments = passed.map(|&used| match used {
            Use::Array(object) if !self.is_typed(object) => {
                self.array(object).cast(self.array_type(object))
            }
            Use::Tracker(object) => self.tracker(object),
            Use::Iteration => next.clone(),
            Use::Inspection => Expr::from(self.names.made("inspection")).address(),
            _ => self.hand_on(used),
        });
        let mut arguments = arguments.collect_vec();
        let code = if let Some((inspector, ty)) = shared {
            let given = Variable::new(ty, self.names.made("given"));
            self.shared_pass(&inspection.pass, &inspector, given.with_value(Expr::List(arguments)))
        } else {
            arguments.extend(self.run_name().map(|run| Expr::from(run).address()));
            let call = Expr::call(name, arguments);
            match inspection.pass {
                Pass::All if skims => self.straight_pass(call),
                _ => self.watchful_pass(&inspection.pass, call, &uses),
            }
        };
        let about = match inspection.pass {
            Pass::All => "Where these accesses go depends on the data.",
            Pass::UntilCovered(_) => {
                "Which elements are touched depends on the data: look until no iteration can add to them."
            }
            Pass::Sample => {
                "A few iterations give first ranges. The kernel reports what it misses."
            }
        };
        let code = self.unless_spanned(code);
        [vec![Stmt::note(about)], self.unless_recalled(&uses, code)].concat()
    }

    /// Whether the launcher offers the runtime all that is possible, in place of the ranges.
    pub fn offers_possible(&self) -> bool {
        let may_do = self.launcher.step.is_some() || !self.is_cuda();
        (may_do && !self.plan.possible.is_empty()) || (!self.is_cuda() && self.plan.may_roam())
    }

    fn unless_possible(&mut self, inspection: Vec<Stmt>) -> Vec<Stmt> {
        if !self.offers_possible() {
            return inspection;
        }
        let about = match self.launcher.step {
            Some(_) => {
                "Wider ranges will do if the block has used them, or if the device works in place."
            }
            None => "A device that works in place needs no exact ranges.",
        };
        let mut code = vec![Stmt::note(about), self.runtime("begin_possible", []).into()];
        for (&object, pieces) in &self.plan.possible {
            let tracker = [self.tracker(object)];
            code.extend(match self.trace[object].table() {
                Some(table) => stmts!(
                    "if (kernlift_is_known($table)) { $rows }",
                    table = self.tracker(table),
                    rows = self.cover_rows(object, pieces)
                ),
                None => self.cover_pieces(pieces, "kernlift_cover", &tracker),
            });
        }
        let how =
            if self.plan.may_go_unmeasured() { "KERNLIFT_IF_UNREAD" } else { "KERNLIFT_IF_USED" };
        let keep = self.runtime("keep_possible", [how.into()]);
        code.push(if inspection.is_empty() {
            keep.into()
        } else {
            Stmt::when(keep.negation(), inspection)
        });
        code
    }

    /// A pass that the runtime may share out to threads.
    fn shared_pass(&mut self, pass: &Pass, inspector: &str, given: Variable) -> Vec<Stmt> {
        let (count, [from, to]) =
            (self.count_name(0), [FROM, TO].map(|name| self.names.made(name)));
        let (are_apart, name) = (self.runtime("apart", []), given.name.clone());
        let code = match pass {
            Pass::UntilCovered(bounds) => stmts!(
                "for (long long $from = 0, $to = $count - 1; $from <= $to && $are_apart;) {
                    if ($is_covered) break;
                    $from = kernlift_inspect_batch($inspector, &$name, $from, $to);
                }",
                is_covered = self.all_covered(bounds),
                from,
                to,
                count,
                are_apart,
                inspector,
                name
            ),
            _ => stmts!(
                "if ($are_apart) kernlift_inspect_all($inspector, &$name, 0, $count - 1);",
                are_apart,
                inspector,
                name,
                count
            ),
        };
        [vec![given.into()], code].concat()
    }

    /// All iterations, with no test between them.
    fn straight_pass(&mut self, call: Expr) -> Vec<Stmt> {
        let (from, count) = (self.names.made(FROM), self.count_name(0));
        let run = self
            .run_name()
            .map(|run| stmts!("kernlift_joined $run = {$count, 0, 0, 0, 0};", run, count));
        stmts!(
            "if ($are_apart) { $run for (long long $from = 0; $from < $count; $from++) $call; }",
            are_apart = self.runtime("apart", []),
            run = run.unwrap_or_default(),
            from,
            count,
            call
        )
    }

    /// Iterations, or batches of them, for as long as the arrays are apart and the `pass` needs more.
    fn watchful_pass(&mut self, pass: &Pass, call: Expr, uses: &BTreeSet<Use>) -> Vec<Stmt> {
        let (count, [from, to]) =
            (self.count_name(0), [FROM, TO].map(|name| self.names.made(name)));
        let mut body = match self.launcher.quick_inspection {
            Some(_) => stmts!(
                "for (const long long $last = kernlift_min($from + KERNLIFT_BATCH, $to); $from <= $last; $from++) $call;",
                last = self.names.made("last"),
                from,
                to,
                call
            ),
            None => vec![call.into()],
        };
        let mut test =
            expr!("$from <= $to && $are_apart", from, to, are_apart = self.runtime("apart", []));
        match pass {
            Pass::All => {}
            Pass::UntilCovered(bounds) => {
                body.insert(0, Stmt::when(self.all_covered(bounds), vec![Stmt::Break]))
            }
            Pass::Sample => {
                let mut left = expr!("$count - $sample", count, sample = SAMPLE);
                if self.plan.open_stores().next().is_some() {
                    left = expr!("$left - $count / $each", left, count, each = SAMPLED_FOR_STORES);
                }
                test = test.and(expr!("$to - $from >= $left", to, from, left))
            }
        }
        let step = (!uses.contains(&Use::Iteration) && self.launcher.quick_inspection.is_none())
            .then(|| expr!("$from++", from));
        let start = stmts!("long long $from = 0, $to = $count - 1;", from, to, count);
        let each = vec![Stmt::For(For { start, test: Some(test), step, body })];
        if !uses.contains(&Use::Inspection) {
            return each;
        }
        stmts!(
            "kernlift_inspection $name;
            kernlift_begin_inspection(&$call, &$name);
            $each
            kernlift_end_inspection(&$name);",
            name = self.names.made("inspection"),
            call = self.names.made("call"),
            each
        )
    }

    /// In a block, an inspection only runs again once something that it depends on has changed.
    fn unless_recalled(&mut self, uses: &BTreeSet<Use>, inspection: Vec<Stmt>) -> Vec<Stmt> {
        let (plan, Some(listed)) = (self.plan, self.launcher.step.clone()) else {
            return inspection;
        };
        // Whatever its type, a kernel may have written an array through a pointer of another.
        let is_known = |object: &ObjectId| {
            plan.trace[*object].table().is_none()
                && plan.buffers.get(object).is_some_and(|buffer| !buffer.is_dynamic)
        };
        let fetched = plan.read_by_launcher().into_iter().filter(is_known).chain(listed);
        let fetches =
            fetched.map(|object| Some(object).filter(is_known)).unique().map(
                |object| match object {
                    Some(object) => Expr::call("kernlift_fetch_array", [self.tracker(object)]),
                    None => Expr::call("kernlift_fetch", self.enclosing_block()),
                },
            );
        let body = fetches.map(Stmt::Expr).chain(inspection).collect();
        if !plan.may_recall() {
            return vec![Stmt::when(self.runtime("recall_reach", []).negation(), body)];
        }
        let (call, mut values) = (self.names.made("call"), vec![self.count_name(0).into()]);
        values.extend(
            uses.iter()
                .filter(|used| matches!(used, Use::Value(_)))
                .map(|&used| self.hand_on(used)),
        );
        let mut given = values
            .iter()
            .map(|value: &Expr| expr!("KERNLIFT_GIVEN(&$call, $value)", call, value))
            .collect_vec();
        let read =
            plan.read_by_launcher().into_iter().filter(|object| plan.buffers.contains_key(object));
        let function = match plan.fetches_as_it_inspects() {
            true => "kernlift_given_on_demand",
            false => "kernlift_given_elements",
        };
        given.extend(read.map(|object| Expr::call(function, [self.tracker(object)])));
        given
            .into_iter()
            .map(Stmt::Expr)
            .chain([Stmt::when(self.runtime("recall", []).negation(), body)])
            .collect()
    }

    fn all_covered(&mut self, bounds: &BTreeMap<ObjectId, Vec<Piece>>) -> Expr {
        let pieces = bounds
            .iter()
            .flat_map(|(object, pieces)| pieces.iter().map(move |piece| (*object, piece)));
        let tests = pieces.map(|(object, piece)| {
            let tracker = [self.tracker(object)];
            let covers = self.piece(piece, "kernlift_covers", &tracker);
            if piece.when == Cond::TRUE {
                covers
            } else {
                self.condition(&piece.when).negation().or(covers)
            }
        });
        Expr::all(tests).unwrap_or(1.into())
    }
}
