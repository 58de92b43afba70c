//! Calls. Helpers and macros are inlined, and the math library has vector forms.

use kernlift_kir::{
    AddressSpace, BinaryOp, Expr, FloatType, Function, Intrinsic, Item, Stmt, TypeKind,
};

use super::expressions::Value;
use super::numbers::Lanes;
use super::places::{Place, Root};
use super::state::Vectoriser;
use super::statements::Exit;
use super::tidy::{RESULT, tidied};
use super::types::Number;
use super::variables::Binding;

/// A body with more variables than this would take long to compile, and to read.
const MOST_VARIABLES: usize = 600;
/// The math functions that vector units have.
const INSTRUCTIONS: [&str; 9] =
    ["sqrt", "fabs", "fmin", "fmax", "floor", "ceil", "trunc", "rint", "copysign"];
/// Those that the runtime has, in `opencl_math.h`, for vectors of 8 doubles and of 8 or 16 floats.
const OWN: [&str; 9] = ["sin", "cos", "tan", "pow", "log", "log2", "log10", "fmod", "remainder"];
const OWN_FOR_DOUBLES: [&str; 2] = ["erf", "erfc"];
/// Those of them that go lane by lane.
const SCALAR: [&str; 2] = ["fmod", "remainder"];
/// Those for which a scalar takes the C library's function, where the driver's takes several times as long.
const FROM_LIBM: [&str; 9] = ["exp", "exp2", "log", "log2", "log10", "sin", "cos", "pow", "fmod"];

pub fn is_atomic(intrinsic: Intrinsic) -> bool {
    use Intrinsic::{AtomicAdd, AtomicAnd, AtomicMax, AtomicMin, AtomicOr, AtomicSub, AtomicXor};
    matches!(
        intrinsic,
        AtomicAdd | AtomicSub | AtomicAnd | AtomicOr | AtomicXor | AtomicMin | AtomicMax
    )
}

