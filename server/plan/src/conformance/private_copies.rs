//! A variable of its own for a directive's statement, where other code still needs the old value.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::syntax::{add_lengths, declared, has};
use kernlift_ir::{
    Assertion, Dialect, Expr, ExprKind, FuncId, Ownership, Program, Span, Stmt, StmtKind, Storage,
    Var, VarId, edit_expr, edit_exprs,
};

use super::Governed;
use crate::build::{declaration, node};

#[derive(PartialEq)]
pub(super) struct PrivateCopy {
    function: FuncId,
    /// The directive's position in the program's.
    directive: usize,
    /// Positions among its clauses, which last when another copy takes a variable's place.
    clauses: Vec<usize>,
}

impl PrivateCopy {
    pub fn of(region: &Governed, variables: &[VarId]) -> Option<PrivateCopy> {
        let Governed { program, directive, function, stmt } = *region;
        let mut in_types = BTreeSet::new();
        stmt.walk_exprs(&mut |node| add_lengths(&node.ty, &mut in_types));
        declared(stmt).into_iter().for_each(|var| add_lengths(&program[var].ty, &mut in_types));
        let can_copy = |&var: &VarId| {
            let is_given = directive.ownerships(var).any(|how| *how == Ownership::First);
            !in_types.contains(&var)
                && program.layout(&program[var].ty).is_some()
                && !(is_given && program[var].ty.array().is_some())
        };
        let has_extent = has(stmt, |inner| {
            let mut assertions = inner.as_loop().into_iter().flat_map(|code| &code.assertions);
            assertions.any(|found| matches!(found, Assertion::Extent(_)))
        });
        let is_before =
            directive.span.file == stmt.span.file && directive.span.end <= stmt.span.start;
        (is_before && !has_extent && variables.iter().all(can_copy)).then_some(())?;
        let clauses =
            directive.owned.iter().positions(|(var, _)| variables.contains(var)).collect();
        let directive = program.directives.iter().position(|it| std::ptr::eq(it, directive))?;
        Some(PrivateCopy { function, directive, clauses })
    }

    /// Gives the dialect whose compiler would do the same.
    pub fn declare(&self, program: &mut Program) -> Dialect {
        let directive = program.directives[self.directive].clone();
        let mut governed = None;
        for body in program.body(self.function).into_iter() {
            body.walk(&mut |it| {
                governed = governed.or((it.span == directive.target).then_some(it))
            });
        }
        let mut stmt = governed.expect("the directive has a statement").clone();
        let (span, mut copies, mut all) = (directive.span, BTreeMap::new(), Vec::new());
        for (old, how) in self.clauses.iter().map(|&at| &directive.owned[at]) {
            if !copies.contains_key(old) {
                let (name, ty) = (program[*old].name.clone(), program[*old].ty.clone());
                let value =
                    (*how == Ownership::First).then(|| node(ExprKind::Var(*old), ty.clone(), span));
                let new = VarId(program.vars.len() as u32);
                let (name, storage) = (format!("private_{name}"), Storage::Automatic);
                program.vars.push(Var { name, ty, storage, constant: None, scope: None, span });
                copies.insert(*old, new);
                all.push(declaration(new, value, span));
            }
        }
        let renamed = |var: &mut VarId| *var = *copies.get(var).unwrap_or(var);
        let mut rename = |found: &mut Expr| {
            if let ExprKind::Var(var) = &mut found.kind {
                renamed(var)
            }
        };
        edit_exprs(&mut stmt, &mut rename);
        for inner in program.directives.iter_mut().filter(|it| stmt.span.contains(it.target)) {
            inner.owned.iter_mut().for_each(|(var, _)| renamed(var));
            let tests = inner.conditions.iter_mut().map(|(_, test)| test).chain(&mut inner.threads);
            tests.filter(|_| inner.target != stmt.span).for_each(|it| edit_expr(it, &mut rename));
        }
        let (id, span) = (stmt.id, Span { start: span.start, ..stmt.span });
        all.push(stmt);
        program.replace(self.function, id, Stmt::new(StmtKind::Block(all), span));
        directive.dialect
    }
}
