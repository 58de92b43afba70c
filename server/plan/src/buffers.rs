//! Which part of each array travels, in which direction, and how the launcher finds that part.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use kernlift_analysis::{
    Access, Cond, Extent, ObjectId, ObjectKind, Piece, PointsTo, Poly, Role, Slice, Slot,
    is_covered, overwrites,
};
use kernlift_ir::{Code, Refusal};

use crate::Plan;

/// The most bytes of an array from outside that each thread keeps among its own variables.
const LARGEST_PRIVATE: u64 = 8192;

#[derive(Clone, Debug, PartialEq)]
pub enum Direction {
    In,
    /// In, and back where it changed.
    Update,
    /// Every byte is written if `when` holds, and else it is an update.
    Overwrite {
        when: Cond,
        is_read: bool,
    },
    /// Each iteration gets a copy, and the last one's comes back.
    Scratch,
}

#[derive(Clone, Debug)]
pub struct Buffer {
    pub direction: Direction,
    /// What the loop surely touches.
    pub pieces: Vec<Piece>,
    /// What it may touch besides, as far as that lies within `extent`.
    pub possible: Vec<Piece>,
    pub extent: Option<Extent>,
    /// Bounds on what the iterations from `FROM` to `TO` touch, if these narrow the range.
    pub of_part: Vec<Piece>,
    /// Whether the range is only known after the inspection or the launch.
    pub is_dynamic: bool,
    pub is_checked: bool,
    /// Whether the range may hold more than the loop touches, and so has to be shown to exist.
    pub may_not_exist: bool,
}

/// How many iterations the launcher inspects.
#[derive(Clone, Debug)]
pub enum Pass {
    /// All, in order.
    All,
    /// From both ends, until those that are left cannot reach beyond the ranges found: these bounds.
    UntilCovered(BTreeMap<ObjectId, Vec<Piece>>),
    /// A few, to give the kernel ranges that it seldom misses.
    Sample,
}

/// The launcher's own run over the subscripts that depend on data.
#[derive(Clone, Debug)]
pub struct Inspection {
    pub slice: Slice,
    pub pass: Pass,
}