impl Vectoriser<'_> {
    /// Whether a function is OpenCL's or kernlift's own for an element that threads share.
    fn updates_element(&self, name: &str) -> bool {
        let takes_element = |item: &Item| {
            let Item::Function(Function { name: found, parameters, .. }) = item else {
                return false;
            };
            let target = parameters.first().and_then(|first| first.ty.target());
            found == name
                && target.is_some_and(|it| it.space == AddressSpace::Global && !it.is_const)
        };
        matches!(name, "atom_add" | "atom_sub")
            || (name.starts_with("kernlift_") && self.file.0.iter().any(takes_element))
    }

    /// An update of the element at the first argument, for one active lane after another. It gives no value.
    pub fn in_each_lane(
        &mut self,
        arguments: &[Expr],
        call: impl FnOnce(Vec<Expr>) -> Expr,
    ) -> Option<Value> {
        let values = self.in_order(arguments, |this, argument| match argument {
            Expr::Name(name) if this.is_outer(name) => Some(Value::Nothing),
            _ => this.value(argument),
        })?;
        let (mut missed, mut all) = (None, Vec::new());
        for (value, written) in values.into_iter().zip(arguments) {
            all.push(match self.fixed_value(value, "operand") {
                Value::Number(lanes) if lanes.is_uniform() => lanes.code,
                Value::Number(lanes) => {
                    let lanes = self.converted(lanes.clone(), lanes.ty);
                    self.fixed(lanes, "operand").code.item(&self.lane)
                }
                Value::Pointer(place @ Place { root: Root::Outer { .. }, .. }) => {
                    let (place, flag) = self.make_check(&place)?;
                    missed = missed.or(flag);
                    self.code_of(&place)?.address()
                }
                Value::Nothing if written.name().is_some() => written.clone(),
                _ => return None,
            });
        }
        self.spend(10.0, 12.0 * f64::from(self.width));
        (self.stores, self.has_calls) = (self.stores + 1, true);
        let each = self.for_active_lanes(call(all));
        self.unless_missed(&missed, vec![each]);
        Some(Value::Nothing)
    }

    fn operands(&mut self, arguments: &[Expr]) -> Option<Vec<Lanes>> {
        self.in_order(arguments, Self::value)?.into_iter().map(Value::number).collect()
    }

    /// A function of numbers of one type, in its scalar or its vector form.
    fn lane_by_lane(
        &mut self,
        operands: Vec<Lanes>,
        (ty, cycles): (Number, f64),
        call: impl FnOnce(Vec<Expr>, bool) -> Expr,
    ) -> Lanes {
        if operands.iter().all(Lanes::is_uniform) {
            self.spend(cycles, cycles);
            return Lanes::uniform(
                call(operands.into_iter().map(|it| it.code).collect(), false),
                ty,
            );
        }
        self.spend_on_vector(cycles, ty);
        Lanes::varying(call(operands.into_iter().map(|it| self.spread(it, ty)).collect(), true), ty)
    }

    pub fn math(
        &mut self,
        name: &'static str,
        float: FloatType,
        arguments: &[Expr],
    ) -> Option<Lanes> {
        let (operands, ty) = (self.operands(arguments)?, Number::Float(float));
        if operands.iter().any(|operand| operand.ty != ty) {
            return None;
        }
        let is_two =
            |code: &Expr| matches!(code, Expr::Float { digits, .. } if digits.parse() == Ok(2.0));
        if let ("pow", [base, power]) = (name, &operands[..])
            && is_two(&power.code)
        {
            let base = self.fixed(base.clone(), "base");
            return self.binary(BinaryOp::Multiply, base.clone(), base);
        }
        let is_instruction = INSTRUCTIONS.contains(&name);
        let cycles = match name {
            _ if is_instruction => 2.0,
            _ if FROM_LIBM.contains(&name) => 20.0,
            _ => 50.0,
        };
        let is_own =
            OWN.contains(&name) || (OWN_FOR_DOUBLES.contains(&name) && ty == Number::DOUBLE);
        self.cost.needs_eight_lanes |= is_own && ty == Number::DOUBLE;
        let own = format!("kernlift_{name}_{}", ty.vector_name(self.width));
        let result =
            self.lane_by_lane(operands, (ty, cycles), |all, is_vector| match is_vector && is_own {
                true => Expr::call(own, all),
                false => Expr::Math(name, float, all),
            });
        match SCALAR.contains(&name) {
            _ if result.is_uniform() => {}
            true => self.spend(0.0, cycles * f64::from(self.width)),
            false => self.cost.has_math |= !is_instruction,
        }
        Some(result)
    }

    /// One of the runtime's macros that round correctly.
    pub fn rounded(&mut self, name: &str, operands: Vec<Lanes>) -> Lanes {
        let width = self.width;
        self.lane_by_lane(operands, (Number::FLOAT, 4.0), |mut all, is_vector| {
            all.splice(..0, is_vector.then(|| width.into()));
            Expr::call(format!("{name}{}", if is_vector { "_LANES" } else { "" }), all)
        })
    }

    pub fn intrinsic(&mut self, intrinsic: Intrinsic, arguments: &[Expr]) -> Option<Lanes> {
        use Intrinsic::{Abs32, Abs64, LeadingZeros32, LeadingZeros64, Popcount32, Popcount64};
        let is_counted =
            matches!(intrinsic, Popcount32 | Popcount64 | LeadingZeros32 | LeadingZeros64);
        let operands = (is_counted || matches!(intrinsic, Abs32 | Abs64))
            .then(|| self.operands(arguments))??;
        let ty = operands.first()?.ty;
        let result = self.lane_by_lane(operands, (ty, 1.0), |all, _| intrinsic.of(all));
        if is_counted && !result.is_uniform() {
            // AVX2 has no instruction for these.
            self.spend(0.0, 6.0 * f64::from(self.width) * f64::from(ty.bits()) / 256.0);
        }
        let size = Number::Int { bits: ty.bits(), is_signed: false };
        Some(Lanes { ty: if is_counted { ty } else { size }, ..result })
    }

    pub fn call(&mut self, name: &str, arguments: &[Expr]) -> Option<Value> {
        if self.updates_element(name) {
            return self.in_each_lane(arguments, |all| Expr::call(name, all));
        }
        if let Some(function) = self.file.function(name) {
            return self.inline(function, arguments);
        }
        let operands = self.operands(arguments)?;
        let ty = operands.first()?.ty;
        Some(Value::Number(match name {
            "KERNLIFT_DIVIDE" | "KERNLIFT_SQRT" => self.rounded(name, operands),
            "fabs" if ty.is_float() => {
                self.lane_by_lane(operands, (ty, 1.0), |all, _| Expr::call(name, all))
            }
            "isnan" | "isinf" | "isfinite" | "signbit" if ty.is_float() => {
                let result = self.lane_by_lane(operands, (ty, 1.0), |all, _| Expr::call(name, all));
                match result.is_uniform() {
                    true => Lanes { ty: Number::INT, ..result },
                    false => self.tested(result.code, ty),
                }
            }
            _ => return None,
        }))
    }

    fn inline(&mut self, function: &Function, arguments: &[Expr]) -> Option<Value> {
        if self.variables.len() > MOST_VARIABLES {
            return None;
        }
        let given = function.parameters.iter().zip(arguments);
        let values = self.in_order(given, |this, (parameter, argument)| {
            this.bounds(argument)
                .map(Value::Pointer)
                .or_else(|| this.initial(argument, &parameter.ty))
        })?;
        let known = self.scope.len();
        // Without a pointer to one, the callee cannot change a variable of its caller's.
        self.may_alias =
            !values.iter().any(|it| matches!(it, Value::Pointer(Place { root: Root::Own(_), .. })));
        for (parameter, value) in function.parameters.iter().zip(values) {
            let binding = match value {
                Value::Pointer(bounds) if parameter.ty.target().is_none() => Binding::Place(bounds),
                _ => self.bound(&parameter.name, &parameter.ty, Some(value))?,
            };
            self.scope.push((parameter.name.clone(), binding));
        }
        self.may_alias = false;
        let body = tidied(self.file, &function.body, Some(&function.result));
        let is_result =
            |stmt: &Stmt| stmt.mentions(RESULT) || stmt.any(&|it| matches!(it, Stmt::Return(_)));
        let value = match body.split_last() {
            Some((Stmt::Expr(Expr::Assign(None, target, value)), before))
                if target.name() == Some(RESULT) && !before.iter().any(is_result) =>
            {
                self.statements(before)?;
                self.initial(value, &function.result)?
            }
            _ if function.result.kind == TypeKind::Void => {
                self.region(Exit::Return, |this| this.statements(&body))?;
                Value::Nothing
            }
            _ => {
                let result =
                    self.bound(&format!("{}_result", function.name), &function.result, None)?;
                self.scope.push((RESULT.to_owned(), result));
                self.region(Exit::Return, |this| this.statements(&body))?;
                self.value(&RESULT.into())?
            }
        };
        self.scope.truncate(known);
        Some(value)
    }
}
