//! Which loops of a nest become dimensions of the launch.

use std::cmp::Reverse;

use itertools::Itertools;
use kernlift_analysis::syntax::{is_pure, statements};
use kernlift_analysis::{
    AtomId, AtomKind, Cond, FrameId, ObjectId, Poly, RareBranch, Role, Slot, TracedLoop, Verdict,
    carried, is_covered,
};
use kernlift_ir::{ExprKind, Promise, Stmt, StmtKind};

use crate::Plan;

/// A launch has no more dimensions than this.
pub(crate) const AXES: usize = 3;
/// A loop with a fixed count below this is better unrolled in each thread.
pub(crate) const FEWEST_THREADS: i128 = 5;

/// The purpose of a check that a dimension is not empty, which has no bearing on the verdict.
pub(crate) const NOT_EMPTY: &str = "there is something to launch";

/// For each level but the first, the launcher's variable for the length of the longest row.
pub const LONGEST: [&str; AXES - 1] = ["longest", "longest_inner"];

pub struct Level<'p> {
    /// An index into the trace's loops.
    pub traced: usize,
    /// The launch's size in this dimension.
    pub threads: Poly,
    /// 0 for x, along which neighbouring threads should touch neighbouring elements.
    pub axis: usize,
    /// Whether the count varies, so that the kernel still has to test the loop's condition.
    pub is_ragged: bool,
    /// The lengths of rows, if the count follows those. `threads` then has the [`LONGEST`] of them.
    pub lengths: Option<ObjectId>,
    /// The statements between the enclosing level's header and this loop. Each thread repeats them.
    pub prefix: Vec<&'p Stmt>,
}

