//! Whether the rest of the function can tell what the loop left in a variable.

use std::collections::BTreeSet;

use kernlift_ir::{
    BinaryOp, Escapes, Expr, ExprKind, FuncId, LoopKind, Program, Stmt, StmtId, StmtKind, Storage,
    VarId,
};

use crate::syntax::{has, labels, statements};

pub struct Surroundings<'p> {
    program: &'p Program,
    escapes: &'p Escapes,
    /// From the function's body down to the selected loop.
    nest: Vec<&'p Stmt>,
    /// That loop, and the statements in it.
    inside: BTreeSet<StmtId>,
    /// Whether the sections of data clauses count as extents.
    pub(crate) has_sections: bool,
    /// Whether threads may check their reads of a work area, and raise the flag of rare paths.
    pub(crate) is_wary: bool,
}

fn nest<'p>(stmt: &'p Stmt, selected: &Stmt) -> Option<Vec<&'p Stmt>> {
    if stmt.id == selected.id {
        return Some(vec![stmt]);
    }
    // Spans only say where to look first: a macro's or a rewriting's statements may lie anywhere.
    let (likely, others): (Vec<_>, Vec<_>) =
        stmt.children().into_iter().partition(|child| child.span.contains(selected.span));
    let inner = likely.into_iter().chain(others).find_map(|child| nest(child, selected))?;
    Some([vec![stmt], inner].concat())
}

fn mentions(node: &Expr, var: VarId) -> bool {
    match &node.kind {
        ExprKind::Unsupported(unsupported) => unsupported.mentions.contains(&var),
        _ => node.var() == Some(var),
    }
}

impl<'p> Surroundings<'p> {
    pub fn of(program: &'p Program, selected: &'p Stmt) -> Surroundings<'p> {
        Surroundings::within(program, program.entry, selected)
    }

    pub fn within(program: &'p Program, function: FuncId, selected: &'p Stmt) -> Surroundings<'p> {
        Surroundings::find(program, function, selected).expect("the loop is in the function")
    }

    /// The same for a statement of any function.
    pub fn anywhere(program: &'p Program, stmt: &Stmt) -> Option<Surroundings<'p>> {
        let mut functions = (0..program.functions.len() as u32).map(FuncId);
        functions.find_map(|function| Surroundings::find(program, function, stmt))
    }

    fn find(program: &'p Program, function: FuncId, stmt: &Stmt) -> Option<Surroundings<'p>> {
        let (nest, mut inside) = (nest(program.body(function)?, stmt)?, BTreeSet::new());
        let selected = nest.last()?;
        // A `goto` on a rare path may lead out of the loop, past any assignment.
        selected.walk(&mut |inner| {
            let leaves = matches!(&inner.kind, StmtKind::Goto(label)
                if !has(selected, |found| labels(found).contains(&&**label)));
            inside.extend((!leaves).then_some(inner.id));
        });
        let escapes = &program.escapes[function.0 as usize];
        Some(Surroundings { program, escapes, nest, inside, has_sections: false, is_wary: false })
    }

    /// For judging the sections. No plan rests on one, as a host runs the loop whatever they say.
    pub(crate) fn with_sections(self) -> Surroundings<'p> {
        Surroundings { has_sections: true, ..self }
    }

    pub(crate) fn wary(self) -> Surroundings<'p> {
        Surroundings { is_wary: true, ..self }
    }

    /// Whether a pointer from outside the loop may lead to the variable.
    pub fn is_exposed(&self, var: VarId) -> bool {
        self.program[var].storage == Storage::Static
            || self.escapes.variables.get(&var).is_some_and(|at| !at.is_subset(&self.inside))
    }

    /// Whether the function changes the variable anywhere, its declaration aside.
    pub fn is_reassigned(&self, var: VarId) -> bool {
        let mut found = !self.program[var].ty.is_const && self.is_exposed(var);
        self.nest[0].walk_exprs(&mut |node| {
            found |= node.target().and_then(Expr::root_variable) == Some(var)
        });
        found
    }

    /// Whether the compiler obeys a directive by which the loop works on its own copy of the variable.
    pub fn is_discarded(&self, var: VarId) -> bool {
        let selected = self.nest[self.nest.len() - 1];
        let holds_only_it = |stmt: &&&Stmt| {
            !self.program.directives.is_empty()
                && matches!(statements(stmt)[..], [only] if only.id == selected.id)
        };
        let wrappers = self.nest.iter().rev().take_while(holds_only_it);
        let mut directives = wrappers.flat_map(|stmt| self.program.directives_on(stmt));
        directives.any(|found| found.is_in_force && found.discards(var))
    }

    /// Whether the value that the loop leaves in the variable may be read.
    pub fn is_live(&self, var: VarId) -> bool {
        if self.is_exposed(var) || self.program.lengths(var).any(|length| self.is_live(length)) {
            return true;
        }
        if !self.escapes.gotos.is_subset(&self.inside) {
            return true;
        }
        // A jump may skip any assignment, so each stretch that can follow is read on its own.
        self.nest.windows(2).any(|pair| {
            let mut scan = Scan { var, is_set: false };
            match &pair[0].kind {
                StmtKind::Loop(outer) => {
                    pair[0].expressions().into_iter().any(|expr| Scan { ..scan }.reads(expr))
                        || scan.runs(&outer.body)
                }
                StmtKind::If { .. } => false,
                _ => {
                    let later = pair[0].children().into_iter().skip_while(|s| s.id != pair[1].id);
                    later.skip(1).any(|stmt| scan.runs(stmt))
                }
            }
        })
    }
}

