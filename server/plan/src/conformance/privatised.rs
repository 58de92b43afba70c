//! Variables of which each thread has its own, and that show which iterations it has run.

use kernlift_analysis::{Fold, ObjectKind, Purpose, Role, Slot, TracedLoop};
use kernlift_ir::{
    Code, Construct, Dialect, Directive, Expr, ExprKind, Ownership, Refusal, Stmt, VarId,
};

use crate::Plan;

/// Whether a clause with the operator `written` combines what a loop folds with `used`.
fn combines(written: &str, used: &str) -> bool {
    written == used
        || matches!(
            (written, used),
            ("-", "+") | ("|", "||") | ("||", "|") | ("&", "&&") | ("&&", "&")
        )
}

/// Whether all that a loop stores in `var` is the truth value that prevails under the operator `written`.
fn only_sets_flag(selected: &Stmt, var: VarId, written: &str) -> bool {
    let prevailing = match written {
        "|" | "||" | "max" => 1,
        "&" | "&&" | "min" => 0,
        _ => return false,
    };
    let mut is_flag = true;
    selected.walk_exprs(&mut |node| {
        if node.target().and_then(Expr::var) == Some(var) {
            is_flag &= matches!(&node.kind, ExprKind::Assign(_, value) if value.constant() == Some(prevailing));
        }
    });
    is_flag
}

impl<'p> Plan<'p> {
    /// A directive under which the loop has another result than it has with one thread.
    pub(crate) fn depends_on_team(&self) -> Option<(&'p Directive, Refusal)> {
        let program = self.trace.program;
        let mut loops = self.trace.loops.iter();
        let found =
            loops.find_map(|traced| self.unsteady(traced).or_else(|| self.inherited(traced)));
        let (directive, var) = found.or_else(|| {
            let mut on_loop = program.directives_on(self.trace.selected);
            on_loop.find_map(|on| {
                let is_shared_out = on.dialect == Dialect::OpenMp && on.is(Construct::Loop);
                let is_copied =
                    |&var: &VarId| program[var].ty.array().is_some() && on.discards(var);
                let mut kept = self.kept_by_thread(on).filter(|_| on.dialect.feature().is_some());
                Some((on, kept.find(|var| is_shared_out || is_copied(var))?))
            })
        })?;
        let reason = format!(
            "under {}, each thread has its own {}, which gets other values than in the serial loop",
            directive.quoted(),
            program[var].name
        );
        Some((directive, Refusal::new(Code::Directive, directive.span, reason)))
    }

    /// A `threadprivate` pointer through which a loop reads what an earlier team has left.
    fn inherited(&self, traced: &TracedLoop<'p>) -> Option<(&'p Directive, VarId)> {
        let trace = &self.trace;
        let mut on_loop = trace.program.directives_on(traced.stmt);
        let directive = on_loop.find(|found| found.is(Construct::Loop))?;
        let mut objects = trace.object_ids().filter(|&object| {
            trace[object].scalar().is_none()
                && trace.accesses_of(object).next().is_some()
                && !self.sharing.temporaries.contains(&object)
                && !self.sharing.scratch.contains(&object)
        });
        let is_partial_result = |object| {
            !directive.allotment.is_fixed()
                && trace.accesses_of(object).all(|(_, access)| access.purpose != Purpose::Plain)
        };
        let object =
            objects.find(|&it| directive.outlasts(trace.root(it)) && !is_partial_result(it))?;
        Some((directive, trace.root(object)))
    }

    /// A `linear` variable that the loop itself does not move by the clause's step.
    fn unsteady(&self, traced: &TracedLoop<'p>) -> Option<(&'p Directive, VarId)> {
        let step_of = |var: VarId| {
            let induction = traced.inductions.iter().find(|found| match found.slot {
                Slot::Local(_, local) => local == var,
                Slot::Scalar(input) => self.trace[input].path.root == var,
                Slot::Result(_) => false,
            });
            induction?.delta.constant()
        };
        self.trace.program.directives_on(traced.stmt).find_map(|directive| {
            let (var, _) = directive.owned.iter().find(|(var, how)| {
                matches!(how, Ownership::Linear(step) if step.is_none() || *step != step_of(*var))
            })?;
            Some((directive, *var))
        })
    }

    /// The variables of each thread that keep something from one of its iterations to the next, or to the end.
    fn kept_by_thread(&self, directive: &Directive) -> impl Iterator<Item = VarId> {
        let trace = &self.trace;
        trace.object_ids().filter(|&object| trace.is_written(object)).filter_map(move |object| {
            let (ObjectKind::Declared(input) | ObjectKind::Scalar(input)) = trace[object].kind
            else {
                return None;
            };
            let var = trace[input].path.root;
            let around = trace.program.directives_around(directive.target);
            let clauses: Vec<_> = around.flat_map(|outer| outer.ownerships(var)).collect();
            let has = |purpose: fn(&Purpose) -> bool| {
                trace.accesses_of(object).any(|(_, access)| purpose(&access.purpose))
            };
            // The first thread may take all iterations, and then has the whole result.
            let is_partial_result = directive.dialect == Dialect::OpenMp
                && !directive.discards(var)
                && !(directive.outlasts(var) && directive.allotment.is_fixed());
            let is_serial =
                match (self.scalars.get(&input).map(|scalar| &scalar.role), clauses.last()) {
                    _ if trace[input].path.is_indirect()
                        || trace.is_shared_variable(directive, var) =>
                    {
                        true
                    }
                    (_, Some(Ownership::Counter | Ownership::Linear(_))) => true,
                    (Some(role), Some(Ownership::Reduction(written))) => match role {
                        Role::Reduction { fold: Fold::Operator(op), .. } => {
                            combines(written, op.symbol())
                        }
                        Role::Private { .. } => only_sets_flag(trace.selected, var, written),
                        Role::Induction => {
                            !(has(|purpose| *purpose == Purpose::Plain)
                                && has(|purpose| *purpose != Purpose::Plain))
                        }
                        _ => true,
                    },
                    (Some(Role::Private { .. } | Role::Preset), _)
                    | (_, Some(Ownership::Reduction(_) | Ownership::Declared)) => true,
                    (Some(Role::Reduction { .. } | Role::Companion(_)), _) => is_partial_result,
                    (Some(Role::Induction), _) => {
                        is_partial_result && !has(|purpose| *purpose == Purpose::Plain)
                    }
                    (None, last) => {
                        last == Some(&&Ownership::Last)
                            || (is_partial_result && !has(|purpose| *purpose == Purpose::Plain))
                            || self.sharing.temporaries.contains(&object)
                            || self.sharing.scratch.contains(&object)
                    }
                };
            (!is_serial).then_some(var)
        })
    }
}
