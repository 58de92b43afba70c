//! C's complex numbers, as structs of two parts whose operators are calls of replacements.

use kernlift_ir::{
    BinaryOp, Expr, ExprKind, FloatType, Initializer, IntType, Native, Span, StandIn, Type,
    TypeKind, UnaryOp,
};

use super::constant::as_literal;
use super::rewrite::spelled_out;
use super::{Lowerer, Outcome, fail};
use crate::literal;
use crate::syntax::Node;

/// The library's functions that take numbers apart, by their names for `double`.
const PARTS: [&str; 5] = ["creal", "cimag", "conj", "cabs", "carg"];

/// Those that are named after a real function, without their `c`.
const ANALYTIC: [&str; 10] =
    ["exp", "log", "pow", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"];

const LACKING: [&str; 7] = ["casin", "cacos", "catan", "casinh", "cacosh", "catanh", "cproj"];

fn is_function(name: &str) -> bool {
    PARTS.contains(&name) || name.strip_prefix('c').is_some_and(|real| ANALYTIC.contains(&real))
}

fn suffix(float: FloatType) -> &'static str {
    if float == FloatType::Single { "f" } else { "" }
}

/// The parts of a complex number that is written as two.
fn written_parts(value: &Expr) -> Option<[Expr; 2]> {
    let ExprKind::Literal(list) = &value.kind else { return None };
    let parts: Vec<Expr> = list.values().into_iter().cloned().map(spelled_out).collect();
    parts.try_into().ok()
}

fn constant_parts(value: &Expr) -> Option<[Expr; 2]> {
    written_parts(value).filter(|parts| parts.iter().all(|part| as_literal(part).is_some()))
}

