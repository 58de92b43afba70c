//! The calls by which a program says that something has gone wrong.

use std::collections::BTreeSet;

use kernlift_ir::{Definition, Expr, ExprKind, Program, StandIn, Storage, VarId};

use super::rare_node;
use crate::syntax::has;

const FATAL: &str = "assert exit _exit _Exit quick_exit abort trap unreachable raise longjmp \
                     siglongjmp pthread_exit thrd_exit err errx __assert_fail";

const MESSAGES: &str = "printf fprintf vprintf vfprintf dprintf puts fputs putchar putc fputc \
                        perror fwrite write warn warnx syslog";

/// A function whose code cannot be read is known by one of these words in its name.
const FATAL_WORDS: &str = "abort exit fatal die panic";
const MESSAGE_WORDS: &str = "error fail warn warning log";

fn is_listed(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

fn is_string(program: &Program, argument: &Expr) -> bool {
    let ExprKind::Decay(array) = &argument.as_written().kind else { return false };
    let is_bytes = array.ty.element().int().is_some_and(|int| int.bits == 8);
    is_bytes && array.var().is_some_and(|var| program[var].constant.is_some())
}

/// For such a call of a function that has no code for a device, whether it ends the program.
pub(super) fn is_fatal(program: &Program, call: &Expr) -> Option<bool> {
    let ExprKind::Call(callee, arguments) = &call.kind else { return None };
    let function = Some(&program[*callee]).filter(|function| function.definition.is_err())?;
    if program.stand_in(*callee) == Some(&StandIn::Unsure) {
        return Some(true);
    }
    let name = function.name.trim_start_matches("__builtin_");
    let has_word = |list| name.to_lowercase().split('_').any(|word| is_listed(list, word));
    if is_listed(FATAL, name) || has_word(FATAL_WORDS) || program.never_return.contains(callee) {
        return Some(true);
    }
    let is_told =
        function.result.is_void() && arguments.iter().any(|text| is_string(program, text));
    (is_listed(MESSAGES, name) || has_word(MESSAGE_WORDS) || is_told).then_some(false)
}

/// Whether an expression is an `assert` that stores anything. `-DNDEBUG` would take that from the
/// loop, and not from its kernel.
pub(super) fn is_active_assertion(program: &Program, expr: &Expr) -> bool {
    let ExprKind::Choice(test, _, no) = &expr.kind else { return false };
    if !matches!(no.kind, ExprKind::Call(callee, _) if program[callee].name == "assert") {
        return false;
    }
    let (mut waiting, mut seen) = (Vec::new(), BTreeSet::new());
    let mut stores = test.any(&|node| node.target().is_some());
    test.walk(&mut |node| waiting.push(node));
    while let Some(node) = waiting.pop() {
        let is_local = |var: VarId| program[var].storage != Storage::Static;
        stores |= node.target().is_some_and(|place| !place.root_variable().is_some_and(is_local));
        if let ExprKind::Call(callee, _) = node.kind
            && let Some(body) = program.body(callee).filter(|_| seen.insert(callee))
        {
            body.walk_exprs(&mut |inner| waiting.push(inner));
        }
    }
    stores
}

/// Whether what is left of a function with further arguments has a rare path, and no need of those.
pub(super) fn only_checks(program: &Program, pruned: &Definition) -> bool {
    let mut is_for_host = false;
    pruned.body.walk_exprs(&mut |node| {
        is_for_host |= match node.kind {
            ExprKind::Call(callee, _) => program.body(callee).is_none(),
            _ => matches!(node.kind, ExprKind::Unsupported(_)),
        }
    });
    !is_for_host && has(&pruned.body, |stmt| rare_node(stmt).is_some())
}
