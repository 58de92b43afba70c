//! Operations that must do no harm, as a thread or the launcher may come to them where the loop does not.

use kernlift_analysis::syntax::is_pure;
use kernlift_ir::{BinaryOp, Expr, ExprKind, IntType, Type};

use super::Printer;
use crate::names::identifier;
use crate::text::Code;

const DIVISION: &str = "\
/* Where this would trap, the loop does not come to it, and any result will do. */
LINKAGE TYPE NAME(TYPE a, TYPE b) {
    return UNDEFINED ? 0 : a OPERATOR b;
}";

const INSIDE: &str = "\
/* Where a subscript is outside its array, the loop does not come to it, and any item will do. */
LINKAGE TYPE NAME(TYPE index, TYPE length) {
    return index >= 0 && index < length ? index : 0;
}";

/// The operator of an operation or an update, its operands, and the type in which it is computed.
pub(super) fn operation(expr: &Expr) -> Option<(BinaryOp, [&Expr; 2], &Type)> {
    match &expr.kind {
        ExprKind::Binary(op, left, right) => Some((*op, [left, right], &expr.ty)),
        ExprKind::Update { op, target, value, working } => Some((*op, [target, value], working)),
        _ => None,
    }
}

impl Printer<'_> {
    /// Adds a function for whichever side is being printed. `words` fill its template.
    fn provide_here(
        &mut self,
        word: &str,
        ty: &Type,
        template: &str,
        words: &[(&str, &str)],
    ) -> String {
        let ty = self.arithmetic_name(ty);
        let name = format!("kernlift_any_{word}_{}", identifier(&ty));
        let linkage = if self.is_cpp() { "static inline __host__ __device__" } else { "static" };
        let common = [("LINKAGE", linkage), ("NAME", &name), ("TYPE", &ty)];
        let fill = |text: String, (word, value): &(&str, &str)| text.replace(word, value);
        let text = words.iter().chain(&common).fold(template.to_owned(), fill);
        self.provide(&name, text.lines().map(str::to_owned).collect())
    }

    /// The function for a quotient or a remainder that never traps.
    pub(super) fn harmless_division(&mut self, op: BinaryOp, int: IntType) -> String {
        let undefined = match int.signed {
            true => format!(
                "b == 0 || (b == -1 && a < {})",
                self.int_literal(-int.highest(), None, int).text
            ),
            false => "b == 0".to_owned(),
        };
        let word = if op == BinaryOp::Divide { "quotient" } else { "remainder" };
        let words = [("UNDEFINED", &*undefined), ("OPERATOR", op.symbol())];
        self.provide_here(word, &int.into(), DIVISION, &words)
    }

    /// An operation or an update, with a call of `function` in place of its operator.
    pub(super) fn through_function(&mut self, expr: &Expr, function: &str) -> Option<Code> {
        let (_, [left, right], _) = operation(expr)?;
        if expr.target().is_some_and(|target| !is_pure(self.program, target)) {
            return None;
        }
        let (left, right) = (self.expr(left), self.expr(right));
        let result = Code::call(function, [left.argument(), right.argument()]);
        Some(if expr.target().is_some() { left.assigned("=", &result) } else { result })
    }

    fn is_speculative(&self, expr: &Expr) -> bool {
        self.plan.speculation.includes(self.frame, expr)
    }

    /// `None` for anything but a division that could trap, and that the loop may never make.
    pub(super) fn speculative_division(&mut self, expr: &Expr) -> Option<Code> {
        let (op @ (BinaryOp::Divide | BinaryOp::Remainder), [_, divisor], ty) = operation(expr)?
        else {
            return None;
        };
        let may_trap = divisor.constant().is_none_or(|value| matches!(value, 0 | -1));
        let int = ty.int().filter(|_| may_trap && !self.program.language.throws())?;
        let function = self.is_speculative(expr).then(|| self.harmless_division(op, int))?;
        self.through_function(expr, &function)
    }

    /// The subscript of `place`, kept within a thread's own array if the loop may never use it.
    pub(super) fn confined(&mut self, place: &Expr, index: Code) -> Code {
        let length =
            self.is_speculative(place).then(|| self.plan.speculative_length(self.frame, place));
        let Some(length) = length.flatten() else { return index };
        let function = self.provide_here("index", &IntType::LONG_LONG.into(), INSIDE, &[]);
        Code::call(&function, [index.argument(), length.to_string()])
    }
}
