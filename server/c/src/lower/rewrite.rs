//! Changing code that has been lowered.

use std::iter::once;

use kernlift_ir::{Expr, ExprKind, Origin, Span, Storage, Type, VarId, edit_expr};

use super::{Lowerer, Outcome};

/// Whether evaluating `expr` twice, or not at all, is the same as evaluating it once.
pub fn is_repeatable(expr: &Expr) -> bool {
    !expr.any(&|node| {
        node.target().is_some()
            || node.ty.is_volatile
            || matches!(
                node.kind,
                ExprKind::Call(..) | ExprKind::Literal(_) | ExprKind::Unsupported(_)
            )
    })
}

/// Takes a node out of the macros with parameters that it stands in, of which it is to be no part any more.
pub fn forget_macros(node: &mut Expr) {
    node.origins.retain(|origin| matches!(origin, Origin::Constant(_)));
}

/// The same value for another context, which may not convert it as its own did.
pub fn spelled_out(mut value: Expr) -> Expr {
    if let ExprKind::Convert { implicit, .. } = &mut value.kind {
        *implicit = false;
    }
    value
}

impl Lowerer<'_> {
    /// Whether a new variable of this name would hide nothing.
    pub(super) fn is_free(&self, name: &str) -> bool {
        self.program.vars.iter().all(|other| other.name != name)
            && self.program.functions.iter().all(|other| other.name != name)
            && self.parsed().tokens.iter().all(|token| &*token.text != name)
    }

    /// A new automatic variable with a name like `wanted`.
    pub(super) fn temporary(&mut self, wanted: &str, ty: Type, span: Span) -> VarId {
        let mut names =
            once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}_{number}")));
        let name = names.find(|name| self.is_free(name)).unwrap_or_default();
        self.new_variable(&name, ty, Storage::Automatic, span)
    }

    /// A conversion that holds in any context.
    pub(super) fn converted(&mut self, value: Expr, to: &Type) -> Outcome<Expr> {
        self.convert(spelled_out(value), to).map(spelled_out)
    }

    /// The same expression under new ids.
    pub(super) fn duplicate(&mut self, expr: &Expr) -> Expr {
        let mut copy = expr.clone();
        edit_expr(&mut copy, &mut |node| node.id = self.next_id());
        copy
    }
}
