//! Updates of an element that several threads may make at once.

use kernlift_analysis::{Fold, Update};
use kernlift_ir::{BinaryOp, Expr, Stmt, Type};

use super::expressions::apply;
use super::{Printer, Side};
use crate::names::identifier;
use crate::text::Code;

const EXCHANGE_LOOP: &str = "\
/* Updates an element atomically, by exchanging the word that holds it. Gives its old value. */
LINKAGE ITEM NAME(GLOBAL ITEM *place, OPERAND value) {
    const size_t at = (size_t)place % sizeof(WORD) / sizeof *place;
    GLOBAL WORD *word = (GLOBAL WORD *)(place - at);
    union {
        WORD bits;
        ITEM items[sizeof(WORD) / sizeof *place];
    } next;
    WORD seen = 0, expected;
    do {
        next.bits = expected = seen;
        next.items[at] = RESULT;
        seen = EXCHANGE(word, expected, next.bits);
    } while (seen != expected);
    next.bits = seen;
    return next.items[at];
}";

/// One kind of update: its name, its operator unless it keeps an extreme, and its types.
#[derive(Clone, Copy)]
pub(super) struct Operation<'t> {
    pub word: &'static str,
    pub op: Option<BinaryOp>,
    pub item: &'t Type,
    pub operand: &'t Type,
}

impl Operation<'_> {
    fn is_built_in(self) -> bool {
        self.item.int().is_some_and(|int| int.bits == 32) && self.word != "multiply"
    }
}

impl<'a> Printer<'a> {
    fn atomic(&mut self, is_it: impl Fn(&Update) -> bool) -> Option<Code> {
        let is_here = |&&(frame, at): &&(_, usize)| {
            frame == self.frame && self.side == Side::Device && is_it(&self.trace.updates[at])
        };
        let update = &self.trace.updates[self.plan.sharing.atomic.iter().find(is_here)?.1];
        let (single, target) = (update.single?, update.occurrences[0]);
        let place = self.expr(target).prefixed("&").argument();
        let mut operand = single.operand.map_or(Code::atom("1"), |operand| self.expr(operand));
        let (word, op) = match update.fold {
            Fold::Operator(BinaryOp::Add) if single.subtracts => ("sub", Some(BinaryOp::Subtract)),
            Fold::Operator(op @ BinaryOp::Add) => ("add", Some(op)),
            Fold::Operator(op @ BinaryOp::BitAnd) => ("and", Some(op)),
            Fold::Operator(op @ BinaryOp::BitOr) => ("or", Some(op)),
            Fold::Operator(op @ BinaryOp::BitXor) => ("xor", Some(op)),
            Fold::Operator(op) => ("multiply", Some(op)),
            Fold::Extreme(extreme) if extreme.is_max() => ("max", None),
            Fold::Library { is_max: true } | Fold::Strict { is_max: true } => ("max", None),
            _ => ("min", None),
        };
        let working =
            single.operand.filter(|_| op.is_some()).map_or(&target.ty, |operand| &operand.ty);
        let mut operation = Operation { word, op, item: &target.ty, operand: working };
        if operation.is_built_in() {
            let is_same =
                single.operand.map_or(target.ty.int().is_some_and(|int| int.signed), |own| {
                    own.as_written().ty.same_as(&target.ty)
                });
            operand =
                if is_same { operand } else { operand.cast(&self.arithmetic_name(&target.ty)) };
            operation.operand = &target.ty;
        }
        Some(match self.tally_of(target) {
            Some(object) => self.tally(object, operation, place, operand.argument()),
            None => {
                let (function, arguments) =
                    (self.atomic_function(operation, false), [place, operand.argument()]);
                (single.operand)
                    .and_then(|factor| self.monitored_atomic(factor, &function, &arguments))
                    .unwrap_or_else(|| Code::call(&function, arguments))
            }
        })
    }

    /// The function that performs an operation in global memory, or in a group's own.
    pub(super) fn atomic_function(&mut self, operation: Operation, is_local: bool) -> String {
        let word = operation.word;
        match (operation.is_built_in(), self.is_opencl()) {
            (true, true) => format!("atomic_{word}"),
            (true, false) => format!("atomic{}{}", word[..1].to_uppercase(), &word[1..]),
            (false, is_opencl) => self.exchange_loop(operation, is_local && is_opencl),
        }
    }

    /// CUDA's own `atomicAdd` on a float would flush small values to zero.
    fn exchange_loop(&mut self, operation: Operation, is_local: bool) -> String {
        let Operation { word, op, item, operand } = operation;
        let (old, value) = (Code::atom("next.items[at]"), Code::atom("value"));
        let (item_name, operand_name) = (self.arithmetic_name(item), self.arithmetic_name(operand));
        let result = match op {
            Some(op) => apply(op, &old, &self.wrapping(value, operand)).cast(&item_name),
            None if item.float().is_some() && self.program.bindings().is_some() => {
                Code::call(&self.extreme(word == "max", item), [old.text, value.text])
            }
            None if item.float().is_some() => {
                Code::call(&format!("f{word}"), [old.text, value.text])
            }
            None => {
                apply(if word == "max" { BinaryOp::Greater } else { BinaryOp::Less }, &value, &old)
                    .choice(&value, &old)
            }
        };
        let is_wide = self.program.layout(item).is_some_and(|layout| layout.size == 8);
        self.needs.extend(is_wide.then_some("KERNLIFT_NEEDS_ATOMICS_64"));
        let exchange = [["atomicCAS"; 2], ["atomic_cmpxchg", "atom_cmpxchg"]]
            [usize::from(self.is_opencl())][usize::from(is_wide)];
        let types = if item_name == operand_name {
            item_name.clone()
        } else {
            format!("{operand_name} to {item_name}")
        };
        let (prefix, space) = if is_local { ("local_", "__local ") } else { ("", "GLOBAL ") };
        let name = format!("kernlift_{prefix}{word}_{}", identifier(&types));
        let bits = if is_wide { "unsigned WIDE" } else { "unsigned" };
        let words = [
            ("GLOBAL ", space),
            ("NAME", &*name),
            ("ITEM", &item_name),
            ("OPERAND", &operand_name),
            ("WORD", bits),
            ("RESULT", &result.text),
            ("EXCHANGE", exchange),
        ];
        let text = words
            .into_iter()
            .fold(EXCHANGE_LOOP.to_owned(), |text, (word, value)| text.replace(word, value));
        self.provide(&name, self.spelled(&text))
    }

    /// The atomic form of an expression statement that needs one.
    pub(super) fn atomic_update(&mut self, expr: &Expr) -> Option<Code> {
        self.atomic(|update| update.store.id == expr.id && update.guard.is_none())
    }

    /// The atomic form of `if (v > top[k]) top[k] = v;`.
    pub(super) fn atomic_guard(&mut self, stmt: &Stmt) -> Option<Code> {
        self.atomic(|update| update.guard.is_some_and(|guard| std::ptr::eq(guard, stmt)))
    }
}
