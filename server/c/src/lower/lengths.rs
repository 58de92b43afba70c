//! Array lengths that are not constant expressions.

use std::collections::HashSet;

use itertools::Itertools;
use kernlift_ir::{
    BinaryOp, Expr, ExprKind, Initializer, Length, Pin, Span, Stmt, StmtKind, Storage, Type,
    TypeKind, VarId, edit_expr, edit_stmt,
};

use super::constant::{as_literal, integer_value};
use super::{Lowerer, Outcome, bare_statement};
use crate::stream::Tokens;
use crate::trail::{EntityId, Extent};

/// A larger array in the entry function is more likely what an inner loop works on than the
/// temporary of one iteration, and only as an array of variable length can it be that.
const LARGEST_TEMPORARY: u64 = 256;

/// A `const` integer variable whose value is known.
#[derive(Clone)]
pub struct Constant {
    value: i128,
    entity: EntityId,
    initializer: Extent,
}

impl Lowerer<'_> {
    /// Notes the value of a variable, if it can have no other.
    pub(super) fn note_constant(
        &mut self,
        var: VarId,
        initializer: &Initializer,
        tokens: Tokens,
        entity: EntityId,
    ) {
        let ty = &self.program[var].ty;
        if let Initializer::Value(value) = initializer
            && ty.int().is_some()
            && ty.is_const
            && !ty.is_volatile
            && let Some(value) = self.folded(value)
        {
            let initializer = Extent { unit: self.frame.unit, tokens };
            self.constants.insert(var, Constant { value, entity, initializer });
        }
    }

    fn folded(&self, expr: &Expr) -> Option<i128> {
        let mut folded = expr.clone();
        edit_expr(&mut folded, &mut |node| {
            if let Some(known) = node.var().and_then(|var| self.constants.get(&var)) {
                node.kind = ExprKind::Int { value: known.value, spelling: None };
            }
        });
        integer_value(&folded)
    }

    fn with_folded_lengths(&self, ty: &Type) -> Option<Type> {
        let Some((item, length)) = ty.array() else { return Some(ty.clone()) };
        let length = match length {
            Length::Variable(written) => {
                let count = u64::try_from(self.folded(written)?).ok().filter(|&count| count > 0)?;
                Length::Fixed { count, written: None }
            }
            other => other.clone(),
        };
        Some(TypeKind::Array(self.with_folded_lengths(item)?, length).into())
    }

    /// The type of an automatic variable, with fixed lengths where `const` variables give them.
    pub(super) fn fix_lengths(&mut self, ty: Type, declarator: Tokens, entity: EntityId) -> Type {
        let fits = |fixed: &Type| {
            fixed.element_count().is_some_and(|n| n <= LARGEST_TEMPORARY || !self.frame.is_entry)
        };
        let is_wanted = self.frame.in_loop && ty.element_count().is_none();
        let Some(fixed) = is_wanted.then(|| self.with_folded_lengths(&ty)).flatten().filter(fits)
        else {
            return ty;
        };
        self.rely_on_constants(Extent { unit: self.frame.unit, tokens: declarator.clone() });
        if self.frame.is_entry {
            self.trail.fixed_arrays.push((entity, declarator));
        }
        fixed
    }

    /// Makes the values of the constants that some text leads to a part of its footprint.
    fn rely_on_constants(&mut self, start: Extent) {
        let (mut waiting, mut seen) = (vec![start], HashSet::new());
        while let Some(Extent { unit, tokens }) = waiting.pop() {
            let references = self.trail.units[unit].references.range(tokens);
            for (at, entity) in references.map(|(&at, &entity)| (at, entity)).collect_vec() {
                if !seen.insert(entity) {
                    continue;
                }
                let parts = &mut self.trail.entities[entity.0];
                let found = self.constants.iter().find(|(_, known)| known.entity == entity);
                let found = found.map(|(&var, known)| (var, known.clone()));
                parts.extend(found.iter().map(|(_, known)| known.initializer.clone()));
                waiting.extend(parts.iter().cloned());
                if let Some((var, known)) = found {
                    self.at_file_scope(unit, |this| this.pin_constant(var, known.value, at));
                }
            }
        }
    }

    /// The pin holds wherever the compiler folds the variable: gcc does so only when it optimises.
    fn pin_constant(&mut self, var: VarId, value: i128, at: usize) {
        let ty = super::conversions::promoted(&self.program[var].ty);
        let expr = self.int(value, ty.clone(), self.program[var].span);
        let (Some(value), name) = (as_literal(&expr), &self.program[var].name) else { return };
        let name = format!("__builtin_constant_p({name}) ? {name} : {value}");
        self.candidate(
            at..at + 1,
            Pin::Value { name, value, ty: Type { alias: None, ..ty } },
            None,
        );
    }

    /// The size of a type, if what its lengths read cannot have changed since its declaration.
    pub(super) fn varying_size(&mut self, ty: &Type, span: Span) -> Option<Expr> {
        let size = Type::from(self.parsed().flags.pointer_sized(false));
        let Some((item, length)) = ty.array() else {
            let bytes = self.layout(ty).ok()?.size;
            return Some(self.int(bytes.into(), size, span));
        };
        let count = match length {
            Length::Fixed { count, .. } => self.int((*count).into(), size.clone(), span),
            Length::Variable(written) => self.steady_copy(written)?,
            Length::Unknown => return None,
        };
        let (count, item) = (self.cast(count, &size, true).ok()?, self.varying_size(item, span)?);
        Some(self.make(ExprKind::Binary(BinaryOp::Multiply, count.into(), item.into()), size, span))
    }

    /// A copy of arithmetic on local variables that their function never changes.
    fn steady_copy(&mut self, expr: &Expr) -> Option<Expr> {
        let mut kind = expr.kind.clone();
        match &mut kind {
            ExprKind::Int { .. } => {}
            ExprKind::Convert { operand, .. } => **operand = self.steady_copy(operand)?,
            ExprKind::Binary(_, left, right) => {
                (**left, **right) = (self.steady_copy(left)?, self.steady_copy(right)?);
            }
            ExprKind::Var(var) if self.program[*var].storage != Storage::Static => {
                let (parsed, found) = (self.parsed(), self.program[*var].clone());
                let whole = parsed.definition(&self.program[self.frame.function?].name)?.extent();
                let declared = whole.clone().find(|&at| {
                    parsed.text(at) == found.name && self.span(at..at + 1) == found.span
                })?;
                parsed.only_reads(declared, &found.ty, whole).then_some(())?;
            }
            _ => return None,
        }
        Some(self.make(kind, expr.ty.clone(), expr.span))
    }

    /// Notes the variables that a length reads, which no expression of the statement would show.
    pub(super) fn note_length(&mut self, length: &Expr) {
        if self.frame.is_entry {
            length.walk(&mut |node| {
                self.frame.prelude.lengths.extend(node.var().map(|_| node.clone()))
            });
        }
    }

    /// `(void)k;` for each of the variables that was declared before number `first_own`.
    pub(super) fn length_reads(&mut self, reads: Vec<Expr>, first_own: usize) -> Vec<Stmt> {
        let mut statements = Vec::new();
        for read in reads.into_iter().unique_by(Expr::var) {
            let is_earlier = |var: VarId| {
                (var.0 as usize) < first_own && self.program[var].storage != Storage::Static
            };
            if read.var().is_some_and(is_earlier)
                && let Ok(read) = self.discarded(read)
            {
                self.length_reads.insert(read.id);
                statements.push(bare_statement(read.span, StmtKind::Expr(read)));
            }
        }
        statements
    }

    fn discarded(&mut self, read: Expr) -> Outcome<Expr> {
        let read = self.make(read.kind, read.ty, read.span);
        let value = self.decay(read)?;
        self.cast(value, &TypeKind::Void.into(), false)
    }

    /// Removes the reads of scalars that the function never assigns, as no loop leaves them a value.
    pub(super) fn drop_needless_reads(&mut self, body: &mut Stmt) {
        if self.length_reads.is_empty() {
            return;
        }
        let mut changed = HashSet::new();
        body.walk_exprs(&mut |node| changed.extend(node.target().and_then(Expr::var)));
        body.walk_exprs(&mut |node| {
            if let ExprKind::AddressOf(place) = &node.kind {
                changed.extend(place.var());
            }
        });
        let is_settled = |node: &Expr| {
            node.ty.is_arithmetic() && node.var().is_some_and(|var| !changed.contains(&var))
        };
        let is_needed = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Expr(read) => {
                !(self.length_reads.contains(&read.id) && read.any(&is_settled))
            }
            _ => true,
        };
        edit_stmt(body, &mut |stmt| match &mut stmt.kind {
            StmtKind::Block(items) => items.retain(is_needed),
            StmtKind::Switch { cases, .. } => {
                cases.iter_mut().for_each(|case| case.body.retain(is_needed));
            }
            _ => {}
        });
    }
}
