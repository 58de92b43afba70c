//! The parameters and variables that only rare paths have used, such as a message's text.

use std::collections::{BTreeMap, BTreeSet};

use kernlift_ir::{
    Definition, Expr, ExprKind, FuncId, Program, Stmt, StmtKind, VarId, edit_exprs, edit_stmt,
};

use crate::syntax::{add_lengths, declared};

/// A loop's common case, with the functions that it calls.
pub(super) struct Code {
    pub selected: Stmt,
    pub helpers: BTreeMap<FuncId, Definition>,
}

/// Whether it makes no difference to leave an expression out.
fn is_idle(expr: &Expr) -> bool {
    !expr.any(&|node| {
        node.target().is_some()
            || matches!(node.kind, ExprKind::Call(..) | ExprKind::Unsupported(_))
    })
}

impl Code {
    fn bodies(&self) -> impl Iterator<Item = &Stmt> {
        self.helpers.values().map(|helper| &helper.body).chain([&self.selected])
    }

    fn edit(&mut self, mut edit: impl FnMut(&mut Stmt)) {
        self.helpers.values_mut().for_each(|helper| edit(&mut helper.body));
        edit(&mut self.selected);
    }

    fn named(&self, program: &Program) -> BTreeSet<VarId> {
        let mut named = BTreeSet::new();
        self.bodies().for_each(|body| body.walk_exprs(&mut |node| named.extend(node.var())));
        program.vars.iter().for_each(|var| add_lengths(&var.ty, &mut named));
        named
    }

    /// A parameter that nothing names, and whose arguments need not be evaluated.
    fn spare_parameter(&self, named: &BTreeSet<VarId>) -> Option<(FuncId, usize)> {
        let mut unnamed = self.helpers.iter().flat_map(|(&function, helper)| {
            let positions = 0..helper.parameters.len();
            positions
                .filter(|&at| !named.contains(&helper.parameters[at]))
                .map(move |at| (function, at))
        });
        unnamed.find(|&(function, at)| {
            let mut is_spare = true;
            for body in self.bodies() {
                body.walk_exprs(&mut |node| {
                    if let ExprKind::Call(callee, arguments) = &node.kind {
                        is_spare &= *callee != function || arguments.get(at).is_some_and(is_idle);
                    }
                });
            }
            is_spare
        })
    }

    fn drop_parameter(&mut self, function: FuncId, at: usize) {
        self.helpers.entry(function).and_modify(|helper| _ = helper.parameters.remove(at));
        self.edit(|body| {
            edit_exprs(body, &mut |node| match &mut node.kind {
                ExprKind::Call(callee, arguments) if *callee == function => {
                    _ = arguments.remove(at)
                }
                _ => {}
            })
        });
    }

    /// Says whether there were any.
    fn drop_variables(&mut self, named: &BTreeSet<VarId>) -> bool {
        let mut has_dropped = false;
        self.edit(|body| {
            edit_stmt(body, &mut |stmt| {
                let StmtKind::Declare(all) = &mut stmt.kind else { return };
                let before = all.len();
                all.retain(|one| {
                    let mut values = one.initializer.iter().flat_map(|given| given.values());
                    named.contains(&one.var) || !values.all(is_idle)
                });
                has_dropped |= all.len() < before;
            })
        });
        has_dropped
    }

    /// Takes the further arguments out of calls. Says whether all were idle.
    fn drop_further_arguments(&mut self) -> bool {
        let counts =
            self.helpers.iter().map(|(&function, helper)| (function, helper.parameters.len()));
        let (counts, mut were_idle) = (BTreeMap::from_iter(counts), true);
        self.edit(|body| {
            edit_exprs(body, &mut |node| {
                if let ExprKind::Call(callee, arguments) = &mut node.kind
                    && let Some(&count) =
                        counts.get(callee).filter(|&&count| count < arguments.len())
                {
                    were_idle &= arguments.split_off(count).iter().all(is_idle);
                }
            })
        });
        were_idle
    }

    /// `None` if the declaration of a variable that is still used has been cut out of `program`, or
    /// an argument that no parameter takes has an effect.
    pub fn without_leftovers(mut self, program: &Program) -> Option<Code> {
        self.drop_further_arguments().then_some(())?;
        let named = loop {
            let named = self.named(program);
            match self.spare_parameter(&named) {
                Some((function, at)) => self.drop_parameter(function, at),
                None if self.drop_variables(&named) => {}
                None => break named,
            }
        };
        let selected = program.body(program.entry)?.find(self.selected.id)?;
        let variadic = |function| Some(&program.variadic_definitions.get(function)?.body);
        let originals = self.helpers.keys().flat_map(|id| program.body(*id).or(variadic(id)));
        let kept = BTreeSet::from_iter(self.bodies().flat_map(declared));
        let mut all = originals.chain([selected]).flat_map(declared);
        all.all(|var| kept.contains(&var) || !named.contains(&var)).then_some(self)
    }
}
