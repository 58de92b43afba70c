//! What a kernel may rely on in the rest of its function.

use std::collections::BTreeSet;

use kernlift_ir::{Expr, Program, Stmt, Storage, VarId};

use crate::liveness::Surroundings;
use crate::syntax::add_lengths;

/// Each has local variables from outside the statements.
#[derive(Default)]
pub struct Reliance {
    /// The statements may change them, and nothing reads them afterwards.
    pub dead: BTreeSet<VarId>,
    /// The statements may change them, and something may read them afterwards.
    pub results: BTreeSet<VarId>,
    /// A pointer may lead to them.
    pub exposed: BTreeSet<VarId>,
    /// They gave an array its length.
    pub lengths: BTreeSet<VarId>,
}

/// `statements` follow each other in the program's entry.
pub fn reliance(program: &Program, statements: &[&Stmt]) -> Reliance {
    let mut found = Reliance::default();
    let Some(last) = statements.last() else { return found };
    let (mut named, mut changed) = (BTreeSet::new(), BTreeSet::new());
    for stmt in statements {
        stmt.walk(&mut |inner| {
            changed.extend(inner.expressions().into_iter().flat_map(Expr::lent_variables))
        });
        stmt.walk_exprs(&mut |node| {
            named.extend(node.var());
            changed.extend(node.target().and_then(Expr::root_variable));
        });
    }
    named.retain(|&var| {
        program[var].storage != Storage::Static
            && statements.iter().all(|stmt| !stmt.span.contains(program[var].span))
    });
    let surroundings = Surroundings::of(program, last);
    for var in named {
        if changed.contains(&var) {
            if surroundings.is_live(var) { &mut found.results } else { &mut found.dead }
                .insert(var);
        }
        found.exposed.extend(surroundings.is_exposed(var).then_some(var));
        add_lengths(&program[var].ty, &mut found.lengths);
    }
    found.lengths.retain(|&var| !program[var].ty.is_const);
    found
}
