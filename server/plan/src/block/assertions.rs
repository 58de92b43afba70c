//! What `#pragma kernlift` asserts of a whole block.

use kernlift_ir::{BlockAssertion, Code, FuncId, Program, Refusal, Section, Span};

use super::Block;

fn asserted(program: &Program, block: Span) -> impl Iterator<Item = &BlockAssertion> {
    let all = program.block_assertions.iter();
    all.filter(move |(statement, _)| block.contains(*statement)).map(|(_, assertion)| assertion)
}

/// Whether the user says that a function touches nothing that kernels use.
pub(super) fn is_host_only(program: &Program, block: Span, function: FuncId) -> bool {
    asserted(program, block).any(
        |found| matches!(found, BlockAssertion::HostOnly(name) if *name == program[function].name),
    )
}

impl<'p> Block<'p> {
    pub(super) fn asserted_scratch(&self) -> Result<Vec<&'p Section>, Refusal> {
        let sections = asserted(self.program, self.span).filter_map(|found| match found {
            BlockAssertion::HostOnly(_) => None,
            BlockAssertion::Scratch(section) => Some(Ok(&**section)),
            BlockAssertion::Malformed(reason, span) => {
                Some(Err(Refusal::new(Code::Directive, *span, reason.clone())))
            }
        });
        sections.collect()
    }

    pub(super) fn has_assertions(&self) -> bool {
        asserted(self.program, self.span).next().is_some()
    }
}
