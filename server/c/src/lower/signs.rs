//! Whether only the sign of what `memcmp` gives is used. Its size differs between libraries and compilers.

use std::collections::BTreeSet;

use kernlift_ir::{
    BinaryOp, Code, Expr, ExprKind, FuncId, Initializer, IntType, Program, Stmt, StmtKind, Storage,
    UnaryOp, Uncallable, VarId,
};

/// What may pass such a result on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Carrier {
    Variable(VarId),
    Result(FuncId),
}

#[derive(Clone, Copy)]
enum Use {
    Sign,
    Into(Carrier),
    Value,
}

struct Uses<'p> {
    program: &'p Program,
    all: Vec<(Carrier, Use)>,
}

impl Uses<'_> {
    fn store_in(&self, var: VarId) -> Use {
        if self.program[var].storage == Storage::Static {
            Use::Value
        } else {
            Use::Into(Carrier::Variable(var))
        }
    }

    fn expression(&mut self, expr: &Expr, used: Use) {
        let is_zero =
            |side: &Expr| side.constant() == Some(0) && side.ty.int().is_some_and(|int| int.signed);
        let operands = expr.operands();
        let uses = match &expr.kind {
            &ExprKind::Var(var) => return self.all.push((Carrier::Variable(var), used)),
            ExprKind::Unsupported(code) => return self.mentions(&code.mentions),
            &ExprKind::Call(callee, _) => {
                self.all.push((Carrier::Result(callee), used));
                let parameters =
                    self.program[callee].definition.iter().flat_map(|it| &it.parameters);
                parameters.map(|&var| self.store_in(var)).collect()
            }
            ExprKind::Assign(target, value) if let Some(var) = target.var() => {
                self.all.push((Carrier::Variable(var), used));
                return self.expression(value, self.store_in(var));
            }
            ExprKind::Binary(op, left, right)
                if op.is_comparison() && (is_zero(left) || is_zero(right)) =>
            {
                vec![Use::Sign; 2]
            }
            ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..)
            | ExprKind::Unary(UnaryOp::Not, _) => vec![Use::Sign; 2],
            ExprKind::Binary(BinaryOp::Comma, ..) | ExprKind::Choice(..) => {
                vec![Use::Sign, used, used]
            }
            ExprKind::Unary(UnaryOp::Negate, _) => vec![used],
            ExprKind::Convert { .. } => match expr.ty.int() {
                Some(IntType::BOOL) => vec![Use::Sign],
                Some(int) if int.holds(IntType::INT) => vec![used],
                _ => Vec::from_iter(expr.ty.is_void().then_some(Use::Sign)),
            },
            _ => Vec::new(),
        };
        for (at, operand) in operands.into_iter().enumerate() {
            self.expression(operand, uses.get(at).copied().unwrap_or(Use::Value));
        }
    }

    fn mentions(&mut self, variables: &[VarId]) {
        self.all.extend(variables.iter().map(|&var| (Carrier::Variable(var), Use::Value)));
    }

    fn statement(&mut self, function: FuncId, stmt: &Stmt) {
        let used = match &stmt.kind {
            StmtKind::Unsupported(code) => return self.mentions(&code.mentions),
            StmtKind::Declare(declarations) => {
                for declaration in declarations {
                    let is_whole = matches!(declaration.initializer, Some(Initializer::Value(_)));
                    let used = if is_whole { self.store_in(declaration.var) } else { Use::Value };
                    let values = declaration.initializer.iter().flat_map(Initializer::values);
                    values.for_each(|value| self.expression(value, used));
                }
                return;
            }
            StmtKind::Return(_) if function != self.program.entry => {
                Use::Into(Carrier::Result(function))
            }
            StmtKind::Return(_) | StmtKind::Switch { .. } => Use::Value,
            _ => Use::Sign,
        };
        stmt.expressions().into_iter().for_each(|expr| self.expression(expr, used));
    }
}

/// Takes its device's form from each `memcmp` of whose result more than the sign may matter.
pub fn check_comparisons(program: &mut Program) {
    let forms = program.symbols.device_forms.iter();
    let comparisons = forms.filter(|(_, form)| !program[form.function].result.is_void());
    let comparisons = Vec::from_iter(comparisons.map(|(&call, _)| call));
    let mut uses = Uses { program, all: Vec::new() };
    for function in
        (0..program.functions.len() as u32).map(FuncId).filter(|_| !comparisons.is_empty())
    {
        program
            .body(function)
            .into_iter()
            .for_each(|body| body.walk(&mut |stmt| uses.statement(function, stmt)));
    }
    let mut valued = BTreeSet::new();
    loop {
        let known = valued.len();
        for &(carrier, used) in &uses.all {
            if matches!(used, Use::Value)
                || matches!(used, Use::Into(next) if valued.contains(&next))
            {
                valued.insert(carrier);
            }
        }
        if valued.len() == known {
            break;
        }
    }
    for call in comparisons.into_iter().filter(|&call| valued.contains(&Carrier::Result(call))) {
        let why = "gives a number of which C fixes only the sign; compare it with 0";
        program.symbols.device_forms.remove(&call);
        program.functions[call.0 as usize].definition =
            Err(Uncallable::new(Code::HostFunction, why));
    }
}
