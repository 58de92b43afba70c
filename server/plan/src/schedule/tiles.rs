//! For a GPU: a group's threads fetch into shared memory what several of them read, and what they
//! would otherwise read far apart.

use std::collections::BTreeMap;

use itertools::Itertools;
use kernlift_analysis::syntax::{has, same_expr, statements};
use kernlift_analysis::{Access, AtomId, FrameId, Role, Slot};
use kernlift_ir::{Expr, ExprKind, Stmt, Type};

use super::bands::{Bound, RowRead};
use super::body::{Body, Slots, may_divide_by_zero};
use super::stages::push;
use super::{Fetch, Replaced, SharedRead, Stage, Staged, Step, Unused};
use crate::Hazard;

/// A loop with a fixed count below this does not fill a tile.
pub(super) const FEWEST_STEPS: i128 = 16;
/// The shared memory of a group's tiles, and what every OpenCL device has for those and a reduction's tree.
const SHARED_BYTES: u64 = 24576;
const LOCAL_BYTES: u64 = 32768;
/// What a thread puts in that tree, at most: for a reduction, and for a companion or a monitor.
const REDUCTION_BYTES: u64 = 28;
const COMPANION_BYTES: u64 = 12;
/// The most threads of a group that has tiles, and those along the side of a square one.
pub const LARGEST_TILE: u64 = 256;
const SQUARE: u64 = 16;
/// The most iterations that a thread has along each side of a square, and the bytes of their variables.
const MOST_POINTS: u64 = 4;
const REGISTER_BYTES: u64 = 192;
/// The bytes of its own elements that a thread fetches before a loop.
const OWN_BYTES: u64 = 96;
/// Those along each side of a tile that is only transposed, so that a row of it fills a request.
const TRANSPOSED_POINTS: u64 = 2;

pub struct Tiles<'p> {
    pub staged: Staged<'p>,
    /// The stages that are loops, by their index in the trace.
    pub loops: BTreeMap<usize, TiledLoop<'p>>,
    /// With two levels, the iterations that a thread has along each.
    pub points: u64,
    /// With two levels and no such loop, reads that are contiguous along y.
    pub transposed: Vec<SharedRead<'p>>,
    pub unused: Unused,
}

#[derive(Default)]
pub struct TiledLoop<'p> {
    pub shared: Vec<TiledRead<'p>>,
    /// With one level, the other reads that all iterations make in a step, and those that are the same in all steps.
    pub fetched: Vec<Fetch<'p>>,
    pub own: Vec<Fetch<'p>>,
    /// With one level, what each iteration reads along a row of its own, and the steps of those tiles.
    pub rows: Vec<RowRead<'p>>,
    pub row_steps: u64,
    /// Where its start or its end differs between iterations.
    pub bound: Option<Bound<'p>>,
}

pub struct TiledRead<'p> {
    pub read: SharedRead<'p>,
    /// Whether neighbouring threads should fetch neighbouring steps, rather than iterations.
    pub is_along_steps: bool,
    /// For a struct that is fetched word by word, the type and the number of those.
    pub words: Option<(Type, u64)>,
}

impl Tiles<'_> {
    /// Whether a group has fewer iterations than threads, which all help to fetch their rows.
    pub fn is_banded(&self) -> bool {
        self.loops.values().any(|tiled| !tiled.rows.is_empty())
    }
}

/// By how many elements an access moves with an iteration, if that is few.
pub(super) fn short_stride(access: &Access, iteration: AtomId) -> Option<i128> {
    let stride = access.location.offset.split(iteration)?.0.constant()?;
    (1..=4).contains(&stride.abs()).then_some(stride)
}

/// The element of an array of which a place is a member.
fn element_of(place: &Expr) -> &Expr {
    if let ExprKind::Member(base, _) = &place.kind { element_of(base) } else { place }
}

