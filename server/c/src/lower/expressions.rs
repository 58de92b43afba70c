//! Expressions: the dispatch, and those that denote places or look at types.

use kernlift_ir::{Expr, ExprKind, Initializer, Length, Pin, Span, Type, TypeCause, TypeKind};

use super::conversions::is_truth_only;
use super::layouts::View;
use super::types::{qualified, unsupported_type};
use super::views::Viewed;
use super::{Failure, Lowerer, Outcome, TOO_DEEP, constant, fail};
use crate::stream::Tokens;
use crate::syntax::{Form, Kind, Node};

/// Whether `_Generic` takes two types for the same.
fn compatible(a: &Type, b: &Type) -> bool {
    let is_alike = (a.is_const, a.is_volatile, a.int()) == (b.is_const, b.is_volatile, b.int());
    match (&*a.kind, &*b.kind) {
        (TypeKind::Pointer(a), TypeKind::Pointer(b)) => is_alike && compatible(a, b),
        _ => is_alike && a.same_as(b),
    }
}

impl Lowerer<'_> {
    pub(super) fn or_unsupported(
        &mut self,
        node: &Node,
        lower: impl FnOnce(&mut Self, &Node) -> Outcome<Expr>,
    ) -> Expr {
        lower(self, node).unwrap_or_else(|failure| self.failed(failure, node.tokens.clone()))
    }

    /// What stands for `tokens` after a failure among them.
    pub(super) fn failed(&mut self, failure: Failure, tokens: Tokens) -> Expr {
        let span = self.span(failure.tokens.unwrap_or(tokens.clone()));
        let kind =
            ExprKind::Unsupported(Box::new(self.unsupported(failure.code, failure.reason, tokens)));
        self.make(kind, unsupported_type("unknown"), span)
    }

    /// An expression as it is written, so that an array has not decayed.
    pub(super) fn expression(&mut self, node: &Node) -> Outcome<Expr> {
        self.keep_macros(node);
        let span = self.span(node.tokens.clone());
        match self.nested(1, |this| this.bare_expression(node, span)) {
            Ok(mut expr) => {
                self.add_origins(&mut expr, &node.tokens);
                Ok(expr)
            }
            Err(failure) => {
                Err(Failure { tokens: failure.tokens.or(Some(node.tokens.clone())), ..failure })
            }
        }
    }

    fn bare_expression(&mut self, node: &Node, span: Span) -> Outcome<Expr> {
        match (node.kind, &node.children[..]) {
            (Kind::Leaf, _) => self.primary(node.tokens.clone(), span),
            (Kind::Parentheses, [inner]) => self.parenthesized(inner, span),
            (Kind::Binary, [left, right]) => self.binary(left, right, span),
            (Kind::Assignment, [target, value]) => self.assignment(target, value, span),
            (Kind::Choice, [condition, yes, no]) => self.choice(condition, yes, no, span),
            (Kind::Choice, [condition, no]) => self.or_else(condition, no, span),
            (Kind::Prefix, [operand]) => self.prefix(node.tokens.start, operand, span),
            (Kind::Member, [base, name]) => self.suffix(base, name.tokens.start, span),
            (Kind::Subscript, [base, index]) => self.subscript(base, index, span),
            (Kind::Call, [callee, arguments]) => self.call(callee, &arguments.children, span),
            (Kind::Cast, [ty, operand]) => self.explicit_cast(ty, operand, span),
            (Kind::Sizeof, [operand]) => self.size_of(node, operand, span),
            (Kind::Generic, [selector, choices @ ..]) => self.generic(selector, choices),
            (Kind::CompoundLiteral, [ty, list]) => self.compound_literal(ty, list, span),
            (Kind::TooDeep, _) => fail(TOO_DEEP),
            _ => fail(self.syntax_error(node.tokens.clone())),
        }
    }

    /// Parentheses leave no node, but one that is a whole macro lends its span.
    fn parenthesized(&mut self, inner: &Node, span: Span) -> Outcome<Expr> {
        let expr = self.expression(inner)?;
        let is_macro =
            !self.parsed().marks_on(&(inner.tokens.start - 1..inner.tokens.end + 1)).is_empty();
        Ok(if is_macro && expr.origins.is_empty() { Expr { span, ..expr } } else { expr })
    }

    /// The type of an expression that is not evaluated.
    pub(super) fn unevaluated(&mut self, node: &Node) -> Outcome<Type> {
        let known = self.frame.prelude.temporaries.len();
        let expr = self.expression(node);
        self.frame.prelude.temporaries.truncate(known);
        expr.map(|expr| expr.ty)
    }

    fn explicit_cast(&mut self, ty: &Node, operand: &Node, span: Span) -> Outcome<Expr> {
        let ty = self.type_name(ty)?;
        let mut value = self.value(operand)?;
        if is_truth_only(&value) {
            value = self.convert(value, &ty)?;
        }
        Ok(Expr { span, ..self.cast(value, &ty, false)? })
    }

    fn compound_literal(&mut self, ty: &Node, list: &Node, span: Span) -> Outcome<Expr> {
        let mut ty = self.type_name(ty)?;
        Ok(match self.initializer(&mut ty, list)? {
            Initializer::Value(made) if ty.record().is_some() => Expr { span, ..made },
            initializer => self.make(ExprKind::Literal(Box::new(initializer)), ty, span),
        })
    }

    pub(super) fn dereference(&mut self, pointer: Expr, span: Span) -> Outcome<Expr> {
        match pointer.ty.pointee().cloned() {
            Some(ty) => Ok(self.make(ExprKind::Deref(Box::new(pointer)), ty, span)),
            None => self.mismatch(&pointer, "a pointer"),
        }
    }

    fn subscript(&mut self, base: &Node, index: &Node, span: Span) -> Outcome<Expr> {
        let (mut base, mut index) = (self.value(base)?, self.value(index)?);
        if index.ty.pointee().is_some() {
            std::mem::swap(&mut base, &mut index);
        }
        match base.ty.pointee().cloned() {
            None => self.mismatch(&base, "an array or a pointer"),
            Some(_) if index.ty.int().is_none() => self.mismatch(&index, "an integer"),
            Some(ty) => Ok(self.make(ExprKind::Index(Box::new(base), Box::new(index)), ty, span)),
        }
    }

    /// A member, or `++` or `--` after an operand. `last` is the name or the operator.
    fn suffix(&mut self, base: &Node, last: usize, span: Span) -> Outcome<Expr> {
        let parsed = self.parsed();
        if !parsed.is_identifier(last) {
            return self.step(parsed.text(last), base, false, span);
        }
        let mut place = self.value(base)?;
        if parsed.before(last) == "->" {
            let extent = place.span;
            place = self.dereference(place, extent)?;
        }
        for index in self.find_member(&place.ty, last, place.span)? {
            let Some(record) = place.ty.record() else { break };
            let member = self.members_of(record)[index].clone();
            let field = self.program[record].fields[member.field].ty.clone();
            let ty = qualified(field, place.ty.is_const, place.ty.is_volatile);
            place = self.make(ExprKind::Member(Box::new(place), member.field), ty, span);
            self.note_use(record, &member);
            if let Some(ty) = &member.seen_as {
                place = self.overlay(place, ty)?;
            }
            if member.view != View::Whole {
                let field = place.clone();
                place = self.member_value(place, &member)?;
                self.frame.viewed = Some((place.id, Viewed { field, member }));
            }
        }
        Ok(place)
    }

    /// The path to the member whose name is at `name`, in `ty`, which the user wrote at `span`.
    pub(super) fn find_member(
        &mut self,
        ty: &Type,
        name: usize,
        span: Span,
    ) -> Outcome<Vec<usize>> {
        let parsed = self.parsed();
        let name = parsed.text(name);
        if let Some(path) = ty.record().and_then(|record| self.member_path(record, name)) {
            return Ok(path);
        }
        let what = self.quote(span);
        fail(match ty.record().map(|record| &self.program[record].layout) {
            None => self.unusable(&what, ty).unwrap_or(format!("{what} is not a struct")),
            Some(Err(why)) => format!("the member {name} of {what} is not known, as {why}"),
            Some(Ok(_)) => format!("{what} has no member {name}"),
        })
    }

    fn size_of(&mut self, node: &Node, operand: &Node, span: Span) -> Outcome<Expr> {
        let parsed = self.parsed();
        let is_type = operand.kind == Kind::Typed;
        let ty = if is_type { self.type_name(operand)? } else { self.unevaluated(operand)? };
        // The operand is evaluated if its size varies.
        let is_idle = operand.tokens.clone().all(|at| {
            let is_call = parsed.is_identifier(at) && parsed.text(at + 1) == "(";
            !is_call
                && !matches!(parsed.text(at), "++" | "--" | "{")
                && !parsed.text(at).ends_with('=')
        });
        if is_idle
            && parsed.text(node.tokens.start) == "sizeof"
            && ty.element_count().is_none()
            && let Some(size) = self.varying_size(&ty, span)
        {
            return Ok(size);
        }
        let layout = self
            .layout(&ty)
            .or_else(|why| fail(format!("{} is not known, as {why}", self.quote(span))))?;
        let value = match parsed.text(node.tokens.start) {
            "sizeof" => layout.size,
            _ if is_type && !self.has_own_alignment(&ty) => layout.align,
            _ => return fail(format!("{} depends on the compiler", self.quote(span))),
        };
        let expr = self.int(value.into(), parsed.flags.pointer_sized(false).into(), span);
        if node.tokens.clone().any(|at| parsed.is_identifier(at)) {
            let name = parsed.spell(node.tokens.clone()).replace(" ( ", "(").replace(" )", ")");
            self.value_candidate(name, &expr, node.tokens.clone(), None);
        }
        Ok(expr)
    }

    pub(super) fn value_candidate(
        &mut self,
        name: String,
        expr: &Expr,
        tokens: Tokens,
        mark: Option<usize>,
    ) {
        if let Some(value) = constant::as_literal(expr)
            && !self.has_statements(tokens.clone())
        {
            let ty = Type { alias: None, ..expr.ty.unqualified() };
            self.candidate(tokens, Pin::Value { name, value, ty }, mark);
        }
    }

    /// `tokens` are the type and the member of an `offsetof`.
    pub(super) fn offset_of(&mut self, tokens: Tokens, span: Span) -> Outcome<Expr> {
        let parsed = self.parsed();
        let Ok([ty, member]) = <[Tokens; 2]>::try_from(parsed.split(tokens.clone(), ",")) else {
            return fail(self.syntax_error(tokens));
        };
        let node = self.parse(ty, Form::TypeName);
        let (mut ty, mut offset) = (self.type_name(&node)?, 0);
        self.layout(&ty)
            .or_else(|why| fail(format!("{} is not known, as {why}", self.quote(span))))?;
        for at in parsed.outer(member).filter(|&at| parsed.text(at) != ".") {
            if let Some((item, Length::Fixed { .. })) =
                ty.array().filter(|_| parsed.text(at) == "[")
            {
                let index = self.constant_at(parsed.inside(at))?;
                offset +=
                    index.wrapping_mul(self.layout(item).map_or(0, |layout| layout.size).into());
                ty = item.clone();
                continue;
            }
            for index in self.find_member(&ty, at, span)? {
                let Some(record) = ty.record() else { break };
                let member = self.members_of(record)[index].clone();
                offset += i128::from(self.program[record].fields[member.field].offset);
                ty = member.ty;
            }
        }
        Ok(self.int(offset, parsed.flags.pointer_sized(false).into(), span))
    }

    pub(super) fn constant_at(&mut self, tokens: Tokens) -> Outcome<i128> {
        let node = self.parse(tokens, Form::Expression);
        self.integer_constant(&node)
    }

    pub(super) fn integer_constant(&mut self, node: &Node) -> Outcome<i128> {
        let value = self.integer(node)?;
        constant::integer_value(&value).map_or_else(|| self.mismatch(&value, "a constant"), Ok)
    }

    /// The expression that a `_Generic` selects.
    pub(super) fn generic_choice<'n>(
        &mut self,
        selector: &Node,
        choices: &'n [Node],
    ) -> Outcome<&'n Node> {
        let selector = self.value(selector)?;
        let mut chosen = None;
        for pair in choices.chunks_exact(2) {
            if self.parsed().text(pair[0].tokens.start) == "default" {
                chosen = Some(&pair[1]);
                continue;
            }
            let ty = self.type_name(&pair[0])?;
            if compatible(&ty, &selector.ty.unqualified()) {
                return Ok(&pair[1]);
            }
            if matches!(&*ty.kind, TypeKind::Unsupported(what) if what.cause == TypeCause::Undeclared)
            {
                return fail(self.syntax_error(pair[0].tokens.clone()));
            }
        }
        chosen.map_or_else(|| self.mismatch(&selector, "of a type that _Generic lists"), Ok)
    }

    fn generic(&mut self, selector: &Node, choices: &[Node]) -> Outcome<Expr> {
        let chosen = self.generic_choice(selector, choices)?;
        self.expression(chosen)
    }
}
