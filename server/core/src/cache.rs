//! What is kept from one version of a file to the next. Each entry is checked when it is used.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use kernlift_c::same_bytes;
use kernlift_ir::frontend::{Basis, Lowered};

use crate::{Form, Source, Text};

#[derive(Default)]
pub struct Cache {
    pub(crate) units: Arc<kernlift_c::Cache>,
    text: Mutex<Option<Arc<Text>>>,
    /// The loops that can move, counted from the start of their function.
    pub(crate) movable: Verdicts<Vec<Candidate>>,
    pub(crate) has_wrong_directives: Verdicts<bool>,
}

/// What has been found for each function, by its index, and what that rests on.
#[derive(Default)]
pub(crate) struct Verdicts<T>(Mutex<HashMap<usize, Arc<(Basis, T)>>>);

/// A loop that an editor offers to extract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Candidate {
    pub start: usize,
    /// Whether it can move as it is written. If not, it stays on the host around kernels.
    pub is_parallel: bool,
    pub form: Form,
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
}

impl Source<'_> {
    /// What was last found for a function, if that still holds, and else what `find` gives. It must
    /// depend on nothing but the lowered function, and not on where that stands.
    pub(crate) fn remembered<T: Clone>(
        &self,
        kept: fn(&Cache) -> &Verdicts<T>,
        function: usize,
        find: impl FnOnce(&dyn Lowered) -> T,
    ) -> T {
        let Some(Verdicts(kept)) = self.cache.map(kept) else {
            return find(&*self.unit.lower(function, None));
        };
        let known = locked(kept).get(&function).cloned();
        if let Some(old) = known.filter(|old| self.unit.upholds(&old.0)) {
            return old.1.clone();
        }
        let (lowered, basis) = self.unit.lower_with_basis(function);
        let found = find(&*lowered);
        locked(kept).extend(basis.map(|basis| (function, Arc::new((basis, found.clone())))));
        found
    }
}
