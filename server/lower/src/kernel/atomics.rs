//! Updates of an element that several threads may make at once.

use itertools::Itertools;
use kernlift_analysis::{Fold, Update};
use kernlift_ir::{self as ir, BinaryOp};
use kernlift_kir::{AddressSpace, Expr, Intrinsic, Prefix, expr, items, ty};

use super::Need;
use crate::code::types::type_word;
use crate::code::wrapping::wrapping;
use crate::lowerer::Lowerer;

#[derive(Clone, Copy)]
pub enum Combiner {
    Operator(BinaryOp),
    Extreme { is_max: bool },
}

impl Combiner {
    pub fn operator(self) -> Option<BinaryOp> {
        if let Combiner::Operator(op) = self { Some(op) } else { None }
    }

    /// Its word, and what a device has for it on 32-bit integers.
    fn spelling(self) -> (&'static str, Option<Intrinsic>) {
        match self {
            Combiner::Operator(BinaryOp::Add) => ("add", Some(Intrinsic::AtomicAdd)),
            Combiner::Operator(BinaryOp::Subtract) => ("sub", Some(Intrinsic::AtomicSub)),
            Combiner::Operator(BinaryOp::BitAnd) => ("and", Some(Intrinsic::AtomicAnd)),
            Combiner::Operator(BinaryOp::BitOr) => ("or", Some(Intrinsic::AtomicOr)),
            Combiner::Operator(BinaryOp::BitXor) => ("xor", Some(Intrinsic::AtomicXor)),
            Combiner::Operator(_) => ("multiply", None),
            Combiner::Extreme { is_max: true } => ("max", Some(Intrinsic::AtomicMax)),
            Combiner::Extreme { is_max: false } => ("min", Some(Intrinsic::AtomicMin)),
        }
    }
}

/// One kind of update, with its types.
#[derive(Clone, Copy)]
pub struct Operation<'t> {
    pub combiner: Combiner,
    pub item: &'t ir::Type,
    pub operand: &'t ir::Type,
}

impl Operation<'_> {
    fn intrinsic(self) -> Option<Intrinsic> {
        self.combiner.spelling().1.filter(|_| self.item.int().is_some_and(|int| int.bits == 32))
    }

    /// `add_double_to_float`.
    pub fn name(self) -> String {
        let types = [self.operand, self.item].map(type_word).into_iter().dedup().join("_to_");
        format!("{}_{types}", self.combiner.spelling().0)
    }
}

