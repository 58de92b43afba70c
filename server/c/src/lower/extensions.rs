//! GNU C's statement expressions and `a ?: b`.

use std::collections::HashMap;

use kernlift_ir::{
    BinaryOp, Declaration, Expr, ExprKind, Initializer, Span, StmtKind, Storage, VarId, edit_expr,
};

use super::conversions::{is_scalar, is_truth_only};
use super::rewrite::is_repeatable;
use super::{Lowerer, Outcome, fail};
use crate::stream::Tokens;
use crate::syntax::{Form, Node};

/// An expression with more nodes is stored rather than repeated.
const LARGEST_REPEATED: usize = 120;

enum Step {
    Declare(VarId, Option<Expr>),
    Evaluate(Expr),
}

fn size(expr: &Expr) -> usize {
    1 + expr.operands().into_iter().map(size).sum::<usize>()
}

impl Lowerer<'_> {
    /// Whether a statement expression, which is never a constant to gcc, is among the tokens.
    pub(super) fn has_statements(&self, mut tokens: Tokens) -> bool {
        let parsed = self.parsed();
        tokens.any(|at| parsed.text(at) == "{" && parsed.before(at) == "(")
    }

    /// The block of a `({ ... })`, whose `tokens` include the parentheses.
    pub(super) fn enclosed_block(&mut self, tokens: Tokens) -> Outcome<StmtKind> {
        if self.frame.scopes.is_empty() {
            return fail("statements stand outside any function");
        }
        let node = self.parse(tokens.start + 1..tokens.end - 1, Form::Body);
        self.nested(2, |this| Ok(this.block_statement(&node).kind))
    }

    /// A statement expression whose value is used.
    pub(super) fn statement_expression(&mut self, tokens: Tokens, span: Span) -> Outcome<Expr> {
        let known = self.trail.statements.len();
        let outer = std::mem::replace(&mut self.frame.is_in_expression, true);
        let block = self.enclosed_block(tokens);
        self.frame.is_in_expression = outer;
        self.trail.statements.truncate(known);
        let mut steps = self.steps(block?)?;
        let Some(Step::Evaluate(result)) = steps.pop() else {
            return fail("the statements inside an expression give no value");
        };
        let value = match self.substituted(&steps, &result) {
            Some(value) => value,
            None => self.sequence(steps, result, span),
        };
        Ok(Expr { span, ..value })
    }

    fn steps(&self, block: StmtKind) -> Outcome<Vec<Step>> {
        let StmtKind::Block(statements) = block else { return Ok(Vec::new()) };
        let mut steps = Vec::new();
        for statement in statements {
            match statement.kind {
                StmtKind::Empty => {}
                StmtKind::Expr(expr) => steps.push(Step::Evaluate(expr)),
                StmtKind::Declare(declarations) => {
                    for found in declarations {
                        steps.push(self.declaration_step(found)?);
                    }
                }
                StmtKind::Unsupported(found) => return fail(found.reason),
                _ => return fail("a branch, a loop or a block stands inside an expression"),
            }
        }
        Ok(steps)
    }

    fn declaration_step(&self, Declaration { var, initializer }: Declaration) -> Outcome<Step> {
        let ty = &self.program[var].ty;
        let is_plain = ty.element_count().is_some()
            && ty.pointee().is_none_or(|row| row.element_count().is_some());
        match initializer {
            None if is_plain => Ok(Step::Declare(var, None)),
            Some(Initializer::Value(value)) if is_plain => Ok(Step::Declare(var, Some(value))),
            _ => fail(format!(
                "{} is an array or a struct inside an expression",
                self.program[var].name
            )),
        }
    }

    /// The result with each variable replaced by its initialiser, where that means the same. This
    /// gives a `max` macro the form by which a reduction is known.
    fn substituted(&mut self, steps: &[Step], result: &Expr) -> Option<Expr> {
        let mut values: HashMap<VarId, Expr> = HashMap::new();
        for step in steps {
            let Step::Declare(var, Some(value)) = step else { return None };
            let is_own = value.any(&|node| node.var() == Some(*var));
            if is_own || !is_scalar(&self.program[*var].ty) {
                return None;
            }
            let value = self.with_values(value, &values)?;
            values.insert(*var, value);
        }
        self.with_values(result, &values)
    }

    fn with_values(&mut self, expr: &Expr, values: &HashMap<VarId, Expr>) -> Option<Expr> {
        let value_of = |node: &Expr| values.get(&node.var()?);
        let takes_address = |node: &Expr| matches!(&node.kind, ExprKind::AddressOf(place) if value_of(place).is_some());
        if !is_repeatable(expr) || expr.any(&takes_address) {
            return None;
        }
        let mut result = expr.clone();
        edit_expr(&mut result, &mut |node| {
            if let Some(value) = value_of(node) {
                let origins = [&node.origins[..], &value.origins].concat();
                *node = Expr { origins, ..self.duplicate(value) };
            }
        });
        (size(&result) <= LARGEST_REPEATED).then_some(result)
    }

    /// The steps as operands of commas, with their variables declared before the statement.
    fn sequence(&mut self, steps: Vec<Step>, result: Expr, span: Span) -> Expr {
        let (mut effects, mut temporaries) = (Vec::new(), Vec::new());
        for step in steps {
            match step {
                Step::Evaluate(effect) => effects.push(effect),
                Step::Declare(var, value) => {
                    temporaries.push(var);
                    self.hoist(var);
                    effects.extend(value.map(|value| self.store(var, value)));
                }
            }
        }
        let whole = effects.into_iter().chain([result]).reduce(|first, second| {
            let ty = second.ty.unqualified();
            self.make(ExprKind::Binary(BinaryOp::Comma, first.into(), second.into()), ty, span)
        });
        let mut whole = whole.expect("there is a result");
        edit_expr(&mut whole, &mut |node| {
            node.ty.is_const &= node.var().is_none_or(|var| !temporaries.contains(&var));
        });
        whole
    }

    /// Has the variable declared before the statement, under a name that hides nothing there.
    fn hoist(&mut self, var: VarId) {
        let stem = self.program[var].name.trim_start_matches('_').to_owned();
        let stem =
            if stem.starts_with(char::is_alphabetic) { stem } else { format!("value{stem}") };
        if self.frame.hoisted.insert(var) {
            let name =
                (1..).map(|number| format!("{stem}_{number}")).find(|name| self.is_free(name));
            let variable = self.variable(var);
            (variable.name, variable.scope, variable.ty.is_const) =
                (name.unwrap_or(stem), None, false);
        }
        self.frame.prelude.temporaries.push(var);
    }

    /// A new variable before the statement, and the expression that gives it `value`.
    pub(super) fn kept(&mut self, name: &str, value: Expr) -> (VarId, Expr) {
        let var = self.new_variable(name, value.ty.unqualified(), Storage::Automatic, value.span);
        self.hoist(var);
        (var, self.store(var, value))
    }

    fn store(&mut self, var: VarId, value: Expr) -> Expr {
        let span = value.span;
        let target = self.variable_at(var, span);
        self.assign(target, value, span)
    }

    /// `condition ?: no`.
    pub(super) fn or_else(&mut self, condition: &Node, no: &Node, span: Span) -> Outcome<Expr> {
        let condition = self.scalar(condition)?;
        let (condition, yes) = if is_repeatable(&condition) && size(&condition) <= LARGEST_REPEATED
            || is_truth_only(&condition)
        {
            let yes = self.duplicate(&condition);
            (condition, yes)
        } else {
            let span = condition.span;
            let (var, store) = self.kept("first", condition);
            (store, self.variable_at(var, span))
        };
        let no = self.value(no)?;
        self.choose(condition, yes, no, span)
    }
}
