//! What is kept from one version of a file to the next. Each entry is checked when it is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kernlift_c::same_bytes;
use kernlift_ir::frontend::Basis;

use crate::Text;

#[derive(Default)]
pub struct Cache {
    pub(crate) units: Arc<kernlift_c::Cache>,
    text: Mutex<Option<Arc<Text>>>,
    /// By the function's index.
    movable: Mutex<HashMap<usize, Arc<Movable>>>,
}

/// A loop that an editor offers to extract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub start: usize,
    /// Whether it stays on the host, around kernels.
    pub is_block: bool,
}

/// The loops of one function that can move.
pub(crate) struct Movable {
    pub basis: Option<Basis>,
    /// Counted from the start of the function.
    pub loops: Vec<Candidate>,
}

fn locked<T>(entry: &Mutex<T>) -> MutexGuard<'_, T> {
    entry.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Cache {
    pub(crate) fn text(&self, bytes: Arc<[u8]>) -> Arc<Text> {
        let mut known = locked(&self.text);
        known.take_if(|old| !same_bytes(old.bytes(), &bytes));
        known.get_or_insert_with(|| Arc::new(Text::new(bytes))).clone()
    }

    /// What was last found for a function, if it `holds`, and else what `find` gives.
    pub(crate) fn movable(
        &self,
        function: usize,
        holds: impl FnOnce(&Basis) -> bool,
        find: impl FnOnce() -> Movable,
    ) -> Arc<Movable> {
        let known = locked(&self.movable).get(&function).cloned();
        known.filter(|old| old.basis.as_ref().is_some_and(holds)).unwrap_or_else(|| {
            let found = Arc::new(find());
            locked(&self.movable).insert(function, found.clone());
            found
        })
    }
}
