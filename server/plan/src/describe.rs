//! A plan in a few words.

use itertools::Itertools;
use kernlift_analysis::{
    Access, Check, Fold, FrameId, ObjectId, ObjectKind, RUNS_ARE_COUNTED, Role, Slot,
};
use kernlift_ir::ExprKind;

use crate::threads::NOT_EMPTY;
use crate::{Grounds, Level, Plan};

impl Plan<'_> {
    /// The name of the variable that counts a level's iterations.
    pub fn counter(&self, level: &Level) -> String {
        let traced = self.traced(level);
        let condition = traced.stmt.as_loop().and_then(|code| code.condition.as_ref());
        let is_tested = |slot: &Slot| {
            condition.is_some_and(|condition| {
                condition.any(&|node| {
                    self.trace
                        .site(FrameId::ROOT, node)
                        .is_some_and(|site| site.slots.contains(slot))
                })
            })
        };
        match traced.inductions.iter().map(|found| found.slot).find(is_tested) {
            Some(Slot::Local(_, var)) => self.trace.program[var].name.clone(),
            Some(Slot::Scalar(input)) => self.trace[input].name.clone(),
            _ => "iteration".to_owned(),
        }
    }

    /// Whether an array is not the user's, but the lengths of the rows of one.
    pub(crate) fn holds_lengths(&self, object: ObjectId) -> bool {
        self.trace.program.length_of(self.trace.root(object)).is_some()
    }

    /// The names of the arrays and scalars that only the launcher can tell apart.
    fn may_overlap_at_run_time(&self) -> Vec<&str> {
        let trace = &self.trace;
        let is_fixed = |object: ObjectId| matches!(trace[object].kind, ObjectKind::Declared(input) if !trace[input].path.is_indirect());
        let used = self
            .buffers
            .keys()
            .copied()
            .filter(|&object| trace.accesses_of(object).next().is_some())
            .filter(|&object| !self.holds_lengths(object) && !trace[object].is_allocated())
            .filter(|&object| !trace.program.is_made_up(trace.root(object)))
            .collect_vec();
        let may_meet = |a: ObjectId, b: ObjectId| {
            (trace.is_written(a) || trace.is_written(b))
                && if a == b { trace[a].table().is_some() } else { !(is_fixed(a) && is_fixed(b)) }
        };
        let arrays = used
            .iter()
            .filter(|&&a| used.iter().any(|&b| may_meet(a, b)))
            .map(|&object| &*trace[object].name);
        arrays.chain(self.watched.iter().map(|&input| &*trace[input].name)).unique().collect()
    }

    /// The checks on values that decide whether the loop is parallel.
    pub fn conditions(&self) -> impl Iterator<Item = &Check> {
        self.trace
            .checks
            .iter()
            .filter(|check| ![NOT_EMPTY, RUNS_ARE_COUNTED].contains(&&*check.purpose))
    }

    /// The checks on addresses.
    pub fn memory_checks(&self) -> Vec<String> {
        let overlap = match &self.may_overlap_at_run_time()[..] {
            [] => None,
            [scalar] if !self.watched.is_empty() => {
                Some(format!("{scalar} lies in none of the arrays"))
            }
            [rows] => Some(format!("the rows of {rows} do not overlap")),
            [others @ .., last] => {
                Some(format!("{} and {last} do not overlap where written", others.join(", ")))
            }
        };
        let conflict_checked = self
            .sharing
            .conflict_checked
            .iter()
            .map(|&at| &self.trace[self.trace.accesses[at].location.object].name);
        let conflicts = conflict_checked
            .unique()
            .map(|name| format!("no two iterations share an element of {name}"));
        let areas = self.sharing.overlaid.iter().filter(|&&object| self.is_read_unproved(object));
        let areas = areas.map(|&object| {
            format!("each iteration reads only what it has put in {}", self.trace[object].name)
        });
        overlap.into_iter().chain(conflicts).chain(areas).collect()
    }

    fn run_time_checks(&self) -> Vec<String> {
        self.memory_checks()
            .into_iter()
            .chain(self.conditions().map(|check| check.purpose.clone()))
            .unique()
            .collect()
    }

    pub fn atomic_arrays(&self) -> Vec<&str> {
        let atomic = self.trace.accesses.iter().filter(|access| self.sharing.is_atomic(access));
        atomic.map(|access| &*self.trace[access.location.object].name).unique().collect()
    }

    pub fn grounds(&self) -> Grounds {
        let relies_on_extent = self.buffers.iter().any(|(object, buffer)| {
            buffer.extent.is_some()
                && self.trace.extents.contains_key(object)
                && !self.trace.apart.contains(object)
        });
        match self.run_time_checks()[..] {
            _ if self.sharing.is_asserted || relies_on_extent => Grounds::Asserted,
            [] => Grounds::Proved,
            _ => Grounds::Checked,
        }
    }

    /// Whether the results are the loop's own, bit for bit.
    pub fn is_exact(&self) -> bool {
        !(self.reorders_scalars() || self.reorders_elements() || self.is_approximate())
    }

    /// Whether vectors give what scalars do, but for the order of atomic updates, which varies anyway.
    pub fn is_alike_in_vectors(&self) -> bool {
        !(self.reorders_scalars() || self.is_approximate())
    }

    /// Whether it has floating-point reductions, and stores in arrays just what the loop does.
    pub(crate) fn only_rounds_sums(&self) -> bool {
        let trace = &self.trace;
        let is_stored = |object| {
            trace.is_written(object) && !matches!(trace[object].kind, ObjectKind::Scalar(_))
        };
        self.reorders_scalars()
            && !self.reorders_elements()
            && !(self.is_approximate() && trace.object_ids().any(is_stored))
    }

    /// Whether the lanes of a vector would share a slice, or might come to other decisions than the
    /// kernel that this one has to agree with.
    pub fn must_stay_scalar(&self) -> bool {
        self.has_arenas()
            || (self.trace.runs().is_some_and(|runs| runs.is_repeated) && self.is_approximate())
    }

    fn reorders_scalars(&self) -> bool {
        self.trace.runs().is_some_and(|runs| runs.is_reordered)
            || self.scalars.iter().any(|(&input, scalar)| {
                matches!(scalar.role, Role::Reduction { fold: Fold::Operator(_), .. })
                    && self.trace[input].ty.float().is_some()
            })
    }

    fn reorders_elements(&self) -> bool {
        let mut atomic = self.sharing.atomic.iter().map(|&(_, at)| &self.trace.updates[at]);
        atomic.any(|update| {
            update.is_captured
                || (matches!(update.fold, Fold::Operator(_)) && update.store.ty.float().is_some())
        })
    }

    fn is_approximate(&self) -> bool {
        let approximations = &self.trace.program.symbols.approximations;
        let mut found = self.helpers().any(|helper| approximations.contains_key(&helper));
        for body in self.trace.frame_ids().map(|frame| self.trace.code(frame)) {
            body.walk_exprs(&mut |node| {
                found |= matches!(node.kind, ExprKind::Builtin(builtin, _) if !builtin.is_exact())
                    && node.exact_power().is_none()
            });
        }
        found
    }

    /// One line on why the loop is parallel, and what is checked at run time.
    pub fn summary(&self) -> String {
        self.in_words(|checks| format!("checked at run time: {}", checks.join(", and ")))
    }

    /// The same without the list of checks.
    pub(crate) fn outline(&self) -> String {
        self.in_words(|_| "checked at run time".to_owned())
    }

    fn in_words(&self, checked: fn(&[String]) -> String) -> String {
        let mut parts = vec![format!(
            "a thread for each {}{}",
            self.trace
                .long_runs()
                .map(|runs| format!("{} values of ", runs.length))
                .unwrap_or_default(),
            self.levels.iter().map(|level| self.counter(level)).join(" and ")
        )];
        parts.extend(
            self.skew.map(|_| "they run in waves, each after those that it needs".to_owned()),
        );
        parts.extend(self.trace.runs().into_iter().flat_map(|runs| runs.descriptions.clone()));
        for (&input, scalar) in &self.scalars {
            if let Role::Reduction { fold, .. } = scalar.role
                && !self.trace.program.is_made_up(self.trace[input].path.root)
            {
                parts.push(format!("{} is a {}", self.trace[input].name, fold.noun()));
            }
        }
        parts.extend(self.atomic_arrays().into_iter().map(|name| {
            let is_float = |access: &Access| {
                self.trace[access.location.object].name == name && access.expr.ty.float().is_some()
            };
            let order = if self.trace.accesses.iter().any(is_float) && !self.is_exact() {
                ", in any order, so its last digits may change"
            } else {
                ""
            };
            format!("{name} is updated atomically{order}")
        }));
        let copied = self
            .sharing
            .temporaries
            .iter()
            .chain(&self.sharing.scratch)
            .chain(&self.sharing.overlaid);
        parts.extend(
            copied.map(|&object| format!("each thread has its own {}", self.trace[object].name)),
        );
        let checks = self.run_time_checks();
        parts.extend((!checks.is_empty()).then(|| checked(&checks)));
        parts.extend(self.rare_summary());
        parts.extend(
            (self.grounds() == Grounds::Asserted).then(|| "relies on your pragma".to_owned()),
        );
        parts.join("; ")
    }
}
