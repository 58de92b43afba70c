//! Reductions that the program declares. One thread starts from the initializer, and ends with the combiner.

use kernlift_ir::{Directive, FuncId, Program, Span, Stmt, StmtKind};

use crate::reaches;

/// The directives with such a reduction that `statements` come to.
pub(super) fn directives<'p>(program: &'p Program, statements: &[&Stmt]) -> Vec<&'p Directive> {
    let declaring = program.directives.iter().filter(|directive| !directive.around[0].is_empty());
    let is_reached = |directive: &&Directive| {
        statements.iter().any(|stmt| reaches(program, stmt, |it| it.span == directive.target))
    };
    declaring.filter(is_reached).collect()
}

/// The program with what these `directives` do around their loops.
pub(super) fn spelled_out(program: &Program, directives: &[&Directive]) -> Program {
    let mut new = program.clone();
    for function in (0..program.functions.len() as u32).map(FuncId) {
        for Directive { around: [before, after], span, target, .. } in directives {
            let mut governed = None;
            for body in new.body(function).into_iter() {
                body.walk(&mut |it| governed = governed.or((it.span == *target).then_some(it)));
            }
            if let Some(stmt) = governed.cloned() {
                let (id, all) = (stmt.id, [before.clone(), vec![stmt], after.clone()].concat());
                let whole = Span { start: span.start, ..*target };
                new.replace(function, id, Stmt::new(StmtKind::Block(all), whole));
            }
        }
    }
    new
}
