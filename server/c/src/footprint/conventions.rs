//! The flags, pragmas and attributes that change what C's own types and operators mean.

use std::collections::BTreeSet;

use kernlift_ir::{
    BinaryOp, Code, Convention, Expr, ExprKind, Field, Pin, Rank, Refusal, Span, Type, UnaryOp,
};

use super::{Used, code};
use crate::stream::{TokenKind, Tokens};
use crate::syntax::pragmas::changes_arithmetic;
use crate::trail::{Extent, MAIN};
use crate::{Lowered, Parsed};

/// Refuses what is in force now, and gives the pins for what a later build may bring.
pub fn check(lowered: &Lowered, selected: Span, used: &Used) -> Result<Vec<Pin>, Refusal> {
    let conventions = relied_on(lowered, selected, used);
    if conventions.contains(&Convention::Rand48) {
        check_generator_stays(lowered, selected)?;
    }
    for Extent { unit, tokens } in &used.extents {
        let trail = &lowered.trail.units[*unit];
        let (parsed, flags) = (&trail.parsed, &trail.parsed.flags);
        let refuse = |what: String| {
            let reason = format!("{what} makes the host compute differently from a device");
            Refusal::new(Code::CompilerFlags, selected, reason)
        };
        let charset = flags.charset.iter().filter(|_| conventions.contains(&Convention::Ascii));
        if let Some(flag) = flags.unsupported.iter().chain(charset).next() {
            return Err(refuse(format!("the flag {flag}"))
                .help(format!("compile this file without {flag}")));
        }
        if conventions.contains(&Convention::Floats) && flags.has_excess_precision() {
            let reason = "32-bit x86 computes floating point with more digits than a device";
            return Err(Refusal::new(Code::CompilerFlags, selected, reason)
                .help("compile with -msse2 -mfpmath=sse"));
        }
        let Some(function) = parsed.function_at(tokens.start) else { continue };
        let help = "move the loop, and what it calls, into a function that it does not apply to";
        if let Some(pragma) = parsed.arithmetic_pragma(tokens.end) {
            let span = trail.rebase(pragma.span);
            let what = format!("`{}`", lowered.program.excerpt(span));
            return Err(refuse(what).note(span, "the pragma is here").help(help));
        }
        let name = parsed.text(function.name);
        if let Some(option) = arithmetic_attribute(parsed, name) {
            return Err(refuse(format!("the attribute {option} of {name}")).help(help));
        }
    }
    Ok(conventions.into_iter().map(Pin::Convention).collect())
}

/// The guard tests the constants of `erand48` and its kin only once.
fn check_generator_stays(lowered: &Lowered, selected: Span) -> Result<(), Refusal> {
    let (program, mut change) = (&lowered.program, None);
    for statement in code::reached(program, selected) {
        statement.walk_exprs(&mut |expr| {
            if matches!(expr.kind, ExprKind::Call(callee, _) if program[callee].name == "lcong48") {
                change = Some(expr.span);
            }
        });
    }
    change.map_or(Ok(()), |span| {
        let reason = "lcong48 changes the generator that the selection draws from";
        Err(Refusal::new(Code::HostFunction, span, reason)
            .help("select only what lies before or after the call"))
    })
}

/// The option in an `optimize` or `target` attribute of a function that changes its arithmetic.
fn arithmetic_attribute<'a>(parsed: &'a Parsed, function: &str) -> Option<&'a str> {
    let heads = parsed.outline.declarations(function).iter().map(|global| global.head());
    let chosen = heads.filter(|head| parsed.has_attribute(head.clone(), &["optimize", "target"]));
    let strings = chosen.flatten().filter(|&at| parsed.is(at, TokenKind::String));
    strings.map(|at| parsed.text(at)).find(|option| changes_arithmetic(option))
}

fn may_overflow(expr: &Expr) -> bool {
    use BinaryOp::*;
    let ty = match &expr.kind {
        ExprKind::Binary(Add | Subtract | Multiply | ShiftLeft, ..)
        | ExprKind::Unary(UnaryOp::Negate, _)
        | ExprKind::Step { .. } => &expr.ty,
        ExprKind::Update { op: Add | Subtract | Multiply | ShiftLeft, working, .. } => working,
        _ => return false,
    };
    ty.int().is_some_and(|int| int.signed)
}

fn relied_on(lowered: &Lowered, selected: Span, used: &Used) -> BTreeSet<Convention> {
    let (mut conventions, generators) = (BTreeSet::new(), &lowered.program.symbols.generators);
    let has_bit_fields = |ty: &Type| {
        ty.record()
            .is_some_and(|record| lowered.program[record].fields.iter().any(Field::holds_bits))
    };
    for statement in code::reached(&lowered.program, selected) {
        let mut counting = Vec::new();
        statement.walk(&mut |stmt| {
            let step = stmt.as_loop().and_then(|found| found.step.as_ref());
            counting.extend(
                step.filter(|step| matches!(step.kind, ExprKind::Step { .. })).map(|step| step.id),
            );
        });
        statement.walk_exprs(&mut |expr| {
            let int = expr.ty.int();
            let of_rank = |rank| int.filter(|int| int.rank == rank);
            let found = [
                (may_overflow(expr) && !counting.contains(&expr.id))
                    .then_some(Convention::NoOverflow),
                expr.ty.float().map(|_| Convention::Floats),
                of_rank(Rank::PlainChar).map(|int| Convention::Char { signed: int.signed }),
                of_rank(Rank::Long).map(|int| Convention::Long { bits: int.bits }),
                has_bit_fields(&expr.ty).then_some(Convention::BitFields),
                match expr.kind {
                    ExprKind::Member(..) => Some(Convention::ByteOrder),
                    ExprKind::Call(callee, _) => generators.get(&callee).copied(),
                    _ => None,
                },
            ];
            conventions.extend(found.into_iter().flatten());
        });
    }
    for Extent { unit, tokens } in &used.extents {
        let parsed = &lowered.trail.units[*unit].parsed;
        conventions.extend(written_in(parsed, tokens.clone()));
    }
    // A file with flags of its own cannot be judged at the guard.
    let flags = &lowered.trail.units[MAIN].parsed.flags;
    conventions.retain(|convention| match *convention {
        Convention::Char { signed } => signed == flags.plain_char().signed,
        Convention::Enumerations { short } => short == flags.short_enums,
        Convention::Long { bits } => bits == flags.int(Rank::Long, true).bits,
        _ => true,
    });
    conventions
}

/// What the tokens rely on that leaves no trace in the IR.
fn written_in(parsed: &Parsed, tokens: Tokens) -> Vec<Convention> {
    let mut conventions = Vec::new();
    for at in tokens.filter(|&at| at < parsed.code_end && !parsed.is_quote(at)) {
        let text = parsed.text(at);
        if matches!(parsed.tokens[at].kind, TokenKind::Character | TokenKind::String) {
            conventions.push(Convention::Ascii);
            conventions
                .extend((!text.is_ascii() || text.contains("\\u")).then_some(Convention::Utf8));
        }
        if text == "char" || parsed.is(at, TokenKind::Character) && text.len() > 4 {
            let is_plain = !matches!(parsed.before(at), "signed" | "unsigned");
            let signed = parsed.flags.plain_char().signed;
            conventions.extend(is_plain.then_some(Convention::Char { signed }));
        }
        if text == "enum"
            && (parsed.tagged(at).tag.is_some() || parsed.text(parsed.tagged(at).end) != ";")
        {
            conventions.push(Convention::Enumerations { short: parsed.flags.short_enums });
        }
    }
    conventions
}
