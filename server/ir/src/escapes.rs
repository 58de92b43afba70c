//! Where a function lets its variables, or its control, out of sight. This is found once, so that a
//! question about one loop does not read all the others.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Expr, ExprKind, Function, Program, StmtId, StmtKind, VarId};

#[derive(Clone, Debug, Default)]
pub struct Escapes {
    /// For each variable, the statements that may make a pointer to it, other than through those in them.
    pub variables: BTreeMap<VarId, BTreeSet<StmtId>>,
    pub gotos: BTreeSet<StmtId>,
}

impl Expr {
    /// The variables to which this expression may make a pointer.
    pub fn lent_variables(&self) -> Vec<VarId> {
        let (lent, operands) = match &self.kind {
            ExprKind::AddressOf(place) | ExprKind::Decay(place) => {
                (Vec::from_iter(place.root_variable()), self.operands())
            }
            ExprKind::Unsupported(unsupported) => (unsupported.mentions.clone(), Vec::new()),
            // `a[i]` uses the address of `a` without letting it out.
            ExprKind::Index(base, index) if matches!(base.kind, ExprKind::Decay(_)) => {
                (Vec::new(), [base.operands(), vec![index]].concat())
            }
            _ => (Vec::new(), self.operands()),
        };
        lent.into_iter().chain(operands.into_iter().flat_map(Expr::lent_variables)).collect()
    }
}

impl Escapes {
    pub(crate) fn of(program: &Program, function: &Function) -> Escapes {
        let mut escapes = Escapes::default();
        let Ok(definition) = &function.definition else { return escapes };
        definition.body.walk(&mut |stmt| {
            escapes.gotos.extend(matches!(stmt.kind, StmtKind::Goto(_)).then_some(stmt.id));
            let lent = match &stmt.kind {
                StmtKind::Unsupported(unsupported) => unsupported.mentions.clone(),
                _ => (stmt.expressions().into_iter().flat_map(Expr::lent_variables))
                    .filter(|&var| program.language.has_addresses() || program.is_allocated(var))
                    .collect(),
            };
            for var in lent {
                escapes.variables.entry(var).or_default().insert(stmt.id);
            }
        });
        escapes
    }
}
