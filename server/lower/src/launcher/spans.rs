//! The launcher's quick pass over the iterations, with formulas in place of their inner loops.

use kernlift_analysis::{Cond, FROM, LOADED, Spans};
use kernlift_kir::{Expr, Stmt, expr, stmts};

use crate::lowerer::Lowerer;

impl Lowerer<'_> {
    /// The variables for what an iteration reads, and the tests that they are small enough for the formulas.
    fn loaded(&mut self, spans: &Spans) -> (Vec<Stmt>, Vec<Expr>) {
        let (mut code, mut tests) = (Vec::new(), Vec::new());
        for (location, name) in spans.loads.iter().zip(LOADED) {
            // A step has fetched the arrays of which it knows the range.
            let value = match self.plan.buffers[&location.object].is_dynamic {
                true => self.current(location),
                false => self.location(location),
            };
            let name = self.names.made(name);
            code.extend(stmts!("const long long $name = (long long)$value;", name, value));
            let int = self.type_at(location).int();
            tests.extend(int.filter(|int| int.highest() > i32::MAX.into()).map(|int| {
                let least = if int.signed { expr!("-INT_MAX") } else { 0.into() };
                expr!("$name >= $least && $name <= INT_MAX", name, least)
            }));
        }
        (code, tests)
    }

    /// That pass if there is one, and `inspection` for where it settles nothing.
    pub fn unless_spanned(&mut self, inspection: Vec<Stmt>) -> Vec<Stmt> {
        let is_alone = self.launcher.step.is_none() && !self.is_cuda();
        let is_of_use = |spans: &&Spans| {
            spans.loose.is_empty()
                || (is_alone && self.plan.may_be_loose(|object| spans.loose.contains(&object)))
        };
        let Some(spans) = self.plan.spans.as_ref().filter(is_of_use) else { return inspection };
        let [from, fits] = [FROM, "fits"].map(|name| self.names.made(name));
        let (mut body, mut tests) = self.loaded(spans);
        tests.extend((spans.assumes != Cond::TRUE).then(|| self.condition(&spans.assumes)));
        body.extend(
            Expr::all(tests)
                .into_iter()
                .flat_map(|test| stmts!("if (!($fits = $test)) break;", fits, test)),
        );
        for (&object, pieces) in &spans.pieces {
            let mut checked = self.plan.sharing.conflict_checked.iter();
            let tracker = self.tracker(object);
            body.extend(
                match checked.any(|&at| self.trace.accesses[at].location.object == object) {
                    true => {
                        let leading = [tracker, Expr::from(&from), Expr::from(&fits).address()];
                        self.cover_pieces(pieces, "kernlift_cover_own", &leading)
                    }
                    false => self.cover_pieces(pieces, "kernlift_cover", &[tracker]),
                },
            );
        }
        let exact = spans
            .pieces
            .keys()
            .filter(|object| !spans.loose.is_empty() && !spans.loose.contains(object));
        let exact = Vec::from_iter(exact.map(|&object| {
            Stmt::from(Expr::call("kernlift_make_certain", [self.tracker(object)]))
        }));
        let when = if spans.loose.is_empty() { "KERNLIFT_ALWAYS" } else { "KERNLIFT_IF_UNREAD" };
        stmts!(
            "/* As a rule, formulas give what each iteration touches. */
            int $fits = 1;
            $begin;
            for (long long $from = 0; $from < $count && $fits; $from++) { $body }
            $exact
            if (!$keep) { $inspection }",
            begin = self.runtime("begin_possible", []),
            keep =
                self.runtime("keep_possible", [Expr::from(&fits).choice(when, "KERNLIFT_NEVER")]),
            count = self.count_name(0),
            fits,
            from,
            body,
            exact,
            inspection
        )
    }
}
