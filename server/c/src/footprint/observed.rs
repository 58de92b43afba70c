//! Refuses a statement whose effect on `errno` or the floating-point flags the program may see.

use kernlift_ir::{Code, Refusal, Span};

use super::code;
use crate::Lowered;
use crate::observers::State;
use crate::stream::Tokens;

impl Lowered {
    /// The first expression that the statements at `selected` reach, and that may set the state.
    fn setter(&self, state: State, selected: Span) -> Option<Span> {
        let mut setter = None;
        for statement in code::reached(&self.program, selected) {
            statement.walk_exprs(&mut |expr| {
                setter = setter.or(state.is_set_by(expr).then_some(expr.span))
            });
        }
        setter
    }

    pub(super) fn reader_names(&self, selected: Span) -> Vec<&'static str> {
        let states = self.observations.iter().map(|observation| observation.state);
        let set = states.filter(|&state| self.setter(state, selected).is_some());
        set.flat_map(State::standard_readers).copied().collect()
    }
}

pub fn check(lowered: &Lowered, selected: Span, tokens: &Tokens) -> Result<(), Refusal> {
    for observation in &lowered.observations {
        let state = observation.state;
        let Some(read) = observation.read_after(lowered.trail.main(), tokens) else { continue };
        let Some(span) = lowered.setter(state, selected) else { continue };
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
        return Err(Refusal::new(Code::LibraryState, selected, reason)
            .note(span, "this may set it")
            .help(help));
    }
    Ok(())
}
