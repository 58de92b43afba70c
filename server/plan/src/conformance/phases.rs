//! The two phases of a loop with `reduction(inscan, ...)`.
//!
//! In the input phase a compiler's variable starts as the neutral value, in each iteration. So the
//! loop means what it does serially only if that phase just updates the variable, and the other just reads it.

use kernlift_analysis::syntax::{changed_in, statements};
use kernlift_analysis::{of_expr, of_if};
use kernlift_ir::{Expr, Ownership, Program, Stmt, StmtKind, VarId};

use super::{Governed, Objection};

fn count(expr: &Expr, var: VarId) -> usize {
    let mut count = 0;
    expr.walk(&mut |node| count += usize::from(node.var() == Some(var)));
    count
}

fn only_updates(program: &Program, stmt: &Stmt, var: VarId) -> bool {
    let update = match &stmt.kind {
        StmtKind::Expr(expr) => of_expr(program, expr),
        _ => of_if(program, stmt),
    };
    match update.filter(|found| found.occurrences[0].var() == Some(var)) {
        Some(found) => {
            let mut all = 0;
            stmt.walk_exprs(&mut |node| all += usize::from(node.var() == Some(var)));
            found.companions.is_empty() && found.occurrences.len() == all
        }
        None => {
            stmt.expressions().into_iter().all(|expr| count(expr, var) == 0)
                && stmt.children().into_iter().all(|child| only_updates(program, child, var))
        }
    }
}

impl Governed<'_> {
    fn keeps_to_phases(&self, var: VarId) -> Option<()> {
        let mut within = self.program.directives_within(self.stmt.span);
        let border = within.find(|directive| directive.name == "omp scan")?.span;
        let parts = statements(&self.stmt.as_loop()?.body).into_iter();
        let (first, second) = parts.partition::<Vec<_>, _>(|part| part.span.end <= border.start);
        let text = self.program.excerpt(border);
        let (input, scan) = match text.split_once("scan")?.1.trim_start().get(..9)? {
            "inclusive" => (first, second),
            "exclusive" => (second, first),
            _ => return None,
        };
        (input.iter().all(|part| only_updates(self.program, part, var))
            && scan.iter().all(|part| !changed_in(part).contains(&var)))
        .then_some(())
    }

    pub(super) fn mixed_phases(&self) -> Option<Objection> {
        // The code that a scan puts around its loop has that loop's place too.
        self.stmt.as_loop()?;
        let scanned = self.directive.owned.iter().filter(|it| matches!(it.1, Ownership::Scan(_)));
        let var = scanned.map(|it| it.0).find(|&var| self.keeps_to_phases(var).is_none())?;
        let (name, quoted) = (&self.program[var].name, self.directive.quoted());
        let reason = format!("under {quoted}, {name} has other values than in the serial loop");
        let help = format!(
            "only update {name} on one side of `#pragma omp scan`, and only read it on the other"
        );
        Some(self.objection(reason, help))
    }
}