impl Plan<'_> {
    /// Whether a thread may go on with nonsense: after an access has missed, or where the original would stop.
    pub fn may_stray(&self) -> bool {
        !self.checked.is_empty() || self.trace.may_throw || self.trace.has_flag()
    }

    /// Whether any of its arrays is made of rows behind pointers.
    pub(crate) fn has_rows(&self) -> bool {
        self.buffers.keys().any(|&object| self.trace[object].table().is_some())
    }

    /// Whether each thread can declare a work area among its own variables.
    pub(crate) fn may_be_private(&self, object: ObjectId) -> bool {
        let ty = self.trace[object].input().map(|input| &self.trace[input].ty);
        let layout = ty.and_then(|ty| self.trace.program.layout(ty));
        self.sharing.temporaries.contains(&object)
            && self.sharing.unproved_reads.is_empty()
            && !self.sharing.partly_written.contains_key(&object)
            && layout.is_some_and(|layout| layout.size <= LARGEST_PRIVATE)
    }

    pub(crate) fn place_arrays(&mut self) -> Result<(), Refusal> {
        self.private_arrays =
            self.trace.object_ids().filter(|&object| self.may_be_private(object)).collect();
        let (mut open, mut bounded) = (BTreeMap::new(), Vec::new());
        let mut unsized_why = None;
        for object in self.objects_in_use() {
            if self.trace[object].is_allocated() {
                let (steered, is_open) = self.place_allocation(object);
                self.open_allocations.extend(is_open.then_some(object));
                let is_checked = is_open || (self.trace.has_flag() && !steered.is_empty());
                unsized_why = unsized_why
                    .or(is_checked.then(|| "the data decide how much of it is used".to_owned()));
                bounded.extend(steered);
                continue;
            }
            let mut range = self.trace.range(object);
            // Formulas for rows lead through the part of their table that formulas give.
            let table = self.trace[object].table();
            let lacks_entries = |entries: &Vec<usize>| {
                let is_open = |row: &Poly| {
                    entries.iter().any(|&at| self.trace.accesses[at].location.offset == *row)
                };
                let mut certain =
                    self.trace.accesses_of(object).filter(|(at, _)| !range.uncertain.contains(at));
                table.is_some_and(|table| self.trace[table].table().is_some())
                    || certain.any(|(_, access)| access.location.rows.last().is_some_and(is_open))
            };
            if table.and_then(|table| open.get(&table)).is_some_and(lacks_entries) {
                range.pieces.clear();
                range.uncertain = self.trace.accesses_of(object).map(|(at, _)| at).collect();
            }
            let declared = self.trace.declared_length(object).map(|length| Extent {
                first: 0.into(),
                end: i128::from(length).into(),
                section: None,
            });
            let extent = self.trace.extents.get(&object).cloned().or(declared);
            let unbounded = self.unbounded_speculation(object, extent.as_ref());
            let is_filled = self.trace.filled.contains(&object) && !self.trace.has_flag();
            let is_followed = self.trace.apart.contains(&object) && !range.uncertain.is_empty();
            if let Some(Extent { first, end, .. }) = extent.as_ref().filter(|_| is_filled) {
                range.pieces = vec![Piece { when: Cond::TRUE, low: first.clone(), high: end - 1 }];
            }
            let may_not_exist = !unbounded.is_empty()
                || self.is_behind_doubtful_pointer(object)
                || (is_followed && !is_filled);
            let untestable = match self.trace.apart.contains(&object) {
                true => Vec::new(),
                false => self.untestable(&range.uncertain, extent.as_ref()),
            };
            let extent = extent.filter(|_| {
                !range.uncertain.is_empty()
                    && untestable.is_empty()
                    && !range.uncertain.iter().any(|at| unbounded.contains(at))
            });
            let possible = extent.as_ref().map(|extent| {
                let whole = || {
                    vec![Piece {
                        when: Cond::TRUE,
                        low: extent.first.clone(),
                        high: &extent.end - 1,
                    }]
                };
                self.trace.bounds(&range.uncertain, false).unwrap_or_else(whole)
            });
            let is_dynamic = extent.is_none() && !range.uncertain.is_empty();
            let direction = match is_filled {
                true => Direction::Overwrite { when: Cond::TRUE, is_read: false },
                false => self.direction(object, &range.pieces, range.uncertain.is_empty()),
            };
            let possible = possible.filter(|_| !is_filled).unwrap_or_default();
            self.buffers.insert(
                object,
                Buffer {
                    direction,
                    pieces: range.pieces,
                    possible,
                    extent,
                    of_part: Vec::new(),
                    is_dynamic,
                    is_checked: false,
                    may_not_exist,
                },
            );
            if is_dynamic {
                open.insert(object, range.uncertain);
            } else {
                bounded.extend(range.uncertain);
            }
        }
        if let Some(why) = self.inspect(&open)?.or(unsized_why) {
            // A thread that has missed goes on with nonsense, which must not lead it out of any array.
            let needs_bounds = bounded.iter().copied().filter(|&at| !self.is_held_in_slice(at));
            self.checked = open.into_values().flatten().chain(needs_bounds).collect();
            for at in self.checked.clone() {
                let object = self.trace.accesses[at].location.object;
                let has_own_bounds = self.trace[object].is_allocated();
                if self.trace[object].table().is_some()
                    || (self.buffers[&object].direction == Direction::Scratch && !has_own_bounds)
                    || !self.is_sole_target(at)
                {
                    return Err(self.needs_extent(at, &why));
                }
                self.buffers.entry(object).and_modify(|buffer| buffer.is_checked = true);
            }
        }
        if self.skew.is_some()
            && !(self.sharing.overlaid.is_empty() && self.trace.allocations.is_empty())
        {
            let (code, span) = (Code::Dependence, self.trace.selected.span);
            return Err(Refusal::new(
                code,
                span,
                "the threads of a wave have no slices of a work area",
            ));
        }
        self.steering = self.find_steering(&bounded);
        if self.trace.runs().is_some_and(|runs| runs.is_repeated && !runs.closing.is_empty()) {
            self.steering.get_or_insert_default().float_operations =
                Slice::of_all_floats(&self.trace).float_operations;
        }
        Ok(())
    }

    /// The reads of an array that only threads may make, and that nothing keeps within its extent.
    fn unbounded_speculation(&mut self, object: ObjectId, extent: Option<&Extent>) -> Vec<usize> {
        let trace = &mut self.trace;
        // The runtime tests each range against the length of such a language's array.
        let accesses = trace.accesses_of(object).filter(|_| !trace.program.language.throws());
        let unasked = accesses.filter(|(_, access)| self.speculation.is_unasked(trace, access));
        let mut unasked = unasked.map(|(at, _)| at).collect_vec();
        unasked.retain(|&at| !extent.is_some_and(|extent| trace.confine(at, extent)));
        unasked
    }

    fn is_behind_doubtful_pointer(&self, object: ObjectId) -> bool {
        matches!(self.trace[object].kind, ObjectKind::Declared(input) if self.trace.may_not_exist(input))
    }

    /// The scalars that each thread starts afresh.
    pub(crate) fn accumulators(&self) -> BTreeSet<Slot> {
        let reductions = self.scalars.iter().filter(|(_, scalar)| {
            matches!(scalar.role, Role::Reduction { .. } | Role::Companion(_))
        });
        reductions.map(|(&input, _)| Slot::Scalar(input)).collect()
    }

    fn handed_on(&self) -> impl Iterator<Item = Slot> {
        let scalars = self.scalars.keys().map(|&input| Slot::Scalar(input));
        scalars.filter(|&slot| self.trace.is_handed_on(slot))
    }

    /// Whether an access may go to memory that does not exist, and that no formula bounds.
    pub fn may_be_wild(&self, at: usize) -> bool {
        self.may_overrun(at) || self.is_wild_guess(at)
    }

    fn is_wild_guess(&self, at: usize) -> bool {
        let access = &self.trace.accesses[at];
        let buffer = self.buffers.get(&access.location.object);
        buffer.is_some_and(|buffer| buffer.may_not_exist && buffer.is_dynamic)
            && self.speculation.is_unasked(&self.trace, access)
    }

    /// Whether an inspection would run a loop that may not end, or would have to ask the system
    /// about each page that it reads where a checked kernel can do without.
    fn speculates_too_far(&self, slice: &Slice) -> bool {
        let may_be_checked = !self.has_rows() && self.sharing.conflict_checked.is_empty();
        let mut loops = self.trace.loops.iter().enumerate();
        (may_be_checked && slice.reads.iter().any(|&at| self.is_wild_guess(at)))
            || loops.any(|(at, inner)| self.may_not_end(at) && slice.keeps(inner.frame, inner.stmt))
    }

    fn objects_in_use(&self) -> BTreeSet<ObjectId> {
        let points_to = self.trace.sites.values().flat_map(|site| &site.points_to);
        let pointed_to = points_to.filter_map(|destination| {
            if let PointsTo::Object(object) = destination { Some(*object) } else { None }
        });
        let accessed = self.trace.accesses.iter().map(|access| access.location.object);
        let counted = self.trace.outermost().inductions.iter().filter_map(|found| found.object);
        let all =
            accessed.chain(pointed_to).chain(counted).chain(self.trace.allocations.keys().copied());
        all.filter(|object| {
            self.trace[*object].scalar().is_none() && !self.private_arrays.contains(object)
        })
        .collect()
    }

    fn direction(&self, object: ObjectId, pieces: &[Piece], is_certain: bool) -> Direction {
        if self.sharing.is_copied(object) {
            return Direction::Scratch;
        }
        if !self.trace.is_written(object) {
            return Direction::In;
        }
        let is_plain = is_certain && self.trace[object].table().is_none();
        is_plain.then(|| overwrites(&self.trace, object, pieces)).flatten().map_or(
            Direction::Update,
            |when| {
                let outer = self.trace.outermost();
                let is_read = self
                    .trace
                    .accesses_of(object)
                    .any(|(at, access)| !access.writes && !is_covered(&self.trace, at, outer));
                Direction::Overwrite { when, is_read }
            },
        )
    }

    /// Those of an array's `accesses` that can add to its range: not those that stand behind a further
    /// test after another to the same element, as in `a[i] > b ? a[i] : b`.
    fn telling(&self, accesses: &[usize]) -> Vec<usize> {
        let all = || accesses.iter().map(|&at| (at, &self.trace.accesses[at]));
        let repeats = |at: usize, access: &Access| {
            all().any(|(earlier, other)| {
                let (tests, fewer) = (access.path.conjuncts(), other.path.conjuncts());
                earlier < at
                    && fewer.len() < tests.len()
                    && fewer.iter().all(|test| tests.contains(test))
                    && other.location.element() == access.location.element()
            })
        };
        let may_skip = self.has_rows() && !self.trace.has_flag();
        all().filter(|&(at, access)| !(may_skip && repeats(at, access))).map(|(at, _)| at).collect()
    }

    /// Plans the inspection. Gives a reason if the kernel has to check its accesses as well.
    fn inspect(
        &mut self,
        open: &BTreeMap<ObjectId, Vec<usize>>,
    ) -> Result<Option<String>, Refusal> {
        const APPROXIMATE: &str =
            "it depends on a math function, whose last digits differ on a device";
        let touched: BTreeSet<usize> = open
            .values()
            .flat_map(|all| self.telling(all))
            .chain(self.sharing.conflict_checked.clone())
            .collect();
        if touched.is_empty() {
            return Ok(None);
        }
        let accumulators = self.accumulators();
        let slice = match touched
            .iter()
            .find(|&&at| !self.is_sole_target(at) || !self.has_known_slot(at))
        {
            Some(_) => Err("it goes through a pointer that the launcher cannot follow".to_owned()),
            None => Slice::of(&mut self.trace, touched, &self.private_arrays, &accumulators),
        };
        let slice = slice.and_then(|slice| match self.speculates_too_far(&slice) {
            true => {
                Err("it depends on values that the loop skips once its result is settled"
                    .to_owned())
            }
            false
                if self.has_open_loop(&slice) && !self.flagged_frames(&slice, false).is_empty() =>
            {
                Err("it depends on a loop that need not end once a rare path is taken".to_owned())
            }
            false if self.handed_on().any(|slot| slice.needs(slot)) => {
                Err("it depends on a value that the iterations hand on".to_owned())
            }
            false => Ok(slice),
        });
        if let Some(&first) = self.sharing.conflict_checked.first() {
            let slice = slice.and_then(|slice| {
                if slice.is_approximate { Err(APPROXIMATE.to_owned()) } else { Ok(slice) }
            });
            let is_cheap = slice.as_ref().is_ok_and(|slice| !slice.is_costly);
            if !is_cheap && self.sharing.believe_promises(&self.trace) {
                return self.inspect(open);
            }
            let slice = slice.map_err(|why| self.trace.cannot_inspect(first, &why))?;
            self.inspection = Some(Inspection { slice, pass: Pass::All });
            return Ok(None);
        }
        let slice = match slice {
            Ok(slice) => slice,
            Err(why) => return Ok(Some(why)),
        };
        let bounds: Option<_> = open
            .iter()
            .map(|(&object, accesses)| Some((object, self.trace.bounds(accesses, true)?)))
            .collect();
        let needs_all = self.buffers.iter().any(|(&object, buffer)| {
            buffer.is_dynamic
                && (self.trace[object].table().is_some() || buffer.direction == Direction::Scratch)
        });
        let pass = match bounds {
            Some(bounds) => Pass::UntilCovered(bounds),
            None if slice.is_costly && !needs_all => Pass::Sample,
            None => Pass::All,
        };
        let why = match pass {
            _ if slice.is_approximate => Some(APPROXIMATE),
            Pass::Sample => Some("finding it takes as long as the loop"),
            _ if self.finds_own_ranges => Some("it depends on results that are on the device"),
            _ => None,
        };
        self.inspection = Some(Inspection { slice, pass });
        Ok(why.map(str::to_owned))
    }

    /// Whether the expression of an access always leads into the same object.
    pub(crate) fn is_sole_target(&self, at: usize) -> bool {
        let access = &self.trace.accesses[at];
        self.trace.site(access.frame, access.expr).is_some_and(|site| {
            site.slots.is_empty()
                && site
                    .accesses
                    .iter()
                    .map(|&other| self.trace.accesses[other].location.object)
                    .all_equal()
        })
    }

    pub(crate) fn needs_extent(&self, at: usize, why: &str) -> Refusal {
        let access = &self.trace.accesses[at];
        let (text, object) =
            (self.trace.program.excerpt(access.expr.span), &self.trace[access.location.object]);
        let reason = format!(
            "the part of {} that {text} touches cannot be found before the loop, because {why}",
            object.name
        );
        let refusal = Refusal::new(Code::UnknownExtent, access.expr.span, reason);
        let refusal = match object.table() {
            _ if object.is_allocated() => {
                refusal.help(format!("give {} a length that is known before the loop", object.name))
            }
            Some(_) => refusal.help(format!("keep the rows of {} in one array", object.name)),
            None => refusal.needs_extent(&object.name),
        };
        self.trace.with_calls(access.frame, refusal)
    }
}
