//! Expressions. Their effects become statements, and what is left is a value.

use kernlift_kir::{BinaryOp, Expr, Prefix, Stmt, Type, TypeKind, Variable};

use super::calls::is_atomic;
use super::checks::is_check;
use super::numbers::{Form, Lanes};
use super::places::{Place, Root, Step};
use super::state::Vectoriser;
use super::statements::is_harmless;
use super::types::Number;
use super::variables::Binding;

#[derive(Clone, Debug)]
pub enum Value {
    Number(Lanes),
    /// To this place.
    Pointer(Place),
    Record(Vec<Value>),
    Nothing,
}

impl Value {
    pub fn number(self) -> Option<Lanes> {
        if let Value::Number(lanes) = self { Some(lanes) } else { None }
    }

    pub fn pointer(self) -> Option<Place> {
        if let Value::Pointer(place) = self { Some(place) } else { None }
    }

    fn any(&self, test: &impl Fn(&Lanes) -> bool) -> bool {
        match self {
            Value::Number(lanes) => test(lanes),
            Value::Record(values) => values.iter().any(|value| value.any(test)),
            Value::Pointer(_) | Value::Nothing => false,
        }
    }
}

/// One side of a choice: its statements, its value, and the mask that they are under.
struct Arm {
    body: Vec<Stmt>,
    value: Value,
    mask: Option<String>,
}

