//! Functions of the math library to which a pointer may lead, as in `integrate(sin, 0, 1)`.

use std::sync::Arc;

use itertools::Itertools;
use kernlift_ir::{
    Builtin, Definition, Expr, ExprKind, FloatType, FuncId, MathFunction, Prototype, Span, Stmt,
    StmtKind, Storage, Type, TypeKind,
};

use super::Lowerer;
use super::functions::not_in_loop;
use crate::Parsed;

/// One whose parameters all have the type of its result.
fn math_function(name: &str) -> Option<(MathFunction, FloatType)> {
    let double = MathFunction::named(name).map(|function| (function, FloatType::Double));
    let single = || Some((MathFunction::named(name.strip_suffix('f')?)?, FloatType::Single));
    double.or_else(single).filter(|(function, _)| function.name != "ldexp")
}

impl Parsed {
    /// The math functions that this unit names as values, and nowhere as if they were variables.
    fn math_values(&self) -> Vec<&str> {
        let uses = (0..self.code_end).filter(|&at| {
            self.text(at + 1) != "("
                && !matches!(self.before(at), "." | "->")
                && math_function(self.text(at)).is_some()
        });
        let is_value = |at: usize| {
            matches!(
                self.before(at),
                "(" | "," | "=" | "{" | "&" | "?" | ":" | "return" | "==" | "!="
            ) && matches!(self.text(at + 1), "," | ")" | ";" | "}" | ":" | "?" | "&&" | "||")
        };
        let by_name = uses.into_group_map_by(|&at| self.text(at));
        let values = by_name.into_iter().filter(|(name, uses)| {
            self.outline.declarations(name).is_empty() && uses.iter().all(|&at| is_value(at))
        });
        values.map(|(name, _)| name).sorted().collect()
    }
}

impl Lowerer<'_> {
    /// A function with the name and the symbol of the library's, and with code that a device can run.
    fn math_wrapper(&mut self, name: &str) -> Option<FuncId> {
        let (math, float) = math_function(name)?;
        if let Some(&known) = self.math_wrappers.get(name) {
            return Some(known);
        }
        self.definition_elsewhere(&name.into()).is_err().then_some(())?;
        // No selection lies within it.
        let entry = self.program[self.program.entry].span;
        let (ty, span) = (Type::from(TypeKind::Float(float)), Span { end: entry.start, ..entry });
        let parameters = ["x", "y", "z"][..math.arity].iter();
        let parameters = parameters
            .map(|name| self.new_variable(name, ty.clone(), Storage::Automatic, span))
            .collect_vec();
        let operands = parameters.iter().map(|&var| self.variable_at(var, span)).collect();
        let value =
            self.make(ExprKind::Builtin(Builtin::Math(math, float), operands), ty.clone(), span);
        let body =
            Stmt::new(StmtKind::Block(vec![Stmt::new(StmtKind::Return(Some(value)), span)]), span);
        let id = self.new_function(name, ty.clone(), not_in_loop(), span);
        let function = &mut self.program.functions[id.0 as usize];
        function.prototype =
            Some(Prototype { parameters: vec![ty; math.arity], is_variadic: false });
        function.definition = Ok(Definition { parameters, body, comments: Vec::new() });
        self.program.symbols.external_functions.insert(id);
        self.math_wrappers.insert(name.into(), id);
        Some(id)
    }

    pub(super) fn math_targets(&mut self, unit: &Arc<Parsed>) -> Vec<FuncId> {
        unit.math_values().into_iter().flat_map(|name| self.math_wrapper(name)).collect()
    }

    /// The value of an undeclared name, if it is that of a math function.
    pub(super) fn math_address(&mut self, at: usize, span: Span) -> Option<Expr> {
        let parsed = self.parsed();
        (parsed.unread.is_empty() && (self.frame.in_loop || self.frame.scopes.is_empty()))
            .then_some(())?;
        let function = self.math_wrapper(parsed.text(at))?;
        self.note_library_call(at);
        Some(self.address_of(function, true, span))
    }
}
