//! Arithmetic on numbers of which each lane may have its own.

use kernlift_kir::{BinaryOp, Expr, Prefix, Variable, expr};

use super::state::Vectoriser;
use super::types::Number;

#[derive(Clone, Debug, PartialEq)]
pub enum Form {
    /// A scalar, the same for all lanes.
    Uniform,
    /// An integer vector that `each` gives for one lane, as a scalar. Neighbours are `step` apart,
    /// if that is known.
    Affine {
        each: Expr,
        step: Option<i128>,
    },
    Varying,
    /// A vector of `int` that has -1 where C has 1.
    Mask,
}

/// Its code has no effects.
#[derive(Clone, Debug, PartialEq)]
pub struct Lanes {
    pub code: Expr,
    pub ty: Number,
    pub form: Form,
}

impl Lanes {
    pub fn uniform(code: impl Into<Expr>, ty: Number) -> Lanes {
        Lanes { code: code.into(), ty, form: Form::Uniform }
    }

    pub fn varying(code: impl Into<Expr>, ty: Number) -> Lanes {
        Lanes { code: code.into(), ty, form: Form::Varying }
    }

    pub fn mask(code: impl Into<Expr>) -> Lanes {
        Lanes { code: code.into(), ty: Number::INT, form: Form::Mask }
    }

    pub fn int(value: i32) -> Lanes {
        Lanes::uniform(value, Number::INT)
    }

    pub fn is_uniform(&self) -> bool {
        self.form == Form::Uniform
    }

    /// One lane's value and the step to the next, unless only the vector tells.
    pub fn affine(&self) -> Option<(Expr, Option<i128>)> {
        match &self.form {
            Form::Uniform => Some((self.code.clone(), Some(0))),
            Form::Affine { each, step } => Some((each.clone(), *step)),
            Form::Varying | Form::Mask => None,
        }
    }
}

fn is_truth(code: &Expr) -> bool {
    match code {
        Expr::Binary(op, ..) => op.is_comparison() || matches!(op, BinaryOp::And | BinaryOp::Or),
        Expr::Prefix(prefix, _) => *prefix == Prefix::Not,
        _ => false,
    }
}

