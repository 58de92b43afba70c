//! The analysis's polynomials and conditions as C, for the launcher to evaluate in `long long`.

use std::collections::BTreeSet;

use itertools::Itertools;
use kernlift_analysis::{AtomId, AtomKind, Cond, INPUT_LIMIT, Location, ObjectId, Part, Poly};
use kernlift_ir::{BinaryOp, IntType};
use kernlift_kir::{Expr, Prefix, Type, expr};

use crate::code::wrapping::host_division;
use crate::lowerer::Lowerer;
use crate::names::field_name;

/// A formula, and whether its type is `long long` already.
struct Formula {
    code: Expr,
    is_wide: bool,
}

impl Formula {
    fn widened(self) -> Expr {
        if self.is_wide { self.code } else { self.code.cast(Type::wide()) }
    }
}

/// Up to this size, a constant may stand in a sum with terms that the launcher has checked.
pub const LARGEST_CONSTANT: i128 = 1 << 62;

/// The nearest `long long`. That is as good in a comparison, and for any other use the launcher declines.
fn number(value: i128) -> Expr {
    let value = value.clamp((-i64::MAX).into(), i64::MAX.into());
    Expr::int(
        &value.to_string(),
        if value.abs() > i32::MAX.into() { IntType::LONG_LONG } else { IntType::INT },
    )
}

/// The terms with a positive coefficient, and the others negated.
fn sides(poly: &Poly) -> (Poly, Poly) {
    let part = |sign: i128| {
        Poly::from_terms(
            poly.terms()
                .filter(|(_, factor)| factor * sign > 0)
                .map(|(atoms, factor)| (atoms.clone(), factor * sign)),
        )
    };
    (part(1), part(-1))
}