impl<'p> Body<'_, 'p> {
    pub(super) fn tiles(&self, replaced: &[Replaced<'p>]) -> Option<Tiles<'p>> {
        // Threads beyond the last iteration help to fetch, and work out their counters too.
        let is_regular = self.plan.levels.iter().all(|level| {
            let init = self.plan.traced(level).stmt.as_loop().and_then(|code| code.init.as_ref());
            let mut before = level.prefix.iter().copied().chain(init).flat_map(Stmt::expressions);
            !level.is_ragged
                && level.threads.constant().is_none_or(|count| count >= FEWEST_STEPS)
                && before.all(|expr| self.is_harmless(expr))
        });
        let keeps_head = self.changed(self.stmt).is_disjoint(&self.head(self.heads.len()));
        if !is_regular
            || !keeps_head
            || !self.plan.in_place.is_empty()
            || self.plan.levels.len() > 2
            || !self.may_reduce_in_tiles()
        {
            return None;
        }
        let (mut stages, mut loops) = (Vec::new(), BTreeMap::new());
        let mut bytes_left = SHARED_BYTES.min(LOCAL_BYTES.saturating_sub(self.tree_bytes()));
        let mut in_headers = Slots::new();
        for step in self.steps(replaced) {
            let found =
                step.statement().and_then(|stmt| self.tiled(stmt, replaced, &mut bytes_left));
            let Some(((traced, counter), tiled)) = found else {
                push(&mut stages, step);
                continue;
            };
            let code = self.trace.loops[traced].stmt.as_loop()?;
            let body =
                vec![Stage::Apart(statements(&code.body).into_iter().map(Step::Run).collect())];
            stages.push(Stage::Lockstep { traced, counter, reads: Vec::new(), body });
            in_headers.extend(
                tiled
                    .bound
                    .iter()
                    .flat_map(|bound| [bound.start, bound.end])
                    .flat_map(|part| self.named_by(part)),
            );
            loops.insert(traced, tiled);
        }
        let is_square = self.plan.levels.len() == 2;
        if loops.is_empty() {
            return self.transposing(stages);
        }
        let mut staged = self.staged(stages, usize::from(!is_square), true)?;
        staged.common.extend(self.plan.combined.iter().copied().map(Slot::Scalar));
        let fetches = loops.values().flat_map(|tiled| tiled.fetched.iter().chain(&tiled.own));
        let (places, counters): (Vec<_>, Vec<_>) =
            fetches.flat_map(|fetch| fetch.uses.clone()).unzip();
        let unused = match places.is_empty() {
            true => Unused::default(),
            false => self.unused_without(
                &places,
                counters.into_iter().flatten().map(|(slot, _)| slot).collect(),
            ),
        };
        staged.carried = &(&staged.carried | &in_headers) - &(&staged.common | &unused.variables);
        let mut tiles = Tiles { staged, loops, points: 1, transposed: Vec::new(), unused };
        if is_square {
            tiles.points =
                self.points(&tiles, replaced, SHARED_BYTES / (SHARED_BYTES - bytes_left));
        }
        Some(tiles)
    }

    fn tree_bytes(&self) -> u64 {
        let of_scalars =
            self.plan.combined.iter().map(|input| match self.plan.scalars[input].role {
                Role::Companion(_) => COMPANION_BYTES,
                _ => REDUCTION_BYTES,
            });
        LARGEST_TILE
            * of_scalars.chain(self.plan.monitors.all.iter().map(|_| COMPANION_BYTES)).sum::<u64>()
    }

    /// Whether a thread's partial result is just its variables after its one iteration.
    fn may_reduce_in_tiles(&self) -> bool {
        let is_reduced = |input| {
            matches!(self.plan.scalars[input].role, Role::Reduction { .. } | Role::Companion(_))
        };
        let is_speculative = self.trace.accesses.iter().any(|access| {
            self.is_array(access)
                && access.innermost != Some(self.trace.outermost().id)
                && self.plan.speculation.includes(access.frame, access.expr)
        });
        !self.plan.has_partials()
            || (self.plan.levels.len() == 1
                && !is_speculative
                && self.plan.combined.iter().all(is_reduced)
                && self.plan.monitors.all.iter().all(|monitor| monitor.hazard == Hazard::Sum))
    }

    fn tiled(
        &self,
        stmt: &'p Stmt,
        replaced: &[Replaced<'p>],
        bytes_left: &mut u64,
    ) -> Option<((usize, Slot), TiledLoop<'p>)> {
        let atoms = &self.trace.atoms;
        let unchanged = &self.named(stmt) - &self.changed(stmt);
        let (traced, counter) = self.lockstep(stmt, &unchanged)?;
        let inner = &self.trace.loops[traced];
        let (induction, count) =
            (inner.inductions.iter().find(|found| found.slot == counter)?, inner.count.as_ref()?);
        if count.constant().is_some_and(|count| count < FEWEST_STEPS)
            || induction.delta.constant().is_none()
        {
            return None;
        }
        let is_uniform = atoms.on_host(count)
            && atoms.on_host(&induction.start)
            && self.lockstep(stmt, &Slots::new()).is_some();
        let mut tiled = TiledLoop::default();
        if !is_uniform {
            tiled.bound = Some(self.bound(stmt, induction)?);
        }
        (tiled.rows, tiled.row_steps) =
            self.row_reads((traced, counter), &unchanged, bytes_left).unwrap_or_default();
        let values = match (self.plan.levels.len(), tiled.rows.is_empty()) {
            (1, true) => LARGEST_TILE,
            (1, false) => tiled.row_steps,
            _ => SQUARE * (SQUARE + 1),
        };
        for (axis, fixed) in self.along_axes().into_iter().filter(|_| is_uniform) {
            let reads = self.shared_reads((traced, counter), &fixed, |_| true);
            for read in if axis.is_none() { self.with_whole_structs(reads) } else { reads } {
                let size = values * self.plan.size_of(&read.uses[0].ty);
                let holds = |outer: &SharedRead, inner: &SharedRead| {
                    outer.uses.iter().any(|whole| {
                        whole.any(&|node| inner.uses.iter().any(|&part| part.id == node.id))
                    })
                };
                let mut others = tiled
                    .shared
                    .iter()
                    .map(|tiled| &tiled.read)
                    .chain(tiled.rows.iter().map(|row| &row.read));
                if size <= *bytes_left
                    && !others.any(|other| holds(other, &read) || holds(&read, other))
                {
                    *bytes_left -= size;
                    tiled
                        .shared
                        .push(self.tiled_read(SharedRead { axis, ..read }, inner.iteration));
                }
            }
        }
        if self.plan.levels.len() == 1 {
            let reads = tiled
                .shared
                .iter()
                .map(|tiled| &tiled.read)
                .chain(tiled.rows.iter().map(|row| &row.read));
            let taken =
                reads.flat_map(|read| &read.uses).chain(replaced.iter().flat_map(|it| &it.uses));
            let taken = taken.copied().collect_vec();
            if is_uniform {
                tiled.fetched =
                    self.as_fit(self.fetches(inner, inner.iteration, &taken), values, bytes_left);
            }
            let mut registers = OWN_BYTES;
            tiled.own = self.as_fit(
                self.fetches(inner, self.iteration_along(0), &taken),
                1,
                &mut registers,
            );
        }
        let is_empty = tiled.shared.is_empty() && tiled.rows.is_empty() && tiled.fetched.is_empty();
        (!is_empty).then_some(((traced, counter), tiled))
    }

    /// Those fetches for whose `values` there are bytes left.
    fn as_fit(
        &self,
        mut fetches: Vec<Fetch<'p>>,
        values: u64,
        bytes_left: &mut u64,
    ) -> Vec<Fetch<'p>> {
        fetches.retain(|fetch| {
            let left = bytes_left.checked_sub(values * fetch.bytes(self.plan));
            left.map(|left| *bytes_left = left).is_some()
        });
        fetches
    }

    /// The number of the iteration of the level along an axis.
    pub(super) fn iteration_along(&self, axis: usize) -> AtomId {
        let level = self.plan.levels.iter().find(|level| level.axis == axis);
        self.plan.traced(level.expect("each axis has its level")).iteration
    }

    fn tiled_read(&self, read: SharedRead<'p>, step: AtomId) -> TiledRead<'p> {
        let accesses = self.accesses(read.uses[0]);
        let is_along =
            |iteration| accesses.iter().any(|access| short_stride(access, iteration).is_some());
        let is_along_steps = read.axis.is_none_or(|axis| {
            !is_along(self.iteration_along(axis)) && (axis > 0 || is_along(step))
        });
        let words =
            self.words(&read.uses[0].ty).filter(|(_, count)| read.axis.is_none() && *count > 1);
        TiledRead { read, is_along_steps, words }
    }

    /// The one type of all the numbers in a value that has no padding, and how many there are.
    fn words(&self, ty: &Type) -> Option<(Type, u64)> {
        let Some(record) = ty.element().record() else {
            return Some((ty.element().unqualified(), ty.element_count()?))
                .filter(|(word, _)| word.is_arithmetic());
        };
        let fields: Vec<_> = self.trace.program[record]
            .fields
            .iter()
            .map(|field| self.words(&field.ty))
            .collect::<Option<_>>()?;
        let (word, count) = (
            fields.first()?.0.clone(),
            ty.element_count()? * fields.iter().map(|field| field.1).sum::<u64>(),
        );
        let is_packed = count * self.plan.size_of(&word) == self.plan.size_of(ty);
        (is_packed && fields.iter().all(|field| field.0.same_as(&word))).then_some((word, count))
    }

    /// Puts a struct in the place of its members, where these make up at least half of it.
    fn with_whole_structs(&self, mut reads: Vec<SharedRead<'p>>) -> Vec<SharedRead<'p>> {
        let mut joined = Vec::new();
        while let Some(first) = reads.first() {
            let (object, whole) = (first.object, element_of(first.uses[0]));
            let members = reads
                .extract_if(.., |read| same_expr(element_of(read.uses[0]), whole))
                .collect_vec();
            let used: u64 = members.iter().map(|read| self.plan.size_of(&read.uses[0].ty)).sum();
            if 2 * used >= self.plan.size_of(&whole.ty)
                && whole.ty.same_as(&self.trace[object].element)
                && self.words(&whole.ty).is_some()
                && !self.trace.is_written(object)
            {
                let uses =
                    members.iter().flat_map(|read| &read.uses).map(|place| element_of(place));
                joined.push(SharedRead { object, uses: uses.collect(), axis: None });
            } else {
                joined.extend(members);
            }
        }
        joined
    }

    /// The side of a register tile, if shared memory has room for `room` times the tiles of one iteration.
    fn points(&self, tiles: &Tiles, replaced: &[Replaced], room: u64) -> u64 {
        let types = (tiles.staged.carried.iter().map(|&slot| self.trace.slot_type(slot)))
            .chain(replaced.iter().map(|replaced| &replaced.uses[0].ty));
        let bytes: u64 = types.map(|ty| self.plan.size_of(ty)).sum();
        let most = MOST_POINTS.min(room).min((REGISTER_BYTES / bytes.max(1)).isqrt()).max(1);
        let sides = tiles.loops.iter().map(|(&traced, tiled)| {
            let body = &self.trace.loops[traced].stmt.as_loop()?.body;
            let at_hand = tiled
                .shared
                .iter()
                .flat_map(|tiled| &tiled.read.uses)
                .chain(replaced.iter().flat_map(|replaced| &replaced.uses));
            let is_harmless = self.is_harmless_with(body, &at_hand.copied().collect_vec());
            is_harmless
                .then(|| self.plan.register_tile(body, tiled.shared.len(), 1 << most.ilog2()))
        });
        sides.min().flatten().unwrap_or(1)
    }

    /// Whether a statement can run for the values of no iteration, as it touches no memory but `at_hand`.
    fn is_harmless_with(&self, stmt: &Stmt, at_hand: &[&Expr]) -> bool {
        let mut is_harmless = !has(stmt, |inner| inner.as_loop().is_some());
        stmt.walk_exprs(&mut |node| {
            let is_risky = may_divide_by_zero(node)
                || !self.accesses(node).is_empty()
                || matches!(
                    node.kind,
                    ExprKind::Call(..) | ExprKind::Index(..) | ExprKind::Deref(_)
                );
            is_harmless &=
                !is_risky || at_hand.iter().any(|whole| whole.any(&|part| part.id == node.id));
        });
        is_harmless
    }

    /// The tiles of a nest that reads some arrays along its other level than the rest.
    fn transposing(&self, stages: Vec<Stage<'p>>) -> Option<Tiles<'p>> {
        let [_, inner] = &self.plan.levels[..] else { return None };
        let inner = self.plan.traced(inner);
        let [x, y] = [0, 1].map(|axis| self.iteration_along(axis));
        let (head, side) = (self.head(2), SQUARE * TRANSPOSED_POINTS);
        let (mut transposed, mut bytes) = (Vec::<SharedRead>::new(), 0);
        for access in &self.trace.accesses[inner.accesses.clone()] {
            let (place, location) = (access.expr, &access.location);
            let is_far = location.element().iter().any(|poly| {
                !self.trace.atoms.closure(poly.atoms(), |_| true).is_disjoint(&[x].into())
            });
            if !(is_far
                && short_stride(access, x).is_none()
                && short_stride(access, y).is_some()
                && access.frame == FrameId::ROOT
                && access.innermost == Some(inner.id)
                && place.ty.is_arithmetic()
                && self.sole_access(place).is_some()
                && !self.trace.is_written(location.object)
                && self.depends_only_on(place, &head)
                && self.surely_happens(access, &self.within(None)))
            {
                continue;
            }
            match transposed.iter_mut().find(|read| same_expr(read.uses[0], place)) {
                Some(read) => read.uses.push(place),
                None => {
                    bytes += side * (side + 1) * self.plan.size_of(&place.ty);
                    transposed.push(SharedRead {
                        object: location.object,
                        uses: vec![place],
                        axis: None,
                    });
                }
            }
        }
        let staged = Staged { stages, carried: Slots::new(), depth: 0, common: Slots::new() };
        (bytes > 0 && bytes <= SHARED_BYTES && !self.trace.has_inner_loop(inner.id)).then(|| {
            Tiles {
                staged,
                loops: BTreeMap::new(),
                points: TRANSPOSED_POINTS,
                transposed,
                unused: Unused::default(),
            }
        })
    }

    /// The variables that differ along only one axis. With one level, a shared read may use none.
    fn along_axes(&self) -> Vec<(Option<usize>, Slots)> {
        let [outer, inner] = &self.plan.levels[..] else { return vec![(None, Slots::new())] };
        let before: Slots = inner.prefix.iter().flat_map(|stmt| self.changed(stmt)).collect();
        let traced = self.plan.traced(inner);
        let counters: Slots = traced.inductions.iter().map(|found| found.slot).collect();
        let mut of_inner = counters.clone();
        let init = traced.stmt.as_loop().and_then(|code| code.init.as_ref());
        of_inner.extend(init.iter().flat_map(|init| self.changed(init)));
        // A counter that starts from the outer one differs along both axes.
        let is_free = init.is_some_and(|init| self.named(init) == counters && counters.len() == 1)
            && counters.is_disjoint(&(&self.heads[0] | &before))
            && traced.inductions.iter().all(|found| self.trace.atoms.on_host(&found.start));
        let along_outer = (Some(outer.axis), &(&self.heads[0] | &before) - &of_inner);
        [along_outer].into_iter().chain(is_free.then_some((Some(inner.axis), counters))).collect()
    }
}