impl Lowerer<'_> {
    fn atomic_form(&mut self, is_it: impl Fn(&Update) -> bool) -> Option<Expr> {
        let is_here = |&&(frame, at): &&(_, usize)| {
            frame == self.scope.frame && self.is_on_device() && is_it(&self.trace.updates[at])
        };
        let update = &self.trace.updates[self.plan.sharing.atomic.iter().find(is_here)?.1];
        let (single, target) = (update.single?, update.occurrences[0]);
        let address = self.expr(target).address();
        let mut operand = single.operand.map_or(1.into(), |operand| self.expr(operand));
        let combiner = match update.fold {
            Fold::Operator(BinaryOp::Add) if single.subtracts => {
                Combiner::Operator(BinaryOp::Subtract)
            }
            Fold::Operator(op) => Combiner::Operator(op),
            Fold::Extreme(extreme) => Combiner::Extreme { is_max: extreme.is_max() },
            Fold::Library { is_max } | Fold::Strict { is_max } => Combiner::Extreme { is_max },
            Fold::Position { .. } => Combiner::Extreme { is_max: false },
        };
        let working = single
            .operand
            .filter(|_| combiner.operator().is_some())
            .map_or(&target.ty, |operand| &operand.ty);
        let mut operation = Operation { combiner, item: &target.ty, operand: working };
        if operation.intrinsic().is_some() {
            let is_signed = target.ty.int().is_some_and(|int| int.signed);
            if !single
                .operand
                .map_or(is_signed, |operand| operand.as_written().ty.same_as(&target.ty))
            {
                operand = operand.cast(self.arithmetic(&target.ty));
            }
            operation.operand = &target.ty;
        }
        let operands = [address, operand];
        Some(
            match (
                self.histogram_of(target),
                single.operand.and_then(|factor| self.product_monitor(factor)),
            ) {
                (Some(object), _) => self.histogram_update(object, operation, operands),
                (None, Some(monitor)) => {
                    let multiply = self.exchange_loop(operation, AddressSpace::Global);
                    self.monitored_atomic(monitor, &multiply, operation.operand, operands)
                }
                (None, None) => self.atomic(operation, AddressSpace::Global, operands),
            },
        )
    }

    /// An operation on the element at an address in `space`.
    pub fn atomic(
        &mut self,
        operation: Operation,
        space: AddressSpace,
        operands: [Expr; 2],
    ) -> Expr {
        if let Some(native) = self.native_atomic(operation, &operands) {
            return native;
        }
        match operation.intrinsic() {
            Some(intrinsic) => intrinsic.of(operands),
            None if self.is_opencl() => Expr::call(self.exchange_loop(operation, space), operands),
            None => Expr::call(self.exchange_loop(operation, AddressSpace::Global), operands),
        }
    }

    /// What a device has for floating-point sums and for 64-bit integers, where that gives the same result.
    fn native_atomic(
        &mut self,
        operation: Operation,
        [address, value]: &[Expr; 2],
    ) -> Option<Expr> {
        let (Operation { combiner, item, operand }, (word, intrinsic)) =
            (operation, operation.combiner.spelling());
        let subtracts = combiner.operator() == Some(BinaryOp::Subtract);
        let is_sum = subtracts || combiner.operator() == Some(BinaryOp::Add);
        let as_term = |value: Expr| if subtracts { value.prefixed(Prefix::Negate) } else { value };
        if item.float().is_some() {
            let is_native = self.is_cuda() && is_sum && operand.same_as(item);
            let value =
                if subtracts { value.clone().cast(self.arithmetic(item)) } else { value.clone() };
            return is_native
                .then(|| Expr::call("kernlift_atomic_add", [address.clone(), as_term(value)]));
        }
        let int = item.int().filter(|int| int.bits == 64 && operand.int().is_some())?;
        if self.is_opencl() {
            self.kernel.needs.insert(Need::Atomics64);
            let value = value.clone().cast(self.arithmetic(item));
            return is_sum.then(|| Expr::call(format!("atom_{word}"), [address.clone(), value]));
        }
        let ty = if int.signed && combiner.operator().is_none() {
            ty!("long long")
        } else {
            ty!("unsigned long long")
        };
        let intrinsic = if is_sum { Intrinsic::AtomicAdd } else { intrinsic? };
        Some(
            intrinsic
                .of([address.clone().cast(ty.clone().pointer()), as_term(value.clone().cast(ty))]),
        )
    }

    fn combined(
        &mut self,
        Operation { combiner, item, operand }: Operation,
        old: Expr,
        value: Expr,
    ) -> Expr {
        match combiner {
            Combiner::Operator(op) => {
                old.binary(op, wrapping(value, operand)).cast(self.arithmetic(item))
            }
            Combiner::Extreme { is_max } if item.float().is_none() => {
                let beats = if is_max { BinaryOp::Greater } else { BinaryOp::Less };
                expr!("$value $beats $old ? $value : $old", value, beats, old)
            }
            Combiner::Extreme { is_max } if self.program.bindings().is_some() => {
                Expr::call(self.extreme(is_max, item), [old, value])
            }
            Combiner::Extreme { is_max } => {
                Expr::call(if is_max { "fmax" } else { "fmin" }, [old, value])
            }
        }
    }

    fn exchange_loop(&mut self, operation: Operation, space: AddressSpace) -> String {
        let size = self.program.layout(operation.item).map_or(4, |layout| layout.size as i32);
        let (is_wide, count) = (size == 8, (4 / size).max(1));
        self.kernel.needs.extend(is_wide.then_some(Need::Atomics64));
        let (item, operand) = (self.arithmetic(operation.item), self.arithmetic(operation.operand));
        let (word, exchange) = match is_wide {
            true => (ty!("unsigned long long"), Intrinsic::CompareExchange64),
            false => (ty!("unsigned"), Intrinsic::CompareExchange32),
        };
        let prefix = if space == AddressSpace::Local { "local_" } else { "" };
        let name = format!("kernlift_{prefix}{}", operation.name());
        self.provide(&name, |lowerer| {
            items!(
                "/* Updates an element atomically, by exchanging the word that holds it. Gives its old value. */
                @device $item $name($element *place, $operand value) {
                    const size_t at = (size_t)place % sizeof($word) / sizeof *place;
                    $holder *word = ($holder *)(place - at);
                    union { $word bits; $item items[$count]; } next;
                    $word seen = $guess, expected;
                    do {
                        next.bits = expected = seen;
                        next.items[at] = $result;
                        seen = $exchange;
                    } while (seen != expected);
                    next.bits = seen;
                    return next.items[at];
                }",
                element = item.clone().in_space(space),
                guess = match lowerer.is_opencl() {
                    true => expr!("KERNLIFT_GUESS(*word)"),
                    false => expr!("0"),
                },
                holder = word.clone().in_space(space),
                result = lowerer.combined(operation, expr!("next.items[at]"), expr!("value")),
                exchange = exchange.of([expr!("word"), expr!("expected"), expr!("next.bits")]),
                count, item, name, operand, word
            )
        })
    }

    /// The atomic form of an expression statement that needs one.
    pub fn atomic_update(&mut self, expr: &ir::Expr) -> Option<Expr> {
        self.atomic_form(|update| update.store.id == expr.id && update.guard.is_none())
    }

    /// The same for an update whose value is used.
    pub fn atomic_capture(&mut self, expr: &ir::Expr) -> Option<Expr> {
        let old = self.atomic_form(|update| update.store.id == expr.id && update.is_captured)?;
        let ty = self.arithmetic(&expr.ty);
        Some(
            match &expr.kind {
                ir::ExprKind::Step { op, prefix: true, .. } => old.binary(*op, 1),
                ir::ExprKind::Update { op, value, .. } => old.binary(*op, self.expr(value)),
                _ => old,
            }
            .cast(ty),
        )
    }

    /// The atomic form of `if (v > top[k]) top[k] = v;`.
    pub fn atomic_guard(&mut self, stmt: &ir::Stmt) -> Option<Expr> {
        self.atomic_form(|update| update.guard.is_some_and(|guard| guard.id == stmt.id))
    }
}
