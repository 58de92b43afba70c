//! Loops whose threads take runs of iterations.

use kernlift_ir::{Runs, Stmt};

use super::value::Value;
use super::{Outcome, Tracer};
use crate::cursors::RUNS_ARE_COUNTED;
use crate::model::FrameId;
use crate::symbolic::{AtomId, Cond, Poly};

impl<'p> Tracer<'p, '_> {
    pub(super) fn read_cursors(&mut self, runs: &'p Runs) -> Outcome<()> {
        for cursor in &runs.cursors {
            let ends = [self.exact(&cursor.ends[0])?, self.exact(&cursor.ends[1])?];
            self.trace.cursor_ends.push(ends);
        }
        Ok(())
    }

    /// Numbers the run of an `iteration`, which is one of `count`.
    pub(super) fn enter_run(&mut self, iteration: AtomId, count: &Poly) -> Outcome<()> {
        let Some(runs) = self.trace.runs() else { return Ok(()) };
        let length = i128::from(runs.length);
        let room = self.exact(&runs.count)? * length;
        let fits = Cond::between(&room - (length - 1), count, &room);
        self.trace.require(&fits, RUNS_ARE_COUNTED);
        let number = self.trace.atoms.floor(iteration.into(), length.into());
        let slot = self.declare(FrameId::ROOT, runs.number);
        self.bind(slot, Value::Int(number));
        Ok(())
    }

    /// Forgets what a statement of the opening has set, as earlier iterations of the run may have changed it.
    pub(super) fn hand_on(&mut self, stmt: &Stmt) {
        let opens = self.trace.runs().is_some_and(|runs| runs.opening.contains(&stmt.id));
        if let Some(slot) = opens.then(|| self.trace.slot_set_by(stmt.id)).flatten() {
            let shape = self.state.values[&slot].shape();
            let value = self.anything(slot, &shape);
            self.state.values.insert(slot, value);
        }
    }
}
