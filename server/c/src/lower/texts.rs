//! The string literals whose address may be kept or compared, so that a copy of one would not do.

use std::collections::BTreeSet;

use kernlift_ir::{
    BinaryOp, Expr, ExprKind, FuncId, Initializer, IntType, Program, Stmt, StmtKind, Storage, VarId,
};

use super::{Lowerer, library};

struct Search<'p> {
    program: &'p Program,
    /// Strings, and the pointer variables whose values may be kept or compared.
    lent: BTreeSet<VarId>,
}

impl Search<'_> {
    fn statement(&mut self, stmt: &Stmt) {
        match &stmt.kind {
            StmtKind::Declare(all) => {
                for one in all {
                    let values = one.initializer.iter().flat_map(Initializer::values);
                    values.for_each(|value| self.value(value, self.keeps(one.var)));
                }
            }
            kind => {
                let is_result = matches!(kind, StmtKind::Return(_));
                stmt.expressions().into_iter().for_each(|expr| self.value(expr, is_result));
            }
        }
    }

    /// Whether what is stored in a variable may be kept or compared.
    fn keeps(&self, var: VarId) -> bool {
        let found = &self.program[var];
        found.storage == Storage::Static || found.ty.pointee().is_none() || self.lent.contains(&var)
    }

    fn keeps_argument(&self, function: FuncId, at: usize, is_result_lent: bool) -> bool {
        let (program, name) = (self.program, &*self.program[function].name);
        let is_library = library::host_only(name).is_some()
            && !program.symbols.declared_by_project.contains(&function);
        match &program[function].definition {
            Ok(definition) => definition.parameters.get(at).is_none_or(|&var| self.keeps(var)),
            _ if program.symbols.loggers.contains_key(&function)
                || program.never_return.contains(&function) =>
            {
                false
            }
            _ if !is_library || name.starts_with("pthread_") || name.starts_with("strto") => true,
            _ => is_result_lent && matches!(name, "strchr" | "strrchr" | "strstr" | "memchr"),
        }
    }

    /// `is_lent` says that of the address of the place.
    fn place(&mut self, place: &Expr, is_lent: bool) {
        match &place.kind {
            ExprKind::Var(var) => self.lent.extend(is_lent.then_some(*var)),
            ExprKind::Member(whole, _) => self.place(whole, is_lent),
            ExprKind::Index(..) | ExprKind::Deref(_) => {
                place.operands().into_iter().for_each(|operand| self.value(operand, is_lent))
            }
            _ => self.value(place, false),
        }
    }

    /// `is_lent` says whether the value may be kept or compared.
    fn value(&mut self, expr: &Expr, is_lent: bool) {
        let is_lent = is_lent && expr.ty.pointee().is_some();
        let is_null = |side: &Expr| matches!(side.as_written().kind, ExprKind::Null);
        let are_operands_lent = match &expr.kind {
            ExprKind::Var(_) | ExprKind::Decay(_) => {
                return self.place(expr.operands().first().unwrap_or(&expr), is_lent);
            }
            ExprKind::AddressOf(place) => {
                return self.place(place, is_lent || place.var().is_some());
            }
            ExprKind::Index(..) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                return self.place(expr, false);
            }
            ExprKind::Unsupported(found) => return self.lent.extend(&found.mentions),
            ExprKind::Call(function, arguments) => {
                for (at, given) in arguments.iter().enumerate() {
                    self.value(given, self.keeps_argument(*function, at, is_lent));
                }
                return;
            }
            ExprKind::Assign(place, value) => {
                self.place(place, false);
                return self.value(value, is_lent || place.var().is_none_or(|var| self.keeps(var)));
            }
            ExprKind::Binary(BinaryOp::Equal | BinaryOp::NotEqual, left, right) => {
                !is_null(left) && !is_null(right)
            }
            ExprKind::Convert { .. } => {
                is_lent || expr.ty.int().is_some_and(|int| int != IntType::BOOL)
            }
            ExprKind::Literal(_) => true,
            _ => is_lent,
        };
        expr.operands().into_iter().for_each(|operand| self.value(operand, are_operands_lent));
    }
}

impl Lowerer<'_> {
    pub(super) fn find_lent_texts(&mut self) {
        let mut search = Search { program: &self.program, lent: BTreeSet::new() };
        let mut known = usize::MAX;
        while !self.texts.is_empty()
            && std::mem::replace(&mut known, search.lent.len()) != search.lent.len()
        {
            for definition in
                self.program.functions.iter().flat_map(|function| &function.definition)
            {
                definition.body.walk(&mut |stmt| search.statement(stmt));
            }
        }
        let lent = search.lent;
        self.texts.retain(|var, _| lent.contains(var));
        self.program.symbols.lent_texts = std::mem::take(&mut self.texts);
    }
}
