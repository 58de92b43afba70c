//! Calls. Helpers and macros are inlined, and the math library has vector forms.

use kernlift_kir::{BinaryOp, Expr, FloatType, Function, Intrinsic, Stmt, TypeKind};

use super::expressions::Value;
use super::numbers::Lanes;
use super::places::{Place, Root};
use super::state::Vectoriser;
use super::statements::Exit;
use super::tidy::{RESULT, tidied};
use super::types::Number;

/// A body with more variables than this would take long to compile, and to read.
const MOST_VARIABLES: usize = 600;
/// The math functions that vector units have.
const INSTRUCTIONS: [&str; 9] =
    ["sqrt", "fabs", "fmin", "fmax", "floor", "ceil", "trunc", "rint", "copysign"];
/// Those that the runtime has, in `opencl_math.h`, for vectors of 8 doubles and of 8 or 16 floats.
const OWN: [&str; 4] = ["sin", "cos", "tan", "pow"];
const OWN_FOR_DOUBLES: [&str; 2] = ["erf", "erfc"];

impl Vectoriser<'_> {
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
        let cycles = if is_instruction { 2.0 } else { 40.0 };
        let is_own =
            OWN.contains(&name) || (OWN_FOR_DOUBLES.contains(&name) && ty == Number::DOUBLE);
        let own = format!("kernlift_{name}_{}", ty.vector_name(self.width));
        let result =
            self.lane_by_lane(operands, (ty, cycles), |all, is_vector| match is_vector && is_own {
                true => Expr::call(own, all),
                false => Expr::Math(name, float, all),
            });
        self.cost.has_math |= !is_instruction && !result.is_uniform();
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
        let size = Number::Int { bits: ty.bits(), is_signed: false };
        Some(Lanes { ty: if is_counted { ty } else { size }, ..result })
    }

    pub fn call(&mut self, name: &str, arguments: &[Expr]) -> Option<Value> {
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
        let values = self
            .in_order(given, |this, (parameter, argument)| this.initial(argument, &parameter.ty))?;
        let known = self.scope.len();
        // Without a pointer to one, the callee cannot change a variable of its caller's.
        self.may_alias =
            !values.iter().any(|it| matches!(it, Value::Pointer(Place { root: Root::Own(_), .. })));
        for (parameter, value) in function.parameters.iter().zip(values) {
            let binding = self.bound(&parameter.name, &parameter.ty, Some(value))?;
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
