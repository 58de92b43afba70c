//! A number's bits, read or set as another type: `*(unsigned *)&x[i]`.

use kernlift_ir::{Expr, ExprKind, Initializer, Type, VarId};

use super::Lowerer;
use super::layouts::{Member, View};
use super::views::Viewed;

fn uncast(pointer: &Expr) -> &Expr {
    match &pointer.kind {
        ExprKind::Convert { operand, .. } => uncast(operand),
        _ => pointer,
    }
}

impl Lowerer<'_> {
    /// Whether two numbers have one size, and just one of them is an integer.
    fn is_pun(&self, from: &Type, to: &Type) -> bool {
        let size = |ty: &Type| {
            let layout = self.program.layout(ty).filter(|_| ty.is_arithmetic() && !ty.is_volatile);
            layout.map(|all| all.size)
        };
        size(from).is_some() && size(from) == size(to) && from.int().is_some() != to.int().is_some()
    }

    /// The `x` of `*(T *)&x`, as the field of a member of type `T`.
    pub(super) fn punned(&mut self, place: &Expr) -> Option<Viewed> {
        let ExprKind::Deref(pointer) = &place.kind else { return None };
        let pointer = uncast(pointer);
        let field = match &pointer.kind {
            ExprKind::AddressOf(field) => (**field).clone(),
            ExprKind::Var(var) if self.frame.puns.contains_key(var) => {
                self.dereference(pointer.clone(), place.span).ok()?
            }
            _ => return None,
        };
        let member =
            Member { view: View::Reinterpreted, ..Member::new("", place.ty.unqualified()) };
        self.is_pun(&field.ty, &place.ty).then_some(Viewed { field, member })
    }

    /// Whether the rest of a block, from the token `from` on, has neither a loop nor a call. No guard can stand there.
    fn is_straight(&self, from: usize) -> bool {
        let (parsed, mut depth) = (self.parsed(), 0);
        for at in from..parsed.tokens.len() {
            let text = parsed.text(at);
            depth += i32::from(text == "{") - i32::from(text == "}");
            let is_word = text.starts_with(|first: char| first.is_alphabetic() || first == '_');
            if depth < 0 || (is_word && text != "if" && parsed.text(at + 1) == "(") {
                break;
            }
        }
        depth < 0
    }

    /// Lets `T *const var = (T *)&x`, which ends at the token `end`, keep the type of `x`. Its uses are cast instead.
    pub(super) fn keep_pointee(&mut self, var: VarId, initializer: &mut Initializer, end: usize) {
        let (declared, Initializer::Value(value)) = (self.program[var].ty.clone(), initializer)
        else {
            return;
        };
        let address = uncast(value).clone();
        if let (ExprKind::AddressOf(place), Some(target)) = (&address.kind, declared.pointee())
            && declared.is_const
            && self.is_pun(&place.ty, target)
            && self.is_straight(end)
        {
            self.variable(var).ty = Type { is_const: true, ..address.ty.clone() };
            self.frame.puns.insert(var, declared.unqualified());
            *value = address;
        }
    }
}
