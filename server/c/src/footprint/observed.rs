//! Refuses a statement whose effect on `errno` or the floating-point flags the program may see.

use kernlift_ir::{Refusal, Span};

use super::code;
use crate::Lowered;
use crate::stream::Tokens;

pub fn check(lowered: &Lowered, selected: Span, tokens: &Tokens) -> Result<(), Refusal> {
    for observation in &lowered.observations {
        let Some(read) = observation.read_after(lowered.trail.main(), tokens) else { continue };
        let (state, mut setter) = (observation.state, None);
        for statement in code::reached(&lowered.program, selected) {
            statement.walk_exprs(&mut |expr| {
                setter = setter.or(state.is_set_by(expr).then_some(expr.span))
            });
        }
        let Some(span) = setter else { continue };
        let reason = format!(
            "{} may set {}, which a device does not, and the program reads that afterwards: {}",
            lowered.program.excerpt(span),
            state.name(),
            read.origin
        );
        let help = format!(
            "test the results instead; if the read is not about this loop, put `{}` after the loop",
            state.reset()
        );
        return Err(Refusal::unsupported(selected, reason)
            .note(span, "this may set it")
            .help(help));
    }
    Ok(())
}
