//! Programs that a later stage derives from one, and that have to live as long as it does.

use std::sync::OnceLock;

use crate::{Program, StmtId};

#[derive(Debug)]
struct Variant {
    key: StmtId,
    program: Option<Program>,
    rest: Variants,
}

/// At most one for each statement. A copy of a program may be changed, and so starts with none.
#[derive(Debug, Default)]
pub struct Variants(OnceLock<Box<Variant>>);

impl Clone for Variants {
    fn clone(&self) -> Variants {
        Variants::default()
    }
}

impl Variants {
    /// The program for a statement, which `derive` gives the first time.
    pub fn of(&self, key: StmtId, derive: impl Fn() -> Option<Program>) -> Option<&Program> {
        let mut list = self;
        loop {
            let new = || Box::new(Variant { key, program: derive(), rest: Variants::default() });
            match &**list.0.get_or_init(new) {
                found if found.key == key => return found.program.as_ref(),
                other => list = &other.rest,
            }
        }
    }
}