impl<'p> Plan<'p> {
    pub fn traced(&self, level: &Level) -> &TracedLoop<'p> {
        &self.trace.loops[level.traced]
    }

    pub(crate) fn map_threads(&mut self) {
        while self.steps_in_condition().is_empty()
            && self.sharing.conflict_checked.is_empty()
            && self.trace.runs().is_none()
            && self.levels.len() < AXES
        {
            let before = self.trace.checkpoint();
            let Some(level) = self.next_level() else {
                self.trace.roll_back(&before);
                break;
            };
            self.trace.require(&Cond::at_least(&level.threads, 1), NOT_EMPTY);
            self.levels.push(level);
        }
        let order = (0..self.levels.len())
            .sorted_by_key(|&at| Reverse((self.contiguity(self.traced(&self.levels[at])), at)))
            .collect_vec();
        for (axis, at) in order.into_iter().enumerate() {
            self.levels[at].axis = axis;
        }
    }

    /// How much memory traffic is contiguous along a loop.
    pub(crate) fn contiguity(&self, traced: &TracedLoop) -> usize {
        let iteration = traced.iteration;
        let is_unit = |offset: &Poly| {
            offset
                .split(iteration)
                .and_then(|(step, _)| step.constant())
                .is_some_and(|step| (1..=4).contains(&step.abs()))
        };
        let unit = self.trace.accesses.iter().filter(|access| is_unit(&access.location.offset));
        unit.map(|access| {
            (1 + usize::from(access.writes)) << (3 * self.trace.loops_around(access).count().min(8))
        })
        .sum()
    }

    /// The loop that ends the innermost level's body, if it can be a level too.
    pub(crate) fn next_level(&mut self) -> Option<Level<'p>> {
        let outer = self.traced(self.levels.last()?).clone();
        let mut prefix = statements(&outer.stmt.as_loop()?.body);
        let stmt = prefix.pop()?;
        let traced = self
            .trace
            .loops
            .iter()
            .position(|found| found.stmt.id == stmt.id && found.frame == FrameId::ROOT)?;
        let (inner, code) = (self.trace.loops[traced].clone(), stmt.as_loop()?);
        let count = inner
            .count
            .as_ref()
            .filter(|count| count.constant().is_none_or(|fixed| fixed >= FEWEST_THREADS))?;
        let is_plain = prefix.iter().all(|stmt| {
            matches!(stmt.kind, StmtKind::Declare(_) | StmtKind::Expr(_))
                || RareBranch::of(stmt).is_some_and(|check| check.other.is_none())
        });
        let program = self.trace.program;
        let mut only_counts =
            code.condition.as_ref().is_some_and(|condition| is_pure(program, condition));
        code.step.iter().for_each(|step| {
            step.walk(&mut |node| {
                let site = self.trace.site(FrameId::ROOT, node.target().unwrap_or(node));
                let counts = |slot: &Slot| inner.inductions.iter().any(|found| found.slot == *slot);
                only_counts &= site.is_none_or(|site| site.callee.is_none());
                only_counts &= node.target().is_none()
                    || site.is_some_and(|site| {
                        !site.slots.is_empty() && site.slots.iter().all(counts)
                    });
            });
        });
        if !(is_plain
            && program.directives_on(stmt).all(|found| found.promise != Promise::Sequential)
            && only_counts
            && inner.inductions.iter().all(|found| self.trace.atoms.on_host(&found.delta))
            && self.may_repeat(&outer, &inner)
            && self.scalars_allow(&inner)
            && self.work_areas_allow(&inner))
        {
            return None;
        }
        let mut is_asserted = false;
        for object in self
            .trace
            .object_ids()
            .filter(|&object| self.trace[object].scalar().is_none() && self.skew.is_none())
            .filter(|&object| !self.sharing.is_copied(object))
            .collect_vec()
        {
            if self.trace.is_apart_in_bundles(traced, object) {
                continue;
            }
            for (earlier, later) in self.trace.pairs(traced, object) {
                if [earlier, later]
                    .iter()
                    .all(|&at| self.sharing.is_atomic(&self.trace.accesses[at]))
                {
                    continue;
                }
                match carried(&mut self.trace, traced, earlier, later) {
                    Verdict::Never => {}
                    // A check that only buys a dimension is worth it if it is one that hardly fails.
                    Verdict::Unless(check)
                        if check.conjuncts().iter().all(|part| !matches!(part, Cond::Any(_))) =>
                    {
                        self.trace.require(
                            &check,
                            &format!(
                                "no two iterations share an element of {}",
                                self.trace[object].name
                            ),
                        );
                    }
                    _ if self.trace.is_promise_enough(traced, earlier, later) => is_asserted = true,
                    _ => return None,
                }
            }
        }
        let is_ragged = !self.trace.atoms.on_host(count);
        let lengths = is_ragged.then(|| self.row_length_in(count)).flatten();
        let threads = if is_ragged { self.widest(&inner, count, lengths)? } else { count.clone() };
        let lengths = lengths.map(|(_, table)| table);
        self.sharing.is_asserted |= is_asserted;
        Some(Level { traced, threads, axis: 0, is_ragged, lengths, prefix })
    }

    /// Whether each thread may repeat what the outer body does outside the inner loop.
    fn may_repeat(&self, outer: &TracedLoop, inner: &TracedLoop) -> bool {
        let inside = &self.trace.accesses[inner.accesses.clone()];
        outer.accesses.clone().filter(|at| !inner.accesses.contains(at)).all(|at| {
            let access = &self.trace.accesses[at];
            match self.trace[access.location.object]
                .scalar()
                .and_then(|input| self.scalars.get(&input))
            {
                Some(scalar) => {
                    !access.writes
                        || scalar.role == Role::Induction
                        || (matches!(scalar.role, Role::Private { .. }) && !scalar.is_live)
                }
                None => {
                    !access.writes
                        && !inside
                            .iter()
                            .any(|other| other.writes && other.location.may_meet(&access.location))
                }
            }
        })
    }

    /// Whether no scalar hands a value from one iteration of `inner` to the next.
    fn scalars_allow(&self, inner: &TracedLoop) -> bool {
        inner.written.iter().all(|&slot| {
            let counts = inner
                .inductions
                .iter()
                .any(|found| found.slot == slot && self.trace.atoms.on_host(&found.delta));
            let Slot::Scalar(input) = slot else { return counts };
            self.scalars.get(&input).is_none_or(|scalar| {
                let mut inside = self
                    .trace
                    .accesses_of(scalar.object)
                    .filter(|(at, _)| inner.accesses.contains(at));
                match scalar.role {
                    Role::Reduction { .. } | Role::Companion(_) => true,
                    Role::Private { .. } if counts => !scalar.is_live,
                    Role::Private { .. } => inside.all(|(at, access)| {
                        if access.writes {
                            !scalar.is_live || self.is_direct(access)
                        } else {
                            is_covered(&self.trace, at, inner)
                        }
                    }),
                    Role::Induction | Role::Preset => counts,
                }
            })
        })
    }

    /// Whether each iteration of `inner` can have its own copy of the work areas. Unless a thread
    /// declares one, all the copies should be no larger than some array of the loop's.
    fn work_areas_allow(&self, inner: &TracedLoop) -> bool {
        let (trace, sharing) = (&self.trace, &self.sharing);
        let has_room = inner.accesses.clone().map(|at| &trace.accesses[at]).any(|access| {
            let moves = |around: &&TracedLoop| {
                access.location.element().iter().any(|poly| poly.mentions(around.iteration))
            };
            trace.loops_around(access).filter(moves).count() > self.levels.len() + 1
        });
        trace.object_ids().filter(|&object| sharing.is_copied(object)).all(|object| {
            (has_room || self.may_be_private(object) || trace[object].is_allocated())
                && sharing.may_copy_for(trace, object, inner)
        })
    }

    /// The length of a row that a count rises with, and the table that has it, if nothing else in the count varies.
    fn row_length_in(&self, count: &Poly) -> Option<(AtomId, ObjectId)> {
        let atoms = &self.trace.atoms;
        let length =
            count.atoms().into_iter().filter(|&atom| !atoms[atom].on_host).exactly_one().ok()?;
        let AtomKind::Load(location) = &atoms[length].kind else { return None };
        let rises = count.split(length)?.0.constant() == Some(1);
        (rises && self.skew.is_none() && self.holds_lengths(location.object))
            .then_some((length, location.object))
    }

    /// The most iterations that a loop with a varying count has.
    fn widest(
        &mut self,
        inner: &TracedLoop,
        count: &Poly,
        lengths: Option<(AtomId, ObjectId)>,
    ) -> Option<Poly> {
        // Threads past the end compute a counter too, which must not wrap back into range.
        let cannot_wrap = inner.inductions.iter().all(|found| {
            let rises = found.delta.constant().is_some_and(|delta| delta > 0);
            self.trace
                .slot_type(found.slot)
                .int()
                .is_none_or(|int| int.bits >= 32 && (int.signed || rises))
        });
        // They then test the condition, which must not become true again, as `j != n` would.
        let condition = inner.stmt.as_loop()?.condition.as_ref()?;
        let stays_false = matches!(condition.kind, ExprKind::Binary(op, ..) if op.mirrored() != op);
        if let Some((length, _)) = lengths.filter(|_| cannot_wrap && stays_false) {
            return Some(
                count.with(length, &self.trace.atoms.named(LONGEST[self.levels.len() - 1])),
            );
        }
        if !cannot_wrap
            || !stays_false
            || !count.atoms().into_iter().all(|atom| self.trace.atoms.is_regular(atom))
        {
            return None;
        }
        let trace = &mut self.trace;
        let hull = trace
            .atoms
            .hull(&trace.given, &inner.path, count)
            .filter(|hull| hull.assumes.is_empty())?;
        hull.pieces
            .into_iter()
            .map(|piece| piece.high)
            .reduce(|a, b| trace.atoms.max(&trace.given, a, b))
    }
}
