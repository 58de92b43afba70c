//! Rare paths: whether the launcher can rule one out, or threads have to look out for it.

use kernlift_ir::{Builtin, Expr, ExprKind, FuncId, StandIn};

use super::{Outcome, Stop, Tracer};
use crate::rare::{RareBranch, RarePath};
use crate::symbolic::{Cond, Poly};

const NOT_TAKEN: &str = "no rare path is taken";

/// What must not be negative for a test to fail, if it only compares.
fn margins(test: &Cond) -> Option<Vec<Poly>> {
    match test {
        Cond::NonNegative(poly) => Some(vec![-poly - 1]),
        Cond::Any(ways) => Some(ways.iter().map(margins).collect::<Option<Vec<_>>>()?.concat()),
        Cond::Zero(_) | Cond::All(_) => None,
    }
}

impl<'p> Tracer<'p, '_> {
    /// No launch counts in which the path is taken. So what follows is traced as if it always ran,
    /// and keeps the ranges that it would have without the test.
    pub(super) fn rare_branch(&mut self, branch: RareBranch<'p>) -> Outcome<()> {
        let holds = self.truth(branch.condition)?;
        self.rare_path(branch.node, if branch.when { holds } else { holds.negated() })?;
        branch.other.map_or(Ok(()), |other| self.statement(other))
    }

    /// Notes a path that is taken from here if `when` holds.
    pub(super) fn rare_path(&mut self, node: &'p Expr, when: Cond) -> Outcome<()> {
        let ExprKind::Builtin(Builtin::Rare { callee, is_fatal }, _) = node.kind else {
            unreachable!("the node stands for a rare path")
        };
        let path = self.state.condition().and(when);
        let (around, tests): (Vec<_>, Vec<_>) =
            path.conjuncts().iter().cloned().partition(|test| self.loop_tests.contains(test));
        let atoms = &self.trace.atoms;
        let is_regular = path.atoms().into_iter().all(|atom| atoms.is_regular(atom));
        let is_switch = |test: &&Cond| test.polys().into_iter().all(|poly| atoms.on_host(poly));
        let switches = tests.iter().filter(is_switch).count();

        let is_dispatch = self.program.stand_in(callee) == Some(&StandIn::IndirectCall);

        let before = self.trace.checkpoint();
        let is_ruled_out = match tests.split_last() {
            _ if path == Cond::FALSE => true,
            None => return Err(self.not_rare(node, callee)),
            Some(_) if switches == tests.len() => {
                let purpose = match is_dispatch {
                    true => &format!(
                        "the kernel has the function that {} points to",
                        self.program[callee].name
                    ),
                    false => NOT_TAKEN,
                };
                self.trace.require(&Cond::all(tests).negated(), purpose);
                true
            }
            Some((last, others)) if is_regular && switches == 0 && !is_dispatch => {
                let way = Cond::all(around.iter().chain(others).cloned());
                let is_checked = margins(last)
                    .is_some_and(|margins| self.trace.establish(&way, &margins, true, NOT_TAKEN));
                // Such as a sign of progress in every hundredth iteration.
                if !is_checked && !is_fatal {
                    return Err(self.not_rare(node, callee));
                }
                is_checked
            }
            Some(_) => !self.trace.atoms.is_possible(&self.trace.given.clone().and(path.clone())),
        };
        if self.trace.has_checks_since(&before) && !self.trace.atoms.is_possible(&self.trace.given)
        {
            return Err(self.not_rare(node, callee));
        }
        if !is_ruled_out && !std::mem::replace(&mut self.decisions.has_flag, true) {
            return Err(Stop::Again);
        }
        self.is_behind_check |= path != Cond::FALSE;
        self.flags += usize::from(!is_ruled_out);
        let (innermost, position) = (self.level, self.trace.accesses.len());
        let found =
            RarePath { span: node.span, is_flagged: !is_ruled_out, path, innermost, position };
        self.trace.rare_paths.insert((self.frame, node.id), found);
        Ok(())
    }

    fn not_rare(&self, node: &Expr, callee: FuncId) -> Stop {
        let function = &self.program[callee];
        let why = function.definition.as_ref().expect_err("only the host reports");
        self.uncallable(node, &function.name, why)
    }
}