impl Vectoriser<'_> {
    /// `first` in the first lane, and one more in each next.
    pub fn ascending(&self, first: Expr, ty: Number) -> Lanes {
        let numbers =
            Expr::call(format!("KERNLIFT_LANES_{}", self.width), [self.vector_type(ty).into()]);
        let form = Form::Affine { each: first.clone().plus(&self.lane), step: Some(1) };
        Lanes { code: first.plus(numbers), ty, form }
    }

    /// What the first lane has of a lane's scalar.
    pub fn in_first_lane(&self, mut each: Expr) -> Expr {
        each.rewrite(&mut |node| match node {
            Expr::Binary(BinaryOp::Add, first, lane) if lane.name() == Some(&self.lane) => {
                *node = (**first).clone();
            }
            _ => {}
        });
        each
    }

    pub fn vector_conversion(&self, code: Expr, to: Number) -> Expr {
        Expr::call(format!("convert_{}", to.vector_name(self.width)), [code])
    }

    /// The value as a number of this type, which is no mask.
    pub fn converted(&mut self, value: Lanes, to: Number) -> Lanes {
        let Lanes { mut code, ty, form } = match value.form {
            Form::Mask => Lanes::varying(value.code.prefixed(Prefix::Negate), Number::INT),
            _ => value,
        };
        let form = match form {
            _ if ty == to => return Lanes { code, ty, form },
            Form::Uniform => {
                let small =
                    self.file.constant(&code).filter(|it| code.name().is_none() && *it < 1 << 24);
                return Lanes::uniform(
                    match (small, to) {
                        (Some(small), Number::Float(float)) => {
                            Expr::float(&format!("{small}.0"), float)
                        }
                        _ => code.cast(to.scalar()),
                    },
                    to,
                );
            }
            Form::Affine { each, step }
                if !to.is_float() && (to.bits() == 64 || step.is_none()) =>
            {
                Form::Affine { each: each.cast(to.scalar()), step }
            }
            _ => Form::Varying,
        };
        if ty.is_float() && !to.is_float() {
            // An idle lane may hold what no integer can, and compilers count on that not to happen.
            code = self.where_active(Lanes::varying(code, ty), Lanes::int(0));
        }
        self.spend_on_vector(0.5, to);
        Lanes { code: self.vector_conversion(code, to), ty: to, form }
    }

    /// As an operand beside a vector of this type.
    pub fn operand(&mut self, value: Lanes, ty: Number) -> Expr {
        match value.ty == Number::INT && matches!(value.code, Expr::Int { .. }) {
            true => value.code,
            false => self.converted(value, ty).code,
        }
    }

    /// As a vector of this type.
    pub fn spread(&mut self, value: Lanes, ty: Number) -> Expr {
        match value.is_uniform() {
            true => self.operand(value, ty).cast(self.vector_type(ty)),
            false => self.converted(value, ty).code,
        }
    }

    /// The result of a vector's test, whose lanes are as wide as those of `ty`.
    pub fn tested(&mut self, code: Expr, ty: Number) -> Lanes {
        self.spend_on_vector(1.0, ty);
        Lanes::mask(if ty.bits() == 32 { code } else { self.vector_conversion(code, Number::INT) })
    }

    /// A mask, or a scalar that is 0 or 1.
    pub fn truth(&mut self, value: Lanes) -> Option<Lanes> {
        match value.form {
            Form::Mask => Some(value),
            Form::Uniform if is_truth(&value.code) => Some(value),
            _ => self.binary(BinaryOp::NotEqual, value, Lanes::int(0)),
        }
    }

    /// The opposite of what [`Self::truth`] gives.
    pub fn negated(truth: Lanes) -> Lanes {
        let prefix = if truth.is_uniform() { Prefix::Not } else { Prefix::Complement };
        Lanes { code: truth.code.prefixed(prefix), ..truth }
    }

    pub fn unary(&mut self, prefix: Prefix, value: Lanes) -> Lanes {
        let ty = value.ty.promoted();
        if value.is_uniform() {
            return Lanes::uniform(value.code.prefixed(prefix), ty);
        }
        self.spend_on_vector(1.0, ty);
        Lanes::varying(self.converted(value, ty).code.prefixed(prefix), ty)
    }

    /// Both values are computed, whatever the mask.
    pub fn blend(&mut self, mask: Expr, yes: Lanes, no: Lanes, ty: Number) -> Expr {
        self.spend_on_vector(1.0, ty);
        let mask = match ty.bits() {
            32 => mask,
            bits => self.vector_conversion(mask, Number::Int { bits, is_signed: true }),
        };
        mask.choice(self.spread(yes, ty), self.spread(no, ty))
    }

    /// A vector with `value` in the active lanes, and `idle` in the others.
    fn where_active(&mut self, value: Lanes, idle: Lanes) -> Expr {
        let ty = value.ty;
        match self.mask() {
            Some(mask) => self.blend(mask, value, idle, ty),
            None => self.spread(value, ty),
        }
    }

    /// `test ? yes : no`, for a test from [`Self::truth`].
    pub fn choose(&mut self, test: &Lanes, yes: Lanes, no: Lanes) -> Lanes {
        let (ty, code) = (yes.ty.common(no.ty), test.code.clone());
        let is_alike = |value: &Lanes| {
            value.form == test.form && (value.form == Form::Mask || is_truth(&value.code))
        };
        let [and, or] = match test.is_uniform() {
            true => [BinaryOp::And, BinaryOp::Or],
            false => [BinaryOp::BitAnd, BinaryOp::BitOr],
        };
        if no == Lanes::int(0) && is_alike(&yes) {
            Lanes { code: code.binary(and, yes.code), ..yes }
        } else if yes == Lanes::int(1) && is_alike(&no) {
            Lanes { code: code.binary(or, no.code), ..no }
        } else if no == Lanes::int(0) && yes.form == Form::Mask && test.is_uniform() {
            Lanes::mask(code.choice(yes.code, self.spread(no, ty)))
        } else if !test.is_uniform() {
            Lanes::varying(self.blend(code, yes, no, ty), ty)
        } else if yes.is_uniform() && no.is_uniform() {
            Lanes::uniform(code.choice(yes.code, no.code), ty)
        } else {
            Lanes::varying(code.choice(self.spread(yes, ty), self.spread(no, ty)), ty)
        }
    }

    /// For the operators that evaluate both operands.
    pub fn binary(&mut self, op: BinaryOp, left: Lanes, right: Lanes) -> Option<Lanes> {
        let is_shift = matches!(op, BinaryOp::ShiftLeft | BinaryOp::ShiftRight);
        let ty = if is_shift { left.ty.promoted() } else { left.ty.common(right.ty) };
        if left.is_uniform() && right.is_uniform() {
            self.spend(1.0, 1.0);
            let ty = if op.is_comparison() { Number::INT } else { ty };
            return Some(Lanes::uniform(left.code.binary(op, right.code), ty));
        }
        let divides = matches!(op, BinaryOp::Divide | BinaryOp::Remainder);
        if divides && !ty.is_float() && self.file.constant(&right.code).is_none_or(|by| by == 0) {
            return self.integer_division(op, left, right, ty);
        }
        if let Some(frame) = self.frames.last_mut() {
            frame.divides_floats |= divides && ty.is_float();
        }
        let form = self.form_of(op, &left, &right, ty).unwrap_or(Form::Varying);
        let first = if is_shift { self.spread(left, ty) } else { self.operand(left, ty) };
        let code = first.binary(op, self.operand(right, ty));
        if op.is_comparison() {
            return Some(self.tested(code, ty));
        }
        match form {
            Form::Varying => self.spend_on_vector(if divides { 4.0 } else { 1.0 }, ty),
            _ => self.spend(1.0, 1.0),
        }
        Some(Lanes { code, ty, form })
    }

    fn form_of(&self, op: BinaryOp, left: &Lanes, right: &Lanes, ty: Number) -> Option<Form> {
        let ((first, first_step), (second, second_step)) = (left.affine()?, right.affine()?);
        let steps = first_step.zip(second_step);
        let scaled = |step: Option<i128>, by: &Expr| step?.checked_mul(self.file.constant(by)?);
        let step = match op {
            BinaryOp::Add => steps.and_then(|(a, b)| a.checked_add(b)),
            BinaryOp::Subtract => steps.and_then(|(a, b)| a.checked_sub(b)),
            BinaryOp::Multiply if left.is_uniform() => scaled(second_step, &first),
            BinaryOp::Multiply if right.is_uniform() => scaled(first_step, &second),
            _ => return None,
        };
        (ty.never_wraps() || (!ty.is_float() && step.is_none()))
            .then(|| Form::Affine { each: first.binary(op, second), step })
    }

    /// No idle lane may trap. Vector units divide only floating-point numbers, and an index that wraps round need not divide.
    fn integer_division(
        &mut self,
        op: BinaryOp,
        left: Lanes,
        right: Lanes,
        ty: Number,
    ) -> Option<Lanes> {
        let (left, right) = (self.converted(left, ty), self.converted(right, ty));
        if !right.is_uniform() {
            let divisor = Lanes::varying(self.where_active(right, Lanes::int(1)), ty);
            return Some(self.divided(op, left, divisor));
        }
        let dividend = Lanes::varying(self.where_active(left, Lanes::int(0)), ty);
        if op == BinaryOp::Divide || ty != Number::INT {
            return Some(self.divided(op, dividend, right));
        }
        let (a, b) = (self.fixed(dividend, "index"), self.fixed(right, "period"));
        let code = expr!(
            "$b > 0 && KERNLIFT_ALL(($a >= 0) & ($a - $b < $b)) ? ($a < $b ? $a : $a - $b) : $rest",
            rest = self.divided(op, a.clone(), b.clone()).code,
            a = a.code,
            b = b.code
        );
        Some(self.fixed(Lanes::varying(code, ty), "wrapped"))
    }

    /// A quotient or a remainder of integers of one type.
    fn divided(&mut self, op: BinaryOp, left: Lanes, right: Lanes) -> Lanes {
        let (ty, width) = (left.ty, self.width);
        if ty.bits() > 32 {
            self.spend(8.0, 10.0 * f64::from(width));
            return Lanes::varying(self.spread(left, ty).binary(op, right.code), ty);
        }
        self.spend(8.0, if right.is_uniform() { 1.0 } else { 2.5 } * f64::from(width));
        let operands = [left, right].map(|operand| self.spread(operand, ty));
        let kind = if op == BinaryOp::Divide { "quotient" } else { "remainder" };
        Lanes::varying(
            Expr::call(format!("kernlift_{kind}_{}", ty.vector_name(width)), operands),
            ty,
        )
    }

    /// The value as it is now, which is cheap to use again.
    pub fn fixed(&mut self, value: Lanes, wanted: &str) -> Lanes {
        let is_settled = match &value.code {
            Expr::Int { .. } | Expr::Float { .. } => true,
            Expr::Name(name) => !self.is_changed(name),
            _ => false,
        };
        if is_settled { value } else { self.constant(value, wanted) }
    }

    /// Declares a constant.
    pub fn constant(&mut self, value: Lanes, wanted: &str) -> Lanes {
        let (name, Lanes { code, ty, form }) = (self.name(wanted), value);
        let (declared, code, lanes) = match form {
            Form::Uniform => (ty.scalar(), code, Lanes::uniform(&name, ty)),
            // The first lane's value may overflow if that lane is idle.
            Form::Affine { each, step: Some(1) } if self.masks.is_empty() => {
                (ty.scalar(), self.in_first_lane(each), self.ascending((&name).into(), ty))
            }
            Form::Affine { ref each, .. } if self.origins_of(each).is_none() => {
                (self.vector_type(ty), code, Lanes::varying(&name, ty))
            }
            form => (self.vector_type(ty), code, Lanes { code: (&name).into(), ty, form }),
        };
        self.origins.insert(name.clone(), self.origins_of(&code));
        self.out.push(Variable::new(declared.with_const(true), name).with_value(code).into());
        lanes
    }
}
