//! For a GPU: a thread takes a few consecutive iterations, where that saves requests to memory.

use itertools::Itertools;
use kernlift_analysis::syntax::same_expr;
use kernlift_analysis::{Access, FrameId, Location, ObjectId, Poly};
use kernlift_ir::Expr;

use super::body::{Body, contains};

/// The rows of a stencil that a thread walks down, and the most bytes that it keeps of each.
pub(super) const ROWS: u64 = 4;
pub(super) const MOST_KEPT_BYTES: u64 = 96;
/// The bytes of the widest load.
const WIDE_BYTES: u64 = 16;

pub struct Runs<'p> {
    /// The position among the plan's levels of the loop that is cut into runs.
    pub level: usize,
    pub length: u64,
    /// Whether it moves each element's whole run at once, with a wide load or store.
    pub is_wide: bool,
    pub elements: Vec<RunElement<'p>>,
}

/// A place of which a thread keeps the values of its whole run.
pub struct RunElement<'p> {
    pub object: ObjectId,
    /// Every occurrence.
    pub uses: Vec<&'p Expr>,
    pub is_loaded: bool,
    pub is_stored: bool,
    /// Another, by its position, that was the same element this many iterations ago.
    pub earlier: Option<(usize, u64)>,
    location: Location,
}

impl<'p> Body<'_, 'p> {
    pub(super) fn thread_runs(&self) -> Option<Runs<'p>> {
        let innermost = self.plan.traced(self.plan.levels.last()?);
        let is_simple = self.changed(self.stmt).is_disjoint(&self.head(self.heads.len()))
            && self.plan.levels.iter().all(|level| !level.is_ragged)
            && self.plan.in_place.is_empty()
            && !self.trace.has_inner_loop(innermost.id);
        let runs = match self.plan.levels.len() {
            _ if !is_simple => None,
            1 => self.streams(),
            _ => self.stencil(),
        };
        runs.filter(|runs| self.plan.runs_pay(self.stmt, runs.length))
    }

    /// The numbers that each iteration surely touches, and only through one expression that follows from its counters.
    fn own_elements(&self) -> Vec<RunElement<'p>> {
        let (head, context) = (self.head(self.heads.len()), self.within(None));
        let is_plain = |access: &Access| {
            access.frame == FrameId::ROOT
                && contains(self.stmt, access.expr)
                && access.expr.ty.is_arithmetic()
                && self.sole_access(access.expr).is_some()
                && !self.plan.sharing.is_atomic(access)
                && access.expr.operands().into_iter().all(|part| self.depends_only_on(part, &head))
        };
        let arrays = self.trace.accesses.iter().filter(|access| self.is_array(access));
        let elements = arrays
            .filter(|access| is_plain(access))
            .unique_by(|access| &access.location)
            .filter_map(|first| {
                let all = self.trace.accesses_of(first.location.object).map(|(_, access)| access);
                let (same, others): (Vec<_>, Vec<_>) = all.partition(|other| {
                    other.location == first.location
                        && same_expr(other.expr, first.expr)
                        && is_plain(other)
                });
                let is_stored = self.trace.is_written(first.location.object);
                let is_sure = same.iter().any(|access| {
                    access.writes == is_stored && self.surely_happens(access, &context)
                });
                (is_sure && (!is_stored || others.is_empty())).then(|| RunElement {
                    object: first.location.object,
                    uses: same.iter().map(|access| access.expr).unique_by(|expr| expr.id).collect(),
                    is_loaded: same.iter().any(|access| !access.writes),
                    is_stored,
                    earlier: None,
                    location: first.location.clone(),
                })
            });
        elements.collect()
    }

    /// One level that goes through its arrays from their starts, and moves too few bytes in an iteration to keep memory busy.
    fn streams(&self) -> Option<Runs<'p>> {
        let iteration = self.iteration_along(0);
        let mut elements = self.own_elements();
        elements.retain(|element| {
            element.location
                == Location { offset: iteration.into(), ..Location::start_of(element.object) }
        });
        let is_wide = |access: &Access| {
            elements
                .iter()
                .flat_map(|element| &element.uses)
                .any(|place| place.id == access.expr.id)
        };
        let mut others = self.trace.accesses.iter().filter(|access| !is_wide(access));
        let size = |element: &RunElement| self.plan.size_of(&element.uses[0].ty);
        let loaded: u64 = elements.iter().filter(|element| element.is_loaded).map(size).sum();
        let gathered = others.clone().filter(|access| {
            self.is_array(access)
                && !access.writes
                && !self.plan.sharing.is_atomic(access)
                && !self.trace.atoms.is_fixed_in(&access.location.offset, self.trace.outermost().id)
        });
        let gathered: u64 = gathered.map(|access| self.plan.size_of(&access.expr.ty)).sum();
        let stored: u64 = elements.iter().filter(|element| element.is_stored).map(size).sum();
        (!others
            .any(|access| access.location.element().iter().any(|poly| poly.mentions(iteration)))
            && loaded > 0
            && !self.plan.keeps_memory_busy((loaded + gathered).max(stored)))
        .then(|| elements.iter().map(size).max())?
        .map(|widest| Runs { level: 0, length: WIDE_BYTES / widest, is_wide: true, elements })
    }

    /// A nest whose iterations read again what those just before them along y have read.
    fn stencil(&self) -> Option<Runs<'p>> {
        let (atoms, y) = (&self.trace.atoms, self.iteration_along(1));
        let counters =
            self.plan.levels.iter().map(|level| self.plan.traced(level).iteration).collect_vec();
        let is_affine = |poly: &&Poly| {
            poly.atoms().into_iter().all(|atom| atoms[atom].on_host || counters.contains(&atom))
        };
        let mut elements = self.own_elements();
        elements.retain(|element| {
            !element.is_stored && element.location.subscripts().iter().all(is_affine)
        });
        let follows = |later: &RunElement, earlier: &RunElement, distance: u64| {
            let moved = later
                .location
                .subscripts()
                .into_iter()
                .map(|poly| poly.with(y, &(Poly::from(y) + i128::from(distance))));
            later.object == earlier.object
                && later.location.parts == earlier.location.parts
                && later.location.parts.iter().all(|part| part.index.is_none())
                && later.location != earlier.location
                && later.uses[0].ty.same_as(&earlier.uses[0].ty)
                && moved.eq(earlier.location.subscripts().into_iter().cloned())
        };
        let source = |elements: &[RunElement], later: &RunElement| {
            (1..ROWS).find_map(|distance| {
                Some((
                    elements.iter().position(|earlier| follows(later, earlier, distance))?,
                    distance,
                ))
            })
        };
        let sources = elements.iter().map(|element| source(&elements, element)).collect_vec();
        let is_linked = |at: usize| {
            sources[at].is_some() || sources.iter().flatten().any(|source| source.0 == at)
        };
        let mut elements = elements
            .into_iter()
            .enumerate()
            .filter(|(at, _)| is_linked(*at))
            .map(|(_, element)| element)
            .collect_vec();
        for at in 0..elements.len() {
            elements[at].earlier = source(&elements, &elements[at]);
        }
        let bytes: u64 =
            elements.iter().map(|element| self.plan.size_of(&element.uses[0].ty)).sum();
        let level = self.plan.levels.iter().position(|level| level.axis == 1)?;
        let has_rows = self.plan.levels[level]
            .threads
            .constant()
            .is_none_or(|count| count >= i128::from(ROWS * ROWS));
        (has_rows && (1..=MOST_KEPT_BYTES).contains(&bytes) && !self.plan.has_partials())
            .then_some(Runs { level, length: ROWS, is_wide: false, elements })
    }
}