impl<'a> Lowerer<'a> {
    /// That of the number at a location.
    pub fn type_at(&self, location: &Location) -> &'a kernlift_ir::Type {
        let (program, last) = (self.program, location.parts.last());
        let member = last.map(|part| program[part.record].fields[part.field].ty.element());
        member.unwrap_or(&self.trace[location.object].element)
    }

    pub fn formula(&mut self, poly: &Poly) -> Expr {
        self.sum(poly).code
    }

    fn sum(&mut self, poly: &Poly) -> Formula {
        if self.kernel.iterations.is_none() {
            self.note_size(poly);
        }
        if let Some(value) = poly.constant() {
            return Formula { code: number(value), is_wide: value.abs() > i32::MAX.into() };
        }
        if let Some(atom) = poly.atom() {
            return self.atom(atom);
        }
        let mut total: Option<Expr> = None;
        for (atoms, factor) in poly.terms().sorted_by_key(|(atoms, factor)| {
            (atoms.is_empty(), *factor < 0, usize::MAX - atoms.len())
        }) {
            let mut factors = atoms.iter().map(|&atom| self.atom(atom)).collect_vec().into_iter();
            let is_product = atoms.len() > 1 || factor.abs() > 1;
            let first = factors.next().map(|first| {
                if is_product || total.is_none() { first.widened() } else { first.code }
            });
            let scale = (factor.abs() > 1 || atoms.is_empty()).then(|| number(factor.abs()));
            let term = scale
                .into_iter()
                .chain(first)
                .chain(factors.map(|rest| rest.code))
                .reduce(Expr::times);
            total = match (total, term) {
                (Some(total), Some(term)) => Some(
                    total.binary(if factor < 0 { BinaryOp::Subtract } else { BinaryOp::Add }, term),
                ),
                (_, term) => {
                    term.map(|term| if factor < 0 { term.prefixed(Prefix::Negate) } else { term })
                }
            };
        }
        Formula { code: total.unwrap_or(number(0)), is_wide: true }
    }

    fn atom(&mut self, atom: AtomId) -> Formula {
        let wide = |code: Expr| Formula { code, is_wide: true };
        let call = |lowerer: &mut Self, name: &str, a: &Poly, b: &Poly| {
            wide(Expr::call(name, [a, b].map(|poly| lowerer.formula(poly))))
        };
        match &self.trace.atoms[atom].kind {
            kind if self.kernel.iterations.is_some() && !matches!(kind, AtomKind::Input(_)) => {
                wide(self.in_kernel(atom))
            }
            AtomKind::Input(_) | AtomKind::Load(_) => {
                let (code, ty) = self.stored(atom);
                match ty {
                    IntType { signed: false, bits: 32.., .. } => wide(code.cast(Type::wide())),
                    _ => Formula { code, is_wide: ty == IntType::LONG_LONG },
                }
            }
            AtomKind::IsSet(input) => {
                let pointer = self.trace.object_behind(*input).map(|object| self.array(object));
                Formula {
                    code: pointer.unwrap_or(number(0)).binary(BinaryOp::NotEqual, "NULL"),
                    is_wide: false,
                }
            }
            AtomKind::Distance(a, b) => {
                let [a, b] = [a, b].map(|input| {
                    self.trace
                        .object_behind(*input)
                        .map_or(number(0), |object| self.elements(object))
                });
                Formula { code: a.binary(BinaryOp::Subtract, b), is_wide: false }
            }
            AtomKind::Named(name) => wide(self.names.made(name).into()),
            AtomKind::Floor(a, b) => call(self, "kernlift_floor_div", a, b),
            AtomKind::Min(a, b) => call(self, "kernlift_min", a, b),
            AtomKind::Max(a, b) => call(self, "kernlift_max", a, b),
            AtomKind::Select(cond, yes, no) => {
                wide(self.condition(cond).choice(self.sum(yes).widened(), self.formula(no)))
            }
            AtomKind::Operation(op @ (BinaryOp::Divide | BinaryOp::Remainder), a, b)
                if self.program.language.throws()
                    && !self.launcher.is_describing
                    && b.constant().is_none_or(|divisor| divisor < 1) =>
            {
                wide(host_division(*op, [self.formula(a), self.formula(b)]))
            }
            AtomKind::Operation(op @ (BinaryOp::Divide | BinaryOp::Remainder), a, b)
                if self.may_change(b) && !self.launcher.is_describing =>
            {
                let function = self.harmless_division(*op, IntType::LONG_LONG);
                call(self, &function, a, b)
            }
            AtomKind::Operation(op, a, b) => {
                wide(self.sum(a).widened().binary(*op, self.formula(b)))
            }
            AtomKind::Iteration(_) | AtomKind::Wrapped(..) | AtomKind::Unknown => {
                unreachable!("the launcher is given only what it can compute")
            }
        }
    }

    /// An input, or an integer in the user's memory, in its own type.
    fn stored(&mut self, atom: AtomId) -> (Expr, IntType) {
        let (code, ty) = match &self.trace.atoms[atom].kind {
            AtomKind::Load(location) => (self.current(location), self.type_at(location)),
            AtomKind::Input(input) => (self.value(*input), &self.trace[*input].ty),
            _ => unreachable!("only these two are stored"),
        };
        (code, ty.int().unwrap_or(IntType::LONG_LONG))
    }

    /// Whether the loop may change a value through another name, which the launcher has yet to rule out.
    fn may_change(&self, poly: &Poly) -> bool {
        let atoms = &self.trace.atoms;
        atoms.closure(poly.atoms(), |_| true).into_iter().any(|atom| match &atoms[atom].kind {
            AtomKind::Input(input) => self.plan.watched.contains(input),
            kind => matches!(kind, AtomKind::Load(_)),
        })
    }

    /// An integer in the user's memory, which a block's kernel may have written.
    pub fn current(&mut self, location: &Location) -> Expr {
        let place = self.location(location);
        match self.enclosing_block() {
            Some(block) => Expr::call("KERNLIFT_READ", [block, place]),
            None => place,
        }
    }

    /// The host's pointer to an object's elements.
    pub fn elements(&mut self, object: ObjectId) -> Expr {
        let pointer = self.array(object);
        if self.is_typed(object) { pointer } else { pointer.cast(self.element_pointer(object)) }
    }

    pub fn location(&mut self, location: &Location) -> Expr {
        let (array, index) = (self.elements(location.object), self.formula(&location.offset));
        let element = self.host_item(array, index);
        self.part_of(element, &location.parts)
    }

    pub fn part_of(&mut self, element: Expr, parts: &[Part]) -> Expr {
        parts.iter().fold(element, |whole, part| {
            let (member, ty) = (
                whole.member(&field_name(self.program, part.record, part.field)),
                &self.program[part.record].fields[part.field].ty,
            );
            let Some(index) = &part.index else { return member };
            let is_flat = ty.array().is_none_or(|(item, _)| item.array().is_none());
            if is_flat {
                member
            } else {
                member.cast(self.arithmetic(ty.element()).with_const(true).pointer())
            }
            .item(self.formula(index))
        })
    }

    pub fn condition(&mut self, cond: &Cond) -> Expr {
        let join = |lowerer: &mut Self, parts: &[Cond], op: BinaryOp| {
            let codes = parts.iter().map(|part| lowerer.condition(part)).collect_vec();
            codes
                .into_iter()
                .reduce(|a, b| a.binary(op, b))
                .unwrap_or(number(i128::from(op == BinaryOp::And)))
        };
        match (cond, cond.non_zero()) {
            (_, Some(poly)) => self.comparison(BinaryOp::NotEqual, &poly),
            (Cond::Zero(poly), _) => self.comparison(BinaryOp::Equal, poly),
            (Cond::NonNegative(poly), _) if poly.constant_term() == -1 => {
                self.comparison(BinaryOp::Greater, &(poly + 1))
            }
            (Cond::NonNegative(poly), _) => self.comparison(BinaryOp::GreaterEqual, poly),
            (Cond::All(parts), _) => join(self, parts, BinaryOp::And),
            (Cond::Any(parts), _) => join(self, parts, BinaryOp::Or),
        }
    }

    /// `poly op 0`, with each term on the side where it is positive.
    fn comparison(&mut self, op: BinaryOp, poly: &Poly) -> Expr {
        let constant = poly.constant_term();
        let (left, right) = sides(&(poly - constant));
        let is_set = |atom: &AtomId| matches!(self.trace.atoms[*atom].kind, AtomKind::IsSet(_));
        match left.atom().filter(is_set) {
            Some(atom) if op == BinaryOp::Greater && right.is_zero() && constant == 0 => {
                self.atom(atom).code
            }
            _ if constant.abs() > LARGEST_CONSTANT => {
                self.formula(&(poly - constant)).binary(op, number(-constant))
            }
            _ if left.is_zero() => self.formula(&right).binary(op.mirrored(), number(constant)),
            _ => self.formula(&left).binary(op, self.formula(&(right - constant))),
        }
    }

    /// Tests that each 64-bit value among `atoms` is small enough for the formulas to be exact.
    pub fn limits(&mut self, atoms: &BTreeSet<AtomId>) -> Vec<Expr> {
        let is_limited = |atom: &&AtomId| {
            let found = &self.trace.atoms[**atom];
            found.on_host
                && found.high == Some(INPUT_LIMIT)
                && match found.kind {
                    // No function lies that high.
                    AtomKind::Input(input) => !self
                        .program
                        .symbols
                        .function_addresses
                        .contains_key(&self.trace[input].path.root),
                    _ => matches!(found.kind, AtomKind::Load(_)),
                }
        };
        let limited = atoms.iter().filter(is_limited).copied().collect_vec();
        let tests = limited.into_iter().map(|atom| {
            let (value, ty) = self.stored(atom);
            match ty.signed {
                true => expr!("$value >= -KERNLIFT_HUGE && $value <= KERNLIFT_HUGE", value),
                false => expr!("$value <= KERNLIFT_HUGE", value),
            }
        });
        tests.collect()
    }
}