impl Lowerer<'_> {
    pub(super) fn is_complex(&self, value: &Expr) -> bool {
        self.program.complex_part(&value.ty).is_some()
    }

    /// The type of the parts in an operation on two numbers, of which one is complex.
    pub(super) fn common_part(&self, operands: [&Expr; 2]) -> FloatType {
        let floats = operands.map(|it| self.program.complex_part(&it.ty).or(it.ty.float()));
        floats.into_iter().flatten().max().unwrap_or(FloatType::Double)
    }

    fn pair(&mut self, parts: [Expr; 2], float: FloatType, span: Span) -> Outcome<Expr> {
        let mut items = Vec::new();
        for part in parts {
            let part = self.convert(part, &TypeKind::Float(float).into())?;
            items.push(Some(Initializer::Value(part)));
        }
        let ty = self.complex_type(float, span);
        Ok(self.make(ExprKind::Literal(Initializer::List(items).into()), ty, span))
    }

    /// The real part for 0, and the imaginary one for 1.
    fn complex_member(&mut self, value: Expr, at: usize, float: FloatType, span: Span) -> Expr {
        match constant_parts(&value) {
            Some(parts) => parts[at].clone(),
            None => {
                self.make(ExprKind::Member(value.into(), at), TypeKind::Float(float).into(), span)
            }
        }
    }

    /// A literal such as `2.5i`.
    pub(super) fn imaginary(&mut self, text: &str, span: Span) -> Option<Outcome<Expr>> {
        let (head, tail) = text.rsplit_once(['i', 'j'])?;
        let (value, float, digits) = literal::float(&format!("{head}{tail}"))?;
        let kind = ExprKind::Float { value, spelling: value.is_finite().then_some(digits) };
        let part = self.make(kind, TypeKind::Float(float).into(), span);
        let zero = self.int(0, IntType::INT.into(), span);
        Some(self.pair([zero, part], float, span))
    }

    fn complex_call(&mut self, stem: &str, float: FloatType, given: Vec<Expr>, span: Span) -> Expr {
        let function = self.replacement_named(&format!("complex_{stem}{}", suffix(float)), span);
        let native = match stem {
            "divide" => Some(Native::Quotient),
            _ if ANALYTIC.contains(&stem) => {
                Some(Native::Function(format!("c{stem}{}", suffix(float))))
            }
            _ => None,
        };
        self.program.symbols.approximations.extend(native.map(|native| (function, native)));
        self.make(ExprKind::Call(function, given), self.program[function].result.clone(), span)
    }

    /// A conversion, if it is between numbers of which one is complex.
    pub(super) fn complex_cast(&mut self, value: &Expr, to: &Type) -> Option<Outcome<Expr>> {
        let span = value.span;
        Some(match (self.program.complex_part(&value.ty), self.program.complex_part(to)) {
            (None, Some(float)) if value.ty.is_arithmetic() => {
                let zero = self.int(0, IntType::INT.into(), span);
                self.pair([value.clone(), zero], float, span)
            }
            (Some(from), Some(float)) if from != float => match written_parts(value) {
                Some(parts) => self.pair(parts, float, span),
                None => {
                    let stem = if from < float { "widen" } else { "narrow" };
                    Ok(self.complex_call(stem, float, vec![value.clone()], span))
                }
            },
            (Some(float), None) if to.is_arithmetic() && to.int() != Some(IntType::BOOL) => {
                let part = self.complex_member(value.clone(), 0, float, span);
                self.converted(part, to)
            }
            _ => return None,
        })
    }

    /// `left op right`, of which one is complex. A real operand stays real, as it does in gcc and clang.
    pub(super) fn complex_operation(
        &mut self,
        op: BinaryOp,
        left: Expr,
        right: Expr,
        span: Span,
    ) -> Outcome<Expr> {
        use BinaryOp::{Add, Divide, Equal, Multiply, NotEqual, Subtract};
        let stem = match op {
            Add => "add",
            Subtract => "subtract",
            Multiply => "multiply",
            Divide => "divide",
            Equal | NotEqual => "equal",
            _ => {
                let complex = if self.is_complex(&left) { &left } else { &right };
                return self.mismatch(complex, "a real number");
            }
        };
        let float = self.common_part([&left, &right]);
        let (whole, real) = (self.complex_type(float, span), Type::from(TypeKind::Float(float)));
        let is_real = |value: &Expr| value.ty.is_arithmetic() && !op.is_comparison();
        let (stem, first, second, second_type) = match op {
            Subtract if is_real(&left) => ("subtract_from".to_owned(), right, left, &real),
            Add | Multiply if is_real(&left) => (format!("{stem}_real"), right, left, &real),
            _ if is_real(&right) => (format!("{stem}_real"), left, right, &real),
            _ => (stem.to_owned(), left, right, &whole),
        };
        let (first, second) = (self.convert(first, &whole)?, self.convert(second, second_type)?);
        if let Some(parts) = self.constant_operation(&stem, op, &first, &second) {
            return self.pair(parts, float, span);
        }
        let call = self.complex_call(&stem, float, vec![first, second], span);
        Ok(match op {
            NotEqual => {
                self.make(ExprKind::Unary(UnaryOp::Not, call.into()), IntType::INT.into(), span)
            }
            _ => call,
        })
    }

    /// The parts of a constant such as `1 - 2 * I`, which may initialise a static variable.
    fn constant_operation(
        &mut self,
        stem: &str,
        op: BinaryOp,
        first: &Expr,
        second: &Expr,
    ) -> Option<[Expr; 2]> {
        let ([re, im], span) = (constant_parts(first)?, first.span);
        let real = as_literal(second).map(|_| spelled_out(second.clone()));
        let operands = match stem {
            "add" | "subtract" => constant_parts(second)?.map(Some),
            "add_real" | "subtract_real" => [Some(real?), None],
            "multiply_real" | "divide_real" => [real.clone(), Some(self.duplicate(&real?))],
            "subtract_from" => {
                return Some([self.combine(op, real?, re, span).ok()?, self.negated(im)]);
            }
            _ => return None,
        };
        let mut apply = |part, operand: Option<Expr>| match operand {
            Some(operand) => self.combine(op, part, operand, span).ok(),
            None => Some(part),
        };
        let [for_re, for_im] = operands;
        Some([apply(re, for_re)?, apply(im, for_im)?])
    }

    fn negated(&mut self, part: Expr) -> Expr {
        let (ty, span) = (part.ty.clone(), part.span);
        self.make(ExprKind::Unary(UnaryOp::Negate, part.into()), ty, span)
    }

    pub(super) fn complex_negation(
        &mut self,
        value: Expr,
        float: FloatType,
        span: Span,
    ) -> Outcome<Expr> {
        match constant_parts(&value) {
            Some(parts) => {
                let parts = parts.map(|part| self.negated(part));
                self.pair(parts, float, span)
            }
            None => Ok(self.complex_call("negate", float, vec![value], span)),
        }
    }

    /// A call of what is named at `at`, if that is one of the library's functions of complex numbers.
    pub(super) fn complex_function(
        &mut self,
        at: usize,
        arguments: &[Node],
        span: Span,
    ) -> Option<Outcome<Expr>> {
        let parsed = self.parsed();
        if let ("__builtin_complex", [re, im]) = (parsed.text(at), arguments) {
            return Some(self.built_from_parts([re, im], span));
        }
        if parsed.text(at) == "__compilers_may_differ" {
            let (void, why) = (Type::from(TypeKind::Void), "is left to the host's compiler");
            let unsure = self.stand_in(StandIn::Unsure, "a quotient", void.clone(), why, span);
            return Some(Ok(self.make(ExprKind::Call(unsure, Vec::new()), void, span)));
        }
        let (name, float) = match parsed.text(at).strip_prefix("__generic_") {
            Some(name) => (PARTS.contains(&name).then_some(name)?, None),
            None => {
                let name = parsed.text(at).trim_start_matches("__builtin_");
                let single = name.strip_suffix('f').map(|stem| (stem, Some(FloatType::Single)));
                single.unwrap_or((name, Some(FloatType::Double)))
            }
        };
        if LACKING.contains(&name) && self.is_library_call(at) {
            return Some(fail(format!("no device has {}", parsed.text(at))));
        }
        (is_function(name) && self.is_library_call(at)).then_some(())?;
        let values = arguments.iter().map(|node| self.value(node)).collect::<Outcome<_>>();
        Some(values.and_then(|values| self.applied(name, float, values, span)))
    }

    /// What `tgmath.h` makes of the function `real`, where one of the `values` is complex.
    pub(super) fn generic_complex_function(
        &mut self,
        real: &str,
        values: Vec<Expr>,
        span: Span,
    ) -> Outcome<Expr> {
        match format!("c{}", if real == "fabs" { "abs" } else { real }) {
            name if is_function(&name) => self.applied(&name, None, values, span),
            _ => fail(format!(
                "no device has {real} for complex numbers, as in {}",
                self.quote(span)
            )),
        }
    }

    /// Without a `float`, the arguments decide the type.
    fn applied(
        &mut self,
        name: &str,
        float: Option<FloatType>,
        values: Vec<Expr>,
        span: Span,
    ) -> Outcome<Expr> {
        self.check_count(name, 1 + usize::from(name == "cpow"), values.len(), false)?;
        let part = |value: &Expr| self.program.complex_part(&value.ty).or(value.ty.float());
        let widest = values.iter().map(|value| part(value).unwrap_or(FloatType::Double)).max();
        let float = float.or(widest).unwrap_or(FloatType::Double);
        let ty = self.complex_type(float, span);
        let values = values.into_iter().map(|value| self.convert(value, &ty));
        let mut values = values.collect::<Outcome<Vec<_>>>()?;
        Ok(match name {
            "creal" | "cimag" => {
                self.complex_member(values.remove(0), usize::from(name == "cimag"), float, span)
            }
            "conj" => self.complex_call(name, float, values, span),
            _ => self.complex_call(&name[1..], float, values, span),
        })
    }

    fn built_from_parts(&mut self, nodes: [&Node; 2], span: Span) -> Outcome<Expr> {
        let parts = [self.arithmetic(nodes[0])?, self.arithmetic(nodes[1])?];
        match parts[0].ty.float() {
            Some(float) => self.pair(parts, float, span),
            None => self.mismatch(&parts[0], "a floating-point number"),
        }
    }
}