impl Vectoriser<'_> {
    pub fn lanes(&mut self, expr: &Expr) -> Option<Lanes> {
        self.value(expr)?.number()
    }

    pub fn test(&mut self, expr: &Expr) -> Option<Lanes> {
        let value = self.lanes(expr)?;
        self.truth(value)
    }

    pub fn value(&mut self, expr: &Expr) -> Option<Value> {
        Some(Value::Number(match expr {
            Expr::Int { ty, .. } => {
                let is_long = self.file.constant(expr).is_some_and(|value| value > ty.highest());
                let ty = if is_long { Number::LONG } else { Number::of(*ty).promoted() };
                Lanes::uniform(expr.clone(), ty)
            }
            Expr::Float { ty, .. } => Lanes::uniform(expr.clone(), Number::Float(*ty)),
            Expr::Grouped(inner) => return self.value(inner),
            Expr::Name(name) => return self.named(name),
            Expr::Member(record, name) if !is_place(record) => {
                let (ty, Value::Record(mut values)) =
                    (self.record_type(record)?, self.value(record)?)
                else {
                    return None;
                };
                let at = self.file.fields(&ty)?.iter().position(|field| field.name == *name)?;
                return Some(values.swap_remove(at));
            }
            Expr::Index(..) | Expr::Member(..) | Expr::Prefix(Prefix::Deref, _) => {
                let place = self.place(expr)?;
                return self.load(&place);
            }
            Expr::Prefix(Prefix::AddressOf, place) => return self.place(place).map(Value::Pointer),
            Expr::Prefix(Prefix::Not, operand) => Self::negated(self.test(operand)?),
            &Expr::Prefix(prefix @ (Prefix::Negate | Prefix::Complement), ref operand) => {
                let operand = self.lanes(operand)?;
                self.unary(prefix, operand)
            }
            Expr::Binary(BinaryOp::Comma, first, second) => {
                self.effect(first)?;
                return self.value(second);
            }
            Expr::Binary(op @ (BinaryOp::And | BinaryOp::Or), left, right) => {
                let test = |this: &mut Self| this.test(right).map(Value::Number);
                let known =
                    |_: &mut Self| Some(Value::Number(Lanes::int((*op == BinaryOp::Or).into())));
                return match op {
                    BinaryOp::And => self.choice(left, test, known),
                    _ => self.choice(left, known, test),
                };
            }
            Expr::Binary(op, left, right) => return self.operation(*op, left, right),
            Expr::Choice(test, yes, no) => {
                return self.choice(test, |this| this.value(yes), |this| this.value(no));
            }
            Expr::Assign(..) | Expr::Step { .. } => return self.assignment(expr, true),
            Expr::Cast(Type { kind: TypeKind::Void, .. }, operand) => {
                return self.effect(operand).map(|()| Value::Nothing);
            }
            Expr::Cast(ty, operand) => {
                let value = self.value(operand)?;
                return self.cast(value, ty);
            }
            Expr::Compound(ty, values) => return self.initial(values, ty),
            Expr::Call(name, _) if is_check(self.file, name) => {
                let place = self.place(expr)?;
                return self.load(&place);
            }
            Expr::Call(name, arguments) => return self.call(name, arguments),
            Expr::Intrinsic(intrinsic, arguments) if is_atomic(*intrinsic) => {
                return self.in_each_lane(arguments, |all| intrinsic.of(all));
            }
            Expr::Math(name, float, arguments) => self.math(name, *float, arguments)?,
            Expr::Intrinsic(intrinsic, arguments) => self.intrinsic(*intrinsic, arguments)?,
            _ => return None,
        }))
    }

    /// What `work` gives. If that stores anything, the `earlier` operands are evaluated before it.
    fn after<T>(
        &mut self,
        earlier: &mut [Value],
        work: impl FnOnce(&mut Self) -> Option<T>,
    ) -> Option<T> {
        let (at, stores) = (self.out.len(), self.stores);
        let result = work(self)?;
        if self.stores > stores {
            let later = self.out.split_off(at);
            earlier.iter_mut().for_each(|value| *value = self.fixed_now(value.clone()));
            self.out.extend(later);
        }
        Some(result)
    }

    /// Operands from left to right, as a driver evaluates those of scalar code.
    pub fn in_order<T>(
        &mut self,
        operands: impl IntoIterator<Item = T>,
        evaluate: impl Fn(&mut Self, T) -> Option<Value>,
    ) -> Option<Vec<Value>> {
        let mut values = Vec::new();
        for operand in operands {
            let value = self.after(&mut values, |this| evaluate(this, operand))?;
            values.push(value);
        }
        Some(values)
    }

    fn operation(&mut self, op: BinaryOp, left: &Expr, right: &Expr) -> Option<Value> {
        let [left, right] = self.in_order([left, right], Self::value)?.try_into().ok()?;
        self.combined(op, left, right)
    }

    /// An expression whose value is not used.
    pub fn effect(&mut self, expr: &Expr) -> Option<()> {
        match expr {
            Expr::Assign(..) | Expr::Step { .. } => self.assignment(expr, false).map(drop),
            Expr::Binary(BinaryOp::Comma, first, second) => {
                self.effect(first).and_then(|()| self.effect(second))
            }
            _ => self.value(expr).map(drop),
        }
    }

    fn named(&mut self, name: &str) -> Option<Value> {
        match self.binding(name).cloned() {
            Some(Binding::Place(place)) => self.load(&place),
            Some(Binding::Pointer(place)) => Some(Value::Pointer(place)),
            Some(Binding::Cursor { offset, array }) => {
                let mut place = array?;
                place.path.push(Step::Item(self.load(&offset)?.number()?));
                Some(Value::Pointer(place))
            }
            None => {
                let ty = match self.file.definition(name) {
                    Some(definition) => {
                        let body = definition.body.as_ref()?;
                        self.nested(|this| this.lanes(body))?.1.ty
                    }
                    None => Number::of_constant(name)?,
                };
                Some(Value::Number(Lanes::uniform(name, ty)))
            }
        }
    }

    /// The type of a struct that is in no place.
    fn record_type(&self, expr: &Expr) -> Option<Type> {
        match expr {
            Expr::Call(name, _) => Some(self.file.function(name)?.result.clone()),
            Expr::Member(record, name) => {
                let fields = self.file.fields(&self.record_type(record)?)?;
                Some(fields.iter().find(|field| field.name == *name)?.ty.clone())
            }
            _ => None,
        }
    }

    pub fn place(&mut self, expr: &Expr) -> Option<Place> {
        match expr {
            Expr::Grouped(inner) => self.place(inner),
            Expr::Name(name) => match self.binding(name)? {
                Binding::Place(place) => Some(place.clone()),
                _ => None,
            },
            Expr::Prefix(Prefix::Deref, pointer) => self.value(pointer)?.pointer(),
            Expr::Call(name, given) if is_check(self.file, name) => {
                self.checked_place(&given[1], &given[2], &given[3])
            }
            Expr::Index(array, index) => self.operation(BinaryOp::Add, array, index)?.pointer(),
            Expr::Member(record, name) => {
                let record = self.place(record)?;
                self.member(record, name)
            }
            _ => None,
        }
    }

    fn combined(&mut self, op: BinaryOp, left: Value, right: Value) -> Option<Value> {
        let (mut place, by) = match (left, right) {
            (Value::Number(left), Value::Number(right)) => {
                return self.binary(op, left, right).map(Value::Number);
            }
            (Value::Pointer(place), Value::Number(by)) => (place, by),
            _ => return None,
        };
        if by != Lanes::int(0) {
            let Some(Step::Item(index)) = place.path.pop() else { return None };
            let index = match op {
                BinaryOp::Add if index == Lanes::int(0) => {
                    self.converted(by.clone(), by.ty.promoted())
                }
                _ => {
                    let (index, by) =
                        (self.converted(index, Number::LONG), self.converted(by, Number::LONG));
                    self.binary(op, index, by)?
                }
            };
            place.path.push(Step::Item(index));
        }
        matches!(op, BinaryOp::Add | BinaryOp::Subtract).then_some(Value::Pointer(place))
    }

    pub fn cast(&mut self, value: Value, to: &Type) -> Option<Value> {
        match (value, to.target()) {
            (Value::Number(value), None) => {
                Some(Value::Number(self.converted(value, self.file.number(to)?)))
            }
            (Value::Pointer(place), Some(target)) if self.file.is_same(&place.ty, target) => {
                Some(Value::Pointer(place))
            }
            (Value::Pointer(place), Some(target))
                if place.is_uniform() && place.check.is_none() =>
            {
                let Root::Outer { is_writable, .. } = place.root else { return None };
                let place = self.settled(place);
                let code = self.code_of(&place)?.address().cast(to.clone());
                let (root, path) =
                    (Root::Outer { code, is_writable }, vec![Step::Item(Lanes::int(0))]);
                Some(Value::Pointer(Place::new(root, path, target)))
            }
            (record @ Value::Record(_), None) => Some(record),
            _ => None,
        }
    }

    /// What an initialiser gives a variable of this type, which is no array.
    pub fn initial(&mut self, given: &Expr, ty: &Type) -> Option<Value> {
        let items = match (given, self.file.fields(ty)) {
            (Expr::Zeros, None) => return self.initial(&0.into(), ty),
            (Expr::Zeros, Some(_)) => &[][..],
            (Expr::List(items), Some(_)) => items,
            _ => {
                let value = self.value(given)?;
                return self.cast(value, ty);
            }
        };
        let fields = self.file.fields(ty)?.iter().enumerate();
        let values = self.in_order(fields, |this, (at, field)| {
            this.initial(items.get(at).unwrap_or(&Expr::Zeros), &field.ty)
        });
        values.map(Value::Record)
    }

    pub fn fixed_value(&mut self, value: Value, wanted: &str) -> Value {
        match value {
            Value::Number(lanes) => Value::Number(self.fixed(lanes, wanted)),
            Value::Pointer(place) => Value::Pointer(self.settled(place)),
            Value::Record(values) => {
                Value::Record(values.into_iter().map(|it| self.fixed_value(it, wanted)).collect())
            }
            Value::Nothing => value,
        }
    }

    /// An assignment, an update or a step.
    fn assignment(&mut self, expr: &Expr, is_used: bool) -> Option<Value> {
        let one = Expr::from(1);
        let (op, target, operand, gives_old) = match expr {
            Expr::Assign(op, target, operand) => (*op, target, &**operand, false),
            Expr::Step { op, target, is_prefix } => (Some(*op), target, &one, !is_prefix),
            _ => return None,
        };
        let cursor =
            target.name().filter(|name| matches!(self.binding(name), Some(Binding::Cursor { .. })));
        // The operand comes first, as a call in it may change the target.
        let (operand, is_divisor) = match operand {
            Expr::Call(name, divisor) if name == "KERNLIFT_DIVISOR" => (divisor.first()?, true),
            _ => (operand, false),
        };
        let mut new = self.value(operand)?;
        let place = match cursor {
            Some(_) => None,
            None => Some(self.after(std::slice::from_mut(&mut new), |this| this.place(target))?),
        };
        let mut old = Value::Nothing;
        if let Some(op) = op {
            old = match &place {
                Some(place) => self.load(place)?,
                None => self.value(target)?,
            };
            if is_used && gives_old {
                old = self.fixed_now(old);
            }
            new = match is_divisor {
                true => Value::Number(
                    self.rounded("KERNLIFT_DIVIDE", vec![old.clone().number()?, new.number()?]),
                ),
                false => self.combined(op, old.clone(), new)?,
            };
        }
        if is_used && !gives_old {
            if let Some(place) = &place {
                new = self.cast(new, &place.ty)?;
            }
            new = self.fixed_now(new);
        }
        match place {
            Some(place) => self.store(&place, new.clone())?,
            None => self.point(cursor?, new.clone().pointer()?)?,
        }
        Some(if gives_old { old } else { new })
    }

    fn fixed_now(&mut self, value: Value) -> Value {
        self.fixed_value(value, "value")
    }

    fn arm(&mut self, test: &Lanes, work: impl FnOnce(&mut Self) -> Option<Value>) -> Option<Arm> {
        let mask = (!test.is_uniform()).then(|| self.name("chosen"));
        self.masks.extend(mask.clone());
        let (body, value) = self.nested(work)?;
        self.masks.pop_if(|_| mask.is_some());
        Some(Arm { body, value, mask })
    }

    /// Evaluates each side only for the lanes that take it, unless it does no harm in the others.
    fn choice(
        &mut self,
        test: &Expr,
        yes: impl FnOnce(&mut Self) -> Option<Value>,
        no: impl FnOnce(&mut Self) -> Option<Value>,
    ) -> Option<Value> {
        let (mut test, names) = (self.test(test)?, self.live.len());
        let arms = [self.arm(&test, yes)?, self.arm(&test, no)?];
        let is_plain = arms.iter().all(|Arm { body, value, mask }| {
            let needs_mask = |lanes: &Lanes| {
                mask.as_ref()
                    .is_some_and(|mask| lanes.code.mentions(mask) || !is_harmless(&lanes.code))
            };
            body.is_empty() && !value.any(&needs_mask)
        });
        if is_plain {
            self.live.truncate(names);
            let [yes, no] = arms.map(|arm| arm.value);
            return self.either(&test, yes, no);
        }
        test = self.fixed(test, "test");
        let mut results = Vec::new();
        for (Arm { body, value, mask }, taken) in
            arms.into_iter().zip([test.clone(), Self::negated(test.clone())])
        {
            let mut body = body;
            results.push(self.carried_out(value, &mut body)?);
            self.branch(taken, mask, body);
        }
        let no = results.pop()?;
        self.either(&test, results.pop()?, no)
    }

    /// Declares variables that `body` then sets to its value.
    fn carried_out(&mut self, value: Value, body: &mut Vec<Stmt>) -> Option<Value> {
        Some(match value {
            Value::Number(Lanes { code: Expr::Int { .. } | Expr::Float { .. }, .. })
            | Value::Nothing => value,
            Value::Number(Lanes { code, ty, form }) => {
                let name = self.name("choice");
                let (declared, form) = match form {
                    Form::Uniform => (ty.scalar(), form),
                    Form::Mask => (self.vector_type(ty), form),
                    _ => (self.vector_type(ty), Form::Varying),
                };
                self.out.push(Variable::new(declared, &name).with_value(0).into());
                body.push(Expr::from(&name).assign(code).into());
                Value::Number(Lanes { code: name.into(), ty, form })
            }
            Value::Record(values) => Value::Record(
                values.into_iter().map(|it| self.carried_out(it, body)).collect::<Option<_>>()?,
            ),
            Value::Pointer(_) => return None,
        })
    }

    fn either(&mut self, test: &Lanes, yes: Value, no: Value) -> Option<Value> {
        match (yes, no) {
            (Value::Number(yes), Value::Number(no)) => {
                Some(Value::Number(self.choose(test, yes, no)))
            }
            (Value::Record(yes), Value::Record(no)) => {
                let fields = yes.into_iter().zip(no).map(|(yes, no)| self.either(test, yes, no));
                fields.collect::<Option<_>>().map(Value::Record)
            }
            (Value::Nothing, Value::Nothing) => Some(Value::Nothing),
            _ => None,
        }
    }
}

fn is_place(expr: &Expr) -> bool {
    match expr {
        Expr::Member(inner, _) | Expr::Grouped(inner) => is_place(inner),
        _ => matches!(expr, Expr::Name(_) | Expr::Index(..) | Expr::Prefix(Prefix::Deref, _)),
    }
}