/// Whether the statements may read the value that the variable has before them.
pub fn reads_first(statements: &[&Stmt], var: VarId) -> bool {
    let mut scan = Scan { var, is_set: false };
    statements.iter().any(|stmt| scan.runs(stmt))
}

/// Looks for a read of a variable that no assignment surely precedes.
struct Scan {
    var: VarId,
    is_set: bool,
}

impl Scan {
    fn reads(&mut self, expr: &Expr) -> bool {
        match &expr.kind {
            _ if self.is_set => false,
            ExprKind::Assign(target, value) => {
                let is_own = target.var() == Some(self.var);
                let found = (!is_own && self.reads(target)) || self.reads(value);
                self.is_set |= is_own;
                found
            }
            ExprKind::Binary(BinaryOp::Comma, first, second) => {
                self.reads(first) || self.reads(second)
            }
            _ => expr.any(&|node| mentions(node, self.var)),
        }
    }

    fn runs(&mut self, stmt: &Stmt) -> bool {
        match &stmt.kind {
            _ if self.is_set => false,
            StmtKind::Unsupported(unsupported) => unsupported.mentions.contains(&self.var),
            StmtKind::Loop(inner) => {
                inner.init.as_ref().is_some_and(|init| self.runs(init)) || {
                    let mut inside = Scan { ..*self };
                    let condition = inner.condition.as_ref();
                    let mut is_first = |expr: &Expr| match inner.kind {
                        LoopKind::DoWhile => Scan { ..inside }.reads(expr),
                        _ => inside.reads(expr),
                    };
                    condition.is_some_and(&mut is_first)
                        || inner.step.as_ref().is_some_and(|step| Scan { ..inside }.reads(step))
                        || inside.runs(&inner.body)
                }
            }
            StmtKind::If { condition, .. } => {
                self.reads(condition)
                    || stmt.children().into_iter().any(|child| Scan { ..*self }.runs(child))
            }
            StmtKind::Switch { selector, cases } => {
                self.reads(selector)
                    || cases.iter().any(|case| {
                        let mut inside = Scan { ..*self };
                        case.body.iter().any(|child| inside.runs(child))
                    })
            }
            _ => {
                stmt.expressions().into_iter().any(|expr| self.reads(expr))
                    || stmt.children().into_iter().any(|child| self.runs(child))
            }
        }
    }
}
